/*
 * timers.h
 *		Tells an operator which rows are too late, and when stored things are over.
 *
 * Timers live in the store, in the order of their values.  With a timeline
 * column they are in that order within each timeline, and go by its watermark.
 */
#ifndef WEIR_OPERATOR_TIMERS_H
#define WEIR_OPERATOR_TIMERS_H

#include "operator/operator.h"

typedef struct Timers Timers;

typedef struct Timer
{
	Slice timeline; /* as from weir_timers_timeline() */
	int64 value;
	Slice payload;
	int64 count;
	int64 limit; /* the floor that it is below */
} Timer;

/*
 * input describes the rows that the deadline's columns refer to.  Timers of
 * equal value are in the order of compare on their payloads, by bytes if NULL.
 * With a NULL floor or a grace of WEIR_FOREVER no row is late, and timers are
 * not stored at all.  Without a name they have no spaces, and only admit rows.
 */
extern Timers *weir_timers_create(WeirOp *op, const char *name, TupleDesc input,
								  const Deadline *deadline, ItemCompare compare, const void *arg);

/* Says that payloads are keys of a space or of lists, which are then warmed before they fire. */
extern void weir_timers_name_keys(Timers *timers, const Space *space, const SortedLists *lists);

/* Whether timers can ever be due. */
extern bool weir_timers_active(const Timers *timers);

/* A row's value in the deadline's column.  NULL is WEIR_TIME_MAX: never late, never due. */
extern int64 weir_timers_value(const Timers *timers, const Batch *batch, int row);

/* The same for a stored row or key of the input, whose format has that column. */
extern int64 weir_timers_value_in(const Timers *timers, const RowFormat *format, Slice row);

/* Timers that are added to old state have no timeline, as none goes with keep or correct_for. */
#define WEIR_NO_TIMELINE WEIR_SLICE("", 0)

/* A row's timeline, encoded in the current context; empty without a timeline column. */
extern Slice weir_timers_timeline(const Timers *timers, const Batch *batch, int row);

/* In push: the floor, less grace, at this row's place.  What is below it is over. */
extern int64 weir_timers_limit(Timers *timers, const Batch *batch, int row);

/* In push: the same as of the last drain.  With a timeline column, more may have been over. */
extern int64 weir_timers_drained_limit(Timers *timers);

/* In push: rejects the rows whose value is below their limit, and returns the rest. */
extern const Batch *weir_timers_admit(Timers *timers, const Batch *batch);

/* Timers are counted like list items: -1 cancels one. */
extern void weir_timers_add(Timers *timers, Slice timeline, int64 value, Slice payload, int change);

/* For the pipeline, once the operator has drained: stores the timers that are still in memory. */
extern void weir_timers_flush(Timers *timers);

/*
 * In drain: calls fire for each timer that is due, in order, and removes it.
 * fire runs in a context that is reset after each call.  It may emit rows, and
 * add and cancel timers of greater value; those that are due fire in turn.
 */
extern void weir_timers_fire(Timers *timers, void (*fire)(WeirOp *op, const Timer *timer));

/*
 * In init: lets several workers call that fire function.  It must add no timer, and
 * change nothing that it reads or changes for another.  The second is for parallel/.
 */
extern void weir_timers_allow_shares(Timers *timers, void (*fire)(WeirOp *op, const Timer *timer));
extern void weir_timers_fire_one(Timers *timers, const Timer *timer);

#endif
