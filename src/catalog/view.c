/*
 * view.c
 *		Reads a continuous view's definition, and takes on its identity.
 *
 * Nothing is cached here.  A definition changes only under an exclusive lock on
 * the result table, and invalidates that table's relcache entry when it does.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "catalog/table.h"
#include "catalog/trigger.h"
#include "catalog/view.h"
#include "shared/restore_end.h"

#define RESTORE_LOCK_KIND 0x5745

/* The guard of a result table and that table's owner, or NULL. */
static OwnTrigger *
find_guard(Oid relid, Oid *owner)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;
	OwnTrigger *guard = NULL;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	form = (Form_pg_class) GETSTRUCT(tuple);
	*owner = form->relowner;
	if ((form->relkind == RELKIND_RELATION || form->relkind == RELKIND_PARTITIONED_TABLE) &&
		form->relhastriggers)
		guard = weir_trigger_by_name(relid, WEIR_GUARD_TRIGGER);
	ReleaseSysCache(tuple);
	return guard && guard->role == TRIGGER_GUARDS && list_length(guard->args) == 2 ? guard : NULL;
}

bool
weir_is_view(Oid relid)
{
	Oid owner;

	return find_guard(relid, &owner) != NULL;
}

List *
weir_view_list(void)
{
	List *views = NIL;
	ListCell *cell;

	/* The guard of a partition has no arguments. */
	foreach(cell, weir_trigger_list(InvalidOid, TRIGGER_GUARDS))
		if (((OwnTrigger *) lfirst(cell))->args != NIL)
			views = lappend_oid(views, ((OwnTrigger *) lfirst(cell))->relid);
	return views;
}

static List *
add_named(List *list, const char *name, Datum value)
{
	return lappend(list,
				   makeDefElem(pstrdup(name), (Node *) makeString(TextDatumGetCString(value)), -1));
}

static void
read_option(ContinuousOptions *options, const char *name, Datum value)
{
	if (strcmp(name, "final") == 0)
		options->final = DatumGetBool(value);
	else if (strcmp(name, "fill") == 0)
		options->fill = DatumGetBool(value);
	else if (strcmp(name, "stop_on_error") == 0)
		options->stop_on_error = DatumGetBool(value);
	else if (strcmp(name, "clock") == 0)
		options->live_clock = true;
	else if (strcmp(name, "keep") == 0)
		options->keep = TextDatumGetCString(value);
	else if (strcmp(name, "correct_for") == 0)
		options->correct_for = TextDatumGetCString(value);
	else if (strcmp(name, "lateness") == 0)
		options->lateness = TextDatumGetCString(value);
	else if (strcmp(name, "idle") == 0)
		options->idle = TextDatumGetCString(value);
	else if (strcmp(name, "max_ahead") == 0)
		options->max_ahead = TextDatumGetCString(value);
	else if (strcmp(name, "notify") == 0)
		options->notify = TextDatumGetCString(value);
	else if (strcmp(name, "together") == 0)
		options->together = TextDatumGetCString(value);
	else if (strcmp(name, "partition_by") == 0)
		options->partition_by = TextDatumGetCString(value);
	else if (strcmp(name, WEIR_STORAGE_COLUMN) == 0)
		options->storage = TextDatumGetCString(value);
	else if (strcmp(name, "parallel") == 0)
		options->parallel = DatumGetInt32(value);
	else if (strcmp(name, "sink") == 0)
		options->sink = DatumGetObjectId(value);
	else if (strncmp(name, WEIR_FOLLOW_PREFIX, strlen(WEIR_FOLLOW_PREFIX)) == 0)
		options->follow = lappend_oid(options->follow, DatumGetObjectId(value));
	else if (strncmp(name, WEIR_SETTING_PREFIX, strlen(WEIR_SETTING_PREFIX)) == 0)
		options->settings = add_named(options->settings, name + strlen(WEIR_SETTING_PREFIX), value);
	else if (strncmp(name, WEIR_CHOICE_PREFIX, strlen(WEIR_CHOICE_PREFIX)) == 0)
		options->choices = add_named(options->choices, name + strlen(WEIR_CHOICE_PREFIX), value);
	else
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("continuous view has unknown option \"%s\"", name),
				errhint("It may have been made by a later version of Weir."));
}

/* Reads the rule from the catalog, which needs no lock.  NULL if it is not there. */
static Query *
read_rule(Oid view)
{
	HeapTuple rule =
		SearchSysCache2(RULERELNAME, ObjectIdGetDatum(view), CStringGetDatum(ViewSelectRuleName));
	bool isnull;
	List *actions;

	if (!HeapTupleIsValid(rule))
		return NULL;
	actions = stringToNode(TextDatumGetCString(
		SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull)));
	ReleaseSysCache(rule);
	return linitial_node(Query, actions);
}

TimeColumn *
weir_view_read_time(const Expr *expr)
{
	const Query *select;
	const Var *column;
	TimeColumn *time;

	if (!IsA(expr, SubLink))
		return NULL;
	select = castNode(Query, ((const SubLink *) expr)->subselect);
	column = (const Var *) linitial_node(TargetEntry, select->targetList)->expr;
	if (!IsA(column, Var))
		return NULL;
	time = palloc(sizeof(TimeColumn));
	*time = (TimeColumn){rt_fetch(column->varno, select->rtable)->relid, column->varattno};
	return time;
}

AttrNumber
weir_view_time_column(const ContinuousOptions *options, Oid relid)
{
	ListCell *cell;

	foreach(cell, options->times)
		if (((TimeColumn *) lfirst(cell))->relid == relid)
			return ((TimeColumn *) lfirst(cell))->attnum;
	return InvalidAttrNumber;
}

static bool
read_options(Oid view, ContinuousOptions *options)
{
	Query *query = read_rule(view);
	ListCell *cell;

	if (query == NULL)
		return false;
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);
		Const *constant = (Const *) entry->expr;
		TimeColumn *time = weir_view_read_time(entry->expr);

		if (time != NULL)
		{
			options->times = lappend(options->times, time);
			continue;
		}
		if (!IsA(constant, Const) || constant->constisnull)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("column \"%s\" of \"%s\" is not a constant", entry->resname,
						   get_rel_name(view)));
		read_option(options, entry->resname, constant->constvalue);
	}
	return true;
}

ViewDefinition *
weir_view_definition(Oid relid)
{
	for (;;)
	{
		ViewDefinition *view = palloc0(sizeof(ViewDefinition));
		OwnTrigger *guard = find_guard(relid, &view->owner);
		Oid schema;

		if (guard == NULL)
			return NULL;
		schema = get_namespace_oid(WEIR_INTERNAL_SCHEMA, true);
		view->relid = relid;
		view->query_view = get_relname_relid(linitial(guard->args), schema);
		view->options_view = get_relname_relid(lsecond(guard->args), schema);
		if (get_rel_relkind(view->query_view) == RELKIND_VIEW &&
			read_options(view->options_view, &view->options))
			return view;

		/* A caller without a lock may have met a DROP or a replacement halfway. */
		AcceptInvalidationMessages();
		InvalidateCatalogSnapshot();
		if (weir_trigger_by_oid(guard->oid) != NULL)
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the definition of continuous view \"%s\" is missing", get_rel_name(relid)),
				errhint("A dump must include schema \"%s\".", WEIR_INTERNAL_SCHEMA));
	}
}

char *
weir_view_together(Oid relid)
{
	Oid owner;
	OwnTrigger *guard = find_guard(relid, &owner);
	Oid schema = get_namespace_oid(WEIR_INTERNAL_SCHEMA, true);
	Oid view = guard ? get_relname_relid(lsecond(guard->args), schema) : InvalidOid;
	AttrNumber column = get_attnum(view, "together");
	Query *query = column > 0 ? read_rule(view) : NULL;
	const Const *value;

	if (query == NULL || column > list_length(query->targetList))
		return NULL;
	value = (Const *) list_nth_node(TargetEntry, query->targetList, column - 1)->expr;
	return IsA(value, Const) && !value->constisnull ? TextDatumGetCString(value->constvalue) : NULL;
}

int
weir_view_count_definitions(void)
{
	Oid schema = get_namespace_oid(WEIR_INTERNAL_SCHEMA, false);
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	int count = 0;

	/* The prefix is followed by digits, and a colon sorts right after them. */
	ScanKeyInit(&keys[0], Anum_pg_class_relname, BTGreaterStrategyNumber, F_NAMEGT,
				CStringGetDatum(WEIR_QUERY_PREFIX));
	ScanKeyInit(&keys[1], Anum_pg_class_relname, BTLessStrategyNumber, F_NAMELT,
				CStringGetDatum(WEIR_QUERY_PREFIX ":"));
	scan = systable_beginscan(catalog, ClassNameNspIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
		count += ((Form_pg_class) GETSTRUCT(tuple))->relnamespace == schema;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return count;
}

/* The query's rows go into the table unconverted, so this must never be taken on trust. */
static void
check_columns(Oid relid, TupleDesc query)
{
	for (int i = 0; i <= query->natts; i++)
	{
		Oid expected = i < query->natts ? TupleDescAttr(query, i)->atttypid : InvalidOid;

		if (get_atttype(relid, i + 1) != expected)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("the columns of continuous view \"%s\" are not those of its query",
						   get_rel_name(relid)));
	}
}

Query *
weir_view_query(const ViewDefinition *view)
{
	Relation relation = relation_open(view->query_view, AccessShareLock);
	Query *query = copyObject(get_view_query(relation));

	check_columns(view->relid, RelationGetDescr(relation));
	relation_close(relation, NoLock);
	AcquireRewriteLocks(query, true, false);
	return query;
}

/*
 * A text search configuration that has been dropped or renamed must fail only the
 * queries that use it.  The setting takes such a name only from this source.
 */
static GucSource
source_for(const char *name, const char *value)
{
	if (strcmp(name, "default_text_search_config") == 0 &&
		!OidIsValid(get_ts_config_oid(textToQualifiedNameList(cstring_to_text(value)), true)))
		return PGC_S_TEST;
	return PGC_S_SESSION;
}

static void
apply_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, source_for(name, value), GUC_ACTION_SAVE, true, 0,
					  false);
}

/* The session may be another role's, whose temporary tables must not hide the owner's. */
static void
search_temp_last(void)
{
	Oid temp;
	Oid temp_toast;

	GetTempNamespaceState(&temp, &temp_toast);
	if (OidIsValid(temp))
		apply_setting("search_path", namespace_search_path[0] == '\0'
										 ? "pg_temp"
										 : psprintf("%s, pg_temp", namespace_search_path));
}

List *
weir_view_other_settings(const ViewDefinition *view)
{
	List *settings = NIL;
	ListCell *cell;

	foreach(cell, view->options.settings)
	{
		DefElem *setting = lfirst_node(DefElem, cell);
		const char *current = GetConfigOption(setting->defname, true, false);

		if (current == NULL || strcmp(current, strVal(setting->arg)) != 0)
			settings = lappend(settings, setting);
	}
	return settings;
}

void
weir_view_enter_with(const ViewDefinition *view, List *settings, ViewIdentity *saved)
{
	ListCell *cell;

	GetUserIdAndSecContext(&saved->user, &saved->security_context);
	SetUserIdAndSecContext(view->owner, saved->security_context | SECURITY_LOCAL_USERID_CHANGE |
											SECURITY_RESTRICTED_OPERATION);
	saved->guc_level = NewGUCNestLevel();
	foreach(cell, settings)
	{
		DefElem *setting = lfirst_node(DefElem, cell);

		apply_setting(setting->defname, strVal(setting->arg));
	}
	search_temp_last();
}

void
weir_view_enter(const ViewDefinition *view, ViewIdentity *saved)
{
	weir_view_enter_with(view, weir_view_other_settings(view), saved);
}

void
weir_view_leave(const ViewIdentity *saved)
{
	AtEOXact_GUC(false, saved->guc_level);
	SetUserIdAndSecContext(saved->user, saved->security_context);
}

/* Advisory, so that it lasts as long as a session, but of a kind that SQL cannot ask for. */
static LOCKTAG
restore_lock(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, ExtensionRelationId, 0, RESTORE_LOCK_KIND);
	return tag;
}

void
weir_view_announce_restore(void)
{
	LOCKTAG tag = restore_lock();

	LockAcquire(&tag, ShareLock, true, false);
}

bool
weir_view_is_restoring(void)
{
	LOCKTAG tag = restore_lock();

	if (LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, false);
	return weir_shared_restore_is_on();
}
