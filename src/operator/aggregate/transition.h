/*
 * transition.h
 *		Runs an aggregate's catalog functions, for one group at a time.
 *
 * A run begins, takes rows and saved states, and ends by being saved or
 * finalized.  Any of that may raise an error, after which a new run can begin.
 */
#ifndef WEIR_OPERATOR_AGGREGATE_TRANSITION_H
#define WEIR_OPERATOR_AGGREGATE_TRANSITION_H

#include "operator/aggregate/call.h"

typedef struct Transition Transition;

/* Also sets call->needs, to the arguments that a strict transition function needs. */
extern Transition *weir_transition_create(Aggregator *call, Form_pg_aggregate form);

/* Begins with a saved state, or with the initial one if that is empty. */
extern void weir_transition_begin(Transition *transition, Slice saved);

/* The arrays hold the call's arguments.  What is allocated meanwhile is freed. */
extern void weir_transition_add(Transition *transition, const Datum *values, const bool *isnull);
extern void weir_transition_combine(Transition *transition, Slice saved);

/* Both end the run, and return their result in the current context. */
extern Slice weir_transition_save(Transition *transition);
extern Datum weir_transition_final(Transition *transition, bool *isnull);

#endif
