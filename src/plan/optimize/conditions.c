/*
 * conditions.c
 *		Takes conditions apart, and finds the expressions that they make equal.
 *
 * The answers decide plans, so they must be the same after a restore and on every
 * major.  That is why they do not go by the catalog's "leakproof".
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/optimize/conditions.h"

List *
weir_condition_arms(Node *condition)
{
	List *arms = NIL;
	ListCell *cell;

	if (!is_orclause(condition))
		return list_make1(condition);
	foreach(cell, ((BoolExpr *) condition)->args)
		arms = list_concat(arms, weir_condition_arms(lfirst(cell)));
	return arms;
}

/* A built-in comparison, or a test against a constant such as the pattern of LIKE. */
static bool
is_safe_operator(Node *call, Oid op, List *args)
{
	if (op >= FirstGenbkiObjectId || exprType(call) != BOOLOID)
		return false;
	if (!contain_var_clause(llast(args)))
		return true;
	return strspn(get_opname(op), "<=>") == strlen(get_opname(op));
}

static bool
is_widening_cast(const FuncExpr *call)
{
	Oid source = call->args ? exprType(linitial(call->args)) : InvalidOid;
	Oid function;

	return call->funcid < FirstGenbkiObjectId && list_length(call->args) == 1 &&
		   TypeCategory(source) == TypeCategory(call->funcresulttype) && source != NUMERICOID &&
		   find_coercion_pathway(call->funcresulttype, source, COERCION_IMPLICIT, &function) ==
			   COERCION_PATH_FUNC &&
		   function == call->funcid;
}

static bool
can_fail(Node *node, void *context)
{
	if (node == NULL || !contain_var_clause(node))
		return false;
	switch (nodeTag(node))
	{
		case T_OpExpr:
		case T_DistinctExpr:
			if (!is_safe_operator(node, ((OpExpr *) node)->opno, ((OpExpr *) node)->args))
				return true;
			break;
		case T_ScalarArrayOpExpr:
			if (!is_safe_operator(node, ((ScalarArrayOpExpr *) node)->opno,
								  ((ScalarArrayOpExpr *) node)->args))
				return true;
			break;
		case T_FuncExpr:
			if (!is_widening_cast((FuncExpr *) node))
				return true;
			break;
		case T_Var:
		case T_List:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_NullTest:
		case T_CoalesceExpr:
		case T_RelabelType:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, can_fail, NULL);
}

bool
weir_condition_is_safe(Node *expr)
{
	return weir_plan_is_repeatable(expr) && !can_fail(expr, NULL);
}

static bool
operator_may_raise(OpExpr *call)
{
	const char *name = get_opname(call->opno);
	bool by_constant = weir_plan_is_constant(llast(call->args));
	Expr *sides[2];

	if (call->opno >= FirstGenbkiObjectId)
		return !weir_plan_equality((Node *) call, sides);
	if (call->opresulttype == BOOLOID)
		return !by_constant && strspn(name, "<=>") != strlen(name);
	return name[1] != '\0' || strchr(by_constant ? "+-*/%" : "+-*", name[0]) == NULL;
}

bool
weir_call_may_raise(Node *node)
{
	if (IsA(node, OpExpr))
		return operator_may_raise((OpExpr *) node);
	if (IsA(node, FuncExpr))
		return !is_widening_cast((FuncExpr *) node);
	return IsA(node, CoerceViaIO) || IsA(node, CoerceToDomain) || IsA(node, ArrayCoerceExpr);
}

bool
weir_condition_equates(Node *condition, Expr **sides)
{
	Relids used[2];

	if (!weir_plan_is_repeatable(condition) || !weir_plan_equality(condition, sides))
		return false;
	for (int i = 0; i < 2; i++)
		used[i] = weir_plan_relids((Node *) sides[i]);
	return bms_num_members(used[0]) <= 1 && bms_num_members(used[1]) <= 1 &&
		   !bms_equal(used[0], used[1]);
}

static ListCell *
class_of(List *classes, const Expr *member)
{
	ListCell *cell;

	foreach(cell, classes)
		if (list_member(lfirst(cell), member))
			return cell;
	return NULL;
}

List *
weir_condition_classes(List *conditions)
{
	List *classes = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Expr *sides[2];
		ListCell *first;
		ListCell *second;

		if (!weir_condition_equates(lfirst(cell), sides))
			continue;
		for (int i = 0; i < 2; i++)
			if (class_of(classes, sides[i]) == NULL)
				classes = lappend(classes, list_make1(sides[i]));
		first = Min(class_of(classes, sides[0]), class_of(classes, sides[1]));
		second = Max(class_of(classes, sides[0]), class_of(classes, sides[1]));
		if (first == second)
			continue;
		lfirst(first) = list_concat(lfirst(first), lfirst(second));
		classes = list_delete_cell(classes, second);
	}
	return classes;
}

Expr *
weir_condition_equal(Expr *a, Expr *b)
{
	Oid equality = lookup_type_cache(exprType((Node *) a), TYPECACHE_EQ_OPR)->eq_opr;

	Assert(exprType((Node *) a) == exprType((Node *) b));
	return make_opclause(equality, BOOLOID, false, copyObject(a), copyObject(b), InvalidOid,
						 exprCollation((Node *) a));
}
