/*
 * timelines.c
 *		Keeps a watermark for each value of a stream's timeline column.
 *
 * Timelines are rows of a table.  A round of the sequencer loads those that it
 * needs, and writes the changed ones back once, at its end.  The least watermark
 * is the top of a heap of the loaded ones, which draws from an index scan in
 * watermark order for as long as a lesser one could still be on disk.  So a
 * round's cost follows its events, not the number of timelines.
 *
 * Say the table has a at 09:00, b at 09:10 and c at 09:30, and a round moves a to
 * 09:20.  The scan gives a, which is loaded already, then b, which becomes the top.
 * Nothing on disk is below 09:10, so that is the stream's watermark, and c is not read.
 *
 * An idle timeline follows the clock.  Its own next event sees that exactly.
 * Views are told at intervals that grow with its silence, so that a timeline
 * that never speaks again costs about a hundred moves in a year.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "log/timelines.h"
#include "shared/settings.h"

/* An idle timeline is announced again after this share of its silence, but no sooner than: */
#define ANNOUNCE_SHARE 6
#define ANNOUNCE_LEAST_US (100 * 1000)

enum
{
	COLUMN_LOG,
	COLUMN_HASH,
	COLUMN_SERIAL,
	COLUMN_WATERMARK,
	COLUMN_NEWEST,
	COLUMN_ACTIVE,
	COLUMN_MOVED,
	COLUMN_DUE,
	COLUMN_IDLE,
	COLUMN_VALUE,
	NCOLUMNS
};

/* All the timelines of one hash. */
typedef struct TimelineBucket
{
	int64 hash;
	List *timelines;
} TimelineBucket;

/* A scan of the idle timelines or of the others, in the order of one column. */
typedef struct OrderedScan
{
	Relation table; /* NULL unless the scan is open */
	KeyScan rows;
	int column;
} OrderedScan;

struct Timelines
{
	const StreamOptions *options;
	LogInfo *log;
	TimestampTz now;
	MemoryContext context;
	RowFormat *format;

	HTAB *buckets;
	List *dirty;
	List *moves;

	pairingheap *heap;
	OrderedScan unranked;
	int64 ranked_below; /* no timeline with a watermark below this is left on disk */
};

static void
ordered_begin(OrderedScan *scan, int64 log, bool idle, int column, int64 from)
{
	bool by_due = column == COLUMN_DUE;
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], COLUMN_LOG + 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(log));
	ScanKeyInit(&keys[1], COLUMN_IDLE + 1, BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(idle));
	ScanKeyInit(&keys[2], column + 1, BTGreaterEqualStrategyNumber,
				by_due ? F_TIMESTAMPTZ_GE : F_INT8GE, Int64GetDatum(from));
	scan->column = column;
	scan->table = weir_table_open("timelines", AccessShareLock);
	scan->rows.index = index_open(
		weir_table_oid(by_due ? "timelines_by_due" : "timelines_by_watermark"), AccessShareLock);
	scan->rows.snapshot = RegisterSnapshot(GetLatestSnapshot());
	scan->rows.scan =
		systable_beginscan_ordered(scan->table, scan->rows.index, scan->rows.snapshot, 3, keys);
}

/* The next row's value in the ordering column, and its hash; WEIR_TIME_MAX at the end. */
static int64
ordered_next(OrderedScan *scan, int64 *hash)
{
	HeapTuple tuple = weir_table_next(&scan->rows);
	TupleDesc desc = RelationGetDescr(scan->table);
	bool isnull;

	*hash = 0;
	if (tuple == NULL)
		return WEIR_TIME_MAX;
	*hash = DatumGetInt64(heap_getattr(tuple, COLUMN_HASH + 1, desc, &isnull));
	return DatumGetInt64(heap_getattr(tuple, scan->column + 1, desc, &isnull));
}

static void
ordered_end(OrderedScan *scan)
{
	weir_table_end(&scan->rows);
	table_close(scan->table, NoLock);
	scan->table = NULL;
}

/* The heap has its greatest on top, so the lesser watermark counts as greater. */
static int
compare_ranks(const pairingheap_node *left, const pairingheap_node *right, void *arg)
{
	int64 a = pairingheap_const_container(Timeline, node, left)->ranked_at;
	int64 b = pairingheap_const_container(Timeline, node, right)->ranked_at;

	return (a < b) - (a > b);
}

static void
rank(Timelines *timelines, Timeline *timeline)
{
	if (timeline->ranked || timeline->idle || timeline->watermark == WEIR_TIME_MIN)
		return;
	timeline->ranked = true;
	timeline->ranked_at = timeline->watermark;
	pairingheap_add(timelines->heap, &timeline->node);
}

static void
enlist(Timelines *timelines, List **list, bool *listed, Timeline *timeline)
{
	MemoryContext caller;

	if (*listed)
		return;
	caller = MemoryContextSwitchTo(timelines->context);
	*list = lappend(*list, timeline);
	*listed = true;
	MemoryContextSwitchTo(caller);
}

static void
raise_watermark(Timelines *timelines, Timeline *timeline, int64 watermark)
{
	if (watermark <= timeline->watermark)
		return;
	timeline->watermark = watermark;
	enlist(timelines, &timelines->moves, &timeline->announce, timeline);
}

static void
apply_clock(Timelines *timelines, Timeline *timeline)
{
	TimestampTz now = timelines->now;
	int64 idle_us = timelines->options->idle_us;
	TimestampTz idle_from = weir_time_add(timeline->active, idle_us);

	if (idle_us == WEIR_OFF || (now < idle_from && !timeline->idle))
		return;
	timeline->idle = true;
	timeline->due = DT_NOEND;
	if (!weir_time_is_integer(timelines->options->time_type))
	{
		TimestampTz from = Min(now, Max(idle_from, timeline->moved));

		raise_watermark(timelines, timeline, weir_time_add(timeline->watermark, now - from));
		timeline->moved = now;
		timeline->due = now + Max(ANNOUNCE_LEAST_US, (now - Min(now, idle_from)) / ANNOUNCE_SHARE);
	}
	enlist(timelines, &timelines->dirty, &timeline->dirty, timeline);
}

static pg_crc32c
checksum_of(Slice bytes)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, bytes.data, bytes.len);
	FIN_CRC32C(checksum);
	return checksum;
}

/* Only a checksum can guard the insides of a value, which its type's functions take on trust. */
static bytea *
seal(Slice bytes)
{
	pg_crc32c checksum = checksum_of(bytes);
	bytea *sealed = palloc(VARHDRSZ + bytes.len + sizeof(checksum));

	SET_VARSIZE(sealed, VARHDRSZ + bytes.len + sizeof(checksum));
	memcpy(VARDATA(sealed), bytes.data, bytes.len);
	memcpy(VARDATA(sealed) + bytes.len, &checksum, sizeof(checksum));
	return sealed;
}

static Slice
unseal(Slice sealed)
{
	Slice bytes = WEIR_SLICE(sealed.data, Max(sealed.len - (int) sizeof(pg_crc32c), 0));
	pg_crc32c checksum = checksum_of(bytes);

	if (bytes.len == 0 || memcmp(bytes.data + bytes.len, &checksum, sizeof(checksum)) != 0)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("stored timelines do not match their checksum"));
	return bytes;
}

static Timeline *
from_tuple(Relation table, HeapTuple tuple)
{
	Timeline *timeline = palloc0(sizeof(Timeline));
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];

	weir_table_deform(table, tuple, lengthof(values), values, isnull);
	timeline->hash = DatumGetInt64(values[COLUMN_HASH]);
	timeline->serial = DatumGetInt64(values[COLUMN_SERIAL]);
	timeline->watermark = DatumGetInt64(values[COLUMN_WATERMARK]);
	timeline->newest = DatumGetInt64(values[COLUMN_NEWEST]);
	timeline->active = DatumGetTimestampTz(values[COLUMN_ACTIVE]);
	timeline->moved = DatumGetTimestampTz(values[COLUMN_MOVED]);
	timeline->due = DatumGetTimestampTz(values[COLUMN_DUE]);
	timeline->idle = DatumGetBool(values[COLUMN_IDLE]);
	timeline->value =
		unseal(weir_stored_bytes((struct varlena *) DatumGetPointer(values[COLUMN_VALUE])));
	timeline->tid = tuple->t_self;
	return timeline;
}

static HeapTuple
to_tuple(Relation table, int64 log, const Timeline *timeline)
{
	bool isnull[NCOLUMNS] = {0};
	Datum values[NCOLUMNS] = {Int64GetDatum(log),
							  Int64GetDatum(timeline->hash),
							  Int64GetDatum(timeline->serial),
							  Int64GetDatum(timeline->watermark),
							  Int64GetDatum(timeline->newest),
							  TimestampTzGetDatum(timeline->active),
							  TimestampTzGetDatum(timeline->moved),
							  TimestampTzGetDatum(timeline->due),
							  BoolGetDatum(timeline->idle),
							  PointerGetDatum(seal(timeline->value))};

	return heap_form_tuple(RelationGetDescr(table), values, isnull);
}

static TimelineBucket *
load_bucket(Timelines *timelines, int64 hash)
{
	int64 keys[] = {timelines->log->id, hash};
	bool loaded;
	TimelineBucket *bucket = hash_search(timelines->buckets, &hash, HASH_ENTER, &loaded);
	MemoryContext caller;
	Relation table;
	HeapTuple tuple;
	KeyScan scan;

	if (loaded)
		return bucket;
	bucket->timelines = NIL;
	caller = MemoryContextSwitchTo(timelines->context);
	table = weir_table_open("timelines", AccessShareLock);
	weir_table_scan(&scan, table, NULL, 2, keys, hash);
	while ((tuple = weir_table_next(&scan)) != NULL)
	{
		Timeline *timeline = from_tuple(table, tuple);

		apply_clock(timelines, timeline);
		rank(timelines, timeline);
		bucket->timelines = lappend(bucket->timelines, timeline);
	}
	weir_table_end(&scan);
	table_close(table, NoLock);
	MemoryContextSwitchTo(caller);
	return bucket;
}

static Timeline *
find_timeline(Timelines *timelines, Slice value)
{
	TimelineBucket *bucket = load_bucket(timelines, weir_row_hash(timelines->format, value));
	MemoryContext caller;
	Timeline *timeline;
	ListCell *cell;

	foreach(cell, bucket->timelines)
		if (weir_row_equal(timelines->format, ((Timeline *) lfirst(cell))->value, value))
			return lfirst(cell);

	caller = MemoryContextSwitchTo(timelines->context);
	timeline = palloc0(sizeof(Timeline));
	timeline->hash = bucket->hash;
	timeline->serial = list_length(bucket->timelines);
	timeline->watermark = timeline->newest = WEIR_TIME_MIN;
	timeline->value = weir_slice_copy(value);
	bucket->timelines = lappend(bucket->timelines, timeline);
	timelines->log->timelines++;
	MemoryContextSwitchTo(caller);
	return timeline;
}

/* The format of timeline values: one column, in a row of the stored columns. */
static RowFormat *
value_format(const LogLayout *layout)
{
	int column = weir_layout_column(layout, layout->options->timeline);

	return weir_row_format(layout->desc, 1, &column);
}

Timelines *
weir_timelines_create(const LogLayout *layout, LogInfo *log, TimestampTz now)
{
	Timelines *timelines = palloc0(sizeof(Timelines));
	HASHCTL control = {.keysize = sizeof(int64),
					   .entrysize = sizeof(TimelineBucket),
					   .hcxt = CurrentMemoryContext};

	timelines->options = layout->options;
	timelines->log = log;
	timelines->now = now;
	timelines->context = CurrentMemoryContext;
	timelines->format = value_format(layout);
	timelines->buckets =
		hash_create("weir timelines", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	timelines->heap = pairingheap_allocate(compare_ranks, NULL);
	timelines->ranked_below = WEIR_TIME_MIN;
	return timelines;
}

static void
load_due(Timelines *timelines, bool idle, TimestampTz upto)
{
	OrderedScan scan;
	int64 hash;

	ordered_begin(&scan, timelines->log->id, idle, COLUMN_DUE, DT_NOBEGIN);
	while (ordered_next(&scan, &hash) <= upto)
		load_bucket(timelines, hash);
	ordered_end(&scan);
}

void
weir_timelines_expire(Timelines *timelines)
{
	if (timelines->options->idle_us == WEIR_OFF)
		return;
	load_due(timelines, false, weir_time_add(timelines->now, -timelines->options->idle_us));
	load_due(timelines, true, timelines->now);
}

static TimestampTz
first_due(int64 log, bool idle)
{
	OrderedScan scan;
	TimestampTz due;
	int64 hash;

	ordered_begin(&scan, log, idle, COLUMN_DUE, DT_NOBEGIN);
	due = ordered_next(&scan, &hash);
	ordered_end(&scan);
	return due;
}

TimestampTz
weir_timelines_next_due(const LogLayout *layout)
{
	TimestampTz first_idle = weir_time_add(first_due(layout->log, false), layout->options->idle_us);
	TimestampTz first_announced = first_due(layout->log, true);

	return Min(first_idle, first_announced);
}

Timeline **
weir_timelines_find(Timelines *timelines, const Batch *batch)
{
	Timeline **by_row = palloc(sizeof(Timeline *) * batch->nrows);
	Timeline **by_group;
	RowGroups groups;

	weir_row_group(timelines->format, batch, weir_vectorize, &groups);
	by_group = palloc(sizeof(Timeline *) * groups.ngroups);
	for (int group = 0; group < groups.ngroups; group++)
		by_group[group] = find_timeline(timelines, groups.keys[group]);
	for (int row = 0; row < batch->nrows; row++)
		by_row[row] = by_group[groups.group_of[row]];
	return by_row;
}

void
weir_timelines_event(Timelines *timelines, Timeline *timeline, int64 time)
{
	timeline->idle = false;
	timeline->active = timeline->moved = timeline->due = timelines->now;
	timeline->newest = Max(timeline->newest, time);
	raise_watermark(timelines, timeline,
					weir_time_add(timeline->newest, -timelines->options->lateness));
	rank(timelines, timeline);
	enlist(timelines, &timelines->dirty, &timeline->dirty, timeline);
}

/* The least watermark in the heap, or WEIR_TIME_MAX. */
static int64
least_loaded(Timelines *timelines)
{
	while (!pairingheap_is_empty(timelines->heap))
	{
		Timeline *top = pairingheap_container(Timeline, node, pairingheap_first(timelines->heap));

		if (top->ranked_at == top->watermark)
			return top->watermark;
		pairingheap_remove_first(timelines->heap);
		top->ranked = false;
		rank(timelines, top);
	}
	return WEIR_TIME_MAX;
}

int64
weir_timelines_least(Timelines *timelines)
{
	int64 least;

	if (timelines->unranked.table == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(timelines->context);

		ordered_begin(&timelines->unranked, timelines->log->id, false, COLUMN_WATERMARK,
					  Max(timelines->log->slowest, WEIR_TIME_MIN + 1));
		MemoryContextSwitchTo(caller);
	}
	while ((least = least_loaded(timelines)) > timelines->ranked_below)
	{
		int64 hash;

		timelines->ranked_below = ordered_next(&timelines->unranked, &hash);
		if (timelines->ranked_below != WEIR_TIME_MAX)
			load_bucket(timelines, hash);
	}
	return least == WEIR_TIME_MAX ? WEIR_TIME_MIN : least;
}

struct varlena *
weir_timelines_moves(Timelines *timelines)
{
	StringInfoData moves;
	ListCell *cell;

	if (timelines->moves == NIL)
		return NULL;
	initStringInfo(&moves);
	foreach(cell, timelines->moves)
	{
		Timeline *timeline = lfirst(cell);

		appendBinaryStringInfo(&moves, (const char *) &timeline->watermark, sizeof(int64));
		appendBinaryStringInfo(&moves, timeline->value.data, timeline->value.len);
		timeline->announce = false;
	}
	list_free(timelines->moves);
	timelines->moves = NIL;
	return seal(WEIR_SLICE(moves.data, moves.len));
}

void
weir_timelines_read_moves(const LogLayout *layout, Slice sealed, Progress *progress)
{
	Slice moves = unseal(sealed);
	int column = weir_layout_column(layout, layout->options->timeline);
	RowFormat *format = value_format(layout);
	Datum *values = palloc(sizeof(Datum) * layout->desc->natts);
	bool *isnull = palloc(layout->desc->natts);
	TimelineMove *list = palloc(sizeof(TimelineMove) * (moves.len / sizeof(int64)));
	int offset = 0;

	progress->moves = list;
	for (progress->nmoves = 0; offset < moves.len; progress->nmoves++)
	{
		TimelineMove *move = &list[progress->nmoves];

		if (moves.len - offset <= (int) sizeof(int64))
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("the timelines of a log entry are cut short"));
		memcpy(&move->time, moves.data + offset, sizeof(int64));
		offset += sizeof(int64);
		offset += weir_row_decode(format, WEIR_SLICE(moves.data + offset, moves.len - offset),
								  values, isnull);
		move->value = values[column];
		move->isnull = isnull[column];
	}
}

void
weir_timelines_save(Timelines *timelines)
{
	Relation table = weir_table_open("timelines", RowExclusiveLock);
	CatalogIndexState indexes = CatalogOpenIndexes(table);
	ListCell *cell;

	timelines->log->slowest = weir_timelines_least(timelines);
	ordered_end(&timelines->unranked);
	foreach(cell, timelines->dirty)
	{
		Timeline *timeline = lfirst(cell);
		HeapTuple tuple = to_tuple(table, timelines->log->id, timeline);

		if (ItemPointerIsValid(&timeline->tid))
			CatalogTupleUpdateWithInfo(table, &timeline->tid, tuple, indexes);
		else
			CatalogTupleInsertWithInfo(table, tuple, indexes);
		heap_freetuple(tuple);
	}
	CatalogCloseIndexes(indexes);
	table_close(table, NoLock);
}

static char *
value_to_literal(const LogLayout *layout, Slice value)
{
	int column = weir_layout_column(layout, layout->options->timeline);
	Datum *values = palloc(sizeof(Datum) * layout->desc->natts);
	bool *isnull = palloc(layout->desc->natts);
	Oid output;
	bool is_varlena;

	weir_row_decode(value_format(layout), value, values, isnull);
	if (isnull[column])
		return "NULL";
	getTypeOutputInfo(TupleDescAttr(layout->desc, column)->atttypid, &output, &is_varlena);
	return quote_literal_cstr(OidOutputFunctionCall(output, values[column]));
}

char *
weir_timelines_slowest(const LogLayout *layout, const LogInfo *log)
{
	const Timeline *slowest = NULL;
	OrderedScan scan;
	HeapTuple tuple;

	ordered_begin(&scan, log->id, false, COLUMN_WATERMARK, Max(log->slowest, WEIR_TIME_MIN + 1));
	if ((tuple = weir_table_next(&scan.rows)) != NULL)
		slowest = from_tuple(scan.table, tuple);
	ordered_end(&scan);
	return slowest ? value_to_literal(layout, slowest->value) : NULL;
}

bool
weir_timelines_missing(const LogInfo *log)
{
	Relation table;
	KeyScan scan;
	bool missing;

	if (!log->restored || log->timelines == 0)
		return false;
	table = weir_table_open("timelines", AccessShareLock);
	weir_table_scan(&scan, table, NULL, 1, &log->id, log->id);
	missing = weir_table_next(&scan) == NULL;
	weir_table_end(&scan);
	table_close(table, NoLock);
	return missing;
}
