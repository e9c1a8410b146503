/*
 * stride.h
 *		Chooses the cut at which a step ends.
 */
#ifndef WEIR_RUNTIME_STRIDE_H
#define WEIR_RUNTIME_STRIDE_H

#include "runtime/horizon.h"

/* Work is counted in rows, and an entry costs as much as this many. */
#define WEIR_ENTRY_WORK 64

typedef struct Stride
{
	int64 cut;	/* 0 if there is none at which the step could end */
	int64 rows; /* in the entries up to there */
	int64 work; /* that they are */
	bool more;	/* the next step can go further at once */

	/* If an input keeps it from going further: which, and how far that is complete. */
	Oid input;
	Horizon horizon;
	bool misaligned; /* others have gone further too, but all stopped at no common cut */
} Stride;

/* What a step is made of, and what it may take on. */
typedef struct StrideRequest
{
	int nviews;
	const ViewProgress **progress;
	const ViewPlan **plans;
	int64 earliest; /* cut */
	int64 budget;	/* of work */
	bool meets;		/* it must stop where other views have asked */
} StrideRequest;

/* Reads under the survey's snapshot, which must be the active one. */
extern Stride weir_stride_choose(Survey *survey, const StrideRequest *request);

/* Notes in the stride an input of that view which is not complete up to the last cut, if any. */
extern void weir_stride_find_holder(Survey *survey, const ViewProgress *progress,
									const ViewPlan *plan, Stride *stride);

/*
 * The cuts to which a view's changes belong if it reads up to that one.  False if
 * it has nothing to read.
 */
extern bool weir_stride_covers(const ViewProgress *progress, int64 cut, CutRange *cuts);

#endif
