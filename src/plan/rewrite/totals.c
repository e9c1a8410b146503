/*
 * totals.c
 *		Brings correlated aggregates without GROUP BY into forms that can be unnested.
 *
 * Such a total has a row even for an outer row that nothing matches.  outputs.c
 * makes up that row, but only for a query that does nothing more with it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/syscache.h"

#include "plan/rewrite/unnest.h"

/* The row of the empty grouping set, from a query whose columns are keys and calls. */
static Query *
empty_set(const Query *grouped)
{
	Query *total = castNode(Query, copyObjectImpl(grouped));
	List *keys = get_sortgrouplist_exprs(total->groupClause, total->targetList);
	ListCell *cell;

	total->groupClause = total->groupingSets = NIL;
	foreach(cell, total->targetList)
	{
		TargetEntry *target = lfirst(cell);

		target->ressortgroupref = 0;
		if (IsA(target->expr, Aggref))
			((Aggref *) target->expr)->aggdirectargs =
				weir_plan_null_absent_keys(((Aggref *) target->expr)->aggdirectargs, keys, NIL);
		else if (IsA(target->expr, GroupingFunc))
			target->expr = weir_plan_grouping_value((GroupingFunc *) target->expr, NIL);
		else
			target->expr = weir_plan_null_like((Node *) target->expr);
	}
	return total;
}

/* GROUP BY ROLLUP (a) is GROUP BY a, and under UNION ALL a total. */
static void
separate_empty_sets(Query *query)
{
	List *branches = NIL;
	List *others = NIL;
	ListCell *cell;

	foreach(cell, weir_plan_grouping_sets(query))
	{
		if (lfirst(cell) == NIL)
			branches = lappend(branches, empty_set(query));
		else
			others = lappend(others, makeGroupingSet(GROUPING_SET_SIMPLE, lfirst(cell), -1));
	}
	if (others != NIL)
	{
		query->groupingSets = list_make1(makeGroupingSet(GROUPING_SET_SETS, others, -1));
		branches = lcons(query, branches);
	}
	*query = *weir_query_union_all(branches);
}

void
weir_unnest_split_total(Query *query)
{
	Query *grouped = weir_query_nest(query);
	const Query whole = *grouped;
	ListCell *cell;

	grouped->targetList = grouped->windowClause = NIL;
	grouped->sortClause = grouped->distinctClause = NIL;
	grouped->havingQual = grouped->limitCount = grouped->limitOffset = NULL;
	grouped->hasWindowFuncs = grouped->hasTargetSRFs = grouped->hasDistinctOn = false;
	grouped->hasAggs = true;
	foreach(cell, whole.groupClause)
	{
		const TargetEntry *key = get_sortgroupclause_tle(lfirst(cell), whole.targetList);

		weir_query_append(grouped, key->expr)->ressortgroupref = key->ressortgroupref;
	}

	query->targetList = (List *) weir_unnest_lift(grouped, 1, (Node *) whole.targetList);
	query->jointree->quals = weir_unnest_lift(grouped, 1, whole.havingQual);
	query->windowClause = (List *) weir_unnest_lift(grouped, 1, (Node *) whole.windowClause);
	query->limitCount = weir_unnest_lift(grouped, 1, whole.limitCount);
	query->limitOffset = weir_unnest_lift(grouped, 1, whole.limitOffset);
	query->limitOption = whole.limitOption;
	query->sortClause = whole.sortClause;
	query->distinctClause = whole.distinctClause;
	query->hasWindowFuncs = whole.hasWindowFuncs;
	query->hasTargetSRFs = whole.hasTargetSRFs;
	query->hasDistinctOn = whole.hasDistinctOn;
	if (grouped->groupingSets)
		separate_empty_sets(grouped);
}

static Oid
sort_operator(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Oid sortop;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	sortop = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);
	return sortop;
}

/* The total is as outputs.c leaves it, with constants in all columns but its aggregates. */
Query *
weir_unnest_extreme(const Query *total)
{
	Query *query = castNode(Query, copyObjectImpl(total));
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *target = lfirst(cell);
		const Aggref *call = (const Aggref *) target->expr;
		SortGroupClause *key;

		if (IsA(call, Const))
			continue;
		if (query->sortClause != NIL || !IsA(call, Aggref) || call->aggfilter ||
			list_length(call->args) != 1 || !OidIsValid(sort_operator(call->aggfnoid)))
			return NULL;
		target->expr = linitial_node(TargetEntry, call->args)->expr;
		if (exprType((Node *) target->expr) != call->aggtype)
			return NULL;
		key = weir_query_key(target, query->targetList);
		key->sortop = sort_operator(call->aggfnoid);
		query->sortClause = list_make1(key);
	}
	query->hasAggs = false;
	weir_query_set_limit(query, 1);
	return query->sortClause != NIL ? query : NULL;
}
