/*
 * placement.c
 *		Which hopping windows an event counts in.
 *
 * Neighbouring events mostly share their windows, so the arithmetic is done
 * once for a span of time.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "batch/guard.h"
#include "operator/aggregate/placement.h"

/* The start of the last window that starts by then. */
static int128
start_by(const AggregateNode *node, int128 time)
{
	int128 phase = (time - node->origin) % node->slide;

	return time - (phase < 0 ? phase + node->slide : phase);
}

int128
weir_hop_reaching(const AggregateNode *node, int64 time)
{
	return start_by(node, (int128) time - node->size) + node->slide;
}

static bool
has_integer_time(const AggregateNode *node)
{
	return weir_time_is_integer(TupleDescAttr(node->node.desc, node->nkeys)->atttypid);
}

bool
weir_hop_is_in_range(const AggregateNode *node, int128 start)
{
	int128 end = start + node->size;

	if (has_integer_time(node))
		return start > WEIR_TIME_MIN && end < WEIR_TIME_MAX;
	return IS_VALID_TIMESTAMP(start) && IS_VALID_TIMESTAMP(end);
}

static void
raise_out_of_range(void *arg)
{
	ereport(ERROR,
			errcode(has_integer_time(((Grouping *) arg)->node)
						? ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE
						: ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			errmsg("window bound is out of range"));
}

/* The windows of a time, and the times that have the same. */
typedef struct TimeSpan
{
	int64 from;
	int64 to;
	WindowRun run;
	bool has_windows;
	bool in_range;
} TimeSpan;

static TimeSpan
span_around(const AggregateNode *node, int64 time)
{
	int128 first = weir_hop_reaching(node, time);
	int128 last = start_by(node, time);

	if (weir_hop_is_infinite(time) && !has_integer_time(node))
		return (TimeSpan){time, time, {time, time}, true, true};
	if (!weir_hop_is_in_range(node, first) || !weir_hop_is_in_range(node, last))
		return (TimeSpan){time, time, {0}, first <= last, false};
	return (TimeSpan){Max(last, first - node->slide + node->size),
					  Min(last + node->slide, first + node->size) - 1,
					  {last, first},
					  first <= last,
					  true};
}

/*
 * Rejects a row that misses any of its windows.  Returns whether it counts in some.
 *
 * With windows of ten minutes every five, and all before 10:12 over, an event at 10:07
 * has missed the window of 10:00 but is in time for that of 10:05.  It is reported as
 * late, and counts in the second.
 */
static bool
place_row(Grouping *g, const Batch *batch, int row, const TimeSpan *span, Placement *place)
{
	int64 limit = weir_timers_limit(g->timers, batch, row);

	if (!span->in_range)
	{
		weir_reject_row(&g->op, batch, row, weir_guard_call(raise_out_of_range, g));
		return false;
	}
	if (weir_hop_last_time(g->node, span->run.last) < limit)
	{
		weir_reject_late(&g->op, batch, row);
		return false;
	}

	/*
	 * A withdrawal must find the pane of its row, so rows that may be withdrawn always go
	 * into the pane of all their windows, and count in each that has not left yet.
	 * runtime/hop_laps.c has windows leave in time, unless another input holds them open.
	 */
	if (g->updating && g->node->deadline.timeline < 0)
		limit = weir_timers_drained_limit(g->timers);
	*place = (Placement){span->run, span->run.first};
	if (weir_hop_last_time(g->node, span->run.first) >= limit)
		return true;
	weir_reject_late(&g->op, batch, row);

	/* Any other row gets a pane that is not in the windows that it has missed. */
	place->open = (int64) weir_hop_reaching(g->node, limit);
	if (!g->updating)
		place->run.first = place->open;
	return true;
}

const Batch *
weir_hops_place(Grouping *g, const Batch *batch, Placement **placements)
{
	int column = g->node->deadline.column;
	Oid type = getBaseType(TupleDescAttr(g->input, column)->atttypid);
	int32 *rows = palloc(batch->nrows * sizeof(int32));
	TimeSpan span = {.from = 1, .to = 0};
	int nrows = 0;

	*placements = palloc(batch->nrows * sizeof(Placement));
	for (int row = 0; row < batch->nrows; row++)
	{
		int64 time = weir_time_from_datum(batch->columns[column].values[row], type);

		if (weir_column_isnull(&batch->columns[column], row))
			continue;
		if (time < span.from || time > span.to)
			span = span_around(g->node, time);
		if (span.has_windows && place_row(g, batch, row, &span, *placements + nrows))
			rows[nrows++] = row;
	}
	return nrows == batch->nrows ? batch : weir_batch_gather(batch, rows, nrows);
}
