/*
 * dealer.c
 *		Chooses which operators' rows to hold for a deal, and deals them.
 *
 * The choice is made anew in each lap, from what the operator has cost so far.  A sum
 * that takes 10 ns a row is never dealt, since copying the row takes longer, and nor
 * is anything in a step of a few events.  Such rows are pushed at once, as if the
 * view had one worker.
 *
 * Once an operator has been pushed a row in a lap, it may hold that row's key in the
 * leader's memory, and so takes the rest of the lap there too.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "operator/parallel/deal.h"
#include "shared/settings.h"

/* Until they are measured: what a row costs on the general path, and what dealing it does. */
#define GUESSED_ROW_NS 5000
#define GUESSED_DEALING_NS 60

/* Those are known once so many rows have been dealt, and at least one in so many. */
#define MEASURED_ROWS 32768
#define MEASURED_PART 64

/* A vectorized operator is taken to be cheap until it has had so long: one stall proves nothing. */
#define PROVEN_NS 1e7

/* Shares beyond one for each worker make up for one that comes late or is slow. */
#define SHARES_PER_WORKER 8
#define MAX_SHARES 128

/* A lap should end at the first.  At the second, as after a join, the rows are dealt at once. */
#define LAP_BYTES WEIR_HELD_BYTES
#define MOST_BYTES (8 * (int64) WEIR_HELD_BYTES)
#define MOST_ROWS (1 << 24)

/* The rows that are held for one operator. */
typedef struct Hand
{
	Deal deal;
	MemoryContext context; /* NULL if there are none */
	BufFile *file;
	List *parcels;
	int32 *bucket_rows; /* if they go by key */
	int64 bytes;
	double row_ns;
	bool pushed; /* in this lap, without a deal */
} Hand;

struct Dealer
{
	Pipeline *pipeline;
	const Squad *squad;
	const Split *splits;
	Hand *hands; /* by node */
	MemoryContext context;
	MemoryContext scratch;
	int ndeals;
	bool alone;		 /* a deputy has failed */
	bool holds_rows; /* or has, in this lap */
	int64 held_bytes;
	double owed_ns;
	int64 paid_us;
};

void
weir_pipeline_employ(Pipeline *pipeline, const Squad *squad)
{
	Dealer *dealer = palloc0(sizeof(Dealer));

	if (pipeline->splits == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(pipeline));

		pipeline->splits = weir_split_plan(pipeline->plan, squad->in_group);
		MemoryContextSwitchTo(caller);
	}
	dealer->pipeline = pipeline;
	dealer->squad = squad;
	dealer->splits = pipeline->splits;
	dealer->hands = palloc0(pipeline->plan->nnodes * sizeof(Hand));
	dealer->context = CurrentMemoryContext;
	pipeline->dealer = dealer;
}

bool
weir_pipeline_holds_rows(const Pipeline *pipeline)
{
	return pipeline->dealer != NULL && pipeline->dealer->holds_rows;
}

int64
weir_pipeline_owed_us(const Pipeline *pipeline)
{
	const Dealer *dealer = pipeline->dealer;

	if (dealer == NULL)
		return 0;
	if (dealer->held_bytes > LAP_BYTES)
		return USECS_PER_DAY;
	return (int64) (dealer->owed_ns / 1000 / dealer->squad->size);
}

int64
weir_pipeline_paid_us(const Pipeline *pipeline)
{
	return pipeline->dealer ? pipeline->dealer->paid_us : 0;
}

static bool
is_vectorized(const Pipeline *pipeline, int node)
{
	OperatorInfo info;

	weir_pipeline_explain(pipeline, node, &info);
	return info.vectorized;
}

/* What a row is expected to cost the operator, or 0 if dealing it would not pay. */
static double
worth_dealing_ns(const Dealer *dealer, int node, const Batch *batch)
{
	OperatorCounts seen = dealer->squad->history[node];
	int64 expected_rows = Max(dealer->pipeline->backlog, batch->nrows);
	double row_ns = GUESSED_ROW_NS;
	double dealing_ns = GUESSED_DEALING_NS;

	if (weir_debug_parallel)
		return row_ns;

	/* A large batch says that more will come, where the backlog does not. */
	if (batch->nrows >= WEIR_BATCH_ROWS / 4)
		expected_rows = Max(expected_rows, MEASURED_ROWS);
	weir_counts_add(&seen, &dealer->pipeline->counts[node]);
	if (seen.rows_dealt >= Max(MEASURED_ROWS, seen.rows_in / MEASURED_PART))
	{
		row_ns = (double) seen.shares_ns / seen.rows_dealt;
		dealing_ns = (double) seen.dealing_ns / seen.rows_dealt;
	}
	else if (seen.rows_in > 0)
		row_ns = (double) (seen.busy_ns - seen.dealing_ns) / seen.rows_in;

	if (expected_rows < 2 || expected_rows * row_ns < WEIR_LEAST_DEAL_NS ||
		row_ns - row_ns / dealer->squad->size <= dealing_ns ||
		(seen.busy_ns < PROVEN_NS && is_vectorized(dealer->pipeline, node)))
		return 0;
	return row_ns;
}

static inline bool
is_keyed(const Split *split)
{
	return split->kind == SPLIT_BY_KEY || split->kind == SPLIT_BY_BYTES;
}

static bool
can_deal(const Dealer *dealer, int node, bool uses_store)
{
	return !dealer->alone &&
		   (!uses_store || weir_store_is_visible(dealer->pipeline->stages[node].op->store));
}

static void
begin_hand(Dealer *dealer, int node, int timers, double row_ns)
{
	Hand *hand = &dealer->hands[node];
	MemoryContext caller;

	if (dealer->scratch == NULL)
		dealer->scratch =
			AllocSetContextCreate(dealer->context, "weir held batch", ALLOCSET_DEFAULT_SIZES);
	*hand = (Hand){.row_ns = row_ns};
	hand->deal = (Deal){.files = *dealer->squad->files(),
						.number = dealer->ndeals++,
						.node = node,
						.nshares = dealer->squad->size,
						.timers = timers,
						.uses_store = dealer->splits[node].kind != SPLIT_ANYWHERE};
	hand->context = AllocSetContextCreate(dealer->context, "weir deal", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(hand->context);
	hand->file = weir_deal_create(&hand->deal, WEIR_PARCELS);
	hand->bucket_rows = palloc0(WEIR_BUCKETS * sizeof(int32));
	MemoryContextSwitchTo(caller);
}

/* In the current context, a parcel for the way that the pipeline's present rows have come. */
static Parcel *
note_way(Pipeline *pipeline)
{
	Parcel *parcel = palloc0(sizeof(Parcel));
	int64 *watermarks = palloc(pipeline->plan->ninputs * sizeof(int64));

	for (int i = 0; i < pipeline->plan->ninputs; i++)
		watermarks[i] = weir_pipeline_watermark(pipeline, i);
	parcel->watermarks = watermarks;
	parcel->mark = weir_retrace_suspend(pipeline->retrace);
	return parcel;
}

/* The node's own time from the first call to the second counts as that of dealing. */
static int
begin_dealing(Pipeline *pipeline, int node)
{
	int caller = weir_stage_switch(pipeline, node);

	pipeline->counts[node].dealing_ns -= pipeline->counts[node].busy_ns;
	return caller;
}

static void
end_dealing(Pipeline *pipeline, int node, int caller)
{
	weir_stage_switch(pipeline, caller);
	pipeline->counts[node].dealing_ns += pipeline->counts[node].busy_ns;
}

static void
add_parcel(Dealer *dealer, int node, int input, const Batch *batch)
{
	Pipeline *pipeline = dealer->pipeline;
	Hand *hand = &dealer->hands[node];
	const Split *split = &dealer->splits[node];
	MemoryContext caller = MemoryContextSwitchTo(hand->context);
	Parcel *parcel = note_way(pipeline);
	Size events_size = batch->nrows * sizeof(int32);
	const uint8 *buckets = NULL;
	int bytes;

	parcel->first = hand->deal.nrows;
	parcel->origin = batch->origin;
	if (batch->origin != NULL && batch->events != NULL)
		parcel->events = memcpy(palloc(events_size), batch->events, events_size);
	hand->parcels = lappend(hand->parcels, parcel);

	MemoryContextSwitchTo(dealer->scratch);
	if (weir_deal_is_keyed(&hand->deal))
	{
		buckets = weir_split_rows(split, input, batch, pipeline->options.vectorize);
		for (int row = 0; row < batch->nrows; row++)
			hand->bucket_rows[buckets[row]]++;
	}
	bytes = weir_parcel_write(hand->file, parcel->first, input, batch, buckets);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(dealer->scratch);

	hand->deal.nrows += batch->nrows;
	hand->bytes += bytes;
	dealer->held_bytes += bytes;
	dealer->owed_ns += batch->nrows * hand->row_ns;
	dealer->holds_rows = true;
}

static bool
is_lookup(const PlanNode *node)
{
	return node->kind == NODE_MAP && ((const MapNode *) node)->query != NULL;
}

/* The leader must see a lookup's rows, to know which events it has made several of. */
static int
count_followers(const Dealer *dealer, int node)
{
	const Pipeline *pipeline = dealer->pipeline;
	int count = 0;

	while (!is_lookup(pipeline->plan->nodes[node]) &&
		   list_length(pipeline->stages[node].consumers) == 1)
	{
		node = ((const Consumer *) linitial(pipeline->stages[node].consumers))->node;
		if (dealer->splits[node].kind != SPLIT_ANYWHERE || is_lookup(pipeline->plan->nodes[node]) ||
			dealer->hands[node].context != NULL)
			break;
		count++;
	}
	return count;
}

/* Each share of a lookup reads the tables anew, so it has no more than there are workers. */
static int
count_shares(const Dealer *dealer, const Hand *hand)
{
	const PlanNode *node = dealer->pipeline->plan->nodes[hand->deal.node];
	int size = dealer->squad->size;
	double worthwhile = hand->deal.nrows * hand->row_ns / WEIR_LEAST_DEAL_NS;

	if (weir_deal_is_keyed(&hand->deal))
		return hand->deal.nshares;
	if (!is_lookup(node))
		size = (int) Max(Min(worthwhile, Min(size * SHARES_PER_WORKER, MAX_SHARES)), size);
	return Min(size, hand->deal.nrows);
}

/* Returns whether all shares are done. */
static bool
run_shares(Dealer *dealer, Hand *hand)
{
	Pipeline *pipeline = dealer->pipeline;
	const Squad *squad = dealer->squad;
	Deal *deal = &hand->deal;
	WeirOp *op = pipeline->stages[deal->node].op;
	int caller = weir_stage_switch(pipeline, -1);
	int share;

	deal->nshares = count_shares(dealer, hand);
	if (weir_deal_is_keyed(deal))
		weir_split_buckets(deal, hand->bucket_rows);
	deal->nfollowers = count_followers(dealer, deal->node);
	deal->first_id = deal->uses_store ? weir_store_next_id(op->store) : 0;
	deal->progress = op->progress;
	deal->progress.moves = NULL;
	deal->progress.nmoves = 0;
	deal->backlog = pipeline->backlog;
	deal->clock = pipeline->clock;

	squad->offer(deal, Min(squad->size - 1, deal->nshares));
	while ((share = squad->take()) >= 0)
		weir_pipeline_run_share(pipeline, deal, share);
	dealer->alone = !squad->await();
	weir_stage_switch(pipeline, caller);
	return !dealer->alone;
}

static void
collect(Dealer *dealer, const Hand *hand)
{
	Pipeline *pipeline = dealer->pipeline;
	const Deal *deal = &hand->deal;
	int caller = begin_dealing(pipeline, deal->node);
	OperatorCounts *counts = weir_deal_collect(pipeline, deal, hand->parcels);

	end_dealing(pipeline, deal->node, caller);
	counts[0].rows_dealt = deal->timers < 0 ? deal->nrows : 0;
	for (int place = 0; place <= deal->nfollowers; place++)
		weir_counts_add(&pipeline->counts[weir_deal_operator(pipeline, deal, place)->node->id],
						&counts[place]);
}

/* A deal has the operator drain, which may_deal must allow. */
static void
play_hand(Dealer *dealer, int node, bool may_deal)
{
	Pipeline *pipeline = dealer->pipeline;
	Hand *hand = &dealer->hands[node];
	MemoryContext caller = MemoryContextSwitchTo(hand->context);
	const int64 *held_watermarks = pipeline->held_watermarks;
	RetraceMark *present = weir_retrace_suspend(pipeline->retrace);
	bool dealt;

	BufFileClose(hand->file);
	weir_stage_flush(pipeline, node);
	dealt = may_deal && can_deal(dealer, node, hand->deal.uses_store) &&
			(weir_debug_parallel ||
			 (hand->deal.nrows > 1 && hand->deal.nrows * hand->row_ns >= WEIR_LEAST_DEAL_NS)) &&
			run_shares(dealer, hand);
	if (dealt)
		collect(dealer, hand);
	else
		weir_deal_do_alone(pipeline, &hand->deal, hand->parcels);
	weir_deal_delete(&hand->deal);

	weir_retrace_resume(pipeline->retrace, present);
	pipeline->held_watermarks = held_watermarks;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(hand->context);
	*hand = (Hand){.pushed = !dealt};
}

/* In the middle of a lap.  Rows that tie in a window's order must not be parted by draining. */
static void
play_early(Dealer *dealer, int node)
{
	if (dealer->hands[node].context != NULL)
		play_hand(dealer, node, dealer->pipeline->plan->nodes[node]->kind != NODE_OVER);
}

bool
weir_dealer_hold(Dealer *dealer, int node, int input, const Batch *batch)
{
	Hand *hand = &dealer->hands[node];
	bool keyed = is_keyed(&dealer->splits[node]);
	int caller;

	/* Whoever pushed it will look at once which of its rows were late. */
	if (batch->origin != NULL && batch->origin->missed != NULL)
	{
		play_early(dealer, node);
		hand->pushed = true;
		return false;
	}
	if (hand->context == NULL)
	{
		double row_ns = 0;

		if (keyed ? !hand->pushed : dealer->splits[node].kind == SPLIT_ANYWHERE)
			row_ns = worth_dealing_ns(dealer, node, batch);
		if (row_ns == 0 || !can_deal(dealer, node, keyed))
		{
			hand->pushed = true;
			return false;
		}
		begin_hand(dealer, node, -1, row_ns);
	}
	caller = begin_dealing(dealer->pipeline, node);
	add_parcel(dealer, node, input, batch);
	end_dealing(dealer->pipeline, node, caller);

	if (hand->bytes > MOST_BYTES || hand->deal.nrows > MOST_ROWS)
		play_early(dealer, node);
	return true;
}

bool
weir_dealer_takes_timers(const WeirOp *op)
{
	const Dealer *dealer = op->pipeline->dealer;

	return dealer != NULL && dealer->splits[op->node->id].kind != SPLIT_BARRED &&
		   can_deal(dealer, op->node->id, true);
}

void
weir_dealer_hold_timers(WeirOp *op, int timers, const Batch *batch, double cost_ns)
{
	Dealer *dealer = op->pipeline->dealer;
	int node = op->node->id;

	if (dealer->hands[node].context == NULL)
		begin_hand(dealer, node, timers, cost_ns);
	add_parcel(dealer, node, 0, batch);
	if (dealer->hands[node].bytes > LAP_BYTES)
		play_hand(dealer, node, true);
}

void
weir_dealer_release(Dealer *dealer, int node)
{
	bool pays = dealer->hands[node].deal.timers < 0;
	TimestampTz began;

	if (dealer->hands[node].context == NULL)
		return;
	began = GetCurrentTimestamp();
	play_hand(dealer, node, true);
	if (pays)
		dealer->paid_us += GetCurrentTimestamp() - began;
}

void
weir_dealer_end_lap(Dealer *dealer)
{
	for (int node = 0; node < dealer->pipeline->plan->nnodes; node++)
	{
		Assert(dealer->hands[node].context == NULL);
		dealer->hands[node].pushed = false;
	}
	dealer->holds_rows = false;
	dealer->held_bytes = 0;
	dealer->owed_ns = 0;
}
