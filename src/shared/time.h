/*
 * time.h
 *		Event time as an int64, and the progress that travels with batches.
 *
 * timestamptz and timestamp are their own microseconds, a date is its midnight
 * as a timestamp, and an integer is itself.  Infinities are the ends of int64.
 *
 * A window that is spelt by hand can also be a number with a fraction, or a text such as
 * '2024-05-01 10:05'.  Those get int64s in the same order, which are good only for
 * comparing: close numbers may share one.
 */
#ifndef WEIR_SHARED_TIME_H
#define WEIR_SHARED_TIME_H

#include "catalog/pg_type_d.h"
#include "common/int.h"

#define WEIR_TIME_MIN PG_INT64_MIN /* also "no watermark yet" */
#define WEIR_TIME_MAX PG_INT64_MAX

/* One timeline's watermark has moved. */
typedef struct TimelineMove
{
	Datum value; /* of the stream's timeline column */
	bool isnull;
	int64 time;
} TimelineMove;

/* What is promised about the rows still to come.  No field goes backwards. */
typedef struct Progress
{
	int64 time;		/* the watermark; with timelines, their least */
	int64 position; /* the least position still to come */

	/* Every timeline, known or not, has reached all_timelines; these have gone further. */
	int64 all_timelines;
	int nmoves;
	const TimelineMove *moves;
} Progress;

#define WEIR_NO_PROGRESS ((Progress){WEIR_TIME_MIN, WEIR_TIME_MIN, WEIR_TIME_MIN, 0, NULL})

/* Types are base types here, not domains. */
extern bool weir_time_is_type(Oid type);
extern bool weir_time_has_scale(Oid type); /* it is one of those, or a window can have it */
extern int64 weir_time_from_datum(Datum value, Oid type);

/*
 * Rounds down to a day for a date, and clamps to the type's finite range unless infinite.
 * There is no way back to a text.
 */
extern Datum weir_time_to_datum(int64 time, Oid type);

/* For messages: an event time or a watermark of a column of that type. */
extern char *weir_time_to_text(int64 time, Oid type);

/*
 * Reads the value of a duration option: an integer for integer types, else an
 * interval (a day is 24 hours, a month 30 days).  Refuses a negative one.
 */
extern int64 weir_duration_parse(const char *option, const char *value, Oid type);

static inline bool
weir_time_is_integer(Oid type)
{
	return type == INT8OID || type == INT4OID || type == INT2OID;
}

/* Addition that leaves the infinities alone and saturates. */
static inline int64
weir_time_add(int64 time, int64 change)
{
	int64 sum;

	if (time == WEIR_TIME_MIN || time == WEIR_TIME_MAX)
		return time;
	if (pg_add_s64_overflow(time, change, &sum))
		return change < 0 ? WEIR_TIME_MIN : WEIR_TIME_MAX;
	return sum;
}

#endif
