/*
 * rejects.c
 *		The table weir_internal.rejects.
 *
 * Rows are keyed by ticket, so the oldest come first and trimming reads only
 * what it removes.  Trimming and DROP may meet on a row; either may delete it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/rejects.h"
#include "catalog/table.h"
#include "compat.h"
#include "shared/settings.h"
#include "shared/shared.h"
#include "shared/slice.h"

#define REJECTS_TABLE "rejects"

/* Keeps the trimming transaction short. */
#define TRIM_ROWS 10000

/* No more than a batch holds. */
#define PIECE_ROWS 4096
#define PIECE_BYTES (4 * 1024 * 1024)

enum
{
	COLUMN_ID,
	COLUMN_AT,
	COLUMN_RELATION,
	COLUMN_REASON,
	COLUMN_MESSAGE,
	COLUMN_EVENT,
	COLUMN_TAKER,
	COLUMN_ROUTE,
	COLUMN_PAYLOAD,
	NCOLUMNS
};

static const char *const reason_names[] = {
	[REJECT_LATE] = "late", [REJECT_OUTLIER] = "outlier", [REJECT_ERROR] = "error"};

static void
insert(Oid relid, RejectReason reason, const char *message, Jsonb *event, const RetryKit *kit)
{
	Relation table = weir_table_open(REJECTS_TABLE, RowExclusiveLock);
	Datum values[NCOLUMNS] = {[COLUMN_ID] = Int64GetDatum(weir_shared_ticket()),
							  [COLUMN_AT] = TimestampTzGetDatum(weir_clock_now()),
							  [COLUMN_RELATION] = ObjectIdGetDatum(relid),
							  [COLUMN_REASON] = CStringGetTextDatum(reason_names[reason]),
							  [COLUMN_MESSAGE] = message ? CStringGetTextDatum(message) : 0,
							  [COLUMN_EVENT] = PointerGetDatum(event)};
	bool isnull[NCOLUMNS] = {[COLUMN_MESSAGE] = message == NULL, [COLUMN_EVENT] = event == NULL};

	if (kit != NULL && kit->taker == 0)
		kit = NULL;
	isnull[COLUMN_TAKER] = isnull[COLUMN_ROUTE] = isnull[COLUMN_PAYLOAD] = kit == NULL;
	if (kit != NULL)
	{
		values[COLUMN_TAKER] = Int64GetDatum(kit->taker);
		values[COLUMN_ROUTE] =
			PointerGetDatum(cstring_to_text_with_len(kit->route.data, kit->route.len));
		values[COLUMN_PAYLOAD] =
			PointerGetDatum(cstring_to_text_with_len(kit->payload.data, kit->payload.len));
	}
	weir_table_insert(table, values, isnull);
	table_close(table, NoLock);

	/* Whoever wakes will schedule the trimming. */
	weir_wake_at_commit();
}

void
weir_reject(Oid relid, RejectReason reason, const char *message, Jsonb *event)
{
	insert(relid, reason, message, event, NULL);
}

void
weir_reject_error(Oid relid, const char *message, Jsonb *event, const RetryKit *kit)
{
	insert(relid, REJECT_ERROR, message, event, kit);
}

/* Waits for a transaction that is deleting the row too.  Returns whether this one has. */
static bool
delete_unless_taken(Relation table, HeapTuple tuple)
{
	TM_FailureData failure;

	return table_tuple_delete(table, &tuple->t_self, GetCurrentCommandId(true), InvalidSnapshot,
							  InvalidSnapshot, true, &failure, false) == TM_Ok;
}

/* Whether a transaction that is still open has deleted the row. */
static bool
is_being_deleted(HeapTuple tuple)
{
	return (tuple->t_data->t_infomask & HEAP_XMAX_INVALID) == 0 &&
		   TransactionIdIsInProgress(HeapTupleHeaderGetRawXmax(tuple->t_data));
}

TimestampTz
weir_rejects_trim(void)
{
	Relation table = weir_table_open(REJECTS_TABLE, RowExclusiveLock);
	TimestampTz now = weir_clock_now();
	TimestampTz next = DT_NOEND;
	KeyScan scan;
	HeapTuple tuple;
	int count = 0;

	weir_table_scan(&scan, table, NULL, 0, NULL, 0);
	while ((tuple = weir_table_next(&scan)) != NULL)
	{
		bool isnull;
		Datum at = heap_getattr(tuple, COLUMN_AT + 1, RelationGetDescr(table), &isnull);
		TimestampTz due = DatumGetTimestampTz(at) + weir_reject_retention_s * USECS_PER_SEC;

		if (due > now || count == TRIM_ROWS)
		{
			next = Max(due, now);
			break;
		}
		if (is_being_deleted(tuple))
			continue;
		(void) delete_unless_taken(table, tuple);
		count++;
	}
	weir_table_end(&scan);
	table_close(table, NoLock);
	return next;
}

static SysScanDesc
scan_relation(Relation table, Snapshot snapshot, Oid relid)
{
	ScanKeyData key;

	ScanKeyInit(&key, COLUMN_RELATION + 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	return systable_beginscan(table, weir_table_oid("rejects_by_relation"), true, snapshot, 1,
							  &key);
}

void
weir_rejects_forget(Oid relid)
{
	Relation table = weir_table_open(REJECTS_TABLE, RowExclusiveLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	SysScanDesc scan = scan_relation(table, snapshot, relid);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		(void) delete_unless_taken(table, tuple);
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
}

typedef struct Listed
{
	int64 id;
	ItemPointerData tid;
} Listed;

static int
compare_listed(const ListCell *left, const ListCell *right)
{
	int64 a = ((const Listed *) lfirst(left))->id;
	int64 b = ((const Listed *) lfirst(right))->id;

	return (a > b) - (a < b);
}

static List *
list_errors(Relation table, Snapshot snapshot, Oid relid)
{
	List *errors = NIL;
	SysScanDesc scan = scan_relation(table, snapshot, relid);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Datum values[NCOLUMNS];
		bool isnull[NCOLUMNS];
		char *reason;

		CHECK_FOR_INTERRUPTS();
		weir_table_deform(table, tuple, NCOLUMNS, values, isnull);
		reason = TextDatumGetCString(values[COLUMN_REASON]);
		if (strcmp(reason, reason_names[REJECT_ERROR]) == 0)
		{
			Listed *listed = palloc(sizeof(Listed));

			*listed = (Listed){DatumGetInt64(values[COLUMN_ID]), tuple->t_self};
			errors = lappend(errors, listed);
		}
		pfree(reason);
	}
	systable_endscan(scan);
	list_sort(errors, compare_listed);
	return errors;
}

static Slice
copy_bytes(Datum value, bool isnull)
{
	bytea *copy = isnull ? NULL : DatumGetByteaPCopy(value);

	return copy ? weir_slice_varlena(copy) : WEIR_SLICE("", 0);
}

static StoredReject
fetch(Relation table, Snapshot snapshot, HeapTuple tuple)
{
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];
	StoredReject reject;
	Buffer buffer;

	if (!heap_fetch(table, snapshot, tuple, &buffer, false))
		elog(ERROR, "a reject has vanished");
	weir_table_deform(table, tuple, NCOLUMNS, values, isnull);
	reject.event = isnull[COLUMN_EVENT] ? NULL : DatumGetJsonbPCopy(values[COLUMN_EVENT]);
	reject.kit.taker = isnull[COLUMN_TAKER] ? 0 : DatumGetInt64(values[COLUMN_TAKER]);
	reject.kit.route = copy_bytes(values[COLUMN_ROUTE], isnull[COLUMN_ROUTE]);
	reject.kit.payload = copy_bytes(values[COLUMN_PAYLOAD], isnull[COLUMN_PAYLOAD]);
	ReleaseBuffer(buffer);
	return reject;
}

static bool
go_together(const RetryKit *a, const RetryKit *b)
{
	return a->taker == b->taker && weir_slice_compare(a->route, b->route) == 0;
}

RetryCounts
weir_rejects_offer(Oid relid, bool (*accepts)(void *arg, const StoredReject *reject),
				   void (*offer)(void *arg, const StoredReject *rejects, int count), void *arg)
{
	Relation table = weir_table_open(REJECTS_TABLE, RowExclusiveLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	List *errors = list_errors(table, snapshot, relid);
	StoredReject *piece = palloc(PIECE_ROWS * sizeof(StoredReject));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir rejects", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	RetryCounts counts = {0};

	for (int next = 0; next < list_length(errors);)
	{
		Size bytes = 0;
		int count = 0;

		for (; next < list_length(errors) && count < PIECE_ROWS && bytes < PIECE_BYTES; next++)
		{
			HeapTupleData tuple = {.t_self = ((Listed *) list_nth(errors, next))->tid};
			StoredReject reject = fetch(table, snapshot, &tuple);

			CHECK_FOR_INTERRUPTS();
			if (count > 0 && !go_together(&piece[0].kit, &reject.kit))
				break;
			bytes += reject.kit.payload.len + (reject.event ? VARSIZE(reject.event) : 0);
			if (!accepts(arg, &reject))
				counts.left++;
			else if (offer == NULL || delete_unless_taken(table, &tuple))
				piece[count++] = reject;
		}
		if (offer != NULL && count > 0)
			offer(arg, piece, count);
		counts.offered += count;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	list_free_deep(errors);
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
	return counts;
}
