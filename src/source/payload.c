/*
 * payload.c
 *		Writes JSON payloads to a source's stream, and rejects what does not fit.
 *
 * The unit of rejection is the event: the other lines of a text, and the other
 * elements of an array, go on.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "catalog/rejects.h"
#include "source/kafka/events.h"
#include "source/payload.h"
#include "source/retry.h"
#include "json/inserter.h"

#define REJECTED_TEXT_BYTES (1024 * 1024)

typedef struct Delivery
{
	Source *source;
	const Payload *payloads;
	JsonTally tally; /* of the last attempt */
} Delivery;

/* What can be made of a payload that has failed. */
typedef struct Salvage
{
	Slice text;
	Jsonb *document;
	List *pieces;
	bool are_elements;
} Salvage;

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

static void
parse_payload(void *arg)
{
	Salvage *salvage = arg;

	salvage->document = weir_json_parse(salvage->text);
}

/* NULL unless it is JSON. */
static Jsonb *
event_of(const Payload *payload)
{
	Salvage salvage = {payload->text};

	return payload->is_raw || weir_guard_call(parse_payload, &salvage) ? NULL : salvage.document;
}

static void
record_reject(const Source *source, const Payload *payload, Jsonb *event, const char *cause,
			  const RetryKit *kit)
{
	if (payload->message != NULL)
		cause = psprintf("partition %d, offset %lld: %s", payload->message->partition,
						 (long long) payload->message->offset, cause);
	weir_reject_error(source->stream, cause, event ? event : weir_payload_show(payload->text), kit);
}

void
weir_payload_reject_with(const Source *source, const Payload *payload, const char *cause,
						 const RetryKit *kit)
{
	record_reject(source, payload, event_of(payload), cause, kit);
}

void
weir_payload_reject(const Source *source, const Payload *payload, const ErrorData *error)
{
	static const char route = ROUTE_JSON;
	Jsonb *event = event_of(payload);
	StringInfoData place;
	RetryKit kit = {0};

	initStringInfo(&place);
	if (payload->message != NULL)
		weir_message_pack(&place, payload->message);
	if (event != NULL && JB_ROOT_IS_OBJECT(event))
		kit = (RetryKit){source->id, WEIR_SLICE(&route, 1), WEIR_SLICE_OF(&place)};
	record_reject(source, payload, event, weir_source_describe(error), &kit);
	pfree(place.data);
}

static void
add_row(void *inserter, const JsonRow *row)
{
	weir_json_add_row(inserter, row);
}

static void
write_some(void *arg, int first, int count)
{
	Delivery *delivery = arg;
	JsonInserter *inserter = weir_json_begin(delivery->source->stream);
	EventReader *events = NULL;

	for (const Payload *payload = delivery->payloads + first; count-- > 0; payload++)
	{
		if (payload->row != NULL)
			weir_json_add_row(inserter, payload->row);
		else if (payload->message == NULL)
			(void) weir_json_add_text(inserter, payload->text, payload->is_element);
		else
		{
			events = events ? events : weir_events_open(delivery->source, InvalidAttrNumber);
			weir_events_read(events, payload, add_row, inserter);
		}
	}
	delivery->tally = weir_json_end(inserter);
}

static void
count_written(void *arg, int first, int count)
{
	Delivery *delivery = arg;

	delivery->source->events += delivery->tally.events;
	delivery->source->unmatched += delivery->tally.unmatched;
}

static void
divide_payload(void *arg)
{
	Salvage *salvage = arg;

	salvage->pieces = weir_json_divide(salvage->text, &salvage->are_elements);
}

Payload *
weir_payload_divide(const Payload *payload, int *count)
{
	Salvage salvage = {payload->text};
	Payload *pieces;

	if (!payload->is_element)
		(void) weir_guard_call(divide_payload, &salvage);
	if ((*count = list_length(salvage.pieces)) == 0)
		return NULL;
	pieces = palloc_extended(*count * sizeof(Payload), MCXT_ALLOC_HUGE);
	for (int i = 0; i < *count; i++)
	{
		pieces[i] = (Payload){.message = payload->message};
		pieces[i].text = *(Slice *) list_nth(salvage.pieces, i);
		pieces[i].is_element = salvage.are_elements;
	}
	return pieces;
}

static void
take_apart(void *arg, int row, ErrorData *error)
{
	Delivery *delivery = arg;
	int count;
	Payload *pieces = weir_payload_divide(&delivery->payloads[row], &count);

	if (pieces != NULL)
		weir_payloads_write(delivery->source, pieces, count);
	else
		weir_payload_reject(delivery->source, &delivery->payloads[row], error);
}

void
weir_payloads_write(Source *source, const Payload *payloads, int count)
{
	static const GuardMethods methods = {.attempt = write_some,
										 .accept = count_written,
										 .reject = take_apart,
										 .is_also_data = weir_error_is_violation};
	Delivery delivery = {.source = source, .payloads = payloads};
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir payloads", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	check_stack_depth();
	weir_guard_rows(&methods, &delivery, count);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

void
weir_payloads_retry(Source *source, const StoredReject *rejects, int count)
{
	Payload *payloads = palloc0(count * sizeof(Payload));

	for (int i = 0; i < count; i++)
	{
		char *text = JsonbToCString(NULL, &rejects[i].event->root, (int) VARSIZE(rejects[i].event));

		payloads[i].text = WEIR_SLICE(text, strlen(text));
		if (rejects[i].kit.payload.len > 0)
			payloads[i].message = weir_message_unpack(rejects[i].kit.payload);
	}
	weir_payloads_write(source, payloads, count);
}
