/*
 * unnest.h
 *		Rewrites a correlated subquery into one that can be joined to its outer rows.
 *
 * This follows Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).  The
 * subquery is computed once, for all outer rows together, with further columns
 * that say which of them each row is for.  There are three steps:
 *
 * 1. outputs.c moves what it can of the select list into the outer query.
 * 2. pull_up.c tries to move the correlated conditions there too.  That is all it
 *    takes if they are equalities, or if the subquery only filters.
 * 3. Otherwise push_down.c gives the subquery its "domain" to read: the distinct
 *    values that the outer rows have for it.  That always works.
 *
 * Subqueries are unnested from the outside in, so each refers only to the query
 * directly around it.  Those within it may be correlated with it afterwards, and
 * have their turn when it is planned.
 */
#ifndef WEIR_PLAN_REWRITE_UNNEST_H
#define WEIR_PLAN_REWRITE_UNNEST_H

#include "plan/rewrite/query.h"

/* A subquery that is to be entry rti of the outer query.  All expressions are the outer query's. */
typedef struct Unnested
{
	Query *query;
	Index rti;
	List *columns; /* the value of each of the original's columns */

	/*
	 * The original is an aggregate without GROUP BY, which has one row even where
	 * query has none.  So the join must be a left one.  The columns allow for that,
	 * and the row counts if all of having holds.
	 */
	bool total;
	List *having;
} Unnested;

/*
 * outputs.c.  Moves all columns of a total, and with correlated_too those of any other
 * query that refer to the outer one.  These are not NULL by themselves where a left
 * join finds no row.  Neither function changes its argument.
 */
extern Unnested weir_unnest_outputs(const Query *original, Index rti, bool correlated_too);
extern Query *weir_unnest_at_most_one_row(Query *original);

/* Whether a left join found a row.  Ask before the subquery is planned. */
extern Expr *weir_unnest_found(const Unnested *unnested);

/*
 * Makes an expression of a subquery, entry rti, into one of the query around it.  The
 * subquery is given the columns that this needs.
 */
extern Node *weir_unnest_lift(Query *query, Index rti, Node *expr);

/*
 * pull_up.c.  Returns a copy of the query that is not correlated, and appends the
 * conditions by which to join it; or returns NULL.
 */
extern Query *weir_unnest_pull_up(const Planner *planner, const Query *original, Index rti,
								  List **conditions);

/*
 * push_down.c.  The first columns of domain are the values of references, which
 * are all the expressions of the outer query that the subquery has.  Returns a
 * copy that is not correlated, and that ends with all of the domain's columns.
 */
extern Query *weir_unnest_push_down(const Planner *planner, const Query *original,
									RangeTblEntry *domain, List *references);

/* Has the query group, number and tell apart its rows within each value of some last columns. */
extern void weir_unnest_partition(Query *query, List *keys);
extern bool weir_unnest_is_partitioned(const Query *query);

/* totals.c.  Leaves only the aggregates of a total in a subquery of it. */
extern void weir_unnest_split_total(Query *query);

/* A total that only takes the min() or max() of a column, as ORDER BY with LIMIT 1; or NULL. */
extern Query *weir_unnest_extreme(const Query *total);

#endif
