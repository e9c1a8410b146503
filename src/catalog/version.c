/*
 * version.c
 *		Compares the extension's version and tables with what this library knows.
 *
 * Rows of Weir's tables are taken apart by column number, which is safe only
 * because weir_table_open() has asked here first.
 *
 * The answer is cached until one of the tables is invalidated.  PostgreSQL sends
 * no invalidation for pg_extension, so the update sends one for a table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/locks.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "shared/shared.h"

static const char *const releases[] = {"0.1", WEIR_VERSION};

typedef struct TableShape
{
	const char *table;
	bool takes_events; /* writers and the listener write it, also before the update */

	/* For each release, the columns that it added, with pg_type's names for types; or NULL. */
	const char *added[lengthof(releases)];
} TableShape;

static const TableShape shapes[] = {
	{"logs", .added = {"id int8, reader int8, first_entry int8, last_entry int8, events int8, "
					   "bytes int8, late int8, outliers int8, watermark int8, newest int8, "
					   "gone_events int8, gone_bytes int8, gone_newest int8, position int8, "
					   "all_timelines int8, timelines int8, slowest int8, arrival timestamptz, "
					   "active timestamptz, relation regclass, restored bool, columns _text, "
					   "defaults _bytea"}},
	{"batches", .takes_events = true,
	 .added = {"queue int8, number int8, ticket int8, log int8, nrows int8, width int8, "
			   "bytes int8, start int8, least_time int8, greatest_time int8, lag int8, "
			   "watermark int8, position int8, all_timelines int8, newest int8, "
			   "events_before int8, bytes_before int8, arrival timestamptz, marks bytea, "
			   "moves bytea, data bytea",
			   "first_cut int8, last_cut int8"}},
	{"timelines", .added = {"log int8, hash int8, serial int8, watermark int8, newest int8, "
							"active timestamptz, moved timestamptz, due timestamptz, idle bool, "
							"value bytea"}},
	{"progress",
	 .added = {"id int8, relation regclass, fingerprint int8, paused bool, stopped text, "
			   "stopped_sqlstate int4, steps int8, rejected int8, notified int8, "
			   "journal_first int8, journal_last int8, cold_entries int8, filenode oid, "
			   "inputs _int8, watermark int8, position int8, adopt bool, kept_column int4, "
			   "kept_below int8",
			   "encoding text, locale text, doubted text, cut int8, revised bool, retrying bool, "
			   "table_times _int8, unread _int8"}},
	{"cuts", .added = {NULL, "id int8, last int8, behind _int8, goal int8, unseen _int8"}},
	{"followers", .added = {NULL, "log int8, reader int8, stored_column int8"}},
	{"manifests", .added = {NULL, "id int8, manifest jsonb"}},
	{"rejects", .takes_events = true,
	 .added = {"id int8, at timestamptz, relation regclass, reason text, message text, "
			   "event jsonb",
			   "taker int8, route bytea, payload bytea"}},
	{"journal", .added = {"state int8, part int8, data bytea"}},
	{"cold", .added = {"state int8, hash int8, serial int8, data bytea"}},
	{"runs", .added = {NULL, "state int8, run int8, block int8, data bytea"}},
	{"aliases", .added = {NULL, "state int8, number int8, alias bytea, object reference"}},
	{"sources", .takes_events = true,
	 .added = {"id int8, stream regclass, log int8, owner regrole, every_us int8, events int8, "
			   "kind text, settings _text, identity _text, partitions _text, position _text, "
			   "channel text, relation regclass, cursor_column text, overlap text, "
			   "brokers text, config jsonb",
			   "unmatched int8, format text, registry text, envelope text"}},
	{"source_chunks", .takes_events = true,
	 .added = {"source int8, number int8, label text, data bytea"}},
};

/* What the last look at the catalogs found. */
static struct
{
	bool valid;
	VersionState state;
	NameData version;
	int release;			  /* its index in releases[], or -1 */
	const TableShape *misfit; /* the first table that is not as that release made it, or NULL */
	Oid tables[lengthof(shapes)];
} found;

static uint64 invalidations;

/* A table that is missing has no OID to watch for. */
static void
on_invalidation(Datum arg, Oid relid)
{
	bool concerned = !OidIsValid(relid) || found.state == VERSION_UNREADABLE;

	for (int i = 0; i < lengthof(shapes); i++)
		concerned |= found.tables[i] == relid;
	if (concerned)
		found.valid = false;
	invalidations++;
}

/* Renaming the schema invalidates none of its tables. */
static void
on_schema_change(Datum arg, int cache, uint32 hash)
{
	on_invalidation(arg, InvalidOid);
}

/* Empty if the extension is not there. */
static NameData
read_version(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	NameData version = {0};
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("weir"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
		namestrcpy(&version, TextDatumGetCString(heap_getattr(tuple, Anum_pg_extension_extversion,
															  RelationGetDescr(catalog), &isnull)));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return version;
}

static char *
expected_columns(const TableShape *shape, int release)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i <= release; i++)
		if (shape->added[i] != NULL)
			appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", shape->added[i]);
	return text.data;
}

/* Dropped columns are listed too, since they keep their numbers.  Empty if there is no table. */
static char *
actual_columns(Oid relid)
{
	StringInfoData text;
	HeapTuple tuple;

	initStringInfo(&text);
	for (int i = 1; (tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(i)));
		 i++)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(tuple);
		HeapTuple type = SearchSysCache1(TYPEOID, ObjectIdGetDatum(column->atttypid));

		appendStringInfo(&text, "%s%s", i > 1 ? ", " : "", NameStr(column->attname));
		if (HeapTupleIsValid(type))
		{
			appendStringInfo(&text, " %s", NameStr(((Form_pg_type) GETSTRUCT(type))->typname));
			ReleaseSysCache(type);
		}
		ReleaseSysCache(tuple);
	}
	return text.data;
}

static Oid
find_table(const TableShape *shape)
{
	return get_relname_relid(shape->table, get_namespace_oid(WEIR_INTERNAL_SCHEMA, true));
}

static void
read_catalogs(void)
{
	found.version = read_version();
	found.release = -1;
	found.misfit = NULL;
	for (int i = 0; i < lengthof(releases); i++)
		if (strcmp(releases[i], NameStr(found.version)) == 0)
			found.release = i;
	for (int i = 0; i < lengthof(shapes); i++)
	{
		found.tables[i] = find_table(&shapes[i]);
		if (found.release >= 0 && found.misfit == NULL &&
			strcmp(actual_columns(found.tables[i]), expected_columns(&shapes[i], found.release)) !=
				0)
			found.misfit = &shapes[i];
	}
	if (found.release < 0 || found.misfit != NULL)
		found.state = VERSION_UNREADABLE;
	else
		found.state = found.release == lengthof(releases) - 1 ? VERSION_CURRENT : VERSION_OUTDATED;
}

VersionState
weir_version_state(void)
{
	static bool registered;

	if (!registered)
	{
		CacheRegisterRelcacheCallback(on_invalidation, (Datum) 0);
		CacheRegisterSyscacheCallback(NAMESPACEOID, on_schema_change, (Datum) 0);
	}
	registered = true;

	if (!found.valid)
	{
		/* An update locks every table, so under this lock it is seen whole or not at all. */
		Oid lock = find_table(&shapes[0]);
		uint64 before;

		if (OidIsValid(lock))
			LockRelationOid(lock, AccessShareLock);
		before = invalidations;
		read_catalogs();
		found.valid = invalidations == before && !creating_extension;
		if (OidIsValid(lock))
			UnlockRelationOid(lock, AccessShareLock);
	}
	return found.state;
}

void
weir_version_require_readable(void)
{
	const TableShape *misfit;
	char *expected;

	if (weir_version_state() != VERSION_UNREADABLE)
		return;
	if (found.release < 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("extension \"weir\" has version %s, which library version %s cannot read",
				   NameStr(found.version), WEIR_VERSION),
			errhint("Install Weir %s or later, and restart the server.", NameStr(found.version)));
	misfit = found.misfit;
	expected = expected_columns(misfit, found.release);
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table \"%s.%s\" is not as version %s of extension \"weir\" made it",
				   WEIR_INTERNAL_SCHEMA, misfit->table, NameStr(found.version)),
			errdetail("Its columns are (%s), and should be (%s).",
					  actual_columns(find_table(misfit)), expected),
			errhint("Undo the change, or dump the database and restore it."));
}

void
weir_version_require_current(void)
{
	weir_version_require_readable();
	if (weir_version_state() == VERSION_OUTDATED)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"weir\" is waiting for ALTER EXTENSION weir UPDATE"),
				errdetail("This database has version %s, and the library has version %s.  Until "
						  "the update, events are kept and continuous views wait.",
						  NameStr(found.version), WEIR_VERSION),
				errhint("Run ALTER EXTENSION weir UPDATE as a superuser."));
}

void
weir_version_check_table(const char *name, LOCKMODE mode)
{
	for (int i = 0; i < lengthof(shapes); i++)
	{
		if (strcmp(shapes[i].table, name) != 0)
			continue;
		if (mode == AccessShareLock || shapes[i].takes_events)
			weir_version_require_readable();
		else
			weir_version_require_current();
		return;
	}
	elog(ERROR, "the columns of table \"%s\" are not listed in version.c", name);
}

Oid
weir_version_known_table(const char *name)
{
	for (int i = 0; found.valid && i < lengthof(shapes); i++)
		if (strcmp(shapes[i].table, name) == 0)
			return found.tables[i];
	return InvalidOid;
}

/*
 * Writers lock the tables in any order.  Were the script to lock "logs" and then
 * wait for "batches", a transaction that had written an event and now needed
 * "logs" for its next would deadlock with it.  So all tables are locked first,
 * in an order that the writers allow.
 */
void
weir_version_before_update(void)
{
	List *wanted = NIL;

	if (weir_version_state() != VERSION_OUTDATED)
		return;
	for (int i = 0; i < lengthof(shapes); i++)
		if (OidIsValid(found.tables[i]))
			wanted = weir_locks_add(wanted, found.tables[i], AccessExclusiveLock);
	weir_locks_take(wanted);
}

void
weir_version_after_update(void)
{
	CacheInvalidateRelcacheByRelid(weir_table_oid(shapes[0].table));
	weir_reload_at_commit();
}
