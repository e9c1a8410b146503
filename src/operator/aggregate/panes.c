/*
 * panes.c
 *		The stored panes of hopping windows, and windows made from them.
 *
 * Each key has a sorted list, whose items are a run of windows and a state.
 *
 * A short window is simply the sum of its panes.  For long ones, a reader splits
 * the panes in two.  For those that it started with it has the sum of each with
 * all later ones, which it drops as they leave.  Those that entered since are in
 * one running sum.  When one of the latter must leave, it starts again.  So a
 * pane is combined about twice, and nothing is ever subtracted.
 *
 * If a window of four panes counted as long, the panes A to G would be read like this:
 *
 *		ABCD    BCD + E    CD + EF    D + EFG    and then again from E
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "operator/aggregate/panes.h"

/* Windows of up to this many slides are summed directly. */
#define SHORT_WINDOW 12

struct Panes
{
	Grouping *grouping;
	SortedLists *lists;
	int64 size;
};

typedef struct Pane
{
	WindowRun run;
	Slice state;
} Pane;

/* Reads a key's panes in order, and hands them out when their first window has come. */
typedef struct PaneScan
{
	ListCursor *cursor;
	bool has_next;
	Pane next;	   /* points into the cursor */
	List *waiting; /* passed over, as their first window is still to come */
} PaneScan;

struct PaneReader
{
	Panes *panes;
	Slice key;
	bool summing;
	int64 window; /* the one being read */
	int64 latest; /* the last window of any pane that was read */

	MemoryContext context; /* of the rest, which starts afresh together */
	PaneScan scan;
	int64 valid_to; /* the last window that it can serve */
	List *front;	/* if summing, each pane's state includes all after it */
	int gone;		/* how many of those have left */
	Slice back;
};

static Pane
unpack_pane(Slice item)
{
	Pane pane;

	weir_grouping_unpack(item, &pane.run, sizeof(pane.run), &pane.state, 1);
	return pane;
}

static inline WindowRun
run_of(Slice item)
{
	return (WindowRun){weir_slice_int64(item, 0), weir_slice_int64(item, 1)};
}

static int
compare_panes(const void *arg, Slice a, Slice b)
{
	return weir_run_compare(run_of(a), run_of(b));
}

static bool
ends_before(const void *window, Slice item)
{
	return run_of(item).last < *(const int64 *) window;
}

static bool
ends_by(const void *window, Slice item)
{
	return run_of(item).last <= *(const int64 *) window;
}

Panes *
weir_panes_create(Grouping *grouping)
{
	Panes *panes = palloc(sizeof(Panes));

	panes->grouping = grouping;
	panes->size = grouping->node->size;
	panes->lists = weir_lists_create(grouping->op.store, grouping->op.node->id, "panes",
									 grouping->key_format, compare_panes, NULL);
	grouping->lists = panes->lists;
	return panes;
}

Slice
weir_panes_get(Panes *panes, Slice key, WindowRun run)
{
	ListItem item;
	Slice state;

	if (!weir_list_find(panes->lists, key, WEIR_SLICE(&run, sizeof(run)), &item))
		return WEIR_SLICE("", 0);
	state = weir_slice_copy(unpack_pane(item.bytes).state);
	pfree(unconstify(char *, item.bytes.data));
	return state;
}

void
weir_panes_put(Panes *panes, Slice key, WindowRun run, Slice state)
{
	weir_list_add(panes->lists, key,
				  weir_grouping_pack(panes->grouping, WEIR_SLICE(&run, sizeof(run)), &state, 1), 1,
				  0);
}

void
weir_panes_delete(Panes *panes, Slice key, WindowRun run)
{
	weir_list_add(panes->lists, key, WEIR_SLICE(&run, sizeof(run)), -1, 0);
}

bool
weir_panes_exist(Panes *panes, Slice key)
{
	return weir_list_total(panes->lists, key) > 0;
}

static void
advance_scan(PaneScan *scan)
{
	ListItem item;

	CHECK_FOR_INTERRUPTS();
	scan->has_next = weir_list_next(scan->cursor, &item);
	if (scan->has_next)
		scan->next = unpack_pane(item.bytes);
}

static PaneScan
begin_scan(Panes *panes, Slice key, int64 window)
{
	PaneScan scan = {.cursor = weir_list_open(panes->lists, key, false, ends_before, &window)};

	advance_scan(&scan);
	return scan;
}

void
weir_panes_recast(Panes *panes, Slice key)
{
	PaneScan scan = begin_scan(panes, key, WEIR_TIME_MIN);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir pane", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (; scan.has_next; advance_scan(&scan))
	{
		Slice state = weir_accumulators_recast(panes->grouping->accumulators, scan.next.state);

		weir_panes_delete(panes, key, scan.next.run);
		weir_panes_put(panes, key, scan.next.run, state);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	weir_list_close(scan.cursor);
}

/* No pane that ends later than this is in the window, nor is any after it. */
static bool
is_within_reach(const Panes *panes, const PaneScan *scan, int64 window)
{
	return scan->has_next && (scan->next.run.last == window ||
							  scan->next.run.last < weir_time_add(window, panes->size));
}

/* Copies of the window's panes that the scan has not handed out yet. */
static List *
take_panes(const Panes *panes, PaneScan *scan, int64 window)
{
	List *taken = NIL;
	List *waiting = scan->waiting;
	ListCell *lc;

	for (; is_within_reach(panes, scan, window); advance_scan(scan))
	{
		Pane *pane = palloc(sizeof(Pane));

		*pane = (Pane){scan->next.run, weir_slice_copy(scan->next.state)};
		waiting = lappend(waiting, pane);
	}
	scan->waiting = NIL;
	foreach(lc, waiting)
	{
		Pane *pane = lfirst(lc);

		if (pane->run.first > window)
			scan->waiting = lappend(scan->waiting, pane);
		else if (pane->run.last >= window)
			taken = lappend(taken, pane);
	}
	list_free(waiting);
	return taken;
}

PaneReader *
weir_panes_open(Panes *panes, Slice key)
{
	PaneReader *reader = palloc0(sizeof(PaneReader));
	const Grouping *g = panes->grouping;

	reader->panes = panes;
	reader->key = key;
	reader->latest = WEIR_TIME_MIN;
	reader->context =
		AllocSetContextCreate(CurrentMemoryContext, "weir panes", ALLOCSET_DEFAULT_SIZES);

	/* A sum of states with lists is as long as they are together, so it saves nothing. */
	reader->summing = panes->size / g->node->slide > SHORT_WINDOW && !g->traits.keeps_inputs;
	return reader;
}

void
weir_panes_close(PaneReader *reader)
{
	MemoryContextDelete(reader->context);
}

/* The panes that enter with the reader's window, after starting afresh if it must. */
static List *
enter_window(PaneReader *reader, bool *afresh)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->context);
	List *entered;

	*afresh = reader->scan.cursor == NULL || reader->window > reader->valid_to;
	if (*afresh)
	{
		MemoryContextReset(reader->context);
		reader->scan = begin_scan(reader->panes, reader->key, reader->window);
		reader->valid_to = weir_time_add(reader->window, reader->panes->size - 1);
		reader->gone = 0;
		reader->back = WEIR_SLICE("", 0);
	}
	entered = take_panes(reader->panes, &reader->scan, reader->window);
	if (entered != NIL)
		reader->latest = Max(reader->latest, ((Pane *) llast(entered))->run.last);
	if (*afresh)
		reader->front = entered;
	else if (!reader->summing)
		reader->front = list_concat(reader->front, entered);
	MemoryContextSwitchTo(caller);
	return entered;
}

/* Combines in the current context, and puts the result in place of one of the two. */
static void
combine_into(const PaneReader *reader, Slice a, Slice b, Slice *result)
{
	Slice both =
		weir_accumulators_combine(reader->panes->grouping->accumulators, (Slice[]){a, b}, 2);

	if (result->len > 0)
		pfree(unconstify(char *, result->data));
	*result = WEIR_SLICE(memcpy(MemoryContextAlloc(reader->context, both.len), both.data, both.len),
						 both.len);
}

static void
slide_sums(void *arg)
{
	PaneReader *reader = arg;
	bool afresh;
	List *entered = enter_window(reader, &afresh);
	ListCell *lc;

	if (afresh)
	{
		for (int i = list_length(entered) - 2; i >= 0; i--)
		{
			Pane *pane = list_nth(entered, i);
			Pane *later = list_nth(entered, i + 1);

			combine_into(reader, pane->state, later->state, &pane->state);
		}
		return;
	}
	while (reader->gone < list_length(reader->front) &&
		   ((Pane *) list_nth(reader->front, reader->gone))->run.last < reader->window)
		reader->gone++;
	foreach(lc, entered)
	{
		Pane *pane = lfirst(lc);

		combine_into(reader, reader->back, pane->state, &reader->back);
		reader->valid_to = Min(reader->valid_to, pane->run.last);
	}
}

int
weir_panes_read(PaneReader *reader, int64 window, Slice **states)
{
	int nstates = 0;
	bool afresh;
	ListCell *lc;

	reader->window = window;
	if (reader->summing && !reader->panes->grouping->traits.combine_can_fail)
		slide_sums(reader);
	else if (reader->summing && weir_guard_call(slide_sums, reader) != NULL)
	{
		/* Leave it to the caller to find which windows cannot be combined. */
		reader->summing = false;
		reader->scan.cursor = NULL;
	}

	if (reader->summing)
	{
		*states = palloc(2 * sizeof(Slice));
		if (reader->gone < list_length(reader->front))
			(*states)[nstates++] = ((Pane *) list_nth(reader->front, reader->gone))->state;
		if (reader->back.len > 0)
			(*states)[nstates++] = reader->back;
		return nstates;
	}

	enter_window(reader, &afresh);
	*states = palloc(list_length(reader->front) * sizeof(Slice));
	foreach(lc, reader->front)
	{
		const Pane *pane = lfirst(lc);

		if (pane->run.last >= window)
			(*states)[nstates++] = pane->state;
	}
	return nstates;
}

bool
weir_panes_go_on(const PaneReader *reader, int64 window)
{
	return reader->latest > window;
}

void
weir_panes_retire(Panes *panes, Slice key, int64 window)
{
	if (panes->grouping->traits.keeps_inputs)
	{
		PaneScan scan = begin_scan(panes, key, WEIR_TIME_MIN);

		for (; scan.has_next && scan.next.run.last <= window; advance_scan(&scan))
			weir_accumulators_drop(panes->grouping->accumulators, scan.next.state);
		weir_list_close(scan.cursor);
	}
	weir_list_remove(panes->lists, key, ends_by, &window);
}

int64
weir_panes_next_window(Panes *panes, Slice key, int64 window)
{
	PaneScan scan = begin_scan(panes, key, window);
	int64 next = scan.has_next ? scan.next.run.first : WEIR_TIME_MAX;

	for (; next > window && is_within_reach(panes, &scan, next); advance_scan(&scan))
		next = Min(next, scan.next.run.first);
	weir_list_close(scan.cursor);
	return Max(next, window);
}
