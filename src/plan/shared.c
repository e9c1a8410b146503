/*
 * shared.c
 *		Plans a WITH query once, however often it is read.
 *
 * Each reader still gets a copy of the query, so that no rule need know about WITH.
 * The copies have a number in common, and rules leave them alike.  The first to be
 * planned lends its rows to the others.  That saves the state of a second copy, and
 * has all readers see the same values of a volatile function.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "plan/rewrite/recursion.h"
#include "plan/shared.h"

typedef struct SharedRows
{
	const Query *query;
	RankLimit rank_limit;
	RangeTblEntry *entry;
} SharedRows;

static void
refuse_volatile(void)
{
	weir_plan_refuse("a volatile WITH query that is read twice and depends on an outer query",
					 "Call the volatile function in a WITH query of the outer query.");
}

/* Marks the definition of a WITH query, before its readers get their copies. */
void
weir_plan_share(Planner *planner, CommonTableExpr *cte)
{
	Query *query = castNode(Query, cte->ctequery);
	bool is_volatile = contain_volatile_functions((Node *) query);

	if (cte->cterefcount < 2)
		return;

	/* The copies would be unnested apart, each for the outer rows that it is read for. */
	if (weir_query_is_correlated(query))
	{
		if (is_volatile)
			refuse_volatile();
		return;
	}

	/* Even over tables that are looked up, it is now Weir's to compute. */
	if (is_volatile && cte->cterecursive)
	{
		weir_recursion_unfold(planner, cte);
		query = castNode(Query, cte->ctequery);
	}
	if (is_volatile || (cte->ctematerialized != CTEMaterializeNever &&
						weir_plan_is_streaming(planner, (Node *) query) &&
						weir_plan_rule_applies(planner, "shared with queries")))
		query->queryId = 2 * ++planner->nshared + (is_volatile ? 1 : 0);
}

/* An entry for the rows of a query, whose columns have exactly the query's types. */
static RangeTblEntry *
plan_once(Planner *planner, const Query *shared, const RankLimit *rank_limit)
{
	Query *query = castNode(Query, copyObjectImpl(shared));
	List *columns = weir_query_columns(query, 1);
	RangeTblEntry *entry;
	ListCell *cell;

	query->queryId = 0;
	entry = weir_plan_given(planner, weir_plan_select(planner, query, rank_limit).node,
							list_length(columns));
	foreach(cell, columns)
	{
		int column = foreach_current_index(cell);

		lfirst_oid(list_nth_cell(entry->coltypes, column)) = exprType(lfirst(cell));
		lfirst_int(list_nth_cell(entry->coltypmods, column)) = exprTypmod(lfirst(cell));
		lfirst_oid(list_nth_cell(entry->colcollations, column)) = exprCollation(lfirst(cell));
	}
	return entry;
}

/*
 * Returns a query that reads the planned rows.  A reader that keeps only the first ranks gets a
 * top-N of its own, whose state may be bounded where that of all the ranks is not.
 */
Query *
weir_plan_shared(Planner *planner, const Query *query, const RankLimit *rank_limit)
{
	RankLimit limit = rank_limit ? *rank_limit : (RankLimit){0};
	SharedRows *shared = NULL;
	ListCell *cell;

	Assert(rank_limit == NULL || !weir_plan_is_shared_volatile(query));
	foreach(cell, planner->shared)
	{
		SharedRows *other = lfirst(cell);

		if (other->query->queryId == query->queryId && other->rank_limit.resno == limit.resno &&
			other->rank_limit.limit == limit.limit && equal(other->query, query))
			shared = other;
		else if (other->query->queryId == query->queryId && weir_plan_is_shared_volatile(query))
			refuse_volatile();
	}
	if (shared == NULL)
	{
		shared = palloc(sizeof(SharedRows));
		*shared = (SharedRows){query, limit, plan_once(planner, query, rank_limit)};
		planner->shared = lappend(planner->shared, shared);
	}

	return weir_query_from(copyObject(shared->entry));
}
