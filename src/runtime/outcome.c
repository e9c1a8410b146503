/*
 * outcome.c
 *		Tells the board how a step went, and so when and how the next is taken.
 *
 * A step takes on the work that fitted a time slice before.  What follows the
 * reading costs as much for one event in a group as for a thousand, so a view
 * whose steps end expensively gets longer slices, and rests between them while
 * it keeps up.  If it took 100,000 events and finds 300,000 waiting, it does not:
 * its next step is larger even so, and a rest would only add to its lag.
 *
 * Under on_error = 'stop' a data error does not say which event raised it.  The
 * following steps go cut by cut, take half of the suspected events at most, and
 * commit if they can, until one event fails by itself.  Only these steps can end
 * within a transaction.
 *
 * If the sixth of 8 events is bad, those steps take 1 to 4 and commit, fail on 5 and
 * 6, commit 5, and fail on 6 alone.  That error is the one that stops the view.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/timestamp.h"

#include "batch/guard.h"
#include "log/log.h"
#include "operator/recursion.h"
#include "runtime/holds.h"
#include "runtime/step.h"

#define SHORTEST_SLICE_US (100 * USECS_PER_MS)
#define LONGEST_SLICE_US (3 * USECS_PER_SEC)
#define SLICE_PER_FIXED_COST 8

#define FIRST_BUDGET 32768
#define BUDGET_GROWTH 8

#define CHEAP_FINISH_US (20 * USECS_PER_MS)
#define LONGEST_REST_US USECS_PER_SEC

#define FIRST_YIELD_US (2 * USECS_PER_MS)
#define LONGEST_YIELD_US (250 * USECS_PER_MS)

#define REST_PER_OVERRUN 3

int64
weir_step_slice_us(int64 fixed_us)
{
	return Min(Max(fixed_us * SLICE_PER_FIXED_COST, SHORTEST_SLICE_US), LONGEST_SLICE_US);
}

int64
weir_step_budget(const Step *step)
{
	const SharedView *leader = step->parts[0].view;

	for (int i = 0; i < step->nparts; i++)
		if (step->parts[i].view->notifying)
			return 0;
	return leader->suspects > 0 ? 1 : leader->budget > 0 ? leader->budget : FIRST_BUDGET;
}

bool
weir_part_is_outpaced(const StepPart *part)
{
	int64 waiting = 0;

	/* A cheap step is followed by no rest anyway. */
	if (GetCurrentTimestamp() - part->read_at <= CHEAP_FINISH_US)
		return false;
	for (int i = 0; i < part->progress->ninputs; i++)
		waiting += weir_log_backlog(&part->progress->inputs[i]).events;
	return waiting > part->events;
}

static bool
met_lock(const Step *step, const ErrorData *error)
{
	bool preempted = false;

	for (int i = 0; i < step->nparts; i++)
		preempted |= step->parts[i].view->preempted;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		return preempted;
	if (error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
		return true;
	return step->phase == PHASE_PREPARE && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

static bool
met_bad_row(const Step *step, const ErrorData *error)
{
	return step->phase == PHASE_EVALUATE && step->current->stop_on_error &&
		   weir_error_is_data(error);
}

bool
weir_step_expects(const Step *step, const ErrorData *error)
{
	return met_lock(step, error) || met_bad_row(step, error);
}

static void
yield(SharedView *view, Obstacle obstacle, TimestampTz now)
{
	int64 delay_us = FIRST_YIELD_US << Min(view->yields, 16);

	view->yields++;
	view->obstacle = obstacle;
	view->rest_until = now + Min(delay_us, LONGEST_YIELD_US);
}

/* It takes long to find that a recursion does not end, and other views need the worker too. */
static void
put_off(SharedView *view)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 spent_us = now - GetCurrentStatementStartTimestamp();

	view->overran = true;
	view->suspects = 0;
	view->failure.retry_at = Max(view->failure.retry_at, now + REST_PER_OVERRUN * spent_us);
}

static void
fail(const Step *step, const ErrorData *error)
{
	const StepPart *part = step->current;
	SharedView *view = part->view;

	view->yields = 0;
	if (met_bad_row(step, error) && part->can_narrow && part->events > 1)
	{
		view->suspects = part->events;
		return;
	}
	weir_failure_note(&view->failure, error);
	if (weir_recursion_overran(error))
		put_off(view);
	if (met_bad_row(step, error))
	{
		view->stopping = true;
		view->failure.failed = 0;
		view->failure.retry_at = 0;
	}
}

/* The step took no view anywhere, on account of the current one. */
static void
give_up(Step *step, const ErrorData *error, TimestampTz now)
{
	SharedView *view = step->current->view;

	foreach_part(part, step)
	{
		part->view->woken = true;
		if (part->ran)
			weir_failure_clear(&part->view->failure);
	}
	if (error != NULL && !met_lock(step, error))
		fail(step, error);
	else if (error != NULL)
	{
		if (step->stride.work > 0)
			step->parts[0].view->budget = Max(step->stride.work / 2, 1);

		/* Statements come in runs, and a read that began again between them would hold up each. */
		yield(view, OBSTACLE_LOCK,
			  step->parts[0].view->size == STEP_FIRST_READ ? now + LONGEST_REST_US : now);
	}
	else if (step->obstacle != OBSTACLE_NONE)
		yield(view, step->obstacle, now);
	else
	{
		/* It is paused, stopped or gone, which the board has yet to learn. */
		weir_failure_clear(&view->failure);
		view->stopping = false;
		view->suspects = 0;
		view->yields = 0;
		yield(view, OBSTACLE_NONE, now + SHORTEST_SLICE_US);
	}
}

static void
publish(const StepPart *part, bool more, TimestampTz now)
{
	SharedView *view = part->view;
	OperatorTotals *totals = dsa_get_address(weir_shared_area(), view->totals);

	view->state_bytes = 0;
	for (int i = 0; i < Min(view->ntotals, part->ntotals); i++)
	{
		weir_counts_add(&totals[i].counts, &part->totals[i].counts);
		totals[i].state_bytes = part->totals[i].state_bytes;
		view->state_bytes += totals[i].state_bytes;
	}
	for (int i = 0; i < view->ninputs; i++)
		view->inputs[i].release = part->releases[i];
	view->steps = part->steps;
	view->preemptions = 0;
	view->first_read.rows = 0;
	view->share_bytes = part->share_bytes;
	view->vectorize = part->vectorize;
	view->sink = part->sink;
	view->wake_at = part->wake_at;
	view->clock_at = part->clock_at;
	view->notifying = part->notifying;
	view->caught_up = more ? view->caught_up + part->events : 0;
	view->suspects = more ? Max(view->suspects - part->events, 0) : 0;
	if (view->woken && !more && !part->outpaced && !view->awaited &&
		view->finish_us > CHEAP_FINISH_US)
		view->rest_until = now + Min(view->finish_us, LONGEST_REST_US);
	view->woken |= more;
	view->awaited &= view->woken;
}

/* A step that had less than its budget, and was quick, says nothing about it. */
static void
learn_costs(Step *step, TimestampTz now)
{
	SharedView *leader = step->parts[0].view;
	int64 work = step->stride.work;
	int64 fixed_us = 0;
	int64 read_us = 0;
	int64 slice_us;

	for (StepPart *part = step->parts + step->nparts - 1; part >= step->parts; part--)
	{
		if (part->events == 0)
			continue;
		part->view->finish_us = now - part->read_at;
		now = part->read_at - part->read_us - part->start_us;
		fixed_us += part->start_us + part->view->finish_us;
		read_us += part->read_us;
	}
	slice_us = weir_step_slice_us(fixed_us);
	if (leader->suspects == 0 && work > 0 && (work >= weir_step_budget(step) || read_us > slice_us))
		leader->budget =
			1 + (int64) ((double) work * Min((double) slice_us / Max(read_us, 1), BUDGET_GROWTH));
}

/* A step in flight may have seen the cut after the board's, but no later one. */
static void
arrange_meeting(const Step *step, const SharedDatabase *db)
{
	SharedView *leader = step->parts[0].view;
	const Stride *stride = &step->stride;

	if (!stride->more && (!OidIsValid(stride->input) || stride->horizon.cut >= leader->meeting))
		leader->meeting = 0;
	if (stride->misaligned && leader->meeting == 0)
		leader->meeting = db->cut + 1;
}

static void
succeed(Step *step, SharedDatabase *db, TimestampTz now)
{
	const Stride *stride = &step->stride;

	learn_costs(step, now);
	arrange_meeting(step, db);
	step->parts[0].view->size = STEP_ORDINARY;
	foreach_part(part, step)
	{
		SharedView *view = part->view;

		weir_failure_clear(&view->failure);
		view->yields = 0;
		view->overran = false;
		view->ticked = part->ticked || (view->ticked && !part->ran);
		view->hold =
			(Hold){stride->input, stride->horizon.holder, !part->ran, view->failure.attempts};
		if (part->ran)
			publish(part, stride->more || part->more, now);
	}
}

/* For weir.flush().  After a rollback this names an earlier commit, which does no harm. */
static void
note_results(SharedDatabase *db)
{
	db->results_end = Max(db->results_end, XactLastCommitEnd);
}

void
weir_step_end(Step *step, SharedDatabase *db, const ErrorData *error)
{
	TimestampTz now = GetCurrentTimestamp();

	Assert(LWLockHeldByMe(weir_cluster->lock));
	Assert(!IsTransactionState());
	foreach_part(part, step)
	{
		part->view->last_turn = now;
		part->view->reading = part->view->first_read.done = 0;
		part->view->obstacle = OBSTACLE_NONE;
		part->view->hold = (Hold){0};

		/* Even an error may have come after the commit. */
		if (part->wrote)
			weir_holds_note_step(db, part->view);
	}
	if (step->wrote_results)
		note_results(db);
	if (error == NULL && step->chosen)
		succeed(step, db, now);
	else
		give_up(step, error, now);
	if (step->wrote)
		weir_board_tidy_soon(db, now);
}

void
weir_step_abandon(List *views, SharedDatabase *db)
{
	ListCell *cell;

	note_results(db);
	foreach(cell, views)
	{
		SharedView *view = lfirst(cell);

		view->woken = true;
		view->reading = view->first_read.done = 0;
		weir_failure_note(&view->failure, NULL);
		weir_holds_note_step(db, view);
	}
}
