/*
 * apply.h
 *		Makes changes to a view's result: in its table, its row map and all who are told.
 *
 * These calls leave garbage in the current memory context.
 */
#ifndef WEIR_OUTPUT_APPLY_H
#define WEIR_OUTPUT_APPLY_H

#include "output/publish.h"
#include "output/router.h"
#include "output/spill.h"

typedef struct Applier
{
	RowMap map;
	Router *router; /* or NULL */
	Publisher publisher;
	ChangeSet *held;
	Spill *spill;		 /* what was held before that, or NULL */
	Space *expired_upto; /* one entry: the newest time among the rows that have expired */
	bool updating;
	bool keys_recur; /* a key may get a new row once its old one has expired */
} Applier;

extern void weir_applier_init(Applier *applier, const ViewDefinition *view, const ViewPlan *plan,
							  Store *store);

/* Whether the root's rows are held until the next flush, as they are if they can change. */
extern bool weir_apply_holds(const Applier *applier);

/* Takes rows of the root. */
extern void weir_apply_batch(Applier *applier, const Batch *batch);

/* Holds one row, whose key and image are given. */
extern void weir_apply_hold(Applier *applier, const Batch *batch, int row, int weight, RowKey key,
							Slice image);

/* Writes the net of all that is held.  Rows below that time are about to expire. */
extern void weir_apply_flush(Applier *applier, int64 expiring_below);

/* Deletes the rows whose time is below the limit. */
extern void weir_apply_expiry(Applier *applier, int64 limit);

/* Leaves the rows whose time is below the limit to go with their partitions. */
extern void weir_apply_abandon(Applier *applier, int64 limit);

#endif
