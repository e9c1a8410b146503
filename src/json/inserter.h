/*
 * inserter.h
 *		Writes JSON objects to a stream as events.
 */
#ifndef WEIR_JSON_INSERTER_H
#define WEIR_JSON_INSERTER_H

#include "json/record.h"

#define WEIR_JSON_PATH_HINT                                                                        \
	"Give a column the path to its value, as in OPTIONS (json '$.outer.key')."

/* One INSERT statement, under the rules of a StreamInserter (see stream/writer.h). */
typedef struct JsonInserter JsonInserter;

typedef struct JsonTally
{
	int64 events;	 /* that were written */
	int64 unmatched; /* objects with keys, of which nothing has reached any column */
	char *keys;		 /* some of those, for a message; in the caller's context */
} JsonTally;

extern JsonInserter *weir_json_begin(Oid relid);

extern bool weir_json_fires_triggers(const JsonInserter *inserter);

/* These write all that reader.h finds, and return how many events that was. */
extern int64 weir_json_add(JsonInserter *inserter, Jsonb *document);
extern int64 weir_json_add_text(JsonInserter *inserter, Slice text, bool is_element);

/* Writes a row that the caller has filled for the stream. */
extern void weir_json_add_row(JsonInserter *inserter, const JsonRow *row);

extern JsonTally weir_json_end(JsonInserter *inserter);

#endif
