/*
 * arithmetic.c
 *		Typed loops for arithmetic and casts on integers and floats.
 *
 * Integers are computed as int64 and then checked against the result's range.
 * Floats are computed as float8; rounding that to float4 gives the same value as
 * float4 arithmetic for the four operations here.  Checks are gathered over the
 * whole loop, so that it has no exit and can be vectorized.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "utils/lsyscache.h"

#include "operator/kernel/kernel.h"

typedef struct Arithmetic
{
	char operation; /* one of + - * / % */
	int16 lens[2];
	int16 result_len;
} Arithmetic;

WEIR_SIMD static bool
all_fit(const Datum *values, int len, int count)
{
	uint64 half = (uint64) 1 << (8 * len - 1);
	uint64 bits = 0;

	if (len == sizeof(int64))
		return true;
	for (int i = 0; i < count; i++)
		bits |= values[i] + half;
	return bits < 2 * half;
}

/* A sum has overflowed if its sign differs from that of both terms. */
WEIR_SIMD static bool
add_integers(const int64 *a, const int64 *b, bool subtract, int64 *result, int count)
{
	int64 overflow = 0;

	if (subtract)
		for (int i = 0; i < count; i++)
		{
			int64 difference = (int64) ((uint64) a[i] - b[i]);

			overflow |= (a[i] ^ difference) & (a[i] ^ b[i]);
			result[i] = difference;
		}
	else
		for (int i = 0; i < count; i++)
		{
			int64 sum = (int64) ((uint64) a[i] + b[i]);

			overflow |= (a[i] ^ sum) & (b[i] ^ sum);
			result[i] = sum;
		}
	return overflow >= 0;
}

static bool
multiply_integers(const int64 *a, const int64 *b, int64 *result, int count)
{
	bool overflow = false;

	for (int i = 0; i < count; i++)
		overflow |= pg_mul_s64_overflow(a[i], b[i], &result[i]);
	return !overflow;
}

static bool
divide_integers(const int64 *a, const int64 *b, bool remainder, int64 *result, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (unlikely(b[i] == 0 || a[i] == PG_INT64_MIN))
			return false;

		/* Many processors divide 32 bits several times as fast as 64. */
		if ((uint64) (a[i] | b[i]) <= PG_UINT32_MAX)
			result[i] = remainder ? (uint32) a[i] % (uint32) b[i] : (uint32) a[i] / (uint32) b[i];
		else
			result[i] = remainder ? a[i] % b[i] : a[i] / b[i];
	}
	return true;
}

static bool
compute_integers(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	const Arithmetic *arithmetic = call->detail;
	const int64 *a = weir_widen_integers(args[0], arithmetic->lens[0], count);
	const int64 *b = weir_widen_integers(args[1], arithmetic->lens[1], count);
	char operation = arithmetic->operation;
	bool done;

	if (operation == '+' || operation == '-')
		done = add_integers(a, b, operation == '-', (int64 *) result, count);
	else if (operation == '*')
		done = multiply_integers(a, b, (int64 *) result, count);
	else
		done = divide_integers(a, b, operation == '%', (int64 *) result, count);
	weir_widened_free(a, args[0]);
	weir_widened_free(b, args[1]);
	return done && all_fit(result, arithmetic->result_len, count);
}

WEIR_SIMD static void
apply_to_floats(char operation, const float8 *a, const float8 *b, float8 *result, int count)
{
	if (operation == '+')
		for (int i = 0; i < count; i++)
			result[i] = a[i] + b[i];
	else if (operation == '-')
		for (int i = 0; i < count; i++)
			result[i] = a[i] - b[i];
	else if (operation == '*')
		for (int i = 0; i < count; i++)
			result[i] = a[i] * b[i];
	else
		for (int i = 0; i < count; i++)
			result[i] = a[i] / b[i];
}

/* Whether all results are finite, and too small only where an operand is zero. */
WEIR_SIMD static bool
all_ordinary(const float8 *a, const float8 *b, const float8 *result, float8 least, float8 greatest,
			 int count)
{
	int64 odd = 0;

	for (int i = 0; i < count; i++)
	{
		float8 size = fabs(result[i]);

		odd |= (!(size <= greatest)) | ((size < least) & (a[i] != 0) & (b[i] != 0));
	}
	return !odd;
}

static bool
compute_floats(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	char operation = ((const Arithmetic *) call->detail)->operation;
	const float8 *a = weir_widen_floats(args[0], call->types[0], count);
	const float8 *b = weir_widen_floats(args[1], call->types[1], count);
	float8 *wide = (float8 *) result;
	bool narrow = call->result_type == FLOAT4OID;
	float8 least = operation == '+' || operation == '-' ? 0 : narrow ? FLT_MIN : DBL_MIN;
	bool done;

	apply_to_floats(operation, a, b, wide, count);
	done = all_ordinary(a, b, wide, least, narrow ? FLT_MAX : DBL_MAX, count);
	if (done && narrow)
		for (int i = 0; i < count; i++)
			result[i] = Float4GetDatum((float4) wide[i]);
	weir_widened_free(a, args[0]);
	weir_widened_free(b, args[1]);
	return done;
}

static bool
cast_integers(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	const Arithmetic *arithmetic = call->detail;
	const int64 *wide = weir_widen_integers(args[0], arithmetic->lens[0], count);

	if (call->result_type == FLOAT8OID)
		for (int i = 0; i < count; i++)
			result[i] = Float8GetDatum((float8) wide[i]);
	else
		memcpy(result, wide, count * sizeof(int64));
	weir_widened_free(wide, args[0]);
	return all_fit(result, arithmetic->result_len, count);
}

static bool
cast_float4(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	for (int i = 0; i < count; i++)
		result[i] = Float8GetDatum(DatumGetFloat4(args[0][i]));
	return true;
}

static CallLoop
loop_for_cast(const CallKernel *call)
{
	bool to_float = strcmp(call->name, "float8") == 0;

	if (to_float && call->types[0] == FLOAT4OID)
		return cast_float4;
	if (weir_time_is_integer(call->types[0]) &&
		(to_float || strcmp(call->name, "int2") == 0 || strcmp(call->name, "int4") == 0 ||
		 strcmp(call->name, "int8") == 0))
		return cast_integers;
	return NULL;
}

static char
operation_named(const char *name)
{
	if (strcmp(name, "mod") == 0)
		return '%';
	return strlen(name) == 1 && strchr("+-*/%", name[0]) ? name[0] : '\0';
}

bool
weir_call_arithmetic(CallKernel *call)
{
	char operation = call->nargs == 2 ? operation_named(call->name) : '\0';
	Arithmetic *arithmetic;

	if (call->nargs == 1)
		call->loop = loop_for_cast(call);
	else if (operation && weir_time_is_integer(call->types[0]) &&
			 weir_time_is_integer(call->types[1]))
		call->loop = compute_integers;
	else if (operation && weir_type_is_float(call->types[0]) && weir_type_is_float(call->types[1]))
		call->loop = compute_floats;
	if (call->loop == NULL)
		return false;

	arithmetic = palloc0(sizeof(Arithmetic));
	arithmetic->operation = operation;
	for (int i = 0; i < call->nargs; i++)
		arithmetic->lens[i] = get_typlen(call->types[i]);
	arithmetic->result_len = get_typlen(call->result_type);
	call->detail = arithmetic;
	call->needs_constants = true;
	call->kernel.can_fail = call->nargs == 2 || arithmetic->result_len < arithmetic->lens[0];
	return true;
}
