/*
 * timed.c
 *		The part of a step that serves tables with event time.
 *
 * The rules are in log/table_watermark.c.  How far each table has got is in the view's
 * progress, and so commits with the step.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/rejects.h"
#include "log/table_watermark.h"
#include "runtime/hop_laps.h"
#include "runtime/timed.h"
#include "shared/shared.h"
#include "source/start_mark.h"

static void
pass_watermark(const Runner *runner, const ViewProgress *progress, int input)
{
	Progress reached = WEIR_NO_PROGRESS;

	reached.time = reached.all_timelines = progress->times[input].watermark;
	weir_pipeline_advance(runner->pipeline, input, &reached);
}

static int64
frozen_before(const void *state, int64 watermark)
{
	return ((const TableTime *) state)->frozen;
}

/*
 * The statement that has a view computed again decides which of its rows stay.  But the view
 * starts from the table as of that transaction's end.  If it has also dropped a partition, the
 * windows that this filled must stay too.  Then all do that took no more changes.  If
 * the result has no such windows, it is left as it is, and the view waits.
 */
static void
spare_frozen_rows(const Runner *runner, ViewProgress *progress, int input)
{
	const PlanInput *table = &runner->plan->inputs[input];
	TableTime *state = &progress->times[input];
	TableTime ahead = weir_table_time_foresee(
		*state, &table->time, weir_input_time_attribute(table), &progress->inputs[input],
		weir_start_mark_of(progress->id), GetActiveSnapshot(), frozen_before, state);
	const Floor *floor;
	int64 below;

	state->resume = ahead.resume;
	if (ahead.gone == state->gone)
		return;
	state->gone = ahead.gone;
	if (progress->kept_column < 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("computing the view again would lose rows that were deleted from \"%s\" "
					   "meanwhile; run weir.rebuild() with \"force\" to accept that",
					   get_rel_name(table->relid)));
	floor = weir_plan_root(runner->plan)->traits[progress->kept_column].floor;
	below = floor ? weir_floor_at(weir_floor_prepare(floor), state->frozen) : WEIR_TIME_MIN;
	progress->kept_below = Max(progress->kept_below, below);
}

void
weir_timed_begin(const Runner *runner, ViewProgress *progress, TimestampTz now)
{
	for (int i = 0; i < runner->plan->ninputs; i++)
	{
		const TableTimeOptions *options = &runner->plan->inputs[i].time;

		if (options->column < 0)
			continue;
		if (progress->times[i].frozen != WEIR_TIME_MIN)
			spare_frozen_rows(runner, progress, i);
		weir_table_time_begin(&progress->times[i], options, now);
		pass_watermark(runner, progress, i);
	}
}

/* A row without a time would wait for ever to be final, and nobody would know. */
static const Batch *
reject_timeless(ViewProgress *progress, const Batch *batch, int column)
{
	const bool *isnull = batch->columns[column].isnull;
	int32 *rows;
	int count = 0;

	if (isnull == NULL || memchr(isnull, true, batch->nrows) == NULL)
		return batch;
	rows = palloc(batch->nrows * sizeof(int32));
	for (int row = 0; row < batch->nrows; row++)
	{
		if (!isnull[row])
			rows[count++] = row;
		else if (weir_batch_weight(batch, row) > 0)
		{
			weir_reject(progress->relid, REJECT_ERROR,
						"a row whose event time is NULL can never be final",
						weir_batch_describe(batch, row));
			progress->rejected++;
		}
	}
	return weir_batch_gather(batch, rows, count);
}

void
weir_timed_push(const Runner *runner, ViewProgress *progress, int input, LogEntry *entry)
{
	const TableTimeOptions *options = &runner->plan->inputs[input].time;
	TableTime *state = &progress->times[input];
	const Batch *batch;

	weir_table_time_judge(state, options, entry);
	if ((batch = entry->batch) == NULL)
		return;
	if (runner->definition->options.final)
		batch = reject_timeless(progress, batch, options->column);
	weir_hop_laps_push(runner, input, batch);
	progress->rejected += weir_table_time_account(state, options, progress->relid, entry->batch);
}

static bool
has_calendar_time(const PlanNode *node)
{
	for (int i = 0; i < node->desc->natts; i++)
		if (node->traits[i].floor != NULL && node->traits[i].floor->clock == CLOCK_TIMESTAMP)
			return true;
	return false;
}

static int64
furthest_watermark(const Runner *runner)
{
	int64 furthest = WEIR_TIME_MIN;

	for (int id = 0; id < runner->plan->nnodes; id++)
	{
		const PlanNode *node = runner->plan->nodes[id];
		int64 watermark;

		if (node->kind != NODE_INPUT || !has_calendar_time(node))
			continue;
		watermark = weir_pipeline_watermark(runner->pipeline, ((const InputNode *) node)->input);
		furthest = Max(furthest, watermark);
	}
	return furthest;
}

void
weir_timed_end(const Runner *runner, ViewProgress *progress)
{
	for (int i = 0; i < runner->plan->ninputs; i++)
	{
		const TableTimeOptions *options = &runner->plan->inputs[i].time;

		if (options->column < 0)
			continue;
		weir_table_time_loaded(&progress->times[i]);
		weir_table_time_borrow(&progress->times[i], options, furthest_watermark(runner),
							   weir_clock_now());
		pass_watermark(runner, progress, i);
	}
}
