/*
 * running.c
 *		Aggregates over frames that start at the partition's first row.
 *
 * The partition carries one accumulated state for all rows up to the frame's
 * tail, or up to its first excluded row.  The few rows after those go into a
 * state of their own for each frame, which is combined with it and dropped.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "operator/aggregate/accumulate.h"
#include "operator/over/calls.h"
#include "shared/slice.h"

struct RunningCalls
{
	WeirOp *op;
	Accumulators *accumulators;
	AccumulatorTraits traits;
	int ncalls;
	int *results; /* by call, its place among the shape's */

	/* What the accumulators see: the input's columns, then the constant arguments. */
	int ninputs;
	List *constants;
	TupleDesc desc;
	Datum *values;
	bool *isnull;
	Batch *batch; /* of one row, over those arrays */

	MemoryContext row_context;
};

typedef struct Addition
{
	const RunningCalls *calls;
	Slice state;
	Accumulation *outcome;
} Addition;

typedef struct Finalization
{
	const RunningCalls *calls;
	int nstates;
	Slice states[2];
	Datum *values;
	bool *isnull;
} Finalization;

static Expr *
as_column(RunningCalls *calls, Expr *argument)
{
	if (argument == NULL || IsA(argument, Var))
		return argument;
	calls->constants = lappend(calls->constants, castNode(Const, argument));
	return (Expr *) makeVar(1, (AttrNumber) (calls->ninputs + list_length(calls->constants)),
							exprType((Node *) argument), exprTypmod((Node *) argument),
							exprCollation((Node *) argument), 0);
}

static Aggref *
as_aggregate(RunningCalls *calls, const WindowFunc *function)
{
	Aggref *aggref = makeNode(Aggref);

	aggref->aggfnoid = function->winfnoid;
	aggref->aggtype = function->wintype;
	aggref->aggcollid = function->wincollid;
	aggref->inputcollid = function->inputcollid;
	aggref->aggfilter = as_column(calls, function->aggfilter);
	aggref->aggstar = function->winstar;
	aggref->aggkind = AGGKIND_NORMAL;
	aggref->aggsplit = AGGSPLIT_SIMPLE;
	aggref->aggno = aggref->aggtransno = aggref->location = -1;
	for (int i = 0; i < list_length(function->args); i++)
	{
		Expr *column = as_column(calls, list_nth(function->args, i));

		aggref->args =
			lappend(aggref->args, makeTargetEntry(column, (AttrNumber) (i + 1), NULL, false));
		aggref->aggargtypes = lappend_oid(aggref->aggargtypes, exprType((Node *) column));
	}
	return aggref;
}

static void
make_batch(RunningCalls *calls, TupleDesc input)
{
	int ncolumns = calls->ninputs + list_length(calls->constants);

	calls->desc = CreateTemplateTupleDesc(ncolumns);
	calls->values = palloc0(ncolumns * sizeof(Datum));
	calls->isnull = palloc0(ncolumns * sizeof(bool));
	for (int i = 1; i <= calls->ninputs; i++)
		TupleDescCopyEntry(calls->desc, (AttrNumber) i, input, (AttrNumber) i);
	for (int i = 0; i < list_length(calls->constants); i++)
	{
		const Const *constant = list_nth(calls->constants, i);
		AttrNumber column = (AttrNumber) (calls->ninputs + i + 1);

		TupleDescInitEntry(calls->desc, column, "", constant->consttype, constant->consttypmod, 0);
		TupleDescInitEntryCollation(calls->desc, column, constant->constcollid);
		calls->values[column - 1] = constant->constisnull ? (Datum) 0 : constant->constvalue;
		calls->isnull[column - 1] = constant->constisnull;
	}
	calls->batch = weir_batch_of_row(calls->desc, calls->values, calls->isnull);
}

RunningCalls *
weir_running_create(WeirOp *op, const OverShape *shape)
{
	TupleDesc input = op->node->inputs[0]->desc;
	RunningCalls *calls = palloc0(sizeof(RunningCalls));
	AggregateCall *aggregates = palloc0(shape->ncalls * sizeof(AggregateCall));

	calls->op = op;
	calls->ninputs = input->natts;
	calls->results = palloc(shape->ncalls * sizeof(int));
	for (int i = 0; i < shape->ncalls; i++)
	{
		if (shape->calls[i].kind != CALL_AGGREGATE || shape->start.unit != BOUND_NONE)
			continue;
		aggregates[calls->ncalls].aggref = as_aggregate(calls, shape->calls[i].function);
		calls->results[calls->ncalls++] = i;
	}
	if (calls->ncalls == 0)
		return NULL;

	make_batch(calls, input);
	calls->accumulators = weir_accumulators_create(op, calls->desc, calls->ncalls, aggregates,
												   false, shape->exclusion != 0);
	calls->traits = weir_accumulators_traits(calls->accumulators);
	calls->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir running row", ALLOCSET_DEFAULT_SIZES);
	return calls;
}

static Slice
as_state(const StringInfoData *bytes)
{
	return WEIR_SLICE(bytes->len > 0 ? bytes->data : NULL, bytes->len);
}

static ErrorData *
run(bool can_fail, void (*attempt)(void *arg), void *arg)
{
	if (can_fail)
		return weir_guard_call(attempt, arg);
	attempt(arg);
	return NULL;
}

static void
evaluate_addition(void *arg)
{
	static const int32 only_group = 0;
	Addition *addition = arg;

	addition->outcome = weir_accumulate_evaluate(
		addition->calls->accumulators, addition->calls->batch, &only_group, 1, &addition->state);
}

/* A row that raises a data error is rejected, and counts in none of the aggregates. */
static void
add_row(RunningCalls *calls, Partition *partition, int64 index, StringInfo bytes)
{
	const OverRow *row = weir_partition_row(partition, index);
	Addition addition = {.calls = calls, .state = as_state(bytes)};
	MemoryContext caller;
	ErrorData *error;

	if (row->place.rejected)
		return;
	for (int i = 0; i < calls->ninputs; i++)
	{
		calls->values[i] = row->isnull[i] ? (Datum) 0 : row->values[i];
		calls->isnull[i] = row->isnull[i];
	}

	caller = MemoryContextSwitchTo(calls->row_context);
	error = run(calls->traits.add_can_fail, evaluate_addition, &addition);
	if (error != NULL)
	{
		weir_reject_row(calls->op, calls->batch, 0, error);
		weir_partition_mark_rejected(partition, index);
	}
	else
	{
		Slice state = weir_slice_copy(weir_accumulate_apply(addition.outcome)[0]);

		resetStringInfo(bytes);
		appendBinaryStringInfo(bytes, state.data, state.len);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(calls->row_context);
}

static void
finalize(void *arg)
{
	const Finalization *job = arg;
	const RunningCalls *calls = job->calls;
	Datum *values = palloc(calls->ncalls * sizeof(Datum));
	bool *isnull = palloc(calls->ncalls * sizeof(bool));
	Slice state = job->states[0];

	if (job->nstates > 1)
		state = weir_accumulators_combine(calls->accumulators, job->states, job->nstates);
	weir_accumulators_finalize(calls->accumulators, state, values, isnull, 0, WEIR_TIME_MAX);
	for (int i = 0; i < calls->ncalls; i++)
	{
		job->values[calls->results[i]] = values[i];
		job->isnull[calls->results[i]] = isnull[i];
	}
}

ErrorData *
weir_running_compute(RunningCalls *calls, Partition *partition, const Frame *frame, Datum *values,
					 bool *isnull)
{
	Finalization job = {.calls = calls, .values = values, .isnull = isnull};
	StringInfoData rest = {0};
	ErrorData *error;

	for (; partition->header.accumulated < frame->runs[0].end; partition->header.accumulated++)
		add_row(calls, partition, partition->header.accumulated, &partition->running);
	for (int i = 1; i < WEIR_FRAME_RUNS; i++)
		for (int64 index = frame->runs[i].first; index < frame->runs[i].end; index++)
		{
			if (rest.data == NULL)
				initStringInfo(&rest);
			add_row(calls, partition, index, &rest);
		}

	/* A result may point into the state, which the next row overwrites. */
	if (partition->running.len > 0)
		job.states[job.nstates++] = weir_slice_copy(as_state(&partition->running));
	if (rest.len > 0)
		job.states[job.nstates++] = as_state(&rest);

	error = run(calls->traits.final_can_fail || (job.nstates > 1 && calls->traits.combine_can_fail),
				finalize, &job);
	if (rest.len > 0)
		weir_accumulators_drop(calls->accumulators, as_state(&rest));
	return error;
}

bool
weir_running_keeps_inputs(const RunningCalls *calls)
{
	return calls->traits.keeps_inputs;
}
