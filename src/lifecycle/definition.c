/*
 * definition.c
 *		Stores a continuous view's query and options, and guards its table.
 *
 * Both internal views belong to the extension's owner, so that the table's
 * owner cannot change them, and are security_invoker, so that they lend no
 * rights.  They are internal dependents of the table: dropping anything that
 * they use is refused, or takes the table along.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "commands/view.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/partitioned.h"
#include "catalog/table.h"
#include "catalog/trigger.h"
#include "lifecycle/definition.h"

PG_FUNCTION_INFO_V1(weir_guard);

static void
add_column(Query *query, const char *name, Expr *expr)
{
	query->targetList =
		lappend(query->targetList,
				makeTargetEntry(expr, list_length(query->targetList) + 1, pstrdup(name), false));
}

static void
add_constant(Query *query, const char *name, Oid type, Datum value)
{
	int16 length;
	bool byval;
	Const *constant;

	get_typlenbyval(type, &length, &byval);
	constant = makeConst(type, -1, get_typcollation(type), length, value, false, byval);
	add_column(query, name, (Expr *) constant);
}

/*
 * (SELECT ts FROM readings WHERE false) follows renames, and a restore that renumbers columns.
 * Whoever stores the options anew need not have the right to look the table up by name.
 */
static void
add_time(Query *query, const char *name, const TimeColumn *time)
{
	char *sql =
		psprintf("SELECT %s FROM ONLY %s WHERE false",
				 quote_identifier(get_attname(time->relid, time->attnum, false)),
				 quote_qualified_identifier(get_namespace_name(get_rel_namespace(time->relid)),
											get_rel_name(time->relid)));
	const RawStmt *raw = linitial(raw_parser(sql, RAW_PARSE_DEFAULT));
	SubLink *link = makeNode(SubLink);
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	link->subselect =
		(Node *) parse_sub_analyze(raw->stmt, make_parsestate(NULL), NULL, false, true);
	SetUserIdAndSecContext(user, context);
	link->subLinkType = EXPR_SUBLINK;
	link->location = -1;
	query->hasSubLinks = true;
	add_column(query, name, (Expr *) link);
}

static void
add_text(Query *query, const char *name, const char *value)
{
	if (value != NULL)
		add_constant(query, name, TEXTOID, CStringGetTextDatum(value));
}

static void
add_named(Query *query, const char *prefix, List *list)
{
	ListCell *cell;

	foreach(cell, list)
		add_text(query, psprintf("%s%s", prefix, lfirst_node(DefElem, cell)->defname),
				 strVal(lfirst_node(DefElem, cell)->arg));
}

/* A SELECT of constants.  A regclass follows renames and protects its relation from DROP. */
static Query *
options_as_query(const ContinuousOptions *options)
{
	Query *query = makeNode(Query);
	ListCell *cell;

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);

	add_constant(query, "final", BOOLOID, BoolGetDatum(options->final));
	add_constant(query, "fill", BOOLOID, BoolGetDatum(options->fill));
	add_constant(query, "stop_on_error", BOOLOID, BoolGetDatum(options->stop_on_error));
	add_text(query, "clock", options->live_clock ? "live" : NULL);
	add_text(query, "keep", options->keep);
	add_text(query, "correct_for", options->correct_for);
	add_text(query, "notify", options->notify);
	add_text(query, "together", options->together);
	add_text(query, "partition_by", options->partition_by);
	add_text(query, WEIR_STORAGE_COLUMN, options->storage);
	if (options->parallel > 1)
		add_constant(query, "parallel", INT4OID, Int32GetDatum(options->parallel));
	if (OidIsValid(options->sink))
		add_constant(query, "sink", REGCLASSOID, ObjectIdGetDatum(options->sink));
	foreach(cell, options->follow)
		add_constant(query, psprintf(WEIR_FOLLOW_PREFIX "%d", foreach_current_index(cell) + 1),
					 REGCLASSOID, ObjectIdGetDatum(lfirst_oid(cell)));
	foreach(cell, options->times)
		add_time(query, psprintf(WEIR_TIME_PREFIX "%d", foreach_current_index(cell) + 1),
				 lfirst(cell));
	add_text(query, "lateness", options->lateness);
	add_text(query, "idle", options->idle);
	add_text(query, "max_ahead", options->max_ahead);
	add_named(query, WEIR_SETTING_PREFIX, options->settings);
	add_named(query, WEIR_CHOICE_PREFIX, options->choices);
	return query;
}

static void
create_internal_view(char *name, Query *query)
{
	CreateStmt *stmt = makeNode(CreateStmt);
	ObjectAddress view;
	ListCell *cell;
	Oid user;
	int context;

	stmt->relation = makeRangeVar(WEIR_INTERNAL_SCHEMA, name, -1);
	stmt->options = list_make1(makeDefElem("security_invoker", (Node *) makeString("true"), -1));
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);
		Node *expr = (Node *) entry->expr;

		if (!entry->resjunk)
			stmt->tableElts =
				lappend(stmt->tableElts, makeColumnDef(entry->resname, exprType(expr),
													   exprTypmod(expr), exprCollation(expr)));
	}

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	view = DefineRelation(stmt, RELKIND_VIEW, weir_extension_owner(), NULL, NULL);
	CommandCounterIncrement();
	StoreViewQuery(view.objectId, query, false);
	SetUserIdAndSecContext(user, context);
	CommandCounterIncrement();
}

void
weir_definition_create(Oid relid, Query *query, const ContinuousOptions *options)
{
	long long id = weir_new_id();
	char *query_name = psprintf(WEIR_QUERY_PREFIX "%lld", id);
	char *options_name = psprintf("options_%lld", id);

	create_internal_view(query_name, query);
	create_internal_view(options_name, options_as_query(options));
	weir_trigger_guard(relid, list_make2(query_name, options_name));
	weir_definition_bind(weir_view_definition(relid));
}

static void
bind_internal_view(Oid internal, Oid relid, Oid guard)
{
	ObjectAddress part;
	ObjectAddress whole;

	ObjectAddressSet(part, RelationRelationId, internal);
	ObjectAddressSet(whole, RelationRelationId, relid);
	recordDependencyOn(&part, &whole, DEPENDENCY_INTERNAL);

	/* pg_dump may put off a view's rule until after the data.  The guard must come later still. */
	ObjectAddressSet(part, TriggerRelationId, guard);
	ObjectAddressSet(whole, RewriteRelationId,
					 get_rewrite_oid(internal, ViewSelectRuleName, false));
	recordDependencyOn(&part, &whole, DEPENDENCY_AUTO);
}

void
weir_definition_bind(const ViewDefinition *view)
{
	OwnTrigger *guard = weir_trigger_by_name(view->relid, WEIR_GUARD_TRIGGER);

	bind_internal_view(view->query_view, view->relid, guard->oid);
	bind_internal_view(view->options_view, view->relid, guard->oid);
	CommandCounterIncrement();
}

void
weir_definition_unbind(const ViewDefinition *view)
{
	deleteDependencyRecordsForClass(RelationRelationId, view->query_view, RelationRelationId,
									DEPENDENCY_INTERNAL);
	deleteDependencyRecordsForClass(RelationRelationId, view->options_view, RelationRelationId,
									DEPENDENCY_INTERNAL);
	CommandCounterIncrement();
}

static void
drop_internal_view(Oid internal)
{
	ObjectAddress address;

	/* One that was made by an extension's script is a member of that extension. */
	deleteDependencyRecordsFor(RelationRelationId, internal, false);
	CommandCounterIncrement();
	ObjectAddressSet(address, RelationRelationId, internal);
	performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

void
weir_definition_drop(const ViewDefinition *view)
{
	weir_trigger_drop(weir_trigger_by_name(view->relid, WEIR_GUARD_TRIGGER));
	drop_internal_view(view->query_view);
	drop_internal_view(view->options_view);
}

void
weir_definition_set_options(ViewDefinition *view)
{
	OwnTrigger *guard = weir_trigger_by_name(view->relid, WEIR_GUARD_TRIGGER);
	char *name = get_rel_name(view->options_view);
	Oid schema = get_rel_namespace(view->options_view);

	deleteDependencyRecordsForSpecific(
		TriggerRelationId, guard->oid, DEPENDENCY_AUTO, RewriteRelationId,
		get_rewrite_oid(view->options_view, ViewSelectRuleName, false));
	drop_internal_view(view->options_view);
	CommandCounterIncrement();
	create_internal_view(name, options_as_query(&view->options));
	view->options_view = get_relname_relid(name, schema);
	bind_internal_view(view->options_view, view->relid, guard->oid);
	CacheInvalidateRelcacheByRelid(view->relid);
	CommandCounterIncrement();
}

/* The guard.  Weir's own writes do not fire it. */
Datum
weir_guard(PG_FUNCTION_ARGS)
{
	Oid table;
	Oid view;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"guard\" was not called as a trigger"));
	table = RelationGetRelid(((TriggerData *) fcinfo->context)->tg_relation);
	view = weir_partition_view(table);

	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot change continuous view \"%s\"",
				   get_rel_name(OidIsValid(view) ? view : table)),
			errdetail("Its rows are the result of its query."));
	return PointerGetDatum(NULL);
}
