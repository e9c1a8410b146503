/*
 * recursive.c
 *		Plans WITH RECURSIVE, in the form that rewrite/recursion.h gives it.
 *
 * The recursive term is planned like any other query, with the working table as a
 * streaming input.  An event can bring rows to any round, so no column of that table
 * or of the result has a floor.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "plan/rewrite/recursion.h"

/* A recursion that is planned already, for any other place that reads it. */
typedef struct PlannedRecursion
{
	List *entries;
	int64 limit;
	PlanNode *node;
} PlannedRecursion;

/* Exactly the first columns of a term, as those types. */
static PlanNode *
trim_term(Level *level, const Rows *rows, List *types)
{
	List *outputs = NIL;
	ListCell *cell;

	foreach(cell, types)
		outputs = lappend(outputs, weir_plan_cast((Expr *) weir_plan_column_var(
													  rows->node, foreach_current_index(cell), 1),
												  lfirst_oid(cell)));
	return weir_plan_map(level, rows, NIL, outputs).node;
}

static PlanNode *
plan_start(Level *level, const RangeTblEntry *result)
{
	Query *query = copyObject(rt_fetch(WEIR_START_RTI, level->query->rtable)->subquery);
	Rows rows;

	/* As an item of FROM, it is looked up as a whole. */
	if (!weir_plan_is_streaming(level->planner, (Node *) query))
		query = weir_query_wrap(query);
	rows = weir_plan_select(level->planner, query, NULL);
	weir_plan_limit_history(level->planner, &rows);
	return trim_term(level, &rows, result->coltypes);
}

static PlanNode *
make_work(const RangeTblEntry *result, PlanNode *start)
{
	List *columns = weir_query_entry_columns(result, 1);
	int ncolumns = list_length(columns);
	PlanNode *node = weir_plan_node(NODE_WORK, sizeof(WorkNode), list_make1(start), ncolumns + 1);

	for (int i = 0; i < ncolumns; i++)
	{
		weir_plan_set_column(node, i, list_nth(columns, i));
		weir_plan_name_column(node, i, strVal(list_nth(result->eref->colnames, i)));
	}
	weir_plan_set_column(node, ncolumns, (Expr *) makeNullConst(INT4OID, -1, InvalidOid));
	((WorkNode *) node)->distinct = !result->inh;
	return node;
}

/*
 * Ends the recursion early for a LIMIT n on its result.  Every round but the last adds
 * a row, so rounds 0 to n have at least n rows between them.  The term's rows carry the
 * round that they were made from, and those from round n or later are dropped.  That is
 * how "SELECT 1 UNION ALL SELECT i + 1 FROM r" comes to an end under LIMIT 10.
 */
static PlanNode *
limit_rounds(Level *level, PlanNode *term)
{
	int64 limit = weir_query_plain_limit(level->query);
	List *columns = NIL;
	Expr *is_read;

	if (limit < 0)
		return term;
	Assert(level->query->jointree->quals == NULL);
	for (int i = 0; i < term->desc->natts; i++)
		columns = lappend(columns, weir_plan_column_var(term, i, 1));
	is_read =
		(Expr *) makeFuncExpr(F_INT48LT, BOOLOID, list_make2(llast(columns), weir_expr_int8(limit)),
							  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	return weir_plan_map(level, &(Rows){term}, list_make1(is_read), columns).node;
}

static PlanNode *
plan_term(Level *level, const RangeTblEntry *result, const PlanNode *work)
{
	Query *query = copyObject(rt_fetch(WEIR_TERM_RTI, level->query->rtable)->subquery);
	const RangeTblEntry *given = weir_plan_given(level->planner, work, work->desc->natts);
	Rows rows;

	weir_recursion_bind(query, result, given);
	rows = weir_plan_select(level->planner, query, NULL);
	return limit_rounds(level, trim_term(level, &rows, given->coltypes));
}

static PlanNode *
make_recursion(Level *level)
{
	const RangeTblEntry *result = rt_fetch(WEIR_RESULT_RTI, level->query->rtable);
	const Query *query = rt_fetch(WEIR_TERM_RTI, level->query->rtable)->subquery;
	int ncolumns = list_length(result->coltypes);
	PlanNode *work = make_work(result, plan_start(level, result));
	PlanNode *term;
	PlanNode *node;

	/* One that was correlated has its round already. */
	if (count_nonjunk_tlist_entries(query->targetList) == ncolumns)
		weir_recursion_partition(level->query, NULL);
	term = plan_term(level, result, work);

	/*
	 * The working table was taken to be like the start.  But if the term joins it to a
	 * followed table, say, then rows of later rounds can be withdrawn, and the term
	 * reads those too.  So it must be planned again, with operators that take
	 * withdrawals.
	 */
	if ((term->updating && !work->updating) || (term->grows && !work->grows))
	{
		work = make_work(result, work->inputs[0]);
		work->updating |= term->updating;
		work->grows |= term->grows;
		term = plan_term(level, result, work);
	}
	Assert(work->updating || !term->updating);

	node =
		weir_plan_node(NODE_RECURSION, sizeof(RecursionNode), list_make2(work, term), ncolumns + 1);
	for (int i = 0; i <= ncolumns; i++)
		weir_plan_copy_column(node, i, work, i);
	((RecursionNode *) node)->name = result->enrname;
	((WorkNode *) work)->recursion = node;
	return node;
}

static PlanNode *
find_or_make_recursion(Level *level)
{
	Planner *planner = level->planner;
	List *entries = copyObject(list_truncate(list_copy(level->query->rtable), WEIR_TERM_RTI));
	int64 limit = weir_query_plain_limit(level->query);
	PlannedRecursion *planned;
	ListCell *cell;

	Assert(weir_query_is_recursion(level->query));
	foreach(cell, planner->recursions)
	{
		planned = lfirst(cell);
		if (planned->limit == limit && equal(planned->entries, entries))
			return planned->node;
	}

	/* Each may be planned twice, so that nested ones multiply. */
	if (list_length(planner->recursions) >= WEIR_MAX_SUBQUERIES)
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("query of a continuous view has too many nested recursive queries"),
				errhint("Split it into views that read each other."));
	planned = palloc(sizeof(PlannedRecursion));
	*planned = (PlannedRecursion){entries, limit, make_recursion(level)};
	planner->recursions = lappend(planner->recursions, planned);
	return planned->node;
}

/* The rows of the level's first entry.  Several nodes may read them. */
PlanNode *
weir_plan_recursion(Level *level)
{
	PlanNode *node = find_or_make_recursion(level);

	weir_recursion_show_round(rt_fetch(WEIR_RESULT_RTI, level->query->rtable));
	return node;
}
