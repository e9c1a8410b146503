/*
 * definition.h
 *		The tables that say what each source is and how far it has got.
 */
#ifndef WEIR_SOURCE_DEFINITION_H
#define WEIR_SOURCE_DEFINITION_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/jsonb.h"

#include "shared/slice.h"

typedef enum SourceKind
{
	SOURCE_NOTIFY,
	SOURCE_POLL,
	SOURCE_KAFKA,
	SOURCE_KAFKA_SINK
} SourceKind;

/* Pointers that do not apply to the kind are NULL.  Lists are of strings. */
typedef struct Source
{
	int64 id;
	SourceKind kind;
	Oid stream; /* or the table of a Kafka source, or the view of a sink */
	int64 log;	/* the stream's, by which a restore in progress is told; or 0 */
	Oid owner;
	List *settings; /* names and values in turn */
	int64 every_us;

	char *channel; /* or topic */

	Oid relation;
	char *cursor_column;
	char *overlap;
	List *identity; /* the columns by which rows are told apart */

	char *brokers;
	List *partitions; /* NIL for all */
	Jsonb *config;
	char *format;
	char *registry;
	char *envelope;

	/* Saved with the events.  What position holds is the kind's own business. */
	int64 events;
	int64 unmatched; /* see JsonTally */
	List *position;

	int64 events_when_read;
	int64 unmatched_when_read;
	ItemPointerData tid;
	bool held; /* by weir_source_hold() */
} Source;

/* Bytes that a source keeps beside its row: payloads, hashes of rows, or a sink's messages. */
typedef struct SourceChunk
{
	int64 number;
	char *label; /* or NULL */
	Slice data;
} SourceChunk;

/* Whether it writes to a stream. */
static inline bool
weir_source_has_log(const Source *source)
{
	return source->log != 0;
}

extern const char *weir_source_kind_name(SourceKind kind);

extern bool weir_source_tables_exist(void);

/* These read the latest committed rows, into the current context. */
extern Source *weir_source_read(int64 id);
extern List *weir_source_list(void);

extern void weir_source_insert(const Source *source);

/*
 * Keeps others from changing or dropping the source until the transaction
 * ends.  Returns false if it is gone.  Required for the two calls below.
 */
extern bool weir_source_hold(Source *source);
extern void weir_source_update(Source *source);
extern void weir_source_delete(const Source *source);

/* In the order in which they were added, stopping once they add up to max_bytes. */
extern List *weir_source_chunks(int64 id, Size max_bytes);
extern List *weir_source_chunks_from(int64 id, int64 first, Size max_bytes);

/* Its number, or 0 if there is none. */
extern int64 weir_source_last_chunk(int64 id);

extern void weir_source_add_chunk(int64 id, int64 number, const char *label, Slice data);
extern void weir_source_delete_chunks(int64 id, int64 first, int64 last);

#endif
