/*
 * float.c
 *		sum and avg of real and double precision.
 *
 * Rows that are only ever added, in order, are summed as PostgreSQL sums them.
 * Subtraction does not undo rounding, and sums of parts round differently from
 * one another, so all other sums are exact and are rounded once, when read.
 *
 * An exact sum is a fixed-point number whose unit is the least double.  It has
 * a limb for each 64 binary places that its values have touched.  Limbs have
 * 128 bits, so that carries can wait until the sum is read.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"

#include "operator/aggregate/call.h"

#define FRACTION_BITS 52
#define LEAST_EXPONENT (-1074)
#define MAX_LIMBS 33

typedef struct RunningSum
{
	int64 count;
	float8 sum;
} RunningSum;

typedef struct ExactSum
{
	int64 count;
	int64 nans;
	int64 infinite[2]; /* negative and positive */
	int64 negative_zeros;
	int64 lowest; /* the place of the first limb */
} ExactSum;

static inline float8
widen(const Aggregator *call, Datum value)
{
	return call->type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value);
}

static Datum
float_result(const Aggregator *call, float8 sum, int64 count)
{
	/* PostgreSQL starts an average from zero, and so never gets -0. */
	if (call->statistic == STATISTIC_AVG)
		return Float8GetDatum((sum + 0.0) / count);
	if (call->type == FLOAT8OID)
		return Float8GetDatum(sum);
	if (isinf((float4) sum) && !isinf(sum))
		float_overflow_error();
	return Float4GetDatum((float4) sum);
}

static inline void
add_running(Aggregator *call, char *cell, Datum value, int64 weight)
{
	RunningSum *state = weir_cell_fixed(call, cell);

	if (state->count++ == 0)
		state->sum = widen(call, value);
	else if (call->type == FLOAT4OID && call->statistic == STATISTIC_SUM)
		state->sum = float4_pl((float4) state->sum, DatumGetFloat4(value));
	else
		state->sum = float8_pl(state->sum, widen(call, value));
}

WEIR_TYPED_LOOP(add_running)

static Datum
final_running(Aggregator *call, char *cell, bool *isnull)
{
	const RunningSum *state = weir_cell_fixed(call, cell);

	if (state->count == 0)
		return weir_null_result(isnull);
	return float_result(call, state->sum, state->count);
}

static int
count_limbs(const ExactSum *state, const Slice *limbs)
{
	int nlimbs = limbs->len / sizeof(int128);

	weir_aggregate_check_state(state->lowest >= 0 && state->lowest <= MAX_LIMBS - nlimbs);
	return nlimbs;
}

/* The limbs from a place on, after making room for that many. */
static int128 *
limbs_at(ExactSum *state, Slice *limbs, int place, int wanted)
{
	int nlimbs = count_limbs(state, limbs);

	if (nlimbs == 0)
		state->lowest = place;
	if (place < state->lowest || place + wanted > state->lowest + nlimbs)
	{
		int lowest = Min(place, state->lowest);
		Size size = (Max(place + wanted, state->lowest + nlimbs) - lowest) * sizeof(int128);
		int128 *wider = palloc0(size);

		if (nlimbs > 0)
			memcpy(wider + (state->lowest - lowest), limbs->data, nlimbs * sizeof(int128));
		*limbs = WEIR_SLICE(wider, size);
		state->lowest = lowest;
	}
	return (int128 *) limbs->data + (place - state->lowest);
}

static inline void
add_exact(Aggregator *call, char *cell, Datum datum, int64 weight)
{
	ExactSum *state = weir_cell_fixed(call, cell);
	float8 value = widen(call, datum);
	uint64 bits;
	int shift;
	uint128 mantissa;
	int128 *limbs;

	state->count += weight;
	if (isnan(value))
		state->nans += weight;
	else if (isinf(value))
		state->infinite[value > 0] += weight;
	else if (value == 0)
		state->negative_zeros += signbit(value) ? weight : 0;
	else
	{
		memcpy(&bits, &value, sizeof(bits));
		mantissa = bits & ((UINT64CONST(1) << FRACTION_BITS) - 1);
		shift = (bits >> FRACTION_BITS) & 0x7ff;
		if (shift > 0) /* not subnormal */
		{
			mantissa |= UINT64CONST(1) << FRACTION_BITS;
			shift--;
		}
		mantissa <<= shift % 64;
		if (value < 0)
			weight = -weight;
		limbs = limbs_at(state, weir_cell_varying(call, cell), shift / 64, 2);
		limbs[0] += (int128) weight * (uint64) mantissa;
		limbs[1] += (int128) weight * (uint64) (mantissa >> 64);
	}
}

WEIR_TYPED_LOOP(add_exact)

static void
combine_exact(Aggregator *call, char *cell, char *later)
{
	ExactSum *state = weir_cell_fixed(call, cell);
	const ExactSum *other = weir_cell_fixed(call, later);
	const Slice *more = weir_cell_varying(call, later);
	int nmore = count_limbs(other, more);

	state->count += other->count;
	state->nans += other->nans;
	state->infinite[0] += other->infinite[0];
	state->infinite[1] += other->infinite[1];
	state->negative_zeros += other->negative_zeros;
	if (nmore > 0)
	{
		int128 *limbs = limbs_at(state, weir_cell_varying(call, cell), other->lowest, nmore);

		for (int i = 0; i < nmore; i++)
			limbs[i] += ((const int128 *) more->data)[i];
	}
}

/* Writes sign times the limbs as nlimbs + 1 words.  Returns false if that is negative. */
static bool
carry_limbs(const int128 *limbs, int nlimbs, int sign, uint64 *words)
{
	int128 carry = 0;

	for (int i = 0; i < nlimbs; i++)
	{
		carry += sign * limbs[i];
		words[i] = (uint64) carry;
		carry >>= 64;
	}
	words[nlimbs] = (uint64) carry;
	return carry >= 0;
}

static float8
round_limbs(const ExactSum *state, const Slice *limbs)
{
	uint64 words[MAX_LIMBS + 2] = {0}; /* the first stays 0, so that any other has one below it */
	int nlimbs = count_limbs(state, limbs);
	int top = nlimbs + 1;
	int sign = 1;
	uint128 leading;
	float8 sum;

	if (!carry_limbs((const int128 *) limbs->data, nlimbs, sign, words + 1))
		carry_limbs((const int128 *) limbs->data, nlimbs, sign = -1, words + 1);
	while (top > 1 && words[top] == 0)
		top--;

	/* Two words have bits to spare, the last of which can stand for all that is below them. */
	leading = (uint128) words[top] << 64 | words[top - 1];
	for (int i = 0; i < top - 1; i++)
		leading |= words[i] != 0;
	sum = ldexp((float8) leading, 64 * (state->lowest + top - 2) + LEAST_EXPONENT);
	if (isinf(sum))
		float_overflow_error();
	return sign * sum;
}

static Datum
final_exact(Aggregator *call, char *cell, bool *isnull)
{
	const ExactSum *state = weir_cell_fixed(call, cell);
	float8 sum;

	if (state->count == 0)
		return weir_null_result(isnull);
	if (state->nans > 0 || (state->infinite[0] > 0 && state->infinite[1] > 0))
		sum = get_float8_nan();
	else if (state->infinite[0] > 0 || state->infinite[1] > 0)
		sum = state->infinite[0] > 0 ? -get_float8_infinity() : get_float8_infinity();
	else if (state->negative_zeros == state->count)
		sum = -0.0;
	else
		sum = round_limbs(state, weir_cell_varying(call, cell));
	return float_result(call, sum, state->count);
}

void
weir_call_sum_floats(Aggregator *call, bool exactly)
{
	static const Strategy running = {.fixed_size = sizeof(RunningSum),
									 .add = add_running_loop,
									 .add_value = add_running,
									 .final = final_running};
	static const Strategy exact = {.fixed_size = sizeof(ExactSum),
								   .nvarying = 1,
								   .add = add_exact_loop,
								   .add_value = add_exact,
								   .combine = combine_exact,
								   .final = final_exact};

	call->strategy = exactly ? &exact : &running;
	call->traits.vectorized = true;
	call->traits.add_can_fail = !exactly;
	call->traits.final_can_fail = exactly;
}
