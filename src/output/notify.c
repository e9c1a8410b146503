/*
 * notify.c
 *		Tells the channel of a view's notify option of each change.
 *
 * The sequence number also keeps NOTIFY from folding equal changes into one.
 *
 * PostgreSQL holds a transaction's notifications in memory, and a step is as large
 * as the transaction that it reads.  So a step sends only so many.  The rest wait
 * in the store, in numbered chunks, and the next steps send those first.
 */
#include "postgres.h"

#include "commands/async.h"
#include "miscadmin.h"

#include "batch/batch.h"
#include "compat.h"
#include "operator/operator.h"
#include "output/notify.h"

/* NOTIFY refuses a payload of this length, which it does not export. */
#define PAYLOAD_LIMIT_BYTES (BLCKSZ - NAMEDATALEN - 128)

/* What a step may send, counting about what PostgreSQL adds to each payload. */
#define STEP_BYTES WEIR_HELD_BYTES
#define OVERHEAD_BYTES 128

#define CHUNK_BYTES (64 * 1024)

/* The chunks that wait.  Stored under the empty key, unless there are none. */
typedef struct Waiting
{
	int64 first;
	int64 next;
} Waiting;

struct Notifier
{
	const char *channel;
	Space *queue;

	/* Of the running step. */
	Waiting stored;
	Waiting waiting;
	int64 sent_bytes;
	StringInfoData chunk; /* payloads, each with its terminator */
};

static const Slice no_key = {"", 0};

void
weir_notify_check(const char *channel)
{
	if (channel[0] == '\0' || strlen(channel) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"notify\": \"%s\"", channel),
				errdetail("A channel's name has 1 to %d bytes.", NAMEDATALEN - 1));
}

Notifier *
weir_notifier_create(const char *channel, Space *queue)
{
	Notifier *notifier = palloc0(sizeof(Notifier));

	notifier->channel = channel;
	notifier->queue = queue;
	initStringInfo(&notifier->chunk);
	return notifier;
}

/* If the option has been taken away meanwhile, nobody is told. */
static void
send_payload(Notifier *notifier, const char *payload)
{
	if (notifier->channel == NULL)
		return;
	Async_Notify(notifier->channel, payload);
	notifier->sent_bytes += (int64) strlen(payload) + OVERHEAD_BYTES;
}

static void
send_first_chunk(Notifier *notifier)
{
	Slice key = WEIR_SLICE(&notifier->waiting.first, sizeof(int64));
	Slice chunk = weir_store_get(notifier->queue, key);

	if (chunk.len == 0 || chunk.data[chunk.len - 1] != '\0')
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("stored notifications of a continuous view are damaged"));
	for (int at = 0; at < chunk.len; at += (int) strlen(chunk.data + at) + 1)
		send_payload(notifier, chunk.data + at);
	weir_store_delete(notifier->queue, key);
	notifier->waiting.first++;
}

static void
store_chunk(Notifier *notifier)
{
	weir_store_put(notifier->queue, WEIR_SLICE(&notifier->waiting.next, sizeof(int64)),
				   WEIR_SLICE_OF(&notifier->chunk));
	notifier->waiting.next++;
	resetStringInfo(&notifier->chunk);
}

bool
weir_notifier_is_behind(const Notifier *notifier)
{
	return notifier->waiting.first < notifier->waiting.next;
}

void
weir_notifier_begin(Notifier *notifier)
{
	Slice stored = weir_store_get(notifier->queue, no_key);

	notifier->stored =
		stored.len == sizeof(Waiting) ? *(const Waiting *) stored.data : (Waiting){0};
	notifier->waiting = notifier->stored;
	notifier->sent_bytes = 0;
	while (weir_notifier_is_behind(notifier) && notifier->sent_bytes < STEP_BYTES)
	{
		CHECK_FOR_INTERRUPTS();
		send_first_chunk(notifier);
	}
}

bool
weir_notifier_end(Notifier *notifier)
{
	if (notifier->chunk.len > 0)
		store_chunk(notifier);
	if (weir_notifier_is_behind(notifier))
		weir_store_put(notifier->queue, no_key, WEIR_SLICE(&notifier->waiting, sizeof(Waiting)));
	else if (notifier->stored.next != 0)
		weir_store_delete(notifier->queue, no_key);
	return notifier->sent_bytes > 0;
}

void
weir_notify_change(Notifier *notifier, int64 seq, CmdType command, TupleDesc desc,
				   const Datum *values, const bool *isnull)
{
	const char *op = command == CMD_INSERT ? "insert" : command == CMD_UPDATE ? "update" : "delete";
	Jsonb *row = weir_row_to_jsonb(desc, values, isnull);
	StringInfoData payload;
	int len_without_row;

	initStringInfo(&payload);
	appendStringInfo(&payload, "{\"seq\": %lld, \"op\": \"%s\"", (long long) seq, op);
	len_without_row = payload.len;
	appendStringInfoString(&payload, ", \"row\": ");
	JsonbToCString(&payload, &row->root, 0);
	if (payload.len + 1 >= PAYLOAD_LIMIT_BYTES)
		payload.len = len_without_row;
	appendStringInfoChar(&payload, '}');

	/* None waits unless the step has sent all that it may, so the order holds. */
	if (notifier->sent_bytes < STEP_BYTES)
	{
		Assert(!weir_notifier_is_behind(notifier));
		send_payload(notifier, payload.data);
		return;
	}
	appendBinaryStringInfo(&notifier->chunk, payload.data, payload.len + 1);
	if (notifier->chunk.len >= CHUNK_BYTES)
		store_chunk(notifier);
}

void
weir_notify_drop(Notifier *notifier, int64 seq, TupleDesc desc, int column, Datum value)
{
	TupleDesc alone = CreateTemplateTupleDesc(1);
	bool isnull = false;

	Assert(!weir_notifier_is_behind(notifier));
	TupleDescCopyEntry(alone, 1, desc, (AttrNumber) (column + 1));
	send_payload(
		notifier,
		psprintf("{\"seq\": %lld, \"op\": \"expire\", \"before\": %s}", (long long) seq,
				 JsonbToCString(NULL, &weir_row_to_jsonb(alone, &value, &isnull)->root, 0)));
}
