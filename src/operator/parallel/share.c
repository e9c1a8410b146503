/*
 * share.c
 *		Runs an operator on one share of a deal, and writes down what it does.
 *
 * The operator is pushed its rows and drains, as in any lap.  But what it stores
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
	WeirOp *last; /* that one, or its last follower */
	MemoryContext context;
	BufFile *file;
	StringInfoData body;
	List *timers; /* the bodies of RECORD_TIMERS */

	int32 parcel;
	const Batch *pushed;				 /* NULL while it drains */
	int32 built_causes[WEIR_BATCH_ROWS]; /* by row of the operator's builder */
};

/* In a share, the events of a batch are its rows' causes, counted from the parcel's first. */
static void
pass_on(WeirOp *op, const Batch *batch)
{
	Share *share = op->share;
	Pipeline *pipeline = op->pipeline;
	DealRecord record = {RECORD_ROWS, share->parcel, batch->nrows, .traced = batch->origin != NULL};

	Assert(batch->origin == NULL || batch->origin == share->pushed->origin);
	if (op != share->last)
	{
		const Consumer *follower = linitial(pipeline->stages[op->node->id].consumers);

		pipeline->counts[op->node->id].rows_out += batch->nrows;
		pipeline->counts[follower->node].rows_in += batch->nrows;
		weir_stage_call(pipeline, follower->node, NULL, 0, batch);
		return;
	}
	resetStringInfo(&share->body);
	weir_flat_put(&share->body, batch->events, batch->nrows * sizeof(int32));
	weir_flat_put_batch(&share->body, batch);
	weir_deal_write(share->file, record, &share->body);
}

void
weir_share_emit(WeirOp *op, const Batch *batch)
{
	if (batch->events != NULL)
	{
		pass_on(op, batch);
		return;
	}
	Assert(op == op->share->op && batch->origin == NULL);
	for (int row = 0; row < batch->nrows; row++)
		weir_share_note_cause(op->share, row);
	weir_share_emit_built(op, batch);
}

void
weir_share_note_cause(Share *share, int built_row)
{
	share->built_causes[built_row] = share->op->cause - share->op->first_cause;
}

void
weir_share_emit_built(WeirOp *op, const Batch *batch)
{
	Batch caused = *batch;

	caused.events = op->share->built_causes;
	pass_on(op, &caused);
}

/* The leader has the parcel too, and with it the whole event. */
static bool
is_of_parcel(const WeirOp *op, const Batch *batch)
{
	const Share *share = op->share;

	return share->pushed != NULL && batch->events != NULL &&
		   (batch->origin != NULL || (op == share->op && batch->desc == share->pushed->desc));
}

void
weir_share_reject(WeirOp *op, Rejection rejection)
{
	Share *share = op->share;
	const ErrorData *error = rejection.error;
	const Jsonb *what = rejection.what;
	SentRejection sent = {op->node->id, rejection.kind, rejection.reason,
						  error ? error->sqlerrcode : 0, -1};
	StringInfo body = &share->body;

	if (rejection.batch != NULL)
	{
		sent.weight = (int8) weir_batch_weight(rejection.batch, rejection.row);
		if (is_of_parcel(op, rejection.batch))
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

static void
feed_parcels(Share *share, const Deal *deal, int number)
{
	WeirOp *op = share->op;
	BufFile *parcels = weir_deal_open(deal, WEIR_PARCELS);
	MemoryContext scratch =
		AllocSetContextCreate(share->context, "weir parcel", ALLOCSET_DEFAULT_SIZES);

	MemoryContextSwitchTo(scratch);
	for (int32 next = 0; next < deal->nrows;)
	{
		DealRecord record = weir_deal_next(parcels);

		CHECK_FOR_INTERRUPTS();
		op->cause = op->first_cause = share->parcel = record.parcel;
		share->pushed = weir_parcel_read_share(
			parcels, &record, weir_parcel_desc(op, deal, record.input), deal, number);
		if (share->pushed != NULL)
			weir_parcel_feed(op, deal, record.input, share->pushed);
		next += record.nrows;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(share->context);
	BufFileClose(parcels);
	share->pushed = NULL;
	share->parcel = WEIR_NO_PARCEL;
	op->cause = op->first_cause = 0;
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
	Pipeline *pipeline = share->op->pipeline;
	Overlay *overlay = NULL;
	ListCell *cell;

	if (deal->uses_store)
		overlay = weir_overlay_begin(share->op->store, deal->first_id + number, deal->nshares);
	for (int place = 0; place <= deal->nfollowers; place++)
		weir_deal_operator(pipeline, deal, place)->share = share;
	feed_parcels(share, deal, number);
	for (int place = 0; place <= deal->nfollowers; place++)
	{
		WeirOp *op = weir_deal_operator(pipeline, deal, place);

		if (place > 0 || deal->timers < 0)
			weir_call_operator(op, op->methods->drain);
		op->share = NULL;

		/* The leader's operator has yet to drain for good. */
		if (pipeline->dealer == NULL)
			MemoryContextReset(op->step_context);
	}
	if (overlay != NULL)
		weir_overlay_end(overlay, write_state, share);
	foreach(cell, share->timers)
		weir_deal_write(share->file, (DealRecord){RECORD_TIMERS}, lfirst(cell));
}

/* The operators have counted the time that passed.  The CPU time is divided in proportion. */
static void
write_counts(Share *share, const Deal *deal, int64 cpu_ns)
{
	const Pipeline *pipeline = share->op->pipeline;
	int count = deal->nfollowers + 1;
	OperatorCounts *counts = palloc(count * sizeof(OperatorCounts));
	double passed_ns = 1;

	for (int place = 0; place < count; place++)
	{
		counts[place] = pipeline->counts[weir_deal_operator(pipeline, deal, place)->node->id];
		passed_ns += (double) counts[place].busy_ns;
	}
	for (OperatorCounts *own = counts; own < counts + count; own++)
	{
		own->shares_ns = own->busy_ns = (int64) (own->busy_ns / passed_ns * cpu_ns);
		own->rows_dealt = own->rows_in;
		own->nshares = 1;
		own->nshares_deputed = pipeline->dealer == NULL;
	}
	weir_deal_write(share->file, (DealRecord){RECORD_COUNTS},
					&(StringInfoData){(char *) counts, (int) (count * sizeof(OperatorCounts))});
}

void
weir_pipeline_run_share(Pipeline *pipeline, const Deal *deal, int number)
{
	int64 began_ns = cpu_time_ns();
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "weir share", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Share *share = palloc0(sizeof(Share));
	OperatorCounts *step_counts = pipeline->counts;

	share->op = weir_deal_operator(pipeline, deal, 0);
	share->last = weir_deal_operator(pipeline, deal, deal->nfollowers);
	share->context = context;
	share->file = weir_deal_create(deal, number);
	initStringInfo(&share->body);

	/* A deputy's pipeline has not begun the step. */
	if (pipeline->dealer == NULL)
	{
		share->op->progress = deal->progress;
		pipeline->backlog = deal->backlog;
		pipeline->clock = deal->clock;
		pipeline->first_step = false;
		pipeline->running = -1;
	}

	/* The leader counts all shares alike, from their files. */
	pipeline->counts = palloc0(pipeline->plan->nnodes * sizeof(OperatorCounts));
	(void) weir_stage_switch(pipeline, deal->node);
	run(share, deal, number);
	(void) weir_stage_switch(pipeline, -1);
	write_counts(share, deal, cpu_time_ns() - began_ns);
	pipeline->counts = step_counts;

	BufFileClose(share->file);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
