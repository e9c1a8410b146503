/*
 * writer.h
 *		Spells rows as JSON objects, exactly as row_to_json() does.
 */
#ifndef WEIR_JSON_WRITER_H
#define WEIR_JSON_WRITER_H

#include "access/tupdesc.h"
#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef struct JsonWriter JsonWriter;

/* For the listed columns, numbered from 0, or with NIL for all.  Lives in the current context. */
extern JsonWriter *weir_json_writer_create(TupleDesc desc, const List *columns);

/* Appends a row of all the columns, in the server's encoding.  Leaves garbage in the context. */
extern void weir_json_write(JsonWriter *writer, StringInfo out, const Datum *values,
							const bool *isnull);

#endif
