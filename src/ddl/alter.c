/*
 * alter.c
 *		What ALTER and the trigger commands may do to views and followed tables.
 *
 * The guard is a statement trigger, which a write through a parent would not
 * fire, so a view has no parent, and no children but the partitions that Weir
 * gives it, each with a guard of its own.  Weir's triggers stay as they
 * are whoever asks, except that a restore may drop and attach them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/partitioned.h"
#include "catalog/restore.h"
#include "catalog/stream.h"
#include "catalog/table.h"
#include "compat.h"
#include "ddl/alter.h"
#include "ddl/options.h"
#include "ddl/partitioned.h"
#include "ddl/replace.h"
#include "ddl/replication.h"
#include "ddl/types.h"
#include "lifecycle/definition.h"
#include "output/caveats.h"
#include "shared/shared.h"
#include "source/follow.h"

static void
refuse_column_change(Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot change the columns of continuous view \"%s\"", get_rel_name(relid)),
			errdetail("They are those of its query."),
			errhint("CREATE OR REPLACE CONTINUOUS VIEW can add columns at the end."));
}

static bool
action_writes(char action)
{
	return action != FKCONSTR_ACTION_NOACTION && action != FKCONSTR_ACTION_RESTRICT;
}

/* The guard would refuse the action's statement even where it finds no row. */
static void
check_constraint(Oid relid, Constraint *constraint)
{
	if (constraint->contype == CONSTR_FOREIGN &&
		(action_writes(constraint->fk_del_action) || action_writes(constraint->fk_upd_action)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a foreign key cannot change the rows of continuous view \"%s\"",
					   get_rel_name(relid)),
				errhint("Use NO ACTION or RESTRICT."));
}

static void
check_view_command(Oid relid, AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AddColumn:
		case AT_DropColumn:
		case AT_AlterColumnType:
		case AT_ColumnDefault:
		case AT_AddIdentity:
		case AT_AddOf:
			refuse_column_change(relid);
			break;
		case AT_AddConstraint:
			check_constraint(relid, castNode(Constraint, command->def));
			break;

		default:
			break;
	}
}

/* SET EXPRESSION changes a column in every row, and fires no trigger. */
static void
check_new_expression(AlterTableStmt *stmt, const char *column)
{
	LOCKMODE mode = AlterTableGetLockLevel(stmt->cmds);
	Oid named = AlterTableLookupRelation(stmt, mode);
	ListCell *cell;

	foreach(cell, find_all_inheritors(named, mode, NULL))
	{
		Oid relid = lfirst_oid(cell);
		AttrNumber attnum = get_attnum(relid, column);

		if (attnum > 0 && weir_trigger_list(relid, TRIGGER_FOLLOWS) != NIL &&
			(weir_follow_takes_column(relid, column) ||
			 weir_generated_is_virtual(get_attgenerated(relid, attnum))))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot change the expression of column \"%s\" of \"%s\"", column,
						   get_rel_name(relid)),
					errdetail("A continuous view follows it."));
	}
}

static void
check_alter_table(AlterTableStmt *stmt)
{
	Oid relid = RangeVarGetRelid(stmt->relation, NoLock, true);
	bool is_view = weir_is_view(relid) || OidIsValid(weir_partition_view(relid));
	ListCell *cell;

	if (!OidIsValid(relid))
		return;
	foreach(cell, stmt->cmds)
		if (weir_command_sets_expression(lfirst_node(AlterTableCmd, cell)))
			check_new_expression(stmt, lfirst_node(AlterTableCmd, cell)->name);
	if (!is_view && weir_trigger_list(relid, TRIGGER_FOLLOWS) == NIL)
		return;

	/* Somebody who is not the owner hears that first. */
	relid = AlterTableLookupRelation(stmt, AlterTableGetLockLevel(stmt->cmds));
	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);

		if (command->subtype == AT_SetUnLogged || command->subtype == AT_SetAccessMethod)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("\"%s\" must remain a logged heap table", stmt->relation->relname),
					is_view ? errdetail("It is a continuous view.")
							: errdetail("A continuous view follows it."));
		if (is_view)
			check_view_command(relid, command);
		else if (command->subtype == AT_AlterColumnType &&
				 weir_follow_takes_column(relid, command->name))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot alter the type of column \"%s\" of \"%s\"", command->name,
						   stmt->relation->relname),
					errdetail("A continuous view follows it."));
	}
}

/* PostgreSQL runs a statement's drops first, and with CASCADE they may take the view away. */
static void
check_new_types(AlterTableStmt *stmt)
{
	List *columns = NIL;
	ListCell *cell;
	Oid relid;

	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);

		if (command->subtype == AT_AlterColumnType)
			columns = lappend(columns, command->name);
		else if (command->behavior == DROP_CASCADE &&
				 (command->subtype == AT_DropColumn || command->subtype == AT_DropConstraint))
			return;
	}
	if (columns == NIL)
		return;
	relid = AlterTableLookupRelation(stmt, AlterTableGetLockLevel(stmt->cmds));
	if (OidIsValid(relid))
		foreach(cell, columns)
			weir_types_check_retype(relid, lfirst(cell));
}

/* Takes Weir's options out of a SET or RESET, and returns a command of that kind with them. */
static AlterTableCmd *
take_options(AlterTableCmd *command)
{
	AlterTableCmd *ours = copyObject(command);
	List *options = castNode(List, command->def);
	ListCell *cell;

	command->def = ours->def = NULL;
	foreach(cell, options)
	{
		AlterTableCmd *taker = weir_option_is_ours(lfirst(cell)) ? ours : command;

		taker->def = (Node *) lappend((List *) taker->def, lfirst(cell));
	}
	return ours;
}

bool
weir_alter_view_options(PlannedStmt *original, const char *text,
						void (*run)(PlannedStmt *pstmt, void *arg), void *arg)
{
	PlannedStmt *pstmt;
	AlterTableStmt *stmt = (AlterTableStmt *) original->utilityStmt;
	List *commands = NIL;
	ListCell *cell;
	Oid relid;

	if (!IsA(stmt, AlterTableStmt) || !weir_is_view(RangeVarGetRelid(stmt->relation, NoLock, true)))
		return false;
	pstmt = copyObject(original);
	stmt = castNode(AlterTableStmt, pstmt->utilityStmt);
	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);

		if (command->subtype != AT_SetRelOptions && command->subtype != AT_ResetRelOptions)
			continue;
		command = take_options(command);
		if (command->def != NULL)
			commands = lappend(commands, command);
	}
	if (commands == NIL)
		return false;

	/* This checks that the user owns it, and it may have changed during the wait. */
	weir_require_installed();
	relid = AlterTableLookupRelation(stmt, AccessExclusiveLock);
	if (!weir_is_view(relid))
		return false;
	run(pstmt, arg);
	CommandCounterIncrement();
	weir_replace_options(relid, commands, text);
	return true;
}

static void
check_rename(RenameStmt *stmt)
{
	if ((stmt->renameType == OBJECT_COLUMN || stmt->renameType == OBJECT_ATTRIBUTE) &&
		weir_is_view(RangeVarGetRelid(stmt->relation, NoLock, true)))
		refuse_column_change(RangeVarGetRelidExtended(stmt->relation, AccessShareLock, 0,
													  RangeVarCallbackOwnsRelation, NULL));
}

static void
refuse_trigger_change(const OwnTrigger *trigger)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot change or drop trigger \"%s\" on \"%s\"", trigger->name,
				   get_rel_name(trigger->relid)),
			errdetail("It is part of a continuous view."),
			errhint("It goes when that view is dropped."));
}

/* A trigger that depended on an extension would be dropped with it. */
static void
check_depends(AlterObjectDependsStmt *stmt)
{
	OwnTrigger *trigger;

	if (stmt->objectType != OBJECT_TRIGGER)
		return;
	trigger = weir_trigger_by_name(RangeVarGetRelid(stmt->relation, NoLock, true),
								   strVal(llast(castNode(List, stmt->object))));
	if (trigger != NULL)
		refuse_trigger_change(trigger);
}

/*
 * Weir writes its own tables without the executor.  A tool that copies one and
 * learns of changes by a trigger, as pg_repack does, would swap in a stale copy.
 */
static void
check_new_trigger(CreateTrigStmt *stmt)
{
	Oid relid = RangeVarGetRelid(stmt->relation, NoLock, true);

	if (get_rel_namespace(relid) != get_namespace_oid(WEIR_INTERNAL_SCHEMA, false) ||
		(creating_extension && CurrentExtensionObject == get_extension_oid("weir", false)))
		return;
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot create a trigger on \"%s.%s\"", WEIR_INTERNAL_SCHEMA, get_rel_name(relid)),
		errdetail("Weir's writes to its own tables fire no triggers."),
		errhint("Give pg_repack the option --exclude-extension=weir.  VACUUM FULL and "
				"CLUSTER work on these tables."));
}

void
weir_alter_check(Node *stmt)
{
	if (IsA(stmt, AlterTableStmt))
	{
		check_alter_table((AlterTableStmt *) stmt);
		check_new_types((AlterTableStmt *) stmt);
	}
	else if (IsA(stmt, RenameStmt))
		check_rename((RenameStmt *) stmt);
	else if (IsA(stmt, AlterObjectDependsStmt))
		check_depends((AlterObjectDependsStmt *) stmt);
	else if (IsA(stmt, CreateTrigStmt))
		check_new_trigger((CreateTrigStmt *) stmt);
}

static bool
names_trigger(AlterTableStmt *stmt, const char *name)
{
	ListCell *cell;

	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);

		if ((command->subtype == AT_DisableTrig || command->subtype == AT_EnableTrig ||
			 command->subtype == AT_EnableReplicaTrig) &&
			strcmp(command->name, name) == 0)
			return true;
	}
	return false;
}

/* ENABLE and DISABLE TRIGGER ALL are meant for the user's triggers, so they pass over Weir's. */
static void
keep_firing(AlterTableStmt *stmt, const OwnTrigger *trigger)
{
	if (names_trigger(stmt, trigger->name))
		refuse_trigger_change(trigger);
	CommandCounterIncrement();
	if (weir_trigger_by_oid(trigger->oid)->enabled != TRIGGER_FIRES_ALWAYS)
		weir_trigger_enable(trigger);
}

/* A restore with --clean drops a view piece by piece, triggers first. */
static void
allow_drop(const OwnTrigger *trigger)
{
	if (!weir_restore_is_running())
		refuse_trigger_change(trigger);
	if (trigger->role == TRIGGER_GUARDS && weir_is_view(trigger->relid))
		weir_definition_unbind(weir_view_definition(trigger->relid));
	weir_reload_at_commit();
}

void
weir_alter_trigger(Node *stmt, ObjectAccessType access, const OwnTrigger *trigger)
{
	if (access == OAT_POST_ALTER && IsA(stmt, AlterTableStmt))
		keep_firing((AlterTableStmt *) stmt, trigger);
	else if (access == OAT_DROP && IsA(stmt, DropStmt) &&
			 ((DropStmt *) stmt)->removeType == OBJECT_TRIGGER)
		allow_drop(trigger);
	else if (IsA(stmt, RenameStmt) ||
			 (IsA(stmt, CreateTrigStmt) && ((CreateTrigStmt *) stmt)->replace))
		refuse_trigger_change(trigger);
}

void
weir_alter_check_inheritance(Oid child, Oid parent)
{
	Oid view = weir_is_view(child) ? child : parent;

	if (weir_is_view(parent) && weir_partition_column(parent) >= 0)
		weir_partitioned_refuse_attach(parent);
	if (weir_is_view(view))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("continuous view \"%s\" cannot be a partition, a child or a parent",
					   get_rel_name(view)),
				errhint("Combine it with other tables in a view with UNION ALL."));
	if (weir_is_stream(parent))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("stream \"%s\" cannot be a parent", get_rel_name(parent)),
				errdetail("Continuous views would not see the rows of its children."),
				errhint("Copy its columns with CREATE TABLE ... (LIKE ...)."));
}

void
weir_alter_trigger_created(CreateTrigStmt *stmt)
{
	Oid relid = RangeVarGetRelid(stmt->relation, NoLock, true);
	OwnTrigger *trigger;

	CommandCounterIncrement();
	trigger = weir_trigger_by_name(relid, stmt->trigname);
	if (trigger == NULL && TRIGGER_FOR_DELETE(stmt->events))
		weir_caveats_of_trigger(relid);
	if (trigger == NULL)
		return;

	/* One without a feed is left for the restore to enable, which shows that it is done with it. */
	if (trigger->role == TRIGGER_GUARDS || IsBinaryUpgrade || weir_follow_has_feed(trigger))
		weir_trigger_enable(trigger);
	if (trigger->role != TRIGGER_GUARDS || !weir_is_view(trigger->relid))
		return;

	weir_definition_bind(weir_view_definition(trigger->relid));
	if (IsBinaryUpgrade)
		return;
	weir_restore_hold_back();
	weir_replication_unsubscribe();
	weir_reload_at_commit();
}

void
weir_alter_table_altered(AlterTableStmt *stmt)
{
	if (list_length(stmt->cmds) != 1 ||
		linitial_node(AlterTableCmd, stmt->cmds)->subtype != AT_EnableAlwaysTrig)
		return;
	CommandCounterIncrement();
	weir_follow_trigger_restored(RangeVarGetRelid(stmt->relation, NoLock, true));
}
