/*
 * neighbour.c
 *		Joins each left row to the next right row of its key, the one before, or the nearer.
 *
 * Unlike an as-of join this needs no watermark: a row is shown at once, and
 * changes when a closer match comes or its own goes.  Both sides are listed by
 * key and time.  For the row before, times are stored inverted, so that the match
 * is always the first right row that the left one "reaches".  A right row is then
 * the match of just the left rows between its predecessor and itself:
 *
 *		left	1  2     5     7  8
 *		right         3     6			 a right row at 9 takes 7 and 8, and no others
 *
 * If the nearer is wanted, it can be that of any up to its successor.
 *
 * Changes wait for the end of the step.  Then right rows are added in the order of
 * the list and removed against it, so that each left row changes at most twice:
 * taken as they come, 9, 8 and 7 would each take the left row 7.  No order does
 * as much for the nearer row, but one that is scattered halves the gaps as it goes.
 * Left rows come last, and are matched just once.
 *
 * Once the watermark has passed a right row, the left rows that reach it are
 * settled, and leave the state.  If the output does not change, that is when they
 * are emitted.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/stored_rows.h"
#include "operator/timers.h"

/* An item of either list is a time, inverted or not, and then the row. */
typedef struct ItemChange
{
	Slice key;
	Slice item;
	int weight;
} ItemChange;

typedef struct NeighbourOp
{
	WeirOp op;
	const JoinNode *node;
	int nleft;
	Oid *types; /* by output column, the base type */
	RowFormat *key_formats[2];
	RowFormat *left_format;
	StoredRows *right_rows;
	SortedLists *lists[2];
	Timers *admit[2];
	Timers *settling; /* keys, at the time of each right row */
	List *changes[2];
	MemoryContext change_context;
	MemoryContext row_context;
	MemoryContext pair_context;
	Datum *values;
	bool *isnull;
} NeighbourOp;

typedef struct NeighbourLimit
{
	int64 time;
	bool strict;
} NeighbourLimit;

static const Slice no_match = {0};

/* Right rows of one time are in the order of their ties. */
static int
compare_items(const void *right_rows, Slice a, Slice b)
{
	if (weir_item_time(a) != weir_item_time(b))
		return weir_item_time(a) < weir_item_time(b) ? -1 : 1;
	return right_rows ? weir_stored_rows_order(right_rows, weir_item_rest(a), weir_item_rest(b))
					  : weir_slice_compare(a, b);
}

static bool
is_within(const void *arg, Slice item)
{
	const NeighbourLimit *limit = arg;

	return weir_item_time(item) < limit->time ||
		   (weir_item_time(item) == limit->time && !limit->strict);
}

/* The left rows that reach a right row of that time. */
static NeighbourLimit
reaching(const NeighbourOp *join, int64 time)
{
	return (NeighbourLimit){time, join->node->bounds[0].strict};
}

static void
neighbour_init(WeirOp *op)
{
	NeighbourOp *join = (NeighbourOp *) op;
	const JoinNode *node = (const JoinNode *) op->node;
	TupleDesc left = op->node->inputs[0]->desc;
	TupleDesc desc = op->node->desc;

	join->node = node;
	join->nleft = left->natts;
	join->left_format = weir_row_format(left, left->natts, NULL);
	join->right_rows = weir_stored_rows_create(op, 1, node->nties, node->ties);
	for (int i = 0; i < 2; i++)
	{
		TupleDesc input = op->node->inputs[i]->desc;

		join->key_formats[i] = weir_row_format(input, node->nkeys, node->sides[i].keys);
		join->lists[i] = weir_lists_create(
			op->store, op->node->id, i == 0 ? "left rows" : "right rows", join->key_formats[i],
			compare_items, i == 0 ? NULL : join->right_rows);
		join->admit[i] = weir_timers_create(op, NULL, input, &node->sides[i].admit, NULL, NULL);
	}
	join->settling = weir_timers_create(op, "settling", op->node->inputs[1]->desc,
										&node->sides[1].retire, NULL, NULL);
	join->change_context = AllocSetContextCreate(CurrentMemoryContext, "weir neighbour changes",
												 ALLOCSET_DEFAULT_SIZES);
	join->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir neighbour row", ALLOCSET_DEFAULT_SIZES);
	join->pair_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir neighbour pair", ALLOCSET_DEFAULT_SIZES);
	join->values = palloc(desc->natts * sizeof(Datum));
	join->isnull = palloc(desc->natts * sizeof(bool));
	join->types = palloc(desc->natts * sizeof(Oid));
	for (int i = 0; i < desc->natts; i++)
		join->types[i] = getBaseType(TupleDescAttr(desc, i)->atttypid);
}

/* Whether the pair in values is close enough for the further bounds. */
static bool
is_close(const NeighbourOp *join)
{
	for (int i = 1; i < join->node->nbounds; i++)
	{
		const JoinBound *bound = &join->node->bounds[i];
		int columns[2] = {bound->columns[0], join->nleft + bound->columns[1]};
		int64 times[2];

		for (int side = 0; side < 2; side++)
			times[side] =
				weir_time_from_datum(join->values[columns[side]], join->types[columns[side]]);
		if (times[0] == times[1] ? bound->strict : (times[0] < times[1]) != (bound->lesser == 0))
			return false;
	}
	return true;
}

/* Emits the left row in values with its match, which may be none. */
static void
emit_with(NeighbourOp *join, Slice match, int64 copies)
{
	if (match.data != NULL)
		weir_stored_rows_decode(join->right_rows, weir_item_rest(match), join->values + join->nleft,
								join->isnull + join->nleft);
	if (match.data == NULL || !is_close(join))
	{
		if (join->node->type != JOIN_LEFT)
			return;
		for (int i = join->nleft; i < join->op.node->desc->natts; i++)
		{
			join->values[i] = 0;
			join->isnull[i] = true;
		}
	}
	weir_emit_copies(&join->op, join->values, join->isnull, copies);
}

/* A copy of the first right item past a limit, or of the last within it. */
static Slice
find_right(NeighbourOp *join, Slice key, NeighbourLimit limit, bool within)
{
	ListCursor *cursor = weir_list_open(join->lists[1], key, within, is_within, &limit);
	ListItem item;
	Slice found = weir_list_next(cursor, &item) ? weir_slice_copy(item.bytes) : no_match;

	weir_list_close(cursor);
	return found;
}

/* The best right item at a time or after it, and the best at the last time before it. */
static Slice
find_from(NeighbourOp *join, Slice key, int64 time)
{
	return find_right(join, key, (NeighbourLimit){time, true}, false);
}

static Slice
find_before(NeighbourOp *join, Slice key, int64 time)
{
	Slice last = find_right(join, key, (NeighbourLimit){time, true}, true);

	return last.data && join->node->nearest ? find_from(join, key, weir_item_time(last)) : last;
}

static uint64
distance(int64 time, Slice item)
{
	return (uint64) Max(time, weir_item_time(item)) - (uint64) Min(time, weir_item_time(item));
}

static Slice
nearer(const NeighbourOp *join, int64 time, Slice a, Slice b)
{
	if (a.data == NULL || b.data == NULL)
		return a.data ? a : b;
	if (distance(time, a) != distance(time, b))
		return distance(time, a) < distance(time, b) ? a : b;
	return weir_stored_rows_order(join->right_rows, weir_item_rest(a), weir_item_rest(b)) <= 0 ? a
																							   : b;
}

/*
 * Emits the left rows whose match depends on the right rows at a time, now that
 * the best from there on is after.  They have been shown with *before, if given.
 */
static void
emit_range(NeighbourOp *join, Slice key, int64 time, const Slice *before, Slice after)
{
	bool nearest = join->node->nearest;
	Slice previous = find_before(join, key, time);
	Slice next = nearest ? find_right(join, key, (NeighbourLimit){time, false}, false) : no_match;
	NeighbourLimit from = reaching(join, previous.data ? weir_item_time(previous) : 0);
	NeighbourLimit to = reaching(join, !nearest	   ? time
									   : next.data ? weir_item_time(next)
												   : PG_INT64_MAX);
	ListCursor *cursor =
		weir_list_open(join->lists[0], key, false, previous.data ? is_within : NULL, &from);
	ListItem item;

	while (weir_list_next(cursor, &item) && is_within(&to, item.bytes))
	{
		int64 own = weir_item_time(item.bytes);
		MemoryContext outer = MemoryContextSwitchTo(join->pair_context);
		Slice rival = nearest ? nearer(join, own, previous, next) : no_match;
		Slice former = before ? nearer(join, own, rival, *before) : no_match;
		Slice match = nearer(join, own, rival, after);

		CHECK_FOR_INTERRUPTS();
		if (before == NULL || !weir_slice_equal(former, match))
		{
			weir_row_decode(join->left_format, weir_item_rest(item.bytes), join->values,
							join->isnull);
			if (before)
				emit_with(join, former, -item.count);
			emit_with(join, match, item.count);
		}
		MemoryContextSwitchTo(outer);
		MemoryContextReset(join->pair_context);
	}
	weir_list_close(cursor);
}

static void
change_right(NeighbourOp *join, const ItemChange *change)
{
	int64 time = weir_item_time(change->item);
	Slice before = find_from(join, change->key, time);
	Slice after;

	weir_list_add(join->lists[1], change->key, change->item, change->weight, 0);
	after = find_from(join, change->key, time);
	if (join->op.node->updating && !weir_slice_equal(before, after))
		emit_range(join, change->key, time, &before, after);
}

static void
change_left(NeighbourOp *join, const ItemChange *change)
{
	int64 time = weir_item_time(change->item);
	int64 before = weir_list_add(join->lists[0], change->key, change->item, change->weight, 0);
	Slice match;

	if (!join->op.node->updating || (change->weight < 0 && before == 0))
		return;
	match =
		find_right(join, change->key, (NeighbourLimit){time, !join->node->bounds[0].strict}, false);
	if (join->node->nearest)
		match = nearer(join, time, find_before(join, change->key, time), match);
	weir_row_decode(join->left_format, weir_item_rest(change->item), join->values, join->isnull);
	emit_with(join, match, change->weight);
}

static int
compare_changes(const void *a, const void *b, void *arg)
{
	const NeighbourOp *join = arg;
	const ItemChange *x = lfirst((const ListCell *) a);
	const ItemChange *y = lfirst((const ListCell *) b);
	uint32 x_place = murmurhash32((uint32) weir_item_time(x->item));
	uint32 y_place = murmurhash32((uint32) weir_item_time(y->item));

	if (x->weight != y->weight)
		return y->weight - x->weight;
	if (join->node->nearest && x_place != y_place)
		return x_place < y_place ? -1 : 1;
	return x->weight > 0 ? compare_items(join->right_rows, x->item, y->item)
						 : compare_items(join->right_rows, y->item, x->item);
}

static void
apply_changes(NeighbourOp *join)
{
	MemoryContext outer = MemoryContextSwitchTo(join->row_context);
	ListCell *cell;

	if (join->changes[1] != NIL)
		qsort_interruptible(list_head(join->changes[1]), list_length(join->changes[1]),
							sizeof(ListCell), compare_changes, join);
	for (int side = 1; side >= 0; side--)
	{
		foreach(cell, join->changes[side])
		{
			CHECK_FOR_INTERRUPTS();
			(side == 1 ? change_right : change_left)(join, lfirst(cell));
			MemoryContextReset(join->row_context);
		}
		join->changes[side] = NIL;
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(join->change_context);
}

/* Lists the change that a row makes.  key and item are buffers. */
static void
hold_change(NeighbourOp *join, int side, const Batch *batch, int row, StringInfo key,
			StringInfo item)
{
	const JoinBound *bound = &join->node->bounds[0];
	int column = bound->columns[side];
	int weight = weir_batch_weight(batch, row);
	int64 time = weir_time_from_datum(batch->columns[column].values[row],
									  join->types[side * join->nleft + column]);
	MemoryContext outer;
	ItemChange *change;

	if (bound->lesser == 1)
		time = ~time;
	resetStringInfo(key);
	resetStringInfo(item);
	weir_row_encode_at(join->key_formats[side], batch, row, key);
	appendBinaryStringInfo(item, (const char *) &time, sizeof(time));
	if (side == 0)
		weir_row_encode_at(join->left_format, batch, row, item);
	else
	{
		Slice stored = weir_stored_rows_encode(join->right_rows, batch, row);

		appendBinaryStringInfo(item, stored.data, stored.len);
		weir_timers_add(join->settling, weir_timers_timeline(join->settling, batch, row), time,
						WEIR_SLICE_OF(key), weight);
	}

	outer = MemoryContextSwitchTo(join->change_context);
	change = palloc(sizeof(ItemChange));
	*change = (ItemChange){weir_slice_copy(WEIR_SLICE_OF(key)),
						   weir_slice_copy(WEIR_SLICE_OF(item)), weight};
	join->changes[side] = lappend(join->changes[side], change);
	MemoryContextSwitchTo(outer);
}

static void
neighbour_push(WeirOp *op, int input, const Batch *batch)
{
	NeighbourOp *join = (NeighbourOp *) op;
	StringInfo key = makeStringInfo();
	StringInfo item = makeStringInfo();
	MemoryContext outer;

	batch = weir_timers_admit(join->admit[input], batch);
	outer = MemoryContextSwitchTo(join->row_context);
	for (int row = 0; row < batch->nrows; row++)
	{
		if (!weir_join_has_null(join->node, input, batch, row))
			hold_change(join, input, batch, row, key, item);
		else if (input == 0)
		{
			weir_batch_get_row(batch, row, join->values, join->isnull);
			emit_with(join, no_match, weir_batch_weight(batch, row));
		}
		MemoryContextReset(join->row_context);
	}
	MemoryContextSwitchTo(outer);
	if (MemoryContextMemAllocated(join->change_context, true) > WEIR_HELD_BYTES)
		apply_changes(join);
}

/* Timers fire in order, so the left rows of the key's earlier right rows have gone. */
static void
settle_rows(WeirOp *op, const Timer *timer)
{
	NeighbourOp *join = (NeighbourOp *) op;
	NeighbourLimit settled = reaching(join, timer->value);
	Slice key = timer->payload;

	Assert(join->node->bounds[0].lesser == 0 && (op->node->updating || !join->node->nearest));
	if (!op->node->updating)
		emit_range(join, key, timer->value, NULL, find_from(join, key, timer->value));
	weir_list_remove(join->lists[0], key, is_within, &settled);

	/* This right row may still be the nearer one for later left rows. */
	weir_list_remove(join->lists[1], key, is_within,
					 &(NeighbourLimit){timer->value, join->node->nearest});
}

static void
neighbour_drain(WeirOp *op)
{
	apply_changes((NeighbourOp *) op);
	weir_timers_fire(((NeighbourOp *) op)->settling, settle_rows);
}

static void
neighbour_explain(const WeirOp *op, OperatorInfo *info)
{
	const NeighbourOp *join = (const NeighbourOp *) op;
	bool settles = weir_timers_active(join->settling);

	info->label = psprintf("join to the %s row", join->node->nearest				 ? "nearest"
												 : join->node->bounds[0].lesser == 0 ? "next"
																					 : "previous");
	info->unbounded = !settles && (op->node->inputs[0]->grows || op->node->inputs[1]->grows);
	if (settles)
		info->bound = "the rows ahead of the watermark, and the left rows that have no next yet";
	else
		info->bound = info->unbounded ? "rows are kept for ever"
									  : "rows are kept while they are in the input";
}

const OperatorMethods weir_neighbour_methods = {
	.name = "neighbour",
	.layout = 1,
	.size = sizeof(NeighbourOp),
	.init = neighbour_init,
	.push = neighbour_push,
	.drain = neighbour_drain,
	.explain = neighbour_explain,
};
