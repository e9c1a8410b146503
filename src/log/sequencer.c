/*
 * sequencer.c
 *		Gives committed batches their places, one log after another.
 *
 * The batches that one snapshot sees are placed in the order of their tickets.
 * A batch that was committed before another was written has the lower ticket,
 * and is visible whenever the other is; so the order that users are promised
 * holds, though no transaction is ever waited for.
 *
 * Each log is placed as the owner of its relation, since reading values can
 * run that role's code.  A log that is locked, or fails in a guarded round, is
 * passed over and tried again, and one with much to place gets a slice of each
 * round.  Either way it is behind: its readers must not pass the cut at which
 * it was left, and everybody else goes on.
 *
 * Tickets interleave transactions, so a log that is written faster than it is
 * placed would never again be complete at any cut.  Hence the goal: the snapshot
 * of one cut is kept, and logs that are behind place what it sees before all else.
 * They share one goal, so that a view of two of them finds a cut that both have.
 *
 * Say that cut 10 sees a huge COPY, of which a slice places only a part.  The log is
 * then behind since 10, which becomes the goal, and its readers stop at 9.  The next
 * rounds place the rest of the COPY, in entries of cut [10], though newer batches are
 * waiting.  The round that finishes it, say 13, goes on to those, as [11, 13].
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "log/bundle.h"
#include "log/place.h"
#include "log/registry.h"
#include "log/sequencer.h"
#include "log/timelines.h"
#include "shared/attempt.h"
#include "shared/shared.h"

#define FEW_ROWS 64
#define SLICE_US (50 * 1000)
#define LOCKED_RETRY_US (50 * 1000)
#define FAILED_RETRY_US (2 * USECS_PER_SEC)

typedef struct FailedLog
{
	int64 log;
	TimestampTz until; /* by the real clock */
} FailedLog;

typedef struct Round
{
	SequencerRound *report;
	bool guarded;
	Snapshot snapshot;
	const Cuts *before;
	Cuts after;
	bool goal_is_open; /* some log has got nearer to it, and not yet there */
} Round;

/* What a round has to do for one log. */
typedef struct LogWork
{
	int64 log;
	List *batches;
	TimestampTz deadline;
	int64 since; /* the first cut that it lacks; 0 once it lacks none */
} LogWork;

/* The logs that this process leaves alone for now. */
static List *failures = NIL;

static void
retry_after(SequencerRound *round, int64 delay_us)
{
	TimestampTz when = weir_clock_now() + delay_us;

	round->next = Min(round->next, when);
}

static bool
failed_lately(int64 log)
{
	ListCell *cell;

	foreach(cell, failures)
	{
		FailedLog *failure = lfirst(cell);

		if (failure->until <= GetCurrentTimestamp())
		{
			failures = foreach_delete_current(failures, cell);
			pfree(failure);
		}
		else if (failure->log == log)
			return true;
	}
	return false;
}

static void
note_failure(int64 log, const ErrorData *error)
{
	LogInfo *info = weir_log_read(log);
	const char *name = info ? get_rel_name(info->relid) : NULL;
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	FailedLog *failure = palloc(sizeof(FailedLog));

	*failure = (FailedLog){log, GetCurrentTimestamp() + FAILED_RETRY_US};
	failures = lappend(failures, failure);
	MemoryContextSwitchTo(caller);
	ereport(WARNING, errcode(error->sqlerrcode),
			errmsg("could not add new rows of \"%s\" to its log: %s", name ? name : "?",
				   error->message),
			errdetail("They are kept, and will be tried again."));
}

/* Returns the first cut that the log lacks afterwards, or 0. */
static int64
place_by_cuts(Round *round, const LogWork *work, LogInfo *log)
{
	CutRange cuts = {work->since, round->before->goal};
	List *of_goal = NIL;
	List *later = NIL;
	ListCell *cell;

	foreach(cell, work->batches)
	{
		StoredBatch *batch = lfirst(cell);

		if (cuts.first <= cuts.last && weir_cuts_goal_sees(round->before, batch->number))
			of_goal = lappend(of_goal, batch);
		else
			later = lappend(later, batch);
	}
	if (of_goal != NIL)
	{
		if (!weir_place_batches(log, of_goal, cuts, round->snapshot, work->deadline))
		{
			round->goal_is_open = true;
			return cuts.first;
		}
		cuts.first = cuts.last + 1;
		CommandCounterIncrement();
	}
	cuts.last = round->after.last;
	if (later == NIL || weir_place_batches(log, later, cuts, round->snapshot, work->deadline))
		return 0;
	return cuts.first;
}

/* Dropping a log leaves its batches in bundles.  A restored one may be ahead of its log. */
static void
discard_orphans(List *batches)
{
	ListCell *cell;

	foreach(cell, batches)
	{
		StoredBatch *batch = lfirst(cell);

		batch->done = batch->bundled && batch->ticket > 0;
	}
}

/* Returns as place_by_cuts(). */
static int64
place_log(Round *round, const LogWork *work)
{
	bool locked = weir_log_lock(work->log, LOG_LOCK_PLACE, false);
	LogInfo *log = weir_log_read(work->log);
	int64 since;
	int security_context;
	int guc_level;
	Oid owner;
	Oid user;

	/* It has been dropped, or a restore has yet to bring it and will wake us then. */
	if (log == NULL)
	{
		discard_orphans(work->batches);
		return 0;
	}
	if (!locked || !ConditionalLockRelationOid(log->relid, AccessShareLock) ||
		weir_timelines_missing(log))
	{
		retry_after(round->report, LOCKED_RETRY_US);
		return work->since;
	}

	owner = weir_relation_owner(log->relid);
	if (!OidIsValid(owner))
		elog(ERROR, "cache lookup failed for relation %u", log->relid);
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(owner, security_context | SECURITY_RESTRICTED_OPERATION);
	guc_level = NewGUCNestLevel();
	since = place_by_cuts(round, work, log);
	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(user, security_context);
	CommandCounterIncrement();
	round->report->more |= since != 0;
	round->report->grown = lappend(round->report->grown, log);
	return since;
}

typedef struct Placing
{
	Round *round;
	LogWork *work;
	int64 since;
} Placing;

static void
place(void *arg)
{
	Placing *placing = arg;

	placing->since = place_log(placing->round, placing->work);
}

static void
try_log(Round *round, LogWork *work)
{
	Placing placing = {round, work};
	ErrorData *error = weir_attempt(place, &placing);
	LogError *failed;
	ListCell *cell;

	if (error == NULL)
	{
		work->since = placing.since;
		return;
	}
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	foreach(cell, work->batches)
		((StoredBatch *) lfirst(cell))->done = false;
	note_failure(work->log, error);
	failed = palloc(sizeof(LogError));
	*failed = (LogError){work->log, error};
	round->report->failed = lappend(round->report->failed, failed);
	retry_after(round->report, FAILED_RETRY_US);
}

/* Roughly, since one whose batches lie apart counts more than once. */
static int
count_small_writers(List *batches)
{
	int64 last_writer = 0;
	int count = 0;
	ListCell *cell;

	foreach(cell, batches)
	{
		const StoredBatch *batch = lfirst(cell);

		if (batch->nrows >= FEW_ROWS)
			break;
		count += batch->number != last_writer;
		last_writer = batch->number;
	}
	return count;
}

bool
weir_sequencer_lock_tables(void)
{
	return ConditionalLockRelationOid(weir_table_oid("logs"), RowExclusiveLock) &&
		   ConditionalLockRelationOid(weir_table_oid("batches"), RowExclusiveLock) &&
		   ConditionalLockRelationOid(weir_table_oid("cuts"), RowExclusiveLock) &&
		   ConditionalLockRelationOid(weir_table_oid("timelines"), RowExclusiveLock);
}

static void
see_to_log(Round *round, List *batches, int64 slice_us)
{
	const StoredBatch *first = linitial(batches);
	int crowd = count_small_writers(batches);
	LogWork work = {first->log, batches, GetCurrentTimestamp() + slice_us,
					weir_cuts_placed(round->before, first->log) + 1};

	/* A dump may have the rest of such a batch's transaction among its entries. */
	if (first->ticket < 0 && work.since == round->after.last)
		work.since = WEIR_FIRST_CUT;
	round->report->crowd = Max(round->report->crowd, crowd);
	if (failed_lately(work.log))
		retry_after(round->report, FAILED_RETRY_US);
	else if (round->guarded)
		try_log(round, &work);
	else
		work.since = place_log(round, &work);
	Assert(work.since <= round->after.last);
	if (work.since != 0)
		round->after.behind[round->after.nbehind++] = (LogBehind){work.log, work.since};
}

/* A round that has changed nothing makes no cut, so that an idle database writes nothing. */
static void
record_cut(Round *round)
{
	const Cuts *before = round->before;
	Cuts *after = &round->after;

	round->report->cut = before->last;
	if (before->last != 0 && round->report->grown == NIL && before->nbehind == after->nbehind &&
		memcmp(before->behind, after->behind, after->nbehind * sizeof(LogBehind)) == 0)
		return;
	if (!round->report->more)
		after->goal = 0;
	else if (!round->goal_is_open)
		weir_cuts_set_goal(after, round->snapshot);
	weir_cuts_save(after);
	round->report->cut = after->last;
}

void
weir_sequencer_run(SequencerRound *report, bool guarded)
{
	TimestampTz began = GetCurrentTimestamp();
	Round round = {report, guarded || failures != NIL};
	List *pending;
	int64 slice_us;

	Assert(!IsolationUsesXactSnapshot() && ActiveSnapshotSet());
	*report = (SequencerRound){.next = DT_NOEND};
	if (!weir_sequencer_lock_tables())
	{
		retry_after(report, LOCKED_RETRY_US);
		return;
	}
	round.snapshot = RegisterSnapshot(GetLatestSnapshot());
	pending = weir_pending_latest(round.snapshot, 0);
	round.before = weir_cuts_read(round.snapshot);
	round.after = *round.before;
	round.after.last++;
	round.after.nbehind = 0;
	round.after.behind = palloc(list_length(pending) * sizeof(LogBehind));

	/* However long the list, making it again for the next round stays a small part of the work. */
	slice_us = SLICE_US + 4 * (GetCurrentTimestamp() - began);

	for (int next = 0; next < list_length(pending);)
	{
		int64 id = ((StoredBatch *) list_nth(pending, next))->log;
		List *batches = NIL;

		while (next < list_length(pending) && ((StoredBatch *) list_nth(pending, next))->log == id)
			batches = lappend(batches, list_nth(pending, next++));
		see_to_log(&round, batches, slice_us);
	}
	weir_bundles_remove_done(pending, round.snapshot);
	record_cut(&round);
	UnregisterSnapshot(round.snapshot);
	if (report->grown != NIL)
		weir_test_point("sequenced");
}

bool
weir_sequencer_is_behind(int64 log, int64 ticket)
{
	List *pending = weir_pending_latest(GetLatestSnapshot(), log);
	bool behind = pending != NIL && ((StoredBatch *) linitial(pending))->ticket < ticket;

	list_free_deep(pending);
	return behind;
}
