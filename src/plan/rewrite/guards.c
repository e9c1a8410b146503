/*
 * guards.c
 *		Carries the conditions under which a subquery is wanted into it.
 *
 *		CASE WHEN a.n <> 0 THEN (SELECT count(*) FROM b WHERE b.v / a.n > 1) END
 *		CASE WHEN a.n <> 0 THEN (SELECT count(*) FROM b
 *								 WHERE CASE WHEN a.n <> 0 THEN b.v / a.n END > 1) END
 *
 * A subquery is joined to all outer rows, and the CASE is evaluated only afterwards.  So each
 * call in it that could fail on an outer row's values gets the guards of CASE, COALESCE, AND
 * and OR.  Where they do not hold, nothing reads the subquery's value.
 *
 * A guard in WHERE would not be enough, since a join's keys are computed for all its rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "plan/optimize/conditions.h"
#include "plan/rewrite/recursion.h"
#include "plan/rewrite/rewrite.h"

/* A place in the outer query. */
typedef struct GuardedPlace
{
	const Planner *planner;
	List *keys;	  /* of GROUP BY */
	bool grouped; /* it is evaluated for groups */
	List *guards; /* each is evaluated only if those before it hold */
	bool gap;	  /* one that should come before any further guard is missing */
} GuardedPlace;

/* A place in a subquery, so many levels down. */
typedef struct Within
{
	List *guards;
	int depth;
} Within;

/* Whether an expression stands for something that only the node around it can supply. */
static bool
has_placeholder(Node *node, void *context)
{
	if (node == NULL || IsA(node, CaseExpr) || IsA(node, SubLink))
		return false;
	if (IsA(node, ArrayCoerceExpr))
		return has_placeholder((Node *) ((ArrayCoerceExpr *) node)->arg, NULL);
	return IsA(node, CaseTestExpr) || IsA(node, Param) ||
		   expression_tree_walker(node, has_placeholder, NULL);
}

/* Times do not count: under a CASE they would lose their floors, and the join its bounds. */
static bool
has_outer_value(Node *node, int *depth)
{
	Oid type;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_outer_value, &(int){*depth + 1},
								 QTW_IGNORE_JOINALIASES);
	if (weir_query_level_of(node) < *depth)
		return expression_tree_walker(node, has_outer_value, depth);
	type = exprType(node);
	return !weir_time_is_type(type) || weir_time_is_integer(type);
}

static List *
guards_within(const Within *within)
{
	List *guards = copyObject(within->guards);

	IncrementVarSublevelsUp((Node *) guards, within->depth, 0);
	return guards;
}

static Node *
guarded(Node *expr, const Within *within)
{
	if (!has_outer_value(expr, &(int){within->depth}) || has_placeholder(expr, NULL) ||
		expression_returns_set(expr) || get_typtype(exprType(expr)) == TYPTYPE_PSEUDO)
		return expr;
	return (Node *) weir_plan_only_if(guards_within(within), (Expr *) expr);
}

static Node *guard_calls(Node *node, Within *within);

/* No CASE can stand around a function that gives rows, so it gets NULL for its arguments. */
static Node *
guard_arguments(const FuncExpr *original, Within *within)
{
	FuncExpr *call = castNode(FuncExpr, copyObjectImpl(original));
	ListCell *cell;

	foreach(cell, call->args)
	{
		Node **arg = IsA(lfirst(cell), NamedArgExpr)
						 ? (Node **) &lfirst_node(NamedArgExpr, cell)->arg
						 : (Node **) &lfirst(cell);

		*arg = guarded(guard_calls(*arg, within), within);
	}
	return (Node *) call;
}

/*
 * The NULL of a guarded call may itself be an error for what takes it in: as the key of
 * json_object_agg(), or a frame's offset.  So such a query is to have no rows for it.
 */
static Node *
guard_query(Query *original, Within *within)
{
	Query *query = query_tree_mutator(original, guard_calls, within, QTW_IGNORE_JOINALIASES);
	bool from_inputs = !query->setOperations && !weir_query_is_recursion(query) &&
					   !equal(query->rtable, original->rtable);
	bool from_calls =
		(query->hasAggs || query->hasWindowFuncs) &&
		!equal(list_make3(query->targetList, query->havingQual, query->windowClause),
			   list_make3(original->targetList, original->havingQual, original->windowClause));

	if (from_inputs || from_calls)
		query->jointree->quals = make_and_qual(
			(Node *) weir_plan_only_if(guards_within(within), (Expr *) makeBoolConst(true, false)),
			query->jointree->quals);
	return (Node *) query;
}

/* Equal expressions come out equal wherever they stand, as the keys of GROUP BY must. */
static Node *
guard_calls(Node *node, Within *within)
{
	if (node == NULL || weir_query_level_of(node) >= within->depth)
		return node;
	if (IsA(node, Query))
		return guard_query((Query *) node, &(Within){within->guards, within->depth + 1});
	if (IsA(node, RangeTblFunction) && IsA(((RangeTblFunction *) node)->funcexpr, FuncExpr))
	{
		RangeTblFunction *function = copyObject((RangeTblFunction *) node);

		function->funcexpr = guard_arguments((FuncExpr *) function->funcexpr, within);
		return (Node *) function;
	}
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset)
		return guard_arguments((FuncExpr *) node, within);
	node = expression_tree_mutator(node, guard_calls, within);
	return weir_call_may_raise(node) ? guarded(node, within) : node;
}

/* A subquery can refer to a key of GROUP BY only if that is a plain column. */
static bool
has_ungrouped_column(Node *node, List *keys)
{
	if (node == NULL || IsA(node, Aggref) || IsA(node, GroupingFunc))
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup == 0 && !list_member(keys, node);
	return expression_tree_walker(node, has_ungrouped_column, keys);
}

/* The place that is reached from another if a condition holds. */
static GuardedPlace
where(GuardedPlace place, Expr *condition)
{
	Node *guard = (Node *) condition;

	if (!weir_plan_is_repeatable(guard) || contain_windowfuncs(guard) ||
		has_placeholder(guard, NULL) ||
		(place.grouped && has_ungrouped_column(guard, place.keys)) ||
		(place.gap && !weir_condition_is_safe(guard)))
		place.gap = true;
	else
		place.guards = lappend(list_copy(place.guards), guard);
	return place;
}

/* In CASE x WHEN 1, the test is "placeholder = 1", perhaps with a cast. */
static Node *
fill_placeholder(Node *node, Expr *value)
{
	if (node != NULL && IsA(node, CaseTestExpr))
		return (Node *) copyObject(value);
	if (node == NULL || !has_placeholder(node, NULL) || IsA(node, ArrayCoerceExpr))
		return node;
	return expression_tree_mutator(node, fill_placeholder, value);
}

static Node *visit(Node *node, GuardedPlace *place);

static Node *
visit_case(CaseExpr *choice, GuardedPlace place)
{
	ListCell *cell;

	choice->arg = (Expr *) visit((Node *) choice->arg, &place);
	foreach(cell, choice->args)
	{
		CaseWhen *when = lfirst(cell);
		Expr *test = (Expr *) fill_placeholder((Node *) when->expr, choice->arg);
		GuardedPlace branch = where(place, weir_expr_is(test, IS_TRUE));

		when->expr = (Expr *) visit((Node *) when->expr, &place);
		when->result = (Expr *) visit((Node *) when->result, &branch);
		place = where(place, weir_expr_is(test, IS_NOT_TRUE));
	}
	choice->defresult = (Expr *) visit((Node *) choice->defresult, &place);
	return (Node *) choice;
}

/* For COALESCE, AND and OR, which go on to their next argument while the result is open. */
static Node *
visit_in_turn(Node *node, List *args, GuardedPlace place)
{
	ListCell *cell;

	foreach(cell, args)
	{
		Expr *arg = lfirst(cell);

		lfirst(cell) = visit((Node *) arg, &place);
		place =
			where(place, IsA(node, CoalesceExpr)
							 ? make_notclause(weir_plan_not_null(arg))
							 : weir_expr_is(arg, is_orclause(node) ? IS_NOT_TRUE : IS_NOT_FALSE));
	}
	return node;
}

/* The planner itself applies the other parts of such a condition ahead of a subquery. */
static Node *
visit_conjuncts(Node *condition, GuardedPlace *place)
{
	ListCell *cell;

	if (!is_andclause(condition))
		return visit(condition, place);
	foreach(cell, ((BoolExpr *) condition)->args)
		lfirst(cell) = visit_conjuncts(lfirst(cell), place);
	return condition;
}

static Node *
visit_subquery(SubLink *link, GuardedPlace *place)
{
	Node *changed;

	link = (SubLink *) expression_tree_mutator((Node *) link, visit, place);
	if (place->guards == NIL || !weir_plan_is_streaming(place->planner, link->subselect))
		return (Node *) link;
	changed = guard_calls((Node *) link, &(Within){place->guards, 0});
	return !equal(changed, link) && weir_plan_rule_applies(place->planner, "guarded subqueries")
			   ? changed
			   : (Node *) link;
}

static Node *
visit(Node *node, GuardedPlace *place)
{
	GuardedPlace afresh = {place->planner, place->keys};

	if (node == NULL || IsA(node, Query) || !checkExprHasSubLink(node))
		return node;

	/* These are computed for all rows, wherever they stand. */
	if (IsA(node, Aggref) || IsA(node, WindowFunc))
	{
		afresh.grouped = place->grouped && IsA(node, WindowFunc);
		return expression_tree_mutator(node, visit, &afresh);
	}
	if (place->grouped && list_member(place->keys, node))
		return visit(node, &afresh);

	if (IsA(node, SubLink))
		return visit_subquery((SubLink *) node, place);
	if (IsA(node, CaseExpr))
		return visit_case(copyObject((CaseExpr *) node), *place);
	if (!IsA(node, CoalesceExpr) && !IsA(node, BoolExpr))
		return expression_tree_mutator(node, visit, place);
	node = copyObject(node);
	return visit_in_turn(
		node, IsA(node, BoolExpr) ? ((BoolExpr *) node)->args : ((CoalesceExpr *) node)->args,
		*place);
}

static void
visit_joins(Node *tree, GuardedPlace *place)
{
	JoinExpr *join = (JoinExpr *) tree;

	check_stack_depth();
	if (!IsA(tree, JoinExpr))
		return;
	join->quals = visit_conjuncts(join->quals, place);
	visit_joins(join->larg, place);
	visit_joins(join->rarg, place);
}

void
weir_rewrite_guards(Planner *planner, Query *query)
{
	GuardedPlace place = {planner, get_sortgrouplist_exprs(query->groupClause, query->targetList)};
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
		visit_joins(lfirst(cell), &place);
	query->jointree->quals = visit_conjuncts(query->jointree->quals, &place);
	place.grouped = weir_query_groups(query);
	query->havingQual = visit_conjuncts(query->havingQual, &place);
	query->targetList = (List *) visit((Node *) query->targetList, &place);
}
