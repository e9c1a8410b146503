/*
 * finish.c
 *		Numbers a plan's nodes, and stops them from computing what nobody reads.
 *
 * An unread column is not removed, which would renumber the others, but made
 * NULL where it is computed.  Only inputs lose their unread columns outright:
 * a relation may gain and lose such columns while the plan must stay the same.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "plan/rewrite/query.h"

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

static bool
stays_the_same(List *exprs)
{
	return weir_plan_is_repeatable((Node *) exprs) && !weir_plan_is_replaceable((Node *) exprs);
}

/* Whether its rows could depend on the order in which PostgreSQL's plan reads its input. */
static bool
depends_on_order(const Query *query)
{
	return weir_query_groups(query) || weir_query_limits(query) || query->hasWindowFuncs ||
		   query->distinctClause || query->setOperations || query->cteList;
}

static bool
query_is_repeatable(const Query *query, bool with_subqueries)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY &&
			(!with_subqueries || depends_on_order(entry->subquery) ||
			 !query_is_repeatable(entry->subquery, true)))
			return false;

		/* That is a table, or a plain view, which could be replaced. */
		if (OidIsValid(entry->relid) ||
			!stays_the_same(list_make3(entry->functions, entry->tablefunc, entry->values_lists)))
			return false;
	}
	return stays_the_same(list_make2(query->targetList, query->jointree));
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
	map->remember |= !weir_plan_is_repeatable((Node *) list_make2(map->filters, map->outputs));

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
		map->remember = input->updating && !query_is_repeatable(map->query, false) &&
						!(query_is_repeatable(map->query, true) &&
						  weir_plan_rule_applies(planner, "repeatable subqueries"));
	}

	map->remember &= input->updating;
	if (!map->remember || map->settled.grace == WEIR_FOREVER)
		map->settled.floor = NULL;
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
narrow_input(ViewPlan *plan, PlannedInput *source, Bitmapset *read)
{
	PlanNode *node = &source->node->node;
	PlanNode whole = *node;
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
weir_plan_finish(Planner *planner, ViewPlan *plan, PlanNode *root)
{
	List *nodes = NIL;
	Bitmapset **read;
	ListCell *cell;

	foreach(cell, planner->inputs)
		number_nodes(&((PlannedInput *) lfirst(cell))->node->node, &nodes);
	number_nodes(root, &nodes);
	plan->nnodes = list_length(nodes);
	plan->nodes = palloc(plan->nnodes * sizeof(PlanNode *));
	for (int i = 0; i < plan->nnodes; i++)
		plan->nodes[i] = list_nth(nodes, i);

	read = palloc0(plan->nnodes * sizeof(Bitmapset *));
	for (int i = 0; i < root->desc->natts; i++)
	{
		root->traits[i].identity &= root->updating || i < plan->nresult;
		if (i < plan->nresult || root->traits[i].identity)
			read_column(&read[root->id], i);
	}
	read_deadline(&read[root->id], &plan->settled);
	read_deadline(&read[root->id], &plan->expired);
	for (int i = plan->nnodes - 1; i >= 0; i--)
		trim_node(planner, plan->nodes[i], read);
	weir_plan_confine_timelines(plan);

	plan->ninputs = list_length(planner->inputs);
	plan->inputs = palloc(plan->ninputs * sizeof(PlanInput));
	foreach(cell, planner->inputs)
	{
		PlannedInput *source = lfirst(cell);

		narrow_input(plan, source, read[source->node->node.id]);
		plan->relations = list_append_unique_oid(plan->relations, source->input.relid);
	}
	for (int i = 0; i < plan->nnodes; i++)
		plan->nodes[i]->read = read[i];
}
