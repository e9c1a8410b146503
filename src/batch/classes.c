/*
 * classes.c
 *		Finds the equal values of a column, for grouping and for dictionaries.
 *
 * A table maps a value to its class plus one, and a class is recognised by its
 * first row.  Tables are at least twice as large as the number of rows, so
 * probing ends.  Words that differ only in their low bits need no hashing: they
 * index the table directly, which covers dictionary codes, small integers and
 * pairs of classes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "batch/classes.h"
#include "shared/simd.h"

/* Values are "mostly distinct" if seven in eight of the first so many are, or half of all. */
#define SAMPLE_ROWS 512

static Classes
make_classes(int nrows)
{
	int32 *arrays = palloc(2 * nrows * sizeof(int32));

	return (Classes){0, arrays, arrays + nrows};
}

void
weir_classes_free(Classes classes)
{
	pfree(classes.class_of);
}

static uint32
table_size(int nrows)
{
	return pg_nextpower2_32(2 * nrows);
}

/* The class that a slot of the table holds, which row founds if the slot is empty. */
static inline int32
class_in_slot(Classes *classes, int32 *slot, int row)
{
	if (unlikely(*slot == 0))
	{
		classes->first_row[classes->count] = row;
		*slot = ++classes->count;
	}
	return *slot - 1;
}

static pg_attribute_always_inline Classes
index_words(const Datum *words, const bool *isnull, uint64 varying, int nrows)
{
	Classes classes = make_classes(nrows);
	int32 *table = palloc0((varying + 2) * sizeof(int32));

	for (int i = 0; i < nrows; i++)
	{
		uint64 slot = isnull != NULL && isnull[i] ? varying + 1 : words[i] & varying;

		classes.class_of[i] = class_in_slot(&classes, &table[slot], i);
	}
	pfree(table);
	return classes;
}

static pg_attribute_always_inline Classes
hash_words(const Datum *words, const bool *isnull, uint64 varying, int nrows)
{
	Classes classes = make_classes(nrows);
	uint32 size = 2 * table_size(nrows);
	int shift = 64 - pg_leftmost_one_pos32(size);
	int32 *table = palloc0((size + 1) * sizeof(int32));
	uint64 previous_word = 0;
	int32 previous = -1;

	for (int i = 0; i < nrows; i++)
	{
		uint64 word = words[i] & varying;

		if (isnull != NULL && isnull[i])
		{
			classes.class_of[i] = class_in_slot(&classes, &table[size], i);
			continue;
		}
		if (word != previous_word || previous < 0)
		{
			uint32 slot = weir_hash_mix(0, word) >> shift;

			while (table[slot] != 0 &&
				   (words[classes.first_row[table[slot] - 1]] & varying) != word)
				slot = (slot + 1) & (size - 1);
			previous = class_in_slot(&classes, &table[slot], i);
			previous_word = word;
		}
		classes.class_of[i] = previous;
	}
	pfree(table);
	return classes;
}

static Classes
one_class(int nrows)
{
	Classes classes = make_classes(nrows);

	memset(classes.class_of, 0, nrows * sizeof(int32));
	classes.first_row[classes.count++] = 0;
	return classes;
}

WEIR_SIMD static uint64
varying_bits(const Datum *words, int nrows)
{
	uint64 varying = 0;

	WEIR_UNROLLED
	for (int i = 0; i < nrows; i++)
		varying |= words[i] ^ words[0];
	return varying;
}

Classes
weir_classes_of_words(const Datum *words, const bool *isnull, int len, int nrows)
{
	uint64 varying = varying_bits(words, nrows) & PG_UINT64_MAX >> (64 - 8 * len);

	/* Each loop is compiled twice, so that columns without NULLs pay nothing for them. */
	if (varying == 0 && isnull == NULL)
		return one_class(nrows);
	if (varying < 2 * table_size(nrows))
		return isnull ? index_words(words, isnull, varying, nrows)
					  : index_words(words, NULL, varying, nrows);
	return isnull ? hash_words(words, isnull, varying, nrows)
				  : hash_words(words, NULL, varying, nrows);
}

/* Sorts the given rows of a column, or its first count if rows is NULL. */
static pg_attribute_always_inline Classes
hash_images(const Column *column, int len, const int32 *rows, int count, bool only_if_few)
{
	Classes classes = make_classes(count);
	uint32 size = table_size(count);
	int32 *table = palloc0((size + 1) * sizeof(int32));
	Slice *images = palloc(count * sizeof(Slice));

	for (int i = 0; i < count; i++)
	{
		int row = rows ? rows[i] : i;
		uint32 slot = size;

		if (!weir_column_isnull(column, row))
		{
			Slice image = weir_value_image(column->values[row], len);

			slot = weir_hash_bytes(image) & (size - 1);
			while (table[slot] != 0 && !weir_bytes_equal(images[table[slot] - 1], image))
				slot = (slot + 1) & (size - 1);
			if (table[slot] == 0)
				images[classes.count] = image;
		}
		classes.class_of[i] = class_in_slot(&classes, &table[slot], i);
		if (only_if_few &&
			(classes.count > count / 2 || (i == SAMPLE_ROWS && classes.count > i - i / 8)))
		{
			classes.count = 0;
			break;
		}
	}
	pfree(table);
	pfree(images);
	return classes;
}

static Classes
index_codes(const Column *column, int nrows)
{
	Classes classes = make_classes(nrows);
	const uint16 *codes = column->codes;
	int32 *table = palloc0(column->ncodes * sizeof(int32));
	int row = 0;

	for (; row < nrows && classes.count < column->ncodes; row++)
		classes.class_of[row] = class_in_slot(&classes, &table[codes[row]], row);

	/* Every code has its class by now. */
	WEIR_UNROLLED
	for (Size i = row; i < nrows; i++)
		classes.class_of[i] = table[codes[i]] - 1;
	pfree(table);
	return classes;
}

Classes
weir_classes_of_images(const ValueType *type, const Column *column, int nrows, bool only_if_few)
{
	Classes classes;

	if (type->byval)
		return weir_classes_of_words(column->values, column->isnull, type->len, nrows);
	if (column->codes == NULL || column->ncodes > 16 * nrows)
		return hash_images(column, type->len, NULL, nrows, only_if_few);

	/* Different codes may stand for the same bytes. */
	classes = index_codes(column, nrows);
	weir_classes_merge(
		&classes, hash_images(column, type->len, classes.first_row, classes.count, false), nrows);
	return classes;
}

Classes
weir_classes_of_items(const uint32 *hashes, int count, bool (*equal)(const void *arg, int a, int b),
					  const void *arg)
{
	Classes classes = make_classes(count);
	uint32 size = table_size(count);
	int32 *table = palloc0(size * sizeof(int32));

	for (int i = 0; i < count; i++)
	{
		uint32 slot = hashes[i] & (size - 1);

		CHECK_FOR_INTERRUPTS();
		for (; table[slot] != 0; slot = (slot + 1) & (size - 1))
		{
			int other = classes.first_row[table[slot] - 1];

			if (hashes[other] == hashes[i] && equal(arg, other, i))
				break;
		}
		classes.class_of[i] = class_in_slot(&classes, &table[slot], i);
	}
	pfree(table);
	return classes;
}

void
weir_classes_merge(Classes *classes, Classes wider, int nrows)
{
	if (wider.count < classes->count)
	{
		for (int i = 0; i < nrows; i++)
			classes->class_of[i] = wider.class_of[classes->class_of[i]];
		for (int i = 0; i < wider.count; i++)
			classes->first_row[i] = classes->first_row[wider.first_row[i]];
		classes->count = wider.count;
	}
	weir_classes_free(wider);
}

Classes
weir_classes_intersect(Classes a, Classes b, int nrows)
{
	int shift = pg_ceil_log2_32(b.count);
	Datum *pairs;
	Classes both;

	if (a.count == 1 || b.count == nrows)
	{
		weir_classes_free(a);
		return b;
	}
	if (b.count == 1 || a.count == nrows)
	{
		weir_classes_free(b);
		return a;
	}
	pairs = palloc(nrows * sizeof(Datum));
	for (int i = 0; i < nrows; i++)
		pairs[i] = (Datum) a.class_of[i] << shift | b.class_of[i];
	weir_classes_free(a);
	weir_classes_free(b);
	both = weir_classes_of_words(pairs, NULL, sizeof(Datum), nrows);
	pfree(pairs);
	return both;
}
