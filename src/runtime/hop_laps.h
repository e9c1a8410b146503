/*
 * hop_laps.h
 *		Ends a lap wherever a hopping window must leave before the next row comes.
 */
#ifndef WEIR_RUNTIME_HOP_LAPS_H
#define WEIR_RUNTIME_HOP_LAPS_H

#include "runtime/runner.h"

/* weir_pipeline_push() for any input.  A stream's or table's watermark moves within a batch. */
extern void weir_hop_laps_push(const Runner *runner, int input, const Batch *batch);

/* weir_pipeline_advance() for any input.  A view's watermark moves only between batches. */
extern void weir_hop_laps_advance(const Runner *runner, int input, const Progress *progress);

#endif
