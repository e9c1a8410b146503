/*
 * follow_rows.h
 *		Turns the rows of a table into weighted rows of a feed.
 *
 * The table is the feed's relation or a descendant, and is locked against
 * writers.  Its rows are read with the latest snapshot.
 */
#ifndef WEIR_SOURCE_FOLLOW_ROWS_H
#define WEIR_SOURCE_FOLLOW_ROWS_H

#include "utils/relcache.h"

#include "stream/log.h"

/* Writes all rows at once.  Only for a feed that no change of this transaction is held for. */
extern void weir_follow_write_rows(const LogInfo *feed, Relation table);

/* Adds or retracts all rows, in their turn among the transaction's other changes. */
extern void weir_follow_hold_rows(const LogInfo *feed, Relation table, int weight);

/* Writes what is held.  That happens by itself at commit, unless rows are held only then. */
extern void weir_follow_write_held(void);

#endif
