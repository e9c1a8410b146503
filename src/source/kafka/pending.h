/*
 * pending.h
 *		Knows which rejects of a source into a table are still the latest word on their rows.
 *
 * A row is known by the hash of its primary key, and a reject by its ticket.
 * The caller's lock on the table keeps turns and retries apart.
 */
#ifndef WEIR_SOURCE_KAFKA_PENDING_H
#define WEIR_SOURCE_KAFKA_PENDING_H

#include "source/definition.h"

/* If not, there is no need to say that a message has been applied. */
extern bool weir_pending_exist(const Source *source);

/* A new message for the row has been rejected.  Returns its ticket. */
extern int64 weir_pending_add(const Source *source, uint64 row);

/* Whether nothing later has been applied to the row. */
extern bool weir_pending_holds(const Source *source, uint64 row, int64 ticket);

/* A message has been applied: the reject with that ticket, or a new one, or a TRUNCATE. */
extern void weir_pending_retried(const Source *source, uint64 row, int64 ticket);
extern void weir_pending_overtaken(const Source *source, uint64 row);
extern void weir_pending_truncated(const Source *source);

#endif
