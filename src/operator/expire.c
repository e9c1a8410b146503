/*
 * expire.c
 *		A filter whose outcome changes as time passes: sliding windows and lifetimes.
 *
 * A row whose turn is still to come waits in a list, sorted by the compared
 * column.  When the clock overtakes it, it is withdrawn, or, if that is when it
 * begins, emitted.  So a row is in the list exactly if it has one change ahead.
 *
 * In "WHERE ts > now() - interval '1 hour'", a row of 10:00 is emitted when it comes,
 * and is listed until 11:00, when it is withdrawn.  In "WHERE due <= now()", a row that
 * is due at 10:00 is listed until then, and is emitted and forgotten.
 *
 * Until a stream has a watermark, a comparison with it is NULL.  Rows that would
 * pass are listed meanwhile, and emitted together once there is one.
 *
 * Ahead of a final window no row is withdrawn, so those that pass are not listed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/clock.h"

typedef struct ExpireOp
{
	WeirOp op;
	Oid type;
	FloorState *limit;
	RowFormat *format;
	SortedLists *waiting; /* the column's value as an int64, then the row */
	Space *started;		  /* has an entry once the clock has had a reading */
	Datum *values;
	bool *isnull;
} ExpireOp;

static const Slice no_key = {"", 0};

static void
expire_init(WeirOp *op)
{
	ExpireOp *expire = (ExpireOp *) op;
	const ExpireNode *node = (const ExpireNode *) op->node;
	TupleDesc desc = op->node->desc;

	expire->type = getBaseType(TupleDescAttr(desc, node->column)->atttypid);
	expire->limit = weir_floor_prepare(node->limit);
	expire->format = weir_row_format(desc, desc->natts, NULL);
	expire->waiting =
		weir_lists_create(op->store, op->node->id, "waiting", NULL, weir_clock_order, NULL);
	expire->started = weir_store_space(op->store, op->node->id, "started", NULL);
	expire->values = palloc(desc->natts * sizeof(Datum));
	expire->isnull = palloc(desc->natts * sizeof(bool));
}

static int64
current_limit(ExpireOp *expire)
{
	int input = ((const ExpireNode *) expire->op.node)->clock_input;

	return weir_floor_at(expire->limit, weir_clock_reading(&expire->op, input));
}

static bool
awaits_first_reading(ExpireOp *expire)
{
	const ExpireNode *node = (const ExpireNode *) expire->op.node;

	return node->clock_input >= 0 && !node->begins && !node->admits &&
		   weir_store_get(expire->started, no_key).data == NULL;
}

/* Lists the rows or takes them out, and notes of each whether it waits, or has waited. */
static void
list_rows(ExpireOp *expire, const Batch *batch, const int64 *values, const int32 *rows, int count,
		  bool *waits)
{
	Slice *items = weir_rows_encode(expire->format, batch, rows, count, sizeof(int64), 0);
	ListItem *changes = palloc(count * sizeof(ListItem));
	int nchanges = 0;

	for (int i = 0; i < count; i++)
	{
		memcpy(unconstify(char *, items[i].data), &values[rows[i]], sizeof(int64));
		waits[rows[i]] = weir_batch_weight(batch, rows[i]) > 0;
		if (waits[rows[i]])
			changes[nchanges++] = (ListItem){items[i], 1};
	}

	/* New rows go first, all at once.  Each withdrawal still comes after its row. */
	weir_list_add_all(expire->waiting, no_key, changes,
					  weir_lists_sort(expire->waiting, changes, nchanges));
	for (int i = 0; i < count; i++)
		if (!waits[rows[i]])
			waits[rows[i]] = weir_list_add(expire->waiting, no_key, items[i], -1, 0) > 0;
}

static void
expire_push(WeirOp *op, int input, const Batch *batch)
{
	ExpireOp *expire = (ExpireOp *) op;
	const ExpireNode *node = (const ExpireNode *) op->node;
	const Column *column = &batch->columns[node->column];
	int64 limit = current_limit(expire);
	int64 *values = palloc(batch->nrows * sizeof(int64));
	bool *waits = palloc0(batch->nrows * sizeof(bool));
	int32 *rows = palloc(batch->nrows * sizeof(int32));
	int count = 0;

	for (int row = 0; row < batch->nrows; row++)
	{
		if (weir_column_isnull(column, row))
			continue;
		values[row] = weir_time_from_datum(column->values[row], expire->type);
		if (node->admits)
			waits[row] = values[row] >= limit;
		else if (weir_batch_weight(batch, row) < 0 || values[row] >= limit)
			rows[count++] = row;
	}
	list_rows(expire, batch, values, rows, count, waits);

	count = 0;
	for (int row = 0; row < batch->nrows; row++)
		if (!weir_column_isnull(column, row) && waits[row] != node->begins)
			rows[count++] = row;
	if (!awaits_first_reading(expire))
		weir_emit_batch(op, count == batch->nrows ? batch : weir_batch_gather(batch, rows, count));
}

static void
await_turn(ExpireOp *expire, int64 value)
{
	weir_clock_await(&expire->op, ((const ExpireNode *) expire->op.node)->clock_input,
					 weir_floor_passes(expire->limit, value));
}

/* Emits the rows below limit, or all, with that sign.  Returns whether there were any. */
static bool
emit_waiting(ExpireOp *expire, const int64 *limit, int sign)
{
	WeirOp *op = &expire->op;
	ListCursor *cursor = weir_list_open(expire->waiting, no_key, false, NULL, NULL);
	MemoryContext outer = MemoryContextSwitchTo(op->step_context);
	bool any = false;
	ListItem item;

	while (weir_list_next(cursor, &item))
	{
		if (limit != NULL && !weir_item_is_before(limit, item.bytes))
		{
			await_turn(expire, weir_slice_int64(item.bytes, 0));
			break;
		}
		weir_row_decode(expire->format, weir_slice_after(item.bytes, sizeof(int64)), expire->values,
						expire->isnull);
		weir_emit_copies(op, expire->values, expire->isnull, sign * item.count);
		MemoryContextReset(op->step_context);
		any = true;
	}
	MemoryContextSwitchTo(outer);
	weir_list_close(cursor);
	return any;
}

static void
expire_drain(WeirOp *op)
{
	ExpireOp *expire = (ExpireOp *) op;
	const ExpireNode *node = (const ExpireNode *) op->node;
	int64 limit = current_limit(expire);

	if (awaits_first_reading(expire))
	{
		if (limit == WEIR_TIME_MIN)
			return;
		weir_store_put(expire->started, no_key, WEIR_SLICE("", 1));
		weir_list_remove(expire->waiting, no_key, weir_item_is_before, &limit);
		emit_waiting(expire, NULL, 1);
	}
	if (emit_waiting(expire, &limit, node->begins ? 1 : -1))
		weir_list_remove(expire->waiting, no_key, weir_item_is_before, &limit);
}

static void
expire_explain(const WeirOp *op, OperatorInfo *info)
{
	const ExpireNode *node = (const ExpireNode *) op->node;

	info->label = psprintf("%s by the %s", node->begins ? "delay" : "expire",
						   node->clock_input == WEIR_WALL_CLOCK ? "clock" : "watermark");
	info->bound = node->begins ? "the rows that have not begun" : "the rows in the sliding window";
	if (node->admits)
	{
		info->label = psprintf("admit by the %s",
							   node->clock_input == WEIR_WALL_CLOCK ? "clock" : "watermark");
		info->bound = NULL;
	}
}

const OperatorMethods weir_expire_methods = {
	.name = "expire",
	.layout = 1,
	.size = sizeof(ExpireOp),
	.init = expire_init,
	.push = expire_push,
	.drain = expire_drain,
	.explain = expire_explain,
};
