/*
 * outlive.h
 *		What a view that is computed again knows of its tables' deleted rows.
 */
#ifndef WEIR_LIFECYCLE_OUTLIVE_H
#define WEIR_LIFECYCLE_OUTLIVE_H

#include "lifecycle/restart.h"

/* The times of a view that has read nothing; NULL if none of its tables has event time. */
extern TableTime *weir_outlive_blank(const ViewPlan *plan);

/* Hands the old progress row's times on to the new one, and fills start->gone for tables. */
extern void weir_outlive_assess(Start *start, RestartOptions options);

/* Call once the new progress row says which rows are kept. */
extern void weir_outlive_finish(Start *start, RestartOptions options);

#endif
