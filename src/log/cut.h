/*
 * cut.h
 *		Cuts: the moments at which views may stop.
 *
 * A round of the sequencer takes one snapshot over all logs.  That is a cut, and
 * it has the next number.  A transaction belongs to the first cut that sees it,
 * so all that belongs to the cuts up to any one is a state that the database has
 * really been in.
 *
 * Each entry says which cuts its rows belong to.  Mostly that is one.  It is a
 * range if the log's writer took several at once: a view's step, or a round that
 * comes back to a log which it had to leave behind.  Take these entries:
 *
 *		credits		[3]  [4, 6]       [8]
 *		debits		[3, 5]       [7]  [8]
 *
 * A view of both may stop at 6, 7 or 8.  At 3 and 4 debits is not known, nor
 * credits at 5.  Along a log, the first cuts of its entries never decrease.
 */
#ifndef WEIR_LOG_CUT_H
#define WEIR_LOG_CUT_H

#include "storage/itemptr.h"
#include "utils/snapshot.h"

/* It also stands for all that was written before an upgrade from 0.1, or before a dump. */
#define WEIR_FIRST_CUT 1

typedef struct CutRange
{
	int64 first;
	int64 last;
} CutRange;

/* A log that has batches of some cut which have no place yet. */
typedef struct LogBehind
{
	int64 log;
	int64 since; /* the first such cut */
} LogBehind;

/* The row of weir_internal.cuts, which commits with the entries that it tells of. */
typedef struct Cuts
{
	int64 last; /* 0 before the first round */
	int nbehind;
	LogBehind *behind;

	/* The cut that logs which are behind complete first, or 0; and who is not part of it. */
	int64 goal;
	int nunseen;
	int64 *unseen; /* xids in order; the last stands for all later ones too */

	ItemPointerData tid;
} Cuts;

/* Into the current context. */
extern Cuts *weir_cuts_read(Snapshot snapshot);
extern void weir_cuts_save(const Cuts *cuts);

/* The last cut of which the sequencer has placed all that a log has. */
extern int64 weir_cuts_placed(const Cuts *cuts, int64 log);

/* Makes the last cut the goal.  The snapshot is that cut's. */
extern void weir_cuts_set_goal(Cuts *cuts, Snapshot snapshot);
extern bool weir_cuts_goal_sees(const Cuts *cuts, int64 xid);

#endif
