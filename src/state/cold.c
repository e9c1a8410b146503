/*
 * cold.c
 *		The entries that release 0.1 had moved to disk.
 *
 * Each is a row of weir_internal.cold: a sealed record, under its hash and a
 * serial number.  An entry was either there or in the journal.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "fmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/table.h"
#include "compat.h"
#include "state/cold.h"

#define COLD_TABLE "cold"
#define COLD_HASH 2
#define COLD_DATA 4

static Datum
column_of(Relation table, HeapTuple tuple, AttrNumber column)
{
	bool isnull;

	return heap_getattr(tuple, column, RelationGetDescr(table), &isnull);
}

/* The record is a copy, in the current context. */
static void
read_row(Relation table, HeapTuple tuple, Record *record)
{
	int64 hash = DatumGetInt64(column_of(table, tuple, COLD_HASH));
	bytea *data = DatumGetByteaPCopy(column_of(table, tuple, COLD_DATA));
	Slice bytes = weir_record_unseal(weir_slice_varlena(data), hash);

	if (bytes.len == 0 || weir_record_read(bytes, record) != bytes.len ||
		record->value.data == NULL || record->hash != hash)
		weir_record_damaged("A cold entry is malformed.");
}

bool
weir_cold_has_toasted(int64 id)
{
	Relation table = weir_table_open(COLD_TABLE, AccessShareLock);
	bool found = false;
	KeyScan scan;
	HeapTuple tuple;

	weir_table_scan(&scan, table, NULL, 1, &id, id);
	while (!found && (tuple = weir_table_next(&scan)) != NULL)
		found = HeapTupleHasExternal(tuple);
	weir_table_end(&scan);
	table_close(table, NoLock);
	return found;
}

void
weir_cold_take(int64 id, int64 count, ColdTake take, void *arg)
{
	Relation table = weir_table_open(COLD_TABLE, RowExclusiveLock);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir cold row", ALLOCSET_DEFAULT_SIZES);
	int64 found = 0;
	KeyScan scan;
	HeapTuple tuple;

	weir_table_scan(&scan, table, NULL, 1, &id, id);
	for (; (tuple = weir_table_last(&scan)) != NULL; found++)
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);
		Record record;

		read_row(table, tuple, &record);
		take(arg, &record, HeapTupleHasExternal(tuple));
		CatalogTupleDelete(table, &tuple->t_self);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	weir_table_end(&scan);
	table_close(table, NoLock);
	MemoryContextDelete(row_context);
	if (found != count)
		weir_record_missing(psprintf("It should have " INT64_FORMAT
									 " entries on disk, and has " INT64_FORMAT ".",
									 count, found));
}

void
weir_cold_drop(int64 id)
{
	weir_table_delete(COLD_TABLE, 1, &id, id);
}
