/*
 * kafka_client.h
 *		What the module weir_kafka, which alone links to librdkafka, offers.
 *
 * Every call raises an error if it fails.  None waits longer than seconds
 * without checking for interrupts.
 */
#ifndef WEIR_SOURCE_KAFKA_CLIENT_H
#define WEIR_SOURCE_KAFKA_CLIENT_H

#include "nodes/pg_list.h"

#include "shared/slice.h"

typedef struct KafkaClient KafkaClient;

typedef struct KafkaHeader
{
	const char *name;
	Slice value;
} KafkaHeader;

/* A Slice without data is Kafka's null.  A message without a value is a tombstone. */
typedef struct KafkaMessage
{
	int partition;
	int64 offset;
	int64 unix_ms; /* negative if it has no timestamp */
	Slice key;
	Slice value;
	List *headers;
} KafkaMessage;

typedef enum KafkaFetch
{
	KAFKA_MESSAGE,
	KAFKA_NOTHING, /* so far */
	KAFKA_END,	   /* no committed message lies before the offset */
	KAFKA_OUT_OF_RANGE
} KafkaFetch;

/* What a producer commits beside its messages, as the offset of a consumer group. */
typedef struct KafkaReceipt
{
	int64 number; /* negative if there is none */
	const char *label;
} KafkaReceipt;

typedef struct KafkaMethods
{
	/* Settings are librdkafka's names and values in turn.  This one connects to nothing. */
	void (*check)(const List *settings);

	/* With a transactional.id it is a producer. */
	KafkaClient *(*open)(const List *settings, const char *topic);
	void (*close)(KafkaClient *client);

	/* Partitions are numbered from 0. */
	int (*count_partitions)(KafkaClient *client);

	/* For each listed partition its oldest offset, or the one after its committed messages. */
	int64 *(*offsets)(KafkaClient *client, const List *partitions, bool end);

	void (*start)(KafkaClient *client, int partition, int64 offset);

	/* Copies the message to the current context.  With KAFKA_END it has only an offset. */
	KafkaFetch (*fetch)(KafkaClient *client, int partition, int wait_ms, KafkaMessage *message);

	/* For a consumer with a group.id: the last receipt that was committed to that group. */
	KafkaReceipt (*receipt)(KafkaClient *client);

	/* Shuts out all earlier producers of this transactional.id, and ends what they left open. */
	void (*take_over)(KafkaClient *client);

	/* Messages without a key go to partition 0, so that they stay in order. */
	void (*begin)(KafkaClient *client);
	void (*produce)(KafkaClient *client, Slice key, Slice value);
	void (*commit)(KafkaClient *client, const char *group, KafkaReceipt receipt);
} KafkaMethods;

extern PGDLLEXPORT const KafkaMethods *weir_kafka_methods(void);

#endif
