/*
 * commands.c
 *		The SQL functions that add and change Kafka sources and sinks.
 *
 * weir.kafka has two signatures, since dumps and scripts grant that of release 0.1
 * by its argument types.  The privilege on that one is the privilege on both,
 * so a GRANT or REVOKE that names the other, or no signature, is made to name both.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/table.h"
#include "catalog/version.h"
#include "catalog/view.h"
#include "compat.h"
#include "source/commands.h"
#include "source/kafka.h"
#include "source/kafka/config.h"
#include "source/kafka/decoder.h"
#include "source/kafka/upsert.h"

PG_FUNCTION_INFO_V1(weir_kafka);
PG_FUNCTION_INFO_V1(weir_alter_kafka);

#define KAFKA_EVERY_US (USECS_PER_SEC / 5)
#define MAX_PARTITIONS 10000
#define MAX_TOPIC_BYTES 249
#define TOPIC_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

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

static FuncCandidateList
candidates_named(List *name)
{
	return FuncnameGetCandidates(name, -1, NIL, false, false, false, true);
}

/* Whether it means weir.kafka, other than by the first signature. */
static bool
needs_both(Node *object)
{
	ObjectWithArgs *function = (ObjectWithArgs *) object;
	FuncCandidateList found;
	Oid schema;
	Oid named;

	if (!IsA(object, ObjectWithArgs) || strcmp(strVal(llast(function->objname)), "kafka") != 0)
		return false;
	schema = get_namespace_oid(WEIR_SCHEMA, true);
	if (!function->args_unspecified)
	{
		named = LookupFuncWithArgs(OBJECT_ROUTINE, function, true);
		return OidIsValid(named) && get_func_namespace(named) == schema &&
			   get_func_nargs(named) > lengthof(first_signature);
	}
	found = candidates_named(function->objname);
	for (FuncCandidateList each = found; each != NULL; each = each->next)
		if (get_func_namespace(each->oid) != schema)
			return false;
	return found != NULL;
}

static List *
add_signatures(List *objects)
{
	for (FuncCandidateList each = candidates_named(function_name()); each; each = each->next)
	{
		ObjectWithArgs *function = makeNode(ObjectWithArgs);

		function->objname = function_name();
		for (int i = 0; i < each->nargs; i++)
			function->objargs = lappend(function->objargs, makeTypeNameFromOid(each->args[i], -1));
		objects = lappend(objects, function);
	}
	return objects;
}

Node *
weir_kafka_translate_grant(Node *stmt)
{
	List *others = NIL;
	GrantStmt *grant;
	ListCell *cell;

	if (!IsA(stmt, GrantStmt))
		return stmt;
	foreach(cell, ((GrantStmt *) stmt)->objects)
		if (!needs_both(lfirst(cell)))
			others = lappend(others, lfirst(cell));
	if (list_length(others) == list_length(((GrantStmt *) stmt)->objects))
		return stmt;
	grant = (GrantStmt *) copyObject(stmt);
	grant->objects = add_signatures(others);
	return (Node *) grant;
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
check_brokers(const char *brokers)
{
	if (brokers[strspn(brokers, ", ")] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("brokers must name at least one host"));
}

static void
check_topic(const char *topic)
{
	if (topic[0] == '\0' || strlen(topic) > MAX_TOPIC_BYTES)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a topic's name must be 1 to %d bytes long", MAX_TOPIC_BYTES));
	if (topic[strspn(topic, TOPIC_CHARACTERS)] != '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid name for a Kafka topic: \"%s\"", topic),
				errdetail("A name has only ASCII letters, digits, \".\", \"_\" and \"-\"."),
				errhint("For several topics, call the function once for each."));
}

static bool
share_partitions(const Source *a, const Source *b)
{
	ListCell *left;
	ListCell *right;

	foreach(left, a->partitions)
		foreach(right, b->partitions)
			if (strcmp(lfirst(left), lfirst(right)) == 0)
				return true;
	return a->partitions == NIL || b->partitions == NIL;
}

/* As when a script is run again.  Release 0.1 allowed it, so it is no error. */
static void
warn_of_twin(const Source *source)
{
	ListCell *cell;

	foreach(cell, weir_source_list())
	{
		const Source *other = lfirst(cell);

		if (other->kind != source->kind || other->stream != source->stream ||
			strcmp(other->channel, source->channel) != 0 ||
			strcmp(other->brokers, source->brokers) != 0 || !share_partitions(source, other))
			continue;
		ereport(WARNING, errcode(ERRCODE_DUPLICATE_OBJECT),
				source->kind == SOURCE_KAFKA
					? errmsg("\"%s\" already reads Kafka topic \"%s\"",
							 get_rel_name(source->stream), source->channel)
					: errmsg("\"%s\" already has a sink to Kafka topic \"%s\"",
							 get_rel_name(source->stream), source->channel),
				errdetail("Each message will come twice."),
				errhint("The other is source %lld.  weir.alter_kafka() changes its settings.",
						(long long) other->id));
		return;
	}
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
	check_brokers(source->brokers);
	check_topic(source->channel);
	weir_kafka_check_config(source);
	warn_of_twin(source);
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

/* Its stream's owner may drop a source, but must not send its password to other brokers. */
static Source *
hold_own_source(int64 id)
{
	Source *source = weir_source_read(id);

	if (source != NULL && !has_privs_of_role(GetUserId(), source->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to change source"),
				errdetail("Only the role that added a source may change it."));
	if (source == NULL || !weir_source_hold(source))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("source %lld does not exist", (long long) id));
	if (source->kind != SOURCE_KAFKA && source->kind != SOURCE_KAFKA_SINK)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("source %lld is not a Kafka source or sink", (long long) id));

	/* A turn may have moved the position until it was held. */
	source = weir_source_read(id);
	(void) weir_source_hold(source);
	return source;
}

Datum
weir_alter_kafka(PG_FUNCTION_ARGS)
{
	Source *source;

	PreventCommandIfReadOnly("weir.alter_kafka()");
	weir_version_require_current();
	weir_argument_require(fcinfo, 0, "id");
	source = hold_own_source(PG_GETARG_INT64(0));
	if (!PG_ARGISNULL(1))
	{
		source->brokers = weir_argument_text(fcinfo, 1);
		check_brokers(source->brokers);
	}
	if (!PG_ARGISNULL(3))
	{
		source->registry = weir_argument_text(fcinfo, 3);
		if (source->kind == SOURCE_KAFKA_SINK)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a Kafka sink takes no registry"));
		weir_decoder_of(source)->check(source);
	}
	if (!PG_ARGISNULL(2))
	{
		source->config = PG_GETARG_JSONB_P(2);
		weir_kafka_check_config(source);
	}
	weir_source_update(source);
	PG_RETURN_VOID();
}
