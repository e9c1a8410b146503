/*
 * calls.h
 *		The window functions that carry a state from one row to the next.
 *
 * Each family computes the calls of its kind in a shape, and leaves the other
 * results alone.  Its create function returns NULL if there are none.  Frames
 * are given in order, and results are made in the current context.
 */
#ifndef WEIR_OPERATOR_OVER_CALLS_H
#define WEIR_OPERATOR_OVER_CALLS_H

#include "operator/over/frame.h"

/* Aggregates over frames that start at the partition's first row. */
typedef struct RunningCalls RunningCalls;

extern RunningCalls *weir_running_create(WeirOp *op, const OverShape *shape);

/* Returns the data error that the results raised, if any.  Changes the store. */
extern ErrorData *weir_running_compute(RunningCalls *calls, Partition *partition,
									   const Frame *frame, Datum *values, bool *isnull);
extern bool weir_running_keeps_inputs(const RunningCalls *calls);

/* Aggregates over all other frames. */
typedef struct SlidingCalls SlidingCalls;

extern SlidingCalls *weir_sliding_create(const OverShape *shape);

/* Call before the first frame of a partition that has been opened, and after an error. */
extern void weir_sliding_reset(SlidingCalls *calls);

/* May raise data errors, and may be called in a guard. */
extern void weir_sliding_compute(SlidingCalls *calls, Partition *partition, const Frame *frame,
								 Datum *values, bool *isnull);
extern bool weir_sliding_can_fail(const SlidingCalls *calls);

/* weir.match() and weir.match_values(). */
typedef struct MatchCalls MatchCalls;

extern MatchCalls *weir_matches_create(WeirOp *op, const OverShape *shape);
extern Size weir_matches_state_size(const MatchCalls *calls);

/* The first row that a match under way may yet need a value of, beyond what the frame keeps. */
extern int64 weir_matches_oldest_needed(MatchCalls *calls, Partition *partition);

/* Both change the store. */
extern void weir_matches_compute(MatchCalls *calls, Partition *partition, const Frame *frame,
								 Datum *values, bool *isnull);
extern void weir_matches_drop(MatchCalls *calls, Partition *partition);

#endif
