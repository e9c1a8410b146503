/*
 * estimate.h
 *		Estimates the rows of joins from the tables' statistics.
 *
 * Only for a view that is choosing its plan: the answers change with the data.
 */
#ifndef WEIR_PLAN_OPTIMIZE_ESTIMATE_H
#define WEIR_PLAN_OPTIMIZE_ESTIMATE_H

#include "plan/planner.h"

/* The share of rows that is taken to pass a condition about which nothing is known. */
#define WEIR_UNKNOWN_SELECTIVITY 0.5

typedef struct Estimator Estimator;

/* For the inner join of some items of the query's FROM. */
extern Estimator *weir_estimator_create(const Planner *planner, const Query *query, List *trees,
										List *conditions);

/* The rows of the join of just these relations, with the conditions that need no others. */
extern double weir_estimator_rows(const Estimator *estimator, Relids relids);

#endif
