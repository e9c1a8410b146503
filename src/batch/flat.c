/*
 * flat.c
 *		Arrays and batches as bytes, for another process of this server.
 *
 * An array is its length and its bytes, each padded.  A value that is passed by
 * reference becomes its offset in the buffer, which is never 0.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/datum.h"

#include "batch/flat.h"
#include "compat.h"

#define HEAD_BYTES MAXALIGN(sizeof(int64))
#define NO_ARRAY (-1)

static void
pad(StringInfo out)
{
	static const char zeros[MAXIMUM_ALIGNOF];

	appendBinaryStringInfoNT(out, zeros, (int) MAXALIGN(out->len) - out->len);
}

/* Returns where the array begins. */
static int
begin_array(StringInfo out)
{
	enlargeStringInfo(out, HEAD_BYTES);
	return out->len += HEAD_BYTES;
}

static void
set_length(StringInfo out, int start, int64 bytes)
{
	memcpy(out->data + start - HEAD_BYTES, &bytes, sizeof(bytes));
	pad(out);
}

void
weir_flat_put(StringInfo out, const void *array, Size bytes)
{
	int start = begin_array(out);

	if (array != NULL)
		appendBinaryStringInfoNT(out, array, (int) bytes);
	set_length(out, start, array != NULL ? (int64) bytes : NO_ARRAY);
}

void
weir_flat_put_string(StringInfo out, const char *string)
{
	weir_flat_put(out, string, string ? strlen(string) + 1 : 0);
}

void *
weir_flat_take(StringInfo in)
{
	char *array = in->data + in->cursor + HEAD_BYTES;
	int64 bytes;

	memcpy(&bytes, in->data + in->cursor, sizeof(bytes));
	in->cursor += (int) (HEAD_BYTES + MAXALIGN(Max(bytes, 0)));
	Assert(in->cursor <= in->len);
	return bytes == NO_ARRAY ? NULL : array;
}

bool
weir_flat_can_hold(TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
	{
		Oid type = TupleDescAttr(desc, i)->atttypid;

		if (type == RECORDOID || type == RECORDARRAYOID)
			return false;
	}
	return true;
}

static inline Datum
put_value(StringInfo out, Datum value, int len)
{
	const char *bytes = DatumGetPointer(value);
	int size = (int) (len == -1 ? VARSIZE_ANY(bytes) : datumGetSize(value, false, len));
	int start = len == -1 && VARATT_IS_SHORT(bytes) ? out->len : (int) MAXALIGN(out->len);

	if (size >= out->maxlen - start)
		enlargeStringInfo(out, MAXIMUM_ALIGNOF + size);
	memset(out->data + out->len, 0, start - out->len);
	memcpy(out->data + start, bytes, size);
	out->len = start + size;
	return (Datum) start;
}

/* Rows of one code share a copy.  Returns the offsets. */
static Datum *
put_values(StringInfo out, const Column *column, int nrows, int len)
{
	Datum *offsets = palloc0((nrows + (column->codes ? column->ncodes : 0)) * sizeof(Datum));
	Datum *by_code = offsets + nrows;
	int start = begin_array(out);

	for (int row = 0; row < nrows; row++)
	{
		Datum *known = column->codes ? &by_code[column->codes[row]] : &offsets[row];

		if (*known == 0 && !weir_column_isnull(column, row))
			*known = put_value(out, column->values[row], len);
		offsets[row] = *known;
	}
	set_length(out, start, out->len - start);
	return offsets;
}

static void
put_column(StringInfo out, const Column *column, int nrows, Form_pg_attribute type)
{
	bool all_null = column->isnull != NULL && memchr(column->isnull, false, nrows) == NULL;
	Datum *offsets = NULL;

	weir_flat_put(out, all_null ? NULL : &column->ncodes, sizeof(column->ncodes));
	if (all_null)
		return;
	if (!type->attbyval)
		offsets = put_values(out, column, nrows, type->attlen);
	weir_flat_put(out, offsets ? offsets : column->values, nrows * sizeof(Datum));
	weir_flat_put(out, column->isnull, nrows * sizeof(bool));
	weir_flat_put(out, column->codes, nrows * sizeof(uint16));
	if (offsets != NULL)
		pfree(offsets);
}

void
weir_flat_put_batch(StringInfo out, const Batch *batch)
{
	weir_flat_put(out, batch->weights, batch->nrows * sizeof(int8));
	for (int i = 0; i < batch->desc->natts; i++)
		put_column(out, &batch->columns[i], batch->nrows, TupleDescAttr(batch->desc, i));
}

static Column
take_column(StringInfo in, Form_pg_attribute type)
{
	const int *ncodes = weir_flat_take(in);
	Column column;

	if (ncodes == NULL)
		return weir_column_of_nulls();
	if (!type->attbyval)
		(void) weir_flat_take(in);
	column.values = weir_flat_take(in);
	column.isnull = weir_flat_take(in);
	column.codes = weir_flat_take(in);
	column.ncodes = *ncodes;
	return column;
}

Batch *
weir_flat_take_batch(StringInfo in, TupleDesc desc, const int32 *rows, int nrows)
{
	Batch *batch = weir_batch_create(desc, nrows);

	batch->weights = weir_flat_take(in);
	for (int i = 0; i < desc->natts; i++)
		batch->columns[i] = take_column(in, TupleDescAttr(desc, i));
	if (rows != NULL)
		batch = weir_batch_gather(batch, rows, nrows);

	for (int i = 0; i < desc->natts; i++)
	{
		Datum *values = unconstify(Datum *, batch->columns[i].values);

		for (int row = 0; row < nrows && !TupleDescAttr(desc, i)->attbyval; row++)
			if (values[row] != 0)
				values[row] = PointerGetDatum(in->data + values[row]);
	}
	return batch;
}
