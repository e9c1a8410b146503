/*
 * holds.h
 *		What views on the board do to each other: wake, hold up and ask to meet.
 */
#ifndef WEIR_RUNTIME_HOLDS_H
#define WEIR_RUNTIME_HOLDS_H

#include "runtime/board.h"

/* These need the lock. */

/* After a round of the sequencer, in which those logs grew; and after a step that wrote. */
extern void weir_holds_note_cut(SharedDatabase *db, int64 cut, const int64 *logs, int nlogs);
extern void weir_holds_note_step(SharedDatabase *db, const SharedView *view);

/*
 * The view that keeps this one from going on, because it is halted, failing or
 * has met an obstacle; or NULL.  Of the view's own hold, only one that was found
 * after so many attempts counts.
 */
extern SharedView *weir_holds_blocker(SharedDatabase *db, SharedView *view, uint64 attempts);

/* These take it. */

/* The cuts at which views have asked to meet, in the current context. */
extern int64 *weir_holds_meetings(SharedDatabase *db, int *count);

/* Whether a view that reads the log cannot go on until this one has. */
extern bool weir_holds_is_awaited_by_reader(SharedDatabase *db, const SharedView *view, int64 log);

#endif
