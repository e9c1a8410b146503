/*
 * hop_laps.c
 *		Ends a lap wherever a hopping window must leave before the next row comes.
 *
 * A row that may yet be withdrawn goes into one pane for all its hopping windows.  If it
 * is late for 10:00-10:10 and in time for 10:05-10:15, the first must have left by then,
 * or it would count the row too.  Windows leave only when the operators drain, so they
 * are made to do that in the middle of the step, at most once for each window and input.
 *
 * Over a union, a window leaves only when all inputs have passed its end.  Until then it
 * takes such a row, which is then not late.
 */
#include "postgres.h"

#include "operator/aggregate/placement.h"
#include "runtime/hop_laps.h"

/* The least watermark above this one at which such a window is over, or WEIR_TIME_MAX. */
static int64
next_hop_end(const ViewPlan *plan, int64 watermark)
{
	int64 next = WEIR_TIME_MAX;

	for (int id = 0; id < plan->nnodes; id++)
	{
		const AggregateNode *hop = (const AggregateNode *) plan->nodes[id];
		FloorState *floor;
		int128 start;
		int64 end;

		if (hop->node.kind != NODE_HOP || !hop->node.inputs[0]->updating ||
			!weir_deadline_comes(&hop->deadline))
			continue;
		if (watermark == WEIR_TIME_MIN)
			return WEIR_TIME_MIN;
		floor = weir_floor_prepare(hop->deadline.floor);
		start = weir_hop_reaching(
			hop, weir_floor_at(floor, weir_time_add(watermark, -hop->deadline.grace)));
		end = weir_hop_is_in_range(hop, start)
				  ? weir_floor_passes(floor, weir_hop_last_time(hop, (int64) start))
				  : watermark;
		next = Min(next, weir_time_add(end, hop->deadline.grace));
	}
	return next;
}

void
weir_hop_laps_push(const Runner *runner, int input, const Batch *batch)
{
	const int64 *marks = batch->origin ? batch->origin->late_at : NULL;
	int64 lap_at = marks ? next_hop_end(runner->plan, WEIR_TIME_MIN) : WEIR_TIME_MAX;
	int first = 0;

	for (int row = 0; lap_at != WEIR_TIME_MAX && row < batch->nrows; row++)
	{
		Progress reached = WEIR_NO_PROGRESS;

		reached.time = marks[weir_batch_event(batch, row)];
		if (runner->plan->inputs[input].kind == INPUT_TABLE)
			reached.all_timelines = reached.time;
		if (reached.time == WEIR_TIME_MIN || reached.time < lap_at)
			continue;
		lap_at = next_hop_end(runner->plan, reached.time);
		weir_pipeline_push(runner->pipeline, input, weir_batch_range(batch, first, row - first));
		weir_pipeline_advance(runner->pipeline, input, &reached);
		(void) weir_pipeline_lap(runner->pipeline, &reached);
		first = row;
	}
	weir_pipeline_push(runner->pipeline, input,
					   first == 0 ? batch : weir_batch_range(batch, first, batch->nrows - first));
}

static bool
reads_view(const ViewPlan *plan)
{
	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].kind == INPUT_VIEW)
			return true;
	return false;
}

void
weir_hop_laps_advance(const Runner *runner, int input, const Progress *progress)
{
	int64 before = weir_pipeline_watermark(runner->pipeline, input);
	Progress reached;

	weir_pipeline_advance(runner->pipeline, input, progress);

	/* A view's rows are marked only as they are pushed, so the lap must have ended before. */
	if (progress->time > before && reads_view(runner->plan))
	{
		int64 lap_at = next_hop_end(runner->plan, before);

		if (lap_at != WEIR_TIME_MAX && progress->time >= lap_at)
			(void) weir_pipeline_lap(runner->pipeline, &reached);
	}
}
