/*
 * ranges.h
 *		Cuts time into the ranges that the option "partition_by" asks for.
 *
 * Times are int64 as in shared/time.h.  Call these under the view's settings:
 * days and months of a timestamptz are those of its TimeZone.
 */
#ifndef WEIR_OUTPUT_RANGES_H
#define WEIR_OUTPUT_RANGES_H

typedef struct RangeWidth
{
	Oid type; /* the column's base type */
	int32 months;
	int64 span; /* 0 if it is months */
} RangeWidth;

/* Both ends belong to it.  WEIR_TIME_MIN and WEIR_TIME_MAX stand for no bound. */
typedef struct TimeRange
{
	int64 first;
	int64 last;
} TimeRange;

/* Raises an error if the option's value does not suit the type. */
extern RangeWidth weir_range_width(const char *value, Oid type);

extern TimeRange weir_range_around(const RangeWidth *width, int64 time);

/* "FROM (...) TO (...)", which means the same under any settings. */
extern char *weir_range_bounds(const RangeWidth *width, TimeRange range);

/* The end of a partition's name, such as "p20250505". */
extern char *weir_range_label(const RangeWidth *width, TimeRange range);

#endif
