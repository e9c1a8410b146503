/*
 * unread.c
 *		Stops a plan's nodes from computing what nobody reads.
 *
 * An unread column is not removed, which would renumber the others, but made
 * NULL where it is computed.  So "SELECT a FROM (SELECT a, slow(b) FROM s) q"
 * keeps a second column in the subquery's map, and never calls slow().
 *
 * Only inputs lose their unread columns outright: a relation may gain and lose
 * such columns while the plan must stay the same.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "nodes/nodeFuncs.h"

#include "plan/planner.h"

static void
read_column(Bitmapset **read, int column)
{
	if (column >= 0)
		*read = bms_add_member(*read, column);
}

static void
read_columns(Bitmapset **read, const int *columns, int count)
{
	for (int i = 0; i < count; i++)
		read_column(read, columns[i]);
}

static void
read_sort(Bitmapset **read, const SortColumn *sort, int count)
{
	for (int i = 0; i < count; i++)
		read_column(read, sort[i].column);
}

static void
read_deadline(Bitmapset **read, const Deadline *deadline)
{
	if (deadline->floor == NULL)
		return;
	read_column(read, deadline->column);
	read_column(read, deadline->timeline);
}

static void
read_vars(Bitmapset **read, void *node, int varno)
{
	ListCell *cell;

	foreach(cell, weir_plan_vars(node, bms_make_singleton(varno), NULL))
		read_column(read, lfirst_node(Var, cell)->varattno - 1);
}

static void
trim_map(const Planner *planner, MapNode *map, Bitmapset *wanted, Bitmapset **read)
{
	const PlanNode *input = map->node.inputs[0];
	ListCell *cell;

	foreach(cell, map->outputs)
		if (!bms_is_member(foreach_current_index(cell), wanted))
			lfirst(cell) = weir_plan_null_like(lfirst(cell));
	read_vars(read, list_make2(map->filters, map->outputs), 1);

	if (map->query)
	{
		for (int i = input->desc->natts; i < map->node.desc->natts; i++)
		{
			TargetEntry *target = list_nth(map->query->targetList, i - input->desc->natts);

			if (!bms_is_member(i, wanted) && !expression_returns_set((Node *) target->expr))
				target->expr = weir_plan_null_like((Node *) target->expr);
		}
		*read = bms_add_members(*read, wanted);
		read_vars(read, map->query,
				  castNode(Var, llast_node(TargetEntry, map->query->targetList)->expr)->varno);
	}

	weir_plan_decide_memory(planner, map);
	read_deadline(read, &map->settled);
}

static void
read_for_join(const JoinNode *join, Bitmapset *wanted, Bitmapset **read[2])
{
	int nleft = join->node.inputs[0]->desc->natts;
	int column = -1;

	wanted = bms_copy(wanted);
	if (join->marks)
		wanted = bms_del_member(wanted, join->node.desc->natts - 1);
	read_vars(&wanted, join->condition, 1);
	while ((column = bms_next_member(wanted, column)) >= 0)
		read_column(read[column < nleft ? 0 : 1], column < nleft ? column : column - nleft);
	for (int side = 0; side < 2; side++)
	{
		read_columns(read[side], join->sides[side].keys, join->nkeys);
		for (int i = 0; i < join->nbounds; i++)
			read_column(read[side], join->bounds[i].columns[side]);
	}
	read_sort(read[1], join->ties, join->nties);
}

/* For the nodes whose first columns are those of their one input. */
static void
read_for_wrapper(PlanNode *node, Bitmapset *wanted, Bitmapset **read)
{
	const OrderNode *order = (const OrderNode *) node;
	const OverNode *over = (const OverNode *) node;
	const DedupNode *dedup = (const DedupNode *) node;
	RankNode *rank = (RankNode *) node;

	*read = bms_add_members(*read, wanted);
	switch (node->kind)
	{
		case NODE_GATE:
			read_deadline(read, &((const GateNode *) node)->deadline);
			break;
		case NODE_EXPIRE:
			read_column(read, ((const ExpireNode *) node)->column);
			break;
		case NODE_CLOCK:
			read_vars(read, ((const ClockNode *) node)->outputs, 1);
			break;
		case NODE_ORDER:
			read_deadline(read, &order->deadline);
			read_sort(read, order->ties, order->nties);
			break;
		case NODE_DEDUP:
			read_columns(read, dedup->keys, dedup->nkeys);
			read_sort(read, dedup->sort, dedup->nsort);
			read_deadline(read, &dedup->deadline);
			break;
		case NODE_RANK:
			read_columns(read, rank->partition, rank->npartition);
			read_sort(read, rank->sort, rank->nsort);
			rank->numbered = !rank->complement && bms_is_member(node->desc->natts - 1, wanted);
			break;
		case NODE_OVER:
			read_columns(read, over->partition, over->npartition);
			read_sort(read, over->sort, over->nsort);
			read_vars(read, over->functions, 1);
			break;
		default:
			break;
	}
}

/* Given what is read of a node, adds what that reads of its inputs. */
static void
trim_node(const Planner *planner, PlanNode *node, Bitmapset **read)
{
	Bitmapset *wanted = read[node->id];
	Bitmapset **first;

	if (node->ninputs == 0)
		return;
	first = &read[node->inputs[0]->id];
	switch (node->kind)
	{
		case NODE_MAP:
			trim_map(planner, (MapNode *) node, wanted, first);
			break;
		case NODE_AGGREGATE:
		case NODE_HOP:
		case NODE_SESSION:
		case NODE_SETOP:
			*first = bms_add_range(*first, 0, node->inputs[0]->desc->natts - 1);
			break;
		case NODE_WORK:
		case NODE_RECURSION:
			for (int i = 0; i < node->ninputs; i++)
				read[node->inputs[i]->id] =
					bms_add_range(read[node->inputs[i]->id], 0, node->inputs[i]->desc->natts - 1);
			break;
		case NODE_JOIN:
		case NODE_ASOF:
		case NODE_NEIGHBOUR:
			read_for_join((JoinNode *) node, wanted,
						  (Bitmapset * *[]){first, &read[node->inputs[1]->id]});
			break;
		default:
			for (int i = 0; i < node->ninputs; i++)
				read_for_wrapper(node, wanted, &read[node->inputs[i]->id]);
	}
}

static Node *
renumber_vars(Node *node, int *places)
{
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, renumber_vars, places);
	var = copyObject((Var *) node);
	var->varattno = (AttrNumber) (places[var->varattno - 1] + 1);
	return (Node *) var;
}

/* Leaves an input only the columns that are read.  Its readers are all maps of expressions. */
static void
narrow_input(ViewPlan *plan, PlannedInput *source)
{
	PlanNode *node = &source->node->node;
	PlanNode whole = *node;
	const Bitmapset *read = node->read;
	int *places = palloc(whole.desc->natts * sizeof(int));
	int count = 0;
	int column = -1;

	node->desc = source->input.desc = CreateTemplateTupleDesc(bms_num_members(read));
	node->traits = palloc(node->desc->natts * sizeof(ColumnTraits));
	source->input.columns = palloc(node->desc->natts * sizeof(AttrNumber));
	while ((column = bms_next_member(read, column)) >= 0)
	{
		weir_plan_copy_column(node, count, &whole, column);
		source->input.columns[count] =
			source->input.kind == INPUT_TABLE && column == whole.desc->natts - 1
				? TableOidAttributeNumber
				: (AttrNumber) (column + 1);
		places[column] = count++;
	}
	plan->inputs[source->node->input] = source->input;

	for (int i = 0; i < plan->nnodes; i++)
	{
		MapNode *map = (MapNode *) plan->nodes[i];

		if (map->node.ninputs == 0 || map->node.inputs[0] != node)
			continue;
		Assert(map->node.kind == NODE_MAP && map->query == NULL);
		map->filters = (List *) renumber_vars((Node *) map->filters, places);
		map->outputs = (List *) renumber_vars((Node *) map->outputs, places);
		if (map->settled.floor)
			map->settled.column = places[map->settled.column];
	}
}

void
weir_plan_empty_unread(const Planner *planner, ViewPlan *plan)
{
	PlanNode *root = plan->nodes[plan->nnodes - 1];
	Bitmapset **read = palloc0(plan->nnodes * sizeof(Bitmapset *));

	for (int i = 0; i < root->desc->natts; i++)
	{
		root->traits[i].identity &= root->updating || i < plan->nresult;
		if (i < plan->nresult || root->traits[i].identity)
			read_column(&read[root->id], i);
	}
	read_deadline(&read[root->id], &plan->settled);
	read_deadline(&read[root->id], &plan->expired);

	/* Readers have the higher numbers, so all of a node's have had their say before its turn. */
	for (int i = plan->nnodes - 1; i >= 0; i--)
		trim_node(planner, plan->nodes[i], read);
	for (int i = 0; i < plan->nnodes; i++)
		plan->nodes[i]->read = read[i];
}

void
weir_plan_narrow_inputs(const Planner *planner, ViewPlan *plan)
{
	ListCell *cell;

	plan->ninputs = list_length(planner->inputs);
	plan->inputs = palloc(plan->ninputs * sizeof(PlanInput));
	foreach(cell, planner->inputs)
	{
		PlannedInput *source = lfirst(cell);

		narrow_input(plan, source);
		plan->relations = list_append_unique_oid(plan->relations, source->input.relid);
	}
}
