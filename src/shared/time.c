/*
 * time.c
 *		Event time and durations, to and from SQL values.
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "shared/time.h"

bool
weir_time_is_type(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID ||
		   weir_time_is_integer(type);
}

bool
weir_time_has_scale(Oid type)
{
	return weir_time_is_type(type) || type == NUMERICOID || type == FLOAT8OID ||
		   type == FLOAT4OID || type == TEXTOID;
}

/* The bits of a double that is not negative rise with it. */
static int64
time_of_number(double number)
{
	double size = fabs(number);
	int64 bits;

	if (!isfinite(number))
		return number < 0 ? WEIR_TIME_MIN : WEIR_TIME_MAX;
	memcpy(&bits, &size, sizeof(bits));
	return number < 0 ? -bits : bits;
}

static double
number_of_time(int64 time)
{
	int64 bits = time == WEIR_TIME_MIN ? WEIR_TIME_MAX : Max(time, -time);
	double size;

	memcpy(&size, &bits, sizeof(size));
	return (time < 0 ? -1 : 1) * (isfinite(size) ? size : INFINITY);
}

/* Its digits, as one number.  Those of a longer text than any format gives are cut off. */
static int64
time_of_text(Datum value)
{
	const text *key = DatumGetTextPP(value);
	const char *bytes = VARDATA_ANY(key);
	int64 time = 0;

	for (Size i = 0; i < VARSIZE_ANY_EXHDR(key) && time < WEIR_TIME_MAX / 100; i++)
		if (bytes[i] >= '0' && bytes[i] <= '9')
			time = time * 10 + (bytes[i] - '0');
	return time;
}

static Datum
numeric_of_time(int64 time)
{
	char digits[DOUBLE_SHORTEST_DECIMAL_LEN];

	double_to_shortest_decimal_buf(number_of_time(time), digits);
	return DirectFunctionCall3(numeric_in, CStringGetDatum(digits), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

/* Dates reach further than timestamps; all those beyond are the last finite time. */
static int64
time_of_date(DateADT date)
{
	int64 time;

	if (DATE_NOT_FINITE(date))
		return DATE_IS_NOBEGIN(date) ? WEIR_TIME_MIN : WEIR_TIME_MAX;
	return pg_mul_s64_overflow(date, USECS_PER_DAY, &time) ? WEIR_TIME_MAX - 1 : time;
}

int64
weir_time_from_datum(Datum value, Oid type)
{
	switch (type)
	{
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
			return DatumGetInt32(value);
		case DATEOID:
			return time_of_date(DatumGetDateADT(value));
		case FLOAT4OID:
			return time_of_number(DatumGetFloat4(value));
		case FLOAT8OID:
			return time_of_number(DatumGetFloat8(value));
		case NUMERICOID:
			return time_of_number(
				DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value)));
		case TEXTOID:
			return time_of_text(value);
		default:
			Assert(weir_time_is_type(type));
			return DatumGetInt64(value);
	}
}

static int64
clamp(int64 time, int64 least, int64 greatest)
{
	return Min(Max(time, least), greatest);
}

Datum
weir_time_to_datum(int64 time, Oid type)
{
	bool infinite = time == WEIR_TIME_MIN || time == WEIR_TIME_MAX;

	switch (type)
	{
		case INT2OID:
			return Int16GetDatum(clamp(time, PG_INT16_MIN, PG_INT16_MAX));
		case INT4OID:
			return Int32GetDatum(clamp(time, PG_INT32_MIN, PG_INT32_MAX));
		case INT8OID:
			return Int64GetDatum(time);
		case FLOAT4OID:
			return Float4GetDatum((float4) number_of_time(time));
		case FLOAT8OID:
			return Float8GetDatum(number_of_time(time));
		case NUMERICOID:
			return numeric_of_time(time);
		case DATEOID:
			if (infinite)
				return DateADTGetDatum(time < 0 ? DATEVAL_NOBEGIN : DATEVAL_NOEND);
			time = Max(time, MIN_TIMESTAMP);
			return DateADTGetDatum(time / USECS_PER_DAY - (time % USECS_PER_DAY < 0));
		default:
			Assert(weir_time_is_type(type));
			return Int64GetDatum(infinite ? time : clamp(time, MIN_TIMESTAMP, END_TIMESTAMP - 1));
	}
}

char *
weir_time_to_text(int64 time, Oid type)
{
	Oid output;
	bool is_varlena;

	/* A watermark need not be a whole day, nor fit the column's integer type. */
	type = type == DATEOID ? TIMESTAMPOID : weir_time_is_integer(type) ? INT8OID : type;
	getTypeOutputInfo(type, &output, &is_varlena);
	return OidOutputFunctionCall(output, weir_time_to_datum(time, type));
}

static bool
parse_integer(const char *value, int64 *duration)
{
	char *end;

	errno = 0;
	*duration = strtoi64(value, &end, 10);
	return errno == 0 && end != value && end[strspn(end, " \t\r\n")] == '\0';
}

static void
name_option(void *option)
{
	errcontext("value of option \"%s\"", (const char *) option);
}

/* False if the interval is too long.  Text that is no interval raises the type's own error. */
static bool
parse_interval(const char *option, const char *value, int64 *duration)
{
	ErrorContextCallback context = {error_context_stack, name_option, unconstify(char *, option)};
	Interval *interval;

	error_context_stack = &context;
	interval = DatumGetIntervalP(DirectFunctionCall3(
		interval_in, CStringGetDatum(value), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	error_context_stack = context.previous;
	return !pg_mul_s64_overflow((int64) interval->month * DAYS_PER_MONTH + interval->day,
								USECS_PER_DAY, duration) &&
		   !pg_add_s64_overflow(*duration, interval->time, duration);
}

int64
weir_duration_parse(const char *option, const char *value, Oid type)
{
	bool integer = weir_time_is_integer(type);
	int64 duration;
	bool valid =
		integer ? parse_integer(value, &duration) : parse_interval(option, value, &duration);

	if (!valid || duration < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", option, value),
				valid	  ? errdetail("A duration cannot be negative.")
				: integer ? errdetail("Where time is an integer, durations are integers too.")
						  : errdetail("The interval is too long."));
	return duration;
}
