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
 *
 * The other job of this file is to say what is left of the floors above an operator
 * that holds rows back.  See weir_plan_hold_floors().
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

static Floor *
make_floor(FloorKind kind, const Floor *input)
{
	Floor *floor = palloc0(sizeof(Floor));

	floor->kind = kind;
	floor->input = input;
	floor->clock = input ? input->clock : CLOCK_TIMESTAMP;
	return floor;
}

const Floor *
weir_floor_clock(FloorClock clock)
{
	Floor *floor = make_floor(FLOOR_CLOCK, NULL);

	floor->clock = clock;
	return floor;
}

static const Floor *
unshifted(const Floor *floor)
{
	return floor->kind == FLOOR_SHIFT ? floor->input : floor;
}

static int64
shift_of(const Floor *floor)
{
	return floor->kind == FLOOR_SHIFT ? floor->amount : 0;
}

/* The same floor, for a column that can have the results of another function. */
static const Floor *
with_values(const Floor *floor, const Floor *values)
{
	Floor *copy = palloc(sizeof(Floor));

	*copy = *floor;
	copy->values = weir_floors_equal(floor, values) ? NULL : values;
	return copy;
}

static const Floor *
shift(const Floor *floor, int64 amount)
{
	Floor *shifted = make_floor(FLOOR_SHIFT, unshifted(floor));

	shifted->amount = weir_time_add(amount, shift_of(floor));
	return shifted->amount == 0 ? shifted->input : shifted;
}

const Floor *
weir_floor_shift(const Floor *floor, int64 amount)
{
	return with_values(shift(floor, amount), shift(weir_floor_values(floor), amount));
}

static bool
shifts_or_rounds_down(const Floor *floor)
{
	Oid function = floor->kind == FLOOR_APPLY ? ((FuncExpr *) floor->expr)->funcid : InvalidOid;

	return floor->kind == FLOOR_BIN || floor->kind == FLOOR_SHIFT ||
		   function == F_DATE_TRUNC_TEXT_TIMESTAMPTZ ||
		   function == F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT ||
		   function == F_DATE_TRUNC_TEXT_TIMESTAMP || function == F_DATE_TIMESTAMP;
}

/*
 * Strips the shifts and roundings off a floor, and adds up the shifts.  For
 * "date_trunc('hour', ts) + '5 min'" it returns the floor of ts, and five minutes in
 * *shifts.  Rounding only lowers a value, so the column is at most ts + *shifts.  What
 * is returned is the clock, or another time made from it, such as a local one.
 */
static const Floor *
unrounded(const Floor *floor, int64 *shifts)
{
	for (*shifts = 0; shifts_or_rounds_down(floor); floor = floor->input)
		*shifts = weir_time_add(*shifts, shift_of(floor));
	return floor;
}

static const Floor *
bin(const Floor *floor, int64 size, int64 origin)
{
	Floor *binned = make_floor(FLOOR_BIN, floor);

	binned->amount = size;
	binned->origin = origin;
	return binned;
}

/*
 * The floor of a column that is rounded down to bins.  Every bin counts as a value that
 * the column can have.  So quarters of an hour over an hourly rollup have rows only at
 * full hours, but the option "fill" makes one for 10:15 too.
 */
const Floor *
weir_floor_bin(const Floor *floor, int64 size, int64 origin)
{
	int64 shifts;
	const Floor *time = unrounded(weir_floor_values(floor), &shifts);

	return with_values(bin(floor, size, origin), bin(shift(time, shifts), size, origin));
}

bool
weir_floors_equal(const Floor *a, const Floor *b)
{
	if (a == NULL || b == NULL || a == b)
		return a == b;
	return a->kind == b->kind && a->clock == b->clock && a->amount == b->amount &&
		   a->origin == b->origin && a->zone == b->zone && equal(a->expr, b->expr) &&
		   weir_floors_equal(a->input, b->input) && weir_floors_equal(a->other, b->other);
}

static const Floor *
lesser(const Floor *a, const Floor *b)
{
	Floor *least;

	if (weir_floors_equal(unshifted(a), unshifted(b)))
		return shift_of(a) <= shift_of(b) ? a : b;
	least = make_floor(FLOOR_LEAST, a);
	least->other = b;
	return least;
}

/*
 * The floor of a column that has the rows of both, as in a UNION.  It is NULL unless
 * both are floors on one clock: a timestamp says nothing about a position.
 */
const Floor *
weir_floor_least(const Floor *a, const Floor *b)
{
	if (a == NULL || b == NULL || a->clock != b->clock)
		return NULL;
	if (weir_floors_equal(weir_floor_values(a), weir_floor_values(b)))
		return with_values(lesser(a, b), weir_floor_values(a));
	return with_values(lesser(a, b), weir_floor_clock(a->clock));
}

bool
weir_floor_is_shifted_clock(const Floor *floor)
{
	return unshifted(floor)->kind == FLOOR_CLOCK;
}

/*
 * Substitutes one floor for another within a third.  With the clock as part, and the
 * clock less five minutes as with, date_trunc('hour', clock) becomes date_trunc('hour',
 * clock - '5 min').  Returns NULL if the floor also reaches the clock by a way that
 * does not lead through part.
 */
static const Floor *
replace_part(const Floor *floor, const Floor *part, const Floor *with)
{
	Floor *replaced;

	if (floor == NULL)
		return NULL;
	if (weir_floors_equal(unshifted(floor), part))
		return weir_floor_shift(with, shift_of(floor));
	replaced = palloc(sizeof(Floor));
	*replaced = *floor;
	replaced->input = replace_part(floor->input, part, with);
	replaced->other = replace_part(floor->other, part, with);
	return replaced->input && (replaced->other || floor->other == NULL) ? replaced : NULL;
}

static const Floor *
replace_clock(const Floor *floor, const Floor *with)
{
	return replace_part(floor, weir_floor_clock(floor->clock), with);
}

/*
 * The floor as it was that long ago, which is not the same as a shift.  At 12:00 an
 * hourly floor that is delayed by 90 minutes is 10:00, and one that is shifted back is
 * 10:30.
 */
const Floor *
weir_floor_delay(const Floor *floor, int64 amount)
{
	return replace_clock(floor, weir_floor_shift(weir_floor_clock(floor->clock), -amount));
}

/*
 * Case 2 of weir_plan_hold_floors().  The held column is at most its time plus some
 * shifts, and is still at least lowered.  So that time is at least lowered less the
 * shifts, and any floor that is a function of the time can be computed from there.
 * Returns NULL if this floor is not.
 */
static const Floor *
lower_with(const Floor *floor, const Floor *held, const Floor *lowered)
{
	int64 shifts;
	const Floor *time = unrounded(held, &shifts);

	return replace_part(floor, time, weir_floor_shift(lowered, -shifts));
}

void
weir_plan_drop_floors(ColumnTraits *traits, int count)
{
	for (int i = 0; i < count; i++)
	{
		traits[i].floor = NULL;
		traits[i].base = traits[i].lower_base = 0;
		traits[i].timeline = false;
	}
}

/*
 * Gives columns new bases, so that they stay tied to each other but to no other column.
 * In a self-join a.ts and b.ts come from one node, and so have one base.  But in a
 * joined row they are the times of two events, and do not rise together.
 */
void
weir_plan_renew_bases(Planner *planner, ColumnTraits *traits, int count)
{
	int first = planner->bases;

	for (int i = 0; i < count; i++)
	{
		if (traits[i].base > 0)
			traits[i].base += first;
		if (traits[i].lower_base > 0)
			traits[i].lower_base += first;
		planner->bases = Max(planner->bases, Max(traits[i].base, traits[i].lower_base));
	}
}

/*
 * Case 3 of weir_plan_hold_floors().  For the floor of a time plus days or months,
 * returns the most that the sum can be ahead of the time, or WEIR_TIME_MAX for any
 * other floor.  For a timestamptz plus '1 day' that is 26 hours, since clocks may
 * change in between.  This recognizes the shape that apply_looking_ahead() makes.
 */
static int64
greatest_lead(const Floor *floor)
{
	const Floor *sum = unshifted(floor)->kind == FLOOR_LEAST ? unshifted(floor)->input : NULL;
	const FuncExpr *call;
	const Interval *interval;
	int64 sign;
	int64 days;
	int64 lead;

	if (sum == NULL || sum->kind != FLOOR_APPLY || !weir_floor_is_shifted_clock(sum->input))
		return WEIR_TIME_MAX;
	call = (const FuncExpr *) sum->expr;
	if (call->funcid == F_TIMESTAMPTZ_PL_INTERVAL || call->funcid == F_TIMESTAMP_PL_INTERVAL ||
		call->funcid == F_DATE_PL_INTERVAL)
		sign = 1;
	else if (call->funcid == F_TIMESTAMPTZ_MI_INTERVAL || call->funcid == F_TIMESTAMP_MI_INTERVAL ||
			 call->funcid == F_DATE_MI_INTERVAL)
		sign = -1;
	else
		return WEIR_TIME_MAX;
	if (!IsA(lsecond(call->args), Const))
		return WEIR_TIME_MAX;

	interval = DatumGetIntervalP(lsecond_node(Const, call->args)->constvalue);
	days = sign * interval->day + sign * interval->month * (sign * interval->month > 0 ? 31 : 28);
	if (pg_mul_s64_overflow(days, USECS_PER_DAY, &lead) ||
		(sign > 0 ? pg_add_s64_overflow(lead, interval->time, &lead)
				  : pg_sub_s64_overflow(lead, interval->time, &lead)))
		return WEIR_TIME_MAX;
	if (call->funcresulttype == TIMESTAMPTZOID)
		lead = weir_time_add(lead, WEIR_GREATEST_CLOCK_CHANGE);
	lead = weir_time_add(weir_time_add(lead, shift_of(sum->input)), shift_of(floor));
	return lead == WEIR_TIME_MIN ? WEIR_TIME_MAX : lead;
}

static const ColumnTraits *
column_with_base(const ColumnTraits *traits, int count, int base)
{
	for (int i = 0; i < count && base > 0; i++)
		if (traits[i].base == base)
			return &traits[i];
	return NULL;
}

/* Whether a column rises with a base, directly or through other columns, as a hop of a hop does. */
static bool
rises_with(const ColumnTraits *traits, int count, const ColumnTraits *column, int base)
{
	while (column && column->base != base && column->lower_base != base)
		column = column_with_base(traits, count, column->lower_base);
	return column != NULL;
}

/*
 * Keeps columns tied when a map leaves out the column that tied them.  In a hop of a
 * hop, the second window_start rises with the first, and the first with ts.  If only ts
 * and the second are selected, the second is tied to ts directly.
 */
void
weir_plan_bridge_bases(PlanNode *node, const PlanNode *input)
{
	for (int i = 0; i < node->desc->natts; i++)
	{
		int *base = &node->traits[i].lower_base;

		while (column_with_base(node->traits, node->desc->natts, *base) == NULL)
		{
			const ColumnTraits *gone = column_with_base(input->traits, input->desc->natts, *base);

			if (gone == NULL || gone->lower_base == 0)
				break;
			*base = gone->lower_base;
		}
	}
}

/*
 * Lowers the floors in traits, for an operator that may emit a row for as long as the
 * row's value in one column, the held one, is not below until.
 *
 * In "b.ts BETWEEN a.ts AND a.ts + '5 min'", a row of a waits for its matches until the
 * floor of b.ts has passed a.ts + '5 min', which is the held column.  With the
 * watermark at 10:02, the columns of a have these floors below and above the join:
 *
 *		a.ts + '5 min'              10:07   10:02   the held column
 *		a.ts                        10:02   09:57   case 1
 *		date_trunc('hour', a.ts)    10:00   09:00   case 2
 *		a's position in its log     some    none    it is not tied to the held column
 *
 * So an hourly count over this join closes 09:00 at 10:05, and not at 10:00.
 *
 * Case 1 is a column that is a fixed distance from the held one.  Case 2 is any other
 * function of the time that the held column is made from.  Case 3 is that time when the
 * held column adds days or months to it, whose length varies.
 */
void
weir_plan_hold_floors(ColumnTraits *traits, int count, int column, const Floor *until)
{
	const ColumnTraits held = traits[column];
	const Floor *lowered = weir_floor_least(held.floor, until);
	int64 lead = lowered && held.lower_base > 0 ? greatest_lead(held.floor) : WEIR_TIME_MAX;
	bool *rises = palloc(count * sizeof(bool));

	for (int i = 0; i < count; i++)
		rises[i] =
			i == column || (held.base > 0 && rises_with(traits, count, &traits[i], held.base));
	for (int i = 0; i < count; i++)
	{
		const Floor *floor = traits[i].floor;
		bool tied = lowered && floor && rises[i];
		const Floor *rounded = tied ? lower_with(floor, held.floor, lowered) : NULL;

		if (tied && weir_floors_equal(unshifted(floor), unshifted(held.floor)))
			floor = weir_floor_shift(lowered, shift_of(floor) - shift_of(held.floor));
		else if (rounded)
		{
			/*
			 * If the held column is an hour, the floor of ts is now that hour too.  But
			 * ts itself is not rounded, so it is no longer its floor's function of a base.
			 */
			floor = rounded;
			if (!weir_floor_is_shifted_clock(lowered))
				traits[i].base = traits[i].lower_base = 0;
		}
		else if (floor && lead != WEIR_TIME_MAX &&
				 (traits[i].base == held.lower_base || traits[i].lower_base == held.lower_base))
		{
			/* The held value is a time plus days or months, so that time is not far behind. */
			floor = replace_clock(floor, weir_floor_shift(lowered, -lead));
			traits[i].base = traits[i].lower_base = 0;
		}
		else
			floor = NULL;

		/* Rows are held back, but have the values that they had. */
		traits[i].floor = floor ? with_values(floor, weir_floor_values(traits[i].floor)) : NULL;
		if (floor == NULL || !weir_floors_equal(unshifted(lowered), unshifted(held.floor)))
			traits[i].base = traits[i].lower_base = 0;
	}
}

static const Floor *
apply(const FlooredCall *call, const Floor *input)
{
	Floor *floor = make_floor(FLOOR_APPLY, input);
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

	return with_values(apply(call, input), apply(call, weir_floor_values(input)));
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
 * greatest_lead() and look_ahead() in operator/floor.c recognize this shape.
 */
static const Floor *
apply_looking_ahead(const FlooredCall *call, const Floor *input, int64 step)
{
	return lesser(apply(call, input), shift(apply(call, shift(input, step)), -step));
}

static const Floor *
bucket(const Floor *input, Expr *expr, Oid input_type)
{
	Floor *floor = make_floor(FLOOR_BUCKET, input);

	floor->expr = expr;
	floor->input_type = input_type;
	floor->zone = session_timezone;
	return floor;
}

const Floor *
weir_floor_bucket(const Floor *floor, Expr *expr, Oid input_type)
{
	return with_values(bucket(floor, expr, input_type),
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
	floor = with_values(apply_looking_ahead(call, input, step),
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
