/*
 * payload.h
 *		Writes JSON payloads to a source's stream, and rejects what does not fit.
 */
#ifndef WEIR_SOURCE_PAYLOAD_H
#define WEIR_SOURCE_PAYLOAD_H

#include "catalog/rejects.h"
#include "source/definition.h"
#include "source/kafka_client.h"
#include "json/record.h"

typedef struct Payload
{
	Slice text;
	bool is_raw;	 /* not in the server's encoding, and so good only for a reject */
	bool is_element; /* of an array, and so it must be an object */

	const KafkaMessage *message; /* that it came in, or NULL */
	const JsonRow *row;			 /* its one event, if that has been read already */
} Payload;

/* Adds to the source's counts. */
extern void weir_payloads_write(Source *source, const Payload *payloads, int count);

/* Records a reject of the source's stream.  Text that is not JSON is shown as a string. */
extern void weir_payload_reject(const Source *source, const Payload *payload,
								const ErrorData *error);

/* The same for a source into a table, with the caller's own kit or with none. */
extern void weir_payload_reject_with(const Source *source, const Payload *payload,
									 const char *cause, const RetryKit *kit);

/* Its lines, or the elements of its array.  NULL if it cannot be taken apart. */
extern Payload *weir_payload_divide(const Payload *payload, int *count);

/* Text as a JSON string.  Bytes that are none in the server's encoding become question marks. */
extern Jsonb *weir_payload_show(Slice text);

/* Writes the events of rejects that are JSON objects. */
extern void weir_payloads_retry(Source *source, const StoredReject *rejects, int count);

/* An error's message and detail, on one line. */
extern char *weir_source_describe(const ErrorData *error);

#endif
