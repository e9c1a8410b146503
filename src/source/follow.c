/*
 * follow.c
 *		Keeps a log's triggers on a table and all its descendants.
 *
 * Every member of the tree has a TRUNCATE trigger for the log, and every member
 * that stores rows has a row trigger too.  A table's rows are in a log exactly
 * while it has the log's triggers, so whoever adds or removes them adds or
 * withdraws the rows, under a lock that keeps writers out and with a snapshot
 * taken after that lock.  A partition whose detaching is pending is no member.
 *
 * The triggers' arguments are the log's id and whether descendants count.
 * They are dumped with their table, and restored after its rows.
 *
 * All views of a table share one log, and those that say ONLY share another.  The
 * first creates it and the last drops it.  Release 0.1 gave each view a feed of
 * its own, which is just such a log with one reader, and stays until a rebuild.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/locks.h"
#include "catalog/members.h"
#include "catalog/table.h"
#include "catalog/trigger.h"
#include "catalog/view.h"
#include "log/registry.h"
#include "source/capture.h"
#include "source/follow.h"
#include "source/follow_rows.h"
#include "source/followers.h"

#define SCOPE_ONLY "only"
#define SCOPE_TREE "tree"

/* A running pg_dump could not describe a trigger that has gone, so stopping keeps readers out. */
#define LOCK_TO_START ShareRowExclusiveLock
#define LOCK_TO_STOP AccessExclusiveLock

static void
refuse(Oid relid, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a continuous view cannot follow \"%s\"", get_rel_name(relid)),
			errdetail_internal("%s", detail),
			errhint("Joined to a stream and left out of \"follow\", it is looked up instead."));
}

/* Whether triggers see every change to its rows. */
static void
check_member(Relation table)
{
	Oid relid = RelationGetRelid(table);
	char kind = table->rd_rel->relkind;

	if (kind == RELKIND_FOREIGN_TABLE)
		refuse(relid, _("A foreign table can change without notice."));
	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) || IsSystemRelation(table))
		refuse(relid, _("Only ordinary and partitioned tables report their changes."));
	if (RelationGetNamespace(table) == get_namespace_oid(WEIR_INTERNAL_SCHEMA, false))
		refuse(relid, _("Weir's own tables do not report their changes."));
	if (!RelationIsPermanent(table))
		refuse(relid, _("An unlogged or temporary table can lose its rows without notice."));
	if (kind == RELKIND_RELATION && table->rd_tableam != GetHeapamTableAmRoutine())
		refuse(relid, _("It does not use the heap access method."));
}

void
weir_follow_check_table(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);

	check_member(table);
	if (pg_class_aclcheck(relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", RelationGetRelationName(table)),
				errdetail("Following a table needs the TRIGGER privilege on it."));
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		refuse(relid, _("Its row security applies to the view's owner."));
	table_close(table, NoLock);
}

static int64
log_of(const OwnTrigger *trigger)
{
	return list_length(trigger->args) == 2 ? strtoi64(linitial(trigger->args), NULL, 10) : 0;
}

static bool
has_log(List *logs, int64 id)
{
	ListCell *cell;

	foreach(cell, logs)
		if (((LogInfo *) lfirst(cell))->id == id)
			return true;
	return false;
}

/* Adds to the list the logs that a table has triggers for, or those that its children need. */
static List *
append_logs(List *logs, Oid relid, bool for_children)
{
	ListCell *cell;

	foreach(cell, weir_trigger_list(relid, TRIGGER_FOLLOWS))
	{
		OwnTrigger *trigger = lfirst(cell);
		int64 id = log_of(trigger);
		LogInfo *log = has_log(logs, id) ? NULL : weir_log_read(id);

		if (log != NULL && (!for_children || strcmp(lsecond(trigger->args), SCOPE_TREE) == 0))
			logs = lappend(logs, log);
	}
	return logs;
}

static List *
triggers_for(Oid relid, int64 log)
{
	List *triggers = weir_trigger_list(relid, TRIGGER_FOLLOWS);
	ListCell *cell;

	foreach(cell, triggers)
		if (log_of(lfirst(cell)) != log)
			triggers = foreach_delete_current(triggers, cell);
	return triggers;
}

static bool
has_triggers(Oid relid, int64 log)
{
	int needed = get_rel_relkind(relid) == RELKIND_RELATION ? 2 : 1;

	return list_length(triggers_for(relid, log)) >= needed;
}

static void
require_triggers(Oid relid, const LogInfo *log)
{
	/* It may have left the tree since the caller looked. */
	if (!has_triggers(relid, log->id) &&
		list_member_oid(weir_members_list(log->relid, false, NULL), relid))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("followed table \"%s\" lacks Weir's triggers; run weir.rebuild()",
					   get_rel_name(relid)),
				errhint("If a dump is being restored, wait until that has finished."));
}

static bool
has_other_scope(const LogInfo *log, bool only)
{
	List *triggers = triggers_for(log->relid, log->id);
	const OwnTrigger *first = triggers != NIL ? linitial(triggers) : NULL;

	return first != NULL && strcmp(lsecond(first->args), only ? SCOPE_ONLY : SCOPE_TREE) != 0;
}

bool
weir_follow_scope_differs(const LogInfo *log, bool only)
{
	ListCell *cell;

	if (has_other_scope(log, only))
		return true;
	foreach(cell, weir_members_list(log->relid, only, NULL))
		require_triggers(lfirst_oid(cell), log);
	return false;
}

bool
weir_follow_takes_column(Oid relid, const char *name)
{
	ListCell *cell;

	foreach(cell, append_logs(NIL, relid, false))
	{
		LogInfo *log = lfirst(cell);

		for (int i = 0; i < log->ncolumns; i++)
			if (log->columns[i] != NULL && strcmp(log->columns[i], name) == 0)
				return true;
	}
	return false;
}

static void
add_triggers(Relation table, int64 log, char *scope)
{
	Oid relid = RelationGetRelid(table);
	char *id = psprintf(INT64_FORMAT, log);
	List *args = list_make2(id, scope);

	Assert(CheckRelationLockedByMe(table, LOCK_TO_START, true));
	check_member(table);
	CheckTableNotInUse(table, "CREATE CONTINUOUS VIEW");
	weir_trigger_create(relid, TRIGGER_FOLLOWS, psprintf("weir_truncate_%s", id),
						TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE, args);
	if (table->rd_rel->relkind == RELKIND_RELATION)
		weir_trigger_create(relid, TRIGGER_FOLLOWS, psprintf(WEIR_ROW_TRIGGER_PREFIX "%s", id),
							TRIGGER_TYPE_AFTER | TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT |
								TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE,
							args);
}

static void
drop_triggers(Oid relid, int64 log)
{
	ListCell *cell;

	foreach(cell, triggers_for(relid, log))
		weir_trigger_remove(lfirst(cell));
}

bool
weir_follow_has_feed(const OwnTrigger *trigger)
{
	return weir_log_read(log_of(trigger)) != NULL;
}

/*
 * A dump without data has triggers for logs that it does not have.  It creates
 * each and then enables it, which would fail if it had been dropped in between.
 * So a stray goes once it is enabled and the table has a real log, whichever
 * comes last.  Until then the log may yet come, with a parallel restore's data.
 */
static void
drop_stray_triggers(Oid relid)
{
	ListCell *cell;

	foreach(cell, weir_trigger_list(relid, TRIGGER_FOLLOWS))
	{
		OwnTrigger *trigger = lfirst(cell);

		if (trigger->enabled == TRIGGER_FIRES_ALWAYS && !weir_follow_has_feed(trigger))
			weir_trigger_drop(trigger);
	}
}

void
weir_follow_trigger_restored(Oid relid)
{
	if (append_logs(NIL, relid, false) != NIL)
		drop_stray_triggers(relid);
}

static List *
add_locks(List *wanted, List *members, LOCKMODE mode)
{
	ListCell *cell;

	foreach(cell, members)
		wanted = weir_locks_add(wanted, lfirst_oid(cell), mode);
	return wanted;
}

List *
weir_follow_locks_to_start(List *wanted, Oid relid, bool only)
{
	return add_locks(wanted, weir_members_list(relid, only, NULL), LOCK_TO_START);
}

List *
weir_follow_locks_to_stop(List *wanted, const LogInfo *log)
{
	return add_locks(wanted, weir_members_list(log->relid, false, NULL), LOCK_TO_STOP);
}

/* A child may come or go while a lock is awaited, so this looks again until nothing has. */
static List *
lock_members(Oid relid, bool only, LOCKMODE mode)
{
	List *locked = NIL;
	List *members;

	while (!equal(members = weir_members_list(relid, only, NULL), locked))
	{
		weir_locks_take(add_locks(NIL, members, mode));
		locked = members;
	}
	return members;
}

/*
 * The log that a new view of these tables can share, or 0.  One that lacks a
 * trigger has missed changes, and is left to the views that must be rebuilt.
 */
static int64
find_shared_log(List *members, bool only, int ncolumns)
{
	ListCell *cell;

	foreach(cell, append_logs(NIL, linitial_oid(members), false))
	{
		const LogInfo *log = lfirst(cell);
		bool fits = log->reader == WEIR_MANY_READERS && log->relid == linitial_oid(members) &&
					!has_other_scope(log, only) &&
					log->ncolumns + ncolumns <= MaxHeapAttributeNumber;

		for (int i = 0; fits && i < list_length(members); i++)
			fits = has_triggers(list_nth_oid(members, i), log->id);
		if (fits)
			return log->id;
	}
	return 0;
}

/* Has writers look at a log's columns again. */
static void
invalidate_members(List *members)
{
	ListCell *cell;

	foreach(cell, members)
		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(lfirst_oid(cell))))
			CacheInvalidateRelcacheByRelid(lfirst_oid(cell));
	CommandCounterIncrement();
}

LogCursor
weir_follow_start(Oid relid, bool only, int64 view, int ncolumns, const AttrNumber *columns)
{
	List *members = lock_members(relid, only, LOCK_TO_START);
	int64 shared = find_shared_log(members, only, ncolumns);
	int64 log = shared != 0 ? shared : weir_log_create(relid, WEIR_MANY_READERS, 0, NULL);
	ListCell *cell;

	foreach(cell, members)
	{
		Relation table;

		drop_stray_triggers(lfirst_oid(cell));
		table = table_open(lfirst_oid(cell), NoLock);
		if (shared == 0)
			add_triggers(table, log, only ? SCOPE_ONLY : SCOPE_TREE);
		else
			CheckTableNotInUse(table, "CREATE CONTINUOUS VIEW");
		table_close(table, NoLock);
	}
	if (weir_followers_join(log, view, ncolumns, columns))
		invalidate_members(members);
	weir_log_lock(log, LOG_LOCK_PIN, true);
	return (LogCursor){log, weir_log_read(log)->last_entry + 1, WEIR_ROW_UNREAD};
}

void
weir_follow_stop(const LogInfo *log, int64 view)
{
	List *members = lock_members(log->relid, false, LOCK_TO_START);
	int remaining = 0;
	ListCell *cell;

	if (log->reader == WEIR_MANY_READERS)
	{
		if (weir_followers_leave(log->id, view))
			invalidate_members(members);
		weir_followers_list(log, &remaining);
	}
	if (remaining > 0)
		return;
	foreach(cell, lock_members(log->relid, false, LOCK_TO_STOP))
		drop_triggers(lfirst_oid(cell), log->id);
	weir_log_drop(log->id);
}

static List *
inherited_logs(Oid relid)
{
	List *logs = NIL;
	ListCell *cell;

	foreach(cell, weir_members_parents(relid))
		logs = append_logs(logs, lfirst_oid(cell), true);
	return logs;
}

/* Has a table's rows enter (+1) or leave (-1) a log. */
static void
move_rows(Oid relid, const LogInfo *log, int weight)
{
	Relation table;

	weir_locks_give_way();
	table = table_open(relid, ShareRowExclusiveLock);
	if (weight > 0)
		add_triggers(table, log->id, SCOPE_TREE);
	else
		drop_triggers(relid, log->id);
	weir_follow_hold_rows(log->id, table, weight);
	table_close(table, NoLock);
}

void
weir_follow_reattach(Oid relid)
{
	List *wanted = inherited_logs(relid);
	List *present = append_logs(NIL, relid, false);
	bool changed = false;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, wanted)
	{
		LogInfo *log = lfirst(cell);

		if (has_log(present, log->id))
			continue;
		move_rows(relid, log, +1);
		changed = true;
	}
	foreach(cell, present)
	{
		LogInfo *log = lfirst(cell);

		if (log->relid == relid || has_log(wanted, log->id))
			continue;
		move_rows(relid, log, -1);
		changed = true;
	}
	if (changed)
		foreach(cell, find_inheritance_children(relid, ShareRowExclusiveLock))
			weir_follow_reattach(lfirst_oid(cell));
}

void
weir_follow_detach_pending(Oid relid)
{
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	weir_follow_reattach(relid);
	PopActiveSnapshot();
	weir_follow_write_held();
}

/* DROP locks all that it will remove before it removes anything, and nothing else locks a guard. */
static bool
is_dropping(int64 view)
{
	ViewProgress *reader = weir_progress_read(view);
	OwnTrigger *guard = reader ? weir_trigger_by_name(reader->relid, WEIR_GUARD_TRIGGER) : NULL;
	LockAcquireResult result;
	LOCKTAG tag;

	if (guard == NULL)
		return true;
	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, TriggerRelationId, guard->oid, 0);
	result = LockAcquire(&tag, AccessExclusiveLock, false, true);
	if (result != LOCKACQUIRE_NOT_AVAIL)
		LockRelease(&tag, AccessExclusiveLock, false);
	return result == LOCKACQUIRE_ALREADY_HELD || result == LOCKACQUIRE_ALREADY_CLEAR;
}

static bool
are_readers_dropping(const LogInfo *log)
{
	int count;
	const int64 *views = weir_followers_list(log, &count);

	for (int i = 0; i < count; i++)
		if (!is_dropping(views[i]))
			return false;
	return true;
}

void
weir_follow_dropping(Oid relid)
{
	ListCell *cell;

	foreach(cell, append_logs(NIL, relid, false))
	{
		LogInfo *log = lfirst(cell);
		Relation table;

		if (log->relid == relid || are_readers_dropping(log))
			continue;
		table = table_open(relid, AccessExclusiveLock);
		weir_follow_hold_rows(log->id, table, -1);
		table_close(table, NoLock);
	}
}
