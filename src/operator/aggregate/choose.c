/*
 * choose.c
 *		Picks the strategy for an aggregate call.
 *
 * The choice fixes the format of stored state, so it follows from the plan
 * alone and must come out the same in every major.  In order of preference: a
 * state of Weir's own, the aggregate's transition state, or its inputs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "functions/extreme.h"
#include "operator/aggregate/call.h"

#define EXACT_TYPES(name, statistic)                                                               \
	{name##_INT2, statistic}, {name##_INT4, statistic}, {name##_INT8, statistic},                  \
	{                                                                                              \
		name##_NUMERIC, statistic                                                                  \
	}

/* The built-in aggregates that follow from a count and sums. */
static const struct
{
	Oid function;
	Statistic statistic;
} sums[] = {
	EXACT_TYPES(F_SUM, STATISTIC_SUM),
	{F_SUM_FLOAT4, STATISTIC_SUM},
	{F_SUM_FLOAT8, STATISTIC_SUM},
	{F_SUM_INTERVAL, STATISTIC_SUM},
	{F_SUM_MONEY, STATISTIC_SUM},
	EXACT_TYPES(F_AVG, STATISTIC_AVG),
	{F_AVG_FLOAT4, STATISTIC_AVG},
	{F_AVG_FLOAT8, STATISTIC_AVG},
	{F_AVG_INTERVAL, STATISTIC_AVG},
	EXACT_TYPES(F_VAR_POP, STATISTIC_VAR_POP),
	EXACT_TYPES(F_VAR_SAMP, STATISTIC_VAR_SAMP),
	EXACT_TYPES(F_VARIANCE, STATISTIC_VAR_SAMP),
	EXACT_TYPES(F_STDDEV_POP, STATISTIC_STDDEV_POP),
	EXACT_TYPES(F_STDDEV_SAMP, STATISTIC_STDDEV_SAMP),
	EXACT_TYPES(F_STDDEV, STATISTIC_STDDEV_SAMP),
};

static Aggregator *
new_call(CallSite *site, TupleDesc input, Aggref *aggref, const StoredCall *stored)
{
	Aggregator *call = palloc0(sizeof(Aggregator));
	ListCell *lc;

	call->site = site;
	call->aggref = aggref;
	call->stored = stored;
	call->args = CreateTemplateTupleDesc(list_length(aggref->args));
	foreach(lc, aggref->args)
	{
		Var *var = castNode(Var, lfirst_node(TargetEntry, lc)->expr);
		AttrNumber arg = foreach_current_index(lc) + 1;

		TupleDescCopyEntry(call->args, arg, input, var->varattno);
		TupleDescInitEntryCollation(call->args, arg, var->varcollid);
		if (arg == 1)
			call->type = getBaseType(var->vartype);
	}
	return call;
}

/* Gives the call its room in a cell. */
static Aggregator *
place(Aggregator *call)
{
	CallSite *site = call->site;

	call->fixed_offset = site->fixed_size;
	call->first_varying = site->nvarying;
	site->fixed_size += MAXALIGN(call->strategy->fixed_size);
	site->nvarying += call->strategy->nvarying;
	return call;
}

static bool
choose_sum(Aggregator *call)
{
	const CallSite *site = call->site;
	Oid function = call->aggref->aggfnoid;
	Size i = 0;

	if (function == F_COUNT_ || function == F_COUNT_ANY)
	{
		call->needs = bms_make_singleton(0);
		weir_call_count(call);
		return true;
	}
	while (i < lengthof(sums) && sums[i].function != function)
		i++;
	if (i == lengthof(sums))
		return false;

	call->needs = bms_make_singleton(0);
	call->statistic = sums[i].statistic;
	if (call->type == NUMERICOID || call->statistic > STATISTIC_AVG)
		weir_call_sum_decimals(call);
	else if (call->type == INTERVALOID)
		weir_call_sum_intervals(call);
	else if (call->type == FLOAT4OID || call->type == FLOAT8OID)
		weir_call_sum_floats(call, site->updating || site->mergeable || call->aggref->aggdistinct);
	else
		weir_call_sum_integers(call);
	return true;
}

/* Serves aggregates that give their first argument from the row that sorts first. */
static bool
choose_extreme(Aggregator *call, Form_pg_aggregate form)
{
	const Aggref *aggref = call->aggref;
	ExtremeKind kind = weir_extreme_kind(aggref->aggfnoid);
	SortColumn order = {.sortop = form->aggsortop, .collation = aggref->inputcollid};

	if (kind != EXTREME_NONE && !aggref->aggorder && !aggref->aggdistinct)
	{
		Form_pg_attribute key = TupleDescAttr(call->args, 1);
		TypeCacheEntry *type =
			lookup_type_cache(key->atttypid, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		order =
			(SortColumn){1, kind == EXTREME_LAST ? type->gt_opr : type->lt_opr, key->attcollation};
	}
	else if (call->args->natts != 1)
		return false;
	if (!OidIsValid(order.sortop) || !IsBinaryCoercible(call->type, getBaseType(aggref->aggtype)))
		return false;

	call->needs = bms_make_singleton(order.column);
	if (call->site->updating)
		weir_call_keep_extreme(call, &order);
	else
		weir_call_extreme(call, &order, kind != EXTREME_FIRST);
	return true;
}

static void
choose(Aggregator *call, TupleDesc input, Form_pg_aggregate form)
{
	Aggref *aggref = call->aggref;

	if (choose_extreme(call, form))
		return;
	if (aggref->aggdistinct)
	{
		Aggregator *inner = new_call(call->site, input, aggref, call->stored);

		weir_call_keep_all(call, form, choose_sum(inner) ? place(inner) : NULL);
		return;
	}
	if (choose_sum(call))
		return;
	if (call->site->updating || aggref->aggorder || !weir_call_catalog(call, form))
		weir_call_keep_all(call, form, NULL);
}

Aggregator *
weir_call_create(CallSite *site, TupleDesc input, Aggref *aggref, const StoredCall *stored)
{
	Aggregator *call = new_call(site, input, aggref, stored);
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggref->aggfnoid);
	choose(call, input, (Form_pg_aggregate) GETSTRUCT(tuple));
	ReleaseSysCache(tuple);
	return place(call);
}
