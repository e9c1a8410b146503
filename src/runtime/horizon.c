/*
 * horizon.c
 *		Up to which cut a view's inputs are complete.
 *
 * The log of a stream or table is complete up to the last cut, unless the
 * sequencer has left it behind.  A view's feed is complete up to the cut before
 * the first that the view has yet to read; and if it has read everything, as far
 * as its own inputs are.  So a view whose inputs are quiet takes no step and
 * holds nobody up, even while it is paused.
 *
 * Say the last cut is 20, and v was paused at cut 7.  If v's stream has had nothing
 * since, its feeds are complete up to 20.  If the stream has an entry of cut 12, they
 * are complete up to 11, and v is the "holder" of all views that read it.
 *
 * All of this is read from tables under one snapshot.  Nothing depends on shared
 * memory, so a crash or a lost wake-up cannot make it wrong.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "log/log.h"
#include "log/registry.h"
#include "runtime/horizon.h"

typedef struct KnownView
{
	Oid relid;
	Horizon horizon;
} KnownView;

static Horizon horizon_of_view(Survey *survey, const ViewProgress *view);

void
weir_survey_begin(Survey *survey)
{
	Assert(ActiveSnapshotSet());
	*survey = (Survey){weir_cuts_read(GetActiveSnapshot()), NIL};
}

static Horizon
nearer(Horizon a, Horizon b)
{
	return b.cut < a.cut ? b : a;
}

static Horizon
horizon_of_sequencer(const Survey *survey, int64 log, Oid relid)
{
	int64 placed = weir_cuts_placed(survey->cuts, log);

	return (Horizon){placed, placed < survey->cuts->last ? relid : InvalidOid};
}

static Horizon
horizon_of_log(Survey *survey, int64 id)
{
	const LogInfo *log = weir_log_read_at(id, GetActiveSnapshot());
	Horizon horizon = horizon_of_sequencer(survey, id, log ? log->relid : InvalidOid);
	const ViewProgress *writer;

	if (log == NULL || log->reader == 0)
		return horizon;
	writer = weir_progress_of_at(log->relid, GetActiveSnapshot());
	return writer ? nearer(horizon, horizon_of_view(survey, writer)) : horizon;
}

static Horizon
horizon_of_view(Survey *survey, const ViewProgress *view)
{
	Horizon horizon = {survey->cuts->last, InvalidOid};
	KnownView *known;
	ListCell *cell;

	check_stack_depth();
	if (view->steps == 0)
		return (Horizon){0, view->relid};
	foreach(cell, survey->views)
		if (((KnownView *) lfirst(cell))->relid == view->relid)
			return ((KnownView *) lfirst(cell))->horizon;

	for (int i = 0; i < view->ninputs; i++)
	{
		LogPreview *unread = weir_preview_open(&view->inputs[i]);

		horizon = nearer(horizon, unread->at_end ? horizon_of_log(survey, view->inputs[i].log)
												 : (Horizon){unread->cuts.first - 1, view->relid});
		weir_preview_close(unread);
	}
	horizon.cut = Max(horizon.cut, view->cut);

	known = palloc(sizeof(KnownView));
	*known = (KnownView){view->relid, horizon};
	survey->views = lappend(survey->views, known);
	return horizon;
}

Horizon
weir_horizon_of(Survey *survey, const PlanInput *input, int64 log, int64 wanted)
{
	Horizon horizon = horizon_of_sequencer(survey, log, input->relid);
	const ViewProgress *writer;

	if (input->kind != INPUT_VIEW)
		return horizon;
	writer = weir_progress_of_at(input->relid, GetActiveSnapshot());
	if (writer == NULL)
		return (Horizon){0, input->relid};
	if (writer->steps > 0 && writer->cut >= wanted)
		return nearer(horizon, (Horizon){writer->cut, input->relid});
	return nearer(horizon, horizon_of_view(survey, writer));
}
