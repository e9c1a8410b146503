/*
 * direct_arguments.c
 *		Takes subqueries out of the direct arguments of ordered-set aggregates.
 *
 *		SELECT percentile_cont((SELECT p FROM settings)) WITHIN GROUP (ORDER BY v) FROM t
 *		SELECT q.* FROM (SELECT (SELECT p FROM settings) AS p) d,
 *			LATERAL (SELECT percentile_cont(d.p) WITHIN GROUP (ORDER BY v) FROM t) q
 *
 * The operator evaluates such an argument from the keys of a group, and unnesting
 * makes d.p one of them.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "plan/rewrite/rewrite.h"

/* The query that gives the arguments is entry 2 of the outer one. */
#define ARGUMENTS_RTI 2

typedef struct Extraction
{
	Query *arguments;
	bool direct; /* the walk is within a direct argument */
} Extraction;

static Node *
extract(Node *node, Extraction *extraction)
{
	if (node != NULL && IsA(node, Aggref))
	{
		Aggref *call = copyObject((Aggref *) node);

		call->aggdirectargs = (List *) extract((Node *) call->aggdirectargs,
											   &(Extraction){extraction->arguments, true});
		return (Node *) call;
	}
	if (node != NULL && IsA(node, SubLink) && extraction->direct &&
		weir_plan_vars(node, NULL, NULL) == NIL)
	{
		Var *argument = makeVarFromTargetEntry(
			ARGUMENTS_RTI, weir_query_column(extraction->arguments, (Expr *) node));

		argument->varlevelsup = 1;
		return (Node *) argument;
	}
	return expression_tree_mutator(node, extract, extraction);
}

static bool
has_other_subquery(Node *node, List *keys)
{
	return node != NULL && !list_member(keys, node) &&
		   (IsA(node, SubLink) || expression_tree_walker(node, has_other_subquery, keys));
}

/* A subquery that is a key of GROUP BY already needs no help. */
static bool
has_direct_subquery(Node *node, List *keys)
{
	if (node != NULL && IsA(node, Aggref))
		return has_other_subquery((Node *) ((Aggref *) node)->aggdirectargs, keys);
	return expression_tree_walker(node, has_direct_subquery, keys);
}

void
weir_rewrite_direct_arguments(Planner *planner, Query *query)
{
	Extraction extraction = {weir_query_without_from()};
	Query *grouped;

	if (!has_direct_subquery((Node *) list_make2(query->targetList, query->havingQual),
							 get_sortgrouplist_exprs(query->groupClause, query->targetList)))
		return;
	grouped = weir_query_nest(query);
	query_tree_mutator(grouped, extract, &extraction, WEIR_MUTATE_LEVEL);
	linitial_node(RangeTblEntry, query->rtable)->lateral = true;

	/* What the arguments have of queries further out is already as far away as from here. */
	IncrementVarSublevelsUp((Node *) extraction.arguments, -1, 1);
	extraction.arguments->hasSubLinks = true;
	weir_query_join(query, extraction.arguments);
}
