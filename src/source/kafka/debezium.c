/*
 * debezium.c
 *		Takes Debezium's change events out of their envelope.
 *
 * An event is {"op": ..., "before": ..., "after": ...}.  Kafka Connect's JSON puts
 * that, and the key, under "payload" and beside a "schema", unless told not to.
 *
 * Debezium writes 2024-03-04 as 19786 and 19.90 as "B8Y=", and only the schema says
 * so.  Without it, what a column's type cannot decide is an error and not a guess.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "compat.h"
#include "source/kafka/debezium.h"
#include "source/kafka/logical.h"
#include "json/record.h"

/* The UUID of version 3 that is named after DEBEZIUM_UNAVAILABLE. */
#define UNAVAILABLE_UUID "b68a35a7-17ad-35b3-af2a-ae46edb4545a"

/* What is known of a value.  All may be missing. */
typedef struct ValueSchema
{
	const char *logical;
	bool is_bytes;
	int scale;
	JsonbValue *schema;
} ValueSchema;

static void append_value(StringInfo out, JsonbValue *value, ValueSchema meaning);

static bool
is_object(const JsonbValue *value)
{
	return value != NULL && value->type == jbvBinary &&
		   JsonContainerIsObject(value->val.binary.data);
}

static int
count_elements(const JsonbValue *value)
{
	if (value == NULL || value->type != jbvBinary || !JsonContainerIsArray(value->val.binary.data))
		return 0;
	return (int) JsonContainerSize(value->val.binary.data);
}

static JsonbValue *
member(const JsonbValue *object, const char *key)
{
	if (!is_object(object))
		return NULL;
	return getKeyJsonValueFromContainer(object->val.binary.data, key, (int) strlen(key), NULL);
}

/* Empty if it is no string. */
static char *
string_of(const JsonbValue *value)
{
	if (value == NULL || value->type != jbvString)
		return "";
	return pnstrdup(value->val.string.val, value->val.string.len);
}

static int64
integer_of(const JsonbValue *value)
{
	if (value == NULL)
		return 0;
	if (value->type == jbvNumeric)
		return DatumGetInt64(
			DirectFunctionCall1(numeric_int8, NumericGetDatum(value->val.numeric)));
	return pg_strtoint64(string_of(value));
}

static Slice
bytes_of(const JsonbValue *value)
{
	bytea *bytes = DatumGetByteaPP(DirectFunctionCall2(
		binary_decode, CStringGetTextDatum(string_of(value)), CStringGetTextDatum("base64")));

	return weir_slice_varlena(bytes);
}

static JsonbValue *
schema_of_field(const JsonbValue *schema, const char *name)
{
	JsonbValue *fields = member(schema, "fields");

	for (int i = 0; i < count_elements(fields); i++)
	{
		JsonbValue *field = getIthJsonbValueFromContainer(fields->val.binary.data, i);
		JsonbValue *its_name = member(field, "field");

		if (its_name != NULL && its_name->type == jbvString &&
			its_name->val.string.len == strlen(name) &&
			memcmp(its_name->val.string.val, name, strlen(name)) == 0)
			return field;
	}
	return NULL;
}

static ValueSchema
meaning_by_schema(JsonbValue *schema)
{
	return (ValueSchema){.logical = string_of(member(schema, "name")),
						 .is_bytes = strcmp(string_of(member(schema, "type")), "bytes") == 0,
						 .scale = (int) integer_of(member(member(schema, "parameters"), "scale")),
						 .schema = schema};
}

/* Text such as "1234" is both a decimal and the base64 of a negative one. */
static bool
may_be_base64(const char *text)
{
	return strlen(text) % 4 == 0 && strchr(text, '.') == NULL && text[0] != '-';
}

/* Of the column that a key fills, or InvalidOid. */
static Oid
type_for_key(TupleDesc columns, const char *key)
{
	Oid alike = InvalidOid;

	for (int i = 0; i < columns->natts; i++)
		if (!TupleDescAttr(columns, i)->attisdropped &&
			strcmp(key, NameStr(TupleDescAttr(columns, i)->attname)) == 0)
			return getBaseType(TupleDescAttr(columns, i)->atttypid);
	for (int i = 0; i < columns->natts && !OidIsValid(alike); i++)
		if (!TupleDescAttr(columns, i)->attisdropped &&
			weir_json_names_alike(key, NameStr(TupleDescAttr(columns, i)->attname)))
			alike = getBaseType(TupleDescAttr(columns, i)->atttypid);
	return alike;
}

static ValueSchema
meaning_by_column(TupleDesc columns, const char *name, JsonbValue *value)
{
	Oid type = type_for_key(columns, name);
	Oid element;

	if (count_elements(value) > 0 && OidIsValid(element = get_element_type(type)))
	{
		type = getBaseType(element);
		value = getIthJsonbValueFromContainer(value->val.binary.data, 0);
	}
	if (value->type == jbvNumeric
			? type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == TIMEOID ||
				  type == INTERVALOID
			: value->type == jbvString && type == NUMERICOID && may_be_base64(string_of(value)))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("the value of \"%s\" cannot be read without its schema", name),
				errdetail("The connector needs schemas.enable=true for its converters."));
	return (ValueSchema){.logical = type == DATEOID						  ? LOGICAL_DATE
									: type == JSONBOID || type == JSONOID ? LOGICAL_JSON
									: type == NUMERICOID				  ? LOGICAL_VARIABLE_DECIMAL
																		  : NULL,
						 .is_bytes = type == BYTEAOID};
}

/* Debezium's mark for a value that it lacks: as text or bytes, or in an array or a map. */
static bool
is_unavailable(const char *json)
{
	static List *spellings;
	ListCell *cell;

	if (spellings == NIL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
		StringInfo bytes = makeStringInfo();
		StringInfo numbers = makeStringInfo();

		weir_logical_bytes(bytes, NULL, 0,
						   WEIR_SLICE(DEBEZIUM_UNAVAILABLE, strlen(DEBEZIUM_UNAVAILABLE)));
		for (const char *c = DEBEZIUM_UNAVAILABLE; *c; c++)
			appendStringInfo(numbers, "%c%d", numbers->len > 0 ? ',' : '[', *c);
		appendStringInfoChar(numbers, ']');
		spellings = list_make5("\"" DEBEZIUM_UNAVAILABLE "\"", "[\"" DEBEZIUM_UNAVAILABLE "\"]",
							   bytes->data, psprintf("[%s]", bytes->data), numbers->data);
		spellings = lappend(spellings, "[\"" UNAVAILABLE_UUID "\"]");
		spellings =
			lappend(spellings, "{\"" DEBEZIUM_UNAVAILABLE "\": \"" DEBEZIUM_UNAVAILABLE "\"}");
		MemoryContextSwitchTo(caller);
	}
	foreach(cell, spellings)
		if (strcmp(json, lfirst(cell)) == 0)
			return true;
	return false;
}

/* Returns whether it has left out a value that is unavailable. */
static bool
append_object(StringInfo out, JsonbValue *value, const JsonbValue *schema, TupleDesc columns)
{
	JsonObject object = weir_json_members(value);
	bool is_partial = false;
	int first;

	appendStringInfoChar(out, '{');
	first = out->len;
	for (JsonMember *field = object.members; field < object.members + object.nmembers; field++)
	{
		char *name = pnstrdup(field->key.data, field->key.len);
		int before = out->len;
		int start;

		CHECK_FOR_INTERRUPTS();
		if (out->len > first)
			appendStringInfoChar(out, ',');
		escape_json(out, name);
		appendStringInfoChar(out, ':');
		start = out->len;
		append_value(out, &field->value.parsed,
					 schema == NULL && columns != NULL
						 ? meaning_by_column(columns, name, &field->value.parsed)
						 : meaning_by_schema(schema_of_field(schema, name)));
		if (is_unavailable(out->data + start))
		{
			out->len = before;
			is_partial = true;
		}
	}
	appendStringInfoChar(out, '}');
	return is_partial;
}

static void
append_array(StringInfo out, const JsonbValue *array, ValueSchema meaning)
{
	if (meaning.schema != NULL)
		meaning = meaning_by_schema(member(meaning.schema, "items"));
	appendStringInfoChar(out, '[');
	for (int i = 0; i < count_elements(array); i++)
	{
		if (i > 0)
			appendStringInfoChar(out, ',');
		append_value(out, getIthJsonbValueFromContainer(array->val.binary.data, i), meaning);
	}
	appendStringInfoChar(out, ']');
}

static void
append_value(StringInfo out, JsonbValue *value, ValueSchema meaning)
{
	bool is_logical = meaning.logical != NULL && meaning.logical[0] != '\0';

	check_stack_depth();
	if (value->type == jbvString && meaning.is_bytes)
		weir_logical_bytes(out, meaning.logical, meaning.scale, bytes_of(value));
	else if (value->type == jbvString)
		weir_logical_string(out, meaning.logical,
							WEIR_SLICE(value->val.string.val, value->val.string.len));
	else if (value->type == jbvNumeric && is_logical &&
			 DatumGetInt32(
				 DirectFunctionCall1(numeric_scale, NumericGetDatum(value->val.numeric))) == 0)
		weir_logical_integer(out, meaning.logical, integer_of(value));
	else if (is_object(value) && is_logical &&
			 strcmp(meaning.logical, LOGICAL_VARIABLE_DECIMAL) == 0)
		weir_logical_bytes(out, LOGICAL_DECIMAL, (int) integer_of(member(value, "scale")),
						   bytes_of(member(value, "value")));
	else if (is_object(value) && meaning.schema != NULL)
		(void) append_object(out, value, meaning.schema, NULL);
	else if (count_elements(value) > 0)
		append_array(out, value, meaning);
	else
		JsonbToCString(out, &JsonbValueToJsonb(value)->root, 0);
}

/* Sets *schema to NULL if there is none. */
static JsonbValue *
unwrap(JsonbValue *message, JsonbValue **schema)
{
	JsonbValue *payload = member(message, "payload");

	*schema = member(message, "schema");
	if (payload == NULL || *schema == NULL)
		payload = message;
	if (payload == message || !is_object(*schema))
		*schema = NULL;
	return payload;
}

static JsonValue
respell(JsonbValue *row, const JsonbValue *schema, TupleDesc columns, bool *is_partial)
{
	StringInfoData out;

	if (!is_object(row))
		return (JsonValue){.parsed = row ? *row : (JsonbValue){.type = jbvNull}};
	initStringInfo(&out);
	*is_partial = append_object(&out, row, schema, columns);
	return (JsonValue){WEIR_SLICE_OF(&out), {.type = jbvBinary}};
}

JsonValue
weir_debezium_key(JsonbValue *key, TupleDesc columns)
{
	JsonbValue *schema;
	JsonbValue *payload = unwrap(key, &schema);
	bool is_partial;

	return respell(payload, schema, columns, &is_partial);
}

DebeziumChange
weir_debezium_change(Slice text, TupleDesc columns)
{
	DebeziumChange change = {CMD_NOTHING, {.parsed.type = jbvNull}};
	JsonbValue message;
	JsonbValue *schema;
	JsonbValue *event;
	const char *op;
	const char *side;

	JsonbToJsonbValue(weir_json_parse(text), &message);
	event = unwrap(&message, &schema);
	op = string_of(member(event, "op"));
	if (strlen(op) != 1 || strchr("crudtm", op[0]) == NULL ||
		(strchr("cru", op[0]) != NULL && !is_object(member(event, "after"))))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("the message is not one of Debezium's change events"));
	if (op[0] == 't')
		change.command = CMD_UTILITY;
	if (op[0] == 't' || op[0] == 'm')
		return change;
	change.command = op[0] == 'd' ? CMD_DELETE : CMD_UPDATE;
	side = op[0] == 'd' ? "before" : "after";
	change.row =
		respell(member(event, side), schema_of_field(schema, side), columns, &change.is_partial);
	return change;
}
