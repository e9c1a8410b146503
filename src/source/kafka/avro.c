/*
 * avro.c
 *		Decodes Avro in Confluent's framing: a zero byte, the number of a schema, a value.
 *
 * Each message is read by the schema that it was written with, which the registry
 * is asked for once.  Fields then find their columns by name, so schemas may change.
 *
 * The bytes are not handed to libavro, whose reader allocates whatever a length
 * in them says and recurses as deeply as they nest.  Here every length is checked
 * against the message, and the result has a limit.
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/json.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "source/kafka/config.h"
#include "source/kafka/decoder.h"
#include "source/kafka/logical.h"
#include "source/payload.h"
#include "stream/writer.h"
#include "json/reader.h"

#define FRAME_BYTES 5
#define MOST_KNOWN_SCHEMAS 1000

#define HTTP_OK 200
#define HTTP_NOT_FOUND 404

/* The registry's own code, which tells this from a wrong URL. */
#define SCHEMA_NOT_FOUND "40403"

typedef struct Schema
{
	int64 source_id;
	uint32 number;
	const AvroType *type;
} Schema;

typedef struct Answer
{
	StringInfoData body;
	const AvroType *type;
} Answer;

static MemoryContext known_context;
static List *known_schemas;

static void append_value(StringInfo out, const AvroType *type, Slice *input);

static void
refuse_message(const char *fault)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
			errmsg("invalid Avro message: %s", fault));
}

static Slice
take_bytes(Slice *input, int64 count)
{
	Slice bytes = WEIR_SLICE(input->data, count);

	if (count < 0 || count > input->len)
		refuse_message("a value reaches beyond its end");
	*input = WEIR_SLICE(input->data + count, input->len - count);
	return bytes;
}

/* Seven bits a byte, the least significant first; the lowest bit of all is the sign. */
static int64
take_integer(Slice *input)
{
	uint64 bits = 0;

	for (int shift = 0;; shift += 7)
	{
		uint8 byte = (uint8) take_bytes(input, 1).data[0];

		if (shift == 63 && byte > 1)
			refuse_message("an integer is too long");
		bits |= (uint64) (byte & 0x7f) << shift;
		if (byte < 0x80)
			return (int64) ((bits >> 1) ^ -(bits & 1));
	}
}

static Slice
take_counted(Slice *input)
{
	return take_bytes(input, take_integer(input));
}

static int64
take_choice(Slice *input, const AvroType *type)
{
	int64 index = take_integer(input);

	if (index < 0 || index >= type->count)
		refuse_message("a union or an enum has no such member");
	return index;
}

static void
append_name(StringInfo out, const char *name)
{
	escape_json(out, pg_any_to_server(name, (int) strlen(name), PG_UTF8));
}

static void
append_real(StringInfo out, Slice bytes)
{
	char text[DOUBLE_SHORTEST_DECIMAL_LEN];
	uint64 bits = 0;
	double value;

	for (int i = bytes.len - 1; i >= 0; i--)
		bits = bits << 8 | (uint8) bytes.data[i];
	if (bytes.len == sizeof(double))
	{
		memcpy(&value, &bits, sizeof(value));
		double_to_shortest_decimal_buf(value, text);
	}
	else
	{
		float single;

		memcpy(&single, &(uint32){(uint32) bits}, sizeof(single));
		float_to_shortest_decimal_buf(single, text);
		value = single;
	}
	appendStringInfo(out, isfinite(value) ? "%s" : "\"%s\"", text);
}

/* Items come in blocks, up to an empty one.  A negative count is followed by the block's size. */
static void
append_items(StringInfo out, const AvroType *type, Slice *input)
{
	bool is_map = type->kind == WEIR_AVRO_MAP;
	const char *separator = "";
	int64 count;

	appendStringInfoChar(out, is_map ? '{' : '[');
	while ((count = take_integer(input)) != 0)
	{
		if (count < 0)
			(void) take_integer(input);
		for (; count != 0; count += count < 0 ? 1 : -1)
		{
			CHECK_FOR_INTERRUPTS();
			appendStringInfoString(out, separator);
			separator = ",";
			if (is_map)
			{
				weir_logical_string(out, NULL, weir_decode_text(take_counted(input)));
				appendStringInfoChar(out, ':');
			}
			append_value(out, type->parts[0], input);
		}
	}
	appendStringInfoChar(out, is_map ? '}' : ']');
}

static void
append_record(StringInfo out, const AvroType *type, Slice *input)
{
	if (type->logical != NULL && strcmp(type->logical, LOGICAL_VARIABLE_DECIMAL) == 0)
	{
		int scale = (int) take_integer(input);

		weir_logical_bytes(out, LOGICAL_DECIMAL, scale, take_counted(input));
		return;
	}
	appendStringInfoChar(out, '{');
	for (int i = 0; i < type->count; i++)
	{
		if (i > 0)
			appendStringInfoChar(out, ',');
		append_name(out, type->names[i]);
		appendStringInfoChar(out, ':');
		append_value(out, type->parts[i], input);
	}
	appendStringInfoChar(out, '}');
}

static void
append_value(StringInfo out, const AvroType *type, Slice *input)
{
	check_stack_depth();

	/* Nulls take no bytes, so a short message can claim any number of them. */
	if (out->len > WEIR_EVENT_BYTES)
		refuse_message("its value is too large");
	switch (type->kind)
	{
		case WEIR_AVRO_NULL:
			appendStringInfoString(out, "null");
			break;
		case WEIR_AVRO_BOOLEAN:
			appendStringInfoString(out, take_bytes(input, 1).data[0] ? "true" : "false");
			break;
		case WEIR_AVRO_INTEGER:
			weir_logical_integer(out, type->logical, take_integer(input));
			break;
		case WEIR_AVRO_FLOAT:
			append_real(out, take_bytes(input, sizeof(float)));
			break;
		case WEIR_AVRO_DOUBLE:
			append_real(out, take_bytes(input, sizeof(double)));
			break;
		case WEIR_AVRO_STRING:
			weir_logical_string(out, type->logical, weir_decode_text(take_counted(input)));
			break;
		case WEIR_AVRO_BYTES:
			weir_logical_bytes(out, type->logical, type->scale, take_counted(input));
			break;
		case WEIR_AVRO_FIXED:
			weir_logical_bytes(out, type->logical, type->scale, take_bytes(input, type->count));
			break;
		case WEIR_AVRO_ENUM:
			append_name(out, type->names[take_choice(input, type)]);
			break;
		case WEIR_AVRO_ARRAY:
		case WEIR_AVRO_MAP:
			append_items(out, type, input);
			break;
		case WEIR_AVRO_UNION:
			append_value(out, type->parts[take_choice(input, type)], input);
			break;
		case WEIR_AVRO_RECORD:
			append_record(out, type, input);
			break;
	}
}

static char *
string_member(Jsonb *object, const char *key)
{
	JsonbValue *value =
		JB_ROOT_IS_OBJECT(object)
			? getKeyJsonValueFromContainer(&object->root, key, (int) strlen(key), NULL)
			: NULL;

	if (value == NULL || value->type != jbvString)
		return NULL;
	return pnstrdup(value->val.string.val, value->val.string.len);
}

static void
compile_answer(void *arg)
{
	Answer *answer = arg;
	Jsonb *body = weir_json_parse(weir_decode_text(WEIR_SLICE_OF(&answer->body)));
	char *format = string_member(body, "schemaType");
	char *text = string_member(body, "schema");
	MemoryContext caller;
	JsonbValue parsed;

	if (text == NULL || (format != NULL && strcmp(format, "AVRO") != 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("the answer holds no Avro schema"));

	/* The default of a decimal is often a zero byte, which neither parser takes or needs. */
	for (char *zero = text; (zero = strstr(zero, "\\u0000")) != NULL;)
		zero[strlen("\\u00")] = '2';
	JsonbToJsonbValue(weir_json_parse(WEIR_SLICE(text, strlen(text))), &parsed);
	text = pg_server_to_any(text, (int) strlen(text), PG_UTF8);
	caller = MemoryContextSwitchTo(known_context);
	answer->type = weir_avro_load()->compile(text, &parsed);
	MemoryContextSwitchTo(caller);
}

/* Only a number that the registry says it lacks is the message's fault. */
static const AvroType *
ask_registry(const Source *source, uint32 number)
{
	int len = (int) strlen(source->registry);
	ErrorData *error;
	Answer answer;
	long status;

	initStringInfo(&answer.body);
	status = weir_avro_load()->get(psprintf("%.*s/schemas/ids/%u",
											len - (source->registry[len - 1] == '/'),
											source->registry, number),
								   weir_kafka_registry_login(source), &answer.body);
	if (status == HTTP_NOT_FOUND && strstr(answer.body.data, SCHEMA_NOT_FOUND) != NULL)
	{
		pfree(answer.body.data);
		refuse_message(psprintf("the registry has no schema %u", number));
	}
	if (status != HTTP_OK)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("the schema registry has answered with HTTP status %ld for schema %u",
					   status, number));
	if ((error = weir_guard_call(compile_answer, &answer)) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("schema %u of the registry cannot be used: %s", number,
					   weir_source_describe(error)));
	pfree(answer.body.data);
	return answer.type;
}

/* Valid until the next call. */
static const AvroType *
schema_of(const Source *source, uint32 number)
{
	MemoryContext caller;
	const AvroType *type;
	Schema *schema;
	ListCell *cell;

	foreach(cell, known_schemas)
	{
		schema = lfirst(cell);
		if (schema->source_id == source->id && schema->number == number)
			return schema->type;
	}
	if (known_context == NULL)
		known_context =
			AllocSetContextCreate(TopMemoryContext, "Weir Avro schemas", ALLOCSET_DEFAULT_SIZES);
	if (list_length(known_schemas) == MOST_KNOWN_SCHEMAS)
	{
		known_schemas = NIL;
		MemoryContextReset(known_context);
	}
	type = ask_registry(source, number);
	caller = MemoryContextSwitchTo(known_context);
	schema = palloc(sizeof(Schema));
	*schema = (Schema){source->id, number, type};
	known_schemas = lcons(schema, known_schemas);
	MemoryContextSwitchTo(caller);
	return type;
}

static bool
is_framed(Slice bytes)
{
	return bytes.len >= FRAME_BYTES && bytes.data[0] == 0 && !IS_HIGHBIT_SET(bytes.data[1]);
}

static Slice
decode_avro(const Source *source, Slice bytes)
{
	StringInfoData out;
	uint32 number;

	if (!is_framed(bytes))
		refuse_message("it does not begin with a zero byte and the number of a schema");
	memcpy(&number, take_bytes(&bytes, FRAME_BYTES).data + 1, sizeof(number));
	initStringInfo(&out);
	append_value(&out, schema_of(source, pg_ntoh32(number)), &bytes);
	if (bytes.len > 0)
		refuse_message("it goes on after its value");
	return WEIR_SLICE_OF(&out);
}

static void
check_avro(const Source *source)
{
	if (source->registry == NULL ||
		(pg_strncasecmp(source->registry, "http://", strlen("http://")) != 0 &&
		 pg_strncasecmp(source->registry, "https://", strlen("https://")) != 0))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("format \"avro\" needs a registry whose URL begins with http:// or https://"));
	(void) weir_avro_load();
	if (strchr(source->registry, '@') != NULL)
		ereport(
			NOTICE, errmsg("the login in the registry's URL is stored in the database"),
			errdetail("It is in dumps, and members of pg_read_all_data can read it."),
			errhint(
				"To keep it out, give the setting \"basic.auth.user.info\" as {\"file\": \"PATH\"}."));
}

const Decoder weir_avro_decoder = {.name = "avro",
								   .has_types = true,
								   .check = check_avro,
								   .decode = decode_avro,
								   .takes_key = is_framed};
