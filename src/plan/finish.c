/*
 * finish.c
 *		Numbers a plan's nodes, each after its inputs, and runs the passes over the whole.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "plan/planner.h"

static PlanNode *
past_open_gates(PlanNode *node)
{
	while (node->kind == NODE_GATE && !weir_deadline_comes(&((GateNode *) node)->deadline))
		node = node->inputs[0];
	return node;
}

static void
number_nodes(PlanNode *node, List **nodes)
{
	check_stack_depth();
	if (node->id >= 0)
		return;
	for (int i = 0; i < node->ninputs; i++)
	{
		node->inputs[i] = past_open_gates(node->inputs[i]);
		number_nodes(node->inputs[i], nodes);
	}
	node->id = list_length(*nodes);
	*nodes = lappend(*nodes, node);
	if (node->id >= WEIR_MAX_NODES)
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("query of a continuous view needs more than %d operators", WEIR_MAX_NODES),
				errhint("Split it into views that read each other."));
}

void
weir_plan_finish(Planner *planner, ViewPlan *plan, PlanNode *root)
{
	List *nodes = NIL;
	ListCell *cell;

	foreach(cell, planner->inputs)
		number_nodes(&((PlannedInput *) lfirst(cell))->node->node, &nodes);
	number_nodes(root, &nodes);
	plan->nnodes = list_length(nodes);
	plan->nodes = palloc(plan->nnodes * sizeof(PlanNode *));
	for (int i = 0; i < plan->nnodes; i++)
		plan->nodes[i] = list_nth(nodes, i);

	weir_plan_empty_unread(planner, plan);
	weir_plan_confine_timelines(plan);
	weir_plan_narrow_inputs(planner, plan);
}
