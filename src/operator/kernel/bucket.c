/*
 * bucket.c
 *		Typed loops for time buckets, and for times moved by a fixed interval.
 *
 * A bucket function is constant over cells of fixed width in local time, as far
 * as the zone's offset stays the same.  The loop keeps the current cell's ends
 * and answer, so events in time order cost one comparison each.  Where the
 * answer is not the cell's start (a day or more, which need a calendar), the
 * function itself is asked once a cell.  It also gets every time that is
 * infinite or near the end of its range.
 *
 * A time's parts and its text are buckets too: to_char(ts, 'HH24:MI') is asked once a minute.
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "functions/window.h"
#include "operator/kernel/kernel.h"

/* Sums of a few numbers below this cannot overflow.  As a time, it is 36,000 years away. */
#define MODEST ((int64) 1 << 60)

#define UNIX_EPOCH_S ((int64) (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * SECS_PER_DAY)
#define SECS_PER_WEEK (7 * SECS_PER_DAY)
#define REMEMBERED_CELLS 64

/* The texts of a longer format might be too large for a batch. */
#define MAX_FORMAT_BYTES 64

typedef struct Bucket
{
	int time_arg;
	int64 width;
	int64 origin;
	int64 shift; /* from a cell's start to the answer */
	bool ask;	 /* or else the function has the answer */

	/* With neither, times are local already. */
	bool session_zone;
	pg_tz *zone;
} Bucket;

/* Times from start up to end. */
typedef struct Span
{
	int64 start;
	int64 end;
} Span;

/* What a loop knows so far.  It lasts one batch, since the session's zone may change. */
typedef struct BucketCache
{
	pg_tz *zone;
	Span steady; /* where the zone has this offset */
	int64 offset;
	Span cell;
	Datum answer;

	uint64 remembered; /* a bit for each of these that is set */
	int64 numbers[REMEMBERED_CELLS];
	Datum answers[REMEMBERED_CELLS];
} BucketCache;

static bool
is_modest(int64 number)
{
	return number > -MODEST && number < MODEST;
}

static int64
divide_down(int64 number, int64 divisor)
{
	return number / divisor - (number % divisor < 0);
}

/*
 * The zone's table only tells the next change, so the search starts a week back.
 * At its last entry it tells of none, though rules may go on, so that answer is
 * only trusted for a week.
 */
static bool
find_offset(BucketCache *cursor, int64 time)
{
	pg_time_t second = divide_down(time, USECS_PER_SEC) - UNIX_EPOCH_S;
	pg_time_t start = second - SECS_PER_WEEK;

	for (;;)
	{
		long before;
		long after;
		int is_dst;
		pg_time_t change;
		int found =
			pg_next_dst_boundary(&start, &before, &is_dst, &change, &after, &is_dst, cursor->zone);

		if (found < 0 || (found > 0 && change <= start))
			return false;
		if (found == 0 || change > second)
		{
			cursor->offset = before * USECS_PER_SEC;
			cursor->steady.start = (start + UNIX_EPOCH_S) * USECS_PER_SEC;
			cursor->steady.end =
				((found ? change : second + SECS_PER_WEEK) + UNIX_EPOCH_S) * USECS_PER_SEC;
			return true;
		}
		start = change;
	}
}

/* Moves the cursor to the cell of a row's time; false if the function must have the row. */
static bool
enter_cell(CallKernel *call, BucketCache *cursor, const Datum *const *args, int row)
{
	const Bucket *bucket = call->detail;
	int64 time = DatumGetInt64(args[bucket->time_arg][row]);
	int64 number;
	int64 start;
	int slot;

	if (!is_modest(time) ||
		((time < cursor->steady.start || time >= cursor->steady.end) && !find_offset(cursor, time)))
		return false;
	number = divide_down(time + cursor->offset - bucket->origin, bucket->width);
	start = number * bucket->width + bucket->origin - cursor->offset;
	if (call->result_type != INT8OID &&
		Min(start, start + bucket->shift) < MIN_TIMESTAMP + 2 * USECS_PER_DAY)
		return false;

	slot = (uint64) number % REMEMBERED_CELLS;
	if (bucket->ask && (!(cursor->remembered >> slot & 1) || cursor->numbers[slot] != number))
	{
		cursor->answers[slot] = weir_call_row(call, args, row);
		cursor->numbers[slot] = number;
		cursor->remembered |= (uint64) 1 << slot;
	}
	cursor->answer = bucket->ask ? cursor->answers[slot] : Int64GetDatum(start + bucket->shift);
	cursor->cell.start = Max(start, cursor->steady.start);
	cursor->cell.end = Min(start + bucket->width, cursor->steady.end);
	return true;
}

/* Gives all rows the answer of a cell, and returns whether they are all in it. */
WEIR_SIMD static bool
all_in_cell(const int64 *restrict times, int count, Span cell, Datum answer, Datum *restrict result)
{
	uint64 signs = 0;

	if (times[count - 1] < cell.start || times[count - 1] >= cell.end)
		return false;

	/* The cell's ends are modest, so if one difference wraps around, the other is negative. */
	WEIR_UNROLLED
	for (int i = 0; i < count; i++)
	{
		signs |= ((uint64) times[i] - cell.start) | (cell.end - 1 - (uint64) times[i]);
		result[i] = answer;
	}
	return (int64) signs >= 0;
}

static bool
find_buckets(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	const Bucket *bucket = call->detail;
	const int64 *times = (const int64 *) args[bucket->time_arg];
	BucketCache cursor;

	cursor.zone = bucket->session_zone ? session_timezone : bucket->zone;
	cursor.steady = cursor.zone ? (Span){0, 0} : (Span){-MODEST, MODEST};
	cursor.offset = 0;
	cursor.remembered = 0;
	for (int i = 0; i < count;)
	{
		if (enter_cell(call, &cursor, args, i))
		{
			Span cell = cursor.cell;
			Datum answer = cursor.answer;

			if (i == 0 && all_in_cell(times, count, cell, answer, result))
				break;
			do
				result[i++] = answer;
			while (i < count && times[i] >= cell.start && times[i] < cell.end);
		}
		else
		{
			result[i] = weir_call_row(call, args, i);
			i++;
		}
	}
	return true;
}

/* An interval's length, taking a day as 24 hours; false if it has months or is huge. */
static bool
fixed_length(const Const *constant, int64 *length)
{
	const Interval *interval = DatumGetIntervalP(constant->constvalue);

	return interval->month == 0 && is_modest(interval->time) &&
		   !pg_mul_s64_overflow(interval->day, USECS_PER_DAY, length) && is_modest(*length) &&
		   is_modest(*length += interval->time);
}

static bool
plan_unit(Bucket *bucket, const Const *unit)
{
	char *name = TextDatumGetCString(unit->constvalue);
	int field;

	if (DecodeUnits(0, downcase_truncate_identifier(name, strlen(name), false), &field) != UNITS ||
		field == DTK_MICROSEC)
		return false;
	bucket->width = field == DTK_MILLISEC ? 1000
					: field == DTK_SECOND ? USECS_PER_SEC
					: field == DTK_MINUTE ? USECS_PER_MINUTE
					: field == DTK_HOUR	  ? USECS_PER_HOUR
										  : USECS_PER_DAY;
	bucket->ask = bucket->width == USECS_PER_DAY;
	return true;
}

static bool
plan_part(Bucket *bucket, const Const *unit)
{
	static const char *const of_date[] = {"day",   "dow",	  "isodow", "doy",	  "week",
										  "month", "quarter", "year",	"isoyear"};
	char *name = TextDatumGetCString(unit->constvalue);

	if (pg_strcasecmp(name, "minute") == 0)
		bucket->width = USECS_PER_MINUTE;
	if (pg_strcasecmp(name, "hour") == 0)
		bucket->width = USECS_PER_HOUR;
	for (int i = 0; i < lengthof(of_date); i++)
		if (pg_strcasecmp(name, of_date[i]) == 0)
			bucket->width = USECS_PER_DAY;
	return bucket->width > 0;
}

/*
 * Goes by the finest pattern that occurs anywhere in the format, even as part of another or in
 * quotes, which can only make cells narrower than they need be.  Fractions of a second have no
 * cells.  Nor has the zone, since cells are in local time, and an hour that repeats has two.
 */
static bool
plan_format(Bucket *bucket, const Const *constant)
{
	static const char *const no_cells[] = {"ms", "us", "ff", "tz", "of"};
	char *format = TextDatumGetCString(constant->constvalue);

	if (strlen(format) > MAX_FORMAT_BYTES)
		return false;
	for (char *at = format; *at != '\0'; at++)
		*at = (char) pg_ascii_tolower(*at);
	for (int i = 0; i < lengthof(no_cells); i++)
		if (strstr(format, no_cells[i]) != NULL)
			return false;
	bucket->width = strstr(format, "ss")   ? USECS_PER_SEC
					: strstr(format, "mi") ? USECS_PER_MINUTE
										   : USECS_PER_HOUR;
	return *format != '\0';
}

/*
 * Any other name may be an abbreviation, which a setting defines.  All that is
 * known of such a zone is that its offsets are whole seconds.
 */
static void
plan_named_zone(Bucket *bucket, const Const *zone)
{
	char *name = TextDatumGetCString(zone->constvalue);

	if (strchr(name, '/') != NULL || pg_strcasecmp(name, "UTC") == 0)
		bucket->zone = pg_tzset(name);
	if (bucket->zone == NULL)
	{
		bucket->width = Min(bucket->width, USECS_PER_SEC);
		bucket->ask = true;
	}
}

static bool
plan_bucket(CallKernel *call, Bucket *bucket)
{
	Const *const *constants = call->constants;

	switch (call->function)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			bucket->session_zone = call->types[0] == TIMESTAMPTZOID;
			bucket->width = USECS_PER_DAY;
			bucket->ask = true;
			return true;
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			bucket->session_zone = call->types[1] == TIMESTAMPTZOID;
			return bucket->time_arg == 1 && plan_unit(bucket, constants[0]);
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			if (bucket->time_arg != 1 || !plan_unit(bucket, constants[0]))
				return false;
			plan_named_zone(bucket, constants[2]);
			return true;
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
			bucket->session_zone = call->types[1] == TIMESTAMPTZOID;
			bucket->ask = call->may_give_null = true;
			return bucket->time_arg == 1 && plan_part(bucket, constants[0]);
		case F_TO_CHAR_TIMESTAMP_TEXT:
		case F_TO_CHAR_TIMESTAMPTZ_TEXT:
			bucket->session_zone = call->types[0] == TIMESTAMPTZOID;
			bucket->ask = call->may_give_null = true;
			return bucket->time_arg == 0 && plan_format(bucket, constants[1]);
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
			if (bucket->time_arg != 1)
				return false;
			bucket->origin = DatumGetInt64(constants[2]->constvalue);
			return fixed_length(constants[0], &bucket->width);
	}
	if (call->nargs != 4 || bucket->time_arg != 0 || !weir_is_window_bound_function(call->function))
		return false;
	bucket->width = DatumGetInt64(constants[1]->constvalue);
	bucket->origin = DatumGetInt64(constants[2]->constvalue);
	bucket->shift = DatumGetInt64(constants[3]->constvalue);
	return true;
}

typedef struct Move
{
	int64 distance;
	bool local_days; /* which have 24 hours only in a zone that never changes */
	Span safe;		 /* where no step on the way leaves the range of timestamps */
} Move;

WEIR_SIMD static bool
move_times(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	Move move = *(const Move *) call->detail;
	const int64 *times = (const int64 *) args[0];
	int64 unsafe = 0;
	long offset;

	if (move.local_days && !pg_get_timezone_offset(session_timezone, &offset))
		return false;
	for (int i = 0; i < count; i++)
	{
		unsafe |= (times[i] < move.safe.start) | (times[i] >= move.safe.end);
		result[i] = (Datum) times[i] + move.distance;
	}
	return !unsafe;
}

static bool
plan_move(CallKernel *call)
{
	bool back = strcmp(call->name, "-") == 0;
	const Interval *interval;
	Move *move;
	int64 length;
	int64 margin;

	if ((!back && strcmp(call->name, "+") != 0) || call->types[1] != INTERVALOID ||
		(call->types[0] != TIMESTAMPOID && call->types[0] != TIMESTAMPTZOID) ||
		!fixed_length(call->constants[1], &length))
		return false;
	interval = DatumGetIntervalP(call->constants[1]->constvalue);
	margin = (abs(interval->day) + 2) * USECS_PER_DAY + Max(interval->time, -interval->time);
	move = palloc(sizeof(Move));
	*move = (Move){.distance = back ? -length : length,
				   .local_days = interval->day != 0 && call->types[0] == TIMESTAMPTZOID,
				   .safe = {MIN_TIMESTAMP + margin, END_TIMESTAMP - margin}};
	call->loop = move_times;
	call->detail = move;
	return true;
}

/* The one argument that is not a constant, or -1. */
static int
only_variable(const CallKernel *call)
{
	int found = -1;

	for (int i = 0; i < call->nargs; i++)
		if (call->constants[i] == NULL)
		{
			if (found >= 0)
				return -1;
			found = i;
		}
	return found;
}

bool
weir_call_time(CallKernel *call)
{
	Bucket bucket = {.time_arg = only_variable(call)};

	if (bucket.time_arg < 0)
		return false;
	call->kernel.can_fail = true;
	if (call->nargs == 2 && bucket.time_arg == 0 && plan_move(call))
		return true;
	if (!plan_bucket(call, &bucket) || bucket.width <= 0 || !is_modest(bucket.width) ||
		!is_modest(bucket.origin) || !is_modest(bucket.shift))
		return false;
	call->loop = find_buckets;
	call->detail = memcpy(palloc(sizeof(Bucket)), &bucket, sizeof(Bucket));
	return true;
}
