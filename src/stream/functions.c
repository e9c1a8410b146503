/*
 * functions.c
 *		weir.advance(), weir.watermark() and the rows of weir.streams.
 *
 * A stream whose time has no zone meets timestamptz as a cast would have it: in
 * the session's TimeZone.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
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
#include "stream/registry.h"
#include "stream/watermark.h"
#include "stream/writer.h"

/* A watermark, and what identifies the statement and the snapshot that it was read in. */
typedef struct Reading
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
} Reading;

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
require_kind_of_time(const StreamOptions *options, bool integer, const char *hint)
{
	if (weir_time_is_integer(options->time_type) != integer)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the time of stream \"%s\" is of type %s", get_rel_name(options->relid),
					   format_type_be(options->time_type)),
				errhint("%s", hint));
}

static const StreamOptions *
begin_advance(Oid relid)
{
	PreventCommandIfReadOnly("weir.advance()");
	return open_timed_stream(relid, ACL_INSERT, RowExclusiveLock)->options;
}

static Datum
advance(Oid relid, int64 time)
{
	Relation stream;
	StreamWriter *writer;

	if (time == WEIR_TIME_MIN || time == WEIR_TIME_MAX)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot advance a stream to an infinite time"),
				errhint("Give a time past the end of the last window."));
	stream = table_open(relid, NoLock);
	writer = weir_writer_begin(stream);
	weir_writer_advance(writer, time);
	weir_writer_end(writer);
	table_close(stream, NoLock);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(weir_advance_timestamptz);
Datum
weir_advance_timestamptz(PG_FUNCTION_ARGS)
{
	const StreamOptions *options = begin_advance(PG_GETARG_OID(0));
	Datum time = PG_GETARG_DATUM(1);

	require_kind_of_time(options, false, "Give weir.advance() an integer.");
	if (options->time_type != TIMESTAMPTZOID)
		time = DirectFunctionCall1(timestamptz_timestamp, time);
	return advance(options->relid, DatumGetTimestamp(time));
}

PG_FUNCTION_INFO_V1(weir_advance_bigint);
Datum
weir_advance_bigint(PG_FUNCTION_ARGS)
{
	const StreamOptions *options = begin_advance(PG_GETARG_OID(0));

	require_kind_of_time(options, true, "Give weir.advance() a timestamp.");
	return advance(options->relid, PG_GETARG_INT64(1));
}

PG_FUNCTION_INFO_V1(weir_advance_text);
Datum
weir_advance_text(PG_FUNCTION_ARGS)
{
	const StreamOptions *options = begin_advance(PG_GETARG_OID(0));
	PGFunction input = weir_time_is_integer(options->time_type) ? int8in
					   : options->time_type == TIMESTAMPTZOID	? timestamptz_in
																: timestamp_in;
	Datum time =
		DirectFunctionCall3(input, CStringGetDatum(TextDatumGetCString(PG_GETARG_DATUM(1))),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

	return advance(options->relid, DatumGetInt64(time));
}

static Datum
to_timestamptz(int64 time, Oid type)
{
	Datum value = weir_time_to_datum(time, TIMESTAMPOID);

	return type == TIMESTAMPTZOID ? value : DirectFunctionCall1(timestamp_timestamptz, value);
}

/* A query may ask once for every row, and gets the same answer each time. */
static const Reading *
read_watermark(FunctionCallInfo fcinfo, bool integer, const char *hint)
{
	Snapshot snapshot = GetActiveSnapshot();
	Reading *last = fcinfo->flinfo->fn_extra;
	Reading reading;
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
	if (last != NULL && memcmp(last, &reading, offsetof(Reading, type)) == 0)
		return last;

	layout = open_timed_stream(reading.relid, ACL_SELECT, AccessShareLock);
	require_kind_of_time(layout->options, integer, hint);
	log = weir_log_read_at(layout->log, snapshot);
	reading.type = layout->options->time_type;
	reading.watermark = WEIR_TIME_MIN;
	if (log != NULL)
		reading.watermark = weir_watermark_now(log, layout->options);
	if (last == NULL)
		last = fcinfo->flinfo->fn_extra =
			MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(Reading));
	return memcpy(last, &reading, sizeof(Reading));
}

PG_FUNCTION_INFO_V1(weir_watermark);
Datum
weir_watermark(PG_FUNCTION_ARGS)
{
	const Reading *reading = read_watermark(fcinfo, false, "Use weir.watermark_int().");

	if (reading->watermark == WEIR_TIME_MIN)
		PG_RETURN_NULL();
	return to_timestamptz(reading->watermark, reading->type);
}

PG_FUNCTION_INFO_V1(weir_watermark_int);
Datum
weir_watermark_int(PG_FUNCTION_ARGS)
{
	const Reading *reading = read_watermark(fcinfo, true, "Use weir.watermark().");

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
