/*
 * join.c
 *		Joins two streaming inputs on equal keys, bounds in time and a condition.
 *
 * Each side keeps a sorted list of rows for each key.  An arriving row is
 * stored on its side and matched against the other's list, so every pair is
 * emitted once, whichever row came first.
 *
 * An item is the value that the row retires by, its value in each bound, and
 * the row.  Lists are in that order: a probe skips the rows that are too early,
 * stops at those too late, and retiring takes rows off the front.  An item's
 * note counts its matches, where the kind of join needs to know.
 *
 * In "a LEFT JOIN b ON a.id = b.id AND b.ts BETWEEN a.ts AND a.ts + '5 min'", the item
 * of a row of a at 10:00 begins with 10:05.  A row of b at 10:03 skips the items before
 * 10:03, emits the pair, and counts itself in the item's note.  When the watermark
 * passes 10:05 the item is removed, and if its note is still 0 the row is emitted with
 * NULLs.  Without the bounds that moment never comes, so the row is emitted with NULLs
 * at once, and that is withdrawn at its first match.
 *
 * A key has one timer, for its first row, rather than one for every row.
 *
 * In the first layout an item has the whole row.  In the second it is compact, and
 * lacks the key's columns where equal keys have equal bytes.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/join/join.h"
#include "operator/stored_rows.h"

#define COMPACT_LAYOUT 2

static int
compare_items(const void *arg, Slice a, Slice b)
{
	for (int i = 0; i < ((const Side *) arg)->ntimes; i++)
	{
		int64 a_time = weir_slice_int64(a, i);
		int64 b_time = weir_slice_int64(b, i);

		if (a_time != b_time)
			return a_time < b_time ? -1 : 1;
	}
	return weir_slice_compare(a, b);
}

static void
init_times(JoinOp *join, int index)
{
	const JoinNode *node = join->node;
	const PlanNode *input = node->node.inputs[index];
	Side *side = &join->sides[index];
	int first;

	if (node->nbounds == 0 && side->plan->retire.floor == NULL)
		return;
	first = side->plan->retire.floor ? side->plan->retire.column : node->bounds[0].columns[index];
	side->ntimes = node->nbounds + 1;
	side->time_columns = palloc(side->ntimes * sizeof(int));
	side->time_types = palloc(side->ntimes * sizeof(Oid));
	side->in_step = palloc(side->ntimes * sizeof(bool));
	for (int i = 0; i < side->ntimes; i++)
	{
		int column = i == 0 ? first : node->bounds[i - 1].columns[index];
		int base = input->traits[column].base;

		side->time_columns[i] = column;
		side->time_types[i] = getBaseType(TupleDescAttr(input->desc, column)->atttypid);
		if (i > 0)
			side->in_step[i - 1] =
				column == first || (base > 0 && base == input->traits[first].base);
	}
}

static void
init_row_format(const JoinOp *join, Side *side, TupleDesc desc)
{
	int *columns = palloc(desc->natts * sizeof(int));
	Bitmapset *omitted = NULL;
	int count = 0;

	if (join->op.entry->layout < COMPACT_LAYOUT)
	{
		side->row_format = weir_row_format(desc, desc->natts, NULL);
		return;
	}
	side->omits_key = weir_row_format_is_exact(side->key_format);
	for (int i = 0; side->omits_key && i < join->node->nkeys; i++)
		omitted = bms_add_member(omitted, side->plan->keys[i]);
	for (int column = 0; column < desc->natts; column++)
		if (!bms_is_member(column, omitted))
			columns[count++] = column;
	side->row_format = weir_row_format_compact(desc, count, columns);
}

static void
init_side(JoinOp *join, int index)
{
	WeirOp *op = &join->op;
	TupleDesc desc = op->node->inputs[index]->desc;
	Side *side = &join->sides[index];
	JoinType type = join->node->type;
	const char *name = index == 0 ? "left" : "right";

	side->plan = &join->node->sides[index];
	side->offset = index == 0 ? 0 : join->sides[0].ncolumns;
	side->ncolumns = desc->natts;
	side->key_format = weir_row_format(desc, join->node->nkeys, side->plan->keys);
	init_row_format(join, side, desc);
	side->rows = weir_lists_create(op->store, op->node->id, psprintf("%s rows", name),
								   side->key_format, compare_items, side);
	side->new_rows = weir_list_buffer_create(side->rows, WEIR_HELD_BYTES);
	side->admit =
		weir_timers_create(op, psprintf("%s admit", name), desc, &side->plan->admit, NULL, NULL);
	side->retire =
		weir_timers_create(op, psprintf("%s retire", name), desc, &side->plan->retire, NULL, NULL);
	side->armed =
		weir_store_space(op->store, op->node->id, psprintf("%s armed", name), side->key_format);
	weir_timers_name_keys(side->retire, side->armed, side->rows);
	if (op->entry->chores & CHORE_REFILL)
		side->former_rows =
			weir_lists_create(op->store, op->node->id, psprintf(WEIR_FORMER_SPACE "%s rows", name),
							  side->key_format, compare_items, side);
	side->shows_unmatched =
		type == JOIN_FULL || (index == 0 && (type == JOIN_LEFT || type == JOIN_ANTI));
	side->shows_matched = index == 0 && (type == JOIN_SEMI || join->node->marks);
	init_times(join, index);
}

static void
join_init(WeirOp *op)
{
	JoinOp *join = (JoinOp *) op;
	const JoinNode *node = (const JoinNode *) op->node;
	TupleDesc desc = op->node->desc;

	join->node = node;
	init_side(join, 0);
	init_side(join, 1);
	join->shows_pairs = node->type != JOIN_SEMI && node->type != JOIN_ANTI;
	join->keys_only = node->nbounds == 0 && node->condition == NULL;

	/*
	 * In a full join a key's left rows may retire first.  Its right rows could then not
	 * tell from the total that they have had a match, so they need notes.
	 */
	if (node->type == JOIN_FULL && (node->sides[0].retire.floor || node->sides[1].retire.floor))
		join->keys_only = false;
	if (node->condition)
		join->condition = weir_evaluator_create(node->condition, desc, op->vectorize);
	join->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir join row", ALLOCSET_DEFAULT_SIZES);
	join->pair_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir join pair", ALLOCSET_DEFAULT_SIZES);

	join->values = palloc0(desc->natts * sizeof(Datum));
	join->isnull = palloc0(desc->natts * sizeof(bool));
	if (node->marks)
		join->isnull[desc->natts - 1] = true;
	join->lone_values = palloc0(desc->natts * sizeof(Datum));
	join->lone_isnull = palloc0(desc->natts * sizeof(bool));
	join->pair = weir_batch_create(desc, 1);
	for (int i = 0; i < desc->natts; i++)
		join->pair->columns[i] = (Column){.values = &join->values[i], .isnull = &join->isnull[i]};
}

void
weir_join_arm(Side *side, Slice timeline, Slice key, int64 value)
{
	weir_store_put(side->armed, key, WEIR_SLICE(&value, sizeof(value)));
	weir_timers_add(side->retire, timeline, value, key, 1);
}

/* Emits the rows that retire without a match, if they have waited for that. */
static void
emit_unmatched(JoinOp *join, int index, const Timer *timer)
{
	Side *side = &join->sides[index];
	ListCursor *cursor;
	ListItem item;

	if (join->keys_only && weir_list_total(join->sides[1 - index].rows, timer->payload) > 0)
		return;
	cursor = weir_list_open(side->rows, timer->payload, false, NULL, NULL);
	while (weir_list_next(cursor, &item) && weir_item_is_before(&timer->limit, item.bytes))
	{
		MemoryContext outer;

		if (item.note > 0)
			continue;
		outer = MemoryContextSwitchTo(join->pair_context);
		weir_join_decode(join, side, timer->payload, item.bytes);
		weir_join_emit_lone(join, side, false, item.count);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(join->pair_context);
	}
	weir_list_close(cursor);
}

/*
 * Where the total of a key's right rows tells its left rows whether they have a
 * match, the right rows stay until the left ones go, even if they are due sooner.
 */
static bool
right_outlasts_left(const JoinOp *join)
{
	return join->keys_only && join->node->type != JOIN_INNER;
}

static void
retire(JoinOp *join, int index, const Timer *timer)
{
	Side *side = &join->sides[index];
	Slice armed = weir_store_get(side->armed, timer->payload);
	ListCursor *cursor;
	ListItem item;

	/* An earlier timer has replaced this one. */
	if (armed.data == NULL || weir_slice_int64(armed, 0) != timer->value)
		return;
	if (index == 1 && right_outlasts_left(join) &&
		weir_list_total(join->sides[0].rows, timer->payload) > 0)
	{
		weir_store_delete(side->armed, timer->payload);
		return;
	}
	if (side->shows_unmatched && !join->op.node->updating)
		emit_unmatched(join, index, timer);
	weir_list_remove(side->rows, timer->payload, weir_item_is_before, &timer->limit);

	cursor = weir_list_open(side->rows, timer->payload, false, NULL, NULL);
	if (weir_list_next(cursor, &item))
		weir_join_arm(side, timer->timeline, timer->payload, weir_slice_int64(item.bytes, 0));
	else
		weir_store_delete(side->armed, timer->payload);
	weir_list_close(cursor);
}

static void
retire_left(WeirOp *op, const Timer *timer)
{
	JoinOp *join = (JoinOp *) op;
	Side *right = &join->sides[1];

	retire(join, 0, timer);
	if (right_outlasts_left(join) && weir_timers_active(right->retire) &&
		weir_store_get(right->armed, timer->payload).data == NULL &&
		weir_list_total(join->sides[0].rows, timer->payload) == 0)
		weir_list_remove(right->rows, timer->payload, NULL, NULL);
}

static void
retire_right(WeirOp *op, const Timer *timer)
{
	retire((JoinOp *) op, 1, timer);
}

static void
join_drain(WeirOp *op)
{
	JoinOp *join = (JoinOp *) op;

	for (int i = 0; i < 2; i++)
		weir_list_buffer_flush(join->sides[i].new_rows);
	weir_timers_fire(join->sides[0].retire, retire_left);
	weir_timers_fire(join->sides[1].retire, retire_right);
	if (join->condition)
		weir_evaluator_reset(join->condition);
}

static void
arm_old_key(void *arg, Slice key)
{
	Side *side = arg;
	ListCursor *cursor = weir_list_open(side->rows, key, false, NULL, NULL);
	ListItem item;

	if (weir_list_next(cursor, &item))
		weir_join_arm(side, WEIR_NO_TIMELINE, key, weir_slice_int64(item.bytes, 0));
	weir_list_close(cursor);
}

static void
join_revise(WeirOp *op)
{
	for (Side *side = ((JoinOp *) op)->sides; side < ((JoinOp *) op)->sides + 2; side++)
		if (weir_timers_active(side->retire))
			weir_lists_each(side->rows, arm_old_key, side);
}

static void
join_recall(WeirOp *op, int input, Refill *refill)
{
	const Side *side = &((JoinOp *) op)->sides[input];

	weir_stored_rows_recall(op, input, side->former_rows, side->omits_key ? side->key_format : NULL,
							side->row_format, side->ntimes * (int) sizeof(int64), refill);
}

static const char *
type_name(JoinType type)
{
	switch (type)
	{
		case JOIN_LEFT:
			return "left";
		case JOIN_FULL:
			return "full";
		case JOIN_SEMI:
			return "semi";
		case JOIN_ANTI:
			return "anti";
		default:
			return "inner";
	}
}

static void
join_explain(const WeirOp *op, OperatorInfo *info)
{
	const JoinOp *join = (const JoinOp *) op;
	const char *bounds[2];

	info->label = psprintf("%s join", join->node->marks ? "mark" : type_name(join->node->type));
	for (int i = 0; i < 2; i++)
	{
		bool retires = weir_timers_active(join->sides[i].retire);

		bounds[i] = retires ? "until the watermark rules out a match" : "for ever";
		if (!retires && !op->node->inputs[i]->grows)
			bounds[i] = "while they are in the input";
		info->unbounded |= !retires && op->node->inputs[i]->grows;
	}
	info->bound = bounds[0] == bounds[1]
					  ? psprintf("rows are kept %s", bounds[0])
					  : psprintf("left rows are kept %s, right rows %s", bounds[0], bounds[1]);
}

const OperatorMethods weir_join_methods = {
	.name = "join",
	.layout = COMPACT_LAYOUT,
	.size = sizeof(JoinOp),
	.init = join_init,
	.push = weir_join_push,
	.drain = join_drain,
	.explain = join_explain,
	.revise = join_revise,
	.recall = join_recall,
};
