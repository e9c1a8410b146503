/*
 * step.c
 *		A step: the transaction that takes a view, or a group, to a later cut.
 *
 * State, result rows and cursors commit together, so each event counts once.
 * The step locks all that its views use, chooses its cut under one snapshot, and
 * then takes each view there in turn.  A view of the group that reads another
 * comes later, and finds that one's changes in its feed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "lifecycle/passed_over.h"
#include "log/log.h"
#include "runtime/first_step.h"
#include "runtime/prepare.h"
#include "runtime/step.h"
#include "shared/crash.h"

/* A step is large if it has so many times its budget, and at least so much. */
#define LARGE_BUDGETS 4
#define LARGE_WORK 16384

Step *
weir_step_create(List *views)
{
	Step *step = palloc0(offsetof(Step, parts) + list_length(views) * sizeof(StepPart));

	step->context = CurrentMemoryContext;
	step->current = step->parts;
	step->nparts = list_length(views);
	for (int i = 0; i < step->nparts; i++)
		step->parts[i].view = list_nth(views, i);
	return step;
}

bool
weir_step_wrote(const Step *step)
{
	return step->wrote;
}

static void
add_error_context(void *arg)
{
	const Step *step = arg;

	if (step->current->activity != NULL)
		errcontext("%s", step->current->activity);
}

static void
take_blame(const SharedView *view)
{
	if (view->id != 0)
		weir_crash_enter(WORK_STEP, view->id);
	else
		weir_crash_enter(WORK_REVIVAL, view->relid);
}

/* From now on errors and crashes are this part's. */
static void
turn_to(Step *step, StepPart *part)
{
	if (part == step->current && part->activity != NULL)
		return;
	if (part != step->current)
	{
		weir_crash_leave(false);
		step->current = part;
		take_blame(part->view);
	}
	if (part->activity == NULL)
		part->activity = MemoryContextStrdup(
			step->context, weir_runner_describe(part->view->id, part->view->relid));
	pgstat_report_activity(STATE_RUNNING, part->activity);
}

static bool
prepare_parts(Step *step)
{
	foreach_part(part, step)
	{
		turn_to(step, part);
		if (!weir_part_prepare(step))
			return false;
		if (!weir_first_step_lock(step))
		{
			step->obstacle = OBSTACLE_LOCK;
			return false;
		}
	}

	/* Only now, since preparing one part may stop or restart it, and with it its readers. */
	foreach_part(part, step) weir_progress_pin(part->progress->id);
	return true;
}

/* Version 0.1 left a view's changes to the sequencer, and those must come before any new ones. */
static bool
feeds_are_placed(Step *step, const Cuts *cuts)
{
	ListCell *cell;

	foreach_part(part, step)
	{
		foreach(cell, part->runner->feeds)
			if (weir_cuts_placed(cuts, ((LogInfo *) lfirst(cell))->id) < cuts->last)
				return false;
	}
	return true;
}

static bool
has_input(const ViewPlan *plan, InputKind kind)
{
	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].kind == kind)
			return true;
	return false;
}

static Stride
choose_stride(Step *step, Survey *survey)
{
	StrideRequest request = {.progress = palloc(step->nparts * sizeof(ViewProgress *)),
							 .plans = palloc(step->nparts * sizeof(ViewPlan *)),
							 .budget = weir_step_budget(step)};
	bool takes_all = false;
	bool takes_least = false;

	foreach_part(part, step)
	{
		const ViewProgress *progress = part->progress;
		const ViewPlan *plan = part->runner->plan;
		bool passes_over = weir_may_pass_over(progress);

		request.progress[request.nviews] = part->progress;
		request.plans[request.nviews++] = part->runner->plan;
		request.meets |= part->view->links.feeds_merge;
		takes_all |= part->view->overran;
		if (passes_over || (progress->adopt && progress->cut != 0))
			takes_least = true;
		else
			takes_all |= progress->adopt || part->first_reads != NULL;

		/* A table's log cannot tell what it had before CREATE, nor a stream's the old cut. */
		if ((progress->steps == 0 && has_input(plan, INPUT_TABLE)) ||
			(passes_over && has_input(plan, INPUT_STREAM)))
			request.earliest = Max(request.earliest, part->view->first_cut);
	}

	/*
	 * The step that takes over a table's rows must not take them back in time, so unless
	 * it knows their cut it takes all.  A first read would have to undo all that it left.  And a
	 * recursion that does not end can only be stepped over, to a cut where it does.
	 *
	 * But a step that leaves old rows as they are cannot tell what a table without event time
	 * has changed in them.  So it ends as soon after the restart as it can.
	 */
	if (takes_all)
	{
		request.budget = PG_INT64_MAX;
		request.meets = false;
	}
	else if (takes_least)
		request.budget = 0;
	return weir_stride_choose(survey, &request);
}

static void
run_parts(Step *step)
{
	int64 table_rows = weir_first_step_prepare(step);
	StepSize size = STEP_ORDINARY;
	Survey survey;

	if (table_rows < 0)
	{
		step->obstacle = OBSTACLE_LOCK;
		return;
	}
	weir_survey_begin(&survey);
	if (!feeds_are_placed(step, survey.cuts))
	{
		step->obstacle = OBSTACLE_FEED;
		return;
	}
	step->stride = choose_stride(step, &survey);
	if (step->stride.cut != 0)
		step->stride.work += table_rows;
	if (step->stride.work >= Max(LARGE_BUDGETS * weir_step_budget(step), LARGE_WORK))
		size = table_rows > 0 ? STEP_FIRST_READ : STEP_LARGE;
	if (!weir_board_admit(weir_my_database(), step->parts[0].view, size))
	{
		step->obstacle = OBSTACLE_TURN;
		return;
	}
	step->chosen = true;
	if (step->stride.cut == 0)
		return;

	step->clock = weir_clock_now();
	foreach_part(part, step)
	{
		turn_to(step, part);
		CommandCounterIncrement();
		UpdateActiveSnapshotCommandId();
		weir_part_run(step);
		if (part->ticked && !OidIsValid(step->stride.input))
			weir_stride_find_holder(&survey, part->progress, part->runner->plan, &step->stride);
	}
}

static void
commit(Step *step)
{
	foreach_part(part, step)
	{
		if (part->must_save && !part->ran)
		{
			PushActiveSnapshot(GetTransactionSnapshot());
			weir_progress_update_at(part->progress, &part->place);
			PopActiveSnapshot();
		}
		step->wrote |= part->wrote;
	}
	if (step->wrote)
		weir_test_point("step-before-commit");
	weir_task_commit(step->durable);
	if (step->wrote)
		weir_test_point("step-after-commit");

	/* The worker does as much for the current one. */
	foreach_part(part, step)
	{
		if (part->wrote && part != step->current)
			weir_crash_pardon(WORK_STEP, part->view->id);
	}
}

void
weir_step_run(Step *step)
{
	ErrorContextCallback callback = {error_context_stack, add_error_context, step};

	take_blame(step->current->view);
	weir_task_begin();
	error_context_stack = &callback;
	if (prepare_parts(step))
	{
		PushCopiedSnapshot(GetTransactionSnapshot());
		run_parts(step);
		weir_first_step_end(step);
		PopActiveSnapshot();
		weir_retire_partitions(step);
	}
	commit(step);
	error_context_stack = callback.previous;
}
