/*
 * prepare.c
 *		Locks a view for a step, and decides whether it may run.
 *
 * It may not if it is paused or stopped, if something that it needs is locked, or
 * if its sink is full.  A view can also be found in need of something else than a
 * step, and the transaction then does that instead: it starts a view that was
 * restored without its progress, has one computed again whose state is in doubt,
 * or records that one has stopped.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/stream.h"
#include "lifecycle/start.h"
#include "runtime/holds.h"
#include "runtime/prepare.h"
#include "runtime/review.h"
#include "shared/crash.h"

static void
stop(Step *step, int sqlstate, const char *message)
{
	ViewProgress *progress = step->current->progress;

	step->wrote = true;
	progress->stopped = pstrdup(message);
	progress->stopped_sqlstate = sqlstate;
	weir_progress_update(progress);
	ereport(
		LOG,
		errmsg("continuous view \"%s\" has stopped: %s", get_rel_name(progress->relid), message),
		errhint("Remove the cause and call weir.resume()."));
}

/* A view has no progress row if it came from a dump without data. */
static void
revive(Oid relid)
{
	if (weir_crash_bars(WORK_REVIVAL, relid))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("starting it " WEIR_CRASHED "; remove the cause and run weir.rebuild()"));
	PushActiveSnapshot(GetTransactionSnapshot());
	if (weir_is_view(relid) && weir_progress_of(relid) == NULL)
		weir_start_revive(relid);
	PopActiveSnapshot();
}

/* A backlog that cannot shrink until this view has gone on is no reason to wait. */
static bool
sink_is_full(const StepPart *part)
{
	Oid sink = part->runner->definition->options.sink;
	const LogInfo *log;

	if (!OidIsValid(sink) || !weir_is_stream(sink) || !weir_stream_is_full(sink))
		return false;
	log = weir_log_of_stream(sink);
	return log != NULL && !weir_holds_is_awaited_by_reader(weir_my_database(), part->view, log->id);
}

static bool
follows_clock(const ViewPlan *plan)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];

		if ((node->kind == NODE_EXPIRE &&
			 ((const ExpireNode *) node)->clock_input == WEIR_WALL_CLOCK) ||
			(node->kind == NODE_CLOCK &&
			 ((const ClockNode *) node)->clock_input == WEIR_WALL_CLOCK))
			return true;
	}
	return false;
}

/* With an active snapshot.  Returns whether the current part may run. */
static bool
check_part(Step *step)
{
	StepPart *part = step->current;
	char *message = NULL;
	ReviewOutcome verdict;

	if (sink_is_full(part))
	{
		step->obstacle = OBSTACLE_SINK;
		return false;
	}

	/* Until a step has told, the clock counts as due, and that would cost a tick. */
	if (part->view->clock_at == DT_NOBEGIN && !follows_clock(part->runner->plan))
		part->view->clock_at = DT_NOEND;

	/* It may have been narrowing down a bad row when it joined a group, which never does. */
	if (step->nparts > 1)
		part->view->suspects = 0;

	verdict = weir_review(part->runner, part->view, part->progress, &message);
	if (verdict == REVIEW_STOP)
		stop(step, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message);
	part->must_save = verdict == REVIEW_SOUND;
	return verdict == REVIEW_UNCHANGED || verdict == REVIEW_SOUND;
}

bool
weir_part_prepare(Step *step)
{
	StepPart *part = step->current;
	const SharedView *view = part->view;
	bool ready = false;

	if (!ConditionalLockRelationOid(view->relid, RowExclusiveLock))
		step->obstacle = OBSTACLE_LOCK;
	else if (view->id == 0 && weir_view_is_restoring())
		step->obstacle = OBSTACLE_RESTORE;
	else if (view->id == 0)
		revive(view->relid);
	else
		part->progress = weir_progress_read_at(view->id, &part->place);
	if (part->progress == NULL || part->progress->paused || part->progress->stopped != NULL)
		return false;

	if (!view->stopping && !weir_crash_bars(WORK_STEP, view->id) &&
		(part->runner = weir_runner_get(part->progress, &step->obstacle)) == NULL)
		return false;
	PushActiveSnapshot(GetTransactionSnapshot());
	if (part->runner != NULL)
		ready = check_part(step);
	else if (view->stopping)
		stop(step, view->failure.sqlstate, view->failure.message);
	else
		stop(step, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "its steps " WEIR_CRASHED);
	PopActiveSnapshot();
	return ready;
}
