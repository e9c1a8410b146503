/*
 * rows.c
 *		Makes nodes, binds expressions to their columns, and computes new columns.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plan/clock.h"
#include "plan/rewrite/query.h"

typedef struct Binding
{
	const Rows *rows;
	int varno;
	int depth;
} Binding;

/* A node whose columns are yet to be described.  Its rows change or grow if an input's do. */
PlanNode *
weir_plan_node(NodeKind kind, Size size, List *inputs, int ncolumns)
{
	PlanNode *node = palloc0(size);
	ListCell *cell;

	if (ncolumns > MaxTupleAttributeNumber - 2)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("query of a continuous view needs more than %d columns at once",
					   MaxTupleAttributeNumber - 2));
	node->kind = kind;
	node->id = -1;
	node->inputs = palloc(list_length(inputs) * sizeof(PlanNode *));
	foreach(cell, inputs)
	{
		PlanNode *input = lfirst(cell);

		node->inputs[node->ninputs++] = input;
		node->updating |= input->updating;
		node->grows |= input->grows;
	}
	node->desc = CreateTemplateTupleDesc(ncolumns);
	node->traits = palloc0(ncolumns * sizeof(ColumnTraits));
	return node;
}

/* A node with all that is known about its input, and room for more columns, or fewer. */
PlanNode *
weir_plan_wrap(NodeKind kind, Size size, PlanNode *input, int nadded)
{
	PlanNode *node = weir_plan_node(kind, size, list_make1(input), input->desc->natts + nadded);

	for (int i = 0; i < Min(input->desc->natts, node->desc->natts); i++)
		weir_plan_copy_column(node, i, input, i);
	node->has_identity = input->has_identity;
	node->single_row = input->single_row;
	node->sorted = input->sorted;
	return node;
}

void
weir_plan_copy_column(PlanNode *node, int column, const PlanNode *from, int from_column)
{
	TupleDescCopyEntry(node->desc, (AttrNumber) (column + 1), from->desc,
					   (AttrNumber) (from_column + 1));
	node->traits[column] = from->traits[from_column];
}

/* Gives a column the type of an expression, and a name to show in weir.rejects. */
void
weir_plan_set_column(PlanNode *node, int column, Expr *expr)
{
	const char *name = "";

	if (IsA(expr, FuncExpr))
		name = get_func_name(((FuncExpr *) expr)->funcid);
	else if (IsA(expr, Aggref))
		name = get_func_name(((Aggref *) expr)->aggfnoid);
	else if (IsA(expr, WindowFunc))
		name = get_func_name(((WindowFunc *) expr)->winfnoid);
	TupleDescInitEntry(node->desc, (AttrNumber) (column + 1), name, exprType((Node *) expr),
					   exprTypmod((Node *) expr), 0);
	TupleDescInitEntryCollation(node->desc, (AttrNumber) (column + 1),
								exprCollation((Node *) expr));
}

void
weir_plan_name_column(PlanNode *node, int column, const char *name)
{
	namestrcpy(&TupleDescAttr(node->desc, column)->attname, name);
}

Var *
weir_plan_column_var(const PlanNode *node, int column, int varno)
{
	Form_pg_attribute attribute = TupleDescAttr(node->desc, column);

	return makeVar(varno, (AttrNumber) (column + 1), attribute->atttypid, attribute->atttypmod,
				   attribute->attcollation, 0);
}

/* The column that holds an expression, or -1. */
int
weir_plan_find_column(const Rows *rows, Node *expr)
{
	ListCell *cell;

	foreach(cell, rows->exprs)
		if (lfirst(cell) != NULL && equal(lfirst(cell), expr))
			return foreach_current_index(cell);
	return -1;
}

/* A column from within a subquery, where only a Var or a call on groups means an outer one. */
static int
find_outer_column(const Rows *rows, Node *expr, int depth)
{
	if (weir_query_level_of(expr) != depth)
		return -1;
	expr = copyObject(expr);
	IncrementVarSublevelsUp(expr, -depth, depth);
	return weir_plan_find_column(rows, expr);
}

static Node *
bind(Node *node, Binding *binding)
{
	int column;

	if (node == NULL || IsA(node, Const))
		return node;
	column = binding->depth == 0 ? weir_plan_find_column(binding->rows, node)
								 : find_outer_column(binding->rows, node, binding->depth);
	if (column >= 0)
	{
		Var *var = weir_plan_column_var(binding->rows->node, column, binding->varno);

		var->varlevelsup = binding->depth;
		return (Node *) var;
	}
	if (!IsA(node, Query))
		return expression_tree_mutator(node, bind, binding);
	binding->depth++;
	node = (Node *) query_tree_mutator((Query *) node, bind, binding, 0);
	binding->depth--;
	return node;
}

/* Replaces what the rows hold with Vars for their columns.  A Query counts as a subquery. */
Node *
weir_plan_bind(const Rows *rows, Node *expr, int varno)
{
	return bind(expr, &(Binding){rows, varno, 0});
}

static Node *
substitute(Node *node, List *outputs)
{
	if (node != NULL && IsA(node, Var))
		return copyObject(list_nth(outputs, ((Var *) node)->varattno - 1));
	return expression_tree_mutator(node, substitute, outputs);
}

/*
 * Takes over the work of the map beneath.  That saves a pass, and as in a plain
 * query an expression is not evaluated for rows that a later filter drops.
 */
static void
absorb_input(MapNode *map)
{
	const MapNode *below = (const MapNode *) map->node.inputs[0];

	if (below->node.kind != NODE_MAP || below->query != NULL ||
		contain_volatile_functions((Node *) below->outputs))
		return;
	map->filters = list_concat_copy(below->filters,
									(List *) substitute((Node *) map->filters, below->outputs));
	map->outputs = (List *) substitute((Node *) map->outputs, below->outputs);
	map->node.inputs[0] = below->node.inputs[0];
	map->settled = below->settled;
	map->remember |= below->remember;
}

static bool
has_identity_column(const PlanNode *node)
{
	for (int i = 0; i < node->desc->natts; i++)
		if (node->traits[i].identity)
			return true;
	return false;
}

/* A map of bound expressions.  The caller says what its columns hold. */
Rows
weir_plan_map(Level *level, const Rows *rows, List *filters, List *outputs)
{
	PlanNode *input = rows->node;
	PlanNode *node =
		weir_plan_node(NODE_MAP, sizeof(MapNode), list_make1(input), list_length(outputs));
	MapNode *map = (MapNode *) node;
	ListCell *cell;

	weir_plan_note_reads(level->planner, input, (Node *) list_make2(filters, outputs));

	/* Asked now, as planning the expressions inlines such functions. */
	map->remember = weir_plan_is_replaceable((Node *) list_make2(filters, outputs));
	/* A column that is tied to no other is still tied to those that are computed from it. */
	for (int i = 0; i < input->desc->natts; i++)
		if (input->traits[i].floor && input->traits[i].base == 0)
			input->traits[i].base = ++level->planner->bases;

	foreach(cell, filters)
		map->filters = lappend(map->filters, expression_planner(lfirst(cell)));
	foreach(cell, outputs)
	{
		Expr *output = lfirst(cell);
		int column = foreach_current_index(cell);

		if (IsA(output, Var))
			weir_plan_copy_column(node, column, input, ((Var *) output)->varattno - 1);
		else
		{
			weir_plan_set_column(node, column, output);
			output = expression_planner(output);
			node->traits[column] = weir_plan_traits(level->planner, output, input->traits);
		}
		map->outputs = lappend(map->outputs, output);
	}
	weir_plan_bridge_bases(node, input);
	node->has_identity =
		input->has_identity && has_identity_column(node) == has_identity_column(input);
	node->single_row = input->single_row;
	node->sorted = input->sorted;
	map->settled = weir_plan_map_deadline(level->planner, input);
	if (!rows->shared)
		absorb_input(map);
	return (Rows){node, NIL, false};
}

/* Computes, with PostgreSQL's executor, the expressions that have subqueries or return sets. */
static void
look_up_expressions(Level *level, Rows *rows, List *exprs)
{
	List *wanted = NIL;
	ListCell *cell;

	weir_plan_scalar_subqueries(level, rows, (Node *) exprs);
	weir_plan_clocks(level, rows, (Node *) exprs);
	foreach(cell, exprs)
	{
		Node *bound = weir_plan_bind(rows, lfirst(cell), 1);

		if (checkExprHasSubLink(bound) || expression_returns_set(bound))
			wanted = list_append_unique(wanted, lfirst(cell));
	}
	if (wanted != NIL)
		weir_plan_lookup(level, rows, NULL, JOIN_INNER, NIL, wanted);
}

/* Adds columns for the expressions that have none yet.  Returns the column of each. */
int *
weir_plan_extend(Level *level, Rows *rows, List *exprs)
{
	int *columns = palloc(list_length(exprs) * sizeof(int));
	List *added = NIL;
	List *outputs = NIL;
	List *held;
	ListCell *cell;

	look_up_expressions(level, rows, exprs);
	held = list_copy(rows->exprs);
	foreach(cell, exprs)
	{
		Node *expr = lfirst(cell);
		int column = weir_plan_find_column(rows, expr);

		/* Two calls of a volatile function are two values. */
		if (column < 0 && !contain_volatile_functions(expr))
			column = weir_plan_find_column(&(Rows){.exprs = held}, expr);
		if (column < 0)
		{
			column = list_length(held);
			held = lappend(held, expr);
			added = lappend(added, weir_plan_bind(rows, expr, 1));
		}
		columns[foreach_current_index(cell)] = column;
	}
	if (added == NIL)
		return columns;

	for (int i = 0; i < rows->node->desc->natts; i++)
		outputs = lappend(outputs, weir_plan_column_var(rows->node, i, 1));
	*rows = weir_plan_map(level, rows, NIL, list_concat(outputs, added));
	rows->exprs = held;
	return columns;
}

/* Adds a column for each of values, and says that it, and no other, holds one of exprs. */
void
weir_plan_hold(Level *level, Rows *rows, List *values, List *exprs)
{
	const int *columns = weir_plan_extend(level, rows, values);
	List *outputs = NIL;
	List *held = NIL;
	ListCell *cell;

	foreach(cell, rows->exprs)
	{
		outputs =
			lappend(outputs, weir_plan_column_var(rows->node, foreach_current_index(cell), 1));
		held = lappend(held, list_member(exprs, lfirst(cell)) ? NULL : lfirst(cell));
	}
	for (int i = 0; i < list_length(values); i++)
		outputs = lappend(outputs, weir_plan_column_var(rows->node, columns[i], 1));
	*rows = weir_plan_map(level, rows, NIL, outputs);
	rows->exprs = list_concat(held, exprs);
}

/* Takes a place in the range table, for Vars of columns that the query does not name. */
Index
weir_plan_reserve_entry(Level *level)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = RTE_RESULT;
	entry->eref = makeAlias("subquery", NIL);
	level->query->rtable = lappend(level->query->rtable, entry);
	return list_length(level->query->rtable);
}

/* Adds a column for each of values, and returns Vars that mean those columns alone. */
List *
weir_plan_copy_values(Level *level, Rows *rows, List *values)
{
	Index rti = weir_plan_reserve_entry(level);
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, values)
		vars = lappend(vars, makeVar((int) rti, (AttrNumber) (foreach_current_index(cell) + 1),
									 exprType(lfirst(cell)), exprTypmod(lfirst(cell)),
									 exprCollation(lfirst(cell)), 0));
	weir_plan_hold(level, rows, values, vars);
	return vars;
}

/*
 * Puts the given columns first.  Of the others it keeps, as hidden columns, those that
 * later nodes need: the time, the timeline, and those that tell one row from another.
 */
static Rows
arrange(Level *level, const Rows *rows, const int *columns, int count)
{
	const PlanNode *input = rows->node;
	int time = weir_plan_time_column(input, NULL, input->desc->natts);
	Bitmapset *taken = NULL;
	List *outputs = NIL;
	List *exprs = NIL;
	Rows result;

	for (int i = 0; i < count; i++)
	{
		outputs = lappend(outputs, weir_plan_column_var(input, columns[i], 1));
		exprs = lappend(exprs, list_nth(rows->exprs, columns[i]));
		taken = bms_add_member(taken, columns[i]);
	}
	for (int i = 0; i < input->desc->natts; i++)
	{
		const ColumnTraits *traits = &input->traits[i];

		if (!bms_is_member(i, taken) &&
			(i == time || traits->timeline || (traits->identity && !traits->identity_if_shown)))
		{
			outputs = lappend(outputs, weir_plan_column_var(input, i, 1));
			exprs = lappend(exprs, NULL);
		}
	}
	result = weir_plan_map(level, rows, NIL, outputs);
	result.exprs = exprs;
	return result;
}

/* Rows whose first columns are the given expressions. */
Rows
weir_plan_project(Level *level, Rows rows, List *exprs)
{
	const int *columns = weir_plan_extend(level, &rows, exprs);

	return arrange(level, &rows, columns, list_length(exprs));
}

/* Makes columns of the keys of an ORDER BY, a PARTITION BY or their like. */
SortColumn *
weir_plan_sort_columns(Level *level, Rows *rows, List *clauses)
{
	const int *columns =
		weir_plan_extend(level, rows, get_sortgrouplist_exprs(clauses, level->query->targetList));
	SortColumn *sort = palloc(list_length(clauses) * sizeof(SortColumn));

	for (int i = 0; i < list_length(clauses); i++)
	{
		const SortGroupClause *clause = list_nth(clauses, i);

		sort[i] = (SortColumn){columns[i], clause->sortop,
							   TupleDescAttr(rows->node->desc, columns[i])->attcollation,
							   clause->nulls_first};
	}
	return sort;
}
