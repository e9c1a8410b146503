/*
 * partitioned.h
 *		Which column a result is partitioned by, and what that asks of its plan.
 */
#ifndef WEIR_PLAN_PARTITIONED_H
#define WEIR_PLAN_PARTITIONED_H

#include "plan/planner.h"

/* For a new view: the column, counted from 0.  Raises an error if none will do. */
extern int weir_plan_partition_column(const ViewPlan *plan, Oid view);

/* Once the plan has its deadlines: fits them to the table's partitions, if it has any. */
extern void weir_plan_limit_partitions(const Planner *planner, const PlanNode *root,
									   ViewPlan *plan);

#endif
