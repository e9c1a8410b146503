/*
 * shared.h
 *		WITH queries that are read more than once.
 */
#ifndef WEIR_PLAN_SHARED_H
#define WEIR_PLAN_SHARED_H

#include "plan/planner.h"

/*
 * The copies of such a query have a number in queryId, which is unused in a subquery and
 * survives copying.  It is even unless the query is volatile.  A rule must leave them alike.
 */
static inline bool
weir_plan_is_shared(const Query *query)
{
	return query->queryId != 0;
}

static inline bool
weir_plan_is_shared_volatile(const Query *query)
{
	return query->queryId % 2 != 0;
}

extern void weir_plan_share(Planner *planner, CommonTableExpr *cte);
extern Query *weir_plan_shared(Planner *planner, const Query *query, const RankLimit *rank_limit);

#endif
