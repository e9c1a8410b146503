/*
 * match.c
 *		Stores the rows that arrive at a join, and matches them against the other side's.
 *
 * A batch without withdrawals is stored key by key, and each short list of the
 * other side is read once.  Pairs still come in the order of the rows.  Only the
 * other side's rows need to find these, so unless they retire they wait in a buffer
 * until one of those comes.  That is what makes the load of a large table quick.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "batch/select.h"
#include "operator/join/join.h"

/* The most of one key's rows that are kept decoded while a batch is matched. */
#define MAX_PARTNERS 8
#define MAX_PARTNER_BYTES 4096

/* An arriving row. */
typedef struct ArrivingRow
{
	const JoinOp *join;
	int side;
	Slice key;
	int64 *times;
	int weight;
	int64 siblings; /* if the join goes by totals: the key's rows on this side before it */
} ArrivingRow;

/* The other side's rows of one key. */
typedef struct Partners
{
	bool any;
	bool complete; /* or else they must be read from the list */
	bool alone;	   /* they have had no match so far, and show it */
	int count;
	ListItem *items;
	Datum *values; /* row after row */
	bool *isnull;
} Partners;

void
weir_join_emit_lone(JoinOp *join, const Side *side, bool matched, int64 copies)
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
	if (side->shows_unmatched && join->op.node->updating)
		weir_join_emit_lone(join, side, false, -copies);
	if (side->shows_matched)
		weir_join_emit_lone(join, side, true, copies);
}

static inline bool
shows_matches(const Side *side)
{
	return side->shows_matched || side->shows_unmatched;
}

static inline void
decode_item(const Side *side, Slice key, Slice item, Datum *values, bool *isnull)
{
	if (side->omits_key)
		weir_row_decode(side->key_format, key, values, isnull);
	weir_row_decode(side->row_format, weir_slice_after(item, side->ntimes * sizeof(int64)), values,
					isnull);
}

void
weir_join_decode(JoinOp *join, const Side *side, Slice key, Slice item)
{
	decode_item(side, key, item, join->values + side->offset, join->isnull + side->offset);
}

static bool
bound_holds(const ArrivingRow *probe, int index, Slice item)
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
is_out_of_reach(const ArrivingRow *probe, Slice item, bool early)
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
bounds_hold(const ArrivingRow *probe, Slice item)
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

/* A pair that raises an error does not match, when it is withdrawn as when it was added. */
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

/* The arriving row matches a stored item. */
static void
join_pair(JoinOp *join, const ArrivingRow *probe, const ListItem *item)
{
	const Side *other = &join->sides[1 - probe->side];

	if (shows_matches(other))
	{
		int64 partners = join->keys_only ? probe->siblings : item->note;

		if (!join->keys_only)
			weir_list_add(other->rows, probe->key, item->bytes, 0, probe->weight);
		if (partners == 0 || partners + probe->weight == 0)
			emit_match_change(join, other, probe->weight * item->count);
	}
	if (join->shows_pairs)
		weir_emit_copies(&join->op, join->values, join->isnull, probe->weight * item->count);
}

/* Returns the number of the other side's rows that match. */
static int64
match(JoinOp *join, const ArrivingRow *probe)
{
	const Side *other = &join->sides[1 - probe->side];
	int64 matches = 0;
	ListCursor *cursor;
	ListItem item;

	if (join->keys_only && !join->shows_pairs &&
		(probe->side == 0 || (probe->siblings != 0 && probe->siblings + probe->weight != 0)))
		return weir_list_total(other->rows, probe->key);

	cursor = weir_list_open(other->rows, probe->key, false,
							join->node->nbounds > 0 ? is_too_early : NULL, probe);
	while (weir_list_next(cursor, &item) && !is_out_of_reach(probe, item.bytes, false))
	{
		MemoryContext outer;

		CHECK_FOR_INTERRUPTS();
		if (!bounds_hold(probe, item.bytes))
			continue;
		outer = MemoryContextSwitchTo(join->pair_context);
		weir_join_decode(join, other, probe->key, item.bytes);
		if (condition_holds(join, probe->weight))
		{
			matches += item.count;
			join_pair(join, probe, &item);
		}
		MemoryContextSwitchTo(outer);
		MemoryContextReset(join->pair_context);
	}
	weir_list_close(cursor);
	return matches;
}

/* Makes sure that the key has a timer no later than this row's. */
static void
arm_for_row(Side *side, const ArrivingRow *probe, const Batch *batch, int row)
{
	Slice armed = weir_store_get(side->armed, probe->key);

	if (armed.data == NULL || weir_slice_int64(armed, 0) > probe->times[0])
		weir_join_arm(side, weir_timers_timeline(side->retire, batch, row), probe->key,
					  probe->times[0]);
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

/* By row, its item.  That of a row which can match nothing has no data. */
static Slice *
make_items(const JoinOp *join, const ArrivingRow *probe, const Batch *batch)
{
	const Side *side = &join->sides[probe->side];
	int times_len = side->ntimes * (int) sizeof(int64);
	Slice *items = weir_rows_encode(side->row_format, batch, NULL, batch->nrows, times_len, 0);

	for (int i = 0; i < batch->nrows; i++)
	{
		if (!read_times(join, side, batch, i, probe->times))
			items[i].data = NULL;
		else if (times_len > 0)
			memcpy(unconstify(char *, items[i].data), probe->times, times_len);
	}
	return items;
}

/* The probe has the row's key. */
static void
join_row(JoinOp *join, ArrivingRow *probe, const Batch *batch, int row, Slice item)
{
	Side *side = &join->sides[probe->side];
	int64 before;
	int64 matches;

	probe->weight = weir_batch_weight(batch, row);
	weir_batch_get_row(batch, row, join->values + side->offset, join->isnull + side->offset);
	if (!read_times(join, side, batch, row, probe->times))
	{
		if (side->shows_unmatched)
			weir_join_emit_lone(join, side, false, probe->weight);
		return;
	}

	before = weir_list_add(side->rows, probe->key, item, probe->weight, 0);
	if (probe->weight < 0 && before == 0)
		return;
	if (before == 0 && weir_timers_active(side->retire))
		arm_for_row(side, probe, batch, row);
	if (join->keys_only && shows_matches(&join->sides[1 - probe->side]))
		probe->siblings = weir_list_total(side->rows, probe->key) - probe->weight;

	matches = match(join, probe);
	if (!shows_matches(side))
		return;
	if (before == 0 && matches > 0 && !join->keys_only)
		weir_list_add(side->rows, probe->key, item, 0, matches);
	if (matches > 0 ? side->shows_matched : side->shows_unmatched && join->op.node->updating)
		weir_join_emit_lone(join, side, matches > 0, probe->weight);
}

static void
join_by_row(JoinOp *join, ArrivingRow *probe, const Batch *batch)
{
	const Side *side = &join->sides[probe->side];
	Slice *keys = weir_rows_encode(side->key_format, batch, NULL, batch->nrows, 0, 0);
	Slice *items = make_items(join, probe, batch);
	MemoryContext outer = MemoryContextSwitchTo(join->row_context);

	for (int row = 0; row < batch->nrows; row++)
	{
		for (int i = 0; i < 2; i++)
			weir_lists_warm(join->sides[i].rows, keys + row, weir_keys_to_warm(row, batch->nrows));
		probe->key = keys[row];
		join->op.cause = weir_cause_of(&join->op, batch, row);
		join_row(join, probe, batch, row, items[row]);
		MemoryContextReset(join->row_context);
	}
	MemoryContextSwitchTo(outer);
}

/* Stores rows of the probe's key, and if at_once not by way of the buffer.  items is used up. */
static void
store_rows(JoinOp *join, ArrivingRow *probe, const Batch *batch, const int32 *rows, Slice *items,
		   int count, bool at_once)
{
	Side *side = &join->sides[probe->side];
	bool retires = weir_timers_active(side->retire);
	ListItem *changes;
	int nitems = 0;

	for (int i = 0; i < count; i++)
	{
		if (items[i].data == NULL)
			continue;
		if (retires && (nitems == 0 || weir_slice_int64(items[i], 0) < probe->times[0]))
		{
			probe->times[0] = weir_slice_int64(items[i], 0);
			arm_for_row(side, probe, batch, rows[i]);
		}
		items[nitems++] = items[i];
	}
	if (!retires && !at_once)
	{
		weir_list_buffer_add(side->new_rows, probe->key, items, nitems);
		return;
	}
	changes = palloc(nitems * sizeof(ListItem));
	for (int i = 0; i < nitems; i++)
		changes[i] = (ListItem){items[i], 1};
	weir_list_add_all(side->rows, probe->key, changes,
					  weir_lists_sort(side->rows, changes, nitems));
}

/* They are decoded if they are few, and if that is wanted. */
static Partners
read_partners(const Side *other, Slice key, bool decode)
{
	int64 total = weir_list_total(other->rows, key);
	Partners partners = {.any = total > 0, .complete = decode && total <= MAX_PARTNERS};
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
		decode_item(other, key, item.bytes, partners.values + at, partners.isnull + at);
		partners.items[partners.count++] = item;
	}
	weir_list_close(cursor);
	return partners;
}

static void
match_partners(JoinOp *join, const ArrivingRow *probe, const Partners *partners)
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

/* Whether a match changes notes, so that a row whose key has partners must go by join_row(). */
static inline bool
keeps_notes(const JoinOp *join)
{
	return join->node->type != JOIN_INNER && !join->keys_only;
}

/* Stores a batch's rows, but for those left to join_row().  Returns the partners of each group. */
static Partners *
store_groups(JoinOp *join, ArrivingRow *probe, const Batch *batch, const RowGroups *groups,
			 const Slice *items)
{
	const Side *side = &join->sides[probe->side];
	const Side *other = &join->sides[1 - probe->side];
	GroupedRows grouped = weir_rows_by_group(groups, batch->nrows);
	Slice *by_key = palloc(batch->nrows * sizeof(Slice));
	Partners *partners = palloc(groups->ngroups * sizeof(Partners));

	for (int i = 0; i < batch->nrows; i++)
		by_key[i] = items[grouped.rows[i]];
	for (int group = 0; group < groups->ngroups; group++)
	{
		int first = grouped.starts[group];
		int count = grouped.starts[group + 1] - first;
		int nwarm = weir_keys_to_warm(group, groups->ngroups);
		Partners *known = &partners[group];

		if (nwarm > 0)
			weir_lists_warm(other->rows, groups->keys + group, nwarm);
		if (nwarm > 0 && (weir_timers_active(side->retire) || shows_matches(other)))
			weir_lists_warm(side->rows, groups->keys + group, nwarm);
		probe->key = groups->keys[group];
		*known =
			read_partners(other, probe->key, join->shows_pairs && !keeps_notes(join) && count > 1);
		if (known->any && keeps_notes(join))
			continue;

		/* A key's first rows skip the buffer, so that the next batch can tell that it has some. */
		known->alone =
			known->any && shows_matches(other) && weir_list_total(side->rows, probe->key) == 0;
		store_rows(join, probe, batch, grouped.rows + first, by_key + first, count, known->alone);
	}
	return partners;
}

/* Matches a row that is stored already, and whose key has partners. */
static void
match_stored(JoinOp *join, ArrivingRow *probe, const Partners *partners, bool is_first_match)
{
	const Side *side = &join->sides[probe->side];

	probe->siblings = is_first_match ? 0 : 1;
	if (is_first_match || (join->shows_pairs && !partners->complete))
		match(join, probe);
	else if (join->shows_pairs)
		match_partners(join, probe, partners);
	if (side->shows_matched)
		weir_join_emit_lone(join, side, true, 1);
}

/* Joins a batch without withdrawals. */
static void
join_by_key(JoinOp *join, ArrivingRow *probe, const Batch *batch)
{
	const Side *side = &join->sides[probe->side];
	MemoryContext outer = CurrentMemoryContext;
	RowGroups groups;
	Slice *items = make_items(join, probe, batch);
	Partners *partners;

	weir_row_group(side->key_format, batch, join->op.vectorize, &groups);
	partners = store_groups(join, probe, batch, &groups, items);

	MemoryContextSwitchTo(join->row_context);
	for (int row = 0; row < batch->nrows; row++)
	{
		int group = groups.group_of[row];
		const Partners *known = &partners[group];

		CHECK_FOR_INTERRUPTS();
		if (!known->any && !side->shows_unmatched)
			continue;
		weir_batch_get_row(batch, row, join->values + side->offset, join->isnull + side->offset);
		probe->key = groups.keys[group];
		join->op.cause = weir_cause_of(&join->op, batch, row);
		if (!known->any)
			weir_join_emit_lone(join, side, false, 1);
		else if (keeps_notes(join))
			join_row(join, probe, batch, row, items[row]);
		else if (read_times(join, side, batch, row, probe->times))
			match_stored(join, probe, known, known->alone && row == groups.first_row[group]);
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

void
weir_join_push(WeirOp *op, int input, const Batch *batch)
{
	JoinOp *join = (JoinOp *) op;
	ArrivingRow probe = {.join = join, .side = input, .weight = 1};

	probe.times = palloc(join->sides[input].ntimes * sizeof(int64));
	batch = weir_timers_admit(join->sides[input].admit, batch);
	weir_list_buffer_flush(join->sides[1 - input].new_rows);
	if (can_join_by_key(join, batch))
		join_by_key(join, &probe, batch);
	else
	{
		weir_list_buffer_flush(join->sides[input].new_rows);
		join_by_row(join, &probe, batch);
	}
}
