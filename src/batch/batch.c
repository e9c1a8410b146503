/*
 * batch.c
 *		Batches made from other batches.
 */
#include "postgres.h"

#include "batch/batch.h"
#include "compat.h"
#include "shared/simd.h"

Batch *
weir_batch_create(TupleDesc desc, int nrows)
{
	Batch *batch = palloc0(sizeof(Batch) + desc->natts * sizeof(Column));

	batch->desc = desc;
	batch->nrows = nrows;
	batch->columns = (Column *) (batch + 1);
	return batch;
}

Column
weir_column_of_nulls(void)
{
	static Datum zeros[WEIR_BATCH_ROWS];
	static bool isnull[WEIR_BATCH_ROWS];

	if (!isnull[0])
		memset(isnull, true, sizeof(isnull));
	return (Column){.values = zeros, .isnull = isnull};
}

/* Returns NULL for NULL.  Inlined, so that each size gets a loop of its own. */
static pg_attribute_always_inline void *
gather_array(const void *array, Size size, const int32 *rows, Size nrows)
{
	char *result;

	if (array == NULL)
		return NULL;
	result = palloc(nrows * size);
	WEIR_UNROLLED
	for (Size i = 0; i < nrows; i++)
		memcpy(result + i * size, (const char *) array + rows[i] * size, size);
	return result;
}

Column
weir_column_gather(const Column *column, const int32 *rows, int nrows)
{
	if (column->isnull == weir_column_of_nulls().isnull)
		return *column;
	return (Column){.values = gather_array(column->values, sizeof(Datum), rows, nrows),
					.isnull = gather_array(column->isnull, sizeof(bool), rows, nrows),
					.codes = gather_array(column->codes, sizeof(uint16), rows, nrows),
					.ncodes = column->ncodes};
}

Batch *
weir_batch_gather(const Batch *batch, const int32 *rows, int nrows)
{
	Batch *result = weir_batch_create(batch->desc, nrows);

	for (int i = 0; i < batch->desc->natts; i++)
		result->columns[i] = weir_column_gather(&batch->columns[i], rows, nrows);
	result->weights = gather_array(batch->weights, sizeof(int8), rows, nrows);
	result->origin = batch->origin;
	if (batch->events != NULL)
		result->events = gather_array(batch->events, sizeof(int32), rows, nrows);
	else if (batch->origin != NULL)
		result->events = memcpy(palloc(nrows * sizeof(int32)), rows, nrows * sizeof(int32));
	return result;
}

Batch *
weir_batch_range(const Batch *batch, int first, int nrows)
{
	Batch *result = weir_batch_create(batch->desc, nrows);

	Assert(first >= 0 && first + nrows <= batch->nrows);
	for (int i = 0; i < batch->desc->natts; i++)
	{
		const Column *column = &batch->columns[i];

		result->columns[i] = (Column){.values = column->values ? column->values + first : NULL,
									  .isnull = column->isnull ? column->isnull + first : NULL,
									  .codes = column->codes ? column->codes + first : NULL,
									  .ncodes = column->ncodes};
	}
	result->weights = batch->weights ? batch->weights + first : NULL;
	result->origin = batch->origin;
	if (batch->events != NULL)
		result->events = batch->events + first;
	else if (batch->origin != NULL && first > 0)
	{
		int32 *events = palloc(nrows * sizeof(int32));

		for (int i = 0; i < nrows; i++)
			events[i] = first + i;
		result->events = events;
	}
	return result;
}

/* The bytes of the values of varying length in some rows. */
static Size
varying_bytes(const Batch *batch, int first, int count)
{
	Size bytes = 0;

	for (int i = 0; i < batch->desc->natts; i++)
	{
		const Datum *values = batch->columns[i].values;

		if (TupleDescAttr(batch->desc, i)->attlen != -1 || values == weir_column_of_nulls().values)
			continue;
		for (int row = first; row < first + count; row++)
			bytes += values[row] != 0 ? VARSIZE_ANY(DatumGetPointer(values[row])) : 0;
	}
	return bytes;
}

int
weir_batch_fitting_rows(const Batch *batch, int first)
{
	int count = batch->nrows - first;

	/* The row that filled a builder took it past the limit, and its batch should stay whole. */
	while (count > 1 && varying_bytes(batch, first, count - 1) > WEIR_BATCH_BYTES)
		count /= 2;
	return count;
}

void
weir_batch_get_row(const Batch *batch, int row, Datum *values, bool *isnull)
{
	for (int i = 0; i < batch->desc->natts; i++)
	{
		values[i] = batch->columns[i].values[row];
		isnull[i] = weir_column_isnull(&batch->columns[i], row);
	}
}
