/*
 * deal.h
 *		The insides of a deal, for this directory alone.
 *
 * A deal has one temporary file with the held batches, called parcels, and one for
 * what came of each share.  Both are sequences of records.  Unlike shared memory,
 * files need no limit on how many rows an operator makes of one.
 */
#ifndef WEIR_OPERATOR_DEAL_H
#define WEIR_OPERATOR_DEAL_H

#include "storage/buffile.h"

#include "operator/parallel/split.h"
#include "operator/parallel/squad.h"
#include "operator/stage.h"

/* In the place of a share's number, for the file of parcels. */
#define WEIR_PARCELS (-1)

/* What an operator does when it drains comes of no parcel, and after all. */
#define WEIR_NO_PARCEL PG_INT32_MAX

/* A share's file has the first two kinds by parcel, and then the others in this order. */
typedef enum DealRecordKind
{
	RECORD_ROWS,
	RECORD_REJECTION,
	RECORD_STATE,
	RECORD_TIMERS,
	RECORD_COUNTS, /* an OperatorCounts for the operator and each follower */
	RECORD_PARCEL
} DealRecordKind;

/* A deal's rows are numbered through all its parcels.  A parcel goes by that of its first. */
typedef struct DealRecord
{
	DealRecordKind kind;
	int32 parcel;
	int32 nrows;
	int32 input;  /* of a parcel */
	int32 traced; /* the rows have the origin of the parcel's */
	int32 len;	  /* of the body that follows */
} DealRecord;

/* What the leader remembers of a held batch, to go on as if it had only just come. */
typedef struct Parcel
{
	int32 first;
	const BatchOrigin *origin;
	const int32 *events;
	const RetraceMark *mark;
	const int64 *watermarks; /* by input of the plan */
} Parcel;

/* The fixed parts of some records' bodies. */
typedef struct SentRejection
{
	int node;
	RejectionKind kind;
	RejectReason reason;
	int sqlerrcode;
	int32 row; /* in the parcel, or -1 if the record describes it */
	int8 weight;
} SentRejection;

typedef struct SentTimer
{
	int64 value;
	int32 timers;
	int32 change;
	int32 timeline_len;
	int32 payload_len;
} SentTimer;

static inline bool
weir_deal_is_keyed(const Deal *deal)
{
	return deal->uses_store && deal->timers < 0;
}

/* The deal's operator is at place 0, and its followers after that. */
static inline WeirOp *
weir_deal_operator(const Pipeline *pipeline, const Deal *deal, int place)
{
	int node = deal->node;

	for (; place > 0; place--)
		node = ((const Consumer *) linitial(pipeline->stages[node].consumers))->node;
	return pipeline->stages[node].op;
}

/* files.c.  Files belong to the transaction, and are closed by BufFileClose(). */
extern BufFile *weir_deal_create(const Deal *deal, int share);
extern BufFile *weir_deal_open(const Deal *deal, int share);
extern void weir_deal_delete(const Deal *deal);
extern void weir_deal_write(BufFile *file, DealRecord record, const StringInfoData *body);

/* A record is followed by one of the other two.  A body is in the current context. */
extern DealRecord weir_deal_next(BufFile *file);
extern StringInfoData weir_deal_body(BufFile *file, const DealRecord *record);
extern void weir_deal_skip(BufFile *file, const DealRecord *record);

/* parcel.c.  buckets is NULL if any share may take any row. */
extern int weir_parcel_write(BufFile *file, int32 first, int input, const Batch *batch,
							 const uint8 *buckets);
extern TupleDesc weir_parcel_desc(const WeirOp *op, const Deal *deal, int input);

/* A share's rows, or NULL.  Their events are their numbers in the parcel, even without origin. */
extern Batch *weir_parcel_read_share(BufFile *file, const DealRecord *record, TupleDesc desc,
									 const Deal *deal, int share);

/* For the leader: the batch as it was held. */
extern Batch *weir_parcel_read(BufFile *file, const DealRecord *record, TupleDesc desc,
							   const Parcel *parcel);

/* Pushes rows to the operator, or has it fire them, and passes on what it emits. */
extern void weir_parcel_feed(WeirOp *op, const Deal *deal, int input, const Batch *batch);

/* From now on the pipeline's rows have come the way that the parcel did.  May be NULL. */
extern void weir_parcel_resume(Pipeline *pipeline, const Parcel *parcel);

/*
 * collect.c.  The first does what the shares' files say, and returns their counts by place.
 * The second needs none of those, and pushes the parcels as usual.
 */
extern OperatorCounts *weir_deal_collect(Pipeline *pipeline, const Deal *deal, List *parcels);
extern void weir_deal_do_alone(Pipeline *pipeline, const Deal *deal, List *parcels);

/* dealer.c, for due.c.  Timers are dealt only if the first says so. */
extern bool weir_dealer_takes_timers(const WeirOp *op);
extern void weir_dealer_hold_timers(WeirOp *op, int timers, const Batch *batch, double cost_ns);

/* A deal that would take one worker less than this is not worth its files and wake-ups. */
#define WEIR_LEAST_DEAL_NS 2e6

#endif
