/*
 * or.c
 *		Takes what all arms of an OR have in common out of it.
 *
 *		(a.k = b.k AND a.x < 3) OR (a.k = b.k AND b.y > 9)
 *		a.k = b.k AND (a.x < 3 OR b.y > 9)
 *
 * Only a condition of its own can be a join's key or bound, or tie a subquery to its
 * outer rows.  For the same reason NOT is moved inward.  Both keep the rows for which a
 * condition is true, but not the difference between false and NULL, so the rule is for
 * WHERE and ON alone.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "plan/optimize/conditions.h"
#include "plan/rewrite/rewrite.h"

static List *factor(Node *condition);

static List *
factor_each(List *conditions)
{
	List *factored = NIL;
	ListCell *cell;

	foreach(cell, conditions)
		factored = list_concat(factored, factor(lfirst(cell)));
	return factored;
}

/* "a = b" and "b = a" are the same key. */
static bool
are_alike(Node *a, Node *b)
{
	Expr *first[2];
	Expr *second[2];

	return equal(a, b) || (weir_plan_equality(a, first) && weir_plan_equality(b, second) &&
						   equal(first[0], second[1]) && equal(first[1], second[0]));
}

static List *
those_in(List *conditions, List *others, bool wanted)
{
	List *chosen = NIL;
	ListCell *cell;
	ListCell *other;

	foreach(cell, conditions)
	{
		bool found = false;

		foreach(other, others)
			found = found || are_alike(lfirst(cell), lfirst(other));
		if (found == wanted)
			chosen = lappend(chosen, lfirst(cell));
	}
	return chosen;
}

/* What is left of the arms may guard a common part, so one that can fail comes after it. */
static List *
factor_or(Node *condition)
{
	List *arms = NIL;
	List *common = NIL;
	List *rest = NIL;
	List *before = NIL;
	List *after = NIL;
	ListCell *cell;

	foreach(cell, weir_condition_arms(condition))
	{
		CHECK_FOR_INTERRUPTS();
		arms = lappend(arms, factor_each(weir_plan_conjuncts(lfirst(cell))));
		common = list_length(arms) == 1 ? llast(arms) : those_in(common, llast(arms), true);
	}
	foreach(cell, common)
	{
		if (weir_condition_is_safe(lfirst(cell)))
			before = lappend(before, lfirst(cell));
		else if (weir_plan_is_repeatable(lfirst(cell)))
			after = lappend(after, lfirst(cell));
	}
	common = list_concat_copy(before, after);
	if (common == NIL)
		return list_make1(condition);

	foreach(cell, arms)
	{
		List *own = those_in(lfirst(cell), common, false);

		/* a OR (a AND b) is a. */
		if (own == NIL)
			return lfirst(cell);
		rest = lappend(rest, make_ands_explicit(own));
	}
	return list_concat(lappend(before, make_orclause(rest)), after);
}

/* Conditions that all hold just where the given one does. */
static List *
factor(Node *condition)
{
	check_stack_depth();
	if (is_notclause(condition) && weir_plan_is_repeatable(condition))
	{
		Node *negated = negate_clause((Node *) get_notclausearg(condition));

		if (!is_notclause(negated))
			return factor_each(weir_plan_conjuncts(negated));
	}
	return is_orclause(condition) ? factor_or(condition) : list_make1(condition);
}

/* A filter on one relation gains nothing. */
static Node *
rewrite_conditions(const Planner *planner, Node *quals)
{
	List *written = weir_plan_conjuncts(quals);
	List *factored = NIL;
	ListCell *cell;

	foreach(cell, written)
	{
		Node *condition = lfirst(cell);
		bool joins =
			bms_num_members(weir_plan_relids(condition)) > 1 || weir_query_refers_up(condition, 1);

		factored = joins ? list_concat(factored, factor(condition)) : lappend(factored, condition);
	}
	if (equal(factored, written) || !weir_plan_rule_applies(planner, "keys out of or"))
		return quals;
	return (Node *) make_ands_explicit(factored);
}

static void
rewrite_joins(const Planner *planner, Node *tree)
{
	JoinExpr *join = (JoinExpr *) tree;

	check_stack_depth();
	if (!IsA(tree, JoinExpr))
		return;
	join->quals = rewrite_conditions(planner, join->quals);
	rewrite_joins(planner, join->larg);
	rewrite_joins(planner, join->rarg);
}

void
weir_rewrite_or(Planner *planner, Query *query)
{
	ListCell *cell;

	query->jointree->quals = rewrite_conditions(planner, query->jointree->quals);
	foreach(cell, query->jointree->fromlist)
		rewrite_joins(planner, lfirst(cell));
}
