/*
 * session_rows.c
 *		The rows of each key by time, for sessions whose input changes.
 *
 * Each key has a sorted list, whose items are a time and an input row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/aggregate/session_rows.h"

struct SessionRows
{
	Grouping *grouping;
	RowFormat *format;
	SortedLists *lists;
	StringInfoData item;
};

static int
compare_rows(const void *arg, Slice a, Slice b)
{
	int order = weir_grouping_compare_items(arg, a, b);

	return order != 0 ? order : weir_slice_compare(a, b);
}

static bool
is_by(const void *time, Slice item)
{
	return weir_slice_int64(item, 0) <= *(const int64 *) time;
}

SessionRows *
weir_session_rows_create(Grouping *grouping)
{
	SessionRows *rows = palloc(sizeof(SessionRows));

	rows->grouping = grouping;
	rows->format = weir_row_format(grouping->input, grouping->input->natts, NULL);
	rows->lists = weir_lists_create(grouping->op.store, grouping->op.node->id, "history",
									grouping->key_format, compare_rows, NULL);
	initStringInfo(&rows->item);
	return rows;
}

bool
weir_session_rows_add(SessionRows *rows, Slice key, int64 time, const Batch *batch, int row)
{
	StringInfo item = &rows->item;
	int weight = weir_batch_weight(batch, row);

	resetStringInfo(item);
	appendBinaryStringInfo(item, (const char *) &time, sizeof(time));
	weir_row_encode_at(rows->format, batch, row, item);
	return weir_list_add(rows->lists, key, WEIR_SLICE_OF(item), weight, 0) > 0 || weight > 0;
}

int64
weir_session_rows_nearest(SessionRows *rows, Slice key, int64 time, bool backward)
{
	ListCursor *cursor =
		weir_list_open(rows->lists, key, backward, backward ? is_by : weir_item_is_before, &time);
	ListItem item;

	weir_aggregate_check_state(weir_list_next(cursor, &item));
	time = weir_slice_int64(item.bytes, 0);
	weir_list_close(cursor);
	return time;
}

static void
add_to_state(Grouping *g, const Batch *batch, Slice *state)
{
	int32 *group_of = palloc0(batch->nrows * sizeof(int32));

	weir_grouping_set(g, state,
					  *weir_accumulate_apply(
						  weir_accumulate_evaluate(g->accumulators, batch, group_of, 1, state)));
}

/* Moves the builder's rows from one state to another, and empties it. */
static void
move_rows(Grouping *g, BatchBuilder *builder, Slice *from, Slice *to)
{
	Batch batch = *weir_builder_batch(builder);

	if (batch.nrows == 0)
		return;
	add_to_state(g, &batch, to);
	batch.weights = memset(palloc(batch.nrows), -1, batch.nrows);
	add_to_state(g, &batch, from);
	weir_builder_reset(builder);
}

Slice
weir_session_rows_split(SessionRows *rows, Slice key, int64 first, int64 last, Slice *state)
{
	Grouping *g = rows->grouping;
	ListCursor *cursor = weir_list_open(rows->lists, key, false, weir_item_is_before, &first);
	BatchBuilder *builder = weir_builder_create(g->input);
	Datum *values = palloc(g->input->natts * sizeof(Datum));
	bool *isnull = palloc(g->input->natts * sizeof(bool));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir session split", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Slice split = {0};
	ListItem item;

	while (weir_list_next(cursor, &item) && is_by(&last, item.bytes))
	{
		for (int64 copies = item.count; copies > 0; copies--)
		{
			CHECK_FOR_INTERRUPTS();
			weir_row_decode(rows->format, weir_slice_after(item.bytes, sizeof(int64)), values,
							isnull);
			if (weir_builder_add(builder, values, isnull, 1))
				move_rows(g, builder, state, &split);
			MemoryContextReset(scratch);
		}
	}
	move_rows(g, builder, state, &split);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	weir_builder_free(builder);
	weir_list_close(cursor);
	return split;
}

void
weir_session_rows_forget(SessionRows *rows, Slice key, int64 last)
{
	weir_list_remove(rows->lists, key, is_by, &last);
}
