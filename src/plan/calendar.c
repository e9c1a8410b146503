/*
 * calendar.c
 *		What the built-in functions that take a time apart do as that time goes on.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/calendar.h"
#include "plan/planner.h"

#define NO_UNIT (-1)

static const struct
{
	int unit;
	const char *period;
	bool rises;
	bool coarse;
} fields[] = {
	{DTK_EPOCH, NULL, true, false},		   {DTK_JULIAN, NULL, true, false},
	{DTK_MICROSEC, "minute", true, false}, {DTK_MILLISEC, "minute", true, false},
	{DTK_SECOND, "minute", true, false},   {DTK_MINUTE, "hour", true, true},
	{DTK_HOUR, "day", true, true},		   {DTK_DAY, "month", true, true},
	{DTK_DOW, "day", false, true},		   {DTK_ISODOW, "week", true, true},
	{DTK_DOY, "year", true, true},		   {DTK_WEEK, "isoyear", true, true},
	{DTK_MONTH, "year", true, true},	   {DTK_QUARTER, "year", true, true},
	{DTK_YEAR, NULL, true, true},		   {DTK_ISOYEAR, NULL, true, true},
	{DTK_DECADE, NULL, true, true},		   {DTK_CENTURY, NULL, true, true},
	{DTK_MILLENNIUM, NULL, true, true},
};

/* Formats whose text sorts as time does, if it ends after any of the fields. */
static const char *const sorted_formats[][7] = {
	{"yyyy", "mm", "dd", "hh24", "mi", "ss"},
	{"yyyy", "ddd", "hh24", "mi", "ss"},
	{"yyyy", "ww"},
	{"yyyy", "q"},
	{"iyyy", "iw", "id"},
};

/* A constant text in lower case, or NULL. */
static char *
lowered(const Node *node)
{
	const Const *constant = (const Const *) node;
	char *lower;

	if (!IsA(node, Const) || constant->constisnull || constant->consttype != TEXTOID)
		return NULL;
	lower = TextDatumGetCString(constant->constvalue);
	for (char *c = lower; *c != '\0'; c++)
		*c = (char) pg_ascii_tolower((unsigned char) *c);
	return lower;
}

/* Its place in fields[], or NO_UNIT. */
static int
find_unit(const Node *name)
{
	char *text = lowered(name);
	int unit;
	int type;

	if (text == NULL)
		return NO_UNIT;
	type = DecodeUnits(0, text, &unit);
	if (type == UNKNOWN_FIELD)
		type = DecodeSpecial(0, text, &unit);
	for (int i = 0; i < (int) lengthof(fields) && (type == UNITS || type == RESERV); i++)
		if (fields[i].unit == unit)
			return i;
	return NO_UNIT;
}

/* Something that changes when a time enters another of those units. */
static Expr *
period_of(const char *unit, Expr *time)
{
	Oid type = getBaseType(exprType((Node *) time));
	bool by_number = strcmp(unit, "isoyear") == 0;
	Const *name =
		makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1, CStringGetTextDatum(unit), false, false);
	Oid function;

	type = type == DATEOID ? TIMESTAMPOID : type == TIMEOID ? INTERVALOID : type;
	if (type == TIMESTAMPTZOID)
		function = by_number ? F_DATE_PART_TEXT_TIMESTAMPTZ : F_DATE_TRUNC_TEXT_TIMESTAMPTZ;
	else if (type == TIMESTAMPOID)
		function = by_number ? F_DATE_PART_TEXT_TIMESTAMP : F_DATE_TRUNC_TEXT_TIMESTAMP;
	else
		function = by_number ? F_DATE_PART_TEXT_INTERVAL : F_DATE_TRUNC_TEXT_INTERVAL;
	return (Expr *) makeFuncExpr(function, by_number ? FLOAT8OID : type,
								 list_make2(name, weir_plan_cast(time, type)), InvalidOid,
								 DEFAULT_COLLATION_OID, COERCE_EXPLICIT_CALL);
}

/* Passes over what a format prints as it is.  A digit among that is the same in every text. */
static const char *
skip_literals(const char *format)
{
	while (*format != '\0' && !isalpha((unsigned char) *format) && *format != '\\')
	{
		const char *close = *format == '"' ? strchr(format + 1, '"') : NULL;

		format = (close ? close : format) + 1;
	}
	return format;
}

/* The last of a format's fields, if they are the first so many of those given; or NULL. */
static const char *
last_field(const char *format, const char *const *wanted)
{
	const char *last = NULL;

	for (format = skip_literals(format); *format != '\0'; format = skip_literals(format))
	{
		if (*wanted == NULL || strncmp(format, *wanted, strlen(*wanted)) != 0)
			return NULL;
		last = *wanted++;
		format += strlen(last);
	}
	return last;
}

static bool
read_format(const char *format, Expr *time, CalendarField *field)
{
	bool has_minutes = strstr(format, "mi") != NULL;
	bool has_hours = strstr(format, "hh") || strstr(format, "am") || strstr(format, "pm") ||
					 strstr(format, ".m.") || strstr(format, "tz") || strstr(format, "of");

	for (Size i = 0; i < lengthof(sorted_formats); i++)
	{
		const char *last = last_field(format, sorted_formats[i]);

		if (last == NULL)
			continue;
		*field = (CalendarField){NULL, true, strcmp(last, "ss") != 0};
		return true;
	}
	if (strstr(format, "ss") || strstr(format, "ms") || strstr(format, "us") ||
		strstr(format, "ff"))
		return false;
	*field = (CalendarField){period_of(has_minutes ? "minute"
									   : has_hours ? "hour"
												   : "day",
									   time),
							 false, true};
	return true;
}

bool
weir_calendar_field(const Expr *expr, CalendarField *field)
{
	const FuncExpr *call = castNode(FuncExpr, unconstify(Expr *, expr));
	bool extracts = exprType(linitial(call->args)) == TEXTOID;
	Expr *time = list_nth(call->args, extracts ? 1 : 0);
	Oid type = getBaseType(exprType((Node *) time));
	bool is_timestamp = type == TIMESTAMPTZOID || type == TIMESTAMPOID;
	int unit = extracts ? find_unit(linitial(call->args)) : NO_UNIT;

	if (unit != NO_UNIT &&
		(is_timestamp || type == DATEOID || type == INTERVALOID || type == TIMEOID))
	{
		*field = (CalendarField){fields[unit].period ? period_of(fields[unit].period, time) : NULL,
								 fields[unit].rises, fields[unit].coarse};
		return true;
	}
	if (extracts || !is_timestamp)
		return false;
	if (call->funcresulttype == TEXTOID)
		return lowered(lsecond(call->args)) &&
			   read_format(lowered(lsecond(call->args)), time, field);
	*field = (CalendarField){period_of("day", time), true, false};
	return true;
}

bool
weir_calendar_is_coarse(const Expr *expr)
{
	const FuncExpr *call = castNode(FuncExpr, unconstify(Expr *, expr));
	const Const *first = linitial(call->args);
	const char *name = get_func_name(call->funcid);
	const Interval *stride;

	if (call->funcresulttype == DATEOID)
		return true;
	if (strcmp(name, "date_trunc") == 0)
		return find_unit((Node *) first) != NO_UNIT && fields[find_unit((Node *) first)].coarse;
	if (strcmp(name, "date_bin") != 0 || !IsA(first, Const) || first->constisnull)
		return false;
	stride = DatumGetIntervalP(first->constvalue);
	return stride->day > 0 || stride->time >= USECS_PER_MINUTE;
}
