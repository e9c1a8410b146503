/*
 * overlay.h
 *		Changes to a store that one process keeps to itself.
 *
 * While a store has an overlay, its calls read the overlay before the store, and write
 * the overlay alone.  So any number of processes can work on one store without a
 * lock, if all have overlays and no two change the same key.  Afterwards the store's
 * owner applies them, or throws them away and has lost nothing.
 */
#ifndef WEIR_STATE_OVERLAY_H
#define WEIR_STATE_OVERLAY_H

#include "state/store.h"

typedef struct Overlay Overlay;
typedef void (*PutPiece)(void *arg, StringInfo piece);

/*
 * It lives in the current context.  It gives out first_id, and then every id_step'th, so
 * overlays that begin at neighbouring ids give out no id twice.
 */
extern Overlay *weir_overlay_begin(Store *store, int64 first_id, int id_step);

/* Parts it from the store, and hands its changes to put, piece by piece. */
extern void weir_overlay_end(Overlay *overlay, PutPiece put, void *arg);

/* For the owner, once no process has an overlay. */
extern void weir_overlay_apply(Store *store, StringInfo piece);

#endif
