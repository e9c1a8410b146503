/*
 * tick.c
 *		Lets the clock move a watermark, when a view is waiting for that.
 *
 * With arrival time or "idle", the watermark is a function of the clock, which
 * the sequencer applies whenever it places a batch.  A quiet log is given an
 * empty batch only at the moment that some view has work to do, so a database
 * in which nothing waits writes nothing.
 * The same goes for a table that a view has given "idle", but there the view applies the clock.
 *
 * A stream that has never had an event has no time for the clock to carry on
 * from.  The clock's own would be wrong in a replay: if "looks" is at 09:00 of
 * last year, all of last year's "orders" would be late.  So the idle stream
 * borrows the watermark of the furthest stream that the waiting view reads, here
 * 09:00, and goes on as if it had had an event then.  The tick brings that time
 * as its StoredBatch.newest.  It is never ahead of the clock, so a reader cannot
 * make today's events late by joining a stream with one of its own.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "log/table_watermark.h"
#include "log/watermark.h"
#include "shared/shared.h"

/* The least time between two ticks of one log. */
#define TICK_US (50 * 1000)

typedef struct Upstream
{
	const LogInfo *log;
	const LogLayout *layout;
} Upstream;

typedef struct TimedTable
{
	const LogInfo *log;
	const TableTime *time; /* for one of its views */
} TimedTable;

/* The streams and tables that a view's rows come from. */
typedef struct Ancestry
{
	List *seen;	   /* relations; views form no cycles, but many paths may lead to one log */
	List *streams; /* Upstream of each that has a time */
	List *tables;  /* TimedTables */
	bool locked;   /* one was passed over */
} Ancestry;

static void
add_stream(Ancestry *ancestry, int64 id, Oid relid)
{
	Upstream *stream;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
	{
		ancestry->locked = true;
		return;
	}
	if (!weir_is_stream(relid))
		return;
	stream = palloc(sizeof(Upstream));
	*stream = (Upstream){weir_log_read(id), weir_layout_of_log(id)};
	if (stream->log != NULL && stream->layout->options->time != InvalidAttrNumber)
		ancestry->streams = lappend(ancestry->streams, stream);
}

static void
add_inputs(Ancestry *ancestry, const ViewProgress *view)
{
	check_stack_depth();
	for (int i = 0; view != NULL && i < view->ninputs; i++)
	{
		LogInfo *log = weir_log_read(view->inputs[i].log);

		if (log != NULL && view->times != NULL)
		{
			TimedTable *table = palloc(sizeof(TimedTable));

			*table = (TimedTable){log, &view->times[i]};
			ancestry->tables = lappend(ancestry->tables, table);
		}
		if (log == NULL || list_member_oid(ancestry->seen, log->relid))
			continue;
		ancestry->seen = lappend_oid(ancestry->seen, log->relid);
		if (log->reader == 0)
			add_stream(ancestry, log->id, log->relid);
		else
			add_inputs(ancestry, weir_progress_of(log->relid));
	}
}

/* The time that a stream without one may borrow, or WEIR_TIME_MIN. */
static int64
time_to_lend(const Ancestry *ancestry, TimestampTz now)
{
	int64 furthest = WEIR_TIME_MIN;
	ListCell *cell;

	foreach(cell, ancestry->tables)
		furthest = Max(furthest, ((TimedTable *) lfirst(cell))->time->watermark);
	foreach(cell, ancestry->streams)
	{
		const Upstream *stream = lfirst(cell);
		const StreamOptions *options = stream->layout->options;
		int64 watermark = weir_watermark_now(stream->log, options);

		if (!weir_time_is_integer(options->time_type) &&
			!weir_watermark_borrows(stream->log, options))
			furthest = Max(furthest, watermark);
	}
	return Min(furthest, now);
}

/* When the clock has done what a tick should record, or DT_NOEND. */
static TimestampTz
clock_due(const Upstream *stream, int64 time)
{
	const StreamOptions *options = stream->layout->options;
	TimestampTz due = DT_NOEND;

	if (weir_stream_has_event_time(options) && options->idle_us == WEIR_OFF)
		return DT_NOEND;
	if (stream->log->watermark < time)
		due = weir_watermark_reaches(stream->log, options, time);
	if (options->timeline != InvalidAttrNumber && options->idle_us != WEIR_OFF)
	{
		TimestampTz timeline_due = weir_timelines_next_due(stream->layout);

		due = Min(due, timeline_due);
	}
	return due;
}

static TimestampTz
await_stream(const Upstream *stream, int64 time, int64 lent, TimestampTz now)
{
	const LogInfo *log = stream->log;
	const StreamOptions *options = stream->layout->options;
	StoredBatch tick = weir_stored_empty(log->id);
	TimestampTz due = clock_due(stream, time);

	if (log->watermark < time && weir_watermark_borrows(log, options))
	{
		TimestampTz idle_from = weir_watermark_idle_from(log, options);
		int64 offered = weir_time_add(lent, -options->lateness);

		if (log->arrival == DT_NOBEGIN)
			due = now; /* nothing says since when it is silent, so count from this tick */
		else if (offered >= time || (offered > log->watermark && log->watermark == WEIR_TIME_MIN))
		{
			due = idle_from;
			tick.newest = lent;
		}
		else if (due > now)
		{
			/* Through a view that this stream holds back, no news of the others comes. */
			TimestampTz again = weir_time_add(now, Max(options->idle_us, TICK_US));

			return Min(due, again);
		}
	}
	due = Max(due, weir_time_add(log->arrival, TICK_US));
	if (due > now)
		return due;
	weir_stored_write(&tick, GetCurrentCommandId(true));
	return now + 2 * TICK_US;
}

static TimestampTz
await_table(const TimedTable *table, int64 time, TimestampTz now)
{
	TimestampTz due = weir_table_time_due(table->time, time);
	StoredBatch tick = weir_stored_empty(table->log->id);

	due = Max(due, weir_time_add(table->log->arrival, TICK_US));
	if (due > now)
		return due;
	weir_stored_write(&tick, GetCurrentCommandId(true));
	return now + 2 * TICK_US;
}

TimestampTz
weir_log_await(const ViewProgress *view, int64 time)
{
	TimestampTz now = weir_clock_now();
	Ancestry ancestry = {0};
	TimestampTz next;
	ListCell *cell;
	int64 lent;

	if (time == WEIR_TIME_MAX)
		return DT_NOEND;
	add_inputs(&ancestry, view);
	lent = time_to_lend(&ancestry, now);
	next = ancestry.locked ? now + 2 * TICK_US : DT_NOEND;
	foreach(cell, ancestry.streams)
	{
		TimestampTz when = await_stream(lfirst(cell), time, lent, now);

		next = Min(next, when);
	}
	foreach(cell, ancestry.tables)
	{
		TimestampTz when = await_table(lfirst(cell), time, now);

		next = Min(next, when);
	}
	return next;
}

/*
 * Its own stream or table is best.  Else each view on the way passes the entry on,
 * if only as one without rows.
 */
void
weir_log_tick(const ViewProgress *view)
{
	const ViewProgress *upstream = NULL;

	check_stack_depth();
	for (int i = 0; i < view->ninputs; i++)
	{
		const LogInfo *log = weir_log_read(view->inputs[i].log);
		const ViewProgress *writer = log && log->reader != 0 ? weir_progress_of(log->relid) : NULL;
		StoredBatch tick = weir_stored_empty(view->inputs[i].log);

		if (log != NULL && writer == NULL)
		{
			weir_stored_write(&tick, GetCurrentCommandId(true));
			return;
		}
		if (writer != NULL && (upstream == NULL || upstream->paused))
			upstream = writer;
	}
	if (upstream != NULL)
		weir_log_tick(upstream);
}
