/*
 * inserter.h
 *		Writes JSON objects to a stream as events.
 */
#ifndef WEIR_JSON_INSERTER_H
#define WEIR_JSON_INSERTER_H

#include "access/attnum.h"

#include "json/reader.h"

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

extern JsonTally weir_json_end(JsonInserter *inserter);

/* Reads nothing of events but their time. */
typedef struct JsonClock JsonClock;

extern JsonClock *weir_json_clock(Oid relid, AttrNumber time_column);

/* The time of the text's first event that gives one; false if none does. */
extern bool weir_json_time(JsonClock *clock, Slice text, int64 *time);

#endif
