/*
 * decimal.c
 *		sum and avg of numeric, and variance and stddev of all exact types.
 *
 * A sum is a 128-bit integer with a decimal scale, plus a numeric for whatever
 * did not fit there.  PostgreSQL shows a sum with the greatest scale among its
 * inputs, so where those can be withdrawn, each scale is counted.
 *
 * Even a numeric ends, at 1e131072.  A sum that goes past that is an error, but only
 * for as long as the values that took it there have not been withdrawn.  So the numeric
 * wraps round, and a carry counts how often.  9e131071 + 9e131071 is 8e131071 with a
 * carry of 1.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "operator/aggregate/call.h"
#include "operator/decimal.h"

typedef struct DecimalSums
{
	int64 count;
	int64 nans;
	int64 infinite[2]; /* negative and positive */
	int32 scale;	   /* the greatest that was ever added */
	int32 overflowed;  /* in state of release 0.1, which had no carry: a sum is lost */
	Decimal sums[2];   /* by power: of the values, and of their squares */
} DecimalSums;

/* What has not fitted in one of the sums.  It is stored as the numeric, then any carry. */
typedef struct Excess
{
	Numeric value;
	int64 carry;
} Excess;

/* The varying parts: an Excess for each of the sums, and then this. */
#define SCALE_COUNTS 2

typedef struct ScaleCount
{
	int64 scale;
	int64 count;
} ScaleCount;

#define NUMERIC_OP(function, a, b) DirectFunctionCall2(numeric_##function, a, b)

static Datum
parse_numeric(const char *text)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

Datum
weir_int128_to_numeric(int128 mantissa, int scale)
{
	uint128 rest = mantissa < 0 ? -(uint128) mantissa : (uint128) mantissa;
	char *room = palloc(WEIR_DECIMAL_BYTES);
	char text[48];
	char *start = text + sizeof(text);

	if (weir_decimal_write((Decimal){mantissa, scale}, room))
		return PointerGetDatum(room);
	for (*--start = '\0'; rest > 0 || *start == '\0'; rest /= 10)
		*--start = (char) ('0' + rest % 10);
	return parse_numeric(psprintf("%s%se-%d", mantissa < 0 ? "-" : "", start, scale));
}

Datum
weir_numeric_statistic(Statistic statistic, Datum sum, int64 count)
{
	return statistic == STATISTIC_SUM ? sum
									  : NUMERIC_OP(div, sum, weir_int128_to_numeric(count, 0));
}

static Datum
to_numeric(Decimal decimal)
{
	return weir_int128_to_numeric(decimal.mantissa, decimal.scale);
}

static Excess
unpack_excess(const Slice *stored)
{
	Excess excess = {(Numeric) stored->data, 0};
	int len;

	weir_aggregate_check_state(stored->len > VARHDRSZ && VARATT_IS_4B_U(stored->data));
	len = (int) VARSIZE(stored->data);
	weir_aggregate_check_state(stored->len == len || stored->len == len + (int) sizeof(int64));
	if (stored->len > len)
		memcpy(&excess.carry, stored->data + len, sizeof(int64));
	return excess;
}

static Slice
pack_excess(Excess excess)
{
	Size len = VARSIZE(excess.value);
	char *bytes;

	if (excess.carry == 0)
		return WEIR_SLICE(excess.value, len);
	bytes = memcpy(palloc(len + sizeof(int64)), excess.value, len);
	memcpy(bytes + len, &excess.carry, sizeof(int64));
	return WEIR_SLICE(bytes, len + sizeof(int64));
}

/* A whole carry is more than a numeric can hold. */
static Datum
half_a_carry(bool negative)
{
	return parse_numeric(negative ? "-5e131071" : "5e131071");
}

/* Never fails. */
static Excess
add_excess(Excess a, Excess b)
{
	bool failed = false;
	Excess sum = {numeric_add_opt_error(a.value, b.value, &failed), a.carry + b.carry};
	bool negative;
	Datum half;

	if (likely(sum.value != NULL))
		return sum;

	/* Both have the same sign.  Each gives up half a carry, and then the sum fits. */
	negative = DatumGetBool(NUMERIC_OP(lt, NumericGetDatum(a.value), weir_int128_to_numeric(0, 0)));
	half = half_a_carry(negative);
	sum.value = DatumGetNumeric(NUMERIC_OP(add, NUMERIC_OP(sub, NumericGetDatum(a.value), half),
										   NUMERIC_OP(sub, NumericGetDatum(b.value), half)));
	sum.carry += negative ? -1 : 1;
	return sum;
}

/* Raises numeric's own error unless it fits, which takes five additions at most. */
static Datum
numeric_of_excess(Excess excess)
{
	Datum sum = NumericGetDatum(excess.value);

	for (int64 halves = 2 * Max(excess.carry, -excess.carry); halves > 0; halves--)
		sum = NUMERIC_OP(add, sum, half_a_carry(excess.carry < 0));
	return sum;
}

/* Adds to the part of a sum that is kept as a numeric. */
static void
add_slowly(Aggregator *call, char *cell, int power, Excess more)
{
	Slice *rest = weir_cell_varying(call, cell) + power;

	*rest = pack_excess(rest->len > 0 ? add_excess(unpack_excess(rest), more) : more);
}

static inline void
add_quickly(Aggregator *call, char *cell, int power, Decimal value)
{
	Decimal *sum = &((DecimalSums *) weir_cell_fixed(call, cell))->sums[power];
	int128 total;

	if (likely(weir_decimal_align(sum, &value)) &&
		likely(!__builtin_add_overflow(sum->mantissa, value.mantissa, &total)))
	{
		sum->mantissa = total;
		return;
	}
	add_slowly(call, cell, power, (Excess){DatumGetNumeric(to_numeric(*sum))});
	*sum = value;
}

static void
count_scale(Slice *stored, int64 scale, int64 change)
{
	ScaleCount *counts = (ScaleCount *) stored->data;
	int ncounts = stored->len / sizeof(ScaleCount);
	Size size = (ncounts + 1) * sizeof(ScaleCount);

	for (int i = 0; i < ncounts; i++)
	{
		if (counts[i].scale == scale)
		{
			counts[i].count += change;
			return;
		}
	}
	counts = counts ? repalloc(counts, size) : palloc(size);
	counts[ncounts] = (ScaleCount){scale, change};
	*stored = WEIR_SLICE(counts, size);
}

/* Adds weight times a value, or times its square, in numeric arithmetic. */
static void
add_numeric(Aggregator *call, char *cell, int power, Datum datum, int64 weight)
{
	Numeric value = DatumGetNumeric(datum);
	bool failed = false;
	Numeric term = numeric_mul_opt_error(value, int64_to_numeric(weight), &failed);

	if (term != NULL && power == 1)
		term = numeric_mul_opt_error(term, value, &failed);

	/* A square that overflows by itself counts as two carries, which is surely too much. */
	add_slowly(call, cell, power,
			   term ? (Excess){term} : (Excess){int64_to_numeric(0), 2 * weight});
}

/* Counts the value if it is NaN or infinite. */
static inline bool
add_special(DecimalSums *state, Datum value, int64 weight)
{
	uint16 header = weir_numeric_word(value, 0);

	if (likely((header & NUMERIC_HEADER_FORM) != NUMERIC_FORM_SPECIAL))
		return false;
	if (header & NUMERIC_SPECIAL_INFINITE)
		state->infinite[!(header & NUMERIC_SHORT_NEGATIVE)] += weight;
	else
		state->nans += weight;
	return true;
}

/* weight is +1 or -1. */
static inline void
add_decimal(Aggregator *call, char *cell, Datum datum, int64 weight)
{
	DecimalSums *state = weir_cell_fixed(call, cell);
	Decimal value = {0};
	Decimal square;
	bool fits = true;

	state->count += weight;
	if (call->type == NUMERICOID)
	{
		if (add_special(state, datum, weight))
			return;
		fits = weir_decimal_read(datum, &value);
		state->scale = Max(state->scale, value.scale);
		if (call->site->updating)
			count_scale(weir_cell_varying(call, cell) + SCALE_COUNTS, value.scale, weight);
	}
	else
		value.mantissa = call->type == INT8OID	 ? DatumGetInt64(datum)
						 : call->type == INT4OID ? DatumGetInt32(datum)
												 : DatumGetInt16(datum);

	if (fits)
		add_quickly(call, cell, 0, (Decimal){weight * value.mantissa, value.scale});
	else
		add_numeric(call, cell, 0, datum, weight);

	if (call->statistic <= STATISTIC_AVG)
		return;
	square.scale = 2 * value.scale;
	if (fits && !__builtin_mul_overflow(weight * value.mantissa, value.mantissa, &square.mantissa))
		add_quickly(call, cell, 1, square);
	else
		add_numeric(call, cell, 1, datum, weight);
}

WEIR_TYPED_LOOP(add_decimal)

static void
combine_decimal(Aggregator *call, char *cell, char *later)
{
	DecimalSums *state = weir_cell_fixed(call, cell);
	const DecimalSums *other = weir_cell_fixed(call, later);
	const Slice *varying = weir_cell_varying(call, later);
	const ScaleCount *counts = (const ScaleCount *) varying[SCALE_COUNTS].data;

	state->count += other->count;
	state->nans += other->nans;
	state->infinite[0] += other->infinite[0];
	state->infinite[1] += other->infinite[1];
	state->scale = Max(state->scale, other->scale);
	state->overflowed |= other->overflowed;
	for (int power = 0; power < 2; power++)
	{
		add_quickly(call, cell, power, other->sums[power]);
		if (varying[power].len > 0)
			add_slowly(call, cell, power, unpack_excess(&varying[power]));
	}
	for (Size i = 0; i < varying[SCALE_COUNTS].len / sizeof(ScaleCount); i++)
		count_scale(weir_cell_varying(call, cell) + SCALE_COUNTS, counts[i].scale, counts[i].count);
}

static int
scale_of(Datum value)
{
	return DatumGetInt32(DirectFunctionCall1(numeric_scale, value));
}

/* The greatest scale among the values that have not been withdrawn. */
static int
live_scale(Aggregator *call, char *cell)
{
	const Slice *stored = weir_cell_varying(call, cell) + SCALE_COUNTS;
	const ScaleCount *counts = (const ScaleCount *) stored->data;
	int scale = 0;

	if (!call->site->updating)
		return ((DecimalSums *) weir_cell_fixed(call, cell))->scale;
	for (Size i = 0; i < stored->len / sizeof(ScaleCount); i++)
	{
		if (counts[i].count > 0)
			scale = Max(scale, counts[i].scale);
	}
	return scale;
}

static Datum
read_sum(Aggregator *call, char *cell, int power)
{
	const DecimalSums *state = weir_cell_fixed(call, cell);
	const Slice *rest = weir_cell_varying(call, cell) + power;
	int scale = live_scale(call, cell) * (power + 1);
	Datum sum = to_numeric(state->sums[power]);

	if (state->overflowed)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("value overflows numeric format"));
	if (rest->len > 0)
		sum = numeric_of_excess(add_excess(unpack_excess(rest), (Excess){DatumGetNumeric(sum)}));
	return scale_of(sum) > scale ? NUMERIC_OP(round, sum, Int32GetDatum(scale)) : sum;
}

/*
 * stddev has the scale of its variance, while sqrt() picks a scale of its own.
 * A root with over twice the digits rounds to the same value as the exact one.
 */
static Datum
root_of(Datum variance)
{
	int scale = scale_of(variance);
	int digits = scale + 4 * VARSIZE(DatumGetPointer(variance));
	Datum padded = NUMERIC_OP(round, variance, Int32GetDatum(scale + 2 * digits));

	return NUMERIC_OP(round, DirectFunctionCall1(numeric_sqrt, padded), Int32GetDatum(scale));
}

static Datum
final_spread(Aggregator *call, char *cell, bool *isnull)
{
	const DecimalSums *state = weir_cell_fixed(call, cell);
	bool sample = call->statistic == STATISTIC_VAR_SAMP || call->statistic == STATISTIC_STDDEV_SAMP;
	Datum zero = weir_int128_to_numeric(0, 0);
	Datum sum;
	Datum spread;

	if (state->count <= sample)
		return weir_null_result(isnull);
	if (state->nans > 0 || state->infinite[0] > 0 || state->infinite[1] > 0)
		return parse_numeric("NaN");

	sum = read_sum(call, cell, 0);
	spread = NUMERIC_OP(mul, weir_int128_to_numeric(state->count, 0), read_sum(call, cell, 1));
	spread = NUMERIC_OP(sub, spread, NUMERIC_OP(mul, sum, sum));
	if (DatumGetBool(NUMERIC_OP(le, spread, zero)))
		return zero;
	spread = NUMERIC_OP(div, spread,
						weir_int128_to_numeric((int128) state->count * (state->count - sample), 0));
	return call->statistic >= STATISTIC_STDDEV_POP ? root_of(spread) : spread;
}

static Datum
final_decimal(Aggregator *call, char *cell, bool *isnull)
{
	const DecimalSums *state = weir_cell_fixed(call, cell);

	if (call->statistic > STATISTIC_AVG)
		return final_spread(call, cell, isnull);
	if (state->count == 0)
		return weir_null_result(isnull);
	if (state->nans > 0 || (state->infinite[0] > 0 && state->infinite[1] > 0))
		return parse_numeric("NaN");
	if (state->infinite[0] > 0 || state->infinite[1] > 0)
		return parse_numeric(state->infinite[0] > 0 ? "-Infinity" : "Infinity");
	return weir_numeric_statistic(call->statistic, read_sum(call, cell, 0), state->count);
}

void
weir_call_sum_decimals(Aggregator *call)
{
	static const Strategy strategy = {.fixed_size = sizeof(DecimalSums),
									  .nvarying = SCALE_COUNTS + 1,
									  .add = add_decimal_loop,
									  .add_value = add_decimal,
									  .combine = combine_decimal,
									  .final = final_decimal};

	call->strategy = &strategy;
	call->traits.vectorized = true;
	call->traits.final_can_fail = call->type == NUMERICOID;
}
