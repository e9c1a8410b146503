/*
 * logical.c
 *		Spells the logical types of Avro, Kafka Connect and Debezium as JSON that SQL's types read.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/numeric.h"
#include "utils/uuid.h"

#include "source/kafka/logical.h"
#include "json/reader.h"

#define UNIX_EPOCH_US ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

/* Debezium's timestamps for infinity, in any unit, are these or the ends of the range. */
#define DEBEZIUM_INFINITY INT64CONST(9223372036825200000)
#define DEBEZIUM_MINUS_INFINITY INT64CONST(-9223372036832400000)

/* The work is quadratic.  This is enough for 9,000 digits. */
#define MOST_DECIMAL_BYTES 4096

#define DURATION_BYTES 12

typedef struct TimeType
{
	const char *name;
	Oid type;
	int64 unit_us; /* 0 for nanoseconds */
} TimeType;

static const TimeType time_types[] = {
	{"timestamp-millis", TIMESTAMPTZOID, 1000},
	{"timestamp-micros", TIMESTAMPTZOID, 1},
	{"timestamp-nanos", TIMESTAMPTZOID, 0},
	{"local-timestamp-millis", TIMESTAMPOID, 1000},
	{"local-timestamp-micros", TIMESTAMPOID, 1},
	{"local-timestamp-nanos", TIMESTAMPOID, 0},
	{LOGICAL_DATE, DATEOID, USECS_PER_DAY},
	{"time-millis", TIMEOID, 1000},
	{"time-micros", TIMEOID, 1},
	{"org.apache.kafka.connect.data.Timestamp", TIMESTAMPTZOID, 1000},
	{"org.apache.kafka.connect.data.Date", DATEOID, USECS_PER_DAY},
	{"org.apache.kafka.connect.data.Time", TIMEOID, 1000},
	{"io.debezium.time.Timestamp", TIMESTAMPOID, 1000},
	{"io.debezium.time.MicroTimestamp", TIMESTAMPOID, 1},
	{"io.debezium.time.NanoTimestamp", TIMESTAMPOID, 0},
	{"io.debezium.time.Date", DATEOID, USECS_PER_DAY},
	{"io.debezium.time.Time", TIMEOID, 1000},
	{"io.debezium.time.MicroTime", TIMEOID, 1},
	{"io.debezium.time.NanoTime", TIMEOID, 0},
	{"io.debezium.time.MicroDuration", INTERVALOID, 1}};

static bool
is_named(const char *name, const char *wanted)
{
	return name != NULL && strcmp(name, wanted) == 0;
}

static void
refuse_time(const TimeType *type, int64 value)
{
	ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			errmsg("%lld is out of range for %s", (long long) value, type->name));
}

static char *
spell_time(const TimeType *type, int64 value)
{
	const int utc = 0;
	int64 us = value / 1000;

	if (type->type == TIMESTAMPOID &&
		(value >= DEBEZIUM_INFINITY || value <= DEBEZIUM_MINUS_INFINITY))
		return value > 0 ? "infinity" : "-infinity";
	if (type->unit_us != 0 && pg_mul_s64_overflow(value, type->unit_us, &us))
		refuse_time(type, value);
	if (type->type == INTERVALOID)
		return psprintf("%lld microseconds", (long long) us);
	if (type->type == TIMEOID)
	{
		if (us < 0 || us > USECS_PER_DAY)
			refuse_time(type, value);
		return JsonEncodeDateTime(NULL, TimeADTGetDatum(us), TIMEOID, NULL);
	}
	if (pg_add_s64_overflow(us, UNIX_EPOCH_US, &us) || !IS_VALID_TIMESTAMP(us))
		refuse_time(type, value);
	if (type->type == DATEOID)
		return JsonEncodeDateTime(NULL, DateADTGetDatum(us / USECS_PER_DAY), DATEOID, NULL);
	return JsonEncodeDateTime(NULL, TimestampGetDatum(us), type->type, &utc);
}

void
weir_logical_integer(StringInfo out, const char *name, int64 value)
{
	for (int i = 0; name != NULL && i < lengthof(time_types); i++)
	{
		if (!is_named(name, time_types[i].name))
			continue;
		escape_json(out, spell_time(&time_types[i], value));
		return;
	}
	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len += pg_lltoa(value, out->data + out->len);
}

/* The bytes are an integer in two's complement, the most significant first. */
static void
append_decimal(StringInfo out, int scale, Slice bytes)
{
	Datum base = NumericGetDatum(int64_to_numeric(256));
	Datum digits;

	if (bytes.len == 0 || bytes.len > MOST_DECIMAL_BYTES)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("a decimal must have 1 to %d bytes", MOST_DECIMAL_BYTES));
	digits = NumericGetDatum(int64_to_numeric((int8) bytes.data[0]));
	for (int i = 1; i < bytes.len; i++)
		digits = DirectFunctionCall2(numeric_add, DirectFunctionCall2(numeric_mul, digits, base),
									 NumericGetDatum(int64_to_numeric((uint8) bytes.data[i])));
	appendStringInfoString(out, DatumGetCString(DirectFunctionCall1(numeric_out, digits)));
	if (scale != 0)
		appendStringInfo(out, "e%lld", -(long long) scale);
}

static uint32
little_endian(const char *bytes)
{
	const uint8 *b = (const uint8 *) bytes;

	return b[0] | b[1] << 8 | b[2] << 16 | (uint32) b[3] << 24;
}

void
weir_logical_bytes(StringInfo out, const char *name, int scale, Slice bytes)
{
	if (is_named(name, LOGICAL_DECIMAL) || is_named(name, "org.apache.kafka.connect.data.Decimal"))
		append_decimal(out, scale, bytes);
	else if (is_named(name, "duration") && bytes.len == DURATION_BYTES)
		appendStringInfo(out, "\"%u months %u days %u milliseconds\"", little_endian(bytes.data),
						 little_endian(bytes.data + 4), little_endian(bytes.data + 8));
	else
	{
		appendStringInfoString(out,
							   is_named(name, "uuid") && bytes.len == UUID_LEN ? "\"" : "\"\\\\x");
		enlargeStringInfo(out, bytes.len);
		enlargeStringInfo(out, 2 * bytes.len);
		out->len += (int) hex_encode(bytes.data, bytes.len, out->data + out->len);
		appendStringInfoChar(out, '"');
	}
}

void
weir_logical_string(StringInfo out, const char *name, Slice text)
{
	char *string = pnstrdup(text.data, text.len);

	if (is_named(name, LOGICAL_JSON) && strcmp(string, DEBEZIUM_UNAVAILABLE) != 0)
		JsonbToCString(out, &weir_json_parse(text)->root, 0);
	else
		escape_json(out, string);
	pfree(string);
}
