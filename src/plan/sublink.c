/*
 * sublink.c
 *		Turns subqueries over streaming inputs into joins.
 *
 * EXISTS or ANY as a condition of its own is a semi or anti join.  Anywhere else a
 * subquery becomes a column of the rows, before the expression around it is computed:
 * by a left join, or for those two by a join that marks each row.  The logical stage
 * has left no ALL and no ARRAY, and ANY only where NULL counts as false.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "plan/lateral.h"

typedef struct TotalSearch
{
	const Planner *planner;
	SubLink *found;
} TotalSearch;

typedef struct ScalarSearch
{
	Level *level;
	Rows *rows;
	List *links; /* that are joined, and whose values are yet to be computed */
	List *values;
} ScalarSearch;

/* An uncorrelated subquery that has been planned for some test. */
typedef struct Tested
{
	const Query *query;
	RangeTblEntry *rows;
} Tested;

/* Drops what cannot change whether a subquery has rows. */
static void
simplify_exists(Query *subquery)
{
	if (subquery->limitCount && subquery->limitOffset == NULL)
	{
		const Const *limit = weir_plan_constant(subquery->limitCount, "a LIMIT");

		if (limit->constisnull || DatumGetInt64(limit->constvalue) > 0)
			subquery->limitCount = NULL;
	}
	if (!subquery->limitCount && !subquery->limitOffset && !subquery->hasAggs &&
		!subquery->groupClause && !subquery->groupingSets && !subquery->hasTargetSRFs &&
		!subquery->setOperations)
	{
		subquery->targetList = subquery->sortClause = subquery->distinctClause = NIL;
		subquery->hasDistinctOn = subquery->hasWindowFuncs = false;
		subquery->windowClause = NIL;
	}
}

/* NOT IN has become several tests of one subquery, which should be computed once. */
static Query *
share_among_tests(Level *level, Query *query)
{
	Tested *tested;
	ListCell *cell;

	foreach(cell, level->tested)
		if (equal(((Tested *) lfirst(cell))->query, query))
			return weir_query_from(((Tested *) lfirst(cell))->rows);
	tested = palloc(sizeof(Tested));
	tested->query = query;
	tested->rows = weir_plan_given(level->planner,
								   weir_plan_select(level->planner, copyObject(query), NULL).node,
								   count_nonjunk_tlist_entries(query->targetList));
	level->tested = lappend(level->tested, tested);
	return weir_query_from(tested->rows);
}

/*
 * Joins the rows to the subquery of EXISTS or ANY, as the clause says.  For a total,
 * which has one row for each, it returns instead whether that row passes.
 */
static Expr *
join_test(Level *level, Rows *rows, const SubLink *link, JoinClause clause)
{
	Query *query = copyObject(castNode(Query, link->subselect));
	Unnested subquery = {.rti = weir_plan_reserve_entry(level)};

	if (link->subLinkType == EXISTS_SUBLINK)
		simplify_exists(query);
	if (weir_query_is_correlated(query))
	{
		if (!query->hasDistinctOn && !weir_query_limits(query))
			query->distinctClause = NIL;
		subquery = weir_unnest_outputs(query, subquery.rti, true);
	}
	else
	{
		subquery.query = clause.sifts ? share_among_tests(level, query) : query;
		subquery.columns = weir_query_columns(query, subquery.rti);
	}

	clause.conditions = weir_plan_conjuncts(weir_query_test(link, subquery.columns));
	weir_plan_apply(level, rows, &subquery, subquery.total ? (JoinClause){JOIN_LEFT} : clause);
	if (!subquery.total)
		return NULL;
	return weir_expr_is(make_ands_explicit(list_concat(subquery.having, clause.conditions)),
						IS_TRUE);
}

/* Plans a condition that is EXISTS or ANY over a streaming input, or the opposite, if it is one. */
bool
weir_plan_semi_join(Level *level, Rows *rows, Node *condition)
{
	const BooleanTest *test = (const BooleanTest *) condition;
	bool negated = is_notclause(condition);
	bool tested = IsA(condition, BooleanTest) &&
				  (test->booltesttype == IS_TRUE || test->booltesttype == IS_NOT_TRUE);
	const SubLink *link = (const SubLink *) (negated  ? get_notclausearg(condition)
											 : tested ? test->arg
													  : (Expr *) condition);
	Expr *passes;

	if (!IsA(link, SubLink) || !weir_plan_is_streaming(level->planner, link->subselect) ||
		!(link->subLinkType == EXISTS_SUBLINK || (link->subLinkType == ANY_SUBLINK && !negated)))
		return false;

	negated |= tested && test->booltesttype == IS_NOT_TRUE;
	passes = join_test(level, rows, link,
					   (JoinClause){negated ? JOIN_ANTI : JOIN_SEMI, .sifts = tested});
	if (passes)
		weir_plan_filter(level, rows, list_make1(negated ? make_notclause(passes) : passes));
	return true;
}

/* Each of these two returns the subquery's value, or NULL if it has made that a column. */
static Expr *
join_mark(Level *level, Rows *rows, SubLink *link)
{
	Expr *passes =
		join_test(level, rows, link, (JoinClause){JOIN_ANTI, .marks = true, .sifts = true});

	if (passes == NULL)
		llast(rows->exprs) = link;
	return passes;
}

static bool
always_has_a_row(const Query *query)
{
	return query->hasAggs && !query->groupClause && !query->groupingSets && !query->havingQual &&
		   !query->limitCount && !query->limitOffset && !query->hasTargetSRFs;
}

static bool
has_at_most_one_row(const Query *query)
{
	int64 limit = weir_query_plain_limit(query);

	return limit == 0 || limit == 1 ||
		   (weir_query_is_total(query) && !query->groupingSets && !query->hasTargetSRFs);
}

static Expr *
join_scalar(Level *level, Rows *rows, SubLink *link)
{
	Query *query = castNode(Query, link->subselect);
	Index rti = weir_plan_reserve_entry(level);
	Unnested subquery;
	List *present;
	Expr *value;

	if (!weir_query_is_correlated(query))
	{
		Rows scalar = weir_plan_subquery(level, rti, query, NULL);
		int column = rows->node->desc->natts;

		if (scalar.node->single_row && link->subLinkType == EXPR_SUBLINK)
		{
			*rows = weir_plan_join(level, *rows, scalar,
								   &(JoinClause){always_has_a_row(query) ? JOIN_INNER : JOIN_LEFT});
			lfirst(list_nth_cell(rows->exprs, column)) = link;
			return NULL;
		}
		query = weir_query_from(weir_plan_given(level->planner, scalar.node,
												count_nonjunk_tlist_entries(query->targetList)));
	}

	subquery = weir_unnest_outputs(
		has_at_most_one_row(query) ? query : weir_unnest_at_most_one_row(query), rti, true);
	value = link->subLinkType == EXPR_SUBLINK ? linitial(subquery.columns)
											  : (Expr *) weir_query_test(link, subquery.columns);
	present = subquery.having;
	if (!subquery.total && !(IsA(value, Var) && ((Var *) value)->varno == (int) rti))
		present = list_make1(weir_unnest_found(&subquery));
	weir_plan_apply(level, rows, &subquery, (JoinClause){JOIN_LEFT});
	return weir_plan_only_if(present, value);
}

static bool
find_scalars(Node *node, ScalarSearch *search)
{
	SubLink *link = (SubLink *) node;
	Expr *value;

	if (node == NULL || IsA(node, Query) || list_member(search->links, node) ||
		!weir_plan_is_streaming(search->level->planner, weir_plan_bind(search->rows, node, 1)))
		return false;
	if (!IsA(node, SubLink) || !weir_plan_is_streaming(search->level->planner, link->subselect))
		return expression_tree_walker(node, find_scalars, search);

	if (link->subLinkType == EXISTS_SUBLINK || link->subLinkType == ANY_SUBLINK)
		value = join_mark(search->level, search->rows, link);
	else if (link->subLinkType == EXPR_SUBLINK || link->subLinkType == ROWCOMPARE_SUBLINK)
		value = join_scalar(search->level, search->rows, link);
	else
		elog(ERROR, "unexpected kind of subquery: %d", link->subLinkType);
	if (value)
	{
		search->links = lappend(search->links, link);
		search->values = lappend(search->values, value);
	}
	return false;
}

/*
 * Gives the rows a column for each subquery over a streaming input in an expression.
 * The values are computed after all the joins, by a map that the next one absorbs.
 * So one that fails does so only where the expression comes to it.
 */
void
weir_plan_scalar_subqueries(Level *level, Rows *rows, Node *expr)
{
	ScalarSearch search = {level, rows};

	find_scalars(expr, &search);
	if (search.links != NIL)
		weir_plan_hold(level, rows, search.values, search.links);
}

static bool
find_total(Node *node, TotalSearch *search)
{
	SubLink *link = (SubLink *) node;

	if (node == NULL || IsA(node, Query))
		return false;
	if (!IsA(node, SubLink) || link->subLinkType != EXPR_SUBLINK ||
		!always_has_a_row(castNode(Query, link->subselect)) ||
		!weir_plan_is_streaming(search->planner, link->subselect) ||
		weir_query_is_correlated(castNode(Query, link->subselect)))
		return expression_tree_walker(node, find_total, search);
	search->found = link;
	return true;
}

/*
 * Plans a SELECT without FROM.  If it has a subquery that always has one row, as in
 * "SELECT (SELECT count(*) FROM s) + 1", that row serves as its own, which saves a
 * join.
 */
Rows
weir_plan_without_from(Level *level)
{
	TotalSearch search = {level->planner, NULL};
	Rows rows = weir_plan_one_row();

	if (find_total((Node *) list_make2(level->query->targetList, level->query->jointree), &search))
	{
		rows = weir_plan_subquery(level, weir_plan_reserve_entry(level),
								  (Query *) search.found->subselect, NULL);
		linitial(rows.exprs) = search.found;
	}
	weir_plan_filter(level, &rows, weir_plan_conjuncts(level->query->jointree->quals));
	return rows;
}
