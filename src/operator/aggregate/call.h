/*
 * call.h
 *		What a strategy for one aggregate call implements.
 *
 * While it is worked on, a group's state is a cell: its number of rows, a part
 * of fixed size for each call, and then slices for the parts that vary in size.
 * Those are aligned copies that belong to the cell, and may be changed in
 * place.  A cell of zeros has no rows.
 *
 * The fixed parts are stored as they are.  Changing one of their structs, or
 * the choice of strategy, changes the format of stored state.
 */
#ifndef WEIR_OPERATOR_AGGREGATE_CALL_H
#define WEIR_OPERATOR_AGGREGATE_CALL_H

#include "catalog/pg_aggregate.h"

#include "operator/aggregate/accumulate.h"
#include "shared/simd.h"

#ifndef HAVE_INT128
#error "Weir needs a compiler with 128-bit integers"
#endif

typedef struct Aggregator Aggregator;

/* Rows on their way into an array of cells. */
typedef struct CallInput
{
	const Column *args;
	const int8 *weights;   /* NULL if all are +1 */
	const int32 *group_of; /* by row, its cell */
	const int32 *rows;	   /* the rows that count; NULL for the first nrows */
	int nrows;
	int batch_rows; /* whether they count or not */
	char *cells;
	int ncells;
	Size cell_size;

	/* By cell, its rows, if all count, none has a weight, and a cell has many; else NULL. */
	const int32 *sizes;
} CallInput;

typedef struct Strategy
{
	int fixed_size;
	int nvarying;

	/*
	 * add takes many rows and add_value one, by its only argument.  With both,
	 * add is a typed loop that does the same.  Neither may change the store.
	 */
	void (*add)(Aggregator *call, const CallInput *input);
	void (*add_value)(Aggregator *call, char *cell, Datum value, int64 weight);

	/* In place of those two, for strategies with lists.  It may not raise a data error. */
	void (*keep)(Aggregator *call, const CallInput *input);
	void (*drop)(Aggregator *call, char *cell);
	void (*flush)(Aggregator *call);

	/* Optional: after every call has been given the batch, with all its rows and no arguments. */
	void (*finish_keeping)(Aggregator *call, const CallInput *all);

	/* Optional, for the operator's CHORE_TIMERS. */
	void (*revise)(Aggregator *call);

	/* The cell may take over the slices of later. */
	void (*combine)(Aggregator *call, char *cell, char *later);
	Datum (*final)(Aggregator *call, char *cell, bool *isnull);
} Strategy;

/* What the calls of one operator share. */
typedef struct CallSite
{
	WeirOp *op;
	bool updating;
	bool mergeable;

	/* The layout of a cell. */
	int fixed_size;
	int nvarying;
	Size cell_size;

	/* The calls with DISTINCT that share a set; see shared_set.c. */
	List *sharers;
	Space *shared_set;
	int bits_len; /* the bytes that have a bit for each of them */

	/* In final: the output row so far. */
	Datum *values;
	bool *isnull;
} CallSite;

/* Which result a strategy makes of its sums. */
typedef enum Statistic
{
	STATISTIC_SUM,
	STATISTIC_AVG,
	STATISTIC_VAR_POP,
	STATISTIC_VAR_SAMP,
	STATISTIC_STDDEV_POP,
	STATISTIC_STDDEV_SAMP
} Statistic;

struct Aggregator
{
	const Strategy *strategy;
	CallSite *site;
	Aggref *aggref;
	const StoredCall *stored;
	TupleDesc args;	  /* of aggref->args, junk ones too */
	Oid type;		  /* of the first argument */
	Bitmapset *needs; /* a row with a NULL in one of these arguments does not count */
	Statistic statistic;
	AccumulatorTraits traits;
	int fixed_offset;
	int first_varying;
	void *detail; /* the strategy's own */
};

/* choose.c */
extern Aggregator *weir_call_create(CallSite *site, TupleDesc input, Aggref *aggref,
									const StoredCall *stored);

/*
 * Each of these sets a call's strategy, traits and detail.  Those that return
 * bool do nothing if they cannot serve the call.
 */
extern void weir_call_count(Aggregator *call);
extern void weir_call_sum_integers(Aggregator *call);
extern void weir_call_sum_intervals(Aggregator *call);
extern void weir_call_sum_floats(Aggregator *call, bool exactly);
extern void weir_call_sum_decimals(Aggregator *call);
extern void weir_call_extreme(Aggregator *call, const SortColumn *order, bool later_wins);
extern bool weir_call_catalog(Aggregator *call, Form_pg_aggregate form);
extern void weir_call_keep_extreme(Aggregator *call, const SortColumn *order);
extern void weir_call_keep_all(Aggregator *call, Form_pg_aggregate form, Aggregator *distinct);

/* decimal.c: a numeric, and a sum or an average of one. */
extern Datum weir_int128_to_numeric(int128 mantissa, int scale);
extern Datum weir_numeric_statistic(Statistic statistic, Datum sum, int64 count);

static inline void *
weir_cell_fixed(const Aggregator *call, char *cell)
{
	return cell + call->fixed_offset;
}

static inline Slice *
weir_cell_varying(const Aggregator *call, char *cell)
{
	return (Slice *) (cell + call->site->fixed_size) + call->first_varying;
}

static inline int
weir_input_row(const CallInput *input, int i)
{
	return input->rows ? input->rows[i] : i;
}

static inline char *
weir_input_cell(const CallInput *input, int group)
{
	return input->cells + group * input->cell_size;
}

static inline Datum
weir_null_result(bool *isnull)
{
	*isnull = true;
	return (Datum) 0;
}

/* The body of a typed loop: add_value is inlined here, with a tight form for the usual batch. */
static pg_attribute_always_inline void
weir_call_loop(Aggregator *call, const CallInput *input,
			   void (*add_value)(Aggregator *call, char *cell, Datum value, int64 weight))
{
	/* Local copies, which the compiler knows that the cells do not overlap. */
	CallInput in = *input;
	Aggregator local = *call;
	const Datum *values = in.args[0].values;

	if (in.rows == NULL && in.weights == NULL)
	{
		WEIR_UNROLLED
		for (int row = 0; row < in.nrows; row++)
			add_value(&local, weir_input_cell(&in, in.group_of[row]), values[row], 1);
		return;
	}
	for (int i = 0; i < in.nrows; i++)
	{
		int row = weir_input_row(&in, i);

		add_value(&local, weir_input_cell(&in, in.group_of[row]), values[row],
				  in.weights ? in.weights[row] : 1);
	}
}

/*
 * For an input with sizes: folds each cell's values into one integer, in a plain array.  That
 * is half the work of changing the cell for each row.
 */
static pg_attribute_always_inline int64 *
weir_call_fold(const CallInput *input, int64 start, int64 (*fold)(int64 so_far, Datum value))
{
	CallInput in = *input;
	const Datum *values = in.args[0].values;
	int64 *folded = palloc(in.ncells * sizeof(int64));

	for (int cell = 0; cell < in.ncells; cell++)
		folded[cell] = start;
	WEIR_UNROLLED
	for (Size row = 0; row < in.nrows; row++)
		folded[in.group_of[row]] = fold(folded[in.group_of[row]], values[row]);
	return folded;
}

#define WEIR_TYPED_LOOP(add_value)                                                                 \
	static void add_value##_loop(Aggregator *call, const CallInput *input)                         \
	{                                                                                              \
		weir_call_loop(call, input, add_value);                                                    \
	}

#endif
