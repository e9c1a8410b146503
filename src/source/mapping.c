/*
 * mapping.c
 *		Caches where each followed table keeps the columns of its logs.
 *
 * Columns are matched by name, since a partition may number them differently.
 * Whoever changes a log's columns keeps the writers of all its tables out, and
 * invalidates their cache entries.  A mapping that is out of date is handed to
 * the transaction, since it may be in use.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type_d.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/members.h"
#include "compat.h"
#include "log/log.h"
#include "source/mapping.h"

typedef struct CachedTable
{
	Oid relid;
	Mapping *mappings; /* each in a context of its own */
} CachedTable;

static HTAB *cache = NULL;
static uint64 epoch = 0;

static void
retire(CachedTable *table)
{
	for (Mapping *mapping = table->mappings; mapping != NULL; mapping = mapping->next)
		MemoryContextSetParent(GetMemoryChunkContext(mapping), TopTransactionContext);
	hash_search(cache, &table->relid, HASH_REMOVE, NULL);
}

static void
invalidate(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	CachedTable *table;

	epoch++;
	if (!OidIsValid(relid))
	{
		hash_seq_init(&scan, cache);
		while ((table = hash_seq_search(&scan)) != NULL)
			retire(table);
	}
	else if ((table = hash_search(cache, &relid, HASH_FIND, NULL)) != NULL)
		retire(table);
}

static Mapping *
build_mapping(const LogInfo *log, Relation table)
{
	Oid relid = RelationGetRelid(table);
	Mapping *mapping = palloc0(sizeof(Mapping));

	mapping->log = log->id;
	mapping->relid = relid;
	mapping->tableoid = -1;
	mapping->is_member = log->relid == relid || has_superclass(relid);
	mapping->desc = CreateTemplateTupleDesc(log->ncolumns);
	mapping->columns = palloc0(log->ncolumns * sizeof(AttrNumber));
	for (int i = 0; i < log->ncolumns; i++)
	{
		AttrNumber column = log->columns[i] != NULL ? get_attnum(relid, log->columns[i]) : 0;

		if (column > 0)
		{
			TupleDescCopyEntry(mapping->desc, i + 1, RelationGetDescr(table), column);
			mapping->columns[i] = column;
			mapping->last_column = Max(mapping->last_column, column);
		}
		else if (column == TableOidAttributeNumber)
		{
			weir_members_describe_column(mapping->desc, i);
			mapping->tableoid = i;
		}
		else
			TupleDescInitBuiltinEntry(mapping->desc, i + 1, "", BOOLOID, -1, 0);
	}
	return mapping;
}

const Mapping *
weir_mapping_of(int64 log, Relation table)
{
	Oid relid = RelationGetRelid(table);
	MemoryContext caller;
	CachedTable *cached;
	Mapping *mapping;
	LogInfo *info;
	bool found;

	if (cache == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CachedTable)};

		cache = hash_create("weir mappings", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
	}
	cached = hash_search(cache, &relid, HASH_FIND, NULL);
	for (mapping = cached ? cached->mappings : NULL; mapping != NULL; mapping = mapping->next)
		if (mapping->log == log)
			return mapping;

	/* That it is missing is not cached, since a restore may yet bring it. */
	info = weir_log_read(log);
	if (info == NULL || info->reader == 0)
		return NULL;
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(TopTransactionContext, "weir mapping", ALLOCSET_SMALL_SIZES));
	mapping = build_mapping(info, table);
	MemoryContextSwitchTo(caller);

	cached = hash_search(cache, &relid, HASH_ENTER, &found);
	mapping->next = found ? cached->mappings : NULL;
	cached->mappings = mapping;
	MemoryContextSetParent(GetMemoryChunkContext(mapping), CacheMemoryContext);
	return mapping;
}

uint64
weir_mapping_epoch(void)
{
	return epoch;
}

void
weir_mapping_read(const Mapping *mapping, TupleTableSlot *row, Datum *values, bool *isnull)
{
	slot_getsomeattrs(row, mapping->last_column);
	for (int i = 0; i < mapping->desc->natts; i++)
	{
		int at = mapping->columns[i] - 1;

		isnull[i] = at < 0 || row->tts_isnull[at];
		values[i] = isnull[i] ? (Datum) 0 : row->tts_values[at];
		if (!isnull[i] && TupleDescAttr(mapping->desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(
				detoast_external_attr((struct varlena *) DatumGetPointer(values[i])));
	}
	if (mapping->tableoid >= 0)
	{
		values[mapping->tableoid] = ObjectIdGetDatum(mapping->relid);
		isnull[mapping->tableoid] = false;
	}
}

/* A long value that an UPDATE leaves alone keeps its TOAST pointer, and is not fetched. */
static bool
same_value(Form_pg_attribute column, Datum a, Datum b)
{
	if (a == b || (column->attlen == -1 && datumIsEqual(a, b, false, -1)))
		return true;
	return datum_image_eq(a, b, column->attbyval, column->attlen);
}

bool
weir_mapping_same_row(const Mapping *mapping, TupleTableSlot *old, TupleTableSlot *new)
{
	slot_getsomeattrs(old, mapping->last_column);
	slot_getsomeattrs(new, mapping->last_column);
	for (int i = 0; i < mapping->desc->natts; i++)
	{
		int at = mapping->columns[i] - 1;

		if (at < 0 || (old->tts_isnull[at] && new->tts_isnull[at]))
			continue;
		if (old->tts_isnull[at] || new->tts_isnull[at] ||
			!same_value(TupleDescAttr(mapping->desc, i), old->tts_values[at], new->tts_values[at]))
			return false;
	}
	return true;
}
