/*
 * preempt.h
 *		Lets statements past a step, or a source's turn, that does not end.
 */
#ifndef WEIR_RUNTIME_PREEMPT_H
#define WEIR_RUNTIME_PREEMPT_H

#include "nodes/nodes.h"

/* For the launcher.  Cancels long work that has locked a relation which somebody waits for. */
extern void weir_preempt_steps(void);

/* To be called before a statement takes its locks.  A DROP is let past sooner than others. */
extern void weir_preempt_announce(const Node *stmt);

#endif
