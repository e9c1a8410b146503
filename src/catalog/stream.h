/*
 * stream.h
 *		A stream's options, parsed.
 *
 * Durations are in the unit of the stream's time (see shared/time.h) unless
 * their name says otherwise.
 */
#ifndef WEIR_CATALOG_STREAM_H
#define WEIR_CATALOG_STREAM_H

#include "access/attnum.h"
#include "nodes/parsenodes.h"

#define WEIR_OFF (-1)

typedef enum Disorder
{
	DISORDER_KEEP,
	DISORDER_DROP,
	DISORDER_ADJUST,
	DISORDER_ERROR
} Disorder;

typedef struct StreamOptions
{
	Oid relid;

	/* Each of these columns is InvalidAttrNumber if the stream has none. */
	AttrNumber time;
	AttrNumber arrival;
	AttrNumber position;
	AttrNumber timeline;

	Oid time_type; /* the base type of the time column */
	int64 lateness;
	int64 max_ahead; /* or WEIR_OFF, as are the rest */
	int64 idle_us;
	int64 retention_us;
	int64 max_backlog_bytes;
	Disorder disorder;
} StreamOptions;

extern bool weir_is_stream(Oid relid);

/* Allocated in the current context; NULL if the relation is not a stream. */
extern StreamOptions *weir_stream_options(Oid relid);

/* Raises an error unless each DefElem names another option of streams. */
extern void weir_stream_check_option_names(List *options);

/* Raises 42809 if the relation is not a stream. */
extern void weir_stream_require(Oid relid);

/* Whether the user has a privilege on the stream or its time column.  The second raises 42501. */
extern bool weir_stream_may_use_time(Oid relid, AclMode privilege);
extern void weir_stream_check_time(Oid relid, AclMode privilege);

/* The column that "time", "arrival", "position" or "timeline" stands for, checking nothing else. */
extern AttrNumber weir_stream_column(Oid relid, const char *option);

/* What the column option "kafka" names. */
typedef enum MessagePart
{
	PART_KEY,
	PART_TIMESTAMP,
	PART_PARTITION,
	PART_OFFSET,
	PART_HEADER,
	PART_NONE
} MessagePart;

/* For a column's options.  Sets *header to the name of that. */
extern MessagePart weir_column_message_part(List *options, const char **header);

/* Whether Weir, rather than the writer, gives this column its values. */
static inline bool
weir_stream_fills(const StreamOptions *options, AttrNumber column)
{
	return column != InvalidAttrNumber &&
		   (column == options->arrival || column == options->position);
}

/* Whether the stream has a time that writers give, and so can have events out of order. */
static inline bool
weir_stream_has_event_time(const StreamOptions *options)
{
	return options->time != InvalidAttrNumber && options->time != options->arrival;
}

#endif
