/*
 * locale.c
 *		What a view's results and state owe to the collations of its database.
 *
 * Nearly every view has text with a collation, and few depend on it: equal strings
 * are equal bytes, unless the collation is nondeterministic.  Those few must be told
 * apart, since a new version of the C library must not stop all the others.
 *
 * A view that sorts or compares text depends on the collation's version.  One that
 * changes case, matches patterns or calls a user's function depends only on its
 * locale, as versions differ there just in characters that were unassigned.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/syscache.h"

#include "batch/encoding.h"
#include "compat.h"
#include "functions/extreme.h"
#include "plan/locale.h"

typedef struct Uses
{
	List *orders; /* OIDs of collations */
	List *letters;
	bool sorts_objects;
} Uses;

typedef struct Locale
{
	char provider;
	char *collate;
	char *ctype;
	char *name; /* for the providers that have one for both */
	char *version;
} Locale;

static void
note(List **list, Oid collation)
{
	if (OidIsValid(collation) && collation != C_COLLATION_OID)
		*list = list_append_unique_oid(*list, collation);
}

/* A jsonb or a record has no collation, and orders its strings by the default as a rule. */
static void
note_order(Uses *uses, const Node *value, Oid collation)
{
	const ValueType *type = weir_value_type(exprType(value));

	if (type->kind == VALUE_OBJECT)
		uses->sorts_objects = true;
	else if (OidIsValid(collation))
		note(&uses->orders, collation);
	else if (type->kind != VALUE_ENUM && weir_type_holds_text(type->type))
		note(&uses->orders, DEFAULT_COLLATION_OID);
}

static void
note_sort(Uses *uses, List *clauses, List *targets)
{
	ListCell *cell;

	foreach(cell, get_sortgrouplist_exprs(clauses, targets))
		note_order(uses, lfirst(cell), exprCollation(lfirst(cell)));
}

static bool
heeds_letters(Oid function, void *arg)
{
	static const char *const prefixes[] = {"lower",	 "upper",	  "initcap",	"casefold",
										   "regexp", "textic",	  "textregex",	"bpcharic",
										   "nameic", "nameregex", "bpcharregex"};
	const char *name;

	if (function >= FirstNormalObjectId)
		return weir_extreme_kind(function) == EXTREME_NONE;
	name = get_func_name(function);
	for (int i = 0; i < lengthof(prefixes); i++)
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return function == F_SUBSTRING_TEXT_TEXT;
}

static bool
is_inequality(Oid opno)
{
	RegProcedure estimate = get_oprrest(opno);

	return estimate == F_SCALARLTSEL || estimate == F_SCALARLESEL || estimate == F_SCALARGTSEL ||
		   estimate == F_SCALARGESEL;
}

/* For min(), max() and their like, the argument that picks the row; else NULL. */
static Node *
deciding_argument(Oid aggregate, List *args)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Node *argument = NULL;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	if (OidIsValid(((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop))
		argument = linitial(args);
	else if (weir_extreme_kind(aggregate) != EXTREME_NONE)
		argument = lsecond(args);
	ReleaseSysCache(tuple);
	return argument && IsA(argument, TargetEntry) ? (Node *) ((TargetEntry *) argument)->expr
												  : argument;
}

static void
note_aggregate(Uses *uses, Oid aggregate, List *args)
{
	Node *argument = deciding_argument(aggregate, args);

	if (argument != NULL)
		note_order(uses, argument, exprCollation(argument));
}

static void
note_comparisons(Uses *uses, Node *node)
{
	Aggref *aggref = (Aggref *) node;
	ListCell *cell;

	if (IsA(node, OpExpr) && is_inequality(((OpExpr *) node)->opno))
		note_order(uses, linitial(((OpExpr *) node)->args), exprInputCollation(node));
	else if (IsA(node, ScalarArrayOpExpr) && is_inequality(((ScalarArrayOpExpr *) node)->opno))
		note_order(uses, linitial(((ScalarArrayOpExpr *) node)->args), exprInputCollation(node));
	else if (IsA(node, MinMaxExpr))
		note_order(uses, node, exprInputCollation(node));
	else if (IsA(node, RowCompareExpr))
	{
		foreach(cell, ((RowCompareExpr *) node)->inputcollids)
			note(&uses->orders, lfirst_oid(cell));
	}
	else if (IsA(node, WindowFunc))
		note_aggregate(uses, ((WindowFunc *) node)->winfnoid, ((WindowFunc *) node)->args);
	else if (IsA(node, Aggref))
	{
		note_aggregate(uses, aggref->aggfnoid, aggref->args);
		note_sort(uses, aggref->aggorder, aggref->args);

		/* count(DISTINCT) keeps text in the order of its bytes. */
		if (aggref->aggfnoid != F_COUNT_ANY ||
			!weir_value_is_exact(weir_value_type(linitial_oid(aggref->aggargtypes)),
								 aggref->inputcollid))
			note_sort(uses, aggref->aggdistinct, aggref->args);
	}
}

static bool
find_uses(Node *node, void *arg)
{
	Uses *uses = arg;
	Query *query = (Query *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		note_sort(uses, query->sortClause, query->targetList);
		foreach(cell, query->windowClause)
			note_sort(uses, lfirst_node(WindowClause, cell)->orderClause, query->targetList);
		return query_tree_walker(query, find_uses, uses, QTW_IGNORE_JOINALIASES);
	}
	if ((IsA(node, Var) || IsA(node, CollateExpr)) && OidIsValid(exprCollation(node)) &&
		!get_collation_isdeterministic(exprCollation(node)))
		note(&uses->orders, exprCollation(node));
	if (OidIsValid(exprInputCollation(node)) && check_functions_in_node(node, heeds_letters, NULL))
		note(&uses->letters, exprInputCollation(node));
	note_comparisons(uses, node);
	return expression_tree_walker(node, find_uses, uses);
}

static char *
text_field(int cache, HeapTuple tuple, AttrNumber column)
{
	bool isnull;
	Datum value = SysCacheGetAttr(cache, tuple, column, &isnull);

	return isnull ? NULL : TextDatumGetCString(value);
}

static Locale
read_locale(Oid collation)
{
	bool is_default = collation == DEFAULT_COLLATION_OID;
	int cache = is_default ? DATABASEOID : COLLOID;
	HeapTuple tuple =
		SearchSysCache1(cache, ObjectIdGetDatum(is_default ? MyDatabaseId : collation));
	Locale locale;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	if (is_default)
		locale = (Locale){((Form_pg_database) GETSTRUCT(tuple))->datlocprovider,
						  text_field(cache, tuple, Anum_pg_database_datcollate),
						  text_field(cache, tuple, Anum_pg_database_datctype),
						  text_field(cache, tuple, WEIR_DATABASE_LOCALE_COLUMN),
						  text_field(cache, tuple, Anum_pg_database_datcollversion)};
	else
		locale = (Locale){((Form_pg_collation) GETSTRUCT(tuple))->collprovider,
						  text_field(cache, tuple, Anum_pg_collation_collcollate),
						  text_field(cache, tuple, Anum_pg_collation_collctype),
						  text_field(cache, tuple, WEIR_COLLATION_LOCALE_COLUMN),
						  text_field(cache, tuple, Anum_pg_collation_collversion)};
	ReleaseSysCache(tuple);
	return locale;
}

/* So that en_US.UTF-8 and en_US.utf8 come out alike, as do ICU's en_US and en-US. */
static char *
plain_spelling(const char *name)
{
	char *plain = pstrdup(strcmp(name, "POSIX") == 0 ? "C" : name);
	char *out = plain;
	bool in_charset = false;

	for (const char *in = plain; *in != '\0'; in++)
	{
		in_charset |= *in == '.';
		if (!in_charset || *in != '-')
			*out++ = (char) (*in == '_' ? '-' : pg_ascii_tolower((unsigned char) *in));
	}
	*out = '\0';
	return plain;
}

static void
describe_collation(StringInfo out, Oid collation, bool order, bool on_record)
{
	Locale locale = read_locale(collation);
	bool libc = locale.provider == COLLPROVIDER_LIBC;
	char *name = !libc ? locale.name : order ? locale.collate : locale.ctype;
	char *plain = plain_spelling(name);
	char *version = on_record ? locale.version : NULL;

	appendStringInfo(out, "the %s of collation \"%s\": ", order ? "order" : "letters",
					 get_collation_name(collation));

	/* Whatever their provider and character set, these sort by code. */
	if (order && (strcmp(plain, "c") == 0 || strncmp(plain, "c.", 2) == 0))
		appendStringInfoString(out, "C");
	else
	{
		appendStringInfo(out, "%s %s",
						 libc								   ? "libc"
						 : locale.provider == COLLPROVIDER_ICU ? "ICU"
															   : "builtin",
						 plain);
		if (order && version == NULL)
			version = get_collation_actual_version(locale.provider, name);
		if (order && version != NULL)
			appendStringInfo(out, ", version %s", version);
	}
	appendStringInfoChar(out, '\n');
}

char *
weir_locale_describe(const ViewPlan *plan, bool on_record)
{
	Uses uses = {0};
	StringInfoData out;
	ListCell *cell;

	/* The first is the whole query. */
	find_uses(linitial(plan->privileges), &uses);
	initStringInfo(&out);
	foreach(cell, uses.orders)
		describe_collation(&out, lfirst_oid(cell), true, on_record);
	foreach(cell, uses.letters)
		describe_collation(&out, lfirst_oid(cell), false, on_record);
	if (uses.sorts_objects)
		appendStringInfo(&out, "the order of OIDs: that of database " UINT64_FORMAT "\n",
						 weir_names_database_stamp());
	return out.data;
}

/* Cuts the next line in two, and moves past it.  Returns false at the end. */
static bool
next_line(const char **text, char **subject, char **value)
{
	const char *colon = strstr(*text, ": ");
	const char *end = colon ? strchr(colon, '\n') : NULL;

	if (end == NULL)
		return false;
	*subject = pnstrdup(*text, colon - *text);
	*value = pnstrdup(colon + 2, end - colon - 2);
	*text = end + 1;
	return true;
}

char *
weir_locale_difference(const char *then, const char *now)
{
	char *subject;
	char *value;

	while (next_line(&then, &subject, &value))
	{
		const char *rest = now;
		char *other;
		char *new_value;

		/* A collation of another schema may have the same name. */
		if (strstr(now, psprintf("%s: %s\n", subject, value)) != NULL)
			continue;
		while (next_line(&rest, &other, &new_value))
			if (strcmp(other, subject) == 0)
				return psprintf("%s was %s and is now %s", subject, value, new_value);
	}
	return NULL;
}
