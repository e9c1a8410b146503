/*
 * attach.h
 *		Adds a partition to a result table, and drops one.
 *
 * Both run as the view's owner, while the table is not open.  Event triggers
 * do not hear of them.
 */
#ifndef WEIR_OUTPUT_ATTACH_H
#define WEIR_OUTPUT_ATTACH_H

#include "catalog/view.h"

/* Leaves room for the new version of a row beside the old, so that updates are HOT. */
#define WEIR_UPDATING_FILLFACTOR 70

/* Without bounds, it is the partition for NULL.  Takes no lock that a reader could hold up. */
extern Oid weir_attach_partition(const ViewDefinition *view, bool updating, const char *label,
								 const char *bounds);

/* Locks all others out of the view until the transaction ends. */
extern void weir_attach_drop(Oid view, Oid partition);

#endif
