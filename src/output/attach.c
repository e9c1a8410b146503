/*
 * attach.c
 *		Adds a partition to a result table, and drops one.
 *
 * CREATE TABLE ... PARTITION OF would lock readers out of the view.  So the
 * partition is made as a table of its own and then attached, which gives it the
 * view's indexes, row triggers and foreign keys.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "catalog/toasting.h"
#include "commands/defrem.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/locks.h"
#include "catalog/partitioned.h"
#include "catalog/trigger.h"
#include "output/attach.h"

static char *
qualified_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* It passes the utility hook by, which is there to refuse these very commands. */
static void
alter_table(Oid relid, const char *commands)
{
	char *sql = psprintf("ALTER TABLE %s %s", qualified_name(relid), commands);
	PlannedStmt *pstmt = makeNode(PlannedStmt);

	pstmt->commandType = CMD_UTILITY;
	pstmt->utilityStmt = linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt;
	standard_ProcessUtility(pstmt, sql, false, PROCESS_UTILITY_SUBCOMMAND, NULL, NULL,
							None_Receiver, NULL);
	CommandCounterIncrement();
}

static char *
choose_name(Relation view, const char *label)
{
	Oid schema = RelationGetNamespace(view);
	char *name = makeObjectName(RelationGetRelationName(view), NULL, label);

	for (int n = 2;
		 OidIsValid(get_relname_relid(name, schema)) ||
		 SearchSysCacheExists2(TYPENAMENSP, CStringGetDatum(name), ObjectIdGetDatum(schema));
		 n++)
		name = makeObjectName(RelationGetRelationName(view), NULL, psprintf("%s_%d", label, n));
	return name;
}

/*
 * A view may have been given to a role that cannot create tables in its schema, so no
 * privilege is checked.  Default privileges would open a way round the view's own.
 */
static Oid
create_table(Relation view, const char *name)
{
	Oid relid =
		heap_create_with_catalog(name, RelationGetNamespace(view), view->rd_rel->reltablespace,
								 InvalidOid, InvalidOid, InvalidOid, view->rd_rel->relowner,
								 HEAP_TABLE_AM_OID, CreateTupleDescCopy(RelationGetDescr(view)),
								 NIL, RELKIND_RELATION, RELPERSISTENCE_PERMANENT, false, false,
								 ONCOMMIT_NOOP, (Datum) 0, false, false, false, InvalidOid, NULL);

	CommandCounterIncrement();
	NewRelationCreateToastTable(relid, (Datum) 0);

	/* Its array type has locked it.  The table of locks limits how many partitions a step adds. */
	weir_locks_let_go_of_new_type(get_rel_type_id(relid));
	return relid;
}

/* Appends the commands for those constraints that a table must have before it is attached. */
static void
add_constraints(StringInfo commands, Relation view)
{
	TupleDesc desc = RelationGetDescr(view);

	for (int i = 0; i < desc->natts; i++)
		if (TupleDescAttr(desc, i)->attnotnull)
			appendStringInfo(commands, ", ALTER %s SET NOT NULL",
							 quote_identifier(NameStr(TupleDescAttr(desc, i)->attname)));
	for (int i = 0; desc->constr != NULL && i < desc->constr->num_check; i++)
	{
		const char *name = desc->constr->check[i].ccname;
		Oid constraint = get_relation_constraint_oid(RelationGetRelid(view), name, false);

		appendStringInfo(commands, ", ADD CONSTRAINT %s %s", quote_identifier(name),
						 TextDatumGetCString(DirectFunctionCall1(pg_get_constraintdef,
																 ObjectIdGetDatum(constraint))));
	}
}

/*
 * ATTACH locks readers out of a default partition, to see that none of its rows
 * belongs to the new range.  Ours has a constraint that admits only NULLs, so none does,
 * and it stays right for a reader that still has the former bounds.  So it is hidden from that
 * command.  No other transaction can miss it: it is back before the commit, an error undoes both
 * changes, and the lock on the view keeps out whoever else would change its partitions.
 */
static void
show_default(Oid view, Oid partition, bool shown)
{
	if (!OidIsValid(partition))
		return;
	if (shown)
		StoreSingleInheritance(partition, view, 1);
	else
		DeleteInheritsTuple(partition, view, false, NULL);
	update_default_partition_oid(view, shown ? partition : InvalidOid);
	CacheInvalidateRelcacheByRelid(view);
	CacheInvalidateRelcacheByRelid(partition);
	CommandCounterIncrement();
}

Oid
weir_attach_partition(const ViewDefinition *view, bool updating, const char *label,
					  const char *bounds)
{
	Relation table = table_open(view->relid, ShareUpdateExclusiveLock);
	Oid of_nulls = get_default_partition_oid(view->relid);
	Oid relid = create_table(table, choose_name(table, label));
	StringInfo commands = makeStringInfo();

	appendStringInfoString(commands, "REPLICA IDENTITY FULL");
	if (updating)
		appendStringInfo(commands, ", SET (fillfactor = %d)", WEIR_UPDATING_FILLFACTOR);
	if (view->options.storage != NULL)
		appendStringInfo(commands, ", SET (%s)", view->options.storage);
	add_constraints(commands, table);
	if (bounds == NULL)
		appendStringInfo(commands, ", ADD CHECK (%s IS NULL)",
						 quote_identifier(get_attname(
							 view->relid, weir_partition_column(view->relid) + 1, false)));
	table_close(table, NoLock);
	alter_table(relid, commands->data);

	show_default(view->relid, of_nulls, false);
	alter_table(view->relid, psprintf("ATTACH PARTITION %s %s", qualified_name(relid),
									  bounds ? psprintf("FOR VALUES %s", bounds) : "DEFAULT"));
	show_default(view->relid, of_nulls, true);
	weir_trigger_guard(relid, NIL);
	return relid;
}

void
weir_attach_drop(Oid view, Oid partition)
{
	ObjectAddress address;

	LockRelationOid(view, AccessExclusiveLock);
	LockRelationOid(partition, AccessExclusiveLock);

	/* A foreign key to the view lets go of a partition only thus, if no row refers to it. */
	if (heap_truncate_find_FKs(list_make1_oid(partition)) != NIL)
		alter_table(view, psprintf("DETACH PARTITION %s", qualified_name(partition)));
	ObjectAddressSet(address, RelationRelationId, partition);
	performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}
