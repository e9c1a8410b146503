/*
 * hooks.c
 *		Weir's utility hook and object access hook.
 *
 * The object access hook is called in the middle of a command, when catalogs
 * are half changed and Weir's own tables may be on their way out.  So it mostly
 * takes notes, and the work is done once the statement has run.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/user.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/restore.h"
#include "catalog/stream.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "catalog/view.h"
#include "copy/copy.h"
#include "ddl/alter.h"
#include "ddl/create.h"
#include "ddl/hooks.h"
#include "ddl/keywords.h"
#include "ddl/partitioned.h"
#include "ddl/replication.h"
#include "ddl/stream.h"
#include "ddl/stream_options.h"
#include "ddl/types.h"
#include "ddl/whole_rows.h"
#include "lifecycle/cycle.h"
#include "lifecycle/discard.h"
#include "runtime/utility.h"
#include "shared/shared.h"
#include "source/follow.h"
#include "source/kafka.h"
#include "source/source.h"

/* The arguments of ProcessUtility() besides the statement. */
typedef struct UtilityCall
{
	const char *text;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo params;
	QueryEnvironment *environment;
	DestReceiver *dest;
	QueryCompletion *completion;
} UtilityCall;

/* What a running statement, with its subcommands, has done so far.  Lists hold OIDs. */
typedef struct Notes
{
	Node *stmt;
	MemoryContext context;
	List *created;	  /* relations */
	List *reattached; /* tables that gained or lost a parent */
	List *reshaped;	  /* relations that lost a column or had one retyped */
	List *widened;	  /* followed tables that gained a column */
	List *dropped;
	List *dropped_streams;
	List *departed;		/* tables that have left their feeds, to be dropped */
	bool dropping_weir; /* its tables can no longer be read */
} Notes;

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;
static Notes *notes; /* of the innermost statement, or NULL */

static void
note(List **list, Oid relid)
{
	MemoryContext outer = MemoryContextSwitchTo(notes->context);

	*list = lappend_oid(*list, relid);
	MemoryContextSwitchTo(outer);
}

/*
 * Statements that have nothing to do with Weir must work even if its tables
 * cannot be read.  So the tables are not searched for what such a statement may
 * have touched, and those that do touch a stream or a view are refused.
 */
static bool
is_readable(void)
{
	return weir_version_state() != VERSION_UNREADABLE;
}

static void
forget_relation(Oid relid, bool is_stream)
{
	if (!is_stream && !is_readable())
		return;
	weir_sources_forget(relid);
	if (is_stream)
		weir_stream_dropped(relid);
	else
		weir_discard_view(relid);
	CommandCounterIncrement();
}

static bool
is_drop_statement(void)
{
	return notes != NULL && (IsA(notes->stmt, DropOwnedStmt) ||
							 (IsA(notes->stmt, DropStmt) &&
							  ((DropStmt *) notes->stmt)->removeType != OBJECT_TRIGGER));
}

/*
 * A table's parts are dropped before it, in any order.  Its rows must be read
 * while it still has its triggers and the index of its TOAST table.
 */
static void
before_part_drops(Oid relid)
{
	if (get_rel_namespace(relid) == get_namespace_oid(WEIR_INTERNAL_SCHEMA, true))
		notes->dropping_weir = true;
	if (notes->dropping_weir || list_member_oid(notes->departed, relid))
		return;
	note(&notes->departed, relid);
	weir_follow_dropping(relid);
}

static void
on_relation_drop(Oid relid)
{
	char kind = get_rel_relkind(relid);
	bool is_stream = kind == RELKIND_FOREIGN_TABLE && weir_is_stream(relid);
	Oid table;
	int32 column;

	if (kind == RELKIND_INDEX && is_drop_statement())
	{
		table = IndexGetRelation(relid, false);

		/* Despite its name, this finds the owner of any relation. */
		if (get_rel_namespace(relid) != PG_TOAST_NAMESPACE)
			notes->dropping_weir |=
				get_rel_namespace(relid) == get_namespace_oid(WEIR_INTERNAL_SCHEMA, true);
		else if (sequenceIsOwned(table, DEPENDENCY_INTERNAL, &table, &column))
			before_part_drops(table);
	}
	if (kind == RELKIND_INDEX || kind == RELKIND_TOASTVALUE ||
		(get_rel_persistence(relid) == RELPERSISTENCE_TEMP && !is_stream))
		return;

	/* Without a statement, a session is ending and takes along what used its temporary objects. */
	if (notes == NULL)
		forget_relation(relid, is_stream);
	else
		note(is_stream ? &notes->dropped_streams : &notes->dropped, relid);
}

static void
on_trigger_access(ObjectAccessType access, Oid oid, void *arg)
{
	OwnTrigger *trigger = weir_trigger_by_oid(oid);

	if (trigger == NULL ||
		(access == OAT_DROP && (((ObjectAccessDrop *) arg)->dropflags & PERFORM_DELETION_INTERNAL)))
		return;
	if (access == OAT_DROP && is_drop_statement())
	{
		if (!notes->dropping_weir)
			weir_version_require_readable();
		before_part_drops(trigger->relid);
	}
	else
		weir_alter_trigger(notes->stmt, access, trigger);
}

/* Whether a column or a foreign table that changes may be a log's. */
static bool
may_have_log(Oid class, Oid relid, int subid)
{
	if ((class != ForeignTableRelationId && (class != RelationRelationId || subid <= 0)) ||
		(notes != NULL && notes->dropping_weir))
		return false;
	return weir_is_stream(relid) || weir_is_view(relid) ||
		   weir_trigger_list(relid, TRIGGER_FOLLOWS) != NIL;
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid oid, int subid, void *arg)
{
	if (next_access_hook)
		next_access_hook(access, class, oid, subid, arg);

	if (access == OAT_FUNCTION_EXECUTE && oid == F_PG_NOTIFY)
		weir_runtime_before_notify();
	if ((access != OAT_POST_CREATE && access != OAT_POST_ALTER && access != OAT_DROP) ||
		IsBinaryUpgrade || !weir_is_installed())
		return;
	if (may_have_log(class, oid, subid))
		weir_stream_object_access(access, class, oid, subid);
	if (notes != NULL && class == RelationRelationId && subid > 0 &&
		weir_types_reshapes(notes->stmt, access))
		note(&notes->reshaped, oid);
	if (notes != NULL && class == RelationRelationId && subid > 0 && access == OAT_POST_CREATE &&
		!list_member_oid(notes->widened, oid) && weir_trigger_list(oid, TRIGGER_FOLLOWS) != NIL)
		note(&notes->widened, oid);
	if (subid != 0 ||
		(class != RelationRelationId && class != TriggerRelationId && class != InheritsRelationId))
		return;

	if (class == RelationRelationId && access == OAT_DROP)
		on_relation_drop(oid);
	else if (notes == NULL)
		return;
	else if (class == TriggerRelationId)
		on_trigger_access(access, oid, arg);
	else if (class == InheritsRelationId)
	{
		weir_alter_check_inheritance(oid, ((ObjectAccessPostAlter *) arg)->auxiliary_id);
		note(&notes->reattached, oid);
	}
	else if (access == OAT_POST_CREATE)
		note(&notes->created, oid);
	else if (weir_is_view(oid))
		weir_reload_at_commit();
}

static void
act_on_notes(Notes *done)
{
	bool may_close_cycle = false;
	ListCell *cell;

	if (!done->created && !done->reattached && !done->reshaped && !done->widened &&
		!done->dropped && !done->dropped_streams)
		return;
	CommandCounterIncrement();
	if (!weir_is_installed())
		return;

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, done->dropped)
		forget_relation(lfirst_oid(cell), false);
	foreach(cell, done->dropped_streams)
		forget_relation(lfirst_oid(cell), true);
	foreach(cell, done->reshaped)
		weir_types_check_reshaped(lfirst_oid(cell));
	foreach(cell, done->widened)
		weir_whole_rows_widened(lfirst_oid(cell));
	foreach(cell, done->created)
		if (weir_is_stream(lfirst_oid(cell)))
			weir_stream_created(lfirst_oid(cell));
	foreach(cell, done->reattached)
	{
		weir_follow_reattach(lfirst_oid(cell));
		may_close_cycle |= !list_member_oid(done->created, lfirst_oid(cell));
	}
	if (may_close_cycle && is_readable())
		weir_cycle_check();
	PopActiveSnapshot();
}

static void
run_next(PlannedStmt *pstmt, void *arg)
{
	UtilityCall *call = arg;

	(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
		pstmt, call->text, call->read_only_tree, call->context, call->params, call->environment,
		call->dest, call->completion);
}

static void
check_explain(ExplainStmt *stmt)
{
	if (IsA(stmt->query, Query) && weir_create_applies(((Query *) stmt->query)->utilityStmt))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("EXPLAIN cannot show the plan of a continuous view"),
				errhint("Create the view, in a transaction if you like, and call weir.explain()."));
}

static void
run_create(PlannedStmt *pstmt, UtilityCall *call)
{
	PreventCommandIfReadOnly("CREATE TABLE AS");
	PreventCommandIfParallelMode("CREATE TABLE AS");
	weir_create_view(pstmt, call->text, run_next, call);

	/* SPI expects a row count unless the statement says WITH NO DATA. */
	if (call->completion != NULL && call->completion->commandTag != CMDTAG_SELECT &&
		!castNode(CreateTableAsStmt, pstmt->utilityStmt)->into->skipData)
		SetQueryCompletion(call->completion, CMDTAG_SELECT, 0);
}

static void
after_rename(RenameStmt *stmt)
{
	Oid relid;
	List *relids;
	ListCell *cell;

	if (stmt->renameType != OBJECT_COLUMN && stmt->renameType != OBJECT_ATTRIBUTE)
		return;
	relid = RangeVarGetRelid(stmt->relation, NoLock, true);
	if (!OidIsValid(relid) || !is_readable())
		return;
	relids = find_all_inheritors(relid, NoLock, NULL);
	foreach(cell, relids)
		weir_sources_rename_column(lfirst_oid(cell), stmt->subname, stmt->newname);
	weir_whole_rows_renamed(relids, stmt->subname);
}

static bool
updates_weir(Node *stmt)
{
	return IsA(stmt, AlterExtensionStmt) &&
		   strcmp(((AlterExtensionStmt *) stmt)->extname, "weir") == 0;
}

static bool
drops_weir(Node *stmt)
{
	return IsA(stmt, DropStmt) && ((DropStmt *) stmt)->removeType == OBJECT_EXTENSION &&
		   list_member(((DropStmt *) stmt)->objects, makeString("weir"));
}

static void
run_update(PlannedStmt *pstmt, UtilityCall *call)
{
	PreventCommandIfReadOnly("ALTER EXTENSION");
	if (has_privs_of_role(GetUserId(), weir_extension_owner()))
		weir_version_before_update();
	run_next(pstmt, call);
	weir_version_after_update();
	weir_replication_unsubscribe();
}

static void
run_statement(PlannedStmt *pstmt, UtilityCall *call, bool active)
{
	Node *stmt = pstmt->utilityStmt;

	if (IsA(stmt, ExplainStmt))
		check_explain((ExplainStmt *) stmt);
	if (active)
	{
		weir_partitioned_check(stmt);
		weir_alter_check(stmt);
	}

	if (weir_create_applies(stmt))
		run_create(pstmt, call);
	else if (active && updates_weir(stmt))
		run_update(pstmt, call);
	else if (!active ||
			 !(IsA(stmt, CopyStmt)
				   ? weir_copy_from(pstmt, call->text, call->environment, call->completion)
				   : weir_alter_view_options(pstmt, call->text, run_next, call)))
		run_next(pstmt, call);

	if (active)
		weir_partitioned_follow(stmt);
	if (IsA(stmt, CreateTrigStmt) && (active || IsBinaryUpgrade))
		weir_alter_trigger_created((CreateTrigStmt *) stmt);
	else if (IsA(stmt, AlterTableStmt) && active)
		weir_alter_table_altered((AlterTableStmt *) stmt);
	else if (IsA(stmt, RenameStmt) && active)
		after_rename((RenameStmt *) stmt);
	else if (IsA(stmt, AlterEnumStmt) && active)
		weir_types_check_enum((AlterEnumStmt *) stmt);
	else if (IsA(stmt, AlterDomainStmt) && active && !weir_restore_is_running())
		weir_types_check_domain((AlterDomainStmt *) stmt);
	else if (IsA(stmt, ReassignOwnedStmt) && active && is_readable())
		weir_sources_reassign(roleSpecsToIds(((ReassignOwnedStmt *) stmt)->roles),
							  get_rolespec_oid(((ReassignOwnedStmt *) stmt)->newrole, false));
}

static void
run_with_notes(PlannedStmt *pstmt, UtilityCall *call, bool active)
{
	Notes own = {.stmt = pstmt->utilityStmt,
				 .context = CurrentMemoryContext,
				 .dropping_weir = drops_weir(pstmt->utilityStmt)};
	Notes *outer = notes;

	notes = &own;
	PG_TRY();
	{
		run_statement(pstmt, call, active);
		act_on_notes(&own);
	}
	PG_FINALLY();
	{
		notes = outer;
	}
	PG_END_TRY();
}

/* These define nothing.  They are frequent, and some run where no catalog can be read. */
static bool
is_passed_on(Node *stmt)
{
	return IsA(stmt, TransactionStmt) || IsA(stmt, VariableSetStmt) || IsA(stmt, ExecuteStmt) ||
		   IsA(stmt, FetchStmt) || IsA(stmt, NotifyStmt);
}

static void
on_utility(PlannedStmt *pstmt, const char *text, bool read_only_tree, ProcessUtilityContext context,
		   ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest,
		   QueryCompletion *completion)
{
	UtilityCall call = {text, read_only_tree, context, params, environment, dest, completion};
	Node *stmt = pstmt->utilityStmt;
	bool active;

	weir_runtime_before_utility(stmt);
	weir_restore_before_utility();

	if (is_passed_on(stmt))
		run_next(pstmt, &call);
	else
	{
		PlannedStmt translated = *pstmt;

		active = !IsBinaryUpgrade && weir_is_installed();
		if (active)
			translated.utilityStmt =
				weir_kafka_translate_grant(weir_stream_options_translate(stmt));
		run_with_notes(translated.utilityStmt == stmt ? pstmt : &translated, &call, active);
		if (active && weir_is_installed())
			weir_stream_after_utility();
		if (!IsBinaryUpgrade && weir_is_installed())
			weir_replication_after_utility(stmt);
	}

	weir_runtime_after_utility(stmt);
}

/* DETACH CONCURRENTLY commits halfway, calls no hook for that, and may never get further. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	AlterTableCmd *command;
	PartitionCmd *detach;

	if (event != XACT_EVENT_PRE_COMMIT || notes == NULL || !IsA(notes->stmt, AlterTableStmt))
		return;
	command = linitial_node(AlterTableCmd, ((AlterTableStmt *) notes->stmt)->cmds);
	if (command->subtype != AT_DetachPartition || !weir_is_installed())
		return;
	detach = castNode(PartitionCmd, command->def);
	weir_follow_detach_pending(RangeVarGetRelid(detach->name, NoLock, false));
}

void
weir_ddl_install_hooks(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	weir_replication_install_hook();
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	weir_keywords_install_hook();
}
