/*
 * prepare.h
 *		Locks a view for a step, and decides whether it may run.
 */
#ifndef WEIR_RUNTIME_PREPARE_H
#define WEIR_RUNTIME_PREPARE_H

#include "runtime/step.h"

/*
 * For the current part, before the step's snapshot is taken.  If it returns true, the
 * part has its progress row and its runner.  Otherwise step->obstacle says what to wait
 * for, if anything, and the transaction must still commit.
 */
extern bool weir_part_prepare(Step *step);

#endif
