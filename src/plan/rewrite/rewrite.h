/*
 * rewrite.h
 *		The logical stage: rules that turn a query into another with the same rows.
 *
 * The stage runs between prepare.c, which leaves plain subqueries and Vars, and
 * the physical planner, which turns each clause into nodes.  It takes the rules
 * of rewrite.c in order, and applies each to every level of the query that reads
 * a streaming input, the innermost first.  Other levels go to PostgreSQL's own
 * planner, and must stay as they are.
 *
 * To add a rule:
 *
 * 1. Give it a file in this directory, whose header shows a query before and
 *    after, and a function that changes one level in place.  It should match a
 *    property of the query rather than a shape, and leave to other rules what
 *    they can do.  query.h has the tools.
 * 2. List it in rewrite.c, with the reason for its place if that matters.
 * 3. State outlives the library that wrote it, so a rule may not change the plan
 *    of a view that exists.  If it touches queries that a released version accepted,
 *    it asks weir_plan_rule_applies() once it has found something to change.  And
 *    once it is released itself, it must go on giving the same result.
 *
 * Correlated subqueries are rewritten too, but only when the physical planner
 * comes to them and has their outer rows at hand: see unnest.h.
 */
#ifndef WEIR_PLAN_REWRITE_H
#define WEIR_PLAN_REWRITE_H

#include "plan/rewrite/query.h"

extern void weir_rewrite_query(Planner *planner, Query *query);

/* The rules. */
extern void weir_rewrite_unread(Planner *planner, Query *query);
extern void weir_rewrite_guards(Planner *planner, Query *query);
extern void weir_rewrite_arrays(Planner *planner, Query *query);
extern void weir_rewrite_recursion_limit(Planner *planner, Query *query);
extern void weir_rewrite_sorted(Planner *planner, Query *query);
extern void weir_rewrite_or(Planner *planner, Query *query);
extern void weir_rewrite_merge(Planner *planner, Query *query);
extern void weir_rewrite_bridges(Planner *planner, Query *query);
extern void weir_rewrite_quantifiers(Planner *planner, Query *query);
extern void weir_rewrite_parameters(Planner *planner, Query *query);
extern void weir_rewrite_varying_limit(Planner *planner, Query *query);

/* limits.c: for any LIMIT or OFFSET, what the rule does for one that varies. */
extern void weir_rewrite_limit(Query *query);

#endif
