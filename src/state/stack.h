/*
 * stack.h
 *		A store's runs, from the oldest to the newest, and how they are merged.
 *
 * These calls leave garbage in the current memory context.
 */
#ifndef WEIR_STATE_STACK_H
#define WEIR_STATE_STACK_H

#include "state/run.h"

#define WEIR_MAX_RUNS 32

/* The part that is remembered in shared memory between steps.  All zeros is empty. */
typedef struct StackState
{
	int64 last_number;
	int64 hand; /* the slice that is checkpointed next; unless it is 0, into the newest run */
	int64 nruns;
	Run runs[WEIR_MAX_RUNS];

	int64 credit_bytes; /* that merges may read when they next go on */
	GuideTotals guides;
} StackState;

typedef struct Stack
{
	StackState *state;
	RunAccess access;
} Stack;

/* What the store is like, by which runs are sized and merged. */
typedef struct StackOutlook
{
	int64 live_bytes; /* that one run of all entries would have */
	int64 live_count;
	int64 unsaved_bytes;
	int64 unsaved_count;
	bool is_read; /* some entries are on disk alone */
} StackOutlook;

/* Whether the key has a value.  It is a copy, and aligned. */
extern bool weir_stack_find(Stack *stack, const EntryKey *key, Record *found);

/* Asks the processor for what the filters have to say of these hashes. */
extern void weir_stack_warm(const Stack *stack, const uint32 *hashes, int count);

/* Shows the latest record of each key to visit, unless it is a deletion. */
extern void weir_stack_visit(Stack *stack, RecordVisit visit, void *arg);

/*
 * Saves the sorted entries of the slices from the hand up to end, which is at most
 * WEIR_SLICES, and moves the hand there.  Merges go on in proportion.
 */
extern void weir_stack_save(Stack *stack, const StackOutlook *outlook, int end,
							const HashedEntry *entries, int count);

/* Whether so much has been deleted that steps should work on the runs, however little they save. */
extern bool weir_stack_is_untidy(const StackState *state, const StackOutlook *outlook);
extern void weir_stack_tidy(Stack *stack, const StackOutlook *outlook, int64 deleted_bytes);

/* Frees the shared memory that the runs' guides take. */
extern void weir_stack_forget_guides(StackState *state);

#endif
