/*
 * integer.c
 *		count, and sum and avg of what is made of integers.
 *
 * Sums are wider than their inputs, so adding and withdrawing never fail.  A sum
 * that does not fit its result type fails when it is read.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "operator/aggregate/call.h"

/* For smallint and integer.  PostgreSQL's own sum of them has 64 bits too. */
typedef struct NarrowSum
{
	int64 count;
	int64 sum;
} NarrowSum;

typedef struct WideSum
{
	int64 count;
	int128 sum;
} WideSum;

typedef struct IntervalSum
{
	int64 count;
	int64 infinite[2]; /* how many are -infinity and infinity, which 17 has */
	int64 months;
	int64 days;
	int128 time;
} IntervalSum;

static void
combine_nothing(Aggregator *call, char *cell, char *later)
{
}

static Datum
final_rows(Aggregator *call, char *cell, bool *isnull)
{
	return Int64GetDatum(*(int64 *) cell);
}

static inline void
add_count(Aggregator *call, char *cell, Datum value, int64 weight)
{
	*(int64 *) weir_cell_fixed(call, cell) += weight;
}

static void
add_count_loop(Aggregator *call, const CallInput *input)
{
	if (input->sizes == NULL)
		weir_call_loop(call, input, add_count);
	else
		for (int cell = 0; cell < input->ncells; cell++)
			add_count(call, weir_input_cell(input, cell), (Datum) 0, input->sizes[cell]);
}

static void
combine_count(Aggregator *call, char *cell, char *later)
{
	add_count(call, cell, (Datum) 0, *(int64 *) weir_cell_fixed(call, later));
}

static Datum
final_count(Aggregator *call, char *cell, bool *isnull)
{
	return Int64GetDatum(*(int64 *) weir_cell_fixed(call, cell));
}

void
weir_call_count(Aggregator *call)
{
	static const Strategy rows = {.combine = combine_nothing, .final = final_rows};
	static const Strategy count = {.fixed_size = sizeof(int64),
								   .add = add_count_loop,
								   .add_value = add_count,
								   .combine = combine_count,
								   .final = final_count};

	/* The group's own count serves, unless the call has come later than some of its rows. */
	call->strategy =
		call->aggref->aggstar && !call->aggref->aggfilter && !call->stored->added ? &rows : &count;
	call->traits.vectorized = true;
}

static inline void
add_int4(Aggregator *call, char *cell, Datum value, int64 weight)
{
	NarrowSum *state = weir_cell_fixed(call, cell);

	state->count += weight;
	state->sum += weight * DatumGetInt32(value);
}

static inline void
add_int2(Aggregator *call, char *cell, Datum value, int64 weight)
{
	add_int4(call, cell, Int32GetDatum(DatumGetInt16(value)), weight);
}

static inline void
add_int8(Aggregator *call, char *cell, Datum value, int64 weight)
{
	WideSum *state = weir_cell_fixed(call, cell);

	state->count += weight;
	state->sum += (int128) weight * DatumGetInt64(value);
}

WEIR_TYPED_LOOP(add_int2)
WEIR_TYPED_LOOP(add_int8)

static inline int64
plus_int4(int64 sum, Datum value)
{
	return sum + DatumGetInt32(value);
}

static void
add_int4_loop(Aggregator *call, const CallInput *input)
{
	const int64 *sums;

	if (input->sizes == NULL)
	{
		weir_call_loop(call, input, add_int4);
		return;
	}
	sums = weir_call_fold(input, 0, plus_int4);
	for (int cell = 0; cell < input->ncells; cell++)
	{
		NarrowSum *state = weir_cell_fixed(call, weir_input_cell(input, cell));

		state->count += input->sizes[cell];
		state->sum += sums[cell];
	}
}

static void
combine_narrow(Aggregator *call, char *cell, char *later)
{
	NarrowSum *state = weir_cell_fixed(call, cell);
	const NarrowSum *other = weir_cell_fixed(call, later);

	state->count += other->count;
	state->sum += other->sum;
}

static void
combine_wide(Aggregator *call, char *cell, char *later)
{
	WideSum *state = weir_cell_fixed(call, cell);
	const WideSum *other = weir_cell_fixed(call, later);

	state->count += other->count;
	state->sum += other->sum;
}

static Datum
final_narrow(Aggregator *call, char *cell, bool *isnull)
{
	const NarrowSum *state = weir_cell_fixed(call, cell);

	if (state->count == 0)
		return weir_null_result(isnull);
	if (call->statistic == STATISTIC_SUM)
		return Int64GetDatum(state->sum);
	return weir_numeric_statistic(call->statistic, weir_int128_to_numeric(state->sum, 0),
								  state->count);
}

static Datum
final_wide(Aggregator *call, char *cell, bool *isnull)
{
	const WideSum *state = weir_cell_fixed(call, cell);

	if (state->count == 0)
		return weir_null_result(isnull);
	if (call->type != MONEYOID)
		return weir_numeric_statistic(call->statistic, weir_int128_to_numeric(state->sum, 0),
									  state->count);
	if (state->sum != (int64) state->sum)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("money out of range"));
	return Int64GetDatum((int64) state->sum);
}

#define SUM_STRATEGY(State, add_one, width)                                                        \
	{                                                                                              \
		.fixed_size = sizeof(State), .add = add_one##_loop, .add_value = add_one,                  \
		.combine = combine_##width, .final = final_##width                                         \
	}

void
weir_call_sum_integers(Aggregator *call)
{
	static const Strategy of_int2 = SUM_STRATEGY(NarrowSum, add_int2, narrow);
	static const Strategy of_int4 = SUM_STRATEGY(NarrowSum, add_int4, narrow);
	static const Strategy of_int8 = SUM_STRATEGY(WideSum, add_int8, wide);

	call->strategy = call->type == INT2OID ? &of_int2 : call->type == INT4OID ? &of_int4 : &of_int8;
	call->traits.vectorized = true;
	call->traits.final_can_fail = call->type == MONEYOID;
}

static inline void
add_interval(Aggregator *call, char *cell, Datum value, int64 weight)
{
	IntervalSum *state = weir_cell_fixed(call, cell);
	Interval span;

	memcpy(&span, DatumGetPointer(value), sizeof(span));
	state->count += weight;
	if (weir_interval_is_infinite(&span))
	{
		state->infinite[span.month > 0] += weight;
		return;
	}
	state->months += weight * span.month;
	state->days += weight * span.day;
	state->time += (int128) weight * span.time;
}

WEIR_TYPED_LOOP(add_interval)

static void
combine_interval(Aggregator *call, char *cell, char *later)
{
	IntervalSum *state = weir_cell_fixed(call, cell);
	const IntervalSum *other = weir_cell_fixed(call, later);

	state->count += other->count;
	state->infinite[0] += other->infinite[0];
	state->infinite[1] += other->infinite[1];
	state->months += other->months;
	state->days += other->days;
	state->time += other->time;
}

static Datum
final_interval(Aggregator *call, char *cell, bool *isnull)
{
	const IntervalSum *state = weir_cell_fixed(call, cell);
	Interval *sum = palloc(sizeof(Interval));

	if (state->count == 0)
		return weir_null_result(isnull);
	if ((state->infinite[0] > 0) != (state->infinite[1] > 0))
		return DirectFunctionCall3(
			interval_in, CStringGetDatum(state->infinite[0] > 0 ? "-infinity" : "infinity"),
			ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

	sum->month = (int32) state->months;
	sum->day = (int32) state->days;
	sum->time = (int64) state->time;
	if (state->infinite[0] > 0 || sum->month != state->months || sum->day != state->days ||
		sum->time != state->time)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("interval out of range"));
	if (call->statistic == STATISTIC_SUM)
		return IntervalPGetDatum(sum);
	return DirectFunctionCall2(interval_div, IntervalPGetDatum(sum),
							   Float8GetDatum((float8) state->count));
}

void
weir_call_sum_intervals(Aggregator *call)
{
	static const Strategy strategy = SUM_STRATEGY(IntervalSum, add_interval, interval);

	call->strategy = &strategy;
	call->traits.vectorized = true;
	call->traits.final_can_fail = true;
}
