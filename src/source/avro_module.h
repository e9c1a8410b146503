/*
 * avro_module.h
 *		What the module weir_avro, which alone links to libavro and libcurl, offers.
 *
 * Results are allocated in the current context.
 */
#ifndef WEIR_SOURCE_AVRO_MODULE_H
#define WEIR_SOURCE_AVRO_MODULE_H

#include "lib/stringinfo.h"
#include "utils/jsonb.h"

typedef enum AvroKind
{
	WEIR_AVRO_NULL,
	WEIR_AVRO_BOOLEAN,
	WEIR_AVRO_INTEGER,
	WEIR_AVRO_FLOAT,
	WEIR_AVRO_DOUBLE,
	WEIR_AVRO_STRING,
	WEIR_AVRO_BYTES,
	WEIR_AVRO_FIXED,
	WEIR_AVRO_ENUM,
	WEIR_AVRO_ARRAY,
	WEIR_AVRO_MAP,
	WEIR_AVRO_UNION,
	WEIR_AVRO_RECORD
} AvroKind;

/* A type with its names resolved.  A record may thus be a part of itself. */
typedef struct AvroType
{
	AvroKind kind;
	int64 count;			 /* of its fields, branches, symbols or fixed bytes */
	char **names;			 /* of its fields or symbols */
	struct AvroType **parts; /* its fields or branches, or the type of its items */

	const char *logical; /* its logicalType or connect.name, or NULL */
	int scale;
} AvroType;

typedef struct AvroMethods
{
	/* Returns the HTTP status.  The login is "user:password", or NULL. */
	long (*get)(const char *url, const char *login, StringInfo body);

	/* Takes one schema both as UTF-8 and parsed. */
	const AvroType *(*compile)(const char *text, JsonbValue *parsed);
} AvroMethods;

extern PGDLLEXPORT const AvroMethods *weir_avro_methods(void);

#endif
