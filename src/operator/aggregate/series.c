/*
 * series.c
 *		Finds the window after a tumbling or calendar window, for fill.
 *
 * The keys that make up a window are functions of one time, and their floors
 * name those functions.  So the next window is what these give at the first
 * reading that takes the deadline's function past this one.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "operator/aggregate/series.h"

struct Series
{
	Grouping *grouping;
	FloorState *deadline;
	FloorState **floors; /* by key; NULL unless it is part of the window */
	Oid *types;
	RowFormat *format;	  /* of the other keys */
	SortedLists *windows; /* by series, the values of its groups */
	Datum *values;
	bool *isnull;

	/* Series close one window after another, so they ask the same in turn. */
	int64 last_value;
	int64 last_passed_at;
};

/* A key that can have any value, as in a union of hours and days, goes by its floor. */
static bool
has_own_windows(const Floor *floor)
{
	const Floor *values = weir_floor_values(floor);

	return (values->kind == FLOOR_SHIFT ? values->input : values)->kind != FLOOR_CLOCK;
}

static FloorState *
prepare_key(const Floor *floor, const Floor *deadline)
{
	return weir_floor_prepare(has_own_windows(deadline) ? weir_floor_values(floor) : floor);
}

Series *
weir_series_create(Grouping *grouping)
{
	const AggregateNode *node = grouping->node;
	const ColumnTraits *traits = node->node.inputs[0]->traits;
	int base = traits[node->deadline.column].base;
	Series *series = palloc0(sizeof(Series));
	int *others = palloc(node->nkeys * sizeof(int));
	int nothers = 0;

	series->grouping = grouping;
	series->deadline = prepare_key(node->deadline.floor, node->deadline.floor);
	series->floors = palloc0(node->nkeys * sizeof(FloorState *));
	series->types = palloc(node->nkeys * sizeof(Oid));
	for (int key = 0; key < node->nkeys; key++)
	{
		series->types[key] = getBaseType(TupleDescAttr(grouping->input, key)->atttypid);
		if (key == node->deadline.column)
			series->floors[key] = series->deadline;
		else if (base > 0 && traits[key].base == base)
			series->floors[key] = prepare_key(traits[key].floor, node->deadline.floor);
		else
			others[nothers++] = key;
	}
	series->format = weir_row_format(grouping->input, nothers, others);
	series->windows = weir_lists_create(grouping->op.store, node->node.id, "series", series->format,
										weir_grouping_compare_items, NULL);
	series->values = palloc(grouping->input->natts * sizeof(Datum));
	series->isnull = palloc(grouping->input->natts * sizeof(bool));
	series->last_value = WEIR_TIME_MIN;
	return series;
}

static Slice
encode(const Series *series, const RowFormat *format)
{
	StringInfoData bytes;

	initStringInfo(&bytes);
	weir_row_encode(format, series->values, series->isnull, &bytes);
	return WEIR_SLICE_OF(&bytes);
}

void
weir_series_count(Series *series, Slice key, int64 value, int change)
{
	weir_row_decode(series->grouping->key_format, key, series->values, series->isnull);
	weir_list_add(series->windows, encode(series, series->format),
				  WEIR_SLICE(&value, sizeof(value)), change, 0);
}

static int64
passed_at(Series *series, int64 value)
{
	if (value != series->last_value)
	{
		series->last_passed_at = weir_floor_passes(series->deadline, value);
		series->last_value = value;
	}
	return series->last_passed_at;
}

/* The key of the decoded series' window at a reading. */
static Slice
key_at(Series *series, int64 reading)
{
	for (int key = 0; key < series->grouping->node->nkeys; key++)
	{
		if (series->floors[key] != NULL)
			series->values[key] =
				weir_time_to_datum(weir_floor_at(series->floors[key], reading), series->types[key]);
	}
	return encode(series, series->grouping->key_format);
}

/* The first window from this one on that has a group, if it is below limit. */
static int64
end_of_gap(Series *series, int64 value, int64 limit)
{
	ListCursor *cursor = weir_list_open(series->windows, encode(series, series->format), false,
										weir_item_is_before, &value);
	ListItem item;

	if (weir_list_next(cursor, &item))
		limit = Min(limit, weir_slice_int64(item.bytes, 0));
	weir_list_close(cursor);
	return limit;
}

bool
weir_series_next(Series *series, const Timer *timer, Slice *key, int64 *value)
{
	int64 reading = timer->value == WEIR_TIME_MIN ? WEIR_TIME_MAX : passed_at(series, timer->value);
	int128 width;

	if (reading == WEIR_TIME_MAX)
		return false;
	*value = weir_floor_at(series->deadline, reading);
	if (*value == WEIR_TIME_MAX)
		return false;
	weir_row_decode(series->grouping->key_format, timer->payload, series->values, series->isnull);
	*key = key_at(series, reading);

	/* Calendar windows vary a little, and a gap is measured by the one before it. */
	width = (int128) *value - timer->value;
	if (((int128) timer->limit - *value) / width > WEIR_MAX_FILL)
	{
		int64 end = end_of_gap(series, *value, timer->limit);
		int128 nwindows = ((int128) end - *value) / width;

		if (nwindows <= WEIR_MAX_FILL)
			return true;
		weir_grouping_note_gap(series->grouping, &(GroupName){*key}, nwindows);
		if (end == WEIR_TIME_MAX)
			return false;
		*value = end;
		*key = key_at(series, passed_at(series, end - 1));
	}
	return true;
}
