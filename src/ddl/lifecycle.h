/*
 * lifecycle.h
 *		Starts views, starts them again, and clears up after them.
 *
 * All of it happens in the caller's transaction, which has an active snapshot.
 */
#ifndef WEIR_DDL_LIFECYCLE_H
#define WEIR_DDL_LIFECYCLE_H

#include "catalog/manifest.h"
#include "catalog/progress.h"
#include "catalog/view.h"
#include "ddl/history.h"

typedef struct RestartOptions
{
	bool replaced;			/* it has a new definition */
	bool force;				/* go on even if results that need events that are gone will be lost */
	bool from_now;			/* take no retained event */
	bool faithful;			/* fail unless the same events would be read, with the same outcome */
	bool whole;				/* fail if closed windows would have to be left as they are */
	const Manifest *former; /* if it is replaced, and that is known: with expired_at up to date */
	const ViewPlan *former_plan; /* likewise */
} RestartOptions;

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
extern ViewPlan *weir_lifecycle_start(Oid relid, bool from_now);

/* Has a view, and all views that read it, computed again.  Their rows stay until then. */
extern void weir_lifecycle_restart(Oid relid, RestartOptions options);

/*
 * The same in parts.  The first locks and plans the view and its readers, and
 * returns their Starts, the view's first.  It changes no more than the planner's
 * choices for the view.  The second gives one that the options do not allow, or NULL.
 */
extern List *weir_lifecycle_assess(Oid relid, RestartOptions options);
extern const Start *weir_lifecycle_find_loss(List *starts, RestartOptions options);
extern void weir_lifecycle_finish(List *starts);

/* Lets a query without state that has lost events go on where the old one stopped, if it can. */
extern bool weir_lifecycle_take_over(Start *start, int former_columns);

/* No event of the view's streams is later than this, nor is its watermark. */
extern int64 weir_lifecycle_newest(const Start *start);

/* The same as restarting, but unasked, if it loses nothing; with whole, if it mends every row. Says
 * if it did. */
extern bool weir_lifecycle_renew(Oid relid, bool whole);

/* Starts a view that was restored without its progress, or says why it must be rebuilt. */
extern void weir_lifecycle_revive(Oid relid);

/* Deletes all that was stored for a dropped relation, if it was a view. */
extern void weir_lifecycle_forget(Oid relid);

#endif
