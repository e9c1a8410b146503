/*
 * spill.h
 *		Nets more changes than fit in memory, in temporary files.
 */
#ifndef WEIR_OUTPUT_SPILL_H
#define WEIR_OUTPUT_SPILL_H

#include "output/changes.h"

typedef struct Spill Spill;

/* Has a context of its own under the given one.  End it within the transaction. */
extern Spill *weir_spill_begin(Pairing pairing, MemoryContext parent);

/* Takes a copy of a list of rows. */
extern void weir_spill_add(Spill *spill, const NetRow *first);

/*
 * Gives the net of all that was added: deletions first, and a row that went
 * directly before its successor.  The image lasts until the next call.  Nothing
 * may be added after the first.
 */
extern bool weir_spill_next(Spill *spill, NetRow *row);

extern void weir_spill_end(Spill *spill);

#endif
