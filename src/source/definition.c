/*
 * definition.c
 *		The tables weir_internal.sources and weir_internal.source_chunks.
 *
 * A source's row is changed only under its lock, which a turn takes after it
 * has finished reading.  So dropping a source never waits for a remote server.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/table.h"
#include "compat.h"
#include "source/definition.h"

#define SOURCES_TABLE "sources"
#define CHUNKS_TABLE "source_chunks"

enum
{
	COLUMN_ID,
	COLUMN_STREAM,
	COLUMN_LOG,
	COLUMN_OWNER,
	COLUMN_EVERY,
	COLUMN_EVENTS,
	COLUMN_KIND,
	COLUMN_SETTINGS,
	COLUMN_IDENTITY,
	COLUMN_PARTITIONS,
	COLUMN_POSITION,
	COLUMN_CHANNEL,
	COLUMN_RELATION,
	COLUMN_CURSOR,
	COLUMN_OVERLAP,
	COLUMN_BROKERS,
	COLUMN_CONFIG,
	COLUMN_UNMATCHED,
	COLUMN_FORMAT,
	COLUMN_REGISTRY,
	COLUMN_ENVELOPE,
	NCOLUMNS
};

enum
{
	CHUNK_SOURCE,
	CHUNK_NUMBER,
	CHUNK_LABEL,
	CHUNK_DATA,
	CHUNK_NCOLUMNS
};

static const char *const kind_names[] = {[SOURCE_NOTIFY] = "notify",
										 [SOURCE_POLL] = "poll",
										 [SOURCE_KAFKA] = "kafka",
										 [SOURCE_KAFKA_SINK] = "kafka_sink"};

const char *
weir_source_kind_name(SourceKind kind)
{
	return kind_names[kind];
}

bool
weir_source_tables_exist(void)
{
	static const char *const names[] = {SOURCES_TABLE, SOURCES_TABLE "_pkey", CHUNKS_TABLE,
										CHUNKS_TABLE "_pkey"};
	Oid schema = get_namespace_oid(WEIR_INTERNAL_SCHEMA, true);

	for (int i = 0; i < lengthof(names); i++)
		if (!OidIsValid(get_relname_relid(names[i], schema)))
			return false;
	return true;
}

static SourceKind
kind_of_name(const char *name)
{
	for (int kind = 0; kind < lengthof(kind_names); kind++)
		if (strcmp(name, kind_names[kind]) == 0)
			return kind;
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("unknown kind of source \"%s\"", name));
}

static List *
array_to_strings(Datum array)
{
	List *strings = NIL;
	Datum *items;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &items, NULL,
					  &count);
	for (int i = 0; i < count; i++)
		strings = lappend(strings, TextDatumGetCString(items[i]));
	return strings;
}

static Datum
strings_to_array(const List *strings)
{
	int count = list_length(strings);
	Datum *items = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		items[i] = CStringGetTextDatum(list_nth(strings, i));
	return PointerGetDatum(construct_array(items, count, TEXTOID, -1, false, TYPALIGN_INT));
}

static char *
get_string(const Datum *values, const bool *isnull, int column)
{
	return isnull[column] ? NULL : TextDatumGetCString(values[column]);
}

static void
set_string(Datum *values, bool *isnull, int column, const char *string)
{
	isnull[column] = string == NULL;
	values[column] = string ? CStringGetTextDatum(string) : (Datum) 0;
}

static Source *
source_of_tuple(Relation table, HeapTuple tuple)
{
	Source *source = palloc0(sizeof(Source));
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];

	weir_table_deform(table, tuple, lengthof(values), values, isnull);
	source->id = DatumGetInt64(values[COLUMN_ID]);
	source->stream = DatumGetObjectId(values[COLUMN_STREAM]);
	source->log = DatumGetInt64(values[COLUMN_LOG]);
	source->owner = DatumGetObjectId(values[COLUMN_OWNER]);
	source->every_us = DatumGetInt64(values[COLUMN_EVERY]);
	source->events_when_read = source->events = DatumGetInt64(values[COLUMN_EVENTS]);
	source->unmatched_when_read = source->unmatched = DatumGetInt64(values[COLUMN_UNMATCHED]);
	source->kind = kind_of_name(TextDatumGetCString(values[COLUMN_KIND]));
	source->settings = array_to_strings(values[COLUMN_SETTINGS]);
	source->identity = array_to_strings(values[COLUMN_IDENTITY]);
	source->partitions = array_to_strings(values[COLUMN_PARTITIONS]);
	source->position = array_to_strings(values[COLUMN_POSITION]);
	source->channel = get_string(values, isnull, COLUMN_CHANNEL);
	if (!isnull[COLUMN_RELATION])
		source->relation = DatumGetObjectId(values[COLUMN_RELATION]);
	source->cursor_column = get_string(values, isnull, COLUMN_CURSOR);
	source->overlap = get_string(values, isnull, COLUMN_OVERLAP);
	source->brokers = get_string(values, isnull, COLUMN_BROKERS);
	source->format = get_string(values, isnull, COLUMN_FORMAT);
	source->registry = get_string(values, isnull, COLUMN_REGISTRY);
	source->envelope = get_string(values, isnull, COLUMN_ENVELOPE);
	if (!isnull[COLUMN_CONFIG])
		source->config = DatumGetJsonbPCopy(values[COLUMN_CONFIG]);
	source->tid = tuple->t_self;
	return source;
}

static HeapTuple
tuple_of_source(Relation table, const Source *source)
{
	Datum values[NCOLUMNS] = {[COLUMN_ID] = Int64GetDatum(source->id),
							  [COLUMN_STREAM] = ObjectIdGetDatum(source->stream),
							  [COLUMN_LOG] = Int64GetDatum(source->log),
							  [COLUMN_OWNER] = ObjectIdGetDatum(source->owner),
							  [COLUMN_EVERY] = Int64GetDatum(source->every_us),
							  [COLUMN_EVENTS] = Int64GetDatum(source->events),
							  [COLUMN_KIND] = CStringGetTextDatum(kind_names[source->kind]),
							  [COLUMN_SETTINGS] = strings_to_array(source->settings),
							  [COLUMN_IDENTITY] = strings_to_array(source->identity),
							  [COLUMN_PARTITIONS] = strings_to_array(source->partitions),
							  [COLUMN_POSITION] = strings_to_array(source->position),
							  [COLUMN_RELATION] = ObjectIdGetDatum(source->relation),
							  [COLUMN_CONFIG] = PointerGetDatum(source->config),
							  [COLUMN_UNMATCHED] = Int64GetDatum(source->unmatched)};
	bool isnull[NCOLUMNS] = {[COLUMN_RELATION] = !OidIsValid(source->relation),
							 [COLUMN_CONFIG] = source->config == NULL};

	set_string(values, isnull, COLUMN_CHANNEL, source->channel);
	set_string(values, isnull, COLUMN_CURSOR, source->cursor_column);
	set_string(values, isnull, COLUMN_OVERLAP, source->overlap);
	set_string(values, isnull, COLUMN_BROKERS, source->brokers);
	set_string(values, isnull, COLUMN_FORMAT, source->format);
	set_string(values, isnull, COLUMN_REGISTRY, source->registry);
	set_string(values, isnull, COLUMN_ENVELOPE, source->envelope);
	return heap_form_tuple(RelationGetDescr(table), values, isnull);
}

static List *
read_sources(int nkeys, int64 id)
{
	Relation table = weir_table_open(SOURCES_TABLE, AccessShareLock);
	List *sources = NIL;
	KeyScan scan;
	HeapTuple tuple;

	weir_table_scan(&scan, table, NULL, nkeys, &id, id);
	while ((tuple = weir_table_next(&scan)) != NULL)
		sources = lappend(sources, source_of_tuple(table, tuple));
	weir_table_end(&scan);
	table_close(table, AccessShareLock);
	return sources;
}

Source *
weir_source_read(int64 id)
{
	List *sources = read_sources(1, id);

	return sources ? linitial(sources) : NULL;
}

List *
weir_source_list(void)
{
	return read_sources(0, 0);
}

void
weir_source_insert(const Source *source)
{
	Relation table = weir_table_open(SOURCES_TABLE, RowExclusiveLock);

	CatalogTupleInsert(table, tuple_of_source(table, source));
	table_close(table, NoLock);
	CommandCounterIncrement();
}

bool
weir_source_hold(Source *source)
{
	Source *latest;

	if (source->held)
		return true;
	LockDatabaseObject(weir_table_oid(SOURCES_TABLE), (Oid) source->id, (uint16) (source->id >> 32),
					   ExclusiveLock);

	/* A rewrite of the table would move the row. */
	LockRelationOid(weir_table_oid(SOURCES_TABLE), RowExclusiveLock);
	latest = weir_source_read(source->id);
	if (!latest)
		return false;
	source->tid = latest->tid;

	/* A turn must not undo what REASSIGN OWNED, weir.alter_kafka() or weir.retry() did meanwhile.
	 */
	source->owner = latest->owner;
	source->brokers = latest->brokers;
	source->config = latest->config;
	source->registry = latest->registry;
	source->events += latest->events - source->events_when_read;
	source->unmatched += latest->unmatched - source->unmatched_when_read;
	source->held = true;
	return true;
}

void
weir_source_update(Source *source)
{
	Relation table = weir_table_open(SOURCES_TABLE, RowExclusiveLock);
	HeapTuple tuple = tuple_of_source(table, source);

	Assert(source->held);
	CatalogTupleUpdate(table, &source->tid, tuple);
	source->tid = tuple->t_self;
	table_close(table, NoLock);
	CommandCounterIncrement();
}

void
weir_source_delete(const Source *source)
{
	Assert(source->held);
	weir_table_delete(SOURCES_TABLE, 1, &source->id, source->id);
	weir_source_delete_chunks(source->id, 0, PG_INT64_MAX);
	CommandCounterIncrement();
}

List *
weir_source_chunks(int64 id, Size max_bytes)
{
	return weir_source_chunks_from(id, PG_INT64_MIN, max_bytes);
}

List *
weir_source_chunks_from(int64 id, int64 first, Size max_bytes)
{
	Relation table = weir_table_open(CHUNKS_TABLE, AccessShareLock);
	List *chunks = NIL;
	Size bytes = 0;
	KeyScan scan;
	HeapTuple tuple;

	weir_table_scan(&scan, table, NULL, 2, (int64[]){id, first}, PG_INT64_MAX);
	while (bytes < max_bytes && (tuple = weir_table_next(&scan)) != NULL)
	{
		SourceChunk *chunk = palloc(sizeof(SourceChunk));
		Datum values[CHUNK_NCOLUMNS];
		bool isnull[CHUNK_NCOLUMNS];
		bytea *data;

		weir_table_deform(table, tuple, lengthof(values), values, isnull);
		data = DatumGetByteaPCopy(values[CHUNK_DATA]);
		chunk->number = DatumGetInt64(values[CHUNK_NUMBER]);
		chunk->label = get_string(values, isnull, CHUNK_LABEL);
		chunk->data = weir_slice_varlena(data);
		chunks = lappend(chunks, chunk);
		bytes += chunk->data.len;
	}
	weir_table_end(&scan);
	table_close(table, NoLock);
	return chunks;
}

int64
weir_source_last_chunk(int64 id)
{
	Relation table = weir_table_open(CHUNKS_TABLE, AccessShareLock);
	int64 number = 0;
	KeyScan scan;
	HeapTuple tuple;
	bool isnull;

	weir_table_scan(&scan, table, NULL, 1, &id, id);
	if ((tuple = weir_table_last(&scan)) != NULL)
		number =
			DatumGetInt64(heap_getattr(tuple, CHUNK_NUMBER + 1, RelationGetDescr(table), &isnull));
	weir_table_end(&scan);
	table_close(table, AccessShareLock);
	return number;
}

void
weir_source_add_chunk(int64 id, int64 number, const char *label, Slice data)
{
	Relation table = weir_table_open(CHUNKS_TABLE, RowExclusiveLock);
	Datum values[CHUNK_NCOLUMNS] = {
		[CHUNK_SOURCE] = Int64GetDatum(id),
		[CHUNK_NUMBER] = Int64GetDatum(number),
		[CHUNK_DATA] = PointerGetDatum(cstring_to_text_with_len(data.data, data.len))};
	bool isnull[CHUNK_NCOLUMNS] = {false};

	set_string(values, isnull, CHUNK_LABEL, label);
	weir_table_insert(table, values, isnull);
	table_close(table, NoLock);
}

void
weir_source_delete_chunks(int64 id, int64 first, int64 last)
{
	weir_table_delete(CHUNKS_TABLE, 2, (int64[]){id, first}, last);
}
