/*
 * stride.c
 *		Chooses the cut at which a step ends.
 *
 * A step may end at a cut if every input is complete up to it, and no entry has
 * rows from both sides of it.  That alone makes results consistent.  The step
 * goes from one such cut to the next until it has enough work, and it takes the
 * first however much work that is.
 *
 * Two busy views might never stop at the same cut: one at 4, 8, 12 and the other
 * at 6, 10, 14.  A view of both could then never stop at all.  When it finds
 * itself so, it names a cut that is still to come, a meeting, and no view that
 * feeds a merge passes a meeting without stopping there.  None waits there for
 * another, so one that is slow or paused holds up only its readers.  A meeting
 * that is lost in a crash is simply named again.
 *
 * Here the reader finds [1, 4] [5, 8] in one feed and [1, 6] in the other.  Walking
 * from cut 1 leads it to 4, 6 and then 8, up to which the second is not complete:
 * it is "misaligned".  If the last cut is 14, it names 15.  The two views then end
 * a step at 15, and the reader takes all up to there in one.
 */
#include "postgres.h"

#include "log/log.h"
#include "runtime/holds.h"
#include "runtime/stride.h"

/* One input of one of the step's views. */
typedef struct Lane
{
	const PlanInput *input;
	int64 log;
	LogPreview *ahead;
	Horizon horizon; /* as far as is known */
} Lane;

typedef struct StrideWalk
{
	Survey *survey;
	int nlanes;
	Lane *lanes;
	int64 cut;
	int64 rows;
	int64 work;
	int nmeetings; /* -1 until they are needed */
	int64 *meetings;
} StrideWalk;

static bool
is_member(const StrideRequest *request, Oid relid)
{
	for (int i = 0; i < request->nviews; i++)
		if (request->progress[i]->relid == relid)
			return true;
	return false;
}

static void
open_lanes(StrideWalk *walk, const StrideRequest *request)
{
	int count = 0;

	for (int view = 0; view < request->nviews; view++)
		count += request->progress[view]->ninputs;
	walk->lanes = palloc(count * sizeof(Lane));
	for (int view = 0; view < request->nviews; view++)
	{
		const ViewProgress *reader = request->progress[view];

		walk->cut = Max(walk->cut, reader->cut);
		for (int i = 0; i < reader->ninputs; i++)
		{
			const PlanInput *input = &request->plans[view]->inputs[i];

			/* A view of the same step gets to the same cut, before its reader does. */
			int64 known = is_member(request, input->relid) ? PG_INT64_MAX : reader->cut;

			walk->lanes[walk->nlanes++] = (Lane){
				input, reader->inputs[i].log, weir_preview_open(&reader->inputs[i]), {known}};
		}
	}
}

/* Of the inputs that are not complete up to the walk's cut, the one furthest behind; or NULL. */
static const Lane *
find_incomplete(StrideWalk *walk)
{
	const Lane *slowest = NULL;

	for (Lane *lane = walk->lanes; lane < walk->lanes + walk->nlanes; lane++)
	{
		if (lane->horizon.cut < walk->cut)
			lane->horizon = weir_horizon_of(walk->survey, lane->input, lane->log, walk->cut);
		if (lane->horizon.cut < (slowest ? slowest->horizon.cut : walk->cut))
			slowest = lane;
	}
	return slowest;
}

/* Moves on to the first cut from here that no entry straddles.  Returns an input that lacks it. */
static const Lane *
walk_to_stop(StrideWalk *walk)
{
	for (;;)
	{
		const Lane *incomplete = find_incomplete(walk);
		int64 cut = walk->cut;

		if (incomplete != NULL)
			return incomplete;
		for (Lane *lane = walk->lanes; lane < walk->lanes + walk->nlanes; lane++)
		{
			for (; !lane->ahead->at_end && lane->ahead->cuts.first <= cut;
				 weir_preview_next(lane->ahead))
			{
				walk->cut = Max(walk->cut, lane->ahead->cuts.last);
				walk->rows += lane->ahead->nrows;
				walk->work += lane->ahead->nrows + WEIR_ENTRY_WORK;
			}
		}
		if (walk->cut == cut)
			return NULL;
	}
}

/* The first cut of which any entry is left, or 0. */
static int64
next_cut(const StrideWalk *walk)
{
	int64 next = 0;

	for (const Lane *lane = walk->lanes; lane < walk->lanes + walk->nlanes; lane++)
		if (!lane->ahead->at_end && (next == 0 || lane->ahead->cuts.first < next))
			next = lane->ahead->cuts.first;
	return next;
}

/*
 * Whether going on from that cut to the walk's would pass a meeting.  They are
 * read after the snapshot was taken, so any that is named later is not before
 * its last cut.  Logs that are behind meet at the sequencer's goal.
 */
static bool
passes_meeting(StrideWalk *walk, int64 from)
{
	int64 goal = walk->survey->cuts->goal;

	if (walk->nmeetings < 0)
		walk->meetings = weir_holds_meetings(weir_my_database(), &walk->nmeetings);
	for (int i = 0; i < walk->nmeetings; i++)
		if (from <= walk->meetings[i] && walk->meetings[i] < walk->cut)
			return true;
	return from <= goal && goal < walk->cut;
}

Stride
weir_stride_choose(Survey *survey, const StrideRequest *request)
{
	StrideWalk walk = {survey, .cut = Max(request->earliest, WEIR_FIRST_CUT), .nmeetings = -1};
	Stride stride = {0};

	open_lanes(&walk, request);
	while (walk.cut != 0 && !stride.more)
	{
		int64 from = walk.cut;
		const Lane *incomplete = walk_to_stop(&walk);

		if (incomplete != NULL)
		{
			stride.input = incomplete->input->relid;
			stride.horizon = incomplete->horizon;
			stride.misaligned = from <= incomplete->horizon.cut;
			break;
		}

		/* What is ready does not wait for a large transaction that follows it. */
		stride.more = stride.work > 0 && (walk.work / 2 > request->budget ||
										  (request->meets && passes_meeting(&walk, stride.cut)));
		if (stride.more)
			break;
		Assert(walk.cut > stride.cut && walk.cut >= request->earliest);
		stride.cut = walk.cut;
		stride.rows = walk.rows;
		stride.work = walk.work;
		walk.cut = next_cut(&walk);
		stride.more = walk.cut != 0 && walk.work >= request->budget;
	}
	for (int i = 0; i < walk.nlanes; i++)
		weir_preview_close(walk.lanes[i].ahead);
	return stride;
}

void
weir_stride_find_holder(Survey *survey, const ViewProgress *progress, const ViewPlan *plan,
						Stride *stride)
{
	int64 last = survey->cuts->last;

	for (int i = 0; i < plan->ninputs; i++)
	{
		Horizon horizon = weir_horizon_of(survey, &plan->inputs[i], progress->inputs[i].log, last);

		if (horizon.cut >= last)
			continue;
		stride->input = plan->inputs[i].relid;
		stride->horizon = horizon;
		return;
	}
}

/*
 * The range begins where the view's input does, so that its readers may stop
 * anywhere before that.  A first step has no state before it to stop at.
 */
bool
weir_stride_covers(const ViewProgress *progress, int64 cut, CutRange *cuts)
{
	int64 reached = Max(progress->cut, WEIR_FIRST_CUT);
	int64 first = progress->steps == 0 ? WEIR_FIRST_CUT : PG_INT64_MAX;

	for (int i = 0; i < progress->ninputs; i++)
	{
		LogPreview *unread = weir_preview_open(&progress->inputs[i]);

		if (!unread->at_end)
			first = Min(first, unread->cuts.first);
		weir_preview_close(unread);
	}
	*cuts = first <= cut ? (CutRange){Max(first, reached), cut} : (CutRange){reached, reached};
	return first <= cut;
}
