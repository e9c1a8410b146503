/*
 * sorted.c
 *		Hands a subquery's ORDER BY to the clauses of its reader that depend on order.
 *
 *		SELECT x FROM (SELECT * FROM t ORDER BY y) q LIMIT 1
 *		SELECT x FROM (SELECT * FROM t) q ORDER BY y LIMIT 1
 *
 * In PostgreSQL a subquery's rows arrive sorted, and people rely on that for LIMIT,
 * DISTINCT ON, array_agg(), row_number() OVER () and their like.  Here rows arrive as they
 * change, so each of those is given the order as its own.  It is that of the first item
 * of FROM, and passes through subqueries that only filter, compute and join.
 *
 * A function's rows have an order too, and so have the branches of UNION ALL.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/stream.h"
#include "functions/extreme.h"
#include "plan/rewrite/rewrite.h"
#include "plan/shared.h"

/* A query whose first item is sorted. */
typedef struct Reader
{
	Planner *planner;
	Query *query;
	List *windows; /* of the query as it is written */
} Reader;

/* The entry that FROM begins with, on the kept side of any outer join; or 0. */
static Index
first_entry(const Query *query)
{
	Node *item = query->jointree->fromlist ? linitial(query->jointree->fromlist) : NULL;

	while (item != NULL && IsA(item, JoinExpr))
	{
		const JoinExpr *join = (const JoinExpr *) item;

		item = join->jointype == JOIN_FULL	  ? NULL
			   : join->jointype == JOIN_RIGHT ? join->rarg
											  : join->larg;
	}
	return item ? castNode(RangeTblRef, item)->rtindex : 0;
}

static bool
has_keys(const WindowClause *window)
{
	return window->partitionClause != NIL || window->orderClause != NIL;
}

/* Whether rows leave a query without ORDER BY in the order in which they came. */
static bool
keeps_order(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->windowClause)
		if (has_keys(lfirst(cell)))
			return false;
	return !weir_query_groups(query) && query->distinctClause == NIL;
}

/* Whether FROM, at any depth, has a stream or a continuous view. */
static bool
reads_events(Node *node, void *context)
{
	const RangeTblEntry *entry = (const RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return reads_events((Node *) ((Query *) node)->rtable, NULL);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, reads_events, NULL);
	if (entry->rtekind == RTE_SUBQUERY)
		return reads_events((Node *) entry->subquery, NULL);
	return entry->rtekind == RTE_RELATION &&
		   (weir_is_stream(entry->relid) || weir_is_view(entry->relid));
}

/* Appends the queries of a tree of UNION ALL.  Returns false if it has another operation. */
static bool
list_branches(const Query *query, const Node *operand, List **branches)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) operand;

	check_stack_depth();
	if (IsA(operand, RangeTblRef))
	{
		*branches = lappend(
			*branches, rt_fetch(((const RangeTblRef *) operand)->rtindex, query->rtable)->subquery);
		return true;
	}
	return operation->op == SETOP_UNION && operation->all &&
		   list_branches(query, operation->larg, branches) &&
		   list_branches(query, operation->rarg, branches);
}

static bool has_order(Planner *planner, Query *query);

/* The subquery that FROM begins with, if it has an order. */
static Query *
sorted_item(Planner *planner, Query *query)
{
	Index rti = first_entry(query);
	const RangeTblEntry *entry = rti ? rt_fetch(rti, query->rtable) : NULL;

	if (entry == NULL || entry->rtekind != RTE_SUBQUERY ||
		!weir_plan_entry_is_streaming(planner, entry) || !has_order(planner, entry->subquery))
		return NULL;
	return entry->subquery;
}

/* The functions in FROM whose rows can be numbered. */
static List *
ordered_functions(Planner *planner, Query *query)
{
	Level level = {planner, query};
	List *functions = NIL;

	for (int rti = 1; rti <= list_length(query->rtable); rti++)
		if (rt_fetch(rti, query->rtable)->rtekind == RTE_FUNCTION &&
			!reads_events((Node *) query->rtable, NULL) &&
			weir_plan_whole_row_var(&level, rti) == NULL &&
			weir_plan_window_call(&level, rti) == NULL)
			functions = lappend_int(functions, rti);
	return functions;
}

/* Events have an order of their own, which counts for more than one that nobody has written. */
static bool
reads_sorted_rows(Planner *planner, Query *query)
{
	List *branches = NIL;
	ListCell *cell;

	check_stack_depth();
	if (query->setOperations && list_branches(query, query->setOperations, &branches))
	{
		foreach(cell, branches)
			if (has_order(planner, lfirst(cell)))
				return true;
		return !reads_events((Node *) query, NULL);
	}
	return sorted_item(planner, query) != NULL || ordered_functions(planner, query) != NIL;
}

static bool
has_order(Planner *planner, Query *query)
{
	return query->sortClause != NIL || (keeps_order(query) && reads_sorted_rows(planner, query));
}

/* Adds a junk entry, and returns a clause like the given one for it.  Without one it ascends. */
static SortGroupClause *
add_key(List **targets, Expr *expr, const SortGroupClause *like)
{
	TargetEntry *target =
		makeTargetEntry(expr, (AttrNumber) (list_length(*targets) + 1), NULL, true);
	SortGroupClause *key;

	*targets = lappend(*targets, target);
	key = like ? castNode(SortGroupClause, copyObjectImpl(like)) : weir_query_key(target, *targets);
	key->tleSortGroupRef = assignSortGroupRef(target, *targets);
	return key;
}

static SortGroupClause *
function_order(Query *query, int rti, List **targets)
{
	RangeTblEntry *entry = rt_fetch(rti, query->rtable);
	AttrNumber last;

	if (!entry->funcordinality)
		entry->eref->colnames = lappend(entry->eref->colnames, makeString("ordinality"));
	entry->funcordinality = true;
	last = (AttrNumber) list_length(entry->eref->colnames);
	return add_key(targets, (Expr *) makeVar(rti, last, INT8OID, -1, InvalidOid, 0), NULL);
}

static List *arriving_order(Planner *planner, Query *query, List **targets);

/* By the branch's number, and then by the keys of each branch, which are NULL in the others. */
static List *
union_order(Planner *planner, Query *query, List **targets)
{
	List *branches = NIL;
	List *keys = list_make1(weir_expr_int8(0));
	List *clauses = list_make1(NULL);
	List *owners = list_make1(NULL);
	List *order = NIL;
	ListCell *cell;
	ListCell *key;

	list_branches(query, query->setOperations, &branches);
	foreach(cell, branches)
	{
		Query *branch = lfirst(cell);
		bool sorted =
			branch->sortClause != NIL ||
			(weir_plan_is_streaming(planner, (Node *) branch) && has_order(planner, branch));
		List *own = NIL;

		weir_query_nest(branch);
		foreach(key, sorted ? arriving_order(planner, branch, &own) : NIL)
		{
			keys = lappend(keys, get_sortgroupclause_expr(lfirst(key), own));
			clauses = lappend(clauses, lfirst(key));
			owners = lappend(owners, branch);
		}
	}
	foreach(cell, branches)
	{
		weir_query_append(lfirst(cell), weir_expr_int8(foreach_current_index(cell)));
		for_each_from(key, keys, 1)
			weir_query_append(lfirst(cell),
							  list_nth(owners, foreach_current_index(key)) == lfirst(cell)
								  ? lfirst(key)
								  : weir_plan_null_like(lfirst(key)));
	}
	foreach(key, weir_query_widen(query, keys))
		order = lappend(
			order, add_key(targets, lfirst(key), list_nth(clauses, foreach_current_index(key))));
	return order;
}

/* The clauses for the order of a query's rows, whose keys are added to targets; or NIL. */
static List *
arriving_order(Planner *planner, Query *query, List **targets)
{
	Query *first;
	List *order = NIL;
	ListCell *cell;

	if (!weir_plan_rule_applies(planner, "order of subqueries"))
		return NIL;
	if (query->setOperations)
		return union_order(planner, query, targets);
	first = sorted_item(planner, query);
	if (first != NULL && first->sortClause == NIL)
		first->sortClause = arriving_order(planner, first, &first->targetList);
	if (first != NULL)
		order = weir_query_pass_order(first, first_entry(query), targets);
	foreach(cell, ordered_functions(planner, query))
		order = lappend(order, function_order(query, lfirst_int(cell), targets));
	return order;
}

/* Nothing says whether an aggregate depends on order, so one that is not known may. */
static bool
aggregate_needs_order(Oid function)
{
	const char *name = get_func_name(function);

	if (function >= FirstGenbkiObjectId)
		return weir_extreme_kind(function) == EXTREME_NONE;
	return strncmp(name, "json", strlen("json")) == 0 || strcmp(name, "array_agg") == 0 ||
		   strcmp(name, "string_agg") == 0 || strcmp(name, "xmlagg") == 0;
}

static void
order_aggregate(const Reader *reader, Aggref *call)
{
	if (call->agglevelsup == 0 && call->aggkind == AGGKIND_NORMAL && call->args != NIL &&
		call->aggorder == NIL && call->aggdistinct == NIL && aggregate_needs_order(call->aggfnoid))
		call->aggorder = arriving_order(reader->planner, reader->query, &call->args);
}

static bool
counts_rows(Oid function)
{
	const char *name = get_func_name(function);

	return function < FirstGenbkiObjectId &&
		   (function == F_ROW_NUMBER || function == F_NTILE || strcmp(name, "lag") == 0 ||
			strcmp(name, "lead") == 0);
}

/*
 * Without ORDER BY all rows of a partition are peers.  So ranks do not depend on their
 * order, and a frame in RANGE mode is the whole partition.  Returns the options of the
 * frame that keeps that so under an order, or 0 if the call is to stay as it is.
 */
static int
sorted_frame(const WindowFunc *call, const WindowClause *window)
{
	int options = window->frameOptions;

	if (window->orderClause != NIL || call->winfnoid == F_RANK_ ||
		call->winfnoid == F_DENSE_RANK_ || call->winfnoid == F_PERCENT_RANK_ ||
		call->winfnoid == F_CUME_DIST_)
		return 0;
	if (counts_rows(call->winfnoid))
		return options;
	if (options & (FRAMEOPTION_EXCLUDE_GROUP | FRAMEOPTION_EXCLUDE_TIES))
		return 0;
	if (options & FRAMEOPTION_ROWS)
		return options;
	if (call->winagg && !aggregate_needs_order(call->winfnoid))
		return 0;
	return (options & FRAMEOPTION_EXCLUSION) | FRAMEOPTION_NONDEFAULT | FRAMEOPTION_ROWS |
		   FRAMEOPTION_BETWEEN | FRAMEOPTION_START_UNBOUNDED_PRECEDING |
		   FRAMEOPTION_END_UNBOUNDED_FOLLOWING;
}

/* Moves a call to a window like its own that has the order.  All such windows share its keys. */
static void
order_window(const Reader *reader, WindowFunc *call)
{
	Query *query = reader->query;
	WindowClause *window =
		copyObject(list_nth_node(WindowClause, reader->windows, call->winref - 1));
	ListCell *cell;

	Assert(window->winref == call->winref);
	window->frameOptions = sorted_frame(call, window);
	if (window->frameOptions == 0)
		return;
	if (query->windowClause != reader->windows)
		window->orderClause = llast_node(WindowClause, query->windowClause)->orderClause;
	else
		window->orderClause = arriving_order(reader->planner, query, &query->targetList);
	if (window->orderClause == NIL)
		return;

	for_each_from(cell, query->windowClause, list_length(reader->windows))
	{
		call->winref = window->winref = lfirst_node(WindowClause, cell)->winref;
		if (equal(window, lfirst(cell)))
			return;
	}
	call->winref = window->winref = list_length(query->windowClause) + 1;
	query->windowClause = lappend(list_copy(query->windowClause), window);
}

static bool
order_calls(Node *node, Reader *reader)
{
	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, Aggref))
		order_aggregate(reader, (Aggref *) node);
	else if (IsA(node, WindowFunc) && !weir_query_groups(reader->query))
		order_window(reader, (WindowFunc *) node);
	return expression_tree_walker(node, order_calls, reader);
}

/* The order decides among rows that tie by the query's own.  WITH TIES takes all of those. */
static bool
chooses_rows_by_order(const Query *query)
{
	if (weir_query_groups(query) || query->limitOption == LIMIT_OPTION_WITH_TIES)
		return false;
	return query->hasDistinctOn || (weir_query_limits(query) && query->distinctClause == NIL);
}

static void
add_to_own_order(Planner *planner, Query *query)
{
	List *order = arriving_order(planner, query, &query->targetList);

	if (order != NIL && query->hasDistinctOn)
		order = list_concat(list_difference(query->distinctClause, query->sortClause), order);
	query->sortClause = list_concat_copy(query->sortClause, order);
}

void
weir_rewrite_sorted(Planner *planner, Query *query)
{
	/* The copies of a shared query must stay alike, so all get what any reader may ask for. */
	bool shared = weir_plan_is_shared(query);
	List *unused = NIL;

	if (reads_sorted_rows(planner, query))
	{
		bool passes_on = shared && query->sortClause == NIL && keeps_order(query);

		order_calls((Node *) list_make2(list_copy(query->targetList), query->havingQual),
					&(Reader){planner, query, query->windowClause});
		if (passes_on || chooses_rows_by_order(query))
			add_to_own_order(planner, query);
	}
	if (shared)
		weir_query_pass_order(query, 1, &unused);
}
