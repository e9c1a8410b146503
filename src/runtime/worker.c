/*
 * worker.c
 *		The life of a worker: connect, take tasks, and leave when there are none.
 *
 * A worker is a superuser session whose settings the database's owner could
 * otherwise choose, so it overrides those that matter.  Between tasks it holds
 * no snapshot and no lock.  However it exits, short of a crash that restarts
 * the server, its claim is released for another to take.
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "storage/sinval.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "runtime/process.h"
#include "runtime/runner.h"
#include "runtime/task.h"
#include "shared/crash.h"
#include "source/source.h"

#define IDLE_EXIT_US (10 * USECS_PER_SEC)
#define STATISTICS_DELAY_US USECS_PER_SEC

/* Freed memory that a busy worker keeps for its next batch or step. */
#define SPARE_BYTES (64 * 1024 * 1024)

static WorkerSlot *my_slot;
static SharedDatabase *my_db;
static Task my_task;
static List *my_views; /* the SharedViews of a step, in TopMemoryContext */
static Deputy *my_deputy;
static bool connected;

static void
release_task(void)
{
	ListCell *cell;

	if (my_task.kind == TASK_UPKEEP)
		my_db->sequencer = NULL;
	if (my_deputy != NULL)
		weir_deputy_end(my_deputy, my_db);
	my_deputy = NULL;
	foreach(cell, my_views)
		((SharedView *) lfirst(cell))->claimant = NULL;
	list_free(my_views);
	my_views = NIL;
	my_task.kind = TASK_NONE;
	my_slot->busy_since = 0;
}

/* Runs after the last transaction has been rolled back. */
static void
leave_slot(int code, Datum arg)
{
	LWLockReleaseAll();

	/* Any other code means that a library has called exit(), which can be a crash too. */
	if (code == 0 || code == 1)
		weir_crash_leave(false);
	weir_cluster_lock();
	if (my_task.kind == TASK_STEP)
		weir_step_abandon(my_views, my_db);
	else if (my_task.kind == TASK_UPKEEP || (!connected && !my_slot->leave))
		weir_upkeep_fail(my_db, NULL);
	weir_cluster->list_databases |= !connected;
	release_task();
	weir_cluster_unlock();

	/* The slot keeps the database's entry from being freed. */
	weir_board_sweep(my_db);
	ConditionVariableBroadcast(&my_db->changed);
	weir_cluster_lock();
	my_slot->database = InvalidOid;
	weir_cluster_unlock();
	weir_wake_launcher();
}

static bool
enter_slot(WorkerSlot *slot)
{
	uint32 generation;

	memcpy(&generation, MyBgworkerEntry->bgw_extra, sizeof(generation));
	weir_cluster_lock();
	if (OidIsValid(slot->database) && slot->generation == generation)
	{
		my_db = weir_database_find(slot->database);
		my_slot = slot;
		slot->pid = MyProcPid;
		slot->latch = MyLatch;
	}
	weir_cluster_unlock();
	if (my_slot != NULL)
		before_shmem_exit(leave_slot, 0);
	return my_slot != NULL;
}

static void
override_settings(void)
{
	static const char *const settings[][2] = {{"role", "none"},
											  {"search_path", "pg_catalog, pg_temp"},
											  {"default_transaction_isolation", "read committed"},
											  {"default_transaction_read_only", "off"},
											  {"statement_timeout", "0"},
											  {"lock_timeout", "0"},
											  {"transaction_timeout", "0"},
											  {"exit_on_error", "off"},
											  {"row_security", "on"},
											  {"max_parallel_workers_per_gather", "0"},
											  {"jit", "off"}};

	for (int i = 0; i < (int) lengthof(settings); i++)
	{
		if (GetConfigOption(settings[i][0], true, false) != NULL)
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	}

	/* Notifications reach the listener converted to this, as they would a client. */
	SetConfigOption("client_encoding", GetDatabaseEncodingName(), PGC_SUSET, PGC_S_OVERRIDE);
}

static void
handle_signals(void)
{
	/* A cancel request is meant for a task. */
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();
	if (catchupInterruptPending)
		ProcessCatchupInterrupt();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
		weir_runners_prune(NULL);
	}
}

/*
 * Left to itself, glibc hands back to the kernel the megabytes that each batch frees, and the
 * next batch takes a page fault for every 4 kB of them: a tenth of the cost of a wide row.
 */
static void
keep_spare_memory(void)
{
#ifdef __GLIBC__
	mallopt(M_TRIM_THRESHOLD, SPARE_BYTES);
	mallopt(M_MMAP_THRESHOLD, SPARE_BYTES / 2);
#endif
}

static void
release_spare_memory(void)
{
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}

/* Sleeps until woken or until that time.  Given a pause, hands in statistics and spare memory. */
static void
sleep_until(TimestampTz until)
{
	TimestampTz now = GetCurrentTimestamp();
	bool unreported = pgstat_report_stat(false) > 0;
	int woken_by;

	until = Min(until, now + (unreported ? STATISTICS_DELAY_US : IDLE_EXIT_US));
	pgstat_report_activity(STATE_IDLE, NULL);
	woken_by = WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 TimestampDifferenceMilliseconds(now, until), PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	if (unreported && (woken_by & WL_TIMEOUT))
	{
		pgstat_report_stat(true);
		release_spare_memory();
	}
}

/* Claims the next task, if there is one.  Returns false if the worker should exit. */
static bool
claim_task(bool prefer_step, TimestampTz idle_until)
{
	TimestampTz now = GetCurrentTimestamp();
	bool stay;

	weir_cluster_lock();
	if (!my_slot->leave)
		my_task = weir_board_next(my_db, now, prefer_step);
	my_slot->idle = my_task.kind == TASK_NONE;
	if (my_task.kind == TASK_UPKEEP)
	{
		my_db->sequencer = my_slot;
		my_db->failure.attempts++;
	}
	else if (my_task.kind == TASK_STEP)
		my_views = weir_board_claim(my_db, my_task.view, my_slot);
	else if (my_task.kind == TASK_DEPUTY)
		my_deputy = weir_deputy_create(my_task.view, my_slot);
	else if (now >= idle_until || (!my_db->installed && my_db->sequencer == NULL))
		my_slot->leave = true;

	if (!my_slot->idle)
	{
		my_slot->busy_since = now;
		if (weir_board_next(my_db, now, false).kind != TASK_NONE)
			weir_database_rouse(my_db);
	}
	stay = !my_slot->leave;
	weir_cluster_unlock();
	return stay;
}

/* Rolls back, and returns the error in the given context. */
static ErrorData *
recover(const Step *step, MemoryContext context)
{
	ErrorData *error;
	ListCell *cell;

	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	if (step ? !weir_step_expects(step, error) : my_deputy == NULL || !weir_deputy_expects(error))
		EmitErrorReport();
	AbortOutOfAnyTransaction();
	FlushErrorState();
	foreach(cell, my_views)
		weir_runner_forget(((SharedView *) lfirst(cell))->id);
	if (my_deputy != NULL)
		weir_runner_forget(weir_deputy_view(my_deputy));

	RESUME_INTERRUPTS();
	return error;
}

static ErrorData *
try_task(Step *step, MemoryContext context)
{
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		if (step != NULL)
			weir_step_run(step);
		else if (my_deputy != NULL)
			weir_deputy_run(my_deputy, my_db);
		else
			weir_upkeep_run(my_db);
	}
	PG_CATCH();
	{
		error = recover(step, context);
	}
	PG_END_TRY();
	return error;
}

static void
do_task(MemoryContext context)
{
	Step *step = NULL;
	ErrorData *error;
	bool gone = false;
	ListCell *cell;

	MemoryContextSwitchTo(context);
	if (my_task.kind == TASK_STEP)
		step = weir_step_create(my_views);
	error = try_task(step, context);
	LockReleaseSession(USER_LOCKMETHOD);
	weir_crash_leave(error == NULL && step != NULL && weir_step_wrote(step));

	weir_cluster_lock();
	foreach(cell, my_views)
		gone |= ((SharedView *) lfirst(cell))->gone;
	if (step != NULL)
		weir_step_end(step, my_db, error);
	else if (my_task.kind == TASK_UPKEEP && error != NULL)
		weir_upkeep_fail(my_db, error);
	else if (my_task.kind == TASK_UPKEEP)
		weir_failure_clear(&my_db->failure);
	release_task();
	weir_cluster_unlock();

	ConditionVariableBroadcast(&my_db->changed);
	if (gone)
		weir_board_sweep(my_db);
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextReset(context);
	pgstat_report_stat(false);
}

static void
serve_pool(void)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "Weir task", ALLOCSET_DEFAULT_SIZES);
	TimestampTz idle_until = GetCurrentTimestamp() + IDLE_EXIT_US;
	uint64 reloads_seen = 0;
	bool prefer_step = false;

	for (;;)
	{
		handle_signals();
		MemoryContextSwitchTo(TopMemoryContext);
		if (reloads_seen != my_db->reloads_done)
		{
			reloads_seen = my_db->reloads_done;
			weir_runners_prune(my_db);
		}
		if (!claim_task(prefer_step, idle_until))
			return;
		if (my_task.kind == TASK_NONE)
			sleep_until(Min(my_task.next, idle_until));
		else
		{
			prefer_step = my_task.kind == TASK_UPKEEP;
			do_task(context);
			idle_until = GetCurrentTimestamp() + IDLE_EXIT_US;
		}
	}
}

static void
set_idle(bool idle)
{
	weir_cluster_lock();
	my_slot->idle = idle;
	my_slot->busy_since = idle ? 0 : GetCurrentTimestamp();
	weir_cluster_unlock();
}

static void
serve_sources(SourceRole role)
{
	TimestampTz next;

	while (!my_slot->leave)
	{
		handle_signals();
		set_idle(false);
		if (!weir_sources_run(role, &next))
			break;
		set_idle(true);
		sleep_until(next);
	}
}

void
weir_worker_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (!enter_slot(&weir_cluster->workers[DatumGetInt32(arg)]) || my_slot->leave)
		return;

	weir_crash_watch(DatumGetInt32(arg));
	BackgroundWorkerInitializeConnectionByOid(my_db->oid, InvalidOid, BGWORKER_BYPASS_ALLOWCONN);
	override_settings();
	keep_spare_memory();
	connected = true;
	if (my_slot->role == ROLE_POOL)
		serve_pool();
	else
		serve_sources(my_slot->role == ROLE_LISTENER ? SOURCE_LISTENER : SOURCE_POLLER);
}
