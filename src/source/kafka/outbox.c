/*
 * outbox.c
 *		Keeps a view's changes, as messages, until its Kafka sink has sent them.
 *
 * With key columns, all tombstones of a step go before its upserts.  Say the key
 * is a rank, and two rows trade places.  In the order of the changes that would be
 *
 *		delete 1, put 2, delete 2, put 1
 *
 * and rank 2 would be lost.  A step's changes are net, so none of its tombstones
 * is meant for a row that the same step has put.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "catalog/table.h"
#include "compat.h"
#include "source/kafka/events.h"
#include "source/outbox.h"
#include "source/rows.h"

#define CHUNK_BYTES (256 * 1024)

typedef struct OutboxRun
{
	StringInfoData bytes;
	int64 count;
} OutboxRun;

/* The columns of a run that is held back. */
enum
{
	HELD_BYTES,
	HELD_COUNT,
	HELD_NCOLUMNS
};

struct Outbox
{
	int64 sink;
	Oid view;
	List *key_names;

	/* From the beginning to the end. */
	TupleDesc desc;
	TupleDesc key_desc; /* NULL without key columns */
	int *key_columns;
	int64 stored; /* messages, ever */
	bool wrote;
	OutboxRun run;
	OutboxRun upserts;
	TupleDesc held_desc;
	Tuplestorestate *held; /* earlier runs of upserts */
};

static const Slice null = {NULL, 0};

List *
weir_outboxes_of(Oid view, int64 id)
{
	MemoryContext lasting = MemoryContextSwitchTo(CurTransactionContext);
	List *sources = weir_source_list();
	List *outboxes = NIL;
	ListCell *cell;

	MemoryContextSwitchTo(lasting);
	foreach(cell, sources)
	{
		const Source *sink = lfirst(cell);
		Outbox *outbox;

		if (sink->kind != SOURCE_KAFKA_SINK || sink->stream != view || (id != 0 && sink->id != id))
			continue;
		outbox = palloc0(sizeof(Outbox));
		outbox->sink = sink->id;
		outbox->view = view;
		for (int i = 0; i < list_length(sink->identity); i++)
			outbox->key_names = lappend(outbox->key_names, pstrdup(list_nth(sink->identity, i)));
		outboxes = lappend(outboxes, outbox);
	}
	return outboxes;
}

static void
describe_key(Outbox *outbox)
{
	int count = list_length(outbox->key_names);

	outbox->key_desc = CreateTemplateTupleDesc(count);
	outbox->key_columns = palloc(count * sizeof(int));
	for (int i = 0; i < count; i++)
	{
		const char *name = list_nth(outbox->key_names, i);
		AttrNumber column = weir_rows_column(outbox->desc, name);

		if (column == InvalidAttrNumber)
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("continuous view \"%s\" has no column \"%s\" for the key of its Kafka sink",
					   get_rel_name(outbox->view), name));
		outbox->key_columns[i] = column - 1;
		TupleDescCopyEntry(outbox->key_desc, (AttrNumber) (i + 1), outbox->desc, column);
	}
	BlessTupleDesc(outbox->key_desc);
}

void
weir_outbox_begin(Outbox *outbox, TupleDesc desc)
{
	outbox->desc = desc;
	outbox->stored = weir_source_last_chunk(outbox->sink);
	outbox->wrote = false;
	outbox->run.count = outbox->upserts.count = 0;
	initStringInfo(&outbox->run.bytes);
	if (outbox->key_names == NIL)
		return;
	describe_key(outbox);
	initStringInfo(&outbox->upserts.bytes);
	outbox->held_desc = CreateTemplateTupleDesc(HELD_NCOLUMNS);
	TupleDescInitEntry(outbox->held_desc, HELD_BYTES + 1, NULL, BYTEAOID, -1, 0);
	TupleDescInitEntry(outbox->held_desc, HELD_COUNT + 1, NULL, INT8OID, -1, 0);
	outbox->held = tuplestore_begin_heap(false, false, work_mem);
}

/* The label tells this chunk from one of the same number in a copy of the database. */
static void
store_chunk(Outbox *outbox, Slice bytes, int64 count)
{
	if (count == 0)
		return;
	outbox->stored += count;
	outbox->wrote = true;
	weir_source_add_chunk(outbox->sink, outbox->stored, psprintf("%lld", (long long) weir_new_id()),
						  bytes);
}

static void
add_message(Outbox *outbox, OutboxRun *run, Slice key, Slice value)
{
	weir_message_put(&run->bytes, key);
	weir_message_put(&run->bytes, value);
	run->count++;
	if (run->bytes.len < CHUNK_BYTES)
		return;
	if (run == &outbox->upserts)
		tuplestore_putvalues(
			outbox->held, outbox->held_desc,
			(Datum[]){PointerGetDatum(cstring_to_text_with_len(run->bytes.data, run->bytes.len)),
					  Int64GetDatum(run->count)},
			(bool[HELD_NCOLUMNS]){false});
	else
		store_chunk(outbox, WEIR_SLICE_OF(&run->bytes), run->count);
	resetStringInfo(&run->bytes);
	run->count = 0;
}

/* In UTF-8, and terminated. */
static Slice
json_of(TupleDesc desc, const Datum *values, const bool *isnull)
{
	HeapTuple tuple =
		heap_form_tuple(desc, unconstify(Datum *, values), unconstify(bool *, isnull));
	char *json = TextDatumGetCString(DirectFunctionCall1(row_to_json, HeapTupleGetDatum(tuple)));

	json = pg_server_to_any(json, (int) strlen(json), PG_UTF8);
	return WEIR_SLICE(json, strlen(json));
}

static Slice
key_of(const Outbox *outbox, const OutboxRow *row)
{
	int count = outbox->key_desc->natts;
	Datum *values = palloc(count * sizeof(Datum));
	bool *isnull = palloc(count * sizeof(bool));

	for (int i = 0; i < count; i++)
	{
		values[i] = row->values[outbox->key_columns[i]];
		isnull[i] = row->isnull[outbox->key_columns[i]];
	}
	return json_of(outbox->key_desc, values, isnull);
}

static void
add_keyed(Outbox *outbox, const OutboxRow *old, const OutboxRow *new)
{
	Slice old_key = old ? key_of(outbox, old) : null;
	Slice new_key = new ? key_of(outbox, new) : null;

	if (old != NULL && (new == NULL || strcmp(old_key.data, new_key.data) != 0))
		add_message(outbox, &outbox->run, old_key, null);
	if (new != NULL)
		add_message(outbox, &outbox->upserts, new_key,
					json_of(outbox->desc, new->values, new->isnull));
}

void
weir_outbox_add(Outbox *outbox, const OutboxRow *old, const OutboxRow *new)
{
	const OutboxRow *row = new ? new : old;
	char *object;

	Assert(row != NULL);
	if (outbox->key_names != NIL)
	{
		add_keyed(outbox, old, new);
		return;
	}
	object = psprintf("{\"seq\":%lld,\"op\":\"%s\",\"row\":%s}",
					  (long long) outbox->stored + outbox->run.count + 1,
					  !old	? "insert"
					  : new ? "update"
							: "delete",
					  json_of(outbox->desc, row->values, row->isnull).data);
	add_message(outbox, &outbox->run, null, WEIR_SLICE(object, strlen(object)));
}

static void
store_upserts(Outbox *outbox)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(outbox->held_desc, &TTSOpsMinimalTuple);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir outbox", ALLOCSET_DEFAULT_SIZES);

	while (tuplestore_gettupleslot(outbox->held, true, false, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(context);
		bytea *bytes;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		bytes = DatumGetByteaPP(slot->tts_values[HELD_BYTES]);
		store_chunk(outbox, WEIR_SLICE(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)),
					DatumGetInt64(slot->tts_values[HELD_COUNT]));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(outbox->held);
	store_chunk(outbox, WEIR_SLICE_OF(&outbox->upserts.bytes), outbox->upserts.count);
}

bool
weir_outbox_end(Outbox *outbox)
{
	store_chunk(outbox, WEIR_SLICE_OF(&outbox->run.bytes), outbox->run.count);
	if (outbox->key_names != NIL)
		store_upserts(outbox);
	return outbox->wrote;
}
