/*
 * unread.c
 *		Drops the columns of a subquery that nothing reads, if computing them could fail.
 *
 *		SELECT k, n FROM (SELECT k, count(*) AS n, sum(100 / v) FROM t GROUP BY k) q
 *		SELECT k, n FROM (SELECT k, count(*) AS n, NULL FROM t GROUP BY k) q
 *
 * PostgreSQL does the same, so a row with v = 0 must count.  Plain expressions need no rule:
 * plan/unread.c leaves them out.  Other unread aggregates stay, since a later version of
 * the view can then show them from its state.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "functions/extreme.h"
#include "plan/optimize/conditions.h"
#include "plan/rewrite/recursion.h"
#include "plan/rewrite/rewrite.h"
#include "plan/shared.h"

typedef struct UnreadSearch
{
	const Planner *planner;
	const Query *query;
	bool for_state; /* the value goes into an aggregate or a window function */
} UnreadSearch;

static bool
aggregate_may_raise(Oid function)
{
	return function == F_JSON_OBJECT_AGG || function == F_JSONB_OBJECT_AGG ||
		   function == F_ARRAY_AGG_ANYARRAY ||
		   (function >= FirstGenbkiObjectId && weir_extreme_kind(function) == EXTREME_NONE);
}

static bool
only_appends(const Node *operand)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) operand;

	check_stack_depth();
	return IsA(operand, RangeTblRef) ||
		   (operation->op == SETOP_UNION && operation->all && only_appends(operation->larg) &&
			only_appends(operation->rarg));
}

/* The entry of a column that has no part in choosing the query's rows; otherwise NULL. */
static TargetEntry *
idle_column(const Query *query, AttrNumber column)
{
	TargetEntry *target = get_tle_by_resno(query->targetList, column);

	if (target == NULL || target->ressortgroupref != 0 || weir_plan_is_shared(query) ||
		weir_query_is_recursion(query) ||
		(query->setOperations && !only_appends(query->setOperations)) ||
		expression_returns_set((Node *) target->expr) ||
		contain_volatile_functions((Node *) target->expr))
		return NULL;
	return target;
}

static bool expression_is_risky(Node *node, UnreadSearch *search);

/* Whether an operator may fail for the sake of that column alone. */
static bool
column_is_risky(UnreadSearch search, AttrNumber column)
{
	const TargetEntry *target = idle_column(search.query, column);
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	if (target == NULL || !weir_plan_is_streaming(search.planner, (Node *) search.query))
		return false;
	if (search.query->setOperations == NULL)
		return expression_is_risky((Node *) target->expr, &search);
	foreach(cell, search.query->rtable)
	{
		search.query = lfirst_node(RangeTblEntry, cell)->subquery;
		if (search.query != NULL && column_is_risky(search, column))
			return true;
	}
	return false;
}

static bool
expression_is_risky(Node *node, UnreadSearch *search)
{
	UnreadSearch within = *search;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
	{
		const Var *var = (const Var *) node;

		within.query =
			var->varlevelsup == 0 ? rt_fetch(var->varno, search->query->rtable)->subquery : NULL;
		return within.query != NULL && column_is_risky(within, var->varattno);
	}
	if (IsA(node, SubLink))
		return search->for_state || weir_plan_is_streaming(search->planner, node);
	if (IsA(node, Aggref) && aggregate_may_raise(((Aggref *) node)->aggfnoid))
		return true;
	if (IsA(node, WindowFunc) && aggregate_may_raise(((WindowFunc *) node)->winfnoid))
		return true;
	within.for_state |= IsA(node, Aggref) || IsA(node, WindowFunc);
	return (within.for_state && weir_call_may_raise(node)) ||
		   expression_tree_walker(node, expression_is_risky, &within);
}

static void
drop_column(Planner *planner, Query *query, AttrNumber column)
{
	TargetEntry *target = idle_column(query, column);
	ListCell *cell;

	check_stack_depth();
	if (target == NULL || !weir_plan_is_streaming(planner, (Node *) query))
		return;
	if (query->setOperations == NULL)
	{
		target->expr = weir_plan_null_like((Node *) target->expr);

		/* It may have been the last to read something further down. */
		weir_rewrite_unread(planner, query);
		return;
	}
	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->subquery != NULL)
			drop_column(planner, lfirst_node(RangeTblEntry, cell)->subquery, column);
}

static bool
is_read(Query *query, int rti, AttrNumber column)
{
	ListCell *cell;

	foreach(cell, weir_plan_vars((Node *) query, bms_make_singleton(rti), NULL))
		if (lfirst_node(Var, cell)->varattno == column || lfirst_node(Var, cell)->varattno == 0)
			return true;
	return false;
}

void
weir_rewrite_unread(Planner *planner, Query *query)
{
	if (query->setOperations || weir_query_is_recursion(query))
		return;

	/* From the last, which may be LATERAL and read the others. */
	for (int rti = list_length(query->rtable); rti > 0; rti--)
	{
		Query *subquery = rt_fetch(rti, query->rtable)->subquery;
		int ncolumns = subquery ? count_nonjunk_tlist_entries(subquery->targetList) : 0;

		for (int column = 1; column <= ncolumns; column++)
			if (!is_read(query, rti, (AttrNumber) column) &&
				column_is_risky((UnreadSearch){planner, subquery}, (AttrNumber) column) &&
				weir_plan_rule_applies(planner, "unread columns"))
				drop_column(planner, subquery, (AttrNumber) column);
	}
}
