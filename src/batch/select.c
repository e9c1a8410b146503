/*
 * select.c
 *		Picks and arranges the rows of a batch without encoding them.
 *
 * The order of rows here must be that which weir_row_compare() gives their bytes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "batch/format.h"
#include "batch/select.h"
#include "shared/simd.h"

typedef struct RowOrder
{
	const RowFormat *format;
	const Batch *batch;
} RowOrder;

/* Multiplying by this gathers the lowest bits of a word's eight bytes in its top byte. */
#ifdef WORDS_BIGENDIAN
#define GATHER_BITS UINT64CONST(0x8040201008040201)
#else
#define GATHER_BITS UINT64CONST(0x0102040810204080)
#endif

/*
 * Goes by eight rows at once.  Their flags make a byte, a table has the places of that byte's set
 * bits, and all eight are copied.  Those that are too many are overwritten by the next turn's.
 */
WEIR_SIMD int
weir_rows_flagged(const bool *flags, int nrows, int32 *restrict rows)
{
	static int32 places[256][8];
	Size count = 0;
	int row = 0;

	for (int bits = 0; places[255][7] == 0; bits++)
		for (int place = 0, found = 0; place < 8; place++)
			if (bits >> place & 1)
				places[bits][found++] = place;

	for (; row + 8 <= nrows; row += 8)
	{
		uint8 bits = weir_bytes_load64((const char *) flags + row) * GATHER_BITS >> 56;

		for (int i = 0; i < 8; i++)
			rows[count + i] = row + places[bits][i];
		count += pg_number_of_ones[bits];
	}
	for (; row < nrows; row++)
	{
		rows[count] = row;
		count += flags[row];
	}
	return (int) count;
}

GroupedRows
weir_rows_by_group(const RowGroups *groups, int nrows)
{
	GroupedRows grouped = {palloc(nrows * sizeof(int32)),
						   palloc0((groups->ngroups + 1) * sizeof(int32))};

	for (int row = 0; row < nrows; row++)
		grouped.starts[groups->group_of[row]]++;
	for (int group = 0; group < groups->ngroups; group++)
		grouped.starts[group + 1] += grouped.starts[group];
	for (int row = nrows - 1; row >= 0; row--)
		grouped.rows[--grouped.starts[groups->group_of[row]]] = row;
	return grouped;
}

static inline int
compare_rows(const RowOrder *by, int a, int b)
{
	for (int i = 0; i < by->format->nsort; i++)
	{
		const Field *field = &by->format->fields[i];
		const Column *column = &by->batch->columns[field->column];
		int order =
			ApplySortComparator(column->values[a], weir_column_isnull(column, a), column->values[b],
								weir_column_isnull(column, b), field->sort);

		if (order != 0)
			return order;
	}
	return 0;
}

static inline int
compare_stably(const int32 *a, const int32 *b, const RowOrder *by)
{
	int order = compare_rows(by, *a, *b);

	return order != 0 ? order : *a - *b;
}

#define ST_SORT sort_rows
#define ST_ELEMENT_TYPE int32
#define ST_COMPARE(a, b, by) compare_stably(a, b, by)
#define ST_COMPARE_ARG_TYPE const RowOrder
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Sorts the rows and shortens *count.  Returns whether any row after the last would be cut too. */
static bool
cut(const RowOrder *by, TopRule rule, int32 *rows, int *count)
{
	int64 places = 0;
	int kept;

	sort_rows(rows, *count, by);
	for (kept = 0; kept < *count; kept++)
	{
		bool ties = rule.with_ties && kept > 0 && compare_rows(by, rows[kept - 1], rows[kept]) == 0;

		if (!ties && places >= rule.limit)
			break;
		if (!ties || !rule.dense)
			places++;
	}
	*count = kept;
	return kept > 0 && places >= rule.limit;
}

int
weir_rows_select_top(const RowFormat *format, const Batch *batch, TopRule rule, int32 *rows,
					 int count)
{
	RowOrder by = {format, batch};
	int64 cut_at = 2 * Min(rule.limit, count);
	int cutoff = -1;
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (cutoff >= 0 && compare_rows(&by, rows[i], cutoff) >= (rule.with_ties ? 1 : 0))
			continue;
		rows[kept++] = rows[i];
		if (kept < cut_at)
			continue;
		if (cut(&by, rule, rows, &kept))
			cutoff = rows[kept - 1];
		cut_at = 2 * (int64) kept;
	}
	cut(&by, rule, rows, &kept);
	return kept;
}
