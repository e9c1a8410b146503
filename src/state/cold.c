/*
 * cold.c
 *		The entries of one store that are on disk.
 *
 * Each is a row of weir_internal.cold: a sealed record, found by its hash.  Rows
 * are inserted and deleted in the step's transaction, and never updated.
 *
 * A Bloom filter spares most new keys the index probe.  It cannot forget, so it
 * is made anew from the table once it has taken as many hashes again as it was
 * made with, which costs a constant for each.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/table.h"
#include "compat.h"
#include "shared/memory.h"
#include "state/cold.h"

#define COLD_TABLE "cold"
#define COLD_HASH 2
#define COLD_SERIAL 3
#define COLD_DATA 4

#define ROWS_AT_ONCE 256

#define FILTER_MIN_HASHES 4096
#define FILTER_HASHES_PER_WORD 6

/* The filter takes at most this fraction of the memory for state, and is less exact beyond. */
#define FILTER_MEMORY_DIVISOR 8

/* All of a hash's bits are in one word, so that a test is one cache miss. */
static uint64 *
filter_word(const ColdState *state, uint32 hash, uint64 *bits)
{
	uint64 *words = dsa_get_address(weir_memory_area(), state->filter);
	uint64 mixed = hash * UINT64CONST(0x9E3779B97F4A7C15);

	*bits = 0;
	for (int shift = 40; shift < 64; shift += 6)
		*bits |= UINT64CONST(1) << (mixed >> shift & 63);
	return &words[hash & (state->filter_words - 1)];
}

static void
filter_add(ColdState *state, uint32 hash)
{
	uint64 bits;
	uint64 *word = filter_word(state, hash, &bits);

	if ((*word & bits) != bits)
		state->filter_room--;
	*word |= bits;
}

static void
filter_free(ColdState *state)
{
	if (DsaPointerIsValid(state->filter))
		dsa_free(weir_memory_area(), state->filter);
	state->filter = InvalidDsaPointer;
	state->filter_words = 0;
	state->filter_room = 0;
}

static void
filter_create(ColdState *state, int64 nhashes)
{
	int64 room = Max(2 * nhashes, FILTER_MIN_HASHES);
	int64 most = weir_memory_limit() / FILTER_MEMORY_DIVISOR / (int64) sizeof(uint64);
	int64 words = Min(pg_nextpower2_64(room / FILTER_HASHES_PER_WORD), pg_prevpower2_64(most + 1));

	filter_free(state);
	state->filter = weir_memory_allocate(words * sizeof(uint64), DSA_ALLOC_ZERO);
	state->filter_words = words;
	state->filter_room = Max(room, words * FILTER_HASHES_PER_WORD);
}

bool
weir_cold_may_hold(const Cold *cold, uint32 hash)
{
	uint64 bits;
	const uint64 *word;

	if (cold->state->count == 0)
		return false;
	word = filter_word(cold->state, hash, &bits);
	return (*word & bits) == bits;
}

static int64
int64_column(Relation table, HeapTuple tuple, AttrNumber column)
{
	bool isnull;

	return DatumGetInt64(heap_getattr(tuple, column, RelationGetDescr(table), &isnull));
}

/* The record is a copy, in the current context. */
static void
read_row(Relation table, HeapTuple tuple, Record *record)
{
	bool isnull;
	int64 hash = int64_column(table, tuple, COLD_HASH);
	bytea *data =
		DatumGetByteaPCopy(heap_getattr(tuple, COLD_DATA, RelationGetDescr(table), &isnull));
	Slice bytes = weir_record_unseal(WEIR_SLICE(VARDATA(data), VARSIZE(data) - VARHDRSZ), hash);

	if (bytes.len == 0 || weir_record_read(bytes, record) != bytes.len ||
		record->value.data == NULL || record->hash != hash)
		weir_record_damaged("A cold entry is malformed.");
}

/* Makes a filter with room for more_hashes from the table, and returns the number of rows. */
static int64
survey(Cold *cold, int64 more_hashes, void (*visit)(void *arg, const Record *record), void *arg)
{
	ColdState *state = cold->state;
	Relation table = weir_table_open(COLD_TABLE, AccessShareLock);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir cold row", ALLOCSET_DEFAULT_SIZES);
	int64 count = 0;
	KeyScan scan;
	HeapTuple tuple;

	CommandCounterIncrement(); /* see is_taken() */
	filter_create(state, state->count + more_hashes);
	weir_table_scan(&scan, table, NULL, 1, &cold->id, cold->id);
	for (; (tuple = weir_table_next(&scan)) != NULL; count++)
	{
		int64 serial = int64_column(table, tuple, COLD_SERIAL);

		filter_add(state, (uint32) int64_column(table, tuple, COLD_HASH));
		state->last_serial = Max(state->last_serial, serial);
		if (visit)
		{
			MemoryContext caller = MemoryContextSwitchTo(row_context);
			Record record;

			read_row(table, tuple, &record);
			visit(arg, &record);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(row_context);
		}
	}
	weir_table_end(&scan);
	table_close(table, NoLock);
	MemoryContextDelete(row_context);
	return count;
}

void
weir_cold_load(Cold *cold, int64 count, void (*visit)(void *arg, const Record *record), void *arg)
{
	int64 found;

	if (count <= 0)
		return;
	cold->state->count = count;
	found = survey(cold, 0, visit, arg);
	if (found != count)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stored state of the continuous view is incomplete"),
				errdetail("It should have %lld entries on disk, and has %lld.", (long long) count,
						  (long long) found),
				errhint("If a restore is running, let it finish.  Otherwise use weir.rebuild()."));
}

void
weir_cold_release(ColdState *state)
{
	filter_free(state);
	memset(state, 0, sizeof(ColdState));
}

static HeapTuple
form_row(Cold *cold, TupleDesc desc, const Entry *entry, StringInfo data)
{
	Record record = weir_entry_record(entry);
	Datum values[] = {Int64GetDatum(cold->id), Int64GetDatum(entry->hash),
					  Int64GetDatum(++cold->state->last_serial), 0};
	bool isnull[lengthof(values)] = {0};

	data->len = VARHDRSZ + WEIR_SEAL_BYTES;
	weir_record_write(&record, data);
	SET_VARSIZE(data->data, data->len);
	weir_record_seal(VARDATA(data->data), data->len - VARHDRSZ, entry->hash);
	values[COLD_DATA - 1] = PointerGetDatum(data->data);
	return heap_form_tuple(desc, values, isnull);
}

void
weir_cold_insert(Cold *cold, Entry **entries, int count)
{
	Relation table = weir_table_open(COLD_TABLE, RowExclusiveLock);
	CatalogIndexState indexes = CatalogOpenIndexes(table);
	int nslots = Min(count, ROWS_AT_ONCE);
	TupleTableSlot *slots[ROWS_AT_ONCE];
	int nrows = 0;
	StringInfoData data;

	if (cold->state->filter_room < count)
		survey(cold, count, NULL, NULL);
	initStringInfo(&data);
	for (int i = 0; i < nslots; i++)
		slots[i] = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);
	for (int i = 0; i < count; i++)
	{
		HeapTuple tuple;

		CHECK_FOR_INTERRUPTS();
		weir_entries_prefetch_ahead(entries, i, count);
		tuple = form_row(cold, RelationGetDescr(table), entries[i], &data);
		filter_add(cold->state, entries[i]->hash);

		/*
		 * A row that is toasted goes into the heap as a copy.  Inserting several at
		 * once would index it by the original's TID, which is never set.
		 */
		if (tuple->t_len > TOAST_TUPLE_THRESHOLD)
		{
			CatalogTupleInsertWithInfo(table, tuple, indexes);
			heap_freetuple(tuple);
		}
		else
			ExecStoreHeapTuple(tuple, slots[nrows++], true);
		if (nrows == nslots || i == count - 1)
		{
			CatalogTuplesMultiInsertWithInfo(table, slots, nrows, indexes);
			nrows = 0;
		}
	}
	for (int i = 0; i < nslots; i++)
		ExecDropSingleTupleTableSlot(slots[i]);
	cold->state->count += count;
	CatalogCloseIndexes(indexes);
	table_close(table, NoLock);

	/* The step may want these back. */
	CommandCounterIncrement();
}

/*
 * Whether this command has deleted the row, which its snapshot still shows.  A new
 * command for each deletion would hide it too.  But PostgreSQL keeps in memory each
 * pair of commands that inserted and deleted a row, and a step can move millions.
 */
static bool
is_taken(HeapTuple tuple)
{
	return !(tuple->t_data->t_infomask & (HEAP_XMAX_INVALID | HEAP_XMAX_IS_MULTI)) &&
		   TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmax(tuple->t_data));
}

bool
weir_cold_find(Cold *cold, const EntryKey *key, int64 after_serial, bool take, Record *found)
{
	Relation table = weir_table_open(COLD_TABLE, RowExclusiveLock);
	KeyScan scan;
	HeapTuple tuple;

	weir_table_scan(&scan, table, NULL, 2, (int64[]){cold->id, key->hash}, key->hash);
	while ((tuple = weir_table_next(&scan)) != NULL)
	{
		if (int64_column(table, tuple, COLD_SERIAL) <= after_serial || is_taken(tuple))
			continue;
		read_row(table, tuple, found);
		if (found->space == key->space && weir_key_matches(key, found->key))
			break;
	}
	if (tuple != NULL && take)
	{
		CatalogTupleDelete(table, &tuple->t_self);
		cold->state->count--;
	}
	weir_table_end(&scan);
	table_close(table, NoLock);
	return tuple != NULL;
}

void
weir_cold_visit(Cold *cold, void (*visit)(void *arg, const Record *record), void *arg)
{
	if (cold->state->count > 0)
		survey(cold, 0, visit, arg);
}

static HeapTuple
next_toasted(KeyScan *scan, Relation table)
{
	HeapTuple tuple;
	bool isnull;

	while ((tuple = weir_table_next(scan)) != NULL)
	{
		Datum data = heap_getattr(tuple, COLD_DATA, RelationGetDescr(table), &isnull);

		if (VARATT_IS_EXTERNAL(DatumGetPointer(data)))
			break;
	}
	return tuple;
}

bool
weir_cold_has_toasted(int64 id)
{
	Relation table = weir_table_open(COLD_TABLE, AccessShareLock);
	KeyScan scan;
	bool found;

	weir_table_scan(&scan, table, NULL, 1, &id, id);
	found = next_toasted(&scan, table) != NULL;
	weir_table_end(&scan);
	table_close(table, NoLock);
	return found;
}

void
weir_cold_sift_toasted(Cold *cold, bool (*is_stale)(void *arg, const Record *record, int64 serial),
					   void *arg)
{
	Relation table = weir_table_open(COLD_TABLE, RowExclusiveLock);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir cold row", ALLOCSET_DEFAULT_SIZES);
	KeyScan scan;
	HeapTuple tuple;

	CommandCounterIncrement();
	weir_table_scan(&scan, table, NULL, 1, &cold->id, cold->id);
	while ((tuple = next_toasted(&scan, table)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);
		Record record;

		read_row(table, tuple, &record);
		if (is_stale(arg, &record, int64_column(table, tuple, COLD_SERIAL)))
		{
			CatalogTupleDelete(table, &tuple->t_self);
			cold->state->count--;
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	weir_table_end(&scan);
	table_close(table, NoLock);
	MemoryContextDelete(row_context);
	CommandCounterIncrement();
}

void
weir_cold_drop(int64 id)
{
	CommandCounterIncrement();
	weir_table_delete(COLD_TABLE, 1, &id, id);
}
