/*
 * partitioned.h
 *		What the catalogs say of a view with the option "partition_by".
 *
 * Its table is partitioned by ranges of one column, and its partitions are
 * plain tables with the same columns in the same order.  None of these
 * functions locks anything, but for the last.
 */
#ifndef WEIR_CATALOG_PARTITIONED_H
#define WEIR_CATALOG_PARTITIONED_H

#include "nodes/pg_list.h"

/* The column, counted from 0, by which a result table is partitioned; or -1. */
extern int weir_partition_column(Oid view);

/* The continuous view of which the relation is a partition, or InvalidOid. */
extern Oid weir_partition_view(Oid relid);

/* The tables that hold a view's rows: its partitions in the order of time, or else itself. */
extern List *weir_partition_heaps(Oid view);

#endif
