/*
 * commands.c
 *		The SQL functions that add, drop and show sources.
 *
 * Adding a source takes the INSERT privilege on its stream.  It is controlled
 * by the role that added it and by the stream's owner, and seen also by those
 * who may read the stream.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "catalog/stream.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "compat.h"
#include "log/log.h"
#include "shared/crash.h"
#include "shared/shared.h"
#include "source/commands.h"
#include "source/kafka.h"
#include "source/poll.h"
#include "source/slots.h"

PG_FUNCTION_INFO_V1(weir_listen);
PG_FUNCTION_INFO_V1(weir_poll);
PG_FUNCTION_INFO_V1(weir_drop_source);
PG_FUNCTION_INFO_V1(weir_sources);

#define LISTENER_START_US (30 * USECS_PER_SEC)
#define MAX_EVERY_S (366.0 * SECS_PER_DAY)

/* The transaction in which this process last added a source. */
static TransactionId adding_xid;

void
weir_argument_require(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be null", name));
}

char *
weir_argument_text(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}

Source *
weir_source_begin(FunctionCallInfo fcinfo, SourceKind kind)
{
	Source *source = palloc0(sizeof(Source));

	PreventCommandIfReadOnly(psprintf("weir.%s()", get_func_name(fcinfo->flinfo->fn_oid)));
	weir_version_require_current();
	weir_argument_require(fcinfo, 0, kind == SOURCE_KAFKA_SINK ? "view" : "stream");
	source->stream = PG_GETARG_OID(0);
	LockRelationOid(source->stream, AccessShareLock);
	source->id = weir_new_id();
	source->kind = kind;
	source->owner = GetUserId();
	source->settings = weir_turn_settings();
	if (kind == SOURCE_KAFKA_SINK ||
		(kind == SOURCE_KAFKA && get_rel_name(source->stream) && !weir_is_stream(source->stream)))
		return source;

	weir_stream_require(source->stream);
	if (pg_class_aclcheck(source->stream, GetUserId(), ACL_INSERT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(source->stream, GetUserId(), ACL_INSERT, ACLMASK_ANY) !=
			ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE, get_rel_name(source->stream));
	source->log = weir_log_of_stream(source->stream)->id;
	return source;
}

static void
remove_slots_at_abort(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT && TransactionIdIsValid(adding_xid) &&
		adding_xid == GetTopTransactionIdIfAny())
		weir_slots_remove_added(adding_xid);
}

void
weir_source_add(const Source *source)
{
	if (!TransactionIdIsValid(adding_xid))
		RegisterXactCallback(remove_slots_at_abort, NULL);
	adding_xid = GetTopTransactionId();

	weir_source_insert(source);
	if (!weir_slot_add(source, adding_xid))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("a server can have at most %d sources", MAX_SOURCES));
	weir_reload_at_commit();
}

static void
check_channel(const Source *source)
{
	List *others = weir_source_list();
	ListCell *cell;

	if (source->channel[0] == '\0' || strlen(source->channel) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a channel's name must be 1 to %d bytes long", NAMEDATALEN - 1));
	foreach(cell, others)
	{
		const Source *other = lfirst(cell);

		if (other->kind == SOURCE_NOTIFY && other->stream == source->stream &&
			strcmp(other->channel, source->channel) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("stream \"%s\" already listens on channel \"%s\"",
						   get_rel_name(source->stream), source->channel));
	}
}

Datum
weir_listen(PG_FUNCTION_ARGS)
{
	Source *source = weir_source_begin(fcinfo, SOURCE_NOTIFY);
	SourceSlot slot;

	weir_argument_require(fcinfo, 1, "channel");
	source->channel = weir_argument_text(fcinfo, 1);
	check_channel(source);
	weir_source_add(source);

	/* A wait here can still fail, and leaves nothing to be done between COMMIT and NOTIFY. */
	if (!weir_slot_await(source->id, weir_slot_ask(source->id), false,
						 GetCurrentTimestamp() + LISTENER_START_US, &slot))
		ereport(
			ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("no worker has started to listen on channel \"%s\"", source->channel),
			errhint("Each database that has NOTIFY sources needs a background worker for them.  "
					"Consider raising max_worker_processes."));
	PG_RETURN_INT64(source->id);
}

static int64
every_argument(FunctionCallInfo fcinfo, int number)
{
	double seconds;

	weir_argument_require(fcinfo, number, "every");
	seconds = DatumGetFloat8(
		DirectFunctionCall2(interval_part, CStringGetTextDatum("epoch"), PG_GETARG_DATUM(number)));
	if (seconds < 0.001 || seconds > MAX_EVERY_S)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("every must be between 1 millisecond and 1 year"));
	return (int64) (seconds * USECS_PER_SEC);
}

static Relation
open_polled(const Source *source)
{
	Relation relation = try_relation_open(source->relation, AccessShareLock);
	char kind;

	if (!relation)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", source->relation));
	kind = relation->rd_rel->relkind;
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_VIEW &&
		kind != RELKIND_MATVIEW && kind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" cannot be polled", RelationGetRelationName(relation)),
				errdetail_relkind_not_supported(kind));
	if (relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("temporary relation \"%s\" cannot be polled",
					   RelationGetRelationName(relation)));
	if (source->relation == source->stream)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a stream cannot poll itself"));
	return relation;
}

Datum
weir_poll(PG_FUNCTION_ARGS)
{
	Source *source = weir_source_begin(fcinfo, SOURCE_POLL);
	Relation relation;

	weir_argument_require(fcinfo, 1, "source");
	source->relation = PG_GETARG_OID(1);
	source->cursor_column = weir_argument_text(fcinfo, 2);
	source->every_us = every_argument(fcinfo, 3);
	source->overlap = weir_argument_text(fcinfo, 4);
	if (source->overlap && !source->cursor_column)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("overlap needs a cursor column"));

	relation = open_polled(source);
	if (source->cursor_column)
		weir_poll_prepare(source, relation);
	else
		weir_file_prepare(source, relation);
	relation_close(relation, NoLock);
	weir_source_add(source);
	PG_RETURN_INT64(source->id);
}

static bool
may_control(const Source *source)
{
	return has_privs_of_role(GetUserId(), source->owner) ||
		   has_privs_of_role(GetUserId(), weir_relation_owner(source->stream));
}

Datum
weir_drop_source(PG_FUNCTION_ARGS)
{
	int64 id = PG_GETARG_INT64(0);
	Source *source;

	PreventCommandIfReadOnly("weir.drop_source()");
	weir_version_require_current();
	source = weir_source_read(id);
	if (source && !may_control(source))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to drop source"),
				errdetail("Only the role that added a source and its stream's owner may drop it."));
	if (source && source->kind == SOURCE_KAFKA_SINK)
		weir_kafka_lock_view(source->stream);
	if (!source || !weir_source_hold(source))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("source %lld does not exist", (long long) id));
	weir_source_delete(source);
	weir_reload_at_commit();
	PG_RETURN_VOID();
}

static bool
may_see(const Source *source)
{
	bool missing = false;

	return may_control(source) ||
		   pg_class_aclcheck_ext(source->stream, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK;
}

static const char *
status_of(const SourceSlot *slot)
{
	if (slot->id == 0 || (slot->failures > 0 && weir_crash_bars(WORK_SOURCE, slot->id)))
		return "stopped";
	if (slot->failures > 0)
		return "retrying";
	return slot->held ? "waiting" : "running";
}

static Datum
interval_of(int64 us)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = us;
	return IntervalPGetDatum(interval);
}

/* A row of weir.sources, filled from left to right. */
typedef struct StatusRow
{
	Datum values[17];
	bool isnull[17];
	int count;
} StatusRow;

static void
put(StatusRow *row, bool present, Datum value)
{
	row->values[row->count] = value;
	row->isnull[row->count++] = !present;
}

static void
put_text(StatusRow *row, const char *text)
{
	put(row, text != NULL, text ? CStringGetTextDatum(text) : (Datum) 0);
}

static void
put_kafka_count(StatusRow *row, const Source *source, int item)
{
	bool counted = source->kind == SOURCE_KAFKA && item < list_length(source->position);

	put(row, source->kind == SOURCE_KAFKA,
		Int64GetDatum(counted ? pg_strtoint64(list_nth(source->position, item)) : 0));
}

/* How far a source has got: the newest cursor value, or else the first item of its position. */
static const char *
position_of(const Source *source)
{
	int item = source->cursor_column ? 1 : 0;

	return item < list_length(source->position) ? list_nth(source->position, item) : NULL;
}

Datum
weir_sources(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *sources = weir_source_list();
	ListCell *cell;

	weir_version_require_current();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, sources)
	{
		const Source *source = lfirst(cell);
		bool is_sink = source->kind == SOURCE_KAFKA_SINK;
		StatusRow row = {.count = 0};
		SourceSlot slot;

		if (!may_see(source))
			continue;
		(void) weir_slot_read(source->id, &slot);
		put(&row, true, Int64GetDatum(source->id));
		put(&row, true, ObjectIdGetDatum(source->stream));
		put_text(&row, weir_source_kind_name(source->kind));
		put_text(&row, status_of(&slot));
		put(&row, true, Int64GetDatum(source->events));
		put_text(&row, slot.error[0] ? slot.error : NULL);
		put(&row, true, ObjectIdGetDatum(source->owner));
		put_text(&row, source->channel);
		put(&row, OidIsValid(source->relation), ObjectIdGetDatum(source->relation));
		put_text(&row, source->cursor_column);
		put(&row, source->kind == SOURCE_POLL, interval_of(source->every_us));
		put_text(&row, may_control(source) ? position_of(source) : NULL);
		put(&row, slot.busy_since != 0, TimestampTzGetDatum(slot.busy_since));
		put_kafka_count(&row, source, KAFKA_TOMBSTONES);
		put_kafka_count(&row, source, KAFKA_EXPIRED);
		put(&row, source->kind != SOURCE_POLL && !is_sink, Int64GetDatum(source->unmatched));
		put(&row, is_sink, Int64GetDatum(is_sink ? weir_kafka_unsent(source) : 0));
		Assert(row.count == result->setDesc->natts);
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.isnull);
	}
	return (Datum) 0;
}
