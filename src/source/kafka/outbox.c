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
#include "source/kafka.h"
#include "source/kafka/events.h"
#include "source/outbox.h"
#include "source/rows.h"

#define CHUNK_BYTES (256 * 1024)

/* A sink that is this far behind is named in the server's log, again after as many messages. */
#define ALARMING_MESSAGES 1000000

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

/* Some of the view's columns, as a record type. */
typedef struct OutboxRecord
{
	TupleDesc desc;
	List *columns; /* from 0 */
} OutboxRecord;

struct Outbox
{
	int64 sink;
	Oid view;
	List *key_names;

	/* From the beginning to the end. */
	OutboxRecord whole;
	OutboxRecord key; /* if there are key columns */
	StringInfoData value;
	int64 stored; /* messages, ever */
	int64 stored_before;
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

static List *
key_columns(const Outbox *outbox, TupleDesc desc)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, outbox->key_names)
	{
		const char *name = lfirst(cell);
		AttrNumber column = weir_rows_column(desc, name);

		if (column == InvalidAttrNumber)
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("continuous view \"%s\" has no column \"%s\" for the key of its Kafka sink",
					   get_rel_name(outbox->view), name));
		columns = lappend_int(columns, column - 1);
	}
	return columns;
}

static OutboxRecord
record_of(TupleDesc desc, List *columns)
{
	TupleDesc record = CreateTemplateTupleDesc(list_length(columns));
	ListCell *cell;

	foreach(cell, columns)
		TupleDescCopyEntry(record, foreach_current_index(cell) + 1, desc, lfirst_int(cell) + 1);
	return (OutboxRecord){BlessTupleDesc(record), columns};
}

void
weir_outbox_begin(Outbox *outbox, TupleDesc desc)
{
	List *columns = NIL;

	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			columns = lappend_int(columns, i);
	outbox->whole = record_of(desc, columns);
	outbox->stored_before = outbox->stored = weir_source_last_chunk(outbox->sink);
	outbox->run.count = outbox->upserts.count = 0;
	initStringInfo(&outbox->run.bytes);
	initStringInfo(&outbox->value);
	if (outbox->key_names == NIL)
		return;
	outbox->key = record_of(desc, key_columns(outbox, desc));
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

static Slice
in_utf8(Slice json)
{
	char *text = pg_server_to_any(json.data, json.len, PG_UTF8);

	return text == json.data ? json : WEIR_SLICE(text, strlen(text));
}

static Slice
json_of(const OutboxRecord *record, const OutboxRow *row)
{
	Datum *values = palloc(record->desc->natts * sizeof(Datum));
	bool *isnull = palloc(record->desc->natts * sizeof(bool));
	Datum tuple;

	for (int i = 0; i < record->desc->natts; i++)
	{
		values[i] = row->values[list_nth_int(record->columns, i)];
		isnull[i] = row->isnull[list_nth_int(record->columns, i)];
	}
	tuple = HeapTupleGetDatum(heap_form_tuple(record->desc, values, isnull));
	return weir_slice_varlena(DatumGetTextPP(DirectFunctionCall1(row_to_json, tuple)));
}

static void
add_keyed(Outbox *outbox, const OutboxRow *old, const OutboxRow *new)
{
	Slice old_key = old ? in_utf8(json_of(&outbox->key, old)) : null;
	Slice new_key = new ? in_utf8(json_of(&outbox->key, new)) : null;

	if (old != NULL && (new == NULL || !weir_slice_equal(old_key, new_key)))
		add_message(outbox, &outbox->run, old_key, null);
	if (new != NULL)
		add_message(outbox, &outbox->upserts, new_key, in_utf8(json_of(&outbox->whole, new)));
}

void
weir_outbox_add(Outbox *outbox, const OutboxRow *old, const OutboxRow *new)
{
	const OutboxRow *row = new ? new : old;
	StringInfo object = &outbox->value;
	char seq[MAXINT8LEN + 1];
	Slice json;

	Assert(row != NULL);
	if (outbox->key_names != NIL)
	{
		add_keyed(outbox, old, new);
		return;
	}
	resetStringInfo(object);
	appendStringInfoString(object, "{\"seq\":");
	appendBinaryStringInfo(object, seq, pg_lltoa(outbox->stored + outbox->run.count + 1, seq));
	appendStringInfoString(object, !old	 ? ",\"op\":\"insert\",\"row\":"
								   : new ? ",\"op\":\"update\",\"row\":"
										 : ",\"op\":\"delete\",\"row\":");
	json = json_of(&outbox->whole, row);
	appendBinaryStringInfo(object, json.data, json.len);
	appendStringInfoChar(object, '}');
	add_message(outbox, &outbox->run, null, in_utf8(WEIR_SLICE_OF(object)));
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
		store_chunk(outbox, weir_slice_varlena(bytes), DatumGetInt64(slot->tts_values[HELD_COUNT]));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(outbox->held);
	store_chunk(outbox, WEIR_SLICE_OF(&outbox->upserts.bytes), outbox->upserts.count);
}

/* No broker may hold up a view, so nothing bounds the outbox.  But it does not grow in silence. */
static void
warn_of_backlog(const Outbox *outbox)
{
	const Source *sink;
	int64 unsent;

	if (outbox->stored / ALARMING_MESSAGES == outbox->stored_before / ALARMING_MESSAGES ||
		(sink = weir_source_read(outbox->sink)) == NULL)
		return;

	/* This step's own have had no chance yet. */
	unsent = outbox->stored_before - weir_kafka_sent(sink);
	if (unsent >= ALARMING_MESSAGES)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("the Kafka sink of continuous view \"%s\" is %lld messages behind",
					   get_rel_name(outbox->view), (long long) unsent),
				errdetail("They take disk space until they are sent."),
				errhint("See source %lld in weir.sources.  Mend it or drop it, or pause the view.",
						(long long) outbox->sink));
}

bool
weir_outbox_end(Outbox *outbox)
{
	store_chunk(outbox, WEIR_SLICE_OF(&outbox->run.bytes), outbox->run.count);
	if (outbox->key_names != NIL)
		store_upserts(outbox);
	warn_of_backlog(outbox);
	return outbox->stored > outbox->stored_before;
}
