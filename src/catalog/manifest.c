/*
 * manifest.c
 *		The table weir_internal.manifests.
 *
 * A manifest is one jsonb object, so that a later release can add to it without
 * changing the table.  It holds no OID.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/rel.h"

#include "catalog/manifest.h"
#include "catalog/table.h"
#include "shared/time.h"

#define MANIFEST_TABLE "manifests"
#define MANIFEST_COLUMN 2

static JsonbValue *
expect(JsonbValue *value, enum jbvType type, const char *what)
{
	if (value == NULL || value->type != type)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the manifest of the continuous view is damaged"),
				errdetail("It has no valid \"%s\".", what),
				errhint("Compute the view again with weir.rebuild()."));
	return value;
}

static JsonbValue *
field(JsonbContainer *object, const char *name, enum jbvType type)
{
	return expect(JsonContainerIsObject(object)
					  ? getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL)
					  : NULL,
				  type, name);
}

static int64
number(JsonbContainer *object, const char *name)
{
	return DatumGetInt64(DirectFunctionCall1(
		numeric_int8, NumericGetDatum(field(object, name, jbvNumeric)->val.numeric)));
}

static char *
string(JsonbContainer *object, const char *name)
{
	JsonbValue *value = field(object, name, jbvString);

	return pnstrdup(value->val.string.val, value->val.string.len);
}

/* A field that is an array of objects, each read by the given function. */
static List *
objects(JsonbContainer *object, const char *name, void *(*read)(JsonbContainer *) )
{
	JsonbContainer *array = field(object, name, jbvBinary)->val.binary.data;
	List *all = NIL;

	for (uint32 i = 0; i < JsonContainerSize(array); i++)
	{
		JsonbValue *element = expect(getIthJsonbValueFromContainer(array, i), jbvBinary, name);

		all = lappend(all, read(element->val.binary.data));
	}
	return all;
}

static void *
read_space(JsonbContainer *object)
{
	NamedSpace *space = palloc0(sizeof(NamedSpace));

	space->name = string(object, "name");
	space->number = (uint32) number(object, "number");
	return space;
}

static void *
read_call(JsonbContainer *object)
{
	StoredCall *call = palloc(sizeof(StoredCall));

	call->id = (int) number(object, "id");
	call->fixed_size = (int) number(object, "fixed_size");
	call->nvarying = (int) number(object, "varying");
	call->added = field(object, "added", jbvBool)->val.boolean;
	call->known_from = number(object, "known_from");
	return call;
}

static void *
read_entry(JsonbContainer *object)
{
	ManifestEntry *entry = palloc0(sizeof(ManifestEntry));

	entry->kind = string(object, "kind");
	entry->layout = (int) number(object, "layout");
	entry->shape = (uint64) number(object, "shape");
	entry->owner = (int) number(object, "owner");
	entry->spaces = objects(object, "spaces", read_space);
	entry->calls = objects(object, "calls", read_call);
	entry->grace = number(object, "grace");
	entry->closed_at = number(object, "closed_at");
	entry->chores = (int) number(object, "chores");
	entry->former_calls = objects(object, "former_calls", read_call);
	entry->former_columns = (int) number(object, "former_columns");
	entry->undated_at = number(object, "undated_at");
	return entry;
}

static Manifest *
read_manifest(JsonbContainer *object)
{
	Manifest *manifest = palloc0(sizeof(Manifest));
	List *entries = objects(object, "operators", read_entry);
	ListCell *cell;

	manifest->origin = (uint64) number(object, "origin");
	manifest->plain_views = (uint64) number(object, "plain_views");
	manifest->wiring = (uint64) number(object, "wiring");
	manifest->serials = (int) number(object, "serials");
	manifest->expired.at = number(object, "expired_at");
	manifest->expired.before = number(object, "expired_before");
	manifest->entries = palloc(list_length(entries) * sizeof(ManifestEntry *));
	foreach(cell, entries)
	{
		((ManifestEntry *) lfirst(cell))->next_serial = manifest->serials;
		manifest->entries[manifest->nentries++] = lfirst(cell);
	}
	return manifest;
}

Manifest *
weir_manifest_read(int64 id)
{
	Relation table = weir_table_open(MANIFEST_TABLE, AccessShareLock);
	Manifest *manifest = NULL;
	KeyScan scan;
	HeapTuple tuple;
	bool isnull;

	weir_table_scan(&scan, table, NULL, 1, &id, id);
	if ((tuple = weir_table_next(&scan)) != NULL)
		manifest = read_manifest(
			&DatumGetJsonbP(heap_getattr(tuple, MANIFEST_COLUMN, RelationGetDescr(table), &isnull))
				 ->root);
	weir_table_end(&scan);
	table_close(table, NoLock);
	return manifest;
}

/* Begins a member or an element, after a comma if one came before it. */
static void
begin(StringInfo json, const char *name)
{
	if (strchr("{[", json->data[json->len - 1]) == NULL)
		appendStringInfoChar(json, ',');
	if (name != NULL)
		appendStringInfo(json, "\"%s\":", name);
}

static void
put_number(StringInfo json, const char *name, int64 value)
{
	begin(json, name);
	appendStringInfo(json, INT64_FORMAT, value);
}

static void
put_string(StringInfo json, const char *name, const char *value)
{
	begin(json, name);
	escape_json(json, value);
}

static void
put_objects(StringInfo json, const char *name, List *all, void (*put)(StringInfo, const void *))
{
	ListCell *cell;

	begin(json, name);
	appendStringInfoChar(json, '[');
	foreach(cell, all)
	{
		begin(json, NULL);
		appendStringInfoChar(json, '{');
		put(json, lfirst(cell));
		appendStringInfoChar(json, '}');
	}
	appendStringInfoChar(json, ']');
}

static void
put_space(StringInfo json, const void *object)
{
	const NamedSpace *space = object;

	put_string(json, "name", space->name);
	put_number(json, "number", space->number);
}

static void
put_call(StringInfo json, const void *object)
{
	const StoredCall *call = object;

	put_number(json, "id", call->id);
	put_number(json, "fixed_size", call->fixed_size);
	put_number(json, "varying", call->nvarying);
	begin(json, "added");
	appendStringInfoString(json, call->added ? "true" : "false");
	put_number(json, "known_from", call->known_from);
}

static void
put_entry(StringInfo json, const void *object)
{
	const ManifestEntry *entry = object;

	put_string(json, "kind", entry->kind);
	put_number(json, "layout", entry->layout);
	put_number(json, "shape", (int64) entry->shape);
	put_number(json, "owner", entry->owner);
	put_objects(json, "spaces", entry->spaces, put_space);
	put_objects(json, "calls", entry->calls, put_call);
	put_number(json, "grace", entry->grace);
	put_number(json, "closed_at", entry->closed_at);
	put_number(json, "chores", entry->chores);
	put_objects(json, "former_calls", entry->former_calls, put_call);
	put_number(json, "former_columns", entry->former_columns);
	put_number(json, "undated_at", entry->undated_at);
}

static Datum
to_jsonb_datum(const Manifest *manifest)
{
	StringInfo json = makeStringInfo();
	List *entries = NIL;

	for (int i = 0; i < manifest->nentries; i++)
		if (manifest->entries[i] != NULL)
			entries = lappend(entries, manifest->entries[i]);
	appendStringInfoChar(json, '{');
	put_number(json, "origin", (int64) manifest->origin);
	put_number(json, "plain_views", (int64) manifest->plain_views);
	put_number(json, "wiring", (int64) manifest->wiring);
	put_number(json, "serials", weir_manifest_serials(manifest));
	put_number(json, "expired_at", manifest->expired.at);
	put_number(json, "expired_before", manifest->expired.before);
	put_objects(json, "operators", entries, put_entry);
	appendStringInfoChar(json, '}');
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(json->data));
}

void
weir_manifest_write(int64 id, const Manifest *manifest)
{
	Datum values[] = {Int64GetDatum(id), to_jsonb_datum(manifest)};
	bool isnull[lengthof(values)] = {0};
	Relation table = weir_table_open(MANIFEST_TABLE, RowExclusiveLock);

	weir_manifest_delete(id);
	weir_table_insert(table, values, isnull);
	table_close(table, NoLock);
	CommandCounterIncrement();
}

void
weir_manifest_delete(int64 id)
{
	weir_table_delete(MANIFEST_TABLE, 1, &id, id);
}

int
weir_manifest_serials(const Manifest *manifest)
{
	int serials = manifest->serials;

	for (int i = 0; i < manifest->nentries; i++)
		if (manifest->entries[i] != NULL)
			serials = Max(serials, manifest->entries[i]->next_serial);
	return serials;
}

StoredCall *
weir_manifest_new_call(int id, bool added)
{
	StoredCall *call = palloc(sizeof(StoredCall));

	*call = (StoredCall){id, -1, -1, added, WEIR_TIME_MIN};
	return call;
}

bool
weir_manifest_call_is_new(const ManifestEntry *entry, const StoredCall *call)
{
	ListCell *cell;

	foreach(cell, entry->former_calls)
		if (((const StoredCall *) lfirst(cell))->id == call->id)
			return false;
	return (entry->chores & CHORE_RECAST) != 0;
}

bool
weir_manifest_has_new_calls(const ManifestEntry *entry)
{
	ListCell *cell;

	foreach(cell, entry->calls)
		if (weir_manifest_call_is_new(entry, lfirst(cell)))
			return true;
	return false;
}
