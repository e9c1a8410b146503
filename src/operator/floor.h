/*
 * floor.h
 *		What the watermark says about a column.
 *
 * A column has a floor if a function of the watermark, which never decreases,
 * gives the least value that a row can still have there without being late.
 * The time column's floor is the watermark itself, and that of
 * date_trunc('hour', ts) is date_trunc('hour', watermark).  So every kind of
 * window closes by one rule: when its value is below its column's floor.
 *
 * That function is often the one that computes the column, and so says which
 * values it can have.  Not always: the union of a stream and its hourly rollup
 * has the floor date_trunc('hour', watermark), but rows at any time.  Then the
 * floor names the other function too.
 *
 * On an edge whose rows change, the floor binds withdrawals too.  Values are
 * int64 as in shared/time.h.
 */
#ifndef WEIR_OPERATOR_FLOOR_H
#define WEIR_OPERATOR_FLOOR_H

#include "nodes/primnodes.h"
#include "pgtime.h"

#include "shared/time.h"

#define WEIR_GREATEST_CLOCK_CHANGE (2 * USECS_PER_HOUR)

typedef enum FloorKind
{
	FLOOR_CLOCK, /* the watermark itself */
	FLOOR_SHIFT, /* input + amount */
	FLOOR_BIN,	 /* input, rounded down to origin plus a multiple of amount */
	FLOOR_APPLY, /* expr, in which a CaseTestExpr stands for input */
	FLOOR_LEAST, /* the lesser of input and other */
	FLOOR_BUCKET /* like FLOOR_APPLY, but expr may step back where local time does */
} FloorKind;

typedef enum FloorClock
{
	CLOCK_TIMESTAMP, /* Progress.time, in microseconds */
	CLOCK_INTEGER,	 /* Progress.time, of a stream with integer time */
	CLOCK_POSITION	 /* Progress.position */
} FloorClock;

typedef struct Floor
{
	FloorKind kind;
	FloorClock clock;
	const struct Floor *input;
	const struct Floor *other;
	int64 amount;
	int64 origin;
	Expr *expr;
	Oid input_type;
	pg_tz *zone;				/* the TimeZone that expr is evaluated in */
	const struct Floor *values; /* see weir_floor_values(); NULL if that is this floor */
} Floor;

typedef struct FloorState FloorState;

extern FloorState *weir_floor_prepare(const Floor *floor);

/* The floor at a reading of its clock.  Never fails, and remembers its last answer. */
extern int64 weir_floor_at(FloorState *state, int64 reading);

/* The least reading at which the floor is above value, or WEIR_TIME_MAX.  About 100 evaluations. */
extern int64 weir_floor_passes(FloorState *state, int64 value);

/*
 * A reading at which the floor is no less than its function has been up to the given one.  That is
 * the same reading, unless the function steps back near it: when clocks have gone back from 03:00
 * to 02:00, the floor of a local time is 02:20 for a second time, but there are rows at 02:59.
 */
extern int64 weir_floor_caught_up(FloorState *state, int64 reading);

/* A function whose results, over all readings, are the values that the column can have. */
static inline const Floor *
weir_floor_values(const Floor *floor)
{
	return floor->values ? floor->values : floor;
}

static inline int64
weir_floor_reading(const Floor *floor, const Progress *progress)
{
	return floor->clock == CLOCK_POSITION ? progress->position : progress->time;
}

#endif
