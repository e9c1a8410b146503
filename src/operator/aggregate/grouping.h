/*
 * grouping.h
 *		What the aggregate, hop and session operators share.
 *
 * Each holds what a step has touched in memory, by key, and writes it back when
 * it drains or holds too much.  So a key costs the store a read and a write a
 * step, however many batches it is in.
 */
#ifndef WEIR_OPERATOR_AGGREGATE_GROUPING_H
#define WEIR_OPERATOR_AGGREGATE_GROUPING_H

#include "operator/aggregate/accumulate.h"
#include "operator/held.h"
#include "operator/timers.h"

/* A longer run of empty windows is not filled. */
#define WEIR_MAX_FILL 100000

typedef struct Grouping Grouping;

/* The start of what an operator holds for a key. */
typedef struct Held
{
	Slice key;
	Slice timeline;
	bool loaded;
	int32 cause; /* of the row that first used it; see WeirOp */
} Held;

typedef struct GroupingMethods
{
	Size held_size;

	/* Takes a batch, or all its rows of some keys, to weir_grouping_add(). */
	void (*push)(Grouping *grouping, const Batch *batch);

	/* Reads a key's state into a zeroed entry, allocating in the current context. */
	void (*load)(Grouping *grouping, Held *held);

	/*
	 * evaluate may fail and leaves the store alone; its batch begins at that
	 * offset in the one that was added.  apply gets what it returned.
	 */
	void *(*evaluate)(Grouping *grouping, const Batch *batch, int offset);
	void (*apply)(Grouping *grouping, void *evaluated);

	/* Stores an entry and emits its changes, in a context that is reset afterwards. */
	void (*save)(Grouping *grouping, Held *held);

	/* For each stored key, what OperatorMethods.revise does. */
	KeyVisit revise;

	/* evaluate changes what is held, so that must be dropped if it fails. */
	bool evaluates_in_place;

	/* An entry has one state, for which it ends with Grouping.state_room bytes. */
	bool has_one_state;

	/* Optional: the state whose outcome save will ask for, or NULL if it will ask for none. */
	const Slice *(*state_to_show)(Grouping *grouping, Held *held);
} GroupingMethods;

struct Grouping
{
	WeirOp op;
	const GroupingMethods *methods;
	const AggregateNode *node;
	TupleDesc input;
	bool updating; /* of the input */

	RowFormat *key_format;
	Space *records;		/* by key */
	SortedLists *lists; /* the operator's own under the same keys, to warm with them; or NULL */
	Accumulators *accumulators;
	AccumulatorTraits traits;

	Timers *timers;	 /* when a group is over */
	Timers *closing; /* when a window closes, for fill under updates; else NULL */

	HeldTable *held;
	int state_room;

	/* The rest is private to grouping.c. */
	MemoryContext save_context;
	MemoryContext foresight_context;
	StringInfoData record;
	int batch_groups; /* in the last batch, or part of one */
	int batch_rows;
	Slice foreseen; /* the outcome of the entry that is being saved, unless its data is NULL */

	bool has_added_calls;
	int first_call; /* the output column */
	RowFormat *result_format;
	Datum *values;
	bool *isnull;
};

/* Which row of the output is meant.  A plain aggregate has no use for the bounds. */
typedef struct GroupName
{
	Slice key;
	int64 start;
	int64 end;
} GroupName;

/*
 * An outcome is what a group shows, as bytes to store and compare: a row's
 * results, the mark of an error, or, if empty, nothing.
 */
#define WEIR_NO_OUTCOME WEIR_SLICE("", 0)

extern void weir_grouping_init(Grouping *grouping, const GroupingMethods *methods, bool mergeable);

/* The operator's own push. */
extern void weir_grouping_push(WeirOp *op, int input, const Batch *batch);

/* The operator's own revise. */
extern void weir_grouping_revise(WeirOp *op);

/*
 * Copies a state that has come from weir_accumulate_apply() over one that is
 * held, and returns true.  But a replayed event makes no state where none is.
 */
extern bool weir_grouping_update(Grouping *grouping, Slice *held, Slice state);

/* Evaluates and applies a batch, and rejects the rows that fail. */
extern void weir_grouping_add(Grouping *grouping, const Batch *batch);

/* The entry for a key, loaded if need be.  A new one has no timeline. */
extern Held *weir_grouping_hold(Grouping *grouping, Slice key);

/* The entries for a batch's keys, by the group numbers in *groups. */
extern Held **weir_grouping_hold_all(Grouping *grouping, const Batch *batch, RowGroups *groups);

/* Copies a state over an empty one, one from palloc() in held->context, or an earlier copy. */
extern void weir_grouping_set(Grouping *grouping, Slice *held, Slice state);

/* Saves all entries, and lets go of them. */
extern void weir_grouping_flush(Grouping *grouping);

/*
 * The outcome of some states together, in the current context.  A data error
 * is recorded as a reject unless the outcome before was an error too.
 */
extern Slice weir_grouping_outcome(Grouping *grouping, const GroupName *name, const Slice *states,
								   int nstates, Slice before);

/* Withdraws one outcome's row and emits the other's, and returns true, unless they are the same. */
extern bool weir_grouping_emit(Grouping *grouping, const GroupName *name, Slice before,
							   Slice after);

/* Emits the row of a group that has shown an outcome before, and returns its outcome now. */
extern Slice weir_grouping_repeat(Grouping *grouping, const GroupName *name, const Slice *states,
								  int nstates, Slice before);

/* Records that windows were not filled, from this one on. */
extern void weir_grouping_note_gap(Grouping *grouping, const GroupName *name, int128 nwindows);

extern void weir_grouping_explain(const Grouping *grouping, const char *label, const char *unit,
								  OperatorInfo *info);

/*
 * A record is a header of fixed size and some slices.  pack's result lasts
 * until its next call; unpack's slices point into the record.
 */
extern Slice weir_grouping_pack(Grouping *grouping, Slice header, const Slice *parts, int nparts);
extern void weir_grouping_unpack(Slice record, void *header, int size, Slice *parts, int nparts);

/*
 * Equal keys can differ in their bytes.  A key keeps those that came first, for
 * its rows and its timers, so its record holds them unless they follow anyway.
 */
static inline Slice
weir_grouping_stored_key(const Grouping *grouping, Slice key)
{
	return weir_row_format_is_exact(grouping->key_format) ? WEIR_SLICE("", 0) : key;
}

/* For a record of only a header and that key.  load returns whether there is one. */
extern bool weir_grouping_load(Grouping *grouping, Held *held, void *header, int size);
extern void weir_grouping_store(Grouping *grouping, const Held *held, const void *header, int size);

/* For lists whose items begin with an int64 that tells them apart. */
extern int weir_grouping_compare_items(const void *arg, Slice a, Slice b);

#endif
