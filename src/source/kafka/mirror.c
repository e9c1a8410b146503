/*
 * mirror.c
 *		Writes a source's messages to its table, rejects what does not fit, and retries that.
 *
 * As for a stream, the unit of rejection is the event, and the other elements of an
 * array go on.  A reject whose key can be read keeps its ticket (see pending.c), its
 * text and the rest of its message, in that order.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "source/kafka/events.h"
#include "source/kafka/mirror.h"
#include "source/kafka/pending.h"
#include "source/kafka/upsert.h"
#include "source/retry.h"

typedef struct Mirror
{
	Source *source;
	Upserter *upserter;
	const Payload *payloads;
	UpsertTally tally; /* of the last attempt */

	bool overtakes; /* these are new messages, and some rejects could be retried */
	int64 ticket;	/* of the reject that is being retried, or 0 */
	bool has_rejected;
} Mirror;

static void write_payloads(Mirror *mirror, const Payload *payloads, int count);

static void
apply_some(void *arg, int first, int count)
{
	Mirror *mirror = arg;

	mirror->tally =
		weir_upserter_apply(mirror->upserter, mirror->payloads + first, count, mirror->overtakes);
}

static void
count_applied(void *arg, int first, int count)
{
	Mirror *mirror = arg;

	mirror->source->events += mirror->tally.events;
	mirror->source->unmatched += mirror->tally.unmatched;
}

/* With a ticket it can be retried. */
static void
record_reject(const Source *source, const Payload *payload, const char *cause, int64 ticket)
{
	static const char route = ROUTE_UPSERT;
	Payload shown = *payload;
	StringInfoData kept;

	initStringInfo(&kept);
	pq_sendint64(&kept, ticket);
	weir_message_put(&kept, payload->text);
	weir_message_pack(&kept, payload->message);

	/* A tombstone is shown by its key. */
	if (payload->text.data == NULL)
	{
		shown.text = payload->message->key.data ? payload->message->key : WEIR_SLICE("", 0);
		shown.is_raw = true;
	}
	weir_payload_reject_with(
		source, &shown, cause,
		ticket ? &(RetryKit){source->id, WEIR_SLICE(&route, 1), WEIR_SLICE_OF(&kept)} : NULL);
	pfree(kept.data);
}

static void
reject_message(void *arg, int index, ErrorData *error)
{
	Mirror *mirror = arg;
	const Payload *payload = &mirror->payloads[index];
	int64 ticket = mirror->ticket;
	Payload *pieces;
	uint64 row;
	int count;

	if (ticket == 0 && payload->text.data != NULL && mirror->source->envelope == NULL &&
		(pieces = weir_payload_divide(payload, &count)) != NULL)
	{
		write_payloads(mirror, pieces, count);
		return;
	}
	if (ticket == 0 && weir_upserter_find_row(mirror->upserter, payload, &row))
	{
		ticket = weir_pending_add(mirror->source, row);
		mirror->overtakes = true;
	}
	mirror->has_rejected = true;
	record_reject(mirror->source, payload, weir_source_describe(error), ticket);
}

static void
write_payloads(Mirror *mirror, const Payload *payloads, int count)
{
	static const GuardMethods methods = {.attempt = apply_some,
										 .accept = count_applied,
										 .reject = reject_message,
										 .is_also_data = weir_error_is_violation};
	const Payload *outer = mirror->payloads;

	check_stack_depth();
	mirror->payloads = payloads;
	weir_guard_rows(&methods, mirror, count);
	mirror->payloads = outer;
}

void
weir_mirror_write(Source *source, const Payload *payloads, int count, bool in_order)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir upserts", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Mirror mirror = {source, weir_upserter_create(source, in_order)};

	mirror.overtakes = weir_pending_exist(source);
	write_payloads(&mirror, payloads, count);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
retry_message(Mirror *mirror, Slice kept)
{
	StringInfoData in = {unconstify(char *, kept.data), kept.len};
	Payload payload = {0};
	uint64 row;

	mirror->ticket = pq_getmsgint64(&in);
	payload.text = weir_message_get(&in);
	payload.message = weir_message_unpack(WEIR_SLICE(in.data + in.cursor, in.len - in.cursor));
	if (!weir_upserter_find_row(mirror->upserter, &payload, &row))
		record_reject(mirror->source, &payload, "the message's key no longer fits the table", 0);
	else if (!weir_pending_holds(mirror->source, row, mirror->ticket))
		record_reject(mirror->source, &payload, "a later message has replaced its row", 0);
	else
	{
		mirror->has_rejected = false;
		write_payloads(mirror, &payload, 1);
		if (!mirror->has_rejected)
			weir_pending_retried(mirror->source, row, mirror->ticket);
	}
}

void
weir_mirror_retry(Source *source, const StoredReject *rejects, int count)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir upserts", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Mirror mirror = {source, weir_upserter_create(source, false)};

	for (int i = 0; i < count; i++)
		retry_message(&mirror, rejects[i].kit.payload);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
