/*
 * group.c
 *		Plans GROUP BY and DISTINCT.
 *
 * A map computes the keys and arguments, so the aggregate sees only columns.
 * Each grouping set is an aggregate of its own over that one map.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "batch/value.h"
#include "compat.h"
#include "functions/one_row.h"
#include "plan/rewrite/unnest.h"

#define MAX_GROUPING_SETS 256

/* What the select list and HAVING need from the groups. */
typedef struct Needs
{
	List *keys;
	List *dependents; /* columns that are not keys, but follow from a primary key that is */
	List *aggrefs;
	List *groupings; /* calls of GROUPING() */
	int depth;
} Needs;

/* The keys of all grouping sets, and those of one. */
typedef struct SetKeys
{
	List *all;
	List *present;
} SetKeys;

static bool
find_needs(Node *node, Needs *needs)
{
	List **found;

	if (node == NULL || (needs->depth == 0 && list_member(needs->keys, node)))
		return false;
	if (IsA(node, Query))
	{
		needs->depth++;
		query_tree_walker((Query *) node, find_needs, needs, QTW_IGNORE_JOINALIASES);
		needs->depth--;
		return false;
	}
	if (IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup == needs->depth)
		found = &needs->aggrefs;
	else if (IsA(node, Var) && (int) ((Var *) node)->varlevelsup == needs->depth)
		found = &needs->dependents;
	else if (IsA(node, GroupingFunc) && (int) ((GroupingFunc *) node)->agglevelsup == needs->depth)
		found = &needs->groupings;
	else
		return expression_tree_walker(node, find_needs, needs);

	if (IsA(node, Aggref))
		find_needs((Node *) ((Aggref *) node)->aggdirectargs, needs);
	node = copyObject(node);
	if (needs->depth > 0)
		IncrementVarSublevelsUp(node, -needs->depth, needs->depth);
	if (!list_member(needs->keys, node) && !list_member(*found, node))
		*found = lappend(*found, node);
	return false;
}

/* A query's aggregates, with those that are written in its subqueries. */
List *
weir_plan_aggregates(const Query *query)
{
	Needs needs = {0};

	find_needs((Node *) list_make2(query->targetList, query->havingQual), &needs);
	return needs.aggrefs;
}

/* An argument must not be evaluated for a row that the FILTER leaves out. */
Expr *
weir_plan_filtered(Expr *arg, Expr *filter)
{
	if (filter == NULL || IsA(arg, Var) || IsA(arg, Const))
		return arg;
	return weir_expr_when(
		filter, arg,
		(Expr *) makeNullConst(exprType((Node *) arg), -1, exprCollation((Node *) arg)));
}

/* A filter is also part of each argument that it guards, so a volatile one needs a column first. */
static void
compute_volatile_filters(Level *level, Rows *rows, List *aggrefs)
{
	ListCell *cell;

	foreach(cell, aggrefs)
	{
		Expr *filter = lfirst_node(Aggref, cell)->aggfilter;

		if (contain_volatile_functions((Node *) filter))
			weir_plan_extend(level, rows, list_make1(filter));
	}
}

/* The arguments and then the filter of each aggregate. */
static List *
aggregate_inputs(List *aggrefs)
{
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, aggrefs)
	{
		const Aggref *aggref = lfirst(cell);
		ListCell *arg;

		foreach(arg, aggref->args)
			inputs = lappend(
				inputs, weir_plan_filtered(lfirst_node(TargetEntry, arg)->expr, aggref->aggfilter));
		if (aggref->aggfilter)
			inputs = lappend(inputs, aggref->aggfilter);
	}
	return inputs;
}

/* columns are those of aggregate_inputs(); groups is the output as far as its keys. */
static void
set_calls(AggregateNode *aggregate, List *aggrefs, const int *columns, const Rows *groups)
{
	const PlanNode *input = aggregate->node.inputs[0];
	ListCell *cell;

	aggregate->calls = palloc(list_length(aggrefs) * sizeof(AggregateCall));
	foreach(cell, aggrefs)
	{
		Aggref *aggref = copyObject(lfirst(cell));
		Node *direct = weir_plan_bind(groups, (Node *) aggref->aggdirectargs, 1);
		ListCell *arg;

		foreach(arg, aggref->args)
			lfirst_node(TargetEntry, arg)->expr =
				(Expr *) weir_plan_column_var(input, *columns++, 1);
		if (aggref->aggfilter)
			aggref->aggfilter = (Expr *) weir_plan_column_var(input, *columns++, 1);
		if (checkExprHasSubLink(direct))
			weir_plan_refuse(
				"this subquery as the direct argument of an aggregate",
				"A subquery that refers to the group's keys can be neither volatile nor "
				"used with grouping sets. Make it a key of GROUP BY.");
		aggref->aggdirectargs = (List *) expression_planner((Expr *) direct);
		weir_plan_set_column(&aggregate->node, list_length(groups->exprs) + aggregate->ncalls,
							 (Expr *) aggref);
		aggregate->calls[aggregate->ncalls++].aggref = aggref;
	}
}

/* Describes the bounds of hopping windows or sessions, whose time is input column nkeys. */
static void
add_window(Level *level, AggregateNode *aggregate, Rows *groups, const WindowCall *window)
{
	PlanNode *node = &aggregate->node;
	int nkeys = aggregate->nkeys;

	aggregate->deadline =
		weir_plan_deadline_on(level->planner, node->inputs[0], nkeys, NULL, nkeys);
	aggregate->size = window->spec.size;
	aggregate->slide = window->spec.slide;
	aggregate->origin = window->spec.origin;
	for (int i = 0; i < 2; i++)
	{
		Var *bound = weir_plan_window_var(window, (AttrNumber) (i + 1));

		weir_plan_set_column(node, nkeys + i, (Expr *) bound);
		weir_plan_name_column(node, nkeys + i, i ? "window_end" : "window_start");
		groups->exprs = lappend(groups->exprs, bound);
	}
	node->traits[nkeys].identity = true;

	/* A window can change, and be emitted, well after the floor of any other key has passed it. */
	for (int i = 0; i < nkeys; i++)
	{
		node->traits[i].floor = NULL;
		node->traits[i].base = 0;
	}
	weir_plan_window_traits(level->planner, window, aggregate->deadline.floor, &node->traits[nkeys],
							&node->traits[nkeys + 1]);
}

/* Keeps just the columns that the aggregate reads: the keys, and then the given ones. */
static PlanNode *
narrow_input(Level *level, const Rows *rows, int *columns, int count)
{
	List *outputs = NIL;

	for (int i = 0; i < count; i++)
		outputs = lappend(outputs, weir_plan_column_var(rows->node, columns[i], 1));
	return weir_plan_map(level, rows, NIL, outputs).node;
}

/* Rows of the keys, the window's bounds if there is one, and the aggregates. */
static Rows
plan_aggregate(Level *level, Rows rows, List *keys, List *aggrefs, const WindowCall *window,
			   bool always_one_row)
{
	int nkeys = list_length(keys);
	List *leading = window ? lappend(list_copy(keys), window->time) : keys;
	List *inputs = list_concat_copy(leading, aggregate_inputs(aggrefs));
	int *columns = weir_plan_extend(level, &rows, inputs);
	int count = list_length(leading);
	int *arguments = palloc(list_length(inputs) * sizeof(int));
	NodeKind kind = !window ? NODE_AGGREGATE : window->kind == WINDOW_HOP ? NODE_HOP : NODE_SESSION;
	AggregateNode *aggregate;
	PlanNode *node;
	Rows groups;

	/* Aggregates of one column read it once. */
	for (int i = list_length(leading); i < list_length(inputs); i++)
	{
		int place = 0;

		while (place < count && columns[place] != columns[i])
			place++;
		if (place == count)
			columns[count++] = columns[i];
		arguments[i - list_length(leading)] = place;
	}
	node = weir_plan_node(kind, sizeof(AggregateNode),
						  list_make1(narrow_input(level, &rows, columns, count)),
						  nkeys + (window ? 2 : 0) + list_length(aggrefs));
	aggregate = (AggregateNode *) node;
	aggregate->nkeys = nkeys;
	aggregate->always_one_row = always_one_row;
	groups = (Rows){node, list_copy(keys), false};
	for (int i = 0; i < nkeys; i++)
	{
		weir_plan_copy_column(node, i, node->inputs[0], i);
		node->traits[i].identity = true;
		node->traits[i].identity_if_shown = false;
	}
	if (window)
		add_window(level, aggregate, &groups, window);
	else
		aggregate->deadline = weir_plan_deadline(level->planner, node->inputs[0], NULL, nkeys);
	set_calls(aggregate, aggrefs, arguments, &groups);

	aggregate->final = level->planner->view->options.final && aggregate->deadline.floor;
	if (aggregate->final && !window)
		weir_plan_hold_floors(node->traits, nkeys, aggregate->deadline.column,
							  aggregate->deadline.floor);
	node->updating =
		!aggregate->final && (node->updating || aggrefs != NIL || kind == NODE_SESSION);
	node->sorted = aggregate->final;
	node->grows = false;
	node->has_identity = true;
	node->single_row = nkeys == 0 && !window;
	groups.exprs = list_concat(groups.exprs, aggrefs);
	return groups;
}

/* Whether a key is a text that can equal one with other letters, as 'Oslo' may equal 'OSLO'. */
static bool
has_spellings(const Node *key)
{
	Oid type = getBaseType(exprType(key));
	Oid collation = exprCollation(key);

	if (TypeCategory(type) != TYPCATEGORY_STRING || !OidIsValid(collation))
		return false;
	return !get_collation_isdeterministic(collation) ||
		   (type >= FirstNormalObjectId && !weir_value_is_exact(weir_value_type(type), collation));
}

/*
 * As plan_aggregate().  The operator shows a key as it first came.  But once a row is corrected
 * from 'OSLO' to 'Oslo', the former is nowhere in the input, so a further aggregate picks a
 * spelling that is.  It would have none to pick for a window that is filled in.  If shown is
 * not NULL, it picks among the rows for which that holds.
 */
static Rows
plan_groups(Level *level, Rows rows, List *keys, List *aggrefs, const WindowCall *window,
			bool always_one_row, Expr *shown)
{
	List *calls = list_copy(aggrefs);
	List *respelt = NIL;
	List *outputs = NIL;
	Rows groups;
	ListCell *cell;
	int count;

	foreach(cell, rows.node->updating && !level->planner->view->options.fill ? keys : NIL)
	{
		Expr *key = lfirst(cell);

		if (!has_spellings((Node *) key) || contain_volatile_functions((Node *) key) ||
			!weir_plan_rule_applies(level->planner, "present spellings"))
			continue;
		respelt = lappend_int(respelt, foreach_current_index(cell));
		calls = lappend(calls, weir_expr_aggregate(weir_first_aggregate(), exprType((Node *) key),
												   list_make2(key, weir_expr_spelling(key))));
		llast_node(Aggref, calls)->aggfilter = shown;
	}
	groups = plan_aggregate(level, rows, keys, calls, window, always_one_row);
	if (respelt == NIL)
		return groups;

	count = groups.node->desc->natts - list_length(respelt);
	for (int i = 0; i < count; i++)
		outputs = lappend(outputs, weir_plan_column_var(groups.node, i, 1));
	foreach(cell, respelt)
		lfirst(list_nth_cell(outputs, lfirst_int(cell))) =
			weir_plan_column_var(groups.node, count + foreach_current_index(cell), 1);
	rows = weir_plan_map(level, &groups, NIL, outputs);
	foreach(cell, respelt)
		weir_plan_copy_column(rows.node, lfirst_int(cell), groups.node, lfirst_int(cell));
	rows.node->has_identity = true;
	rows.exprs = list_truncate(groups.exprs, count);
	return rows;
}

/* Whether the groups are windows of fixed bounds, so that an empty one can be named. */
static bool
can_fill(const AggregateNode *aggregate)
{
	return aggregate->deadline.floor && aggregate->node.kind != NODE_SESSION &&
		   (aggregate->node.kind == NODE_HOP ||
			!weir_floor_is_shifted_clock(aggregate->deadline.floor));
}

Expr *
weir_plan_grouping_value(const GroupingFunc *call, List *set)
{
	int bits = 0;
	ListCell *cell;

	foreach(cell, call->refs)
		bits = bits << 1 | (list_member_int(set, lfirst_int(cell)) ? 0 : 1);
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(bits), false,
							  true);
}

/* The groups of one set, with a column for each of exprs: NULL for a key that is not in the set. */
static Rows
complete_set(Level *level, const Rows *groups, List *exprs, List *set)
{
	List *outputs = NIL;
	Rows rows;
	ListCell *cell;

	foreach(cell, exprs)
	{
		Node *expr = lfirst(cell);
		int column = weir_plan_find_column(groups, expr);

		if (IsA(expr, GroupingFunc))
			outputs = lappend(outputs, weir_plan_grouping_value((GroupingFunc *) expr, set));
		else if (column >= 0)
			outputs = lappend(outputs, weir_plan_column_var(groups->node, column, 1));
		else
			outputs = lappend(outputs, weir_plan_null_like(expr));
	}
	rows = weir_plan_map(level, groups, NIL, outputs);
	rows.exprs = exprs;
	return rows;
}

static Node *
null_absent_keys(Node *node, SetKeys *keys)
{
	if (node == NULL || IsA(node, Const) || list_member(keys->present, node))
		return node;
	if (list_member(keys->all, node))
		return (Node *) weir_plan_null_like(node);
	return expression_tree_mutator(node, null_absent_keys, keys);
}

/* The expressions, with NULL for those of keys that are not present. */
List *
weir_plan_null_absent_keys(List *exprs, List *keys, List *present)
{
	return (List *) null_absent_keys((Node *) exprs, &(SetKeys){keys, present});
}

/* Copies of the aggregates, in whose direct arguments a key that is not in the set is NULL. */
static List *
aggrefs_for_set(const Needs *needs, List *keys)
{
	List *aggrefs = copyObject(needs->aggrefs);
	ListCell *cell;

	foreach(cell, aggrefs)
	{
		Aggref *aggref = lfirst(cell);

		aggref->aggdirectargs =
			weir_plan_null_absent_keys(aggref->aggdirectargs, needs->keys, keys);
	}
	return aggrefs;
}

static Rows
plan_set(Level *level, Rows rows, const Needs *needs, List *set, List **fillable)
{
	const WindowCall *window = level->grouped_window;
	List *keys = NIL;
	List *aggrefs;
	Rows groups;
	ListCell *cell;

	foreach(cell, set)
	{
		Expr *key = get_sortgroupref_tle(lfirst_int(cell), level->query->targetList)->expr;

		if (!(window && IsA(key, Var) && ((Var *) key)->varno == (int) window->rti))
			keys = list_append_unique(keys, key);
	}
	keys = list_concat(keys, needs->dependents);
	aggrefs = level->query->groupingSets ? aggrefs_for_set(needs, keys) : needs->aggrefs;
	groups = plan_groups(level, rows, keys, aggrefs, window, set == NIL, NULL);
	groups.exprs =
		list_concat(list_truncate(groups.exprs, list_length(groups.exprs) - list_length(aggrefs)),
					needs->aggrefs);
	if (weir_node_is_grouping(groups.node) && can_fill((AggregateNode *) groups.node))
		*fillable = lappend(*fillable, groups.node);
	return groups;
}

List *
weir_plan_grouping_sets(const Query *query)
{
	List *sets = NIL;
	ListCell *cell;

	if (query->groupingSets == NIL)
	{
		foreach(cell, query->groupClause)
			sets = lappend_int(sets, (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
		return list_make1(sets);
	}
	sets = expand_grouping_sets(query->groupingSets, query->groupDistinct, MAX_GROUPING_SETS);
	if (sets == NIL)
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("a continuous view can have at most %d grouping sets", MAX_GROUPING_SETS));
	return sets;
}

static bool
is_in_all(List *sets, Index ref)
{
	ListCell *cell;

	foreach(cell, sets)
		if (!list_member_int(lfirst(cell), (int) ref))
			return false;
	return true;
}

/* Gives a key the same value in a form that nothing else has. */
static void
set_apart(TargetEntry *key)
{
	CoalesceExpr *apart = makeNode(CoalesceExpr);

	apart->coalescetype = exprType((Node *) key->expr);
	apart->coalescecollid = exprCollation((Node *) key->expr);
	apart->args = list_make1(key->expr);
	apart->location = -1;
	key->expr = (Expr *) apart;
}

/*
 * Columns are known by their expressions.  So a key that some set makes NULL must
 * differ from a second key like it, and a constant one from that same constant.
 */
static void
set_lookalikes_apart(const Query *query, List *sets)
{
	ListCell *cell;
	ListCell *other;

	foreach(cell, query->groupClause)
	{
		TargetEntry *key = get_sortgroupclause_tle(lfirst(cell), query->targetList);

		if (is_in_all(sets, key->ressortgroupref))
			continue;
		foreach(other, query->targetList)
		{
			TargetEntry *target = lfirst(other);

			if (target == key || !equal(target->expr, key->expr))
				continue;
			if (IsA(key->expr, Const))
				set_apart(key);
			else if (get_sortgroupref_clause_noerr(target->ressortgroupref, query->groupClause))
				set_apart(target->resno > key->resno ? target : key);
		}
	}
}

/*
 * In SELECT (SELECT 1), (SELECT 1) + 1 ... GROUP BY ROLLUP (1), PostgreSQL makes only
 * the key itself NULL in the total row.  It has turned each subquery into a parameter
 * of its own, or folded each constant, by the time it looks for keys in other columns.
 * So such a key is given a form that those do not share.
 */
static void
set_fixed_keys_apart(const Level *level, List *sets)
{
	const Query *query = level->query;
	ListCell *cell;

	foreach(cell, query->groupClause)
	{
		TargetEntry *key = get_sortgroupclause_tle(lfirst(cell), query->targetList);
		Node *expr = (Node *) key->expr;

		if (is_in_all(sets, key->ressortgroupref) || IsA(expr, Const) ||
			weir_plan_vars(expr, NULL, NULL) != NIL ||
			!(checkExprHasSubLink(expr) || IsA(eval_const_expressions(NULL, expr), Const)) ||
			!weir_plan_rule_applies(level->planner, "fixed keys apart"))
			continue;
		set_apart(key);
	}
}

Rows
weir_plan_group(Level *level, Rows rows)
{
	const Query *query = level->query;
	Needs needs = {0};
	List *sets = weir_plan_grouping_sets(query);
	List *fillable = NIL;
	List *branches = NIL;
	List *exprs;
	ListCell *cell;

	set_lookalikes_apart(query, sets);
	set_fixed_keys_apart(level, sets);
	needs.keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	find_needs((Node *) list_make2(query->targetList, query->havingQual), &needs);
	exprs = list_concat_copy(needs.keys, needs.dependents);
	if (level->grouped_window)
	{
		int time = weir_plan_extend(level, &rows, list_make1(level->grouped_window->time))[0];

		if (rows.node->traits[time].floor == NULL)
			weir_plan_filter(level, &rows,
							 list_make1(weir_plan_not_null(level->grouped_window->time)));
	}
	else if (weir_unnest_is_partitioned(query))
	{
		/* These rows would have gone into a join, had the subquery not grouped them first. */
		const int *keys = weir_plan_extend(level, &rows, needs.keys);

		if (weir_plan_time_column(rows.node, keys, list_length(needs.keys)) < 0)
			weir_plan_limit_history(level->planner, &rows);
	}
	compute_volatile_filters(level, &rows, needs.aggrefs);
	if (list_length(sets) > 1)
	{
		weir_plan_extend(level, &rows, list_concat_copy(exprs, aggregate_inputs(needs.aggrefs)));
		rows.shared = true;
	}

	exprs = list_concat(list_concat(exprs, needs.aggrefs), needs.groupings);
	foreach(cell, sets)
	{
		Rows *branch = palloc(sizeof(Rows));

		*branch = plan_set(level, rows, &needs, lfirst(cell), &fillable);
		if (list_length(sets) > 1 || needs.groupings != NIL)
			*branch = complete_set(level, branch, exprs, lfirst(cell));
		branches = lappend(branches, branch);
	}
	if (fillable != NIL)
		level->planner->filled = fillable;
	return list_length(sets) > 1 ? weir_plan_union(level, branches, exprs)
								 : *(Rows *) linitial(branches);
}

/*
 * The distinct values of exprs.  For INTERSECT and EXCEPT, sides has a column for each side
 * that is true in its rows and NULL in the others; their counts then follow the values.
 */
Rows
weir_plan_distinct(Level *level, Rows rows, List *exprs, List *sides)
{
	const int *columns = weir_plan_extend(level, &rows, exprs);
	List *counts = NIL;
	ListCell *cell;

	foreach(cell, sides)
		counts =
			lappend(counts, weir_expr_aggregate(F_COUNT_ANY, INT8OID, list_make1(lfirst(cell))));
	if (weir_plan_time_column(rows.node, columns, list_length(exprs)) < 0)
		weir_plan_limit_history(level->planner, &rows);
	return plan_groups(level, rows, exprs, counts, NULL, false, sides ? linitial(sides) : NULL);
}
