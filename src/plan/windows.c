/*
 * windows.c
 *		Plans weir.tumble(), weir.hop() and weir.session() in FROM.
 *
 * A tumbling window is two computed columns.  Hopping windows that are only
 * grouped by are left to the aggregate, which keeps panes; used in any other
 * way, each event becomes a row for each of its windows.  Sessions exist only
 * as groups.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/syscache.h"

#include "plan/planner.h"

#define MAX_WINDOW_ARGS 3

/* NULL unless the range table entry is a plain call of a window function. */
WindowCall *
weir_plan_window_call(const Level *level, Index rti)
{
	const RangeTblEntry *entry = rt_fetch(rti, level->query->rtable);
	Datum values[MAX_WINDOW_ARGS];
	bool isnull[MAX_WINDOW_ARGS];
	const FuncExpr *function;
	WindowCall *call;
	HeapTuple definition;
	List *args;
	Oid type;

	if (entry->rtekind != RTE_FUNCTION || list_length(entry->functions) != 1 ||
		entry->funcordinality)
		return NULL;
	function = (const FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	if (!IsA(function, FuncExpr) || weir_window_kind(function->funcid) == WINDOW_NONE)
		return NULL;

	definition = SearchSysCache1(PROCOID, ObjectIdGetDatum(function->funcid));
	args = expand_function_arguments(function->args, false, function->funcresulttype, definition);
	ReleaseSysCache(definition);
	for (int i = 1; i < list_length(args); i++)
	{
		const Const *arg =
			weir_plan_constant(list_nth(args, i), "a window's size, slide or origin");

		values[i - 1] = arg->constvalue;
		isnull[i - 1] = arg->constisnull;
	}

	call = palloc(sizeof(WindowCall));
	type = exprType(linitial(args));
	call->kind = weir_window_kind(function->funcid);
	call->spec = weir_window_spec(call->kind, type, values, isnull);
	call->rti = rti;
	call->time = type == DATEOID ? weir_plan_cast(linitial(args), TIMESTAMPOID) : linitial(args);
	return call;
}

/* window_start is bound 1, and window_end bound 2. */
Var *
weir_plan_window_var(const WindowCall *call, AttrNumber bound)
{
	return makeVar((int) call->rti, bound, exprType((Node *) call->time), -1, InvalidOid, 0);
}

static bool
uses_whole_row(const Level *level, const WindowCall *call)
{
	ListCell *cell;

	foreach(cell, weir_plan_vars((Node *) level->query, bms_make_singleton((int) call->rti), NULL))
		if (lfirst_node(Var, cell)->varattno == 0)
			return true;
	return false;
}

/* Whether the query uses the window's bounds only as they are, and only as keys of GROUP BY. */
bool
weir_plan_window_is_grouped(const Level *level, const WindowCall *call)
{
	Query *query = level->query;
	Relids window = bms_make_singleton((int) call->rti);
	Query before_grouping = *query;
	bool grouped = false;
	ListCell *cell;

	before_grouping.targetList = NIL;
	before_grouping.havingQual = NULL;
	if (call->kind == WINDOW_TUMBLE || query->groupingSets || uses_whole_row(level, call) ||
		weir_plan_vars((Node *) &before_grouping, window, NULL) != NIL ||
		weir_plan_vars((Node *) weir_plan_aggregates(query), window, NULL) != NIL)
		return false;
	foreach(cell, get_sortgrouplist_exprs(query->groupClause, query->targetList))
	{
		if (weir_plan_vars(lfirst(cell), window, NULL) == NIL)
			continue;
		if (!IsA(lfirst(cell), Var))
			return false;
		grouped = true;
	}
	return grouped;
}

/*
 * The traits of the bounds of hopping windows or sessions, given the floor of the time.
 *
 * The floor of window_start is the first window that ends after the time's floor.  With
 * windows of ten minutes every five, and the watermark at 10:07, that is 10:00, as the
 * one from 09:55 is over.  A session that is still open ends after the watermark, but
 * may have begun at any time, so only its window_end has a floor.
 */
void
weir_plan_window_traits(Planner *planner, const WindowCall *call, const Floor *time,
						ColumnTraits *start, ColumnTraits *end)
{
	const WindowSpec *spec = &call->spec;

	if (time == NULL)
		return;
	end->base = ++planner->bases;
	if (call->kind == WINDOW_SESSION)
	{
		end->floor = weir_floor_shift(time, 1);
		return;
	}
	start->base = end->base;
	start->floor = weir_floor_shift(
		weir_floor_bin(weir_floor_shift(time, -spec->size), spec->slide, spec->origin),
		spec->slide);
	end->floor = weir_floor_shift(start->floor, spec->size);
}

static Expr *
int8_const(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  true);
}

static Expr *
tumbling_bound(const WindowCall *call, Expr *time, int64 shift)
{
	Oid type = exprType((Node *) time);

	return (Expr *) makeFuncExpr(weir_window_bound_function(type), type,
								 list_make4(time, int8_const(call->spec.size),
											int8_const(call->spec.origin), int8_const(shift)),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static void
plan_tumble(Level *level, Rows *rows, const WindowCall *call, int time)
{
	List *exprs = rows->exprs;
	Expr *var = (Expr *) weir_plan_column_var(rows->node, time, 1);
	List *filters = rows->node->traits[time].floor ? NIL : list_make1(weir_plan_not_null(var));
	int count = rows->node->desc->natts;
	List *outputs = NIL;

	for (int i = 0; i < count; i++)
		outputs = lappend(outputs, weir_plan_column_var(rows->node, i, 1));
	outputs = lappend(outputs, tumbling_bound(call, var, 0));
	outputs = lappend(outputs, tumbling_bound(call, var, call->spec.size));
	*rows = weir_plan_map(level, rows, filters, outputs);
	rows->exprs = list_concat_copy(
		exprs, list_make2(weir_plan_window_var(call, 1), weir_plan_window_var(call, 2)));
	weir_plan_name_column(rows->node, count, "window_start");
	weir_plan_name_column(rows->node, count + 1, "window_end");
}

/* Gives each row its windows. */
void
weir_plan_window_rows(Level *level, Rows *rows, const WindowCall *call)
{
	RangeTblRef *item = makeNode(RangeTblRef);
	ColumnTraits bounds[3] = {0};
	int time;
	int first;

	if (call->kind == WINDOW_SESSION)
		weir_plan_refuse("weir.session() other than as plain keys of GROUP BY",
						 "Group by w.window_start and w.window_end, and compute or filter on them "
						 "in the select list, in HAVING or in an outer query.");
	time = weir_plan_extend(level, rows, list_make1(call->time))[0];
	if (call->kind == WINDOW_TUMBLE && !uses_whole_row(level, call))
	{
		plan_tumble(level, rows, call, time);
		return;
	}

	first = rows->node->desc->natts;
	item->rtindex = (int) call->rti;
	weir_plan_window_traits(level->planner, call, rows->node->traits[time].floor, &bounds[1],
							&bounds[2]);
	bounds[1].lower_base = bounds[2].lower_base = rows->node->traits[time].base;
	weir_plan_lookup(level, rows, (Node *) item, JOIN_INNER, NIL, NIL);
	Assert(rows->node->kind == NODE_MAP);
	((MapNode *) rows->node)->hop_overlap =
		call->kind == WINDOW_HOP ? call->spec.size - call->spec.slide : 0;
	((MapNode *) rows->node)->hop_column = time;
	for (int i = first; i < rows->node->desc->natts; i++)
	{
		rows->node->traits[i] = bounds[list_nth_node(Var, rows->exprs, i)->varattno];
		rows->node->traits[i].identity = rows->node->has_identity;
	}
}
