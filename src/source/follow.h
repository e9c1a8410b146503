/*
 * follow.h
 *		Has the changes to tables written to their logs.
 */
#ifndef WEIR_SOURCE_FOLLOW_H
#define WEIR_SOURCE_FOLLOW_H

#include "catalog/trigger.h"
#include "log/log.h"

/* Raises an error unless the current user may follow that table. */
extern void weir_follow_check_table(Oid relid);

/* These add, to a list for weir_locks_take(), the locks that starting or stopping a log takes. */
extern List *weir_follow_locks_to_start(List *wanted, Oid relid, bool only);
extern List *weir_follow_locks_to_stop(List *wanted, const LogInfo *log);

/*
 * Has a table's changes in those columns logged for a view from now on.  Returns
 * where the view starts; nothing from there on is trimmed until the transaction ends.
 */
extern LogCursor weir_follow_start(Oid relid, bool only, int64 view, int ncolumns,
								   const AttrNumber *columns);

/*
 * Drops the log and its triggers if no other view reads it.  Otherwise it takes
 * no more locks than starting does.  The table may be gone.
 */
extern void weir_follow_stop(const LogInfo *log, int64 view);

/*
 * Whether a log was started with the other value of "only".  Raises an error
 * if one of its tables lacks the triggers, as after a partial restore.
 */
extern bool weir_follow_scope_differs(const LogInfo *log, bool only);

/* Whether some log takes that column of the table. */
extern bool weir_follow_takes_column(Oid relid, const char *name);

/* Call once a table has gained or lost a parent: its rows enter or leave that parent's logs. */
extern void weir_follow_reattach(Oid relid);

/* Call as DETACH CONCURRENTLY commits its first transaction, after which queries omit the rows. */
extern void weir_follow_detach_pending(Oid relid);

/* Call when a restore has enabled one of a table's triggers, which goes if it is of no use. */
extern void weir_follow_trigger_restored(Oid relid);

/* Whether the log that a trigger writes to exists. */
extern bool weir_follow_has_feed(const OwnTrigger *trigger);

/* Call before any part of a table is dropped: its rows leave its ancestors' logs. */
extern void weir_follow_dropping(Oid relid);

#endif
