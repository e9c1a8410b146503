/*
 * share.c
 *		Runs an operator on one share of a deal, and writes down what it does.
 *
 * The operator is pushed its rows and settles, as in any lap.  But what it stores
 * goes to an overlay, and its rows, rejects and new timers go to the share's file.  No
 * timer fires: all keys' timers are in one list, which is left to the leader.
 *
 * Each emitted row has a cause, the number of the row that it came of, so that the
 * leader can put the rows of all shares into the order that one worker gives.
 */
#include "postgres.h"

#include <time.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/flat.h"
#include "compat.h"
#include "operator/parallel/deal.h"
#include "state/overlay.h"

#define TIMERS_RECORD_BYTES (256 * 1024)

struct Share
{
	WeirOp *op;
	MemoryContext context;
	BufFile *file;
	StringInfoData body;
	List *timers; /* the bodies of RECORD_TIMERS */

	int32 parcel;
	const Batch *pushed;				 /* NULL while it settles */
	int32 built_causes[WEIR_BATCH_ROWS]; /* by row of the operator's builder */
};

static void
write_rows(Share *share, const Batch *batch, const int32 *causes)
{
	DealRecord record = {RECORD_ROWS, share->parcel, batch->nrows, .traced = batch->origin != NULL};

	resetStringInfo(&share->body);
	weir_flat_put(&share->body, causes, batch->nrows * sizeof(int32));
	weir_flat_put_batch(&share->body, batch);
	weir_deal_write(share->file, record, &share->body);
}

void
weir_share_emit(Share *share, const Batch *batch)
{
	int32 *causes = palloc(batch->nrows * sizeof(int32));

	Assert(batch->origin == NULL || (batch->origin == share->pushed->origin && batch->events));
	for (int row = 0; row < batch->nrows; row++)
		causes[row] = batch->events ? weir_cause_of(share->op, batch, row) : share->op->cause;
	write_rows(share, batch, causes);
	pfree(causes);
}

void
weir_share_note_cause(Share *share, int built_row)
{
	share->built_causes[built_row] = share->op->cause;
}

void
weir_share_emit_built(Share *share, const Batch *batch)
{
	write_rows(share, batch, share->built_causes);
}

/* The leader has the parcel too, and with it the whole event. */
static bool
is_of_parcel(const Share *share, const Batch *batch)
{
	return share->pushed != NULL && batch->events != NULL &&
		   (batch->origin != NULL || batch->desc == share->pushed->desc);
}

void
weir_share_reject(Share *share, Rejection rejection)
{
	const ErrorData *error = rejection.error;
	const Jsonb *what = rejection.what;
	SentRejection sent = {rejection.kind, rejection.reason, error ? error->sqlerrcode : 0, -1};
	StringInfo body = &share->body;

	if (rejection.batch != NULL)
	{
		sent.weight = (int8) weir_batch_weight(rejection.batch, rejection.row);
		if (is_of_parcel(share, rejection.batch))
			sent.row = rejection.batch->events[rejection.row];
		else
			what = weir_batch_describe(rejection.batch, rejection.row);
	}
	resetStringInfo(body);
	weir_flat_put(body, &sent, sizeof(sent));
	weir_flat_put(body, what, what ? VARSIZE(what) : 0);
	weir_flat_put_string(body, error ? error->message : rejection.message);
	weir_flat_put_string(body, error ? error->detail : NULL);
	weir_flat_put_string(body, error ? error->hint : NULL);
	weir_flat_put_string(body, error ? error->filename : NULL);
	weir_flat_put_string(body, error ? error->funcname : NULL);
	weir_deal_write(share->file, (DealRecord){RECORD_REJECTION, share->parcel}, body);
}

void
weir_share_add_timer(Share *share, int timers, Slice timeline, int64 value, Slice payload,
					 int change)
{
	SentTimer sent = {value, timers, change, timeline.len, payload.len};
	StringInfo body = share->timers != NIL ? llast(share->timers) : NULL;

	if (body == NULL || body->len >= TIMERS_RECORD_BYTES)
	{
		MemoryContext caller = MemoryContextSwitchTo(share->context);

		share->timers = lappend(share->timers, body = makeStringInfo());
		MemoryContextSwitchTo(caller);
	}
	appendBinaryStringInfoNT(body, (const char *) &sent, sizeof(sent));
	if (timeline.len > 0)
		appendBinaryStringInfoNT(body, timeline.data, timeline.len);
	if (payload.len > 0)
		appendBinaryStringInfoNT(body, payload.data, payload.len);
}

/* Returns the number of the share's rows. */
static int64
feed_parcels(Share *share, const Deal *deal, int number)
{
	WeirOp *op = share->op;
	BufFile *parcels = weir_deal_open(deal, WEIR_PARCELS);
	MemoryContext scratch =
		AllocSetContextCreate(share->context, "weir parcel", ALLOCSET_DEFAULT_SIZES);
	int64 nrows = 0;

	MemoryContextSwitchTo(scratch);
	for (int32 next = 0; next < deal->nrows;)
	{
		DealRecord record = weir_deal_next(parcels);

		CHECK_FOR_INTERRUPTS();
		op->cause = op->first_cause = share->parcel = record.parcel;
		share->pushed = weir_parcel_read_share(
			parcels, &record, weir_parcel_desc(op, deal, record.input), deal, number);
		if (share->pushed != NULL)
		{
			nrows += share->pushed->nrows;
			weir_parcel_feed(op, deal, record.input, share->pushed);
		}
		next += record.nrows;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(share->context);
	BufFileClose(parcels);
	share->pushed = NULL;
	share->parcel = WEIR_NO_PARCEL;
	op->cause = 0;
	return nrows;
}

static void
write_state(void *arg, StringInfo piece)
{
	weir_deal_write(((Share *) arg)->file, (DealRecord){RECORD_STATE}, piece);
}

static int64
cpu_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (int64) now.tv_sec * 1000000000 + now.tv_nsec;
}

static void
run(Share *share, const Deal *deal, int number)
{
	WeirOp *op = share->op;
	SentEnd end = {.cpu_ns = -cpu_time_ns(), .pid = MyProcPid};
	Overlay *overlay = NULL;
	ListCell *cell;

	share->file = weir_deal_create(deal, number);
	initStringInfo(&share->body);
	if (deal->uses_store)
		overlay = weir_overlay_begin(op->store, deal->first_id + number, deal->nshares);
	op->share = share;
	end.nrows = feed_parcels(share, deal, number);
	if (deal->timers < 0)
		weir_call_operator(op, op->methods->settle);
	op->share = NULL;

	/* The leader's operator has yet to settle for good. */
	if (op->pipeline->dealer == NULL)
		MemoryContextReset(op->step_context);

	if (overlay != NULL)
		weir_overlay_end(overlay, write_state, share);
	foreach(cell, share->timers)
		weir_deal_write(share->file, (DealRecord){RECORD_TIMERS}, lfirst(cell));
	end.cpu_ns += cpu_time_ns();
	weir_deal_write(share->file, (DealRecord){RECORD_END},
					&(StringInfoData){(char *) &end, sizeof(end)});
	BufFileClose(share->file);
}

void
weir_pipeline_run_share(Pipeline *pipeline, const Deal *deal, int number)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "weir share", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Share *share = palloc0(sizeof(Share));
	int64 busy_ns = pipeline->counts[deal->node].busy_ns;

	share->op = pipeline->stages[deal->node].op;
	share->context = context;

	/* A deputy's pipeline has not begun the step. */
	if (pipeline->dealer == NULL)
	{
		share->op->progress = deal->progress;
		pipeline->backlog = deal->backlog;
		pipeline->clock = deal->clock;
		pipeline->first_step = false;
		pipeline->running = -1;
	}
	run(share, deal, number);

	/* The leader counts the time of all shares alike, from their files. */
	pipeline->counts[deal->node].busy_ns = busy_ns;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
