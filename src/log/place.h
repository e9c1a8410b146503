/*
 * place.h
 *		Makes entries of the batches of one log.
 */
#ifndef WEIR_LOG_PLACE_H
#define WEIR_LOG_PLACE_H

#include "log/log.h"
#include "log/stored.h"

/*
 * Places batches, which the snapshot sees and which are sorted by ticket, and
 * saves the log.  Places at least one, marks those as done, and stops at the
 * deadline.  Returns whether it placed all.  The caller has locked the log and
 * its relation, and sees to the bundles.
 */
extern bool weir_place_batches(LogInfo *log, List *batches, CutRange cuts, Snapshot snapshot,
							   TimestampTz deadline);

/* Stores a batch, which has its cuts, as a feed's next entry.  The caller saves the log. */
extern void weir_place_in_feed(LogInfo *log, Relation table, StoredBatch *entry);

#endif
