/*
 * rejects.h
 *		The table behind weir.rejects.
 */
#ifndef WEIR_CATALOG_REJECTS_H
#define WEIR_CATALOG_REJECTS_H

#include "datatype/timestamp.h"
#include "utils/jsonb.h"

#include "shared/slice.h"

typedef enum RejectReason
{
	REJECT_LATE,
	REJECT_OUTLIER,
	REJECT_ERROR
} RejectReason;

/* Records an event that a stream or view did not take, in the current transaction. */
extern void weir_reject(Oid relid, RejectReason reason, const char *message, Jsonb *event);

/* What is kept with a reject so that weir.retry() can offer its event again. */
typedef struct RetryKit
{
	int64 taker;   /* the id of the view or source; 0 if there is no kit */
	Slice route;   /* where the event goes.  Like the payload, it is the taker's to read. */
	Slice payload; /* the event itself */
} RetryKit;

typedef struct StoredReject
{
	Jsonb *event; /* or NULL */
	RetryKit kit;
} StoredReject;

typedef struct RetryCounts
{
	int64 offered;
	int64 left;
} RetryCounts;

/* Records an event that raised a data error.  The kit may be NULL. */
extern void weir_reject_error(Oid relid, const char *message, Jsonb *event, const RetryKit *kit);

/*
 * Deletes those of a relation's errors that are accepted, and passes them to
 * offer, oldest first, in pieces of one taker and route that fit a batch.  The
 * last call of accepts was for that piece.  Of several transactions, only one
 * gets a reject.  Without offer, it only counts.
 */
extern RetryCounts
weir_rejects_offer(Oid relid, bool (*accepts)(void *arg, const StoredReject *reject),
				   void (*offer)(void *arg, const StoredReject *rejects, int count), void *arg);

/* Removes rejects past weir.reject_retention.  Returns when to call again, or DT_NOEND. */
extern TimestampTz weir_rejects_trim(void);

/* Removes those of a relation that is being dropped. */
extern void weir_rejects_forget(Oid relid);

#endif
