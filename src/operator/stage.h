/*
 * stage.h
 *		The insides of a pipeline, for pipeline.c, rejection.c, revision.c and parallel/ alone.
 */
#ifndef WEIR_OPERATOR_STAGE_H
#define WEIR_OPERATOR_STAGE_H

#include "portability/instr_time.h"

#include "operator/failures.h"
#include "operator/parallel/hooks.h"
#include "operator/pipeline.h"
#include "operator/retrace.h"

typedef struct Consumer
{
	int node;
	int input;
} Consumer;

/* What the pipeline keeps beside each operator. */
typedef struct Stage
{
	WeirOp *op;
	List *consumers;
	MemoryContext call_context;
	BatchBuilder *emitted; /* rows of weir_emit_row() not yet passed on */
	bool replays;		   /* it is, or leads to, a grouping with added aggregates */
	int64 release;		   /* as in weir_release_at(), of this operator or one downstream */
} Stage;

/* The stored part of an input's Progress. */
typedef struct StoredProgress
{
	int64 time;
	int64 position;
	int64 all_timelines;
} StoredProgress;

typedef struct InputState
{
	int node;
	Space *space;
	StoredProgress stored;
	Progress progress;
	int timeline; /* its column, if the view reads it */
	int moves_capacity;
} InputState;

struct Pipeline
{
	const ViewPlan *plan;
	PipelineOptions options;
	Stage *stages;
	InputState *inputs;
	FloorState *settled;
	FloorState *expired;
	Retrace *retrace;
	const struct Split *splits; /* NULL until a step has had a squad */

	/* The rest belongs to one step. */
	MemoryContext step_context;
	bool first_step;
	bool ending;
	bool replaying;
	int64 backlog;
	TimestampTz clock;
	TimestampTz wake_at;
	int64 due_watermark;
	int64 *releases;
	int64 rejected;
	Failures failures;
	OperatorCounts *counts;
	int running; /* the node that time is being charged to, or -1 */
	instr_time running_since;

	Dealer *dealer;				  /* NULL without a squad */
	const int64 *held_watermarks; /* by input, from when the present rows were held; or NULL */
};

/* Pushes a batch to a node's operator, or calls the method if there is none. */
extern void weir_stage_call(Pipeline *pipeline, int node, void (*method)(WeirOp *op), int input,
							const Batch *batch);

/* Passes on the rows of weir_emit_row() that are still waiting. */
extern void weir_stage_flush(Pipeline *pipeline, int node);

/* Charges the time so far to the running node, and runs another.  Returns the one before. */
extern int weir_stage_switch(Pipeline *pipeline, int node);

/* Drains every operator, inputs first.  If the step goes on, begin a lap afterwards. */
extern void weir_stages_drain(Pipeline *pipeline);
extern void weir_stages_begin_lap(Pipeline *pipeline);

/* Records the held errors of the rows that have stayed. */
extern void weir_stages_reject_failures(Pipeline *pipeline);

#endif
