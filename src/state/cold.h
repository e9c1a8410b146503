/*
 * cold.h
 *		The entries that release 0.1 had moved to disk.  A view's first step takes them over.
 */
#ifndef WEIR_STATE_COLD_H
#define WEIR_STATE_COLD_H

#include "state/record.h"

/*
 * Release 0.1 could not find an entry that was toasted, and would begin another
 * of its key.  So such an entry may be superseded, by the journal or a later row.
 */
extern bool weir_cold_has_toasted(int64 id);

/*
 * Deletes a store's entries, of which there must be so many, and shows each to
 * take, in a context that is then reset.  Of equal hashes the latest comes first.
 */
typedef void (*ColdTake)(void *arg, const Record *record, bool toasted);
extern void weir_cold_take(int64 id, int64 count, ColdTake take, void *arg);

extern void weir_cold_drop(int64 id);

#endif
