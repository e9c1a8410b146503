/*
 * reader.c
 *		Reads a log's entries for a view.
 *
 * A cursor whose row is negative belongs to a view that starts "from now".  Its
 * place is not known until the sequencer has placed the batch that marks it, so
 * the reader passes over rows until it comes to the entry with that number.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "batch/codec.h"
#include "compat.h"
#include "log/backlog.h"
#include "log/recent.h"
#include "log/registry.h"
#include "log/revive.h"
#include "log/timelines.h"

/* For fewer rows it does not pay to decode in two goes. */
#define LEAST_SIFTED_ROWS 64

struct LogReader
{
	const LogLayout *layout;
	TupleDesc desc;
	int *columns; /* by column of desc, the stored one */
	LogCursor cursor;
	int64 cut;
	const RowSieve *sieve;

	Relation table;
	KeyScan scan;
	StoredBatch stored;
	bool has_stored; /* stored is the cursor's entry */
};

typedef struct EntryOrigin
{
	BatchOrigin origin;
	const LogLayout *layout;
	int *columns; /* the stored ones that belong to an event, each in its place; else -1 */
	StoredBatch stored;
	Slice data;
	Batch *whole; /* decoded for the first event that is described */
} EntryOrigin;

void
weir_log_mark(int64 id, int32 number)
{
	StoredBatch mark = weir_stored_empty(id);
	List *earlier = weir_pending_latest(GetLatestSnapshot(), id);
	Size size = VARHDRSZ + sizeof(int64) * list_length(earlier);
	ListCell *cell;

	mark.start = number;
	mark.data = palloc(size);
	SET_VARSIZE(mark.data, size);
	foreach(cell, earlier)
		memcpy(VARDATA(mark.data) + sizeof(int64) * foreach_current_index(cell),
			   &((StoredBatch *) lfirst(cell))->number, sizeof(int64));
	weir_stored_write(&mark, GetCurrentCommandId(true));
}

LogCursor
weir_log_start(int64 id, bool from_now)
{
	LogInfo *log;
	int32 mark;

	weir_log_lock(id, LOG_LOCK_PIN, true);
	weir_backlog_exempt();
	log = weir_log_read(id);
	if (log == NULL)
		elog(ERROR, "log " INT64_FORMAT " is missing", id);
	if (!from_now)
		return (LogCursor){id, log->first_entry, 0};
	mark = (int32) (-1 - weir_new_id() % PG_INT32_MAX);
	weir_log_mark(id, mark);
	return (LogCursor){id, log->last_entry + 1, mark};
}

LogReader *
weir_reader_open(const LogCursor *start, int64 cut, TupleDesc desc, const AttrNumber *columns)
{
	LogReader *reader = palloc0(sizeof(LogReader));

	weir_recent_age();
	reader->layout = weir_layout_of_log(start->log);
	reader->desc = desc;
	reader->cursor = *start;
	reader->cut = cut;
	reader->columns = palloc(sizeof(int) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
		reader->columns[i] = weir_layout_column(reader->layout, columns[i]);
	reader->table = weir_table_open("batches", AccessShareLock);
	weir_stored_scan(&reader->scan, reader->table, GetActiveSnapshot(), start->log, start->entry);
	return reader;
}

/* Only a stream's reader takes it: in other logs, the two rows of an update must stay together. */
void
weir_reader_sift(LogReader *reader, const RowSieve *sieve)
{
	reader->sieve = reader->layout->options != NULL ? sieve : NULL;
}

/* The stored columns, with no name for those that the current user may not read. */
static TupleDesc
readable_columns(const LogLayout *layout, const int *columns)
{
	TupleDesc desc = CreateTupleDescCopy(layout->desc);

	for (int i = 0; i < desc->natts; i++)
		if (columns[i] < 0)
			NameStr(TupleDescAttr(desc, i)->attname)[0] = '\0';
	if (pg_class_aclcheck(layout->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return desc;
	for (int i = 0; i < desc->natts; i++)
		if (layout->attnums[i] != InvalidAttrNumber &&
			pg_attribute_aclcheck(layout->relid, layout->attnums[i], GetUserId(), ACL_SELECT) !=
				ACLCHECK_OK)
			NameStr(TupleDescAttr(desc, i)->attname)[0] = '\0';
	return desc;
}

static const Batch *
whole_events(const BatchOrigin *origin)
{
	EntryOrigin *entry = (EntryOrigin *) origin;

	if (entry->whole == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(entry));
		Batch *whole = weir_layout_decode(entry->layout, &entry->stored, entry->data,
										  entry->layout->desc, entry->columns);

		whole->desc = readable_columns(entry->layout, entry->columns);
		entry->whole = whole;
		MemoryContextSwitchTo(caller);
	}
	return entry->whole;
}

static Jsonb *
describe_event(const BatchOrigin *origin, int event)
{
	return weir_batch_describe(whole_events(origin), event);
}

static Slice
save_event(const BatchOrigin *origin, int event)
{
	return weir_event_save(whole_events(origin), event);
}

static const int64 *
expand_marks(const Column *column, int nrows)
{
	int64 *marks;

	if (column->isnull != NULL && memchr(column->isnull, false, nrows) == NULL)
		return NULL;
	marks = palloc(sizeof(int64) * nrows);
	for (int row = 0; row < nrows; row++)
		marks[row] =
			weir_column_isnull(column, row) ? WEIR_TIME_MIN : DatumGetInt64(column->values[row]);
	return marks;
}

static void
read_marks(const LogReader *reader, BatchOrigin *origin)
{
	const StreamOptions *options = reader->layout->options;
	Batch *marks =
		weir_batch_decode(weir_stored_bytes(reader->stored.marks), weir_stored_marks_desc(), NULL);

	if (options == NULL || marks->nrows != reader->stored.nrows)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the marks of an entry in the log of \"%s\" do not fit its rows",
					   get_rel_name(reader->layout->relid)));
	origin->late_at = expand_marks(&marks->columns[0], marks->nrows);
	origin->timeline_late_at = options->timeline == InvalidAttrNumber
								   ? origin->late_at
								   : expand_marks(&marks->columns[1], marks->nrows);
}

/* All of a stream's.  Of a table's, only the view's own: the others are there for other views. */
static int *
event_columns(const LogReader *reader)
{
	const LogLayout *layout = reader->layout;
	int *columns = palloc(sizeof(int) * layout->desc->natts);

	for (int i = 0; i < layout->desc->natts; i++)
		columns[i] = layout->options != NULL && layout->attnums[i] != InvalidAttrNumber ? i : -1;
	for (int i = 0; i < reader->desc->natts; i++)
		if (reader->columns[i] >= 0)
			columns[reader->columns[i]] = reader->columns[i];
	return columns;
}

static Batch *
read_rows(const LogReader *reader, bool whole)
{
	EntryOrigin *entry = palloc0(sizeof(EntryOrigin));
	Batch *batch;

	entry->origin =
		(BatchOrigin){.describe = describe_event, .log = reader->cursor.log, .save = save_event};
	entry->layout = reader->layout;
	entry->columns = event_columns(reader);
	entry->stored = reader->stored;
	entry->data = weir_recent_bytes(&entry->stored);
	if (whole && reader->sieve != NULL && entry->stored.nrows >= LEAST_SIFTED_ROWS)
	{
		entry->origin.sifted = entry->stored.nrows;
		batch = weir_layout_decode_sifted(reader->layout, &entry->stored, entry->data, reader->desc,
										  reader->columns, reader->sieve);
	}
	else
		batch = weir_layout_decode(reader->layout, &entry->stored, entry->data, reader->desc,
								   reader->columns);
	if (reader->stored.marks != NULL)
		read_marks(reader, &entry->origin);
	entry->origin.updates = batch->updates;
	batch->updates = NULL;
	batch->origin = &entry->origin;
	return batch;
}

static bool
equals_next_row(const Batch *batch, int row)
{
	for (int i = 0; i < batch->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(batch->desc, i);
		const Column *column = &batch->columns[i];
		bool isnull = weir_column_isnull(column, row);

		if (isnull != weir_column_isnull(column, row + 1) ||
			(column->values[row] != column->values[row + 1] &&
			 !datum_image_eq(column->values[row], column->values[row + 1], attribute->attbyval,
							 attribute->attlen)))
			return false;
	}
	return true;
}

/* Leaves out the updates that are in a table's log for the sake of another view's columns. */
static const Batch *
without_idle_updates(const Batch *batch)
{
	const bool *updates = batch->origin->updates;
	int32 *rows;
	int count = 0;

	if (updates == NULL)
		return batch;
	rows = palloc(batch->nrows * sizeof(int32));
	for (int row = 0; row < batch->nrows; row++)
	{
		if (row + 1 < batch->nrows && updates[weir_batch_event(batch, row)] &&
			equals_next_row(batch, row))
			row++;
		else
			rows[count++] = row;
	}
	return count == batch->nrows ? batch : weir_batch_gather(batch, rows, count);
}

static Progress
read_progress(const LogReader *reader)
{
	const StoredBatch *stored = &reader->stored;
	const StreamOptions *options = reader->layout->options;
	Progress progress = {stored->watermark, stored->position, stored->all_timelines, 0, NULL};

	if (stored->moves != NULL && options != NULL && options->timeline != InvalidAttrNumber)
		weir_timelines_read_moves(reader->layout, weir_stored_bytes(stored->moves), &progress);
	return progress;
}

/* Whether the log says that it has the cursor's entry, which only a restore can leave out. */
static bool
is_promised(const LogReader *reader)
{
	LogInfo *log;

	if (!reader->layout->restored)
		return false;
	log = weir_log_read_at(reader->cursor.log, reader->scan.snapshot);
	return log != NULL && log->last_entry >= reader->cursor.entry;
}

static bool
find_entry(LogReader *reader)
{
	bool found = weir_stored_next(&reader->scan, &reader->stored);

	if (found ? reader->stored.number != reader->cursor.entry : is_promised(reader))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("entry " INT64_FORMAT " is missing from the log of \"%s\"",
					   reader->cursor.entry, get_rel_name(reader->layout->relid)),
				errhint("If a dump is being restored, wait until that has finished."));
	return found;
}

bool
weir_reader_next(LogReader *reader, int max_rows, LogEntry *entry)
{
	LogCursor *cursor = &reader->cursor;

	if (!reader->has_stored && !find_entry(reader))
		return false;
	reader->has_stored = true;
	if (reader->stored.cuts.first > reader->cut)
		return false;
	*entry = (LogEntry){NULL, WEIR_NO_PROGRESS, reader->stored.arrival};

	if (cursor->row >= 0 && cursor->row < reader->stored.nrows)
	{
		int nrows = reader->stored.nrows;
		int count = Min(nrows - cursor->row, Max(max_rows, 1));
		Batch *batch = read_rows(reader, count == nrows);

		entry->batch = without_idle_updates(
			count == nrows ? batch : weir_batch_range(batch, cursor->row, count));
		cursor->row += count;
		if (cursor->row < nrows)
			return true;
	}
	entry->progress = read_progress(reader);
	cursor->entry++;
	if (cursor->row >= 0 || cursor->row == reader->stored.start)
		cursor->row = 0;
	reader->has_stored = false;
	return true;
}

LogCursor
weir_reader_cursor(const LogReader *reader)
{
	return reader->cursor;
}

void
weir_reader_close(LogReader *reader)
{
	weir_table_end(&reader->scan);
	table_close(reader->table, NoLock);
	pfree(reader->columns);
	pfree(reader);
}
