/*
 * table_watermark.c
 *		The rules of event time for a followed table.
 *
 * A table's log has no watermark, since its views may go by different columns.  So each
 * view does as it reads what the sequencer does for a stream.  Only the rows before a row
 * and the arrival of entries count, so where steps end makes no difference.
 *
 * The operators judge a marked row as they do a late event, but only note what they turn
 * away.  What comes of that depends on the statement.  With the days up to Monday closed:
 *
 *		INSERT on Monday			rejected
 *		DELETE on Monday			nothing: Monday goes on counting the row, which is "gone"
 *		UPDATE on Monday			rejected, once
 *		UPDATE Monday to Tuesday	rejected, and gone from Monday; Tuesday counts it too
 *		UPDATE Tuesday to Monday	rejected; it leaves Tuesday
 *
 * So a window that takes changes always equals the table, and any other never changes.
 * No row need be remembered for having been rejected: the watermark does not go back, so
 * its deletion is turned away as well.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/rejects.h"
#include "log/layout.h"
#include "log/table_watermark.h"
#include "shared/shared.h"

/* The origin of a batch that has late rows. */
typedef struct MarkedOrigin
{
	BatchOrigin origin;
	const Batch *read; /* the batch without marks */
} MarkedOrigin;

/* A row without a time is never late, like one at infinity. */
static inline int64
time_of(const TableTimeOptions *options, const Batch *batch, int row)
{
	const Column *column = &batch->columns[options->column];

	return weir_column_isnull(column, row)
			   ? WEIR_TIME_MAX
			   : weir_time_from_datum(column->values[row], options->type);
}

static void
catch_up(TableTime *state, const TableTimeOptions *options)
{
	state->watermark = Max(state->watermark, weir_time_add(state->newest, -options->lateness));
}

void
weir_table_time_begin(TableTime *state, const TableTimeOptions *options, TimestampTz now)
{
	catch_up(state, options);
	if (options->idle_us != WEIR_OFF)
		state->idle_from = Min(state->idle_from, weir_time_add(now, options->idle_us));
	else
	{
		state->idle_from = DT_NOEND;
		state->is_idle = false;
	}
}

static void
apply_clock(TableTime *state, TimestampTz now)
{
	if (now < state->idle_from)
		return;
	state->watermark = weir_time_add(state->watermark, now - state->idle_from);
	state->idle_from = now;
	state->is_idle = true;
}

/* Whether a time is too far ahead to move the watermark. */
static inline bool
is_outlier(const TableTime *state, const TableTimeOptions *options, int64 time, TimestampTz now)
{
	int64 base = weir_time_is_integer(options->type) ? Max(state->newest, state->watermark) : now;

	return time == WEIR_TIME_MAX || (options->max_ahead != WEIR_OFF && base != WEIR_TIME_MIN &&
									 time > weir_time_add(base, options->max_ahead));
}

/* Returns the marks of the rows by their events, or NULL if none is behind the watermark. */
static int64 *
take_rows(TableTime *state, const TableTimeOptions *options, const Batch *batch,
		  TimestampTz arrival)
{
	int nevents = weir_batch_event(batch, batch->nrows - 1) + 1;
	int64 *marks = NULL;
	bool added = false;

	for (int row = 0; row < batch->nrows; row++)
	{
		int64 time = time_of(options, batch, row);
		bool adds = weir_batch_weight(batch, row) > 0;

		added |= adds;
		if (time < state->watermark)
		{
			if (marks == NULL)
			{
				marks = palloc(nevents * sizeof(int64));
				for (int event = 0; event < nevents; event++)
					marks[event] = WEIR_TIME_MIN;
			}
			Assert(weir_batch_event(batch, row) < nevents);
			marks[weir_batch_event(batch, row)] = state->watermark;
		}
		else if (adds && time > state->newest && !is_outlier(state, options, time, arrival))
		{
			state->newest = time;
			catch_up(state, options);
		}
	}
	if (added && options->idle_us != WEIR_OFF)
	{
		state->idle_from = weir_time_add(arrival, options->idle_us);
		state->is_idle = false;
	}
	return marks;
}

static Jsonb *
describe_change(const BatchOrigin *origin, int event)
{
	const Batch *read = ((const MarkedOrigin *) origin)->read;

	return read->origin ? read->origin->describe(read->origin, event)
						: weir_batch_describe(read, event);
}

static Slice
save_change(const BatchOrigin *origin, int event)
{
	const BatchOrigin *inner = ((const MarkedOrigin *) origin)->read->origin;

	return inner->save(inner, event);
}

static const Batch *
mark_batch(const Batch *read, const int64 *marks)
{
	MarkedOrigin *marked = palloc0(sizeof(MarkedOrigin));
	BatchOrigin *origin = &marked->origin;
	Batch *batch = palloc(sizeof(Batch));

	if (read->origin != NULL)
		*origin = *read->origin;
	origin->late_at = origin->timeline_late_at = marks;
	origin->describe = describe_change;
	origin->save = origin->save ? save_change : NULL;
	origin->missed = palloc0((weir_batch_event(read, read->nrows - 1) + 1) * sizeof(bool));
	marked->read = read;
	*batch = *read;
	batch->origin = origin;
	return batch;
}

void
weir_table_time_judge(TableTime *state, const TableTimeOptions *options, LogEntry *entry)
{
	const int64 *marks = NULL;

	Assert(options->column >= 0);
	apply_clock(state, entry->arrival);
	if (entry->batch != NULL && entry->batch->nrows > 0)
		marks = take_rows(state, options, entry->batch, entry->arrival);
	if (marks != NULL)
		entry->batch = mark_batch(entry->batch, marks);
	state->watermark = Max(state->watermark, entry->progress.time); /* by weir.advance() */
	entry->progress.time = entry->progress.all_timelines = state->watermark;
}

/* Whether a row is the old one of an UPDATE, and the batch has the new one too. */
static bool
begins_update(const Batch *batch, int row)
{
	const bool *updates = batch->origin != NULL ? batch->origin->updates : batch->updates;
	int event = weir_batch_event(batch, row);

	return updates != NULL && updates[event] && row + 1 < batch->nrows &&
		   weir_batch_event(batch, row + 1) == event + 1;
}

/* Whether the table has one row fewer at that row's time.  A new row there takes its place. */
static bool
leaves_its_time(const TableTimeOptions *options, const Batch *batch, int row)
{
	return weir_batch_weight(batch, row) < 0 &&
		   !(begins_update(batch, row) &&
			 time_of(options, batch, row + 1) == time_of(options, batch, row));
}

int
weir_table_time_reject(Oid view, const Batch *batch, const bool *missed)
{
	int rejected = 0;

	for (int row = 0; row < batch->nrows; row++)
	{
		bool is_missed = missed[weir_batch_event(batch, row)];
		bool is_update = begins_update(batch, row);

		if (is_update)
		{
			row++;
			is_missed |= missed[weir_batch_event(batch, row)];
		}
		if (!is_missed || weir_batch_weight(batch, row) < 0)
			continue;
		weir_reject(view, REJECT_LATE,
					is_update ? "row was updated after the watermark had settled its results"
							  : "row came after the watermark had settled its results",
					weir_batch_describe(batch, row));
		rejected++;
	}
	return rejected;
}

int
weir_table_time_account(TableTime *state, const TableTimeOptions *options, Oid view,
						const Batch *batch)
{
	const bool *missed = batch->origin ? batch->origin->missed : NULL;

	if (missed == NULL)
		return 0;
	for (int row = 0; row < batch->nrows; row++)
		if (missed[weir_batch_event(batch, row)] && leaves_its_time(options, batch, row))
			state->gone = Max(state->gone, time_of(options, batch, row));
	return weir_table_time_reject(view, batch, missed);
}

void
weir_table_time_loaded(TableTime *state)
{
	state->watermark = Max(state->watermark, state->resume);
	state->resume = state->frozen = WEIR_TIME_MIN;
}

/*
 * The clock alone would keep a table whose last row is a month old a month behind the stream
 * that has taken over from it, and every window of their union open for as long.
 */
void
weir_table_time_borrow(TableTime *state, const TableTimeOptions *options, int64 watermark,
					   TimestampTz now)
{
	watermark = weir_time_add(watermark, -options->lateness);
	if (!state->is_idle || watermark <= state->watermark)
		return;
	state->watermark = watermark;
	state->idle_from = Max(state->idle_from, now);
}

TimestampTz
weir_table_time_due(const TableTime *state, int64 time)
{
	int64 distance;

	if (time <= state->watermark)
		return DT_NOEND;
	if (!state->is_idle)
		return state->idle_from;
	if (state->watermark == WEIR_TIME_MIN || pg_sub_s64_overflow(time, state->watermark, &distance))
		return DT_NOEND;
	return weir_time_add(state->idle_from, distance);
}

/* Reading ahead in a table's log, of which only the time is decoded. */
typedef struct ReadAhead
{
	TableTime state;
	TableTimeOptions options;
	FrozenBelow frozen_below;
	const void *arg;

	const LogLayout *layout;
	TupleDesc desc;
	int column; /* the stored one */
	MemoryContext scratch;
} ReadAhead;

static void
foresee_batch(ReadAhead *ahead, const StoredBatch *stored)
{
	MemoryContext caller = MemoryContextSwitchTo(ahead->scratch);

	CHECK_FOR_INTERRUPTS();
	if (stored->nrows > 0)
	{
		const Batch *batch = weir_layout_decode(
			ahead->layout, stored, weir_stored_bytes(stored->data), ahead->desc, &ahead->column);
		int64 frozen = ahead->frozen_below(ahead->arg, ahead->state.watermark);

		for (int row = 0; row < batch->nrows; row++)
		{
			int64 time = time_of(&ahead->options, batch, row);

			if (time < frozen && leaves_its_time(&ahead->options, batch, row))
				ahead->state.gone = Max(ahead->state.gone, time);
		}
		take_rows(&ahead->state, &ahead->options, batch, weir_clock_now());
	}
	ahead->state.watermark = Max(ahead->state.watermark, stored->watermark);
	ahead->state.resume = Max(ahead->state.resume, stored->watermark);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(ahead->scratch);
}

TableTime
weir_table_time_foresee(TableTime state, const TableTimeOptions *options, AttrNumber attnum,
						const LogCursor *cursor, int32 mark, Snapshot snapshot,
						FrozenBelow frozen_below, const void *arg)
{
	ReadAhead ahead = {state, *options, frozen_below, arg, weir_layout_of_log(cursor->log)};
	Relation table = weir_table_open("batches", AccessShareLock);
	bool at_mark = false;
	StoredBatch stored;
	KeyScan scan;
	ListCell *cell;

	ahead.options.column = 0;
	ahead.column = weir_layout_column(ahead.layout, attnum);
	ahead.desc = CreateTemplateTupleDesc(1);
	TupleDescCopyEntry(ahead.desc, 1, ahead.layout->desc, (AttrNumber) (ahead.column + 1));
	ahead.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir foresight", ALLOCSET_DEFAULT_SIZES);

	weir_stored_scan(&scan, table, snapshot, cursor->log, cursor->entry);
	while (!at_mark && weir_stored_next(&scan, &stored))
	{
		foresee_batch(&ahead, &stored);
		at_mark = mark != 0 && stored.start == mark;
	}
	weir_table_end(&scan);
	foreach(cell, at_mark ? NIL : weir_pending_list(snapshot, cursor->log))
	{
		MemoryContext caller = MemoryContextSwitchTo(ahead.scratch);

		stored = *(StoredBatch *) lfirst(cell);
		weir_stored_fetch(table, snapshot, &stored);
		MemoryContextSwitchTo(caller);
		foresee_batch(&ahead, &stored);
	}
	MemoryContextDelete(ahead.scratch);
	table_close(table, AccessShareLock);
	return ahead.state;
}
