/*
 * remember.c
 *		Decides which maps must remember their results.
 *
 * To withdraw a row, a map must emit what it emitted when the row came.  For
 * "price * 2" it computes that again.  But random() gives another value each time,
 * and so does a lookup once its table has changed.  Such a map stores each
 * result, until the input row is withdrawn or has settled.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "plan/rewrite/query.h"

static bool
stays_the_same(List *exprs)
{
	return weir_plan_is_repeatable((Node *) exprs) && !weir_plan_is_replaceable((Node *) exprs);
}

/* Whether its rows could depend on the order in which PostgreSQL's plan reads its input. */
static bool
depends_on_order(const Query *query)
{
	return weir_query_groups(query) || weir_query_limits(query) || query->hasWindowFuncs ||
		   query->distinctClause || query->setOperations || query->cteList;
}

static bool
query_is_repeatable(const Query *query, bool with_subqueries)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY &&
			(!with_subqueries || depends_on_order(entry->subquery) ||
			 !query_is_repeatable(entry->subquery, true)))
			return false;

		/* That is a table, or a plain view, which could be replaced. */
		if (OidIsValid(entry->relid) ||
			!stays_the_same(list_make3(entry->functions, entry->tablefunc, entry->values_lists)))
			return false;
	}
	return stays_the_same(list_make2(query->targetList, query->jointree));
}

void
weir_plan_decide_memory(const Planner *planner, MapNode *map)
{
	if (map->query == NULL)
		map->remember |= !weir_plan_is_repeatable((Node *) list_make2(map->filters, map->outputs));
	else
		map->remember = map->node.inputs[0]->updating && !query_is_repeatable(map->query, false) &&
						!(query_is_repeatable(map->query, true) &&
						  weir_plan_rule_applies(planner, "repeatable subqueries"));

	/* Rows that are never withdrawn need no memory, and without one nothing has to settle. */
	map->remember &= map->node.inputs[0]->updating;
	if (!map->remember || map->settled.grace == WEIR_FOREVER)
		map->settled.floor = NULL;
}
