/*
 * accumulate.c
 *		Runs the calls of an operator over the states of its groups.
 *
 * The states that a batch touches are unpacked into one array of cells, so that
 * each call is a single loop over the batch and a failure spoils only copies.
 * A packed state is the fixed part of its cell, followed by the length and the
 * bytes of each varying part.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "operator/aggregate/call.h"

/* From so many rows a cell on, it pays to sum up a batch by cell first. */
#define MANY_ROWS_A_CELL 8

struct Accumulators
{
	CallSite site;
	int ncalls;
	Aggregator **calls;
	AccumulatorTraits traits;
};

struct Accumulation
{
	Accumulators *accumulators;
	const Batch *batch;
	CallInput all; /* every row, and no arguments */
};

/* Adds a call to the cell, and has the manifest note the room that it takes there. */
static Aggregator *
create_call(CallSite *site, TupleDesc input, Aggref *aggref, int index)
{
	ManifestEntry *entry = site->op->entry;
	CallSite before = *site;
	StoredCall *stored;
	Aggregator *call;

	if (index == list_length(entry->calls))
		entry->calls = lappend(entry->calls, weir_manifest_new_call(index, false));
	stored = list_nth(entry->calls, index);
	call = weir_call_create(site, input, aggref, stored);
	entry->differs |= stored->fixed_size != site->fixed_size - before.fixed_size ||
					  stored->nvarying != site->nvarying - before.nvarying;
	stored->fixed_size = site->fixed_size - before.fixed_size;
	stored->nvarying = site->nvarying - before.nvarying;
	return call;
}

Accumulators *
weir_accumulators_create(WeirOp *op, TupleDesc input, int ncalls, const AggregateCall *calls,
						 bool updating, bool mergeable)
{
	Accumulators *accumulators = palloc0(sizeof(Accumulators));
	AccumulatorTraits *traits = &accumulators->traits;
	CallSite *site = &accumulators->site;

	site->op = op;
	site->updating = updating;
	site->mergeable = mergeable;
	site->fixed_size = sizeof(int64);
	traits->vectorized = op->vectorize;

	accumulators->ncalls = ncalls;
	accumulators->calls = palloc(ncalls * sizeof(Aggregator *));
	for (int i = 0; i < ncalls; i++)
	{
		Aggregator *call = create_call(site, input, calls[i].aggref, i);

		accumulators->calls[i] = call;
		traits->add_can_fail |= call->traits.add_can_fail;
		traits->combine_can_fail |= call->traits.combine_can_fail;
		traits->final_can_fail |= call->traits.final_can_fail;
		traits->keeps_inputs |= call->traits.keeps_inputs;
		traits->vectorized &= call->traits.vectorized;
	}
	Assert(!(updating && traits->add_can_fail));
	site->cell_size = site->fixed_size + site->nvarying * sizeof(Slice);
	traits->state_bytes = site->nvarying == 0 ? site->fixed_size : 0;
	return accumulators;
}

AccumulatorTraits
weir_accumulators_traits(const Accumulators *accumulators)
{
	return accumulators->traits;
}

static void
unpack(const CallSite *site, Slice state, char *cell)
{
	Slice *varying = (Slice *) (cell + site->fixed_size);
	int at = site->fixed_size;

	if (state.len == 0)
	{
		memset(cell, 0, site->cell_size);
		return;
	}
	weir_aggregate_check_state(state.len >= at);
	memcpy(cell, state.data, at);
	for (int i = 0; i < site->nvarying; i++)
	{
		int32 len;

		weir_aggregate_check_state(state.len - at >= (int) sizeof(len));
		memcpy(&len, state.data + at, sizeof(len));
		at += sizeof(len);
		weir_aggregate_check_state(len >= 0 && len <= state.len - at);
		varying[i] = WEIR_SLICE(len > 0 ? memcpy(palloc(len), state.data + at, len) : NULL, len);
		at += len;
	}
	weir_aggregate_check_state(at == state.len);
}

/* The result may point into the cell. */
static Slice
pack(const CallSite *site, const char *cell)
{
	const Slice *varying = (const Slice *) (cell + site->fixed_size);
	Size size = site->fixed_size;
	char *bytes;
	char *at;

	if (site->nvarying == 0)
		return WEIR_SLICE(cell, size);

	for (int i = 0; i < site->nvarying; i++)
		size += sizeof(int32) + varying[i].len;
	bytes = memcpy(palloc(size), cell, site->fixed_size);
	at = bytes + site->fixed_size;
	for (int i = 0; i < site->nvarying; i++)
	{
		memcpy(at, &varying[i].len, sizeof(int32));
		at += sizeof(int32);
		if (varying[i].len > 0)
			memcpy(at, varying[i].data, varying[i].len);
		at += varying[i].len;
	}
	return WEIR_SLICE(bytes, size);
}

static char *
unpack_one(const CallSite *site, Slice state)
{
	char *cell = palloc(site->cell_size);

	unpack(site, state, cell);
	return cell;
}

void
weir_accumulators_flush(Accumulators *accumulators)
{
	for (int i = 0; i < accumulators->ncalls; i++)
		if (accumulators->calls[i]->strategy->flush != NULL)
			accumulators->calls[i]->strategy->flush(accumulators->calls[i]);
}

void
weir_accumulators_revise(Accumulators *accumulators)
{
	for (int i = 0; i < accumulators->ncalls; i++)
		if (accumulators->calls[i]->strategy->revise != NULL)
			accumulators->calls[i]->strategy->revise(accumulators->calls[i]);
}

/* The layout of a cell of some StoredCalls, as far as the one with that id; with -1, all of it. */
static CallSite
layout_before(List *calls, int id)
{
	CallSite site = {.fixed_size = sizeof(int64)};
	ListCell *lc;

	foreach(lc, calls)
	{
		const StoredCall *call = lfirst(lc);

		if (call->id == id)
			break;
		site.fixed_size += call->fixed_size;
		site.nvarying += call->nvarying;
	}
	site.cell_size = site.fixed_size + site.nvarying * sizeof(Slice);
	return site;
}

Slice
weir_accumulators_recast(Accumulators *accumulators, Slice state)
{
	const CallSite *site = &accumulators->site;
	const ManifestEntry *entry = site->op->entry;
	CallSite former = layout_before(entry->former_calls, -1);
	char *old;
	char *cell;
	ListCell *lc;

	if (state.len == 0 || !(entry->chores & CHORE_RECAST))
		return state;
	old = unpack_one(&former, state);
	cell = memcpy(palloc0(site->cell_size), old, sizeof(int64));
	foreach(lc, entry->calls)
	{
		const StoredCall *call = lfirst(lc);
		CallSite from = layout_before(entry->former_calls, call->id);
		CallSite to = layout_before(entry->calls, call->id);

		if (weir_manifest_call_is_new(entry, call))
			continue;
		memcpy(cell + to.fixed_size, old + from.fixed_size, call->fixed_size);
		memcpy((Slice *) (cell + site->fixed_size) + to.nvarying,
			   (Slice *) (old + former.fixed_size) + from.nvarying, call->nvarying * sizeof(Slice));
	}
	return pack(site, cell);
}

/* An event that is replayed has counted already in all but the new calls. */
static bool
takes_rows(const Aggregator *call)
{
	const WeirOp *op = call->site->op;

	return !weir_is_replaying(op) || weir_manifest_call_is_new(op->entry, call->stored);
}

static const Column *
column_of(const Batch *batch, const Expr *var)
{
	return &batch->columns[castNode(Var, unconstify(Expr *, var))->varattno - 1];
}

/* Narrows the input to the rows for which the condition, which may use "row", holds. */
#define SELECT_ROWS(input, condition)                                                              \
	do                                                                                             \
	{                                                                                              \
		int32 *selected = palloc((input)->nrows * sizeof(int32));                                  \
		int nselected = 0;                                                                         \
                                                                                                   \
		for (int i = 0; i < (input)->nrows; i++)                                                   \
		{                                                                                          \
			int row = weir_input_row(input, i);                                                    \
                                                                                                   \
			selected[nselected] = row;                                                             \
			nselected += (condition);                                                              \
		}                                                                                          \
		(input)->sizes = NULL;                                                                     \
		(input)->rows = selected;                                                                  \
		(input)->nrows = nselected;                                                                \
	} while (0)

/* A call's arguments, and the rows that pass its filter and have what it needs. */
static CallInput
input_for(const Aggregator *call, const Accumulation *accumulation)
{
	CallInput input = accumulation->all;
	Column *args = palloc(Max(call->args->natts, 1) * sizeof(Column));
	ListCell *lc;

	args[0] = weir_column_of_nulls();
	input.args = args;
	if (call->aggref->aggfilter)
	{
		/* A NULL is stored as 0, which is false. */
		const Datum *passes = column_of(accumulation->batch, call->aggref->aggfilter)->values;

		SELECT_ROWS(&input, DatumGetBool(passes[row]));
	}
	foreach(lc, call->aggref->args)
	{
		int arg = foreach_current_index(lc);

		args[arg] = *column_of(accumulation->batch, lfirst_node(TargetEntry, lc)->expr);
		if (args[arg].isnull != NULL && bms_is_member(arg, call->needs))
			SELECT_ROWS(&input, !args[arg].isnull[row]);
	}
	return input;
}

static void
add_rows(Aggregator *call, const Accumulation *accumulation)
{
	const Strategy *strategy = call->strategy;
	CallInput input;

	if ((strategy->add == NULL && strategy->add_value == NULL) || !takes_rows(call))
		return;
	input = input_for(call, accumulation);
	if (strategy->add_value == NULL || (strategy->add && call->site->op->vectorize))
	{
		strategy->add(call, &input);
		return;
	}
	for (int i = 0; i < input.nrows; i++)
	{
		int row = weir_input_row(&input, i);

		strategy->add_value(call, weir_input_cell(&input, input.group_of[row]),
							input.args[0].values[row], weir_batch_weight(accumulation->batch, row));
	}
}

/* Adds the rows to the counts of their cells, and returns CallInput.sizes. */
static const int32 *
count_rows(CallInput all)
{
	int32 *sizes;

	if (all.weights != NULL || all.nrows < MANY_ROWS_A_CELL * all.ncells)
	{
		for (int row = 0; row < all.nrows; row++)
			*(int64 *) weir_input_cell(&all, all.group_of[row]) +=
				all.weights ? all.weights[row] : 1;
		return NULL;
	}
	sizes = palloc0(all.ncells * sizeof(int32));
	WEIR_UNROLLED
	for (Size row = 0; row < all.nrows; row++)
		sizes[all.group_of[row]]++;
	for (int cell = 0; cell < all.ncells; cell++)
		*(int64 *) weir_input_cell(&all, cell) += sizes[cell];
	return sizes;
}

Accumulation *
weir_accumulate_evaluate(Accumulators *accumulators, const Batch *batch, const int32 *group_of,
						 int ngroups, const Slice *states)
{
	const CallSite *site = &accumulators->site;
	Accumulation *accumulation = palloc(sizeof(Accumulation));
	CallInput all = {.weights = batch->weights,
					 .group_of = group_of,
					 .nrows = batch->nrows,
					 .batch_rows = batch->nrows,
					 .cells = palloc(ngroups * site->cell_size),
					 .ncells = ngroups,
					 .cell_size = site->cell_size};

	*accumulation = (Accumulation){accumulators, batch, all};
	for (int group = 0; group < ngroups; group++)
		unpack(site, states[group], weir_input_cell(&all, group));
	if (!weir_is_replaying(site->op))
		accumulation->all.sizes = count_rows(all);
	for (int i = 0; i < accumulators->ncalls; i++)
	{
		CHECK_FOR_INTERRUPTS();
		add_rows(accumulators->calls[i], accumulation);
	}
	return accumulation;
}

Slice *
weir_accumulate_apply(Accumulation *accumulation)
{
	Accumulators *accumulators = accumulation->accumulators;
	const CallInput *all = &accumulation->all;
	Slice *states = palloc(all->ncells * sizeof(Slice));

	for (int i = 0; i < accumulators->ncalls; i++)
	{
		Aggregator *call = accumulators->calls[i];

		if (call->strategy->keep && takes_rows(call))
		{
			CallInput input = input_for(call, accumulation);

			call->strategy->keep(call, &input);
		}
	}
	for (int i = 0; i < accumulators->ncalls; i++)
		if (accumulators->calls[i]->strategy->finish_keeping != NULL)
			accumulators->calls[i]->strategy->finish_keeping(accumulators->calls[i], all);
	for (int group = 0; group < all->ncells; group++)
		states[group] = pack(&accumulators->site, weir_input_cell(all, group));
	return states;
}

int64
weir_accumulated_rows(Slice state)
{
	int64 rows = 0;

	if (state.len >= (int) sizeof(rows))
		memcpy(&rows, state.data, sizeof(rows));
	return rows;
}

Slice
weir_accumulators_combine(Accumulators *accumulators, const Slice *states, int nstates)
{
	const CallSite *site = &accumulators->site;
	char *cell;
	char *later;

	Assert(site->mergeable);
	if (nstates <= 1)
		return nstates == 1 ? states[0] : WEIR_SLICE("", 0);

	cell = unpack_one(site, states[0]);
	later = palloc(site->cell_size);
	for (int next = 1; next < nstates; next++)
	{
		CHECK_FOR_INTERRUPTS();
		unpack(site, states[next], later);
		*(int64 *) cell += *(int64 *) later;
		for (int i = 0; i < accumulators->ncalls; i++)
			accumulators->calls[i]->strategy->combine(accumulators->calls[i], cell, later);
	}
	return pack(site, cell);
}

void
weir_accumulators_drop(Accumulators *accumulators, Slice state)
{
	char *cell;

	if (!accumulators->traits.keeps_inputs)
		return;
	cell = unpack_one(&accumulators->site, state);
	for (int i = 0; i < accumulators->ncalls; i++)
	{
		Aggregator *call = accumulators->calls[i];

		if (call->strategy->drop)
			call->strategy->drop(call, cell);
	}
}

void
weir_accumulators_finalize(Accumulators *accumulators, Slice state, Datum *values, bool *isnull,
						   int first, int64 window)
{
	char *cell = unpack_one(&accumulators->site, state);

	accumulators->site.values = values;
	accumulators->site.isnull = isnull;
	for (int i = 0; i < accumulators->ncalls; i++)
	{
		Aggregator *call = accumulators->calls[i];

		isnull[first + i] = window < call->stored->known_from;
		values[first + i] =
			isnull[first + i] ? 0 : call->strategy->final(call, cell, &isnull[first + i]);
	}
}
