/*
 * upsert.h
 *		Applies Kafka messages to an ordinary table, by its primary key.
 */
#ifndef WEIR_SOURCE_KAFKA_UPSERT_H
#define WEIR_SOURCE_KAFKA_UPSERT_H

#include "source/payload.h"

typedef struct Upserter Upserter;

typedef struct UpsertTally
{
	int64 events;
	int64 unmatched;
} UpsertTally;

/* Raises an error unless the current role can keep the source's table. */
extern void weir_upsert_check(const Source *source);

/* Locks the table, and lives in the current context.  in_order: the topic has one partition. */
extern Upserter *weir_upserter_create(const Source *source, bool in_order);

/*
 * Applies all, or raises an error.  A payload without text is a tombstone.  With
 * overtakes, the rejects of each row that is written can no longer be retried.
 */
extern UpsertTally weir_upserter_apply(Upserter *upserter, const Payload *payloads, int count,
									   bool overtakes);

/* The hash of the primary key that a message is about.  False if that cannot be read. */
extern bool weir_upserter_find_row(Upserter *upserter, const Payload *payload, uint64 *row);

#endif
