/*
 * row_sort.h
 *		Puts rows in order of time, on disk if need be, and cancels those that are taken back.
 */
#ifndef WEIR_SOURCE_ROW_SORT_H
#define WEIR_SOURCE_ROW_SORT_H

#include "batch/batch.h"

typedef struct RowSort RowSort;

/*
 * Lives in the current context.  NULL times come first, and the column may be -1.
 * Unless it nets, which takes longer, every row must be added.
 */
extern RowSort *weir_sort_begin(TupleDesc desc, int time_column, bool nets, int memory_kb);

/* Adds each row as often as its weight times the sign says. */
extern void weir_sort_put(RowSort *sort, const Batch *rows, int sign);
extern void weir_sort_perform(RowSort *sort);

/* After that, some more rows in the current context; or NULL at the end. */
extern const Batch *weir_sort_next(RowSort *sort);

/* How much has come out, from 0 to 1. */
extern double weir_sort_fraction(const RowSort *sort);

/* Says whether every row that was taken back had been added. */
extern bool weir_sort_end(RowSort *sort);

#endif
