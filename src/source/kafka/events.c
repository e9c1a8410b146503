/*
 * events.c
 *		Makes a stream's events of Kafka messages: from their JSON, and by the column option kafka.
 *
 * What comes from around the value is converted as if it were JSON too, so the
 * same types take it.  A bytea column gets a key or a header as it is.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "libpq/pqformat.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/stream.h"
#include "compat.h"
#include "source/kafka/decoder.h"
#include "source/kafka/events.h"
#include "json/value.h"

/* A column that has the option. */
typedef struct PartColumn
{
	int column;
	MessagePart part;
	const char *header;
	JsonTarget *target;
	bool takes_bytes;
	bool takes_json;
} PartColumn;

struct EventReader
{
	const Source *source;
	TupleDesc desc; /* in which the columns that JSON does not fill count as dropped */
	JsonRecord *record;
	List *parts;
	MemoryContext scratch;

	/* Of the running call. */
	const KafkaMessage *message;
	EventVisitor visit;
	void *arg;
};

static PartColumn *
part_column(Oid relid, Form_pg_attribute attribute)
{
	List *options = GetForeignColumnOptions(relid, attribute->attnum);
	PartColumn column = {.column = attribute->attnum - 1};
	Oid type = getBaseType(attribute->atttypid);

	if ((column.part = weir_column_message_part(options, &column.header)) == PART_NONE)
		return NULL;
	if (column.part == PART_TIMESTAMP && type != INT8OID)
		options = list_make1(makeDefElem("epoch", (Node *) makeString("ms"), -1));
	column.target = weir_json_target(attribute->atttypid, attribute->atttypmod, options);
	column.takes_bytes = type == BYTEAOID;
	column.takes_json = type == JSONBOID || type == JSONOID || type_is_rowtype(type);
	return memcpy(palloc(sizeof(column)), &column, sizeof(column));
}

EventReader *
weir_events_open(const Source *source, AttrNumber only)
{
	EventReader *reader = palloc0(sizeof(EventReader));
	Relation stream = relation_open(source->stream, AccessShareLock);

	reader->source = source;
	reader->desc = CreateTupleDescCopyConstr(RelationGetDescr(stream));
	relation_close(stream, NoLock);
	for (int i = 0; i < reader->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(reader->desc, i);
		bool wanted = !attribute->attisdropped && (only == InvalidAttrNumber || only == i + 1);
		PartColumn *part = wanted ? part_column(source->stream, attribute) : NULL;

		if (part != NULL)
			reader->parts = lappend(reader->parts, part);
		attribute->attisdropped = !wanted || part != NULL;
		weir_attribute_changed(reader->desc, i);
	}
	reader->record = weir_json_record_create(source->stream, reader->desc);
	reader->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "Weir Kafka event", ALLOCSET_DEFAULT_SIZES);
	return reader;
}

static JsonValue
value_of_text(Slice text, bool parse)
{
	JsonValue value = {.parsed.type = jbvString};
	Jsonb *json;

	if (!parse)
	{
		value.parsed.val.string.val = unconstify(char *, text.data);
		value.parsed.val.string.len = text.len;
		return value;
	}
	json = weir_json_parse(text);
	if (!JsonbExtractScalar(&json->root, &value.parsed))
		JsonbToJsonbValue(json, &value.parsed);
	return value;
}

JsonValue
weir_message_key(const Source *source, const KafkaMessage *message, bool parse)
{
	const Decoder *decoder = weir_decoder_of(source);

	if (decoder->takes_key != NULL && decoder->takes_key(message->key))
		return value_of_text(decoder->decode(source, message->key), true);
	return value_of_text(weir_decode_text(message->key), parse);
}

static JsonValue
value_of_integer(int64 integer)
{
	char *text = palloc(MAXINT8LEN + 1);

	return (JsonValue){WEIR_SLICE(text, pg_lltoa(integer, text)), {.type = jbvNumeric}};
}

static JsonValue
value_of_bytes(Slice bytes)
{
	Datum value = PointerGetDatum(cstring_to_text_with_len(bytes.data, bytes.len));
	char *text = DatumGetCString(DirectFunctionCall1(byteaout, value));

	return value_of_text(WEIR_SLICE(text, strlen(text)), false);
}

/* Of several with one name, the last. */
static Slice
find_header(const KafkaMessage *message, const char *name)
{
	for (int i = list_length(message->headers) - 1; i >= 0; i--)
	{
		const KafkaHeader *header = list_nth(message->headers, i);

		if (strcmp(header->name, name) == 0)
			return header->value;
	}
	return WEIR_SLICE(NULL, 0);
}

/* False if the message has no such part. */
static bool
find_part(const EventReader *reader, const PartColumn *column, JsonValue *value)
{
	const KafkaMessage *message = reader->message;
	Slice bytes;

	if (column->part != PART_KEY && column->part != PART_HEADER)
	{
		int64 number = column->part == PART_PARTITION ? message->partition
					   : column->part == PART_OFFSET  ? message->offset
													  : message->unix_ms;

		*value = value_of_integer(number);
		return number >= 0;
	}
	bytes = column->part == PART_KEY ? message->key : find_header(message, column->header);
	if (bytes.data == NULL)
		return false;
	if (column->takes_bytes)
		*value = value_of_bytes(bytes);
	else if (column->part == PART_KEY)
		*value = weir_message_key(reader->source, message, column->takes_json);
	else
		*value = value_of_text(weir_decode_text(bytes), column->takes_json);
	return true;
}

static void
read_event(void *arg, JsonObject *event)
{
	EventReader *reader = arg;
	const JsonRow *row = weir_json_record_fill(reader->record, event);
	ListCell *cell;

	foreach(cell, reader->parts)
	{
		const PartColumn *part = lfirst(cell);
		int i = part->column;
		JsonValue value;

		row->given[i] = find_part(reader, part, &value);
		if (row->given[i])
			row->values[i] = weir_json_convert(part->target, &value, &row->isnull[i]);
	}
	reader->visit(reader->arg, row);
}

void
weir_events_read(EventReader *reader, const Payload *payload, EventVisitor visit, void *arg)
{
	reader->message = payload->message;
	reader->visit = visit;
	reader->arg = arg;
	weir_json_read_text(payload->text, payload->is_element, reader->scratch, read_event, reader);
}

JsonRow *
weir_events_copy(const EventReader *reader, const JsonRow *row, MemoryContext context)
{
	int count = reader->desc->natts;
	MemoryContext caller = MemoryContextSwitchTo(context);
	JsonRow *copy = palloc(sizeof(JsonRow) + count * (sizeof(Datum) + 2 * sizeof(bool)));

	copy->values = (Datum *) (copy + 1);
	copy->isnull = memcpy(copy->values + count, row->isnull, count * sizeof(bool));
	copy->given = memcpy(copy->isnull + count, row->given, count * sizeof(bool));
	copy->unmatched = row->unmatched;
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(reader->desc, i);

		copy->values[i] = row->isnull[i] || attribute->attbyval
							  ? row->values[i]
							  : datumCopy(row->values[i], false, attribute->attlen);
	}
	MemoryContextSwitchTo(caller);
	return copy;
}

void
weir_message_put(StringInfo out, Slice bytes)
{
	pq_sendint32(out, bytes.data ? bytes.len : -1);
	if (bytes.data)
		appendBinaryStringInfo(out, bytes.data, bytes.len);
}

Slice
weir_message_get(StringInfo in)
{
	int len = (int) pq_getmsgint(in, sizeof(int32));

	return len < 0 ? WEIR_SLICE(NULL, 0) : WEIR_SLICE(pq_getmsgbytes(in, len), len);
}

void
weir_message_pack(StringInfo out, const KafkaMessage *message)
{
	ListCell *cell;

	pq_sendint32(out, message->partition);
	pq_sendint64(out, message->offset);
	pq_sendint64(out, message->unix_ms);
	weir_message_put(out, message->key);
	foreach(cell, message->headers)
	{
		const KafkaHeader *header = lfirst(cell);

		appendBinaryStringInfo(out, header->name, (int) strlen(header->name) + 1);
		weir_message_put(out, header->value);
	}
}

KafkaMessage *
weir_message_unpack(Slice bytes)
{
	StringInfoData in = {unconstify(char *, bytes.data), bytes.len};
	KafkaMessage *message = palloc0(sizeof(KafkaMessage));

	message->partition = (int) pq_getmsgint(&in, sizeof(int32));
	message->offset = pq_getmsgint64(&in);
	message->unix_ms = pq_getmsgint64(&in);
	message->key = weir_message_get(&in);
	while (in.cursor < in.len)
	{
		KafkaHeader *header = palloc(sizeof(KafkaHeader));
		int len = (int) strnlen(in.data + in.cursor, in.len - in.cursor);

		header->name = pq_getmsgbytes(&in, len + 1);
		header->value = weir_message_get(&in);
		message->headers = lappend(message->headers, header);
	}
	return message;
}
