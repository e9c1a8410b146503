/*
 * carry.h
 *		Whether a view's state can serve a changed definition, and how.
 */
#ifndef WEIR_LIFECYCLE_CARRY_H
#define WEIR_LIFECYCLE_CARRY_H

#include "catalog/manifest.h"
#include "catalog/progress.h"
#include "catalog/view.h"
#include "operator/node.h"

/* A definition, its plan, and a manifest that is fitted to that. */
typedef struct PlannedView
{
	ViewDefinition *view;
	ViewPlan *plan;
	Manifest *manifest;
} PlannedView;

typedef enum ResultChange
{
	RESULT_SAME,
	RESULT_WIDER, /* the same rows and values, and further columns */
	RESULT_OTHER
} ResultChange;

typedef struct Carry
{
	/* Why the state cannot be kept, as a clause.  If that is NULL, the rest is valid. */
	const char *obstacle;
	bool needs_partial; /* that option would remove the obstacle */

	Manifest *manifest; /* for the new plan, with the chores that lead there */
	bool has_chores;
	ResultChange change;
	bool redraws;	/* the rows that have state are to be made anew; else all stay as they are */
	List *extended; /* the AggregateNodes that have gained aggregates */

	/* Rows below this in that column have no state, and stay; as in ViewProgress. */
	int kept_column;
	int64 kept_below;
} Carry;

/* Call as the view's owner.  Changes nothing stored; unless it meets an obstacle, it uses up
 * former->manifest. */
extern Carry weir_carry_match(const PlannedView *former, const ViewDefinition *view,
							  const ViewPlan *plan, const ViewProgress *progress, bool partial);

#endif
