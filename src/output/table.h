/*
 * table.h
 *		Reads and writes a view's result table.
 *
 * A row's values are given by the root's columns, of which the first are the
 * table's.  Privileges and row security do not apply.
 *
 * A TID says where a row is in its heap: in a partition, or else in the table
 * itself, for which InvalidOid stands.
 */
#ifndef WEIR_OUTPUT_TABLE_H
#define WEIR_OUTPUT_TABLE_H

#include "executor/tuptable.h"
#include "nodes/bitmapset.h"
#include "storage/itemptr.h"

#include "batch/batch.h"

/* Rows that go to the access method in one call. */
#define WEIR_INSERT_ROWS 512

/* To triggers, one INSERT, UPDATE or DELETE statement.  It lives in the current context. */
typedef struct ResultWrite ResultWrite;

extern ResultWrite *weir_result_begin(Oid relid, CmdType command);
extern void weir_result_end(ResultWrite *write);

/* Inserts the rows in order.  Fills tids unless that is NULL.  heaps may be NULL too. */
extern void weir_result_insert(ResultWrite *write, const Batch *batch, const Oid *heaps,
							   ItemPointer tids);

/* Sets *tid to the new version's. */
extern void weir_result_update(ResultWrite *write, Oid heap, ItemPointer tid, const Datum *values,
							   const bool *isnull);

/* Returns the row that was there, valid until the next call. */
extern TupleTableSlot *weir_result_delete(ResultWrite *write, Oid heap, ItemPointer tid);

/* The columns, counted from 0, on which a unique or exclusion index depends. */
extern Bitmapset *weir_result_unique_columns(Oid relid);

/*
 * Locks a table or a partition, and raises an error unless it has that many columns.  Returns its
 * file's number; or for a partitioned table, which has none, its OID.
 */
extern Oid weir_result_filenode(Oid relid, int ncolumns);

/*
 * Shows the rows that are there at the call, in batches of desc whose hidden
 * columns are NULL.  visit runs in a context that is reset after each.
 */
typedef void (*ResultVisit)(void *arg, const Batch *batch, const ItemPointerData *tids);
extern void weir_result_scan(Oid relid, TupleDesc desc, ResultVisit visit, void *arg);

typedef struct DatedRow
{
	int64 time;
	ItemPointerData tid;
} DatedRow;

/*
 * Reads one column, of that base type, in so many blocks of a table that is not partitioned.
 * Passes over NULLs, and returns the number of rows.  There must be room for full blocks.
 */
extern int weir_result_read_times(Oid relid, BlockNumber first, BlockNumber count, int column,
								  Oid type, DatedRow *rows);

extern void weir_result_row_is_missing(Oid relid) __attribute__((noreturn, cold));

#endif
