/*
 * values.c
 *		Fuzz targets for stored batches and rows.
 *
 * An input's first byte picks a column of the table "samples", for its type.
 * A batch is given a right checksum, so that the checks behind it are reached.
 * Whatever decodes must survive being encoded and decoded again.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "port/pg_crc32c.h"

#include "batch/aliases.h"
#include "batch/codec.h"
#include "batch/row.h"
#include "batch/value.h"
#include "compat.h"
#include "fuzz.h"

static SPITupleTable *samples;
static TupleDesc *descs; /* by column of samples: that column alone */
static char header[2];	 /* a batch's version and encoding */

static void
load_samples(void)
{
	SPI_connect();
	/* No table can hold an anonymous record. */
	REQUIRE(SPI_execute("SELECT *, ROW(c, j, n, ROW(l)) FROM samples", true, 0) == SPI_OK_SELECT);
	samples = SPI_tuptable;
	descs = palloc(samples->tupdesc->natts * sizeof(TupleDesc));
	for (int i = 0; i < samples->tupdesc->natts; i++)
	{
		descs[i] = CreateTemplateTupleDesc(1);
		TupleDescCopyEntry(descs[i], 1, samples->tupdesc, i + 1);
	}
}

static Batch *
sample_batch(int column, int nrows)
{
	BatchBuilder *builder = weir_builder_create(descs[column]);

	for (int i = 0; i < nrows; i++)
	{
		bool isnull;
		Datum value = SPI_getbinval(samples->vals[i % samples->numvals], samples->tupdesc,
									column + 1, &isnull);

		weir_builder_add(builder, &value, &isnull, i == 2 ? -1 : 1);
	}
	return weir_builder_batch(builder);
}

static void
seed_column(int column, Slice bytes)
{
	StringInfo input = makeStringInfo();

	appendStringInfoChar(input, (char) column);
	appendBinaryStringInfo(input, bytes.data, bytes.len);
	fuzz_seed(WEIR_SLICE(input->data, input->len));
}

static TupleDesc
take_column(Slice *input)
{
	input->len--;
	return descs[(uint8) *input->data++ % samples->tupdesc->natts];
}

static Slice
encode_batch(const Batch *batch)
{
	bytea *stored = weir_batch_encode(batch);

	return WEIR_SLICE(VARDATA(stored), VARSIZE(stored) - VARHDRSZ);
}

static Slice
encode_row(const RowFormat *format, const Batch *batch, int row)
{
	StringInfo out = makeStringInfo();

	weir_row_encode_at(format, batch, row, out);
	return WEIR_SLICE(out->data, out->len);
}

void
fuzz_batch_prepare(void)
{
	load_samples();
	for (int column = 0; column < samples->tupdesc->natts; column++)
		for (int nrows = 1; nrows <= 9; nrows += 4)
		{
			Slice bytes = encode_batch(sample_batch(column, nrows));

			memcpy(header, bytes.data, sizeof(header));
			seed_column(column, WEIR_SLICE(bytes.data, bytes.len - sizeof(pg_crc32c)));
		}
}

/* The copy is from malloc(), whose bounds ASan knows, and is valid until the next call. */
static Slice
with_checksum(Slice bytes)
{
	static char *copy;
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, bytes.data, bytes.len);
	FIN_CRC32C(checksum);
	free(copy);
	copy = malloc(bytes.len + sizeof(checksum));
	memcpy(copy, bytes.data, bytes.len);
	memcpy(copy + bytes.len, &checksum, sizeof(checksum));
	return WEIR_SLICE(copy, bytes.len + sizeof(checksum));
}

static void
decode_odd_rows(Slice data, const Batch *whole)
{
	int32 *rows = palloc(whole->nrows * sizeof(int32));
	RowChoice choice = {rows, whole->nrows / 2, whole->nrows};
	Batch *odd;

	for (int i = 0; i < choice.count; i++)
		rows[i] = 2 * i + 1;
	odd = weir_batch_decode_verified(data, whole->desc, NULL, &choice);
	for (int i = 0; i < choice.count; i++)
	{
		REQUIRE(weir_batch_weight(odd, i) == weir_batch_weight(whole, rows[i]));
		REQUIRE(weir_column_isnull(odd->columns, i) == weir_column_isnull(whole->columns, rows[i]));
		REQUIRE(!TupleDescAttr(whole->desc, 0)->attbyval ||
				odd->columns->values[i] == whole->columns->values[rows[i]]);
	}
}

void
fuzz_batch(Slice input)
{
	TupleDesc desc;
	Batch *batch;
	Batch *again;

	if (input.len == 0)
		return;
	desc = take_column(&input);

	/* Text of another encoding goes through its type's own functions, which trust a value. */
	if (input.len < sizeof(header) || memcmp(input.data, header, sizeof(header)) != 0)
		return;
	batch = weir_batch_decode(with_checksum(input), desc, NULL);
	again = weir_batch_decode(encode_batch(batch), desc, NULL);
	REQUIRE(again->nrows == batch->nrows);
	for (int i = 0; i < batch->nrows; i++)
	{
		REQUIRE(weir_batch_weight(again, i) == weir_batch_weight(batch, i));
		REQUIRE(weir_column_isnull(again->columns, i) == weir_column_isnull(batch->columns, i));
	}
	decode_odd_rows(with_checksum(input), batch);
}

void
fuzz_row_prepare(void)
{
	load_samples();
	for (int column = 0; column < samples->tupdesc->natts; column++)
		seed_column(column, encode_row(weir_row_format(descs[column], 1, NULL),
									   sample_batch(column, 1), 0));
}

/* Returns the row as Weir would have written it. */
static Slice
rewrite_row(const RowFormat *format, Slice row)
{
	StringInfo out = makeStringInfo();
	Datum value;
	bool isnull;

	REQUIRE(weir_row_decode(format, row, &value, &isnull) <= row.len);
	weir_row_encode(format, &value, &isnull, out);
	return WEIR_SLICE(out->data, out->len);
}

void
fuzz_row(Slice input)
{
	RowFormat *format;
	Slice once;
	Slice twice;

	if (input.len == 0)
		return;
	format = weir_row_format(take_column(&input), 1, NULL);
	once = rewrite_row(format, input);
	twice = rewrite_row(format, once);
	REQUIRE(once.len == twice.len && memcmp(once.data, twice.data, once.len) == 0);
}

/* These do as the real ones outside a step, without Weir's tables. */
const char *
weir_alias_of(Oid type, Oid object)
{
	return weir_names_of(type, object);
}

Oid
weir_alias_find(Oid type, const char *alias)
{
	return weir_names_find(type, alias);
}
