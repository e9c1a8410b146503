/*
 * table.h
 *		Direct access to the tables in schema weir_internal.
 *
 * These calls go to the heap: they check no privileges and fire no triggers.
 * A trigger on such a table therefore fires only when a dump is restored.
 *
 * A scan locks the table's index only until it ends.
 */
#ifndef WEIR_CATALOG_TABLE_H
#define WEIR_CATALOG_TABLE_H

#include "access/genam.h"
#include "utils/relcache.h"

#define WEIR_SCHEMA "weir"
#define WEIR_INTERNAL_SCHEMA "weir_internal"

/* A scan in primary key order.  The key's columns are all bigint. */
typedef struct KeyScan
{
	Relation index;
	SysScanDesc scan;
	Snapshot snapshot;
} KeyScan;

/* In any version, while the second also requires the library's own. */
extern bool weir_is_installed(void);
extern void weir_require_installed(void);
extern Oid weir_extension_owner(void);

/* Of any relation; InvalidOid if it is gone. */
extern Oid weir_relation_owner(Oid relid);

/* A new positive identifier for a log or a view's state, unique across dumps and clusters. */
extern int64 weir_new_id(void);

extern Oid weir_table_oid(const char *name);

/* Fails unless the table is as catalog/version.c lists it, and may be used in that mode now. */
extern Relation weir_table_open(const char *name, LOCKMODE mode);

/* Until the extension is updated, the columns that its version lacks are NULL. */
extern void weir_table_deform(Relation table, HeapTuple tuple, int ncolumns, Datum *values,
							  bool *isnull);

/*
 * Scans the rows whose first nkeys - 1 key columns equal keys[], and whose
 * next one lies between keys[nkeys - 1] and upto.  With nkeys 0, all rows.  A
 * NULL snapshot stands for the latest, which sees this transaction's commands
 * up to the last CommandCounterIncrement().
 */
extern void weir_table_scan(KeyScan *scan, Relation table, Snapshot snapshot, int nkeys,
							const int64 *keys, int64 upto);

/*
 * The same for what a writer reads on Weir's behalf.  It does not count as a
 * read of a SERIALIZABLE transaction, so it makes neither that nor another fail.
 */
extern void weir_table_peek(KeyScan *scan, Relation table, Snapshot snapshot, int nkeys,
							const int64 *keys, int64 upto);

/* A scan calls the first repeatedly, or the second, which starts at the other end, once. */
extern HeapTuple weir_table_next(KeyScan *scan);
extern HeapTuple weir_table_last(KeyScan *scan);
extern void weir_table_end(KeyScan *scan);

/*
 * For a table whose key is its first column alone.  The first peeks at one row, and returns a
 * copy or NULL.  The second replaces the version at that place.
 */
extern HeapTuple weir_table_find(Relation table, Snapshot snapshot, int64 id);
extern void weir_table_update(Relation table, ItemPointer place, HeapTuple tuple);

extern void weir_table_insert(Relation table, Datum *values, bool *isnull);

/* Deletes the rows that the same arguments would scan.  Returns their number. */
extern int64 weir_table_delete(const char *name, int nkeys, const int64 *keys, int64 upto);

#endif
