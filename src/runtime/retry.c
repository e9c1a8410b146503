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
#include "common/hashfn.h"
#include "fmgr.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"

#include "catalog/stream.h"
#include "catalog/version.h"
#include "log/revive.h"
#include "operator/retrace.h"
#include "runtime/pause.h"
#include "runtime/retry.h"
#include "source/retry.h"
#include "source/source.h"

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

typedef struct PendingEvent
{
	uint64 hash; /* of the saved event */
	int64 count;
} PendingEvent;

typedef struct PendingSearch
{
	int64 view;
	int64 log;
	HTAB *events;
} PendingSearch;

static uint64
hash_event(Slice saved)
{
	return hash_bytes_extended((const unsigned char *) saved.data, saved.len, 0);
}

/* Accepts none. */
static bool
note_pending(void *arg, const StoredReject *reject)
{
	const PendingSearch *search = arg;
	const RetryKit *kit = &reject->kit;

	if (kit->taker == search->view && weir_route_log(kit->route) == search->log &&
		weir_route_is_trunk(kit->route))
	{
		uint64 hash = hash_event(kit->payload);
		bool found;
		PendingEvent *event = hash_search(search->events, &hash, HASH_ENTER, &found);

		event->count = found ? event->count + 1 : 1;
	}
	return false;
}

PendingRetries *
weir_retry_pending(const ViewProgress *progress, int input)
{
	HASHCTL control = {
		.keysize = sizeof(uint64), .entrysize = sizeof(PendingEvent), .hcxt = CurrentMemoryContext};
	PendingSearch search = {
		progress->id, progress->inputs[input].log,
		hash_create("weir pending retries", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};

	(void) weir_rejects_offer(progress->relid, note_pending, NULL, &search);
	return search.events;
}

const Batch *
weir_retry_leave_out(PendingRetries *pending, const Batch *batch)
{
	int32 *rows;
	int count = 0;

	if (hash_get_num_entries(pending) == 0)
		return batch;
	rows = palloc(batch->nrows * sizeof(int32));
	for (int row = 0; row < batch->nrows; row++)
	{
		uint64 hash = hash_event(batch->origin->save(batch->origin, weir_batch_event(batch, row)));
		PendingEvent *event = hash_search(pending, &hash, HASH_FIND, NULL);

		if (event == NULL)
			rows[count++] = row;
		else if (--event->count == 0)
			hash_search(pending, &hash, HASH_REMOVE, NULL);
	}
	return weir_batch_gather(batch, rows, count);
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
	counts = weir_is_stream(relid) || weir_sources_fill(relid) ? weir_sources_retry(relid)
															   : ask_view(relid);
	CommandCounterIncrement();
	PG_RETURN_INT64(counts.offered);
}
