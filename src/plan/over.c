/*
 * over.c
 *		Plans window functions, and the top-N that a filter on a rank makes of one.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "operator/over/over.h"
#include "plan/planner.h"

bool
weir_plan_ranking(const Expr *expr, RankKind *kind)
{
	Oid function = IsA(expr, WindowFunc) ? ((const WindowFunc *) expr)->winfnoid : InvalidOid;

	*kind = function == F_RANK_			? RANK_RANK
			: function == F_DENSE_RANK_ ? RANK_DENSE_RANK
										: RANK_ROW_NUMBER;
	return function == F_ROW_NUMBER || function == F_RANK_ || function == F_DENSE_RANK_;
}

static int *
partition_columns(Level *level, Rows *rows, List *clauses)
{
	return weir_plan_extend(level, rows,
							get_sortgrouplist_exprs(clauses, level->query->targetList));
}

/* The deadline for reading rows in the order of their first sort column, if time allows that. */
static Deadline
order_deadline(Planner *planner, const PlanNode *node, const SortColumn *sort, int nsort,
			   const int *partition, int npartition)
{
	int column = nsort > 0 && node->traits[sort->column].floor ? sort->column : -1;

	if (column >= 0 &&
		sort->sortop !=
			lookup_type_cache(TupleDescAttr(node->desc, column)->atttypid, TYPECACHE_LT_OPR)
				->lt_opr)
		column = -1;
	return weir_plan_deadline_on(planner, node, column, partition, npartition);
}

/*
 * The traits of an operator that can emit any row of a partition until the partition is
 * over.  In the top three of each hour, an event at 10:59 can push out one of 10:00, so
 * the floor of ts drops to that of the hour.  Without a window among the partition's
 * keys no floor is left.
 */
static void
describe_partitioned(PlanNode *node, const int *partition, int npartition, const Deadline *deadline,
					 bool final)
{
	const PlanNode *input = node->inputs[0];

	if (deadline->floor)
		weir_plan_hold_floors(node->traits, input->desc->natts, deadline->column, deadline->floor);
	else
		weir_plan_drop_floors(node->traits, input->desc->natts);
	for (int i = 0; i < input->desc->natts; i++)
		node->traits[i].timeline = i == deadline->timeline;
	for (int i = 0; i < npartition && !final; i++)
		node->traits[partition[i]] = input->traits[partition[i]];
	node->updating = !final;
	node->sorted = final;
}

/* Rows that have no key are told apart by as many of their columns as are shown. */
static void
identify_by_all(PlanNode *node)
{
	for (int i = 0; !node->has_identity && i < node->inputs[0]->desc->natts; i++)
		node->traits[i].identity = node->traits[i].identity_if_shown = true;
	node->has_identity = true;
}

/* Adds a last column for the rank. */
void
weir_plan_rank(Level *level, Rows *rows, List *partition, List *order, RankKind kind, int64 skip,
			   int64 limit)
{
	Planner *planner = level->planner;
	RankNode draft = {.rank = kind, .skip = skip, .limit = limit};
	Deadline by_time;
	RankNode *rank;
	PlanNode *node;
	bool first_come;

	if (limit > PG_INT32_MAX)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a continuous view can keep at most %d rows of a ranking", PG_INT32_MAX));
	draft.npartition = list_length(partition);
	draft.partition = partition_columns(level, rows, partition);
	draft.nsort = list_length(order);
	draft.sort = weir_plan_sort_columns(level, rows, order);
	draft.deadline = weir_plan_deadline(planner, rows->node, draft.partition, draft.npartition);
	draft.final = planner->view->options.final && draft.deadline.floor;
	if (weir_plan_dedup(level, rows, &draft))
		return;
	if (draft.deadline.floor == NULL)
		weir_plan_limit_history(planner, rows);

	/* If the first rows to arrive are the first in rank, none is ever pushed out. */
	by_time = order_deadline(planner, rows->node, draft.sort, draft.nsort, draft.partition,
							 draft.npartition);
	first_come = planner->view->options.final && !draft.final && by_time.floor;
	if (first_come)
		weir_plan_order(rows, by_time, draft.nsort - 1, draft.sort + 1);
	first_come |= draft.nsort == 0 && !rows->node->updating && !draft.final;

	draft.node = *weir_plan_wrap(NODE_RANK, sizeof(RankNode), rows->node, 1);
	rank = memcpy(palloc(sizeof(RankNode)), &draft, sizeof(RankNode));
	node = &rank->node;
	TupleDescInitEntry(node->desc, (AttrNumber) node->desc->natts, "rank", INT8OID, -1, 0);
	describe_partitioned(node, rank->partition, rank->npartition, &rank->deadline, rank->final);
	if (first_come && by_time.floor)
		memcpy(node->traits, rows->node->traits, rows->node->desc->natts * sizeof(ColumnTraits));
	node->updating &= !first_come;
	node->grows = false;

	if (kind == RANK_ROW_NUMBER && limit - skip == 1)
	{
		for (int i = 0; i < node->desc->natts; i++)
			node->traits[i].identity = node->traits[i].identity_if_shown = false;
		for (int i = 0; i < rank->npartition; i++)
			node->traits[rank->partition[i]].identity = true;
		node->has_identity = true;
	}
	identify_by_all(node);
	*rows = (Rows){node, lappend(list_copy(rows->exprs), NULL), false};
}

/* All rows but the first so many.  Like a ranking it adds a last column, which is NULL. */
void
weir_plan_offset(Level *level, Rows *rows, List *order, int64 skip)
{
	const PlanNode *input;
	PlanNode *node;

	weir_plan_rank(level, rows, NIL, order, RANK_ROW_NUMBER, 0, skip);
	node = rows->node;
	input = node->inputs[0];
	((RankNode *) node)->complement = true;
	node->updating = true;
	node->grows = input->grows;
	node->has_identity = input->has_identity;
	for (int i = 0; i < input->desc->natts; i++)
	{
		node->traits[i].identity = input->traits[i].identity;
		node->traits[i].identity_if_shown = input->traits[i].identity_if_shown;
	}
}

static Expr *
fold(Expr *expr)
{
	bool fixed = weir_plan_is_repeatable((Node *) expr) && !contain_var_clause((Node *) expr) &&
				 !contain_agg_clause((Node *) expr);

	return fixed ? (Expr *) weir_plan_constant((Node *) expr, "an argument") : expr;
}

/* Copies of the calls, with their constant arguments evaluated. */
static List *
fold_calls(List *functions)
{
	ListCell *cell;

	functions = copyObject(functions);
	foreach(cell, functions)
	{
		WindowFunc *call = lfirst(cell);
		HeapTuple definition = SearchSysCache1(PROCOID, ObjectIdGetDatum(call->winfnoid));
		ListCell *arg;

		if (!HeapTupleIsValid(definition))
			elog(ERROR, "cache lookup failed for function %u", call->winfnoid);
		if (call->args != NIL && IsA(llast(call->args), NamedArgExpr))
			call->args = expand_function_arguments(call->args, false, call->wintype, definition);
		ReleaseSysCache(definition);
		foreach(arg, call->args)
			lfirst(arg) = fold(lfirst(arg));
	}
	return functions;
}

static Expr *
as_column(Level *level, Rows *rows, Expr *expr)
{
	int column;

	if (expr == NULL || IsA(expr, Const))
		return expr;
	column = weir_plan_extend(level, rows, list_make1(expr))[0];
	return (Expr *) weir_plan_column_var(rows->node, column, 1);
}

static void
compute_arguments(Level *level, Rows *rows, List *functions)
{
	ListCell *cell;

	foreach(cell, functions)
	{
		WindowFunc *function = lfirst(cell);
		Expr *filter = function->aggfilter;
		ListCell *arg;

		/* The filter comes first, so that the arguments see the same value of a volatile one. */
		function->aggfilter = as_column(level, rows, filter);
		foreach(arg, function->args)
			lfirst(arg) = as_column(level, rows, weir_plan_filtered(lfirst(arg), filter));
	}
}

/* An offset that is not a constant is a value of the outer rows, by now: see parameters.c. */
static WindowClause *
fold_frame(const WindowClause *original)
{
	WindowClause *window = castNode(WindowClause, copyObjectImpl(original));

	if (window->startOffset)
		window->startOffset = (Node *) fold((Expr *) window->startOffset);
	if (window->endOffset)
		window->endOffset = (Node *) fold((Expr *) window->endOffset);
	return window;
}

/* Such an offset is the same throughout a partition, and becomes one more of its keys. */
static void
compute_offset(Level *level, Rows *rows, OverNode *over, Node **offset)
{
	if (*offset == NULL || IsA(*offset, Const))
		return;
	*offset = (Node *) as_column(level, rows, (Expr *) *offset);
	for (int i = 0; i < over->npartition; i++)
		if (over->partition[i] == ((Var *) *offset)->varattno - 1)
			return;
	over->partition = repalloc(over->partition, (over->npartition + 1) * sizeof(int));
	over->partition[over->npartition++] = ((Var *) *offset)->varattno - 1;
}

static bool
same_order(const WindowClause *a, const WindowClause *b)
{
	return equal(a->partitionClause, b->partitionClause) && equal(a->orderClause, b->orderClause);
}

/*
 * Rows need no sorting if they come straight from the log and the window goes by
 * their position, or from the same order in an earlier window that held none back.
 */
static bool
arrive_in_order(const PlanNode *input, const OverNode *over, const OverNode *previous)
{
	const Floor *floor = over->deadline.floor;

	while (input->kind == NODE_MAP || input->kind == NODE_GATE)
		input = input->inputs[0];
	if (previous != NULL && input == &previous->node)
		return previous->in_order && same_order(previous->window, over->window) &&
			   weir_over_delay(previous->window, previous->functions) == 0;
	return input->kind == NODE_INPUT && ((const InputNode *) input)->is_stream &&
		   floor->clock == CLOCK_POSITION && weir_floor_is_shifted_clock(floor) && over->nsort == 1;
}

static WindowFunc *
row_number_over(const WindowClause *window)
{
	WindowFunc *call = makeNode(WindowFunc);

	call->winfnoid = F_ROW_NUMBER;
	call->wintype = INT8OID;
	call->winref = window->winref;
	call->location = -1;
	return call;
}

/*
 * PostgreSQL promises that windows of the same order see ties in the same order.
 * So one that is computed by partition numbers its rows for the next, in its
 * last column, and the next sorts by that after its own keys.
 */
static void
keep_order_of_ties(OverNode *over, const OverNode *previous)
{
	SortColumn *sort;

	if (previous == NULL || previous->in_order || !same_order(previous->window, over->window))
		return;
	sort = palloc((over->nsort + 1) * sizeof(SortColumn));
	memcpy(sort, over->sort, over->nsort * sizeof(SortColumn));
	sort[over->nsort++] = (SortColumn){.column = previous->node.desc->natts - 1};
	over->sort = sort;
}

/* Only the last window of a SELECT may wait for later rows: any later one must see them all. */
static void
plan_window(Level *level, Rows *rows, const WindowClause *window, List *functions,
			const OverNode *previous, const WindowClause *next, bool is_last)
{
	Planner *planner = level->planner;
	bool final = planner->view->options.final;
	OverNode draft = {.window = fold_frame(window), .functions = fold_calls(functions)};
	int64 delay = weir_over_delay(draft.window, draft.functions);
	bool waits = delay == WEIR_FOREVER;
	OverNode *over;
	PlanNode *node;
	ListCell *cell;

	weir_over_check(draft.window, draft.functions);
	compute_arguments(level, rows, draft.functions);
	draft.npartition = list_length(window->partitionClause);
	draft.partition = partition_columns(level, rows, window->partitionClause);
	compute_offset(level, rows, &draft, &draft.window->startOffset);
	compute_offset(level, rows, &draft, &draft.window->endOffset);
	draft.nsort = list_length(window->orderClause);
	draft.sort = weir_plan_sort_columns(level, rows, window->orderClause);

	draft.deadline = order_deadline(planner, rows->node, draft.sort, draft.nsort, draft.partition,
									draft.npartition);
	draft.in_order = draft.deadline.floor && (is_last || !waits) &&
					 (final || !rows->node->updating) &&
					 weir_over_is_incremental(draft.window, draft.functions);

	/* In a final view, rows that would wait for a next one are released with their partition. */
	if (final && waits && weir_plan_time_column(rows->node, draft.partition, draft.npartition) >= 0)
		draft.in_order = false;
	if (draft.in_order)
	{
		draft.deadline.grace = 0;
		if (!arrive_in_order(rows->node, &draft, previous))
			weir_plan_order(rows, draft.deadline, draft.nsort - 1, draft.sort + 1);
	}
	else
	{
		draft.deadline = weir_plan_deadline(planner, rows->node, draft.partition, draft.npartition);
		draft.final = final && draft.deadline.floor;
		if (draft.deadline.floor == NULL)
			weir_plan_limit_history(planner, rows);
		keep_order_of_ties(&draft, previous);
		if (next != NULL && same_order(window, next))
		{
			functions = lappend(functions, row_number_over(window));
			draft.functions = lappend(draft.functions, llast(functions));
		}
	}

	draft.node = *weir_plan_wrap(NODE_OVER, sizeof(OverNode), rows->node, list_length(functions));
	over = memcpy(palloc(sizeof(OverNode)), &draft, sizeof(OverNode));
	node = &over->node;
	foreach(cell, functions)
		weir_plan_set_column(node, rows->node->desc->natts + foreach_current_index(cell),
							 lfirst(cell));
	node->sorted = false;
	if (!over->in_order)
	{
		describe_partitioned(node, over->partition, over->npartition, &over->deadline, over->final);
		identify_by_all(node);
	}
	else if (waits)
		weir_plan_drop_floors(node->traits, node->desc->natts);
	else if (delay > 0)
		weir_plan_hold_floors(node->traits, node->desc->natts, over->deadline.column,
							  weir_floor_shift(over->deadline.floor, -delay));
	*rows = (Rows){node, list_concat_copy(rows->exprs, functions), false};
}

static bool
waits_for_rows(const WindowClause *window, List *functions)
{
	return weir_over_delay(fold_frame(window), fold_calls(functions)) == WEIR_FOREVER;
}

/* Moves functions that ignore their frame, such as lead(), to another window of the same order. */
static void
share_windows(List *windows, List **functions)
{
	ListCell *cell;
	ListCell *other;

	foreach(cell, windows)
	{
		const WindowClause *from = lfirst(cell);
		List **moved = &functions[from->winref];

		if (*moved == NIL || weir_over_reads_frame(fold_frame(from), fold_calls(*moved)))
			continue;
		foreach(other, windows)
		{
			const WindowClause *to = lfirst(other);

			if (to == from || functions[to->winref] == NIL || !same_order(from, to) ||
				waits_for_rows(from, *moved) != waits_for_rows(to, functions[to->winref]))
				continue;
			functions[to->winref] = list_concat(functions[to->winref], *moved);
			*moved = NIL;
			break;
		}
	}
}

/* Windows that wait for later rows go last, since they leave the others no watermark to go by. */
static void
plan_windows(Level *level, Rows *rows, List **functions, bool are_last)
{
	List *windows = NIL;
	List *waiting = NIL;
	const OverNode *previous = NULL;
	ListCell *cell;

	share_windows(level->query->windowClause, functions);
	foreach(cell, level->query->windowClause)
	{
		WindowClause *window = lfirst(cell);

		if (functions[window->winref] == NIL)
			continue;
		if (waits_for_rows(window, functions[window->winref]))
			waiting = lappend(waiting, window);
		else
			windows = lappend(windows, window);
	}
	windows = list_concat(windows, waiting);
	foreach(cell, windows)
	{
		const WindowClause *window = lfirst(cell);
		const ListCell *next = lnext(windows, cell);

		plan_window(level, rows, window, functions[window->winref], previous,
					next ? lfirst(next) : NULL, are_last && next == NULL);
		previous = (const OverNode *) rows->node;
	}
}

/* Lists the calls by their window's number.  PostgreSQL's own search expects no subqueries. */
static bool
collect_calls(Node *node, List **functions)
{
	WindowFunc *call = (WindowFunc *) node;

	if (node == NULL || !IsA(node, WindowFunc))
		return expression_tree_walker(node, collect_calls, functions);
	functions[call->winref] = list_append_unique(functions[call->winref], call);
	return false;
}

/* Set-returning functions in the keys of all windows run side by side, ahead of any window. */
static void
expand_keys(Level *level, Rows *rows, List **functions)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, level->query->windowClause)
	{
		const WindowClause *window = lfirst(cell);

		if (functions[window->winref] != NIL)
			keys =
				list_concat(keys, get_sortgrouplist_exprs(list_concat_copy(window->partitionClause,
																		   window->orderClause),
														  level->query->targetList));
	}
	if (expression_returns_set((Node *) keys))
		weir_plan_extend(level, rows, keys);
}

void
weir_plan_window_functions(Level *level, Rows *rows, const RankLimit *rank_limit)
{
	const Query *query = level->query;
	List **functions = palloc0((list_length(query->windowClause) + 1) * sizeof(List *));
	WindowFunc *ranking = NULL;
	const WindowClause *ranked = NULL;
	ListCell *cell;

	collect_calls((Node *) query->targetList, functions);
	expand_keys(level, rows, functions);
	if (rank_limit)
		ranking = (WindowFunc *) get_tle_by_resno(query->targetList, rank_limit->resno)->expr;
	foreach(cell, query->windowClause)
	{
		const WindowClause *window = lfirst(cell);

		if (ranking && ranking->winref == window->winref)
		{
			ranked = window;
			functions[window->winref] = list_delete(functions[window->winref], ranking);
		}
	}
	plan_windows(level, rows, functions, ranked == NULL);

	if (ranked)
	{
		RankKind kind;

		weir_plan_ranking((Expr *) ranking, &kind);
		weir_plan_rank(level, rows, ranked->partitionClause, ranked->orderClause, kind, 0,
					   rank_limit->limit);
		llast(rows->exprs) = ranking;
	}
}
