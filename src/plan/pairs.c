/*
 * pairs.c
 *		Finds the joins that compare each row with all those of a followed table.
 *
 * A join stores its inputs by their equal keys.  "ON fence.area @> position" has
 * none, and the table's GiST index is of no use to it, since the table may be
 * ahead of the view.  A lookup would use that index, so its author is told.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "plan/pairs.h"

static const PlanNode *
below_maps(const PlanNode *node)
{
	while (node->kind == NODE_MAP || node->kind == NODE_GATE || node->kind == NODE_EXPIRE ||
		   node->kind == NODE_CLOCK)
		node = node->inputs[0];
	return node;
}

/* A total, a top-N or a list of values: as many rows as the query says, however large its input. */
static bool
has_few_rows(const PlanNode *node)
{
	return node->kind == NODE_ONCE ||
		   (node->kind == NODE_AGGREGATE && ((const AggregateNode *) node)->nkeys == 0) ||
		   (node->kind == NODE_RANK && ((const RankNode *) node)->npartition == 0 &&
			!((const RankNode *) node)->complement);
}

static Oid
table_of(const ViewPlan *plan, const PlanNode *node)
{
	const PlanInput *input =
		node->kind == NODE_INPUT ? &plan->inputs[((const InputNode *) node)->input] : NULL;

	return input != NULL && input->kind == INPUT_TABLE ? input->relid : InvalidOid;
}

/* An inner join may leave its condition to a filter above it. */
static bool
is_filtered(const ViewPlan *plan, const PlanNode *node)
{
	for (int id = node->id + 1; id < plan->nnodes; id++)
	{
		const MapNode *map = (const MapNode *) plan->nodes[id];

		if (map->node.kind == NODE_MAP && map->node.inputs[0] == node && map->filters != NIL)
			return true;
	}
	return false;
}

Oid
weir_plan_paired_table(const ViewPlan *plan, const PlanNode *node)
{
	const JoinNode *join = (const JoinNode *) node;
	const PlanNode *left;
	const PlanNode *right;

	/* Without a condition all pairs are wanted.  A band in time meets only the rows within it. */
	if (node->kind != NODE_JOIN || join->nkeys > 0 ||
		(join->condition == NULL && join->nbounds == 0 && !is_filtered(plan, node)) ||
		(join->sides[0].retire.floor != NULL && join->sides[1].retire.floor != NULL))
		return InvalidOid;
	left = below_maps(node->inputs[0]);
	right = below_maps(node->inputs[1]);
	if (has_few_rows(left) || has_few_rows(right))
		return InvalidOid;
	return OidIsValid(table_of(plan, right)) ? table_of(plan, right) : table_of(plan, left);
}

const char *
weir_plan_pairs_hint(const ViewDefinition *view, const ViewPlan *plan, Oid table)
{
	const char *key = "Add an equality to the condition, such as a region or a grid cell";
	bool has_events = false;

	for (int i = 0; i < plan->ninputs; i++)
		has_events |= plan->inputs[i].kind != INPUT_TABLE;
	if (!has_events || !list_member_oid(view->options.follow, table))
		return psprintf("%s.", key);
	return psprintf("%s. Or leave \"%s\" out of option \"follow\": it is then looked up through "
					"its indexes, and a change to it counts for later rows only.",
					key, get_rel_name(table));
}

void
weir_plan_remark_on_pairs(const Planner *planner)
{
	const ViewPlan *plan = planner->plan;
	List *told = NIL;

	for (int id = 0; id < plan->nnodes; id++)
	{
		Oid table = weir_plan_paired_table(plan, plan->nodes[id]);

		if (!OidIsValid(table) || list_member_oid(told, table))
			continue;
		told = lappend_oid(told, table);
		weir_plan_remark(
			planner, NOTICE,
			psprintf("continuous view \"%s\" compares every pair of rows in its join with \"%s\"",
					 get_rel_name(planner->view->relid), get_rel_name(table)),
			"The join has no equal key, and uses no index of a table that is followed.",
			weir_plan_pairs_hint(planner->view, plan, table));
	}
}
