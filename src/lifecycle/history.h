/*
 * history.h
 *		Which of a view's rows depend on events that are gone.
 */
#ifndef WEIR_LIFECYCLE_HISTORY_H
#define WEIR_LIFECYCLE_HISTORY_H

#include "operator/node.h"

/* The rows that gone events may have had a part in. */
typedef struct Reach
{
	bool any;
	bool endless;  /* they have a part in rows of any time to come */
	Progress upto; /* else only in rows that are at or below their floor at this reading */
} Reach;

typedef struct History
{
	/* Rows below this in that column are closed, and cannot be computed again.  -1 if none. */
	int kept_column;
	int64 kept_below;

	bool touched; /* gone events have a part in some rows */
	bool lost;	  /* and not only in those closed ones */
	bool ragged;  /* lost because the old windows that stay do not end where the new ones begin */

	/* They have none in the rows from this value on in that column, which may be -1. */
	int column;
	int64 touched_below;
} History;

typedef struct RowCount
{
	int64 rows;
	int64 windows; /* their distinct times; 0 if those are not known, or too many to count */
	int64 total;   /* of all rows */
} RowCount;

/* Whether a plan makes rows for windows without events. */
extern bool weir_history_is_filled(const ViewPlan *plan);

/*
 * gone has an entry for each input.  reached is how far the rows in the table had got, and
 * was_filled whether empty ones are at stake.
 */
extern History weir_history_assess(Oid relid, const ViewPlan *plan, bool was_filled,
								   const Reach *gone, const Progress *reached);

/* Amends that for a table whose rows were made by another plan. */
extern void weir_history_compare(History *history, Oid relid, const ViewPlan *plan,
								 const ViewPlan *former);

extern bool weir_history_has_rows(Oid relid);

/* Counts the table's rows from one time and below another in a column; with -1, all. */
extern RowCount weir_history_count(Oid relid, int column, int64 from, int64 below);

/* The table's column that shows a grouping's window, or for hops and sessions its start; or -1. */
extern int weir_history_window_column(const ViewPlan *plan, const AggregateNode *grouping);

/* Whether the same events would give the same rows at any later time. */
extern bool weir_history_is_repeatable(const ViewPlan *plan);

#endif
