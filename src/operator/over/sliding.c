/*
 * sliding.c
 *		Aggregates over frames whose head moves.
 *
 * The frame's rows are stored anyway, so these states are never stored: they
 * are built when a partition is opened and then follow its frames.
 *
 * Rows leave a state through the aggregate's inverse function.  Without one,
 * the oldest rows of the frame become its front: each gets a state for itself
 * and the rest of the front, and the result combines the one at the head with
 * the state of the later rows.  Where neither is possible, the state starts
 * over whenever the head moves.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "operator/over/calls.h"

/* These bound the memory of a front.  A longer frame is read again each time that one has left. */
#define MAX_FRONT_ROWS 65536
#define MAX_FRONT_BYTES WEIR_HELD_BYTES

typedef struct Storage
{
	int16 len;
	bool byval;
} Storage;

typedef struct SlidingCall
{
	const WindowFunc *function;
	int result; /* its place among the shape's calls */
	FunctionCallInfo add;
	FunctionCallInfo remove;  /* NULL if there is no inverse */
	FunctionCallInfo combine; /* NULL if there is never a front */
	FunctionCallInfo final;	  /* NULL if the state is the result */
	NullableDatum initial;
	Storage state_storage;
	Storage result_storage;
	bool can_fail;

	/* Tells the support functions that they run in a window aggregate, and where its state is. */
	WindowAggState *executor;

	bool valid;
	RowRun rows;
	int64 counted; /* of those rows, the ones that the filter and strictness let in */
	NullableDatum state;
	int64 front_first; /* the front ends where those rows begin */
	NullableDatum *front;
	Size widest; /* of the states so far */
} SlidingCall;

struct SlidingCalls
{
	int ncalls;
	SlidingCall *calls;
	bool can_fail;
	MemoryContext row_context;
};

static FunctionCallInfo
prepare_support(const SlidingCall *call, Oid function, Expr *expression, int nargs)
{
	FunctionCallInfo fcinfo;
	FmgrInfo *flinfo;

	if (!OidIsValid(function))
		return NULL;
	fcinfo = palloc0(SizeForFunctionCallInfo(nargs));
	flinfo = palloc(sizeof(FmgrInfo));
	fmgr_info(function, flinfo);
	fmgr_info_set_expr((Node *) expression, flinfo);
	InitFunctionCallInfoData(*fcinfo, flinfo, (short) nargs, call->function->inputcollid,
							 (Node *) call->executor, NULL);
	for (int i = 0; i < nargs; i++)
		fcinfo->args[i].isnull = true;
	return fcinfo;
}

static NullableDatum
initial_state(HeapTuple aggregate, bool moving, Oid type)
{
	NullableDatum initial;
	Oid input;
	Oid parameter;

	initial.value = SysCacheGetAttr(
		AGGFNOID, aggregate, moving ? Anum_pg_aggregate_aggminitval : Anum_pg_aggregate_agginitval,
		&initial.isnull);
	if (!initial.isnull)
	{
		getTypeInputInfo(type, &input, &parameter);
		initial.value =
			OidInputFunctionCall(input, TextDatumGetCString(initial.value), parameter, -1);
	}
	return initial;
}

static bool
aggregate_can_fail(Form_pg_aggregate aggregate)
{
	switch (aggregate->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
			return false;
		default:
			/* Unless it is a plain minimum or maximum. */
			return aggregate->aggfnoid >= FirstGenbkiObjectId ||
				   !OidIsValid(aggregate->aggsortop) || !get_typbyval(aggregate->aggtranstype);
	}
}

/* Only of PostgreSQL's own is it known that they respect order and leave the second state alone. */
static bool
has_plain_combine(Form_pg_aggregate aggregate)
{
	return aggregate->aggfnoid < FirstGenbkiObjectId && aggregate->aggtranstype != INTERNALOID &&
		   OidIsValid(aggregate->aggcombinefn) && func_strict(aggregate->aggcombinefn);
}

static void
prepare_call(SlidingCall *call, HeapTuple tuple)
{
	Form_pg_aggregate aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	const WindowFunc *function = call->function;
	bool moving =
		OidIsValid(aggregate->aggminvtransfn) && aggregate->aggmfinalmodify == AGGMODIFY_READ_ONLY;
	Oid add = moving ? aggregate->aggmtransfn : aggregate->aggtransfn;
	Oid remove = moving ? aggregate->aggminvtransfn : InvalidOid;
	Oid final = moving ? aggregate->aggmfinalfn : aggregate->aggfinalfn;
	int nargs = list_length(function->args);
	int nfinal = (moving ? aggregate->aggmfinalextra : aggregate->aggfinalextra) ? nargs + 1 : 1;
	Oid types[FUNC_MAX_ARGS];
	Oid state_type;
	Expr *add_call;
	Expr *remove_call;
	Expr *final_call;

	for (int i = 0; i < nargs; i++)
		types[i] = exprType(list_nth(function->args, i));
	state_type = resolve_aggregate_transtype(
		function->winfnoid, moving ? aggregate->aggmtranstype : aggregate->aggtranstype, types,
		nargs);
	build_aggregate_transfn_expr(types, nargs, 0, false, state_type, function->inputcollid, add,
								 remove, &add_call, &remove_call);
	build_aggregate_finalfn_expr(types, nfinal, state_type, function->wintype,
								 function->inputcollid, final, &final_call);

	call->executor = makeNode(WindowAggState);
	call->executor->curaggcontext =
		AllocSetContextCreate(CurrentMemoryContext, "weir sliding state", ALLOCSET_DEFAULT_SIZES);
	call->add = prepare_support(call, add, add_call, nargs + 1);
	call->remove = prepare_support(call, remove, remove_call, nargs + 1);
	call->final = prepare_support(call, final, final_call, nfinal);
	call->initial = initial_state(tuple, moving, state_type);
	if (!moving && has_plain_combine(aggregate))
	{
		build_aggregate_transfn_expr(&state_type, 1, 0, false, state_type, function->inputcollid,
									 aggregate->aggcombinefn, InvalidOid, &add_call, NULL);
		call->combine = prepare_support(call, aggregate->aggcombinefn, add_call, 2);
	}
	call->can_fail = aggregate_can_fail(aggregate);
	get_typlenbyval(state_type, &call->state_storage.len, &call->state_storage.byval);
	get_typlenbyval(function->wintype, &call->result_storage.len, &call->result_storage.byval);
}

SlidingCalls *
weir_sliding_create(const OverShape *shape)
{
	SlidingCalls *calls = palloc0(sizeof(SlidingCalls));

	calls->calls = palloc0(shape->ncalls * sizeof(SlidingCall));
	for (int i = 0; i < shape->ncalls; i++)
	{
		SlidingCall *call = &calls->calls[calls->ncalls];
		HeapTuple tuple;

		if (shape->calls[i].kind != CALL_AGGREGATE || shape->start.unit == BOUND_NONE)
			continue;
		call->function = shape->calls[i].function;
		call->result = i;
		tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->function->winfnoid));
		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for aggregate %u", call->function->winfnoid);
		prepare_call(call, tuple);
		ReleaseSysCache(tuple);
		calls->can_fail |= call->can_fail;
		calls->ncalls++;
	}
	if (calls->ncalls == 0)
		return NULL;

	calls->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir sliding row", ALLOCSET_DEFAULT_SIZES);
	return calls;
}

void
weir_sliding_reset(SlidingCalls *calls)
{
	for (int i = 0; i < calls->ncalls; i++)
	{
		calls->calls[i].valid = false;
		MemoryContextReset(calls->calls[i].executor->curaggcontext);
	}
}

bool
weir_sliding_can_fail(const SlidingCalls *calls)
{
	return calls->can_fail;
}

/* The state is always a flat copy of its own, unless it is passed by value. */
static void
set_state(SlidingCall *call, Datum value, bool isnull)
{
	NullableDatum old = call->state;

	call->state = (NullableDatum){value, isnull};
	if (call->state_storage.byval || (!isnull && !old.isnull && value == old.value))
		return;
	if (!isnull)
	{
		MemoryContext caller = MemoryContextSwitchTo(call->executor->curaggcontext);

		call->state.value = datumCopy(value, false, call->state_storage.len);
		call->widest = Max(call->widest, datumGetSize(value, false, call->state_storage.len));
		MemoryContextSwitchTo(caller);
	}

	/* array_append() makes its result in the state's memory, where it would pile up. */
	if (DatumIsReadWriteExpandedObject(value, isnull, call->state_storage.len))
		DeleteExpandedObject(value);
	if (!old.isnull)
		pfree(DatumGetPointer(old.value));
}

/* Does not free the state that there was. */
static void
empty_state(SlidingCall *call)
{
	call->state.isnull = true;
	set_state(call, call->initial.value, call->initial.isnull);
	call->counted = 0;
}

static void
start_over(SlidingCall *call, int64 first)
{
	MemoryContextReset(call->executor->curaggcontext);
	empty_state(call);
	call->rows = (RowRun){first, first};
	call->front_first = first;
	call->valid = true;
}

/* Returns whether the row counts. */
static bool
load_arguments(const SlidingCall *call, FunctionCallInfo fcinfo, const OverRow *row)
{
	const Expr *filter = call->function->aggfilter;
	bool isnull = false;

	if (filter != NULL &&
		(!DatumGetBool(weir_over_argument(filter, row->values, row->isnull, &isnull)) || isnull))
		return false;

	for (int i = 1; i < fcinfo->nargs; i++)
	{
		NullableDatum *argument = &fcinfo->args[i];

		argument->value = weir_over_argument(list_nth(call->function->args, i - 1), row->values,
											 row->isnull, &argument->isnull);
		if (argument->isnull && fcinfo->flinfo->fn_strict)
			return false;
	}
	return true;
}

static void
transition(SlidingCall *call, FunctionCallInfo fcinfo)
{
	Datum value;

	fcinfo->args[0] = call->state;
	fcinfo->isnull = false;
	value = FunctionCallInvoke(fcinfo);
	set_state(call, value, fcinfo->isnull);
}

static void
add_row(SlidingCall *call, Partition *partition, int64 index)
{
	if (!load_arguments(call, call->add, weir_partition_row(partition, index)))
		return;

	/* A strict function starts from the first value, and never recovers from a NULL. */
	if (!call->state.isnull || !call->add->flinfo->fn_strict)
		transition(call, call->add);
	else if (call->counted == 0)
		set_state(call, call->add->args[1].value, false);
	call->counted++;
}

/* Returns false if the state has to start over instead. */
static bool
remove_row(SlidingCall *call, Partition *partition, int64 index)
{
	if (call->remove == NULL)
		return false;
	if (!load_arguments(call, call->remove, weir_partition_row(partition, index)))
		return true;
	if (--call->counted == 0 || call->state.isnull)
		return false;
	transition(call, call->remove);
	return !call->state.isnull;
}

/* May overwrite the earlier state. */
static NullableDatum
combine_states(const SlidingCall *call, NullableDatum earlier, NullableDatum later)
{
	Datum value;

	if (earlier.isnull || later.isnull)
		return earlier.isnull ? later : earlier;
	call->combine->args[0] = earlier;
	call->combine->args[1] = later;
	call->combine->isnull = false;
	value = FunctionCallInvoke(call->combine);
	return (NullableDatum){value, call->combine->isnull};
}

static void
build_front(SlidingCall *call, Partition *partition, RowRun rows, MemoryContext row_context)
{
	int64 fitting = MAX_FRONT_BYTES / Max(call->widest, 1) + 1;
	int64 count = Min(rows.end - rows.first, Min(fitting, MAX_FRONT_ROWS));
	NullableDatum later = {.isnull = true};

	start_over(call, rows.first + count);
	call->front_first = rows.first;
	call->front = MemoryContextAlloc(call->executor->curaggcontext, count * sizeof(NullableDatum));
	while (count-- > 0)
	{
		add_row(call, partition, rows.first + count);
		later = combine_states(call, call->state, later);
		set_state(call, later.value, later.isnull);
		later = call->front[count] = call->state;
		empty_state(call);
		MemoryContextReset(row_context);
	}
}

static void
follow_frame(SlidingCall *call, Partition *partition, const Frame *frame, MemoryContext row_context)
{
	RowRun wanted = frame->runs[0];

	if (wanted.first >= call->rows.end)
		call->valid = false;
	if (call->valid && call->combine != NULL && call->rows.first < wanted.first)
		build_front(call, partition, wanted, row_context);
	for (; call->valid && call->rows.first < wanted.first; call->rows.first++)
	{
		call->valid = remove_row(call, partition, call->rows.first);
		MemoryContextReset(row_context);
	}
	if (!call->valid)
		start_over(call, wanted.first);

	for (int i = 0; i < WEIR_FRAME_RUNS; i++)
		for (int64 index = Max(frame->runs[i].first, call->rows.end); index < frame->runs[i].end;
			 index++)
		{
			add_row(call, partition, index);
			MemoryContextReset(row_context);
			call->rows.end = index + 1;

			/* Rows past the excluded ones do not carry over to the next frame. */
			call->valid = i == 0;
		}
}

static NullableDatum
result_of(const SlidingCall *call, int64 head)
{
	FunctionCallInfo final = call->final;
	NullableDatum state = call->state;
	Datum value;

	if (head < call->rows.first)
	{
		NullableDatum front = call->front[head - call->front_first];

		if (!front.isnull)
			front.value =
				datumCopy(front.value, call->state_storage.byval, call->state_storage.len);
		state = combine_states(call, front, state);
	}

	if (final == NULL)
		return state;
	if (final->flinfo->fn_strict && (state.isnull || final->nargs > 1))
		return (NullableDatum){.isnull = true};
	final->args[0] = state;
	final->isnull = false;
	value = FunctionCallInvoke(final);
	return (NullableDatum){value, final->isnull};
}

void
weir_sliding_compute(SlidingCalls *calls, Partition *partition, const Frame *frame, Datum *values,
					 bool *isnull)
{
	for (int i = 0; i < calls->ncalls; i++)
	{
		SlidingCall *call = &calls->calls[i];
		MemoryContext caller = MemoryContextSwitchTo(calls->row_context);
		NullableDatum result;

		follow_frame(call, partition, frame, calls->row_context);
		result = result_of(call, frame->runs[0].first);
		MemoryContextSwitchTo(caller);

		isnull[call->result] = result.isnull;
		values[call->result] = result.isnull ? (Datum) 0
											 : datumCopy(result.value, call->result_storage.byval,
														 call->result_storage.len);
		MemoryContextReset(calls->row_context);
	}
}
