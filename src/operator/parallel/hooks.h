/*
 * hooks.h
 *		Where a pipeline and its timers hand over to the code for several workers.
 */
#ifndef WEIR_OPERATOR_PARALLEL_HOOKS_H
#define WEIR_OPERATOR_PARALLEL_HOOKS_H

#include "operator/operator.h"

typedef struct Dealer Dealer;
typedef struct Due Due;
struct Timer;

/* A call of one of the weir_reject_ functions, with whichever arguments that has. */
typedef enum RejectionKind
{
	REJECTION_ROW,
	REJECTION_WITHDRAW,
	REJECTION_LATE,
	REJECTION_FAILED,
	REJECTION_NOTE
} RejectionKind;

typedef struct Rejection
{
	RejectionKind kind;
	const Batch *batch;
	int row;
	const ErrorData *error;
	const Jsonb *what;
	RejectReason reason;
	const char *message;
} Rejection;

/* dealer.c.  The first returns false if the batch is to be pushed now. */
extern bool weir_dealer_hold(Dealer *dealer, int node, int input, const Batch *batch);
extern void weir_dealer_release(Dealer *dealer, int node);
extern void weir_dealer_end_lap(Dealer *dealer);

/* share.c.  While an operator runs a share, these take what it does. */
extern void weir_share_emit(WeirOp *op, const Batch *batch);
extern void weir_share_emit_built(WeirOp *op, const Batch *batch);
extern void weir_share_note_cause(Share *share, int built_row);
extern void weir_share_reject(WeirOp *op, Rejection rejection);
extern void weir_share_add_timer(Share *share, int timers, Slice timeline, int64 value,
								 Slice payload, int change);

/*
 * due.c.  For a run of due timers, of the operator's so many'th Timers; NULL if the
 * step has no squad.  Those that are taken have fired when the run has ended.
 */
extern Due *weir_due_begin(WeirOp *op, int timers);
extern bool weir_due_take(Due *due, const struct Timer *timer);
extern void weir_due_end(Due *due);

extern TupleDesc weir_due_desc(void);
extern void weir_due_fire(WeirOp *op, int timers, const Batch *batch);

#endif
