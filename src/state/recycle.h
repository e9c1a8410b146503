/*
 * recycle.h
 *		Deletes rows of state, and makes their pages usable again without waiting for vacuum.
 */
#ifndef WEIR_STATE_RECYCLE_H
#define WEIR_STATE_RECYCLE_H

#include "utils/relcache.h"

/*
 * The data of a row that is to fill a page.  Each use of a page leaves a line
 * pointer behind until vacuum comes, and this has room for forty.
 */
#define WEIR_PAGE_DATA_BYTES (BLCKSZ - 288)

/* The pages of one table on which this process has deleted rows.  All zeros is none. */
typedef struct Recycler
{
	struct FreedPage *pages; /* oldest first */
	int count;
	int capacity;
} Recycler;

/* As weir_table_delete(), but returns the bytes that the rows had in their last column. */
extern int64 weir_recycler_delete(Recycler *recycler, Relation table, int nkeys, const int64 *keys,
								  int64 upto);

/* Call before inserting.  Frees what no snapshot can see any more. */
extern void weir_recycler_run(Recycler *recycler, Relation table);

#endif
