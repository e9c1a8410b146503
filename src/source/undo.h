/*
 * undo.h
 *		Takes logged changes back out of a table's rows.
 *
 * The caller goes through all rows of the table once for each pass, under the
 * snapshot that the changes are read with.  Mostly there is one pass.
 * Batches are made in the current context.
 */
#ifndef WEIR_SOURCE_UNDO_H
#define WEIR_SOURCE_UNDO_H

#include "stream/log.h"

typedef struct Undo Undo;

/*
 * Begins the first pass, for all changes from the cursor on that the active
 * snapshot sees, with a place or without.  The rest is as for weir_reader_open().
 */
extern Undo *weir_undo_begin(const LogCursor *from, TupleDesc desc, const AttrNumber *columns,
							 Size limit_bytes);
extern int weir_undo_passes(const Undo *undo);

/* Those of the rows that belong to this pass and were there before the changes. */
extern const Batch *weir_undo_filter(Undo *undo, const Batch *rows);

/* After that, some more of this pass's rows that the changes have deleted; or NULL at the end. */
extern const Batch *weir_undo_restore(Undo *undo);

/* After that.  False if there is none, and then the Undo is gone. */
extern bool weir_undo_next_pass(Undo *undo);

#endif
