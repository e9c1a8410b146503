/*
 * bundle.h
 *		Small batches of one transaction, for several logs, in one row.
 *
 * A row of weir_internal.batches with its index entry and its later deletion
 * costs several times the WAL of a small change.  So a transaction that changes
 * a row in each of four followed tables writes one such row, and not four.
 *
 * Only batches without a place are bundled, and a bundle has at most one for each
 * log.  The lists of stored.h show them singly, marked as bundled.  Only the
 * sequencer changes or deletes a bundle.
 */
#ifndef WEIR_LOG_BUNDLE_H
#define WEIR_LOG_BUNDLE_H

#include "log/stored.h"

/* What a bundle's row has for a log.  No log has this id. */
#define BUNDLE_LOG 0

/* Starts out as zeros, but for the context. */
typedef struct BundleWriter
{
	MemoryContext context; /* of the parts */
	List *parts;
	int64 bytes;
} BundleWriter;

/*
 * Takes a table's rows, in the log's columns, and leaves garbage in the current
 * context.  All are written by the end, in their order.
 */
extern void weir_bundle_add(BundleWriter *writer, int64 log, const Batch *batch);
extern void weir_bundle_end(BundleWriter *writer);

/* Appends to a list the bundle's batch for one log, or with 0 all, without their data. */
extern List *weir_bundle_list(List *batches, const StoredBatch *bundle, int64 log);

/* A copy of the data of its batch for that log. */
extern struct varlena *weir_bundle_data(const StoredBatch *bundle, int64 log);

/* Takes those that are done out of their bundles.  The list is all that the snapshot sees. */
extern void weir_bundles_remove_done(List *batches, Snapshot snapshot);

#endif
