/*
 * outputs.c
 *		Moves the select list of a correlated subquery into the query around it.
 *
 *		SELECT (SELECT sum(b.v) / count(*) - a.v FROM b WHERE b.k = a.k) FROM a
 *		SELECT q.sum / coalesce(q.count, 0) - a.v FROM a
 *		LEFT JOIN LATERAL (SELECT sum(b.v), count(*) FROM b WHERE b.k = a.k) q ON true
 *
 * That leaves less correlation inside.  It also gives each aggregate its value
 * over no rows, for the outer rows that will find no group, and it evaluates the
 * division only where the outer query wants it: not in a CASE's other branch.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "functions/extreme.h"
#include "functions/one_row.h"
#include "plan/rewrite/unnest.h"

typedef struct Lift
{
	Query *query;
	Index rti;
	List *keys;	   /* of GROUP BY, which are columns as a whole */
	bool or_empty; /* the query may have no row for an aggregate's value */
	int depth;
} Lift;

static Expr *
as_column(Query *query, Index rti, Expr *expr)
{
	return (Expr *) makeVarFromTargetEntry((int) rti, weir_query_column(query, expr));
}

Expr *
weir_unnest_found(const Unnested *unnested)
{
	return weir_plan_not_null(
		as_column(unnested->query, unnested->rti, (Expr *) makeBoolConst(true, false)));
}

/* (SELECT call(NULL, ...) WHERE false), for PostgreSQL's executor. */
static Expr *
over_no_rows(const Aggref *original)
{
	Aggref *call = castNode(Aggref, copyObjectImpl(original));
	Query *query = weir_query_without_from();
	ListCell *cell;

	foreach(cell, call->args)
		lfirst_node(TargetEntry, cell)->expr =
			weir_plan_null_like((Node *) lfirst_node(TargetEntry, cell)->expr);
	call->aggfilter = NULL;
	query->hasAggs = true;
	query->jointree->quals = makeBoolConst(false, false);
	weir_query_append(query, (Expr *) call);
	return weir_expr_subquery(query);
}

static Expr *
aggregate_or_empty(const Lift *lift, Aggref *call)
{
	Expr *column = as_column(lift->query, lift->rti, (Expr *) call);
	Oid function = call->aggfnoid;

	if (function == F_COUNT_ || function == F_COUNT_ANY || function == F_REGR_COUNT)
		return weir_expr_coalesce(column, weir_expr_int8(0));
	if ((function < FirstGenbkiObjectId && call->aggkind != AGGKIND_HYPOTHETICAL) ||
		weir_extreme_kind(function) != EXTREME_NONE)
		return column;
	return weir_expr_when(weir_unnest_found(&(Unnested){lift->query, lift->rti}), column,
						  over_no_rows(call));
}

static Node *
lift_node(Node *node, Lift *lift)
{
	int level;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Lift within = *lift;

		within.depth++;
		return (Node *) query_tree_mutator((Query *) node, lift_node, &within, 0);
	}
	level = lift->depth == 0 && list_member(lift->keys, node) ? 0 : weir_query_level_of(node);
	if (level < lift->depth)
		return expression_tree_mutator(node, lift_node, lift);

	node = copyObject(node);
	if (level > lift->depth)
	{
		IncrementVarSublevelsUp(node, -1, level);
		return node;
	}
	IncrementVarSublevelsUp(node, -level, level);
	if (IsA(node, Aggref) && lift->or_empty)
		node = (Node *) aggregate_or_empty(lift, (Aggref *) node);
	else
		node = (Node *) as_column(lift->query, lift->rti, (Expr *) node);
	IncrementVarSublevelsUp(node, level, 0);
	return node;
}

Node *
weir_unnest_lift(Query *query, Index rti, Node *expr)
{
	return lift_node(
		expr, &(Lift){query, rti, get_sortgrouplist_exprs(query->groupClause, query->targetList)});
}

/* Takes the given columns' expressions out of the query, and leaves NULLs in their places. */
static void
lift_columns(Unnested *unnested, const Bitmapset *columns)
{
	Query *query = unnested->query;
	Lift lift = {query, unnested->rti,
				 get_sortgrouplist_exprs(query->groupClause, query->targetList), unnested->total};
	int column = -1;

	while ((column = bms_next_member(columns, column)) >= 0)
	{
		TargetEntry *target = list_nth(query->targetList, column);

		lfirst(list_nth_cell(unnested->columns, column)) = target->expr;
		target->expr = weir_plan_null_like((Node *) target->expr);
	}

	/* Only now, or a column that is about to go might be found to hold an aggregate. */
	column = -1;
	while ((column = bms_next_member(columns, column)) >= 0)
	{
		ListCell *cell = list_nth_cell(unnested->columns, column);

		lfirst(cell) = lift_node(lfirst(cell), &lift);
	}
	if (unnested->total)
	{
		unnested->having = weir_plan_conjuncts(lift_node(query->havingQual, &lift));
		query->havingQual = NULL;
	}
}

/* Drops what does nothing to a total's one row.  Returns whether only HAVING is left. */
static bool
simplify_total(Query *query)
{
	if (query->groupingSets || query->hasWindowFuncs || query->hasTargetSRFs ||
		(weir_query_limits(query) && weir_query_plain_limit(query) < 1))
		return false;
	query->targetList =
		list_truncate(query->targetList, count_nonjunk_tlist_entries(query->targetList));
	query->sortClause = query->distinctClause = query->windowClause = NIL;
	query->limitCount = NULL;
	query->hasDistinctOn = false;
	query->hasAggs = true;
	return true;
}

static Bitmapset *
correlated_columns(const Query *query)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *target = lfirst(cell);
		Node *expr = (Node *) target->expr;

		if (!target->resjunk && target->ressortgroupref == 0 && weir_query_refers_up(expr, 1) &&
			!expression_returns_set(expr) && !contain_windowfuncs(expr))
			columns = bms_add_member(columns, foreach_current_index(cell));
	}
	return columns;
}

Unnested
weir_unnest_outputs(const Query *original, Index rti, bool correlated_too)
{
	Query *query = castNode(Query, copyObjectImpl(original));
	Unnested unnested = {query, rti, weir_query_columns(query, rti)};

	if (weir_query_is_total(query))
	{
		unnested.total = simplify_total(query);
		if (!unnested.total)
			weir_unnest_split_total(query);
	}
	if (unnested.total)
		lift_columns(&unnested, bms_add_range(NULL, 0, list_length(unnested.columns) - 1));
	else if (correlated_too && query->distinctClause == NIL)
		lift_columns(&unnested, correlated_columns(query));
	return unnested;
}

/*
 * The query's row, as a total that raises PostgreSQL's error if there are more:
 *
 *		SELECT weir.first(x, true) FROM (query) q HAVING one_row(count(*))
 */
Query *
weir_unnest_at_most_one_row(Query *original)
{
	Query *query = weir_query_wrap(original);
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *target = lfirst(cell);

		target->expr =
			(Expr *) weir_expr_aggregate(weir_first_aggregate(), exprType((Node *) target->expr),
										 list_make2(target->expr, makeBoolConst(true, false)));
	}
	query->hasAggs = true;
	query->havingQual = (Node *) makeFuncExpr(
		weir_one_row_function(), BOOLOID, list_make1(weir_expr_aggregate(F_COUNT_, INT8OID, NIL)),
		InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	return query;
}
