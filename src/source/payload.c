/*
 * payload.c
 *		Writes JSON payloads to a source's stream, and rejects what does not fit.
 *
 * The unit of rejection is the event: the other objects of an array go on.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "catalog/rejects.h"
#include "source/payload.h"
#include "source/retry.h"
#include "stream/json.h"

#define REJECTED_TEXT_BYTES (1024 * 1024)

typedef struct Delivery
{
	Source *source;
	const Payload *payloads;
	int64 written; /* by the last attempt */

	/* The payload that is being taken apart, and its document if it is JSON. */
	const Payload *failed;
	Jsonb *document;
} Delivery;

char *
weir_source_describe(const ErrorData *error)
{
	char *text =
		error->detail ? psprintf("%s: %s", error->message, error->detail) : pstrdup(error->message);

	for (char *c = text; *c; c++)
		if (*c == '\n' || *c == '\t')
			*c = ' ';
	return text;
}

Jsonb *
weir_payload_show(Slice text)
{
	JsonbValue string = {.type = jbvString};
	int len = Min(text.len, REJECTED_TEXT_BYTES);
	char *copy = memcpy(palloc(len), text.data, len);

	for (int at = 0; at < len; at++)
	{
		at += pg_encoding_verifymbstr(GetDatabaseEncoding(), copy + at, len - at);
		if (at < len)
			copy[at] = '?';
	}
	string.val.string.val = copy;
	string.val.string.len = len;
	return JsonbValueToJsonb(&string);
}

void
weir_payload_reject(const Source *source, const Payload *payload, const ErrorData *error,
					Jsonb *event)
{
	static const char route = ROUTE_JSON;
	char *message = weir_source_describe(error);
	StringInfoData place;

	if (source->kind == SOURCE_KAFKA)
		message = psprintf("partition %d, offset %lld: %s", payload->partition,
						   (long long) payload->offset, message);
	if (event == NULL || !JB_ROOT_IS_OBJECT(event))
	{
		weir_reject_error(source->stream, message, event ? event : weir_payload_show(payload->text),
						  NULL);
		return;
	}
	initStringInfo(&place);
	pq_sendint32(&place, payload->partition);
	pq_sendint64(&place, payload->offset);
	weir_reject_error(source->stream, message, event,
					  &(RetryKit){source->id, WEIR_SLICE(&route, 1), WEIR_SLICE_OF(&place)});
	pfree(place.data);
}

static void
count_written(void *arg, int first, int count)
{
	Delivery *delivery = arg;

	delivery->source->events += delivery->written;
}

static void
write_elements(void *arg, int first, int count)
{
	Delivery *delivery = arg;
	JsonInserter *inserter = weir_json_begin(delivery->source->stream);

	for (int i = first; i < first + count; i++)
		weir_json_add_event(inserter, getIthJsonbValueFromContainer(&delivery->document->root, i));
	delivery->written = weir_json_end(inserter);
}

static void
reject_element(void *arg, int row, ErrorData *error)
{
	Delivery *delivery = arg;
	JsonbValue *element = getIthJsonbValueFromContainer(&delivery->document->root, row);

	weir_payload_reject(delivery->source, delivery->failed, error, JsonbValueToJsonb(element));
}

static void
write_whole(void *arg, int first, int count)
{
	Delivery *delivery = arg;
	JsonInserter *inserter = weir_json_begin(delivery->source->stream);

	for (int i = first; i < first + count; i++)
	{
		const Payload *payload = &delivery->payloads[i];

		if (payload->document)
			weir_json_add(inserter, payload->document);
		else
			weir_json_add_text(inserter, payload->text.data);
	}
	delivery->written = weir_json_end(inserter);
}

static void
parse_failed(void *arg)
{
	Delivery *delivery = arg;

	delivery->document = weir_json_parse(delivery->failed->text.data);
}

static void
take_apart(void *arg, int row, ErrorData *error)
{
	static const GuardMethods by_element = {.attempt = write_elements,
											.accept = count_written,
											.reject = reject_element,
											.is_also_data = weir_error_is_violation};
	Delivery *delivery = arg;

	delivery->failed = &delivery->payloads[row];
	delivery->document = delivery->failed->document;
	if (!delivery->document)
		(void) weir_guard_call(parse_failed, delivery);
	if (delivery->document && JB_ROOT_IS_ARRAY(delivery->document))
		weir_guard_rows(&by_element, delivery, (int) JB_ROOT_COUNT(delivery->document));
	else
		weir_payload_reject(delivery->source, delivery->failed, error, delivery->document);
}

void
weir_payloads_write(Source *source, const Payload *payloads, int count)
{
	static const GuardMethods by_payload = {.attempt = write_whole,
											.accept = count_written,
											.reject = take_apart,
											.is_also_data = weir_error_is_violation};
	Delivery delivery = {.source = source, .payloads = payloads};
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir payloads", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	weir_guard_rows(&by_payload, &delivery, count);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

void
weir_payloads_retry(Source *source, const StoredReject *rejects, int count)
{
	Payload *payloads = palloc0(count * sizeof(Payload));

	for (int i = 0; i < count; i++)
	{
		StringInfoData place = {unconstify(char *, rejects[i].kit.payload.data),
								rejects[i].kit.payload.len};

		payloads[i].document = rejects[i].event;
		if (place.len == 0)
			continue;
		payloads[i].partition = (int) pq_getmsgint(&place, sizeof(int32));
		payloads[i].offset = pq_getmsgint64(&place);
	}
	weir_payloads_write(source, payloads, count);
}
