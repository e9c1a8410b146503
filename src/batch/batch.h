/*
 * batch.h
 *		Rows as columns: what the log stores and operators pass on.
 *
 * A batch is never changed once made, so batches may share arrays.  Its values
 * are never toasted, compressed or expanded, but may have short headers.
 */
#ifndef WEIR_BATCH_H
#define WEIR_BATCH_H

#include "access/tupdesc.h"
#include "utils/jsonb.h"

#include "shared/slice.h"
#include "shared/time.h"

/* No batch has more rows.  A builder is also full at WEIR_BATCH_BYTES of values. */
#define WEIR_BATCH_ROWS 4096
#define WEIR_BATCH_BYTES (4 * 1024 * 1024)

typedef struct Column
{
	const Datum *values; /* 0 where the value is NULL */
	const bool *isnull;	 /* may be NULL if no value is */

	/* Optional: rows with equal codes, each below ncodes, have equal bytes or are both NULL. */
	const uint16 *codes;
	int ncodes;
} Column;

/* The events of one log entry, which the rows of a batch may be traced back to. */
typedef struct BatchOrigin
{
	/*
	 * By event: the watermark at its place in the log if the event is behind
	 * it, else WEIR_TIME_MIN.  NULL if no event is.  One array is for the
	 * stream's watermark, the other for that of the event's own timeline.
	 */
	const int64 *late_at;
	const int64 *timeline_late_at;

	/* The whole event, for weir.rejects. */
	Jsonb *(*describe)(const struct BatchOrigin *origin, int event);

	/* Optional: the log that the events are from, and one of them as bytes, for weir.retry(). */
	int64 log;
	Slice (*save)(const struct BatchOrigin *origin, int event);

	/* By event: it is the old row of an UPDATE, and the next is the new one.  NULL if none is. */
	const bool *updates;

	/* By event, for a table with event time: set this in place of rejecting one as late. */
	bool *missed;

	/* If a RowSieve has chosen among the events, how many there were.  Else 0. */
	int sifted;
} BatchOrigin;

typedef struct Batch
{
	TupleDesc desc;
	int nrows;
	Column *columns;

	/* +1 or -1 a row; NULL if all are +1.  A -1 follows the equal +1 that it cancels. */
	const int8 *weights;

	/* Only on the way into and out of a table's log: by row, as in BatchOrigin. */
	const bool *updates;

	const BatchOrigin *origin; /* NULL for rows that an operator made from its state */
	const int32 *events;	   /* by row, its event in origin; NULL if row i is event i */
} Batch;

typedef struct BatchBuilder BatchBuilder;

static inline bool
weir_column_isnull(const Column *column, int row)
{
	return column->isnull != NULL && column->isnull[row];
}

static inline int
weir_batch_weight(const Batch *batch, int row)
{
	return batch->weights ? batch->weights[row] : 1;
}

static inline int
weir_batch_event(const Batch *batch, int row)
{
	return batch->events ? batch->events[row] : row;
}

/* How many rows a sieve has left out of a batch that has just been read. */
static inline int
weir_batch_sifted_out(const Batch *batch)
{
	return batch->origin && batch->origin->sifted > 0 ? batch->origin->sifted - batch->nrows : 0;
}

/* New batches are made in the current context, and share values with the old. */

/* A batch with zeroed columns, for the caller to fill. */
extern Batch *weir_batch_create(TupleDesc desc, int nrows);

/* The given rows, in the given order and as often as given, with their weights and origin. */
extern Batch *weir_batch_gather(const Batch *batch, const int32 *rows, int nrows);
extern Batch *weir_batch_range(const Batch *batch, int first, int nrows);
extern Column weir_column_gather(const Column *column, const int32 *rows, int nrows);

/* How many rows from first on stay within WEIR_BATCH_BYTES, even if each copies what they share. */
extern int weir_batch_fitting_rows(const Batch *batch, int first);

/* A column of NULLs, of any type and up to WEIR_BATCH_ROWS long.  Costs nothing. */
extern Column weir_column_of_nulls(void);

extern void weir_batch_get_row(const Batch *batch, int row, Datum *values, bool *isnull);

/* The event behind a row if it has an origin, else the row itself.  Never fails on a value. */
extern Jsonb *weir_batch_describe(const Batch *batch, int row);

/*
 * A row as an object, like to_jsonb(), without dropped columns and those with an
 * empty name.  A value that jsonb cannot hold becomes the start of its text.
 */
extern Jsonb *weir_row_to_jsonb(TupleDesc desc, const Datum *values, const bool *isnull);

/*
 * A builder lives in a child of the current context.  It copies and detoasts
 * what it is given, and is cheap to make for a single row.
 */
extern BatchBuilder *weir_builder_create(TupleDesc desc);

/* Returns whether the builder is now full. */
extern bool weir_builder_add(BatchBuilder *builder, const Datum *values, const bool *isnull,
							 int weight);

/* Says that the last row is the old one of an UPDATE.  The new one must be added next. */
extern void weir_builder_mark_update(BatchBuilder *builder);
extern int weir_builder_rows(const BatchBuilder *builder);

/* The rows so far, valid until the builder is next changed. */
extern Batch *weir_builder_batch(BatchBuilder *builder);
extern void weir_builder_reset(BatchBuilder *builder);
extern void weir_builder_free(BatchBuilder *builder);

#endif
