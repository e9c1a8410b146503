/*
 * output.h
 *		Applies a view's changes to its table, sink, channel and readers.
 *
 * An output lives as long as its pipeline.  Its calls are made as the view's
 * owner, with an active snapshot.
 */
#ifndef WEIR_OUTPUT_H
#define WEIR_OUTPUT_H

#include "catalog/view.h"
#include "log/cut.h"
#include "operator/pipeline.h"

/* As OperatorMethods.layout. */
#define WEIR_OUTPUT_LAYOUT 1

typedef struct Output Output;

/* To the store it is node plan->nnodes.  Does not read the store. */
extern Output *weir_output_create(const ViewDefinition *view, const ViewPlan *plan, Store *store);

/* Raises the error that CREATE should if the view's sink or channel cannot take its rows. */
extern void weir_output_check(const ViewDefinition *view, const ViewPlan *plan);

/*
 * feeds are the LogInfos of the views that read this one, and cuts what the
 * step's changes belong to there.  The feeds and progress
 * must last until the step finishes.  The output changes progress->filenode,
 * ->notified, ->rejected and ->revised, and takes ->watermark to be the last step's.
 */
extern void weir_output_begin(Output *output, ViewProgress *progress, List *feeds, CutRange cuts);

/* Fits PipelineOptions.output. */
extern void weir_output_push(void *arg, const Batch *batch);

/* After weir_pipeline_lap(). */
extern void weir_output_lap(Output *output, const Progress *reached);

/* In a step that adopts: from now on a change to a kept row is rejected, and not just dropped. */
extern void weir_output_caught_up(Output *output);

/* In a step that revises, once all rows are repeated: changes those of the table that differ. */
extern void weir_output_redraw(Output *output);

/* Returns whether the step had effects outside the database, and so must commit durably. */
extern bool weir_output_finish(Output *output, const StepResult *result);

/* After finishing: whether it needs another step, to send the rest of its notifications. */
extern bool weir_output_is_behind(const Output *output);

/*
 * After finishing: the time of the next row to expire, or the last time of the next partition
 * to; else WEIR_TIME_MAX.  Reads the store.
 */
extern int64 weir_output_oldest(Output *output);

/* After finishing: the OIDs of the partitions that are to be dropped, the oldest first. */
extern List *weir_output_expired_partitions(const Output *output);

/* The first so many of those have been.  Returns whether that has changed progress->notified. */
extern bool weir_output_dropped(Output *output, int count);

#endif
