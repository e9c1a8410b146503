/*
 * retry.c
 *		Offers the rejects of a stream's sources, or a table's, to it again.
 *
 * A reject is deleted and its event written in one transaction, the caller's.
 * It is written as its source would write it now: with that role and those
 * settings.  If the source has been dropped, the caller stands in for it.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "batch/refusal.h"
#include "catalog/stream.h"
#include "catalog/table.h"
#include "source/kafka/mirror.h"
#include "source/payload.h"
#include "source/poll.h"
#include "source/retry.h"
#include "source/rows.h"
#include "source/source.h"
#include "source/turn.h"

typedef struct StreamRetry
{
	bool owns_stream;
	List *sources; /* the stream's */
	Source stand_in;

	/* The rejects that were last accepted. */
	Source *source;
	const StoredReject *rejects;
	int count;
	RetryCounts counts;
} StreamRetry;

/* Version 0.1 kept no route.  Unless the stream polls, an object there is what was sent. */
static char
kind_of(const StreamRetry *retry, const StoredReject *reject)
{
	ListCell *cell;

	if (reject->kit.route.len > 0)
		return reject->kit.route.data[0];
	foreach(cell, retry->sources)
		if (((Source *) lfirst(cell))->kind == SOURCE_POLL || !weir_source_has_log(lfirst(cell)))
			return 0;
	return reject->event != NULL && JB_ROOT_IS_OBJECT(reject->event) ? ROUTE_JSON : 0;
}

/* NULL if it has been dropped, or its role has. */
static Source *
find_source(const StreamRetry *retry, int64 id)
{
	ListCell *cell;

	foreach(cell, retry->sources)
	{
		Source *source = lfirst(cell);

		if ((source->id == id || (id == 0 && list_length(retry->sources) == 1)) &&
			SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(source->owner)))
			return source;
	}
	return NULL;
}

static bool
can_offer(void *arg, const StoredReject *reject)
{
	StreamRetry *retry = arg;
	Source *source = find_source(retry, reject->kit.taker);
	char kind = kind_of(retry, reject);

	if (!retry->owns_stream && (source == NULL || !has_privs_of_role(GetUserId(), source->owner)))
		return false;
	if (kind != ROUTE_JSON && !(kind == ROUTE_ROW && weir_rows_can_retry(reject->kit.route)) &&
		!((kind == ROUTE_LINE || kind == ROUTE_UPSERT) && source != NULL))
		return false;
	retry->stand_in.id = reject->kit.taker;
	retry->source = source ? source : &retry->stand_in;
	return true;
}

static TurnOutcome
write_again(Source *source, void *arg)
{
	const StreamRetry *retry = arg;
	char kind = kind_of(retry, &retry->rejects[0]);

	if (kind == ROUTE_JSON)
		weir_payloads_retry(source, retry->rejects, retry->count);
	else if (kind == ROUTE_ROW)
		weir_rows_retry(source, retry->rejects, retry->count);
	else if (kind == ROUTE_UPSERT)
		weir_mirror_retry(source, retry->rejects, retry->count);
	else
		weir_file_retry(source, retry->rejects, retry->count);
	return TURN_DONE;
}

static void
offer(void *arg, const StoredReject *rejects, int count)
{
	StreamRetry *retry = arg;

	retry->rejects = rejects;
	retry->count = count;
	(void) weir_turn_as_owner(retry->source, write_again, retry);
}

/* Turns have gone on meanwhile, so all but the count is read again. */
static void
save_count(Source *source)
{
	int64 written = source->events - source->events_when_read;
	int64 unmatched = source->unmatched - source->unmatched_when_read;

	if (written == 0 || !weir_source_hold(source))
		return;
	source = weir_source_read(source->id);
	(void) weir_source_hold(source);
	source->events += written;
	source->unmatched += unmatched;
	weir_source_update(source);
}

static void
offer_all(void *arg)
{
	StreamRetry *retry = arg;

	retry->counts = weir_rejects_offer(retry->stand_in.stream, can_offer, offer, retry);
}

RetryCounts
weir_sources_retry(Oid stream)
{
	StreamRetry retry = {.owns_stream = has_privs_of_role(GetUserId(), weir_relation_owner(stream)),
						 .stand_in = {.stream = stream, .owner = GetUserId()}};
	bool is_stream = weir_is_stream(stream);
	const char *noun = is_stream ? "stream" : "table";
	bool may_retry = retry.owns_stream;
	RetryCounts counts;
	ListCell *cell;

	foreach(cell, weir_source_list())
	{
		Source *source = lfirst(cell);

		if (source->stream != stream)
			continue;
		retry.sources = lappend(retry.sources, source);
		may_retry |= has_privs_of_role(GetUserId(), source->owner);
	}
	if (!may_retry)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to retry the rejects of %s \"%s\"", noun,
					   get_rel_name(stream)),
				errdetail("Only its owner and the roles that added its sources may do so."));
	PreventCommandIfReadOnly("weir.retry()");

	/* A table's turns must wait, or an old message could overtake a new one. */
	LockRelationOid(stream, is_stream ? RowExclusiveLock : ShareRowExclusiveLock);
	if (is_stream || !weir_sources_fill(stream))
		weir_stream_require(stream);

	weir_refusal_watch(offer_all, &retry);
	counts = retry.counts;
	foreach(cell, retry.sources)
		save_count(lfirst(cell));
	if (counts.left > 0)
		ereport(
			NOTICE,
			errmsg_plural("%lld reject of %s \"%s\" cannot be retried",
						  "%lld rejects of %s \"%s\" cannot be retried", counts.left,
						  (long long) counts.left, noun, get_rel_name(stream)),
			is_stream
				? errdetail(
					  "A reject stays if it holds no whole event, or is of another role's source.")
				: errdetail(
					  "A reject stays if its key could not be read, a later message has replaced its row, or it is of another role's source."));
	return counts;
}
