/*
 * recursion.c
 *		Makes a recursive term work on all rounds at once.
 *
 * PostgreSQL runs the term once for each round, so DISTINCT, LIMIT or a window
 * function in it sees the rows of that round alone.  Here the working table has the
 * rows of all rounds, and a column that says which.  Mostly the term can pass that
 * column on, and take it as a further key:
 *
 *		SELECT DISTINCT e.b FROM work w JOIN e ON e.a = w.b
 *		SELECT DISTINCT e.b, w.round FROM work w JOIN e ON e.a = w.b
 *
 * Any other term becomes a correlated subquery, which unnest.h knows what to do with.
 * It runs for round 0 even if that has no rows, as in PostgreSQL:
 *
 *		SELECT t.*, r.round
 *		FROM (SELECT round FROM work UNION SELECT 0) r,
 *			 LATERAL (term, reading (SELECT * FROM work WHERE round = r.round)) t
 *
 * A recursion that is itself correlated has its outer values carried along likewise.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "plan/rewrite/recursion.h"
#include "plan/rewrite/rewrite.h"
#include "plan/rewrite/unnest.h"

/* A reference to the working table, and how many levels down it is from where the search began. */
typedef struct WorkReference
{
	RangeTblEntry *entry;
	int depth;
} WorkReference;

typedef struct ReferenceSearch
{
	const RangeTblEntry *work;
	bool in_cte; /* the references are still to a CTE */
	int depth;
	List *found;
} ReferenceSearch;

static bool
collect_references(Node *node, ReferenceSearch *search)
{
	RangeTblEntry *entry = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		search->depth++;
		query_tree_walker((Query *) node, collect_references, search,
						  QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
		search->depth--;
		return false;
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, collect_references, search);
	if (search->in_cte
			? entry->rtekind == RTE_CTE && (int) entry->ctelevelsup == search->depth &&
				  strcmp(entry->ctename, search->work->enrname) == 0
			: entry->rtekind == RTE_NAMEDTUPLESTORE && entry->enrtuples == search->work->enrtuples)
	{
		WorkReference *reference = palloc(sizeof(WorkReference));

		*reference = (WorkReference){entry, search->depth};
		search->found = lappend(search->found, reference);
	}
	return false;
}

/* The query's own level has depth 1. */
static List *
references_in(Query *query, const RangeTblEntry *work, bool in_cte)
{
	ReferenceSearch search = {work, in_cte};

	collect_references((Node *) query, &search);
	return search.found;
}

/* Each reference keeps its own names, which say what its whole row is. */
static void
redefine(List *references, const RangeTblEntry *like)
{
	ListCell *cell;

	foreach(cell, references)
	{
		RangeTblEntry *entry = ((WorkReference *) lfirst(cell))->entry;
		Alias *names = entry->eref;

		*entry = *castNode(RangeTblEntry, copyObjectImpl(like));
		entry->eref = names;
	}
}

static RangeTblEntry *
work_entry(const RangeTblEntry *result)
{
	RangeTblEntry *work = castNode(RangeTblEntry, copyObjectImpl(result));

	work->self_reference = true;
	return work;
}

static List *
branches_of(Node *operand)
{
	check_stack_depth();
	if (IsA(operand, RangeTblRef))
		return list_make1_int(((RangeTblRef *) operand)->rtindex);
	return list_concat(branches_of(((SetOperationStmt *) operand)->larg),
					   branches_of(((SetOperationStmt *) operand)->rarg));
}

/* An entry for one side of the CTE's UNION, which may be a set operation itself. */
static RangeTblEntry *
term_entry(const Query *definition, Node *operand)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) operand;
	List *branches = branches_of(operand);
	RangeTblEntry *entry = copyObject(rt_fetch(linitial_int(branches), definition->rtable));
	Query *term;
	ListCell *cell;

	if (IsA(operand, RangeTblRef))
		return entry;
	term = entry->subquery = castNode(Query, copyObjectImpl(definition));
	term->cteList = NIL;
	term->hasRecursive = false;
	term->setOperations = copyObject(operand);
	foreach(cell, term->rtable)
	{
		if (list_member_int(branches, foreach_current_index(cell) + 1))
			continue;
		lfirst_node(RangeTblEntry, cell)->rtekind = RTE_RESULT;
		lfirst_node(RangeTblEntry, cell)->subquery = NULL;
	}

	/* From level 0, as the CTEs of the definition stay behind. */
	IncrementVarSublevelsUp((Node *) term, 1, 0);
	foreach(cell, term->targetList)
	{
		int i = foreach_current_index(cell);

		lfirst_node(TargetEntry, cell)->expr = (Expr *) makeVar(
			linitial_int(branches), (AttrNumber) (i + 1), list_nth_oid(operation->colTypes, i),
			list_nth_int(operation->colTypmods, i), list_nth_oid(operation->colCollations, i), 0);
	}
	return entry;
}

static void
order_by_round(Query *query)
{
	AttrNumber place = (AttrNumber) (list_length(query->targetList) + 1);
	TargetEntry *round = makeTargetEntry(
		(Expr *) makeVar(WEIR_RESULT_RTI, place, INT4OID, -1, InvalidOid, 0), place, NULL, true);

	query->targetList = lappend(query->targetList, round);
	query->sortClause = list_make1(weir_query_key(round, query->targetList));
}

/* PostgreSQL's rewriter has made columns and conditions of any SEARCH and CYCLE clauses. */
void
weir_recursion_unfold(Planner *planner, CommonTableExpr *cte)
{
	Query *definition = castNode(Query, cte->ctequery);
	const SetOperationStmt *operation = castNode(SetOperationStmt, definition->setOperations);
	RangeTblEntry *result = makeNode(RangeTblEntry);
	Query *query;

	result->rtekind = RTE_NAMEDTUPLESTORE;
	result->enrname = cte->ctename;
	result->enrtuples = -++planner->unfolded;
	result->inh = operation->all;
	result->eref = makeAlias(cte->ctename, cte->ctecolnames);
	result->coltypes = cte->ctecoltypes;
	result->coltypmods = cte->ctecoltypmods;
	result->colcollations = cte->ctecolcollations;
	redefine(references_in(definition, result, true), work_entry(result));

	query = weir_query_from(result);
	query->cteList = definition->cteList;
	query->hasRowSecurity = definition->hasRowSecurity;
	query->rtable = list_make3(result, term_entry(definition, operation->larg),
							   term_entry(definition, operation->rarg));
	order_by_round(query);
	cte->ctequery = (Node *) query;
	cte->cterecursive = false;
}

static void
add_columns(RangeTblEntry *entry, List *like)
{
	ListCell *cell;

	foreach(cell, like)
	{
		entry->eref->colnames = lappend(entry->eref->colnames, makeString(""));
		entry->coltypes = lappend_oid(entry->coltypes, exprType(lfirst(cell)));
		entry->coltypmods = lappend_int(entry->coltypmods, exprTypmod(lfirst(cell)));
		entry->colcollations = lappend_oid(entry->colcollations, exprCollation(lfirst(cell)));
	}
}

/* The round stays the column after the last. */
static void
widen_result(Query *recursion, List *like)
{
	RangeTblEntry *result = rt_fetch(WEIR_RESULT_RTI, recursion->rtable);
	ListCell *cell;

	foreach(cell, recursion->targetList)
	{
		Var *var = (Var *) lfirst_node(TargetEntry, cell)->expr;

		if (IsA(var, Var) && var->varattno > list_length(result->coltypes))
			var->varattno = (AttrNumber) (var->varattno + list_length(like));
	}
	add_columns(result, like);
}

static List *
last_columns(const RangeTblEntry *entry, Index rti, int count)
{
	List *columns = weir_query_entry_columns(entry, rti);

	return list_copy_tail(columns, list_length(columns) - count);
}

/* The item of FROM that reads the working table, if no outer join can make it NULL; or 0. */
static int
find_reader(const Query *query, Node *item, const RangeTblEntry *work)
{
	const JoinExpr *join = (const JoinExpr *) item;
	int rti = 0;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
	{
		const RangeTblEntry *entry = rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable);

		if (entry->enrtuples == work->enrtuples || references_in(entry->subquery, work, false))
			rti = ((RangeTblRef *) item)->rtindex;
	}
	else if (IsA(item, FromExpr))
	{
		for (int i = 0; rti == 0 && i < list_length(((FromExpr *) item)->fromlist); i++)
			rti = find_reader(query, list_nth(((FromExpr *) item)->fromlist, i), work);
	}
	else
	{
		if (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT)
			rti = find_reader(query, join->larg, work);
		if (rti == 0 && (join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT))
			rti = find_reader(query, join->rarg, work);
	}
	return rti;
}

/*
 * Passes the last columns of the working table, which a query reads once, up through
 * its levels.  Returns NIL if it cannot, and has then left the query's rows as they were.
 */
static List *
pass_keys_up(Query *query, const RangeTblEntry *work, int nkeys)
{
	const RangeTblEntry *entry;
	List *keys;
	int rti;

	check_stack_depth();
	weir_rewrite_limit(query);
	if (query->setOperations || weir_query_is_total(query) ||
		(rti = find_reader(query, (Node *) query->jointree, work)) == 0)
		return NIL;
	entry = rt_fetch(rti, query->rtable);
	if (entry->subquery && (weir_query_is_correlated(entry->subquery) ||
							pass_keys_up(entry->subquery, work, nkeys) == NIL))
		return NIL;
	keys = last_columns(entry, rti, nkeys);
	weir_unnest_partition(query, keys);
	return keys;
}

static Expr *
first_round(void)
{
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(0), false,
							  true);
}

static Query *
select_from(RangeTblEntry *entry, List *exprs)
{
	Query *query = entry ? weir_query_from(copyObject(entry)) : makeNode(Query);
	ListCell *cell;

	query->commandType = CMD_SELECT;
	query->jointree = entry ? query->jointree : makeFromExpr(NIL, NULL);
	query->targetList = NIL;
	foreach(cell, exprs)
		weir_query_append(query, lfirst(cell))->resname = "";
	return query;
}

/* An entry with a row for each time that PostgreSQL would run the term: outer values and round. */
static RangeTblEntry *
runs_entry(RangeTblEntry *work, RangeTblEntry *domain, int nkeys)
{
	List *first = lappend(domain ? weir_query_entry_columns(domain, 1) : NIL, first_round());
	Query *runs = weir_query_union_all(
		list_make2(select_from(work, last_columns(work, 1, nkeys)), select_from(domain, first)));

	castNode(SetOperationStmt, runs->setOperations)->all = false;
	return linitial(weir_query_wrap(runs)->rtable);
}

static Expr *
row_of(List *values)
{
	RowExpr *row = makeNode(RowExpr);

	row->args = values;
	row->row_typeid = RECORDOID;
	row->row_format = COERCE_EXPLICIT_CALL;
	row->location = -1;
	for (int i = 0; i < list_length(values); i++)
		row->colnames = lappend(row->colnames, makeString(psprintf("f%d", i + 1)));
	return (Expr *) row;
}

/* Outer values may be NULL and need have no equality, but they are copies of each other. */
static Node *
is_same_run(List *a, List *b)
{
	List *conditions = list_make1(make_opclause(Int4EqualOperator, BOOLOID, false, llast(a),
												llast(b), InvalidOid, InvalidOid));

	if (list_length(a) > 1)
		conditions = lappend(conditions, makeFuncExpr(F_RECORD_IMAGE_EQ, BOOLOID,
													  list_make2(row_of(a), row_of(b)), InvalidOid,
													  InvalidOid, COERCE_EXPLICIT_CALL));
	return (Node *) make_ands_explicit(conditions);
}

static List *
correlate_with_runs(Query *term, RangeTblEntry *work, RangeTblEntry *domain, int nkeys)
{
	Query *original = weir_query_nest(term);
	RangeTblEntry *runs = runs_entry(work, domain, nkeys);
	RangeTblRef *item = makeNode(RangeTblRef);
	List *keys;
	ListCell *cell;

	linitial_node(RangeTblEntry, term->rtable)->lateral = true;
	term->rtable = lappend(term->rtable, runs);
	item->rtindex = list_length(term->rtable);
	term->jointree->fromlist = lcons(item, term->jointree->fromlist);
	keys = weir_query_entry_columns(runs, item->rtindex);
	weir_unnest_partition(term, keys);

	foreach(cell, references_in(original, work, false))
	{
		const WorkReference *reference = lfirst(cell);
		RangeTblEntry *entry = linitial(weir_query_wrap(weir_query_from(work))->rtable);
		List *run = copyObject(keys);

		IncrementVarSublevelsUp((Node *) run, reference->depth + 1, 0);
		entry->subquery->jointree->quals = is_same_run(last_columns(work, 1, nkeys), run);
		redefine(list_make1(lfirst(cell)), entry);
	}
	return keys;
}

List *
weir_recursion_partition(Query *recursion, RangeTblEntry *domain)
{
	RangeTblEntry *result = rt_fetch(WEIR_RESULT_RTI, recursion->rtable);
	Query *term = rt_fetch(WEIR_TERM_RTI, recursion->rtable)->subquery;
	List *references = references_in(term, result, false);
	int nkeys = 1 + (domain ? list_length(domain->coltypes) : 0);
	RangeTblEntry *work;
	List *keys = NIL;

	if (domain)
		widen_result(recursion, weir_query_entry_columns(domain, 1));
	work = work_entry(result);
	add_columns(work, list_make1(first_round()));
	redefine(references, work);

	/* There can be several, by way of a CTE within the term. */
	if (list_length(references) == 1)
		keys = pass_keys_up(term, work, nkeys);
	return keys != NIL ? keys : correlate_with_runs(term, work, domain, nkeys);
}

void
weir_recursion_bind(Query *term, const RangeTblEntry *result, const RangeTblEntry *given)
{
	redefine(references_in(term, result, false), given);
}

void
weir_recursion_show_round(RangeTblEntry *result)
{
	add_columns(result, list_make1(first_round()));
}
