/*
 * inserter.c
 *		Writes JSON objects to a stream as events.
 *
 * Beyond the document itself, memory does not grow with the number of events.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "nodes/value.h"
#include "utils/memutils.h"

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

void
weir_json_add_row(JsonInserter *inserter, const JsonRow *row)
{
	inserter->tally.unmatched += row->unmatched;
	inserter->tally.events += weir_insert_row(inserter->rows, row->values, row->isnull, row->given);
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

/* A NULL in the time column, say, is an error.  That comes before the WARNING that would say why.
 */
static void
add_unmatched(JsonInserter *inserter, const JsonRow *row)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		weir_json_add_row(inserter, row);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		if (geterrcode() != ERRCODE_NOT_NULL_VIOLATION)
			PG_RE_THROW();
		error = CopyErrorData();
		FlushErrorState();
		error->detail = psprintf("No key of the JSON object matches a column.  The keys are %s.",
								 list_keys(inserter->keys));
		error->hint = WEIR_JSON_PATH_HINT;
		ReThrowError(error);
	}
	PG_END_TRY();
}

static void
add_event(void *arg, JsonObject *event)
{
	JsonInserter *inserter = arg;
	const JsonRow *row = weir_json_record_fill(inserter->record, event);

	if (!row->unmatched)
	{
		weir_json_add_row(inserter, row);
		return;
	}
	note_unmatched(inserter, event);
	add_unmatched(inserter, row);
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
