/*
 * record.h
 *		Turns a JSON object into the values of a row.
 */
#ifndef WEIR_JSON_RECORD_H
#define WEIR_JSON_RECORD_H

#include "access/tupdesc.h"

#include "json/reader.h"

typedef struct JsonRecord JsonRecord;

/* The values of the last object, by attribute number less 1. */
typedef struct JsonRow
{
	Datum *values;
	bool *isnull;
	bool *given;
	bool unmatched; /* it has keys, of which nothing has reached any column */
} JsonRow;

/* Whether the key would fill a column of that name, if none were more like it. */
extern bool weir_json_names_alike(const char *key, const char *name);

/*
 * Lives in the current context, and is valid while the relation's lock is held.
 * For a composite type, relid is InvalidOid.
 */
extern JsonRecord *weir_json_record_create(Oid relid, TupleDesc desc);

/* Values are allocated in the current context.  An error's message names the key at fault. */
extern const JsonRow *weir_json_record_fill(JsonRecord *record, JsonObject *object);

/* The same as a composite value, in which a missing key stands for NULL. */
extern Datum weir_json_record_compose(JsonRecord *record, JsonObject *object);

#endif
