/*
 * commands.c
 *		The SQL functions that add Kafka sources and sinks.
 *
 * weir.kafka has two signatures, since dumps and scripts grant that of release 0.1
 * by its argument types.  The privilege on that one is the privilege on both.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/table.h"
#include "catalog/view.h"
#include "compat.h"
#include "source/commands.h"
#include "source/kafka.h"
#include "source/kafka/config.h"
#include "source/kafka/decoder.h"
#include "source/kafka/upsert.h"

PG_FUNCTION_INFO_V1(weir_kafka);

#define KAFKA_EVERY_US (USECS_PER_SEC / 5)
#define MAX_PARTITIONS 10000
#define MAX_TOPIC_BYTES 249

/* A sink has its key columns in the place of the partitions. */
enum
{
	ARGUMENT_BROKERS = 1,
	ARGUMENT_TOPIC,
	ARGUMENT_PARTITIONS,
	ARGUMENT_KEY_COLUMNS = ARGUMENT_PARTITIONS,
	ARGUMENT_CONFIG,
	ARGUMENT_FORMAT,
	ARGUMENT_REGISTRY,
	ARGUMENT_ENVELOPE
};

static const Oid first_signature[] = {REGCLASSOID, TEXTOID, TEXTOID, INT4ARRAYOID, JSONBOID};

static List *
function_name(void)
{
	return list_make2(makeString(WEIR_SCHEMA), makeString("kafka"));
}

static bool
is_bare_name(const Node *object)
{
	const ObjectWithArgs *function = (const ObjectWithArgs *) object;

	if (!IsA(object, ObjectWithArgs) || !function->args_unspecified ||
		strcmp(strVal(llast(function->objname)), "kafka") != 0)
		return false;
	return list_length(function->objname) > 1
			   ? equal(list_copy_tail(function->objname, list_length(function->objname) - 2),
					   function_name())
			   : LookupFuncName(function->objname, lengthof(first_signature), first_signature,
								true) == LookupFuncName(function_name(), lengthof(first_signature),
														first_signature, true);
}

Node *
weir_kafka_translate_grant(Node *stmt)
{
	for (int i = 0; IsA(stmt, GrantStmt) && i < list_length(((GrantStmt *) stmt)->objects); i++)
	{
		ObjectWithArgs *function;

		if (!is_bare_name(list_nth(((GrantStmt *) stmt)->objects, i)))
			continue;
		stmt = copyObject(stmt);
		function = list_nth(((GrantStmt *) stmt)->objects, i);
		function->args_unspecified = false;
		for (int j = 0; j < lengthof(first_signature); j++)
			function->objargs =
				lappend(function->objargs, makeTypeNameFromOid(first_signature[j], -1));
	}
	return stmt;
}

static void
check_grant(void)
{
	Oid function =
		LookupFuncName(function_name(), lengthof(first_signature), first_signature, false);

	if (weir_function_aclcheck(function, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, "kafka");
}

static List *
partitions_argument(FunctionCallInfo fcinfo, int number)
{
	List *partitions = NIL;
	ArrayIterator iterator;
	Datum value;
	bool isnull;

	if (PG_ARGISNULL(number))
		return NIL;
	iterator = array_create_iterator(PG_GETARG_ARRAYTYPE_P(number), 0, NULL);
	while (array_iterate(iterator, &value, &isnull))
	{
		if (isnull || DatumGetInt32(value) < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a partition must not be null or negative"));
		partitions = lappend(partitions, psprintf("%d", DatumGetInt32(value)));
	}
	if (partitions == NIL || list_length(partitions) > MAX_PARTITIONS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("partitions must list 1 to %d numbers", MAX_PARTITIONS),
				errhint("Leave it out to read all partitions."));
	return partitions;
}

static void
read_address(FunctionCallInfo fcinfo, Source *source)
{
	weir_argument_require(fcinfo, ARGUMENT_BROKERS, "brokers");
	weir_argument_require(fcinfo, ARGUMENT_TOPIC, "topic");
	weir_argument_require(fcinfo, ARGUMENT_CONFIG, "config");
	source->brokers = weir_argument_text(fcinfo, ARGUMENT_BROKERS);
	source->channel = weir_argument_text(fcinfo, ARGUMENT_TOPIC);
	source->config = PG_GETARG_JSONB_P(ARGUMENT_CONFIG);
	source->every_us = KAFKA_EVERY_US;
	if (source->brokers[strspn(source->brokers, ", ")] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("brokers must name at least one host"));
	if (source->channel[0] == '\0' || strlen(source->channel) > MAX_TOPIC_BYTES)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a topic's name must be 1 to %d bytes long", MAX_TOPIC_BYTES));
	weir_kafka_check_config(source);
}

static void
check_envelope(const Source *source)
{
	if (pg_strcasecmp(source->envelope, "debezium") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown envelope \"%s\"", source->envelope),
				errhint("The only one is: debezium."));
	if (weir_source_has_log(source))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("change events cannot be applied to stream \"%s\"",
					   get_rel_name(source->stream)),
				errhint("Use a table with a primary key, which views can follow."));
}

Datum
weir_kafka(PG_FUNCTION_ARGS)
{
	Source *source;

	check_grant();
	source = weir_source_begin(fcinfo, SOURCE_KAFKA);
	if (!weir_source_has_log(source))
		weir_upsert_check(source);
	source->partitions = partitions_argument(fcinfo, ARGUMENT_PARTITIONS);
	if (PG_NARGS() > ARGUMENT_FORMAT)
	{
		source->format = weir_argument_text(fcinfo, ARGUMENT_FORMAT);
		source->registry = weir_argument_text(fcinfo, ARGUMENT_REGISTRY);
		source->envelope = weir_argument_text(fcinfo, ARGUMENT_ENVELOPE);
	}
	weir_decoder_of(source)->check(source);
	if (source->envelope != NULL)
		check_envelope(source);
	read_address(fcinfo, source);
	weir_source_add(source);
	PG_RETURN_INT64(source->id);
}

static List *
key_columns_argument(FunctionCallInfo fcinfo, Oid view)
{
	List *names = NIL;
	Bitmapset *seen = NULL;
	ArrayIterator iterator;
	Datum value;
	bool isnull;

	if (PG_ARGISNULL(ARGUMENT_KEY_COLUMNS))
		return NIL;
	iterator = array_create_iterator(PG_GETARG_ARRAYTYPE_P(ARGUMENT_KEY_COLUMNS), 0, NULL);
	while (array_iterate(iterator, &value, &isnull))
	{
		char *name = isnull ? "" : TextDatumGetCString(value);
		AttrNumber column = get_attnum(view, name);

		if (column <= 0)
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("continuous view \"%s\" has no column \"%s\"", get_rel_name(view), name));
		if (bms_is_member(column, seen))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("key column \"%s\" is given more than once", name));
		seen = bms_add_member(seen, column);
		names = lappend(names, name);
	}
	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key_columns must name a column"),
				errhint("Leave it out to send each change as an object."));
	return names;
}

void
weir_kafka_lock_view(Oid view)
{
	LockRelationOid(view, ShareLock);
	if (weir_is_view(view))
		CacheInvalidateRelcacheByRelid(view);
}

Source *
weir_kafka_add_sink(FunctionCallInfo fcinfo)
{
	Source *sink = weir_source_begin(fcinfo, SOURCE_KAFKA_SINK);

	if (!weir_is_view(sink->stream))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a continuous view",
					   DatumGetCString(
						   DirectFunctionCall1(regclassout, ObjectIdGetDatum(sink->stream)))));
	weir_kafka_check_reader(sink->stream);
	read_address(fcinfo, sink);
	weir_kafka_lock_view(sink->stream);
	sink->identity = key_columns_argument(fcinfo, sink->stream);
	weir_source_add(sink);
	return sink;
}
