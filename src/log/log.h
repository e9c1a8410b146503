/*
 * log.h
 *		Ordered logs of batches.
 *
 * A stream has one log, which all its views read, and so has a followed table.  A
 * view that others read has a feed for each of them: a log of its own.  So has a
 * table for each view that release 0.1 began.  Only a stream's log is without
 * weights, and keeps entries that all its readers have passed.
 *
 * A batch is written in the writer's transaction, without a place.  Once it is
 * visible, the sequencer makes it an entry; entries are numbered from 1.  Only a
 * view makes the entries of its feeds itself: see feed.h.
 */
#ifndef WEIR_LOG_LOG_H
#define WEIR_LOG_LOG_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "batch/sieve.h"
#include "catalog/progress.h"
#include "log/cut.h"

/* In place of a feed's reader, for the log of a table. */
#define WEIR_MANY_READERS (-1)

typedef struct LogInfo
{
	int64 id;
	Oid relid;	  /* the stream, table or view whose rows these are */
	int64 reader; /* for a feed, the id of the view that reads it; for a stream, 0 */

	/* Names of the stored columns as they are now, NULL for a dropped one. */
	int ncolumns;
	char **columns;

	int64 first_entry; /* the oldest retained */
	int64 last_entry;
	int64 events; /* in all entries so far, trimmed ones too */
	int64 bytes;
	int64 late;
	int64 outliers;
	int64 watermark;
	int64 newest; /* event time */

	/* What has been trimmed. */
	int64 gone_events;
	int64 gone_bytes;
	int64 gone_newest;

	int64 position;		 /* the least still to come */
	int64 all_timelines; /* as in Progress */
	int64 timelines;	 /* how many are stored */
	int64 slowest;		 /* no timeline that is not idle has a watermark below this */
	TimestampTz arrival; /* of the last entry */
	TimestampTz active;	 /* of the last event or weir.advance() */
	bool restored;		 /* from a dump */

	/* By column, what it holds in batches that were written before it was added; or NULL. */
	bytea **defaults;
} LogInfo;

typedef struct LogEntry
{
	const Batch *batch; /* with an origin; NULL if only time moved */

	/* What holds after the entry's last row.  Its moves are those of this entry. */
	Progress progress;

	TimestampTz arrival; /* when it was placed */
} LogEntry;

/* How far a cursor is behind the end of its log. */
typedef struct LogBacklog
{
	int64 events;
	int64 bytes;
	TimestampTz oldest_arrival; /* DT_NOEND if it is at the end */
} LogBacklog;

/* What can be told of an entry without reading its rows. */
typedef struct LogPreview
{
	bool at_end; /* there is none */
	CutRange cuts;
	int64 nrows;
	int64 start; /* the number of the mark that it is, or 0 */
} LogPreview;

typedef struct LogReader LogReader;

/* These read the latest committed rows, into the current context.  NULL if there is none. */
extern LogInfo *weir_log_read(int64 id);
extern LogInfo *weir_log_of_stream(Oid relid);
extern List *weir_log_list(void);

/* Creates a feed for the given columns of a relation, and returns its id. */
extern int64 weir_feed_create(Oid relid, int64 reader, int ncolumns, const AttrNumber *columns);

/* Deletes a log and its batches.  The caller holds a lock that keeps writers out. */
extern void weir_log_drop(int64 id);

/* Keeps the logs of any relation right when one of its columns is renamed, or dropped (NULL). */
extern void weir_log_rename_column(Oid relid, const char *old_name, const char *new_name);

/*
 * Where a new view starts: at the oldest retained event, or after all that this
 * transaction can see or has written.  Nothing from there on is trimmed until
 * the transaction ends.  The cursor's row may be negative: store it as it is.
 */
extern LogCursor weir_log_start(int64 id, bool from_now);

/* Writes an empty batch that will follow just that in the log.  The number is negative. */
extern void weir_log_mark(int64 id, int32 number);

/*
 * Reads up to a cut, under the active snapshot.  Batches have the given descriptor,
 * whose column i is the relation's attribute columns[i], or NULLs if that is 0.
 * They leave out a table's updates that changed none of those columns.
 */
extern LogReader *weir_reader_open(const LogCursor *start, int64 cut, TupleDesc desc,
								   const AttrNumber *columns);

/* Lets a reader leave out rows that do not pass a sieve.  A batch's origin says if it has. */
extern void weir_reader_sift(LogReader *reader, const RowSieve *sieve);

/*
 * Reads the next entry into the current context; false at the end.  If more
 * than max_rows of it are left, returns that many, with WEIR_NO_PROGRESS.
 */
extern bool weir_reader_next(LogReader *reader, int max_rows, LogEntry *entry);
extern LogCursor weir_reader_cursor(const LogReader *reader);
extern void weir_reader_close(LogReader *reader);

/* Shows the cursor's entry, and then each later one, under the active snapshot. */
extern LogPreview *weir_preview_open(const LogCursor *cursor);
extern void weir_preview_next(LogPreview *preview);
extern void weir_preview_close(LogPreview *preview);

extern LogBacklog weir_log_backlog(const LogCursor *cursor);

/* Whether the slowest view is max_backlog behind.  Weir's own workers ask; other writers wait. */
extern bool weir_stream_is_full(Oid relid);

/*
 * Says that a view has work to do once its inputs' watermarks reach time,
 * which is WEIR_TIME_MAX if it has none.  The clock moves a watermark only when
 * so asked, here or through the feeds of any number of views.  If it is due,
 * this writes a batch that brings the entry.  Returns when to ask again, by
 * weir_clock_now(), or DT_NOEND.  Never waits for a lock on a stream.
 */
extern TimestampTz weir_log_await(const ViewProgress *view, int64 time);

/* Writes an empty batch upstream of a view, which brings it an entry of a cut yet to come. */
extern void weir_log_tick(const ViewProgress *view);

#endif
