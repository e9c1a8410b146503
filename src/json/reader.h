/*
 * reader.h
 *		Finds the events in JSON, as text or as jsonb.
 *
 * A document is an object, which is one event, or an array of objects.  Text may
 * hold several documents, each beginning on a new line, after a byte order mark.
 */
#ifndef WEIR_JSON_READER_H
#define WEIR_JSON_READER_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "shared/slice.h"

/* The byte order mark that editors and spreadsheets put before UTF-8 text. */
#define UTF8_BOM "\xEF\xBB\xBF"

/* Text yields numbers, arrays and objects as they were written, since many are never needed. */
typedef struct JsonValue
{
	Slice unparsed; /* if there is this, "parsed" has only its type */
	JsonbValue parsed;
} JsonValue;

typedef struct JsonMember
{
	Slice key;
	JsonValue value;
} JsonMember;

/* From text, a key may come more than once. */
typedef struct JsonObject
{
	JsonValue whole;
	int nmembers;
	JsonMember *members;
} JsonObject;

/* Parses a value if that has not been done. */
extern JsonbValue *weir_json_parsed(JsonValue *value);

extern JsonObject weir_json_members(JsonbValue *object);

/* Called in a memory context that is reset after each event. */
typedef void (*JsonVisitor)(void *arg, JsonObject *event);

/* These work in a scratch context of the caller's, which does not grow with the events. */
extern void weir_json_read_jsonb(Jsonb *document, MemoryContext scratch, JsonVisitor visit,
								 void *arg);

/* In the server's encoding.  The element of an array must be an object. */
extern void weir_json_read_text(Slice text, bool is_element, MemoryContext scratch,
								JsonVisitor visit, void *arg);

/*
 * Divides text that could not be read whole, into Slices: its documents if there are
 * several, else the elements of its array, which sets *are_elements, else nothing.
 */
extern List *weir_json_divide(Slice text, bool *are_elements);

/* One document, as jsonb. */
extern Jsonb *weir_json_parse(Slice text);

#endif
