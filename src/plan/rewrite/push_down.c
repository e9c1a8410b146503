/*
 * push_down.c
 *		Unnests any subquery, by having it read the values that it is wanted for.
 *
 *		a, LATERAL (SELECT max(v) FROM b WHERE b.x < a.x GROUP BY g) q
 *		a JOIN (SELECT max(v), d.x FROM (SELECT DISTINCT x FROM a) d, b
 *				WHERE b.x < d.x GROUP BY g, d.x) q ON q.x IS NOT DISTINCT FROM a.x
 *
 * The domain d takes the place of the outer query.  Whatever else in FROM was
 * correlated is now LATERAL, and is unnested in its turn.  To spare that a domain
 * of its own, d goes as deep as it can: into a correlated subquery in FROM, whose
 * further columns then stand for it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "plan/rewrite/recursion.h"
#include "plan/rewrite/rewrite.h"
#include "plan/rewrite/unnest.h"

/* The name of the columns that weir_unnest_partition() adds.  It is too long for any that a user
 * could give. */
#define OUTER_KEY_NAME "key of the outer rows for which a correlated subquery is computed"

typedef struct Pushing
{
	const Planner *planner;
	RangeTblEntry *domain;
	List *references;
} Pushing;

typedef struct Redirection
{
	List *references;
	List *keys; /* what stands for each */
	int depth;
} Redirection;

void
weir_unnest_partition(Query *query, List *keys)
{
	bool groups = weir_query_groups(query);
	ListCell *cell;

	Assert(!weir_query_limits(query));
	foreach(cell, keys)
	{
		TargetEntry *column = weir_query_append(query, lfirst(cell));
		SortGroupClause *key = weir_query_key(column, query->targetList);
		ListCell *window;

		column->resname = OUTER_KEY_NAME;
		if (groups)
			query->groupClause = lappend(query->groupClause, key);
		if (query->groupingSets)
			query->groupingSets = lappend(
				query->groupingSets,
				makeGroupingSet(GROUPING_SET_SIMPLE, list_make1_int(key->tleSortGroupRef), -1));
		if (query->distinctClause)
			query->distinctClause = lappend(query->distinctClause, key);
		foreach(window, query->windowClause)
			lfirst_node(WindowClause, window)->partitionClause =
				lappend(list_copy(lfirst_node(WindowClause, window)->partitionClause), key);
	}
}

bool
weir_unnest_is_partitioned(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const char *name = lfirst_node(TargetEntry, cell)->resname;

		if (name != NULL && strcmp(name, OUTER_KEY_NAME) == 0)
			return true;
	}
	return false;
}

static Node *
redirect(Node *node, Redirection *redirection)
{
	int level;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Redirection within = *redirection;

		within.depth++;
		return (Node *) query_tree_mutator((Query *) node, redirect, &within, 0);
	}
	level = weir_query_level_of(node);
	if (level <= redirection->depth)
		return expression_tree_mutator(node, redirect, redirection);

	node = copyObject(node);
	IncrementVarSublevelsUp(node, -level, level);
	foreach(cell, redirection->references)
	{
		if (equal(lfirst(cell), node))
		{
			Var *key =
				copyObject(list_nth_node(Var, redirection->keys, foreach_current_index(cell)));

			key->varlevelsup = redirection->depth;
			return (Node *) key;
		}
	}
	elog(ERROR, "subquery refers to a value that its outer rows lack");
}

/* A subquery in FROM that can read the domain for the whole query, or 0. */
static int
find_carrier(const Planner *planner, const Query *query)
{
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
	{
		int rti = IsA(lfirst(cell), RangeTblRef) ? ((RangeTblRef *) lfirst(cell))->rtindex : 0;
		const RangeTblEntry *entry = rti > 0 ? rt_fetch(rti, query->rtable) : NULL;

		if (entry && entry->subquery && weir_plan_lateral_vars(entry) == NIL &&
			weir_query_is_correlated(entry->subquery) && !weir_query_is_total(entry->subquery) &&
			weir_plan_entry_is_streaming(planner, entry))
			return rti;
	}
	return 0;
}

static void push_down(const Pushing *pushing, Query *query);

/* Has a query take its outer values from keys, which its own FROM gives. */
static void
read_keys(const Pushing *pushing, Query *query, List *keys)
{
	Redirection redirection = {pushing->references, keys};
	ListCell *cell;

	query_tree_mutator(query, redirect, &redirection, QTW_DONT_COPY_QUERY);
	foreach(cell, query->rtable)
		lfirst_node(RangeTblEntry, cell)->lateral |= weir_plan_lateral_vars(lfirst(cell)) != NIL;
}

/* The start reads the domain, and each row hands its values on to those that come of it. */
static List *
push_into_recursion(const Pushing *pushing, Query *query)
{
	const RangeTblEntry *result = rt_fetch(WEIR_RESULT_RTI, query->rtable);
	Query *start = rt_fetch(WEIR_START_RTI, query->rtable)->subquery;
	int ncolumns = list_length(result->coltypes);
	List *keys;

	weir_query_nest(start);
	push_down(pushing, start);
	keys = weir_recursion_partition(query, pushing->domain);
	read_keys(pushing, rt_fetch(WEIR_TERM_RTI, query->rtable)->subquery, keys);
	return list_copy_tail(weir_query_entry_columns(result, WEIR_RESULT_RTI), ncolumns);
}

/* Has FROM give the domain's columns, and returns them. */
static List *
add_domain(const Pushing *pushing, Query *query)
{
	int carrier = find_carrier(pushing->planner, query);
	RangeTblRef *item;

	if (weir_query_is_recursion(query))
		return push_into_recursion(pushing, query);
	if (carrier > 0)
	{
		Query *subquery = rt_fetch(carrier, query->rtable)->subquery;
		List *columns;

		push_down(pushing, subquery);
		columns = weir_query_columns(subquery, carrier);
		return list_copy_tail(columns,
							  list_length(columns) - list_length(pushing->domain->coltypes));
	}
	query->rtable = lappend(query->rtable, copyObject(pushing->domain));
	item = makeNode(RangeTblRef);
	item->rtindex = list_length(query->rtable);
	query->jointree->fromlist = lcons(item, query->jointree->fromlist);
	return weir_query_entry_columns(pushing->domain, item->rtindex);
}

static void
push_down(const Pushing *pushing, Query *query)
{
	List *keys;
	ListCell *cell;

	check_stack_depth();
	weir_rewrite_limit(query);
	if (query->setOperations)
	{
		/* Nested, since a branch may be a total, or be PostgreSQL's to plan. */
		foreach(cell, query->rtable)
		{
			Query *branch = lfirst_node(RangeTblEntry, cell)->subquery;

			if (branch == NULL)
				continue;
			weir_query_nest(branch);
			push_down(pushing, branch);
		}
		keys = weir_query_widen(query, weir_query_entry_columns(pushing->domain, 1));
	}
	else
	{
		keys = add_domain(pushing, query);
		read_keys(pushing, query, keys);
	}
	weir_unnest_partition(query, keys);
}

Query *
weir_unnest_push_down(const Planner *planner, const Query *original, RangeTblEntry *domain,
					  List *references)
{
	Query *query = castNode(Query, copyObjectImpl(original));

	push_down(&(Pushing){planner, domain, references}, query);
	Assert(!weir_query_is_correlated(query));
	return query;
}
