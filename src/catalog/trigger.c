/*
 * trigger.c
 *		Finds, makes and removes the triggers that Weir puts on users' tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/comment.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/table.h"
#include "catalog/trigger.h"
#include "compat.h"

Oid
weir_trigger_function(TriggerRole role)
{
	Oid schema = get_namespace_oid(WEIR_INTERNAL_SCHEMA, true);
	oidvector *arguments = buildoidvector(NULL, 0);
	Oid function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid,
								   CStringGetDatum(role == TRIGGER_GUARDS ? "guard" : "follow"),
								   PointerGetDatum(arguments), ObjectIdGetDatum(schema));

	pfree(arguments);
	return function;
}

static OwnTrigger *
read_trigger(Relation catalog, HeapTuple tuple, TriggerRole role)
{
	Form_pg_trigger form = (Form_pg_trigger) GETSTRUCT(tuple);
	OwnTrigger *trigger = palloc0(sizeof(OwnTrigger));
	bool isnull;
	Datum args = heap_getattr(tuple, Anum_pg_trigger_tgargs, RelationGetDescr(catalog), &isnull);
	const char *arg = VARDATA_ANY(DatumGetByteaPP(args));

	trigger->oid = form->oid;
	trigger->relid = form->tgrelid;
	trigger->role = role;
	trigger->name = pstrdup(NameStr(form->tgname));
	trigger->enabled = form->tgenabled;
	for (int i = 0; i < form->tgnargs; i++, arg += strlen(arg) + 1)
		trigger->args = lappend(trigger->args, pstrdup(arg));
	return trigger;
}

/* Weir's triggers among those that the keys select. */
static List *
scan_triggers(Oid index, int nkeys, ScanKey keys)
{
	Oid guard = weir_trigger_function(TRIGGER_GUARDS);
	Oid follow = weir_trigger_function(TRIGGER_FOLLOWS);
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, index, nkeys > 0, NULL, nkeys, keys);
	List *found = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Oid function = ((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid;

		if (function == guard)
			found = lappend(found, read_trigger(catalog, tuple, TRIGGER_GUARDS));
		else if (function == follow)
			found = lappend(found, read_trigger(catalog, tuple, TRIGGER_FOLLOWS));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

static void
key_on_oid(ScanKey key, AttrNumber column, Oid oid)
{
	ScanKeyInit(key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(oid));
}

OwnTrigger *
weir_trigger_by_oid(Oid oid)
{
	ScanKeyData key;
	List *found;

	key_on_oid(&key, Anum_pg_trigger_oid, oid);
	found = scan_triggers(TriggerOidIndexId, 1, &key);
	return found ? linitial(found) : NULL;
}

OwnTrigger *
weir_trigger_by_name(Oid relid, const char *name)
{
	ScanKeyData keys[2];
	List *found;

	key_on_oid(&keys[0], Anum_pg_trigger_tgrelid, relid);
	ScanKeyInit(&keys[1], Anum_pg_trigger_tgname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(name));
	found = scan_triggers(TriggerRelidNameIndexId, 2, keys);
	return found ? linitial(found) : NULL;
}

List *
weir_trigger_list(Oid relid, TriggerRole role)
{
	ScanKeyData key;
	List *found;
	ListCell *cell;

	key_on_oid(&key, Anum_pg_trigger_tgrelid, relid);
	found = scan_triggers(TriggerRelidNameIndexId, OidIsValid(relid) ? 1 : 0, &key);
	foreach(cell, found)
		if (((OwnTrigger *) lfirst(cell))->role != role)
			found = foreach_delete_current(found, cell);
	return found;
}

void
weir_trigger_create(Oid relid, TriggerRole role, const char *name, int16 type, List *args)
{
	CreateTrigStmt *stmt = makeNode(CreateTrigStmt);
	ListCell *cell;
	Oid user;
	int context;

	stmt->trigname = pstrdup(name);
	stmt->row = TRIGGER_FOR_ROW(type) != 0;
	stmt->timing = type & TRIGGER_TYPE_TIMING_MASK;
	stmt->events = type & TRIGGER_TYPE_EVENT_MASK;
	foreach(cell, args)
		stmt->args = lappend(stmt->args, makeString(lfirst(cell)));

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	CreateTriggerFiringOn(stmt, NULL, relid, InvalidOid, InvalidOid, InvalidOid,
						  weir_trigger_function(role), InvalidOid, NULL, false, false,
						  TRIGGER_FIRES_ALWAYS);
	SetUserIdAndSecContext(user, context);
	CommandCounterIncrement();
}

void
weir_trigger_guard(Oid relid, List *args)
{
	weir_trigger_create(relid, TRIGGER_GUARDS, WEIR_GUARD_TRIGGER,
						TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE |
							TRIGGER_TYPE_DELETE | TRIGGER_TYPE_TRUNCATE,
						args);
}

void
weir_trigger_drop(const OwnTrigger *trigger)
{
	ObjectAddress address;

	ObjectAddressSet(address, TriggerRelationId, trigger->oid);
	performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

static HeapTuple
copy_row(Relation catalog, const OwnTrigger *trigger)
{
	HeapTuple tuple = get_catalog_object_by_oid(catalog, Anum_pg_trigger_oid, trigger->oid);

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "could not find tuple for trigger %u", trigger->oid);
	return tuple;
}

static void
finish_change(Relation catalog, const OwnTrigger *trigger)
{
	table_close(catalog, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(trigger->relid);
	CommandCounterIncrement();
}

void
weir_trigger_enable(const OwnTrigger *trigger)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	HeapTuple tuple = copy_row(catalog, trigger);

	((Form_pg_trigger) GETSTRUCT(tuple))->tgenabled = TRIGGER_FIRES_ALWAYS;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	finish_change(catalog, trigger);
}

void
weir_trigger_remove(const OwnTrigger *trigger)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);

	CatalogTupleDelete(catalog, &copy_row(catalog, trigger)->t_self);
	deleteDependencyRecordsFor(TriggerRelationId, trigger->oid, false);
	DeleteComments(trigger->oid, TriggerRelationId, 0);
	finish_change(catalog, trigger);
}
