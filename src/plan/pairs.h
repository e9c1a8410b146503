/*
 * pairs.h
 *		Finds the joins that compare each row with all those of a followed table.
 */
#ifndef WEIR_PLAN_PAIRS_H
#define WEIR_PLAN_PAIRS_H

#include "plan/planner.h"

/* The table, if the node is such a join; else InvalidOid. */
extern Oid weir_plan_paired_table(const ViewPlan *plan, const PlanNode *node);

/* What the query's author can do about it. */
extern const char *weir_plan_pairs_hint(const ViewDefinition *view, const ViewPlan *plan,
										Oid table);

extern void weir_plan_remark_on_pairs(const Planner *planner);

#endif
