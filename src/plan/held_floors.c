/*
 * held_floors.c
 *		What is left of floors, and of the ties between columns, above an operator.
 *
 * One that holds rows back lowers the floors.  weir_plan_hold_floors() has a worked join.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "plan/planner.h"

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
	const Floor *time = weir_floor_unrounded(held, &shifts);

	return weir_floor_replace(floor, time, weir_floor_shift(lowered, -shifts));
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
	const Floor *sum = weir_floor_unshifted(floor)->kind == FLOOR_LEAST
						   ? weir_floor_unshifted(floor)->input
						   : NULL;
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
	lead = weir_time_add(weir_time_add(lead, weir_floor_shift_of(sum->input)),
						 weir_floor_shift_of(floor));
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

		if (tied &&
			weir_floors_equal(weir_floor_unshifted(floor), weir_floor_unshifted(held.floor)))
			floor = weir_floor_shift(lowered,
									 weir_floor_shift_of(floor) - weir_floor_shift_of(held.floor));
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
			floor = weir_floor_replace_clock(floor, weir_floor_shift(lowered, -lead));
			traits[i].base = traits[i].lower_base = 0;
		}
		else
			floor = NULL;

		/* Rows are held back, but have the values that they had. */
		traits[i].floor =
			floor ? weir_floor_with_values(floor, weir_floor_values(traits[i].floor)) : NULL;
		if (floor == NULL ||
			!weir_floors_equal(weir_floor_unshifted(lowered), weir_floor_unshifted(held.floor)))
			traits[i].base = traits[i].lower_base = 0;
	}
}
