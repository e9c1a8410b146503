/*
 * codec.c
 *		A batch as stored bytes.
 *
 * docs/formats.md gives the layout.  The checksum guards the insides of values,
 * which only their types' functions understand; everything else is checked as
 * it is read, and does not rely on it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"

#include "batch/classes.h"
#include "batch/codec.h"
#include "batch/encoding.h"
#include "shared/simd.h"

#define FORMAT_VERSION 2

/* The same without the encoding. */
#define FIRST_FORMAT_VERSION 1

/* A dictionary is not tried for fewer rows. */
#define DICTIONARY_MIN_ROWS 8

/* A column's first byte is one of these, plus HAS_NULLS. */
typedef enum ColumnForm
{
	FORM_ABSENT, /* dropped, or NULL throughout; nothing follows */
	FORM_INTEGERS,
	FORM_VALUES,
	FORM_DICTIONARY
} ColumnForm;

#define HAS_NULLS 0x80

/* What a batch says of its rows, in a bit for each. */
typedef enum RowFlags
{
	FLAGS_NONE,
	FLAGS_WITHDRAWALS,
	FLAGS_UPDATES /* after the withdrawals */
} RowFlags;

/* Where a column lies in the stored bytes. */
typedef struct StoredColumn
{
	uint8 form;
	uint16 tag;
	ByteReader body;
} StoredColumn;

typedef struct ForeignColumn
{
	const ValueType *type;
	const StoredColumn *stored;
	int nrows;
	const RowChoice *choice;
	Column column;
} ForeignColumn;

static pg_crc32c
checksum(const char *start, const char *end)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, start, end - start);
	FIN_CRC32C(crc);
	return crc;
}

static int
count_flags(const bool *flags, int count)
{
	int set = 0;

	if (flags != NULL)
		for (int i = 0; i < count; i++)
			set += flags[i];
	return set;
}

static void
encode_integers(const ValueType *type, const Column *column, int nrows, int64 *work, StringInfo out)
{
	int len = type->len;
	int count = 0;

	if (column->isnull == NULL && len == sizeof(int64))
	{
		weir_bytes_put_integers(out, (const int64 *) column->values, nrows);
		return;
	}
	for (int i = 0; i < nrows; i++)
	{
		work[count] = weir_value_word(column->values[i], len);
		count += !weir_column_isnull(column, i);
	}
	weir_bytes_put_integers(out, work, count);
}

/* The class of NULLs gets no entry, and the codes of other rows skip it. */
static void
encode_dictionary(const ValueType *type, const Column *column, int nrows, Classes classes,
				  int64 *work, StringInfo out)
{
	int null_class = classes.count;
	int count = 0;

	for (int i = 0; i < classes.count; i++)
		if (weir_column_isnull(column, classes.first_row[i]))
			null_class = i;
	weir_bytes_put_number(out, classes.count - (null_class < classes.count));
	for (int i = 0; i < classes.count; i++)
		if (i != null_class)
			weir_value_write(type, column->values[classes.first_row[i]], VALUE_FOR_LOG, out);
	for (int i = 0; i < nrows; i++)
	{
		work[count] = classes.class_of[i] - (classes.class_of[i] > null_class);
		count += classes.class_of[i] != null_class;
	}
	weir_bytes_put_integers(out, work, count);
}

static ColumnForm
encode_values(const ValueType *type, const Column *column, int nrows, int64 *work, StringInfo out)
{
	if (type->kind == VALUE_WORD)
	{
		encode_integers(type, column, nrows, work, out);
		return FORM_INTEGERS;
	}
	if (nrows >= DICTIONARY_MIN_ROWS)
	{
		Classes classes = weir_classes_of_images(type, column, nrows, true);
		bool pays = classes.count > 0 && classes.count <= nrows / 2;

		if (pays)
			encode_dictionary(type, column, nrows, classes, work, out);
		weir_classes_free(classes);
		if (pays)
			return FORM_DICTIONARY;
	}
	for (int i = 0; i < nrows; i++)
		if (!weir_column_isnull(column, i))
			weir_value_write(type, column->values[i], VALUE_FOR_LOG, out);
	return FORM_VALUES;
}

static void
encode_column(Form_pg_attribute attribute, const Column *column, int nrows, int64 *work,
			  StringInfo out)
{
	int nnulls = attribute->attisdropped ? nrows : count_flags(column->isnull, nrows);
	int form_at = out->len;
	const ValueType *type;
	ColumnForm form;
	int body_at;
	uint32 len;

	*weir_bytes_extend(out, 1) = FORM_ABSENT;
	if (nnulls == nrows)
		return;
	type = weir_value_type(attribute->atttypid);
	weir_bytes_put_number(out, type->tag);
	weir_bytes_extend(out, sizeof(len));
	body_at = out->len;

	if (nnulls > 0)
		weir_bytes_put_flags(out, column->isnull, nrows);
	form = encode_values(type, column, nrows, work, out);

	out->data[form_at] = (char) (form | (nnulls > 0 ? HAS_NULLS : 0));
	len = out->len - body_at;
	memcpy(out->data + body_at - sizeof(len), &len, sizeof(len));
}

static void
encode_weights(const Batch *batch, bool *work, StringInfo out)
{
	bool any = false;

	if (batch->weights != NULL)
		for (int i = 0; i < batch->nrows; i++)
			any |= work[i] = batch->weights[i] < 0;
	if (!any)
	{
		weir_bytes_put_number(out, FLAGS_NONE);
		return;
	}
	weir_bytes_put_number(out, batch->updates != NULL ? FLAGS_UPDATES : FLAGS_WITHDRAWALS);
	weir_bytes_put_flags(out, work, batch->nrows);
	if (batch->updates != NULL)
		weir_bytes_put_flags(out, batch->updates, batch->nrows);
}

bytea *
weir_batch_encode(const Batch *batch)
{
	int64 *work = palloc(batch->nrows * sizeof(int64));
	StringInfoData out;
	pg_crc32c crc;

	if (batch->nrows > WEIR_BATCH_ROWS)
		elog(ERROR, "batch of %d rows is too large to store", batch->nrows);
	initStringInfo(&out);
	weir_bytes_extend(&out, VARHDRSZ);
	weir_bytes_put_number(&out, FORMAT_VERSION);
	weir_bytes_put_number(&out, GetDatabaseEncoding());
	weir_bytes_put_number(&out, batch->nrows);
	weir_bytes_put_number(&out, batch->desc->natts);
	encode_weights(batch, (bool *) work, &out);
	for (int i = 0; i < batch->desc->natts; i++)
	{
		CHECK_FOR_INTERRUPTS();
		encode_column(TupleDescAttr(batch->desc, i), &batch->columns[i], batch->nrows, work, &out);
	}
	crc = checksum(out.data + VARHDRSZ, out.data + out.len);
	memcpy(weir_bytes_extend(&out, sizeof(crc)), &crc, sizeof(crc));
	SET_VARSIZE(out.data, out.len);
	pfree(work);
	return (bytea *) out.data;
}

WEIR_SIMD static void
check_integers(const ValueType *type, const Datum *values, int count)
{
	uint64 half = (uint64) 1 << (8 * type->len - 1);
	uint64 bits = 0;

	if (type->len == sizeof(int64))
		return;
	for (int i = 0; i < count; i++)
		bits |= values[i] + half;
	if (bits >= 2 * half)
		weir_bytes_damaged("An integer is too large for its type.");
}

static void
decode_integers(const ValueType *type, ByteReader *in, Datum *values, int count)
{
	uint64 half = (uint64) 1 << (8 * type->len - 1);

	if (!weir_bytes_get_integers(in, (int64 *) values, count, (int64) -half, (int64) (half - 1)))
		check_integers(type, values, count);
}

/* Moves the count values at the front of the array to the rows that are not NULL. */
static void
spread_values(Datum *values, int count, const bool *isnull, int nrows)
{
	if (isnull == NULL)
		return;
	for (int i = nrows - 1; i >= count; i--)
		values[i] = isnull[i] ? 0 : values[--count];
}

/* Moves the chosen items of an array to its front.  Inlined, so that each size gets its loop. */
static pg_attribute_always_inline void
keep_chosen(void *array, Size size, const RowChoice *choice)
{
	const int32 *rows = choice->rows;
	Size count = choice->count;

	WEIR_UNROLLED
	for (Size i = 0; i < count; i++)
		memmove((char *) array + i * size, (char *) array + rows[i] * size, size);
}

static Datum *
decode_values(const ValueType *type, ByteReader *in, int count, const bool *isnull, int nrows,
			  const RowChoice *choice)
{
	Datum *values = palloc(nrows * sizeof(Datum));

	if (type->kind != VALUE_WORD)
		for (int i = 0; i < count; i++)
			values[i] = weir_value_read(type, in);
	else if (choice != NULL && count == nrows &&
			 weir_bytes_pick_integers(in, count, choice->rows, choice->count, (int64 *) values))
	{
		check_integers(type, values, choice->count);
		return values;
	}
	else
		decode_integers(type, in, values, count);
	spread_values(values, count, isnull, nrows);
	if (choice != NULL)
		keep_chosen(values, sizeof(Datum), choice);
	return values;
}

/* Given rows, it moves their codes to the front on the way. */
static pg_attribute_always_inline void
look_up_codes(const Datum *entries, const int32 *rows, Size count, uint16 *codes, Datum *values)
{
	WEIR_UNROLLED
	for (Size i = 0; i < count; i++)
		values[i] = entries[rows ? (codes[i] = codes[rows[i]]) : codes[i]];
}

static void
decode_dictionary(const ValueType *type, ByteReader *in, int count, int nrows,
				  const RowChoice *choice, Column *column)
{
	int nentries = weir_bytes_get_number(in, count);
	Datum *entries = palloc((nentries + 1) * sizeof(Datum));
	uint16 *codes = palloc(nrows * sizeof(uint16));
	const int32 *rows = choice ? choice->rows : NULL;
	int nvalues = choice ? choice->count : nrows;
	Datum *values = palloc(nvalues * sizeof(Datum));

	for (int i = 0; i < nentries; i++)
		entries[i] = weir_value_read(type, in);
	entries[nentries] = 0;

	weir_bytes_get_codes(in, codes, count, nentries);
	for (int i = nrows - 1, left = count; column->isnull != NULL && i >= left; i--)
		codes[i] = column->isnull[i] ? nentries : codes[--left];
	if (rows == NULL)
		look_up_codes(entries, NULL, nvalues, codes, values);
	else
		look_up_codes(entries, rows, nvalues, codes, values);
	column->values = values;
	column->codes = codes;
	column->ncodes = nentries + (count < nrows);
	pfree(entries);
}

static Column
decode_column(const ValueType *type, const StoredColumn *stored, int nrows, const RowChoice *choice)
{
	ByteReader in = stored->body;
	ColumnForm form = stored->form & ~HAS_NULLS;
	bool *isnull = NULL;
	Column column = {0};
	int count;

	weir_value_check_tag(type, stored->tag);
	if (stored->form & HAS_NULLS)
		column.isnull = isnull = weir_bytes_get_flags(&in, nrows);
	count = nrows - count_flags(column.isnull, nrows);
	if (count == 0 || form == FORM_ABSENT || form > FORM_DICTIONARY ||
		(form == FORM_INTEGERS) != (type->kind == VALUE_WORD))
		weir_bytes_damaged("A column is in a form that does not suit it.");

	if (form == FORM_DICTIONARY)
		decode_dictionary(type, &in, count, nrows, choice, &column);
	else
		column.values = decode_values(type, &in, count, isnull, nrows, choice);
	if (choice != NULL && isnull != NULL)
		keep_chosen(isnull, sizeof(bool), choice);
	if (in.at != in.end)
		weir_bytes_damaged("A column is followed by stray bytes.");
	return column;
}

static void
decode_and_adopt(void *arg)
{
	ForeignColumn *job = arg;
	int count = job->choice ? job->choice->count : job->nrows;
	Datum *values;

	job->column = decode_column(job->type, job->stored, job->nrows, job->choice);
	values = unconstify(Datum *, job->column.values);
	for (int i = 0; i < count; i++)
		if (!weir_column_isnull(&job->column, i))
			values[i] = weir_encoding_adopt_value(job->type, values[i]);
}

static Column
decode_from_encoding(const ValueType *type, const StoredColumn *stored, int nrows,
					 const RowChoice *choice, int encoding)
{
	ForeignColumn job = {type, stored, nrows, choice};

	if (encoding == GetDatabaseEncoding() || !weir_type_holds_text(type->type))
		return decode_column(type, stored, nrows, choice);
	weir_encoding_read(encoding, decode_and_adopt, &job);
	return job.column;
}

static void
decode_weights(ByteReader *in, Batch *batch)
{
	RowFlags flags = weir_bytes_get_number(in, FLAGS_UPDATES);
	int nrows = batch->nrows;
	bool *negative;
	int8 *weights;

	if (flags == FLAGS_NONE)
		return;
	negative = weir_bytes_get_flags(in, nrows);
	weights = palloc(nrows);
	for (int i = 0; i < nrows; i++)
		weights[i] = negative[i] ? -1 : 1;
	batch->weights = weights;
	if (flags == FLAGS_UPDATES)
		batch->updates = weir_bytes_get_flags(in, nrows);
	for (int i = 0; flags == FLAGS_UPDATES && i < nrows; i++)
		if (batch->updates[i] && (!negative[i] || i + 1 == nrows || negative[i + 1]))
			weir_bytes_damaged("An update lacks one of its two rows.");
	pfree(negative);
}

static StoredColumn *
locate_columns(ByteReader *in, int ncolumns)
{
	StoredColumn *columns = palloc(ncolumns * sizeof(StoredColumn));

	for (int i = 0; i < ncolumns; i++)
	{
		uint32 len;

		columns[i].form = *weir_bytes_take(in, 1);
		if (columns[i].form == FORM_ABSENT)
			continue;
		columns[i].tag = weir_bytes_get_number(in, PG_UINT16_MAX);
		len = weir_bytes_load32(weir_bytes_take(in, sizeof(len)));
		columns[i].body = weir_bytes_reader(WEIR_SLICE(weir_bytes_take(in, len), len));
	}
	if (in->at != in->end)
		weir_bytes_damaged("A batch is followed by stray bytes.");
	return columns;
}

/* Checks the version, and returns what lies between the encoding and the checksum. */
static ByteReader
open_batch(Slice data, int *encoding)
{
	ByteReader in = weir_bytes_reader(data);
	int version = weir_bytes_get_number(&in, PG_INT32_MAX);

	if (version < FIRST_FORMAT_VERSION || version > FORMAT_VERSION)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("stored batch has unknown format version %d", version),
				errdetail("This release of Weir reads versions up to %d.", FORMAT_VERSION));
	if (in.end - in.at < (int) sizeof(pg_crc32c))
		weir_bytes_damaged("A batch is cut short.");
	in.end -= sizeof(pg_crc32c);
	*encoding = version == FIRST_FORMAT_VERSION
					? WEIR_ENCODING_UNKNOWN
					: (int) weir_bytes_get_number(&in, PG_ENCODING_BE_LAST);
	return in;
}

void
weir_batch_verify(Slice data)
{
	int encoding;
	const char *end = open_batch(data, &encoding).end;

	if (!EQ_CRC32C(checksum(data.data, end), weir_bytes_load32(end)))
		weir_bytes_damaged("A batch does not match its checksum.");
}

Batch *
weir_batch_decode(Slice data, TupleDesc desc, const int *stored)
{
	weir_batch_verify(data);
	return weir_batch_decode_verified(data, desc, stored, NULL);
}

Batch *
weir_batch_decode_verified(Slice data, TupleDesc desc, const int *stored, const RowChoice *choice)
{
	int encoding;
	ByteReader in = open_batch(data, &encoding);
	Batch *batch = weir_batch_create(desc, weir_bytes_get_number(&in, WEIR_BATCH_ROWS));
	int ncolumns = weir_bytes_get_number(&in, PG_INT16_MAX);
	StoredColumn *columns;

	if (choice != NULL && choice->among != batch->nrows)
		weir_bytes_damaged("A batch has another number of rows than it had.");
	decode_weights(&in, batch);
	columns = locate_columns(&in, ncolumns);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		int from = stored ? stored[i] : i;

		CHECK_FOR_INTERRUPTS();
		if (from < 0 || from >= ncolumns || attribute->attisdropped ||
			columns[from].form == FORM_ABSENT)
			batch->columns[i] = weir_column_of_nulls();
		else
			batch->columns[i] =
				decode_from_encoding(weir_value_type(attribute->atttypid), &columns[from],
									 batch->nrows, choice, encoding);
	}
	pfree(columns);
	if (choice == NULL)
		return batch;
	if (batch->weights != NULL)
		keep_chosen(unconstify(int8 *, batch->weights), sizeof(int8), choice);
	batch->updates = NULL;
	batch->nrows = choice->count;
	return batch;
}

Bitmapset *
weir_batch_stored_columns(Slice data)
{
	int encoding;
	ByteReader in = open_batch(data, &encoding);
	Batch rows = {.nrows = (int) weir_bytes_get_number(&in, WEIR_BATCH_ROWS)};
	int ncolumns = (int) weir_bytes_get_number(&in, PG_INT16_MAX);
	Bitmapset *stored = NULL;
	StoredColumn *columns;

	weir_batch_verify(data);
	decode_weights(&in, &rows);
	columns = locate_columns(&in, ncolumns);
	for (int i = 0; i < ncolumns; i++)
		if (columns[i].form != FORM_ABSENT)
			stored = bms_add_member(stored, i);
	return stored;
}
