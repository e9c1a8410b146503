/*
 * shared.c
 *		Checks a WITH query that is read more than once.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "plan/shared.h"

void
weir_plan_share(Planner *planner, const CommonTableExpr *cte)
{
	if (cte->cterefcount > 1 && contain_volatile_functions(cte->ctequery))
		weir_plan_refuse("a WITH query that is volatile and read more than once",
						 "Make it a continuous view of its own, and read that.");
}
