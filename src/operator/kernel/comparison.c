/*
 * comparison.c
 *		Typed loops for comparisons and IN lists.
 *
 * Integers, times and floats are all compared as int64 keys that sort as the
 * values do.  Text is only tested for equality, and only where that means equal
 * bytes.  None of these loops can fail.
 */
#include "postgres.h"

#include <math.h>

#include "utils/array.h"
#include "utils/lsyscache.h"

#include "batch/select.h"
#include "compat.h"
#include "operator/kernel/kernel.h"

/* Longer lists are searched by halves if they hold keys, and left to the interpreter if text. */
#define SHORT_LIST 16

typedef struct Comparison
{
	/* The answer in each case. */
	bool less;
	bool equal;
	bool greater;

	Oid types[2];
	int16 lens[2];

	/* The right-hand sides of a list: text values, or keys in order. */
	int count;
	const Datum *texts;
	int64 *keys;
} Comparison;

/*
 * A comparison with a constant, as a test for a range of keys.  One unsigned comparison makes it,
 * in the arithmetic of the values' own width, so that they need not be widened.  That wraps
 * around: for a smallint, "<> 5" is the range from 6 by way of 32767 and -32768 to 4.
 */
typedef struct KeyRange
{
	const Comparison *comparison;
	int side; /* that varies */
	uint64 mask;
	uint64 first;
	uint64 span; /* from there to the last key for which the comparison holds */
} KeyRange;

/* NaN is above all other floats, and the two zeros are equal. */
static const int64 *
keys_of(const Comparison *comparison, int side, const Datum *values, int count)
{
	const float8 *numbers;
	int64 *keys;

	if (!weir_type_is_float(comparison->types[side]))
		return weir_widen_integers(values, comparison->lens[side], count);
	numbers = weir_widen_floats(values, comparison->types[side], count);
	keys = palloc(count * sizeof(int64));
	for (int i = 0; i < count; i++)
	{
		int64 bits = (int64) Float8GetDatum(numbers[i]);

		keys[i] = isnan(numbers[i]) ? PG_INT64_MAX : bits < 0 ? PG_INT64_MIN - bits : bits;
	}
	weir_widened_free(numbers, values);
	return keys;
}

WEIR_SIMD static bool
compare_keys(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	const Comparison *comparison = call->detail;
	const int64 *a = keys_of(comparison, 0, args[0], count);
	const int64 *b = keys_of(comparison, 1, args[1], count);
	Datum less = comparison->less;
	Datum equal = comparison->equal;
	Datum greater = comparison->greater;

	for (int i = 0; i < count; i++)
		result[i] = a[i] < b[i] ? less : a[i] > b[i] ? greater : equal;
	weir_widened_free(a, args[0]);
	weir_widened_free(b, args[1]);
	return true;
}

static inline const int64 *
keys_for_range(const KeyRange *range, const Datum *values, int count)
{
	return weir_type_is_float(range->comparison->types[range->side])
			   ? keys_of(range->comparison, range->side, values, count)
			   : (const int64 *) values;
}

static inline bool
is_in_range(KeyRange range, int64 key)
{
	return (((uint64) key - range.first) & range.mask) <= range.span;
}

WEIR_SIMD static bool
test_range(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	KeyRange range = *(const KeyRange *) call->detail;
	const int64 *keys = keys_for_range(&range, args[range.side], count);

	WEIR_UNROLLED
	for (int i = 0; i < count; i++)
		result[i] = is_in_range(range, keys[i]);
	weir_widened_free(keys, args[range.side]);
	return true;
}

WEIR_SIMD static int
select_range(Kernel *kernel, const Batch *batch, int32 *rows)
{
	const CallKernel *call = (const CallKernel *) kernel;
	KeyRange range = *(const KeyRange *) call->detail;
	Column column = weir_kernel_run(call->args[range.side], batch);
	int nrows = batch->nrows;
	const int64 *keys = keys_for_range(&range, column.values, nrows);
	bool holds[WEIR_BATCH_ROWS];

	for (int row = 0; row < nrows; row++)
		holds[row] = is_in_range(range, keys[row]);
	weir_widened_free(keys, column.values);
	for (int row = 0; column.isnull != NULL && row < nrows; row++)
		holds[row] &= !column.isnull[row];
	return weir_rows_flagged(holds, nrows, rows);
}

/* Takes a comparison that has a constant on the other side, unless its answer is foregone. */
static bool
plan_range(CallKernel *call, int side)
{
	const Comparison *comparison = call->detail;
	int len = weir_type_is_float(comparison->types[side]) ? sizeof(int64) : comparison->lens[side];
	int64 key = *keys_of(comparison, !side, &call->constants[!side]->constvalue, 1);
	int64 greatest = PG_INT64_MAX >> (64 - 8 * len);
	int64 least = -greatest - 1;
	bool below = side == 0 ? comparison->less : comparison->greater;
	bool above = side == 0 ? comparison->greater : comparison->less;
	uint64 mask = PG_UINT64_MAX >> (64 - 8 * len);
	KeyRange *range;
	int64 first;
	int64 last;

	if (key <= least || key >= greatest)
		return false;
	if (comparison->equal)
	{
		first = below ? least : key;
		last = above ? greatest : key;
	}
	else
	{
		first = above ? key + 1 : least;
		last = below ? key - 1 : greatest;
	}
	range = palloc(sizeof(KeyRange));
	*range = (KeyRange){comparison, side, mask, first, ((uint64) last - first) & mask};
	call->loop = test_range;
	call->kernel.select = select_range;
	call->detail = range;
	return true;
}

static inline bool
same_text(Datum a, Datum b)
{
	const char *x = DatumGetPointer(a);
	const char *y = DatumGetPointer(b);

	return VARSIZE_ANY_EXHDR(x) == VARSIZE_ANY_EXHDR(y) &&
		   memcmp(VARDATA_ANY(x), VARDATA_ANY(y), VARSIZE_ANY_EXHDR(x)) == 0;
}

static bool
compare_texts(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	bool equal = ((const Comparison *) call->detail)->equal;

	for (int i = 0; i < count; i++)
		result[i] = BoolGetDatum(same_text(args[0][i], args[1][i]) == equal);
	return true;
}

static int
order_keys(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

WEIR_SIMD static void
mark_key(const int64 *keys, int64 key, Datum mark, Datum *result, int count)
{
	for (int i = 0; i < count; i++)
		result[i] = keys[i] == key ? mark : result[i];
}

static bool
find_keys(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	const Comparison *list = call->detail;
	const int64 *keys = keys_of(list, 0, args[0], count);
	Datum if_found = list->equal;

	for (int i = 0; i < count; i++)
		result[i] = !if_found;
	if (list->count > SHORT_LIST)
	{
		for (int i = 0; i < count; i++)
			if (bsearch(&keys[i], list->keys, list->count, sizeof(int64), order_keys) != NULL)
				result[i] = if_found;
	}
	else
		for (int item = 0; item < list->count; item++)
			mark_key(keys, list->keys[item], if_found, result, count);
	weir_widened_free(keys, args[0]);
	return true;
}

static bool
find_texts(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	const Comparison *list = call->detail;

	for (int i = 0; i < count; i++)
	{
		bool found = false;

		for (int item = 0; item < list->count && !found; item++)
			found = same_text(args[0][i], list->texts[item]);
		result[i] = BoolGetDatum(found == list->equal);
	}
	return true;
}

static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

static bool
compare_as_keys(Oid left, Oid right)
{
	if (weir_time_is_integer(left))
		return weir_time_is_integer(right);
	if (weir_type_is_float(left))
		return weir_type_is_float(right);
	return left == right && (weir_time_is_type(left) || left == TIMEOID || left == BOOLOID);
}

bool
weir_call_is_comparison(const CallKernel *call)
{
	static const char *const operators[] = {"<", "<=", "=", "<>", ">=", ">"};

	for (int i = 0; i < lengthof(operators); i++)
		if (strcmp(call->name, operators[i]) == 0)
			return true;
	return false;
}

/* NULL unless the call is a comparison that has a loop. */
static Comparison *
describe_comparison(const CallKernel *call, Oid left, Oid right)
{
	Comparison *comparison;
	bool ordering;

	if (!weir_call_is_comparison(call))
		return NULL;
	comparison = palloc(sizeof(Comparison));
	*comparison = (Comparison){.less = strchr(call->name, '<') != NULL,
							   .equal = strchr(call->name, '=') != NULL,
							   .greater = strchr(call->name, '>') != NULL,
							   .types = {left, right},
							   .lens = {get_typlen(left), get_typlen(right)}};
	ordering = comparison->less != comparison->greater;
	if (compare_as_keys(left, right))
		return comparison;
	if (!ordering && left == right && type_is_enum(left))
		return comparison;
	if (!ordering && is_text(left) && is_text(right) && OidIsValid(call->collation) &&
		get_collation_isdeterministic(call->collation))
		return comparison;
	return NULL;
}

bool
weir_call_comparison(CallKernel *call)
{
	if (call->nargs != 2 ||
		(call->detail = describe_comparison(call, call->types[0], call->types[1])) == NULL)
		return false;
	if (!is_text(call->types[0]) && (call->constants[0] == NULL) != (call->constants[1] == NULL) &&
		plan_range(call, call->constants[0] != NULL))
		return true;
	call->loop = is_text(call->types[0]) ? compare_texts : compare_keys;
	call->needs_constants = true;
	return true;
}

/* Takes "= ANY" and "<> ALL" over a constant array that is not empty and holds no NULL. */
bool
weir_call_membership(CallKernel *call, const ScalarArrayOpExpr *expr)
{
	ArrayType *array;
	Comparison *list;
	Datum *items;
	int16 len;
	bool byval;
	char align;

	if (call->constants[1] == NULL || call->constants[0] != NULL ||
		strcmp(call->name, expr->useOr ? "=" : "<>") != 0)
		return false;
	array = DatumGetArrayTypeP(call->constants[1]->constvalue);
	list = describe_comparison(call, call->types[0], getBaseType(ARR_ELEMTYPE(array)));
	if (list == NULL || ARR_NDIM(array) == 0 || array_contains_nulls(array))
		return false;
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &len, &byval, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), len, byval, align, &items, NULL, &list->count);
	call->detail = list;
	if (is_text(call->types[0]))
	{
		list->texts = items;
		call->loop = find_texts;
		return list->count <= SHORT_LIST;
	}
	list->keys = unconstify(int64 *, keys_of(list, 1, items, list->count));
	qsort(list->keys, list->count, sizeof(int64), order_keys);
	call->loop = find_keys;
	return true;
}
