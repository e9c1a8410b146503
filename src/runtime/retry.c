/*
 * retry.c
 *		weir.retry(), and the part of a step that serves it.
 *
 * For a view the call only sets a flag.  The next step deletes the rejects,
 * pushes their events and clears the flag in its one transaction, so each event
 * counts once whatever happens.  Those that fail again are rejected anew.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "utils/lsyscache.h"

#include "catalog/stream.h"
#include "catalog/version.h"
#include "operator/retrace.h"
#include "runtime/pause.h"
#include "runtime/retry.h"
#include "source/retry.h"
#include "stream/revive.h"

typedef struct ViewRetry
{
	const ViewProgress *progress;
	const ViewPlan *plan;
	Pipeline *pipeline;
	int input; /* of the rejects that were last accepted */
} ViewRetry;

PG_FUNCTION_INFO_V1(weir_retry);

/* A view that has been computed again has another id, and has had its chance at those events. */
static bool
is_own(void *arg, const StoredReject *reject)
{
	return reject->kit.taker == ((ViewRetry *) arg)->progress->id;
}

static bool
can_offer(void *arg, const StoredReject *reject)
{
	ViewRetry *retry = arg;

	for (int i = 0; is_own(retry, reject) && i < retry->progress->ninputs; i++)
	{
		if (retry->progress->inputs[i].log != weir_route_log(reject->kit.route))
			continue;
		retry->input = i;
		return weir_pipeline_has_route(retry->pipeline, i, reject->kit.route);
	}
	return false;
}

static void
offer(void *arg, const StoredReject *rejects, int count)
{
	const ViewRetry *retry = arg;
	const PlanInput *input = &retry->plan->inputs[retry->input];

	weir_pipeline_retry(retry->pipeline, retry->input, rejects[0].kit.route,
						weir_events_revive(retry->progress->inputs[retry->input].log, input->desc,
										   input->columns, rejects, count,
										   weir_pipeline_watermark(retry->pipeline, retry->input)));
}

void
weir_retry_in_step(const ViewPlan *plan, Pipeline *pipeline, ViewProgress *progress)
{
	ViewRetry retry = {progress, plan, pipeline};

	(void) weir_rejects_offer(progress->relid, can_offer, offer, &retry);
	progress->retrying = false;
}

static RetryCounts
ask_view(Oid relid)
{
	ViewProgress *progress = weir_lock_progress(relid, "weir.retry()");
	RetryCounts counts = weir_rejects_offer(relid, is_own, NULL, &(ViewRetry){progress});

	if (counts.left > 0)
		ereport(
			NOTICE,
			errmsg_plural("%lld reject of continuous view \"%s\" cannot be retried",
						  "%lld rejects of continuous view \"%s\" cannot be retried", counts.left,
						  (long long) counts.left, get_rel_name(relid)),
			errdetail(
				"A reject stays if it arose after a join or a grouping, in a view with a window function over positions, or before the "
				"view was last computed from its start."));
	if (counts.offered > 0)
	{
		progress->retrying = true;
		weir_progress_update(progress);
	}
	return counts;
}

Datum
weir_retry(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	RetryCounts counts;

	weir_version_require_current();
	counts = weir_is_stream(relid) ? weir_sources_retry(relid) : ask_view(relid);
	CommandCounterIncrement();
	PG_RETURN_INT64(counts.offered);
}
