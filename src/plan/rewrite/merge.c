/*
 * merge.c
 *		Merges a subquery that is a cross product into its reader.
 *
 *		FROM (SELECT a.x, b.y FROM a, b) q, c WHERE c.x = q.x AND c.y = q.y
 *		FROM a, b, c WHERE c.x = a.x AND c.y = b.y
 *
 * Its items can then be joined by way of the reader's.  Other subqueries stay whole, so
 * that what they filter out never reaches a condition of the reader that might fail on it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "plan/optimize/optimize.h"
#include "plan/rewrite/rewrite.h"
#include "plan/shared.h"

static bool
only_joins(const Query *query)
{
	return !weir_query_groups(query) && !weir_query_limits(query) && !query->hasWindowFuncs &&
		   !query->hasTargetSRFs && query->distinctClause == NIL && query->cteList == NIL &&
		   !weir_plan_is_shared(query) && weir_plan_is_repeatable((Node *) query->targetList);
}

static bool
can_merge(Planner *planner, Query *query, int rti)
{
	const RangeTblEntry *entry = rt_fetch(rti, query->rtable);

	/* A key that became an expression might no longer be known for one. */
	if (query->groupingSets || (weir_query_groups(query) && query->hasSubLinks))
		return false;
	return entry->rtekind == RTE_SUBQUERY && !entry->lateral && !entry->security_barrier &&
		   only_joins(entry->subquery) &&
		   list_length(weir_optimize_islands(planner, entry->subquery)) > 1 &&
		   weir_plan_whole_row_var(&(Level){planner, query}, rti) == NULL;
}

/* Whether inner joins alone lead from an item of FROM to a subquery that can be merged. */
static bool
leads_to_merge(Planner *planner, Query *query, const Node *item)
{
	const JoinExpr *join = (const JoinExpr *) item;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
		return can_merge(planner, query, ((const RangeTblRef *) item)->rtindex);
	return join->jointype == JOIN_INNER && (leads_to_merge(planner, query, join->larg) ||
											leads_to_merge(planner, query, join->rarg));
}

static Node *
column_of(Var *var, replace_rte_variables_context *context)
{
	const Query *subquery = context->callback_arg;
	Node *expr;

	/* Only a join's list of its columns can still have the whole row, and nothing reads that. */
	if (var->varattno == 0)
		return (Node *) weir_plan_null_like((Node *) var);
	expr = (Node *) copyObject(get_tle_by_resno(subquery->targetList, var->varattno)->expr);
	IncrementVarSublevelsUp(expr, (int) var->varlevelsup, 0);
	return expr;
}

/* Returns the subquery's FROM and WHERE, as the query's. */
static FromExpr *
merge(Query *query, int rti)
{
	RangeTblEntry *entry = rt_fetch(rti, query->rtable);
	Query *subquery = copyObject(entry->subquery);

	entry->rtekind = RTE_RESULT;
	entry->subquery = NULL;
	entry->relid = InvalidOid;
	OffsetVarNodes((Node *) subquery, list_length(query->rtable), 0);
	IncrementVarSublevelsUp((Node *) subquery, -1, 1);
	*query = *(Query *) replace_rte_variables((Node *) query, rti, 0, column_of, subquery, NULL);
	weir_append_range_table(query, subquery);
	query->hasSubLinks |= subquery->hasSubLinks;
	query->hasRowSecurity |= subquery->hasRowSecurity;
	return subquery->jointree;
}

void
weir_rewrite_merge(Planner *planner, Query *query)
{
	for (int place = 0; place < list_length(query->jointree->fromlist);)
	{
		const Node *item = list_nth(query->jointree->fromlist, place);
		const JoinExpr *join = (const JoinExpr *) item;
		const FromExpr *parts;
		List *items;

		if (!leads_to_merge(planner, query, item) ||
			!weir_plan_rule_applies(planner, "merged products"))
		{
			place++;
			continue;
		}
		parts = IsA(item, JoinExpr) ? makeFromExpr(list_make2(join->larg, join->rarg), join->quals)
									: merge(query, ((const RangeTblRef *) item)->rtindex);
		items = query->jointree->fromlist;
		query->jointree->fromlist =
			list_concat(list_concat(list_truncate(list_copy(items), place), parts->fromlist),
						list_copy_tail(items, place + 1));
		query->jointree->quals = make_and_qual(parts->quals, query->jointree->quals);
	}
}
