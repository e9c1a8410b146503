/*
 * select.c
 *		Plans one SELECT, clause by clause.
 *
 * An ORDER BY counts only where it chooses rows, for LIMIT and DISTINCT ON: the
 * result is a table, and has no order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "plan/rewrite/query.h"

static List *
target_exprs(const Query *query, bool with_junk)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
		if (with_junk || !lfirst_node(TargetEntry, cell)->resjunk)
			exprs = lappend(exprs, lfirst_node(TargetEntry, cell)->expr);
	return exprs;
}

/*
 * Computes the select list, and has its entries refer to the columns.  From
 * here on two entries that look alike, like two calls of random(), are told
 * apart.
 */
static Rows
compute_targets(Level *level, Rows rows)
{
	ListCell *cell;

	rows = weir_plan_project(level, rows, target_exprs(level->query, true));
	foreach(cell, level->query->targetList)
	{
		TargetEntry *target = lfirst(cell);
		int column = foreach_current_index(cell);

		target->expr = (Expr *) weir_plan_column_var(rows.node, column, OUTER_VAR);
		lfirst(list_nth_cell(rows.exprs, column)) = target->expr;
		if (target->resname)
			weir_plan_name_column(rows.node, column, target->resname);
	}
	return rows;
}

static void
plan_distinct_on(Level *level, Rows *rows)
{
	const Query *query = level->query;
	List *order = NIL;
	ListCell *cell;

	foreach(cell, query->sortClause)
		if (get_sortgroupref_clause_noerr(lfirst_node(SortGroupClause, cell)->tleSortGroupRef,
										  query->distinctClause) == NULL)
			order = lappend(order, lfirst(cell));
	weir_plan_rank(level, rows, query->distinctClause, order, RANK_ROW_NUMBER, 0, 1);
}

/* PostgreSQL runs set-returning functions after a sort and its DISTINCT ON, unless one is a key. */
static bool
expands_after_sort(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *target = lfirst(cell);

		if (target->ressortgroupref != 0 && expression_returns_set((Node *) target->expr))
			return false;
	}
	return query->hasTargetSRFs && query->sortClause != NIL;
}

/* The value of a LIMIT or OFFSET, or -1 if there is none. */
static int64
row_count(Node *expr, const char *clause, int sqlstate)
{
	const Const *count = expr ? weir_plan_constant(expr, clause) : NULL;

	if (count == NULL || count->constisnull)
		return -1;
	if (DatumGetInt64(count->constvalue) < 0)
		ereport(ERROR, errcode(sqlstate), errmsg("%s must not be negative", clause));
	return DatumGetInt64(count->constvalue);
}

RowRange
weir_plan_row_range(const Query *query)
{
	int64 limit =
		row_count(query->limitCount, "a LIMIT", ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE);
	int64 skip = row_count(query->limitOffset, "an OFFSET",
						   ERRCODE_INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE);

	/* With no row to tie with, WITH TIES adds none. */
	skip = limit == 0 && query->limitOption == LIMIT_OPTION_WITH_TIES ? 0 : Max(skip, 0);
	return (RowRange){skip, limit < 0 ? -1 : weir_time_add(limit, skip)};
}

static void
plan_limit(Level *level, Rows *rows)
{
	const Query *query = level->query;
	RowRange range = weir_plan_row_range(query);
	bool with_ties = query->limitOption == LIMIT_OPTION_WITH_TIES;

	if (range.last >= 0 && !with_ties)
	{
		weir_plan_rank(level, rows, NIL, query->sortClause, RANK_ROW_NUMBER, range.skip,
					   range.last);
		rows->node->single_row |= range.last - range.skip <= 1;
		return;
	}
	if (range.last >= 0)
		weir_plan_rank(level, rows, NIL, query->sortClause, RANK_RANK, 0, range.last);
	if (range.skip > 0)
		weir_plan_offset(level, rows, query->sortClause, range.skip);
}

/* Rows whose first columns are the select list, without its junk.  The query is used up. */
Rows
weir_plan_select(Planner *planner, Query *query, const RankLimit *rank_limit)
{
	Level level = {planner, query, NULL};
	bool expands_last = expands_after_sort(query);
	bool groups = query->hasAggs || query->groupClause || query->groupingSets || query->havingQual;
	Rows rows;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();

	/* Unnesting makes a few queries of one, and may double those within it at each level. */
	if (++planner->nselects > 10 * WEIR_MAX_SUBQUERIES)
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("subqueries of a continuous view are nested too deeply"),
				errhint("Split it into views that read each other."));
	planner->groupings_above += groups;
	rows = query->setOperations ? weir_plan_set_operation(&level) : weir_plan_from(&level);
	planner->groupings_above -= groups;
	if (groups)
	{
		rows = weir_plan_group(&level, rows);
		weir_plan_filter(&level, &rows, weir_plan_conjuncts(query->havingQual));
	}
	if (query->hasWindowFuncs)
		weir_plan_window_functions(&level, &rows, rank_limit);

	if (query->hasDistinctOn && expands_last)
		plan_distinct_on(&level, &rows);
	rows = compute_targets(&level, rows);
	if (query->hasDistinctOn && !expands_last)
		plan_distinct_on(&level, &rows);
	if (query->distinctClause && !query->hasDistinctOn)
		rows = weir_plan_distinct(&level, rows, target_exprs(query, false), NIL);
	plan_limit(&level, &rows);
	return weir_plan_project(&level, rows, target_exprs(query, false));
}

/* The Var by which the query refers to an entry's row as one value, or NULL. */
Var *
weir_plan_whole_row_var(const Level *level, Index rti)
{
	ListCell *cell;

	foreach(cell, weir_plan_vars((Node *) level->query, bms_make_singleton((int) rti), NULL))
		if (lfirst_node(Var, cell)->varattno == 0)
			return lfirst(cell);
	return NULL;
}

/* That value, from the row's columns.  It leaves out those that a rewrite has added. */
Expr *
weir_plan_whole_row(const Level *level, const Var *whole, List *columns)
{
	RowExpr *row = makeNode(RowExpr);
	int count;
	ListCell *cell;

	row->row_typeid = whole->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	if (whole->vartype == RECORDOID)
	{
		row->colnames = rt_fetch(whole->varno, level->query->rtable)->eref->colnames;
		count = list_length(row->colnames);
	}
	else
		count = lookup_type_cache(whole->vartype, TYPECACHE_TUPDESC)->tupDesc->natts;
	foreach(cell, list_truncate(list_copy(columns), count))
		row->args = lappend(row->args,
							lfirst(cell) ? lfirst(cell) : makeNullConst(INT4OID, -1, InvalidOid));
	return (Expr *) row;
}

/*
 * Says that the rows' first columns are those of a range table entry, whose Vars
 * are given, and keeps those that the query uses.  The last may be a table's tableoid.
 */
void
weir_plan_name_columns(Level *level, Rows *rows, Index rti, List *vars)
{
	List *used = weir_plan_vars((Node *) level->query, bms_make_singleton((int) rti), NULL);
	List *outputs = NIL;
	List *exprs = NIL;
	List *own = vars;
	List *attributes = NIL;
	ListCell *cell;

	if (vars != NIL && llast(vars) != NULL && IsA(llast(vars), Var) &&
		llast_node(Var, vars)->varattno < 0)
		own = list_delete_last(list_copy(vars));
	rows->exprs = list_copy(vars);
	while (list_length(rows->exprs) < rows->node->desc->natts)
		rows->exprs = lappend(rows->exprs, NULL);
	foreach(cell, used)
	{
		Var *var = lfirst(cell);

		if (list_member_int(attributes, var->varattno))
			continue;
		attributes = lappend_int(attributes, var->varattno);
		exprs = lappend(exprs, var);
		outputs = lappend(outputs, var->varattno == 0  ? weir_plan_whole_row(level, var, own)
								   : var->varattno < 0 ? llast(vars)
													   : list_nth(vars, var->varattno - 1));
	}
	*rows = weir_plan_project(level, *rows, outputs);
	foreach(cell, exprs)
		lfirst(list_nth_cell(rows->exprs, foreach_current_index(cell))) = lfirst(cell);
}

/* Plans a query that stands for a range table entry, with a column for each of its own. */
Rows
weir_plan_subquery(Level *level, Index rti, Query *query, const RankLimit *rank_limit)
{
	List *vars = weir_query_columns(query, rti);
	Var *whole = weir_plan_whole_row_var(level, rti);
	Rows rows = weir_plan_select(level->planner, copyObject(query), rank_limit);

	for (int i = 0; i < list_length(vars); i++)
		lfirst(list_nth_cell(rows.exprs, i)) = list_nth(vars, i);
	if (whole)
	{
		int column =
			weir_plan_extend(level, &rows, list_make1(weir_plan_whole_row(level, whole, vars)))[0];

		lfirst(list_nth_cell(rows.exprs, column)) = whole;
	}
	return rows;
}
