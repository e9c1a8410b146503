/*
 * unsorted.c
 *		Warns of a load whose own order makes most of its events late.
 *
 * Only the statement's own events are compared, so nothing is read.  A batch
 * whose summary shows it to be in order costs three comparisons.  The count may
 * be too low, but is never too high: such a batch is not noted by timeline, and
 * timelines beyond a limit are not followed.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"

#include "batch/row.h"
#include "shared/settings.h"
#include "shared/shared.h"
#include "shared/worker.h"
#include "stream/unsorted.h"

/* Fewer late events than this are no load, and are as easily seen in weir.streams. */
#define LEAST_LATE 10

#define MOST_TIMELINES 100000

typedef struct Newest
{
	uint64 timeline; /* a hash of its value */
	int64 time;
} Newest;

/* By row, where its timeline's newest time is kept; NULL for one that is not followed. */
static int64 **
find_timelines(LoadOrder *order, const LogLayout *layout, const Batch *batch, MemoryContext context)
{
	int column = weir_layout_column(layout, layout->options->timeline);
	int64 **by_row = palloc(batch->nrows * sizeof(int64 *));
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Newest), .hcxt = context};
	RowGroups groups;

	if (order->timelines == NULL)
		order->timelines =
			hash_create("weir load order", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	weir_row_group(weir_row_format(layout->desc, 1, &column), batch, weir_vectorize, &groups);
	for (int group = 0; group < groups.ngroups; group++)
	{
		Slice value = groups.keys[group];
		uint64 hash = hash_bytes_extended((const unsigned char *) value.data, value.len, 0);
		bool has_room = hash_get_num_entries(order->timelines) < MOST_TIMELINES;
		bool found;
		Newest *newest =
			hash_search(order->timelines, &hash, has_room ? HASH_ENTER : HASH_FIND, &found);

		if (newest != NULL && !found)
			newest->time = WEIR_TIME_MIN;
		by_row[groups.first_row[group]] = newest ? &newest->time : NULL;
	}
	for (int row = 0; row < batch->nrows; row++)
		by_row[row] = by_row[groups.first_row[groups.group_of[row]]];
	return by_row;
}

/* An outlier makes no other event late.  This may call an integer time one that is none. */
static bool
may_be_outlier(const StreamOptions *options, int64 time, int64 newest, TimestampTz now)
{
	int64 base = weir_time_is_integer(options->time_type) ? newest : now;

	return time == WEIR_TIME_MAX || (options->max_ahead != WEIR_OFF && base != WEIR_TIME_MIN &&
									 time > weir_time_add(base, options->max_ahead));
}

void
weir_unsorted_add(LoadOrder *order, const LogLayout *layout, const Batch *batch,
				  const TimeSummary *times, MemoryContext context)
{
	const StreamOptions *options = layout->options;
	const Column *column = &batch->columns[weir_layout_column(layout, options->time)];
	TimestampTz now = weir_clock_now();
	int64 **timelines = NULL;

	order->events += batch->nrows;
	if (times->lag <= options->lateness &&
		times->least >= weir_time_add(order->newest, -options->lateness))
	{
		if (!may_be_outlier(options, times->greatest, Max(order->newest, times->least), now))
			order->newest = Max(order->newest, times->greatest);
		return;
	}
	if (options->timeline != InvalidAttrNumber)
		timelines = find_timelines(order, layout, batch, context);
	for (int row = 0; row < batch->nrows; row++)
	{
		int64 time = weir_time_from_datum(column->values[row], options->time_type);
		int64 *newest = timelines ? timelines[row] : &order->newest;

		if (newest == NULL)
			continue;
		if (time < weir_time_add(*newest, -options->lateness))
			order->late++;
		else if (time > *newest && !may_be_outlier(options, time, *newest, now))
			*newest = time;
	}
}

void
weir_unsorted_warn(const LoadOrder *order, const LogLayout *layout)
{
	static const char *const fates[] = {
		[DISORDER_KEEP] = "Views whose windows have closed will send them to weir.rejects.",
		[DISORDER_DROP] = "They will go to weir.rejects.",
		[DISORDER_ADJUST] = "They will get the watermark as their time."};

	/* A source or a sink has nobody to tell. */
	if (order->late < LEAST_LATE || order->late <= order->events / 2 || weir_am_worker())
		return;
	Assert(layout->options->disorder != DISORDER_ERROR);
	ereport(
		WARNING, errcode(ERRCODE_WARNING),
		errmsg(
			"%lld of %lld events for stream \"%s\" are late, because they are not sorted by time",
			(long long) order->late, (long long) order->events, get_rel_name(layout->relid)),
		errdetail_internal("%s", fates[layout->options->disorder]),
		errhint("Sort the load, as with ORDER BY %s, or raise the stream's lateness.",
				quote_identifier(get_attname(layout->relid, layout->options->time, false))));
}
