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
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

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

static bool
reads_sorted_rows(const Planner *planner, const Query *query)
{
	Index rti = first_entry(query);
	const RangeTblEntry *entry = rti ? rt_fetch(rti, query->rtable) : NULL;

	check_stack_depth();
	if (entry == NULL || entry->rtekind != RTE_SUBQUERY ||
		!weir_plan_entry_is_changing(planner, entry))
		return false;
	return entry->subquery->sortClause != NIL ||
		   (keeps_order(entry->subquery) && reads_sorted_rows(planner, entry->subquery));
}

/* The clauses for the order of a query's rows, whose keys are added to targets; or NIL. */
static List *
arriving_order(const Planner *planner, Query *query, List **targets)
{
	Index rti = first_entry(query);
	Query *subquery = rt_fetch(rti, query->rtable)->subquery;

	if (!weir_plan_rule_applies(planner, "order of subqueries"))
		return NIL;
	if (subquery->sortClause == NIL)
		subquery->sortClause = arriving_order(planner, subquery, &subquery->targetList);
	return weir_query_pass_order(subquery, rti, targets);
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
add_to_own_order(const Planner *planner, Query *query)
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
