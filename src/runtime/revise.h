/*
 * revise.h
 *		Brings a view's state into line with a changed definition.
 */
#ifndef WEIR_RUNTIME_REVISE_H
#define WEIR_RUNTIME_REVISE_H

#include "runtime/runner.h"

/* For a step whose progress is marked as revised, before it reads.  The runner serves no other. */
extern void weir_revise(const Runner *runner, ViewProgress *progress);

#endif
