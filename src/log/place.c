/*
 * place.c
 *		Makes entries of the batches of one log.
 *
 * Small batches that follow each other become one entry.  Any other batch keeps
 * its stored rows, unless the disorder policy drops or changes one of them, and
 * is not even read if its summary shows it to be in order.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "batch/codec.h"
#include "catalog/rejects.h"
#include "log/place.h"
#include "log/registry.h"
#include "log/watermark.h"
#include "shared/shared.h"

/* A batch is small if it is below both of these. */
#define SMALL_ROWS 256
#define SMALL_BYTES (8 * 1024)

/* A merged entry takes no more batches once it has this much. */
#define MERGED_BYTES (256 * 1024)

typedef struct Placer
{
	LogInfo *log;
	const LogLayout *layout;
	Tracker *tracker; /* NULL for a feed */
	Relation table;
	Snapshot snapshot;
	CutRange cuts;
} Placer;

static bool
precedes_start(const StoredBatch *batch, const StoredBatch *start, Slice xids)
{
	if (batch->number == start->number)
		return true;
	for (int at = 0; at + (int) sizeof(int64) <= xids.len; at += sizeof(int64))
		if (memcmp(xids.data + at, &batch->number, sizeof(int64)) == 0)
			return true;
	return false;
}

/*
 * A view that starts "from now" must get what a slow transaction wrote before
 * and committed after.  So the batches that its start could not see move behind
 * it.  Whatever has to follow them in turn has a later ticket than the start.
 *
 * Say A writes a, B writes b and commits, the view's mark is written, and A commits.
 * The tickets are in the order a, b, mark.  But the mark lists only B as seen, so the
 * entries are b, mark, a.
 */
static List *
order_around_starts(const Placer *placer, List *batches)
{
	List *ordered = NIL;
	ListCell *cell;

	foreach(cell, batches)
	{
		StoredBatch *start = lfirst(cell);
		List *before = NIL;
		List *after = NIL;
		ListCell *earlier;
		Slice xids;

		if (start->start == 0)
		{
			ordered = lappend(ordered, start);
			continue;
		}
		weir_stored_fetch(placer->table, placer->snapshot, start);
		xids = weir_stored_bytes(start->data);
		foreach(earlier, ordered)
			if (precedes_start(lfirst(earlier), start, xids))
				before = lappend(before, lfirst(earlier));
			else
				after = lappend(after, lfirst(earlier));
		ordered = list_concat(lappend(before, start), after);
	}
	return ordered;
}

static bool
is_small(const StoredBatch *stored)
{
	return stored->nrows >= 0 && stored->nrows < SMALL_ROWS && stored->bytes < SMALL_BYTES &&
		   stored->start == 0 && stored->watermark == WEIR_TIME_MIN &&
		   stored->position == WEIR_TIME_MIN && stored->newest == WEIR_TIME_MIN;
}

/* How many batches, from the first on, make the next entry. */
static int
count_run(List *batches, int first)
{
	int64 rows = 0;
	int64 bytes = 0;
	int end = first;

	for (; end < list_length(batches) && bytes < MERGED_BYTES; end++)
	{
		const StoredBatch *stored = list_nth(batches, end);

		if (!is_small(stored) || rows + stored->nrows > WEIR_BATCH_ROWS)
			break;
		rows += stored->nrows;
		bytes += stored->bytes;
	}
	return Max(end - first, 1);
}

/* Deletes a run of small batches, but for those in bundles, and returns their rows as one. */
static Batch *
merge_run(const Placer *placer, List *batches, int first, int count)
{
	TupleDesc desc = placer->layout->desc;
	BatchBuilder *builder = weir_builder_create(desc);
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *isnull = palloc(desc->natts);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir merge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int i = first; i < first + count; i++)
	{
		StoredBatch *stored = list_nth(batches, i);

		if (stored->nrows > 0)
		{
			Batch *batch;

			weir_stored_fetch(placer->table, placer->snapshot, stored);
			batch = weir_layout_decode_all(placer->layout, stored, weir_stored_bytes(stored->data));
			for (int row = 0; row < batch->nrows; row++)
			{
				weir_batch_get_row(batch, row, values, isnull);
				weir_builder_add(builder, values, isnull, weir_batch_weight(batch, row));
				if (batch->updates != NULL && batch->updates[row])
					weir_builder_mark_update(builder);
			}
		}
		if (!stored->bundled)
			CatalogTupleDelete(placer->table, &stored->tid);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	return weir_builder_batch(builder);
}

/* The time that disorder = 'adjust' gives an event, or WEIR_TIME_MIN if there is none yet. */
static int64
adjusted_time(const Verdict *verdict, Oid type)
{
	int64 time = verdict->watermark;

	if (verdict->timing == TIMING_OUTLIER)
		time = Max(time, verdict->newest);

	/* A date is rounded down, and must not land behind the watermark. */
	if (type == DATEOID)
		time = weir_time_add(time, USECS_PER_DAY - 1);
	return time;
}

/* Drops or adjusts the events that are not on time.  Keeps the verdicts of those that stay. */
static Batch *
apply_policy(const Placer *placer, const Batch *batch, Verdict *verdicts)
{
	const StreamOptions *options = placer->layout->options;
	int column = weir_layout_column(placer->layout, options->time);
	int32 *rows = palloc(sizeof(int32) * batch->nrows);
	Datum *times = palloc(sizeof(Datum) * batch->nrows);
	int nrows = 0;
	Batch *result;

	for (int row = 0; row < batch->nrows; row++)
	{
		Verdict verdict = verdicts[row];

		times[nrows] = batch->columns[column].values[row];
		if (verdict.timing != TIMING_ON_TIME)
		{
			int64 time = adjusted_time(&verdict, options->time_type);

			if (options->disorder != DISORDER_ADJUST || time == WEIR_TIME_MIN)
			{
				weir_reject(options->relid,
							verdict.timing == TIMING_LATE ? REJECT_LATE : REJECT_OUTLIER,
							weir_tracker_explain(placer->tracker, &verdict),
							weir_batch_describe(batch, row));
				continue;
			}
			times[nrows] = weir_time_to_datum(time, options->time_type);
			verdict.time = weir_time_from_datum(times[nrows], options->time_type);
		}
		verdicts[nrows] = verdict;
		rows[nrows++] = row;
	}
	result = weir_batch_gather(batch, rows, nrows);
	result->columns[column] = (Column){.values = times};
	return result;
}

/* One column of StoredBatch.marks, without values if no event is behind that watermark. */
static Column
mark_column(const Verdict *verdicts, int nrows, bool of_timeline)
{
	Datum *values = palloc(sizeof(Datum) * nrows);
	bool *isnull = palloc(nrows);
	bool any = false;

	for (int row = 0; row < nrows; row++)
	{
		int64 watermark = of_timeline ? verdicts[row].watermark : verdicts[row].stream_watermark;

		isnull[row] = verdicts[row].time >= watermark;
		values[row] = isnull[row] ? (Datum) 0 : Int64GetDatum(watermark);
		any |= !isnull[row];
	}
	return any ? (Column){.values = values, .isnull = isnull} : (Column){0};
}

static struct varlena *
encode_marks(const Placer *placer, const Verdict *verdicts, int nrows)
{
	Column late = mark_column(verdicts, nrows, false);
	Column own = placer->tracker->timelines ? mark_column(verdicts, nrows, true) : (Column){0};
	Batch *marks;

	if (late.values == NULL && own.values == NULL)
		return NULL;
	marks = weir_batch_create(weir_stored_marks_desc(), nrows);
	marks->columns[0] = late.values ? late : weir_column_of_nulls();
	marks->columns[1] = own.values ? own : weir_column_of_nulls();
	return weir_batch_encode(marks);
}

/* Judges the events one by one.  whole is the entry's rows, if they are at hand. */
static void
judge_entry(const Placer *placer, StoredBatch *entry, const Batch *whole)
{
	const LogLayout *layout = placer->layout;
	LogInfo *log = placer->log;
	int64 disordered_before = log->late + log->outliers;
	Slice data = weir_stored_bytes(whole ? NULL : entry->data);
	Verdict *verdicts = weir_tracker_judge(
		placer->tracker, whole ? whole : weir_layout_decode_times(layout, entry, data));

	for (int row = 0; row < entry->nrows; row++)
	{
		log->late += verdicts[row].timing == TIMING_LATE;
		log->outliers += verdicts[row].timing == TIMING_OUTLIER;
	}
	if (log->late + log->outliers > disordered_before && layout->options->disorder != DISORDER_KEEP)
	{
		if (whole == NULL)
			whole = weir_layout_decode_all(layout, entry, data);
		weir_layout_encode(layout, apply_policy(placer, whole, verdicts), entry);
	}
	entry->marks = encode_marks(placer, verdicts, entry->nrows);
}

static void
track_time(const Placer *placer, StoredBatch *entry, const Batch *whole)
{
	Tracker *tracker = placer->tracker;

	if (entry->nrows > 0 && !weir_tracker_skim(tracker, &entry->times))
		judge_entry(placer, entry, whole);
	weir_tracker_promise(tracker, entry);
	if (tracker->timelines != NULL)
		entry->moves = weir_timelines_moves(tracker->timelines);
	placer->log->position = placer->log->events + entry->nrows + 1;
}

static void
append_entry(LogInfo *log, Relation table, StoredBatch *entry)
{
	Assert(log->first_entry <= log->last_entry + 1 && entry->nrows >= 0);
	entry->queue = log->id;
	entry->number = ++log->last_entry;
	entry->times = weir_stored_empty(log->id).times;
	entry->watermark = log->watermark;
	entry->position = log->position;
	entry->all_timelines = log->all_timelines;
	entry->newest = log->newest;
	entry->arrival = log->arrival;
	entry->events_before = log->events;
	entry->bytes_before = log->bytes;
	log->events += entry->nrows;
	log->bytes += entry->bytes;
	weir_stored_save(table, entry);
}

/*
 * A feed's times are whatever its writer has promised.  In a table's log, that of weir.advance()
 * is only in its own entry, since views that come later have watermarks of their own.
 */
void
weir_place_in_feed(LogInfo *log, Relation table, StoredBatch *entry)
{
	TimestampTz now = weir_clock_now();

	if (log->reader == WEIR_MANY_READERS)
		log->watermark = WEIR_TIME_MIN;
	log->all_timelines = log->watermark = Max(log->watermark, entry->watermark);
	log->position = Max(log->position, entry->position);
	log->active = log->arrival = Max(log->arrival, now);
	append_entry(log, table, entry);
}

static void
place_run(const Placer *placer, List *batches, int first, int count)
{
	StoredBatch entry = *(StoredBatch *) list_nth(batches, first + count - 1);
	Batch *whole = NULL;

	if (count > 1)
	{
		whole = merge_run(placer, batches, first, count);
		weir_layout_encode(placer->layout, whole, &entry);
	}
	else
		weir_stored_fetch(placer->table, placer->snapshot, &entry);
	if (count > 1 || entry.bundled)
		ItemPointerSetInvalid(&entry.tid);
	if (entry.nrows < 0 || entry.nrows > WEIR_BATCH_ROWS)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("a stored batch claims to have " INT64_FORMAT " rows", entry.nrows));

	entry.cuts = placer->cuts;
	if (placer->tracker == NULL)
	{
		weir_place_in_feed(placer->log, placer->table, &entry);
		return;
	}
	track_time(placer, &entry, whole);
	append_entry(placer->log, placer->table, &entry);
}

bool
weir_place_batches(LogInfo *log, List *batches, CutRange cuts, Snapshot snapshot,
				   TimestampTz deadline)
{
	Placer placer = {log,	   weir_layout_of_log(log->id),
					 NULL,	   weir_table_open("batches", RowExclusiveLock),
					 snapshot, cuts};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir entry", ALLOCSET_DEFAULT_SIZES);
	int placed = 0;

	Assert(batches != NIL);
	Assert(WEIR_FIRST_CUT <= cuts.first && cuts.first <= cuts.last);
	if (placer.layout->options != NULL)
		placer.tracker = weir_tracker_begin(placer.layout, log, false);
	batches = order_around_starts(&placer, batches);
	do
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		int count = count_run(batches, placed);

		CHECK_FOR_INTERRUPTS();
		place_run(&placer, batches, placed, count);
		while (count-- > 0)
			((StoredBatch *) list_nth(batches, placed++))->done = true;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	} while (placed < list_length(batches) && GetCurrentTimestamp() < deadline);

	if (placer.tracker != NULL && placer.tracker->timelines != NULL)
		weir_timelines_save(placer.tracker->timelines);
	weir_log_save(log);
	MemoryContextDelete(scratch);
	table_close(placer.table, NoLock);
	return placed == list_length(batches);
}
