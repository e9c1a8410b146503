/*
 * accumulate.h
 *		The state of a list of aggregates for one group, as a string of bytes.
 *
 * The operator decides what a group is and stores its bytes.  An empty slice is
 * a group without rows.  Inputs that must be kept are in lists in the store,
 * which the bytes name.  The bytes are the same with and without vectorize, and
 * in every major.
 *
 * Whatever can raise a data error leaves the store alone, so that it can run in
 * a guard.  Results are in the current context.
 */
#ifndef WEIR_OPERATOR_ACCUMULATE_H
#define WEIR_OPERATOR_ACCUMULATE_H

#include "operator/operator.h"

/* From this layout of a plain aggregate on, calls with DISTINCT may share a set of values. */
#define WEIR_SHARED_SET_LAYOUT 2

typedef struct Accumulators Accumulators;
typedef struct Accumulation Accumulation;

typedef struct AccumulatorTraits
{
	/* What may raise a data error.  With updating input, adding rows never does. */
	bool add_can_fail;
	bool combine_can_fail;
	bool final_can_fail;

	bool vectorized;   /* rows are added by typed loops */
	bool keeps_inputs; /* a state grows with the group's rows */
	int state_bytes;   /* of every state that is not empty; 0 if they vary */
} AccumulatorTraits;

/* With updating, rows may be withdrawn.  With mergeable, states may be combined. */
extern Accumulators *weir_accumulators_create(WeirOp *op, TupleDesc input, int ncalls,
											  const AggregateCall *calls, bool updating,
											  bool mergeable);
extern AccumulatorTraits weir_accumulators_traits(const Accumulators *accumulators);

/*
 * Adds each row, by its weight, to states[group_of[row]], in two halves.  The
 * first may fail and changes nothing.  The second gives the new states, which
 * take the place of the old.
 */
extern Accumulation *weir_accumulate_evaluate(Accumulators *accumulators, const Batch *batch,
											  const int32 *group_of, int ngroups,
											  const Slice *states);
extern Slice *weir_accumulate_apply(Accumulation *accumulation);

/*
 * Those of a plain aggregate put off changes to their lists.  It must call this
 * before it finalizes a state, and before the step ends.
 */
extern void weir_accumulators_flush(Accumulators *accumulators);

/*
 * For the operator's chores.  The first does what concerns no one group.  The
 * second lays a state out for the present calls: those that are new have no rows.
 */
extern void weir_accumulators_revise(Accumulators *accumulators);
extern Slice weir_accumulators_recast(Accumulators *accumulators, Slice state);

/* The rows that a state stands for. */
extern int64 weir_accumulated_rows(Slice state);

/*
 * The state of several groups together, the earliest first.  It shares their
 * lists: once rows are added to it, it has taken the place of them all.
 */
extern Slice weir_accumulators_combine(Accumulators *accumulators, const Slice *states,
									   int nstates);

/* Frees what a state holds in the store. */
extern void weir_accumulators_drop(Accumulators *accumulators, Slice state);

/*
 * values and isnull are a row of the node's output.  This sets a column for
 * each call, from first on.  Direct arguments read the columns before those.
 * A call that is known only from a later window than this one gives NULL.
 */
extern void weir_accumulators_finalize(Accumulators *accumulators, Slice state, Datum *values,
									   bool *isnull, int first, int64 window);

/* Raises an error unless stored state is as sound as the caller expects. */
static inline void
weir_aggregate_check_state(bool sound)
{
	if (unlikely(!sound))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("stored state of an aggregate is damaged"),
				errhint("Compute the view again with weir.rebuild()."));
}

#endif
