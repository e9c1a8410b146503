/*
 * squad.h
 *		Finds deputies for a step among the database's workers.
 *
 * The leader puts each deal on the board, with a seat for every deputy that it could
 * use.  A worker with nothing else to do takes a seat, runs shares until none is left,
 * and is free again.  Nobody waits for a deputy to come.
 */
#ifndef WEIR_RUNTIME_SQUAD_H
#define WEIR_RUNTIME_SQUAD_H

#include "runtime/step.h"

/* Around the rest of a part's reading and draining.  They do nothing for a view of one worker. */
extern void weir_squad_employ(const StepPart *part);
extern void weir_squad_dismiss(void);

#endif
