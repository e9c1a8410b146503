/*
 * lateral.h
 *		Joins rows to a subquery that may refer to them.
 */
#ifndef WEIR_PLAN_LATERAL_H
#define WEIR_PLAN_LATERAL_H

#include "plan/rewrite/unnest.h"

/*
 * Afterwards the rows hold the columns of subquery->query, from which those of the
 * original can be computed.  The clause's right side need not be set.
 */
extern void weir_plan_apply(Level *level, Rows *rows, const Unnested *subquery, JoinClause clause);

#endif
