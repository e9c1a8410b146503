/*
 * walk.c
 *		Goes through all of a space or store, which only a changed definition needs.
 *
 * Touching one entry may move others between memory and disk, where a scan would
 * meet them twice or never.  So the keys are first copied to a tuplestore.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "state/walk.h"

typedef struct Spool
{
	List *spaces; /* their numbers */
	bool others;  /* the entries that are in none of those are wanted */
	TupleDesc desc;
	Tuplestorestate *keys;
	StringInfoData bytes;
} Spool;

typedef struct Visitor
{
	KeyVisit visit;
	void *arg;
} Visitor;

static void
spool_key(void *arg, const Record *record)
{
	Spool *spool = arg;
	Record key = {record->hash, record->space, record->key, {NULL, 0}};
	Datum value;
	bool isnull = false;

	if (list_member_int(spool->spaces, (int) record->space) == spool->others)
		return;
	spool->bytes.len = VARHDRSZ;
	weir_record_write(&key, &spool->bytes);
	SET_VARSIZE(spool->bytes.data, spool->bytes.len);
	value = PointerGetDatum(spool->bytes.data);
	tuplestore_putvalues(spool->keys, spool->desc, &value, &isnull);
}

static void
walk(Store *store, List *spaces, bool others, RecordVisit visit, void *arg)
{
	Spool spool = {spaces, others, CreateTemplateTupleDesc(1),
				   tuplestore_begin_heap(false, false, work_mem)};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir walk", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *slot;

	TupleDescInitEntry(spool.desc, 1, "key", BYTEAOID, -1, 0);
	initStringInfo(&spool.bytes);
	weir_store_survey(store, spool_key, &spool);

	slot = MakeSingleTupleTableSlot(spool.desc, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(spool.keys, true, false, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		bool isnull;
		bytea *bytes = DatumGetByteaPP(slot_getattr(slot, 1, &isnull));
		Record key;

		CHECK_FOR_INTERRUPTS();
		weir_record_read(weir_slice_varlena(bytes), &key);
		visit(arg, &key);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(spool.keys);
	MemoryContextDelete(scratch);
}

static void
visit_key(void *arg, const Record *record)
{
	const Visitor *visitor = arg;

	visitor->visit(visitor->arg, record->key);
}

void
weir_store_each(Space *space, KeyVisit visit, void *arg)
{
	walk(weir_space_store(space), list_make1_int((int) weir_space_number(space)), false, visit_key,
		 &(Visitor){visit, arg});
}

static void
discard(void *store, const Record *record)
{
	weir_store_discard(store, record);
}

void
weir_store_sweep(Store *store, Manifest *manifest)
{
	List *used = NIL;
	ListCell *cell;

	for (int i = 0; i < manifest->nentries; i++)
	{
		ManifestEntry *entry = manifest->entries[i];

		if (entry == NULL)
			continue;
		foreach(cell, entry->spaces)
		{
			const NamedSpace *space = lfirst(cell);

			if (space->used)
				used = lappend_int(used, (int) space->number);
			else
				entry->spaces = foreach_delete_current(entry->spaces, cell);
		}
	}
	walk(store, used, true, discard, store);
}
