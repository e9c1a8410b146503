/*
 * setop.c
 *		INTERSECT and EXCEPT: repeats each distinct row as often as its counts say.
 *
 * The aggregate beneath counts the rows.  When a count changes it withdraws the
 * group and adds it again, one right after the other, and only the difference
 * leaves here: a row that goes from a million copies to one more costs one.
 */
#include "postgres.h"

#include "operator/operator.h"

typedef struct SetOpOp
{
	WeirOp op;
	const SetOpNode *node;
	RowFormat *format;
	Datum *values;
	bool *isnull;

	/* The last row, and the change in its copies that is still to be emitted. */
	StringInfoData held;
	int64 change;
} SetOpOp;

static void
setop_init(WeirOp *op)
{
	SetOpOp *setop = (SetOpOp *) op;
	TupleDesc desc = op->node->desc;

	setop->node = (const SetOpNode *) op->node;
	setop->format = weir_row_format(desc, desc->natts, NULL);
	setop->values = palloc(desc->natts * sizeof(Datum));
	setop->isnull = palloc(desc->natts * sizeof(bool));
	initStringInfo(&setop->held);
}

static int64
copies_of(const SetOpNode *node, int64 left, int64 right)
{
	if (node->intersect)
		return node->all ? Min(left, right) : left > 0 && right > 0;
	return node->all ? Max(left - right, 0) : left > 0 && right == 0;
}

static void
emit_held(WeirOp *op)
{
	SetOpOp *setop = (SetOpOp *) op;

	if (setop->change == 0)
		return;
	weir_row_decode(setop->format, WEIR_SLICE_OF(&setop->held), setop->values, setop->isnull);
	weir_emit_copies(op, setop->values, setop->isnull, setop->change);
	setop->change = 0;
}

static void
setop_push(WeirOp *op, int input, const Batch *batch)
{
	SetOpOp *setop = (SetOpOp *) op;
	const Column *counts = batch->columns + op->node->desc->natts;
	StringInfoData encoded;

	initStringInfo(&encoded);
	for (int row = 0; row < batch->nrows; row++)
	{
		resetStringInfo(&encoded);
		weir_row_encode_at(setop->format, batch, row, &encoded);
		if (weir_slice_compare(WEIR_SLICE_OF(&encoded), WEIR_SLICE_OF(&setop->held)) != 0)
		{
			emit_held(op);
			resetStringInfo(&setop->held);
			appendBinaryStringInfo(&setop->held, encoded.data, encoded.len);
		}
		setop->change += weir_batch_weight(batch, row) *
						 copies_of(setop->node, DatumGetInt64(counts[0].values[row]),
								   DatumGetInt64(counts[1].values[row]));
	}
}

static void
setop_explain(const WeirOp *op, OperatorInfo *info)
{
	const SetOpNode *node = (const SetOpNode *) op->node;

	info->label =
		psprintf("%s%s", node->intersect ? "intersect" : "except", node->all ? " all" : "");
}

const OperatorMethods weir_setop_methods = {
	.name = "setop",
	.layout = 1,
	.size = sizeof(SetOpOp),
	.init = setop_init,
	.push = setop_push,
	.drain = emit_held,
	.explain = setop_explain,
};
