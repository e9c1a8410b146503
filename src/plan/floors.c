/*
 * floors.c
 *		Works out the floors of computed columns.
 *
 * A function that never decreases turns the floor of its argument into the floor of its
 * result.  For a stream whose time is ts, in UTC, with the watermark at 10:07:
 *
 *		ts                                     10:07   FLOOR_CLOCK
 *		ts + '5 min'                           10:12   FLOOR_SHIFT
 *		date_bin('5 min', ts, '2000-01-01')    10:05   FLOOR_BIN
 *		date_trunc('hour', ts)                 10:00   FLOOR_APPLY
 *		extract(hour FROM ts)                  none, as it starts again at midnight
 *
 * So in GROUP BY date_trunc('hour', ts) the group of 09:00 is over, and that of 10:00
 * stays open until the watermark reaches 11:00.  Expressions that this file does not
 * know are offered to buckets.c.
 *
 * The two possible mistakes are not equally bad.  A floor that is too low, or missing,
 * only keeps state for longer.  One that is too high closes a window that punctual rows
 * are still coming for.  Floors also decide which operators a plan has, so a new
 * derivation must ask weir_plan_rule_applies(), or old views would not find their
 * state.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "plan/planner.h"

struct Derivation
{
	Planner *planner; /* NULL when called from weir_plan_limit() */
	const ColumnTraits *input;
	List *derived; /* Deriveds: a cache, since buckets.c asks about the same parts many times */
};

typedef struct Derived
{
	const Expr *expr;
	ColumnTraits traits;
} Derived;

/* A call with one argument that has a floor, and others that never vary. */
typedef struct FlooredCall
{
	Oid function;
	Oid result_type;
	Oid collation;
	List *args;
	int varying;
	ColumnTraits traits; /* of that argument */
} FlooredCall;

static const ColumnTraits no_traits = {0};

static const Floor *
apply(const FlooredCall *call, const Floor *input)
{
	Floor *floor = weir_floor_make(FLOOR_APPLY, input);
	CaseTestExpr *placeholder = makeNode(CaseTestExpr);
	List *args = list_copy(call->args);

	floor->input_type = getBaseType(exprType(list_nth(args, call->varying)));
	placeholder->typeId = floor->input_type;
	placeholder->typeMod = -1;
	lfirst(list_nth_cell(args, call->varying)) = placeholder;
	floor->expr = (Expr *) makeFuncExpr(call->function, call->result_type, args, InvalidOid,
										call->collation, COERCE_EXPLICIT_CALL);
	floor->zone = session_timezone;
	return floor;
}

static const Floor *
apply_rising(const FlooredCall *call)
{
	const Floor *input = call->traits.floor;

	return weir_floor_with_values(apply(call, input), apply(call, weir_floor_values(input)));
}

/*
 * The floor of a function f whose result can step back, by at most step.  It is the
 * lesser of f(input) and f(input + step) - step, which sees a step back coming.
 *
 * Take "ts AT TIME ZONE 'Europe/Oslo'" on the night when clocks go back from 03:00 to
 * 02:00, which they do at 01:00 UTC.  At the watermark 00:40 UTC, f gives 02:40,
 * although rows of 02:00 are still to come.  Two hours later f gives 03:40, so the
 * floor is 01:40.  On other days both terms are equal, and nothing is delayed.
 *
 * Months do the same: 30 January 23:00 plus a month is later than 31 January 01:00 plus
 * a month, since both fall on the last of February.
 *
 * greatest_lead() in held_floors.c and look_ahead() in operator/floor.c recognize this shape.
 */
static const Floor *
apply_looking_ahead(const FlooredCall *call, const Floor *input, int64 step)
{
	return weir_floor_bare_least(
		apply(call, input),
		weir_floor_bare_shift(apply(call, weir_floor_bare_shift(input, step)), -step));
}

static const Floor *
bucket(const Floor *input, Expr *expr, Oid input_type)
{
	Floor *floor = weir_floor_make(FLOOR_BUCKET, input);

	floor->expr = expr;
	floor->input_type = input_type;
	floor->zone = session_timezone;
	return floor;
}

const Floor *
weir_floor_bucket(const Floor *floor, Expr *expr, Oid input_type)
{
	return weir_floor_with_values(bucket(floor, expr, input_type),
								  bucket(weir_floor_values(floor), expr, input_type));
}

/*
 * The traits of a call whose result can step back, by at most step.  Its floor is not
 * the function itself, so the column gets a base of its own, and is only known to rise
 * with that of its argument.
 */
static ColumnTraits
apply_wavering(const Derivation *derivation, const FlooredCall *call, int64 step)
{
	const Floor *input = call->traits.floor;
	const Floor *floor;

	if (derivation->planner == NULL)
		return (ColumnTraits){.floor = apply_rising(call)};
	floor = weir_floor_with_values(apply_looking_ahead(call, input, step),
								   apply_looking_ahead(call, weir_floor_values(input), step));
	return (ColumnTraits){.floor = floor,
						  .base = ++derivation->planner->bases,
						  .lower_base = call->traits.lower_base > 0 ? call->traits.lower_base
																	: call->traits.base};
}

static ColumnTraits
with_floor(const FlooredCall *call, const Floor *floor)
{
	return (ColumnTraits){
		.floor = floor, .base = call->traits.base, .lower_base = call->traits.lower_base};
}

static Datum
fixed_argument(const FlooredCall *call, int index)
{
	return list_nth_node(Const, call->args, index)->constvalue;
}

static int64
fixed_time(const FlooredCall *call, int index)
{
	const Const *arg = list_nth(call->args, index);

	return weir_time_from_datum(arg->constvalue, getBaseType(arg->consttype));
}

/* Whether an interval is a fixed number of microseconds, counting a day as 24 hours. */
static bool
interval_length(const Interval *interval, int64 *length)
{
	return interval->month == 0 && !pg_mul_s64_overflow(interval->day, USECS_PER_DAY, length) &&
		   !pg_add_s64_overflow(*length, interval->time, length) && *length != WEIR_TIME_MIN;
}

/*
 * A time plus or minus an interval.  That is a plain shift unless the interval has
 * months, or has days and the time is a timestamptz, whose days may have 23 or 25
 * hours.
 */
static ColumnTraits
add_interval(const Derivation *derivation, const FlooredCall *call, int sign)
{
	const Interval *interval = DatumGetIntervalP(fixed_argument(call, 1 - call->varying));
	bool zoned = call->result_type == TIMESTAMPTZOID;
	int64 length;

	if (weir_interval_is_infinite(interval))
		return no_traits;
	if (interval_length(interval, &length) && (!zoned || interval->day == 0))
		return with_floor(call, weir_floor_shift(call->traits.floor, sign * length));
	return apply_wavering(derivation, call,
						  WEIR_GREATEST_CLOCK_CHANGE + (interval->month != 0 ? USECS_PER_DAY : 0));
}

/*
 * Integer time.  The built-in functions are known by their names, as there is one for
 * each pair of widths: int4pl, int48pl and so on, and int8 for a cast.
 */
static ColumnTraits
derive_integer_call(const FlooredCall *call)
{
	const char *name = get_func_name(call->function);
	const Floor *floor = call->traits.floor;
	int64 other;

	if (strncmp(name, "int", 3) != 0)
		return no_traits;
	name += strspn(name + 3, "248") + 3;
	if (list_length(call->args) == 1)
		return name[0] == '\0' ? with_floor(call, floor) : no_traits;
	other = fixed_time(call, 1 - call->varying);
	if (strcmp(name, "pl") == 0)
		return with_floor(call, weir_floor_shift(floor, other));
	if (strcmp(name, "mi") == 0 && call->varying == 0 && other != PG_INT64_MIN)
		return with_floor(call, weir_floor_shift(floor, -other));
	if (other > 0 && (strcmp(name, "mul") == 0 || (strcmp(name, "div") == 0 && call->varying == 0)))
		return with_floor(call, apply_rising(call));
	return no_traits;
}

static ColumnTraits
derive_call(const Derivation *derivation, const FlooredCall *call)
{
	const Floor *floor = call->traits.floor;
	int64 size;

	switch (call->function)
	{
		case F_TIMESTAMP_DATE:
			return with_floor(call, floor);
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_DATE_TIMESTAMP:
		case F_TIMESTAMPTZ_DATE:
			return with_floor(call, apply_rising(call));
		case F_DATE_PLI:
		case F_DATE_MII:
			if (call->varying != 0 ||
				pg_mul_s64_overflow(fixed_time(call, 1), USECS_PER_DAY, &size))
				return no_traits;
			return with_floor(call,
							  weir_floor_shift(floor, call->function == F_DATE_PLI ? size : -size));
		case F_TIMESTAMP_TIMESTAMPTZ:
		case F_TIMESTAMPTZ_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
		case F_TIMEZONE_TEXT_TIMESTAMP:
			return apply_wavering(derivation, call, WEIR_GREATEST_CLOCK_CHANGE);
		case F_TIMESTAMPTZ_PL_INTERVAL:
		case F_TIMESTAMP_PL_INTERVAL:
		case F_DATE_PL_INTERVAL:
			return add_interval(derivation, call, 1);
		case F_TIMESTAMPTZ_MI_INTERVAL:
		case F_TIMESTAMP_MI_INTERVAL:
		case F_DATE_MI_INTERVAL:
			return add_interval(derivation, call, -1);
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
			if (call->varying != 1 ||
				!interval_length(DatumGetIntervalP(fixed_argument(call, 0)), &size) || size <= 0)
				return no_traits;
			return with_floor(call, weir_floor_bin(floor, size, fixed_time(call, 2)));
		default:
			break;
	}
	if (weir_is_window_bound_function(call->function))
	{
		if (call->varying != 0 || fixed_time(call, 1) <= 0)
			return no_traits;
		floor = weir_floor_bin(floor, fixed_time(call, 1), fixed_time(call, 2));
		return with_floor(call, weir_floor_shift(floor, fixed_time(call, 3)));
	}
	if (call->function < FirstGenbkiObjectId && weir_time_is_integer(call->result_type))
		return derive_integer_call(call);
	return no_traits;
}

static ColumnTraits
derive(Derivation *derivation, Expr *expr)
{
	FlooredCall call = {.varying = -1};
	ListCell *cell;

	if (IsA(expr, Var))
		return derivation->input[((Var *) expr)->varattno - 1];
	if (IsA(expr, RelabelType) && weir_time_is_type(((RelabelType *) expr)->resulttype))
		return weir_plan_derive(derivation, ((RelabelType *) expr)->arg);
	if (IsA(expr, FuncExpr))
	{
		call.function = ((FuncExpr *) expr)->funcid;
		call.args = list_copy(((FuncExpr *) expr)->args);
	}
	else if (IsA(expr, OpExpr))
	{
		call.function = ((OpExpr *) expr)->opfuncid;
		call.args = list_copy(((OpExpr *) expr)->args);
	}
	call.result_type = exprType((Node *) expr);
	if (call.args == NIL || !weir_time_is_type(call.result_type))
		return no_traits;
	call.collation = exprInputCollation((Node *) expr);

	foreach(cell, call.args)
	{
		Node *arg = lfirst(cell);

		if (contain_var_clause(arg) && call.varying < 0)
		{
			call.varying = foreach_current_index(cell);
			continue;
		}
		if (contain_var_clause(arg) || !weir_plan_is_repeatable(arg))
			return no_traits;
		lfirst(cell) = weir_plan_constant(arg, "an argument");
		if (lfirst_node(Const, cell)->constisnull)
			return no_traits;
	}
	if (call.varying < 0 ||
		!weir_time_is_type(getBaseType(exprType(list_nth(call.args, call.varying)))))
		return no_traits;
	call.traits = weir_plan_derive(derivation, list_nth(call.args, call.varying));
	return call.traits.floor ? derive_call(derivation, &call) : no_traits;
}

ColumnTraits
weir_plan_derive(Derivation *derivation, Expr *expr)
{
	Derived *derived;
	ListCell *cell;

	foreach(cell, derivation->derived)
		if (((Derived *) lfirst(cell))->expr == expr)
			return ((Derived *) lfirst(cell))->traits;
	derived = palloc(sizeof(Derived));
	*derived = (Derived){expr, derive(derivation, expr)};
	if (derived->traits.floor == NULL && derivation->planner != NULL && !IsA(expr, Var))
		derived->traits = weir_plan_bucket_traits(derivation->planner, derivation, expr);
	derivation->derived = lappend(derivation->derived, derived);
	return derived->traits;
}

/* What is known about a planned expression over columns with the given traits. */
ColumnTraits
weir_plan_traits(Planner *planner, Expr *expr, const ColumnTraits *input)
{
	/* A varchar is compared as text, and must not lose its timeline for that. */
	if (IsA(expr, RelabelType) && IsA(((RelabelType *) expr)->arg, Var) &&
		((RelabelType *) expr)->resulttype == TEXTOID &&
		exprCollation((Node *) expr) == exprCollation((Node *) ((RelabelType *) expr)->arg))
		expr = ((RelabelType *) expr)->arg;
	return weir_plan_derive(&(Derivation){planner, input}, expr);
}

/*
 * For the bound of a sliding window, such as "now() - interval '1 hour'", with the
 * clock as its one Var.  Returns the expression in the form of a floor, or NULL unless
 * it rises with the clock.  Rows are compared with it, so it is the exact value and
 * never looks ahead.
 */
const Floor *
weir_plan_limit(Expr *expr, const Floor *clock)
{
	return derive(&(Derivation){NULL, &(ColumnTraits){.floor = clock}}, expr).floor;
}
