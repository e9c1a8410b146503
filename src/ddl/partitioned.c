/*
 * partitioned.c
 *		The statements that make and alter a view with the option "partition_by".
 *
 * A partition always has its view's owner and schema.  So DROP OWNED and DROP
 * SCHEMA take both or neither, and only a statement that names it can take one
 * alone.  A restore attaches partitions before the guard makes the table a view,
 * and with --clean drops them after the guard, so none of this is in its way.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/partitioned.h"
#include "ddl/partitioned.h"
#include "lifecycle/definition.h"
#include "plan/partitioned.h"
#include "plan/plan.h"

static Node *
parse(const char *sql)
{
	return linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt;
}

static List *
columns_of(Query *query)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);
		Node *expr = (Node *) entry->expr;

		if (!entry->resjunk)
			columns = lappend(columns, makeColumnDef(entry->resname, exprType(expr),
													 exprTypmod(expr), exprCollation(expr)));
	}
	return columns;
}

/* It takes a plan to know the column, and a view to make a plan.  So there is one, for a moment. */
static char *
choose_column(RangeVar *name, Query *query, const ContinuousOptions *options)
{
	CreateStmt *stmt = makeNode(CreateStmt);
	ObjectAddress table;
	ViewDefinition *view;
	ViewIdentity identity;
	char *column;

	stmt->relation = copyObject(name);
	stmt->tableElts = columns_of(query);
	table = DefineRelation(stmt, RELKIND_RELATION, InvalidOid, NULL, NULL);
	CommandCounterIncrement();
	weir_definition_create(table.objectId, copyObject(query), options);

	view = weir_view_definition(table.objectId);
	weir_view_enter(view, &identity);
	column = get_attname(
		view->relid,
		(AttrNumber) (weir_plan_partition_column(weir_plan_afresh(view), view->relid) + 1), false);
	weir_view_leave(&identity);

	performDeletion(&table, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
	return column;
}

CreateStmt *
weir_partitioned_statement(const IntoClause *into, Query *query, const CreateOptions *options)
{
	CreateStmt *stmt;

	if (into->accessMethod != NULL && strcmp(into->accessMethod, "heap") != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a continuous view must use the heap access method"));
	stmt = castNode(
		CreateStmt,
		parse(psprintf("CREATE TABLE t () PARTITION BY RANGE (%s)",
					   quote_identifier(choose_column(into->rel, query, &options->view)))));
	stmt->relation = into->rel;
	stmt->tableElts = columns_of(query);
	stmt->tablespacename = into->tableSpaceName;
	stmt->oncommit = into->onCommit;
	return stmt;
}

/* As ALTER TABLE would, long before there is a partition to try them on. */
static void
check_storage(List *parameters)
{
	char *namespaces[] = HEAP_RELOPT_NAMESPACES;

	heap_reloptions(RELKIND_RELATION,
					transformRelOptions(0, parameters, NULL, (void *) namespaces, false, false),
					true);
	heap_reloptions(RELKIND_TOASTVALUE,
					transformRelOptions(0, parameters, "toast", (void *) namespaces, false, false),
					true);
}

static char *
parameter_name(const DefElem *parameter)
{
	return quote_qualified_identifier(parameter->defnamespace, parameter->defname);
}

static bool
has_parameter(List *parameters, const DefElem *wanted)
{
	ListCell *cell;

	foreach(cell, parameters)
		if (strcmp(parameter_name(lfirst(cell)), parameter_name(wanted)) == 0)
			return true;
	return false;
}

char *
weir_partitioned_storage(const char *former, List *parameters)
{
	List *all = NIL;
	StringInfoData text;
	ListCell *cell;

	check_storage(parameters);
	if (former != NULL)
	{
		Node *stmt = parse(psprintf("CREATE TABLE t () WITH (%s)", former));

		foreach(cell, castNode(CreateStmt, stmt)->options)
			if (!has_parameter(parameters, lfirst(cell)))
				all = lappend(all, lfirst(cell));
	}
	initStringInfo(&text);
	foreach(cell, list_concat(all, parameters))
	{
		DefElem *parameter = lfirst_node(DefElem, cell);

		appendStringInfo(&text, "%s%s = %s", text.len > 0 ? ", " : "", parameter_name(parameter),
						 quote_literal_cstr(parameter->arg ? defGetString(parameter) : "true"));
	}
	return text.len > 0 ? text.data : NULL;
}

/* Somebody who is not the owner hears that first. */
static void
require_owner(RangeVar *name)
{
	RangeVarGetRelidExtended(name, NoLock, 0, RangeVarCallbackOwnsRelation, NULL);
}

static void
refuse_on_partition(RangeVar *name, Oid view, const char *verb, const char *hint)
{
	require_owner(name);
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot %s partition \"%s\" of continuous view \"%s\"", verb, name->relname,
				   get_rel_name(view)),
			errhint("%s", hint));
}

void
weir_partitioned_refuse_attach(Oid view)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot attach or detach a partition of continuous view \"%s\"", get_rel_name(view)),
		errhint("Weir adds its partitions, and drops them by option \"keep\"."));
}

static void
check_drop(DropStmt *stmt)
{
	List *named = NIL;
	ListCell *cell;

	foreach(cell, stmt->objects)
		named = lappend_oid(named,
							RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true));
	foreach(cell, named)
	{
		Oid view = weir_partition_view(lfirst_oid(cell));

		if (OidIsValid(view) && !list_member_oid(named, view))
			refuse_on_partition(
				makeRangeVarFromNameList(list_nth(stmt->objects, foreach_current_index(cell))),
				view, "drop", _("Set the view's option \"keep\", and Weir drops old partitions."));
	}
}

static void
check_alter_table(AlterTableStmt *stmt)
{
	Oid relid = RangeVarGetRelid(stmt->relation, NoLock, true);
	Oid view = weir_partition_view(relid);
	ListCell *cell;

	foreach(cell, stmt->cmds)
	{
		AlterTableType type = lfirst_node(AlterTableCmd, cell)->subtype;

		if (OidIsValid(view) && type == AT_ChangeOwner)
			refuse_on_partition(stmt->relation, view, "give away",
								_("Give the view a new owner instead."));
		if ((type != AT_AttachPartition && type != AT_DetachPartition) ||
			get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE || !weir_is_view(relid))
			continue;
		require_owner(stmt->relation);
		weir_partitioned_refuse_attach(relid);
	}
}

void
weir_partitioned_check(Node *stmt)
{
	RangeVar *moved =
		IsA(stmt, AlterObjectSchemaStmt) ? ((AlterObjectSchemaStmt *) stmt)->relation : NULL;
	Oid view = moved ? weir_partition_view(RangeVarGetRelid(moved, NoLock, true)) : InvalidOid;

	if (OidIsValid(view))
		refuse_on_partition(moved, view, "move", _("Move the view instead."));
	else if (IsA(stmt, DropStmt) && ((DropStmt *) stmt)->removeType == OBJECT_TABLE)
		check_drop((DropStmt *) stmt);
	else if (IsA(stmt, AlterTableStmt))
		check_alter_table((AlterTableStmt *) stmt);
}

static bool
changes_owner(const AlterTableStmt *stmt)
{
	ListCell *cell;

	foreach(cell, stmt->cmds)
		if (lfirst_node(AlterTableCmd, cell)->subtype == AT_ChangeOwner)
			return true;
	return false;
}

/* The table that a statement has given to another owner or moved, or InvalidOid. */
static Oid
find_moved(Node *stmt)
{
	const AlterObjectSchemaStmt *move = (const AlterObjectSchemaStmt *) stmt;

	if (IsA(stmt, AlterTableStmt) && changes_owner((AlterTableStmt *) stmt))
	{
		CommandCounterIncrement();
		return RangeVarGetRelid(((AlterTableStmt *) stmt)->relation, NoLock, true);
	}
	if (!IsA(stmt, AlterObjectSchemaStmt) || move->relation == NULL)
		return InvalidOid;
	CommandCounterIncrement();
	return get_relname_relid(move->relation->relname, get_namespace_oid(move->newschema, true));
}

void
weir_partitioned_follow(Node *stmt)
{
	Oid relid = find_moved(stmt);
	const ViewDefinition *view;
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE ||
		(view = weir_view_definition(relid)) == NULL)
		return;
	foreach(cell, weir_partition_heaps(relid))
	{
		Relation partition = table_open(lfirst_oid(cell), AccessExclusiveLock);

		if (partition->rd_rel->relowner != view->owner)
			ATExecChangeOwner(lfirst_oid(cell), view->owner, true, AccessExclusiveLock);
		if (RelationGetNamespace(partition) != get_rel_namespace(relid))
			AlterTableNamespaceInternal(partition, RelationGetNamespace(partition),
										get_rel_namespace(relid), new_object_addresses());
		table_close(partition, NoLock);
		CommandCounterIncrement();
	}
}
