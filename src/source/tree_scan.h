/*
 * tree_scan.h
 *		Reads a table and its descendants into batches, under one snapshot.
 *
 * A scan lives in the context that it was made in, within one transaction.
 */
#ifndef WEIR_SOURCE_TREE_SCAN_H
#define WEIR_SOURCE_TREE_SCAN_H

#include "utils/snapshot.h"

#include "batch/batch.h"

typedef struct TreeScan TreeScan;

/*
 * Locks the members, or returns NULL rather than wait.  The caller has locked
 * the table itself.  The other arguments are as for weir_reader_open().
 */
extern TreeScan *weir_tree_lock(Oid relid, bool only, TupleDesc desc, const AttrNumber *columns);

/*
 * The snapshot must be younger than the locks, and last as long as the scan.
 * False if a member has come or gone in between.
 */
extern bool weir_tree_set_snapshot(TreeScan *scan, Snapshot snapshot);

/* An estimate. */
extern int64 weir_tree_rows(const TreeScan *scan);

/*
 * From now on the scan unlocks each member once it has read it.  A partitioned
 * table is unlocked at once, even if the caller has locked it.
 */
extern void weir_tree_let_go(TreeScan *scan);

/* Some more rows, in the current context; or NULL at the end. */
extern Batch *weir_tree_next(TreeScan *scan);

/* How much has been read, from 0 to 1. */
extern double weir_tree_fraction(const TreeScan *scan);

#endif
