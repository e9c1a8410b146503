/*
 * mirror.h
 *		Writes a source's messages to its table, rejects what does not fit, and retries that.
 */
#ifndef WEIR_SOURCE_KAFKA_MIRROR_H
#define WEIR_SOURCE_KAFKA_MIRROR_H

#include "source/payload.h"

/*
 * A payload without text is a tombstone.  Adds to the source's counts.  in_order
 * says that the topic has only one partition.
 */
extern void weir_mirror_write(Source *source, const Payload *payloads, int count, bool in_order);

/* Applies those of the source's rejects whose rows have had no later message. */
extern void weir_mirror_retry(Source *source, const StoredReject *rejects, int count);

#endif
