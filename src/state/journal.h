/*
 * journal.h
 *		The changes of a store's latest steps, which its runs may not have yet.
 */
#ifndef WEIR_STATE_JOURNAL_H
#define WEIR_STATE_JOURNAL_H

#include "state/record.h"

/* What a row costs to keep and to load, beside its bytes. */
#define WEIR_JOURNAL_ROW_COST_BYTES 256

/* The part that is remembered in shared memory between steps. */
typedef struct JournalState
{
	int64 first; /* the rows that count, as in JournalExtent */
	int64 last;
	int64 bytes;
} JournalState;

typedef struct Journal
{
	int64 id;
	JournalState *state;
	StringInfoData pending; /* records that are not yet in a row */
} Journal;

/*
 * What the last step gave to weir_journal_flush(), in the current context.  In a
 * journal of release 0.1 that is the last id given out, as an int64.
 */
extern Slice weir_journal_summary(const Journal *journal, bool *is_of_0_1);

/* Reads the rows from state->first to state->last.  part is the row in which a record ends. */
typedef void (*JournalApply)(void *arg, const Record *record, int64 part);
extern void weir_journal_replay(Journal *journal, JournalApply apply, void *arg);

extern void weir_journal_append(Journal *journal, const Record *record);

/* Ends a step's records, in one row at least, so that the extent moves. */
extern void weir_journal_flush(Journal *journal, Slice summary);

/* Deletes the rows before one with which a step began, or the running step will begin. */
extern void weir_journal_cut(Journal *journal, int64 first);

extern void weir_journal_drop(int64 id);

static inline int64
weir_journal_cost(const JournalState *state)
{
	return state->bytes + (state->last - state->first + 1) * WEIR_JOURNAL_ROW_COST_BYTES;
}

#endif
