/*
 * first_step.h
 *		The first reads of a step whose views follow tables that they have yet to read.
 */
#ifndef WEIR_RUNTIME_FIRST_STEP_H
#define WEIR_RUNTIME_FIRST_STEP_H

#include "runtime/step.h"

/* Before the step's snapshot is taken.  False if a table of the current part is locked. */
extern bool weir_first_step_lock(Step *step);

/*
 * Under that snapshot, before any part runs.  Returns about how many rows the
 * tables have, or -1 if the step must begin again.  The second must follow either way.
 */
extern int64 weir_first_step_prepare(Step *step);
extern void weir_first_step_end(Step *step);

/* Tells the board how far a part has got. */
extern void weir_first_step_report(const StepPart *part);

#endif
