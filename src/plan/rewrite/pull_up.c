/*
 * pull_up.c
 *		Unnests a subquery by moving its correlated conditions into the join.
 *
 * Any condition can leave a query that only filters.  One that groups, numbers or
 * compares its rows must do so for each outer row apart, and an equality says
 * which rows those are:
 *
 *		a, LATERAL (SELECT max(v) FROM b WHERE b.k = a.k GROUP BY g) q
 *		a JOIN (SELECT max(v), b.k FROM b GROUP BY g, b.k) q ON q.k = a.k
 *
 * Conditions rise in the same way from subqueries in FROM, from inner joins and
 * from the branches of a set operation.  Each function here gives up by leaving
 * the query correlated.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/typcache.h"

#include "plan/rewrite/rewrite.h"
#include "plan/rewrite/unnest.h"

/* A level's correlated conditions, sorted. */
typedef struct Correlation
{
	List *inner; /* each equals its counterpart in outer */
	List *outer;
	List *outer_only;
} Correlation;

static bool pull_up(const Planner *planner, Query *query, Index rti, List **conditions);

/* Returns the conditions that stay, and appends the correlated ones. */
static Node *
take_correlated(List *conditions, List **correlated)
{
	List *kept = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (weir_query_refers_up(lfirst(cell), 1))
			*correlated = lappend(*correlated, lfirst(cell));
		else
			kept = lappend(kept, lfirst(cell));
	}
	return kept ? (Node *) make_ands_explicit(kept) : NULL;
}

/* Appends the conditions of an item of FROM that are correlated, and could as well be in WHERE. */
static bool
pull_from_item(const Planner *planner, Query *query, Node *item, List **where)
{
	JoinExpr *join = (JoinExpr *) item;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
	{
		int rti = ((RangeTblRef *) item)->rtindex;
		Query *subquery = rt_fetch(rti, query->rtable)->subquery;

		if (subquery == NULL || !weir_query_refers_up((Node *) subquery, 2))
			return true;
		return weir_plan_is_streaming(planner, (Node *) subquery) &&
			   !weir_query_is_total(subquery) && pull_up(planner, subquery, rti, where);
	}
	if (join->jointype == JOIN_INNER)
		join->quals = take_correlated(weir_plan_conjuncts(join->quals), where);
	if ((join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT) &&
		!pull_from_item(planner, query, join->larg, where))
		return false;
	return (join->jointype != JOIN_INNER && join->jointype != JOIN_RIGHT) ||
		   pull_from_item(planner, query, join->rarg, where);
}

static bool
pull_from_tree(const Planner *planner, Query *query, List **correlated)
{
	List *where = weir_plan_conjuncts(query->jointree->quals);
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
		if (!pull_from_item(planner, query, lfirst(cell), &where))
			return false;
	query->jointree->quals = take_correlated(where, correlated);
	return true;
}

static bool
is_outer_only(Node *expr)
{
	return weir_plan_vars(expr, NULL, NULL) == NIL && !contain_volatile_functions(expr);
}

/* Returns false if a condition is neither an equality of the two sides nor on the outer alone. */
static bool
sort_conditions(List *conditions, Correlation *correlation)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		Expr *sides[2];
		int outer;

		if (is_outer_only(lfirst(cell)))
		{
			correlation->outer_only = lappend(correlation->outer_only, lfirst(cell));
			continue;
		}
		if (!weir_plan_equality(lfirst(cell), sides))
			return false;
		outer = is_outer_only((Node *) sides[0]) ? 0 : 1;
		if (!is_outer_only((Node *) sides[outer]) ||
			weir_query_refers_up((Node *) sides[1 - outer], 1) ||
			contain_volatile_functions((Node *) sides[1 - outer]))
			return false;
		correlation->inner = lappend(correlation->inner, sides[1 - outer]);
		correlation->outer = lappend(correlation->outer, sides[outer]);
	}
	return true;
}

/* A set operation can be split by keys that all its branches equate with the same outer values. */
static bool
pull_from_branches(const Planner *planner, Query *query, Correlation *correlation)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		Query *branch = lfirst_node(RangeTblEntry, cell)->subquery;
		Correlation own = {0};
		List *conditions = NIL;

		if (branch == NULL)
			continue;
		weir_query_nest(branch);
		if (!pull_from_tree(planner, branch, &conditions) || !sort_conditions(conditions, &own) ||
			own.outer == NIL || own.outer_only != NIL)
			return false;
		own.outer = copyObject(own.outer);
		IncrementVarSublevelsUp((Node *) own.outer, -1, 1);
		if (correlation->outer != NIL && !equal(correlation->outer, own.outer))
			return false;
		correlation->outer = own.outer;
		weir_unnest_partition(branch, own.inner);
	}
	correlation->inner = weir_query_widen(query, correlation->outer);
	return true;
}

static void
join_by_keys(Query *query, Index rti, const Correlation *correlation, List **conditions)
{
	int first = count_nonjunk_tlist_entries(query->targetList);
	ListCell *cell;

	/* These have nothing of the subquery's, so they add no columns. */
	List *outer = (List *) weir_unnest_lift(query, rti, (Node *) correlation->outer);

	*conditions = list_concat(
		*conditions, (List *) weir_unnest_lift(query, rti, (Node *) correlation->outer_only));
	weir_unnest_partition(query, correlation->inner);
	foreach(cell, outer)
	{
		Var *key = makeVarFromTargetEntry(
			(int) rti, list_nth(query->targetList, first + foreach_current_index(cell)));

		*conditions = lappend(
			*conditions,
			make_opclause(lookup_type_cache(key->vartype, TYPECACHE_EQ_OPR)->eq_opr, BOOLOID, false,
						  (Expr *) key, lfirst(cell), InvalidOid, key->varcollid));
	}
}

static bool
pull_up(const Planner *planner, Query *query, Index rti, List **conditions)
{
	Correlation correlation = {0};
	List *correlated = NIL;
	ListCell *cell;

	if (!weir_query_is_correlated(query))
		return true;
	weir_rewrite_limit(query);

	/* A key might be one that some grouping set leaves out. */
	if (query->groupingSets)
		return false;
	if (query->setOperations ? !pull_from_branches(planner, query, &correlation)
							 : !pull_from_tree(planner, query, &correlated))
		return false;
	if (weir_query_is_correlated(query))
		return false;

	if (query->setOperations || weir_query_groups(query) || query->hasWindowFuncs ||
		query->distinctClause)
	{
		if (!sort_conditions(correlated, &correlation))
			return false;
		join_by_keys(query, rti, &correlation, conditions);
		return true;
	}

	/* An as-of join reads the keys of ORDER BY. */
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resjunk = false;
	*conditions =
		list_concat(*conditions, (List *) weir_unnest_lift(query, rti, (Node *) correlated));
	return true;
}

Query *
weir_unnest_pull_up(const Planner *planner, const Query *original, Index rti, List **conditions)
{
	Query *query = castNode(Query, copyObjectImpl(original));

	return pull_up(planner, query, rti, conditions) ? query : NULL;
}
