/*
 * step.h
 *		A step under way; for step.c, part.c and outcome.c.
 */
#ifndef WEIR_RUNTIME_STEP_H
#define WEIR_RUNTIME_STEP_H

#include "runtime/runner.h"
#include "runtime/stride.h"
#include "runtime/task.h"
#include "source/first_read.h"

/* One view's share of a step. */
typedef struct StepPart
{
	SharedView *view;
	char *activity; /* what pg_stat_activity and the context of errors say */

	Runner *runner;

	/* These last only as long as the transaction. */
	ViewProgress *progress;
	ItemPointerData place;
	FirstRead **first_reads; /* by input, NULL for one that needs none; NULL if none does */
	int64 table_rows;		 /* about how many they have */

	bool must_save; /* its progress, whether or not it has read anything */
	bool stop_on_error;
	bool can_narrow;
	bool ticked;  /* as in SharedView */
	int64 events; /* an entry without any counts as one */

	bool ran; /* the rest is known only if so */
	bool more;
	bool outpaced; /* see weir_part_is_outpaced() */
	bool wrote;
	bool notifying; /* as in SharedView */
	bool vectorize;
	Oid sink;
	int64 steps;
	int64 share_bytes;
	int64 start_us;		 /* for its first entry, for which lookups read their tables */
	int64 read_us;		 /* for the others */
	TimestampTz read_at; /* when it had read them */
	TimestampTz wake_at;
	TimestampTz clock_at;
	const int64 *releases;
	int ntotals;
	OperatorTotals *totals;
} StepPart;

typedef enum StepPhase
{
	PHASE_PREPARE,
	PHASE_EVALUATE,
	PHASE_COMMIT
} StepPhase;

struct Step
{
	MemoryContext context; /* outlasts the transaction */
	StepPart *current;	   /* to which the phase, an obstacle or an error belongs */
	StepPhase phase;
	Obstacle obstacle;
	bool wrote;
	bool wrote_results; /* or may have: anything but state and progress */
	bool durable;

	bool chosen; /* all its views were ready, and so there is a stride */
	Stride stride;
	TimestampTz clock; /* one reading for all its views */

	int nparts;
	StepPart parts[FLEXIBLE_ARRAY_MEMBER]; /* each before those that read it */
};

#define foreach_part(part, step)                                                                   \
	for (StepPart *part = (step)->parts; part < (step)->parts + (step)->nparts; part++)

/* Takes the current part to the stride's cut, under the active snapshot. */
extern void weir_part_run(Step *step);

/* At the end of a costly part: whether more events wait for it already than it has just read. */
extern bool weir_part_is_outpaced(const StepPart *part);

/* How long a step should read, if the rest of it takes that long. */
extern int64 weir_step_slice_us(int64 fixed_us);

/* The work that the step should take on. */
extern int64 weir_step_budget(const Step *step);

#endif
