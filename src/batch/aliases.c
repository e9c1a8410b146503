/*
 * aliases.c
 *		The names under which a view's state knows database objects.
 *
 * A row of weir_internal.aliases pairs an alias with a weir_internal.reference.  Like
 * a regclass, that type holds an OID and is dumped as the object's present name.
 * It serves for all kinds of object, pg_upgrade accepts it, and it is restored as
 * a bare name, since the object may come later in the dump.
 *
 * A view's rows are numbered and never deleted, so a worker keeps those that it has
 * read, and in each step reads only the ones that others have added.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "batch/aliases.h"
#include "batch/value.h"
#include "catalog/table.h"

#define ALIASES_TABLE "aliases"

enum
{
	COLUMN_STATE,
	COLUMN_NUMBER,
	COLUMN_ALIAS,
	COLUMN_OBJECT,
	NCOLUMNS
};

/* A value of weir_internal.reference. */
typedef struct Reference
{
	int32 header;
	Oid type;
	uint64 stamp; /* of the database in which the OID was taken; 0 if it has yet to be */
	Oid object;
	char name[FLEXIBLE_ARRAY_MEMBER]; /* at that time; digits if there was no such object */
} Reference;

/* The key of a table by object has no alias, and that of a table by alias no object. */
typedef struct AliasKey
{
	Oid type;
	Oid object;
	const char *alias;
} AliasKey;

typedef struct Known
{
	AliasKey key;
	Oid object; /* InvalidOid if a restore has not brought it back */
	const char *alias;
} Known;

typedef struct Unsaved
{
	int64 number;
	const char *alias;
	Reference *reference;
} Unsaved;

typedef struct Dictionary
{
	int64 view_id;
	int64 count;
	uint64 read_in; /* the transaction that last looked for new rows */
	HTAB *entries;	/* each alias is there under both of its keys; NULL while there is none */
	List *unsaved;
} Dictionary;

/* An abort throws all of it away. */
static int64 in_use; /* the view whose aliases apply, or 0 */
static MemoryContext context;
static HTAB *dictionaries;
static uint64 transaction = 1;

PG_FUNCTION_INFO_V1(weir_reference_in);
PG_FUNCTION_INFO_V1(weir_reference_out);

static Reference *
make_reference(Oid type, Oid object, uint64 stamp, const char *name)
{
	Size size = offsetof(Reference, name) + strlen(name) + 1;
	Reference *reference = palloc0(size);

	SET_VARSIZE(reference, size);
	reference->type = type;
	reference->stamp = stamp;
	reference->object = object;
	memcpy(reference->name, name, strlen(name));
	return reference;
}

/* pg_upgrade changes the stamp, and keeps the OIDs of users' tables, types and roles. */
static bool
has_oid(const Reference *reference)
{
	Oid type = reference->type;

	return reference->stamp == weir_names_database_stamp() ||
		   (reference->stamp != 0 && reference->object >= FirstNormalObjectId &&
			(type == REGCLASSOID || type == REGTYPEOID || type == REGROLEOID));
}

/* The text is the OID of the reg type, a space and the name. */
Datum
weir_reference_in(PG_FUNCTION_ARGS)
{
	char *name;
	Oid type = (Oid) strtoul(PG_GETARG_CSTRING(0), &name, 10);

	if (!weir_names_is_object_type(type) || *name != ' ')
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid reference to an object: \"%s\"", PG_GETARG_CSTRING(0)));
	PG_RETURN_POINTER(make_reference(type, InvalidOid, 0, name + 1));
}

Datum
weir_reference_out(PG_FUNCTION_ARGS)
{
	const Reference *reference = (Reference *) PG_DETOAST_DATUM(PG_GETARG_DATUM(0));
	const char *name = reference->name;

	if (has_oid(reference) && (name = weir_names_of(reference->type, reference->object)) == NULL)
		name = psprintf("%u", reference->object);
	PG_RETURN_CSTRING(psprintf("%u %s", reference->type, name));
}

static uint32
hash_key(const void *pointer, Size size)
{
	const AliasKey *key = pointer;

	return key->type ^
		   (key->alias ? hash_bytes((const unsigned char *) key->alias, (int) strlen(key->alias))
					   : hash_bytes_uint32(key->object));
}

static int
keys_differ(const void *left, const void *right, Size size)
{
	const AliasKey *a = left;
	const AliasKey *b = right;

	if (a->type != b->type || a->object != b->object)
		return 1;
	return a->alias && b->alias ? strcmp(a->alias, b->alias) : a->alias != b->alias;
}

static const Known *
look_up(const Dictionary *dictionary, AliasKey key)
{
	return dictionary->entries ? hash_search(dictionary->entries, &key, HASH_FIND, NULL) : NULL;
}

/* Returns the lasting copy of the alias. */
static const char *
enter(Dictionary *dictionary, Oid type, Oid object, const char *alias)
{
	const char *copy = MemoryContextStrdup(context, alias);
	AliasKey keys[] = {{type, InvalidOid, copy}, {type, object, NULL}};
	HASHCTL control = {.keysize = sizeof(AliasKey),
					   .entrysize = sizeof(Known),
					   .hash = hash_key,
					   .match = keys_differ,
					   .hcxt = context};

	if (dictionary->entries == NULL)
		dictionary->entries = hash_create("Weir aliases", 16, &control,
										  HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	for (int i = 0; i < (OidIsValid(object) ? 2 : 1); i++)
		*(Known *) hash_search(dictionary->entries, &keys[i], HASH_ENTER, NULL) =
			(Known){keys[i], object, copy};
	return copy;
}

static void
save_later(Dictionary *dictionary, const char *alias, Oid type, Oid object, const char *name)
{
	uint64 stamp = weir_names_database_stamp();
	MemoryContext caller = MemoryContextSwitchTo(context);
	Unsaved *unsaved = palloc(sizeof(Unsaved));

	*unsaved = (Unsaved){dictionary->count, alias, make_reference(type, object, stamp, name)};
	dictionary->unsaved = lappend(dictionary->unsaved, unsaved);
	MemoryContextSwitchTo(caller);
}

static void
read_row(Dictionary *dictionary, Relation table, HeapTuple tuple)
{
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];
	const Reference *reference;
	const char *alias;
	Oid object;

	weir_table_deform(table, tuple, NCOLUMNS, values, isnull);
	reference = (Reference *) PG_DETOAST_DATUM(values[COLUMN_OBJECT]);
	if (has_oid(reference))
		object = reference->object;
	else if (isdigit((unsigned char) reference->name[0]))
		object = atooid(reference->name);
	else
		object = weir_names_find(reference->type, reference->name);
	dictionary->count = DatumGetInt64(values[COLUMN_NUMBER]);
	alias = enter(dictionary, reference->type, object, TextDatumGetCString(values[COLUMN_ALIAS]));
	if (!has_oid(reference) && OidIsValid(object))
		save_later(dictionary, alias, reference->type, object, reference->name);
}

static void
read_new_rows(Dictionary *dictionary)
{
	Relation table = weir_table_open(ALIASES_TABLE, AccessShareLock);
	KeyScan scan;
	HeapTuple tuple;

	weir_table_scan(&scan, table, NULL, 2, (int64[]){dictionary->view_id, dictionary->count + 1},
					PG_INT64_MAX);
	while ((tuple = weir_table_next(&scan)) != NULL)
		read_row(dictionary, table, tuple);
	weir_table_end(&scan);
	table_close(table, NoLock);
	dictionary->read_in = transaction;
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT)
		transaction++;
	else if (event == XACT_EVENT_ABORT)
	{
		MemoryContextReset(context);
		dictionaries = NULL;
		in_use = 0;
	}
}

static void
initialize(void)
{
	if (context == NULL)
	{
		context = AllocSetContextCreate(TopMemoryContext, "Weir aliases", ALLOCSET_SMALL_SIZES);
		RegisterXactCallback(at_transaction_end, NULL);
	}
}

void
weir_aliases_begin(int64 view_id)
{
	Assert(in_use == 0 && view_id != 0);
	initialize();
	in_use = view_id;
}

void
weir_aliases_end(void)
{
	Assert(in_use != 0);
	in_use = 0;
}

static Dictionary *
dictionary_of(int64 view_id)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Dictionary)};
	Dictionary *dictionary;
	bool found;

	initialize();
	control.hcxt = context;
	if (dictionaries == NULL)
		dictionaries =
			hash_create("Weir dictionaries", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	dictionary = hash_search(dictionaries, &view_id, HASH_ENTER, &found);
	if (!found)
		*dictionary = (Dictionary){.view_id = view_id};
	if (dictionary->read_in != transaction)
		read_new_rows(dictionary);
	return dictionary;
}

static const char *
add_alias(Dictionary *dictionary, Oid type, Oid object, const char *name)
{
	const char *alias = name;

	/* A step's deputy could not save it. */
	PreventCommandIfReadOnly("naming an object in a view's state");
	dictionary->count++;
	if (look_up(dictionary, (AliasKey){type, InvalidOid, name}) != NULL)
		alias = psprintf("%s#" INT64_FORMAT, name, dictionary->count);
	alias = enter(dictionary, type, object, alias);
	save_later(dictionary, alias, type, object, name);
	return alias;
}

const char *
weir_alias_of(Oid type, Oid object)
{
	Dictionary *dictionary;
	const Known *known;
	const char *name;

	if (in_use == 0)
		return weir_names_of(type, object);
	dictionary = dictionary_of(in_use);
	if ((known = look_up(dictionary, (AliasKey){type, object, NULL})) != NULL)
		return known->alias;
	name = weir_names_of(type, object);
	return name ? add_alias(dictionary, type, object, name) : NULL;
}

Oid
weir_alias_find(Oid type, const char *alias)
{
	Dictionary *dictionary;
	const Known *known;
	Oid object;

	if (in_use == 0)
		return weir_names_find(type, alias);
	dictionary = dictionary_of(in_use);
	if ((known = look_up(dictionary, (AliasKey){type, InvalidOid, alias})) != NULL)
		return known->object;

	/* Version 0.1 stored names, and listed them nowhere. */
	object = weir_names_find(type, alias);
	if (OidIsValid(object) && look_up(dictionary, (AliasKey){type, object, NULL}) == NULL)
		add_alias(dictionary, type, object, alias);
	return object;
}

void
weir_aliases_load(int64 view_id)
{
	(void) dictionary_of(view_id);
}

void
weir_aliases_save(int64 view_id)
{
	Dictionary *dictionary =
		dictionaries ? hash_search(dictionaries, &view_id, HASH_FIND, NULL) : NULL;
	Relation table;
	ListCell *cell;

	if (dictionary == NULL || dictionary->unsaved == NIL)
		return;
	table = weir_table_open(ALIASES_TABLE, RowExclusiveLock);
	foreach(cell, dictionary->unsaved)
	{
		Unsaved *unsaved = lfirst(cell);
		Datum values[NCOLUMNS] = {Int64GetDatum(view_id), Int64GetDatum(unsaved->number),
								  CStringGetTextDatum(unsaved->alias),
								  PointerGetDatum(unsaved->reference)};
		bool isnull[NCOLUMNS] = {0};

		weir_table_delete(ALIASES_TABLE, 2, (int64[]){view_id, unsaved->number}, unsaved->number);
		weir_table_insert(table, values, isnull);
		pfree(unsaved->reference);
	}
	table_close(table, NoLock);
	list_free_deep(dictionary->unsaved);
	dictionary->unsaved = NIL;
}

void
weir_aliases_drop(int64 view_id)
{
	weir_table_delete(ALIASES_TABLE, 1, &view_id, view_id);
}
