/*
 * watermark.c
 *		The rules of event time: watermarks, lateness, outliers and idleness.
 *
 * A verdict depends only on the events before it and on the clock, never on
 * where batches begin.  The clock's effect is a function of the time since the
 * log's last entry, so it too is the same however often it is applied.
 *
 * With lateness = '5 min' and idle = '1 min':
 *
 *		event		newest		watermark
 *		10:00		10:00		09:55
 *		10:08		10:08		10:03
 *		10:03		10:08		10:03		on time, since it is not before the watermark
 *		10:02		10:08		10:03		late
 *
 * If nothing comes for three minutes now, the stream has been idle for two of them,
 * and its watermark is 10:05.  No entry says so until the next batch is placed, or a
 * view asks for one: see tick.c.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "log/watermark.h"
#include "shared/shared.h"

static bool
follows_clock(const StreamOptions *options)
{
	return options->time != InvalidAttrNumber && options->time == options->arrival;
}

/* The watermark once no timeline holds it back. */
static int64
unhindered(const LogInfo *log, const StreamOptions *options)
{
	return Max(log->watermark, weir_time_add(log->newest, -options->lateness));
}

/*
 * Before its first event, a stream's silence counts from its creation or its
 * last entry.  If it has a watermark then, it has borrowed that for being idle.
 */
TimestampTz
weir_watermark_idle_from(const LogInfo *log, const StreamOptions *options)
{
	if (options->idle_us == WEIR_OFF || log->arrival == DT_NOBEGIN)
		return DT_NOEND;
	if (log->active != DT_NOBEGIN)
		return weir_time_add(log->active, options->idle_us);
	if (log->watermark != WEIR_TIME_MIN)
		return log->arrival;
	return weir_time_add(log->arrival, options->idle_us);
}

bool
weir_watermark_borrows(const LogInfo *log, const StreamOptions *options)
{
	return options->idle_us != WEIR_OFF && weir_stream_has_event_time(options) &&
		   !weir_time_is_integer(options->time_type) &&
		   (log->active == DT_NOBEGIN || unhindered(log, options) == WEIR_TIME_MIN);
}

static int64
watermark_at(const LogInfo *log, const StreamOptions *options, TimestampTz now)
{
	TimestampTz from = weir_watermark_idle_from(log, options);

	now = Max(now, log->arrival);
	if (follows_clock(options))
		return Max(log->watermark, weir_time_add(now, -options->lateness));
	if (now < from)
		return log->watermark;
	if (weir_time_is_integer(options->time_type))
		return unhindered(log, options);
	return weir_time_add(unhindered(log, options), now - Max(from, log->arrival));
}

int64
weir_watermark_now(const LogInfo *log, const StreamOptions *options)
{
	return watermark_at(log, options, weir_clock_now());
}

TimestampTz
weir_watermark_reaches(const LogInfo *log, const StreamOptions *options, int64 time)
{
	TimestampTz from = weir_watermark_idle_from(log, options);
	int64 base = unhindered(log, options);
	int64 distance;

	if (follows_clock(options))
		return weir_time_add(time, options->lateness);
	if (time <= base)
		return from;
	if (weir_time_is_integer(options->time_type) || base == WEIR_TIME_MIN ||
		pg_sub_s64_overflow(time, base, &distance))
		return DT_NOEND;
	return weir_time_add(Max(from, log->arrival), distance);
}

/* Brings the stream's watermark up to what its events allow. */
static void
raise_watermark(Tracker *tracker)
{
	LogInfo *log = tracker->log;

	if (tracker->timelines == NULL)
		log->all_timelines = log->watermark = unhindered(log, tracker->options);
	else if (!tracker->trial)
	{
		int64 least = weir_timelines_least(tracker->timelines);

		log->watermark = Max(log->watermark, least);
	}
}

Tracker *
weir_tracker_begin(const LogLayout *layout, LogInfo *log, bool trial)
{
	Tracker *tracker = palloc0(sizeof(Tracker));
	const StreamOptions *options = layout->options;
	TimestampTz now = weir_clock_now();

	now = Max(now, log->arrival);
	log->watermark = watermark_at(log, options, now);

	/* An event cannot arrive late, even after weir.advance() has outrun the clock. */
	if (follows_clock(options))
		now = Max(now, log->watermark);
	log->arrival = now;

	*tracker = (Tracker){layout, options, log, now, NULL, trial};
	if (options->timeline != InvalidAttrNumber && !follows_clock(options))
		tracker->timelines = weir_timelines_create(layout, log, now);
	if (tracker->timelines != NULL && !trial)
		weir_timelines_expire(tracker->timelines);
	if (!follows_clock(options))
		raise_watermark(tracker);
	else
		log->all_timelines = log->watermark;
	return tracker;
}

/* The greatest time that is no outlier. */
static int64
outlier_limit(const Tracker *tracker, int64 newest, int64 watermark)
{
	int64 base = tracker->now;
	int64 limit;

	if (weir_time_is_integer(tracker->options->time_type))
		base = Max(newest, watermark);
	if (tracker->options->max_ahead == WEIR_OFF || base == WEIR_TIME_MIN)
		return WEIR_TIME_MAX - 1;
	limit = weir_time_add(base, tracker->options->max_ahead);
	return Min(limit, WEIR_TIME_MAX - 1);
}

bool
weir_tracker_skim(Tracker *tracker, const TimeSummary *times)
{
	const StreamOptions *options = tracker->options;
	LogInfo *log = tracker->log;
	int64 newest = log->newest;

	log->active = tracker->now;
	if (!weir_stream_has_event_time(options))
	{
		if (follows_clock(options))
			log->newest = tracker->now;
		return true;
	}

	/* The first integer time sets the limit for the second, and is at least the least. */
	if (newest == WEIR_TIME_MIN && log->watermark == WEIR_TIME_MIN)
		newest = times->least;
	if (tracker->timelines != NULL || times->least == WEIR_TIME_MIN ||
		times->least < log->watermark || times->lag > options->lateness ||
		times->greatest > outlier_limit(tracker, newest, log->watermark))
		return false;
	log->newest = Max(log->newest, times->greatest);
	raise_watermark(tracker);
	return true;
}

static Verdict
judge_event(Tracker *tracker, Timeline *timeline, int64 time)
{
	LogInfo *log = tracker->log;
	Verdict verdict = {TIMING_ON_TIME, time, log->watermark, log->newest, log->watermark};

	if (timeline != NULL)
	{
		verdict.watermark = Max(timeline->watermark, log->all_timelines);
		verdict.newest = timeline->newest;
	}
	if (time < verdict.watermark)
		verdict.timing = TIMING_LATE;
	else if (time > outlier_limit(tracker, verdict.newest, verdict.watermark))
	{
		verdict.timing = TIMING_OUTLIER;
		time = WEIR_TIME_MIN;
	}

	log->newest = Max(log->newest, time);
	if (timeline != NULL)
		weir_timelines_event(tracker->timelines, timeline, time);
	raise_watermark(tracker);
	return verdict;
}

Verdict *
weir_tracker_judge(Tracker *tracker, const Batch *batch)
{
	const StreamOptions *options = tracker->options;
	const Column *times = &batch->columns[weir_layout_column(tracker->layout, options->time)];
	Timeline **owners = tracker->timelines ? weir_timelines_find(tracker->timelines, batch) : NULL;
	Verdict *verdicts = palloc(sizeof(Verdict) * batch->nrows);

	for (int row = 0; row < batch->nrows; row++)
		verdicts[row] = judge_event(tracker, owners ? owners[row] : NULL,
									weir_time_from_datum(times->values[row], options->time_type));
	return verdicts;
}

static void
advance(Tracker *tracker, int64 time)
{
	LogInfo *log = tracker->log;

	log->watermark = Max(log->watermark, time);
	log->all_timelines = Max(log->all_timelines, time);
	log->active = tracker->now;
	if (follows_clock(tracker->options))
		log->arrival = tracker->now = Max(tracker->now, time);
}

void
weir_tracker_promise(Tracker *tracker, const StoredBatch *stored)
{
	LogInfo *log = tracker->log;

	if (stored->watermark != WEIR_TIME_MIN)
		advance(tracker, stored->watermark);

	/* A first event that has come in the meantime makes the loan void. */
	if (stored->newest != WEIR_TIME_MIN && weir_watermark_borrows(log, tracker->options))
	{
		log->watermark =
			Max(log->watermark, weir_time_add(stored->newest, -tracker->options->lateness));
		raise_watermark(tracker);
	}
}

char *
weir_tracker_explain(const Tracker *tracker, const Verdict *verdict)
{
	Oid type = tracker->options->time_type;
	char *time = weir_time_to_text(verdict->time, type);

	Assert(verdict->timing != TIMING_ON_TIME);
	if (verdict->timing == TIMING_LATE)
		return psprintf("event time %s is before the watermark %s", time,
						weir_time_to_text(verdict->watermark, type));
	if (verdict->time == WEIR_TIME_MAX)
		return psprintf("event time %s can never be reached", time);
	return psprintf("event time %s is more than max_ahead beyond %s", time,
					weir_time_is_integer(type) ? "the newest time" : "the clock");
}
