/*
 * rows.h
 *		Writes rows of another relation to a source's stream, matching columns by name.
 */
#ifndef WEIR_SOURCE_ROWS_H
#define WEIR_SOURCE_ROWS_H

#include "access/htup.h"
#include "access/tupdesc.h"

#include "catalog/rejects.h"
#include "source/definition.h"

/* The names of those columns that the stream takes.  Raises an error if there are none. */
extern List *weir_rows_shared_columns(const Source *source, TupleDesc desc);

/* The column's number, or 0. */
extern AttrNumber weir_rows_column(TupleDesc desc, const char *name);

/* Rejects the rows that do not fit, and adds the others to source->events. */
extern void weir_rows_write(Source *source, TupleDesc desc, HeapTuple *rows, int count);

/* The same for rows that were rejected, if the types that they had still exist. */
extern bool weir_rows_can_retry(Slice route);
extern void weir_rows_retry(Source *source, const StoredReject *rejects, int count);

#endif
