/*
 * follow.h
 *		Fills feeds with the rows of tables, and with their changes.
 */
#ifndef WEIR_SOURCE_FOLLOW_H
#define WEIR_SOURCE_FOLLOW_H

#include "catalog/trigger.h"
#include "stream/log.h"

/* Raises an error unless the current user may follow that table. */
extern void weir_follow_check_table(Oid relid);

/* These add, to a list for weir_locks_take(), the locks that starting or stopping a feed takes. */
extern List *weir_follow_locks_to_start(List *wanted, Oid relid, bool only);
extern List *weir_follow_locks_to_stop(List *wanted, const LogInfo *feed);

/* Seeds a new feed with a table's rows, and has its changes written there from now on. */
extern void weir_follow_start(const LogInfo *feed, bool only);

/* Removes the feed's triggers, if the table still exists, and keeps its writers out. */
extern void weir_follow_stop(const LogInfo *feed);

/*
 * Whether a feed was started with the other value of "only".  Raises an error
 * if one of its tables lacks the triggers, as after a partial restore.
 */
extern bool weir_follow_scope_differs(const LogInfo *feed, bool only);

/* Whether some feed takes that column of the table. */
extern bool weir_follow_takes_column(Oid relid, const char *name);

/* Call once a table has gained or lost a parent: its rows enter or leave that parent's feeds. */
extern void weir_follow_reattach(Oid relid);

/* Call as DETACH CONCURRENTLY commits its first transaction, after which queries omit the rows. */
extern void weir_follow_detach_pending(Oid relid);

/* Call when a restore has enabled one of a table's triggers, which goes if it is of no use. */
extern void weir_follow_trigger_restored(Oid relid);

/* Whether the feed that a trigger writes to exists. */
extern bool weir_follow_has_feed(const OwnTrigger *trigger);

/* Call before any part of a table is dropped: its rows leave its ancestors' feeds. */
extern void weir_follow_dropping(Oid relid);

#endif
