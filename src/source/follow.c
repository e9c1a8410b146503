/*
 * follow.c
 *		Keeps a feed's triggers on a table and all its descendants.
 *
 * Every member of the tree has a TRUNCATE trigger for the feed, and every member
 * that stores rows has a row trigger too.  A table's rows are in a feed exactly
 * while it has the feed's triggers, so whoever adds or removes them adds or
 * retracts the rows, under a lock that keeps writers out and with a snapshot
 * taken after that lock.  A partition whose detaching is pending is no member.
 *
 * The triggers' arguments are the feed's id and whether descendants count.
 * They are dumped with their table, and restored after its rows.
 */
#include "postgres.h"

#include "access/genam.h"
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
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/locks.h"
#include "catalog/table.h"
#include "catalog/trigger.h"
#include "catalog/view.h"
#include "source/follow.h"
#include "source/follow_rows.h"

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
feed_of(const OwnTrigger *trigger)
{
	return list_length(trigger->args) == 2 ? strtoi64(linitial(trigger->args), NULL, 10) : 0;
}

static bool
has_feed(List *feeds, int64 id)
{
	ListCell *cell;

	foreach(cell, feeds)
		if (((LogInfo *) lfirst(cell))->id == id)
			return true;
	return false;
}

/* Adds to the list the feeds that a table has triggers for, or those that its children need. */
static List *
append_feeds(List *feeds, Oid relid, bool for_children)
{
	ListCell *cell;

	foreach(cell, weir_trigger_list(relid, TRIGGER_FOLLOWS))
	{
		OwnTrigger *trigger = lfirst(cell);
		int64 id = feed_of(trigger);
		LogInfo *feed = has_feed(feeds, id) ? NULL : weir_log_read(id);

		if (feed != NULL && (!for_children || strcmp(lsecond(trigger->args), SCOPE_TREE) == 0))
			feeds = lappend(feeds, feed);
	}
	return feeds;
}

/* A table's parents, or its children, by links that no detaching has begun to undo. */
static List *
list_kin(Oid relid, bool parents)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *kin = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, parents ? Anum_pg_inherits_inhrelid : Anum_pg_inherits_inhparent,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, parents ? InheritsRelidSeqnoIndexId : InheritsParentIndexId,
							  true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_inherits link = (Form_pg_inherits) GETSTRUCT(tuple);

		if (!link->inhdetachpending)
			kin = lappend_oid(kin, parents ? link->inhparent : link->inhrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return kin;
}

/* The table and, unless only, its descendants.  Takes no lock, and any of them may be gone. */
static List *
list_members(Oid relid, bool only)
{
	List *members = list_make1_oid(relid);

	for (int i = 0; !only && i < list_length(members); i++)
		members = list_concat_unique_oid(members, list_kin(list_nth_oid(members, i), false));
	return members;
}

static List *
triggers_for(Oid relid, int64 feed)
{
	List *triggers = weir_trigger_list(relid, TRIGGER_FOLLOWS);
	ListCell *cell;

	foreach(cell, triggers)
		if (feed_of(lfirst(cell)) != feed)
			triggers = foreach_delete_current(triggers, cell);
	return triggers;
}

static void
require_triggers(Oid relid, const LogInfo *feed)
{
	int needed = get_rel_relkind(relid) == RELKIND_RELATION ? 2 : 1;

	/* It may have left the tree since the caller looked. */
	if (list_length(triggers_for(relid, feed->id)) < needed &&
		list_member_oid(list_members(feed->relid, false), relid))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("followed table \"%s\" lacks Weir's triggers; run weir.rebuild()",
					   get_rel_name(relid)),
				errhint("If a dump is being restored, wait until that has finished."));
}

bool
weir_follow_scope_differs(const LogInfo *feed, bool only)
{
	List *triggers = triggers_for(feed->relid, feed->id);
	const OwnTrigger *first = triggers != NIL ? linitial(triggers) : NULL;
	ListCell *cell;

	if (first != NULL && strcmp(lsecond(first->args), only ? SCOPE_ONLY : SCOPE_TREE) != 0)
		return true;
	foreach(cell, list_members(feed->relid, only))
		require_triggers(lfirst_oid(cell), feed);
	return false;
}

bool
weir_follow_takes_column(Oid relid, const char *name)
{
	ListCell *cell;

	foreach(cell, append_feeds(NIL, relid, false))
	{
		LogInfo *feed = lfirst(cell);

		for (int i = 0; i < feed->ncolumns; i++)
			if (feed->columns[i] != NULL && strcmp(feed->columns[i], name) == 0)
				return true;
	}
	return false;
}

static void
add_triggers(Relation table, int64 feed, char *scope)
{
	Oid relid = RelationGetRelid(table);
	char *id = psprintf(INT64_FORMAT, feed);
	List *args = list_make2(id, scope);

	check_member(table);
	CheckTableNotInUse(table, "CREATE CONTINUOUS VIEW");
	weir_trigger_create(relid, TRIGGER_FOLLOWS, psprintf("weir_truncate_%s", id),
						TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE, args);
	if (table->rd_rel->relkind == RELKIND_RELATION)
		weir_trigger_create(relid, TRIGGER_FOLLOWS, psprintf("weir_follow_%s", id),
							TRIGGER_TYPE_AFTER | TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT |
								TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE,
							args);
}

static void
drop_triggers(Oid relid, int64 feed)
{
	ListCell *cell;

	foreach(cell, triggers_for(relid, feed))
		weir_trigger_remove(lfirst(cell));
}

bool
weir_follow_has_feed(const OwnTrigger *trigger)
{
	return weir_log_read(feed_of(trigger)) != NULL;
}

/*
 * A dump without data has triggers for feeds that it does not have.  It creates
 * each and then enables it, which would fail if it had been dropped in between.
 * So a stray goes once it is enabled and the table has a real feed, whichever
 * comes last.  Until then the feed may yet come, with a parallel restore's data.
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
	if (append_feeds(NIL, relid, false) != NIL)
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
	return add_locks(wanted, list_members(relid, only), LOCK_TO_START);
}

List *
weir_follow_locks_to_stop(List *wanted, const LogInfo *feed)
{
	return add_locks(wanted, list_members(feed->relid, false), LOCK_TO_STOP);
}

/* A child may come or go while a lock is awaited, so this looks again until nothing has. */
static List *
lock_members(Oid relid, bool only, LOCKMODE mode)
{
	List *locked = NIL;
	List *members;

	while (!equal(members = list_members(relid, only), locked))
	{
		weir_locks_take(add_locks(NIL, members, mode));
		locked = members;
	}
	return members;
}

void
weir_follow_start(const LogInfo *feed, bool only)
{
	ListCell *cell;

	foreach(cell, lock_members(feed->relid, only, LOCK_TO_START))
	{
		Relation table;

		drop_stray_triggers(lfirst_oid(cell));
		table = table_open(lfirst_oid(cell), NoLock);
		add_triggers(table, feed->id, only ? SCOPE_ONLY : SCOPE_TREE);
		table_close(table, NoLock);
	}
}

void
weir_follow_stop(const LogInfo *feed)
{
	ListCell *cell;

	foreach(cell, lock_members(feed->relid, false, LOCK_TO_STOP))
		drop_triggers(lfirst_oid(cell), feed->id);
}

static List *
inherited_feeds(Oid relid)
{
	List *feeds = NIL;
	ListCell *cell;

	foreach(cell, list_kin(relid, true))
		feeds = append_feeds(feeds, lfirst_oid(cell), true);
	return feeds;
}

/* Has a table's rows enter (+1) or leave (-1) a feed. */
static void
move_rows(Oid relid, const LogInfo *feed, int weight)
{
	Relation table;

	weir_locks_give_way();
	table = table_open(relid, ShareRowExclusiveLock);
	if (weight > 0)
		add_triggers(table, feed->id, SCOPE_TREE);
	else
		drop_triggers(relid, feed->id);
	weir_follow_hold_rows(feed, table, weight);
	table_close(table, NoLock);
}

void
weir_follow_reattach(Oid relid)
{
	List *wanted = inherited_feeds(relid);
	List *present = append_feeds(NIL, relid, false);
	bool changed = false;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, wanted)
	{
		LogInfo *feed = lfirst(cell);

		if (has_feed(present, feed->id))
			continue;
		move_rows(relid, feed, +1);
		changed = true;
	}
	foreach(cell, present)
	{
		LogInfo *feed = lfirst(cell);

		if (feed->relid == relid || has_feed(wanted, feed->id))
			continue;
		move_rows(relid, feed, -1);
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
is_reader_dropping(const LogInfo *feed)
{
	ViewProgress *reader = weir_progress_read(feed->reader);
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

void
weir_follow_dropping(Oid relid)
{
	ListCell *cell;

	foreach(cell, append_feeds(NIL, relid, false))
	{
		LogInfo *feed = lfirst(cell);
		Relation table;

		if (feed->relid == relid || is_reader_dropping(feed))
			continue;
		table = table_open(relid, AccessExclusiveLock);
		weir_follow_hold_rows(feed, table, -1);
		table_close(table, NoLock);
	}
}
