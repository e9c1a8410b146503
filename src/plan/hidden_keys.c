/*
 * hidden_keys.c
 *		Finds a join's keys in conditions that are not plain equalities.
 *
 *		a.k IS NOT DISTINCT FROM b.k		a key in which NULL matches NULL
 *		a.k = ANY (b.keys)					a.k = e, with a row of b for each distinct element e
 *
 * Without a key, a row that changes would be compared with all those of the other side.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/join.h"
#include "plan/optimize/conditions.h"
#include "plan/rewrite/query.h"

#define RULE "hidden keys"

/* How the join would take an equality: as a key, if the result has any. */
static JoinConditions
split_equality(const JoinConditions *split, Oid op, Oid collation, List *args)
{
	Expr *equality =
		make_opclause(op, BOOLOID, false, linitial(args), lsecond(args), InvalidOid, collation);
	JoinClause *clause = palloc0(sizeof(JoinClause));

	*clause = (JoinClause){split->clause->type, list_make1(equality), split->clause->right};
	return weir_join_split(split->level, clause);
}

JoinClause *
weir_join_match_nulls(const JoinConditions *split)
{
	JoinClause *clause = NULL;
	ListCell *cell;

	foreach(cell, split->rest)
	{
		Node *condition = lfirst(cell);
		const Node *test = is_notclause(condition) ? (Node *) get_notclausearg(condition) : NULL;
		const DistinctExpr *distinct = (const DistinctExpr *) test;
		JoinConditions key;

		if (test == NULL || !IsA(test, DistinctExpr) || !weir_plan_is_repeatable(condition))
			continue;
		key = split_equality(split, distinct->opno, distinct->inputcollid, distinct->args);
		if (key.keys[0] == NIL || !weir_plan_rule_applies(split->level->planner, RULE))
			continue;
		if (clause == NULL)
			clause = memcpy(palloc(sizeof(JoinClause)), split->clause, sizeof(JoinClause));
		clause->conditions = list_delete_ptr(list_copy(clause->conditions), condition);
		for (int side = 0; side < 2; side++)
			clause->same[side] = list_concat_copy(clause->same[side], key.keys[side]);
	}
	return clause;
}

static Expr *
unnest(Expr *array)
{
	Oid collation = exprCollation((Node *) array);
	FuncExpr *call =
		makeFuncExpr(F_UNNEST_ANYARRAY, get_base_element_type(exprType((Node *) array)),
					 list_make1(array), collation, collation, COERCE_EXPLICIT_CALL);

	call->funcretset = true;
	return (Expr *) call;
}

Node *
weir_join_find_array(const JoinConditions *split)
{
	ListCell *cell;

	foreach(cell, split->rest)
	{
		const ScalarArrayOpExpr *test = lfirst(cell);
		JoinConditions key;

		if (!IsA(test, ScalarArrayOpExpr) || !test->useOr || !weir_plan_is_repeatable(lfirst(cell)))
			continue;
		key = split_equality(split, test->opno, test->inputcollid,
							 list_make2(linitial(test->args), unnest(lsecond(test->args))));
		if (key.keys[0] != NIL && OidIsValid(get_array_type(exprType(linitial(key.keys[0])))) &&
			weir_plan_rule_applies(split->level->planner, RULE))
			return lfirst(cell);
	}
	return NULL;
}

/* unnest(ARRAY(SELECT DISTINCT values)), of a set-returning expression. */
static Expr *
distinct_values(Expr *values)
{
	Query *query = weir_query_without_from();
	TargetEntry *column = weir_query_append(query, values);
	SubLink *array = (SubLink *) weir_expr_subquery(query);

	IncrementVarSublevelsUp((Node *) column, 1, 0);
	query->hasTargetSRFs = true;
	query->distinctClause = list_make1(weir_query_key(column, query->targetList));
	array->subLinkType = ARRAY_SUBLINK;
	return unnest((Expr *) array);
}

Rows
weir_join_by_elements(const JoinConditions *split, Rows *sides, Node *condition)
{
	const ScalarArrayOpExpr *test = castNode(ScalarArrayOpExpr, condition);
	Level *level = split->level;
	JoinClause clause = *split->clause;
	int side = bms_overlap(weir_plan_relids(lsecond(test->args)), clause.right) ? 1 : 0;
	Var *array =
		linitial(weir_plan_copy_values(level, &sides[side], list_copy_tail(test->args, 1)));
	Expr *halves[2];
	Var *element;

	Assert(clause.type == JOIN_INNER);
	if (!weir_plan_equality((Node *) make_opclause(test->opno, BOOLOID, false, linitial(test->args),
												   unnest((Expr *) array), InvalidOid,
												   test->inputcollid),
							halves))
		elog(ERROR, "the elements of an array are no key");
	element = linitial(
		weir_plan_copy_values(level, &sides[side], list_make1(distinct_values(halves[1]))));
	if (side == 1)
		clause.right = bms_add_member(bms_copy(clause.right), element->varno);
	clause.conditions = lcons(weir_condition_equal(halves[0], (Expr *) element),
							  list_delete_ptr(list_copy(clause.conditions), condition));
	return weir_plan_join(level, sides[0], sides[1], &clause);
}
