/*
 * locks.c
 *		Keeps Weir's lock waits from harming those who merely write.
 *
 * PostgreSQL looks for a deadlock once a wait, after deadlock_timeout, and
 * whoever finds one fails.  Say a rebuild has locked table a and has waited two
 * seconds for b, when the writer of b goes on to a.  The rebuild has had its
 * look, so the writer would be the victim.  A transaction that gives way looks
 * again and again, and so finds the cycle long before the writer does.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "catalog/pg_type_d.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "catalog/locks.h"
#include "shared/attempt.h"

#define LOOKS_PER_DEADLOCK_TIMEOUT 50
#define MOST_ATTEMPTS 1000
#define MOST_STANDOFFS 5
#define LONGEST_PAUSE_US 20000

typedef struct WantedLock
{
	Oid relid;
	LOCKMODE mode;
} WantedLock;

typedef struct Taking
{
	List *wanted;
	WantedLock *awaited;
} Taking;

static TimeoutId look_timer;

static void
at_transaction_end(XactEvent event, void *arg)
{
	if ((event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE) &&
		get_timeout_active(look_timer))
		disable_timeout(look_timer, false);
}

/*
 * Whether this process seems to wait for an autovacuum that is truncating a table, which holds
 * these two locks on it.  This runs in a signal handler, and so reads without a lock.  After a
 * wrong answer there is still PostgreSQL's own look.
 */
static bool
awaits_truncation(void)
{
	const LOCK *awaited = MyProc->waitLock;
	LOCKMASK both = LOCKBIT_ON(ShareUpdateExclusiveLock) | LOCKBIT_ON(AccessExclusiveLock);

	if (awaited == NULL || (awaited->grantMask & both) != both)
		return false;
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		const PGPROC *other = &ProcGlobal->allProcs[i];

		if (other->pid != 0 && other->databaseId == MyDatabaseId &&
			(other->statusFlags & PROC_IS_AUTOVACUUM))
			return true;
	}
	return false;
}

/* A look also cancels an autovacuum that is in the way.  One that truncates lets go by itself. */
static void
look_for_deadlock(void)
{
	if (!awaits_truncation())
		CheckDeadLockAlert();
}

void
weir_locks_give_way(void)
{
	static bool registered = false;
	int every_ms = Max(DeadlockTimeout / LOOKS_PER_DEADLOCK_TIMEOUT, 1);

	if (!registered)
	{
		look_timer = RegisterTimeout(USER_TIMEOUT, look_for_deadlock);
		RegisterXactCallback(at_transaction_end, NULL);
		registered = true;
	}

	/* Each look would be logged as a long wait. */
	if (log_lock_waits)
		set_config_option("log_lock_waits", "off", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
						  0, false);
	enable_timeout_every(look_timer, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), every_ms),
						 every_ms);
}

List *
weir_locks_add(List *wanted, Oid relid, LOCKMODE mode)
{
	WantedLock *lock = palloc(sizeof(WantedLock));

	*lock = (WantedLock){relid, mode};
	return lappend(wanted, lock);
}

static void
take_in_order(void *arg)
{
	Taking *taking = arg;
	ListCell *cell;

	foreach(cell, taking->wanted)
	{
		taking->awaited = lfirst(cell);
		LockRelationOid(taking->awaited->relid, taking->awaited->mode);
	}
}

void
weir_locks_take(List *wanted)
{
	Taking taking = {wanted};
	int standoffs = 0;
	ErrorData *error;

	weir_locks_give_way();
	for (int attempts = 1; wanted != NIL && (error = weir_attempt(take_in_order, &taking)) != NULL;
		 attempts++)
	{
		/*
		 * If the first lock led to a deadlock, letting go of the others cannot help.  But the other
		 * party may be a step, which gives way too, and next time has its look before ours.
		 */
		standoffs += taking.awaited == linitial(taking.wanted);
		if (error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED || standoffs == MOST_STANDOFFS ||
			attempts == MOST_ATTEMPTS)
			ReThrowError(error);
		FreeErrorData(error);
		taking.wanted = lcons(taking.awaited, list_delete_ptr(taking.wanted, taking.awaited));

		/*
		 * The writers that we held up have all been let go at once, and each is
		 * between its two tables: the worst moment to try again.
		 */
		pg_usleep((long) pg_prng_uint64_range(&pg_global_prng_state, 0, LONGEST_PAUSE_US));
		CHECK_FOR_INTERRUPTS();
		weir_locks_give_way(); /* for a whole interval until the next look */
	}
}

/* Asking for a lock is the one way that every major has to learn whether it is held. */
static void
let_go(const LOCKTAG *tag)
{
	LockAcquireResult result;

	do
	{
		result = LockAcquire(tag, AccessShareLock, false, true);
		if (result != LOCKACQUIRE_NOT_AVAIL)
			(void) LockRelease(tag, AccessShareLock, false);
	} while ((result == LOCKACQUIRE_ALREADY_HELD || result == LOCKACQUIRE_ALREADY_CLEAR) &&
			 LockRelease(tag, AccessShareLock, false));
}

void
weir_locks_let_go(Oid relid)
{
	LOCKTAG tag;

	Assert(!IsSubTransaction());
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	let_go(&tag);
}

void
weir_locks_let_go_of_new_type(Oid type)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, TypeRelationId, type, 0);
	let_go(&tag);
}

static bool
holds_up(const LockData *locks, const LockInstanceData *waiter)
{
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->pid != MyProcPid ||
			memcmp(&lock->locktag, &waiter->locktag, sizeof(LOCKTAG)) != 0)
			continue;
		for (LOCKMODE mode = 1; mode <= MaxLockMode; mode++)
			if ((lock->holdMask & LOCKBIT_ON(mode)) != 0 &&
				DoLockModesConflict(mode, waiter->waitLockMode))
				return true;
	}
	return false;
}

bool
weir_locks_hold_up_others(void)
{
	LockData *locks = GetLockStatusData();
	bool found = false;

	for (int i = 0; i < locks->nelements && !found; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		found = lock->locktag.locktag_type == LOCKTAG_RELATION && lock->waitLockMode != NoLock &&
				holds_up(locks, lock);
	}
	pfree(locks->locks);
	pfree(locks);
	return found;
}

/* An object takes one place in the table, in however many modes it is locked. */
double
weir_locks_share_held(void)
{
	LockData *locks = GetLockStatusData();
	int held = 0;

	for (int i = 0; i < locks->nelements; i++)
		held += locks->locks[i].pid == MyProcPid && !locks->locks[i].fastpath;
	pfree(locks->locks);
	pfree(locks);
	return held / ((double) max_locks_per_xact * (MaxBackends + max_prepared_xacts));
}
