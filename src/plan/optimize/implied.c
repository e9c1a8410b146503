/*
 * implied.c
 *		Derives filters on one relation from conditions on several.
 *
 *		a.k = b.k AND a.k = 5						b.k = 5
 *		(a.x = 1 AND b.y = 2) OR (a.x = 3 AND ...)	a.x = 1 OR a.x = 3
 *
 * The conditions stay, so the filters change no result.  They keep rows out of a join.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "plan/optimize/conditions.h"
#include "plan/optimize/optimize.h"

static bool
is_streaming(const Level *level, int rti)
{
	return weir_plan_entry_is_streaming(level->planner, rt_fetch(rti, level->query->rtable));
}

/* What must hold of the given relation for the condition to hold, or NULL if that is nothing. */
static Expr *
restriction(Node *condition, Relids relation)
{
	List *parts = NIL;
	ListCell *cell;

	if (is_orclause(condition))
	{
		foreach(cell, weir_condition_arms(condition))
		{
			Expr *arm = restriction(lfirst(cell), relation);

			if (arm == NULL)
				return NULL;
			parts = list_concat_unique(parts, weir_condition_arms((Node *) arm));
		}
		return list_length(parts) == 1 ? linitial(parts) : make_orclause(parts);
	}
	if (!is_andclause(condition))
		return bms_equal(weir_plan_relids(condition), relation) && weir_condition_is_safe(condition)
				   ? (Expr *) condition
				   : NULL;
	foreach(cell, weir_plan_conjuncts(condition))
	{
		Expr *part = restriction(lfirst(cell), relation);

		if (part != NULL)
			parts = lappend(parts, part);
	}
	return parts ? make_ands_explicit(parts) : NULL;
}

static List *
filters_from_or(const Level *level, Node *condition)
{
	Relids used = weir_plan_relids(condition);
	List *filters = NIL;
	int rti = -1;

	if (!is_orclause(condition) || bms_num_members(used) < 2)
		return NIL;
	while ((rti = bms_next_member(used, rti)) >= 0)
		if (is_streaming(level, rti))
			filters = list_concat(filters, weir_plan_conjuncts((Node *) restriction(
											   condition, bms_make_singleton(rti))));
	return filters;
}

static bool
is_stated(List *conditions, const Expr *a, const Expr *b)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		Expr *sides[2];

		if (weir_condition_equates(lfirst(cell), sides) &&
			((equal(sides[0], a) && equal(sides[1], b)) ||
			 (equal(sides[0], b) && equal(sides[1], a))))
			return true;
	}
	return false;
}

static List *
filters_from_class(const Level *level, List *members, List *conditions)
{
	Expr *constant = NULL;
	List *filters = NIL;
	ListCell *cell;

	foreach(cell, members)
		if (constant == NULL && !contain_var_clause(lfirst(cell)))
			constant = lfirst(cell);
	foreach(cell, constant ? members : NIL)
	{
		Expr *member = lfirst(cell);
		int rti;

		if (bms_get_singleton_member(weir_plan_relids((Node *) member), &rti) &&
			is_streaming(level, rti) && weir_condition_is_safe((Node *) member) &&
			!is_stated(conditions, member, constant))
			filters = lappend(filters, weir_condition_equal(member, constant));
	}
	return filters;
}

List *
weir_optimize_implied(const Level *level, List *conditions)
{
	List *filters = NIL;
	List *known;
	ListCell *cell;

	foreach(cell, conditions)
		filters = list_concat_unique(filters, filters_from_or(level, lfirst(cell)));
	known = list_concat_copy(conditions, filters);
	foreach(cell, weir_condition_classes(known))
		filters = list_concat(filters, filters_from_class(level, lfirst(cell), known));

	filters = list_difference(filters, conditions);
	if (filters == NIL || !weir_plan_rule_applies(level->planner, "implied filters"))
		return NIL;
	return copyObject(filters);
}
