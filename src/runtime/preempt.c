/*
 * preempt.c
 *		Cancels a long step that keeps a statement from a relation.
 *
 * Workers are superuser sessions, which a view's owner may not signal.  Without
 * this, the owner could not pause, replace or drop a view whose query hangs, nor
 * alter or drop what it reads, and all users of such a relation would queue
 * behind the attempt.  A step that is cancelled here is rolled back, and counts
 * as having yielded.
 *
 * A step may also be long and sound.  One of 8 seconds would never end if it
 * gave way each time that a table which it looks up is refreshed, say every 6.
 * So each cancellation doubles the time that the view's next step is allowed.
 * That does not hold against a statement on the view itself, or a DROP.  Only
 * to a DROP does a source give way.
 *
 * A first read is known to be long, and the writers of its table queue behind
 * whoever waits for it, so it gives way sooner.  It is known to be sound as long as
 * it gets on, and then the doubling holds against a DROP too.
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/table.h"
#include "runtime/board.h"
#include "runtime/preempt.h"

/* Longer than a time slice and the end of an ordinary step. */
#define LONG_STEP_US (5 * USECS_PER_SEC)
#define LONG_FIRST_READ_US USECS_PER_SEC
#define MAX_DOUBLINGS 10

/* The time that a worker has to obey a cancellation. */
#define CANCEL_US (2 * USECS_PER_SEC)

/* SQL's advisory locks are of kinds 1 and 2. */
#define DROP_LOCK_KIND 0x5744

/* By worker slot, when its task was first cancelled; or a time before the task began. */
static TimestampTz *cancelled_at;

/* Held by a transaction that drops something, for the launcher to see.  Nobody waits for it. */
static LOCKTAG
drop_lock(Oid database)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, database, ExtensionRelationId, 0, DROP_LOCK_KIND);
	return tag;
}

void
weir_preempt_announce(const Node *stmt)
{
	LOCKTAG tag = drop_lock(MyDatabaseId);

	if ((IsA(stmt, DropStmt) || IsA(stmt, DropOwnedStmt)) && weir_is_installed())
		(void) LockAcquire(&tag, ShareLock, false, false);
}

static bool
is_on(const LockInstanceData *lock, const LOCKTAG *tag)
{
	return memcmp(&lock->locktag, tag, sizeof(LOCKTAG)) == 0;
}

static bool
is_dropping(const LockData *locks, int pid, Oid database)
{
	LOCKTAG tag = drop_lock(database);

	for (int i = 0; i < locks->nelements; i++)
	{
		if (locks->locks[i].pid == pid && is_on(&locks->locks[i], &tag))
			return true;
	}
	return false;
}

static bool
is_blocked_by(const LockData *locks, const LockInstanceData *waiter, int pid)
{
	LOCKMASK conflicts =
		GetLockTagsMethodTable(&waiter->locktag)->conflictTab[waiter->waitLockMode];

	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->pid == pid && (lock->holdMask & conflicts) != 0 && is_on(lock, &waiter->locktag))
			return pid != waiter->pid;
	}
	return false;
}

/* Of the views whose step that worker is taking, the wanted one or else the first; or NULL. */
static SharedView *
view_of(const WorkerSlot *slot, Oid wanted)
{
	SharedView *found = NULL;

	foreach_view(view, weir_database_find(slot->database))
	{
		if (view->claimant == slot && (view->relid == wanted || (view->leads && found == NULL)))
			found = view;
	}
	return found;
}

/* A function can catch a cancellation and go on, but not the end of its process. */
static void
interrupt(const WorkerSlot *slot, TimestampTz now)
{
	TimestampTz *first = &cancelled_at[slot - weir_cluster->workers];

	if (*first < slot->busy_since)
		*first = now;
	(void) kill(slot->pid, now - *first < CANCEL_US ? SIGINT : SIGTERM);
}

static bool
is_getting_on(const WorkerSlot *slot, TimestampTz now)
{
	foreach_view(view, weir_database_find(slot->database))
	{
		if (view->claimant == slot && view->first_read.rows > 0 &&
			now - view->first_read.moved_at < LONG_STEP_US)
			return true;
	}
	return false;
}

/* How long a step may have run before it gives way. */
static int64
patience_us(const WorkerSlot *slot, const SharedView *view, Oid wanted, bool dropping,
			TimestampTz now)
{
	const SharedView *leader = view_of(slot, InvalidOid);
	int64 least_us = leader->size == STEP_FIRST_READ ? LONG_FIRST_READ_US : LONG_STEP_US;

	if (wanted == view->relid || (dropping && !is_getting_on(slot, now)))
		return least_us;
	return least_us << Min(view->preemptions, MAX_DOUBLINGS);
}

/* Needs the cluster lock. */
static void
preempt(const WorkerSlot *slot, Oid wanted, bool dropping, TimestampTz now)
{
	int64 busy_us = now - slot->busy_since;
	SharedView *view = view_of(slot, wanted);

	if (slot->role == ROLE_POLLER && dropping && busy_us >= LONG_STEP_US)
		interrupt(slot, now);
	else if (view != NULL && busy_us >= patience_us(slot, view, wanted, dropping, now))
	{
		view->preemptions += !view->preempted;
		view->preempted = true;
		interrupt(slot, now);
	}
}

/* seen is a copy of the slot from before the locks were read. */
static void
let_waiters_pass(const WorkerSlot *slot, const WorkerSlot *seen, const LockData *locks,
				 TimestampTz now)
{
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *waiter = &locks->locks[i];
		bool dropping;

		if (waiter->locktag.locktag_type != LOCKTAG_RELATION || waiter->waitLockMode == NoLock ||
			!is_blocked_by(locks, waiter, seen->pid))
			continue;
		dropping = is_dropping(locks, waiter->pid, seen->database);
		weir_cluster_lock();
		if (OidIsValid(slot->database) && slot->busy_since == seen->busy_since)
			preempt(slot, waiter->locktag.locktag_field2, dropping, now);
		weir_cluster_unlock();
	}
}

void
weir_preempt_steps(void)
{
	TimestampTz now = GetCurrentTimestamp();
	WorkerSlot *seen = palloc(max_worker_processes * sizeof(WorkerSlot));
	LockData *locks = NULL;

	if (cancelled_at == NULL)
		cancelled_at =
			MemoryContextAllocZero(TopMemoryContext, max_worker_processes * sizeof(TimestampTz));
	weir_cluster_lock();
	memcpy(seen, weir_cluster->workers, max_worker_processes * sizeof(WorkerSlot));
	weir_cluster_unlock();
	for (int i = 0; i < max_worker_processes; i++)
	{
		if (!OidIsValid(seen[i].database) || seen[i].busy_since == 0 ||
			now - seen[i].busy_since < LONG_FIRST_READ_US)
			continue;
		locks = locks ? locks : GetLockStatusData();
		let_waiters_pass(&weir_cluster->workers[i], &seen[i], locks, now);
	}
}
