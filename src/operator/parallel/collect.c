/*
 * collect.c
 *		Does for the leader what the shares of a deal have written down.
 *
 * Parcel by parcel, the shares' rows are merged by their causes and passed on, and
 * their rejects recorded.  If rows 0 and 2 of a join's batch went to one share and
 * row 1 to another, the pairs of row 1 come between those of 0 and 2 again.  Each
 * share's own rows keep their order, so a withdrawal still follows its row.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/flat.h"
#include "operator/parallel/deal.h"
#include "operator/timers.h"
#include "state/overlay.h"

/* A place in one share's file. */
typedef struct ShareCursor
{
	BufFile *file;
	DealRecord next; /* whose body is yet to be read */

	/* The rows that are being merged. */
	MemoryContext context;
	Batch *batch;
	const int32 *causes;
	bool traced;
	int row;
} ShareCursor;

typedef struct Collection
{
	Pipeline *pipeline;
	WeirOp *op;
	const Deal *deal;
	ShareCursor *cursors;
	MemoryContext scratch;
	WeirOp *last; /* whose rows the shares have */

	const Parcel *parcel; /* NULL for what came of draining */
	int32 parcel_number;

	/* The parcels are read again only as far as a reject needs one. */
	BufFile *parcels;
	MemoryContext reread_context;
	const Parcel *reread_parcel;
	const Batch *reread;
} Collection;

/* Rows of one cursor that come next to each other. */
typedef struct Stretch
{
	const ShareCursor *cursor;
	int first;
	int count;
} Stretch;

/* For a rejected row that a share has described. */
typedef struct Description
{
	BatchOrigin origin;
	Jsonb *what;
} Description;

static StringInfoData
take_body(ShareCursor *cursor)
{
	StringInfoData body = weir_deal_body(cursor->file, &cursor->next);

	CHECK_FOR_INTERRUPTS();
	if (cursor->next.kind != RECORD_COUNTS)
		cursor->next = weir_deal_next(cursor->file);
	return body;
}

static const Batch *
reread_parcel(Collection *self)
{
	MemoryContext caller;
	DealRecord record;

	if (self->reread_parcel == self->parcel)
		return self->reread;
	while ((record = weir_deal_next(self->parcels)).parcel != self->parcel_number)
		weir_deal_skip(self->parcels, &record);
	MemoryContextReset(self->reread_context);
	caller = MemoryContextSwitchTo(self->reread_context);
	self->reread_parcel = self->parcel;
	self->reread = weir_parcel_read(
		self->parcels, &record, weir_parcel_desc(self->op, self->deal, record.input), self->parcel);
	MemoryContextSwitchTo(caller);
	return self->reread;
}

static Jsonb *
describe(const BatchOrigin *origin, int event)
{
	return ((const Description *) origin)->what;
}

static void
reject(Collection *self, StringInfo body)
{
	const SentRejection *sent = weir_flat_take(body);
	WeirOp *op = self->pipeline->stages[sent->node].op;
	Description description = {.origin.describe = describe, .what = weir_flat_take(body)};
	Batch described = {.nrows = 1, .weights = &sent->weight, .origin = &description.origin};
	const Batch *batch = sent->row >= 0 ? reread_parcel(self) : &described;
	ErrorData error = {.elevel = ERROR, .output_to_server = true, .sqlerrcode = sent->sqlerrcode};

	error.message = weir_flat_take(body);
	error.detail = weir_flat_take(body);
	error.hint = weir_flat_take(body);
	error.filename = weir_flat_take(body);
	error.funcname = weir_flat_take(body);
	switch (sent->kind)
	{
		case REJECTION_ROW:
			weir_reject_row(op, batch, Max(sent->row, 0), &error);
			break;
		case REJECTION_WITHDRAW:
			weir_reject_withdraw(op, batch, Max(sent->row, 0));
			break;
		case REJECTION_LATE:
			weir_reject_late(op, batch, Max(sent->row, 0));
			break;
		case REJECTION_FAILED:
			weir_reject_failed(op, description.what, &error);
			break;
		case REJECTION_NOTE:
			weir_reject_note(op, sent->reason, error.message, description.what);
			break;
	}
}

static inline bool
has_rows(const ShareCursor *cursor)
{
	return cursor->batch != NULL && cursor->row < cursor->batch->nrows;
}

/* Whether the cursor's file has more that came of the present parcel. */
static inline bool
goes_on(const Collection *self, const ShareCursor *cursor)
{
	return cursor->next.kind <= RECORD_REJECTION && cursor->next.parcel == self->parcel_number;
}

static void
refill(Collection *self, ShareCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);

	while (!has_rows(cursor) && goes_on(self, cursor))
	{
		DealRecord record = cursor->next;
		StringInfoData body;

		MemoryContextReset(cursor->context);
		cursor->batch = NULL;
		body = take_body(cursor);
		if (record.kind == RECORD_REJECTION)
		{
			reject(self, &body);
			continue;
		}
		cursor->causes = weir_flat_take(&body);
		cursor->batch = weir_flat_take_batch(&body, self->last->node->desc, NULL, record.nrows);
		cursor->traced = record.traced;
		cursor->row = 0;
	}
	MemoryContextSwitchTo(caller);
}

/* The rows that come next, at most so many.  Of equal causes, those of the first share. */
static Stretch
next_stretch(const Collection *self, int most)
{
	const ShareCursor *best = NULL;
	int64 rival = PG_INT64_MAX; /* the stretch ends before this cause */
	Stretch stretch = {0};

	for (const ShareCursor *cursor = self->cursors; cursor < self->cursors + self->deal->nshares;
		 cursor++)
	{
		if (!has_rows(cursor))
			continue;
		if (best != NULL && cursor->causes[cursor->row] >= best->causes[best->row])
			rival = Min(rival, (int64) cursor->causes[cursor->row] + 1);
		else
		{
			rival = best ? best->causes[best->row] : rival;
			best = cursor;
		}
	}
	if (best == NULL)
		return stretch;
	stretch = (Stretch){best, best->row, 1};
	most = Min(most, best->batch->nrows - best->row);
	while (stretch.count < most && best->causes[best->row + stretch.count] < rival)
		stretch.count++;
	return stretch;
}

static Column
join_column(const Stretch *stretches, int nstretches, int index, int nrows)
{
	Datum *values = palloc(nrows * sizeof(Datum));
	bool *isnull = NULL;
	int at = 0;

	for (const Stretch *stretch = stretches; stretch < stretches + nstretches; stretch++)
	{
		const Column *column = &stretch->cursor->batch->columns[index];

		if (column->isnull != NULL && isnull == NULL)
			isnull = palloc0(nrows * sizeof(bool));
		for (int row = stretch->first; row < stretch->first + stretch->count; row++, at++)
		{
			values[at] = column->values[row];
			if (column->isnull != NULL)
				isnull[at] = column->isnull[row];
		}
	}
	return (Column){.values = values, .isnull = isnull};
}

static bool
is_all_null(const Collection *self, int index)
{
	const Datum *nulls = weir_column_of_nulls().values;

	for (int i = 0; i < self->deal->nshares; i++)
		if (self->cursors[i].batch && self->cursors[i].batch->columns[index].values != nulls)
			return false;
	return true;
}

static Batch *
join_stretches(const Collection *self, const Stretch *stretches, int nstretches, int nrows)
{
	Batch *batch = weir_batch_create(self->last->node->desc, nrows);
	int8 *weights = NULL;
	int at = 0;

	for (int i = 0; i < batch->desc->natts; i++)
		batch->columns[i] = is_all_null(self, i) ? weir_column_of_nulls()
												 : join_column(stretches, nstretches, i, nrows);
	for (int i = 0; i < nstretches; at += stretches[i++].count)
	{
		const int8 *own = stretches[i].cursor->batch->weights;

		if (own != NULL && weights == NULL)
			weights = memset(palloc(nrows), 1, nrows);
		if (own != NULL)
			memcpy(weights + at, own + stretches[i].first, stretches[i].count);
	}
	batch->weights = weights;
	return batch;
}

static void
trace(const Parcel *parcel, const Stretch *stretches, int nstretches, Batch *batch)
{
	int32 *events = palloc(batch->nrows * sizeof(int32));
	int at = 0;

	for (const Stretch *stretch = stretches; stretch < stretches + nstretches; stretch++)
	{
		for (int i = 0; i < stretch->count; i++)
		{
			int row = stretch->cursor->causes[stretch->first + i];

			events[at++] = parcel->events ? parcel->events[row] : row;
		}
	}
	batch->origin = parcel->origin;
	batch->events = events;
}

/* Merges rows until a batch is full, or a cursor must read on.  NULL if there are none. */
static Batch *
merge_rows(Collection *self)
{
	Stretch *stretches = palloc(WEIR_BATCH_ROWS * sizeof(Stretch));
	int nstretches = 0;
	int nrows = 0;
	Batch *batch;

	while (nrows < WEIR_BATCH_ROWS)
	{
		Stretch stretch = next_stretch(self, WEIR_BATCH_ROWS - nrows);
		ShareCursor *cursor = unconstify(ShareCursor *, stretch.cursor);

		if (cursor == NULL || (nstretches > 0 && cursor->traced != stretches[0].cursor->traced))
			break;
		stretches[nstretches++] = stretch;
		nrows += stretch.count;
		cursor->row += stretch.count;
		if (!has_rows(cursor) && goes_on(self, cursor))
			break;
	}
	if (nstretches == 0)
		return NULL;
	batch = nstretches == 1
				? weir_batch_range(stretches[0].cursor->batch, stretches[0].first, nrows)
				: join_stretches(self, stretches, nstretches, nrows);
	if (self->parcel != NULL && stretches[0].cursor->traced)
		trace(self->parcel, stretches, nstretches, batch);
	return batch;
}

static void
collect_parcel(Collection *self, const Parcel *parcel)
{
	Batch *batch;

	self->parcel = parcel;
	self->parcel_number = parcel ? parcel->first : WEIR_NO_PARCEL;
	weir_parcel_resume(self->pipeline, parcel);
	for (;;)
	{
		MemoryContextReset(self->scratch);
		for (int i = 0; i < self->deal->nshares; i++)
			refill(self, &self->cursors[i]);
		if ((batch = merge_rows(self)) == NULL)
			break;
		for (int done = 0, count; done < batch->nrows; done += count)
		{
			count = weir_batch_fitting_rows(batch, done);
			weir_emit_batch(self->last, weir_batch_range(batch, done, count));
		}
	}
}

static void
add_timers(WeirOp *op, StringInfo body)
{
	while (body->cursor < body->len)
	{
		SentTimer sent;
		Slice timeline;

		pq_copymsgbytes(body, (char *) &sent, sizeof(sent));
		timeline = WEIR_SLICE(pq_getmsgbytes(body, sent.timeline_len), sent.timeline_len);
		weir_timers_add(list_nth(op->timers, sent.timers), timeline, sent.value,
						WEIR_SLICE(pq_getmsgbytes(body, sent.payload_len), sent.payload_len),
						sent.change);
	}
}

static void
collect_rest(Collection *self, DealRecordKind kind)
{
	for (ShareCursor *cursor = self->cursors; cursor < self->cursors + self->deal->nshares;
		 cursor++)
	{
		while (cursor->next.kind == kind)
		{
			StringInfoData body = take_body(cursor);

			if (kind == RECORD_STATE)
				weir_overlay_apply(self->op->store, &body);
			else
				add_timers(self->op, &body);
			MemoryContextReset(self->scratch);
		}
	}
}

static void
end_share(Collection *self, ShareCursor *cursor, OperatorCounts *sums)
{
	const OperatorCounts *counts;

	if (cursor->next.kind != RECORD_COUNTS)
		elog(ERROR, "a share has a record of kind %d out of place", cursor->next.kind);
	counts = (const OperatorCounts *) take_body(cursor).data;
	for (int place = 0; place <= self->deal->nfollowers; place++)
		weir_counts_add(&sums[place], &counts[place]);
	BufFileClose(cursor->file);
}

static MemoryContext
child_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "weir collected rows",
								 ALLOCSET_DEFAULT_SIZES);
}

OperatorCounts *
weir_deal_collect(Pipeline *pipeline, const Deal *deal, List *parcels)
{
	Collection self = {pipeline, pipeline->stages[deal->node].op, deal,
					   palloc0(deal->nshares * sizeof(ShareCursor)), child_context()};
	OperatorCounts *sums = palloc0((deal->nfollowers + 1) * sizeof(OperatorCounts));
	MemoryContext caller;
	ListCell *cell;

	self.last = weir_deal_operator(pipeline, deal, deal->nfollowers);
	self.parcels = weir_deal_open(deal, WEIR_PARCELS);
	self.reread_context = child_context();
	for (int i = 0; i < deal->nshares; i++)
	{
		self.cursors[i].file = weir_deal_open(deal, i);
		self.cursors[i].next = weir_deal_next(self.cursors[i].file);
		self.cursors[i].context = child_context();
	}

	caller = MemoryContextSwitchTo(self.scratch);
	foreach(cell, parcels)
		collect_parcel(&self, lfirst(cell));
	collect_parcel(&self, NULL);
	collect_rest(&self, RECORD_STATE);
	collect_rest(&self, RECORD_TIMERS);
	for (int i = 0; i < deal->nshares; i++)
		end_share(&self, &self.cursors[i], sums);
	MemoryContextSwitchTo(caller);
	BufFileClose(self.parcels);
	return sums;
}

void
weir_deal_do_alone(Pipeline *pipeline, const Deal *deal, List *parcels)
{
	WeirOp *op = pipeline->stages[deal->node].op;
	BufFile *file = weir_deal_open(deal, WEIR_PARCELS);
	MemoryContext scratch = child_context();
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	foreach(cell, parcels)
	{
		DealRecord record = weir_deal_next(file);
		TupleDesc desc = weir_parcel_desc(op, deal, record.input);

		CHECK_FOR_INTERRUPTS();
		weir_parcel_resume(pipeline, lfirst(cell));
		weir_parcel_feed(op, deal, record.input,
						 weir_parcel_read(file, &record, desc, lfirst(cell)));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	BufFileClose(file);
}
