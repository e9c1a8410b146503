/*
 * revive.c
 *		Saves a rejected event, and makes a batch of saved ones again.
 *
 * The JSON in weir.rejects is for people: it lacks columns that the view's owner
 * may not read, and does not give every value back.  So the event is also kept
 * as a stored batch of one row, with the arrival and the position that it had.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "batch/codec.h"
#include "log/revive.h"
#include "log/timelines.h"
#include "shared/shared.h"

typedef struct RevivedOrigin
{
	BatchOrigin origin;
	const StoredReject *rejects;
} RevivedOrigin;

/* How many columns the log had, and then the batch. */
Slice
weir_event_save(const Batch *whole, int row)
{
	Batch *one = weir_batch_range(whole, row, 1);
	StringInfoData saved;
	bytea *encoded;

	one->weights = NULL;
	encoded = weir_batch_encode(one);
	initStringInfo(&saved);
	pq_sendint16(&saved, whole->desc->natts);
	appendBinaryStringInfo(&saved, VARDATA(encoded), VARSIZE(encoded) - VARHDRSZ);
	return WEIR_SLICE_OF(&saved);
}

static Jsonb *
describe_revived(const BatchOrigin *origin, int event)
{
	return ((const RevivedOrigin *) origin)->rejects[event].event;
}

static Slice
save_revived(const BatchOrigin *origin, int event)
{
	return ((const RevivedOrigin *) origin)->rejects[event].kit.payload;
}

static Batch *
decode_events(const LogLayout *layout, const StoredReject *rejects, int count)
{
	BatchBuilder *builder = weir_builder_create(layout->desc);
	Datum *values = palloc(layout->desc->natts * sizeof(Datum));
	bool *isnull = palloc(layout->desc->natts * sizeof(bool));
	LogLayout as_saved = *layout;
	StreamOptions options;

	/* Columns that were added since get their defaults, and none is filled anew. */
	if (layout->options != NULL)
	{
		options = *layout->options;
		options.arrival = options.position = InvalidAttrNumber;
		as_saved.options = &options;
	}
	for (int i = 0; i < count; i++)
	{
		StringInfoData saved = {unconstify(char *, rejects[i].kit.payload.data),
								rejects[i].kit.payload.len};
		StoredBatch stored = {.nrows = 1, .width = pq_getmsgint(&saved, sizeof(int16))};
		Slice data = WEIR_SLICE(saved.data + saved.cursor, saved.len - saved.cursor);

		weir_batch_get_row(weir_layout_decode_all(&as_saved, &stored, data), 0, values, isnull);
		weir_builder_add(builder, values, isnull, 1);
	}
	return weir_builder_batch(builder);
}

/* The reader's timelines are at most as far as the log's, so no event counts that should not. */
static const int64 *
timeline_marks(const LogLayout *layout, const Batch *whole)
{
	LogInfo *log = weir_log_read(layout->log);
	Timeline **timelines =
		weir_timelines_find(weir_timelines_create(layout, log, weir_clock_now()), whole);
	int64 *marks = palloc(whole->nrows * sizeof(int64));

	for (int row = 0; row < whole->nrows; row++)
		marks[row] = Max(timelines[row]->watermark, log->all_timelines);
	return marks;
}

Batch *
weir_events_revive(int64 log, TupleDesc desc, const AttrNumber *columns,
				   const StoredReject *rejects, int count, int64 watermark)
{
	const LogLayout *layout = weir_layout_of_log(log);
	Batch *whole = decode_events(layout, rejects, count);
	Batch *batch = weir_batch_create(desc, count);
	RevivedOrigin *origin = palloc(sizeof(RevivedOrigin));
	int64 *marks = palloc(count * sizeof(int64));

	Assert(count <= WEIR_BATCH_ROWS);
	for (int i = 0; i < desc->natts; i++)
	{
		int column = weir_layout_column(layout, columns[i]);

		batch->columns[i] = column < 0 ? weir_column_of_nulls() : whole->columns[column];
	}
	for (int row = 0; row < count; row++)
		marks[row] = watermark;
	*origin = (RevivedOrigin){{.late_at = marks,
							   .timeline_late_at = marks,
							   .describe = describe_revived,
							   .log = log,
							   .save = save_revived},
							  rejects};
	if (layout->options != NULL && layout->options->timeline != InvalidAttrNumber &&
		weir_stream_has_event_time(layout->options))
		origin->origin.timeline_late_at = timeline_marks(layout, whole);
	batch->origin = &origin->origin;
	return batch;
}
