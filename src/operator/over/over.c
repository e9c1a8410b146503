/*
 * over.c
 *		The operator for window functions.
 *
 * Rows that arrive in the window's order are handled by in_order.c, which keeps
 * only what their frames need.  Anything else goes to recompute.c, which keeps
 * whole partitions.
 */
#include "postgres.h"

#include "operator/over/strategy.h"

static void
over_init(WeirOp *op)
{
	OverOp *over = (OverOp *) op;
	const OverNode *node = (const OverNode *) op->node;

	over->key = weir_row_format(op->node->inputs[0]->desc, node->npartition, node->partition);
	if (node->in_order)
		over->in_order = weir_in_order_create(over);
	else
		over->recompute = weir_recompute_create(over);
}

static void
over_push(WeirOp *op, int input, const Batch *batch)
{
	OverOp *over = (OverOp *) op;

	if (over->in_order != NULL)
		weir_in_order_push(over->in_order, batch);
	else
		weir_recompute_push(over->recompute, batch);
}

static void
over_drain(WeirOp *op)
{
	OverOp *over = (OverOp *) op;

	if (over->in_order != NULL)
		weir_in_order_drain(over->in_order);
	else
		weir_recompute_drain(over->recompute);
}

static void
over_explain(const WeirOp *op, OperatorInfo *info)
{
	const OverOp *over = (const OverOp *) op;

	if (over->in_order != NULL)
		weir_in_order_explain(over->in_order, info);
	else
		weir_recompute_explain(over->recompute, info);
}

/* Rows that come in order have timers whatever the view's options. */
static void
over_revise(WeirOp *op)
{
	OverOp *over = (OverOp *) op;

	if (over->recompute != NULL)
		weir_recompute_revise(over->recompute);
}

static void
over_recall(WeirOp *op, int input, Refill *refill)
{
	weir_recompute_recall(((OverOp *) op)->recompute, refill);
}

const OperatorMethods weir_over_methods = {
	.name = "over",
	.layout = 1,
	.size = sizeof(OverOp),
	.init = over_init,
	.push = over_push,
	.drain = over_drain,
	.explain = over_explain,
	.revise = over_revise,
	.recall = over_recall,
};
