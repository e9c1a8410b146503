/*
 * watermarks.c
 *		weir.advance(), weir.watermark() and the rows of weir.streams.
 *
 * A stream whose time has no zone meets timestamptz as a cast would have it: in
 * the session's TimeZone.
 *
 * A followed table has a watermark in each view that names its time.  Advancing
 * the table moves them all.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/version.h"
#include "catalog/view.h"
#include "log/registry.h"
#include "log/watermark.h"
#include "source/followers.h"
#include "source/start_mark.h"
#include "stream/writer.h"

/* A watermark, and what identifies the statement and the snapshot that it was read in. */
typedef struct WatermarkReading
{
	Oid relid;
	Oid user;
	TimestampTz statement;
	TransactionId xmin;
	TransactionId xmax;
	uint32 running;
	CommandId command;

	Oid type;
	int64 watermark;
} WatermarkReading;

/* Locks a stream that has a time, which the user has the given privilege on. */
static const LogLayout *
open_timed_stream(Oid relid, AclMode privilege, LOCKMODE mode)
{
	const LogLayout *layout;

	weir_stream_require(relid);
	weir_stream_check_time(relid, privilege);
	LockRelationOid(relid, mode);
	weir_stream_require(relid);
	layout = weir_layout_of_stream(relid);
	if (layout->options->time == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has no watermark, because it has no time column",
					   get_rel_name(relid)),
				errhint("Create it with the option \"time\" or \"arrival\"."));
	return layout;
}

static void
require_kind_of_time(Oid relid, Oid type, bool integer, const char *hint)
{
	if (weir_time_is_integer(type) != integer)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the time of %s \"%s\" is of type %s",
					   weir_is_stream(relid) ? "stream" : "table", get_rel_name(relid),
					   format_type_be(type)),
				errhint("%s", hint));
}

/* What weir.advance() has been asked to move. */
typedef struct Target
{
	Oid relid;
	Oid time_type;

	/* For a table. */
	AttrNumber time;
	List *logs;
} Target;

static void
add_timed_log(Target *target, LogInfo *log)
{
	int count;
	const int64 *views = weir_followers_list(log, &count);

	for (int i = 0; i < count; i++)
	{
		const ViewProgress *progress = weir_progress_read(views[i]);
		AttrNumber time;

		if (progress == NULL || progress->times == NULL)
			continue;
		time = weir_view_time_column(&weir_view_definition(progress->relid)->options, log->relid);
		if (time == InvalidAttrNumber)
			continue;
		if (target->logs != NIL && time != target->time)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot advance table \"%s\"", get_rel_name(log->relid)),
					errdetail("One view goes by its column \"%s\", and another by \"%s\".",
							  get_attname(log->relid, target->time, false),
							  get_attname(log->relid, time, false)));
		target->time = time;
		target->logs = list_append_unique_ptr(target->logs, log);
	}
}

/* The lock keeps views from coming and going.  False if none names the table's time. */
static bool
open_timed_table(Target *target)
{
	char kind = get_rel_relkind(target->relid);
	ListCell *cell;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		return false;
	if (pg_class_aclcheck(target->relid, GetUserId(), ACL_INSERT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(target->relid));
	weir_version_require_current();
	LockRelationOid(target->relid, RowExclusiveLock);
	foreach(cell, weir_log_list())
	{
		LogInfo *log = lfirst(cell);

		if (log->relid == target->relid && log->reader == WEIR_MANY_READERS)
			add_timed_log(target, log);
	}
	if (target->logs != NIL)
		target->time_type = getBaseType(get_atttype(target->relid, target->time));
	return target->logs != NIL;
}

static Target
begin_advance(Oid relid)
{
	Target target = {relid};

	PreventCommandIfReadOnly("weir.advance()");
	if (!open_timed_table(&target))
		target.time_type =
			open_timed_stream(relid, ACL_INSERT, RowExclusiveLock)->options->time_type;
	return target;
}

static void
advance_stream(Oid relid, int64 time)
{
	Relation stream = table_open(relid, NoLock);
	StreamWriter *writer = weir_writer_begin(stream);

	weir_writer_advance(writer, time);
	weir_writer_end(writer);
	table_close(stream, NoLock);
}

static Datum
advance(const Target *target, int64 time)
{
	ListCell *cell;

	if (time == WEIR_TIME_MIN || time == WEIR_TIME_MAX)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot advance a %s to an infinite time",
					   target->logs == NIL ? "stream" : "table"),
				errhint("Give a time past the end of the last window."));
	if (target->logs == NIL)
		advance_stream(target->relid, time);
	foreach(cell, target->logs)
		weir_advance_mark_ask(((LogInfo *) lfirst(cell))->id, time);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(weir_advance_timestamptz);
Datum
weir_advance_timestamptz(PG_FUNCTION_ARGS)
{
	Target target = begin_advance(PG_GETARG_OID(0));
	Datum time = PG_GETARG_DATUM(1);

	require_kind_of_time(target.relid, target.time_type, false, "Give weir.advance() an integer.");
	if (target.time_type != TIMESTAMPTZOID)
		time = DirectFunctionCall1(timestamptz_timestamp, time);
	return advance(&target, DatumGetTimestamp(time));
}

PG_FUNCTION_INFO_V1(weir_advance_bigint);
Datum
weir_advance_bigint(PG_FUNCTION_ARGS)
{
	Target target = begin_advance(PG_GETARG_OID(0));

	require_kind_of_time(target.relid, target.time_type, true, "Give weir.advance() a timestamp.");
	return advance(&target, PG_GETARG_INT64(1));
}

PG_FUNCTION_INFO_V1(weir_advance_text);
Datum
weir_advance_text(PG_FUNCTION_ARGS)
{
	Target target = begin_advance(PG_GETARG_OID(0));
	PGFunction input = weir_time_is_integer(target.time_type) ? int8in
					   : target.time_type == TIMESTAMPTZOID	  ? timestamptz_in
															  : timestamp_in;
	Datum time =
		DirectFunctionCall3(input, CStringGetDatum(TextDatumGetCString(PG_GETARG_DATUM(1))),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

	return advance(&target, DatumGetInt64(time));
}

static Datum
to_timestamptz(int64 time, Oid type)
{
	Datum value = weir_time_to_datum(time, TIMESTAMPOID);

	return type == TIMESTAMPTZOID ? value : DirectFunctionCall1(timestamp_timestamptz, value);
}

/* A query may ask once for every row, and gets the same answer each time. */
static const WatermarkReading *
read_watermark(FunctionCallInfo fcinfo, bool integer, const char *hint)
{
	Snapshot snapshot = GetActiveSnapshot();
	WatermarkReading *last = fcinfo->flinfo->fn_extra;
	WatermarkReading reading;
	const LogLayout *layout;
	LogInfo *log;

	memset(&reading, 0, sizeof(reading));
	reading.relid = PG_GETARG_OID(0);
	reading.user = GetUserId();
	reading.statement = GetCurrentStatementStartTimestamp();
	reading.xmin = snapshot->xmin;
	reading.xmax = snapshot->xmax;
	reading.running = snapshot->xcnt + snapshot->subxcnt;
	reading.command = snapshot->curcid;
	if (last != NULL && memcmp(last, &reading, offsetof(WatermarkReading, type)) == 0)
		return last;

	layout = open_timed_stream(reading.relid, ACL_SELECT, AccessShareLock);
	require_kind_of_time(reading.relid, layout->options->time_type, integer, hint);
	log = weir_log_read_at(layout->log, snapshot);
	reading.type = layout->options->time_type;
	reading.watermark = WEIR_TIME_MIN;
	if (log != NULL)
		reading.watermark = weir_watermark_now(log, layout->options);
	if (last == NULL)
		last = fcinfo->flinfo->fn_extra =
			MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(WatermarkReading));
	return memcpy(last, &reading, sizeof(WatermarkReading));
}

PG_FUNCTION_INFO_V1(weir_watermark);
Datum
weir_watermark(PG_FUNCTION_ARGS)
{
	const WatermarkReading *reading = read_watermark(fcinfo, false, "Use weir.watermark_int().");

	if (reading->watermark == WEIR_TIME_MIN)
		PG_RETURN_NULL();
	return to_timestamptz(reading->watermark, reading->type);
}

PG_FUNCTION_INFO_V1(weir_watermark_int);
Datum
weir_watermark_int(PG_FUNCTION_ARGS)
{
	const WatermarkReading *reading = read_watermark(fcinfo, true, "Use weir.watermark().");

	if (reading->watermark == WEIR_TIME_MIN)
		PG_RETURN_NULL();
	PG_RETURN_INT64(reading->watermark);
}

static void
put_status(ReturnSetInfo *result, const LogInfo *log, const StreamOptions *options)
{
	int64 watermark = weir_watermark_now(log, options);
	bool integer = weir_time_is_integer(options->time_type);
	bool none = watermark == WEIR_TIME_MIN;
	bool isnull[9] = {
		[4] = none || integer, [5] = none || !integer, [8] = log->active == DT_NOBEGIN};
	Datum values[9] = {ObjectIdGetDatum(log->relid),
					   Int64GetDatum(log->events),
					   Int64GetDatum(log->late),
					   Int64GetDatum(log->outliers),
					   isnull[4] ? (Datum) 0 : to_timestamptz(watermark, options->time_type),
					   Int64GetDatum(watermark),
					   Int64GetDatum(log->events - log->gone_events),
					   Int64GetDatum(log->bytes - log->gone_bytes),
					   TimestampTzGetDatum(log->active)};

	tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
}

PG_FUNCTION_INFO_V1(weir_stream_status);
Datum
weir_stream_status(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	weir_version_require_current();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, weir_log_list())
	{
		LogInfo *log = lfirst(cell);
		StreamOptions *options;
		bool locked;

		if (log->reader != 0)
			continue;

		/* The lock keeps the options whole while they are read, but is not worth a wait. */
		locked = ConditionalLockRelationOid(log->relid, AccessShareLock);
		options = weir_stream_options(log->relid);
		if (options != NULL && weir_stream_may_use_time(log->relid, ACL_SELECT))
			put_status((ReturnSetInfo *) fcinfo->resultinfo, log, options);
		if (locked)
			UnlockRelationOid(log->relid, AccessShareLock);
	}
	PG_RETURN_VOID();
}
