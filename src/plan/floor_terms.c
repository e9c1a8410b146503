/*
 * floor_terms.c
 *		Makes floors out of floors, compares them, and substitutes one in another.
 *
 * Shifts are added up as they are made, so that ts + '5 min' - '5 min' has the very floor of ts.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "plan/floor_terms.h"

Floor *
weir_floor_make(FloorKind kind, const Floor *input)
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
	Floor *floor = weir_floor_make(FLOOR_CLOCK, NULL);

	floor->clock = clock;
	return floor;
}

const Floor *
weir_floor_unshifted(const Floor *floor)
{
	return floor->kind == FLOOR_SHIFT ? floor->input : floor;
}

int64
weir_floor_shift_of(const Floor *floor)
{
	return floor->kind == FLOOR_SHIFT ? floor->amount : 0;
}

/* The same floor, for a column that can have the results of another function. */
const Floor *
weir_floor_with_values(const Floor *floor, const Floor *values)
{
	Floor *copy = palloc(sizeof(Floor));

	*copy = *floor;
	copy->values = weir_floors_equal(floor, values) ? NULL : values;
	return copy;
}

const Floor *
weir_floor_bare_shift(const Floor *floor, int64 amount)
{
	Floor *shifted = weir_floor_make(FLOOR_SHIFT, weir_floor_unshifted(floor));

	shifted->amount = weir_time_add(amount, weir_floor_shift_of(floor));
	return shifted->amount == 0 ? shifted->input : shifted;
}

const Floor *
weir_floor_shift(const Floor *floor, int64 amount)
{
	return weir_floor_with_values(weir_floor_bare_shift(floor, amount),
								  weir_floor_bare_shift(weir_floor_values(floor), amount));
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
const Floor *
weir_floor_unrounded(const Floor *floor, int64 *shifts)
{
	for (*shifts = 0; shifts_or_rounds_down(floor); floor = floor->input)
		*shifts = weir_time_add(*shifts, weir_floor_shift_of(floor));
	return floor;
}

static const Floor *
bin(const Floor *floor, int64 size, int64 origin)
{
	Floor *binned = weir_floor_make(FLOOR_BIN, floor);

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
	const Floor *time = weir_floor_unrounded(weir_floor_values(floor), &shifts);

	return weir_floor_with_values(bin(floor, size, origin),
								  bin(weir_floor_bare_shift(time, shifts), size, origin));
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

const Floor *
weir_floor_bare_least(const Floor *a, const Floor *b)
{
	Floor *least;

	if (weir_floors_equal(weir_floor_unshifted(a), weir_floor_unshifted(b)))
		return weir_floor_shift_of(a) <= weir_floor_shift_of(b) ? a : b;
	least = weir_floor_make(FLOOR_LEAST, a);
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
		return weir_floor_with_values(weir_floor_bare_least(a, b), weir_floor_values(a));
	return weir_floor_with_values(weir_floor_bare_least(a, b), weir_floor_clock(a->clock));
}

bool
weir_floor_is_shifted_clock(const Floor *floor)
{
	return weir_floor_unshifted(floor)->kind == FLOOR_CLOCK;
}

/*
 * Substitutes one floor for another within a third.  With the clock as part, and the
 * clock less five minutes as with, date_trunc('hour', clock) becomes date_trunc('hour',
 * clock - '5 min').  Returns NULL if the floor also reaches the clock by a way that
 * does not lead through part.
 */
const Floor *
weir_floor_replace(const Floor *floor, const Floor *part, const Floor *with)
{
	Floor *replaced;

	if (floor == NULL)
		return NULL;
	if (weir_floors_equal(weir_floor_unshifted(floor), part))
		return weir_floor_shift(with, weir_floor_shift_of(floor));
	replaced = palloc(sizeof(Floor));
	*replaced = *floor;
	replaced->input = weir_floor_replace(floor->input, part, with);
	replaced->other = weir_floor_replace(floor->other, part, with);
	return replaced->input && (replaced->other || floor->other == NULL) ? replaced : NULL;
}

const Floor *
weir_floor_replace_clock(const Floor *floor, const Floor *with)
{
	return weir_floor_replace(floor, weir_floor_clock(floor->clock), with);
}

/*
 * The floor as it was that long ago, which is not the same as a shift.  At 12:00 an
 * hourly floor that is delayed by 90 minutes is 10:00, and one that is shifted back is
 * 10:30.
 */
const Floor *
weir_floor_delay(const Floor *floor, int64 amount)
{
	return weir_floor_replace_clock(floor,
									weir_floor_shift(weir_floor_clock(floor->clock), -amount));
}
