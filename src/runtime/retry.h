/*
 * retry.h
 *		Offers a view's rejects to it again.
 */
#ifndef WEIR_RUNTIME_RETRY_H
#define WEIR_RUNTIME_RETRY_H

#include "catalog/progress.h"
#include "operator/pipeline.h"

/* For a step that finds progress->retrying set, before it reads its logs.  Clears that. */
extern void weir_retry_in_step(const ViewPlan *plan, Pipeline *pipeline, ViewProgress *progress);

#endif
