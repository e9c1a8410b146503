/*
 * follow_rows.h
 *		Turns a transaction's changes to tables into weighted rows of their logs.
 *
 * The table is the log's relation or a descendant.  Where all its rows are read,
 * it is locked against writers, and they are read with the latest snapshot.
 */
#ifndef WEIR_SOURCE_FOLLOW_ROWS_H
#define WEIR_SOURCE_FOLLOW_ROWS_H

#include "source/mapping.h"

/* An INSERT has no old row and a DELETE no new one.  May leave garbage in the current context. */
extern void weir_follow_hold_change(const Mapping *mapping, TupleTableSlot *old,
									TupleTableSlot *new, CommandId command);

/* Adds or withdraws all rows, in their turn among the transaction's other changes. */
extern void weir_follow_hold_rows(int64 log, Relation table, int weight);

/* Call before the table is truncated.  From then on, the second says to pass over its changes. */
extern void weir_follow_hold_truncation(const Mapping *mapping, Relation table);
extern bool weir_follow_is_emptied(const Mapping *mapping, Relation table);

/* Whether this transaction may yet write something that it holds to that log. */
extern bool weir_follow_holds_any(int64 log);

/* Writes what is held.  That happens by itself at commit, unless rows are held only then. */
extern void weir_follow_write_held(void);

#endif
