/*
 * layout.c
 *		Caches what each log's columns are, and reads and writes batches by it.
 *
 * Whatever changes a layout invalidates the relation's cache entry.  A layout
 * that is out of date is handed to the transaction, since it may be in use.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "batch/codec.h"
#include "catalog/members.h"
#include "compat.h"
#include "log/layout.h"
#include "log/registry.h"

typedef struct CachedLayout
{
	int64 key; /* a log's id, or a stream's OID negated */
	bool valid;
	LogLayout *layout;
} CachedLayout;

static HTAB *cache = NULL;
static bool any_invalid = false;
static uint64 invalidations = 0;

static void
invalidate(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	CachedLayout *cached;

	invalidations++;
	hash_seq_init(&scan, cache);
	while ((cached = hash_seq_search(&scan)) != NULL)
		if (!OidIsValid(relid) || cached->layout->relid == relid)
		{
			cached->valid = false;
			any_invalid = true;
		}
}

static void
prepare_cache(void)
{
	HASH_SEQ_STATUS scan;
	CachedLayout *cached;

	if (cache == NULL)
	{
		HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(CachedLayout)};

		cache = hash_create("weir layouts", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
	}
	if (!any_invalid)
		return;
	hash_seq_init(&scan, cache);
	while ((cached = hash_seq_search(&scan)) != NULL)
		if (!cached->valid)
		{
			MemoryContextSetParent(GetMemoryChunkContext(cached->layout), TopTransactionContext);
			hash_search(cache, &cached->key, HASH_REMOVE, NULL);
		}
	any_invalid = false;
}

static LogInfo *
read_log(int64 key)
{
	LogInfo *log = key > 0 ? weir_log_read(key) : weir_log_of_stream((Oid) -key);

	if (log == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				key > 0 ? errmsg("log " INT64_FORMAT " is missing", key)
						: errmsg("the log of stream \"%s\" is missing", get_rel_name((Oid) -key)),
				errhint("If a dump is being restored, wait until that has finished."));
	return log;
}

static LogLayout *
build_layout(int64 key)
{
	LogLayout *layout = palloc0(sizeof(LogLayout));
	Relation relation = relation_open(read_log(key)->relid, AccessShareLock);
	LogInfo *log = read_log(key); /* as it is now that its columns cannot change */

	layout->log = log->id;
	layout->relid = log->relid;
	layout->restored = log->restored;
	layout->options = log->reader == 0 ? weir_stream_options(log->relid) : NULL;
	layout->defaults = log->defaults;
	layout->desc = CreateTemplateTupleDesc(log->ncolumns);
	layout->attnums = palloc0(sizeof(AttrNumber) * log->ncolumns);
	for (int i = 0; i < log->ncolumns; i++)
	{
		if (log->columns[i] == NULL)
		{
			TupleDescInitBuiltinEntry(layout->desc, i + 1, "", INT4OID, -1, 0);
			TupleDescAttr(layout->desc, i)->attisdropped = true;
			weir_attribute_changed(layout->desc, i);
			continue;
		}
		layout->attnums[i] = get_attnum(log->relid, log->columns[i]);
		if (layout->attnums[i] == TableOidAttributeNumber)
		{
			weir_members_describe_column(layout->desc, i);
			continue;
		}
		if (layout->attnums[i] <= 0)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("the log of \"%s\" has a column \"%s\" that the relation lacks",
						   RelationGetRelationName(relation), log->columns[i]));
		TupleDescCopyEntry(layout->desc, i + 1, RelationGetDescr(relation), layout->attnums[i]);
	}
	relation_close(relation, NoLock);
	return layout;
}

static const LogLayout *
find_layout(int64 key)
{
	CachedLayout *cached;
	MemoryContext caller;
	LogLayout *layout;
	uint64 before;

	prepare_cache();
	cached = hash_search(cache, &key, HASH_FIND, NULL);
	if (cached != NULL)
		return cached->layout;

	before = invalidations;
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(TopTransactionContext, "weir layout", ALLOCSET_SMALL_SIZES));
	layout = build_layout(key);
	MemoryContextSwitchTo(caller);
	if (before == invalidations)
	{
		cached = hash_search(cache, &key, HASH_ENTER, NULL);
		cached->valid = true;
		cached->layout = layout;
		MemoryContextSetParent(GetMemoryChunkContext(layout), CacheMemoryContext);
	}
	return layout;
}

const LogLayout *
weir_layout_of_log(int64 log)
{
	return find_layout(log);
}

const LogLayout *
weir_layout_of_stream(Oid relid)
{
	const LogLayout *layout = find_layout(-(int64) relid);

	if (layout->options == NULL)
		weir_stream_require(relid);
	return layout;
}

int
weir_layout_column(const LogLayout *layout, AttrNumber attnum)
{
	if (attnum == InvalidAttrNumber)
		return -1;

	/* A stream's columns are stored in their order, unless a restore has moved them up. */
	if (attnum > 0 && attnum <= layout->desc->natts && layout->attnums[attnum - 1] == attnum)
		return attnum - 1;
	for (int i = 0; i < layout->desc->natts; i++)
		if (layout->attnums[i] == attnum)
			return i;
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("the log of \"%s\" lacks column \"%s\"", get_rel_name(layout->relid),
				   get_attname(layout->relid, attnum, false)));
}

static TimeSummary
summarize_times(const Column *column, int nrows, Oid type)
{
	bool plain = type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == INT8OID;
	TimeSummary times = {WEIR_TIME_MAX, WEIR_TIME_MIN, 0};
	uint64 lag = 0;

	for (int row = 0; row < nrows; row++)
	{
		int64 time = plain ? DatumGetInt64(column->values[row])
						   : weir_time_from_datum(column->values[row], type);

		times.least = Min(times.least, time);
		times.greatest = Max(times.greatest, time);
		lag = Max(lag, (uint64) times.greatest - (uint64) time);
	}
	times.lag = (int64) Min(lag, (uint64) PG_INT64_MAX);
	return times;
}

void
weir_layout_encode(const LogLayout *layout, const Batch *batch, StoredBatch *stored)
{
	const StreamOptions *options = layout->options;

	stored->nrows = batch->nrows;
	stored->width = batch->desc->natts;
	stored->data = batch->nrows > 0 ? weir_batch_encode(batch) : NULL;
	stored->bytes = batch->nrows > 0 ? VARSIZE(stored->data) : 0;
	if (batch->nrows > 0 && options != NULL && weir_stream_has_event_time(options))
		stored->times = summarize_times(&batch->columns[weir_layout_column(layout, options->time)],
										batch->nrows, options->time_type);
}

static Column
repeat_value(Datum value, int nrows)
{
	Datum *values = palloc(sizeof(Datum) * nrows);

	for (int row = 0; row < nrows; row++)
		values[row] = value;
	return (Column){.values = values};
}

static Column
count_from(int64 first, const int32 *rows, int nrows)
{
	Datum *values = palloc(sizeof(Datum) * nrows);

	for (int row = 0; row < nrows; row++)
		values[row] = Int64GetDatum(first + (rows ? rows[row] : row));
	return (Column){.values = values};
}

static Column
repeat_default(const LogLayout *layout, int column, int nrows)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);
	int first = 0;
	Batch *batch;

	TupleDescCopyEntry(desc, 1, layout->desc, column + 1);
	batch = weir_batch_decode(weir_stored_bytes(layout->defaults[column]), desc, &first);
	if (batch->nrows != 1 || weir_column_isnull(&batch->columns[0], 0))
		return weir_column_of_nulls();
	return repeat_value(batch->columns[0].values[0], nrows);
}

/* With a choice, the bytes have been decoded before. */
static Batch *
decode_rows(const LogLayout *layout, const StoredBatch *stored, Slice data, TupleDesc desc,
			const int *columns, const RowChoice *choice)
{
	const StreamOptions *options = layout->options;
	Batch *batch = NULL;

	if (data.data != NULL)
		batch = stored->verified || choice != NULL
					? weir_batch_decode_verified(data, desc, columns, choice)
					: weir_batch_decode(data, desc, columns);
	if (batch == NULL || (choice == NULL && batch->nrows != stored->nrows))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("a batch in the log of \"%s\" does not have the rows that it should",
					   get_rel_name(layout->relid)));
	for (int i = 0; options != NULL && i < desc->natts; i++)
	{
		int column = columns[i];

		if (column < 0)
			continue;
		if (!weir_stream_fills(options, layout->attnums[column]))
		{
			if (column >= stored->width && layout->defaults[column] != NULL)
				batch->columns[i] = repeat_default(layout, column, batch->nrows);
		}
		else if (stored->queue == PENDING_QUEUE)
			batch->columns[i] = weir_column_of_nulls();
		else if (layout->attnums[column] == options->arrival)
			batch->columns[i] = repeat_value(TimestampTzGetDatum(stored->arrival), batch->nrows);
		else
			batch->columns[i] =
				count_from(stored->events_before + 1, choice ? choice->rows : NULL, batch->nrows);
	}
	return batch;
}

Batch *
weir_layout_decode(const LogLayout *layout, const StoredBatch *stored, Slice data, TupleDesc desc,
				   const int *columns)
{
	return decode_rows(layout, stored, data, desc, columns, NULL);
}

Batch *
weir_layout_decode_sifted(const LogLayout *layout, const StoredBatch *stored, Slice data,
						  TupleDesc desc, const int *columns, const RowSieve *sieve)
{
	int *wanted = palloc(sizeof(int) * desc->natts);
	int32 *rows = palloc(sizeof(int32) * stored->nrows);
	RowChoice choice = {.rows = rows, .among = stored->nrows};
	Batch *tested;
	Batch *batch;
	bool all;

	for (int i = 0; i < desc->natts; i++)
		wanted[i] = bms_is_member(i, sieve->columns) ? columns[i] : -1;
	tested = decode_rows(layout, stored, data, desc, wanted, NULL);
	choice.count = sieve->choose(sieve->arg, tested, rows);
	if (choice.count == 0)
		return weir_batch_range(tested, 0, 0);

	all = choice.count == choice.among;
	for (int i = 0; i < desc->natts; i++)
		wanted[i] = wanted[i] < 0 ? columns[i] : -1;
	batch = decode_rows(layout, stored, data, desc, wanted, &choice);
	for (int i = -1; (i = bms_next_member(sieve->columns, i)) >= 0;)
		batch->columns[i] =
			all ? tested->columns[i] : weir_column_gather(&tested->columns[i], rows, choice.count);
	batch->events = all ? NULL : rows;
	return batch;
}

Batch *
weir_layout_decode_all(const LogLayout *layout, const StoredBatch *stored, Slice data)
{
	int *columns = palloc(sizeof(int) * layout->desc->natts);

	for (int i = 0; i < layout->desc->natts; i++)
		columns[i] = layout->attnums[i] == InvalidAttrNumber ? -1 : i;
	return weir_layout_decode(layout, stored, data, layout->desc, columns);
}

Batch *
weir_layout_decode_times(const LogLayout *layout, const StoredBatch *stored, Slice data)
{
	int time = weir_layout_column(layout, layout->options->time);
	int timeline = weir_layout_column(layout, layout->options->timeline);
	int *columns = palloc(sizeof(int) * layout->desc->natts);

	for (int i = 0; i < layout->desc->natts; i++)
		columns[i] = i == time || i == timeline ? i : -1;
	return weir_layout_decode(layout, stored, data, layout->desc, columns);
}
