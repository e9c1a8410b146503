/*
 * query.h
 *		Tools for taking Query trees apart and putting them together.
 *
 * A query's "columns" are the entries of its select list that are not junk.  A
 * rule may add columns after those that are there: the names in the query's
 * range table entry still say which belong to its whole row.
 *
 * What is built here is for Weir's planner only, and need not have all the flags
 * that PostgreSQL's would want.
 */
#ifndef WEIR_PLAN_REWRITE_QUERY_H
#define WEIR_PLAN_REWRITE_QUERY_H

#include "plan/planner.h"

/* For query_tree_mutator(): changes one level in place, and leaves its subqueries alone. */
#define WEIR_MUTATE_LEVEL (QTW_DONT_COPY_QUERY | QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES)

/* How many levels up the query is that a Var, aggregate or GROUPING() belongs to; otherwise -1. */
extern int weir_query_level_of(const Node *node);

/*
 * Whether an expression refers to a query that many levels up, or further.  A
 * Query counts as its own expressions do, so with 1 this asks if it is correlated.
 */
extern bool weir_query_refers_up(Node *node, int levels);

static inline bool
weir_query_is_correlated(Query *query)
{
	return weir_query_refers_up((Node *) query, 1);
}

static inline bool
weir_query_groups(const Query *query)
{
	return query->hasAggs || query->groupClause || query->groupingSets || query->havingQual;
}

static inline bool
weir_query_limits(const Query *query)
{
	return query->limitCount || query->limitOffset;
}

/* Whether it forms a group even of no rows, as an aggregate without GROUP BY does. */
extern bool weir_query_is_total(const Query *query);

/* Its LIMIT, if that is a constant and there is no OFFSET; otherwise -1. */
extern int64 weir_query_plain_limit(const Query *query);
extern void weir_query_set_limit(Query *query, int64 limit);

/*
 * Vars with varno rti for the columns of a query.  The second takes the entry of a
 * subquery, or one from weir_plan_given().
 */
extern List *weir_query_columns(const Query *query, Index rti);
extern List *weir_query_entry_columns(const RangeTblEntry *entry, Index rti);

/* Adds a last column.  weir_query_column() does so only if there is none like it. */
extern TargetEntry *weir_query_append(Query *query, Expr *expr);
extern TargetEntry *weir_query_column(Query *query, Expr *expr);

/* A key of GROUP BY or its like, for an entry of a select list. */
extern SortGroupClause *weir_query_key(TargetEntry *target, List *targets);

/* SELECT, with neither columns nor FROM as yet. */
extern Query *weir_query_without_from(void);

/* Adds a query, which is used up, to the FROM of another.  It is the last entry. */
extern void weir_query_join(Query *query, Query *subquery);

/* SELECT * FROM entry.  The entry is number 1. */
extern Query *weir_query_from(RangeTblEntry *entry);

/* SELECT * FROM (query), which takes the query's place and uses it up. */
extern Query *weir_query_wrap(Query *query);

/* The same, in place.  Returns what is now the subquery. */
extern Query *weir_query_nest(Query *query);

/*
 * Hands the ORDER BY of a subquery, entry rti, to its reader.  The keys become
 * columns, and junk entries for them are appended to *targets: a select list, or
 * an aggregate's arguments.  Returns the clauses for that list.
 */
extern List *weir_query_pass_order(Query *subquery, Index rti, List **targets);

/* Queries of the same column types, which are used up, under UNION ALL. */
extern Query *weir_query_union_all(List *branches);

/* Gives a set operation further columns, typed like exprs, once its branches have them. */
extern List *weir_query_widen(Query *query, List *exprs);

/* The test of ANY or of a row comparison, with these values for the subquery's columns. */
extern Node *weir_query_test(const SubLink *link, List *columns);

/* Expressions. */
extern Expr *weir_expr_int8(int64 value);
extern Expr *weir_expr_when(Expr *condition, Expr *result, Expr *otherwise);
extern Expr *weir_expr_coalesce(Expr *first, Expr *second);
extern Expr *weir_expr_is(Expr *expr, BoolTestType test);
extern Expr *weir_expr_spelling(Expr *value);
extern Expr *weir_expr_subquery(Query *query);
extern Aggref *weir_expr_aggregate(Oid function, Oid type, List *args);

#endif
