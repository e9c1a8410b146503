/*
 * mapping.h
 *		Where a followed table keeps the columns of a log.
 */
#ifndef WEIR_SOURCE_MAPPING_H
#define WEIR_SOURCE_MAPPING_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

typedef struct Mapping
{
	int64 log;
	Oid relid;
	bool is_member; /* the table is the log's relation, or may be a descendant of it */

	TupleDesc desc;		 /* of the log's columns */
	AttrNumber *columns; /* the table's own numbers for them; 0 for one that is not in use */
	AttrNumber last_column;
	int tableoid; /* that column of the log, or -1 */

	struct Mapping *next; /* of the same table */
} Mapping;

/*
 * Cached, and valid until the transaction ends.  NULL unless that is a table's
 * log.  The caller has a lock on the table that keeps ShareRowExclusiveLock out.
 */
extern const Mapping *weir_mapping_of(int64 log, Relation table);

/* While this stays the same, no log that was mapped has changed or gone. */
extern uint64 weir_mapping_epoch(void);

/* A row in the log's columns.  Nothing in it points to a TOAST table. */
extern void weir_mapping_read(const Mapping *mapping, TupleTableSlot *row, Datum *values,
							  bool *isnull);

/* Whether two rows have the same bytes in all the log's columns. */
extern bool weir_mapping_same_row(const Mapping *mapping, TupleTableSlot *old, TupleTableSlot *new);

#endif
