/*
 * lookup.c
 *		Builds the query that joins a batch to tables, functions and subqueries.
 *
 * The query has the range table of the level that it comes from, so the Vars of
 * the looked-up item stay as they are.  Entries that are not part of the item
 * are emptied, and the batch is added at the end.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "operator/subquery.h"
#include "plan/clock.h"

static RangeTblEntry *
make_entry(RTEKind kind)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = kind;
	entry->eref = makeAlias("lookup", NIL);
	return entry;
}

static List *
item_range_table(const Level *level, const Rows *rows, Relids members)
{
	int batch = list_length(level->query->rtable) + 1;
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, level->query->rtable)
	{
		RangeTblEntry *entry = make_entry(RTE_RESULT);

		if (bms_is_member(foreach_current_index(cell) + 1, members))
			entry = copyObject(lfirst(cell));
		if (entry->lateral)
		{
			entry->subquery = (Query *) weir_plan_bind(rows, (Node *) entry->subquery, batch);
			entry->functions = (List *) weir_plan_bind(rows, (Node *) entry->functions, batch);
			entry->tablefunc = (TableFunc *) weir_plan_bind(rows, (Node *) entry->tablefunc, batch);
			entry->values_lists =
				(List *) weir_plan_bind(rows, (Node *) entry->values_lists, batch);
		}
		entry->joinaliasvars = (List *) weir_plan_bind(rows, (Node *) entry->joinaliasvars, batch);
		entries = lappend(entries, entry);
	}
	return lappend(entries, weir_subquery_batch_entry(rows->node->desc));
}

/* Sets FROM and WHERE: the batch, and the item if there is one. */
static void
set_join_tree(Query *query, Node *item, JoinType type, Node *condition)
{
	RangeTblRef *batch = makeNode(RangeTblRef);
	JoinExpr *join;

	batch->rtindex = list_length(query->rtable);
	if (item == NULL || type == JOIN_INNER)
	{
		query->jointree =
			makeFromExpr(item ? list_make2(batch, item) : list_make1(batch), condition);
		return;
	}
	query->rtable = lappend(query->rtable, make_entry(RTE_JOIN));
	llast_node(RangeTblEntry, query->rtable)->jointype = type;
	join = makeNode(JoinExpr);
	join->jointype = type;
	join->larg = (Node *) batch;
	join->rarg = item;
	join->quals = condition;
	join->rtindex = list_length(query->rtable);
	query->jointree = makeFromExpr(list_make1(join), NULL);
}

static Query *
build_query(const Level *level, const Rows *rows, Node *item, JoinType type, List *conditions,
			List *exprs)
{
	Relids members = item ? weir_relids_in_join_tree(item) : NULL;
	int batch = list_length(level->query->rtable) + 1;
	Query *query = makeNode(Query);
	List *targets = (List *) weir_plan_bind(rows, (Node *) exprs, batch);
	ListCell *cell;

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->hasSubLinks = true;
	query->hasRowSecurity = level->query->hasRowSecurity;
	query->hasTargetSRFs = expression_returns_set((Node *) targets);
	query->rtable = item_range_table(level, rows, members);
	set_join_tree(query, weir_plan_bind(rows, item, batch), type,
				  weir_plan_bind(rows, (Node *) make_ands_explicit(conditions), batch));

	targets = lappend(targets, makeVar(batch, (AttrNumber) (rows->node->desc->natts + 1), INT4OID,
									   -1, InvalidOid, 0));
	foreach(cell, targets)
		query->targetList =
			lappend(query->targetList,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									NULL, false));
	return weir_complete_query(query, level->query);
}

static void
add_lookup(Level *level, Rows *rows, Node *item, JoinType type, List *conditions, List *exprs)
{
	PlanNode *input = rows->node;
	PlanNode *node;
	MapNode *map;
	ListCell *cell;

	node = weir_plan_wrap(NODE_MAP, sizeof(MapNode), input, list_length(exprs));
	map = (MapNode *) node;
	map->query = build_query(level, rows, item, type, conditions, exprs);
	map->settled = weir_plan_map_deadline(level->planner, input);
	weir_plan_note_reads(level->planner, input, (Node *) map->query);
	node->single_row &= item == NULL && !map->query->hasTargetSRFs;

	foreach(cell, exprs)
	{
		int column = input->desc->natts + foreach_current_index(cell);
		const Var *var = lfirst(cell);

		weir_plan_set_column(node, column, lfirst(cell));
		if (item && var->varattno > 0)
			weir_plan_name_column(
				node, column,
				get_rte_attribute_name(rt_fetch(var->varno, level->query->rtable), var->varattno));
	}
	*rows = (Rows){node, list_concat_copy(rows->exprs, exprs), false};
}

/* The columns that the map beneath computes, and that could as well wait for the query. */
static Bitmapset *
columns_to_postpone(const Rows *rows, Query *query, int batch)
{
	const MapNode *map = (const MapNode *) rows->node;
	Bitmapset *columns = NULL;
	ListCell *cell;

	if (rows->shared || map->node.kind != NODE_MAP || map->query != NULL || map->remember)
		return NULL;
	foreach(cell, map->outputs)
	{
		Node *output = lfirst(cell);
		const ColumnTraits *traits = &map->node.traits[foreach_current_index(cell)];

		if (!IsA(output, Var) && contain_var_clause(output) && weir_plan_is_repeatable(output) &&
			traits->floor == NULL && !traits->timeline && !traits->identity)
			columns = bms_add_member(columns, foreach_current_index(cell));
	}
	foreach(cell, weir_plan_vars((Node *) query, bms_make_singleton(batch), NULL))
		columns = bms_del_member(columns, lfirst_node(Var, cell)->varattno - 1);
	return columns;
}

/* Points Vars at a map's outputs instead of its input, adding the outputs that this takes. */
static Node *
pass_through(Node *node, List **outputs)
{
	Var *var;
	ListCell *cell;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, pass_through, outputs);
	*outputs = list_append_unique(*outputs, node);
	var = copyObject((Var *) node);
	foreach(cell, *outputs)
		if (equal(lfirst(cell), node))
			var->varattno = (AttrNumber) (foreach_current_index(cell) + 1);
	return (Node *) var;
}

/*
 * Has the map beneath leave some columns NULL, and pass on what they are
 * computed from.  Returns the expressions that give all its former columns.
 */
static List *
postpone(Rows *rows, const Bitmapset *columns)
{
	const MapNode *old = (const MapNode *) rows->node;
	int count = old->node.desc->natts;
	List *outputs = list_copy(old->outputs);
	List *later = NIL;
	PlanNode *node;
	MapNode *map = palloc(sizeof(MapNode));

	for (int i = 0; i < count; i++)
	{
		Node *output = list_nth(old->outputs, i);

		if (bms_is_member(i, columns))
		{
			later = lappend(later, pass_through(output, &outputs));
			lfirst(list_nth_cell(outputs, i)) = weir_plan_null_like(output);
		}
		else
			later = lappend(later, weir_plan_column_var(&old->node, i, 1));
	}

	node = weir_plan_wrap(NODE_MAP, sizeof(PlanNode), rows->node, list_length(outputs) - count);
	node->inputs[0] = old->node.inputs[0];
	rows->exprs = list_copy(rows->exprs);
	for (int i = count; i < list_length(outputs); i++)
	{
		weir_plan_copy_column(node, i, node->inputs[0],
							  list_nth_node(Var, outputs, i)->varattno - 1);
		node->traits[i] = (ColumnTraits){0};
		rows->exprs = lappend(rows->exprs, NULL);
	}
	*map = *old;
	map->node = *node;
	map->outputs = outputs;
	rows->node = &map->node;
	return later;
}

/* generate_series(current_date - 6, current_date) is looked up again when its arguments move. */
static void
plan_moving_arguments(Level *level, Rows *rows, const RangeTblRef *item)
{
	RangeTblEntry *entry = rt_fetch(item->rtindex, level->query->rtable);
	Node *arguments = (Node *) list_make3(entry->functions, entry->tablefunc, entry->values_lists);

	if (!weir_clock_moves(level->planner, arguments))
		return;
	weir_plan_clocks(level, rows, arguments);
	entry->lateral = true;
}

/*
 * Joins the rows to a looked-up item of FROM, whose columns are added.  Without
 * an item, filters them and adds the given expressions.
 *
 * As in a plain query, a subquery's columns are not computed for the rows that
 * the conditions drop: they might fail on just those.
 */
void
weir_plan_lookup(Level *level, Rows *rows, Node *item, JoinType type, List *conditions, List *exprs)
{
	Rows before;
	Bitmapset *postponed = NULL;
	List *outputs;
	int column = -1;

	if (item && IsA(item, RangeTblRef))
		plan_moving_arguments(level, rows, (RangeTblRef *) item);
	before = *rows;
	if (item)
		exprs = weir_plan_vars((Node *) level->query, weir_relids_in_join_tree(item), item);
	if (conditions != NIL)
		postponed =
			columns_to_postpone(rows, build_query(level, rows, item, type, conditions, exprs),
								list_length(level->query->rtable) + 1);
	if (bms_is_empty(postponed))
	{
		add_lookup(level, rows, item, type, conditions, exprs);
		return;
	}

	outputs = postpone(rows, postponed);
	add_lookup(level, rows, item, type, conditions, exprs);
	for (int i = rows->node->inputs[0]->desc->natts; i < rows->node->desc->natts; i++)
		outputs = lappend(outputs, weir_plan_column_var(rows->node, i, 1));
	*rows = weir_plan_map(level, rows, NIL, outputs);
	rows->exprs = list_concat_copy(before.exprs, exprs);
	while ((column = bms_next_member(postponed, column)) >= 0)
		weir_plan_copy_column(rows->node, column, before.node, column);
}
