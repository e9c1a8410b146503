/*
 * join.c
 *		Joins two changing inputs on equal keys, bounds in time and a condition.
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
 * A key has one timer, for its first row, rather than one for every row.
 *
 * A batch without retractions is stored key by key, and each short list of the
 * other side is read once.  Pairs still come in the order of the rows.  Only the
 * other side's rows need to find these, so unless they retire they wait in a buffer
 * until one of those comes.  That is what makes the load of a large table quick.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "batch/select.h"
#include "operator/kernel/evaluate.h"
#include "operator/stored_rows.h"
#include "operator/timers.h"
#include "state/list_buffer.h"

/* The most of one key's rows that are kept decoded while a batch is matched. */
#define MAX_PARTNERS 8
#define MAX_PARTNER_BYTES 4096

typedef struct Side
{
	const JoinSide *plan;
	int offset; /* of its columns in the output */
	int ncolumns;
	RowFormat *key_format;
	RowFormat *row_format;
	SortedLists *rows;
	ListBuffer *new_rows;
	SortedLists *former_rows; /* for CHORE_REFILL */
	Timers *admit;
	Timers *retire;
	Space *armed; /* by key, the value of its timer */

	int ntimes; /* int64s ahead of an item's row, and the columns that they come from */
	int *time_columns;
	Oid *time_types;
	bool *in_step; /* by bound: it rises with the list's order */

	bool shows_unmatched;
	bool shows_matched; /* the left side of a semi join, or of one that marks */
} Side;

typedef struct JoinOp
{
	WeirOp op;
	const JoinNode *node;
	Side sides[2];
	bool shows_pairs;
	bool keys_only; /* all rows of a key match alike, so totals can stand for notes */
	Evaluator *condition;
	MemoryContext row_context;
	MemoryContext pair_context;

	/* The pair being looked at, also as a batch of one row. */
	Datum *values;
	bool *isnull;
	Batch *pair;
	bool pair_holds;
	Datum *lone_values; /* one side of it, with NULLs for the other */
	bool *lone_isnull;
} JoinOp;

/* An arriving row. */
typedef struct Probe
{
	const JoinOp *join;
	int side;
	Slice key;
	int64 *times;
	int weight;
} Probe;

/* The other side's rows of one key. */
typedef struct Partners
{
	bool complete; /* or else they must be read from the list */
	int count;
	ListItem *items;
	Datum *values; /* row after row */
	bool *isnull;
} Partners;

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
	side->row_format = weir_row_format(desc, desc->natts, NULL);
	side->rows = weir_lists_create(op->store, op->node->id, psprintf("%s rows", name),
								   side->key_format, compare_items, side);
	side->new_rows = weir_list_buffer_create(side->rows, compare_items, side, WEIR_HELD_BYTES);
	side->admit =
		weir_timers_create(op, psprintf("%s admit", name), desc, &side->plan->admit, NULL, NULL);
	side->retire =
		weir_timers_create(op, psprintf("%s retire", name), desc, &side->plan->retire, NULL, NULL);
	side->armed =
		weir_store_space(op->store, op->node->id, psprintf("%s armed", name), side->key_format);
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

	/* A key's left rows may retire first, and its right rows could not tell that they had a match.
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

/* Emits one side of the current pair by itself. */
static void
emit_lone(JoinOp *join, const Side *side, bool matched, int64 copies)
{
	int ncolumns = join->op.node->desc->natts;

	memset(join->lone_values, 0, ncolumns * sizeof(Datum));
	memset(join->lone_isnull, true, ncolumns);
	memcpy(join->lone_values + side->offset, join->values + side->offset,
		   side->ncolumns * sizeof(Datum));
	memcpy(join->lone_isnull + side->offset, join->isnull + side->offset, side->ncolumns);
	if (join->node->marks)
	{
		join->lone_values[ncolumns - 1] = BoolGetDatum(matched);
		join->lone_isnull[ncolumns - 1] = false;
	}
	weir_emit_copies(&join->op, join->lone_values, join->lone_isnull, copies);
}

/* Copies of a row have come to be matched (above 0) or have ceased to be. */
static void
emit_match_change(JoinOp *join, const Side *side, int64 copies)
{
	if (side->shows_unmatched && join->op.node->changing)
		emit_lone(join, side, false, -copies);
	if (side->shows_matched)
		emit_lone(join, side, true, copies);
}

static void
decode_item(JoinOp *join, const Side *side, Slice item)
{
	weir_row_decode(side->row_format, weir_slice_after(item, side->ntimes * sizeof(int64)),
					join->values + side->offset, join->isnull + side->offset);
}

static bool
bound_holds(const Probe *probe, int index, Slice item)
{
	const JoinBound *bound = &probe->join->node->bounds[index];
	int64 own = probe->times[index + 1];
	int64 stored = weir_slice_int64(item, index + 1);

	if (own == stored)
		return !bound->strict;
	return (own < stored) == (bound->lesser == probe->side);
}

/* Whether an item fails a bound in such a way that all before it, or all after it, do too. */
static bool
is_out_of_reach(const Probe *probe, Slice item, bool early)
{
	const JoinNode *node = probe->join->node;
	const Side *other = &probe->join->sides[1 - probe->side];

	for (int i = 0; i < node->nbounds; i++)
		if (other->in_step[i] && (node->bounds[i].lesser == probe->side) == early &&
			!bound_holds(probe, i, item))
			return true;
	return false;
}

static bool
is_too_early(const void *probe, Slice item)
{
	return is_out_of_reach(probe, item, true);
}

static bool
bounds_hold(const Probe *probe, Slice item)
{
	for (int i = 0; i < probe->join->node->nbounds; i++)
		if (!bound_holds(probe, i, item))
			return false;
	return true;
}

static void
evaluate_condition(void *arg)
{
	JoinOp *join = arg;
	int32 row;

	join->pair_holds = weir_evaluate_filter(join->condition, join->pair, &row) > 0;
}

/* A pair that raises an error does not match, when it is retracted as when it was added. */
static bool
condition_holds(JoinOp *join, int weight)
{
	ErrorData *error = NULL;

	if (join->condition == NULL)
		return true;
	if (weir_evaluator_can_fail(join->condition))
		error = weir_guard_call(evaluate_condition, join);
	else
		evaluate_condition(join);
	if (error == NULL)
		return join->pair_holds;
	weir_evaluator_reset(join->condition);
	if (weight > 0)
		weir_reject_row(&join->op, join->pair, 0, error);
	else
		weir_reject_withdraw(&join->op, join->pair, 0);
	return false;
}

/*
 * The arriving row matches a stored item.  partners is the item's number of
 * matches before, if the join goes by totals.
 */
static void
join_pair(JoinOp *join, const Probe *probe, const ListItem *item, int64 partners)
{
	const Side *other = &join->sides[1 - probe->side];

	if (other->shows_matched || other->shows_unmatched)
	{
		if (!join->keys_only)
		{
			partners = item->note;
			weir_list_add(other->rows, probe->key, item->bytes, 0, probe->weight);
		}
		if (partners == 0 || partners + probe->weight == 0)
			emit_match_change(join, other, probe->weight * item->count);
	}
	if (join->shows_pairs)
		weir_emit_copies(&join->op, join->values, join->isnull, probe->weight * item->count);
}

/* Returns the number of the other side's rows that match. */
static int64
match(JoinOp *join, const Probe *probe)
{
	const Side *other = &join->sides[1 - probe->side];
	int64 partners = 0;
	int64 matches = 0;
	ListCursor *cursor;
	ListItem item;

	if (join->keys_only && join->node->type != JOIN_INNER)
	{
		partners = weir_list_total(join->sides[probe->side].rows, probe->key) - probe->weight;
		if (!join->shows_pairs &&
			(probe->side == 0 || (partners != 0 && partners + probe->weight != 0)))
			return weir_list_total(other->rows, probe->key);
	}

	cursor = weir_list_open(other->rows, probe->key, false,
							join->node->nbounds > 0 ? is_too_early : NULL, probe);
	while (weir_list_next(cursor, &item) && !is_out_of_reach(probe, item.bytes, false))
	{
		MemoryContext outer;

		CHECK_FOR_INTERRUPTS();
		if (!bounds_hold(probe, item.bytes))
			continue;
		outer = MemoryContextSwitchTo(join->pair_context);
		decode_item(join, other, item.bytes);
		if (condition_holds(join, probe->weight))
		{
			matches += item.count;
			join_pair(join, probe, &item, partners);
		}
		MemoryContextSwitchTo(outer);
		MemoryContextReset(join->pair_context);
	}
	weir_list_close(cursor);
	return matches;
}

static void
arm(Side *side, Slice timeline, Slice key, int64 value)
{
	weir_store_put(side->armed, key, WEIR_SLICE(&value, sizeof(value)));
	weir_timers_add(side->retire, timeline, value, key, 1);
}

/* Makes sure that the key has a timer no later than this row's. */
static void
arm_for_row(Side *side, const Probe *probe, const Batch *batch, int row)
{
	Slice armed = weir_store_get(side->armed, probe->key);

	if (armed.data == NULL || weir_slice_int64(armed, 0) > probe->times[0])
		arm(side, weir_timers_timeline(side->retire, batch, row), probe->key, probe->times[0]);
}

/* Returns false if a NULL keeps the row from matching anything. */
static inline bool
read_times(const JoinOp *join, const Side *side, const Batch *batch, int row, int64 *times)
{
	for (int i = join->node->nsame; i < join->node->nkeys; i++)
		if (weir_column_isnull(&batch->columns[side->plan->keys[i]], row))
			return false;
	for (int i = 0; i < side->ntimes; i++)
	{
		const Column *column = &batch->columns[side->time_columns[i]];

		if (weir_column_isnull(column, row))
			return false;
		times[i] = weir_time_from_datum(column->values[row], side->time_types[i]);
	}
	return true;
}

static inline void
append_item(const Side *side, const int64 *times, const Batch *batch, int row, StringInfo out)
{
	appendBinaryStringInfo(out, (const char *) times, side->ntimes * (int) sizeof(int64));
	weir_row_encode_at(side->row_format, batch, row, out);
}

static void
join_row(JoinOp *join, int index, const Batch *batch, int row, StringInfo key, StringInfo item)
{
	Side *side = &join->sides[index];
	Probe probe = {.join = join, .side = index, .weight = weir_batch_weight(batch, row)};
	int64 before;
	int64 matches;

	probe.times = palloc(side->ntimes * sizeof(int64));
	weir_batch_get_row(batch, row, join->values + side->offset, join->isnull + side->offset);
	if (!read_times(join, side, batch, row, probe.times))
	{
		if (side->shows_unmatched)
			emit_lone(join, side, false, probe.weight);
		return;
	}

	resetStringInfo(key);
	resetStringInfo(item);
	weir_row_encode_at(side->key_format, batch, row, key);
	probe.key = WEIR_SLICE_OF(key);
	append_item(side, probe.times, batch, row, item);
	before = weir_list_add(side->rows, probe.key, WEIR_SLICE_OF(item), probe.weight, 0);
	if (probe.weight < 0 && before == 0)
		return;
	if (before == 0 && weir_timers_active(side->retire))
		arm_for_row(side, &probe, batch, row);

	matches = match(join, &probe);
	if (!side->shows_matched && !side->shows_unmatched)
		return;
	if (before == 0 && matches > 0 && !join->keys_only)
		weir_list_add(side->rows, probe.key, WEIR_SLICE_OF(item), 0, matches);
	if (matches > 0 ? side->shows_matched : side->shows_unmatched && join->op.node->changing)
		emit_lone(join, side, matches > 0, probe.weight);
}

/* Stores rows of the probe's key. */
static void
store_rows(JoinOp *join, Probe *probe, const Batch *batch, const int32 *rows, int count,
		   StringInfo item)
{
	Side *side = &join->sides[probe->side];
	Slice *items = palloc(count * sizeof(Slice));
	bool retires = weir_timers_active(side->retire);
	int64 earliest = WEIR_TIME_MAX;
	int nitems = 0;

	for (int i = 0; i < count; i++)
	{
		if (!read_times(join, side, batch, rows[i], probe->times))
			continue;
		if (retires && (nitems == 0 || probe->times[0] < earliest))
		{
			earliest = probe->times[0];
			arm_for_row(side, probe, batch, rows[i]);
		}
		resetStringInfo(item);
		append_item(side, probe->times, batch, rows[i], item);
		items[nitems++] = weir_slice_copy(WEIR_SLICE_OF(item));
	}
	if (retires)
		weir_list_add_each(side->rows, probe->key, items, nitems);
	else
		weir_list_buffer_add(side->new_rows, probe->key, items, nitems);
}

/* They are decoded if they are few, and if that is wanted. */
static Partners
read_partners(const Side *other, Slice key, bool decode)
{
	int64 total = weir_list_total(other->rows, key);
	Partners partners = {.complete = total <= (decode ? MAX_PARTNERS : 0)};
	ListCursor *cursor;
	ListItem item;
	int64 bytes = 0;

	if (total == 0 || !partners.complete)
		return partners;
	partners.items = palloc(total * sizeof(ListItem));
	partners.values = palloc(total * other->ncolumns * sizeof(Datum));
	partners.isnull = palloc(total * other->ncolumns * sizeof(bool));
	cursor = weir_list_open(other->rows, key, false, NULL, NULL);
	while (partners.count < total && weir_list_next(cursor, &item))
	{
		int at = partners.count * other->ncolumns;

		if ((bytes += item.bytes.len) > MAX_PARTNER_BYTES)
		{
			partners.complete = false;
			break;
		}
		item.bytes = weir_slice_copy(item.bytes);
		weir_row_decode(other->row_format,
						weir_slice_after(item.bytes, other->ntimes * sizeof(int64)),
						partners.values + at, partners.isnull + at);
		partners.items[partners.count++] = item;
	}
	weir_list_close(cursor);
	return partners;
}

static void
match_partners(JoinOp *join, const Probe *probe, const Partners *partners)
{
	const Side *other = &join->sides[1 - probe->side];

	for (int i = 0, at = 0; i < partners->count; i++, at += other->ncolumns)
	{
		if (!bounds_hold(probe, partners->items[i].bytes))
			continue;
		for (int column = 0; column < other->ncolumns; column++)
		{
			join->values[other->offset + column] = partners->values[at + column];
			join->isnull[other->offset + column] = partners->isnull[at + column];
		}
		if (condition_holds(join, 1))
			weir_emit_copies(&join->op, join->values, join->isnull, partners->items[i].count);
	}
}

static inline bool
has_none(const Partners *partners)
{
	return partners->complete && partners->count == 0;
}

/*
 * Joins a batch without retractions.  In any join but an inner one, a match changes notes or
 * depends on the row's own list.  There a row whose key has partners goes by join_row().
 */
static void
join_by_key(JoinOp *join, int index, const Batch *batch)
{
	Side *side = &join->sides[index];
	const Side *other = &join->sides[1 - index];
	Probe probe = {.join = join, .side = index, .weight = 1};
	MemoryContext outer = CurrentMemoryContext;
	bool inner = join->node->type == JOIN_INNER;
	StringInfo key = makeStringInfo();
	StringInfo item = makeStringInfo();
	RowGroups groups;
	GroupedRows grouped;
	Partners *partners;

	weir_row_group(side->key_format, batch, join->op.vectorize, &groups);
	grouped = weir_rows_by_group(&groups, batch->nrows);
	partners = palloc0(groups.ngroups * sizeof(Partners));
	probe.times = palloc(side->ntimes * sizeof(int64));
	for (int group = 0; group < groups.ngroups; group++)
	{
		int count = grouped.starts[group + 1] - grouped.starts[group];
		int nwarm = weir_keys_to_warm(group, groups.ngroups);

		weir_lists_warm(other->rows, groups.keys + group, nwarm);
		if (weir_timers_active(side->retire))
			weir_lists_warm(side->rows, groups.keys + group, nwarm);
		probe.key = groups.keys[group];
		partners[group] = read_partners(other, probe.key, inner && count > 1);
		if (!inner && !has_none(&partners[group]))
			continue;
		MemoryContextSwitchTo(join->row_context);
		store_rows(join, &probe, batch, grouped.rows + grouped.starts[group], count, item);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(join->row_context);
	}

	MemoryContextSwitchTo(join->row_context);
	for (int row = 0; row < batch->nrows; row++)
	{
		const Partners *known = &partners[groups.group_of[row]];

		CHECK_FOR_INTERRUPTS();
		if (has_none(known) && !side->shows_unmatched)
			continue;
		weir_batch_get_row(batch, row, join->values + side->offset, join->isnull + side->offset);
		probe.key = groups.keys[groups.group_of[row]];
		if (has_none(known))
			emit_lone(join, side, false, 1);
		else if (!inner)
			join_row(join, index, batch, row, key, item);
		else if (!read_times(join, side, batch, row, probe.times))
			continue;
		else if (known->complete)
			match_partners(join, &probe, known);
		else
			match(join, &probe);
		MemoryContextReset(join->row_context);
	}
	MemoryContextSwitchTo(outer);
}

static bool
can_join_by_key(const JoinOp *join, const Batch *batch)
{
	const JoinSide *sides = join->node->sides;

	return batch->nrows > 1 &&
		   (batch->weights == NULL || !memchr(batch->weights, -1, batch->nrows)) &&
		   (join->node->type == JOIN_INNER || (!sides[0].retire.floor && !sides[1].retire.floor));
}

static void
join_push(WeirOp *op, int input, const Batch *batch)
{
	JoinOp *join = (JoinOp *) op;
	StringInfoData key;
	StringInfoData item;
	MemoryContext outer;

	batch = weir_timers_admit(join->sides[input].admit, batch);
	weir_list_buffer_flush(join->sides[1 - input].new_rows);
	if (can_join_by_key(join, batch))
	{
		join_by_key(join, input, batch);
		return;
	}
	weir_list_buffer_flush(join->sides[input].new_rows);
	initStringInfo(&key);
	initStringInfo(&item);
	outer = MemoryContextSwitchTo(join->row_context);
	for (int row = 0; row < batch->nrows; row++)
	{
		join_row(join, input, batch, row, &key, &item);
		MemoryContextReset(join->row_context);
	}
	MemoryContextSwitchTo(outer);
}

static bool
is_retired(const void *limit, Slice item)
{
	return weir_slice_int64(item, 0) < *(const int64 *) limit;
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
	while (weir_list_next(cursor, &item) && is_retired(&timer->limit, item.bytes))
	{
		MemoryContext outer;

		if (item.note > 0)
			continue;
		outer = MemoryContextSwitchTo(join->pair_context);
		decode_item(join, side, item.bytes);
		emit_lone(join, side, false, item.count);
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
	if (side->shows_unmatched && !join->op.node->changing)
		emit_unmatched(join, index, timer);
	weir_list_remove(side->rows, timer->payload, is_retired, &timer->limit);

	cursor = weir_list_open(side->rows, timer->payload, false, NULL, NULL);
	if (weir_list_next(cursor, &item))
		arm(side, timer->timeline, timer->payload, weir_slice_int64(item.bytes, 0));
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
join_settle(WeirOp *op)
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
		arm(side, WEIR_NO_TIMELINE, key, weir_slice_int64(item.bytes, 0));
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

	weir_stored_rows_recall(op, input, side->former_rows, side->row_format,
							side->ntimes * (int) sizeof(int64), refill);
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
	.layout = 1,
	.size = sizeof(JoinOp),
	.init = join_init,
	.push = join_push,
	.settle = join_settle,
	.explain = join_explain,
	.revise = join_revise,
	.recall = join_recall,
};
