/*
 * connection.h
 *		The Kafka clients that a poller keeps from turn to turn.
 */
#ifndef WEIR_SOURCE_KAFKA_CONNECTION_H
#define WEIR_SOURCE_KAFKA_CONNECTION_H

#include "source/definition.h"
#include "source/kafka_client.h"

typedef struct Connection
{
	int64 source_id;
	MemoryContext context;
	char *address;		 /* the brokers and the config that it was opened with */
	KafkaClient *client; /* NULL in a new one, for the caller to open */
	List *partitions;	 /* a consumer's, in that context */
	char *position;		 /* as the last turn left it; NULL while one runs, or if it failed */
} Connection;

/* The one that the last turn kept, if that ended at this position; else a new one. */
extern Connection *weir_connection_take(const Source *source, const char *position);

/* Without this call it is closed after the turn. */
extern void weir_connection_keep(Connection *connection, const char *position);

#endif
