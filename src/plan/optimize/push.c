/*
 * push.c
 *		Moves conditions into subqueries, and beneath outer joins.
 *
 *		SELECT * FROM (SELECT k, sum(v) FROM t GROUP BY k) q WHERE k < 5
 *		SELECT * FROM (SELECT k, sum(v) FROM t WHERE k < 5 GROUP BY k) q
 *
 * A condition passes a clause that treats rows in sets if it keeps or drops each set
 * as a whole.  The subquery's own planning then takes it further down.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "plan/optimize/conditions.h"
#include "plan/optimize/optimize.h"
#include "plan/shared.h"

#define RULE "pushed filters"

/* One that joins relations is worth the risk that it fails on a row which would have gone. */
static bool
may_move(Node *condition)
{
	return weir_condition_is_safe(condition) ||
		   (weir_plan_is_repeatable(condition) && !weir_plan_is_replaceable(condition) &&
			bms_num_members(weir_plan_relids(condition)) > 1);
}

List *
weir_optimize_for_kept_side(const Level *level, Relids kept, List **conditions)
{
	List *pushed = NIL;
	ListCell *cell;

	foreach(cell, *conditions)
	{
		if (bms_is_subset(weir_plan_relids(lfirst(cell)), kept) && may_move(lfirst(cell)) &&
			weir_plan_rule_applies(level->planner, RULE))
		{
			pushed = lappend(pushed, lfirst(cell));
			*conditions = foreach_delete_current(*conditions, cell);
		}
	}
	return pushed;
}

static bool
is_key(const TargetEntry *target, List *clauses)
{
	return target->ressortgroupref != 0 &&
		   get_sortgroupref_clause_noerr(target->ressortgroupref, clauses) != NULL;
}

/* The bounds of a hopping window or a session exist only once the rows are grouped. */
static bool
uses_function_in_from(const Query *query, Node *expr)
{
	Relids used = weir_plan_relids(expr);
	int rti = -1;

	while ((rti = bms_next_member(used, rti)) >= 0)
		if (rt_fetch(rti, query->rtable)->rtekind == RTE_FUNCTION)
			return true;
	return false;
}

/* Whether a column of the query can be tested in its WHERE. */
static bool
is_known_in_where(const Query *query, const Var *column)
{
	const TargetEntry *target =
		column->varattno > 0 ? get_tle_by_resno(query->targetList, column->varattno) : NULL;
	Node *expr = target ? (Node *) target->expr : NULL;
	ListCell *cell;

	/* A branch of a set operation may have another type than the result. */
	if (expr == NULL || exprType(expr) != column->vartype ||
		exprCollation(expr) != column->varcollid || !weir_plan_is_repeatable(expr) ||
		contain_aggs_of_level(expr, 0) || contain_windowfuncs(expr))
		return false;
	if (weir_query_groups(query) && uses_function_in_from(query, expr))
		return false;
	foreach(cell, query->windowClause)
		if (!is_key(target, lfirst_node(WindowClause, cell)->partitionClause))
			return false;
	return !query->hasDistinctOn || is_key(target, query->distinctClause);
}

static bool
takes_conditions(const Planner *planner, const Query *query)
{
	/*
	 * Groups of events may be their only record, and a later version of the view can show
	 * other groups only if they were kept.  Filling, too, must see all the windows.
	 */
	if (weir_query_groups(query) && (query->groupClause == NIL || query->groupingSets ||
									 !planner->follows_all || planner->view->options.fill))
		return false;
	return !weir_query_limits(query) && !query->hasTargetSRFs && query->cteList == NIL &&
		   !weir_plan_is_shared(query) &&
		   weir_plan_is_streaming(planner, (Node *) unconstify(Query *, query));
}

static Node *
replace_columns(Node *node, Query *query)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) copyObject(
			get_tle_by_resno(query->targetList, ((Var *) node)->varattno)->expr);
	return expression_tree_mutator(node, replace_columns, query);
}

static bool push(const Planner *planner, Query *query, Node *condition);

/* What some branches do not take is still tested above, so the others can have it. */
static bool
push_to_branches(const Planner *planner, Query *query, Node *operand, Node *condition)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) operand;
	bool left;

	if (IsA(operand, RangeTblRef))
		return push(planner, rt_fetch(((RangeTblRef *) operand)->rtindex, query->rtable)->subquery,
					condition);
	check_stack_depth();
	left = push_to_branches(planner, query, operation->larg, condition);
	return push_to_branches(planner, query, operation->rarg, condition) && left;
}

/* The condition's Vars are the query's columns.  Returns whether all its rows now pass. */
static bool
push(const Planner *planner, Query *query, Node *condition)
{
	ListCell *cell;

	if (!takes_conditions(planner, query))
		return false;
	foreach(cell, weir_plan_vars(condition, NULL, NULL))
		if (!is_known_in_where(query, lfirst(cell)))
			return false;
	if (query->setOperations)
		return push_to_branches(planner, query, query->setOperations, condition);

	condition = replace_columns(condition, query);
	if (!may_move(condition) || !weir_plan_rule_applies(planner, RULE))
		return false;
	query->jointree->quals = make_and_qual(query->jointree->quals, condition);
	return true;
}

/* Returns a copy of the entry's subquery. */
Query *
weir_optimize_subquery(const Level *level, Index rti, List **conditions)
{
	const RangeTblEntry *entry = rt_fetch(rti, level->query->rtable);
	Query *query = copyObject(entry->subquery);
	ListCell *cell;

	if (entry->security_barrier)
		return query;
	foreach(cell, *conditions)
		if (bms_equal(weir_plan_relids(lfirst(cell)), bms_make_singleton((int) rti)) &&
			weir_plan_is_repeatable(lfirst(cell)) && push(level->planner, query, lfirst(cell)))
			*conditions = foreach_delete_current(*conditions, cell);
	return query;
}
