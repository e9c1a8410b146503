/*
 * control.c
 *		Makes workers give way to the statements that need them gone.
 *
 * PostgreSQL refuses to drop, rename, move or copy a database that has other
 * sessions.  For a role that may do so, the database is held: its workers are
 * ended and none is started until the transaction is over.
 */
#include "postgres.h"

#include <signal.h>

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_proc.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/table.h"
#include "runtime/board.h"
#include "runtime/control.h"
#include "runtime/preempt.h"
#include "shared/cluster.h"
#include "source/source.h"

/* As long as PostgreSQL itself waits for sessions to leave a database. */
#define PATIENCE_MS 5000
#define GRACE_MS 250 /* for a worker to finish its task */
#define POLL_MS 2
#define LISTENER_MS 2000 /* for one to start */

static List *held; /* OIDs, in TopMemoryContext */
static bool databases_changed;

static void
at_transaction_end(XactEvent event, void *arg)
{
	ListCell *cell;

	if (held == NIL && !databases_changed)
		return;
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;
	weir_cluster_lock();
	foreach(cell, held)
	{
		SharedDatabase *db = weir_database_find(lfirst_oid(cell));

		if (db != NULL && db->holds > 0)
			db->holds--;
		if (db != NULL && db->installed)
			weir_database_reload(db);
	}
	weir_cluster->list_databases = true;
	weir_cluster_unlock();
	weir_wake_launcher();
	list_free(held);
	held = NIL;
	databases_changed = false;
}

static void
list_databases_at_end(void)
{
	static bool registered;

	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = databases_changed = true;
}

static bool
has_worker(Oid database, bool listener)
{
	bool found = false;

	weir_cluster_lock();
	for (int i = 0; i < max_worker_processes; i++)
	{
		WorkerSlot *slot = &weir_cluster->workers[i];

		found |= slot->database == database && (!listener || slot->role == ROLE_LISTENER);
	}
	weir_cluster_unlock();
	return found;
}

static void
nap(void)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MS,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* Asks the database's workers to leave, or makes them, and waits that long for it. */
static void
dismiss(Oid database, bool by_force, int wait_ms)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), wait_ms);

	weir_cluster_lock();
	for (int i = 0; i < max_worker_processes; i++)
	{
		WorkerSlot *slot = &weir_cluster->workers[i];

		if (slot->database != database)
			continue;
		slot->leave = true;
		if (slot->pid != 0 && by_force)
			(void) kill(slot->pid, SIGTERM);
		else if (slot->pid != 0)
			SetLatch(slot->latch);
	}
	weir_cluster_unlock();

	while (has_worker(database, false) && GetCurrentTimestamp() < deadline)
		nap();
}

static void
hold(Oid database)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	SharedDatabase *db;

	list_databases_at_end();
	weir_cluster_lock();
	if ((db = weir_database_find(database)) == NULL)
		db = weir_database_add(database);
	held = lappend_oid(held, database);
	db->holds++;
	weir_cluster_unlock();
	MemoryContextSwitchTo(caller);

	dismiss(database, false, GRACE_MS);
	dismiss(database, true, PATIENCE_MS);
}

/* A listener that left for a statement that then fails would miss what clients send meanwhile. */
static bool
clients_stay(Oid database)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PATIENCE_MS);

	while (has_worker(database, true) && CountDBConnections(database) > (database == MyDatabaseId))
	{
		if (GetCurrentTimestamp() >= deadline)
			return true;
		nap();
	}
	return false;
}

static bool
may_create_databases(void)
{
	HeapTuple tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(GetUserId()));
	bool may = superuser();

	if (HeapTupleIsValid(tuple))
	{
		may |= ((Form_pg_authid) GETSTRUCT(tuple))->rolcreatedb;
		ReleaseSysCache(tuple);
	}
	return may;
}

/* The database of that name if the user owns it, or it is a template and that will do. */
static Oid
permitted_database(const char *name, bool or_template)
{
	Oid database = get_database_oid(name, true);
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	Form_pg_database row;
	bool may;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	row = (Form_pg_database) GETSTRUCT(tuple);
	may = has_privs_of_role(GetUserId(), row->datdba) || (or_template && row->datistemplate);
	ReleaseSysCache(tuple);
	return may ? database : InvalidOid;
}

static DefElem *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

static void
before_create(const CreatedbStmt *stmt)
{
	DefElem *option = find_option(stmt->options, "template");
	Oid database =
		permitted_database(option && option->arg ? defGetString(option) : "template1", true);

	if (OidIsValid(database) && may_create_databases() && !clients_stay(database))
		hold(database);
}

/* These statements fail on the current database whoever else is in it. */
static void
before_change(const char *name, bool force)
{
	Oid database = permitted_database(name, false);

	if (OidIsValid(database) && database != MyDatabaseId && (force || !clients_stay(database)))
		hold(database);
}

/* Workers would deadlock with it, since both lock the extension's tables one by one. */
static void
before_drop_extension(const DropStmt *stmt)
{
	if (list_member(stmt->objects, makeString("weir")) && weir_is_installed() &&
		has_privs_of_role(GetUserId(), weir_extension_owner()))
		hold(MyDatabaseId);
}

/* It goes by shared memory alone, since NOTIFY must not take the transaction's snapshot. */
void
weir_runtime_before_notify(void)
{
	static bool waited;
	TimestampTz deadline;
	SharedDatabase *db;
	uint64 asked;

	if (waited || MyBackendType != B_BACKEND)
		return;
	waited = true;
	if (RecoveryInProgress() || !weir_is_installed())
		return;

	deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), LISTENER_MS);
	db = weir_my_database();
	weir_cluster_lock();
	asked = db->reloads_asked;
	while (db->reloads_done < asked && GetCurrentTimestamp() < deadline)
	{
		weir_cluster_unlock();
		nap();
		weir_cluster_lock();
	}
	weir_cluster_unlock();
	weir_sources_await_listener(deadline);
}

void
weir_runtime_before_utility(Node *stmt)
{
	weir_preempt_announce(stmt);
	if (IsA(stmt, NotifyStmt))
		weir_runtime_before_notify();
	else if (IsA(stmt, CreatedbStmt))
		before_create((CreatedbStmt *) stmt);
	else if (IsA(stmt, DropdbStmt))
		before_change(((DropdbStmt *) stmt)->dbname,
					  find_option(((DropdbStmt *) stmt)->options, "force") != NULL);
	else if (IsA(stmt, RenameStmt) && ((RenameStmt *) stmt)->renameType == OBJECT_DATABASE &&
			 may_create_databases())
		before_change(((RenameStmt *) stmt)->subname, false);
	else if (IsA(stmt, AlterDatabaseStmt) &&
			 find_option(((AlterDatabaseStmt *) stmt)->options, "tablespace") != NULL)
		before_change(((AlterDatabaseStmt *) stmt)->dbname, false);
	else if (IsA(stmt, DropStmt) && ((DropStmt *) stmt)->removeType == OBJECT_EXTENSION)
		before_drop_extension((DropStmt *) stmt);
}

/*
 * A continuous view over a replaced plain view may have other inputs now, whose events would not
 * wake it.  Its step waits for the plain view's lock, and so sees the outcome of the transaction.
 */
static void
step_all_views(void)
{
	SharedDatabase *db = weir_my_database();

	weir_cluster_lock();
	foreach_view(view, db)
	{
		view->woken = true;
		view->wake_at = DT_NOBEGIN;
	}
	weir_cluster_unlock();
	weir_reload_at_commit();
}

void
weir_runtime_after_utility(Node *stmt)
{
	if (IsA(stmt, CreatedbStmt) || IsA(stmt, DropdbStmt) || IsA(stmt, AlterDatabaseStmt))
		list_databases_at_end();
	else if (IsA(stmt, TransactionStmt) &&
			 ((TransactionStmt *) stmt)->kind == TRANS_STMT_COMMIT_PREPARED && weir_is_installed())
		weir_reload_at_commit();
	else if (IsA(stmt, ViewStmt) && ((ViewStmt *) stmt)->replace && !IsBinaryUpgrade &&
			 weir_is_installed())
		step_all_views();

	/* Workers do not watch pg_type, but plan again whenever functions change. */
	else if (IsA(stmt, AlterDomainStmt) && weir_is_installed())
		CacheInvalidateCatalog(ProcedureRelationId);
}
