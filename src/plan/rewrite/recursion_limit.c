/*
 * recursion_limit.c
 *		Hands a LIMIT to the recursion whose first rows it takes.
 *
 *		WITH RECURSIVE r AS (...) SELECT x + 1 FROM r LIMIT 10 OFFSET 5
 *		SELECT x + 1 FROM (r, in the order of its rounds, LIMIT 15) r LIMIT 10 OFFSET 5
 *
 * PostgreSQL runs only the rounds that it needs for those rows, so such a query ends even if the
 * recursion does not.  Here it ends after as many rounds as rows: see plan/recursive.c.
 */
#include "postgres.h"

#include "parser/parsetree.h"

#include "plan/rewrite/recursion.h"
#include "plan/rewrite/rewrite.h"
#include "plan/shared.h"

/* The subquery for each of whose rows, in their order, the query has one before its LIMIT. */
static Query *
projected_subquery(const Query *query)
{
	const List *items = query->jointree->fromlist;

	if (list_length(items) != 1 || !IsA(linitial(items), RangeTblRef) || query->jointree->quals ||
		weir_query_groups(query) || query->hasWindowFuncs || query->hasTargetSRFs ||
		query->distinctClause || query->sortClause)
		return NULL;
	return rt_fetch(linitial_node(RangeTblRef, items)->rtindex, query->rtable)->subquery;
}

void
weir_rewrite_recursion_limit(Planner *planner, Query *query)
{
	Query *source = projected_subquery(query);
	int64 last;

	if (query->limitCount == NULL || !weir_plan_is_constant(query->limitCount) ||
		!weir_plan_is_constant(query->limitOffset))
		return;
	for (; source != NULL; source = projected_subquery(source))
	{
		if (weir_plan_is_shared(source) || weir_query_limits(source))
			return;
		if (weir_query_is_recursion(source))
			break;
	}
	last = weir_plan_row_range(query).last;
	if (source != NULL && last >= 0 && last < PG_INT32_MAX)
		weir_query_set_limit(source, last);
}
