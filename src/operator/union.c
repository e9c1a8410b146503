/*
 * union.c
 *		Passes on the rows of any number of inputs.
 *
 * The pipeline gives every operator the least watermark of its inputs, so there
 * is nothing else to do.  A plan's inputs are unions of nothing.
 */
#include "postgres.h"

#include "operator/operator.h"

static void
union_init(WeirOp *op)
{
}

static void
union_push(WeirOp *op, int input, const Batch *batch)
{
	weir_emit_batch(op, batch);
}

static void
union_explain(const WeirOp *op, OperatorInfo *info)
{
	info->label = op->node->kind == NODE_INPUT ? "input" : "union";
	info->vectorized = op->vectorize;
}

const OperatorMethods weir_union_methods = {
	.name = "input",
	.layout = 1,
	.size = sizeof(WeirOp),
	.init = union_init,
	.push = union_push,
	.explain = union_explain,
};
