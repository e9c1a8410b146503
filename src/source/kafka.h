/*
 * kafka.h
 *		Sources that read a Kafka topic, and sinks that write one.
 *
 * A sink is kept, listed and given turns as a source is, with its view in the
 * place of the stream.
 */
#ifndef WEIR_SOURCE_KAFKA_H
#define WEIR_SOURCE_KAFKA_H

#include "fmgr.h"
#include "nodes/nodes.h"

#include "source/definition.h"

/* The items of such a source's position. */
enum
{
	KAFKA_OFFSETS, /* the next of each partition, as "0:17 1:4" */
	KAFKA_TOMBSTONES,
	KAFKA_EXPIRED,
	KAFKA_LANDMARKS /* as "0:16:CHECKSUM"; release 0.1 has none */
};

/* Gives a GRANT or REVOKE that names weir.kafka both of its signatures, in a copy. */
extern Node *weir_kafka_translate_grant(Node *stmt);

/* Adds the sink that the arguments of weir.kafka_sink() describe, and keeps its view's steps out.
 */
extern Source *weir_kafka_add_sink(FunctionCallInfo fcinfo);

/* Raises an error unless the current role may read all of the view. */
extern void weir_kafka_check_reader(Oid view);

/* For a sink that comes or goes: keeps its view's steps out, and has them look again. */
extern void weir_kafka_lock_view(Oid view);

/* How many messages a sink is known to have sent, and how many wait for it. */
extern int64 weir_kafka_sent(const Source *sink);
extern int64 weir_kafka_unsent(const Source *sink);

/* Closes this process's clients of sources that are gone, or that another poller has taken over. */
extern void weir_kafka_sweep(void);

#endif
