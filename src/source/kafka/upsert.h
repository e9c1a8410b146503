/*
 * upsert.h
 *		Applies Kafka messages to an ordinary table, by its primary key.
 */
#ifndef WEIR_SOURCE_KAFKA_UPSERT_H
#define WEIR_SOURCE_KAFKA_UPSERT_H

#include "source/payload.h"

/* Raises an error unless the current role can keep the source's table. */
extern void weir_upsert_check(const Source *source);

/*
 * A payload without text is a tombstone.  Rejects what does not fit, and adds to the
 * source's counts.  in_order says that the topic has only one partition.
 */
extern void weir_upserts_write(Source *source, const Payload *payloads, int count, bool in_order);

/* Applies those of the source's rejects whose rows have had no later message. */
extern void weir_upserts_retry(Source *source, const StoredReject *rejects, int count);

#endif
