/*
 * flat.h
 *		Arrays and batches as bytes, for another process of this server.
 *
 * Values keep the form that they have in memory, so neither side converts any.
 * Such bytes are never stored, and anonymous records cannot go this way: each
 * process numbers their types for itself.
 */
#ifndef WEIR_BATCH_FLAT_H
#define WEIR_BATCH_FLAT_H

#include "lib/stringinfo.h"

#include "batch/batch.h"

/* What is taken points into the buffer, and is fully aligned.  NULL comes back as NULL. */
extern void weir_flat_put(StringInfo out, const void *array, Size bytes);
extern void weir_flat_put_string(StringInfo out, const char *string);
extern void *weir_flat_take(StringInfo in);

extern bool weir_flat_can_hold(TupleDesc desc);

/* Columns and weights, without the origin and events. */
extern void weir_flat_put_batch(StringInfo out, const Batch *batch);

/* The given rows, or with NULL all nrows.  It changes the buffer, so it can be done only once. */
extern Batch *weir_flat_take_batch(StringInfo in, TupleDesc desc, const int32 *rows, int nrows);

#endif
