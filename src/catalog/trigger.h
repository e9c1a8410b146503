/*
 * trigger.h
 *		The triggers that Weir puts on users' tables.
 *
 * They are ordinary triggers, so that dumps carry them, and are told from a
 * user's by their functions, which no user may attach.  They always fire.
 */
#ifndef WEIR_CATALOG_TRIGGER_H
#define WEIR_CATALOG_TRIGGER_H

#include "nodes/parsenodes.h"

#define WEIR_GUARD_TRIGGER "weir_guard"

typedef enum TriggerRole
{
	TRIGGER_GUARDS, /* a result table or its partition, against writes */
	TRIGGER_FOLLOWS /* a table, into a log */
} TriggerRole;

typedef struct OwnTrigger
{
	Oid oid;
	Oid relid;
	TriggerRole role;
	char *name;
	char enabled;
	List *args; /* C strings */
} OwnTrigger;

/* InvalidOid where Weir is not installed.  The caller needs no rights on the schema. */
extern Oid weir_trigger_function(TriggerRole role);

/* These read the catalog without locking the table, and pass over users' triggers. */
extern OwnTrigger *weir_trigger_by_oid(Oid oid);
extern OwnTrigger *weir_trigger_by_name(Oid relid, const char *name);

/* Those of one role on a table, or on all tables for InvalidOid. */
extern List *weir_trigger_list(Oid relid, TriggerRole role);

/* These check no privileges.  type is made of TRIGGER_TYPE_* bits. */
extern void weir_trigger_create(Oid relid, TriggerRole role, const char *name, int16 type,
								List *args);
extern void weir_trigger_guard(Oid relid, List *args);
extern void weir_trigger_drop(const OwnTrigger *trigger);
extern void weir_trigger_enable(const OwnTrigger *trigger);

/* Drops it without locking readers out.  The caller keeps the table's writers out. */
extern void weir_trigger_remove(const OwnTrigger *trigger);

#endif
