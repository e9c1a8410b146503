/*
 * deparse.c
 *		Prints the statement that makes a stream or a continuous view.
 *
 * The text must mean the same in any session.  So names are qualified and
 * constants are in formats that every session reads, as in a dump, and a view's
 * statement spells out the settings that its query runs under.
 *
 * A view's options are read off the columns of its internal view of options,
 * so a new option needs nothing here as long as its column has its name.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_sequence.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/stream.h"
#include "catalog/view.h"
#include "ddl/options.h"
#include "runtime/access.h"

PG_FUNCTION_INFO_V1(weir_definition);
PG_FUNCTION_INFO_V1(weir_view_options);

static char *
relation_name(Oid relid)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid)));
}

static char *
join(List *strings, const char *separator)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, strings)
		appendStringInfo(&sql, "%s%s", foreach_current_index(cell) > 0 ? separator : "",
						 (char *) lfirst(cell));
	return sql.data;
}

/* Adds the option that a column of the internal view stands for, unless it has its default. */
static List *
add_option(List *options, char *name, const Const *value)
{
	const char *space = strchr(name, ' ');
	DefElem *last = options != NIL ? llast(options) : NULL;
	Oid output;
	bool is_varlena;
	char *text;

	if (value->consttype == BOOLOID && !DatumGetBool(value->constvalue))
		return options;
	if (strcmp(name, "final") == 0)
		return lappend(options, makeDefElem("emit", (Node *) makeString("final"), -1));
	if (strcmp(name, "stop_on_error") == 0)
		return lappend(options, makeDefElem("on_error", (Node *) makeString("stop"), -1));
	if (value->consttype == BOOLOID)
		return lappend(options, makeDefElem(name, (Node *) makeBoolean(true), -1));
	if (value->consttype == INT4OID)
		return lappend(
			options, makeDefElem(name, (Node *) makeInteger(DatumGetInt32(value->constvalue)), -1));

	getTypeOutputInfo(value->consttype, &output, &is_varlena);
	text = OidOutputFunctionCall(output, value->constvalue);
	if (space == NULL)
		return lappend(options, makeDefElem(name, (Node *) makeString(text), -1));

	/* "follow 1" and "follow 2" make up one list.  Other names with a space are no options. */
	if (!isdigit((unsigned char) space[1]))
		return options;
	name = pnstrdup(name, space - name);
	if (last == NULL || strcmp(last->defname, name) != 0)
		return lappend(options, makeDefElem(name, (Node *) makeString(text), -1));
	last->arg = (Node *) makeString(psprintf("%s, %s", strVal(last->arg), text));
	return options;
}

/* A column of the internal view as a constant.  That for a column of a table is its name. */
static const Const *
option_value(const Expr *expr)
{
	const TimeColumn *time = weir_view_read_time(expr);
	char *name;

	if (time == NULL)
		return (const Const *) expr;
	name = psprintf("%s.%s", relation_name(time->relid),
					quote_identifier(get_attname(time->relid, time->attnum, false)));
	return makeConst(TEXTOID, -1, InvalidOid, -1, CStringGetTextDatum(name), false, false);
}

/* DefElems, as CREATE takes them. */
static List *
list_options(const ViewDefinition *view)
{
	Relation relation = relation_open(view->options_view, AccessShareLock);
	Query *query = copyObject(get_view_query(relation));
	List *options = NIL;
	ListCell *cell;

	relation_close(relation, AccessShareLock);
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);

		options = add_option(options, entry->resname, option_value(entry->expr));
	}
	return options;
}

static List *
storage_parameters(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	List *parameters = NIL;
	Datum array;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return NIL;
	array = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_reloptions, &isnull);
	if (!isnull)
		parameters = untransformRelOptions(array);
	ReleaseSysCache(tuple);
	return parameters;
}

/* Adds each option as text for a WITH clause. */
static List *
add_parameters(List *items, const char *prefix, List *options)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		const char *name =
			downcase_identifier(option->defname, (int) strlen(option->defname), false, false);
		const char *value = defGetString(option);

		if (IsA(option->arg, String))
			value = quote_literal_cstr(value);

		/* Any keyword can stand here, but not the dot of a setting such as weir.vectorize. */
		items = lappend(items, psprintf("%s%s = %s", prefix,
										strchr(name, '.') ? quote_identifier(name) : name, value));
	}
	return items;
}

static void
print_view(StringInfo sql, Relation table)
{
	Oid relid = RelationGetRelid(table);
	ViewDefinition *view = weir_view_definition(relid);
	List *items = add_parameters(list_make1("continuous, replace"), "", list_options(view));

	items = add_parameters(items, "", storage_parameters(relid));
	items = add_parameters(items, "toast.", storage_parameters(table->rd_rel->reltoastrelid));
	if (view->options.storage != NULL)
		items = lappend(items, view->options.storage);
	items = add_parameters(items, WEIR_SETTING_NAMESPACE ".", view->options.settings);
	appendStringInfo(sql, "CREATE TABLE %s WITH (\n    %s\n) AS\n%s", relation_name(relid),
					 join(items, ",\n    "),
					 TextDatumGetCString(
						 DirectFunctionCall1(pg_get_viewdef, ObjectIdGetDatum(view->query_view))));
}

static void
print_foreign_options(StringInfo sql, List *options)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		items = lappend(
			items, psprintf("%s %s", option->defname, quote_literal_cstr(defGetString(option))));
	}
	if (items != NIL)
		appendStringInfo(sql, " OPTIONS (%s)", join(items, ", "));
}

/* The sequence that goes when the column does, or InvalidOid. */
static Oid
owned_sequence(Oid relid, AttrNumber attnum)
{
	ListCell *cell;

	foreach(cell, getOwnedSequences(relid))
	{
		Oid owner;
		int32 column;

		if ((sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_AUTO, &owner, &column) ||
			 sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_INTERNAL, &owner, &column)) &&
			column == attnum)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* A default that names such a sequence would not outlive the stream, so it is spelled "serial". */
static const char *
serial_type(Form_pg_attribute column, Node *value, Oid sequence)
{
	FuncExpr *call = (FuncExpr *) strip_implicit_coercions(value);

	if (call == NULL || !IsA(call, FuncExpr) || call->funcid != F_NEXTVAL ||
		!IsA(linitial(call->args), Const) ||
		DatumGetObjectId(linitial_node(Const, call->args)->constvalue) != sequence)
		return NULL;
	return column->atttypid == INT2OID	 ? "smallserial"
		   : column->atttypid == INT4OID ? "serial"
		   : column->atttypid == INT8OID ? "bigserial"
										 : NULL;
}

static void
print_identity(StringInfo sql, Form_pg_attribute column, Oid sequence)
{
	HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence));
	Form_pg_sequence form;

	appendStringInfo(sql, " GENERATED %s AS IDENTITY",
					 column->attidentity == ATTRIBUTE_IDENTITY_ALWAYS ? "ALWAYS" : "BY DEFAULT");
	if (!HeapTupleIsValid(tuple))
		return;
	form = (Form_pg_sequence) GETSTRUCT(tuple);
	appendStringInfo(sql, " (START %lld INCREMENT %lld MINVALUE %lld MAXVALUE %lld CACHE %lld%s)",
					 (long long) form->seqstart, (long long) form->seqincrement,
					 (long long) form->seqmin, (long long) form->seqmax, (long long) form->seqcache,
					 form->seqcycle ? " CYCLE" : "");
	ReleaseSysCache(tuple);
}

static char *
column_text(Relation stream, Form_pg_attribute column)
{
	Oid relid = RelationGetRelid(stream);
	Oid sequence = owned_sequence(relid, column->attnum);
	Node *value = column->atthasdef ? build_column_default(stream, column->attnum) : NULL;
	const char *serial = serial_type(column, value, sequence);
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s %s", quote_identifier(NameStr(column->attname)),
					 serial ? serial
							: format_type_with_typemod(column->atttypid, column->atttypmod));
	print_foreign_options(&sql, GetForeignColumnOptions(relid, column->attnum));
	if (column->attcollation != get_typcollation(column->atttypid))
		appendStringInfo(&sql, " COLLATE %s", generate_collation_name(column->attcollation));

	if (column->attidentity)
		print_identity(&sql, column, sequence);
	else if (value != NULL && serial == NULL)
	{
		char *expression = deparse_expression(
			value, deparse_context_for(RelationGetRelationName(stream), relid), false, false);

		if (column->attgenerated)
			appendStringInfo(&sql, " GENERATED ALWAYS AS (%s)%s", expression,
							 column->attgenerated == ATTRIBUTE_GENERATED_STORED ? " STORED" : "");
		else
			appendStringInfo(&sql, " DEFAULT %s", expression);
	}
	if (column->attnotnull)
		appendStringInfoString(&sql, " NOT NULL");
	return sql.data;
}

/* In the order of their names. */
static List *
add_checks(List *items, Relation stream)
{
	const TupleConstr *constraints = RelationGetDescr(stream)->constr;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		const char *name = constraints->check[i].ccname;
		Oid oid = get_relation_constraint_oid(RelationGetRelid(stream), name, false);

		items = lappend(items, psprintf("CONSTRAINT %s %s", quote_identifier(name),
										TextDatumGetCString(DirectFunctionCall1(
											pg_get_constraintdef, ObjectIdGetDatum(oid)))));
	}
	return items;
}

static List *
parent_names(Oid relid)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *names = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		names = lappend(names, relation_name(((Form_pg_inherits) GETSTRUCT(tuple))->inhparent));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return names;
}

static char *
partition_bound(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	bool isnull;
	Datum bound = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull);

	Assert(!isnull);
	return TextDatumGetCString(DirectFunctionCall2(pg_get_expr, bound, ObjectIdGetDatum(relid)));
}

static void
print_stream(StringInfo sql, Relation stream)
{
	Oid relid = RelationGetRelid(stream);
	TupleDesc desc = RelationGetDescr(stream);
	ForeignTable *foreign = GetForeignTable(relid);
	List *parents = parent_names(relid);
	List *items = NIL;

	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			items = lappend(items, column_text(stream, TupleDescAttr(desc, i)));
	appendStringInfo(sql, "CREATE FOREIGN TABLE %s (\n    %s\n)", relation_name(relid),
					 join(add_checks(items, stream), ",\n    "));
	if (parents != NIL && !stream->rd_rel->relispartition)
		appendStringInfo(sql, " INHERITS (%s)", join(parents, ", "));
	appendStringInfo(sql, " SERVER %s",
					 quote_identifier(GetForeignServer(foreign->serverid)->servername));
	print_foreign_options(sql, foreign->options);
	appendStringInfoChar(sql, ';');

	/* PARTITION OF has no place for the options of columns. */
	if (stream->rd_rel->relispartition)
		appendStringInfo(sql, "\nALTER TABLE %s ATTACH PARTITION %s %s;",
						 (char *) linitial(parents), relation_name(relid), partition_bound(relid));
}

static void
check_relation(Oid relid)
{
	const char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	if (!weir_is_stream(relid) && !weir_is_view(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is neither a stream nor a continuous view", name));
	if (!weir_may_see(relid))
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relid)), name);
}

/* weir.definition(relation).  Its SQL declaration sets the search path and the formats. */
Datum
weir_definition(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Relation relation;
	StringInfoData sql;

	/* Only who may see it may wait for the lock, and it may change meanwhile. */
	check_relation(relid);
	LockRelationOid(relid, AccessShareLock);
	check_relation(relid);

	relation = relation_open(relid, NoLock);
	initStringInfo(&sql);
	if (weir_is_stream(relid))
		print_stream(&sql, relation);
	else
		print_view(&sql, relation);
	relation_close(relation, NoLock);
	UnlockRelationOid(relid, AccessShareLock);
	PG_RETURN_TEXT_P(cstring_to_text(sql.data));
}

/* weir.views.options.  NULL while the view is being changed, so that it can be watched. */
Datum
weir_view_options(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	ViewDefinition *view;
	StringInfoData json;
	ListCell *cell;

	if (!weir_may_see(relid) || !ConditionalLockRelationOid(relid, AccessShareLock) ||
		(view = weir_view_definition(relid)) == NULL)
		PG_RETURN_NULL();

	initStringInfo(&json);
	foreach(cell, list_options(view))
	{
		DefElem *option = lfirst_node(DefElem, cell);

		appendStringInfo(&json, "%s\"%s\": ", json.len > 0 ? ", " : "", option->defname);
		if (IsA(option->arg, String))
			escape_json(&json, strVal(option->arg));
		else
			appendStringInfoString(&json, defGetString(option));
	}
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("{%s}", json.data)));
}
