/*
 * dismiss.c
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
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/option.h"
#include "catalog/table.h"
#include "runtime/dismiss.h"
#include "shared/cluster.h"

/* As long as PostgreSQL itself waits for sessions to leave a database. */
#define PATIENCE_MS 5000
#define GRACE_MS 250 /* for a worker to finish its task */
#define POLL_MS 2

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
		weir_nap(POLL_MS);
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
		weir_nap(POLL_MS);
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

static void
before_create(const CreatedbStmt *stmt)
{
	DefElem *option = weir_option_find(stmt->options, "template");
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

void
weir_dismiss_before(Node *stmt)
{
	if (IsA(stmt, CreatedbStmt))
		before_create((CreatedbStmt *) stmt);
	else if (IsA(stmt, DropdbStmt))
		before_change(((DropdbStmt *) stmt)->dbname,
					  weir_option_find(((DropdbStmt *) stmt)->options, "force") != NULL);
	else if (IsA(stmt, RenameStmt) && ((RenameStmt *) stmt)->renameType == OBJECT_DATABASE &&
			 may_create_databases())
		before_change(((RenameStmt *) stmt)->subname, false);
	else if (IsA(stmt, AlterDatabaseStmt) &&
			 weir_option_find(((AlterDatabaseStmt *) stmt)->options, "tablespace") != NULL)
		before_change(((AlterDatabaseStmt *) stmt)->dbname, false);
	else if (IsA(stmt, DropStmt) && ((DropStmt *) stmt)->removeType == OBJECT_EXTENSION)
		before_drop_extension((DropStmt *) stmt);
}

void
weir_dismiss_after(Node *stmt)
{
	if (IsA(stmt, CreatedbStmt) || IsA(stmt, DropdbStmt) || IsA(stmt, AlterDatabaseStmt))
		list_databases_at_end();
}
