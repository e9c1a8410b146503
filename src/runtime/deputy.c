/*
 * deputy.c
 *		The task of a worker that runs shares of another's step.
 *
 * A deputy has a read-only transaction of its own, with the leader's snapshot.
 * PostgreSQL's parallel workers would have the leader's very transaction, but they take
 * milliseconds to start, and before version 17 cannot have the subtransactions with
 * which a bad row is found.
 *
 * So the lock manager does not know that the leader waits for its deputies.  To keep
 * out of a deadlock that it could not see, a deputy gives up where it would have to wait.
 * That and any other error cost only time, as the leader then does the work itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "runtime/runner.h"
#include "runtime/task.h"
#include "shared/crash.h"

#define LOCK_TIMEOUT "20ms"

struct Deputy
{
	WorkerSlot *slot;

	/* The view may leave the board whenever the deputy has no share. */
	int64 id;
	Oid relid;
	Offer offer;
	dsa_pointer memory;
};

Deputy *
weir_deputy_create(SharedView *view, WorkerSlot *slot)
{
	static Deputy deputy;

	Assert(LWLockHeldByMe(weir_cluster->lock) && view->offer.seats > 0);
	view->offer.seats--;
	deputy = (Deputy){slot, view->id, view->relid, view->offer, view->memory};
	return &deputy;
}

/* With the lock.  NULL if the deal is over. */
static SharedView *
find_dealing(const Deputy *deputy, SharedDatabase *db)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	foreach_view(view, db)
	{
		if (view->offer.serial == deputy->offer.serial && view->claimant != NULL)
			return view;
	}
	return NULL;
}

/* Reports the last share as done.  Returns the next, or -1. */
static int
take_share(Deputy *deputy, SharedDatabase *db)
{
	SharedView *view;
	int share;

	weir_cluster_lock();
	view = find_dealing(deputy, db);
	share = view ? weir_offer_take(&view->offer) : -1;
	if (share >= 0)
		view->offer.deputed++;
	if (view != NULL)
		SetLatch(view->claimant->latch);
	deputy->slot->deal = share >= 0 ? deputy->offer.serial : 0;
	weir_cluster_unlock();
	return share;
}

static bool
begin(const Deputy *deputy)
{
	weir_task_begin();
	XactReadOnly = true;
	set_config_option("lock_timeout", LOCK_TIMEOUT, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
					  true, 0, false);
	return ConditionalLockRelationOid(deputy->relid, RowExclusiveLock);
}

/* In a transaction of its own: what the worker keeps must not be read under an old snapshot. */
static void
load_view(const Deputy *deputy)
{
	ViewProgress *progress;
	Obstacle obstacle;

	if (begin(deputy) && (progress = weir_progress_read(deputy->id)) != NULL)
		(void) weir_runner_get(progress, &obstacle);
	CommitTransactionCommand();
}

static void
add_error_context(void *arg)
{
	errcontext("%s", (const char *) arg);
}

static void
run_shares(Deputy *deputy, SharedDatabase *db, const Runner *runner)
{
	const Deal *deal = &deputy->offer.deal;
	char *activity =
		psprintf("a share of continuous view %s",
				 quote_qualified_identifier(get_namespace_name(get_rel_namespace(deputy->relid)),
											get_rel_name(deputy->relid)));
	ErrorContextCallback callback = {error_context_stack, add_error_context, activity};
	int share = take_share(deputy, db);
	ViewIdentity identity;

	if (share < 0)
		return;
	pgstat_report_activity(STATE_RUNNING, activity);
	error_context_stack = &callback;
	XactIsoLevel = XACT_REPEATABLE_READ;
	ImportSnapshot(deputy->offer.snapshot);
	PushActiveSnapshot(GetTransactionSnapshot());
	weir_runner_enter(runner, &identity);
	if (deal->uses_store)
		weir_store_attach(runner->store, deputy->memory);
	do
	{
		weir_test_point("share-taken");
		weir_pipeline_run_share(runner->pipeline, deal, share);
	} while ((share = take_share(deputy, db)) >= 0);
	weir_runner_leave(&identity);
	PopActiveSnapshot();
	error_context_stack = callback.previous;
}

void
weir_deputy_run(Deputy *deputy, SharedDatabase *db)
{
	const Runner *runner;

	weir_crash_enter(WORK_STEP, deputy->id);
	load_view(deputy);

	/* A function that was replaced or altered since the step began gives another plan. */
	if (begin(deputy) && (runner = weir_runner_find(deputy->id)) != NULL &&
		runner->identity == deputy->offer.identity)
		run_shares(deputy, db, runner);
	CommitTransactionCommand();
}

bool
weir_deputy_expects(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_READ_ONLY_SQL_TRANSACTION;
}

int64
weir_deputy_view(const Deputy *deputy)
{
	return deputy->id;
}

void
weir_deputy_end(Deputy *deputy, SharedDatabase *db)
{
	SharedView *view = deputy->slot->deal != 0 ? find_dealing(deputy, db) : NULL;

	deputy->slot->deal = 0;
	if (view == NULL)
		return;
	view->offer.failed = true;
	SetLatch(view->claimant->latch);
}
