/*
 * start.h
 *		Gives a view its progress row, and its place in its inputs' logs.
 *
 * All of it happens in the caller's transaction, which has an active snapshot.
 */
#ifndef WEIR_LIFECYCLE_START_H
#define WEIR_LIFECYCLE_START_H

#include "catalog/manifest.h"
#include "catalog/view.h"
#include "lifecycle/history.h"
#include "log/log.h"

/* A view on its way to a new progress row. */
typedef struct Start
{
	ViewDefinition *view;
	ViewPlan *plan;
	Manifest *manifest;
	ViewProgress *old; /* or NULL */
	ViewProgress progress;
	bool from_now;

	/* If it starts again. */
	Reach *gone;  /* by input */
	Oid forsaken; /* a table whose deleted rows it counts, and whose time it no longer has */
	History history;
} Start;

/* Checks a new view and gives it its progress row and feeds.  Returns its plan. */
extern ViewPlan *weir_start_view(Oid relid, bool from_now);

/* Starts a view that was restored without its progress, or says why it must be rebuilt. */
extern void weir_start_revive(Oid relid);

/*
 * The stages of a start, in their order, for a restart to interleave with its own.
 *
 * The first plans the view: with is_new it checks the definition, so that its faults
 * show, and with afresh the planner makes its choices anew.  adopting lists the views
 * that are about to be marked so.  Tables are entered under the locks that
 * weir_start_add_locks() adds to a list for weir_locks_take().
 */
extern Start *weir_start_prepare(Oid relid, bool is_new, bool afresh);
extern void weir_start_enter_streams(Start *start, bool from_now);
extern void weir_start_enter_views(Start *start, List *adopting);
extern List *weir_start_add_locks(List *wanted, const ViewPlan *plan);
extern void weir_start_enter_tables(Start *start);
extern void weir_start_finish(Start *start);

/* Keeps a view's steps out, and has them look for its feeds again. */
extern void weir_start_lock_feeds(Oid relid);

/* Whether an input's rows are events, which can be skipped.  A row that may go must first come. */
extern bool weir_start_has_events(const ViewPlan *plan, int input);

/* Raises an error if the stream has none. */
extern LogInfo *weir_start_log_of(Oid stream);

#endif
