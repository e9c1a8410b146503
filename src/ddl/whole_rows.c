/*
 * whole_rows.c
 *		Views that read whole rows, when a column of those is renamed or added.
 *
 * A query refers to columns by number, but to_jsonb(t) and its like put their
 * names into a value.  A row that entered a view as {"a": 1} would, after a
 * rename, be withdrawn as {"b": 1} and not be found.  So such a view is stopped
 * if its inputs can withdraw rows.  Its changes go on being recorded, and it can
 * resume once the column has its old name again.
 *
 * Likewise a row of a followed table that entered as {"a": 1} would, after ADD COLUMN,
 * leave as {"a": 1, "z": null}.  The view's next step finds for itself that its state
 * does not fit any more, but whoever adds the column should be the first to know.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/locks.h"
#include "catalog/version.h"
#include "catalog/view.h"
#include "ddl/replace.h"
#include "ddl/whole_rows.h"
#include "log/log.h"

typedef struct ColumnSearch
{
	List *relids;  /* whose row types have the column */
	List *visited; /* plain views */
	bool in_call;  /* within the arguments of a function that may show names */

	bool shows_row;	   /* such a row is passed to such a function */
	bool shows_record; /* an anonymous record is, which may hold one */
	bool has_row;	   /* such a row occurs anywhere */
} ColumnSearch;

static void search_view(ColumnSearch *search, Oid relid);

static bool
holds_row(Oid type, List *relids)
{
	Oid base = getBaseType(type);
	Oid element = get_element_type(base);
	TupleDesc desc;

	check_stack_depth();
	if (OidIsValid(element))
		return holds_row(element, relids);
	if (get_typtype(base) != TYPTYPE_COMPOSITE)
		return false;
	if (list_member_oid(relids, get_typ_typrelid(base)))
		return true;
	desc = lookup_rowtype_tupdesc_copy(base, -1);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped &&
			holds_row(TupleDescAttr(desc, i)->atttypid, relids))
			return true;
	return false;
}

/* Whether it is a call that makes JSON, or a value of an extension's type such as hstore. */
static bool
may_show_names(Node *node)
{
	Oid type;

	if (!IsA(node, FuncExpr) && !IsA(node, Aggref) && !IsA(node, WindowFunc))
		return false;
	type = getBaseType(exprType(node));
	return type == JSONOID || type == JSONBOID ||
		   (type >= FirstNormalObjectId && get_typtype(type) == TYPTYPE_BASE);
}

static void
note_value(ColumnSearch *search, Oid type)
{
	bool is_row = holds_row(type, search->relids);

	search->has_row |= is_row;
	search->shows_row |= search->in_call && is_row;
	search->shows_record |= search->in_call && (type == RECORDOID || type == RECORDARRAYOID);
}

static bool
search_node(Node *node, void *arg)
{
	ColumnSearch *search = arg;
	bool outer = search->in_call;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->relkind == RELKIND_VIEW)
			search_view(search, ((RangeTblEntry *) node)->relid);
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, search_node, arg, QTW_EXAMINE_RTES_BEFORE);

	if (IsA(node, Var) || IsA(node, FieldSelect) || IsA(node, FuncExpr) || IsA(node, RowExpr))
		note_value(search, exprType(node));
	search->in_call = !IsA(node, FieldSelect) && (outer || may_show_names(node));
	expression_tree_walker(node, search_node, arg);
	search->in_call = outer;
	return false;
}

/* By its rule in the catalog, which needs no lock. */
static void
search_view(ColumnSearch *search, Oid relid)
{
	HeapTuple rule;
	Node *actions;
	bool isnull;

	if (list_member_oid(search->visited, relid))
		return;
	search->visited = lappend_oid(search->visited, relid);
	rule =
		SearchSysCache2(RULERELNAME, ObjectIdGetDatum(relid), CStringGetDatum(ViewSelectRuleName));
	if (!HeapTupleIsValid(rule))
		return;
	actions = stringToNode(TextDatumGetCString(
		SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull)));
	ReleaseSysCache(rule);
	search_node(actions, search);
}

static bool
reads_feed(const ViewProgress *progress)
{
	for (int i = 0; i < progress->ninputs; i++)
	{
		LogInfo *log = weir_log_read(progress->inputs[i].log);

		if (log != NULL && log->reader != 0)
			return true;
	}
	return false;
}

static void
halt_or_warn(Oid relid, const char *old_name)
{
	ViewProgress *progress;
	bool halts;

	weir_version_require_current();
	weir_locks_give_way();
	LockRelationOid(relid, ShareRowExclusiveLock);
	if ((progress = weir_progress_of(relid)) == NULL)
		return;
	halts = reads_feed(progress);
	if (halts && progress->stopped == NULL)
	{
		progress->stopped = psprintf("column \"%s\", whose name it shows, has been renamed; "
									 "rename it back, or run weir.rebuild()",
									 old_name);
		progress->stopped_sqlstate = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
		weir_progress_update(progress);
		CommandCounterIncrement();
	}
	ereport(WARNING, errcode(ERRCODE_WARNING),
			errmsg("continuous view \"%s\" shows the name of column \"%s\"", get_rel_name(relid),
				   old_name),
			halts ? errdetail("It is stopped, since its rows no longer match its inputs.")
				  : errdetail("Its rows so far keep the old name."),
			errhint("weir.rebuild() computes it again."));
}

void
weir_whole_rows_renamed(List *relids, const char *old_name)
{
	ListCell *cell;

	CommandCounterIncrement();
	foreach(cell, weir_view_list())
	{
		ViewDefinition *view = weir_view_definition(lfirst_oid(cell));
		ColumnSearch search = {.relids = relids};

		if (view == NULL)
			continue;
		search_view(&search, view->query_view);
		if (search.shows_row || (search.shows_record && search.has_row))
			halt_or_warn(view->relid, old_name);
	}
}

static bool
follows(Oid view, Oid table)
{
	const ViewProgress *progress = weir_progress_of(view);

	for (int i = 0; progress != NULL && i < progress->ninputs; i++)
	{
		const LogInfo *log = weir_log_read(progress->inputs[i].log);

		if (log != NULL && log->relid == table)
			return true;
	}
	return false;
}

void
weir_whole_rows_widened(Oid table)
{
	ListCell *cell;

	if (weir_version_state() != VERSION_CURRENT)
		return;
	foreach(cell, weir_view_list())
	{
		ViewDefinition *view = weir_view_definition(lfirst_oid(cell));
		ColumnSearch search = {.relids = list_make1_oid(table)};

		if (view == NULL || !follows(view->relid, table))
			continue;
		search_view(&search, view->query_view);

		/* The row may be one that nothing reads.  Only planning tells, and that takes locks. */
		if (search.has_row && weir_replace_begin(view->relid) == NULL)
			ereport(WARNING, errcode(ERRCODE_WARNING),
					errmsg("continuous view \"%s\" reads whole rows of \"%s\"",
						   get_rel_name(view->relid), get_rel_name(table)),
					errdetail("It cannot go on, since its rows so far lack the new column."),
					errhint("weir.rebuild() computes it again."));
	}
}
