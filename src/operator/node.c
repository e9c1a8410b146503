/*
 * node.c
 *		What can be asked of a node of any kind.
 */
#include "postgres.h"

#include "operator/node.h"

bool
weir_node_is_grouping(const PlanNode *node)
{
	return node->kind == NODE_AGGREGATE || node->kind == NODE_HOP || node->kind == NODE_SESSION;
}

bool
weir_node_is_join(const PlanNode *node)
{
	return node->kind == NODE_JOIN || node->kind == NODE_ASOF || node->kind == NODE_NEIGHBOUR;
}

bool
weir_join_has_null(const JoinNode *join, int side, const Batch *batch, int row)
{
	for (int i = join->nsame; i < join->nkeys; i++)
		if (weir_column_isnull(&batch->columns[join->sides[side].keys[i]], row))
			return true;
	for (int i = 0; i < join->nbounds; i++)
		if (weir_column_isnull(&batch->columns[join->bounds[i].columns[side]], row))
			return true;
	return false;
}

bool
weir_node_applies_keep(const PlanNode *node)
{
	return node->kind == NODE_EXPIRE &&
		   ((const ExpireNode *) node)->clock_input == WEIR_OWN_WATERMARK;
}

bool
weir_node_has_state(const PlanNode *node)
{
	if (node->kind == NODE_MAP)
		return ((const MapNode *) node)->remember;
	return node->kind != NODE_GATE && node->kind != NODE_UNION && node->kind != NODE_SETOP;
}

Deadline *
weir_node_deadline(const PlanNode *node)
{
	switch (node->kind)
	{
		case NODE_MAP:
			return &((MapNode *) node)->settled;
		case NODE_AGGREGATE:
		case NODE_HOP:
		case NODE_SESSION:
			return &((AggregateNode *) node)->deadline;
		case NODE_RANK:
			return &((RankNode *) node)->deadline;
		case NODE_DEDUP:
			return &((DedupNode *) node)->deadline;
		case NODE_OVER:
			return &((OverNode *) node)->deadline;
		default:
			return NULL;
	}
}

/* The longer of a grace so far and a deadline's, where WEIR_FOREVER stands for none. */
static int64
longer_grace(int64 grace, const Deadline *deadline)
{
	if (deadline == NULL || !weir_deadline_comes(deadline))
		return grace;
	return grace == WEIR_FOREVER ? deadline->grace : Max(grace, deadline->grace);
}

int64
weir_node_grace(const PlanNode *node)
{
	int64 grace = longer_grace(WEIR_FOREVER, weir_node_deadline(node));

	for (int side = 0; weir_node_is_join(node) && side < 2; side++)
		grace = longer_grace(grace, &((const JoinNode *) node)->sides[side].retire);
	return grace;
}

int64
weir_plan_grace(const ViewPlan *plan)
{
	int64 grace = longer_grace(WEIR_FOREVER, &plan->settled);

	for (int id = 0; id < plan->nnodes; id++)
		if (plan->nodes[id]->kind == NODE_GATE)
			grace = longer_grace(grace, &((const GateNode *) plan->nodes[id])->deadline);
	return grace;
}

int64
weir_node_first_whole_window(const AggregateNode *grouping, const Progress *gone)
{
	const Floor *floor = grouping->deadline.floor;

	if (floor == NULL || weir_floor_reading(floor, gone) == WEIR_TIME_MIN)
		return WEIR_TIME_MIN;

	/* A session that starts less than a gap after a gone event may have had that one too. */
	return weir_time_add(weir_floor_at(weir_floor_prepare(floor), weir_floor_reading(floor, gone)),
						 grouping->node.kind == NODE_SESSION ? grouping->size : 1);
}

int
weir_plan_expiry_column(const ViewPlan *plan)
{
	if (weir_deadline_comes(&plan->expired))
		return plan->expired.column;
	if (weir_plan_root(plan)->updating && weir_deadline_comes(&plan->settled))
		return plan->settled.column;
	return -1;
}
