/*
 * history.h
 *		The rows of each key by time, for sessions whose input changes.
 *
 * A retraction can shrink or split a session, and only its rows can tell how.
 */
#ifndef WEIR_OPERATOR_AGGREGATE_HISTORY_H
#define WEIR_OPERATOR_AGGREGATE_HISTORY_H

#include "operator/aggregate/grouping.h"

typedef struct GroupHistory GroupHistory;

extern GroupHistory *weir_history_create(Grouping *grouping);

/* Adds a row by its weight.  Returns false for the retraction of a row that is not there. */
extern bool weir_history_add(GroupHistory *history, Slice key, int64 time, const Batch *batch,
							 int row);

/* The nearest time with a row, from this one on or back.  There must be one. */
extern int64 weir_history_nearest(GroupHistory *history, Slice key, int64 time, bool backward);

/* Takes the rows of these times out of a held state, and returns a held state of their own. */
extern Slice weir_history_split(GroupHistory *history, Slice key, int64 first, int64 last,
								Slice *state);

/* Forgets the rows up to and at a time. */
extern void weir_history_forget(GroupHistory *history, Slice key, int64 last);

#endif
