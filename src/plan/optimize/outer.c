/*
 * outer.c
 *		Makes an inner join of an outer one whose unmatched rows a later condition drops.
 *
 *		a LEFT JOIN b ON true WHERE b.k = a.k
 *		a JOIN b ON true WHERE b.k = a.k
 *
 * The condition can then be the join's key, or a filter beneath it.  A full join may
 * become a left or a right one in the same way.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "plan/optimize/optimize.h"

/* The relations that must have a row for the conditions to hold. */
static Relids
required_by(List *conditions)
{
	Relids required = NULL;
	ListCell *cell;

	/* A function that its owner can change must not decide the plan. */
	foreach(cell, conditions)
		if (weir_plan_is_repeatable(lfirst(cell)) && !weir_plan_is_replaceable(lfirst(cell)))
			required = bms_add_members(required, find_nonnullable_rels(lfirst(cell)));
	return required;
}

/* Whether a table is followed or looked up can depend on its side, so those joins stay. */
static bool
changes(const Level *level, Node *tree)
{
	Relids relids = weir_relids_in_join_tree(tree);
	int rti = -1;

	while ((rti = bms_next_member(relids, rti)) >= 0)
		if (weir_plan_entry_is_streaming(level->planner, rt_fetch(rti, level->query->rtable)))
			return true;
	return false;
}

static JoinType
reduced_type(const JoinExpr *join, Relids required)
{
	bool keeps_left = (join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL) &&
					  !bms_overlap(required, weir_relids_in_join_tree(join->rarg));
	bool keeps_right = (join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL) &&
					   !bms_overlap(required, weir_relids_in_join_tree(join->larg));

	if (keeps_left)
		return keeps_right ? JOIN_FULL : JOIN_LEFT;
	return keeps_right ? JOIN_RIGHT : JOIN_INNER;
}

/* The nullable side of a join that stays has its turn when it is planned. */
static void
reduce(const Level *level, Node *tree, Relids required)
{
	JoinExpr *join = (JoinExpr *) tree;
	JoinType type;
	ListCell *cell;

	check_stack_depth();
	if (IsA(tree, FromExpr))
	{
		required =
			bms_union(required, required_by(weir_plan_conjuncts(((FromExpr *) tree)->quals)));
		foreach(cell, ((FromExpr *) tree)->fromlist)
			reduce(level, lfirst(cell), required);
	}
	if (!IsA(tree, JoinExpr))
		return;

	type = reduced_type(join, required);
	if (type != join->jointype && changes(level, join->larg) && changes(level, join->rarg) &&
		weir_plan_rule_applies(level->planner, "reduced outer joins"))
		join->jointype = type;
	if (join->jointype == JOIN_INNER)
		required = bms_union(required, required_by(weir_plan_conjuncts(join->quals)));
	if (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT)
		reduce(level, join->larg, required);
	if (join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT)
		reduce(level, join->rarg, required);
}

void
weir_optimize_outer_joins(const Level *level, Node *tree, List *conditions)
{
	reduce(level, tree, required_by(conditions));
}
