/*
 * keywords_run.c
 *		Runs a statement in the keyword spelling from the end of the main loop's round.
 *
 * By then the session has been declared idle, so this does what the main loop
 * does around a statement: activity, timeouts, logging and the transaction.
 * Errors go to the main loop's handler as usual.  Users, logs and
 * pg_stat_activity see the text as it was sent, and error positions count in it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/tablecmds.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ps_status.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timeout.h"

#include "catalog/stream.h"
#include "catalog/table.h"
#include "catalog/view.h"
#include "ddl/keywords.h"
#include "ddl/stream_options.h"
#include "runtime/preempt.h"

static const char *
command_tag(KeywordForm form)
{
	const char *verb = form.verb == VERB_ALTER	? "ALTER"
					   : form.verb == VERB_DROP ? "DROP"
												: "CREATE";

	return psprintf("%s %s", verb, form.is_stream ? "STREAM" : "CONTINUOUS VIEW");
}

static void
locate_error(void *arg)
{
	const Rewrite *rewrite = arg;
	int position = geterrposition();
	int offset;

	if (position <= 0)
		return;
	offset = pg_mbcharcliplen(rewrite->portable, strlen(rewrite->portable), position - 1);
	errposition(pg_mbstrlen_with_len(rewrite->original, weir_rewrite_locate(rewrite, offset)) + 1);
}

static void
check_kind(Oid relid, const KeywordForm *form)
{
	if (form->is_stream ? !weir_is_stream(relid) : !weir_is_view(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				form->is_stream ? errmsg("\"%s\" is not a stream", get_rel_name(relid))
								: errmsg("\"%s\" is not a continuous view", get_rel_name(relid)));
}

static bool
owns_schema_of(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACEOID, ObjectIdGetDatum(get_rel_namespace(relid)));
	bool owns;

	if (!HeapTupleIsValid(tuple))
		return false;
	owns = has_privs_of_role(GetUserId(), ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner);
	ReleaseSysCache(tuple);
	return owns;
}

static void
check_before_lock(const RangeVar *name, Oid relid, Oid old_relid, void *arg)
{
	const KeywordForm *form = arg;

	if (get_rel_name(relid) == NULL)
		return;
	check_kind(relid, form);
	if (form->verb != VERB_DROP || !owns_schema_of(relid))
		RangeVarCallbackOwnsRelation(name, relid, old_relid, NULL);
}

/* With the lock that the statement will take, the name cannot come to mean something else. */
static void
lock_target(RangeVar *name, LOCKMODE mode, bool missing_ok, KeywordForm *form)
{
	Oid relid = RangeVarGetRelidExtended(name, mode, RVR_MISSING_OK, check_before_lock, form);

	if (!OidIsValid(relid) && !missing_ok)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				form->is_stream ? errmsg("stream \"%s\" does not exist", name->relname)
								: errmsg("continuous view \"%s\" does not exist", name->relname));
}

static void
check_existing(RangeVar *name, bool if_not_exists, const KeywordForm *form)
{
	Oid relid = if_not_exists ? get_relname_relid(name->relname, RangeVarGetCreationNamespace(name))
							  : InvalidOid;

	if (OidIsValid(relid))
		check_kind(relid, form);
}

/* The portable spellings serve other kinds of relation too; the keywords must not. */
static void
check_targets(Node *stmt, KeywordForm *form)
{
	ListCell *cell;

	if (IsA(stmt, DropStmt))
		foreach(cell, ((DropStmt *) stmt)->objects)
			lock_target(makeRangeVarFromNameList(lfirst(cell)), AccessExclusiveLock,
						((DropStmt *) stmt)->missing_ok, form);
	else if (IsA(stmt, AlterTableStmt))
	{
		AlterTableStmt *alter = (AlterTableStmt *) stmt;

		lock_target(alter->relation, AlterTableGetLockLevel(alter->cmds), alter->missing_ok, form);
	}
	else if (IsA(stmt, RenameStmt))
		lock_target(((RenameStmt *) stmt)->relation, AccessExclusiveLock,
					((RenameStmt *) stmt)->missing_ok, form);
	else if (IsA(stmt, AlterObjectSchemaStmt))
		lock_target(((AlterObjectSchemaStmt *) stmt)->relation, AccessExclusiveLock,
					((AlterObjectSchemaStmt *) stmt)->missing_ok, form);
	else if (IsA(stmt, CreateForeignTableStmt))
		check_existing(((CreateStmt *) stmt)->relation, ((CreateStmt *) stmt)->if_not_exists, form);
	else if (IsA(stmt, CreateTableAsStmt))
		check_existing(((CreateTableAsStmt *) stmt)->into->rel,
					   ((CreateTableAsStmt *) stmt)->if_not_exists, form);
	else
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("%s must name one relation", command_tag(*form)));
}

static void
execute(RawStmt *raw, Rewrite *rewrite)
{
	const char *text = rewrite->portable;
	QueryCompletion completion;
	MemoryContext statement;
	MemoryContext caller;
	List *plans;

	if (IsAbortedTransactionBlockState())
		ereport(ERROR, errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
				errmsg("current transaction is aborted, "
					   "commands ignored until end of transaction block"));

	PushActiveSnapshot(GetTransactionSnapshot());
	weir_require_installed();
	PreventCommandIfReadOnly(command_tag(rewrite->form));
	weir_preempt_announce(raw->stmt);

	/* First, since it takes a stronger lock than SET would. */
	if (rewrite->form.is_stream)
		raw->stmt = weir_stream_options_translate(raw->stmt);
	check_targets(raw->stmt, &rewrite->form);

	plans = pg_plan_queries(pg_analyze_and_rewrite_fixedparams(raw, text, NULL, 0, NULL), text, 0,
							NULL);
	InitializeQueryCompletion(&completion);

	/*
	 * In place of a portal's memory.  Other extensions' hooks take its deletion for
	 * the end of the statement, so it must go before the next, after an error too.
	 */
	statement =
		AllocSetContextCreate(CurTransactionContext, "Weir statement", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(statement);
	ProcessUtility(linitial_node(PlannedStmt, plans), text, false, PROCESS_UTILITY_TOPLEVEL, NULL,
				   NULL, None_Receiver, &completion);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(statement);
	PopActiveSnapshot();
}

/* Returns whether the statement was logged. */
static bool
parse_and_execute(Rewrite *rewrite)
{
	ErrorContextCallback callback = {error_context_stack, locate_error, rewrite};
	List *statements;
	bool logged;

	error_context_stack = &callback;
	statements = pg_parse_query(rewrite->portable);
	if (list_length(statements) != 1)
	{
		error_context_stack = callback.previous;
		weir_keywords_refuse(rewrite->original, rewrite->keyword_offset, rewrite->form);
	}

	logged = (int) GetCommandLogLevel(linitial(statements)) <= log_statement;
	if (logged)
		ereport(LOG, errmsg("statement: %s", rewrite->original), errhidestmt(true));
	execute(linitial_node(RawStmt, statements), rewrite);
	error_context_stack = callback.previous;
	return logged;
}

static void
log_duration_of(const char *text, bool logged)
{
	char duration_ms[32];
	int wanted = check_log_duration(duration_ms, logged);

	if (wanted == 1)
		ereport(LOG, errmsg("duration: %s ms", duration_ms), errhidestmt(true));
	else if (wanted == 2)
		ereport(LOG, errmsg("duration: %s ms  statement: %s", duration_ms, text),
				errhidestmt(true));
}

static void
leave_idle(const char *text)
{
	disable_timeout(IDLE_IN_TRANSACTION_SESSION_TIMEOUT, false);
	disable_timeout(IDLE_SESSION_TIMEOUT, false);
	IdleInTransactionSessionTimeoutPending = false;
	IdleSessionTimeoutPending = false;
	pgstat_report_activity(STATE_RUNNING, text);
}

/* The main loop believes that these timeouts are running, and stops them at the next message. */
static void
return_to_idle(void)
{
	bool in_block = IsTransactionBlock();
	int timeout_ms = in_block ? IdleInTransactionSessionTimeout : IdleSessionTimeout;

	debug_query_string = NULL;
	set_ps_display(in_block ? "idle in transaction" : "idle");
	pgstat_report_activity(in_block ? STATE_IDLEINTRANSACTION : STATE_IDLE, NULL);
	if (timeout_ms > 0)
		enable_timeout_after(in_block ? IDLE_IN_TRANSACTION_SESSION_TIMEOUT : IDLE_SESSION_TIMEOUT,
							 timeout_ms);
}

const char *
weir_keywords_run(const char *text)
{
	Rewrite *rewrite;
	const char *tag;
	bool logged;

	leave_idle(text);
	StartTransactionCommand();
	if (StatementTimeout > 0)
		enable_timeout_after(STATEMENT_TIMEOUT, StatementTimeout);

	MemoryContextSwitchTo(MessageContext);
	rewrite = weir_rewrite(text);
	tag = command_tag(rewrite->form);
	set_ps_display(tag);
	logged = parse_and_execute(rewrite);

	disable_timeout(STATEMENT_TIMEOUT, false);
	CommitTransactionCommand();
	MemoryContextSwitchTo(MessageContext);
	log_duration_of(text, logged);
	return_to_idle();
	return tag;
}
