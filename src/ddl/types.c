/*
 * types.c
 *		Finds a stream or a continuous view that may have stored values of a type.
 *
 * The search follows pg_depend from the type to whatever can carry its values:
 * other types, columns, functions and plain views.  It locks none of them, and
 * errs on the side of finding a user, since a view need not store all it reads.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/stream.h"
#include "catalog/table.h"
#include "catalog/view.h"
#include "ddl/types.h"
#include "log/registry.h"
#include "log/stored.h"

#define ANY_COLUMN (-1)

typedef struct TypeSearch
{
	ObjectAddresses *seen;
	Oid user;		  /* a stream or a result table, once found */
	bool events_only; /* only a stream that has had events counts */
} TypeSearch;

static void visit(TypeSearch *search, Oid class, Oid object, int column);

/* The addresses of what depends on an object. */
static List *
dependents_of(Oid class, Oid object, int column)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	List *dependents = NIL;
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	ScanKeyInit(&keys[2], Anum_pg_depend_refobjsubid, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(column));
	scan = systable_beginscan(catalog, DependReferenceIndexId, true, NULL,
							  column == ANY_COLUMN ? 2 : 3, keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend row = (Form_pg_depend) GETSTRUCT(tuple);
		ObjectAddress *address = palloc(sizeof(ObjectAddress));

		ObjectAddressSubSet(*address, row->classid, row->objid, row->objsubid);
		dependents = lappend(dependents, address);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return dependents;
}

static bool
has_whole_row(Node *node, void *row_type)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->vartype == *(Oid *) row_type;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_whole_row, row_type, 0);
	return expression_tree_walker(node, has_whole_row, row_type);
}

/* The relation that a rule belongs to; given a row type, only if the rule reads such rows. */
static Oid
relation_of_rule(Oid rule, Oid row_type)
{
	Relation catalog = table_open(RewriteRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(catalog, Anum_pg_rewrite_oid, rule);
	Oid relid = InvalidOid;

	if (HeapTupleIsValid(tuple))
	{
		bool isnull;
		Datum action =
			heap_getattr(tuple, Anum_pg_rewrite_ev_action, RelationGetDescr(catalog), &isnull);

		if (!OidIsValid(row_type) ||
			has_whole_row(stringToNode(TextDatumGetCString(action)), &row_type))
			relid = ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class;
	}
	table_close(catalog, AccessShareLock);
	return relid;
}

static Oid
view_defined_by(Oid query_view)
{
	ListCell *cell;

	foreach(cell, weir_view_list())
	{
		ViewDefinition *view = weir_view_definition(lfirst_oid(cell));

		if (view != NULL && view->query_view == query_view)
			return view->relid;
	}
	return InvalidOid;
}

static void
visit_rule(TypeSearch *search, Oid rule, Oid row_type)
{
	Oid relid = relation_of_rule(rule, row_type);

	if (OidIsValid(search->user) || !OidIsValid(relid) || get_rel_relkind(relid) != RELKIND_VIEW)
		return;
	if (get_rel_namespace(relid) != get_namespace_oid(WEIR_INTERNAL_SCHEMA, false))
		visit(search, RelationRelationId, relid, ANY_COLUMN);
	else if (!search->events_only)
		search->user = view_defined_by(relid);
}

/* Waits for the stream's writers and keeps them out, as ALTER DOMAIN does for a table. */
static bool
has_had_events(Oid stream)
{
	LogInfo *log;

	LockRelationOid(stream, ShareLock);
	log = weir_log_of_stream(stream);
	if (log == NULL)
		return false;

	/* In this order, an event that takes its place meanwhile is not missed. */
	return weir_pending_rows(log->id) > 0 || weir_log_read(log->id)->events > 0;
}

static void
visit_column(TypeSearch *search, Oid relid, int column)
{
	Oid row_type = get_rel_type_id(relid);

	if (weir_is_stream(relid) && (!search->events_only || has_had_events(relid)))
		search->user = relid;
	visit(search, RelationRelationId, relid, column);
	if (OidIsValid(row_type))
		visit(search, TypeRelationId, row_type, ANY_COLUMN);
}

/* A query that reads whole rows depends on their relation, not on its row type. */
static void
visit_whole_rows(TypeSearch *search, Oid row_type)
{
	ListCell *cell;

	foreach(cell, dependents_of(RelationRelationId, get_typ_typrelid(row_type), ANY_COLUMN))
	{
		const ObjectAddress *dependent = lfirst(cell);

		if (dependent->classId == RewriteRelationId)
			visit_rule(search, dependent->objectId, row_type);
	}
}

static void
visit(TypeSearch *search, Oid class, Oid object, int column)
{
	ObjectAddress address = {class, object, column};
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (OidIsValid(search->user) || object_address_present(&address, search->seen))
		return;
	add_exact_object_address(&address, search->seen);
	if (class == TypeRelationId && OidIsValid(get_typ_typrelid(object)))
		visit_whole_rows(search, object);

	foreach(cell, dependents_of(class, object, column))
	{
		const ObjectAddress *dependent = lfirst(cell);
		Oid kind = dependent->classId;

		if (kind == RewriteRelationId)
			visit_rule(search, dependent->objectId, InvalidOid);
		else if (class == RelationRelationId)
			continue;
		else if (kind == RelationRelationId && dependent->objectSubId > 0)
			visit_column(search, dependent->objectId, dependent->objectSubId);
		else if (kind == TypeRelationId || kind == ProcedureRelationId ||
				 kind == OperatorRelationId)
			visit(search, kind, dependent->objectId, ANY_COLUMN);
	}
}

/* Says which stream or view uses a type, as an error's detail; NULL if none does. */
static char *
describe_user(Oid type, bool events_only)
{
	TypeSearch search = {new_object_addresses(), InvalidOid, events_only};

	visit(&search, TypeRelationId, type, ANY_COLUMN);
	free_object_addresses(search.seen);
	if (!OidIsValid(search.user))
		return NULL;
	return psprintf("%s \"%s\" may have stored values of that type",
					weir_is_stream(search.user) ? "Stream" : "Continuous view",
					get_rel_name(search.user));
}

bool
weir_types_reshapes(Node *stmt, ObjectAccessType access)
{
	ListCell *cell;

	if (access == OAT_POST_ALTER && IsA(stmt, AlterTableStmt))
		foreach(cell, ((AlterTableStmt *) stmt)->cmds)
			if (lfirst_node(AlterTableCmd, cell)->subtype == AT_AlterColumnType)
				return true;
	return access == OAT_DROP;
}

void
weir_types_check_reshaped(Oid relid)
{
	Oid type = get_rel_type_id(relid);
	char *user = OidIsValid(type) ? describe_user(type, false) : NULL;

	if (user != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot drop or retype an attribute of row type %s", format_type_be(type)),
				errdetail("%s, attribute by attribute.", user),
				errhint("Drop the view, or the stream's column, first."));
}

/* A continuous view whose own query names the column, or InvalidOid. */
static Oid
reader_of_column(Oid relid, const char *column)
{
	AttrNumber attnum = get_attnum(relid, column);
	ListCell *cell;

	if (attnum <= 0)
		return InvalidOid;
	foreach(cell, dependents_of(RelationRelationId, relid, attnum))
	{
		const ObjectAddress *dependent = lfirst(cell);
		Oid view = dependent->classId == RewriteRelationId
					   ? view_defined_by(relation_of_rule(dependent->objectId, InvalidOid))
					   : InvalidOid;

		if (OidIsValid(view))
			return view;
	}
	return InvalidOid;
}

/* What ALTER reaches from a relation: its children, or the tables of a composite type. */
static List *
altered_with(Oid relid)
{
	List *relids = find_all_inheritors(relid, NoLock, NULL);
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
		return relids;
	foreach(cell, dependents_of(TypeRelationId, get_rel_type_id(relid), ANY_COLUMN))
	{
		const ObjectAddress *dependent = lfirst(cell);

		if (dependent->classId == RelationRelationId && dependent->objectSubId == 0)
			relids = list_concat(relids, find_all_inheritors(dependent->objectId, NoLock, NULL));
	}
	return relids;
}

void
weir_types_check_retype(Oid named, const char *column)
{
	ListCell *cell;

	foreach(cell, altered_with(named))
	{
		Oid relid = lfirst_oid(cell);
		Oid view = reader_of_column(relid, column);

		if (OidIsValid(view))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot alter the type of column \"%s\" of \"%s\"", column,
						   get_rel_name(relid)),
					errdetail("Continuous view \"%s\" depends on it.", get_rel_name(view)),
					errhint("Add a column of the new type, and replace the view with one that "
							"reads that."));
	}
}

void
weir_types_check_enum(AlterEnumStmt *stmt)
{
	Oid type;
	char *user;

	if (stmt->oldVal == NULL)
		return;
	type = typenameTypeId(NULL, makeTypeNameFromNameList(stmt->typeName));
	if ((user = describe_user(type, false)) != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot rename a value of enum %s", format_type_be(type)),
				errdetail("%s, by their labels.", user),
				errhint("Add the new label with ADD VALUE, or drop the view, or the stream's "
						"column, first."));
}

/* Whether PostgreSQL checks the values in tables, and from then on trusts that all pass. */
static bool
validates_domain(AlterDomainStmt *stmt)
{
	const char add_constraint = 'C', set_not_null = 'O', validate_constraint = 'V';

	if (stmt->subtype == add_constraint)
		return !castNode(Constraint, stmt->def)->skip_validation;
	return stmt->subtype == set_not_null || stmt->subtype == validate_constraint;
}

void
weir_types_check_domain(AlterDomainStmt *stmt)
{
	Oid type;
	char *user;

	if (!validates_domain(stmt))
		return;
	type = typenameTypeId(NULL, makeTypeNameFromNameList(stmt->typeName));
	if ((user = describe_user(type, true)) != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot validate a constraint of domain %s", format_type_be(type)),
				errdetail("%s, which cannot be checked.", user),
				errhint("A CHECK constraint that is NOT VALID applies to new events."));
}
