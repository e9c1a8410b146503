/*
 * asof.c
 *		Joins each left row to the latest right row of its key, as of its time.
 *
 * Left rows wait, as timers, until no right row can come that would be later
 * and still early enough.  Right rows are listed by key and time, the best of
 * those that tie last.  Once the watermark has passed a right row, those before
 * it can never be the latest again, and are removed.
 *
 * With prices at 09:00 and 10:00, a trade at 10:02 waits until the watermark passes
 * 10:02, as a price of 10:01 may still come.  The price of 09:00 is removed when the
 * watermark passes 10:00.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "operator/stored_rows.h"
#include "operator/timers.h"

typedef struct AsofOp
{
	WeirOp op;
	const JoinNode *node;
	TupleDesc left;
	Oid right_type; /* of the right time */
	RowFormat *key_formats[2];
	StoredRows *rows[2];
	Timers *admit[2];
	Timers *waiting;	 /* left rows */
	Timers *superseding; /* keys, at the time of each right row */
	SortedLists *history;
	Datum *values;
	bool *isnull;
} AsofOp;

typedef struct TimeLimit
{
	int64 time;
	bool strict;
} TimeLimit;

/* An item of the history is the right time, then the stored row. */
static int
compare_items(const void *arg, Slice a, Slice b)
{
	int64 a_time = weir_slice_int64(a, 0);
	int64 b_time = weir_slice_int64(b, 0);

	if (a_time != b_time)
		return a_time < b_time ? -1 : 1;
	return weir_stored_rows_order(arg, weir_slice_after(b, sizeof(int64)),
								  weir_slice_after(a, sizeof(int64)));
}

static bool
is_within(const void *arg, Slice item)
{
	const TimeLimit *limit = arg;
	int64 time = weir_slice_int64(item, 0);

	return time < limit->time || (time == limit->time && !limit->strict);
}

static void release_left(WeirOp *op, const Timer *timer);

static void
asof_init(WeirOp *op)
{
	AsofOp *asof = (AsofOp *) op;
	const JoinNode *node = (const JoinNode *) op->node;
	TupleDesc right = op->node->inputs[1]->desc;

	asof->node = node;
	asof->left = op->node->inputs[0]->desc;
	asof->right_type = getBaseType(TupleDescAttr(right, node->bounds[0].columns[1])->atttypid);
	for (int i = 0; i < 2; i++)
	{
		TupleDesc desc = op->node->inputs[i]->desc;

		asof->key_formats[i] = weir_row_format(desc, node->nkeys, node->sides[i].keys);
		asof->rows[i] = weir_stored_rows_create(op, i, i == 0 ? 0 : node->nties, node->ties);
		asof->admit[i] = weir_timers_create(op, i == 0 ? "left admit" : "right admit", desc,
											&node->sides[i].admit, NULL, NULL);
	}
	asof->waiting = weir_timers_create(op, "waiting", asof->left, &node->sides[0].retire,
									   weir_stored_rows_order, asof->rows[0]);
	weir_timers_allow_shares(asof->waiting, release_left);
	asof->superseding =
		weir_timers_create(op, "superseding", right, &node->sides[1].retire, NULL, NULL);
	asof->history = weir_lists_create(op->store, op->node->id, "history", asof->key_formats[1],
									  compare_items, asof->rows[1]);
	asof->values = palloc(op->node->desc->natts * sizeof(Datum));
	asof->isnull = palloc(op->node->desc->natts * sizeof(bool));
}

/* Emits the left row in values, which has no match. */
static void
emit_unmatched(AsofOp *asof, int64 copies)
{
	if (asof->node->type != JOIN_LEFT)
		return;
	for (int i = asof->left->natts; i < asof->op.node->desc->natts; i++)
	{
		asof->values[i] = 0;
		asof->isnull[i] = true;
	}
	weir_emit_copies(&asof->op, asof->values, asof->isnull, copies);
}

static void
push_left(AsofOp *asof, const Batch *batch, int row)
{
	int64 time = weir_timers_value(asof->waiting, batch, row);

	/* No watermark would release it. */
	if (weir_column_isnull(&batch->columns[asof->node->bounds[0].columns[0]], row))
	{
		weir_batch_get_row(batch, row, asof->values, asof->isnull);
		emit_unmatched(asof, weir_batch_weight(batch, row));
		return;
	}
	weir_timers_add(asof->waiting, weir_timers_timeline(asof->waiting, batch, row), time,
					weir_stored_rows_encode(asof->rows[0], batch, row),
					weir_batch_weight(batch, row));
}

static void
push_right(AsofOp *asof, const Batch *batch, int row, StringInfo key, StringInfo item)
{
	int weight = weir_batch_weight(batch, row);
	int64 time;
	Slice stored;

	if (weir_join_has_null(asof->node, 1, batch, row))
		return;
	time = weir_time_from_datum(batch->columns[asof->node->bounds[0].columns[1]].values[row],
								asof->right_type);
	stored = weir_stored_rows_encode(asof->rows[1], batch, row);
	resetStringInfo(key);
	resetStringInfo(item);
	weir_row_encode_at(asof->key_formats[1], batch, row, key);
	appendBinaryStringInfo(item, (const char *) &time, sizeof(time));
	appendBinaryStringInfo(item, stored.data, stored.len);
	weir_list_add(asof->history, WEIR_SLICE_OF(key), WEIR_SLICE_OF(item), weight, 0);
	weir_timers_add(asof->superseding, weir_timers_timeline(asof->superseding, batch, row), time,
					WEIR_SLICE_OF(key), weight);
}

static void
asof_push(WeirOp *op, int input, const Batch *batch)
{
	AsofOp *asof = (AsofOp *) op;
	StringInfoData key;
	StringInfoData item;

	initStringInfo(&key);
	initStringInfo(&item);
	batch = weir_timers_admit(asof->admit[input], batch);
	for (int row = 0; row < batch->nrows; row++)
	{
		if (input == 0)
			push_left(asof, batch, row);
		else
			push_right(asof, batch, row, &key, &item);
	}
}

/* Whether the latest right row is recent enough for the left row in values. */
static bool
is_recent(const AsofOp *asof, Slice item)
{
	for (int i = 1; i < asof->node->nbounds; i++)
	{
		const JoinBound *bound = &asof->node->bounds[i];
		int column = bound->columns[0];
		TimeLimit oldest = {.strict = !bound->strict};

		if (asof->isnull[column])
			return false;
		oldest.time = weir_time_from_datum(
			asof->values[column], getBaseType(TupleDescAttr(asof->left, column)->atttypid));
		if (is_within(&oldest, item))
			return false;
	}
	return true;
}

static void
release_left(WeirOp *op, const Timer *timer)
{
	AsofOp *asof = (AsofOp *) op;
	TimeLimit limit = {timer->value, asof->node->bounds[0].strict};
	int nleft = asof->left->natts;
	StringInfoData key;
	ListCursor *cursor;
	ListItem item;

	/* A NULL key finds nothing, as no right row is stored under one. */
	weir_stored_rows_decode(asof->rows[0], timer->payload, asof->values, asof->isnull);
	initStringInfo(&key);
	weir_row_encode(asof->key_formats[0], asof->values, asof->isnull, &key);
	cursor = weir_list_open(asof->history, WEIR_SLICE_OF(&key), true, is_within, &limit);
	if (weir_list_next(cursor, &item) && is_recent(asof, item.bytes))
	{
		weir_stored_rows_decode(asof->rows[1], weir_slice_after(item.bytes, sizeof(int64)),
								asof->values + nleft, asof->isnull + nleft);
		weir_emit_copies(op, asof->values, asof->isnull, timer->count);
	}
	else
		emit_unmatched(asof, timer->count);
	weir_list_close(cursor);
}

static void
drop_superseded(WeirOp *op, const Timer *timer)
{
	weir_list_remove(((AsofOp *) op)->history, timer->payload, is_within,
					 &(TimeLimit){timer->value, true});
}

static void
asof_drain(WeirOp *op)
{
	AsofOp *asof = (AsofOp *) op;

	weir_timers_fire(asof->waiting, release_left);
	weir_timers_fire(asof->superseding, drop_superseded);
}

static void
asof_explain(const WeirOp *op, OperatorInfo *info)
{
	info->label = "as-of join";
	info->unbounded = !weir_timers_active(((const AsofOp *) op)->superseding);
	info->bound = info->unbounded
					  ? "nothing: a left row may ask for any time"
					  : "the rows ahead of the watermark, and the latest right row of each key";
}

const OperatorMethods weir_asof_methods = {
	.name = "asof",
	.layout = 1,
	.size = sizeof(AsofOp),
	.init = asof_init,
	.push = asof_push,
	.drain = asof_drain,
	.explain = asof_explain,
};
