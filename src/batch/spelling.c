/*
 * spelling.c
 *		The commonest spellings of numbers and times, read without a general parser.
 *
 * Each spelling here means the same under every DateStyle and locale.  Anything
 * else, valid or not, is left to the type's input function.  No scanner passes a
 * byte other than a letter, a digit or one of " +-.:".
 */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "utils/date.h"
#include "utils/datetime.h"

#include "batch/spelling.h"

/* So many digits are exact in a float8. */
#define FLOAT_DIGITS 15

#define DATE_LEN 10		 /* 2024-01-31 */
#define TIMESTAMP_LEN 19 /* 2024-01-31 23:59:59 */

static const int64 powers_of_ten[FLOAT_DIGITS + 1] = {1,
													  10,
													  100,
													  1000,
													  10000,
													  100000,
													  1000000,
													  10000000,
													  100000000,
													  1000000000,
													  10000000000,
													  100000000000,
													  1000000000000,
													  10000000000000,
													  100000000000000,
													  1000000000000000};

static inline bool
is_digit(char byte)
{
	return (uint8) (byte - '0') <= 9;
}

/* Two digits, or a number that is out of every range, even when added to another. */
static inline int
two_digits(const char *at)
{
	return is_digit(at[0]) && is_digit(at[1]) ? (at[0] - '0') * 10 + (at[1] - '0') : 100000;
}

/* The quotient of two exact numbers is rounded once, and so is what strtod() gives. */
static const char *
scan_float(const char *at, const char *end, Datum *value)
{
	bool negative = *at == '-';
	const char *digits = at + negative;
	uint64 number;
	const char *point = weir_spelling_digits(digits, end, &number);
	int decimals = 0;
	float8 result;

	at = point;
	if (*point == '.')
	{
		at = weir_spelling_append_digits(point + 1, &number);
		decimals = at - (point + 1);
	}
	if (FLT_EVAL_METHOD != 0 || point == digits || point - digits + decimals > FLOAT_DIGITS)
		return NULL;
	result = (float8) number / powers_of_ten[decimals];
	*value = Float8GetDatum(negative ? -result : result);
	return at;
}

/* Events come in runs of one day, so the last date is remembered. */
static char last_text[DATE_LEN] = {'2', '0', '0', '0', '-', '0', '1', '-', '0', '1'};
static DateADT last_date = 0;

static pg_noinline bool
remember_date(const char *at)
{
	int year = two_digits(at) * 100 + two_digits(at + 2);
	int month = two_digits(at + 5);
	int day = two_digits(at + 8);

	if (at[4] != '-' || at[7] != '-' || year < 1 || year > 9999 || month < 1 ||
		month > MONTHS_PER_YEAR || day < 1 || day > day_tab[isleap(year)][month - 1])
		return false;
	memcpy(last_text, at, DATE_LEN);
	last_date = date2j(year, month, day) - POSTGRES_EPOCH_JDATE;
	return true;
}

static inline bool
read_date(const char *at, DateADT *date)
{
	if (memcmp(at, last_text, DATE_LEN) != 0 && !remember_date(at))
		return false;
	*date = last_date;
	return true;
}

/* Reads +HH, +HHMM or +HH:MM as seconds east of Greenwich. */
static inline const char *
scan_offset(const char *at, int *east_s)
{
	int sign = *at == '-' ? -1 : 1;
	int hours = two_digits(at + 1);
	int minutes = 0;

	if (hours > MAX_TZDISP_HOUR)
		return NULL;
	at += 3;
	if (*at == ':' || is_digit(*at))
	{
		at += *at == ':';
		if ((minutes = two_digits(at)) >= MINS_PER_HOUR)
			return NULL;
		at += 2;
	}
	*east_s = sign * (hours * SECS_PER_HOUR + minutes * SECS_PER_MINUTE);
	return at;
}

static pg_noinline int
session_offset(DateADT date, int hour, int minute, int second)
{
	struct pg_tm local = {.tm_hour = hour, .tm_min = minute, .tm_sec = second};

	j2date(date + POSTGRES_EPOCH_JDATE, &local.tm_year, &local.tm_mon, &local.tm_mday);
	return -DetermineTimeZoneOffset(&local, session_timezone);
}

static const char *
scan_timestamp(const char *at, const char *end, bool zoned, Datum *value)
{
	int hour = two_digits(at + 11);
	int minute = two_digits(at + 14);
	int second = two_digits(at + 17);
	uint64 fraction_us = 0;
	int east_s = 0;
	DateADT date;

	if ((at[10] != ' ' && at[10] != 'T') || at[13] != ':' || at[16] != ':' ||
		hour >= HOURS_PER_DAY || minute >= MINS_PER_HOUR || second >= SECS_PER_MINUTE ||
		!read_date(at, &date))
		return NULL;
	at += TIMESTAMP_LEN;
	if (*at == '.')
	{
		const char *digits = at + 1;

		at = weir_spelling_digits(digits, end, &fraction_us);
		if (at == digits || at - digits > MAX_TIMESTAMP_PRECISION)
			return NULL;
		fraction_us *= powers_of_ten[MAX_TIMESTAMP_PRECISION - (at - digits)];
	}
	if (*at == '+' || *at == '-')
		at = scan_offset(at, &east_s);
	else if (*at == 'Z')
		at++;
	else if (zoned)
		east_s = session_offset(date, hour, minute, second);

	/* A timestamp without time zone ignores an offset. */
	second += (hour * MINS_PER_HOUR + minute) * SECS_PER_MINUTE - (zoned ? east_s : 0);
	*value = Int64GetDatum(date * USECS_PER_DAY + second * USECS_PER_SEC + (int64) fraction_us);
	return at;
}

const char *
weir_spelling_scan(Oid type, int32 typmod, const char *at, const char *end, Datum *value)
{
	DateADT date;

	switch (type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return weir_spelling_integer(at, end, weir_spelling_greatest(type), value);
		case FLOAT8OID:
			return scan_float(at, end, value);
		case BOOLOID:
			*value = BoolGetDatum(*at == 't');
			return *at == 't' || *at == 'f' ? at + 1 : NULL;
		case DATEOID:
			if (end - at < DATE_LEN || !read_date(at, &date))
				return NULL;
			*value = DateADTGetDatum(date);
			return at + DATE_LEN;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			if (end - at < TIMESTAMP_LEN || !weir_typmod_keeps_microseconds(typmod))
				return NULL;
			return scan_timestamp(at, end, type == TIMESTAMPTZOID, value);
		default:
			return NULL;
	}
}
