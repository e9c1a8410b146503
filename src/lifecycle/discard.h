/*
 * discard.h
 *		Deletes what is stored for a view that is dropped or started again.
 */
#ifndef WEIR_LIFECYCLE_DISCARD_H
#define WEIR_LIFECYCLE_DISCARD_H

#include "catalog/progress.h"
#include "operator/node.h"

/* Deletes all that was stored for a dropped relation, if it was a view. */
extern void weir_discard_view(Oid relid);

/* The same in parts, for a restart.  First its state, and the feeds that it has from other views.
 */
extern void weir_discard_state(const ViewProgress *progress);

/*
 * Adds the locks on the tables that have triggers for a progress row, unless the
 * plan that takes its place keeps them.  Either may be NULL.
 */
extern List *weir_discard_add_locks(List *wanted, const ViewProgress *progress,
									const ViewPlan *next);

/* With those locks: leaves its tables, and deletes its progress row. */
extern void weir_discard_progress(const ViewProgress *progress);

#endif
