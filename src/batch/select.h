/*
 * select.h
 *		Picks and arranges the rows of a batch without encoding them.
 */
#ifndef WEIR_BATCH_SELECT_H
#define WEIR_BATCH_SELECT_H

#include "batch/row.h"

/* Lists the rows whose flag is set, in an array with room for all, and returns their number. */
extern int weir_rows_flagged(const bool *flags, int nrows, int32 *rows);

/* Rows by group, in order within each.  Group g's are from starts[g] up to starts[g + 1]. */
typedef struct GroupedRows
{
	int32 *rows;
	int32 *starts;
} GroupedRows;

extern GroupedRows weir_rows_by_group(const RowGroups *groups, int nrows);

/* Which rows are the first, as with row_number(), rank() or dense_rank() up to a limit. */
typedef struct TopRule
{
	int64 limit;
	bool with_ties;
	bool dense;
} TopRule;

/*
 * Takes row numbers in rising order, and leaves the first by the format's sort
 * columns, sorted, with ties in the order they had.  Returns how many they are.
 */
extern int weir_rows_select_top(const RowFormat *format, const Batch *batch, TopRule rule,
								int32 *rows, int count);

#endif
