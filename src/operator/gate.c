/*
 * gate.c
 *		Rejects the rows that are too late, and passes on the rest.
 *
 * For plans in which no stateful operator enforces keep or correct_for.
 */
#include "postgres.h"

#include "operator/timers.h"

typedef struct GateOp
{
	WeirOp op;
	Timers *timers;
} GateOp;

static void
gate_init(WeirOp *op)
{
	((GateOp *) op)->timers = weir_timers_create(
		op, NULL, op->node->desc, &((const GateNode *) op->node)->deadline, NULL, NULL);
}

static void
gate_push(WeirOp *op, int input, const Batch *batch)
{
	weir_emit_batch(op, weir_timers_admit(((GateOp *) op)->timers, batch));
}

static void
gate_explain(const WeirOp *op, OperatorInfo *info)
{
	info->label = "reject late events";
	info->vectorized = op->vectorize;
}

const OperatorMethods weir_gate_methods = {
	.name = "gate",
	.size = sizeof(GateOp),
	.init = gate_init,
	.push = gate_push,
	.explain = gate_explain,
};
