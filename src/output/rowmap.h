/*
 * rowmap.h
 *		Where in the result table the rows are that may yet change or expire.
 */
#ifndef WEIR_OUTPUT_ROWMAP_H
#define WEIR_OUTPUT_ROWMAP_H

#include "access/htup_details.h"

#include "operator/node.h"
#include "output/extents.h"

#define WEIR_EXTENT_ROWS (WEIR_EXTENT_BLOCKS * MaxHeapTuplesPerPage)

/* What a row is known by.  Rows with the same key can stand in for each other. */
typedef struct RowKey
{
	int64 time; /* in the column of the plan's deadlines; 0 without one */
	uint64 hash;
} RowKey;

typedef struct RowMap
{
	Oid relid;
	TupleDesc desc;	   /* the root's */
	int ncolumns;	   /* of those, how many the table has */
	RowFormat *format; /* of the table's columns: a row so encoded is its image */
	uint64 seed;
	bool tracks;	 /* whether new rows are to be entered at all */
	bool expires;	 /* one by one, and not with their partitions */
	bool by_extent;	 /* those that show their time are entered in extents */
	int time_column; /* of the root, or -1 */
	Oid time_type;

	SortedLists *by_time;
	Space *by_hash;
	SortedLists *twins;
	SortedLists *claims;
	SortedLists *extents;
	SortedLists *files; /* for each partition, the file that its TIDs were taken in */
	SortedLists *moving;
} RowMap;

/* Release 0.1 lacked the spaces that the second asks for, so it comes after all others. */
extern void weir_rowmap_init(RowMap *map, Oid relid, const ViewPlan *plan, Store *store);
extern void weir_rowmap_init_later_spaces(RowMap *map, const ViewPlan *plan, Store *store);

/* Leaves the row's image in image. */
extern RowKey weir_rowmap_key(const RowMap *map, const Batch *batch, int row, StringInfo image);
extern RowKey weir_rowmap_key_of_image(const RowMap *map, const Batch *batch, int row, Slice image);

/* Enters a row so that it can be taken. */
extern void weir_rowmap_add(RowMap *map, RowKey key, const ItemPointerData *tid);

/* Enter rows that are to stay for now, in the cheapest way that will do. */
extern void weir_rowmap_keep(RowMap *map, RowKey key, const ItemPointerData *tid);
extern void weir_rowmap_keep_batch(RowMap *map, const Batch *batch, const ItemPointerData *tids);

/* Removes one row of that key, if there is any. */
extern bool weir_rowmap_take(RowMap *map, RowKey key, ItemPointer tid);

/* As weir_store_warm(). */
extern void weir_rowmap_warm(const RowMap *map, const RowKey *keys, int count);

/* The least time of any row, or WEIR_TIME_MAX. */
extern int64 weir_rowmap_oldest(RowMap *map);

/*
 * Of the rows whose time is below limit: takes up to count, the oldest first; or forgets all.
 * The rows of extents come last, and one extent at a time, so count must allow for a whole one.
 */
extern int weir_rowmap_take_below(RowMap *map, int64 limit, ItemPointer tids, int count,
								  int64 *newest);
extern void weir_rowmap_forget_below(RowMap *map, int64 limit);

/*
 * Claims are counted keys that wait for a row of the table.  The first returns
 * the count before.  The second takes a claim with the hash in *key, and sets
 * its time: the table does not show the time if that column is hidden.
 */
extern int64 weir_rowmap_add_claim(RowMap *map, RowKey key, int64 change);
extern bool weir_rowmap_take_claim(RowMap *map, RowKey *key);

/* Finds the rows again after the table was rewritten or restored. */
extern void weir_rowmap_relocate(RowMap *map);

/*
 * A partition can be rewritten without the table.  So each step calls the first before it takes
 * or enters any row of a partition.  The second is for one whose rows have all been forgotten.
 */
extern void weir_rowmap_visit_partition(RowMap *map, Oid partition);
extern void weir_rowmap_forget_partition(RowMap *map, Oid partition);

/* In a step that revises: forgets all rows. */
extern void weir_rowmap_abandon(RowMap *map);

/*
 * In a step that revises: enters the table's rows anew.  They were entered when
 * it had former_columns.  One whose time is hidden and was not noted gets undated.
 */
extern void weir_rowmap_reindex(RowMap *map, int former_columns, int64 undated);

/* A value of a time column; NULL is WEIR_TIME_MAX, which is never reached. */
static inline int64
weir_column_time(const Column *column, int row, Oid type)
{
	return weir_column_isnull(column, row) ? WEIR_TIME_MAX
										   : weir_time_from_datum(column->values[row], type);
}

#endif
