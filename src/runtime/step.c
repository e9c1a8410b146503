/*
 * step.c
 *		One step of one view: a transaction that takes it further in its logs.
 *
 * State, result rows and cursors commit together, so each event counts once.
 * A step reads until its inputs end or its time slice does.  What follows the
 * reading costs as much for one event in a group as for a thousand, so a view
 * whose steps end expensively gets longer slices, and rests between them while
 * it keeps up.
 *
 * Under on_error = 'stop' a data error does not say which event raised it.
 * The following steps take half of the suspected events each, and commit if
 * they can, until one event fails by itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "batch/guard.h"
#include "catalog/stream.h"
#include "plan/plan.h"
#include "runtime/budget.h"
#include "runtime/process.h"
#include "runtime/review.h"
#include "runtime/runner.h"
#include "runtime/task.h"
#include "shared/crash.h"
#include "source/follow.h"
#include "stream/log.h"
#include "stream/sequencer.h"

#define SHORTEST_SLICE_US (100 * USECS_PER_MS)
#define LONGEST_SLICE_US (3 * USECS_PER_SEC)
#define SLICE_PER_FIXED_COST 8

#define CHEAP_FINISH_US (20 * USECS_PER_MS)
#define LONGEST_REST_US USECS_PER_SEC

#define FIRST_YIELD_US (2 * USECS_PER_MS)
#define LONGEST_YIELD_US (250 * USECS_PER_MS)

void (*weir_revive_hook)(Oid relid);

static void
add_error_context(void *activity)
{
	errcontext("%s", (char *) activity);
}

/* What pg_stat_activity and the context of errors say. */
static char *
describe_activity(Oid relid, MemoryContext context)
{
	char *name = get_rel_name(relid);
	char *schema = get_namespace_name(get_rel_namespace(relid));

	name = name ? quote_qualified_identifier(schema, name) : "that has been dropped";
	return MemoryContextStrdup(context, psprintf("continuous view %s", name));
}

/* The step that takes over a table's rows must see all that its inputs have. */
static bool
inputs_are_ready(const ViewPlan *plan, const ViewProgress *progress)
{
	for (int i = 0; i < plan->ninputs; i++)
	{
		ViewProgress *input = weir_progress_of(plan->inputs[i].relid);

		if (input != NULL && input->adopt)
			return false;
	}
	for (int i = 0; i < plan->ninputs; i++)
	{
		if (weir_sequencer_is_behind(progress->inputs[i].log, weir_shared_ticket()))
			return false;
	}
	return true;
}

static Obstacle
find_obstacle(const Runner *runner, const ViewProgress *progress)
{
	Oid sink = runner->definition->options.sink;

	if (OidIsValid(sink) && weir_is_stream(sink) && weir_stream_is_full(sink))
		return OBSTACLE_SINK;
	if (progress->adopt && !inputs_are_ready(runner->plan, progress))
		return OBSTACLE_INPUT;
	return OBSTACLE_NONE;
}

static void
check_privileges(const ViewPlan *plan)
{
	weir_plan_check_privileges(plan);
	for (int i = 0; i < plan->ninputs; i++)
	{
		if (plan->inputs[i].kind == INPUT_TABLE)
			weir_follow_check_table(plan->inputs[i].relid);
	}
}

static int64
count_backlog(const ViewProgress *progress)
{
	int64 events = 0;

	for (int i = 0; i < progress->ninputs; i++)
		events += weir_log_backlog(&progress->inputs[i]).events;
	return events;
}

/* Of the inputs not at their end, the one furthest behind; of equals, the next in turn.  Or -1. */
static int
choose_input(const Runner *runner, const bool *ended, int64 turn)
{
	int ninputs = runner->plan->ninputs;
	int chosen = -1;

	for (int i = 0; i < ninputs; i++)
	{
		int input = (int) ((turn + i) % ninputs);

		if (ended[input])
			continue;
		if (chosen < 0 || weir_pipeline_watermark(runner->pipeline, input) <
							  weir_pipeline_watermark(runner->pipeline, chosen))
			chosen = input;
	}
	return chosen;
}

/* Pushes an input's next entry, or its first max_rows.  Returns false at the end. */
static bool
read_entry(Step *step, Pipeline *pipeline, int input, LogReader *reader, int64 max_rows)
{
	LogEntry entry;

	if (!weir_reader_next(reader, (int) Min(max_rows, PG_INT32_MAX), &entry))
		return false;
	step->events += entry.batch ? Max(entry.batch->nrows, 1) : 1;
	if (entry.batch != NULL && entry.batch->nrows > 0)
		weir_pipeline_push(pipeline, input, entry.batch);
	weir_pipeline_advance(pipeline, input, &entry.progress);
	return true;
}

/* Lookups read their tables for the first entry, so what that took is a step's fixed cost too. */
static TimestampTz
slice_end(const SharedView *view, TimestampTz began)
{
	int64 fixed_us = view->finish_us + (GetCurrentTimestamp() - began);
	int64 slice_us = Max(fixed_us * SLICE_PER_FIXED_COST, SHORTEST_SLICE_US);

	return began + Min(slice_us, LONGEST_SLICE_US);
}

static void
read_inputs(Step *step, const Runner *runner, ViewProgress *progress)
{
	const ViewPlan *plan = runner->plan;
	LogReader **readers = palloc(plan->ninputs * sizeof(LogReader *));
	bool *ended = palloc0(plan->ninputs * sizeof(bool));
	int64 limit = step->view->suspects > 0 ? Max(step->view->suspects / 2, 1) : PG_INT64_MAX;
	TimestampTz began = GetCurrentTimestamp();
	TimestampTz deadline = progress->adopt ? DT_NOEND : 0;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "Weir entry", ALLOCSET_DEFAULT_SIZES);
	int64 turn = progress->steps;
	int input;

	for (int i = 0; i < plan->ninputs; i++)
		readers[i] =
			weir_reader_open(&progress->inputs[i], plan->inputs[i].desc, plan->inputs[i].columns);
	while (!step->more && (input = choose_input(runner, ended, turn++)) >= 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		if (read_entry(step, runner->pipeline, input, readers[input], limit - step->events))
		{
			deadline = deadline != 0 ? deadline : slice_end(step->view, began);
			step->more = step->events >= limit || GetCurrentTimestamp() >= deadline;
		}
		else
			ended[input] = true;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	for (int i = 0; i < plan->ninputs; i++)
	{
		progress->inputs[i] = weir_reader_cursor(readers[i]);
		weir_reader_close(readers[i]);
	}
}

/* The owner's part of a step.  Returns whether it must commit durably. */
static bool
evaluate(Step *step, const Runner *runner, ViewProgress *progress, StepResult *result)
{
	List *feeds = progress->adopt ? NIL : runner->feeds;
	int64 backlog = count_backlog(progress);
	ViewIdentity identity;
	int64 expiry;
	bool durable;

	weir_view_enter(runner->definition, &identity);
	check_privileges(runner->plan);
	weir_store_begin(runner->store, &step->view->memory, &progress->journal, step->share_bytes);
	step->phase = PHASE_EVALUATE;
	weir_output_begin(runner->output, progress, feeds);
	weir_pipeline_begin(runner->pipeline, progress->steps == 0, backlog, weir_clock_now());
	read_inputs(step, runner, progress);
	step->read_at = GetCurrentTimestamp();
	weir_pipeline_finish(runner->pipeline, result);
	weir_test_point("step-after-state");
	step->settled_at = GetCurrentTimestamp();
	durable = weir_output_finish(runner->output, result);
	weir_test_point("step-after-output");
	expiry = weir_pipeline_expiry(runner->pipeline, weir_output_oldest(runner->output));
	result->due_watermark = Min(result->due_watermark, expiry);
	weir_view_leave(&identity);
	step->phase = PHASE_COMMIT;
	return durable;
}

/* The views that read a rebuilt one were started afresh with it, and now get its rows. */
static void
seed_readers(const Runner *runner, const StepResult *result)
{
	ListCell *cell;

	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	foreach(cell, runner->feeds)
		weir_follow_seed_view(lfirst(cell), &result->progress);
}

static void
save(Step *step, const Runner *runner, ViewProgress *progress, ItemPointer place,
	 const StepResult *result, bool must)
{
	TimestampTz tick_at;

	if (progress->adopt)
		seed_readers(runner, result);
	step->wrote = weir_store_commit(runner->store, &progress->journal) || must ||
				  TransactionIdIsValid(GetTopTransactionIdIfAny());
	if (step->wrote)
	{
		progress->steps++;
		progress->rejected += result->rejected;
		progress->watermark = result->progress.time;
		progress->position = result->progress.position;
		progress->adopt = false;
		weir_progress_update_at(progress, place);
	}
	step->steps = progress->steps;
	tick_at = weir_log_await(progress, result->due_watermark);
	step->wake_at = Min(result->wake_at, tick_at);
}

static void
count_operators(Step *step, const Runner *runner, const StepResult *result, MemoryContext context)
{
	int nnodes = runner->plan->nnodes;

	step->vectorize = runner->vectorize;
	step->sink = runner->definition->options.sink;
	step->ntotals = nnodes + 1;
	step->totals = MemoryContextAllocZero(context, step->ntotals * sizeof(OperatorTotals));
	for (int i = 0; i <= nnodes; i++)
	{
		if (i < nnodes)
			step->totals[i].counts = result->counts[i];
		step->totals[i].state_bytes = weir_store_bytes(runner->store, i);
	}
	step->totals[nnodes].counts.busy_ns = (GetCurrentTimestamp() - step->settled_at) * 1000;
	step->totals[nnodes].counts.rows_in = result->counts[nnodes - 1].rows_out;

	if (step->view->ntotals == 0)
	{
		dsa_pointer totals =
			dsa_allocate0(weir_shared_area(), step->ntotals * sizeof(OperatorTotals));

		weir_cluster_lock();
		step->view->totals = totals;
		step->view->ntotals = step->ntotals;
		weir_cluster_unlock();
	}
}

static bool
cursors_differ(const LogCursor *a, const LogCursor *b, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (a[i].entry != b[i].entry || a[i].row != b[i].row)
			return true;
	}
	return false;
}

static void
stop(Step *step, ViewProgress *progress, int sqlstate, const char *message)
{
	step->wrote = true;
	progress->stopped = pstrdup(message);
	progress->stopped_sqlstate = sqlstate;
	PushActiveSnapshot(GetTransactionSnapshot());
	weir_progress_update(progress);
	PopActiveSnapshot();
	ereport(
		LOG,
		errmsg("continuous view \"%s\" has stopped: %s", get_rel_name(progress->relid), message),
		errhint("Remove the cause and call weir.resume()."));
}

static Verdict
review(Step *step, const Runner *runner, ViewProgress *progress)
{
	char *message = NULL;
	Verdict verdict;

	PushActiveSnapshot(GetTransactionSnapshot());
	verdict = weir_review(runner, step->view, progress, &message);
	PopActiveSnapshot();
	if (verdict == VERDICT_STOP)
		stop(step, progress, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message);
	return verdict;
}

/* Returns whether the transaction must commit durably. */
static bool
advance(Step *step, ViewProgress *progress, ItemPointer place, MemoryContext context)
{
	Runner *runner = weir_runner_get(progress, &step->obstacle);
	ViewProgress before = *progress;
	StepResult result;
	Verdict verdict;
	bool durable;

	if (runner == NULL)
		return false;
	PushActiveSnapshot(GetTransactionSnapshot());
	step->obstacle = find_obstacle(runner, progress);
	PopActiveSnapshot();
	if (step->obstacle != OBSTACLE_NONE)
		return false;
	verdict = review(step, runner, progress);
	if (verdict == VERDICT_STOP || verdict == VERDICT_RENEWED)
		return false;

	step->stop_on_error = runner->definition->options.stop_on_error;
	step->can_narrow = !progress->adopt;
	step->share_bytes = weir_budget_share(step->view);
	progress->inputs = memcpy(palloc(progress->ninputs * sizeof(LogCursor)), before.inputs,
							  progress->ninputs * sizeof(LogCursor));

	PushCopiedSnapshot(GetTransactionSnapshot());
	weir_progress_in_step = progress->id;
	durable = evaluate(step, runner, progress, &result);
	weir_progress_in_step = 0;
	save(step, runner, progress, place, &result,
		 verdict == VERDICT_SOUND || before.steps == 0 || before.adopt ||
			 before.filenode != progress->filenode ||
			 cursors_differ(before.inputs, progress->inputs, progress->ninputs));
	count_operators(step, runner, &result, context);
	PopActiveSnapshot();
	step->ran = true;
	return durable;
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
		weir_revive_hook(relid);
	PopActiveSnapshot();
}

void
weir_step_run(Step *step)
{
	MemoryContext context = CurrentMemoryContext;
	SharedView *view = step->view;
	ErrorContextCallback callback = {.previous = error_context_stack,
									 .callback = add_error_context};
	ItemPointerData place;
	ViewProgress *progress;
	bool durable = false;

	if (view->id != 0)
		weir_crash_enter(WORK_STEP, view->id);
	else
		weir_crash_enter(WORK_REVIVAL, view->relid);
	weir_task_begin();
	callback.arg = describe_activity(view->relid, context);
	pgstat_report_activity(STATE_RUNNING, callback.arg);
	error_context_stack = &callback;
	if (!ConditionalLockRelationOid(view->relid, RowExclusiveLock))
		step->obstacle = OBSTACLE_LOCK;
	else if (view->id == 0 && weir_view_is_restoring())
		step->obstacle = OBSTACLE_RESTORE;
	else if (view->id == 0)
		revive(view->relid);
	else if ((progress = weir_progress_read_at(view->id, &place)) != NULL && !progress->paused &&
			 progress->stopped == NULL)
	{
		if (view->stopping)
			stop(step, progress, view->failure.sqlstate, view->failure.message);
		else if (weir_crash_bars(WORK_STEP, view->id))
			stop(step, progress, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
				 "its steps " WEIR_CRASHED);
		else
			durable = advance(step, progress, &place, context);
	}

	if (step->wrote)
		weir_test_point("step-before-commit");
	weir_task_commit(durable);
	if (step->wrote)
		weir_test_point("step-after-commit");
	error_context_stack = callback.previous;
	if (step->events > 0)
		view->finish_us = GetCurrentTimestamp() - step->read_at;
}

static bool
met_lock(const Step *step, const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		return step->view->preempted;
	if (error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
		return true;
	return step->phase == PHASE_PREPARE && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

static bool
met_bad_row(const Step *step, const ErrorData *error)
{
	return step->phase == PHASE_EVALUATE && step->stop_on_error && weir_error_is_data(error);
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
	view->woken = true;
}

static void
fail(const Step *step, const ErrorData *error)
{
	SharedView *view = step->view;

	view->woken = true;
	if (met_bad_row(step, error) && step->can_narrow && step->events > 1)
	{
		view->suspects = step->events;
		return;
	}
	weir_failure_note(&view->failure, error);
	if (met_bad_row(step, error))
	{
		view->stopping = true;
		view->failure.failed = 0;
		view->failure.retry_at = 0;
	}
}

static void
publish(const Step *step, TimestampTz now)
{
	SharedView *view = step->view;
	OperatorTotals *totals = dsa_get_address(weir_shared_area(), view->totals);

	view->state_bytes = 0;
	for (int i = 0; i < Min(view->ntotals, step->ntotals); i++)
	{
		totals[i].counts.rows_in += step->totals[i].counts.rows_in;
		totals[i].counts.rows_out += step->totals[i].counts.rows_out;
		totals[i].counts.busy_ns += step->totals[i].counts.busy_ns;
		totals[i].state_bytes = step->totals[i].state_bytes;
		view->state_bytes += totals[i].state_bytes;
	}
	view->steps = step->steps;
	view->preemptions = 0;
	view->share_bytes = step->share_bytes;
	view->vectorize = step->vectorize;
	view->sink = step->sink;
	view->wake_at = step->wake_at;
	view->caught_up = step->more ? view->caught_up + step->events : 0;
	view->suspects = step->more ? Max(view->suspects - step->events, 0) : 0;
	if (view->woken && !step->more && !view->awaited && view->finish_us > CHEAP_FINISH_US)
		view->rest_until = now + Min(view->finish_us, LONGEST_REST_US);
	view->woken |= step->more;
	view->awaited &= view->woken;
}

void
weir_step_end(Step *step, SharedDatabase *db, const ErrorData *error)
{
	SharedView *view = step->view;
	TimestampTz now = GetCurrentTimestamp();

	weir_progress_in_step = 0;
	view->last_turn = now;
	if (error != NULL ? met_lock(step, error) : step->obstacle != OBSTACLE_NONE)
	{
		yield(view, error != NULL ? OBSTACLE_LOCK : step->obstacle, now);
		return;
	}
	view->obstacle = OBSTACLE_NONE;
	view->yields = 0;
	if (error != NULL)
	{
		fail(step, error);
		return;
	}
	weir_failure_clear(&view->failure);
	if (step->ran)
		publish(step, now);
	else
	{
		/* It is paused, stopped or gone, which the board has yet to learn. */
		view->stopping = false;
		view->suspects = 0;
		yield(view, OBSTACLE_NONE, now + SHORTEST_SLICE_US);
	}
	if (step->wrote)
		weir_board_tidy_soon(db, now);
}
