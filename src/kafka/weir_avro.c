/*
 * weir_avro.c
 *		The calls to libavro and libcurl, in a module of their own so that Weir needs neither.
 *
 * libavro checks a schema and resolves its names.  It forgets logical types, so
 * those are taken from the schema's JSON, which is walked beside it.
 */
#include "postgres.h"

#include <avro.h>
#include <curl/curl.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "source/avro_module.h"

PG_MODULE_MAGIC;

/* A request cannot be cancelled, and DROP DATABASE waits five seconds for a worker. */
#define REQUEST_MS 4000L

#define MOST_BODY_BYTES (16 * 1024 * 1024)

/* The types that have been compiled, and libavro's own in the same order. */
typedef struct Compiled
{
	List *types;
	List *schemas;
} Compiled;

/* No error may be raised through libcurl, so the room is there beforehand. */
static size_t
collect(char *data, size_t size, size_t count, void *arg)
{
	StringInfo body = arg;

	if (count >= (size_t) (body->maxlen - body->len))
		return 0;
	appendBinaryStringInfo(body, data, (int) count);
	return count;
}

static long
get_url(const char *url, const char *login, StringInfo body)
{
	CURLcode code = CURLE_FAILED_INIT;
	long status = 0;
	CURL *curl;

	enlargeStringInfo(body, MOST_BODY_BYTES);
	if ((curl = curl_easy_init()) != NULL)
	{
		curl_easy_setopt(curl, CURLOPT_URL, url);
		curl_easy_setopt(curl, CURLOPT_USERPWD, login);
		curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
		curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, REQUEST_MS);
		curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
		curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
		code = curl_easy_perform(curl);
		curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
		curl_easy_cleanup(curl);
	}

	/* The URL is not shown, as it may hold a password. */
	if (code != CURLE_OK)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not reach the schema registry: %s", curl_easy_strerror(code)));
	return status;
}

/* These two give NULL where there is no such thing. */
static JsonbValue *
member(const JsonbValue *json, const char *key)
{
	if (json == NULL || json->type != jbvBinary || !JsonContainerIsObject(json->val.binary.data))
		return NULL;
	return getKeyJsonValueFromContainer(json->val.binary.data, key, (int) strlen(key), NULL);
}

static JsonbValue *
element(const JsonbValue *json, int index)
{
	if (json == NULL || json->type != jbvBinary || !JsonContainerIsArray(json->val.binary.data))
		return NULL;
	return getIthJsonbValueFromContainer(json->val.binary.data, index);
}

static void
note_logical(AvroType *type, const JsonbValue *json)
{
	const JsonbValue *name = member(json, "logicalType");
	const JsonbValue *scale = member(json, "scale");

	name = name ? name : member(json, "connect.name");
	if (name != NULL && name->type == jbvString)
		type->logical = pnstrdup(name->val.string.val, name->val.string.len);
	if (scale != NULL && scale->type == jbvNumeric)
		type->scale =
			DatumGetInt32(DirectFunctionCall1(numeric_int4, NumericGetDatum(scale->val.numeric)));
}

static AvroKind
kind_of(avro_schema_t schema)
{
	static const AvroKind kinds[] = {
		[AVRO_NULL] = WEIR_AVRO_NULL,	  [AVRO_BOOLEAN] = WEIR_AVRO_BOOLEAN,
		[AVRO_INT32] = WEIR_AVRO_INTEGER, [AVRO_INT64] = WEIR_AVRO_INTEGER,
		[AVRO_FLOAT] = WEIR_AVRO_FLOAT,	  [AVRO_DOUBLE] = WEIR_AVRO_DOUBLE,
		[AVRO_STRING] = WEIR_AVRO_STRING, [AVRO_BYTES] = WEIR_AVRO_BYTES,
		[AVRO_FIXED] = WEIR_AVRO_FIXED,	  [AVRO_ENUM] = WEIR_AVRO_ENUM,
		[AVRO_ARRAY] = WEIR_AVRO_ARRAY,	  [AVRO_MAP] = WEIR_AVRO_MAP,
		[AVRO_UNION] = WEIR_AVRO_UNION,	  [AVRO_RECORD] = WEIR_AVRO_RECORD};

	if (avro_typeof(schema) >= lengthof(kinds))
		elog(ERROR, "unknown Avro type %d", avro_typeof(schema));
	return kinds[avro_typeof(schema)];
}

static void
make_room(AvroType *type, size_t count)
{
	type->count = (int64) count;
	type->names = palloc0(count * sizeof(char *));
	type->parts = palloc0(count * sizeof(AvroType *));
}

static AvroType *
compile_type(Compiled *compiled, avro_schema_t schema, const JsonbValue *json)
{
	AvroType *type;

	check_stack_depth();
	if (is_avro_link(schema))
		schema = avro_schema_link_target(schema);
	for (int i = 0; i < list_length(compiled->schemas); i++)
		if (list_nth(compiled->schemas, i) == schema)
			return list_nth(compiled->types, i);

	type = palloc0(sizeof(AvroType));
	type->kind = kind_of(schema);
	note_logical(type, json);
	if (is_avro_named_type(schema))
	{
		compiled->schemas = lappend(compiled->schemas, schema);
		compiled->types = lappend(compiled->types, type);
	}
	switch (type->kind)
	{
		case WEIR_AVRO_FIXED:
			type->count = avro_schema_fixed_size(schema);
			break;
		case WEIR_AVRO_ENUM:
			make_room(type, avro_schema_enum_number_of_symbols(schema));
			for (int i = 0; i < type->count; i++)
				type->names[i] = pstrdup(avro_schema_enum_get(schema, i));
			break;
		case WEIR_AVRO_ARRAY:
			make_room(type, 1);
			type->parts[0] =
				compile_type(compiled, avro_schema_array_items(schema), member(json, "items"));
			break;
		case WEIR_AVRO_MAP:
			make_room(type, 1);
			type->parts[0] =
				compile_type(compiled, avro_schema_map_values(schema), member(json, "values"));
			break;
		case WEIR_AVRO_UNION:
			make_room(type, avro_schema_union_size(schema));
			for (int i = 0; i < type->count; i++)
				type->parts[i] =
					compile_type(compiled, avro_schema_union_branch(schema, i), element(json, i));
			break;
		case WEIR_AVRO_RECORD:
			make_room(type, avro_schema_record_size(schema));
			for (int i = 0; i < type->count; i++)
			{
				type->names[i] = pstrdup(avro_schema_record_field_name(schema, i));
				type->parts[i] =
					compile_type(compiled, avro_schema_record_field_get_by_index(schema, i),
								 member(element(member(json, "fields"), i), "type"));
			}
			break;
		default:
			break;
	}
	return type;
}

static const AvroType *
compile_schema(const char *text, JsonbValue *parsed)
{
	const AvroType *volatile type = NULL;
	avro_schema_t schema;

	if (avro_schema_from_json_length(text, strlen(text), &schema) != 0)
	{
		char *reason = pstrdup(avro_strerror());

		for (char *c = reason; *c; c++)
			if (IS_HIGHBIT_SET(*c))
				*c = '?';
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION), errmsg_internal("%s", reason));
	}
	PG_TRY();
	{
		type = compile_type(&(Compiled){NIL}, schema, parsed);
	}
	PG_FINALLY();
	{
		avro_schema_decref(schema);
	}
	PG_END_TRY();
	return type;
}

const AvroMethods *
weir_avro_methods(void)
{
	static const AvroMethods methods = {.get = get_url, .compile = compile_schema};

	return &methods;
}
