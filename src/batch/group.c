/*
 * group.c
 *		Sorts the rows of a batch into groups of equal keys.
 *
 * The vectorized way finds the classes of each key column by itself, intersects
 * them, and encodes one row a group.  A type's own hash and equality are called
 * once for each distinct image, not once a row.  The general way encodes every
 * row and compares those; the two must agree.
 */
#include "postgres.h"

#include <math.h>

#include "batch/classes.h"
#include "batch/format.h"

typedef struct EncodedRows
{
	const RowFormat *format;
	Slice *rows;
} EncodedRows;

typedef struct DistinctImages
{
	const Field *field;
	const Column *column;
	const int32 *rows;
} DistinctImages;

static bool
rows_equal(const void *arg, int a, int b)
{
	const EncodedRows *encoded = arg;

	return weir_row_equal(encoded->format, encoded->rows[a], encoded->rows[b]);
}

static Classes
classes_of_rows(const RowFormat *format, const Batch *batch)
{
	EncodedRows encoded = {format, weir_rows_encode(format, batch, NULL, batch->nrows, 0, 0)};
	uint32 *hashes = palloc(batch->nrows * sizeof(uint32));

	for (int i = 0; i < batch->nrows; i++)
		hashes[i] = weir_row_hash(format, encoded.rows[i]);
	return weir_classes_of_items(hashes, batch->nrows, rows_equal, &encoded);
}

/* The two zeros are equal, and so are all NaNs. */
static Classes
classes_of_floats(const Column *column, int len, int nrows)
{
	Datum *words = palloc(nrows * sizeof(Datum));
	Classes classes;

	for (int i = 0; i < nrows; i++)
	{
		Datum word = column->values[i];
		float8 number = len == sizeof(float8) ? DatumGetFloat8(word) : DatumGetFloat4(word);

		words[i] = isnan(number) ? PG_UINT64_MAX : number == 0 ? 0 : word;
	}
	classes = weir_classes_of_words(words, column->isnull, len, nrows);
	pfree(words);
	return classes;
}

static bool
images_equal(const void *arg, int a, int b)
{
	const DistinctImages *images = arg;
	const Column *column = images->column;

	if (weir_column_isnull(column, images->rows[a]) || weir_column_isnull(column, images->rows[b]))
		return false;
	return weir_value_equal(images->field->type, images->field->collation,
							column->values[images->rows[a]], column->values[images->rows[b]]);
}

static void
merge_equal_images(Classes *classes, const Field *field, const Column *column, int nrows)
{
	DistinctImages images = {field, column, classes->first_row};
	uint32 *hashes = palloc0(classes->count * sizeof(uint32));

	for (int i = 0; i < classes->count; i++)
		if (!weir_column_isnull(column, images.rows[i]))
			hashes[i] =
				weir_value_hash(field->type, field->collation, column->values[images.rows[i]]);
	weir_classes_merge(classes,
					   weir_classes_of_items(hashes, classes->count, images_equal, &images), nrows);
	pfree(hashes);
}

static Classes
classes_of_field(const Field *field, const Batch *batch)
{
	Column column = field->dropped ? weir_column_of_nulls() : batch->columns[field->column];
	Classes classes;

	if (weir_field_is_float(field))
		return classes_of_floats(&column, field->type->len, batch->nrows);
	classes = weir_classes_of_images(field->type, &column, batch->nrows, false);
	if (!field->exact && classes.count > 1)
		merge_equal_images(&classes, field, &column, batch->nrows);
	return classes;
}

static Classes
classes_of_columns(const RowFormat *format, const Batch *batch)
{
	Classes classes = classes_of_field(&format->fields[0], batch);

	for (int i = 1; i < format->nfields && classes.count < batch->nrows; i++)
		classes = weir_classes_intersect(classes, classes_of_field(&format->fields[i], batch),
										 batch->nrows);
	return classes;
}

void
weir_row_classify(const RowFormat *format, const Batch *batch, bool vectorize, RowGroups *groups)
{
	Classes classes;

	if (format->nfields == 0 || batch->nrows <= 1)
		classes = (Classes){Min(batch->nrows, 1), palloc0(batch->nrows * sizeof(int32)),
							palloc0(sizeof(int32))};
	else
		classes = vectorize ? classes_of_columns(format, batch) : classes_of_rows(format, batch);
	groups->ngroups = classes.count;
	groups->group_of = classes.class_of;
	groups->first_row = classes.first_row;
}

void
weir_row_group(const RowFormat *format, const Batch *batch, bool vectorize, RowGroups *groups)
{
	weir_row_classify(format, batch, vectorize, groups);
	groups->keys = weir_rows_encode(format, batch, groups->first_row, groups->ngroups, 0, 0);
}

bool
weir_row_group_is_vectorized(const RowFormat *format)
{
	for (int i = 0; i < format->nfields; i++)
		if (!format->fields[i].exact && !weir_field_is_float(&format->fields[i]))
			return false;
	return true;
}
