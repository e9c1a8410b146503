/*
 * debezium.h
 *		Takes Debezium's change events out of their envelope.
 */
#ifndef WEIR_SOURCE_KAFKA_DEBEZIUM_H
#define WEIR_SOURCE_KAFKA_DEBEZIUM_H

#include "access/tupdesc.h"
#include "nodes/nodes.h"

#include "json/reader.h"

typedef struct DebeziumChange
{
	CmdType command; /* CMD_UPDATE for any new row; CMD_UTILITY for TRUNCATE; or CMD_NOTHING */
	JsonValue row;	 /* the new one, or the old one; JSON's null if there is none */
	bool is_partial; /* the row lacks values that have not changed */
} DebeziumChange;

/*
 * Values are respelled by the message's schema.  If it has none they go by the types
 * of these columns, unless that is NULL because the decoder has done it.
 */
extern DebeziumChange weir_debezium_change(Slice text, TupleDesc columns);
extern JsonValue weir_debezium_key(JsonbValue *key, TupleDesc columns);

#endif
