/*
 * utility.c
 *		What the runtime must know about utility statements, in any database.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

#include "catalog/table.h"
#include "runtime/board.h"
#include "runtime/dismiss.h"
#include "runtime/preempt.h"
#include "runtime/utility.h"
#include "source/source.h"

#define LISTENER_MS 2000 /* for one to start */
#define POLL_MS 2

/* It goes by shared memory alone, since NOTIFY must not take the transaction's snapshot. */
void
weir_runtime_before_notify(void)
{
	static bool waited;
	TimestampTz deadline;
	SharedDatabase *db;
	uint64 asked;

	if (waited || MyBackendType != B_BACKEND)
		return;
	waited = true;
	if (RecoveryInProgress() || !weir_is_installed())
		return;

	deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), LISTENER_MS);
	db = weir_my_database();
	weir_cluster_lock();
	asked = db->reloads_asked;
	while (db->reloads_done < asked && GetCurrentTimestamp() < deadline)
	{
		weir_cluster_unlock();
		weir_nap(POLL_MS);
		weir_cluster_lock();
	}
	weir_cluster_unlock();
	weir_sources_await_listener(deadline);
}

void
weir_runtime_before_utility(Node *stmt)
{
	weir_preempt_announce(stmt);
	if (IsA(stmt, NotifyStmt))
		weir_runtime_before_notify();
	else
		weir_dismiss_before(stmt);
}

/*
 * A continuous view over a replaced plain view may have other inputs now, whose events would not
 * wake it.  Its step waits for the plain view's lock, and so sees the outcome of the transaction.
 */
static void
step_all_views(void)
{
	SharedDatabase *db = weir_my_database();

	weir_cluster_lock();
	foreach_view(view, db)
	{
		view->woken = true;
		view->wake_at = DT_NOBEGIN;
	}
	weir_cluster_unlock();
	weir_reload_at_commit();
}

void
weir_runtime_after_utility(Node *stmt)
{
	weir_dismiss_after(stmt);
	if (IsA(stmt, TransactionStmt) &&
		((TransactionStmt *) stmt)->kind == TRANS_STMT_COMMIT_PREPARED && weir_is_installed())
		weir_reload_at_commit();
	else if (IsA(stmt, ViewStmt) && ((ViewStmt *) stmt)->replace && !IsBinaryUpgrade &&
			 weir_is_installed())
		step_all_views();

	/* Workers do not watch pg_type, but plan again whenever functions change. */
	else if (IsA(stmt, AlterDomainStmt) && weir_is_installed())
		CacheInvalidateCatalog(ProcedureRelationId);
}
