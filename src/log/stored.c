/*
 * stored.c
 *		The rows of weir_internal.batches.
 *
 * One index serves the batches of all logs, with and without a place.  Placing
 * a batch changes its key and a few numbers; large data stays where it is, in
 * the TOAST table.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "commands/trigger.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/version.h"
#include "compat.h"
#include "log/bundle.h"
#include "shared/settings.h"
#include "shared/shared.h"

/* Moves a restored ticket below all that a running server gives out. */
#define RESTORED_TICKET_SHIFT (INT64CONST(1) << 62)

/* Less data saves too little by compression, and narrower rows are already packed integers. */
#define COMPRESS_LEAST_BYTES (8 * 1024)
#define COMPRESS_LEAST_ROW_BYTES 24

/* How many batches are not tried after one that did not shrink enough. */
#define COMPRESS_REST_BATCHES 15

/* The table's leading columns, all of 64 bits.  A usual value is stored as NULL. */
static const struct
{
	size_t offset;
	int64 usual;
} numbers[] = {{offsetof(StoredBatch, queue), 0},
			   {offsetof(StoredBatch, number), 0},
			   {offsetof(StoredBatch, ticket), 0},
			   {offsetof(StoredBatch, log), 0},
			   {offsetof(StoredBatch, nrows), 0},
			   {offsetof(StoredBatch, width), 0},
			   {offsetof(StoredBatch, bytes), 0},
			   {offsetof(StoredBatch, start), 0},
			   {offsetof(StoredBatch, times.least), WEIR_TIME_MIN},
			   {offsetof(StoredBatch, times.greatest), WEIR_TIME_MIN},
			   {offsetof(StoredBatch, times.lag), 0},
			   {offsetof(StoredBatch, watermark), WEIR_TIME_MIN},
			   {offsetof(StoredBatch, position), WEIR_TIME_MIN},
			   {offsetof(StoredBatch, all_timelines), WEIR_TIME_MIN},
			   {offsetof(StoredBatch, newest), WEIR_TIME_MIN},
			   {offsetof(StoredBatch, events_before), 0},
			   {offsetof(StoredBatch, bytes_before), 0},
			   {offsetof(StoredBatch, arrival), WEIR_TIME_MIN}};

enum
{
	COLUMN_QUEUE,
	COLUMN_NUMBER,
	COLUMN_TICKET,
	COLUMN_LOG,
	COLUMN_MARKS = lengthof(numbers),
	COLUMN_MOVES,
	COLUMN_DATA,
	COLUMN_FIRST_CUT,
	COLUMN_LAST_CUT,
	NCOLUMNS
};

static int64 *
number_of(StoredBatch *stored, int column)
{
	return (int64 *) ((char *) stored + numbers[column].offset);
}

static int64
current_xid(void)
{
	return (int64) U64FromFullTransactionId(GetTopFullTransactionId());
}

/*
 * A batch's data in TOAST's own compressed form, or as it is if that would not pay.
 *
 * Passing a byte through LZ4 takes about half as long as storing it, so it pays for data that it
 * halves, such as URLs and JSON.  Prose takes longer and shrinks less.  After such a batch, this
 * process stores the log's next few as they are.  pglz is too slow for any data.
 */
static struct varlena *
compress_data(const StoredBatch *stored)
{
#ifdef USE_LZ4
	static uint8 rests[64]; /* batches to pass over; logs that share a slot rest together */
	uint8 *rest = &rests[(uint64) stored->log % lengthof(rests)];
	struct varlena *data = stored->data;
	struct varlena *packed;

	if (!weir_compress_log || data == NULL || VARATT_IS_EXTENDED(data) ||
		VARSIZE(data) < Max(COMPRESS_LEAST_BYTES, stored->nrows * COMPRESS_LEAST_ROW_BYTES))
		return data;
	if (*rest > 0)
	{
		(*rest)--;
		return data;
	}
	packed = (struct varlena *) DatumGetPointer(
		toast_compress_datum(PointerGetDatum(data), TOAST_LZ4_COMPRESSION));
	if (packed != NULL && VARSIZE(packed) <= VARSIZE(data) / 2)
		return packed;
	if (packed != NULL)
		pfree(packed);
	*rest = COMPRESS_REST_BATCHES;
#endif
	return stored->data;
}

static HeapTuple
to_tuple(Relation table, StoredBatch *stored, Datum *values)
{
	struct varlena *data = compress_data(stored);
	bool isnull[NCOLUMNS];
	HeapTuple tuple;

	for (int i = 0; i < lengthof(numbers); i++)
	{
		values[i] = Int64GetDatum(*number_of(stored, i));
		isnull[i] = i > COLUMN_LOG && *number_of(stored, i) == numbers[i].usual;
	}
	values[COLUMN_MARKS] = PointerGetDatum(stored->marks);
	values[COLUMN_MOVES] = PointerGetDatum(stored->moves);
	values[COLUMN_DATA] = PointerGetDatum(data);
	for (int i = COLUMN_MARKS; i <= COLUMN_DATA; i++)
		isnull[i] = DatumGetPointer(values[i]) == NULL;
	values[COLUMN_FIRST_CUT] = Int64GetDatum(stored->cuts.first);
	values[COLUMN_LAST_CUT] = Int64GetDatum(stored->cuts.last);
	isnull[COLUMN_FIRST_CUT] = stored->cuts.first == WEIR_FIRST_CUT;
	isnull[COLUMN_LAST_CUT] = stored->cuts.last == stored->cuts.first;
	tuple = heap_form_tuple(RelationGetDescr(table), values, isnull);
	if (data != stored->data)
		pfree(data);
	return tuple;
}

static void
from_tuple(Relation table, HeapTuple tuple, StoredBatch *stored)
{
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];

	weir_table_deform(table, tuple, lengthof(values), values, isnull);
	for (int i = 0; i < lengthof(numbers); i++)
		*number_of(stored, i) = isnull[i] ? numbers[i].usual : DatumGetInt64(values[i]);
	stored->marks = (struct varlena *) DatumGetPointer(values[COLUMN_MARKS]);
	stored->moves = (struct varlena *) DatumGetPointer(values[COLUMN_MOVES]);
	stored->data = (struct varlena *) DatumGetPointer(values[COLUMN_DATA]);
	stored->cuts.first =
		isnull[COLUMN_FIRST_CUT] ? WEIR_FIRST_CUT : DatumGetInt64(values[COLUMN_FIRST_CUT]);
	stored->cuts.last =
		isnull[COLUMN_LAST_CUT] ? stored->cuts.first : DatumGetInt64(values[COLUMN_LAST_CUT]);
	stored->tid = tuple->t_self;
	stored->bundled = stored->verified = stored->done = false;
}

StoredBatch
weir_stored_empty(int64 log)
{
	StoredBatch stored = {.cuts = {WEIR_FIRST_CUT, WEIR_FIRST_CUT}};

	for (int i = 0; i < lengthof(numbers); i++)
		*number_of(&stored, i) = numbers[i].usual;
	stored.log = log;
	return stored;
}

/* The table has one index, but REINDEX CONCURRENTLY makes a twin of it for a while. */
static void
index_tuple(Relation table, ItemPointer tid, Datum *values)
{
	bool isnull[INDEX_MAX_KEYS] = {0};
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);
		const int2vector *columns = &index->rd_index->indkey;

		for (int i = 0; i < columns->dim1; i++)
			if (i > COLUMN_TICKET || columns->values[i] != i + 1)
				ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("index \"%s\" on an internal table of Weir is not supported",
							   RelationGetRelationName(index)));
		if (index->rd_index->indisready)
			index_insert(index, values, isnull, tid, table, UNIQUE_CHECK_NO, false, NULL);
		index_close(index, NoLock);
	}
}

void
weir_stored_write(StoredBatch *stored, CommandId command)
{
	Relation table = weir_table_open("batches", RowExclusiveLock);
	Datum values[NCOLUMNS];
	HeapTuple tuple;

	stored->queue = PENDING_QUEUE;
	stored->number = current_xid();
	if (stored->ticket == 0)
		stored->ticket = weir_shared_ticket();
	tuple = to_tuple(table, stored, values);
	heap_insert(table, tuple, command, 0, NULL);
	index_tuple(table, &tuple->t_self, values);
	heap_freetuple(tuple);
	table_close(table, NoLock);
	weir_wake_at_commit();
}

void
weir_stored_save(Relation table, StoredBatch *stored)
{
	Datum values[NCOLUMNS];
	HeapTuple tuple = to_tuple(table, stored, values);

	if (ItemPointerIsValid(&stored->tid))
		CatalogTupleUpdate(table, &stored->tid, tuple);
	else
		CatalogTupleInsert(table, tuple);
	heap_freetuple(tuple);
}

void
weir_stored_scan(KeyScan *scan, Relation table, Snapshot snapshot, int64 log, int64 entry)
{
	int64 keys[] = {log, entry};

	weir_table_scan(scan, table, snapshot, 2, keys, PG_INT64_MAX);
}

bool
weir_stored_next(KeyScan *scan, StoredBatch *stored)
{
	HeapTuple tuple = weir_table_next(scan);

	if (tuple != NULL)
		from_tuple(scan->scan->heap_rel, tuple, stored);
	return tuple != NULL;
}

void
weir_stored_fetch(Relation table, Snapshot snapshot, StoredBatch *stored)
{
	HeapTupleData tuple = {.t_self = stored->tid};
	StoredBatch bundle;
	Buffer buffer;

	if (!heap_fetch(table, snapshot, &tuple, &buffer, false))
		elog(ERROR, "a batch of log " INT64_FORMAT " has vanished", stored->log);
	if (stored->bundled)
	{
		from_tuple(table, &tuple, &bundle);
		stored->data = weir_bundle_data(&bundle, stored->log);
	}
	else
		from_tuple(table, heap_copytuple(&tuple), stored);
	ReleaseBuffer(buffer);
}

Slice
weir_stored_bytes(struct varlena *field)
{
	struct varlena *copy;

	if (field == NULL)
		return WEIR_SLICE(NULL, 0);
	copy = pg_detoast_datum_copy(field);
	return weir_slice_varlena(copy);
}

void
weir_stored_drop(int64 log)
{
	Relation table = weir_table_open("batches", RowExclusiveLock);
	ListCell *cell;

	foreach(cell, weir_pending_latest(GetLatestSnapshot(), log))
		if (!((StoredBatch *) lfirst(cell))->bundled)
			CatalogTupleDelete(table, &((StoredBatch *) lfirst(cell))->tid);
	table_close(table, NoLock);
	weir_table_delete("batches", 1, &log, log);
}

TupleDesc
weir_stored_marks_desc(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(2);

	TupleDescInitBuiltinEntry(desc, 1, "late_at", INT8OID, -1, 0);
	TupleDescInitBuiltinEntry(desc, 2, "timeline_late_at", INT8OID, -1, 0);
	return desc;
}

TupleDesc
weir_restored_row(FunctionCallInfo fcinfo, int ncolumns, Datum *values, bool *isnull)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	weir_version_require_current();
	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		!TRIGGER_FIRED_BY_INSERT(trigger->tg_event) ||
		RelationGetNumberOfAttributes(trigger->tg_relation) != ncolumns)
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function must be called by Weir's own trigger"));
	heap_deform_tuple(trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation), values,
					  isnull);
	return RelationGetDescr(trigger->tg_relation);
}

/* The xid, the ticket and the cuts of a dumped batch mean nothing here, but for the tickets' order.
 */
PG_FUNCTION_INFO_V1(weir_batch_restored);
Datum
weir_batch_restored(PG_FUNCTION_ARGS)
{
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];
	TupleDesc desc = weir_restored_row(fcinfo, NCOLUMNS, values, isnull);

	if (DatumGetInt64(values[COLUMN_QUEUE]) == PENDING_QUEUE)
	{
		int64 ticket = DatumGetInt64(values[COLUMN_TICKET]);

		values[COLUMN_NUMBER] = Int64GetDatum(current_xid());
		if (ticket > 0)
			values[COLUMN_TICKET] = Int64GetDatum(ticket - RESTORED_TICKET_SHIFT);
	}
	isnull[COLUMN_FIRST_CUT] = isnull[COLUMN_LAST_CUT] = true;
	weir_wake_at_commit();
	return PointerGetDatum(heap_form_tuple(desc, values, isnull));
}
