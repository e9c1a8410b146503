/*
 * locks.h
 *		Keeps Weir's lock waits from harming those who merely write.
 */
#ifndef WEIR_CATALOG_LOCKS_H
#define WEIR_CATALOG_LOCKS_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

/* From now until it ends, this transaction is the one that fails if it is in a deadlock. */
extern void weir_locks_give_way(void);

/* Adds a relation to a list for weir_locks_take(). */
extern List *weir_locks_add(List *wanted, Oid relid, LOCKMODE mode);

/*
 * Takes all those locks, in whatever order other transactions allow, and gives
 * way from then on.  Raises a deadlock if a lock that was held before is part
 * of it, or if no order works in a great many attempts.
 */
extern void weir_locks_take(List *wanted);

/* Whether some process waits for a relation that this one has locked.  It is not cheap. */
extern bool weir_locks_hold_up_others(void);

/* Gives up a relation's AccessShareLock, however often it was taken.  Not in a subtransaction. */
extern void weir_locks_let_go(Oid relid);

/* The same for a type that this subtransaction has made, which nobody else can see to drop. */
extern void weir_locks_let_go_of_new_type(Oid type);

/* The part of the server's table of locks that this process fills.  It is slow to find out. */
extern double weir_locks_share_held(void);

#endif
