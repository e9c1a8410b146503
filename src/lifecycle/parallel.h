/*
 * parallel.h
 *		Tells the author of a view with the option "parallel" what will not run so.
 */
#ifndef WEIR_LIFECYCLE_PARALLEL_H
#define WEIR_LIFECYCLE_PARALLEL_H

#include "catalog/view.h"
#include "operator/pipeline.h"

/* As the view's owner. */
extern void weir_parallel_report(const ViewDefinition *view, const ViewPlan *plan,
								 const Pipeline *pipeline);

#endif
