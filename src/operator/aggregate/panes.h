/*
 * panes.h
 *		The stored panes of hopping windows, and windows made from them.
 *
 * A window is known by its start.  A pane holds the events of one key that
 * count in the same run of windows, so an event changes one pane however many
 * windows it is in.  There are at most two panes a slide, whatever the size,
 * and more only for late events that missed their first windows.
 */
#ifndef WEIR_OPERATOR_AGGREGATE_PANES_H
#define WEIR_OPERATOR_AGGREGATE_PANES_H

#include "operator/aggregate/grouping.h"

/* A run of windows.  Panes are ordered by these fields. */
typedef struct WindowRun
{
	int64 last;
	int64 first;
} WindowRun;

typedef struct Panes Panes;

/* Reads windows of one key in order.  Meanwhile its panes may not change. */
typedef struct PaneReader PaneReader;

static inline int
weir_run_compare(WindowRun a, WindowRun b)
{
	if (a.last != b.last)
		return a.last < b.last ? -1 : 1;
	return (a.first > b.first) - (a.first < b.first);
}

extern Panes *weir_panes_create(Grouping *grouping);

/* A pane's state, in the current context; empty if there is no such pane. */
extern Slice weir_panes_get(Panes *panes, Slice key, WindowRun run);
extern void weir_panes_put(Panes *panes, Slice key, WindowRun run, Slice state);
extern void weir_panes_delete(Panes *panes, Slice key, WindowRun run);
extern bool weir_panes_exist(Panes *panes, Slice key);

/* Lays out each pane of a key anew, as weir_accumulators_recast() does. */
extern void weir_panes_recast(Panes *panes, Slice key);

/* The reader allocates in the current context, and in a child of it. */
extern PaneReader *weir_panes_open(Panes *panes, Slice key);
extern void weir_panes_close(PaneReader *reader);

/* States that together are a window's, valid until the next call, and their number. */
extern int weir_panes_read(PaneReader *reader, int64 window, Slice **states);

/* Whether a pane that was read is also in a window after this one. */
extern bool weir_panes_go_on(const PaneReader *reader, int64 window);

/* Drops the panes that no window after this one has. */
extern void weir_panes_retire(Panes *panes, Slice key, int64 window);

/* The first window from this one on that has a pane, or WEIR_TIME_MAX. */
extern int64 weir_panes_next_window(Panes *panes, Slice key, int64 window);

#endif
