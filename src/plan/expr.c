/*
 * expr.c
 *		Questions about expressions, and small changes to them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "plan/rewrite/query.h"

typedef struct VarSearch
{
	Relids relids; /* NULL for all */
	const Node *skipped;
	Index depth;
	List *found;
} VarSearch;

/* The parts of a condition that are joined by AND. */
List *
weir_plan_conjuncts(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	if (condition == NULL)
		return NIL;
	if (IsA(condition, Const))
		return make_ands_implicit((Expr *) condition);
	if (!is_andclause(condition))
		return list_make1(condition);
	foreach(cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, weir_plan_conjuncts(lfirst(cell)));
	return conjuncts;
}

static bool
find_vars(Node *node, VarSearch *search)
{
	if (node == NULL || node == search->skipped)
		return false;
	if (IsA(node, Var))
	{
		Var *var = (Var *) node;

		if (var->varlevelsup == search->depth &&
			(search->relids == NULL || bms_is_member(var->varno, search->relids)))
		{
			var = copyObject(var);
			var->varlevelsup = 0;
			search->found = list_append_unique(search->found, var);
		}
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_vars, search);
	search->depth++;
	query_tree_walker((Query *) node, find_vars, search, QTW_IGNORE_JOINALIASES);
	search->depth--;
	return false;
}

/* Policies are applied where a table is scanned, and may change while the plan must not. */
static void
find_query_vars(Query *query, VarSearch *search)
{
	ListCell *cell;

	query_tree_walker(query, find_vars, search, QTW_IGNORE_RANGE_TABLE);
	foreach(cell, query->rtable)
	{
		RangeTblEntry entry = *lfirst_node(RangeTblEntry, cell);

		entry.securityQuals = NIL;
		range_table_entry_walker(&entry, find_vars, search, QTW_IGNORE_JOINALIASES);
	}
}

/*
 * The distinct Vars of the given relations that a query or expression refers
 * to, from its subqueries too, outside of one skipped part.
 */
List *
weir_plan_vars(Node *node, Relids relids, const Node *skipped)
{
	VarSearch search = {relids, skipped, 0, NIL};

	if (node != NULL && IsA(node, Query))
		find_query_vars((Query *) node, &search);
	else
		find_vars(node, &search);
	return search.found;
}

Relids
weir_plan_relids(Node *node)
{
	Relids relids = NULL;
	ListCell *cell;

	foreach(cell, weir_plan_vars(node, NULL, NULL))
		relids = bms_add_member(relids, lfirst_node(Var, cell)->varno);
	return relids;
}

/* The Vars of earlier items of FROM that an entry refers to. */
List *
weir_plan_lateral_vars(const RangeTblEntry *entry)
{
	return weir_plan_vars((Node *) list_make4(entry->subquery, entry->functions, entry->tablefunc,
											  entry->values_lists),
						  NULL, NULL);
}

/* Whether a function is stable only because of the settings, which a view fixes. */
static bool
depends_on_settings_only(Oid function)
{
	Oid *types;
	int ntypes;
	Oid result = get_func_signature(function, &types, &ntypes);

	if (function == F_CONCAT || function == F_FORMAT_TEXT_ANY)
		return true;
	if (function >= FirstGenbkiObjectId || function == F_AGE_TIMESTAMPTZ ||
		function == F_AGE_TIMESTAMP)
		return false;
	for (int i = 0; i < ntypes; i++)
		if (types[i] == TIMESTAMPTZOID || types[i] == TIMESTAMPOID || types[i] == DATEOID ||
			types[i] == INTERVALOID ||
			((types[i] == ANYOID || types[i] == ANYELEMENTOID) &&
			 (result == JSONOID || result == JSONBOID)))
			return true;
	return false;
}

static bool
function_may_differ(Oid function, void *context)
{
	char volatility = func_volatile(function);

	return volatility == PROVOLATILE_VOLATILE ||
		   (volatility == PROVOLATILE_STABLE && !depends_on_settings_only(function));
}

/* Whether one node, whatever is beneath it, may give another value for the same arguments. */
bool
weir_plan_call_may_differ(Node *node)
{
	return IsA(node, SQLValueFunction) || check_functions_in_node(node, function_may_differ, NULL);
}

static bool
may_differ(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) || weir_plan_call_may_differ(node))
		return true;
	return expression_tree_walker(node, may_differ, NULL);
}

/* Whether an expression gives the same value for the same row at any later time. */
bool
weir_plan_is_repeatable(Node *node)
{
	return !may_differ(node, NULL);
}

static bool
is_replaceable(Oid function, void *context)
{
	HeapTuple tuple;
	Oid language;

	if (function < FirstNormalObjectId)
		return false;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
	ReleaseSysCache(tuple);
	return language != ClanguageId && language != INTERNALlanguageId;
}

static bool
calls_replaceable(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, is_replaceable, NULL) ||
							expression_tree_walker(node, calls_replaceable, NULL));
}

/* Whether an expression calls a function that its owner may give another body, immutable or not. */
bool
weir_plan_is_replaceable(Node *node)
{
	return calls_replaceable(node, NULL);
}

Expr *
weir_plan_cast(Expr *expr, Oid type)
{
	Node *cast = coerce_to_target_type(NULL, (Node *) expr, exprType((Node *) expr), type, -1,
									   COERCION_EXPLICIT, COERCE_IMPLICIT_CAST, -1);

	if (cast == NULL)
		elog(ERROR, "cannot cast type %u to type %u", exprType((Node *) expr), type);
	return (Expr *) cast;
}

/* Whether an expression is the same for all rows, outer ones too, at all times. */
bool
weir_plan_is_constant(Node *expr)
{
	return weir_plan_is_repeatable(expr) && !weir_query_refers_up(expr, 0);
}

/* The value of an expression that must be that. */
Const *
weir_plan_constant(Node *expr, const char *what)
{
	if (!weir_plan_is_constant(expr))
		weir_plan_refuse(psprintf("%s that is not a constant", what), "Write its value out.");
	return castNode(Const, evaluate_expr((Expr *) eval_const_expressions(NULL, expr),
										 exprType(expr), exprTypmod(expr), exprCollation(expr)));
}

Expr *
weir_plan_null_like(const Node *expr)
{
	return (Expr *) makeNullConst(exprType(expr), exprTypmod(expr), exprCollation(expr));
}

Expr *
weir_plan_not_null(Expr *expr)
{
	NullTest *test = makeNode(NullTest);

	test->arg = expr;
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	return (Expr *) test;
}

/* The expression where all conditions hold.  Elsewhere it is not evaluated, and is NULL. */
Expr *
weir_plan_only_if(List *conditions, Expr *expr)
{
	return conditions == NIL ? expr : weir_expr_when(make_ands_explicit(conditions), expr, NULL);
}

/* The type whose own equality an operator agrees with once both arguments are cast to it. */
static Oid
key_type(const OpExpr *op)
{
	Oid types[2] = {exprType(linitial(op->args)), exprType(lsecond(op->args))};

	for (int i = 0; i < 2; i++)
	{
		const TypeCacheEntry *type =
			lookup_type_cache(types[i], TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY);

		if (types[0] == types[1])
			return type->eq_opr == op->opno ? types[i] : InvalidOid;
		if (list_member_oid(get_mergejoin_opfamilies(op->opno), type->btree_opf) &&
			types[i] != NAMEOID && can_coerce_type(1, &types[1 - i], &types[i], COERCION_IMPLICIT))
			return types[i];
	}
	return InvalidOid;
}

/* Takes apart an equality, into two sides that are equal just if GROUP BY would find them so. */
bool
weir_plan_equality(Node *condition, Expr **sides)
{
	const OpExpr *op = (const OpExpr *) condition;
	Oid type;

	if (!IsA(condition, OpExpr) || list_length(op->args) != 2 || !OidIsValid(type = key_type(op)))
		return false;
	for (int i = 0; i < 2; i++)
	{
		sides[i] = weir_plan_cast(list_nth(op->args, i), type);
		if (exprCollation((Node *) sides[i]) != op->inputcollid && type_is_collatable(type))
			sides[i] =
				(Expr *) makeRelabelType(sides[i], type, -1, op->inputcollid, COERCE_IMPLICIT_CAST);
	}
	return true;
}

/*
 * Takes apart a built-in <, <=, > or >= between times or between integers, and
 * puts both sides on one scale.
 */
bool
weir_plan_comparison(Node *condition, Expr **lesser, Expr **greater, bool *strict)
{
	const OpExpr *op = (const OpExpr *) condition;
	const char *name;
	Oid types[2];
	Expr *sides[2];

	if (!IsA(condition, OpExpr) || list_length(op->args) != 2 || op->opno >= FirstGenbkiObjectId)
		return false;
	name = get_opname(op->opno);
	if ((name[0] != '<' && name[0] != '>') || (name[1] != '\0' && strcmp(name + 1, "=") != 0))
		return false;
	op_input_types(op->opno, &types[0], &types[1]);
	for (int i = 0; i < 2; i++)
	{
		if (!weir_time_is_type(types[i]))
			return false;
		sides[i] = list_nth(op->args, i);
		if (types[1 - i] == TIMESTAMPTZOID && types[i] != TIMESTAMPTZOID)
			sides[i] = weir_plan_cast(sides[i], TIMESTAMPTZOID);
	}
	*lesser = sides[name[0] == '<' ? 0 : 1];
	*greater = sides[name[0] == '<' ? 1 : 0];
	*strict = name[1] == '\0';
	return true;
}
