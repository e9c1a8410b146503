/*
 * bridges.c
 *		Makes an item of FROM of an EXISTS or IN that is all that connects two others.
 *
 *		FROM a, b WHERE EXISTS (SELECT FROM c WHERE c.x = a.x AND c.y = b.y)
 *		FROM a, b, (SELECT DISTINCT x, y FROM c) c WHERE c.x = a.x AND c.y = b.y
 *
 * As a semi join it would have to wait for the cross product.  If it has only equalities,
 * a row can match just one of its distinct values, so an inner join does the same.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "plan/optimize/conditions.h"
#include "plan/optimize/optimize.h"
#include "plan/rewrite/rewrite.h"
#include "plan/rewrite/unnest.h"

static bool
connects_islands(const Planner *planner, const Query *query, Node *condition)
{
	const SubLink *link = (const SubLink *) condition;
	int count = 0;
	ListCell *cell;

	if (!IsA(link, SubLink) ||
		(link->subLinkType != EXISTS_SUBLINK && link->subLinkType != ANY_SUBLINK) ||
		!weir_plan_is_streaming(planner, link->subselect) || weir_query_refers_up(condition, 1))
		return false;
	foreach(cell, weir_optimize_islands(planner, query))
		count += bms_overlap(lfirst(cell), weir_plan_relids(condition)) ? 1 : 0;
	return count > 1;
}

/* The subquery as entry rti, with the conditions that a row of it must pass; or NULL. */
static Query *
unnest(const Planner *planner, const SubLink *link, Index rti, List **conditions)
{
	Query *query = copyObject(castNode(Query, link->subselect));

	if (weir_query_is_correlated(query) && weir_query_is_total(query))
		return NULL;
	*conditions = weir_plan_conjuncts(weir_query_test(link, weir_query_columns(query, rti)));
	return weir_unnest_pull_up(planner, query, rti, conditions);
}

/* The distinct values of the subquery's halves of the conditions, which then refer to those. */
static Query *
distinct_keys(Query *subquery, Index rti, List *conditions)
{
	Query *query = weir_query_wrap(subquery);
	Relids own = bms_make_singleton((int) rti);
	ListCell *cell;

	query->targetList = NIL;
	foreach(cell, conditions)
	{
		Expr *sides[2];
		TargetEntry *key;
		int inner;

		if (!weir_plan_is_repeatable(lfirst(cell)) || !weir_plan_equality(lfirst(cell), sides))
			return NULL;
		inner = bms_equal(weir_plan_relids((Node *) sides[0]), own) ? 0 : 1;
		if (!bms_equal(weir_plan_relids((Node *) sides[inner]), own) ||
			bms_overlap(weir_plan_relids((Node *) sides[1 - inner]), own))
			return NULL;
		key = weir_query_append(query, sides[inner]);
		ChangeVarNodes((Node *) key, (int) rti, 1, 0);
		query->distinctClause =
			lappend(query->distinctClause, weir_query_key(key, query->targetList));
		lfirst(cell) =
			weir_condition_equal((Expr *) makeVarFromTargetEntry((int) rti, key), sides[1 - inner]);
	}
	return query;
}

void
weir_rewrite_bridges(Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, weir_plan_conjuncts(query->jointree->quals))
	{
		Index rti = list_length(query->rtable) + 1;
		List *conditions;
		Query *subquery;
		RangeTblRef *item;

		if (!connects_islands(planner, query, lfirst(cell)) ||
			(subquery = unnest(planner, lfirst(cell), rti, &conditions)) == NULL ||
			(subquery = distinct_keys(subquery, rti, conditions)) == NULL ||
			!weir_plan_rule_applies(planner, "subqueries as bridges"))
			continue;
		item = makeNode(RangeTblRef);
		item->rtindex = (int) rti;
		query->rtable = list_concat(query->rtable, weir_query_wrap(subquery)->rtable);
		query->jointree->fromlist = lappend(query->jointree->fromlist, item);
		query->jointree->quals = (Node *) make_ands_explicit(
			list_concat(list_delete_ptr(weir_plan_conjuncts(query->jointree->quals), lfirst(cell)),
						conditions));
	}
}
