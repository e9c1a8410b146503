/*
 * outbox.h
 *		Keeps a view's changes, as messages, until its Kafka sink has sent them.
 *
 * They are chunks of the sink, each a run of keys and values (see weir_message_put).
 * Messages are counted from 1, and a chunk has the number of its last.  The sink
 * never deletes the newest chunk, so the count goes on.
 *
 * Write as the view's owner, in its step or while keeping its steps out.
 */
#ifndef WEIR_SOURCE_OUTBOX_H
#define WEIR_SOURCE_OUTBOX_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

typedef struct Outbox Outbox;

typedef struct OutboxRow
{
	const Datum *values;
	const bool *isnull;
} OutboxRow;

/* One for each sink of the view, or for that with the id unless it is 0; in the current context. */
extern List *weir_outboxes_of(Oid view, int64 id);

/* The descriptor is the view's.  It and the current context must last until the end. */
extern void weir_outbox_begin(Outbox *outbox, TupleDesc desc);

/* One of the rows may be NULL.  Leaves garbage in the current context. */
extern void weir_outbox_add(Outbox *outbox, const OutboxRow *old, const OutboxRow *new);

/* If it returns true, the transaction must commit durably. */
extern bool weir_outbox_end(Outbox *outbox);

#endif
