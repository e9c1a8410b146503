/*
 * row.h
 *		Some columns of a row as bytes: the keys and values of operator state.
 *
 * The bytes need no alignment and hold no OIDs of user-made objects.  Values of
 * the same image give the same bytes, and a NULL takes one bit.  Arrays of
 * values are always indexed by the descriptor's columns, counted from 0.
 */
#ifndef WEIR_BATCH_ROW_H
#define WEIR_BATCH_ROW_H

#include "common/hashfn.h"
#include "lib/stringinfo.h"

#include "batch/batch.h"

typedef struct RowFormat RowFormat;

typedef struct SortColumn
{
	int column;
	Oid sortop; /* InvalidOid: the type's default, ascending */
	Oid collation;
	bool nulls_first;
} SortColumn;

/* The given columns; with columns NULL, the first ncolumns. */
extern RowFormat *weir_row_format(TupleDesc desc, int ncolumns, const int *columns);

/* The same in fewer bytes, for rows that are only encoded and decoded: not for keys. */
extern RowFormat *weir_row_format_compact(TupleDesc desc, int ncolumns, const int *columns);

/* The sort columns, followed by all others of the descriptor. */
extern RowFormat *weir_row_format_sorted(TupleDesc desc, int nsort, const SortColumn *sort);

/* These append to out. */
extern void weir_row_encode(const RowFormat *format, const Datum *values, const bool *isnull,
							StringInfo out);
extern void weir_row_encode_at(const RowFormat *format, const Batch *batch, int row,
							   StringInfo out);

/*
 * Encodes the given rows, or the first count if rows is NULL, in the current context.  Each slice
 * has so many bytes before and after its row, for the caller to fill.
 */
extern Slice *weir_rows_encode(const RowFormat *format, const Batch *batch, const int32 *rows,
							   int count, int before, int after);

/*
 * Sets the format's columns, which may point into the row or the current
 * context.  Returns the bytes read: here and below, others may follow the row.
 */
extern int weir_row_decode(const RowFormat *format, Slice row, Datum *values, bool *isnull);

/* Compares by the first nsort sort columns.  Leaves no memory allocated. */
extern int weir_row_compare(const RowFormat *format, int nsort, Slice a, Slice b);

/* A total order, for a SortedList: by all sort columns, then by all bytes of the slices. */
extern int weir_row_order(const void *format, Slice a, Slice b);

/*
 * Equality as GROUP BY has it, under the columns' collations, for slices that
 * are exactly one row.  The hash is the same after a restore or an upgrade.
 * For an exact format, rows are equal only if their bytes are.
 */
extern bool weir_row_format_is_exact(const RowFormat *format);
extern uint32 weir_row_hash(const RowFormat *format, Slice row);
extern bool weir_row_equal(const RowFormat *format, Slice a, Slice b);

/* The same for keys, which are rows of a format, or plain bytes if that is NULL. */
static inline uint32
weir_key_hash(const RowFormat *format, Slice key)
{
	return format ? weir_row_hash(format, key)
				  : hash_bytes((const unsigned char *) key.data, key.len);
}

static inline bool
weir_keys_equal(const RowFormat *format, Slice a, Slice b)
{
	return weir_slice_equal(a, b) || (format != NULL && weir_row_equal(format, a, b));
}

/* The rows of a batch, sorted into groups that are equal in a format's columns. */
typedef struct RowGroups
{
	int ngroups;	  /* numbered in order of first appearance */
	int32 *group_of;  /* by row */
	int32 *first_row; /* by group */
	Slice *keys;	  /* by group: its first row, encoded */
} RowGroups;

/* With vectorize, columns of common types are hashed and compared by typed loops. */
extern void weir_row_group(const RowFormat *format, const Batch *batch, bool vectorize,
						   RowGroups *groups);

/* The same without the keys. */
extern void weir_row_classify(const RowFormat *format, const Batch *batch, bool vectorize,
							  RowGroups *groups);
extern bool weir_row_group_is_vectorized(const RowFormat *format);

#endif
