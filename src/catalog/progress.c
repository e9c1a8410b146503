/*
 * progress.c
 *		The table weir_internal.progress.
 *
 * A step changes no indexed column, so its update is heap-only.
 *
 * Only those who need a row's place keep the table locked.  The others may go
 * on to wait for a step, which would wait behind a VACUUM FULL that waits for them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "commands/trigger.h"
#include "lib/ilist.h"
#include "mb/pg_wchar.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/array.h"
#include "catalog/progress.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "compat.h"
#include "shared/shared.h"

#define NUMBERS_PER_CURSOR 4
#define NUMBERS_PER_TIME ((int) (sizeof(TableTime) / sizeof(int64)))

enum
{
	COLUMN_ID,
	COLUMN_RELATION,
	COLUMN_FINGERPRINT,
	COLUMN_PAUSED,
	COLUMN_STOPPED,
	COLUMN_STOPPED_SQLSTATE,
	COLUMN_STEPS,
	COLUMN_REJECTED,
	COLUMN_NOTIFIED,
	COLUMN_JOURNAL_FIRST,
	COLUMN_JOURNAL_LAST,
	COLUMN_COLD_ENTRIES,
	COLUMN_FILENODE,
	COLUMN_INPUTS,
	COLUMN_WATERMARK,
	COLUMN_POSITION,
	COLUMN_ADOPT,
	COLUMN_KEPT_COLUMN,
	COLUMN_KEPT_BELOW,
	COLUMN_ENCODING,
	COLUMN_LOCALE,
	COLUMN_DOUBTED,
	COLUMN_CUT,
	COLUMN_REVISED,
	COLUMN_RETRYING,
	COLUMN_TABLE_TIMES,
	COLUMN_UNREAD,
	NCOLUMNS
};

typedef struct ProgressPin
{
	slist_node link;
	int64 id;
	MemoryContextCallback release;
} ProgressPin;

static slist_head pins = SLIST_STATIC_INIT(pins);

PG_FUNCTION_INFO_V1(weir_progress_restored);

static void
read_cursors(ViewProgress *progress, Datum array)
{
	int count;
	const int64 *numbers = weir_array_read(array, &count);

	progress->ninputs = count / NUMBERS_PER_CURSOR;
	progress->inputs = palloc(progress->ninputs * sizeof(LogCursor));
	progress->began = palloc(progress->ninputs * sizeof(int64));
	for (int i = 0; i < progress->ninputs; i++, numbers += NUMBERS_PER_CURSOR)
	{
		progress->inputs[i] = (LogCursor){numbers[0], numbers[1], (int32) numbers[2]};
		progress->began[i] = numbers[3];
	}
}

static Datum
write_cursors(const ViewProgress *progress)
{
	int64 *numbers = palloc(progress->ninputs * NUMBERS_PER_CURSOR * sizeof(int64));
	int count = 0;

	for (int i = 0; i < progress->ninputs; i++)
	{
		numbers[count++] = progress->inputs[i].log;
		numbers[count++] = progress->inputs[i].entry;
		numbers[count++] = progress->inputs[i].row;
		numbers[count++] = progress->began ? progress->began[i] : 0;
	}
	return weir_array_make(numbers, count);
}

static void
read_times(ViewProgress *progress, Datum array)
{
	int count;

	progress->times = (TableTime *) weir_array_read(array, &count);
	if (count != progress->ninputs * NUMBERS_PER_TIME)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the stored watermarks of a continuous view do not fit its inputs"));
}

static void
read_unread(ViewProgress *progress, Datum array)
{
	int count;

	progress->unread = (int64 *) weir_array_read(array, &count);
	if (count != progress->ninputs)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the stored positions of a continuous view do not fit its inputs"));
}

static char *
get_text(const Datum *values, const bool *isnull, int column)
{
	return isnull[column] ? NULL : TextDatumGetCString(values[column]);
}

static void
set_text(Datum *values, bool *isnull, int column, const char *text)
{
	isnull[column] = text == NULL;
	values[column] = text ? CStringGetTextDatum(text) : 0;
}

static ViewProgress *
from_tuple(Relation table, HeapTuple tuple)
{
	ViewProgress *progress = palloc0(sizeof(ViewProgress));
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];

	weir_table_deform(table, tuple, lengthof(values), values, isnull);
	progress->id = DatumGetInt64(values[COLUMN_ID]);
	progress->relid = DatumGetObjectId(values[COLUMN_RELATION]);
	progress->fingerprint = DatumGetInt64(values[COLUMN_FINGERPRINT]);
	progress->paused = DatumGetBool(values[COLUMN_PAUSED]);
	progress->stopped = get_text(values, isnull, COLUMN_STOPPED);
	progress->stopped_sqlstate = DatumGetInt32(values[COLUMN_STOPPED_SQLSTATE]);
	progress->steps = DatumGetInt64(values[COLUMN_STEPS]);
	progress->rejected = DatumGetInt64(values[COLUMN_REJECTED]);
	progress->notified = DatumGetInt64(values[COLUMN_NOTIFIED]);
	progress->journal.first = DatumGetInt64(values[COLUMN_JOURNAL_FIRST]);
	progress->journal.last = DatumGetInt64(values[COLUMN_JOURNAL_LAST]);
	progress->journal.cold_entries = DatumGetInt64(values[COLUMN_COLD_ENTRIES]);
	progress->filenode = DatumGetObjectId(values[COLUMN_FILENODE]);
	progress->watermark = DatumGetInt64(values[COLUMN_WATERMARK]);
	progress->position = DatumGetInt64(values[COLUMN_POSITION]);
	progress->adopt = DatumGetBool(values[COLUMN_ADOPT]);
	progress->kept_column = DatumGetInt32(values[COLUMN_KEPT_COLUMN]);
	progress->kept_below = DatumGetInt64(values[COLUMN_KEPT_BELOW]);
	progress->encoding = get_text(values, isnull, COLUMN_ENCODING);
	progress->locale = get_text(values, isnull, COLUMN_LOCALE);
	progress->doubted = get_text(values, isnull, COLUMN_DOUBTED);
	progress->cut = DatumGetInt64(values[COLUMN_CUT]);
	progress->revised = DatumGetBool(values[COLUMN_REVISED]);
	progress->retrying = DatumGetBool(values[COLUMN_RETRYING]);
	read_cursors(progress, values[COLUMN_INPUTS]);
	if (!isnull[COLUMN_TABLE_TIMES])
		read_times(progress, values[COLUMN_TABLE_TIMES]);
	if (!isnull[COLUMN_UNREAD])
		read_unread(progress, values[COLUMN_UNREAD]);
	return progress;
}

static HeapTuple
to_tuple(Relation table, const ViewProgress *progress)
{
	Datum values[NCOLUMNS] = {[COLUMN_ID] = Int64GetDatum(progress->id),
							  [COLUMN_RELATION] = ObjectIdGetDatum(progress->relid),
							  [COLUMN_FINGERPRINT] = Int64GetDatum(progress->fingerprint),
							  [COLUMN_PAUSED] = BoolGetDatum(progress->paused),
							  [COLUMN_STOPPED_SQLSTATE] = Int32GetDatum(progress->stopped_sqlstate),
							  [COLUMN_STEPS] = Int64GetDatum(progress->steps),
							  [COLUMN_REJECTED] = Int64GetDatum(progress->rejected),
							  [COLUMN_NOTIFIED] = Int64GetDatum(progress->notified),
							  [COLUMN_JOURNAL_FIRST] = Int64GetDatum(progress->journal.first),
							  [COLUMN_JOURNAL_LAST] = Int64GetDatum(progress->journal.last),
							  [COLUMN_COLD_ENTRIES] = Int64GetDatum(progress->journal.cold_entries),
							  [COLUMN_FILENODE] = ObjectIdGetDatum(progress->filenode),
							  [COLUMN_INPUTS] = write_cursors(progress),
							  [COLUMN_WATERMARK] = Int64GetDatum(progress->watermark),
							  [COLUMN_POSITION] = Int64GetDatum(progress->position),
							  [COLUMN_ADOPT] = BoolGetDatum(progress->adopt),
							  [COLUMN_KEPT_COLUMN] = Int32GetDatum(progress->kept_column),
							  [COLUMN_KEPT_BELOW] = Int64GetDatum(progress->kept_below),
							  [COLUMN_CUT] = Int64GetDatum(progress->cut),
							  [COLUMN_REVISED] = BoolGetDatum(progress->revised),
							  [COLUMN_RETRYING] = BoolGetDatum(progress->retrying)};
	bool isnull[NCOLUMNS] = {0};

	set_text(values, isnull, COLUMN_STOPPED, progress->stopped);
	set_text(values, isnull, COLUMN_ENCODING, progress->encoding);
	set_text(values, isnull, COLUMN_LOCALE, progress->locale);
	set_text(values, isnull, COLUMN_DOUBTED, progress->doubted);
	isnull[COLUMN_TABLE_TIMES] = progress->times == NULL;
	if (progress->times != NULL)
		values[COLUMN_TABLE_TIMES] =
			weir_array_make((const int64 *) progress->times, progress->ninputs * NUMBERS_PER_TIME);
	isnull[COLUMN_UNREAD] = !progress->adopt || progress->unread == NULL;
	if (!isnull[COLUMN_UNREAD])
		values[COLUMN_UNREAD] = weir_array_make(progress->unread, progress->ninputs);
	return heap_form_tuple(RelationGetDescr(table), values, isnull);
}

ViewProgress *
weir_progress_read_at(int64 id, ItemPointer place)
{
	Relation table = weir_table_open(WEIR_PROGRESS_TABLE, AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	HeapTuple tuple = weir_table_find(table, snapshot, id);
	ViewProgress *progress = NULL;

	if (tuple != NULL)
	{
		progress = from_tuple(table, tuple);
		*place = tuple->t_self;
		heap_freetuple(tuple);
	}
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
	return progress;
}

ViewProgress *
weir_progress_read(int64 id)
{
	ItemPointerData place;
	ViewProgress *progress = weir_progress_read_at(id, &place);

	UnlockRelationOid(weir_table_oid(WEIR_PROGRESS_TABLE), AccessShareLock);
	return progress;
}

/* Backwards, since the newest version mostly has the greatest TID. */
ViewProgress *
weir_progress_of_at(Oid relid, Snapshot snapshot)
{
	Relation table = weir_table_open(WEIR_PROGRESS_TABLE, AccessShareLock);
	Relation index = index_open(weir_table_oid("progress_by_relation"), AccessShareLock);
	ViewProgress *progress = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	snapshot = RegisterSnapshot(snapshot);
	ScanKeyInit(&key, COLUMN_RELATION + 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan_ordered(table, index, snapshot, 1, &key);
	if ((tuple = systable_getnext_ordered(scan, BackwardScanDirection)) != NULL)
		progress = from_tuple(table, tuple);
	systable_endscan_ordered(scan);
	UnregisterSnapshot(snapshot);
	index_close(index, AccessShareLock);
	table_close(table, AccessShareLock);
	return progress;
}

ViewProgress *
weir_progress_of(Oid relid)
{
	return weir_progress_of_at(relid, GetLatestSnapshot());
}

/* One descent for each view, which skips all the old versions of its row. */
List *
weir_progress_list(void)
{
	Relation table = weir_table_open(WEIR_PROGRESS_TABLE, AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	const int64 least = PG_INT64_MIN;
	List *all = NIL;
	HeapTuple tuple;

	do
	{
		KeyScan scan;

		weir_table_peek(&scan, table, snapshot, 1, &least,
						all ? ((ViewProgress *) linitial(all))->id - 1 : PG_INT64_MAX);
		if ((tuple = weir_table_last(&scan)) != NULL)
			all = lcons(from_tuple(table, tuple), all);
		weir_table_end(&scan);
	} while (tuple != NULL);
	UnregisterSnapshot(snapshot);
	table_close(table, AccessShareLock);
	return all;
}

void
weir_progress_insert(const ViewProgress *progress)
{
	Relation table = weir_table_open(WEIR_PROGRESS_TABLE, RowExclusiveLock);

	CatalogTupleInsert(table, to_tuple(table, progress));
	table_close(table, NoLock);
	weir_reload_at_commit();
}

void
weir_progress_update_at(const ViewProgress *progress, ItemPointer place)
{
	Relation table = weir_table_open(WEIR_PROGRESS_TABLE, RowExclusiveLock);
	HeapTuple tuple = to_tuple(table, progress);

	weir_table_update(table, place, tuple);
	table_close(table, NoLock);
}

static void
unpin(void *pin)
{
	slist_delete(&pins, &((ProgressPin *) pin)->link);
}

void
weir_progress_pin(int64 id)
{
	ProgressPin *pin = MemoryContextAlloc(TopTransactionContext, sizeof(ProgressPin));

	*pin = (ProgressPin){.id = id, .release = {unpin, pin}};
	MemoryContextRegisterResetCallback(TopTransactionContext, &pin->release);
	slist_push_head(&pins, &pin->link);
}

static void
check_not_pinned(int64 id)
{
	slist_iter iter;

	slist_foreach(iter, &pins)
	{
		if (slist_container(ProgressPin, link, iter.cur)->id == id)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("a continuous view cannot be paused, changed or dropped by its own step"),
				errhint("Have its trigger or function notify another session."));
	}
}

void
weir_progress_update(const ViewProgress *progress)
{
	ItemPointerData place;

	check_not_pinned(progress->id);
	if (weir_progress_read_at(progress->id, &place) == NULL)
		elog(ERROR, "progress of view " INT64_FORMAT " is missing", progress->id);
	weir_progress_update_at(progress, &place);
	weir_reload_at_commit();
}

void
weir_progress_delete(int64 id)
{
	check_not_pinned(id);
	weir_table_delete(WEIR_PROGRESS_TABLE, 1, &id, id);
	weir_reload_at_commit();
}

/*
 * Fires for each row of a dump.  The result rows have new TIDs, which filenode 0 says,
 * and cuts are numbered anew.
 *
 * Version 0.1 did not record the encoding of its state.  But a dump is in that of
 * its database unless pg_dump was told otherwise, and sets client_encoding to it.
 */
Datum
weir_progress_restored(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	int encoding = pg_get_client_encoding();
	ViewProgress *progress;

	if (!CALLED_AS_TRIGGER(fcinfo) ||
		RelationGetRelid(trigger->tg_relation) != weir_table_oid(WEIR_PROGRESS_TABLE))
		elog(ERROR, "not called as a trigger on the table of progress");
	weir_version_require_current();
	weir_reload_at_commit();

	/* The table's constraints are yet to be checked, and will refuse this row. */
	if (heap_attisnull(trigger->tg_trigtuple, COLUMN_INPUTS + 1, NULL))
		return PointerGetDatum(trigger->tg_trigtuple);
	progress = from_tuple(trigger->tg_relation, trigger->tg_trigtuple);
	progress->filenode = InvalidOid;
	progress->cut = 0;
	if (progress->locale == NULL && progress->encoding == NULL &&
		encoding != GetDatabaseEncoding() && encoding != PG_SQL_ASCII)
		progress->encoding = pg_encoding_to_char(encoding);
	return PointerGetDatum(to_tuple(trigger->tg_relation, progress));
}
