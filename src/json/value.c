/*
 * value.c
 *		Turns a JSON value into one of a column's type.
 *
 * A string goes through the type's input function, so it is accepted when the
 * same literal would be.  JSON's null is SQL's NULL in every type.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "common/int.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "batch/spelling.h"
#include "compat.h"
#include "json/record.h"
#include "json/value.h"

#define UNIX_EPOCH_US ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

/* 20240304 is a date.  With one more digit PostgreSQL would read a year of five. */
#define LEAST_EPOCH_DIGITS 9

/* As many as an int64 always holds. */
#define MOST_INTEGER_DIGITS 18

struct JsonTarget
{
	Oid type;
	Oid base; /* differs for a domain, and the rest describes it */
	int32 typmod;
	FmgrInfo input;
	Oid input_param;
	void *domain_cache;

	int64 epoch_unit_ns;  /* of a time that is given as a number; or 0 */
	const char *encoding; /* of bytes, as decode() names it; or NULL */
	JsonTarget *element;  /* of an array */
	JsonRecord *record;	  /* of a composite */
};

static int64
epoch_unit_ns(const char *unit)
{
	return pg_strcasecmp(unit, "d") == 0	? USECS_PER_DAY * 1000
		   : pg_strcasecmp(unit, "s") == 0	? USECS_PER_SEC * 1000
		   : pg_strcasecmp(unit, "ms") == 0 ? 1000000
		   : pg_strcasecmp(unit, "us") == 0 ? 1000
											: 1;
}

JsonTarget *
weir_json_target(Oid type, int32 typmod, List *options)
{
	JsonTarget *target = palloc0(sizeof(JsonTarget));
	Oid input;
	Oid element;
	ListCell *cell;

	check_stack_depth();
	target->type = type;
	target->typmod = typmod;
	target->base = getBaseTypeAndTypmod(type, &target->typmod);
	getTypeInputInfo(target->base, &input, &target->input_param);
	fmgr_info(input, &target->input);
	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if (pg_strcasecmp(option->defname, "epoch") == 0)
			target->epoch_unit_ns = epoch_unit_ns(defGetString(option));
		else if (pg_strcasecmp(option->defname, "encoding") == 0)
			target->encoding = defGetString(option);
	}

	element = get_element_type(target->base);
	if (OidIsValid(element) && get_array_type(element) == target->base)
		target->element = weir_json_target(element, target->typmod, NIL);
	else if (get_typtype(target->base) == TYPTYPE_COMPOSITE)
		target->record =
			weir_json_record_create(InvalidOid, lookup_rowtype_tupdesc_copy(target->base, -1));
	return target;
}

bool
weir_json_target_is_array(const JsonTarget *target)
{
	return target->element != NULL;
}

static bool
is_array(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

static bool
is_object(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

static bool
takes_json(const JsonTarget *target)
{
	return target->base == JSONBOID || target->base == JSONOID;
}

static Datum
from_text(JsonTarget *target, char *text)
{
	const char *end = text + strlen(text);
	Datum value;

	if (weir_spelling_scan(target->base, target->typmod, text, end, &value) == end)
		return value;
	return InputFunctionCall(&target->input, text, target->input_param, target->typmod);
}

static char *
json_text(JsonbValue *value)
{
	Jsonb *json = JsonbValueToJsonb(value);

	return JsonbToCString(NULL, &json->root, (int) VARSIZE(json));
}

static void
refuse_epoch(const JsonTarget *target)
{
	ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			target->base == INTERVALOID ? errmsg("interval out of range")
										: errmsg("timestamp out of range"),
			errhint("Check the unit in the column's epoch option."));
}

/* Types without a time zone get the time in UTC. */
static Datum
from_microseconds(const JsonTarget *target, int64 us)
{
	Timestamp time;

	if (target->base == INTERVALOID)
	{
		Interval length = {.time = us};
		Datum interval = IntervalPGetDatum(&length);

		if (target->epoch_unit_ns == USECS_PER_DAY * 1000)
			interval = DirectFunctionCall1(interval_justify_hours, interval);
		return DirectFunctionCall2(interval_scale, interval, Int32GetDatum(target->typmod));
	}
	if (pg_add_s64_overflow(us, UNIX_EPOCH_US, &time) || !IS_VALID_TIMESTAMP(time))
		refuse_epoch(target);
	if (target->base == DATEOID)
		return DirectFunctionCall1(timestamp_date, TimestampGetDatum(time));
	return DirectFunctionCall2(timestamp_scale, TimestampGetDatum(time),
							   Int32GetDatum(target->typmod));
}

static Datum
from_epoch(const JsonTarget *target, Datum number)
{
	Numeric unit_us = int64_div_fast_to_numeric(target->epoch_unit_ns, 3);
	Datum scaled = DirectFunctionCall2(numeric_mul, number, NumericGetDatum(unit_us));
	double rough = DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, scaled));

	if (!(rough > (double) PG_INT64_MIN && rough < (double) PG_INT64_MAX))
		refuse_epoch(target);
	return from_microseconds(target, DatumGetInt64(DirectFunctionCall1(numeric_int8, scaled)));
}

static void
require_epoch(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
			errmsg("a number is not a time unless the column has an epoch option"),
			errhint("Give the column OPTIONS (epoch 's'), or 'ms', 'us', 'ns' or 'd'."));
}

static bool
spells_number(const char *text)
{
	char *end;

	(void) strtod(text, &end);
	return end > text && end[strspn(end, " ")] == '\0' && strpbrk(text, "0123456789") != NULL;
}

/* For text that may be a number of epoch units, which date_in() would take for a far year. */
static Datum
from_digits_or_text(JsonTarget *target, char *text)
{
	if ((target->base == TIMESTAMPTZOID || target->base == TIMESTAMPOID ||
		 target->base == DATEOID) &&
		strspn(text + strspn(text, " +-"), "0123456789") >= LEAST_EPOCH_DIGITS &&
		spells_number(text))
		require_epoch();
	return from_text(target, text);
}

static Datum
from_number(JsonTarget *target, Numeric value)
{
	Datum number = NumericGetDatum(value);

	if (target->epoch_unit_ns != 0)
		return from_epoch(target, number);
	if (target->base == TIMESTAMPOID || target->base == TIMESTAMPTZOID)
		require_epoch();
	switch (target->base)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			/* 3.0 is an integer; 3.5 must be refused, where a cast would round it. */
			if (DatumGetInt32(DirectFunctionCall1(numeric_scale, number)) != 0)
				return from_text(target, numeric_normalize(value));
			return DirectFunctionCall1(target->base == INT2OID	 ? numeric_int2
									   : target->base == INT4OID ? numeric_int4
																 : numeric_int8,
									   number);
		case NUMERICOID:
			return DirectFunctionCall2(numeric, number, Int32GetDatum(target->typmod));
		default:
			return from_digits_or_text(target,
									   DatumGetCString(DirectFunctionCall1(numeric_out, number)));
	}
}

/* Spares the commonest numbers of JSON text the way through numeric.  False for all others. */
static bool
from_short_integer(const JsonTarget *target, Slice text, Datum *result)
{
	bool negative = text.data[0] == '-';
	int64 integer = 0;

	if (text.len - negative > MOST_INTEGER_DIGITS)
		return false;
	for (int i = negative; i < text.len; i++)
	{
		if (!isdigit((unsigned char) text.data[i]))
			return false;
		integer = integer * 10 + (text.data[i] - '0');
	}
	integer = negative ? -integer : integer;

	if (target->base == INT8OID)
		*result = Int64GetDatum(integer);
	else if (target->base == INT4OID || target->base == INT2OID)
		*result =
			DirectFunctionCall1(target->base == INT4OID ? int84 : int82, Int64GetDatum(integer));
	else if (target->epoch_unit_ns >= 1000 &&
			 !pg_mul_s64_overflow(integer, target->epoch_unit_ns / 1000, &integer))
		*result = from_microseconds(target, integer);
	else
		return false;
	return true;
}

static Datum
from_string(JsonTarget *target, const JsonbValue *value)
{
	char *text;

	if (target->base == TEXTOID)
		return PointerGetDatum(
			cstring_to_text_with_len(value->val.string.val, value->val.string.len));
	text = pnstrdup(value->val.string.val, value->val.string.len);
	if (target->encoding != NULL)
		return DirectFunctionCall2(binary_decode, CStringGetTextDatum(text),
								   CStringGetTextDatum(target->encoding));
	if (target->epoch_unit_ns != 0 && spells_number(text))
		return from_epoch(target,
						  DirectFunctionCall3(numeric_in, CStringGetDatum(text),
											  ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	return from_digits_or_text(target, text);
}

/* An array within the array is a further dimension, unless the element type can hold one. */
static Datum
from_array(JsonTarget *target, JsonbContainer *array)
{
	JsonTarget *element = target->element;
	int count = (int) JsonContainerSize(array);
	bool nested = count > 0 && is_array(getIthJsonbValueFromContainer(array, 0)) &&
				  !takes_json(element) && !element->element;
	Oid item_type = nested ? target->base : element->type;
	ArrayBuildStateAny *state = initArrayResultAny(item_type, CurrentMemoryContext, false);

	check_stack_depth();
	for (int i = 0; i < count; i++)
	{
		JsonbValue *item = getIthJsonbValueFromContainer(array, i);
		bool isnull = false;
		Datum value;

		CHECK_FOR_INTERRUPTS();
		if (is_array(item) != nested && !takes_json(element) && !element->element)
			ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
					errmsg("JSON array mixes arrays with other values"));
		value = nested ? from_array(target, item->val.binary.data)
					   : weir_json_convert(element, &(JsonValue){.parsed = *item}, &isnull);
		accumArrayResultAny(state, value, isnull, item_type, CurrentMemoryContext);
	}
	return makeArrayResultAny(state, CurrentMemoryContext, false);
}

static Datum
convert_to_base(JsonTarget *target, JsonbValue *value)
{
	if (target->base == JSONBOID)
		return JsonbPGetDatum(JsonbValueToJsonb(value));
	if (target->base == JSONOID)
		return CStringGetTextDatum(json_text(value));
	if (value->type == jbvString)
		return from_string(target, value);
	if (target->encoding != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("expected a string in %s, not a JSON %s", target->encoding,
					   JsonbTypeName(value)));
	if (value->type == jbvNumeric)
		return from_number(target, value->val.numeric);
	if (value->type == jbvBool)
		return from_text(target, pstrdup(value->val.boolean ? "true" : "false"));
	if (target->element && is_array(value))
		return from_array(target, value->val.binary.data);
	if (target->record && is_object(value))
	{
		JsonObject object = weir_json_members(value);

		return weir_json_record_compose(target->record, &object);
	}
	if (target->element)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("expected a JSON array, not an object"));
	return from_text(target, json_text(value));
}

Datum
weir_json_convert(JsonTarget *target, JsonValue *value, bool *isnull)
{
	bool is_digits = value->parsed.type == jbvNumeric && value->unparsed.data != NULL;
	Datum result = (Datum) 0;

	*isnull = value->parsed.type == jbvNull;
	if (!*isnull && !(is_digits && from_short_integer(target, value->unparsed, &result)))
		result = convert_to_base(target, weir_json_parsed(value));
	if (target->type != target->base)
		domain_check(result, *isnull, target->type, &target->domain_cache, target->input.fn_mcxt);
	return result;
}
