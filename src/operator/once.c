/*
 * once.c
 *		Emits one row without columns, when the view begins.
 *
 * Rows that need no event, such as those of VALUES, are looked up from that row.
 */
#include "postgres.h"

#include "operator/operator.h"

typedef struct OnceOp
{
	WeirOp op;
	Space *emitted; /* has an entry once the row has been */
} OnceOp;

static void
once_init(WeirOp *op)
{
	((OnceOp *) op)->emitted = weir_store_space(op->store, op->node->id, "emitted", NULL);
}

static void
once_drain(WeirOp *op)
{
	Space *emitted = ((OnceOp *) op)->emitted;
	Slice nothing = WEIR_SLICE("", 0);

	if (weir_store_get(emitted, nothing).data != NULL)
		return;
	weir_store_put(emitted, nothing, nothing);
	weir_emit_batch(op, weir_batch_create(op->node->desc, 1));
}

static void
once_explain(const WeirOp *op, OperatorInfo *info)
{
	info->label = "one row, at the start";
	info->vectorized = op->vectorize;
}

const OperatorMethods weir_once_methods = {
	.name = "once",
	.layout = 1,
	.size = sizeof(OnceOp),
	.init = once_init,
	.drain = once_drain,
	.explain = once_explain,
};
