/*
 * followers.c
 *		The rows of weir_internal.followers, and the columns of a table's log.
 *
 * The log has the columns that any of its views reads.  A view's own are noted
 * here, because another may be NULL in the entries that it has yet to read.
 *
 * A column that nobody reads any more loses its name, as if it had been dropped.
 * Its number is given out again, or views that come and go would widen each batch
 * for good.  Older entries have something else under that number, but the view
 * that gets it starts after them.  Only the sequencer reads all columns of a batch,
 * when it merges small ones, so the number must be in no batch without a place.
 *
 * Say v reads (k, price) and w reads (k, note), as columns 0, 1 and 2.  Dropping v
 * vacates 1.  A new view of (k, day) gets 1 for day, unless a batch that still has
 * prices there is waiting for its place: then it gets 3.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/bitmapset.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "batch/codec.h"
#include "catalog/table.h"
#include "log/registry.h"
#include "log/stored.h"
#include "source/follow_rows.h"
#include "source/followers.h"

#define TABLE_NAME "followers"

/* In place of a column, in the row that says only that the view reads the log. */
#define MEMBERSHIP (-1)

enum
{
	COLUMN_LOG,
	COLUMN_READER,
	COLUMN_STORED,
	NCOLUMNS
};

static void
insert_row(int64 log, int64 view, int column)
{
	Relation table = weir_table_open(TABLE_NAME, RowExclusiveLock);
	Datum values[NCOLUMNS] = {Int64GetDatum(log), Int64GetDatum(view), Int64GetDatum(column + 1)};
	bool isnull[NCOLUMNS] = {0};

	weir_table_insert(table, values, isnull);
	table_close(table, NoLock);
}

/* What a log's views read. */
typedef struct Usage
{
	Bitmapset *own;
	Bitmapset *of_others;
	int nothers;
	int64 *others;
} Usage;

static Usage
read_usage(int64 log, int64 view)
{
	Relation table = weir_table_open(TABLE_NAME, AccessShareLock);
	Usage usage = {.others = palloc(0)};
	HeapTuple tuple;
	KeyScan scan;

	weir_table_peek(&scan, table, NULL, 1, &log, log);
	while ((tuple = weir_table_next(&scan)) != NULL)
	{
		Datum values[NCOLUMNS];
		bool isnull[NCOLUMNS];
		int64 reader;
		int column;

		weir_table_deform(table, tuple, NCOLUMNS, values, isnull);
		column = (int) DatumGetInt64(values[COLUMN_STORED]) - 1;
		reader = DatumGetInt64(values[COLUMN_READER]);
		if (column != MEMBERSHIP && reader == view)
			usage.own = bms_add_member(usage.own, column);
		else if (column != MEMBERSHIP)
			usage.of_others = bms_add_member(usage.of_others, column);
		else if (reader != view)
		{
			usage.others = repalloc(usage.others, (usage.nothers + 1) * sizeof(int64));
			usage.others[usage.nothers++] = reader;
		}
	}
	weir_table_end(&scan);
	table_close(table, AccessShareLock);
	return usage;
}

/* Takes out of a set the columns that any of the log's batches without a place has values in. */
static Bitmapset *
without_pending_columns(Bitmapset *columns, int64 log)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Relation table = weir_table_open("batches", AccessShareLock);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir batch", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	foreach(cell, weir_pending_latest(snapshot, log))
	{
		StoredBatch *batch = lfirst(cell);
		MemoryContext caller;
		Bitmapset *stored;

		if (batch->nrows == 0 || bms_is_empty(columns))
			continue;
		CHECK_FOR_INTERRUPTS();
		caller = MemoryContextSwitchTo(scratch);
		weir_stored_fetch(table, snapshot, batch);
		stored = weir_batch_stored_columns(weir_stored_bytes(batch->data));
		MemoryContextSwitchTo(caller);
		columns = bms_del_members(columns, stored);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	table_close(table, AccessShareLock);
	UnregisterSnapshot(snapshot);
	return columns;
}

/* The numbers that may be given out again.  A dropped column stays with the views that had it. */
static Bitmapset *
free_columns(const LogInfo *log)
{
	Bitmapset *taken = read_usage(log->id, 0).of_others;
	Bitmapset *vacant = NULL;

	for (int i = 0; i < log->ncolumns; i++)
		if (log->columns[i] == NULL && !bms_is_member(i, taken))
			vacant = bms_add_member(vacant, i);
	if (vacant == NULL || weir_follow_holds_any(log->id))
		return NULL;
	return without_pending_columns(vacant, log->id);
}

/* The sequencer may have changed the log's row while the lock was awaited. */
static LogInfo *
lock_to_alter(int64 id)
{
	weir_log_lock(id, LOG_LOCK_ALTER, true);
	return weir_log_read(id);
}

static LogInfo *
add_columns(int64 id, List *names)
{
	LogInfo *log = lock_to_alter(id);
	Bitmapset *vacant = free_columns(log);
	int most = log->ncolumns + list_length(names);
	int column = -1;
	ListCell *cell;

	log->columns = repalloc(log->columns, most * sizeof(char *));
	log->defaults = NULL;
	foreach(cell, names)
	{
		int next = bms_next_member(vacant, column);

		column = next >= 0 ? next : log->ncolumns++;
		log->columns[column] = lfirst(cell);
	}
	weir_log_save_columns(log);
	return log;
}

bool
weir_followers_join(int64 id, int64 view, int ncolumns, const AttrNumber *columns)
{
	LogInfo *log = weir_log_read(id);
	List *names = NIL;
	List *missing = NIL;
	ListCell *cell;

	for (int i = 0; i < ncolumns; i++)
		if (columns[i] != InvalidAttrNumber)
			names = lappend(names, get_attname(log->relid, columns[i], false));
	foreach(cell, names)
		if (weir_log_column(log, lfirst(cell)) < 0)
			missing = lappend(missing, lfirst(cell));
	if (missing != NIL)
		log = add_columns(id, missing);

	insert_row(id, view, MEMBERSHIP);
	foreach(cell, names)
		insert_row(id, view, weir_log_column(log, lfirst(cell)));
	CommandCounterIncrement();
	return missing != NIL;
}

bool
weir_followers_leave(int64 id, int64 view)
{
	const int64 keys[] = {id, view};
	Usage usage = read_usage(id, view);
	Bitmapset *unread = bms_difference(usage.own, usage.of_others);
	LogInfo *log;

	weir_table_delete(TABLE_NAME, lengthof(keys), keys, view);
	CommandCounterIncrement();
	if (usage.nothers == 0 || bms_is_empty(unread) || (log = lock_to_alter(id)) == NULL)
		return false;

	/* If the table has been dropped, the other views are about to go too. */
	if (get_rel_name(log->relid) == NULL)
		return false;
	for (int i = 0; i < log->ncolumns; i++)
		if (bms_is_member(i, unread))
			log->columns[i] = NULL;
	weir_log_save_columns(log);
	return true;
}

int64 *
weir_followers_list(const LogInfo *log, int *count)
{
	Usage usage;

	*count = 1;
	if (log->reader != WEIR_MANY_READERS)
		return memcpy(palloc(sizeof(int64)), &log->reader, sizeof(int64));
	usage = read_usage(log->id, 0);
	*count = usage.nothers;
	return usage.others;
}

bool
weir_followers_has_column(const LogInfo *log, int64 view, const char *name)
{
	int column = weir_log_column(log, name);
	const int64 keys[] = {log->id, view, column + 1};
	Relation table;
	KeyScan scan;
	bool found;

	if (column < 0 || log->reader != WEIR_MANY_READERS)
		return column >= 0;
	table = weir_table_open(TABLE_NAME, AccessShareLock);
	weir_table_peek(&scan, table, NULL, lengthof(keys), keys, column + 1);
	found = weir_table_next(&scan) != NULL;
	weir_table_end(&scan);
	table_close(table, AccessShareLock);
	return found;
}
