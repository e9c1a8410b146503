/*
 * islands.c
 *		Finds the parts of a query's FROM that no condition connects.
 *
 * Joining two such "islands" is a cross product.  What connects them may be in the query
 * around this one or in a subquery of it, and then a rule can bring it here.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "plan/optimize/optimize.h"

/* Makes one island of these relations and of all that have any of them. */
static List *
unite(List *islands, Relids relids)
{
	ListCell *cell;

	foreach(cell, islands)
	{
		if (bms_overlap(lfirst(cell), relids))
		{
			relids = bms_union(relids, lfirst(cell));
			islands = foreach_delete_current(islands, cell);
		}
	}
	return bms_is_empty(relids) ? islands : lappend(islands, relids);
}

static List *
unite_by(List *islands, Node *quals)
{
	ListCell *cell;

	foreach(cell, weir_plan_conjuncts(quals))
		if (!checkExprHasSubLink(lfirst(cell)))
			islands = unite(islands, weir_plan_relids(lfirst(cell)));
	return islands;
}

static List *
add_item(List *islands, const Query *query, Node *item)
{
	const JoinExpr *join = (const JoinExpr *) item;
	const RangeTblEntry *entry;
	int rti;

	check_stack_depth();
	if (IsA(item, JoinExpr))
		return unite_by(add_item(add_item(islands, query, join->larg), query, join->rarg),
						join->quals);
	rti = castNode(RangeTblRef, item)->rtindex;
	entry = rt_fetch(rti, query->rtable);
	return unite(islands,
				 bms_add_member(weir_plan_relids((Node *) weir_plan_lateral_vars(entry)), rti));
}

static bool
has_streaming_rows(const Planner *planner, const Query *query, Relids island)
{
	int rti = -1;

	while ((rti = bms_next_member(island, rti)) >= 0)
	{
		const RangeTblEntry *entry = rt_fetch(rti, query->rtable);

		if (weir_plan_entry_is_streaming(planner, entry) &&
			(entry->rtekind != RTE_SUBQUERY || !weir_query_is_total(entry->subquery)))
			return true;
	}
	return false;
}

/* The Relids of each.  Those that are only looked up, or have a single row, do not count. */
List *
weir_optimize_islands(const Planner *planner, const Query *query)
{
	List *islands = unite_by(NIL, query->jointree->quals);
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
		islands = add_item(islands, query, lfirst(cell));
	foreach(cell, islands)
		if (!has_streaming_rows(planner, query, lfirst(cell)))
			islands = foreach_delete_current(islands, cell);
	return islands;
}

/* Whether the query, or a subquery in its FROM, has several. */
bool
weir_optimize_has_product(const Planner *planner, const Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY && weir_plan_entry_is_streaming(planner, entry) &&
			weir_optimize_has_product(planner, entry->subquery))
			return true;
	}
	return list_length(weir_optimize_islands(planner, query)) > 1;
}
