/*
 * arrays.c
 *		Turns ARRAY(subquery) into an aggregate.
 *
 *		ARRAY(SELECT x FROM t ORDER BY y)
 *		coalesce((SELECT array_agg(x ORDER BY y) FROM (SELECT x, y FROM t) q), '{}')
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/rewrite/rewrite.h"

static Expr *
as_aggregate(const SubLink *link)
{
	Oid type = exprType((const Node *) link);
	Query *query = copyObject(castNode(Query, link->subselect));
	Query *subquery = weir_query_nest(query);
	TargetEntry *target = linitial(query->targetList);

	/* Arrays are gathered into one of the same type, with a further dimension. */
	Oid function =
		exprType((Node *) target->expr) == type ? F_ARRAY_AGG_ANYARRAY : F_ARRAY_AGG_ANYNONARRAY;
	Aggref *call = weir_expr_aggregate(function, type, list_make1(target->expr));

	call->aggorder = weir_query_pass_order(subquery, 1, &call->args);
	target->expr = (Expr *) call;
	query->hasAggs = true;
	return weir_expr_coalesce(
		weir_expr_subquery(query),
		(Expr *) makeConst(type, -1, call->aggcollid, -1,
						   PointerGetDatum(construct_empty_array(get_element_type(type))), false,
						   false));
}

static Node *
rewrite(Node *node, Planner *planner)
{
	const SubLink *link = (const SubLink *) node;

	if (node != NULL && IsA(node, SubLink) && link->subLinkType == ARRAY_SUBLINK &&
		weir_plan_is_streaming(planner, link->subselect))
		return (Node *) as_aggregate(link);
	return expression_tree_mutator(node, rewrite, planner);
}

void
weir_rewrite_arrays(Planner *planner, Query *query)
{
	query_tree_mutator(query, rewrite, planner, WEIR_MUTATE_LEVEL);
}
