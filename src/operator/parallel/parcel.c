/*
 * parcel.c
 *		A batch that waits for a deal, on its way to the file and back.
 *
 * All that an operator reads of a batch's origin is which events are late.  So a
 * share gets an origin with those marks alone, in which each row is its own event.
 */
#include "postgres.h"

#include "batch/flat.h"
#include "operator/parallel/deal.h"
#include "operator/timers.h"

static void
put_marks(StringInfo body, const Batch *batch, const int64 *by_event)
{
	int64 *by_row = by_event ? palloc(batch->nrows * sizeof(int64)) : NULL;

	for (int row = 0; by_event != NULL && row < batch->nrows; row++)
		by_row[row] = by_event[weir_batch_event(batch, row)];
	weir_flat_put(body, by_row, batch->nrows * sizeof(int64));
}

/* Returns its bytes. */
int
weir_parcel_write(BufFile *file, int32 first, int input, const Batch *batch, const uint8 *buckets)
{
	const BatchOrigin *origin = batch->origin;
	StringInfo body = makeStringInfo();

	weir_flat_put(body, buckets, batch->nrows);
	put_marks(body, batch, origin ? origin->late_at : NULL);
	put_marks(body, batch, origin ? origin->timeline_late_at : NULL);
	weir_flat_put_batch(body, batch);
	weir_deal_write(file, (DealRecord){RECORD_PARCEL, first, batch->nrows, input, origin != NULL},
					body);
	return body->len;
}

TupleDesc
weir_parcel_desc(const WeirOp *op, const Deal *deal, int input)
{
	return deal->timers >= 0 ? weir_due_desc() : op->node->inputs[input]->desc;
}

/* Where rows may go anywhere, each share has a stretch of them.  This is a row of the parcel. */
static int
stretch_start(const Deal *deal, int share, const DealRecord *record)
{
	int64 row = (int64) deal->nrows * share / deal->nshares - record->parcel;

	return (int) Min(Max(row, 0), record->nrows);
}

Batch *
weir_parcel_read_share(BufFile *file, const DealRecord *record, TupleDesc desc, const Deal *deal,
					   int share)
{
	bool keyed = weir_deal_is_keyed(deal);
	int from = keyed ? 0 : stretch_start(deal, share, record);
	int upto = keyed ? record->nrows : stretch_start(deal, share + 1, record);
	StringInfoData body;
	const uint8 *buckets;
	BatchOrigin *origin;
	int32 *rows;
	int count = 0;
	Batch *batch;

	if (from == upto)
	{
		weir_deal_skip(file, record);
		return NULL;
	}
	body = weir_deal_body(file, record);
	buckets = weir_flat_take(&body);
	origin = palloc0(sizeof(BatchOrigin));
	origin->late_at = weir_flat_take(&body);
	origin->timeline_late_at = weir_flat_take(&body);

	rows = palloc((upto - from) * sizeof(int32));
	for (int row = from; row < upto; row++)
	{
		rows[count] = row;
		count += !keyed || deal->share_of[buckets[row]] == share;
	}
	if (count == 0)
		return NULL;
	batch = weir_flat_take_batch(&body, desc, count < record->nrows ? rows : NULL, count);
	batch->origin = record->traced ? origin : NULL;
	batch->events = rows;
	return batch;
}

Batch *
weir_parcel_read(BufFile *file, const DealRecord *record, TupleDesc desc, const Parcel *parcel)
{
	StringInfoData body = weir_deal_body(file, record);
	Batch *batch;

	/* The buckets, and both kinds of marks. */
	for (int i = 0; i < 3; i++)
		(void) weir_flat_take(&body);
	batch = weir_flat_take_batch(&body, desc, NULL, record->nrows);
	batch->origin = parcel->origin;
	batch->events = parcel->events;
	return batch;
}

/* Timers are dealt from within the operator's drain, so that must not be called again. */
void
weir_parcel_feed(WeirOp *op, const Deal *deal, int input, const Batch *batch)
{
	if (deal->timers < 0)
		weir_stage_call(op->pipeline, op->node->id, NULL, input, batch);
	else
	{
		weir_due_fire(op, deal->timers, batch);
		weir_stage_flush(op->pipeline, op->node->id);
	}
}

void
weir_parcel_resume(Pipeline *pipeline, const Parcel *parcel)
{
	weir_retrace_resume(pipeline->retrace, parcel ? parcel->mark : NULL);
	pipeline->held_watermarks = parcel ? parcel->watermarks : NULL;
}
