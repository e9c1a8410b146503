/*
 * session_rows.h
 *		The rows of each key by time, for sessions whose input changes.
 *
 * A withdrawal can shrink or split a session, and only its rows can tell how.
 */
#ifndef WEIR_OPERATOR_AGGREGATE_SESSION_ROWS_H
#define WEIR_OPERATOR_AGGREGATE_SESSION_ROWS_H

#include "operator/aggregate/grouping.h"

typedef struct SessionRows SessionRows;

extern SessionRows *weir_session_rows_create(Grouping *grouping);

/* Adds a row by its weight.  Returns false for the withdrawal of a row that is not there. */
extern bool weir_session_rows_add(SessionRows *rows, Slice key, int64 time, const Batch *batch,
								  int row);

/* The nearest time with a row, from this one on or back.  There must be one. */
extern int64 weir_session_rows_nearest(SessionRows *rows, Slice key, int64 time, bool backward);

/* Takes the rows of these times out of a held state, and returns a held state of their own. */
extern Slice weir_session_rows_split(SessionRows *rows, Slice key, int64 first, int64 last,
									 Slice *state);

/* Forgets the rows up to and at a time. */
extern void weir_session_rows_forget(SessionRows *rows, Slice key, int64 last);

#endif
