/*
 * ranges.c
 *		Cuts time into the ranges that the option "partition_by" asks for.
 *
 * Ranges are counted from 0 for integers, from January 2000 for months, and
 * otherwise from Monday, 3 January 2000, so that a week is a calendar week.
 *
 * Times before the year 1 share one range, and so do those after 9999.  That
 * gives the infinities a place.  It also keeps a sender that has taken
 * milliseconds for seconds, which leads to the year 57000 and makes a day of
 * each 86 seconds, from making thousands of partitions.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "output/ranges.h"
#include "shared/time.h"

#define FIRST_YEAR 1
#define LAST_YEAR 9999
#define MOST_YEARS 100
#define EPOCH_YEAR 2000
#define FIRST_MONDAY (2 * USECS_PER_DAY)

static void
refuse_width(const char *value, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"partition_by\": \"%s\"", value),
			errdetail_internal("%s", detail));
}

RangeWidth
weir_range_width(const char *value, Oid type)
{
	RangeWidth width = {type, 0, weir_duration_parse("partition_by", value, type)};
	const Interval *interval;

	if (width.span == 0)
		refuse_width(value, _("A partition cannot be empty."));
	if (weir_time_is_integer(type))
		return width;

	interval = DatumGetIntervalP(DirectFunctionCall3(
		interval_in, CStringGetDatum(value), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	if (width.span > USECS_PER_DAY * 366 * MOST_YEARS)
		refuse_width(value, psprintf(_("A partition spans about %d years at most."), MOST_YEARS));
	if (interval->month != 0 && (interval->day != 0 || interval->time != 0))
		refuse_width(value, _("Months cannot be combined with days or shorter units."));
	if (type == DATEOID && width.span % USECS_PER_DAY != 0)
		refuse_width(value, _("A partition of dates spans whole days."));
	if (width.span % USECS_PER_MINUTE != 0)
		refuse_width(value, _("A partition spans whole minutes. Give a unit, as in '1 day'."));
	return interval->month != 0 ? (RangeWidth){type, interval->month, 0} : width;
}

static int64
divide_down(int64 dividend, int64 divisor)
{
	return dividend / divisor - (dividend % divisor < 0);
}

static TimeRange
range_of_integer(const RangeWidth *width, int64 time)
{
	int64 least = weir_time_from_datum(weir_time_to_datum(WEIR_TIME_MIN, width->type), width->type);
	int64 most = weir_time_from_datum(weir_time_to_datum(WEIR_TIME_MAX, width->type), width->type);
	int64 into = time % width->span + (time % width->span < 0 ? width->span : 0);
	TimeRange range;

	if (pg_sub_s64_overflow(time, into, &range.first) || range.first <= least)
		range.first = WEIR_TIME_MIN;
	if (pg_add_s64_overflow(time, width->span - 1 - into, &range.last) || range.last >= most)
		range.last = WEIR_TIME_MAX;
	return range;
}

/* Of the month that is so many after January 2000. */
static int64
start_of_month(int64 months)
{
	int64 years = divide_down(months, MONTHS_PER_YEAR);
	int day = date2j(EPOCH_YEAR + (int) years, (int) (months - years * MONTHS_PER_YEAR) + 1, 1);

	return (day - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
}

/* Shorter ranges go by UTC, where no hour comes twice. */
static bool
goes_by_local_time(const RangeWidth *width)
{
	return width->type == TIMESTAMPTZOID && width->span % USECS_PER_DAY == 0;
}

static int64
to_clock(const RangeWidth *width, int64 time)
{
	return goes_by_local_time(width) ? DatumGetTimestamp(DirectFunctionCall1(
										   timestamptz_timestamp, TimestampTzGetDatum(time)))
									 : time;
}

static int64
from_clock(const RangeWidth *width, int64 clock)
{
	return goes_by_local_time(width) ? timestamp2timestamptz_opt_overflow(clock, NULL) : clock;
}

static struct pg_tm
fields_of(int64 clock)
{
	struct pg_tm fields = {0};
	fsec_t fraction;

	if (timestamp2tm(clock, NULL, &fields, &fraction, NULL, NULL) != 0)
		elog(ERROR, "the bound of a partition is out of range");
	return fields;
}

static int64
start_of_range(const RangeWidth *width, int64 number)
{
	return from_clock(width, width->months != 0 ? start_of_month(number * width->months)
												: FIRST_MONDAY + number * width->span);
}

static int64
start_of_year(const RangeWidth *width, int year)
{
	return from_clock(width, start_of_month((int64) (year - EPOCH_YEAR) * MONTHS_PER_YEAR));
}

TimeRange
weir_range_around(const RangeWidth *width, int64 time)
{
	int64 least;
	int64 beyond;
	int64 number;

	if (weir_time_is_integer(width->type))
		return range_of_integer(width, time);
	least = start_of_year(width, FIRST_YEAR);
	beyond = start_of_year(width, LAST_YEAR + 1);
	if (time < least)
		return (TimeRange){WEIR_TIME_MIN, least - 1};
	if (time >= beyond)
		return (TimeRange){beyond, WEIR_TIME_MAX};

	if (width->months != 0)
	{
		struct pg_tm fields = fields_of(to_clock(width, time));

		number = divide_down((fields.tm_year - EPOCH_YEAR) * MONTHS_PER_YEAR + fields.tm_mon - 1,
							 width->months);
	}
	else
		number = divide_down(to_clock(width, time) - FIRST_MONDAY, width->span);

	/* Where clocks are put back across midnight, it comes twice, and the second one counts. */
	while (start_of_range(width, number) > time)
		number--;
	while (start_of_range(width, number + 1) <= time)
		number++;
	return (TimeRange){Max(start_of_range(width, number), least),
					   Min(start_of_range(width, number + 1), beyond) - 1};
}

static char *
literal_of(int64 time, Oid type)
{
	if (weir_time_is_integer(type))
		return psprintf("'" INT64_FORMAT "'", time);
	return psprintf("'%s'", JsonEncodeDateTime(NULL, weir_time_to_datum(time, type), type, NULL));
}

char *
weir_range_bounds(const RangeWidth *width, TimeRange range)
{
	return psprintf(
		"FROM (%s) TO (%s)",
		range.first == WEIR_TIME_MIN ? "MINVALUE" : literal_of(range.first, width->type),
		range.last == WEIR_TIME_MAX ? "MAXVALUE" : literal_of(range.last + 1, width->type));
}

char *
weir_range_label(const RangeWidth *width, TimeRange range)
{
	struct pg_tm fields;
	char *day;

	if (range.first == WEIR_TIME_MIN)
		return "min";
	if (weir_time_is_integer(width->type))
		return psprintf("p%s" INT64_FORMAT, range.first < 0 ? "m" : "",
						Max(range.first, -range.first));
	if (range.last == WEIR_TIME_MAX)
		return "max";
	fields = fields_of(to_clock(width, range.first));
	day = psprintf("p%04d%02d%02d", fields.tm_year, fields.tm_mon, fields.tm_mday);
	return width->span % USECS_PER_DAY == 0
			   ? day
			   : psprintf("%s_%02d%02d", day, fields.tm_hour, fields.tm_min);
}
