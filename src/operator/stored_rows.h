/*
 * stored_rows.h
 *		Whole input rows as the items of a sorted list.
 *
 * Append-only rows that tie are numbered, and stay in the order of arrival.
 * Rows that change are ordered by their bytes instead, so that a withdrawal
 * finds the row that it cancels.
 */
#ifndef WEIR_OPERATOR_STORED_ROWS_H
#define WEIR_OPERATOR_STORED_ROWS_H

#include "operator/operator.h"

typedef struct StoredRows
{
	Store *store;
	RowFormat *format;
	int nsort;
	bool numbered;
	StringInfoData item;
} StoredRows;

extern StoredRows *weir_stored_rows_create(WeirOp *op, int input, int nsort,
										   const SortColumn *sort);

/* The item is valid until the next call. */
extern Slice weir_stored_rows_encode(StoredRows *rows, const Batch *batch, int row);
extern void weir_stored_rows_decode(const StoredRows *rows, Slice item, Datum *values,
									bool *isnull);

/*
 * For OperatorMethods.recall: refills from all the lists, and then abandons them.
 * Each item has a row of that input and format after its first skipped bytes.
 * If key is not NULL, the row's other columns are in the list's key.
 */
extern void weir_stored_rows_recall(WeirOp *op, int input, SortedLists *lists, const RowFormat *key,
									const RowFormat *format, int skipped, Refill *refill);

/* An ItemCompare, whose argument is the StoredRows. */
extern int weir_stored_rows_order(const void *arg, Slice a, Slice b);

/* By the sort columns alone. */
static inline int
weir_stored_rows_compare(const StoredRows *rows, Slice a, Slice b)
{
	return rows->nsort > 0 ? weir_row_compare(rows->format, rows->nsort, a, b) : 0;
}

#endif
