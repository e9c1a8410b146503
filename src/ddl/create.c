/*
 * create.c
 *		Creates or replaces a continuous view.
 *
 * PostgreSQL makes the result table, from the same statement WITH NO DATA and
 * without Weir's options, so names, privileges, tablespaces and event triggers
 * work as for any table.  No rows are computed here: workers do that once the
 * transaction has committed.  A partitioned table takes a plain CREATE TABLE.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/partitioned.h"
#include "catalog/table.h"
#include "compat.h"
#include "ddl/create.h"
#include "ddl/options.h"
#include "ddl/partitioned.h"
#include "ddl/replace.h"
#include "functions/window.h"
#include "lifecycle/definition.h"
#include "lifecycle/start.h"
#include "output/attach.h"

bool
weir_create_applies(Node *stmt)
{
	CreateTableAsStmt *create = (CreateTableAsStmt *) stmt;

	return stmt != NULL && IsA(stmt, CreateTableAsStmt) && create->objtype == OBJECT_TABLE &&
		   weir_options_have(create->into->options, "continuous");
}

static bool
has_parameter(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXTERN;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_parameter, context, 0);
	return expression_tree_walker(node, has_parameter, context);
}

/* PostgreSQL would say only that the column has the pseudo-type record. */
static void
check_columns(Query *original)
{
	Query *query = copyObject(original);
	ListCell *cell;

	weir_flatten_query(query);
	foreach(cell, query->targetList)
	{
		const TargetEntry *entry = lfirst_node(TargetEntry, cell);
		const FuncExpr *call = (const FuncExpr *) entry->expr;

		if (!entry->resjunk && IsA(call, FuncExpr) && weir_window_kind(call->funcid) != WINDOW_NONE)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("weir.%s() cannot be a column of a continuous view",
						   get_func_name(call->funcid)),
					errhint("Call it in FROM, after the stream and a comma, and select its columns "
							"window_start and window_end."));
	}
}

static void
check_query(Query *query)
{
	if (query->commandType != CMD_SELECT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a continuous view cannot be defined by EXECUTE"),
				errhint("Write the query itself after AS."));
	if (query->hasModifyingCTE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a continuous view cannot have a data-modifying statement in WITH"),
				errhint("Use the option \"sink\" to write its rows to another table."));
	if (has_parameter((Node *) query, NULL))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a continuous view cannot be defined with parameters"),
				errhint("Write the values into the query."));
	if (isQueryUsingTempRelation(query))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a continuous view cannot read temporary tables or views"),
				errhint("Use a permanent table."));
	check_columns(query);
}

/* A copy of the query whose columns have the names given after the view's. */
static Query *
name_columns(Query *original, List *names)
{
	Query *query = copyObject(original);
	int count = 0;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);

		if (!entry->resjunk && count < list_length(names))
			entry->resname = strVal(list_nth(names, count++));
	}
	if (count < list_length(names))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("more column names were given than the query has columns"));
	return query;
}

static AlterTableCmd *
make_command(AlterTableType type, void *definition)
{
	AlterTableCmd *command = makeNode(AlterTableCmd);

	command->subtype = type;
	command->def = definition;
	return command;
}

static void
alter_table(Node *stmt, Oid relid, List *commands)
{
	if (commands == NIL)
		return;
	EventTriggerAlterTableStart(stmt);
	AlterTableInternal(relid, commands, true);
	EventTriggerAlterTableEnd();
	CommandCounterIncrement();
}

/* A result has no key of its own, and a publication refuses changes without an identity. */
static void
prepare_table(Node *stmt, Oid relid, const ViewPlan *plan, List *storage)
{
	ReplicaIdentityStmt *identity = makeNode(ReplicaIdentityStmt);
	List *commands = list_make1(make_command(AT_ReplicaIdentity, identity));
	DefElem *room = makeDefElem("fillfactor", (Node *) makeInteger(WEIR_UPDATING_FILLFACTOR), -1);

	identity->identity_type = REPLICA_IDENTITY_FULL;
	if (weir_plan_root(plan)->updating && weir_partition_column(relid) < 0 &&
		!weir_options_have(storage, "fillfactor"))
		commands = lappend(commands, make_command(AT_SetRelOptions, list_make1(room)));
	alter_table(stmt, relid, commands);
}

/* Event triggers have seen the table before it was a view, when nothing guarded it. */
static void
check_new_table(Oid relid, const char *name, char kind)
{
	Relation table = OidIsValid(relid) ? table_open(relid, AccessExclusiveLock) : NULL;

	if (table == NULL || table->rd_rel->relkind != kind || !RelationIsPermanent(table) ||
		has_superclass(relid) || has_subclass(relid) ||
		(kind == RELKIND_RELATION && RelationGetNumberOfBlocks(table) > 0))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("an event trigger has changed the table of continuous view \"%s\"", name),
				errdetail("Until it is a view, it must keep its name and stay empty, logged, and "
						  "without a parent or a child."));
	if (kind == RELKIND_RELATION && table->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a continuous view must use the heap access method"));
	table_close(table, NoLock);
}

static void
check_same_column(Form_pg_attribute column, TargetEntry *entry)
{
	Node *expr = (Node *) entry->expr;

	if (strcmp(NameStr(column->attname), entry->resname) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot rename column \"%s\" of a continuous view to \"%s\"",
					   NameStr(column->attname), entry->resname),
				errhint("New columns go after the existing ones."));
	if (column->atttypid != exprType(expr) || column->atttypmod != exprTypmod(expr))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot change column \"%s\" of a continuous view from type %s to %s",
					   entry->resname,
					   format_type_with_typemod(column->atttypid, column->atttypmod),
					   format_type_with_typemod(exprType(expr), exprTypmod(expr))),
				errhint("Cast it to its present type."));
	if (column->attcollation != exprCollation(expr))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot change the collation of column \"%s\" of a continuous view",
					   entry->resname));
}

/* The commands that give the table the query's columns, which must begin with its own. */
static List *
add_columns(Oid relid, Query *query)
{
	Relation table = table_open(relid, NoLock);
	TupleDesc desc = RelationGetDescr(table);
	List *commands = NIL;
	int count = 0;
	ListCell *cell;

	CheckTableNotInUse(table, "CREATE OR REPLACE CONTINUOUS VIEW");
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);
		Node *expr = (Node *) entry->expr;

		if (entry->resjunk)
			continue;
		if (count < desc->natts)
			check_same_column(TupleDescAttr(desc, count), entry);
		else
			commands = lappend(
				commands,
				make_command(AT_AddColumn, makeColumnDef(entry->resname, exprType(expr),
														 exprTypmod(expr), exprCollation(expr))));
		count++;
	}
	if (count < desc->natts)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot drop columns from a continuous view"));
	table_close(table, NoLock);
	return commands;
}

/* A partitioned table has none of its own. */
static void
set_storage(Node *stmt, Oid relid, List *storage)
{
	ListCell *cell;

	foreach(cell, storage != NIL ? weir_partition_heaps(relid) : NIL)
		alter_table(stmt, lfirst_oid(cell), list_make1(make_command(AT_SetRelOptions, storage)));
}

static void
replace_view(CreateTableAsStmt *stmt, Oid relid, Query *query, CreateOptions *options)
{
	ViewDefinition *old = weir_view_definition(relid);
	PlannedView *former;
	List *commands;

	if (old == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a continuous view", get_rel_name(relid)));
	if (stmt->into->tableSpaceName != NULL || stmt->into->accessMethod != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("replacing a continuous view cannot move its table"),
				errhint("Use ALTER TABLE ... SET TABLESPACE."));

	commands = add_columns(relid, query);
	if (old->options.partition_by != NULL)
		options->view.storage = weir_partitioned_storage(old->options.storage, options->storage);
	former = weir_replace_begin(relid);
	weir_definition_drop(old);
	alter_table((Node *) stmt, relid, commands);
	set_storage((Node *) stmt, relid, options->storage);
	weir_definition_create(relid, query, &options->view);
	weir_replace_end(relid, former, options, stmt->into->skipData);
}

static void
check_statement(CreateTableAsStmt *stmt, const CreateOptions *options)
{
	weir_require_installed();
	if (options->replace && stmt->if_not_exists)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("a continuous view cannot be both replaced and created IF NOT EXISTS"));
	check_query(castNode(Query, stmt->query));
}

void
weir_create_view(PlannedStmt *original, const char *text,
				 void (*run)(PlannedStmt *pstmt, void *arg), void *arg)
{
	PlannedStmt *pstmt = copyObject(original);
	CreateTableAsStmt *stmt = castNode(CreateTableAsStmt, pstmt->utilityStmt);
	IntoClause *into = stmt->into;
	ParseState *pstate = make_parsestate(NULL);
	bool from_now = into->skipData;
	CreateOptions options;
	Query *query;
	Oid schema;
	Oid relid;

	pstate->p_sourcetext = text;
	weir_options_parse(pstate, into->options, &options);
	into->options = options.storage;
	if (!options.continuous)
	{
		run(pstmt, arg);
		return;
	}
	check_statement(stmt, &options);
	query = name_columns(castNode(Query, stmt->query), into->colNames);

	/* With a lock mode, this also checks that the user owns what it finds. */
	schema = RangeVarGetAndCheckCreationNamespace(
		into->rel, options.replace ? AccessExclusiveLock : NoLock, &relid);
	if (into->rel->relpersistence != RELPERSISTENCE_PERMANENT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a continuous view cannot be temporary or unlogged"),
				errdetail("Its rows must stay in step with its state, through any crash."));
	if (OidIsValid(relid) && options.replace)
	{
		replace_view(stmt, relid, query, &options);
		return;
	}

	if (OidIsValid(relid) && stmt->if_not_exists)
	{
		ereport(NOTICE, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists, skipping", into->rel->relname));
		return;
	}

	/* If this returns, no table had that name before. */
	into->rel->schemaname = get_namespace_name(schema);
	into->skipData = true;
	stmt->if_not_exists = false;
	if (options.view.partition_by != NULL)
	{
		options.view.storage = weir_partitioned_storage(NULL, options.storage);
		pstmt->utilityStmt = (Node *) weir_partitioned_statement(into, query, &options);
	}
	run(pstmt, arg);
	CommandCounterIncrement();
	relid = get_relname_relid(into->rel->relname, schema);
	check_new_table(relid, into->rel->relname,
					options.view.partition_by ? RELKIND_PARTITIONED_TABLE : RELKIND_RELATION);
	weir_definition_create(relid, query, &options.view);
	prepare_table((Node *) stmt, relid, weir_start_view(relid, from_now), options.storage);
}
