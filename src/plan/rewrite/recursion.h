/*
 * recursion.h
 *		The form that a recursive CTE over streaming inputs has in the planner.
 *
 * It is a subquery, SELECT * FROM result, whose range table also has its two terms.
 * They are not in FROM, and no Var refers to them.  So to any rule it looks like a
 * query of one streaming relation, and what is added to its clauses applies to the
 * finished result, as it should.  But the three entries must stay together, in
 * their places, and the terms must keep all their columns.
 *
 * The result, and each reference to the working table, is a named tuplestore with
 * the CTE's name.  Their enrtuples is the same negative number, which no other
 * recursion around them has.  A reference has self_reference set, and the result
 * has inh set for UNION ALL.
 *
 * PostgreSQL returns the rows round by round, so the subquery has an ORDER BY for
 * sorted.c to hand on.  Its key is a Var for one column more than the result has.
 */
#ifndef WEIR_PLAN_REWRITE_RECURSION_H
#define WEIR_PLAN_REWRITE_RECURSION_H

#include "plan/rewrite/query.h"

#define WEIR_RESULT_RTI 1
#define WEIR_START_RTI 2
#define WEIR_TERM_RTI 3 /* the recursive one */

static inline bool
weir_entry_is_recursion(const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_NAMEDTUPLESTORE && entry->enrtuples < 0 && !entry->self_reference;
}

static inline bool
weir_query_is_recursion(const Query *query)
{
	return query->rtable != NIL && weir_entry_is_recursion(linitial(query->rtable));
}

/* Gives a CTE's query that form, after which the CTE is an ordinary one. */
extern void weir_recursion_unfold(Planner *planner, CommonTableExpr *cte);

/*
 * Adds columns to the working table, has the recursive term work on each of their
 * values apart, and has it end with them.  They are those of domain, if not NULL,
 * which the start must end with already, and then the round.  The result gets the
 * domain's too.  Returns them all as the term's own level has them.
 */
extern List *weir_recursion_partition(Query *recursion, RangeTblEntry *domain);

/* Has a term read the rows of a weir_plan_given() in place of the working table. */
extern void weir_recursion_bind(Query *term, const RangeTblEntry *result,
								const RangeTblEntry *given);

/* Makes the round a column of the result's entry, once the terms are planned. */
extern void weir_recursion_show_round(RangeTblEntry *result);

#endif
