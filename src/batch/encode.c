/*
 * encode.c
 *		Many rows of a batch as bytes, a column at a time.
 *
 * One pass over the columns finds the rows' lengths and a second fills them in, so each
 * loop deals with one type, and a column of NULLs costs nothing.  The bytes are those
 * that weir_row_encode_at() gives.
 */
#include "postgres.h"

#include "batch/format.h"

/* Rows are filled in so many bytes at a time, which stay in the processor's nearest cache. */
#define TILE_BYTES (16 * 1024)

typedef struct Encoding
{
	const int32 *rows; /* or NULL */
	int first;		   /* a pass goes from this slice up to the count */
	int count;
	Slice *slices;
	char **next; /* by row, where its next value goes; NULL in the first pass */
	int before;
} Encoding;

/* Returns the length of a value's bytes, and writes them unless at is NULL. */
static pg_attribute_always_inline int
put_value(FieldForm form, int len, Datum value, char *at)
{
	const char *pointer = DatumGetPointer(value);

	switch (form)
	{
		case FIELD_WORD64:
			if (at != NULL)
				memcpy(at, &value, sizeof(int64));
			return sizeof(int64);
		case FIELD_WORD32:
			if (at != NULL)
				memcpy(at, &(int32){DatumGetInt32(value)}, sizeof(int32));
			return sizeof(int32);
		case FIELD_NUMBER:
			return weir_field_put_number(weir_value_word(value, len), at);
		default:
			break;
	}

	Assert(!VARATT_IS_EXTERNAL(pointer) && !VARATT_IS_COMPRESSED(pointer));
	if (VARATT_IS_SHORT(pointer))
	{
		len = VARSIZE_SHORT(pointer);
		if (at != NULL)
			weir_bytes_copy_short(at, pointer, len);
		return len;
	}
	if (!VARATT_CAN_MAKE_SHORT(pointer))
	{
		len = VARSIZE(pointer);
		if (at != NULL)
			memcpy(at, pointer, len);
		return len;
	}
	len = VARATT_CONVERTED_SHORT_SIZE(pointer);
	if (at != NULL)
	{
		SET_VARSIZE_SHORT(at, len);
		weir_bytes_copy_short(at + VARHDRSZ_SHORT, VARDATA(pointer), len - VARHDRSZ_SHORT);
	}
	return len;
}

static pg_attribute_always_inline void
visit_values(Encoding encoding, FieldForm form, int len, int field, Column column)
{
	for (int i = encoding.first; i < encoding.count; i++)
	{
		int row = encoding.rows ? encoding.rows[i] : i;
		Slice *slice = &encoding.slices[i];

		if (encoding.next == NULL)
		{
			if (!weir_column_isnull(&column, row))
				slice->len += put_value(form, len, column.values[row], NULL);
		}
		else if (weir_column_isnull(&column, row))
			unconstify(char *, slice->data)[encoding.before + (field >> 3)] |= 1 << (field & 7);
		else
			encoding.next[i] += put_value(form, len, column.values[row], encoding.next[i]);
	}
}

static inline bool
is_all_null(const Field *field, const Batch *batch)
{
	return field->dropped || batch->columns[field->column].isnull == weir_column_of_nulls().isnull;
}

/* The bytes that a field takes in every row, or 0 if that varies. */
static inline int
fixed_len(const Field *field, const Batch *batch)
{
	bool is_word = field->form == FIELD_WORD64 || field->form == FIELD_WORD32;

	return is_word && batch->columns[field->column].isnull == NULL ? field->type->len : 0;
}

/* Inlined twice, so that each pass has a loop of its own for each form. */
static pg_attribute_always_inline void
visit_columns(Encoding encoding, const RowFormat *format, const Batch *batch)
{
	for (int i = 0; i < format->nfields; i++)
	{
		const Field *field = &format->fields[i];
		Column column = batch->columns[field->column];

		if (is_all_null(field, batch) || (encoding.next == NULL && fixed_len(field, batch) > 0))
			continue;
		if (field->form == FIELD_WORD64)
			visit_values(encoding, FIELD_WORD64, 0, i, column);
		else if (field->form == FIELD_WORD32)
			visit_values(encoding, FIELD_WORD32, 0, i, column);
		else if (field->form == FIELD_NUMBER)
			visit_values(encoding, FIELD_NUMBER, field->type->len, i, column);
		else
			visit_values(encoding, FIELD_VARLENA, 0, i, column);
	}
}

static void
encode_by_column(Encoding encoding, const RowFormat *format, const Batch *batch, int after)
{
	char **next = palloc(encoding.count * sizeof(char *));
	char *nulls = palloc0(format->null_bytes);
	int count = encoding.count;
	int least_len = encoding.before + format->null_bytes + after;
	Size size = 0;
	char *at;

	for (int i = 0; i < format->nfields; i++)
		if (is_all_null(&format->fields[i], batch))
			nulls[i >> 3] |= 1 << (i & 7);
		else
			least_len += fixed_len(&format->fields[i], batch);
	for (int i = 0; i < encoding.count; i++)
		encoding.slices[i].len = least_len;
	encoding.next = NULL;
	visit_columns(encoding, format, batch);

	for (int i = 0; i < encoding.count; i++)
		size += encoding.slices[i].len;
	at = MemoryContextAllocHuge(CurrentMemoryContext, size);
	encoding.next = next;
	for (int i = 0; i < count;)
	{
		const char *tile = at;

		for (encoding.first = i; i < count && at - tile < TILE_BYTES;
			 at += encoding.slices[i++].len)
		{
			encoding.slices[i].data = at;
			next[i] = at + encoding.before + format->null_bytes;
			if (format->null_bytes == 1)
				at[encoding.before] = *nulls;
			else
				memcpy(at + encoding.before, nulls, format->null_bytes);
		}
		encoding.count = i;
		visit_columns(encoding, format, batch);
	}
	pfree(next);
	pfree(nulls);
}

static void
encode_by_row(Encoding encoding, const RowFormat *format, const Batch *batch, int after)
{
	StringInfoData bytes;
	const char *at;

	bytes.maxlen = 16 * encoding.count + 16;
	bytes.data = palloc(bytes.maxlen);
	resetStringInfo(&bytes);
	for (int i = 0; i < encoding.count; i++)
	{
		int start = bytes.len;

		weir_bytes_extend(&bytes, encoding.before);
		weir_row_encode_at(format, batch, encoding.rows ? encoding.rows[i] : i, &bytes);
		weir_bytes_extend(&bytes, after);
		encoding.slices[i].len = bytes.len - start;
	}
	at = bytes.data;
	for (int i = 0; i < encoding.count; at += encoding.slices[i++].len)
		encoding.slices[i].data = at;
}

Slice *
weir_rows_encode(const RowFormat *format, const Batch *batch, const int32 *rows, int count,
				 int before, int after)
{
	Encoding encoding = {rows, 0, count, palloc(count * sizeof(Slice)), NULL, before};
	bool by_column = count > 1;

	for (int i = 0; i < format->nfields && by_column; i++)
		by_column = format->fields[i].form != FIELD_OTHER || is_all_null(&format->fields[i], batch);
	if (by_column)
		encode_by_column(encoding, format, batch, after);
	else
		encode_by_row(encoding, format, batch, after);
	return encoding.slices;
}
