/*
 * neighbour.c
 *		Joins each left row to the next right row of its key, or to the one before.
 *
 * Unlike an as-of join this needs no watermark: a row is shown at once, and
 * changes when a closer match comes or its own goes.  Both sides are listed by
 * key and time.  For the row before, times are stored inverted, so that the match
 * is always the first right row that the left one "reaches".  A right row is then
 * the match of just the left rows between its predecessor and itself:
 *
 *		left	1  2     5     7  8
 *		right		  3     6			 a right row at 9 takes 7 and 8, and no others
 *
 * Changes on the right wait for the end of the step.  Then rows are added in the
 * order of the list and removed against it, so that each left row changes at most
 * twice.  Taken as they come, 9, 8 and 7 would each take the left row 7.
 *
 * Once the watermark has passed a right row, the left rows that reach it are
 * settled, and leave the state with it.  If the output does not change, that is
 * when they are emitted.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/stored_rows.h"
#include "operator/timers.h"

/* An item of either list is a time, inverted or not, and then the row. */
typedef struct Change
{
	Slice key;
	Slice item;
	int weight;
} Change;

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
	List *changes;	  /* of the right side */
	MemoryContext change_context;
	MemoryContext row_context;
	MemoryContext pair_context;
	Datum *values;
	bool *isnull;
} NeighbourOp;

typedef struct TimeLimit
{
	int64 time;
	bool strict;
} TimeLimit;

static const Slice no_match = {0};

static inline int64
time_of(Slice item)
{
	return weir_slice_int64(item, 0);
}

static inline Slice
row_of(Slice item)
{
	return weir_slice_after(item, sizeof(int64));
}

/* Right rows of one time are in the order of their ties. */
static int
compare_items(const void *right_rows, Slice a, Slice b)
{
	if (time_of(a) != time_of(b))
		return time_of(a) < time_of(b) ? -1 : 1;
	return right_rows ? weir_stored_rows_order(right_rows, row_of(a), row_of(b))
					  : weir_slice_compare(a, b);
}

static bool
is_within(const void *arg, Slice item)
{
	const TimeLimit *limit = arg;

	return time_of(item) < limit->time || (time_of(item) == limit->time && !limit->strict);
}

/* The left rows that reach a right row of that time. */
static TimeLimit
reaching(const NeighbourOp *join, int64 time)
{
	return (TimeLimit){time, join->node->bounds[0].strict};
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
		weir_stored_rows_decode(join->right_rows, row_of(match), join->values + join->nleft,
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
find_right(NeighbourOp *join, Slice key, TimeLimit limit, bool within)
{
	ListCursor *cursor = weir_list_open(join->lists[1], key, within, is_within, &limit);
	ListItem item;
	Slice found = weir_list_next(cursor, &item) ? weir_slice_copy(item.bytes) : no_match;

	weir_list_close(cursor);
	return found;
}

/*
 * Emits the left rows that reach a time and not the right item before it, with a
 * match.  If they had another, they are withdrawn with that first.
 */
static void
emit_range(NeighbourOp *join, Slice key, int64 time, const Slice *before, Slice match)
{
	Slice previous = find_right(join, key, (TimeLimit){time, true}, true);
	TimeLimit from = reaching(join, previous.data ? time_of(previous) : 0);
	TimeLimit to = reaching(join, time);
	ListCursor *cursor =
		weir_list_open(join->lists[0], key, false, previous.data ? is_within : NULL, &from);
	ListItem item;

	while (weir_list_next(cursor, &item) && is_within(&to, item.bytes))
	{
		MemoryContext outer = MemoryContextSwitchTo(join->pair_context);

		CHECK_FOR_INTERRUPTS();
		weir_row_decode(join->left_format, row_of(item.bytes), join->values, join->isnull);
		if (before)
			emit_with(join, *before, -item.count);
		emit_with(join, match, item.count);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(join->pair_context);
	}
	weir_list_close(cursor);
}

static void
apply_change(NeighbourOp *join, const Change *change)
{
	TimeLimit earlier = {time_of(change->item), true};
	Slice before = find_right(join, change->key, earlier, false);
	Slice after;

	weir_list_add(join->lists[1], change->key, change->item, change->weight, 0);
	after = find_right(join, change->key, earlier, false);
	if (join->op.node->changing &&
		(before.len != after.len || (after.len > 0 && weir_slice_compare(before, after) != 0)))
		emit_range(join, change->key, earlier.time, &before, after);
}

static int
compare_changes(const void *a, const void *b, void *right_rows)
{
	const Change *x = lfirst((const ListCell *) a);
	const Change *y = lfirst((const ListCell *) b);

	if (x->weight != y->weight)
		return y->weight - x->weight;
	return x->weight > 0 ? compare_items(right_rows, x->item, y->item)
						 : compare_items(right_rows, y->item, x->item);
}

static void
apply_changes(NeighbourOp *join)
{
	MemoryContext outer;
	ListCell *cell;

	if (join->changes == NIL)
		return;
	qsort_interruptible(list_head(join->changes), list_length(join->changes), sizeof(ListCell),
						compare_changes, join->right_rows);
	outer = MemoryContextSwitchTo(join->row_context);
	foreach(cell, join->changes)
	{
		CHECK_FOR_INTERRUPTS();
		apply_change(join, lfirst(cell));
		MemoryContextReset(join->row_context);
	}
	MemoryContextSwitchTo(outer);
	join->changes = NIL;
	MemoryContextReset(join->change_context);
}

/* Encodes a row's key, and begins its item.  Returns false if a NULL keeps it from any match. */
static bool
begin_item(NeighbourOp *join, int side, const Batch *batch, int row, StringInfo key,
		   StringInfo item)
{
	const JoinBound *bound = &join->node->bounds[0];
	int column = bound->columns[side];
	int64 time;

	if (weir_join_has_null(join->node, side, batch, row))
		return false;
	time = weir_time_from_datum(batch->columns[column].values[row],
								join->types[side * join->nleft + column]);
	if (bound->lesser == 1)
		time = ~time;
	resetStringInfo(key);
	resetStringInfo(item);
	weir_row_encode_at(join->key_formats[side], batch, row, key);
	appendBinaryStringInfo(item, (const char *) &time, sizeof(time));
	return true;
}

static void
push_left(NeighbourOp *join, const Batch *batch, int row, StringInfo key, StringInfo item)
{
	int weight = weir_batch_weight(batch, row);
	Slice match = no_match;

	if (begin_item(join, 0, batch, row, key, item))
	{
		TimeLimit unreached = {time_of(WEIR_SLICE_OF(item)), !join->node->bounds[0].strict};
		int64 before;

		weir_row_encode_at(join->left_format, batch, row, item);
		before = weir_list_add(join->lists[0], WEIR_SLICE_OF(key), WEIR_SLICE_OF(item), weight, 0);
		if (!join->op.node->changing || (weight < 0 && before == 0))
			return;
		match = find_right(join, WEIR_SLICE_OF(key), unreached, false);
	}
	weir_batch_get_row(batch, row, join->values, join->isnull);
	emit_with(join, match, weight);
}

static void
push_right(NeighbourOp *join, const Batch *batch, int row, StringInfo key, StringInfo item)
{
	int weight = weir_batch_weight(batch, row);
	MemoryContext outer;
	Change *change;
	Slice stored;

	if (!begin_item(join, 1, batch, row, key, item))
		return;
	stored = weir_stored_rows_encode(join->right_rows, batch, row);
	appendBinaryStringInfo(item, stored.data, stored.len);
	weir_timers_add(join->settling, weir_timers_timeline(join->settling, batch, row),
					time_of(WEIR_SLICE_OF(item)), WEIR_SLICE_OF(key), weight);

	outer = MemoryContextSwitchTo(join->change_context);
	change = palloc(sizeof(Change));
	*change =
		(Change){weir_slice_copy(WEIR_SLICE_OF(key)), weir_slice_copy(WEIR_SLICE_OF(item)), weight};
	join->changes = lappend(join->changes, change);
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
		if (input == 0)
			push_left(join, batch, row, key, item);
		else
			push_right(join, batch, row, key, item);
		MemoryContextReset(join->row_context);
	}
	MemoryContextSwitchTo(outer);
	if (MemoryContextMemAllocated(join->change_context, true) > WEIR_HELD_BYTES)
		apply_changes(join);
}

/* Timers fire in order, so the key's earlier right rows have gone, with their left ones. */
static void
settle_rows(WeirOp *op, const Timer *timer)
{
	NeighbourOp *join = (NeighbourOp *) op;
	TimeLimit settled = reaching(join, timer->value);
	Slice key = timer->payload;

	Assert(join->node->bounds[0].lesser == 0);
	if (!op->node->changing)
		emit_range(join, key, timer->value, NULL,
				   find_right(join, key, (TimeLimit){timer->value, true}, false));
	weir_list_remove(join->lists[0], key, is_within, &settled);
	weir_list_remove(join->lists[1], key, is_within, &(TimeLimit){timer->value, false});
}

static void
neighbour_settle(WeirOp *op)
{
	apply_changes((NeighbourOp *) op);
	weir_timers_fire(((NeighbourOp *) op)->settling, settle_rows);
}

static void
neighbour_explain(const WeirOp *op, OperatorInfo *info)
{
	const NeighbourOp *join = (const NeighbourOp *) op;
	bool settles = weir_timers_active(join->settling);

	info->label =
		join->node->bounds[0].lesser == 0 ? "join to the next row" : "join to the previous row";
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
	.settle = neighbour_settle,
	.explain = neighbour_explain,
};
