/*
 * fit.h
 *		Fits a view's stored state to its plan.
 *
 * Call these between weir_view_enter() and weir_view_leave().
 */
#ifndef WEIR_LIFECYCLE_FIT_H
#define WEIR_LIFECYCLE_FIT_H

#include "output/output.h"

/* A plan's operators and output, over one store. */
typedef struct Assembly
{
	Manifest *manifest; /* fitted to the plan */
	bool unsaved;		/* the stored one is missing, or out of date in what does not matter */
	Store *store;
	Pipeline *pipeline;
	Output *output;
} Assembly;

/* The manifest of a view that has no state yet.  Assembling it names its spaces. */
extern Manifest *weir_fit_blank(const ViewDefinition *view, const ViewPlan *plan);

/* Neither reads the store, so they serve for describing a plan too. */
extern Assembly weir_fit_assemble(const ViewDefinition *view, const ViewPlan *plan,
								  Manifest *manifest, int64 id, bool vectorize);

/* Assembles over the view's stored state, or raises 55000 if that or its logs do not fit. */
extern Assembly weir_fit_stored(const ViewDefinition *view, const ViewPlan *plan,
								const ViewProgress *progress);

/* Whether a view's log of that index has what an input reads. */
extern bool weir_fit_log(const PlanInput *input, const ViewProgress *progress, int index);

#endif
