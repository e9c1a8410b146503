/*
 * floor.c
 *		Evaluates floors.
 *
 * A floor is a small tree with the clock at its leaves; plan/floors.c has examples.
 * Operators ask two things of it.  For date_trunc('hour', ts):
 *
 *		weir_floor_at(10:07) is 10:00       "what is over at this watermark?"
 *		weir_floor_passes(10:00) is 11:00   "at which watermark will this be over?"
 *
 * The second is the inverse of the first.  It is found by search, so no function needs
 * an inverse of its own.
 *
 * Expressions in a floor are date and integer arithmetic, which can fail only at the
 * ends of a type's range.  Out there the floor stays where it was, which only makes
 * windows close later.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "batch/guard.h"
#include "operator/floor.h"

struct FloorState
{
	const Floor *floor;
	FloorState *input;
	FloorState *other;

	ExprState *expr;
	ExprContext *context;
	Oid result_type;
	int64 least_applied; /* arguments that expr has not failed on */
	int64 most_applied;

	/* The last answers. */
	int64 reading;
	int64 value;
	bool has_passed;
	int64 passed_value;
	int64 passed_at;
};

typedef struct Application
{
	FloorState *state;
	int64 argument;
	int64 result;
} Application;

FloorState *
weir_floor_prepare(const Floor *floor)
{
	FloorState *state = palloc0(sizeof(FloorState));

	Assert((floor->input == NULL) == (floor->kind == FLOOR_CLOCK));
	Assert((floor->other != NULL) == (floor->kind == FLOOR_LEAST));
	Assert((floor->expr != NULL) == (floor->kind == FLOOR_APPLY || floor->kind == FLOOR_BUCKET));
	Assert(floor->input == NULL || floor->input->clock == floor->clock);
	Assert(floor->other == NULL || floor->other->clock == floor->clock);
	Assert(floor->kind != FLOOR_BIN || floor->amount > 0);

	state->floor = floor;
	state->reading = state->value = state->most_applied = WEIR_TIME_MIN;
	state->least_applied = WEIR_TIME_MAX;
	if (floor->input)
		state->input = weir_floor_prepare(floor->input);
	if (floor->other)
		state->other = weir_floor_prepare(floor->other);
	if (floor->expr != NULL)
	{
		state->expr = ExecInitExpr(floor->expr, NULL);
		state->context = CreateStandaloneExprContext();
		state->result_type = getBaseType(exprType((Node *) floor->expr));
	}
	return state;
}

static void
apply(void *arg)
{
	Application *application = arg;
	FloorState *state = application->state;
	bool isnull;
	MemoryContext outer;
	Datum result;

	ResetExprContext(state->context);
	state->context->caseValue_datum =
		weir_time_to_datum(application->argument, state->floor->input_type);
	state->context->caseValue_isNull = false;
	result = ExecEvalExprSwitchContext(state->expr, state->context, &isnull);
	outer = MemoryContextSwitchTo(state->context->ecxt_per_tuple_memory);
	application->result = isnull ? WEIR_TIME_MIN : weir_time_from_datum(result, state->result_type);
	MemoryContextSwitchTo(outer);
}

/*
 * Notes that the expression has worked for an argument.  A guard costs a
 * subtransaction, and since the expression fails only at the ends of the range, it
 * needs none between two arguments that have worked.  Watermarks move on, so one that
 * is well ahead is tried too.  That one must be finite: infinity works where the times
 * just below it fail.
 */
static void
widen_applied(FloorState *state, int64 argument)
{
	int64 later = weir_time_add(argument, Max(argument, -argument) / 64);
	Application ahead = {state, Min(later, WEIR_TIME_MAX - 1), 0};
	ErrorData *error = weir_guard_call(apply, &ahead);

	state->least_applied = Min(state->least_applied, argument);
	state->most_applied = Max(state->most_applied, error ? argument : ahead.argument);
	if (error)
		FreeErrorData(error);
}

/* Evaluates the floor's expression in the time zone that it was planned in.  Never fails. */
static int64
apply_in_zone(FloorState *state, int64 argument)
{
	Application application = {state, argument, WEIR_TIME_MIN};
	pg_tz *outer_zone = session_timezone;

	session_timezone = state->floor->zone;
	PG_TRY();
	{
		if (argument >= state->least_applied && argument <= state->most_applied)
			apply(&application);
		else
		{
			ErrorData *error = weir_guard_call(apply, &application);

			/* Out of range at the top, it is at least what it was before. */
			if (error)
			{
				application.result = argument > state->reading ? state->value : WEIR_TIME_MIN;
				FreeErrorData(error);
			}
			else
				widen_applied(state, argument);
		}
	}
	PG_FINALLY();
	{
		session_timezone = outer_zone;
	}
	PG_END_TRY();
	return application.result;
}

/* How far the zone's clocks go back at their first change after a time, and when; or 0. */
static int64
next_setback(const Floor *floor, int64 time, TimestampTz *when)
{
	pg_time_t second;
	pg_time_t change;
	long offsets[2];
	int is_dst[2];

	if (floor->input_type != TIMESTAMPTZOID || !IS_VALID_TIMESTAMP(time))
		return 0;
	second = timestamptz_to_time_t(time) - (time % USECS_PER_SEC < 0);
	if (pg_next_dst_boundary(&second, &offsets[0], &is_dst[0], &change, &offsets[1], &is_dst[1],
							 floor->zone) != 1)
		return 0;
	*when = time_t_to_timestamptz(change);
	return Max(offsets[0] - offsets[1], 0) * USECS_PER_SEC;
}

/*
 * At 02:40 on the night when clocks go back from 03:00 to 02:00, the key '02:00' is still
 * to come.  So the floor is no more than the value just after the zone's next change.
 */
static int64
apply_bucket(FloorState *state, int64 argument)
{
	int64 value = apply_in_zone(state, argument);
	TimestampTz change;
	int64 setback = next_setback(state->floor, argument, &change);
	int64 after;

	if (setback == 0 || change - argument > setback)
		return value;
	after = apply_in_zone(state, change);
	return Min(value, after);
}

static int64
bin(int64 time, int64 size, int64 origin)
{
	int64 into = (time % size - origin % size) % size;

	return weir_time_add(time, -(into < 0 ? into + size : into));
}

int64
weir_floor_at(FloorState *state, int64 reading)
{
	const Floor *floor = state->floor;
	int64 value;

	if (reading == state->reading)
		return state->value;
	value = state->input ? weir_floor_at(state->input, reading) : reading;
	if (value != WEIR_TIME_MIN && value != WEIR_TIME_MAX)
	{
		if (floor->kind == FLOOR_SHIFT)
			value = weir_time_add(value, floor->amount);
		else if (floor->kind == FLOOR_BIN)
			value = bin(value, floor->amount, floor->origin);
		else if (floor->kind == FLOOR_APPLY)
			value = apply_in_zone(state, value);
		else if (floor->kind == FLOOR_BUCKET)
			value = apply_bucket(state, value);
	}
	if (floor->kind == FLOOR_LEAST)
	{
		int64 other = weir_floor_at(state->other, reading);

		value = Min(value, other);
	}
	state->reading = reading;
	state->value = value;
	return value;
}

static bool
has_bucket(const Floor *floor)
{
	return floor != NULL &&
		   (floor->kind == FLOOR_BUCKET || has_bucket(floor->input) || has_bucket(floor->other));
}

/*
 * Where to begin the search.  The hour 10:00 is passed at a reading near 10:00.  But a
 * bucket may be on another scale, such as seconds since 1970, and then the last reading
 * is closer.
 */
static int64
first_guess(const FloorState *state, int64 value)
{
	if (!has_bucket(state->floor))
		return value;
	return state->reading == WEIR_TIME_MIN || state->reading == WEIR_TIME_MAX ? 0 : state->reading;
}

/* Gallops away from a guess until the answer is bracketed, then bisects. */
static int64
search(FloorState *state, int64 value)
{
	int64 near = first_guess(state, value);
	int64 far = near;
	bool above = weir_floor_at(state, near) > value;
	int64 low;
	int64 high;

	for (int64 stride = 1; (weir_floor_at(state, far) > value) == above;
		 stride = weir_time_add(stride, Min(stride, WEIR_TIME_MAX / 16) * 15))
	{
		if (far == WEIR_TIME_MAX)
			return WEIR_TIME_MAX;
		near = far;
		far = weir_time_add(far, above ? -stride : stride);
	}

	low = Min(near, far);
	high = Max(near, far);
	while ((uint64) high - (uint64) low > 1)
	{
		int64 middle = low + (int64) (((uint64) high - (uint64) low) / 2);

		if (weir_floor_at(state, middle) > value)
			high = middle;
		else
			low = middle;
	}
	return high;
}

int64
weir_floor_passes(FloorState *state, int64 value)
{
	const Floor *floor = state->floor;

	if (value == WEIR_TIME_MAX)
		return WEIR_TIME_MAX;
	value = Max(value, WEIR_TIME_MIN + 1);
	if (floor->kind == FLOOR_CLOCK)
		return value + 1;
	if (floor->kind == FLOOR_SHIFT)
		return weir_floor_passes(state->input, weir_time_add(value, -floor->amount));
	if (!state->has_passed || state->passed_value != value)
	{
		state->passed_at = search(state, value);
		state->passed_value = value;
		state->has_passed = true;
	}
	return state->passed_at;
}

/*
 * If this is a floor that apply_looking_ahead() in plan/floors.c has made, returns how
 * far it looks ahead.  Otherwise 0.
 */
static int64
look_ahead(const Floor *floor)
{
	bool wavers = floor->kind == FLOOR_LEAST && floor->input->kind == FLOOR_APPLY &&
				  floor->other->kind == FLOOR_SHIFT &&
				  equal(floor->input->expr, floor->other->input->expr);

	return wavers ? Max(-floor->other->amount, 0) : 0;
}

/* How far a function's result is from its argument. */
static int64
offset_at(FloorState *state, int64 argument)
{
	return weir_time_add(apply_in_zone(state, argument), -Max(argument, WEIR_TIME_MIN + 1));
}

int64
weir_floor_caught_up(FloorState *state, int64 reading)
{
	int64 step = look_ahead(state->floor);
	FloorState *call = step > 0 ? state->input : state;
	int64 argument;
	TimestampTz change;
	int64 setback;

	if (call->input == NULL || reading == WEIR_TIME_MIN || reading == WEIR_TIME_MAX)
		return reading;
	if (call->other != NULL)
		reading = weir_floor_caught_up(call->other, reading);
	reading = weir_floor_caught_up(call->input, reading);
	argument = weir_floor_at(call->input, reading);

	/*
	 * If the function is less far ahead of its argument a step later than a step
	 * before, it steps back in between.  Two steps on, it has surely made up for that.
	 */
	if (step > 0 && offset_at(call, weir_time_add(argument, -step)) >
						offset_at(call, weir_time_add(argument, step)))
		return weir_floor_passes(call->input, weir_time_add(argument, 2 * step));
	if (call->floor->kind != FLOOR_BUCKET)
		return reading;
	setback =
		next_setback(call->floor, weir_time_add(argument, -WEIR_GREATEST_CLOCK_CHANGE), &change);
	if (setback > 0 && argument >= change - setback && argument < change + setback)
		return weir_floor_passes(call->input, change + setback);
	return reading;
}
