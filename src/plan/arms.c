/*
 * arms.c
 *		Gives keys to a join whose only equalities are the arms of an OR.
 *
 *		a JOIN b ON a.x = b.x OR a.y = b.y
 *		a JOIN b ON a.x = b.x  UNION ALL  a JOIN b ON a.y = b.y AND (a.x = b.x) IS NOT TRUE
 *
 * Each arm is a join of its own, which stores both inputs again.  In return a row meets
 * only the rows that it matches, and not all those of the other side.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"

#include "plan/join.h"
#include "plan/optimize/conditions.h"
#include "plan/rewrite/query.h"

#define MAX_ARMS 8

/* The side that a condition is a filter on, or -1. */
static int
filtered_side(const JoinClause *clause, Node *condition)
{
	Relids used = weir_plan_relids(condition);

	if (bms_is_empty(used) || contain_aggs_of_level(condition, 0))
		return -1;
	if (bms_is_subset(used, clause->right))
		return 1;
	return bms_overlap(used, clause->right) ? -1 : 0;
}

/* The conditions of the pairs that pass an arm, and none before it. */
static List *
conditions_of_arm(List *arms, int arm)
{
	List *conditions = NIL;

	for (int i = 0; i < arm; i++)
		conditions = lappend(conditions, weir_expr_is(list_nth(arms, i), IS_NOT_TRUE));
	return list_concat(conditions, weir_plan_conjuncts(list_nth(arms, arm)));
}

/* An arm without a key is as good if it only filters the sides, like "b.x IS NULL". */
static bool
is_only_filters(const JoinClause *clause, Node *arm)
{
	ListCell *cell;

	foreach(cell, weir_plan_conjuncts(arm))
		if (filtered_side(clause, lfirst(cell)) < 0 || !weir_condition_is_safe(lfirst(cell)))
			return false;
	return true;
}

/* A key is computed for all rows, but for those that a safe filter drops first. */
static bool
loses_guard(const JoinConditions *arm)
{
	ListCell *cell;

	foreach(cell, arm->rest)
	{
		int side = filtered_side(arm->clause, lfirst(cell));

		if (side >= 0 && !weir_condition_is_safe(lfirst(cell)) &&
			!weir_condition_is_safe((Node *) arm->keys[side]))
			return true;
	}
	return false;
}

static bool
has_keyed_arms(const JoinConditions *split, Node *condition)
{
	List *arms = weir_condition_arms(condition);
	bool keyed = false;

	if (!is_orclause(condition) || list_length(arms) > MAX_ARMS ||
		!weir_plan_is_repeatable(condition))
		return false;
	for (int i = 0; i < list_length(arms); i++)
	{
		JoinClause clause = {JOIN_INNER, conditions_of_arm(arms, i), split->clause->right};
		JoinConditions arm = weir_join_split(split->level, &clause);

		if (arm.keys[0] == NIL ? !is_only_filters(&clause, list_nth(arms, i)) : loses_guard(&arm))
			return false;
		keyed |= arm.keys[0] != NIL;
	}
	return keyed;
}

Node *
weir_join_find_arms(const JoinConditions *split)
{
	ListCell *cell;

	foreach(cell, split->rest)
		if (has_keyed_arms(split, lfirst(cell)) &&
			weir_plan_rule_applies(split->level->planner, "a join for each arm"))
			return lfirst(cell);
	return NULL;
}

/* Joins by some conditions.  The result has the columns that the sides have now, and no more. */
static Rows
join_arm(const JoinConditions *split, const Rows *sides, List *conditions)
{
	JoinClause clause = {JOIN_INNER, NIL, split->clause->right};
	Rows own[2] = {sides[0], sides[1]};
	const PlanNode *join;
	List *outputs = NIL;
	Rows rows;
	ListCell *cell;

	foreach(cell, conditions)
	{
		int side = filtered_side(&clause, lfirst(cell));

		if (side >= 0 && weir_condition_is_safe(lfirst(cell)))
			weir_plan_filter(split->level, &own[side], list_make1(lfirst(cell)));
		else
			clause.conditions = lappend(clause.conditions, lfirst(cell));
	}
	rows = weir_plan_join(split->level, own[0], own[1], &clause);

	/* The left side may have gained columns for its keys. */
	for (join = rows.node; join->kind == NODE_MAP;)
		join = join->inputs[0];
	Assert(join->kind == NODE_JOIN);
	for (int side = 0; side < 2; side++)
		for (int i = 0; i < sides[side].node->desc->natts; i++)
			outputs = lappend(outputs, weir_plan_column_var(
										   rows.node, side * join->inputs[0]->desc->natts + i, 1));
	rows = weir_plan_map(split->level, &rows, NIL, outputs);
	rows.exprs = outputs;
	return rows;
}

/* Were one arm bounded in time, it would reject the late rows that the others take. */
static void
share_without_time(Level *level, Rows *side)
{
	List *exprs;
	List *outputs = NIL;

	weir_plan_limit_history(level->planner, side);
	exprs = side->exprs;
	for (int i = 0; i < side->node->desc->natts; i++)
		outputs = lappend(outputs, weir_plan_column_var(side->node, i, 1));
	*side = (Rows){weir_plan_map(level, side, NIL, outputs).node, exprs, true};
	weir_plan_drop_floors(side->node->traits, side->node->desc->natts);
}

Rows
weir_join_by_arms(const JoinConditions *split, Rows *sides, Node *condition)
{
	List *arms = weir_condition_arms(condition);
	List *others = list_delete_ptr(list_copy(split->clause->conditions), condition);
	List *branches = NIL;
	Rows rows;

	Assert(split->clause->type == JOIN_INNER);
	for (int side = 0; side < 2; side++)
		share_without_time(split->level, &sides[side]);
	for (int i = 0; i < list_length(arms); i++)
	{
		Rows *branch = palloc(sizeof(Rows));

		*branch = join_arm(split, sides, conditions_of_arm(arms, i));
		branches = lappend(branches, branch);
	}
	rows = weir_plan_union(split->level, branches, ((Rows *) linitial(branches))->exprs);

	/* No pair is in two branches, so what tells pairs apart in one does in all. */
	for (int i = 0; i < rows.node->desc->natts; i++)
		rows.node->traits[i].identity_if_shown = rows.node->inputs[0]->traits[i].identity_if_shown;
	rows.exprs = list_concat_copy(sides[0].exprs, sides[1].exprs);
	Assert(list_length(rows.exprs) == rows.node->desc->natts);
	weir_plan_filter(split->level, &rows, others);
	return rows;
}
