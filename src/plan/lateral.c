/*
 * lateral.c
 *		Joins rows to a subquery that refers to them.
 *
 * rewrite/unnest.h says how such a subquery is made one that does not.  This file
 * takes those steps, for LATERAL and for the subqueries of sublink.c.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "plan/lateral.h"
#include "plan/optimize/optimize.h"

/*
 * Applies the conditions that need only the outer rows before the join.  They may guard
 * a key that can fail, as in "a.n <> 0 AND b.k = 100 / a.n".
 */
static void
filter_outer_rows(Level *level, Rows *rows, JoinClause *clause)
{
	List *own = NIL;
	ListCell *cell;

	foreach(cell, clause->conditions)
	{
		if (!bms_overlap(weir_plan_relids(lfirst(cell)), clause->right))
		{
			own = lappend(own, lfirst(cell));
			clause->conditions = foreach_delete_current(clause->conditions, cell);
		}
	}
	weir_plan_filter(level, rows, own);
}

/* Returns the subquery with the rows' domain in it, and sets the keys that join it back. */
static Query *
read_domain(Level *level, Rows *rows, const Unnested *subquery, JoinClause *clause)
{
	List *references = weir_plan_held(level, rows, list_make1(subquery->query));
	Domain domain = weir_plan_domain(level, rows, references);
	int nkeys = list_length(domain.keys);
	Query *query =
		weir_unnest_push_down(level->planner, subquery->query,
							  weir_plan_given(level->planner, domain.rows.node, nkeys), references);
	List *columns = weir_query_columns(query, subquery->rti);

	clause->same[0] = domain.keys;
	clause->same[1] = list_copy_tail(columns, list_length(columns) - nkeys);
	return query;
}

void
weir_plan_apply(Level *level, Rows *rows, const Unnested *subquery, JoinClause clause)
{
	Query *query = subquery->total ? weir_unnest_extreme(subquery->query) : subquery->query;
	List *filled = level->planner->filled;
	List *pulled = NIL;

	Assert(!subquery->total || (clause.type == JOIN_LEFT && clause.conditions == NIL));
	if (query && clause.conditions == NIL &&
		(clause.type == JOIN_INNER || clause.type == JOIN_LEFT) &&
		weir_plan_as_of(level, rows, subquery->rti, query, clause.type))
		return;

	query = weir_unnest_pull_up(level->planner, subquery->query, subquery->rti, &pulled);

	/* The subquery's items may be connected only through the outer rows, as its domain is. */
	if (query && pulled != NIL && weir_optimize_has_product(level->planner, query) &&
		weir_plan_rule_applies(level->planner, "domains for products"))
		query = NULL;
	clause.conditions = list_concat_copy(query ? pulled : NIL, clause.conditions);
	clause.right = bms_make_singleton((int) subquery->rti);
	if (clause.type == JOIN_SEMI)
		filter_outer_rows(level, rows, &clause);
	if (query == NULL)
		query = read_domain(level, rows, subquery, &clause);
	*rows = weir_plan_join(level, *rows, weir_plan_subquery(level, subquery->rti, query, NULL),
						   &clause);

	/* Option fill is for the windows that the query has, and not for those that unnesting makes. */
	if (subquery->total)
		level->planner->filled = filled;
}

/* From here on the entry's columns have the given values, or NULL unless all conditions hold. */
static void
set_columns(Level *level, Rows *rows, Index rti, List *vars, List *values, List *conditions)
{
	Var *whole = weir_plan_whole_row_var(level, rti);
	ListCell *cell;

	values = list_copy(values);
	if (whole)
	{
		values = lappend(values, weir_plan_whole_row(level, whole, values));
		vars = lappend(list_copy(vars), whole);
	}
	foreach(cell, values)
		lfirst(cell) = weir_plan_only_if(conditions, lfirst(cell));
	weir_plan_hold(level, rows, values, vars);

	/* What was computed from the former values must be computed again. */
	foreach(cell, rows->exprs)
		if (lfirst(cell) && !IsA(lfirst(cell), Var) &&
			bms_is_member((int) rti, weir_plan_relids(lfirst(cell))))
			lfirst(cell) = NULL;
}

/*
 * Where there is at most one row to join, ON can wait until after the join, and make
 * that row's columns NULL.  That leaves the join free to be an as-of join, or to make
 * up the row of a total.
 */
static void
join_subquery(Level *level, Rows *rows, Index rti, const Query *query, JoinType type, List *on)
{
	List *vars = weir_query_columns(query, rti);
	bool single = weir_query_plain_limit(query) == 1;
	Unnested subquery = weir_unnest_outputs(query, rti, on == NIL || single);
	bool lifted = !equal(subquery.columns, vars) || subquery.total;
	List *later = subquery.total || single ? on : NIL;
	List *present = subquery.having;

	if (type == JOIN_LEFT && !subquery.total && (lifted || later != NIL))
		present = list_make1(weir_unnest_found(&subquery));
	weir_plan_apply(level, rows, &subquery,
					(JoinClause){subquery.total ? JOIN_LEFT : type, later != NIL ? NIL : on});
	if (type == JOIN_INNER)
	{
		weir_plan_filter(level, rows, present);
		present = NIL;
	}
	if (lifted)
		set_columns(level, rows, rti, vars, subquery.columns, present);
	if (later != NIL)
		set_columns(level, rows, rti, vars, vars, list_concat_copy(present, later));
}

/*
 * Joins an entry of FROM that reads a streaming input, and may refer to the rows.  on
 * is for a left join; an inner join leaves its conditions to the caller.
 */
Rows
weir_plan_lateral(Level *level, Rows rows, Index rti, JoinType type, List *on)
{
	RangeTblEntry *entry = rt_fetch(rti, level->query->rtable);
	RangeTblRef *item;

	Assert(type == JOIN_LEFT || on == NIL);
	if (entry->rtekind == RTE_SUBQUERY)
	{
		join_subquery(level, &rows, rti, entry->subquery, type, on);
		return rows;
	}

	/* A function or VALUES is looked up, once the subqueries in it are columns of the rows. */
	weir_plan_scalar_subqueries(
		level, &rows,
		(Node *) list_make4(entry->functions, entry->tablefunc, entry->values_lists, on));
	entry->lateral = true;
	item = makeNode(RangeTblRef);
	item->rtindex = (int) rti;
	weir_plan_lookup(level, &rows, (Node *) item, type, on, NIL);
	return rows;
}
