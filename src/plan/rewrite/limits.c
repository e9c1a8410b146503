/*
 * limits.c
 *		Turns LIMIT and OFFSET into a filter on the rows' numbers.
 *
 *		SELECT x FROM t ORDER BY y LIMIT n OFFSET m
 *		SELECT x FROM (SELECT x, row_number() OVER (ORDER BY y) AS place FROM (...) q) q
 *		WHERE place > m AND place <= m + n
 *
 * In that form the limit can be any expression, and the rows can be counted for
 * each outer row of a correlated subquery.  A constant limit still gives a top-N.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "utils/fmgroids.h"

#include "plan/rewrite/rewrite.h"

#define WINDOW_NUMBER 1

static Expr *
compare(const char *name, Expr *left, Expr *right)
{
	Oid op = LookupOperName(NULL, list_make2(makeString("pg_catalog"), makeString(pstrdup(name))),
							INT8OID, INT8OID, false, -1);

	return make_opclause(op, BOOLOID, false, left, right, InvalidOid, InvalidOid);
}

/* A column for a ranking function, as the query's reader sees it. */
static Expr *
ranking_column(Query *query, Oid function)
{
	WindowFunc *call = makeNode(WindowFunc);

	call->winfnoid = function;
	call->wintype = INT8OID;
	call->winref = WINDOW_NUMBER;
	call->location = -1;
	return (Expr *) makeVarFromTargetEntry(1, weir_query_column(query, (Expr *) call));
}

static bool
varies(Node *clause)
{
	return clause != NULL && !weir_plan_is_constant(clause);
}

/* The conditions on the rows of numbered.  NULL is no limit, and no offset. */
static List *
conditions_for(const Query *original, Query *numbered)
{
	Oid ranking = original->limitOption == LIMIT_OPTION_WITH_TIES ? F_RANK_ : F_ROW_NUMBER;
	Expr *skip = (Expr *) original->limitOffset;
	Expr *limit = (Expr *) original->limitCount;
	List *conditions = NIL;

	if (!varies((Node *) limit) && !varies((Node *) skip))
	{
		RowRange range = weir_plan_row_range(original);

		if (range.skip > 0)
			conditions = list_make1(
				compare(">", ranking_column(numbered, F_ROW_NUMBER), weir_expr_int8(range.skip)));
		if (range.last >= 0)
			conditions = lappend(conditions, compare("<=", ranking_column(numbered, ranking),
													 weir_expr_int8(range.last)));
		return conditions;
	}

	skip = skip ? weir_expr_coalesce(skip, weir_expr_int8(0)) : weir_expr_int8(0);
	if (original->limitOffset)
		conditions = list_make1(compare(">", ranking_column(numbered, F_ROW_NUMBER), skip));
	if (limit)
	{
		Expr *place = (Expr *) makeFuncExpr(F_INT8MI, INT8OID,
											list_make2(ranking_column(numbered, ranking), skip),
											InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

		conditions = lappend(conditions, weir_expr_is(compare("<=", place, limit), IS_NOT_FALSE));
	}
	return conditions;
}

/*
 * Unless they make a top-N, numbers in the order of event time would wait for the
 * watermark, as LIMIT and OFFSET never do.  coalesce(ts, NULL) has no floor to wait for.
 */
static void
number_at_once(Query *numbered, const WindowClause *window)
{
	TargetEntry *key;

	if (window->orderClause == NIL)
		return;
	key = get_sortgroupclause_tle(linitial(window->orderClause), numbered->targetList);
	key->expr = weir_expr_coalesce(key->expr, weir_plan_null_like((Node *) key->expr));
}

static bool
is_top_n(const Query *query)
{
	return query->limitCount && !varies(query->limitCount) && !varies(query->limitOffset) &&
		   !(query->limitOffset && query->limitOption == LIMIT_OPTION_WITH_TIES);
}

void
weir_rewrite_limit(Query *query)
{
	const Query original = *query;
	WindowClause *window = makeNode(WindowClause);
	Query *numbered;
	Query *unlimited;

	if (!weir_query_limits(query))
		return;
	Assert(!contain_volatile_functions((Node *) list_make2(query->limitCount, query->limitOffset)));
	query->limitCount = query->limitOffset = NULL;
	query->limitOption = LIMIT_OPTION_COUNT;
	numbered = weir_query_nest(query);
	unlimited = weir_query_nest(numbered);

	window->name = pstrdup(WEIR_LIMIT_WINDOW);
	window->winref = WINDOW_NUMBER;
	window->frameOptions = FRAMEOPTION_DEFAULTS;
	window->orderClause = weir_query_pass_order(unlimited, 1, &numbered->targetList);
	if (!is_top_n(&original))
		number_at_once(numbered, window);
	numbered->windowClause = list_make1(window);
	numbered->hasWindowFuncs = true;
	query->jointree->quals = (Node *) make_ands_explicit(conditions_for(&original, numbered));
}

void
weir_rewrite_varying_limit(Planner *planner, Query *query)
{
	if (varies(query->limitCount) || varies(query->limitOffset))
		weir_rewrite_limit(query);
}
