/*
 * window.c
 *		weir.tumble(), weir.hop() and weir.session().
 *
 * Windows have a fixed length, in which a day is 24 hours, so they depend on no
 * time zone.  The planner reads its arguments through the same code as a plain
 * SELECT does, so the two accept and refuse the same windows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "functions/symbol.h"
#include "functions/window.h"
#include "shared/time.h"

/* The most arguments after the time. */
#define MAX_SPEC_ARGS 3

/* The windows of one event that are still to be returned, earliest first. */
typedef struct WindowSeries
{
	Oid type;
	WindowSpec spec;
	int64 time;
	int64 remaining;
	int64 into_latest; /* how far time is past the start of the latest window */
} WindowSeries;

PG_FUNCTION_INFO_V1(weir_tumble);
PG_FUNCTION_INFO_V1(weir_hop);
PG_FUNCTION_INFO_V1(weir_session);
PG_FUNCTION_INFO_V1(weir_window_bound);

WindowKind
weir_window_kind(Oid function)
{
	if (weir_function_has_symbol(function, "weir_tumble"))
		return WINDOW_TUMBLE;
	if (weir_function_has_symbol(function, "weir_hop"))
		return WINDOW_HOP;
	if (weir_function_has_symbol(function, "weir_session"))
		return WINDOW_SESSION;
	return WINDOW_NONE;
}

Oid
weir_window_bound_function(Oid type)
{
	Oid arguments[] = {type, INT8OID, INT8OID, INT8OID};

	return weir_function_find("weir_internal", "window_bound", arguments, lengthof(arguments));
}

bool
weir_is_window_bound_function(Oid function)
{
	return weir_function_has_symbol(function, "weir_window_bound");
}

static int64
interval_length(const char *name, const Interval *interval)
{
	int64 length_us;

	Assert(interval != NULL);
	if (interval->month != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("window %s must not contain months or years", name),
				errdetail("They have no fixed length."),
				errhint("For calendar windows, group by date_trunc()."));
	if (pg_mul_s64_overflow(interval->day, USECS_PER_DAY, &length_us) ||
		pg_add_s64_overflow(length_us, interval->time, &length_us))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("window %s is out of range", name));
	return length_us;
}

static int64
read_length(const char *name, Oid time_type, Datum value, bool isnull)
{
	int64 length;

	if (isnull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("window %s must not be null", name));
	length = weir_time_is_integer(time_type) ? DatumGetInt64(value)
											 : interval_length(name, DatumGetIntervalP(value));
	if (length <= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("window %s must be greater than zero", name));
	return length;
}

static bool
is_infinite(int64 time, Oid type)
{
	return !weir_time_is_integer(type) && TIMESTAMP_NOT_FINITE(time);
}

static int64
read_origin(Oid time_type, Datum value, bool isnull)
{
	if (isnull || is_infinite(DatumGetInt64(value), time_type))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("window origin must not be null or infinite"));
	return DatumGetInt64(value);
}

WindowSpec
weir_window_spec(WindowKind kind, Oid time_type, const Datum *args, const bool *isnull)
{
	WindowSpec spec = {0};
	int origin = kind == WINDOW_HOP ? 2 : 1;

	spec.size = read_length(kind == WINDOW_SESSION ? "gap" : "size", time_type, args[0], isnull[0]);
	spec.slide =
		kind == WINDOW_HOP ? read_length("slide", time_type, args[1], isnull[1]) : spec.size;
	if (kind != WINDOW_SESSION)
		spec.origin = read_origin(time_type, args[origin], isnull[origin]);

	if ((spec.size - 1) / spec.slide >= WEIR_MAX_HOPS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("window size is too large for its slide"),
				errdetail("An event would be in " INT64_FORMAT " windows, and the limit is %d.",
						  (spec.size - 1) / spec.slide + 1, WEIR_MAX_HOPS),
				errhint("Use a longer slide, or a sliding window."));
	return spec;
}

static int64
modulo(int64 value, int64 divisor)
{
	int64 remainder = value % divisor;

	return remainder < 0 ? remainder + divisor : remainder;
}

/* How far time is past the last multiple of slide from origin.  Cannot overflow. */
static int64
phase_of(int64 time, int64 slide, int64 origin)
{
	return modulo(modulo(time, slide) - modulo(origin, slide), slide);
}

/* time - back + forward, for a back that is not negative. */
static Datum
move_time(int64 time, Oid type, int64 back, int64 forward)
{
	bool integer = weir_time_is_integer(type);
	int64 change;
	int64 moved;

	if (is_infinite(time, type))
		return Int64GetDatum(time);
	if (pg_sub_s64_overflow(forward, back, &change) || pg_add_s64_overflow(time, change, &moved) ||
		!(integer || IS_VALID_TIMESTAMP(moved)))
		ereport(ERROR,
				errcode(integer ? ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE
								: ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("window bound is out of range"));
	return Int64GetDatum(moved);
}

static WindowSeries *
start_series(FunctionCallInfo fcinfo, WindowKind kind)
{
	WindowSeries *series = palloc0(sizeof(WindowSeries));
	Datum args[MAX_SPEC_ARGS] = {0};
	bool isnull[MAX_SPEC_ARGS] = {0};
	Datum time = PG_GETARG_DATUM(0);

	for (int i = 0; i < Min(PG_NARGS() - 1, MAX_SPEC_ARGS); i++)
	{
		args[i] = PG_GETARG_DATUM(i + 1);
		isnull[i] = PG_ARGISNULL(i + 1);
	}
	series->type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, 0));
	series->spec = weir_window_spec(kind, series->type, args, isnull);
	if (PG_ARGISNULL(0))
		return series;

	if (series->type == DATEOID)
		time = DirectFunctionCall1(date_timestamp, time);
	series->time = DatumGetInt64(time);
	series->into_latest = phase_of(series->time, series->spec.slide, series->spec.origin);
	if (is_infinite(series->time, series->type))
		series->remaining = 1;
	else if (series->into_latest < series->spec.size)
		series->remaining = (series->spec.size - series->into_latest - 1) / series->spec.slide + 1;
	return series;
}

static Datum
next_window(FunctionCallInfo fcinfo, WindowKind kind)
{
	FuncCallContext *call;
	WindowSeries *series;
	Datum bounds[2];
	bool isnull[2] = {false, false};
	int64 back;

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;

		call = SRF_FIRSTCALL_INIT();
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		call->user_fctx = start_series(fcinfo, kind);
		if (get_call_result_type(fcinfo, NULL, &call->tuple_desc) != TYPEFUNC_COMPOSITE)
			elog(ERROR, "a window must be returned as a row");
		BlessTupleDesc(call->tuple_desc);
		MemoryContextSwitchTo(caller);
	}

	call = SRF_PERCALL_SETUP();
	series = call->user_fctx;
	if (series->remaining == 0)
		SRF_RETURN_DONE(call);

	series->remaining--;
	back = series->into_latest + series->remaining * series->spec.slide;
	bounds[0] = move_time(series->time, series->type, back, 0);
	bounds[1] = move_time(series->time, series->type, back, series->spec.size);
	SRF_RETURN_NEXT(call, HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, bounds, isnull)));
}

Datum
weir_tumble(PG_FUNCTION_ARGS)
{
	return next_window(fcinfo, WINDOW_TUMBLE);
}

Datum
weir_hop(PG_FUNCTION_ARGS)
{
	return next_window(fcinfo, WINDOW_HOP);
}

/* The planner replaces every call in a continuous view. */
Datum
weir_session(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("weir.session() works only in a continuous view that groups by its window"),
			errdetail("The session of an event depends on the other events of its group."),
			errhint("In an ordinary SELECT, find the gaps with lag() and number the sessions "
					"with a running count."));
	PG_RETURN_NULL();
}

Datum
weir_window_bound(PG_FUNCTION_ARGS)
{
	int64 time = PG_GETARG_INT64(0);
	Oid type = get_fn_expr_rettype(fcinfo->flinfo);
	int64 slide = read_length("slide", INT8OID, PG_GETARG_DATUM(1), false);

	/* The call has no expression if it was made through a bare FmgrInfo. */
	if (!OidIsValid(type))
		type = get_func_rettype(fcinfo->flinfo->fn_oid);
	return move_time(time, type, phase_of(time, slide, PG_GETARG_INT64(2)), PG_GETARG_INT64(3));
}
