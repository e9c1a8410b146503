/*
 * undo.h
 *		Takes logged changes back out of a table's rows.
 *
 * The caller reads all rows of the table, under the snapshot that the changes are
 * read with.  Batches are made in the current context.
 */
#ifndef WEIR_SOURCE_UNDO_H
#define WEIR_SOURCE_UNDO_H

#include "log/log.h"

/* All changes from a cursor on that the active snapshot sees, with a place or without. */
typedef struct LaterChanges
{
	LogCursor from;

	/* As for weir_reader_open(). */
	TupleDesc desc;
	const AttrNumber *columns;
} LaterChanges;

typedef struct Undo Undo;

/* Gives them to a function, in no order, while that returns true.  Says whether it always did. */
extern bool weir_undo_visit(const LaterChanges *changes, bool (*visit)(void *, const Batch *),
							void *arg);

/* Holds them in a child of the current context; or returns NULL if they exceed the limit. */
extern Undo *weir_undo_begin(const LaterChanges *changes, Size limit_bytes);

/* Those of the table's rows that were there before the changes. */
extern const Batch *weir_undo_filter(Undo *undo, const Batch *rows);

/* After all of those, some more rows that the changes have deleted; or NULL at the end. */
extern const Batch *weir_undo_restore(Undo *undo);

/* Says whether the table had every row that the changes have added. */
extern bool weir_undo_end(Undo *undo);

#endif
