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

/*
 * For a step that reads a log again, to fill added aggregates.  An event that can
 * still be retried must not count there too, should its cause have gone since.
 * The first call finds such events, and the second takes them out of a batch.
 */
typedef struct HTAB PendingRetries;

extern PendingRetries *weir_retry_pending(const ViewProgress *progress, int input);
extern const Batch *weir_retry_leave_out(PendingRetries *pending, const Batch *batch);

#endif
