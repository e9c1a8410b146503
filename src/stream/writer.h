/*
 * writer.h
 *		Writes events to a stream, in the caller's transaction.
 *
 * Begin, use and end a writer or an inserter in one subtransaction, with an
 * active snapshot.  It lives in the context that it was begun in, and after an
 * error needs nothing but that context's deletion.  Arrays of values are
 * indexed by the stream's attribute numbers, less 1.
 */
#ifndef WEIR_STREAM_WRITER_H
#define WEIR_STREAM_WRITER_H

#include "nodes/execnodes.h"

#include "batch/batch.h"

/* The most that the values of one event may add up to. */
#define WEIR_EVENT_BYTES (64 * 1024 * 1024)

/*
 * A writer refuses a NULL time and an event that is too large, applies
 * disorder = 'error' and waits for max_backlog.  It ignores what is given for
 * the arrival and position columns.  Privileges and triggers are left to the
 * caller, who holds RowExclusiveLock on the stream.
 */
typedef struct StreamWriter StreamWriter;

extern StreamWriter *weir_writer_begin(Relation stream);

/* Checks a row against NOT NULL, CHECK and the partition's bounds, and adds a copy of it. */
extern void weir_writer_add_slot(StreamWriter *writer, ResultRelInfo *target, TupleTableSlot *slot,
								 EState *estate);

/* Moves the watermark forward, after the rows so far. */
extern void weir_writer_advance(StreamWriter *writer, int64 time);

/* Writes what is left, and frees the writer. */
extern void weir_writer_end(StreamWriter *writer);

/* Lets a query that runs within a write to this stream see the rows so far. */
extern void weir_writer_publish(Oid relid);

/*
 * An inserter is one INSERT statement by the current user: with privileges,
 * defaults, generated columns, constraints and triggers.
 */
typedef struct StreamInserter StreamInserter;

/* Locks the stream.  Raises 42809 if the relation is none. */
extern StreamInserter *weir_insert_begin(Oid relid);
extern TupleDesc weir_insert_desc(const StreamInserter *inserter);

/* If so, it must end before the query that it was begun in goes on. */
extern bool weir_insert_fires_triggers(const StreamInserter *inserter);

/*
 * A column that is not given gets its default.  Generated columns count as not given.
 * Returns false if a trigger has suppressed the row.
 */
extern bool weir_insert_row(StreamInserter *inserter, const Datum *values, const bool *isnull,
							const bool *given);

extern void weir_insert_end(StreamInserter *inserter);

#endif
