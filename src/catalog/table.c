/*
 * table.c
 *		Direct access to the tables in schema weir_internal.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/table.h"
#include "catalog/version.h"
#include "compat.h"

/*
 * Where this process last saw a row.  Each round and step replaces the same few rows, to which
 * an index leads only by way of all their versions on the page.
 *
 * A hint is a guess, so nothing invalidates it and rows may share one.  If its buffer still holds
 * that page of that table, and a version there has the key and is visible, then that is the row.
 */
typedef struct RowHint
{
	Buffer buffer;
	ItemPointerData place;
} RowHint;

static RowHint hints[1024];

bool
weir_is_installed(void)
{
	/* The schema is in a cache and the extension is not, so ask for that first. */
	return OidIsValid(get_namespace_oid(WEIR_INTERNAL_SCHEMA, true)) &&
		   OidIsValid(get_extension_oid("weir", true));
}

void
weir_require_installed(void)
{
	if (!weir_is_installed())
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("extension \"weir\" is not installed in this database"),
				errhint("Run CREATE EXTENSION weir."));
	weir_version_require_current();
}

Oid
weir_extension_owner(void)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACENAME, CStringGetDatum(WEIR_INTERNAL_SCHEMA));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "schema \"%s\" is missing", WEIR_INTERNAL_SCHEMA);
	owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;
	ReleaseSysCache(tuple);
	return owner;
}

Oid
weir_relation_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

int64
weir_new_id(void)
{
	uint64 bits;

	if (!pg_strong_random(&bits, sizeof(bits)))
		elog(ERROR, "could not generate a random identifier");
	return (int64) (bits >> 2) + 1;
}

Oid
weir_table_oid(const char *name)
{
	Oid relid = weir_version_known_table(name);

	if (!OidIsValid(relid))
		relid = get_relname_relid(name, get_namespace_oid(WEIR_INTERNAL_SCHEMA, false));
	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"%s.%s\" does not exist", WEIR_INTERNAL_SCHEMA, name));
	return relid;
}

Relation
weir_table_open(const char *name, LOCKMODE mode)
{
	Relation table;

	/* Once, as the table may not be there yet, and again, as the lock may have been an update's. */
	weir_version_check_table(name, mode);
	table = table_open(weir_table_oid(name), mode);
	weir_version_check_table(name, mode);
	return table;
}

void
weir_table_deform(Relation table, HeapTuple tuple, int ncolumns, Datum *values, bool *isnull)
{
	TupleDesc desc = RelationGetDescr(table);

	if (desc->natts > ncolumns)
		elog(ERROR, "table \"%s\" has %d columns, not %d", RelationGetRelationName(table),
			 desc->natts, ncolumns);
	heap_deform_tuple(tuple, desc, values, isnull);
	for (int i = desc->natts; i < ncolumns; i++)
	{
		values[i] = (Datum) 0;
		isnull[i] = true;
	}
}

static void
begin_scan(KeyScan *scan, Relation table, Snapshot snapshot, bool unlocked, int nkeys,
		   const int64 *keys, int64 upto)
{
	ScanKeyData conditions[INDEX_MAX_KEYS + 1];
	int count = 0;

	Assert(nkeys == 0 || keys != NULL);
	if (!table->rd_indexvalid)
		list_free(RelationGetIndexList(table));
	scan->index = index_open(table->rd_pkindex, AccessShareLock);
	for (int i = 0; i < nkeys; i++)
	{
		AttrNumber column = scan->index->rd_index->indkey.values[i];

		if (i < nkeys - 1 || keys[i] == upto)
			ScanKeyInit(&conditions[count++], column, BTEqualStrategyNumber, F_INT8EQ,
						Int64GetDatum(keys[i]));
		else
		{
			ScanKeyInit(&conditions[count++], column, BTGreaterEqualStrategyNumber, F_INT8GE,
						Int64GetDatum(keys[i]));
			ScanKeyInit(&conditions[count++], column, BTLessEqualStrategyNumber, F_INT8LE,
						Int64GetDatum(upto));
		}
	}
	scan->snapshot = RegisterSnapshot(snapshot ? snapshot : GetLatestSnapshot());
	scan->scan = systable_beginscan_ordered(
		table, scan->index, unlocked ? SnapshotAny : scan->snapshot, count, conditions);
}

void
weir_table_scan(KeyScan *scan, Relation table, Snapshot snapshot, int nkeys, const int64 *keys,
				int64 upto)
{
	begin_scan(scan, table, snapshot, false, nkeys, keys, upto);
}

/* PostgreSQL tracks only reads under an MVCC snapshot, so fetch() applies ours afterwards. */
void
weir_table_peek(KeyScan *scan, Relation table, Snapshot snapshot, int nkeys, const int64 *keys,
				int64 upto)
{
	begin_scan(scan, table, snapshot, IsolationIsSerializable(), nkeys, keys, upto);
}

static HeapTuple
fetch(KeyScan *scan, ScanDirection direction)
{
	SysScanDesc rows = scan->scan;
	MemoryContext outer;
	HeapTuple tuple;

	/* The index may allocate, on any call, what it frees when the scan ends. */
	outer = MemoryContextSwitchTo(GetMemoryChunkContext(rows));
	do
	{
		CHECK_FOR_INTERRUPTS();
		tuple = systable_getnext_ordered(rows, direction);
	} while (tuple != NULL && rows->iscan->xs_snapshot == SnapshotAny &&
			 !table_tuple_satisfies_snapshot(rows->heap_rel, rows->slot, scan->snapshot));
	MemoryContextSwitchTo(outer);
	return tuple;
}

HeapTuple
weir_table_next(KeyScan *scan)
{
	return fetch(scan, ForwardScanDirection);
}

HeapTuple
weir_table_last(KeyScan *scan)
{
	return fetch(scan, BackwardScanDirection);
}

void
weir_table_end(KeyScan *scan)
{
	systable_endscan_ordered(scan->scan);
	UnregisterSnapshot(scan->snapshot);

	/*
	 * Whoever rewrites or reindexes the table locks it first and the index
	 * second.  Had we kept the index's lock, our next use of the table would wait
	 * for that statement while it waited for us.
	 */
	index_close(scan->index, AccessShareLock);
}

static RowHint *
hint_for(Relation table, int64 id)
{
	return &hints[((uint64) id + RelationGetRelid(table)) % lengthof(hints)];
}

static int64
id_of(Relation table, HeapTuple tuple)
{
	bool isnull;

	return DatumGetInt64(heap_getattr(tuple, 1, RelationGetDescr(table), &isnull));
}

/* Tries that place, and the newer versions on its page, which other processes may have made. */
static HeapTuple
search_page(Relation table, Snapshot snapshot, int64 id, const RowHint *hint)
{
	Page page = BufferGetPage(hint->buffer);
	HeapTupleData tuple = {.t_self = hint->place, .t_tableOid = RelationGetRelid(table)};

	/* A link to a version that has been pruned may lead anywhere, even in a circle. */
	for (int tries = 0; tries < MaxHeapTuplesPerPage; tries++)
	{
		OffsetNumber offset = ItemPointerGetOffsetNumber(&tuple.t_self);
		ItemPointer next;

		if (offset > PageGetMaxOffsetNumber(page) || !ItemIdIsNormal(PageGetItemId(page, offset)))
			break;
		tuple.t_data = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
		tuple.t_len = ItemIdGetLength(PageGetItemId(page, offset));
		if (id_of(table, &tuple) != id)
			break;
		if (HeapTupleSatisfiesVisibility(&tuple, snapshot, hint->buffer))
			return heap_copytuple(&tuple);
		next = &tuple.t_data->t_ctid;
		if (ItemPointerGetBlockNumber(next) != ItemPointerGetBlockNumber(&hint->place) ||
			ItemPointerGetOffsetNumber(next) == offset)
			break;
		tuple.t_self = *next;
	}
	return NULL;
}

static HeapTuple
follow_hint(Relation table, Snapshot snapshot, int64 id, const RowHint *hint)
{
	HeapTuple tuple;

	if (!BufferIsValid(hint->buffer) ||
		!ReadRecentBuffer(weir_relation_file(table), MAIN_FORKNUM,
						  ItemPointerGetBlockNumber(&hint->place), hint->buffer))
		return NULL;

	/* As an index scan would, to make room for the next HOT update. */
	heap_page_prune_opt(table, hint->buffer);
	LockBuffer(hint->buffer, BUFFER_LOCK_SHARE);
	tuple = search_page(table, snapshot, id, hint);
	UnlockReleaseBuffer(hint->buffer);
	return tuple;
}

HeapTuple
weir_table_find(Relation table, Snapshot snapshot, int64 id)
{
	RowHint *hint = hint_for(table, id);
	HeapTuple tuple = follow_hint(table, snapshot, id, hint);
	KeyScan scan;

	Assert(IsMVCCSnapshot(snapshot));
	if (tuple != NULL)
	{
		hint->place = tuple->t_self;
		return tuple;
	}

	/* Backwards, since versions that an old snapshot keeps alive lie before the live one. */
	weir_table_peek(&scan, table, snapshot, 1, &id, id);
	if ((tuple = heap_copytuple(weir_table_last(&scan))) != NULL)
		*hint = (RowHint){((BufferHeapTupleTableSlot *) scan.scan->slot)->buffer, tuple->t_self};
	weir_table_end(&scan);
	return tuple;
}

void
weir_table_update(Relation table, ItemPointer place, HeapTuple tuple)
{
	weir_update_tuple(table, place, tuple);
	hint_for(table, id_of(table, tuple))->place = tuple->t_self;
}

void
weir_table_insert(Relation table, Datum *values, bool *isnull)
{
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(table), values, isnull);

	CatalogTupleInsert(table, tuple);
	heap_freetuple(tuple);
}

int64
weir_table_delete(const char *name, int nkeys, const int64 *keys, int64 upto)
{
	Relation table = weir_table_open(name, RowExclusiveLock);
	KeyScan scan;
	HeapTuple tuple;
	int64 count = 0;

	weir_table_scan(&scan, table, NULL, nkeys, keys, upto);
	for (; (tuple = weir_table_next(&scan)) != NULL; count++)
		CatalogTupleDelete(table, &tuple->t_self);
	weir_table_end(&scan);
	table_close(table, NoLock);
	return count;
}
