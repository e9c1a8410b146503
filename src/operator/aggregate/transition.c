/*
 * transition.c
 *		Runs an aggregate's catalog functions, for one group at a time.
 *
 * The functions expect the executor's Agg node behind their call.  They get a
 * stand-in that has what AggCheckCallContext() and its kin look at.
 *
 * An error can leave whatever the functions cache half changed, so a run that
 * finds the one before it unfinished looks them up anew.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "operator/aggregate/transition.h"

struct Transition
{
	Aggregator *call;
	FormData_pg_aggregate form;
	Oid types[FUNC_MAX_ARGS]; /* of the direct and then the aggregated arguments */
	int ntypes;
	int ninputs; /* aggregated arguments, without junk */

	Oid state_type;
	int16 state_len;
	bool state_byval;
	RowFormat *saved_format; /* of the state, or of its serialized form */
	NullableDatum initial;

	/* These are in function_context, or NULL if the aggregate has no such function. */
	MemoryContext function_context;
	AggState *agg;
	FunctionCallInfo add;
	FunctionCallInfo combine;
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
	FunctionCallInfo final;
	List *direct_args;
	TupleTableSlot *keys;

	bool running;
	NullableDatum state;
	bool unset; /* the first value is to become the state of a strict function */
};

static NullableDatum
read_initial_state(Oid aggregate, Oid type)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	NullableDatum initial;

	initial.value = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &initial.isnull);
	if (!initial.isnull)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(type, &input, &parameter);
		initial.value =
			OidInputFunctionCall(input, TextDatumGetCString(initial.value), parameter, -1);
	}
	ReleaseSysCache(tuple);
	return initial;
}

Transition *
weir_transition_create(Aggregator *call, Form_pg_aggregate form)
{
	Transition *t = palloc0(sizeof(Transition));

	t->call = call;
	t->form = *form;
	t->ntypes = get_aggregate_argtypes(call->aggref, t->types);
	t->ninputs = count_nonjunk_tlist_entries(call->aggref->args);
	t->state_type =
		resolve_aggregate_transtype(form->aggfnoid, form->aggtranstype, t->types, t->ntypes);
	get_typlenbyval(t->state_type, &t->state_len, &t->state_byval);
	t->initial = read_initial_state(form->aggfnoid, t->state_type);
	t->function_context = AllocSetContextCreate(CurrentMemoryContext, "weir aggregate functions",
												ALLOCSET_SMALL_SIZES);

	if (t->ninputs > 0 && func_strict(form->aggtransfn))
		call->needs = bms_add_range(NULL, 0, t->ninputs - 1);
	return t;
}

static FunctionCallInfo
prepare_function(Transition *t, Oid function, Expr *expr, int nargs)
{
	FmgrInfo *info = palloc(sizeof(FmgrInfo));
	FunctionCallInfo fcinfo = palloc0(SizeForFunctionCallInfo(nargs));

	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) expr, info);
	InitFunctionCallInfoData(*fcinfo, info, nargs, t->call->aggref->inputcollid, (Node *) t->agg,
							 NULL);
	return fcinfo;
}

static FunctionCallInfo
prepare_transition(Transition *t, Oid function, Oid *types, int ntypes, int ninputs)
{
	const Aggref *aggref = t->call->aggref;
	Expr *expr;

	build_aggregate_transfn_expr(types, ntypes, ntypes - ninputs, aggref->aggvariadic,
								 t->state_type, aggref->inputcollid, function, InvalidOid, &expr,
								 NULL);
	return prepare_function(t, function, expr, ninputs + 1);
}

static void
prepare_final(Transition *t)
{
	const Aggref *aggref = t->call->aggref;
	int nargs = 1 + (t->form.aggfinalextra ? t->ntypes : list_length(aggref->aggdirectargs));
	Expr *expr;

	build_aggregate_finalfn_expr(t->types, nargs, t->state_type, aggref->aggtype,
								 aggref->inputcollid, t->form.aggfinalfn, &expr);
	t->final = prepare_function(t, t->form.aggfinalfn, expr, nargs);
	t->direct_args =
		ExecInitExprList((List *) expression_planner((Expr *) aggref->aggdirectargs), NULL);
	if (t->direct_args != NIL)
		t->keys = MakeSingleTupleTableSlot(t->call->site->op->node->desc, &TTSOpsVirtual);
}

static void
prepare_functions(Transition *t)
{
	MemoryContext caller = MemoryContextSwitchTo(t->function_context);
	TupleDesc saved;
	Expr *expr;

	MemoryContextReset(t->function_context);
	t->agg = makeNode(AggState);
	t->agg->curaggcontext = CreateStandaloneExprContext();
	t->agg->tmpcontext = CreateStandaloneExprContext();
	t->agg->curpertrans = palloc0(sizeof(AggStatePerTransData));
	t->agg->curpertrans->aggref = t->call->aggref;

	t->add = prepare_transition(t, t->form.aggtransfn, t->types, t->ntypes, t->ninputs);
	if (OidIsValid(t->form.aggcombinefn))
		t->combine = prepare_transition(t, t->form.aggcombinefn, &t->state_type, 1, 1);
	if (OidIsValid(t->form.aggserialfn))
	{
		build_aggregate_serialfn_expr(t->form.aggserialfn, &expr);
		t->serialize = prepare_function(t, t->form.aggserialfn, expr, 1);
		build_aggregate_deserialfn_expr(t->form.aggdeserialfn, &expr);
		t->deserialize = prepare_function(t, t->form.aggdeserialfn, expr, 2);
	}
	if (OidIsValid(t->form.aggfinalfn))
		prepare_final(t);

	saved = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(saved, 1, "state", t->state_type == INTERNALOID ? BYTEAOID : t->state_type,
					   -1, 0);
	t->saved_format = weir_row_format(saved, 1, NULL);
	MemoryContextSwitchTo(caller);
}

/* A strict function gives NULL for any NULL. */
static NullableDatum
invoke(FunctionCallInfo fcinfo)
{
	NullableDatum result = {.isnull = true};

	for (int i = 0; i < fcinfo->nargs && fcinfo->flinfo->fn_strict; i++)
	{
		if (fcinfo->args[i].isnull)
			return result;
	}
	fcinfo->isnull = false;
	result.value = FunctionCallInvoke(fcinfo);
	result.isnull = fcinfo->isnull;
	return result;
}

static MemoryContext
enter_scratch(Transition *t)
{
	return MemoryContextSwitchTo(t->agg->tmpcontext->ecxt_per_tuple_memory);
}

static void
leave_scratch(Transition *t, MemoryContext caller)
{
	MemoryContextSwitchTo(caller);
	ResetExprContext(t->agg->tmpcontext);
}

/*
 * Moves a new state into the run's memory, and frees the old one.
 *
 * A function that is given a read-write expanded object owns it, and PL/pgSQL
 * frees it on return.  So the state stays expanded only if the function made it
 * in the run's memory, as array_append() does, and thus knows that it is a state.
 */
static void
set_state(Transition *t, NullableDatum state)
{
	MemoryContext run = t->agg->curaggcontext->ecxt_per_tuple_memory;
	NullableDatum old = t->state;

	t->state = state;
	if (t->state_byval || (!old.isnull && !state.isnull && old.value == state.value))
		return;
	if (!state.isnull && !(DatumIsReadWriteExpandedObject(state.value, false, t->state_len) &&
						   MemoryContextGetParent(DatumGetEOHP(state.value)->eoh_context) == run))
	{
		MemoryContext caller = MemoryContextSwitchTo(run);

		t->state.value = datumCopy(state.value, false, t->state_len);
		MemoryContextSwitchTo(caller);
	}
	if (DatumIsReadWriteExpandedObject(old.value, old.isnull, t->state_len))
		DeleteExpandedObject(old.value);
	else if (!old.isnull)
		pfree(DatumGetPointer(old.value));
}

/* Calls the transition or combine function, whose other arguments are set. */
static void
advance(Transition *t, FunctionCallInfo fcinfo)
{
	fcinfo->args[0] = t->state;
	set_state(t, t->unset && fcinfo->flinfo->fn_strict ? fcinfo->args[1] : invoke(fcinfo));
	t->unset = false;
}

static NullableDatum
decode_state(Transition *t, Slice saved)
{
	NullableDatum state;

	weir_row_decode(t->saved_format, saved, &state.value, &state.isnull);
	if (t->deserialize == NULL)
		return state;
	t->deserialize->args[0] = state;
	return invoke(t->deserialize);
}

void
weir_transition_begin(Transition *t, Slice saved)
{
	bool broken = t->running;
	MemoryContext caller;

	t->running = true;
	if (broken || t->agg == NULL)
		prepare_functions(t);
	t->state.isnull = true;
	t->unset = t->initial.isnull && saved.len == 0;

	caller = enter_scratch(t);
	if (saved.len == 0 || t->deserialize != NULL)
		set_state(t, t->initial);
	else
		set_state(t, decode_state(t, saved));
	leave_scratch(t, caller);

	/* A deserialized state is only promised to be good as input to the combine function. */
	if (saved.len > 0 && t->deserialize != NULL)
		weir_transition_combine(t, saved);
}

void
weir_transition_add(Transition *t, const Datum *values, const bool *isnull)
{
	MemoryContext caller = enter_scratch(t);

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < t->ninputs; i++)
		t->add->args[i + 1] = (NullableDatum){values[i], isnull[i]};
	advance(t, t->add);
	leave_scratch(t, caller);
}

void
weir_transition_combine(Transition *t, Slice saved)
{
	MemoryContext caller = enter_scratch(t);

	t->combine->args[1] = decode_state(t, saved);
	if (!t->combine->args[1].isnull || !t->combine->flinfo->fn_strict)
	{
		t->unset = t->state.isnull && t->initial.isnull;
		advance(t, t->combine);
	}
	leave_scratch(t, caller);
}

/* Ends the run, and returns a flat copy of a value that may be in its memory. */
static Datum
finish(Transition *t, MemoryContext caller, NullableDatum result, int len, bool byval)
{
	Datum copy = (Datum) 0;

	MemoryContextSwitchTo(caller);
	if (!result.isnull)
		copy = len == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(result.value))
						 : datumCopy(result.value, byval, len);
	ReScanExprContext(t->agg->curaggcontext);
	ResetExprContext(t->agg->tmpcontext);
	t->running = false;
	return copy;
}

Slice
weir_transition_save(Transition *t)
{
	MemoryContext caller = enter_scratch(t);
	NullableDatum state = t->state;
	StringInfoData saved;

	if (t->serialize != NULL)
	{
		t->serialize->args[0] = state;
		state = invoke(t->serialize);
	}
	if (!state.isnull && (t->serialize != NULL || t->state_len == -1))
		state.value = PointerGetDatum(PG_DETOAST_DATUM(state.value));
	initStringInfo(&saved);
	weir_row_encode(t->saved_format, &state.value, &state.isnull, &saved);
	state = (NullableDatum){PointerGetDatum(saved.data), false};
	return WEIR_SLICE(DatumGetPointer(finish(t, caller, state, saved.len, false)), saved.len);
}

static void
evaluate_direct_args(Transition *t)
{
	const CallSite *site = t->call->site;
	ExprContext *context = t->agg->tmpcontext;
	int natts = t->keys->tts_tupleDescriptor->natts;
	ListCell *lc;

	ExecClearTuple(t->keys);
	memcpy(t->keys->tts_values, site->values, natts * sizeof(Datum));
	memcpy(t->keys->tts_isnull, site->isnull, natts * sizeof(bool));
	ExecStoreVirtualTuple(t->keys);
	context->ecxt_scantuple = context->ecxt_outertuple = t->keys;
	foreach(lc, t->direct_args)
	{
		NullableDatum *arg = &t->final->args[foreach_current_index(lc) + 1];

		arg->value = ExecEvalExpr(lfirst(lc), context, &arg->isnull);
	}
}

Datum
weir_transition_final(Transition *t, bool *isnull)
{
	MemoryContext caller = enter_scratch(t);
	NullableDatum result = t->state;
	int16 len;
	bool byval;

	if (t->final != NULL)
	{
		result.value = MakeExpandedObjectReadOnly(result.value, result.isnull, t->state_len);
		t->final->args[0] = result;
		for (int i = 1; i < t->final->nargs; i++)
			t->final->args[i] = (NullableDatum){.isnull = true};
		if (t->direct_args != NIL)
			evaluate_direct_args(t);
		result = invoke(t->final);
	}
	*isnull = result.isnull;
	get_typlenbyval(t->call->aggref->aggtype, &len, &byval);
	return finish(t, caller, result, len, byval);
}
