/*
 * inserter.c
 *		Writes JSON objects to a stream as events.
 *
 * Beyond the document itself, memory does not grow with the number of events.
 */
#include "postgres.h"

#include "access/relation.h"
#include "mb/pg_wchar.h"
#include "nodes/value.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "batch/time.h"
#include "compat.h"
#include "stream/writer.h"
#include "json/inserter.h"
#include "json/record.h"

#define MOST_LISTED_KEYS 20

struct JsonInserter
{
	StreamInserter *rows;
	JsonRecord *record;
	MemoryContext context; /* holds all of this */
	MemoryContext event_context;

	JsonTally tally;
	List *keys; /* of unmatched objects, as Strings */
};

struct JsonClock
{
	JsonRecord *record;
	MemoryContext event_context;
	int column;
	Oid type;

	bool found;
	int64 time;
};

JsonInserter *
weir_json_begin(Oid relid)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir JSON events", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	JsonInserter *inserter = palloc0(sizeof(JsonInserter));

	inserter->context = context;
	inserter->event_context =
		AllocSetContextCreate(context, "Weir JSON event", ALLOCSET_DEFAULT_SIZES);
	inserter->rows = weir_insert_begin(relid);
	inserter->record = weir_json_record_create(relid, weir_insert_desc(inserter->rows));
	MemoryContextSwitchTo(caller);
	return inserter;
}

bool
weir_json_fires_triggers(const JsonInserter *inserter)
{
	return weir_insert_fires_triggers(inserter->rows);
}

static void
note_unmatched(JsonInserter *inserter, const JsonObject *event)
{
	inserter->tally.unmatched++;
	for (int i = 0; i < event->nmembers && list_length(inserter->keys) <= MOST_LISTED_KEYS; i++)
	{
		Slice key = event->members[i].key;
		String *name =
			makeString(pnstrdup(key.data, pg_mbcliplen(key.data, key.len, NAMEDATALEN - 1)));
		MemoryContext caller = MemoryContextSwitchTo(inserter->context);

		if (!list_member(inserter->keys, name))
			inserter->keys = lappend(inserter->keys, copyObject(name));
		MemoryContextSwitchTo(caller);
	}
}

static void
add_event(void *arg, JsonObject *event)
{
	JsonInserter *inserter = arg;
	const JsonRow *row = weir_json_record_fill(inserter->record, event);

	if (row->unmatched)
		note_unmatched(inserter, event);
	inserter->tally.events += weir_insert_row(inserter->rows, row->values, row->isnull, row->given);
}

int64
weir_json_add(JsonInserter *inserter, Jsonb *document)
{
	int64 before = inserter->tally.events;

	weir_json_read_jsonb(document, inserter->event_context, add_event, inserter);
	return inserter->tally.events - before;
}

int64
weir_json_add_text(JsonInserter *inserter, Slice text, bool is_element)
{
	int64 before = inserter->tally.events;

	weir_json_read_text(text, is_element, inserter->event_context, add_event, inserter);
	return inserter->tally.events - before;
}

static char *
list_keys(const List *keys)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, keys)
	{
		if (foreach_current_index(cell) == MOST_LISTED_KEYS)
			appendStringInfoString(&text, ", ...");
		else
			appendStringInfo(&text, "%s\"%s\"", text.len > 0 ? ", " : "", strVal(lfirst(cell)));
	}
	return text.data;
}

JsonTally
weir_json_end(JsonInserter *inserter)
{
	JsonTally tally = inserter->tally;

	if (inserter->keys != NIL)
		tally.keys = list_keys(inserter->keys);
	weir_insert_end(inserter->rows);
	MemoryContextDelete(inserter->context);
	return tally;
}

JsonClock *
weir_json_clock(Oid relid, AttrNumber time_column)
{
	JsonClock *clock = palloc(sizeof(JsonClock));
	Relation stream = relation_open(relid, AccessShareLock);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(stream));

	relation_close(stream, NoLock);
	clock->column = time_column - 1;
	for (int i = 0; i < desc->natts; i++)
	{
		TupleDescAttr(desc, i)->attisdropped = i != clock->column;
		weir_attribute_changed(desc, i);
	}
	clock->type = getBaseType(TupleDescAttr(desc, clock->column)->atttypid);
	clock->record = weir_json_record_create(relid, desc);
	clock->event_context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir JSON time", ALLOCSET_DEFAULT_SIZES);
	return clock;
}

static void
read_time(void *arg, JsonObject *event)
{
	JsonClock *clock = arg;
	const JsonRow *row = clock->found ? NULL : weir_json_record_fill(clock->record, event);

	if (row == NULL || row->isnull[clock->column])
		return;
	clock->time = weir_time_from_datum(row->values[clock->column], clock->type);
	clock->found = true;
}

bool
weir_json_time(JsonClock *clock, Slice text, int64 *time)
{
	clock->found = false;
	weir_json_read_text(text, false, clock->event_context, read_time, clock);
	*time = clock->time;
	return clock->found;
}
