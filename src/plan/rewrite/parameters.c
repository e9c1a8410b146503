/*
 * parameters.c
 *		Computes ahead of a query the values that PostgreSQL reads once for it.
 *
 *		SELECT percentile_cont((SELECT p FROM settings)) WITHIN GROUP (ORDER BY v) FROM t
 *		SELECT q.* FROM (SELECT (SELECT p FROM settings) AS p) d,
 *			LATERAL (SELECT percentile_cont(d.p) WITHIN GROUP (ORDER BY v) FROM t) q
 *
 * Unnesting then makes d.p a key of each group, from which the operator evaluates a direct
 * argument, or of each partition, from which it takes a frame's offset.  A LIMIT is treated
 * alike where a second evaluation, for another row, could give another number.
 *
 * A direct argument that refers to the group's keys is read once for each group.  Its
 * subqueries become further keys, which leaves the groups as they are.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "plan/clock.h"
#include "plan/rewrite/rewrite.h"

/* The query that gives the parameters is entry 2 of the outer one. */
#define PARAMETERS_RTI 2

typedef struct Extraction
{
	Planner *planner;
	Query *query;
	Query *parameters;
	bool direct; /* the walk is within a direct argument */
} Extraction;

static Node *
as_parameter(Query *parameters, Node *expr)
{
	Var *parameter =
		makeVarFromTargetEntry(PARAMETERS_RTI, contain_volatile_functions(expr)
												   ? weir_query_append(parameters, (Expr *) expr)
												   : weir_query_column(parameters, (Expr *) expr));

	parameter->varlevelsup = 1;
	return (Node *) parameter;
}

static bool
is_key(const Query *query, Node *expr)
{
	return list_member(get_sortgrouplist_exprs(query->groupClause, query->targetList), expr);
}

static Node *
extract_arguments(Node *node, Extraction *extraction)
{
	if (node != NULL && IsA(node, Aggref))
	{
		Aggref *call = copyObject((Aggref *) node);
		Extraction within = *extraction;

		within.direct = true;
		call->aggdirectargs = (List *) extract_arguments((Node *) call->aggdirectargs, &within);
		return (Node *) call;
	}
	if (node != NULL && IsA(node, SubLink) && extraction->direct &&
		weir_plan_vars(node, NULL, NULL) == NIL)
		return as_parameter(extraction->parameters, node);
	return expression_tree_mutator(node, extract_arguments, extraction);
}

/* Makes keys of the subqueries that refer to keys.  Returns whether there are others. */
static bool
add_keys(Node *node, Extraction *extraction)
{
	Query *query = extraction->query;
	TargetEntry *key;

	if (node == NULL || (extraction->direct && is_key(query, node)))
		return false;
	if (IsA(node, Aggref))
	{
		Extraction within = *extraction;

		within.direct = true;
		return add_keys((Node *) ((Aggref *) node)->aggdirectargs, &within);
	}
	if (!IsA(node, SubLink) || !extraction->direct)
		return expression_tree_walker(node, add_keys, extraction);
	if (weir_plan_vars(node, NULL, NULL) == NIL)
	{
		extraction->parameters->hasSubLinks = true;
		return false;
	}
	if (query->groupingSets || contain_volatile_functions(node))
		return false;

	/* Were its tables looked up, a change to them would split a group in two. */
	weir_plan_note_reads(extraction->planner, weir_plan_one_row().node, node);
	key = makeTargetEntry((Expr *) copyObject(node),
						  (AttrNumber) (list_length(query->targetList) + 1), NULL, true);
	query->targetList = lappend(query->targetList, key);
	query->groupClause = lappend(query->groupClause, weir_query_key(key, query->targetList));
	return false;
}

/* A filter on the rows' numbers can follow a streaming input or the clock by itself. */
static bool
limit_is_parameter(const Planner *planner, Node *limit)
{
	if (weir_plan_is_repeatable(limit))
		return false;
	return contain_volatile_functions(limit) ||
		   !(weir_query_refers_up(limit, 1) || weir_plan_is_streaming(planner, limit) ||
			 weir_clock_moves(planner, limit));
}

/* The places of the limits and offsets that are to be parameters. */
static List *
find_counts(const Planner *planner, Query *query)
{
	List *places = NIL;
	ListCell *cell;

	if (limit_is_parameter(planner, query->limitCount))
		places = lappend(places, &query->limitCount);
	if (limit_is_parameter(planner, query->limitOffset))
		places = lappend(places, &query->limitOffset);
	foreach(cell, query->windowClause)
	{
		WindowClause *window = lfirst(cell);

		if (!weir_plan_is_repeatable(window->startOffset))
			places = lappend(places, &window->startOffset);
		if (!weir_plan_is_repeatable(window->endOffset))
			places = lappend(places, &window->endOffset);
	}
	return places;
}

void
weir_rewrite_parameters(Planner *planner, Query *query)
{
	Extraction extraction = {planner, query, weir_query_without_from()};
	ListCell *cell;

	add_keys((Node *) list_make2(list_copy(query->targetList), query->havingQual), &extraction);
	if (!extraction.parameters->hasSubLinks && find_counts(planner, query) == NIL)
		return;
	extraction.query = weir_query_nest(query);
	linitial_node(RangeTblEntry, query->rtable)->lateral = true;

	/* Readers of a WITH query share its parameters too. */
	query->queryId = extraction.query->queryId;
	extraction.query->queryId = 0;

	query_tree_mutator(extraction.query, extract_arguments, &extraction, WEIR_MUTATE_LEVEL);
	foreach(cell, find_counts(planner, extraction.query))
	{
		Node **place = lfirst(cell);

		*place = as_parameter(extraction.parameters, *place);
	}

	/* What the parameters have of queries further out is already as far away as from here. */
	IncrementVarSublevelsUp((Node *) extraction.parameters, -1, 1);
	extraction.parameters->hasSubLinks = true;
	weir_query_join(query, extraction.parameters);
}
