/*
 * decoder.h
 *		The formats of Kafka messages.
 *
 * Every format is turned into JSON, so that columns are matched, converted,
 * rejected and retried in one way.  To add one, list it in decoder.c.
 */
#ifndef WEIR_SOURCE_KAFKA_DECODER_H
#define WEIR_SOURCE_KAFKA_DECODER_H

#include "source/definition.h"

typedef struct Decoder
{
	const char *name;

	/* It knows which of its values are times, decimals or bytes, and spells them as SQL does. */
	bool has_types;

	/* For a new source. */
	void (*check)(const Source *source);

	/*
	 * Returns JSON in the server's encoding: the bytes themselves, or text in the
	 * current context.  A data error rejects the message; after any other it waits.
	 */
	Slice (*decode)(const Source *source, Slice bytes);

	/* Whether a message's key is in this format too, and not plain text.  May be NULL. */
	bool (*takes_key)(Slice key);
} Decoder;

extern const Decoder weir_avro_decoder;

/* Raises an error if there is no such format. */
extern const Decoder *weir_decoder_of(const Source *source);

/* From UTF-8 to the server's encoding.  Unless that copies, the result is not terminated. */
extern Slice weir_decode_text(Slice bytes);

#endif
