/*
 * flush.c
 *		weir.flush(): waits until views have caught up with the past.
 *
 * Views are waited for from upstream down.  When a log is first needed, all
 * that feeds it has been waited for, so its goal can be fixed: the last entry
 * once every batch that is visible now has its place.  Later writes move no
 * goal, so the wait ends under any load.
 *
 * A view may be held up by another: one of its group, or one upstream that has
 * yet to reach a common cut.  That one's failure or pause then counts as its own.
 *
 * A failure counts only if the attempt began after the call.  The call brings
 * that attempt forward, so it never reports what has already been mended.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/stream.h"
#include "catalog/version.h"
#include "catalog/view.h"
#include "log/log.h"
#include "log/missing.h"
#include "log/sequencer.h"
#include "runtime/access.h"
#include "runtime/gather.h"
#include "runtime/holds.h"
#include "runtime/scope.h"
#include "runtime/status.h"
#include "runtime/waiting.h"
#include "shared/worker.h"
#include "source/source.h"

/* Nobody announces that slots have run out, so that is looked at this often. */
#define LONGEST_SLEEP_MS 250

#define NO_LOG (-1)

typedef struct Goal
{
	int64 log;
	int64 entry; /* or NO_LOG */
} Goal;

typedef struct Flush
{
	SharedDatabase *db;
	TimestampTz deadline;
	TimestampTz clock;		/* when it was called */
	uint64 upkeep_attempts; /* begun by then */
	Oid asked;				/* the argument, or InvalidOid */
	Oid paused;				/* a view that holds that one up, or InvalidOid */
	Oid view;				/* being waited for, if any */
	bool slept;				/* since the view was last looked at */
	List *goals;
	MemoryContext context;
} Flush;

PG_FUNCTION_INFO_V1(weir_flush);

static void
report_timeout(const Flush *flush)
{
	const char *name = OidIsValid(flush->view) ? get_rel_name(flush->view) : NULL;
	const char *obstacle = weir_waiting_to_read(flush->view);
	bool starved = weir_status_is_starved(true);

	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("weir.flush() timed out"),
			starved	   ? errdetail("Meanwhile " WEIR_NO_SLOT_MESSAGE ".")
			: !name	   ? 0
			: obstacle ? errdetail("Continuous view \"%s\" is waiting for %s.", name, obstacle)
					   : errdetail("Continuous view \"%s\" has not caught up.", name),
			starved ? errhint("Raise max_worker_processes.") : 0);
}

/* Whether any worker could hand its slot on, or do the work itself. */
static bool
has_prospects(void)
{
	for (int i = 0; i < max_worker_processes; i++)
	{
		WorkerSlot *slot = &weir_cluster->workers[i];

		if (OidIsValid(slot->database) && slot->role != ROLE_LISTENER)
			return true;
	}
	return false;
}

/* Sleeps until some task has ended.  The first call only starts to listen for that. */
static void
wait_for_change(Flush *flush)
{
	long left_ms = LONGEST_SLEEP_MS;
	Failure failure;
	bool prospects;

	weir_cluster_lock();
	failure = flush->db->failure;
	prospects = has_prospects();
	weir_cluster_unlock();
	if (failure.failed > flush->upkeep_attempts)
		ereport(ERROR, errcode(failure.sqlstate),
				errmsg("events cannot be processed: %s", failure.message));
	if (!prospects && weir_status_is_starved(false))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED), errmsg(WEIR_NO_SLOT_MESSAGE),
				errhint("Raise max_worker_processes."));

	if (flush->deadline != DT_NOEND)
		left_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), flush->deadline);
	if (left_ms == 0)
		report_timeout(flush);
	flush->slept = true;
	(void) ConditionVariableTimedSleep(&flush->db->changed, Min(left_ms, LONGEST_SLEEP_MS),
									   PG_WAIT_EXTENSION);
}

/* Until the board shows all committed DDL, and the sequencer has seen the clock. */
static void
await_upkeep(Flush *flush)
{
	SharedDatabase *db = flush->db;
	uint64 asked;
	bool done;

	weir_cluster_lock();
	asked = db->reloads_asked;
	flush->upkeep_attempts = db->failure.attempts;
	db->failure.retry_at = 0;
	for (;;)
	{
		done = db->reloads_done >= asked && db->sequence_at > flush->clock;
		if (!done || db->failure.streak > 0)
			weir_database_rouse(db);
		weir_cluster_unlock();
		if (done)
			return;
		wait_for_change(flush);
		weir_cluster_lock();
	}
}

/* Raises the error of an attempt since the call to place that log's batches. */
static void
check_log(const Flush *flush, const LogInfo *log)
{
	Failure failure = {0};

	weir_cluster_lock();
	for (int i = 0; i < WEIR_MAX_LOG_FAILURES; i++)
	{
		const LogFailure *noted = &flush->db->log_failures[i];

		if (noted->log == log->id && noted->failure.failed > failure.failed)
			failure = noted->failure;
	}
	weir_cluster_unlock();
	if (failure.failed > flush->upkeep_attempts)
		ereport(ERROR, errcode(failure.sqlstate),
				errmsg("new rows of \"%s\" cannot be added to its log: %s",
					   get_rel_name(log->relid), weir_visible_error(log->relid, failure.message)),
				errdetail("They are kept, and will be tried again."));
}

/* The last entry that the log's readers must pass. */
static int64
await_log(Flush *flush, int64 log)
{
	MemoryContext caller;
	int64 ticket;
	LogInfo *info;
	ListCell *cell;
	Goal *goal;

	foreach(cell, flush->goals)
	{
		if (((Goal *) lfirst(cell))->log == log)
			return ((Goal *) lfirst(cell))->entry;
	}
	ticket = weir_shared_ticket();
	while (weir_sequencer_is_behind(log, ticket) && (info = weir_log_read(log)) != NULL)
	{
		check_log(flush, info);
		weir_gather_cut_short(flush->db);
		wait_for_change(flush);
	}
	info = weir_log_read(log);

	caller = MemoryContextSwitchTo(flush->context);
	goal = palloc(sizeof(Goal));
	*goal = (Goal){log, info ? info->last_entry : NO_LOG};
	flush->goals = lappend(flush->goals, goal);
	MemoryContextSwitchTo(caller);
	return goal->entry;
}

/* All goals are fixed at the first call, so that little is left to do when the view gets there. */
static bool
has_reached_goals(Flush *flush, const ViewProgress *progress)
{
	bool reached = true;
	bool lacks_log = false;

	for (int i = 0; i < progress->ninputs; i++)
	{
		int64 goal = await_log(flush, progress->inputs[i].log);

		reached &= progress->inputs[i].entry > goal;
		lacks_log |= goal == NO_LOG;
	}
	if (lacks_log)
		weir_log_require_inputs(progress);
	return reached && progress->steps > 0 && !progress->adopt && !progress->revised &&
		   !progress->retrying;
}

static void
hasten_member(Flush *flush, SharedView *view)
{
	bool held_back = view->rest_until > view->last_turn || view->failure.streak > 0;

	view->awaited = view->woken || view->claimant != NULL;
	view->rest_until = view->failure.retry_at = 0;
	if (held_back || view->wake_at <= flush->clock)
	{
		view->woken = true;
		weir_database_rouse(flush->db);
	}
}

/* Ends the rest and backoff of a view and its group.  Returns the number of attempts begun so far.
 */
static uint64
hasten(Flush *flush, Oid relid)
{
	uint64 attempts = 0;
	SharedView *view;

	weir_cluster_lock();
	if ((view = weir_board_find(flush->db, relid)) != NULL)
	{
		attempts = view->failure.attempts;
		foreach_view(member, flush->db)
		{
			if (weir_board_step_together(view, member))
				hasten_member(flush, member);
		}
	}
	weir_cluster_unlock();
	return attempts;
}

static void
report_failure(Oid relid, int sqlstate, const char *message, bool stopped)
{
	const char *name = get_rel_name(relid);

	message = weir_visible_error(relid, message);
	if (stopped)
		ereport(ERROR, errcode(sqlstate),
				errmsg("continuous view \"%s\" has stopped: %s", name, message),
				errhint("Remove the cause and call weir.resume()."));
	ereport(ERROR, errcode(sqlstate),
			errmsg("continuous view \"%s\" is failing: %s", name, message),
			errdetail("It loses no event, and keeps trying."));
}

/* The state of one wait for a view. */
typedef struct Watch
{
	bool for_events; /* and not only for the clock */
	uint64 attempts;
	int64 id;
	int64 steps; /* of the first progress seen to be far enough, or -1 */

	Oid blocker; /* the last view that was seen to hold it up */
	uint64 blocker_attempts;
} Watch;

/* A copy, or all zeros.  A hold that was found before the wait began is looked into again. */
static SharedView
find_blocker(const Flush *flush, const Watch *watch)
{
	SharedView blocker = {0};
	SharedView *view;

	weir_cluster_lock();
	view = weir_board_find(flush->db, flush->view);
	if (view != NULL && OidIsValid(view->hold.input) && view->hold.found <= watch->attempts &&
		view->claimant == NULL)
	{
		view->woken = true;
		weir_database_rouse(flush->db);
	}
	if (view != NULL && (view = weir_holds_blocker(flush->db, view, watch->attempts)) != NULL)
		blocker = *view;
	weir_cluster_unlock();
	return blocker;
}

/* Whether a paused view holds it up.  Raises the error of one that has stopped or fails. */
static bool
is_held_by_pause(Flush *flush, Watch *watch)
{
	SharedView blocker = find_blocker(flush, watch);
	const ViewProgress *progress;

	if (!OidIsValid(blocker.relid))
		return false;

	progress = weir_progress_of(blocker.relid);
	if (progress != NULL && progress->paused)
	{
		if (flush->view == flush->asked)
			flush->paused = blocker.relid;
		return true;
	}
	if (progress != NULL && progress->stopped != NULL)
		report_failure(blocker.relid, progress->stopped_sqlstate, progress->stopped, true);
	if (blocker.relid != watch->blocker)
	{
		watch->blocker = blocker.relid;
		watch->blocker_attempts = hasten(flush, blocker.relid);
	}
	else if (blocker.failure.failed > watch->blocker_attempts)
		report_failure(blocker.relid, blocker.failure.sqlstate, blocker.failure.message, false);
	else if (blocker.failure.retry_at != 0)
		(void) hasten(flush, blocker.relid);
	return false;
}

static bool
view_is_done(Flush *flush, Watch *watch)
{
	Oid relid = flush->view;
	ViewProgress *progress = weir_progress_of(relid);
	SharedView status;

	flush->slept = false;
	if (progress == NULL ? !weir_is_view(relid) : progress->paused)
		return true;
	if (progress != NULL && progress->stopped != NULL)
		report_failure(relid, progress->stopped_sqlstate, progress->stopped, true);
	if (progress != NULL && progress->id != watch->id)
	{
		watch->attempts = watch->id == 0 ? watch->attempts : 0;
		watch->id = progress->id;
		watch->steps = -1;
	}
	if (progress != NULL && watch->steps < 0 &&
		(!watch->for_events || has_reached_goals(flush, progress)))
		watch->steps = progress->steps;

	/* When the next step is due is known only once the last has been published. */
	status = weir_status_of(relid, NULL);
	if (watch->steps >= 0 && status.id == watch->id && status.steps >= watch->steps &&
		status.wake_at > flush->clock)
		return true;
	if (status.failure.failed > watch->attempts)
		report_failure(relid, status.failure.sqlstate, status.failure.message, false);

	/* An attempt that was under way at the call has failed since, and begun a new backoff. */
	if (status.failure.retry_at != 0)
		(void) hasten(flush, relid);
	return is_held_by_pause(flush, watch);
}

static void
await_view(Flush *flush, Oid relid, bool for_events)
{
	MemoryContext scratch =
		AllocSetContextCreate(flush->context, "Weir flush", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Watch watch = {.for_events = for_events, .attempts = hasten(flush, relid), .steps = -1};

	flush->view = relid;
	while (!view_is_done(flush, &watch))
	{
		/* A wait for a log may have used up the news about the view. */
		if (!flush->slept)
			wait_for_change(flush);
		MemoryContextReset(scratch);
	}
	flush->view = InvalidOid;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
warn_of_pause(const Flush *flush)
{
	const ViewProgress *progress = weir_progress_of(flush->asked);
	const char *name = get_rel_name(flush->asked);

	if (progress == NULL || (!progress->paused && !OidIsValid(flush->paused)))
		return;
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			progress->paused
				? errmsg("continuous view \"%s\" is paused", name)
				: errmsg("continuous view \"%s\" is waiting for \"%s\", which is paused", name,
						 get_rel_name(flush->paused)),
			errdetail("weir.flush() has not waited for it to catch up."),
			errhint("Call weir.resume()."));
}

static void
check_caller(void)
{
	weir_require_primary("weir.flush()");
	weir_version_require_current();
	if (weir_am_worker())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("weir.flush() cannot run inside a continuous view or a source"));
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("weir.flush() cannot run in a transaction that has written"),
				errdetail("Views see its writes only once it has committed."),
				errhint("Commit first."));
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("weir.flush() cannot run above isolation level READ COMMITTED"),
				errdetail("The transaction would not see the results."));
}

static void
check_relation(Oid relid)
{
	if (!weir_is_stream(relid) && !weir_sources_fill(relid))
		weir_require_view(relid, false);
	else if (!weir_may_see(relid) &&
			 pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE, get_rel_name(relid));
}

static TimestampTz
deadline_after(NullableDatum timeout)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz deadline;

	if (timeout.isnull)
		return DT_NOEND;
	deadline = DatumGetTimestampTz(
		DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(now), timeout.value));
	if (deadline < now)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("timeout must not be negative"));
	return deadline;
}

/*
 * Workers commit asynchronously, so results that have been waited for may not be on
 * disk yet.  A step that changed only state, as for an order that does not make the
 * top ten, need not be: a crash would lose nothing that the caller could have read.
 */
static void
make_durable(SharedDatabase *db)
{
	XLogRecPtr end;

	weir_cluster_lock();
	end = db->results_end;
	weir_cluster_unlock();
	XLogFlush(end);
}

Datum
weir_flush(PG_FUNCTION_ARGS)
{
	Oid relid = PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);
	Flush flush = {.db = weir_my_database(),
				   .deadline = deadline_after(fcinfo->args[1]),
				   .clock = weir_clock_now(),
				   .asked = relid,
				   .context = CurrentMemoryContext};
	FlushScope scope;
	ListCell *cell;

	check_caller();
	if (!PG_ARGISNULL(0))
		check_relation(relid);
	await_upkeep(&flush);
	scope = weir_scope_find(relid);
	if (!weir_sources_flush(scope.streams, flush.deadline))
		report_timeout(&flush);

	/* A step that the clock asks for may write to a log, so these go before any goal is fixed. */
	foreach(cell, scope.views)
	{
		TimestampTz wake_at = weir_status_of(lfirst_oid(cell), NULL).wake_at;

		if (wake_at <= flush.clock)
			await_view(&flush, lfirst_oid(cell), false);
	}
	foreach(cell, scope.views)
		await_view(&flush, lfirst_oid(cell), true);
	foreach(cell, scope.logs)
		await_log(&flush, ((LogInfo *) lfirst(cell))->id);
	ConditionVariableCancelSleep();
	if (OidIsValid(relid))
		warn_of_pause(&flush);
	if (synchronous_commit != SYNCHRONOUS_COMMIT_OFF)
		make_durable(flush.db);
	PG_RETURN_VOID();
}
