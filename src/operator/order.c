/*
 * order.c
 *		The reorder buffer: rows wait for the watermark and leave in time order.
 *
 * Each waiting row is the payload of a timer.  A withdrawal cancels its row's
 * timer, so what leaves is final.
 */
#include "postgres.h"

#include "operator/stored_rows.h"
#include "operator/timers.h"

typedef struct OrderOp
{
	WeirOp op;
	StoredRows *rows;
	Timers *timers;
	Datum *values;
	bool *isnull;
} OrderOp;

static void
order_init(WeirOp *op)
{
	OrderOp *order = (OrderOp *) op;
	const OrderNode *node = (const OrderNode *) op->node;
	TupleDesc desc = op->node->desc;

	order->rows = weir_stored_rows_create(op, 0, node->nties, node->ties);
	order->timers =
		weir_timers_create(op, "rows", desc, &node->deadline, weir_stored_rows_order, order->rows);
	order->values = palloc(desc->natts * sizeof(Datum));
	order->isnull = palloc(desc->natts * sizeof(bool));
}

static void
order_push(WeirOp *op, int input, const Batch *batch)
{
	OrderOp *order = (OrderOp *) op;

	batch = weir_timers_admit(order->timers, batch);
	for (int row = 0; row < batch->nrows; row++)
		weir_timers_add(order->timers, weir_timers_timeline(order->timers, batch, row),
						weir_timers_value(order->timers, batch, row),
						weir_stored_rows_encode(order->rows, batch, row),
						weir_batch_weight(batch, row));
}

static void
release(WeirOp *op, const Timer *timer)
{
	OrderOp *order = (OrderOp *) op;

	weir_stored_rows_decode(order->rows, timer->payload, order->values, order->isnull);
	weir_emit_copies(op, order->values, order->isnull, timer->count);
}

static void
order_drain(WeirOp *op)
{
	weir_timers_fire(((OrderOp *) op)->timers, release);
}

static void
order_explain(const WeirOp *op, OperatorInfo *info)
{
	info->label = "order by time";
	info->bound = "the rows that the watermark has not passed";
}

const OperatorMethods weir_order_methods = {
	.name = "order",
	.layout = 1,
	.size = sizeof(OrderOp),
	.init = order_init,
	.push = order_push,
	.drain = order_drain,
	.explain = order_explain,
};
