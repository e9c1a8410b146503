/*
 * restart.h
 *		Has views computed again, and says beforehand what that would lose.
 *
 * All of it happens in the caller's transaction, which has an active snapshot.
 */
#ifndef WEIR_LIFECYCLE_RESTART_H
#define WEIR_LIFECYCLE_RESTART_H

#include "lifecycle/start.h"

typedef struct RestartOptions
{
	bool replaced;			/* it has a new definition */
	bool force;				/* go on even if results that need events that are gone will be lost */
	bool from_now;			/* take no retained event */
	bool faithful;			/* fail unless the same events would be read, with the same outcome */
	bool whole;				/* fail if closed windows would have to be left as they are */
	const Manifest *former; /* if it is replaced, and that is known: with expired.at up to date */
	const ViewPlan *former_plan; /* likewise */
} RestartOptions;

/* Has a view, and all views that read it, computed again.  Their rows stay until then. */
extern void weir_restart_view(Oid relid, RestartOptions options);

/*
 * The same in parts.  The first locks and plans the view and its readers, and
 * returns their Starts, the view's first.  It changes no more than the planner's
 * choices for the view.  The second gives one that the options do not allow, or NULL.
 */
extern List *weir_restart_assess(Oid relid, RestartOptions options);
extern const Start *weir_restart_find_loss(List *starts, RestartOptions options);
extern void weir_restart_finish(List *starts);

/* Lets a query without state that has lost events go on where the old one stopped, if it can. */
extern bool weir_restart_take_over(Start *start, int former_columns);

/* No event of the view's streams is later than this, nor is its watermark. */
extern int64 weir_restart_newest(const Start *start);

/*
 * For a step that finds its state doubtful: restarts the view if that loses nothing,
 * and with whole, only if it also mends every row.  Returns whether it did.
 */
extern bool weir_restart_renew(Oid relid, bool whole);

#endif
