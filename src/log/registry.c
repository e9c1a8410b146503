/*
 * registry.c
 *		The rows of weir_internal.logs: one for each stream and each feed.
 *
 * Stored columns are only ever appended, so that a batch of any age can be
 * read.  They are tied to the relation's columns by name, because a restore
 * changes attribute numbers.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/table.h"
#include "log/backlog.h"
#include "log/registry.h"
#include "log/stored.h"
#include "shared/shared.h"

/* Sets our advisory locks apart from those of SQL, which has 1 and 2 here. */
#define LOG_LOCK_CLASS 0x5745

/* The table's leading columns, all of 64 bits. */
static const size_t numbers[] = {offsetof(LogInfo, id),
								 offsetof(LogInfo, reader),
								 offsetof(LogInfo, first_entry),
								 offsetof(LogInfo, last_entry),
								 offsetof(LogInfo, events),
								 offsetof(LogInfo, bytes),
								 offsetof(LogInfo, late),
								 offsetof(LogInfo, outliers),
								 offsetof(LogInfo, watermark),
								 offsetof(LogInfo, newest),
								 offsetof(LogInfo, gone_events),
								 offsetof(LogInfo, gone_bytes),
								 offsetof(LogInfo, gone_newest),
								 offsetof(LogInfo, position),
								 offsetof(LogInfo, all_timelines),
								 offsetof(LogInfo, timelines),
								 offsetof(LogInfo, slowest),
								 offsetof(LogInfo, arrival),
								 offsetof(LogInfo, active)};

enum
{
	COLUMN_RELATION = lengthof(numbers),
	COLUMN_RESTORED,
	COLUMN_NAMES,
	COLUMN_DEFAULTS,
	NCOLUMNS
};

bool
weir_log_lock(int64 id, LOCKMODE mode, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (id >> 32), (uint32) id, LOG_LOCK_CLASS);
	return LockAcquire(&tag, mode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

static LogInfo *
log_from_tuple(Relation table, HeapTuple tuple)
{
	LogInfo *log = palloc0(sizeof(LogInfo));
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];
	Datum *items;
	bool *absent;
	int count;

	weir_table_deform(table, tuple, lengthof(values), values, isnull);
	for (int i = 0; i < lengthof(numbers); i++)
		*(int64 *) ((char *) log + numbers[i]) = DatumGetInt64(values[i]);
	log->relid = DatumGetObjectId(values[COLUMN_RELATION]);
	log->restored = DatumGetBool(values[COLUMN_RESTORED]);

	deconstruct_array(DatumGetArrayTypeP(values[COLUMN_NAMES]), TEXTOID, -1, false, TYPALIGN_INT,
					  &items, &absent, &log->ncolumns);
	log->columns = palloc(sizeof(char *) * log->ncolumns);
	for (int i = 0; i < log->ncolumns; i++)
		log->columns[i] = absent[i] ? NULL : TextDatumGetCString(items[i]);

	deconstruct_array(DatumGetArrayTypeP(values[COLUMN_DEFAULTS]), BYTEAOID, -1, false,
					  TYPALIGN_INT, &items, &absent, &count);
	log->defaults = palloc0(sizeof(bytea *) * log->ncolumns);
	for (int i = 0; i < Min(count, log->ncolumns); i++)
		log->defaults[i] = absent[i] ? NULL : DatumGetByteaPCopy(items[i]);
	return log;
}

static void
put_numbers(const LogInfo *log, Datum *values)
{
	for (int i = 0; i < lengthof(numbers); i++)
		values[i] = Int64GetDatum(*(const int64 *) ((const char *) log + numbers[i]));
}

static void
put_columns(const LogInfo *log, Datum *values)
{
	int count = log->ncolumns;
	int lower = 1;
	Datum *items = palloc(sizeof(Datum) * count);
	bool *absent = palloc(count);

	for (int i = 0; i < count; i++)
	{
		absent[i] = log->columns[i] == NULL;
		items[i] = absent[i] ? (Datum) 0 : CStringGetTextDatum(log->columns[i]);
	}
	values[COLUMN_NAMES] = PointerGetDatum(
		construct_md_array(items, absent, 1, &count, &lower, TEXTOID, -1, false, TYPALIGN_INT));

	while (count > 0 && (log->defaults == NULL || log->defaults[count - 1] == NULL))
		count--;
	for (int i = 0; i < count; i++)
	{
		absent[i] = log->defaults[i] == NULL;
		items[i] = PointerGetDatum(log->defaults[i]);
	}
	values[COLUMN_DEFAULTS] = PointerGetDatum(
		construct_md_array(items, absent, 1, &count, &lower, BYTEAOID, -1, false, TYPALIGN_INT));
}

/* A copy of the row, or NULL. */
static HeapTuple
fetch_tuple(Relation table, int64 id, Snapshot snapshot)
{
	/* Unlike the latest snapshot, the catalog's may be taken in parallel mode. */
	if (snapshot == NULL)
		snapshot = GetCatalogSnapshot(RelationGetRelid(table));
	return weir_table_find(table, snapshot, id);
}

LogInfo *
weir_log_read_at(int64 id, Snapshot snapshot)
{
	Relation table = weir_table_open("logs", AccessShareLock);
	HeapTuple tuple = fetch_tuple(table, id, snapshot);
	LogInfo *log = tuple ? log_from_tuple(table, tuple) : NULL;

	table_close(table, AccessShareLock);
	return log;
}

LogInfo *
weir_log_read(int64 id)
{
	return weir_log_read_at(id, NULL);
}

/* The logs of one relation, or of all. */
static List *
list_logs(Oid relid)
{
	Relation table = weir_table_open("logs", AccessShareLock);
	bool some = OidIsValid(relid);
	List *logs = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, COLUMN_RELATION + 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(table, weir_table_oid("logs_by_relation"), some, NULL, some, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		logs = lappend(logs, log_from_tuple(table, tuple));
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return logs;
}

List *
weir_log_list(void)
{
	return list_logs(InvalidOid);
}

/* Backwards as well: entries of equal key lie in the order of their rows. */
LogInfo *
weir_log_of_stream(Oid relid)
{
	Relation table = weir_table_open("logs", AccessShareLock);
	Relation index = index_open(weir_table_oid("logs_by_relation"), AccessShareLock);
	LogInfo *log = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, COLUMN_RELATION + 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan_ordered(table, index, NULL, 1, &key);
	while (log == NULL && (tuple = systable_getnext_ordered(scan, BackwardScanDirection)) != NULL)
	{
		LogInfo *found = log_from_tuple(table, tuple);

		if (found->reader == 0)
			log = found;
	}
	systable_endscan_ordered(scan);
	index_close(index, AccessShareLock);
	table_close(table, AccessShareLock);
	return log;
}

int
weir_log_column(const LogInfo *log, const char *name)
{
	for (int i = 0; i < log->ncolumns; i++)
		if (log->columns[i] != NULL && strcmp(log->columns[i], name) == 0)
			return i;
	return -1;
}

int64
weir_log_create(Oid relid, int64 reader, int ncolumns, char **names)
{
	Relation table = weir_table_open("logs", RowExclusiveLock);
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS] = {0};
	LogInfo log = {.id = weir_new_id(),
				   .reader = reader,
				   .ncolumns = ncolumns,
				   .columns = names,
				   .first_entry = 1,
				   .watermark = WEIR_TIME_MIN,
				   .newest = WEIR_TIME_MIN,
				   .gone_newest = WEIR_TIME_MIN,
				   .position = reader ? WEIR_TIME_MIN : 1,
				   .all_timelines = WEIR_TIME_MIN,
				   .slowest = WEIR_TIME_MIN,
				   .arrival = DT_NOBEGIN,
				   .active = DT_NOBEGIN};

	put_numbers(&log, values);
	put_columns(&log, values);
	values[COLUMN_RELATION] = ObjectIdGetDatum(relid);
	values[COLUMN_RESTORED] = BoolGetDatum(false);
	weir_table_insert(table, values, isnull);
	table_close(table, NoLock);
	weir_reload_at_commit();
	CommandCounterIncrement();
	return log.id;
}

int64
weir_feed_create(Oid relid, int64 reader, int ncolumns, const AttrNumber *columns)
{
	char **names = palloc0(sizeof(char *) * ncolumns);

	for (int i = 0; i < ncolumns; i++)
		if (columns[i] != InvalidAttrNumber)
			names[i] = get_attname(relid, columns[i], false);
	return weir_log_create(relid, reader, ncolumns, names);
}

static void
save_log(const LogInfo *log, bool with_columns)
{
	Relation table = weir_table_open("logs", RowExclusiveLock);
	HeapTuple old = fetch_tuple(table, log->id, NULL);
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];

	if (old == NULL)
		elog(ERROR, "log " INT64_FORMAT " is missing", log->id);
	weir_table_deform(table, old, lengthof(values), values, isnull);
	put_numbers(log, values);
	if (with_columns)
		put_columns(log, values);
	weir_table_update(table, &old->t_self,
					  heap_form_tuple(RelationGetDescr(table), values, isnull));
	table_close(table, NoLock);
}

void
weir_log_save(const LogInfo *log)
{
	save_log(log, false);
}

void
weir_log_save_columns(const LogInfo *log)
{
	save_log(log, true);
	CacheInvalidateRelcacheByRelid(log->relid);
	CommandCounterIncrement();
}

void
weir_log_rename_column(Oid relid, const char *old_name, const char *new_name)
{
	ListCell *cell;

	foreach(cell, list_logs(relid))
	{
		LogInfo *log = lfirst(cell);
		int column = weir_log_column(log, old_name);

		if (column < 0)
			continue;
		weir_log_lock(log->id, LOG_LOCK_ALTER, true);
		if ((log = weir_log_read(log->id)) == NULL)
			continue;
		log->columns[column] = new_name ? pstrdup(new_name) : NULL;
		if (new_name == NULL)
			log->defaults[column] = NULL;
		weir_log_save_columns(log);
	}
}

void
weir_log_drop(int64 id)
{
	weir_log_lock(id, LOG_LOCK_ALTER, true);
	CommandCounterIncrement();
	weir_stored_drop(id);
	weir_table_delete("timelines", 1, &id, id);
	weir_table_delete("logs", 1, &id, id);
	weir_reload_at_commit();
	CommandCounterIncrement();
}

/* A restore's DDL has given each stream an empty log, which gives way to the dumped one. */
static void
drop_placeholder(Oid relid)
{
	LogInfo *placeholder = weir_log_of_stream(relid);

	if (placeholder == NULL)
		return;
	if (placeholder->events > 0 || weir_pending_rows(placeholder->id) > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot restore the log of stream \"%s\", which has been written to",
					   get_rel_name(relid)),
				errhint("Restore into a new database, and write to it only afterwards."));
	if (weir_backlog_slowest(weir_progress_list(), placeholder->id) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot restore the log of stream \"%s\", which a continuous view reads",
					   get_rel_name(relid)),
				errhint("Restore schema and data together, into a new database."));
	weir_log_drop(placeholder->id);
	CacheInvalidateRelcacheByRelid(relid);
}

PG_FUNCTION_INFO_V1(weir_log_restored);
Datum
weir_log_restored(PG_FUNCTION_ARGS)
{
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];
	TupleDesc desc = weir_restored_row(fcinfo, NCOLUMNS, values, isnull);

	if (DatumGetInt64(values[1]) == 0)
		drop_placeholder(DatumGetObjectId(values[COLUMN_RELATION]));
	values[COLUMN_RESTORED] = BoolGetDatum(true);
	weir_reload_at_commit();
	return PointerGetDatum(heap_form_tuple(desc, values, isnull));
}
