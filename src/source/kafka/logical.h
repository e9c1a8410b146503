/*
 * logical.h
 *		Spells the logical types of Avro, Kafka Connect and Debezium as JSON that SQL's types read.
 *
 * The name may be NULL.  One that is unknown leaves the plain value, as Avro prescribes.
 */
#ifndef WEIR_SOURCE_KAFKA_LOGICAL_H
#define WEIR_SOURCE_KAFKA_LOGICAL_H

#include "lib/stringinfo.h"

#include "shared/slice.h"

#define LOGICAL_DATE "date"
#define LOGICAL_DECIMAL "decimal"
#define LOGICAL_JSON "io.debezium.data.Json"

/* A record of a scale and of bytes. */
#define LOGICAL_VARIABLE_DECIMAL "io.debezium.data.VariableScaleDecimal"

/* What Debezium sends for a TOASTed value that an update has left alone. */
#define DEBEZIUM_UNAVAILABLE "__debezium_unavailable_value"

extern void weir_logical_integer(StringInfo out, const char *name, int64 value);
extern void weir_logical_bytes(StringInfo out, const char *name, int scale, Slice bytes);

/* In the server's encoding. */
extern void weir_logical_string(StringInfo out, const char *name, Slice text);

#endif
