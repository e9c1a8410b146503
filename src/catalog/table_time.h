/*
 * table_time.h
 *		The event time of a followed table: its options, and how far it has got.
 *
 * Both belong to a view and not to the table, since two views may go by different
 * columns.  Times and durations are as in shared/time.h.
 */
#ifndef WEIR_CATALOG_TABLE_TIME_H
#define WEIR_CATALOG_TABLE_TIME_H

#include "datatype/timestamp.h"

#include "shared/time.h"

typedef struct TableTimeOptions
{
	int column; /* among those that the view reads of the table; -1 if it has no event time */
	Oid type;	/* that column's base type */
	int64 lateness;
	int64 max_ahead; /* or WEIR_OFF, as is the next */
	int64 idle_us;
} TableTimeOptions;

/* Stored with the view's progress, as so many bigints. */
typedef struct TableTime
{
	int64 watermark;
	int64 newest;

	/* The newest of the deleted rows that the view has gone on counting. */
	int64 gone;

	/* From then on the watermark moves with the clock, and once it has, it is idle. */
	TimestampTz idle_from;
	int64 is_idle;

	/*
	 * Only until a view that is computed again has read the table: the watermark that
	 * it had before, and the time below which deletions did not count then.
	 */
	int64 resume;
	int64 frozen;
} TableTime;

#define WEIR_NO_TABLE_TIME                                                                         \
	((TableTime){.watermark = WEIR_TIME_MIN,                                                       \
				 .newest = WEIR_TIME_MIN,                                                          \
				 .gone = WEIR_TIME_MIN,                                                            \
				 .idle_from = DT_NOEND,                                                            \
				 .resume = WEIR_TIME_MIN,                                                          \
				 .frozen = WEIR_TIME_MIN})

#endif
