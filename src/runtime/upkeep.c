/*
 * upkeep.c
 *		The work that one process at a time does for a whole database.
 *
 * Each request is noted as taken before the snapshot that serves it, so one
 * that comes in meanwhile causes another round.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/locks.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "log/log.h"
#include "log/sequencer.h"
#include "runtime/gather.h"
#include "runtime/holds.h"
#include "runtime/task.h"
#include "shared/crash.h"
#include "source/source.h"

void
weir_task_begin(void)
{
	Assert(!IsTransactionState() && !LWLockHeldByMe(weir_cluster->lock));
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	weir_locks_give_way();
}

void
weir_task_commit(bool durable)
{
	int configured = synchronous_commit;

	/* Not by SET LOCAL, whose undoing goes through all settings on PostgreSQL 15. */
	if (!durable && !weir_crash_may_recur())
		synchronous_commit = SYNCHRONOUS_COMMIT_OFF;
	else if (configured == SYNCHRONOUS_COMMIT_OFF)
		synchronous_commit = SYNCHRONOUS_COMMIT_LOCAL_FLUSH;
	PG_TRY();
	{
		CommitTransactionCommand();
	}
	PG_FINALLY();
	{
		synchronous_commit = configured;
	}
	PG_END_TRY();
}

static void
begin(WorkKind part, const char *activity)
{
	if (weir_crash_bars(part, 0))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s " WEIR_CRASHED "; remove the cause and call weir.resume()", activity));
	weir_crash_enter(part, 0);
	weir_task_begin();
	pgstat_report_activity(STATE_RUNNING, activity);
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
commit(void)
{
	PopActiveSnapshot();
	weir_task_commit(false);
	weir_crash_leave(true);
}

static void
reload(SharedDatabase *db, uint64 asked)
{
	bool installed;
	bool outdated;

	begin(WORK_RELOAD, "reading the list of views");
	installed = weir_is_installed();
	if (installed)
		weir_version_require_readable();
	outdated = installed && weir_version_state() == VERSION_OUTDATED;
	if (outdated && !db->outdated)
		ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("continuous views of database \"%s\" are waiting for "
					   "ALTER EXTENSION weir UPDATE",
					   get_database_name(MyDatabaseId)));
	weir_board_load(db, installed && !outdated ? weir_graph_read() : NIL);
	if (installed)
		weir_sources_reload();
	else if (db->installed)
		weir_sources_forget_database(db->oid);
	commit();

	weir_cluster_lock();
	db->installed = installed;
	db->outdated = outdated;
	db->reloads_done = asked;
	if (installed && !outdated)
		weir_board_tidy_soon(db, GetCurrentTimestamp());
	else
		db->sequence_at = db->trim_at = db->tidy_at = DT_NOEND;
	weir_cluster_unlock();
}

/* Leaves the errors for weir.flush() to find, each in the place of the oldest. */
static void
note_log_errors(SharedDatabase *db, List *errors)
{
	ListCell *cell;

	weir_cluster_lock();
	foreach(cell, errors)
	{
		const LogError *failed = lfirst(cell);
		LogFailure *oldest = db->log_failures;

		for (int i = 1; i < WEIR_MAX_LOG_FAILURES; i++)
			if (db->log_failures[i].failure.failed < oldest->failure.failed)
				oldest = &db->log_failures[i];
		*oldest = (LogFailure){failed->log, {.attempts = db->failure.attempts}};
		weir_failure_note(&oldest->failure, failed->error);
	}
	weir_cluster_unlock();
}

/* Returns false, having rolled back, after an error that a guarded round will meet and report. */
static bool
try_unguarded(SequencerRound *round)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile bool done = false;

	PG_TRY();
	{
		weir_sequencer_run(round, false);
		done = true;
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		if (geterrcode() == ERRCODE_QUERY_CANCELED)
			PG_RE_THROW();
		HOLD_INTERRUPTS();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	return done;
}

static void
run_round(SequencerRound *round)
{
	static const char activity[] = "placing events in logs";

	begin(WORK_SEQUENCE, activity);
	if (try_unguarded(round))
		return;
	weir_crash_leave(false);
	begin(WORK_SEQUENCE, activity);
	weir_sequencer_run(round, true);
}

static void
sequence(SharedDatabase *db)
{
	MemoryContext context = CurrentMemoryContext;
	SequencerRound round = {0};
	int64 *grown;
	int ngrown = 0;
	ListCell *cell;

	run_round(&round);
	if (round.failed != NIL)
		note_log_errors(db, round.failed);
	grown = MemoryContextAlloc(context, list_length(round.grown) * sizeof(int64));
	foreach(cell, round.grown)
		grown[ngrown++] = ((LogInfo *) lfirst(cell))->id;
	if (ngrown > 0)
		weir_test_point("sequence-before-commit");
	commit();

	weir_cluster_lock();
	weir_holds_note_cut(db, round.cut, grown, ngrown);
	weir_board_tidy_soon(db, GetCurrentTimestamp());
	db->sequence_at = round.next;
	weir_gather_after_round(&db->gathering, round.more ? 0 : round.crowd, GetCurrentTimestamp());
	if (round.more)
		pg_atomic_write_u32(&db->written, 1);
	weir_cluster_unlock();
}

static void
trim(SharedDatabase *db)
{
	TimestampTz logs;
	TimestampTz rejects;

	begin(WORK_TRIM_LOGS, "trimming logs");
	logs = weir_sequencer_trim();
	commit();
	begin(WORK_TRIM_REJECTS, "trimming rejects");
	rejects = weir_rejects_trim();
	commit();

	weir_cluster_lock();
	db->trim_at = Min(logs, rejects);
	weir_cluster_unlock();
}

void
weir_upkeep_run(SharedDatabase *db)
{
	MemoryContext context = CurrentMemoryContext;
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz clock = weir_database_clock(db, now);
	uint64 asked;
	bool must_sequence;
	bool must_trim;

	weir_cluster_lock();
	asked = db->reloads_asked;
	must_sequence = pg_atomic_exchange_u32(&db->written, 0) != 0 || db->sequence_at <= clock;
	must_trim = db->tidy_at <= now || db->trim_at <= clock;
	if (must_trim)
		db->tidy_at = DT_NOEND;
	weir_cluster_unlock();

	if (asked != db->reloads_done || !db->installed)
	{
		reload(db, asked);
		must_sequence = true; /* a view that is new to the board waits for that */
	}
	MemoryContextSwitchTo(context);
	if (!db->installed || db->outdated)
		return;
	if (must_sequence)
		sequence(db);
	if (must_trim)
		trim(db);
}

/* Nobody knows how far it got, so everything is done again. */
void
weir_upkeep_fail(SharedDatabase *db, const ErrorData *error)
{
	db->reloads_asked++;
	pg_atomic_write_u32(&db->written, 1);
	foreach_view(view, db)
		view->woken = true;
	weir_failure_note(&db->failure, error);
}
