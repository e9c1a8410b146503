/*
 * horizon.h
 *		Up to which cut a view's inputs are complete.
 */
#ifndef WEIR_RUNTIME_HORIZON_H
#define WEIR_RUNTIME_HORIZON_H

#include "catalog/progress.h"
#include "log/cut.h"
#include "operator/node.h"

/* A log will get no more entries that belong to this cut or an earlier one. */
typedef struct Horizon
{
	int64 cut;
	Oid holder; /* the view, stream or table that keeps it from the last cut, if any does */
} Horizon;

/* One look at the database, under the active snapshot.  It lives in the current context. */
typedef struct Survey
{
	const Cuts *cuts;
	List *views; /* those whose horizons are known */
} Survey;

extern void weir_survey_begin(Survey *survey);

/* The horizon of an input's log; or, if that is quicker to find, any from wanted up to it. */
extern Horizon weir_horizon_of(Survey *survey, const PlanInput *input, int64 log, int64 wanted);

#endif
