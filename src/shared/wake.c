/*
 * wake.c
 *		Tells workers that a transaction has left them something to do.
 *
 * The news is given after the commit has become visible, and a worker clears
 * it before taking its snapshot, so none is lost.  Only the first commit since
 * the sequencer last looked takes the lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "shared/cluster.h"

/* Less WAL than this is not worth a signal. */
#define WAL_WORTH_WAKING_BYTES (256 * 1024)

static bool wake_pending;
static bool reload_pending;
static bool reload_committed;

void
weir_wake_launcher(void)
{
	Latch *latch = weir_cluster->launcher;

	if (latch != NULL)
		SetLatch(latch);
}

void
weir_nap(long ms)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, ms,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

void
weir_wake_wal_writer(void)
{
	static XLogRecPtr woken_at;

	if (XactLastRecEnd < woken_at + WAL_WORTH_WAKING_BYTES)
		return;
	woken_at = XactLastRecEnd;
	XLogSetAsyncXactLSN(XactLastRecEnd);
}

/* Always taking the first idle worker keeps its caches warm, and lets the others leave. */
bool
weir_database_rouse_idle(SharedDatabase *db)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	for (int i = 0; i < max_worker_processes; i++)
	{
		WorkerSlot *slot = &weir_cluster->workers[i];

		if (slot->database == db->oid && slot->role == ROLE_POOL && slot->idle && !slot->leave)
		{
			weir_cluster_wake(slot->latch);
			return true;
		}
	}
	return false;
}

void
weir_database_rouse(SharedDatabase *db)
{
	if (weir_database_rouse_idle(db))
		return;
	if (weir_cluster->launcher == NULL && db->starved_since == 0)
		db->starved_since = GetCurrentTimestamp();
	weir_wake_launcher();
}

void
weir_database_reload(SharedDatabase *db)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	db->reloads_asked++;
	db->failure.retry_at = 0;
	pg_atomic_write_u32(&db->written, 1);
	weir_database_rouse(db);
}

static void
announce_writes(SharedDatabase *db)
{
	if (pg_atomic_exchange_u32(&db->written, 1) != 0)
		return;
	weir_cluster_lock();
	if (db->sequencer == NULL)
		weir_database_rouse(db);
	weir_cluster_unlock();
}

/* A prepared transaction is announced by whoever runs COMMIT PREPARED. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (!wake_pending)
		return;
	if (event == XACT_EVENT_COMMIT && reload_pending)
		reload_committed = true;
	else if (event == XACT_EVENT_COMMIT)
		announce_writes(arg);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		wake_pending = reload_pending = false;
}

/*
 * The callback above runs before the commit's invalidations are sent.  A worker
 * that reloaded then could find a view's old owner or options in its caches.
 */
static void
after_invalidations(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	if (!reload_committed || phase != RESOURCE_RELEASE_AFTER_LOCKS ||
		CurrentResourceOwner != TopTransactionResourceOwner)
		return;
	reload_committed = false;
	weir_cluster_lock();
	weir_database_reload(arg);
	weir_cluster_unlock();
}

void
weir_wake_at_commit(void)
{
	static bool registered;

	if (!registered)
	{
		RegisterXactCallback(at_transaction_end, weir_my_database());
		RegisterResourceReleaseCallback(after_invalidations, weir_my_database());
		registered = true;
	}
	wake_pending = true;
}

void
weir_reload_at_commit(void)
{
	weir_wake_at_commit();
	reload_pending = true;
}
