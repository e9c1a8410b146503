/*
 * hop.c
 *		GROUP BY a hopping window.
 *
 * Events are added to panes, and windows are computed from those: under updates
 * each window whose panes a step has changed, and under final each that closes.
 *
 * Take windows of ten minutes, every five.  An event at 10:07 is in those that start at
 * 10:00 and at 10:05, but is added once, to the pane of all events that are in just
 * these two:
 *
 *		panes     | 10:00 | 10:05 | 10:10 |
 *		window    [---- 10:00 ----)
 *		window            [---- 10:05 ----)
 *
 * The window of 10:00 is over when the watermark, less any grace, reaches 10:10.  The
 * first pane is then in no other window, and is dropped.
 *
 * A key has one timer, for its first window that is not over.  When it fires, a
 * whole run of the key's windows ends, so that their panes are read once.  Final
 * rows then wait in a queue until no other key can have an earlier one.
 *
 * Under updates a window has a record, with the outcome that it shows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/aggregate/placement.h"
#include "operator/aggregate/queue.h"

/* A run is this many windows longer than one window has slides. */
#define EXTRA_WINDOWS 32

typedef struct HopOp
{
	Grouping grouping;
	Panes *panes;
	Space *windows; /* by WindowKey */
	Space *keys;	/* by id, while windows are repeated; else NULL */
	Timers *filled; /* when those that fill made are over; else NULL */
	OutcomeQueue *queue;
	MemoryContext window_context; /* reset after each window */
	Placement *placements;		  /* by row of the batch being added */
} HopOp;

typedef struct HeldPane
{
	Placement place;
	Slice state;
	bool stored;
	bool changed;
	uint64 batch; /* the last in which it had a slot */
	int slot;
} HeldPane;

/* The header of a key's record. */
typedef struct KeyRecord
{
	int64 id;  /* 0 if it has no record */
	int64 due; /* the window that its timer is for, or WEIR_TIME_MAX */
} KeyRecord;

typedef struct HopKey
{
	Held held;
	KeyRecord record;
	List *panes; /* those that the step has touched, in order */
	HeldPane *recent;
	uint64 nbatches;
} HopKey;

typedef struct WindowKey
{
	int64 id;
	int64 start;
} WindowKey;

typedef struct Window
{
	WindowKey key;
	GroupName name;
	char closed; /* noted only for fill */
	Slice outcome;
} Window;

typedef struct EvaluatedPanes
{
	Accumulation *accumulation;
	List *panes;
} EvaluatedPanes;

static GroupName
name_window(const AggregateNode *node, Slice key, int64 start)
{
	return (GroupName){key, start, weir_time_add(start, node->size)};
}

static void
count_timer(HopOp *hop, Timers *timers, const Held *held, int64 start, int change)
{
	if (start != WEIR_TIME_MAX)
		weir_timers_add(timers, held->timeline, weir_hop_last_time(hop->grouping.node, start),
						held->key, change);
}

static void
load_key(Grouping *g, Held *held)
{
	HopKey *key = (HopKey *) held;

	key->record = (KeyRecord){0, WEIR_TIME_MAX};
	weir_grouping_load(g, held, &key->record, sizeof(KeyRecord));
}

/* Stores a key's record, with a timer for that window.  Any other must be gone. */
static void
store_key(HopOp *hop, HopKey *key, int64 due)
{
	Grouping *g = &hop->grouping;

	if (key->record.id == 0)
		key->record.id = weir_store_next_id(g->op.store);
	key->record.due = due;
	weir_grouping_store(g, &key->held, &key->record, sizeof(KeyRecord));
	count_timer(hop, g->timers, &key->held, due, 1);
}

/* Under fill a key lives on without panes. */
static bool
is_finished(HopOp *hop, const HopKey *key, int64 due)
{
	return due == WEIR_TIME_MAX && !hop->grouping.node->fill &&
		   !weir_panes_exist(hop->panes, key->held.key);
}

static HeldPane *
hold_pane(HopOp *hop, HopKey *key, const Placement *place)
{
	int low = 0;
	int high = list_length(key->panes);
	MemoryContext caller;
	HeldPane *pane;

	while (low < high)
	{
		/* The newest pane is the likeliest. */
		int middle = high == list_length(key->panes) ? high - 1 : (low + high) / 2;
		int order;

		pane = list_nth(key->panes, middle);
		order = weir_run_compare(pane->place.run, place->run);
		if (order == 0)
			return pane;
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}

	caller = MemoryContextSwitchTo(hop->grouping.held->context);
	pane = palloc0(sizeof(HeldPane));
	pane->place = *place;
	pane->state = weir_panes_get(hop->panes, key->held.key, place->run);
	pane->stored = pane->state.len > 0;
	key->panes = list_insert_nth(key->panes, low, pane);
	MemoryContextSwitchTo(caller);
	return pane;
}

static void *
evaluate_batch(Grouping *g, const Batch *batch, int offset)
{
	HopOp *hop = (HopOp *) g;
	EvaluatedPanes *evaluated = palloc0(sizeof(EvaluatedPanes));
	RowGroups groups;
	Held **keys = weir_grouping_hold_all(g, batch, &groups);
	int32 *slots = palloc(batch->nrows * sizeof(int32));
	Slice *states = palloc(batch->nrows * sizeof(Slice));

	for (int i = 0; i < groups.ngroups; i++)
		((HopKey *) keys[i])->nbatches++;
	for (int row = 0; row < batch->nrows; row++)
	{
		HopKey *key = (HopKey *) keys[groups.group_of[row]];
		const Placement *place = &hop->placements[offset + row];
		HeldPane *pane = key->recent;

		if (pane == NULL || weir_run_compare(pane->place.run, place->run) != 0)
			pane = key->recent = hold_pane(hop, key, place);
		if (pane->batch != key->nbatches)
		{
			pane->batch = key->nbatches;
			pane->slot = list_length(evaluated->panes);
			states[pane->slot] = pane->state;
			evaluated->panes = lappend(evaluated->panes, pane);
		}
		pane->place.open = Min(pane->place.open, place->open);
		slots[row] = pane->slot;
	}
	evaluated->accumulation = weir_accumulate_evaluate(g->accumulators, batch, slots,
													   list_length(evaluated->panes), states);
	return evaluated;
}

static void
apply_batch(Grouping *g, void *arg)
{
	EvaluatedPanes *evaluated = arg;
	Slice *states = weir_accumulate_apply(evaluated->accumulation);
	ListCell *lc;

	foreach(lc, evaluated->panes)
	{
		HeldPane *pane = lfirst(lc);

		pane->changed |= weir_grouping_update(g, &pane->state, states[pane->slot]);
	}
}

static Window
load_window(HopOp *hop, const HopKey *key, int64 start)
{
	Window window = {{key->record.id, start},
					 name_window(hop->grouping.node, key->held.key, start)};
	Slice record = weir_store_copy(hop->windows, WEIR_SLICE(&window.key, sizeof(WindowKey)));

	if (record.data != NULL)
		weir_grouping_unpack(record, &window.closed, sizeof(window.closed), &window.outcome, 1);
	return window;
}

static void
store_window(HopOp *hop, const Window *window)
{
	Slice key = WEIR_SLICE(&window->key, sizeof(WindowKey));
	Slice header = WEIR_SLICE(&window->closed, sizeof(window->closed));

	if (window->outcome.len == 0)
		weir_store_delete(hop->windows, key);
	else
		weir_store_put(hop->windows, key,
					   weir_grouping_pack(&hop->grouping, header, &window->outcome, 1));
}

static Slice
compute_window(HopOp *hop, const Window *window, PaneReader *reader)
{
	Slice *states;
	int nstates = weir_panes_read(reader, window->name.start, &states);

	if (nstates == 0 && !window->closed)
		return WEIR_NO_OUTCOME;
	return weir_grouping_outcome(&hop->grouping, &window->name, states, nstates, window->outcome);
}

static void
update_window(HopOp *hop, Window *window, Slice outcome)
{
	Slice before = window->outcome;

	window->outcome = outcome;
	if (weir_grouping_emit(&hop->grouping, &window->name, before, outcome))
		store_window(hop, window);
}

static int
compare_first_open(const ListCell *a, const ListCell *b)
{
	int64 x = ((const HeldPane *) lfirst(a))->place.open;
	int64 y = ((const HeldPane *) lfirst(b))->place.open;

	return (x > y) - (x < y);
}

/* Updates each open window of these panes once, in order. */
static void
update_windows(HopOp *hop, HopKey *key, List *changed)
{
	PaneReader *reader = weir_panes_open(hop->panes, key->held.key);
	MemoryContext caller = MemoryContextSwitchTo(hop->window_context);
	int128 start = WEIR_TIME_MIN;
	ListCell *lc;

	list_sort(changed, compare_first_open);
	foreach(lc, changed)
	{
		const Placement *place = &((HeldPane *) lfirst(lc))->place;

		start = weir_hop_is_infinite(place->open) ? place->open : Max(start, place->open);
		for (; start <= place->run.last; start += hop->grouping.node->slide)
		{
			Window window = load_window(hop, key, (int64) start);

			CHECK_FOR_INTERRUPTS();
			update_window(hop, &window, compute_window(hop, &window, reader));
			MemoryContextReset(hop->window_context);
		}
	}
	MemoryContextSwitchTo(caller);
	weir_panes_close(reader);
}

static void
save_pane(HopOp *hop, const HopKey *key, const HeldPane *pane)
{
	Grouping *g = &hop->grouping;

	if (pane->stored)
		weir_panes_delete(hop->panes, key->held.key, pane->place.run);
	else if (g->closing != NULL)
		count_timer(hop, g->closing, &key->held, pane->place.open, 1);

	if (weir_accumulated_rows(pane->state) > 0)
		weir_panes_put(hop->panes, key->held.key, pane->place.run, pane->state);
	else
		weir_accumulators_drop(g->accumulators, pane->state);
}

static void
save_key(Grouping *g, Held *held)
{
	HopOp *hop = (HopOp *) g;
	HopKey *key = (HopKey *) held;
	int64 due = key->record.due;
	List *changed = NIL;
	ListCell *lc;

	foreach(lc, key->panes)
	{
		HeldPane *pane = lfirst(lc);

		if (!pane->changed)
			continue;
		save_pane(hop, key, pane);
		changed = lappend(changed, pane);
		if (weir_timers_active(g->timers))
			due = Min(due, pane->place.open);
	}
	if (changed == NIL)
		return;

	if (weir_is_replaying(&g->op))
		return;
	if (due < key->record.due || key->record.id == 0)
	{
		count_timer(hop, g->timers, held, key->record.due, -1);
		store_key(hop, key, due);
	}
	if (!g->node->final)
		update_windows(hop, key, changed);
	if (g->updating && is_finished(hop, key, due))
		weir_store_delete(g->records, held->key);
}

/* The first window after this one that has a pane, or WEIR_TIME_MAX. */
static int64
next_occupied(HopOp *hop, Slice key, int64 start)
{
	return weir_panes_next_window(
		hop->panes, key,
		start == WEIR_TIME_MIN ? start + 1 : weir_time_add(start, hop->grouping.node->slide));
}

/* The window that fill has after one that closed, past a gap that is too long; or WEIR_TIME_MAX. */
static int64
next_filled(HopOp *hop, Slice key, int64 start, int64 limit)
{
	const AggregateNode *node = hop->grouping.node;
	int128 next = (int128) start + node->slide;
	int128 end = weir_hop_reaching(node, limit);

	if (weir_hop_is_infinite(start) || !weir_hop_is_in_range(node, next))
		return next_occupied(hop, key, start);
	if ((end - next) / node->slide > WEIR_MAX_FILL)
	{
		int64 occupied = next_occupied(hop, key, start);
		GroupName name = name_window(node, key, (int64) next);

		end = Min(end, occupied);
		if ((end - next) / node->slide > WEIR_MAX_FILL)
		{
			weir_grouping_note_gap(&hop->grouping, &name, (end - next) / node->slide);
			next = end;
		}
	}
	return weir_hop_is_in_range(node, next) ? (int64) next : WEIR_TIME_MAX;
}

static int64
window_of_timer(const HopOp *hop, const Timer *timer)
{
	return weir_time_add(timer->value, 1 - hop->grouping.node->size);
}

/*
 * For fill under updates, each new pane and each window that closes sets a
 * timer for one window.  A window that has closed before has set the next.
 */
static void
close_window(WeirOp *op, const Timer *timer)
{
	HopOp *hop = (HopOp *) op;
	Grouping *g = &hop->grouping;
	HopKey key = {.held = {timer->payload, timer->timeline}};
	int64 start = window_of_timer(hop, timer);
	Window window;

	load_key(g, &key.held);
	window = load_window(hop, &key, start);
	if (window.closed)
		return;
	window.closed = true;
	if (window.outcome.len > 0)
		store_window(hop, &window);
	else
		update_window(hop, &window,
					  weir_grouping_outcome(g, &window.name, NULL, 0, window.outcome));
	weir_timers_add(hop->filled, timer->timeline, timer->value,
					WEIR_SLICE(&window.key, sizeof(WindowKey)), 1);
	count_timer(hop, g->closing, &key.held, next_filled(hop, key.held.key, start, timer->limit), 1);
}

static void
forget_window(WeirOp *op, const Timer *timer)
{
	weir_store_delete(((HopOp *) op)->windows, timer->payload);
}

/* Ends a window, and returns the key's next. */
static int64
end_window(HopOp *hop, const HopKey *key, int64 start, int64 limit, PaneReader *reader)
{
	const AggregateNode *node = hop->grouping.node;
	Window window = {{key->record.id, start}, name_window(node, key->held.key, start), node->fill};

	if (node->final)
		weir_queue_add(hop->queue, &window.name, compute_window(hop, &window, reader));
	else
		weir_store_delete(hop->windows, WEIR_SLICE(&window.key, sizeof(WindowKey)));

	if (weir_panes_go_on(reader, start))
		return start + node->slide;
	if (node->final && node->fill)
		return next_filled(hop, key->held.key, start, limit);
	return next_occupied(hop, key->held.key, start);
}

static void
end_windows(WeirOp *op, const Timer *timer)
{
	HopOp *hop = (HopOp *) op;
	const AggregateNode *node = hop->grouping.node;
	HopKey key = {.held = {timer->payload, timer->timeline}};
	PaneReader *reader = weir_panes_open(hop->panes, timer->payload);
	int64 allowed = node->size / node->slide + EXTRA_WINDOWS;
	int64 next = window_of_timer(hop, timer);
	int64 ended;

	weir_queue_emit(hop->queue, &(GroupName){timer->payload, next});
	load_key(&hop->grouping, &key.held);
	do
	{
		MemoryContext caller = MemoryContextSwitchTo(hop->window_context);

		CHECK_FOR_INTERRUPTS();
		ended = next;
		next = end_window(hop, &key, ended, timer->limit, reader);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(hop->window_context);
	} while (weir_hop_last_time(node, next) < timer->limit && --allowed > 0 &&
			 !weir_queue_is_full(hop->queue));
	weir_panes_close(reader);

	weir_panes_retire(hop->panes, timer->payload, ended);
	if (is_finished(hop, &key, next))
		weir_store_delete(hop->grouping.records, timer->payload);
	else
		store_key(hop, &key, next);
}

static void
hop_drain(WeirOp *op)
{
	HopOp *hop = (HopOp *) op;
	Grouping *g = &hop->grouping;

	weir_grouping_flush(g);
	if (g->closing != NULL)
	{
		weir_timers_fire(g->closing, close_window);
		weir_timers_fire(hop->filled, forget_window);
	}
	weir_timers_fire(g->timers, end_windows);
	weir_queue_emit(hop->queue, NULL);
}

static void
revise_key(void *arg, Slice bytes)
{
	HopOp *hop = arg;
	HopKey key = {.held = {bytes, WEIR_NO_TIMELINE}};

	load_key(&hop->grouping, &key.held);
	weir_panes_recast(hop->panes, bytes);
	if (hop->grouping.op.entry->chores & CHORE_TIMERS)
		store_key(hop, &key, weir_panes_next_window(hop->panes, bytes, WEIR_TIME_MIN));
}

static void
time_filled_window(void *arg, Slice bytes)
{
	HopOp *hop = arg;
	HopKey key = {.record.id = weir_slice_int64(bytes, 0)};
	int64 start = weir_slice_int64(bytes, 1);

	if (load_window(hop, &key, start).closed)
		weir_timers_add(hop->filled, WEIR_NO_TIMELINE,
						weir_hop_last_time(hop->grouping.node, start), bytes, 1);
}

static void
hop_revise(WeirOp *op)
{
	HopOp *hop = (HopOp *) op;

	weir_grouping_revise(op);
	if (hop->filled != NULL && (op->entry->chores & CHORE_TIMERS))
		weir_store_each(hop->windows, time_filled_window, hop);
}

static void
file_key(void *arg, Slice bytes)
{
	HopOp *hop = arg;
	HopKey key = {.held.key = bytes};

	load_key(&hop->grouping, &key.held);
	weir_store_put(hop->keys, WEIR_SLICE(&key.record.id, sizeof(int64)), key.held.key);
}

static void
repeat_window(void *arg, Slice bytes)
{
	HopOp *hop = arg;
	HopKey key = {.held.key = weir_store_copy(hop->keys, WEIR_SLICE(bytes.data, sizeof(int64))),
				  .record.id = weir_slice_int64(bytes, 0)};
	Window window = load_window(hop, &key, weir_slice_int64(bytes, 1));
	PaneReader *reader;
	Slice *states;
	int nstates;

	weir_aggregate_check_state(key.held.key.data != NULL);
	reader = weir_panes_open(hop->panes, key.held.key);
	nstates = weir_panes_read(reader, window.name.start, &states);
	window.outcome =
		weir_grouping_repeat(&hop->grouping, &window.name, states, nstates, window.outcome);
	weir_panes_close(reader);
	store_window(hop, &window);
}

/* A window knows its key only by the id, and under fill it may have no pane to be found by. */
static void
hop_repeat(WeirOp *op)
{
	HopOp *hop = (HopOp *) op;

	weir_store_each(hop->grouping.records, file_key, hop);
	weir_store_each(hop->windows, repeat_window, hop);
	weir_store_abandon(hop->keys);
}

static void
push_batch(Grouping *g, const Batch *batch)
{
	weir_grouping_add(g, weir_hops_place(g, batch, &((HopOp *) g)->placements));
}

static void
hop_init(WeirOp *op)
{
	static const GroupingMethods methods = {.held_size = sizeof(HopKey),
											.push = push_batch,
											.load = load_key,
											.evaluate = evaluate_batch,
											.apply = apply_batch,
											.save = save_key,
											.revise = revise_key};
	HopOp *hop = (HopOp *) op;
	Grouping *g = &hop->grouping;

	weir_grouping_init(g, &methods, true);
	hop->panes = weir_panes_create(g);
	hop->windows = weir_store_space(op->store, op->node->id, "windows", NULL);
	if (g->closing != NULL)
		hop->filled = weir_timers_create(op, "filled", g->input, &g->node->deadline, NULL, NULL);
	if (op->entry->chores & CHORE_REPEAT)
		hop->keys = weir_store_space(op->store, op->node->id, "keys", NULL);
	hop->queue = weir_queue_create(g);
	hop->window_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir window", ALLOCSET_DEFAULT_SIZES);
}

static void
hop_explain(const WeirOp *op, OperatorInfo *info)
{
	weir_grouping_explain((const Grouping *) op, "aggregate by hopping window", "windows", info);
}

const OperatorMethods weir_hop_methods = {
	.name = "hop",
	.layout = 1,
	.size = sizeof(HopOp),
	.init = hop_init,
	.push = weir_grouping_push,
	.drain = hop_drain,
	.explain = hop_explain,
	.revise = hop_revise,
	.repeat = hop_repeat,
};
