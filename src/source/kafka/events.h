/*
 * events.h
 *		Makes a stream's events of Kafka messages: from their JSON, and by the column option kafka.
 */
#ifndef WEIR_SOURCE_KAFKA_EVENTS_H
#define WEIR_SOURCE_KAFKA_EVENTS_H

#include "lib/stringinfo.h"

#include "source/payload.h"
#include "json/record.h"

typedef struct EventReader EventReader;

/* Called in a context that is reset after each event. */
typedef void (*EventVisitor)(void *arg, const JsonRow *row);

/* Locks the stream, and lives in the current context.  Fills all columns, or only the given one. */
extern EventReader *weir_events_open(const Source *source, AttrNumber only);

extern void weir_events_read(EventReader *reader, const Payload *payload, EventVisitor visit,
							 void *arg);

/* Copies a row with its values to another context. */
extern JsonRow *weir_events_copy(const EventReader *reader, const JsonRow *row,
								 MemoryContext context);

/* The key, which must be there.  Plain text is a string, unless it is to be parsed as JSON. */
extern JsonValue weir_message_key(const Source *source, const KafkaMessage *message, bool parse);

/* All but the value, for a reject.  What is unpacked points into the bytes. */
extern void weir_message_pack(StringInfo out, const KafkaMessage *message);
extern KafkaMessage *weir_message_unpack(Slice bytes);

/* Bytes, or Kafka's null, after their length. */
extern void weir_message_put(StringInfo out, Slice bytes);
extern Slice weir_message_get(StringInfo in);

#endif
