/*
 * walk.h
 *		Goes through all of a space or store, which only a changed definition needs.
 *
 * Each call reads all the view's state, in memory and on disk, in bounded memory.
 */
#ifndef WEIR_STATE_WALK_H
#define WEIR_STATE_WALK_H

#include "state/store.h"

/*
 * Visits the keys that the space has at the call, in no order.  visit runs in a
 * context that is reset after each, and may change the store.
 */
typedef void (*KeyVisit)(void *arg, Slice key);
extern void weir_store_each(Space *space, KeyVisit visit, void *arg);

/* Deletes the entries of every space that nothing has asked for, and takes it off the manifest. */
extern void weir_store_sweep(Store *store, Manifest *manifest);

#endif
