/*
 * value.h
 *		Turns a JSON value into one of a column's type.
 */
#ifndef WEIR_JSON_VALUE_H
#define WEIR_JSON_VALUE_H

#include "json/reader.h"

/* How to make a value of one type.  Lives in the current context. */
typedef struct JsonTarget JsonTarget;

/* Options are a column's, as DefElems. */
extern JsonTarget *weir_json_target(Oid type, int32 typmod, List *options);

extern bool weir_json_target_is_array(const JsonTarget *target);

/* The result is allocated in the current context. */
extern Datum weir_json_convert(JsonTarget *target, JsonValue *value, bool *isnull);

#endif
