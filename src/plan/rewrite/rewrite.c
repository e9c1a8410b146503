/*
 * rewrite.c
 *		Lists the rules of the logical stage, and applies them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "plan/rewrite/rewrite.h"

typedef void (*Rule)(Planner *planner, Query *query);

typedef struct Pass
{
	Planner *planner;
	Rule rule;
} Pass;

static const Rule rules[] = {
	weir_rewrite_unread,
	weir_rewrite_arrays,
	weir_rewrite_guards,

	/* This one asks whether a query has an ORDER BY, which the next would give it. */
	weir_rewrite_recursion_limit,
	weir_rewrite_sorted,
	weir_rewrite_or,
	weir_rewrite_merge,
	weir_rewrite_bridges,

	/* This one copies subqueries, so those before it have less to do. */
	weir_rewrite_quantifiers,

	/* The query loses its ORDER BY, so these follow all that read it. */
	weir_rewrite_parameters,
	weir_rewrite_varying_limit,
};

static bool
apply_to_levels(Node *node, Pass *pass)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, apply_to_levels, pass);
	if (!weir_plan_is_streaming(pass->planner, node))
		return false;
	CHECK_FOR_INTERRUPTS();
	query_tree_walker((Query *) node, apply_to_levels, pass, QTW_IGNORE_JOINALIASES);
	pass->rule(pass->planner, (Query *) node);
	weir_plan_check_size((Query *) node);
	return false;
}

void
weir_rewrite_query(Planner *planner, Query *query)
{
	for (Size i = 0; i < lengthof(rules); i++)
		apply_to_levels((Node *) query, &(Pass){planner, rules[i]});
}
