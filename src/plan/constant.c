/*
 * constant.c
 *		Plans rows that need no event: VALUES, functions, a SELECT without FROM.
 *
 * They are looked up from one row, which comes when the view begins.  A table that
 * was read in that way would stay as it was on that day.  So the planner notes such
 * tables, and plans the view again with them followed.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "plan/planner.h"

Rows
weir_plan_one_row(void)
{
	PlanNode *node = weir_plan_node(NODE_ONCE, sizeof(PlanNode), NIL, 0);

	node->single_row = true;
	return (Rows){node, NIL, false};
}

static bool
is_constant(const PlanNode *node)
{
	check_stack_depth();
	if (node->kind != NODE_MAP && node->kind != NODE_UNION && node->kind != NODE_WORK)
		return node->kind == NODE_ONCE;
	for (int i = 0; i < node->ninputs; i++)
		if (!is_constant(node->inputs[i]))
			return false;
	return true;
}

static bool
note_reads(Node *node, Planner *planner)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
			!weir_plan_entry_is_streaming(planner, entry))
			planner->to_follow = list_append_unique_oid(planner->to_follow, entry->relid);
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, note_reads, planner, QTW_EXAMINE_RTES_BEFORE);
	planner->plan->reads_once |= weir_plan_call_may_differ(node);
	return expression_tree_walker(node, note_reads, planner);
}

/* Call for the query or the expressions of each map. */
void
weir_plan_note_reads(Planner *planner, const PlanNode *input, Node *work)
{
	if (is_constant(input))
		note_reads(work, planner);
}

void
weir_plan_report_constants(const ViewPlan *plan, Oid view)
{
	ListCell *cell;

	foreach(cell, plan->followed)
		ereport(NOTICE,
				errmsg("continuous view \"%s\" follows table \"%s\"", get_rel_name(view),
					   get_rel_name(lfirst_oid(cell))),
				errdetail("Its rows count without any event, so they cannot be looked up for one."),
				errhint("Name it in option \"follow\" to say so."));
	if (plan->reads_once)
		ereport(NOTICE,
				errmsg("some rows of continuous view \"%s\" are computed only once",
					   get_rel_name(view)),
				errdetail("They need no event, and call a function that is not immutable."),
				errhint("Keep those rows in a table, and name that in option \"follow\". For "
						"current_date and its like, use the option clock = 'live'."));
}
