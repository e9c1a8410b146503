/*
 * union.c
 *		Plans UNION, INTERSECT and EXCEPT, and the union of grouping sets.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "plan/rewrite/query.h"

static int
event_time_column(const PlanNode *node)
{
	int column = weir_plan_time_column(node, NULL, node->desc->natts);

	return column >= 0 && node->traits[column].floor->clock != CLOCK_POSITION ? column : -1;
}

/* Whether every branch has a time, and all of one type. */
static bool
have_time(List *branches)
{
	Oid type = InvalidOid;
	ListCell *cell;

	foreach(cell, branches)
	{
		const PlanNode *node = ((Rows *) lfirst(cell))->node;
		int column = event_time_column(node);

		if (column < 0 || (OidIsValid(type) && type != TupleDescAttr(node->desc, column)->atttypid))
			return false;
		type = TupleDescAttr(node->desc, column)->atttypid;
	}
	return true;
}

/* Exactly the first columns of a branch, and then its time if wanted. */
static PlanNode *
trim_branch(Level *level, const Rows *branch, int ncolumns, bool with_time)
{
	List *outputs = NIL;

	for (int i = 0; i < ncolumns; i++)
		outputs = lappend(outputs, weir_plan_column_var(branch->node, i, 1));
	if (with_time)
		outputs = lappend(outputs,
						  weir_plan_column_var(branch->node, event_time_column(branch->node), 1));
	return weir_plan_map(level, branch, NIL, outputs).node;
}

/*
 * Whether a column is the same function of a time in every branch.  Only then can it be
 * tied to others: if one branch has ts there and another date_trunc('day', ts), the
 * order of its values says nothing about the order of their times.
 */
static bool
stay_in_step(const PlanNode *node, int column)
{
	for (int i = 0; i < node->ninputs; i++)
	{
		const ColumnTraits *first = &node->inputs[0]->traits[column];
		const ColumnTraits *other = &node->inputs[i]->traits[column];

		if (other->base == 0 || !weir_floors_equal(first->floor, other->floor))
			return false;
	}
	return true;
}

static bool
share_bases(const PlanNode *node, int a, int b)
{
	for (int i = 0; i < node->ninputs; i++)
		if (node->inputs[i]->traits[a].base != node->inputs[i]->traits[b].base)
			return false;
	return true;
}

static void
merge_traits(Planner *planner, PlanNode *node, int column)
{
	ColumnTraits traits = {.floor = node->inputs[0]->traits[column].floor};

	for (int i = 0; i < node->ninputs; i++)
	{
		const ColumnTraits *branch = &node->inputs[i]->traits[column];

		traits.floor = weir_floor_least(traits.floor, branch->floor);
		traits.identity |= branch->identity;
	}
	if (traits.floor && traits.floor->clock == CLOCK_POSITION)
		traits.floor = NULL;
	if (traits.floor && stay_in_step(node, column))
	{
		for (int i = 0; i < column && traits.base == 0; i++)
			if (share_bases(node, i, column))
				traits.base = node->traits[i].base;
		if (traits.base == 0)
			traits.base = ++planner->bases;
	}
	node->traits[column] = traits;
	node->has_identity |= traits.identity;
}

/* branches are Rows whose first columns have the types of exprs, which the result holds. */
Rows
weir_plan_union(Level *level, List *branches, List *exprs)
{
	int ncolumns = list_length(exprs);
	bool with_time = have_time(branches);
	List *inputs = NIL;
	PlanNode *node;
	ListCell *cell;

	foreach(cell, branches)
		inputs = lappend(inputs, trim_branch(level, lfirst(cell), ncolumns, with_time));
	node = weir_plan_node(NODE_UNION, sizeof(PlanNode), inputs, ncolumns + (with_time ? 1 : 0));
	for (int i = 0; i < node->desc->natts; i++)
	{
		weir_plan_copy_column(node, i, node->inputs[0], i);
		if (i < ncolumns)
		{
			weir_plan_set_column(node, i, list_nth(exprs, i));
			TupleDescAttr(node->desc, i)->attname =
				TupleDescAttr(node->inputs[0]->desc, i)->attname;
		}
		merge_traits(level->planner, node, i);
	}
	return (Rows){node, with_time ? lappend(list_copy(exprs), NULL) : list_copy(exprs), false};
}

static Rows plan_operation(Level *level, const SetOperationStmt *operation, int varno);

/* Appends the branches of an operand, with their columns cast to its types. */
static List *
add_branches(Level *level, List *branches, const SetOperationStmt *parent, Node *operand)
{
	const SetOperationStmt *nested = (const SetOperationStmt *) operand;
	Rows *rows = palloc(sizeof(Rows));
	List *columns = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(operand, RangeTblRef))
	{
		Index rti = ((RangeTblRef *) operand)->rtindex;
		Query *query = rt_fetch(rti, level->query->rtable)->subquery;

		/* As an item of FROM, it is looked up as a whole. */
		if (!weir_plan_is_streaming(level->planner, (Node *) query))
			query = weir_query_wrap(query);
		*rows = weir_plan_subquery(level, rti, query, NULL);
	}
	else if (nested->op == SETOP_UNION && nested->all && equal(nested->colTypes, parent->colTypes))
		return add_branches(level, add_branches(level, branches, parent, nested->larg), parent,
							nested->rarg);
	else
		*rows = plan_operation(level, nested, OUTER_VAR);

	foreach(cell, parent->colTypes)
		columns =
			lappend(columns, weir_plan_cast(list_nth(rows->exprs, foreach_current_index(cell)),
											lfirst_oid(cell)));
	*rows = weir_plan_project(level, *rows, columns);
	return lappend(branches, rows);
}

/* Counts each distinct row of the branches in the first nleft of them, and in the others. */
static Rows
count_by_side(Level *level, List *branches, int nleft, List *vars)
{
	int ncolumns = list_length(vars);
	Index rti = weir_plan_reserve_entry(level);
	List *exprs = list_copy(vars);
	ListCell *cell;

	foreach(cell, branches)
	{
		Rows *branch = lfirst(cell);
		bool left = foreach_current_index(cell) < nleft;
		List *columns = list_truncate(list_copy(branch->exprs), ncolumns);

		/* Each side has a column that is NULL on the other. */
		columns =
			list_concat(columns, list_make2(makeBoolConst(true, !left), makeBoolConst(true, left)));
		*branch = weir_plan_project(level, *branch, columns);
	}
	for (AttrNumber side = 1; side <= 2; side++)
		exprs = lappend(exprs, makeVar((int) rti, side, BOOLOID, -1, InvalidOid, 0));
	return weir_plan_distinct(level, weir_plan_union(level, branches, exprs), vars,
							  list_copy_tail(exprs, ncolumns));
}

static Rows
plan_intersect_or_except(const SetOperationStmt *operation, PlanNode *counts, List *vars)
{
	PlanNode *node = weir_plan_wrap(NODE_SETOP, sizeof(SetOpNode), counts, -2);
	SetOpNode *setop = (SetOpNode *) node;

	setop->intersect = operation->op == SETOP_INTERSECT;
	setop->all = operation->all;
	node->updating = counts->updating && (!setop->intersect || counts->inputs[0]->updating);
	node->grows = setop->all && counts->inputs[0]->grows;
	node->single_row &= !setop->all;
	return (Rows){node, list_copy(vars), false};
}

static Rows
plan_operation(Level *level, const SetOperationStmt *operation, int varno)
{
	List *branches = add_branches(level, NIL, operation, operation->larg);
	int nleft = list_length(branches);
	List *vars = NIL;
	Rows rows;

	branches = add_branches(level, branches, operation, operation->rarg);
	for (int i = 0; i < list_length(operation->colTypes); i++)
		vars =
			lappend(vars, makeVar(varno, (AttrNumber) (i + 1), list_nth_oid(operation->colTypes, i),
								  list_nth_int(operation->colTypmods, i),
								  list_nth_oid(operation->colCollations, i), 0));
	if (operation->op != SETOP_UNION)
		return plan_intersect_or_except(operation, count_by_side(level, branches, nleft, vars).node,
										vars);
	rows = weir_plan_union(level, branches, vars);
	return operation->all ? rows : weir_plan_distinct(level, rows, vars, NIL);
}

/* The select list of such a query refers to its leftmost branch. */
Rows
weir_plan_set_operation(Level *level)
{
	Node *leftmost = level->query->setOperations;

	while (IsA(leftmost, SetOperationStmt))
		leftmost = ((SetOperationStmt *) leftmost)->larg;
	return plan_operation(level, castNode(SetOperationStmt, level->query->setOperations),
						  castNode(RangeTblRef, leftmost)->rtindex);
}
