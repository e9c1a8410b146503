/*
 * numeric.c
 *		Typed loops for sums, differences, products and comparisons of numeric.
 *
 * These are exact, so integers with a scale give what PostgreSQL gives: a sum has
 * the greater scale of its terms, and a product the sum of its factors' scales.
 * A row whose numbers are too long or not finite goes to the function itself.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "operator/decimal.h"
#include "operator/kernel/kernel.h"

typedef struct Operand
{
	const Datum *values; /* NULL for a constant */
	Decimal constant;
	bool fits;
} Operand;

static Operand
make_operand(const CallKernel *call, const Datum *const *args, int arg)
{
	Operand operand = {args[arg]};

	if (operand.values == NULL)
		operand.fits = weir_decimal_read(
			PointerGetDatum(PG_DETOAST_DATUM_PACKED(call->constants[arg]->constvalue)),
			&operand.constant);
	return operand;
}

static inline bool
read_operand(const Operand *operand, int row, Decimal *decimal)
{
	if (operand->values != NULL)
		return weir_decimal_read(operand->values[row], decimal);
	*decimal = operand->constant;
	return operand->fits;
}

static inline bool
apply(char operation, Decimal *a, Decimal b)
{
	if (operation == '*')
	{
		a->scale += b.scale;
		return !__builtin_mul_overflow(a->mantissa, b.mantissa, &a->mantissa);
	}
	return weir_decimal_align(a, &b) &&
		   !__builtin_add_overflow(a->mantissa, operation == '-' ? -b.mantissa : b.mantissa,
								   &a->mantissa);
}

static bool
compute_numerics(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	Operand left = make_operand(call, args, 0);
	Operand right = make_operand(call, args, 1);
	char *room = palloc(count * WEIR_DECIMAL_BYTES);
	Size bytes = 0;

	for (int i = 0; i < count; i++, room += WEIR_DECIMAL_BYTES)
	{
		Decimal a;
		Decimal b;

		result[i] = PointerGetDatum(room);
		if (likely(read_operand(&left, i, &a) && read_operand(&right, i, &b) &&
				   apply(call->name[0], &a, b) && weir_decimal_write(a, room)))
			continue;
		result[i] = weir_call_row(call, args, i);
		bytes += VARSIZE(DatumGetPointer(result[i]));
		weir_kernel_check_size(bytes, i + 1, count);
	}
	return true;
}

static bool
compare_numerics(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	Operand left = make_operand(call, args, 0);
	Operand right = make_operand(call, args, 1);
	bool less = strchr(call->name, '<') != NULL;
	bool equal = strchr(call->name, '=') != NULL;
	bool greater = strchr(call->name, '>') != NULL;

	for (int i = 0; i < count; i++)
	{
		Decimal a;
		Decimal b;

		if (likely(read_operand(&left, i, &a) && read_operand(&right, i, &b) &&
				   weir_decimal_align(&a, &b)))
			result[i] = BoolGetDatum(a.mantissa < b.mantissa   ? less
									 : a.mantissa > b.mantissa ? greater
															   : equal);
		else
			result[i] = weir_call_row(call, args, i);
	}
	return true;
}

static bool
cast_to_numeric(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	const int64 *wide = weir_widen_integers(args[0], get_typlen(call->types[0]), count);
	char *room = palloc(count * WEIR_DECIMAL_BYTES);

	for (int i = 0; i < count; i++, room += WEIR_DECIMAL_BYTES)
	{
		weir_decimal_write((Decimal){wide[i], 0}, room);
		result[i] = PointerGetDatum(room);
	}
	weir_widened_free(wide, args[0]);
	return true;
}

bool
weir_call_numeric(CallKernel *call)
{
	if (call->nargs == 1 && strcmp(call->name, "numeric") == 0 &&
		weir_time_is_integer(call->types[0]))
	{
		call->loop = cast_to_numeric;
		call->needs_constants = true;
		return true;
	}
	if (call->nargs != 2 || call->types[0] != NUMERICOID || call->types[1] != NUMERICOID)
		return false;
	if (weir_call_is_comparison(call))
		call->loop = compare_numerics;
	else if (strlen(call->name) == 1 && strchr("+-*", call->name[0]) != NULL)
		call->loop = compute_numerics;
	call->needs_constants = call->constants[0] != NULL && call->constants[1] != NULL;
	call->kernel.can_fail = call->loop == compute_numerics;
	return call->loop != NULL;
}
