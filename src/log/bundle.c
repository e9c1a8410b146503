/*
 * bundle.c
 *		Packs batches into bundles, and takes them out again.
 *
 * docs/formats.md gives the layout.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "miscadmin.h"

#include "batch/bytes.h"
#include "compat.h"
#include "log/bundle.h"
#include "log/layout.h"

/* A bundle stays out of the TOAST table, since whoever lists batches looks into it. */
#define BUNDLE_BYTES 1800
#define PART_HEADER_BYTES 16

static struct varlena *
pack(List *parts)
{
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	weir_bytes_extend(&out, VARHDRSZ);
	foreach(cell, parts)
	{
		const StoredBatch *part = lfirst(cell);
		int len = VARSIZE(part->data) - VARHDRSZ;

		memcpy(weir_bytes_extend(&out, sizeof(int64)), &part->log, sizeof(int64));
		weir_bytes_put_number(&out, part->nrows);
		weir_bytes_put_number(&out, part->width);
		weir_bytes_put_number(&out, len);
		memcpy(weir_bytes_extend(&out, len), VARDATA(part->data), len);
	}
	SET_VARSIZE(out.data, out.len);
	return (struct varlena *) out.data;
}

/* Returns the data of the next batch, and sets in part what else the bundle says of it. */
static Slice
unpack_next(ByteReader *in, StoredBatch *part)
{
	int len;

	part->log = (int64) weir_bytes_load64(weir_bytes_take(in, sizeof(int64)));
	part->nrows = (int64) weir_bytes_get_number(in, WEIR_BATCH_ROWS);
	part->width = (int64) weir_bytes_get_number(in, PG_INT16_MAX);
	len = (int) weir_bytes_get_number(in, PG_INT16_MAX);
	part->bytes = VARHDRSZ + len;
	return WEIR_SLICE(weir_bytes_take(in, len), len);
}

static ByteReader
open_bundle(const StoredBatch *bundle)
{
	struct varlena *data;

	if (bundle->data == NULL)
		weir_bytes_damaged("A bundle of batches is empty.");
	data = pg_detoast_datum_packed(bundle->data);
	return weir_bytes_reader(weir_slice_varlena(data));
}

void
weir_bundle_end(BundleWriter *writer)
{
	StoredBatch bundle = weir_stored_empty(BUNDLE_LOG);
	ListCell *cell;

	if (list_length(writer->parts) == 1)
		weir_stored_write(linitial(writer->parts), GetCurrentCommandId(true));
	else if (writer->parts != NIL)
	{
		bundle.data = pack(writer->parts);
		weir_stored_write(&bundle, GetCurrentCommandId(true));
		pfree(bundle.data);
	}
	foreach(cell, writer->parts)
		pfree(((StoredBatch *) lfirst(cell))->data);
	list_free_deep(writer->parts);
	*writer = (BundleWriter){writer->context};
}

static bool
has_part(const BundleWriter *writer, int64 log)
{
	ListCell *cell;

	foreach(cell, writer->parts)
		if (((StoredBatch *) lfirst(cell))->log == log)
			return true;
	return false;
}

void
weir_bundle_add(BundleWriter *writer, int64 log, const Batch *batch)
{
	StoredBatch part = weir_stored_empty(log);
	MemoryContext caller;
	int64 bytes;

	Assert(batch->nrows > 0);
	weir_layout_encode(&(LogLayout){.log = log}, batch, &part);
	bytes = PART_HEADER_BYTES + part.bytes;
	if (writer->bytes + bytes > BUNDLE_BYTES || has_part(writer, log))
		weir_bundle_end(writer);
	if (bytes > BUNDLE_BYTES)
	{
		weir_stored_write(&part, GetCurrentCommandId(true));
		return;
	}
	caller = MemoryContextSwitchTo(writer->context);
	part.data = pg_detoast_datum_copy(part.data);
	writer->parts = lappend(writer->parts, memcpy(palloc(sizeof(part)), &part, sizeof(part)));
	writer->bytes += bytes;
	MemoryContextSwitchTo(caller);
}

List *
weir_bundle_list(List *batches, const StoredBatch *bundle, int64 log)
{
	ByteReader in = open_bundle(bundle);
	StoredBatch part = *bundle;

	part.marks = part.moves = part.data = NULL;
	part.bundled = true;
	while (in.at < in.end)
	{
		unpack_next(&in, &part);
		if (log == 0 || part.log == log)
			batches = lappend(batches, memcpy(palloc(sizeof(part)), &part, sizeof(part)));
	}
	return batches;
}

struct varlena *
weir_bundle_data(const StoredBatch *bundle, int64 log)
{
	ByteReader in = open_bundle(bundle);
	struct varlena *copy;
	StoredBatch part;
	Slice data;

	do
		data = unpack_next(&in, &part);
	while (part.log != log);
	copy = palloc(VARHDRSZ + data.len);
	SET_VARSIZE(copy, VARHDRSZ + data.len);
	memcpy(VARDATA(copy), data.data, data.len);
	return copy;
}

static int
compare_bundles(const ListCell *a, const ListCell *b)
{
	return ItemPointerCompare(&((StoredBatch *) lfirst(a))->tid, &((StoredBatch *) lfirst(b))->tid);
}

/* The bundle keeps its xid and its ticket, and so the rest of it their turn. */
static void
shrink_bundle(Relation table, Snapshot snapshot, List *rest)
{
	const StoredBatch *first = linitial(rest);
	StoredBatch bundle = weir_stored_empty(BUNDLE_LOG);
	ListCell *cell;

	foreach(cell, rest)
		weir_stored_fetch(table, snapshot, lfirst(cell));
	bundle.number = first->number;
	bundle.ticket = first->ticket;
	bundle.tid = first->tid;
	bundle.data = pack(rest);
	weir_stored_save(table, &bundle);
}

void
weir_bundles_remove_done(List *batches, Snapshot snapshot)
{
	List *parts = NIL;
	Relation table;
	ListCell *cell;

	foreach(cell, batches)
		if (((StoredBatch *) lfirst(cell))->bundled)
			parts = lappend(parts, lfirst(cell));
	if (parts == NIL)
		return;
	list_sort(parts, compare_bundles);
	table = weir_table_open("batches", RowExclusiveLock);
	for (int first = 0, end = 0; first < list_length(parts); first = end)
	{
		List *rest = NIL;

		CHECK_FOR_INTERRUPTS();
		for (; end < list_length(parts) &&
			   compare_bundles(list_nth_cell(parts, first), list_nth_cell(parts, end)) == 0;
			 end++)
			if (!((StoredBatch *) list_nth(parts, end))->done)
				rest = lappend(rest, list_nth(parts, end));
		if (rest == NIL)
			CatalogTupleDelete(table, &((StoredBatch *) list_nth(parts, first))->tid);
		else if (list_length(rest) < end - first)
			shrink_bundle(table, snapshot, rest);
		list_free(rest);
	}
	table_close(table, NoLock);
}
