/*
 * passed_over.h
 *		Rejects the late changes that a view would pass over when it is computed again.
 */
#ifndef WEIR_LIFECYCLE_PASSED_OVER_H
#define WEIR_LIFECYCLE_PASSED_OVER_H

#include "lifecycle/start.h"

/* Whether a view has yet to adopt its table, keeps rows of it, and has no cut to adopt it at. */
extern bool weir_may_pass_over(const ViewProgress *progress);

/*
 * For the statement, before the old view's logs go: rejects such changes among those
 * that it has yet to read.  Leaves a table's cursor where the search has ended.
 */
extern void weir_passed_over_in_backlog(Start *start);

/* For the first step, as the view's owner: the same from there up to a table's present cursor. */
extern void weir_passed_over_in_table(const ViewPlan *plan, ViewProgress *progress, int input,
									  LogCursor from);

/* The first entry of an input whose changes that step must not drop.  A table's read has begun. */
extern int64 weir_passed_over_border(const ViewPlan *plan, const ViewProgress *progress, int input);

#endif
