/*
 * promises.c
 *		Assertions of what node.h and batch.h promise.
 *
 * Operators rely on these without looking, so a planner rule or an operator that breaks
 * one would otherwise show as a wrong row somewhere downstream.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "compat.h"
#include "operator/promises.h"

#ifdef USE_ASSERT_CHECKING

static bool
is_column(const PlanNode *node, int column)
{
	return column >= 0 && column < node->desc->natts;
}

static Oid
column_type(const PlanNode *node, int column)
{
	Assert(is_column(node, column));
	return getBaseType(TupleDescAttr(node->desc, column)->atttypid);
}

static bool
is_among(int column, const int *columns, int count)
{
	for (int i = 0; i < count; i++)
		if (columns[i] == column)
			return true;
	return false;
}

/* A column that nothing reads is NULL in every row, and so would never be due. */
static void
assert_deadline(const Deadline *deadline, const PlanNode *input)
{
	if (deadline == NULL || !weir_deadline_comes(deadline))
		return;
	Assert(deadline->grace >= 0);
	Assert(weir_time_has_scale(column_type(input, deadline->column)));
	Assert(bms_is_member(deadline->column, input->read));
	Assert(deadline->timeline == -1 || bms_is_member(deadline->timeline, input->read));
}

static void
assert_grouping(const AggregateNode *grouping)
{
	const PlanNode *node = &grouping->node;
	const Deadline *deadline = &grouping->deadline;
	bool has_bounds = node->kind != NODE_AGGREGATE;

	Assert(node->desc->natts == grouping->nkeys + (has_bounds ? 2 : 0) + grouping->ncalls);
	Assert(has_bounds ? deadline->column == grouping->nkeys : deadline->column < grouping->nkeys);
	Assert(deadline->floor == NULL || deadline->timeline < grouping->nkeys);
	Assert(!has_bounds || grouping->size > 0);
	Assert(!grouping->always_one_row || grouping->nkeys == 0);
	Assert(!grouping->fill || (deadline->floor != NULL && node->kind != NODE_SESSION));
	Assert(!grouping->final ||
		   (deadline->floor != NULL && deadline->grace == 0 && !node->updating));
}

static void
assert_join(const JoinNode *join)
{
	PlanNode *const *inputs = join->node.inputs;

	Assert(join->node.desc->natts ==
		   inputs[0]->desc->natts + inputs[1]->desc->natts + (join->marks ? 1 : 0));
	Assert(!join->marks || join->type == JOIN_ANTI);
	Assert(join->nsame <= join->nkeys);

	/* Each side looks its own encoded key up among those of the other. */
	for (int i = 0; i < join->nkeys; i++)
	{
		Form_pg_attribute left = TupleDescAttr(inputs[0]->desc, join->sides[0].keys[i]);
		Form_pg_attribute right = TupleDescAttr(inputs[1]->desc, join->sides[1].keys[i]);

		Assert(getBaseType(left->atttypid) == getBaseType(right->atttypid));
		Assert(left->attcollation == right->attcollation);
	}
	for (int side = 0; side < 2; side++)
	{
		assert_deadline(&join->sides[side].admit, inputs[side]);
		assert_deadline(&join->sides[side].retire, inputs[side]);
		for (int i = 0; i < join->nbounds; i++)
			Assert(weir_time_is_type(column_type(inputs[side], join->bounds[i].columns[side])));
	}

	if (join->node.kind == NODE_JOIN)
	{
		/* A late row would miss its matches among the rows that have retired. */
		Assert(join->sides[0].retire.floor == NULL || join->sides[1].admit.floor != NULL);
		Assert(join->sides[1].retire.floor == NULL || join->sides[0].admit.floor != NULL);
		return;
	}
	Assert(join->type == JOIN_INNER || join->type == JOIN_LEFT);
	Assert(join->nbounds > 0 && join->condition == NULL);
	Assert(join->node.kind != NODE_ASOF ||
		   (join->bounds[0].lesser == 1 && join->sides[0].retire.floor != NULL));
}

static void
assert_rank(const RankNode *rank)
{
	Assert(rank->deadline.floor == NULL ||
		   is_among(rank->deadline.column, rank->partition, rank->npartition));
	Assert(!rank->final || (rank->deadline.floor != NULL && !rank->node.updating));
}

static void
assert_over(const OverNode *over)
{
	if (over->in_order)
		Assert(!over->node.inputs[0]->updating && over->deadline.grace == 0 &&
			   over->deadline.column == over->sort[0].column);
	else
		Assert(over->deadline.floor == NULL ||
			   is_among(over->deadline.column, over->partition, over->npartition));
}

void
weir_assert_node(const PlanNode *node)
{
	for (int i = 0; i < node->ninputs; i++)
		Assert(node->inputs[i]->id < node->id);
	if (node->ninputs > 0)
		assert_deadline(weir_node_deadline(node), node->inputs[0]);

	if (weir_node_is_grouping(node))
		assert_grouping((const AggregateNode *) node);
	else if (weir_node_is_join(node))
		assert_join((const JoinNode *) node);
	else if (node->kind == NODE_RANK)
		assert_rank((const RankNode *) node);
	else if (node->kind == NODE_OVER)
		assert_over((const OverNode *) node);
	else if (node->kind == NODE_GATE)
		assert_deadline(&((const GateNode *) node)->deadline, node->inputs[0]);
	else if (node->kind == NODE_ORDER)
	{
		const Deadline *deadline = &((const OrderNode *) node)->deadline;

		Assert(deadline->floor != NULL && deadline->grace == 0 && !node->updating);
		assert_deadline(deadline, node->inputs[0]);
	}
}

static void
assert_column(const Column *column, Form_pg_attribute attribute, int nrows)
{
	for (int row = 0; row < nrows; row++)
	{
		if (weir_column_isnull(column, row))
			Assert(column->values[row] == 0);
		else if (attribute->attlen == -1)
		{
			Pointer value = DatumGetPointer(column->values[row]);

			Assert(!VARATT_IS_EXTERNAL(value) && !VARATT_IS_COMPRESSED(value));
		}
		Assert(column->codes == NULL || column->codes[row] < column->ncodes);
	}
}

void
weir_assert_output(const PlanNode *node, const Batch *batch)
{
	Assert(batch->nrows > 0 && batch->nrows <= WEIR_BATCH_ROWS);
	Assert(batch->desc->natts == node->desc->natts);
	for (int row = 0; row < batch->nrows; row++)
		Assert(weir_batch_weight(batch, row) == 1 ||
			   (weir_batch_weight(batch, row) == -1 && node->updating));
	for (int i = 0; i < node->desc->natts; i++)
		assert_column(&batch->columns[i], TupleDescAttr(node->desc, i), batch->nrows);
}

#endif
