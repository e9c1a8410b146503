/*
 * pipeline.h
 *		A plan's operators, wired together: all that the runtime sees of them.
 *
 * A pipeline lives in the context that it was created in, and serves step after
 * step.  After an error, delete that context and make another.
 */
#ifndef WEIR_OPERATOR_PIPELINE_H
#define WEIR_OPERATOR_PIPELINE_H

#include "batch/sieve.h"
#include "operator/operator.h"

typedef struct PipelineOptions
{
	Oid relid; /* under which rejects are recorded */
	bool vectorize;
	bool stop_on_error;

	/* Gets the root's rows.  The batch is borrowed. */
	void (*output)(void *arg, const Batch *batch);
	void *arg;
} PipelineOptions;

typedef struct OperatorCounts
{
	int64 rows_in;
	int64 rows_out;
	int64 busy_ns; /* without the time spent downstream */

	/* On several workers.  Both times are parts of busy_ns. */
	int64 rows_dealt;
	int64 nshares;
	int64 nshares_deputed; /* that another worker than the step's has run */
	int64 shares_ns;	   /* of CPU */
	int64 dealing_ns;
} OperatorCounts;

static inline void
weir_counts_add(OperatorCounts *sum, const OperatorCounts *more)
{
	sum->rows_in += more->rows_in;
	sum->rows_out += more->rows_out;
	sum->busy_ns += more->busy_ns;
	sum->rows_dealt += more->rows_dealt;
	sum->nshares += more->nshares;
	sum->nshares_deputed += more->nshares_deputed;
	sum->shares_ns += more->shares_ns;
	sum->dealing_ns += more->dealing_ns;
}

typedef struct StepResult
{
	Progress progress; /* of the root */

	/* In the column of the plan's deadlines, values below these are settled and expired. */
	int64 settled_below;
	int64 expired_below;

	TimestampTz wake_at;   /* when the wall clock needs a step, or DT_NOEND */
	int64 due_watermark;   /* the least at which an operator has work, or WEIR_TIME_MAX */
	const int64 *releases; /* by input, the least watermark that rows wait for, or WEIR_TIME_MAX */
	int64 rejected;
	int64 dealt_us; /* of the time that finishing took, what went to rows that were held */
	const OperatorCounts *counts; /* of this step, by node id */
} StepResult;

/* Does not read the store, so it serves for describing a plan too. */
extern Pipeline *weir_pipeline_create(const ViewPlan *plan, Store *store,
									  const PipelineOptions *options);

/* Call after weir_store_begin(), as the view's owner, with an active snapshot. */
extern void weir_pipeline_begin(Pipeline *pipeline, bool first_step, int64 backlog,
								TimestampTz clock);
extern void weir_pipeline_push(Pipeline *pipeline, int input, const Batch *batch);
extern void weir_pipeline_advance(Pipeline *pipeline, int input, const Progress *progress);

/* The filter that all of an input's rows meet first, if its reader may apply that.  Else NULL. */
extern const RowSieve *weir_pipeline_sieve(const Pipeline *pipeline, int input);

/* Counts the rows that it has left out, as if they had come as far as its filter. */
extern void weir_pipeline_count_sifted(Pipeline *pipeline, int input, int nrows);

/* Drains in the middle of a step, if time has moved or rows are held.  Then gives the root's. */
extern bool weir_pipeline_lap(Pipeline *pipeline, Progress *reached);

/* The same in any case. */
extern void weir_pipeline_drain(Pipeline *pipeline, Progress *reached);

extern void weir_pipeline_finish(Pipeline *pipeline, StepResult *result);

/*
 * For a step that revises, before it reads on.  The first has the
 * operators lay their state out anew.  Rows that are pushed after it reach only
 * added aggregates, and the second says which inputs those have.  The third has
 * the present rows repeated, and passed on as far as the output.
 */
extern void weir_pipeline_revise(Pipeline *pipeline);
extern bool weir_pipeline_replays(const Pipeline *pipeline, int input);
extern void weir_pipeline_repeat(Pipeline *pipeline);

/* Whether rejected events of an input can go along that route; and pushes some that can. */
extern bool weir_pipeline_has_route(Pipeline *pipeline, int input, Slice route);
extern void weir_pipeline_retry(Pipeline *pipeline, int input, Slice route, const Batch *batch);

/* The watermark at which a result row with that time expires, or WEIR_TIME_MAX. */
extern int64 weir_pipeline_expiry(Pipeline *pipeline, int64 value);

/* An input's watermark so far.  Reading the one that is furthest behind keeps state small. */
extern int64 weir_pipeline_watermark(const Pipeline *pipeline, int input);

extern void weir_pipeline_explain(const Pipeline *pipeline, int node, OperatorInfo *info);

#endif
