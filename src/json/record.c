/*
 * record.c
 *		Turns a JSON object into the values of a row.
 *
 * A field takes what its jsonpath selects, or else the key that is most like its
 * name.  For the column user_id, "user_id" is better than "USER_ID", and that is
 * better than "userId".  The last kind of likeness counts only for a key that no
 * other column has taken by a better one.  Fields of composite columns are
 * matched in the same way.
 *
 * A producer's objects mostly have the same keys in the same order, so the match
 * is kept until an object has others.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "batch/guard.h"
#include "compat.h"
#include "json/record.h"
#include "json/value.h"

typedef enum Likeness
{
	LIKE_EXACTLY,
	LIKE_IN_ANY_CASE,
	LIKE_WITHOUT_SEPARATORS,
	NLIKENESSES
} Likeness;

typedef struct JsonField
{
	JsonTarget *target; /* NULL if the column takes no input */
	const char *name;
	Slice spellings[NLIKENESSES];
	int member; /* its place among the keys below, or -1 */

	const char *path_text; /* NULL if it goes by name */
	Datum path;
} JsonField;

struct JsonRecord
{
	TupleDesc desc;
	JsonField *fields;
	JsonRow row;
	StringInfoData keys;		 /* of the last object, each with a zero byte */
	Datum no_variables;			 /* for paths */
	const JsonField *converting; /* for error messages */
};

static char *
lower_case(Slice text)
{
	for (int i = 0; i < text.len; i++)
		if (IS_HIGHBIT_SET(text.data[i]))
			return str_tolower(text.data, text.len, DEFAULT_COLLATION_OID);
	return asc_tolower(text.data, text.len);
}

/* Two names are alike if this makes them equal. */
static Slice
spell(Slice name, Likeness likeness)
{
	char *lower;
	int len = 0;

	if (likeness == LIKE_EXACTLY)
		return name;
	lower = lower_case(name);
	for (const char *c = lower; *c != '\0'; c++)
		if (likeness == LIKE_IN_ANY_CASE || (*c != '_' && *c != '-'))
			lower[len++] = *c;
	return WEIR_SLICE(lower, len);
}

bool
weir_json_names_alike(const char *key, const char *name)
{
	Slice a = spell(WEIR_SLICE(key, strlen(key)), LIKE_WITHOUT_SEPARATORS);
	Slice b = spell(WEIR_SLICE(name, strlen(name)), LIKE_WITHOUT_SEPARATORS);

	return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

static void
set_path(JsonRecord *record, JsonField *field, List *options)
{
	ListCell *cell;

	foreach(cell, options)
	{
		if (pg_strcasecmp(lfirst_node(DefElem, cell)->defname, "json") != 0)
			continue;
		field->path_text = defGetString(lfirst(cell));
		field->path = DirectFunctionCall1(jsonpath_in, CStringGetDatum(field->path_text));
		if (!record->no_variables)
			record->no_variables = DirectFunctionCall1(jsonb_in, CStringGetDatum("{}"));
	}
}

JsonRecord *
weir_json_record_create(Oid relid, TupleDesc desc)
{
	JsonRecord *record = palloc0(sizeof(JsonRecord));

	record->desc = desc;
	record->fields = palloc0(desc->natts * sizeof(JsonField));
	record->row.values = palloc0(desc->natts * sizeof(Datum));
	record->row.isnull = palloc(desc->natts * sizeof(bool));
	record->row.given = palloc(desc->natts * sizeof(bool));
	initStringInfo(&record->keys);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		JsonField *field = &record->fields[i];
		List *options;

		field->member = -1;
		if (column->attisdropped || column->attgenerated)
			continue;
		options = OidIsValid(relid) ? GetForeignColumnOptions(relid, i + 1) : NIL;
		field->target = weir_json_target(column->atttypid, column->atttypmod, options);
		field->name = NameStr(column->attname);
		set_path(record, field, options);
	}
	return record;
}

static bool
has_same_keys(const JsonRecord *record, const JsonObject *object)
{
	const char *key = record->keys.data;
	const char *end = key + record->keys.len;

	for (int i = 0; i < object->nmembers; i++)
	{
		Slice other = object->members[i].key;

		if (end - key <= other.len || key[other.len] != '\0' ||
			memcmp(key, other.data, other.len) != 0)
			return false;
		key += other.len + 1;
	}
	return key == end;
}

/* As jsonb orders keys, so that text and jsonb choose the same of two that are equally alike. */
static int
compare_keys(Slice a, Slice b)
{
	return a.len != b.len ? a.len - b.len : memcmp(a.data, b.data, a.len);
}

static Slice
spelling_of(JsonRecord *record, JsonField *field, Likeness likeness)
{
	if (field->spellings[likeness].data == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(record));

		field->spellings[likeness] = spell(WEIR_SLICE(field->name, strlen(field->name)), likeness);
		MemoryContextSwitchTo(caller);
	}
	return field->spellings[likeness];
}

static bool
is_taken(const JsonRecord *record, const JsonObject *object, Slice key, const bool *matched)
{
	for (int i = 0; i < record->desc->natts; i++)
		if (matched[i] && record->fields[i].member >= 0 &&
			compare_keys(key, object->members[record->fields[i].member].key) == 0)
			return true;
	return false;
}

/* Gives a key to each field that is not matched yet, if it finds one.  Of equal keys, the last. */
static void
match_by(JsonRecord *record, const JsonObject *object, Likeness likeness, const bool *matched)
{
	for (int member = 0; member < object->nmembers; member++)
	{
		Slice key = object->members[member].key;
		Slice spelling = spell(key, likeness);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < record->desc->natts; i++)
		{
			JsonField *field = &record->fields[i];

			if (matched[i] || compare_keys(spelling, spelling_of(record, field, likeness)) != 0 ||
				(likeness == LIKE_WITHOUT_SEPARATORS && is_taken(record, object, key, matched)))
				continue;
			if (field->member < 0 || compare_keys(key, object->members[field->member].key) <= 0)
				field->member = member;
		}
	}
}

static void
match_keys(JsonRecord *record, const JsonObject *object)
{
	bool *matched = palloc(record->desc->natts * sizeof(bool));

	for (int i = 0; i < record->desc->natts; i++)
		record->fields[i].member = -1;
	for (Likeness likeness = 0; likeness < NLIKENESSES; likeness++)
	{
		bool all = true;

		for (int i = 0; i < record->desc->natts; i++)
		{
			const JsonField *field = &record->fields[i];

			matched[i] = field->member >= 0 || field->target == NULL || field->path_text != NULL;
			all &= matched[i];
		}
		if (!all)
			match_by(record, object, likeness, matched);
	}

	resetStringInfo(&record->keys);
	for (int i = 0; i < object->nmembers; i++)
	{
		appendBinaryStringInfo(&record->keys, object->members[i].key.data,
							   object->members[i].key.len);
		appendStringInfoChar(&record->keys, '\0');
	}
}

/* False if a field's path selects nothing.  An array column collects all that it selects. */
static bool
select_path(const JsonRecord *record, const JsonField *field, Jsonb *document, JsonbValue *selected)
{
	Jsonb *items =
		DatumGetJsonbP(DirectFunctionCall4(jsonb_path_query_array_tz, JsonbPGetDatum(document),
										   field->path, record->no_variables, BoolGetDatum(false)));
	int count = (int) JB_ROOT_COUNT(items);
	bool collects = weir_json_target_is_array(field->target);

	if (count == 0)
		return false;
	*selected = *getIthJsonbValueFromContainer(&items->root, 0);
	if (count == 1 &&
		(!collects || selected->type == jbvNull ||
		 (selected->type == jbvBinary && JsonContainerIsArray(selected->val.binary.data))))
		return true;
	if (!collects)
		ereport(ERROR, errcode(ERRCODE_MORE_THAN_ONE_SQL_JSON_ITEM),
				errmsg("the path selects %d values", count),
				errhint("Select one value, or make the column an array."));
	JsonbToJsonbValue(items, selected);
	return true;
}

static void
fill_row(JsonRecord *record, JsonObject *object)
{
	JsonRow *row = &record->row;
	Jsonb *document = NULL;

	check_stack_depth();
	record->converting = NULL;
	if (!has_same_keys(record, object))
		match_keys(record, object);
	row->unmatched = object->nmembers > 0;
	for (int i = 0; i < record->desc->natts; i++)
	{
		const JsonField *field = &record->fields[i];
		JsonValue *value = field->member >= 0 ? &object->members[field->member].value : NULL;
		JsonValue selected;

		record->converting = field;
		if (field->path_text != NULL)
		{
			document = document ? document : JsonbValueToJsonb(weir_json_parsed(&object->whole));
			selected.unparsed.data = NULL;
			value = select_path(record, field, document, &selected.parsed) ? &selected : NULL;
		}
		row->isnull[i] = true;
		row->given[i] = value != NULL;
		if (value == NULL)
			continue;
		row->values[i] = weir_json_convert(field->target, value, &row->isnull[i]);
		row->unmatched = false;
	}
}

Datum
weir_json_record_compose(JsonRecord *record, JsonObject *object)
{
	JsonValue null = {.parsed.type = jbvNull};
	JsonRow *row = &record->row;

	fill_row(record, object);

	/* A domain may forbid that NULL. */
	for (int i = 0; i < record->desc->natts; i++)
		if (!row->given[i] && record->fields[i].target != NULL)
			(void) weir_json_convert(record->fields[i].target, &null, &row->isnull[i]);
	return HeapTupleGetDatum(heap_form_tuple(record->desc, row->values, row->isnull));
}

/* The key belongs in the message itself, which is all that weir.rejects and many clients keep. */
static void
name_key(ErrorData *error, const JsonField *field)
{
	if (field->path_text)
		error->message = psprintf("JSON path \"%s\" of column \"%s\": %s", field->path_text,
								  field->name, error->message);
	else
		error->message = psprintf("JSON key \"%s\": %s", field->name, error->message);
}

const JsonRow *
weir_json_record_fill(JsonRecord *record, JsonObject *object)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		fill_row(record, object);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		if (!weir_error_is_data(error) || record->converting == NULL)
			PG_RE_THROW();
		FlushErrorState();
		name_key(error, record->converting);
		ReThrowError(error);
	}
	PG_END_TRY();
	return &record->row;
}
