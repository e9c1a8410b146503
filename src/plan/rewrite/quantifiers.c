/*
 * quantifiers.c
 *		Spells out the NULLs of IN, ANY and ALL.
 *
 * A join can say whether some row passes a test, but x = ANY (...) has a third
 * value: it is NULL if no row passes and the test is NULL for some.  This rule
 * leaves ANY only where NULL and false mean the same, and leaves no ALL, which is
 * NOT ANY of the opposite test.  In a select list, x IN (SELECT y ...) becomes
 *
 *		CASE WHEN some row has x = y THEN true
 *			 WHEN some row has y IS NULL OR some row has x IS NULL THEN NULL
 *			 ELSE false END
 *
 * and in WHERE, NOT IN becomes three tests that no row may pass.  None of those
 * compares every x with every y, as "some row has x = y unknown" would.  That
 * simpler test serves a correlated subquery, which has few rows for each x.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/rewrite/rewrite.h"

/* What the place of a boolean expression makes of NULL. */
typedef enum NullMeaning
{
	AS_VALUE,
	AS_CONJUNCT, /* false, and the planner takes ANY here as it stands */
	AS_FALSE,
	AS_TRUE
} NullMeaning;

typedef struct Rewriting
{
	Planner *planner;
	List *keys; /* of GROUP BY, which must come out the same wherever they stand */
} Rewriting;

static Node *rewrite_value(Node *node, Rewriting *rewriting);

/* Whether some row of a subquery passes a test.  Never NULL. */
static Expr *
some_row(Query *subquery, Expr *test)
{
	SubLink *link = (SubLink *) weir_expr_subquery(copyObject(subquery));

	link->subLinkType = ANY_SUBLINK;
	link->testexpr = copyObject((Node *) test);
	return weir_expr_is((Expr *) link, IS_TRUE);
}

static Expr *
any_of(List *conditions)
{
	return list_length(conditions) == 1 ? linitial(conditions) : make_orclause(conditions);
}

/* The strategy of a comparison in its right argument's default order, or 0. */
static int
strategy_of(Oid op, const OpExpr *test)
{
	Oid family =
		lookup_type_cache(exprType(lsecond(test->args)), TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	return OidIsValid(op) && OidIsValid(family) ? get_op_opfamily_strategy(op, family) : 0;
}

/* Whether a test is NULL just if one of its two arguments is. */
static bool
is_comparison(const Node *node)
{
	const OpExpr *test = (const OpExpr *) node;

	return IsA(node, OpExpr) && list_length(test->args) == 2 && op_strict(test->opno) &&
		   !contain_volatile_functions(linitial(test->args)) &&
		   (op_hashjoinable(test->opno, exprType(linitial(test->args))) ||
			strategy_of(test->opno, test) != 0 || strategy_of(get_negator(test->opno), test) != 0);
}

/* The least or the greatest value of a subquery's one column. */
static Query *
extreme_of(Query *subquery, bool greatest)
{
	Query *query = weir_query_wrap(subquery);
	TargetEntry *column = linitial(query->targetList);
	SortGroupClause *key = weir_query_key(column, query->targetList);

	if (greatest)
		key->sortop = get_commutator(key->sortop);
	query->sortClause = list_make1(key);
	weir_query_set_limit(query, 1);
	return query;
}

/* Whether x < y for some y is decided by the greatest y alone, and likewise for > and <>. */
static Expr *
some_row_passes(Query *subquery, Expr *test)
{
	const OpExpr *op = (const OpExpr *) test;
	const Node *column;
	int strategy;

	if (weir_query_is_correlated(subquery) || !is_comparison((Node *) test))
		return some_row(subquery, test);
	column = (Node *) linitial_node(TargetEntry, subquery->targetList)->expr;
	if (!IsA(lsecond(op->args), Param) || exprCollation(column) != op->inputcollid)
		return some_row(subquery, test);

	strategy = strategy_of(op->opno, op);
	if (strategy != 0 && strategy != BTEqualStrategyNumber)
		return some_row(extreme_of(subquery, strategy < BTEqualStrategyNumber), test);
	if (strategy_of(get_negator(op->opno), op) == BTEqualStrategyNumber)
		return some_row(weir_query_union_all(
							list_make2(extreme_of(subquery, false), extreme_of(subquery, true))),
						test);
	return some_row(subquery, test);
}

/*
 * Returns tests of which at least one holds if the given test is NULL for some row of
 * the subquery.  Returns NIL if there are no cheap ones.
 */
static List *
some_row_is_null(Query *subquery, Expr *test)
{
	List *comparisons = weir_plan_conjuncts((Node *) test);
	List *tests = NIL;
	ListCell *cell;

	if (weir_query_is_correlated(subquery))
		return NIL;
	foreach(cell, comparisons)
		if (!is_comparison(lfirst(cell)))
			return NIL;
	for (int side = 1; side >= 0; side--)
	{
		List *nulls = NIL;
		Expr *has_null;

		foreach(cell, comparisons)
			nulls = lappend(nulls, negate_clause((Node *) weir_plan_not_null(
									   list_nth(lfirst_node(OpExpr, cell)->args, side))));
		has_null = any_of(nulls);

		/* (1, NULL) = (2, 3) is false in spite of its NULL. */
		if (list_length(comparisons) > 1)
			has_null = make_andclause(list_make2(has_null, weir_expr_is(test, IS_UNKNOWN)));
		tests = lappend(tests, some_row(subquery, has_null));
	}
	return tests;
}

static Expr *
spell_out_any(Query *subquery, Expr *test, NullMeaning place)
{
	List *unknown;

	if (place == AS_CONJUNCT || place == AS_FALSE)
		return some_row_passes(subquery, test);
	unknown = some_row_is_null(subquery, test);
	if (place == AS_TRUE && unknown == NIL)
		return some_row(subquery, weir_expr_is(test, IS_NOT_FALSE));
	if (place == AS_TRUE)
		return any_of(lcons(some_row_passes(subquery, test), unknown));
	if (unknown == NIL)
		unknown = list_make1(some_row(subquery, weir_expr_is(test, IS_UNKNOWN)));
	return weir_expr_when(some_row_passes(subquery, test), (Expr *) makeBoolConst(true, false),
						  weir_expr_when(any_of(unknown), (Expr *) makeBoolConst(false, true),
										 (Expr *) makeBoolConst(false, false)));
}

static NullMeaning
under_not(NullMeaning place)
{
	return place == AS_VALUE ? AS_VALUE : place == AS_TRUE ? AS_FALSE : AS_TRUE;
}

static bool
is_quantifier(const Rewriting *rewriting, const Node *node)
{
	const SubLink *link = (const SubLink *) node;

	return IsA(node, SubLink) &&
		   (link->subLinkType == ANY_SUBLINK || link->subLinkType == ALL_SUBLINK) &&
		   weir_plan_is_streaming(rewriting->planner, link->subselect);
}

static Node *
rewrite_quantifier(const SubLink *original, NullMeaning place, Rewriting *rewriting)
{
	SubLink *link = castNode(SubLink, copyObjectImpl(original));
	Query *subquery = castNode(Query, link->subselect);

	link->testexpr = rewrite_value(link->testexpr, rewriting);
	if (link->subLinkType == ALL_SUBLINK)
		return negate_clause((Node *) spell_out_any(
			subquery, (Expr *) negate_clause(link->testexpr), under_not(place)));
	if (place == AS_CONJUNCT)
		return (Node *) link;
	return (Node *) spell_out_any(subquery, (Expr *) link->testexpr, place);
}

static Node *
rewrite(Node *node, NullMeaning place, Rewriting *rewriting)
{
	BoolExpr *logic = (BoolExpr *) node;
	List *args = NIL;
	ListCell *cell;

	check_stack_depth();
	if (node == NULL || !(IsA(node, BoolExpr) || is_quantifier(rewriting, node)))
		return rewrite_value(node, rewriting);
	if (list_member(rewriting->keys, node))
		place = AS_VALUE;
	if (IsA(node, SubLink))
		return rewrite_quantifier((SubLink *) node, place, rewriting);

	if (logic->boolop == NOT_EXPR)
		place = under_not(place);
	else if (logic->boolop == OR_EXPR && place == AS_CONJUNCT)
		place = AS_FALSE;
	foreach(cell, logic->args)
		args = lappend(args, rewrite(lfirst(cell), place, rewriting));

	/* NOT (a OR b) is two conditions, each of which can be a join of its own. */
	if (logic->boolop == NOT_EXPR && place != AS_VALUE &&
		is_quantifier(rewriting, linitial(logic->args)) &&
		!list_member(rewriting->keys, linitial(logic->args)))
		return negate_clause(linitial(args));
	return (Node *) makeBoolExpr(logic->boolop, args, logic->location);
}

static Node *
rewrite_value(Node *node, Rewriting *rewriting)
{
	if (node == NULL)
		return NULL;
	if (is_quantifier(rewriting, node))
		return rewrite_quantifier((SubLink *) node, AS_VALUE, rewriting);
	if (IsA(node, CaseWhen))
	{
		CaseWhen *when = (CaseWhen *) node;

		when->expr = (Expr *) rewrite((Node *) when->expr, AS_FALSE, rewriting);
		when->result = (Expr *) rewrite_value((Node *) when->result, rewriting);
	}
	else if (IsA(node, FromExpr))
	{
		FromExpr *from = (FromExpr *) node;

		from->fromlist = (List *) rewrite_value((Node *) from->fromlist, rewriting);
		from->quals = rewrite(from->quals, AS_CONJUNCT, rewriting);
	}
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		join->larg = rewrite_value(join->larg, rewriting);
		join->rarg = rewrite_value(join->rarg, rewriting);
		join->quals = rewrite(join->quals, AS_CONJUNCT, rewriting);
	}
	else
		return expression_tree_mutator(node, rewrite_value, rewriting);
	return node;
}

void
weir_rewrite_quantifiers(Planner *planner, Query *query)
{
	Rewriting rewriting = {
		planner, copyObject(get_sortgrouplist_exprs(query->groupClause, query->targetList))};
	Node *having = rewrite(query->havingQual, AS_CONJUNCT, &rewriting);

	query->havingQual = NULL;
	query_tree_mutator(query, rewrite_value, &rewriting, WEIR_MUTATE_LEVEL);
	query->havingQual = having;
}
