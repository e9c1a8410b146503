/*
 * writer.c
 *		Gathers a statement's events into batches, and stores each in the log.
 *
 * A writer stores its rows only while it runs, so always in the subtransaction
 * that they belong to.  When a trigger or function writes to the same stream in
 * the meantime, the rows that wait are given their ticket there and then: they
 * are stored later, but sort first.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat.h"
#include "log/backlog.h"
#include "log/watermark.h"
#include "shared/shared.h"
#include "stream/unsorted.h"
#include "stream/writer.h"

struct StreamWriter
{
	Relation stream;
	const LogLayout *layout;
	CommandId command;
	SubTransactionId subtransaction;
	MemoryContext context;
	MemoryContext scratch;

	int nvariable;
	int *variable; /* the columns of variable length */

	BatchBuilder *builder; /* made for the first row */
	int64 ticket;		   /* if not 0, the builder's rows have this one, and take no more */
	bool nested;		   /* another writer has been open on the stream at the same time */

	LoadOrder order;

	dlist_node link;
	MemoryContextCallback unlink;
};

static dlist_head open_writers = DLIST_STATIC_INIT(open_writers);

static void
unlink_writer(void *writer)
{
	dlist_delete(&((StreamWriter *) writer)->link);
}

/* A writer that failed may outlive its transaction, whose subtransaction ids are used again. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	while ((event == XACT_EVENT_ABORT || event == XACT_EVENT_COMMIT) &&
		   !dlist_is_empty(&open_writers))
	{
		dlist_node *link = dlist_pop_head_node(&open_writers);

		link->next = link->prev = link;
	}
}

static void
link_writer(StreamWriter *writer)
{
	static bool registered = false;
	dlist_iter iter;

	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = true;
	dlist_foreach(iter, &open_writers)
	{
		StreamWriter *other = dlist_container(StreamWriter, link, iter.cur);

		if (other->stream == writer->stream)
			other->nested = writer->nested = true;
	}
	dlist_push_tail(&open_writers, &writer->link);
	writer->unlink = (MemoryContextCallback){.func = unlink_writer, .arg = writer};
	MemoryContextRegisterResetCallback(writer->context, &writer->unlink);
}

StreamWriter *
weir_writer_begin(Relation stream)
{
	TupleDesc desc = RelationGetDescr(stream);
	const LogLayout *layout = weir_layout_of_stream(RelationGetRelid(stream));
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "weir writer", ALLOCSET_SMALL_SIZES);
	StreamWriter *writer = MemoryContextAllocZero(context, sizeof(StreamWriter));

	writer->stream = stream;
	writer->layout = layout;
	writer->command = GetCurrentCommandId(true);
	writer->subtransaction = GetCurrentSubTransactionId();
	writer->context = context;
	writer->order = WEIR_LOAD_ORDER_START;
	writer->scratch = AllocSetContextCreate(context, "weir write", ALLOCSET_DEFAULT_SIZES);
	writer->variable = MemoryContextAlloc(context, sizeof(int) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
		if (TupleDescAttr(desc, i)->attlen == -1 && !TupleDescAttr(desc, i)->attisdropped)
			writer->variable[writer->nvariable++] = i;
	link_writer(writer);
	return writer;
}

/* The same values, as the log's stored columns. */
static Batch *
to_stored(const LogLayout *layout, const Batch *batch)
{
	Batch *stored = weir_batch_create(layout->desc, batch->nrows);

	for (int i = 0; i < layout->desc->natts; i++)
	{
		AttrNumber attnum = layout->attnums[i];

		if (attnum == InvalidAttrNumber || weir_stream_fills(layout->options, attnum))
			stored->columns[i] = weir_column_of_nulls();
		else
			stored->columns[i] = batch->columns[attnum - 1];
	}
	return stored;
}

static void
store_batch(StreamWriter *writer, const Batch *batch)
{
	const LogLayout *layout = writer->layout;
	MemoryContext caller = MemoryContextSwitchTo(writer->scratch);
	StoredBatch stored = weir_stored_empty(layout->log);

	batch = to_stored(layout, batch);
	weir_layout_encode(layout, batch, &stored);
	weir_backlog_wait(layout, stored.bytes);
	if (weir_stream_has_event_time(layout->options))
	{
		if (layout->options->disorder == DISORDER_ERROR)
			weir_disorder_check(layout, batch, &stored.times);
		else
			weir_unsorted_add(&writer->order, layout, batch, &stored.times, writer->context);
	}
	stored.ticket = writer->ticket;
	weir_stored_write(&stored, writer->command);
	writer->ticket = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
}

static bool
has_rows(const StreamWriter *writer)
{
	return writer->builder != NULL && weir_builder_rows(writer->builder) > 0;
}

static void
store_rows(StreamWriter *writer)
{
	MemoryContext caller;

	if (!has_rows(writer))
		return;
	caller = MemoryContextSwitchTo(writer->scratch);
	store_batch(writer, weir_builder_batch(writer->builder));
	MemoryContextSwitchTo(caller);
	weir_builder_reset(writer->builder);
}

/* Makes sure that what this writer takes next comes after all rows that any has taken. */
static void
take_turn(StreamWriter *writer)
{
	dlist_iter iter;

	if (writer->ticket != 0)
		store_rows(writer);
	dlist_foreach(iter, &open_writers)
	{
		StreamWriter *other = dlist_container(StreamWriter, link, iter.cur);

		if (other != writer && other->stream == writer->stream && other->ticket == 0 &&
			has_rows(other))
			other->ticket = weir_shared_ticket();
	}
}

static void
refuse_null_time(const StreamWriter *writer)
{
	AttrNumber time = writer->layout->options->time;

	ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
			errmsg("null value in time column \"%s\" of stream \"%s\"",
				   NameStr(TupleDescAttr(RelationGetDescr(writer->stream), time - 1)->attname),
				   RelationGetRelationName(writer->stream)),
			errtablecol(writer->stream, time));
}

static inline Size
value_size(Datum value)
{
	const char *pointer = DatumGetPointer(value);

	if (unlikely(VARATT_IS_EXTERNAL(pointer) || VARATT_IS_COMPRESSED(pointer)))
		return toast_raw_datum_size(value);
	return VARSIZE_ANY_EXHDR(pointer);
}

static inline void
check_size(const StreamWriter *writer, Size bytes)
{
	if (unlikely(bytes > WEIR_EVENT_BYTES))
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("event is too large for stream \"%s\"", RelationGetRelationName(writer->stream)),
			errdetail("Its values take %zu bytes, and the limit is %d.", bytes, WEIR_EVENT_BYTES));
}

static void
add_row(StreamWriter *writer, const Datum *values, const bool *isnull)
{
	const StreamOptions *options = writer->layout->options;
	Size bytes = 0;

	if (weir_stream_has_event_time(options) && isnull[options->time - 1])
		refuse_null_time(writer);
	for (int i = 0; i < writer->nvariable; i++)
		if (!isnull[writer->variable[i]])
			bytes += value_size(values[writer->variable[i]]);
	check_size(writer, bytes);

	if (unlikely(writer->nested))
		take_turn(writer);
	if (unlikely(writer->builder == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		writer->builder = weir_builder_create(RelationGetDescr(writer->stream));
		MemoryContextSwitchTo(caller);
	}
	if (weir_builder_add(writer->builder, values, isnull, 1))
	{
		store_rows(writer);
		weir_wake_wal_writer();
	}
}

static pg_noinline void
clear_column(TupleTableSlot *slot, AttrNumber column)
{
	Datum *values;
	bool *isnull;
	int natts = slot->tts_tupleDescriptor->natts;

	if (slot->tts_isnull[column - 1])
		return;

	/* The slot may hold a formed tuple too, which must not keep the value. */
	values = memcpy(palloc(sizeof(Datum) * natts), slot->tts_values, sizeof(Datum) * natts);
	isnull = memcpy(palloc(natts), slot->tts_isnull, natts);
	isnull[column - 1] = true;
	ExecForceStoreHeapTuple(heap_form_tuple(slot->tts_tupleDescriptor, values, isnull), slot,
							false);
	ExecMaterializeSlot(slot);
	slot_getallattrs(slot);
}

/* The executor checks all this for a table, and leaves it to the wrapper for a foreign one. */
static void
check_slot(ResultRelInfo *target, TupleTableSlot *slot, EState *estate)
{
	Relation stream = target->ri_RelationDesc;

	if (target->ri_WithCheckOptions != NIL)
	{
		ExecWithCheckOptions(WCO_RLS_INSERT_CHECK, target, slot, estate);
		ExecWithCheckOptions(WCO_RLS_UPDATE_CHECK, target, slot, estate);
	}
	if (RelationGetDescr(stream)->constr != NULL)
		ExecConstraints(target, slot, estate);
	if (stream->rd_rel->relispartition &&
		(target->ri_RootResultRelInfo == NULL ||
		 (target->ri_TrigDesc != NULL && target->ri_TrigDesc->trig_insert_before_row)))
		ExecPartitionCheck(target, slot, estate, true);
}

void
weir_writer_add_slot(StreamWriter *writer, ResultRelInfo *target, TupleTableSlot *slot,
					 EState *estate)
{
	const StreamOptions *options = writer->layout->options;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

	slot_getallattrs(slot);
	if (options->arrival != InvalidAttrNumber)
		clear_column(slot, options->arrival);
	if (options->position != InvalidAttrNumber)
		clear_column(slot, options->position);
	check_slot(target, slot, estate);
	add_row(writer, slot->tts_values, slot->tts_isnull);
	MemoryContextSwitchTo(caller);
}

void
weir_writer_advance(StreamWriter *writer, int64 time)
{
	StoredBatch stored = weir_stored_empty(writer->layout->log);

	take_turn(writer);
	store_rows(writer);
	stored.watermark = time;
	weir_stored_write(&stored, writer->command);
	weir_disorder_advance(&stored);
}

void
weir_writer_end(StreamWriter *writer)
{
	store_rows(writer);
	weir_unsorted_warn(&writer->order, writer->layout);
	MemoryContextDelete(writer->context);
}

void
weir_writer_publish(Oid relid)
{
	dlist_iter iter;

	dlist_foreach(iter, &open_writers)
	{
		StreamWriter *writer = dlist_container(StreamWriter, link, iter.cur);

		if (writer->subtransaction == GetCurrentSubTransactionId() &&
			RelationGetRelid(writer->stream) == relid)
			store_rows(writer);
	}
}
