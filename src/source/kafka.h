/*
 * kafka.h
 *		Sources that read a Kafka topic.
 */
#ifndef WEIR_SOURCE_KAFKA_H
#define WEIR_SOURCE_KAFKA_H

#include "source/definition.h"
#include "source/kafka_client.h"

/* The items of such a source's position. */
enum
{
	KAFKA_OFFSETS, /* the next of each partition, as "0:17 1:4" */
	KAFKA_TOMBSTONES,
	KAFKA_EXPIRED
};

/* Loads the module. */
extern const KafkaMethods *weir_kafka_load(void);

/* The client's settings.  Raises an error if the source's config has one that is not allowed. */
extern List *weir_kafka_settings(const Source *source);

/* Warns of those settings that the chosen security.protocol does not use. */
extern void weir_kafka_warn_unused(const List *settings);

/* Closes this process's clients of sources that are gone, or that another poller has taken over. */
extern void weir_kafka_sweep(void);

#endif
