/*
 * part.c
 *		Takes one view to a step's cut: reads its inputs, and saves what comes of it.
 *
 * Operators learn of a watermark only when they drain.  A transaction of a year
 * of events would have all its windows open at once if that happened only at the
 * end, so a long step drains in laps.  What they emit meanwhile is netted by the
 * output, like all else.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "lifecycle/passed_over.h"
#include "log/log.h"
#include "log/table_watermark.h"
#include "output/publish.h"
#include "plan/plan.h"
#include "runtime/budget.h"
#include "runtime/first_step.h"
#include "runtime/hop_laps.h"
#include "runtime/retry.h"
#include "runtime/revise.h"
#include "runtime/squad.h"
#include "runtime/step.h"
#include "runtime/timed.h"
#include "source/follow.h"

/* A lap is this many time slices, so that an ordinary step is done before the first ends. */
#define SLICES_PER_LAP 2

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

/* The rows that the current part has yet to read, in this step and after it. */
static int64
count_backlog(const Step *step)
{
	const ViewProgress *progress = step->current->progress;
	int64 events = step->current->table_rows;

	/* The walk to the step's cut has counted them, if it has come to the end of every log. */
	if (step->nparts == 1 && !step->stride.more && !OidIsValid(step->stride.input))
		return events + step->stride.rows;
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

/* Returns how many events it counts as. */
static int64
push_entry(StepPart *part, int input, LogEntry *entry)
{
	const PlanInput *source = &part->runner->plan->inputs[input];
	int sifted_out = entry->batch ? weir_batch_sifted_out(entry->batch) : 0;
	int64 events = entry->batch ? Max(entry->batch->nrows + sifted_out, 1) : 1;

	part->events += events;
	if (sifted_out > 0)
		weir_pipeline_count_sifted(part->runner->pipeline, input, sifted_out);

	/* A table may have been advanced for the sake of other views. */
	if (source->kind == INPUT_TABLE && source->time.column < 0)
		entry->progress.time = entry->progress.all_timelines = WEIR_TIME_MIN;
	if (source->time.column >= 0)
		weir_timed_push(part->runner, part->progress, input, entry);
	else if (entry->batch != NULL)
		weir_hop_laps_push(part->runner, input, entry->batch);
	weir_hop_laps_advance(part->runner, input, &entry->progress);
	return events;
}

/* Pushes an input's next entry, or its first max_rows.  Returns false at the end. */
static bool
read_entry(StepPart *part, int input, LogReader *reader, int64 max_rows)
{
	LogEntry entry;

	if (!weir_reader_next(reader, (int) Min(max_rows, PG_INT32_MAX), &entry))
		return false;
	part->view->reading += push_entry(part, input, &entry);
	return true;
}

/*
 * The same for a table's own rows.  They all arrive at one moment, or the table
 * could fall idle among them and make the rest late.
 */
static bool
read_table(StepPart *part, int input, TimestampTz arrival)
{
	LogEntry entry = {NULL, WEIR_NO_PROGRESS, arrival};

	if (!weir_first_read_next(part->first_reads[input], &entry.batch))
	{
		if (part->progress->times != NULL)
			weir_table_time_loaded(&part->progress->times[input]);
		return false;
	}
	if (entry.batch != NULL)
		(void) push_entry(part, input, &entry);
	weir_first_step_report(part);
	weir_test_point("first-read");
	return true;
}

/* Returns when the next lap ends. */
static TimestampTz
end_lap(const StepPart *part)
{
	Pipeline *pipeline = part->runner->pipeline;
	int64 fixed_us = weir_pipeline_paid_us(pipeline) - GetCurrentTimestamp();
	Progress reached;
	TimestampTz now;

	if (weir_pipeline_lap(pipeline, &reached))
		weir_output_lap(part->runner->output, &reached);
	now = GetCurrentTimestamp();
	fixed_us += now - weir_pipeline_paid_us(pipeline);
	return now + SLICES_PER_LAP * weir_step_slice_us(part->start_us + fixed_us);
}

/* Rows that are held for several workers have yet to take their time, and keep their entries. */
static bool
lap_is_over(const Pipeline *pipeline, TimestampTz lap_end, MemoryContext entries)
{
	return GetCurrentTimestamp() + weir_pipeline_owed_us(pipeline) >= lap_end ||
		   (weir_pipeline_holds_rows(pipeline) &&
			MemoryContextMemAllocated(entries, true) > WEIR_HELD_BYTES);
}

/* Whether a reader has come to an input's border; see lifecycle/passed_over.c. */
static bool
is_at_border(const LogReader *reader, const int64 *borders, int input)
{
	LogCursor cursor = weir_reader_cursor(reader);

	/* WITH NO DATA has it skip entries, of which it still needs the watermarks. */
	return borders != NULL && cursor.entry >= borders[input] && cursor.row >= 0;
}

/* Once all inputs are at their borders, lets them go on to the step's cut. */
static void
cross_borders(const StepPart *part, LogReader **readers, const int64 *borders, bool *ended)
{
	const Runner *runner = part->runner;
	Progress reached;

	weir_timed_end(runner, part->progress);
	weir_pipeline_drain(runner->pipeline, &reached);

	/* A stream that retains nothing has yet to give its watermark, and so to close old windows. */
	if (!runner->definition->options.final || reached.time >= part->progress->watermark)
		weir_output_caught_up(runner->output);
	for (int i = 0; i < runner->plan->ninputs; i++)
		ended[i] = !is_at_border(readers[i], borders, i);
}

static void
read_inputs(StepPart *part, int64 cut, TimestampTz clock)
{
	const ViewPlan *plan = part->runner->plan;
	ViewProgress *progress = part->progress;
	LogReader **readers = palloc(plan->ninputs * sizeof(LogReader *));
	bool *in_table = palloc(plan->ninputs * sizeof(bool));
	bool *ended = palloc0(plan->ninputs * sizeof(bool));
	int64 *borders = weir_may_pass_over(progress) ? palloc(plan->ninputs * sizeof(int64)) : NULL;
	int64 limit = part->view->suspects > 0 ? Max(part->view->suspects / 2, 1) : PG_INT64_MAX;
	TimestampTz began = GetCurrentTimestamp();
	TimestampTz lap_end = 0;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "Weir entry", ALLOCSET_DEFAULT_SIZES);
	int64 turn = progress->steps;
	int input;

	for (int i = 0; i < plan->ninputs; i++)
	{
		LogCursor from = progress->inputs[i];

		in_table[i] = from.row == WEIR_ROW_UNREAD;
		if (in_table[i])
		{
			progress->inputs[i] = weir_first_read_begin(part->first_reads[i], cut);
			weir_passed_over_in_table(plan, progress, i, from);
		}
		if (borders != NULL)
			borders[i] = weir_passed_over_border(plan, progress, i);
		readers[i] = weir_reader_open(&progress->inputs[i], cut, plan->inputs[i].desc,
									  plan->inputs[i].columns);
		weir_reader_sift(readers[i], weir_pipeline_sieve(part->runner->pipeline, i));
	}
	while (part->events < limit && (input = choose_input(part->runner, ended, turn++)) >= 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		in_table[input] = in_table[input] && read_table(part, input, clock);
		if (!in_table[input] && (is_at_border(readers[input], borders, input) ||
								 !read_entry(part, input, readers[input], limit - part->events)))
			ended[input] = true;
		else if (lap_end == 0)
		{
			part->start_us = GetCurrentTimestamp() - began;
			lap_end =
				began + SLICES_PER_LAP * weir_step_slice_us(part->start_us + part->view->finish_us);
		}
		else if (lap_is_over(part->runner->pipeline, lap_end, scratch))
			lap_end = end_lap(part);
		if (borders != NULL && choose_input(part->runner, ended, turn) < 0)
		{
			cross_borders(part, readers, borders, ended);
			borders = NULL;
		}
		MemoryContextSwitchTo(caller);
		if (!weir_pipeline_holds_rows(part->runner->pipeline))
			MemoryContextReset(scratch);
	}
	for (int i = 0; i < plan->ninputs; i++)
	{
		progress->inputs[i] = weir_reader_cursor(readers[i]);
		weir_reader_close(readers[i]);
	}
	part->more = part->events >= limit;
	part->read_at = GetCurrentTimestamp();
	part->read_us = part->read_at - began - part->start_us;
}

/* The owner's part.  Returns when the operators were done. */
static TimestampTz
evaluate(Step *step, CutRange cuts, StepResult *result)
{
	StepPart *part = step->current;
	const Runner *runner = part->runner;
	ViewProgress *progress = part->progress;
	int64 backlog = count_backlog(step);
	bool revises = progress->revised;
	ViewIdentity identity;
	TimestampTz drained_at;
	int64 expiry;

	weir_runner_enter(runner, &identity);
	check_privileges(runner->plan);
	weir_store_begin(runner->store, &part->view->memory, &progress->journal, part->share_bytes);
	step->phase = PHASE_EVALUATE;
	weir_output_begin(runner->output, progress, runner->feeds, cuts);
	weir_pipeline_begin(runner->pipeline, progress->steps == 0, backlog, step->clock);
	weir_timed_begin(runner, progress, step->clock);
	if (progress->revised)
		weir_revise(runner, progress);
	if (progress->retrying)
		weir_retry_in_step(runner->plan, runner->pipeline, progress);

	/* Revising has made a manifest that no other worker can read yet. */
	if (!revises)
		weir_squad_employ(part);
	read_inputs(part, step->stride.cut, step->clock);
	weir_timed_end(runner, progress);
	weir_pipeline_finish(runner->pipeline, result);
	weir_squad_dismiss();
	part->read_us += result->dealt_us;
	part->read_at += result->dealt_us;
	weir_test_point("step-after-state");
	drained_at = GetCurrentTimestamp();
	step->durable |= weir_output_finish(runner->output, result);
	weir_test_point("step-after-output");
	expiry = weir_pipeline_expiry(runner->pipeline, weir_output_oldest(runner->output));
	result->due_watermark = Min(result->due_watermark, expiry);
	weir_runner_leave(&identity);
	step->phase = PHASE_COMMIT;
	return drained_at;
}

static void
save(StepPart *part, int64 cut, const StepResult *result)
{
	ViewProgress *progress = part->progress;
	bool adopted = progress->adopt;
	TimestampTz tick_at;
	ListCell *cell;

	/* From here on every row is that of a new event, and needs no state to be right. */
	if (adopted && cut == progress->cut && weir_plan_is_stateless(part->runner->plan))
		progress->kept_column = -1;

	part->wrote = weir_store_commit(part->runner->store, &progress->journal) || part->must_save;
	if (part->wrote)
	{
		progress->steps++;
		progress->cut = cut;
		progress->rejected += result->rejected;
		progress->watermark = result->progress.time;
		progress->position = result->progress.position;
		progress->adopt = false;
		weir_progress_update_at(progress, &part->place);
	}

	/* The views that read a rebuilt one were started afresh with it, and now get its rows. */
	foreach(cell, adopted ? part->runner->feeds : NIL)
		weir_publish_seed(lfirst(cell), progress, true);

	part->steps = progress->steps;
	part->releases = result->releases;
	tick_at = weir_log_await(progress, result->due_watermark);
	part->clock_at = result->wake_at;
	part->notifying = weir_output_is_behind(part->runner->output);
	part->wake_at =
		part->notifying || progress->revised ? DT_NOBEGIN : Min(result->wake_at, tick_at);
}

static void
count_operators(Step *step, const StepResult *result, TimestampTz drained_at)
{
	StepPart *part = step->current;
	const Runner *runner = part->runner;
	int nnodes = runner->plan->nnodes;

	part->vectorize = runner->vectorize;
	part->sink = runner->definition->options.sink;
	part->ntotals = nnodes + 1;
	part->totals = MemoryContextAllocZero(step->context, part->ntotals * sizeof(OperatorTotals));
	for (int i = 0; i <= nnodes; i++)
	{
		if (i < nnodes)
			part->totals[i].counts = result->counts[i];
		part->totals[i].state_bytes = weir_store_bytes(runner->store, i);
	}
	part->totals[nnodes].counts.busy_ns = (GetCurrentTimestamp() - drained_at) * 1000;
	part->totals[nnodes].counts.rows_in = result->counts[nnodes - 1].rows_out;

	/* A new definition may have other operators, which are counted from nothing. */
	if (part->view->ntotals != part->ntotals)
	{
		dsa_pointer former = part->view->totals;
		dsa_pointer totals =
			dsa_allocate0(weir_shared_area(), part->ntotals * sizeof(OperatorTotals));

		weir_cluster_lock();
		part->view->totals = totals;
		part->view->ntotals = part->ntotals;
		weir_cluster_unlock();
		if (DsaPointerIsValid(former))
			dsa_free(weir_shared_area(), former);
	}
}

/*
 * The clock's changes belong to no cut, and views downstream may have passed the
 * last.  Were v's sent as they are, a and b might take them at different times,
 * and a view of both would show it.  So v asks for an entry, and makes them with
 * that.  So it does with the changes that a new definition or weir.retry()
 * makes.  Returns whether it must wait for one.
 */
static bool
awaits_tick(Step *step)
{
	StepPart *part = step->current;

	if (!part->view->links.feeds_merge || (part->view->clock_at > step->clock &&
										   !part->progress->revised && !part->progress->retrying))
		return false;
	if (!part->view->ticked)
		weir_log_tick(part->progress);
	part->ticked = true;
	return true;
}

void
weir_part_run(Step *step)
{
	StepPart *part = step->current;
	ViewProgress *progress = part->progress;
	CutRange cuts = {step->stride.cut, step->stride.cut};
	ViewProgress before = *progress;
	TimestampTz drained_at;
	StepResult result;

	step->phase = PHASE_PREPARE;
	if (part->runner->feeds != NIL && !weir_stride_covers(progress, step->stride.cut, &cuts) &&
		awaits_tick(step))
		return;
	part->stop_on_error = part->runner->definition->options.stop_on_error;
	part->can_narrow = !progress->adopt && part->first_reads == NULL && step->nparts == 1;
	part->share_bytes = weir_budget_share(part->view);

	drained_at = evaluate(step, cuts, &result);

	/* State and progress are written below, so whatever has taken an xid is something else. */
	step->wrote_results = TransactionIdIsValid(GetTopTransactionIdIfAny());
	part->must_save |= part->events > 0 || before.steps == 0 || before.adopt || before.retrying ||
					   before.filenode != progress->filenode || step->wrote_results;
	save(part, cuts.last, &result);
	count_operators(step, &result, drained_at);
	part->outpaced = weir_part_is_outpaced(part);
	part->ran = true;
}
