/*
 * extreme.c
 *		min, max, bool_and, bool_or, weir.first and weir.last without withdrawals.
 *
 * The state is the best row so far.  Integers, floats and times are held in the
 * fixed part and compared inline.  Other types go through their sort support,
 * and only the best row of a batch is compared with the stored one.
 */
#include "postgres.h"

#include "utils/float.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "operator/aggregate/call.h"

typedef struct TypedExtreme
{
	int64 seen;
	Datum best;
} TypedExtreme;

typedef struct RowExtreme
{
	RowFormat *format;
	int column; /* the argument that is compared */
	SortSupportData order;
	bool later_wins;
} RowExtreme;

static void
combine_typed(Aggregator *call, char *cell, char *later)
{
	const TypedExtreme *other = weir_cell_fixed(call, later);

	if (other->seen)
		call->strategy->add_value(call, cell, other->best, 1);
}

static Datum
final_typed(Aggregator *call, char *cell, bool *isnull)
{
	const TypedExtreme *state = weir_cell_fixed(call, cell);

	*isnull = !state->seen;
	return state->best;
}

#define LESS(a, b) ((a) < (b))
#define GREATER(a, b) ((a) > (b))

/* Of equal values, such as 0 and -0, PostgreSQL keeps the later. */
#define ADD_TO_EXTREME(name, get, beats)                                                           \
	static inline void add_##name(Aggregator *call, char *cell, Datum value, int64 weight)         \
	{                                                                                              \
		TypedExtreme *state = weir_cell_fixed(call, cell);                                         \
                                                                                                   \
		state->best =                                                                              \
			((state->seen != 0) & beats(get(state->best), get(value))) ? state->best : value;      \
		state->seen = true;                                                                        \
	}

#define EXTREME_STRATEGY(name)                                                                     \
	static const Strategy name = {.fixed_size = sizeof(TypedExtreme),                              \
								  .add = add_##name##_loop,                                        \
								  .add_value = add_##name,                                         \
								  .combine = combine_typed,                                        \
								  .final = final_typed}

#define FLOAT_EXTREME(name, get, beats)                                                            \
	ADD_TO_EXTREME(name, get, beats)                                                               \
	WEIR_TYPED_LOOP(add_##name)                                                                    \
	EXTREME_STRATEGY(name)

/* No value is worse than worst. */
#define INTEGER_EXTREME(name, get, beats, worst)                                                   \
	ADD_TO_EXTREME(name, get, beats)                                                               \
	static inline int64 fold_##name(int64 best, Datum value)                                       \
	{                                                                                              \
		return beats(best, get(value)) ? best : get(value);                                        \
	}                                                                                              \
	static void add_##name##_loop(Aggregator *call, const CallInput *input)                        \
	{                                                                                              \
		if (input->sizes == NULL)                                                                  \
			weir_call_loop(call, input, add_##name);                                               \
		else                                                                                       \
			add_folded(call, input, weir_call_fold(input, worst, fold_##name));                    \
	}                                                                                              \
	EXTREME_STRATEGY(name)

static void
add_folded(Aggregator *call, const CallInput *input, const int64 *best)
{
	for (int cell = 0; cell < input->ncells; cell++)
		if (input->sizes[cell] > 0)
			call->strategy->add_value(call, weir_input_cell(input, cell), (Datum) best[cell], 1);
}

INTEGER_EXTREME(min_bool, DatumGetBool, LESS, PG_INT64_MAX);
INTEGER_EXTREME(max_bool, DatumGetBool, GREATER, PG_INT64_MIN);
INTEGER_EXTREME(min_int2, DatumGetInt16, LESS, PG_INT64_MAX);
INTEGER_EXTREME(max_int2, DatumGetInt16, GREATER, PG_INT64_MIN);
INTEGER_EXTREME(min_int4, DatumGetInt32, LESS, PG_INT64_MAX);
INTEGER_EXTREME(max_int4, DatumGetInt32, GREATER, PG_INT64_MIN);
INTEGER_EXTREME(min_int8, DatumGetInt64, LESS, PG_INT64_MAX);
INTEGER_EXTREME(max_int8, DatumGetInt64, GREATER, PG_INT64_MIN);
FLOAT_EXTREME(min_float4, DatumGetFloat4, float4_lt);
FLOAT_EXTREME(max_float4, DatumGetFloat4, float4_gt);
FLOAT_EXTREME(min_float8, DatumGetFloat8, float8_lt);
FLOAT_EXTREME(max_float8, DatumGetFloat8, float8_gt);

static const Strategy *
typed_strategy(Oid type, Oid sortop)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	bool least = sortop == entry->lt_opr;

	if (!least && sortop != entry->gt_opr)
		return NULL;
	switch (type)
	{
		case BOOLOID:
			return least ? &min_bool : &max_bool;
		case INT2OID:
			return least ? &min_int2 : &max_int2;
		case INT4OID:
		case DATEOID:
			return least ? &min_int4 : &max_int4;
		case INT8OID:
		case MONEYOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return least ? &min_int8 : &max_int8;
		case FLOAT4OID:
			return least ? &min_float4 : &max_float4;
		case FLOAT8OID:
			return least ? &min_float8 : &max_float8;
		default:
			return NULL;
	}
}

static bool
replaces(RowExtreme *extreme, Datum later, Datum earlier)
{
	int order =
		later == earlier ? 0 : ApplySortComparator(later, false, earlier, false, &extreme->order);

	return order < 0 || (order == 0 && extreme->later_wins);
}

static Datum
stored_argument(const RowExtreme *extreme, Slice row, int column, bool *isnull)
{
	Datum values[2];
	bool nulls[2];

	weir_row_decode(extreme->format, row, values, nulls);
	*isnull = nulls[column];
	return values[column];
}

static bool
replaces_stored(RowExtreme *extreme, Datum later, Slice stored)
{
	bool isnull;

	return stored.len == 0 ||
		   replaces(extreme, later, stored_argument(extreme, stored, extreme->column, &isnull));
}

static void
add_rows(Aggregator *call, const CallInput *input)
{
	RowExtreme *extreme = call->detail;
	const Datum *keys = input->args[extreme->column].values;
	int32 *best = memset(palloc(input->ncells * sizeof(int32)), -1, input->ncells * sizeof(int32));
	StringInfoData row;

	for (int i = 0; i < input->nrows; i++)
	{
		int at = weir_input_row(input, i);
		int32 *so_far = &best[input->group_of[at]];

		if (*so_far < 0 || replaces(extreme, keys[at], keys[*so_far]))
			*so_far = at;
	}

	initStringInfo(&row);
	for (int group = 0; group < input->ncells; group++)
	{
		Slice *stored = weir_cell_varying(call, weir_input_cell(input, group));
		Datum values[2];
		bool isnull[2];

		if (best[group] < 0 || !replaces_stored(extreme, keys[best[group]], *stored))
			continue;
		for (int arg = 0; arg < call->args->natts; arg++)
		{
			values[arg] = input->args[arg].values[best[group]];
			isnull[arg] = weir_column_isnull(&input->args[arg], best[group]);
		}
		resetStringInfo(&row);
		weir_row_encode(extreme->format, values, isnull, &row);
		*stored = weir_slice_copy(WEIR_SLICE_OF(&row));
	}
}

static void
combine_rows(Aggregator *call, char *cell, char *later)
{
	RowExtreme *extreme = call->detail;
	Slice *stored = weir_cell_varying(call, cell);
	Slice other = *weir_cell_varying(call, later);
	bool isnull;

	if (other.len > 0 &&
		replaces_stored(extreme, stored_argument(extreme, other, extreme->column, &isnull),
						*stored))
		*stored = other;
}

static Datum
final_row(Aggregator *call, char *cell, bool *isnull)
{
	Slice stored = *weir_cell_varying(call, cell);

	if (stored.len == 0)
		return weir_null_result(isnull);
	return stored_argument(call->detail, stored, 0, isnull);
}

void
weir_call_extreme(Aggregator *call, const SortColumn *order, bool later_wins)
{
	static const Strategy by_rows = {
		.nvarying = 1, .add = add_rows, .combine = combine_rows, .final = final_row};
	RowExtreme *extreme;

	if (order->column == 0 && (call->strategy = typed_strategy(call->type, order->sortop)) != NULL)
	{
		call->traits.vectorized = true;
		return;
	}

	extreme = palloc0(sizeof(RowExtreme));
	extreme->format = weir_row_format(call->args, call->args->natts, NULL);
	extreme->column = order->column;
	extreme->later_wins = later_wins;
	extreme->order.ssup_cxt = CurrentMemoryContext;
	extreme->order.ssup_collation = order->collation;
	PrepareSortSupportFromOrderingOp(order->sortop, &extreme->order);
	call->strategy = &by_rows;
	call->detail = extreme;
}
