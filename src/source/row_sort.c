/*
 * row_sort.c
 *		Puts rows in order of time, on disk if need be, and cancels those that are taken back.
 *
 * A row is sorted as its time, its image and its weight.  To net, the image is the
 * second key, which brings equal rows together whatever their types.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "batch/row.h"
#include "source/row_sort.h"

enum
{
	SORTED_TIME,
	SORTED_IMAGE,
	SORTED_WEIGHT,
	NSORTED
};

struct RowSort
{
	TupleDesc desc;
	int time_column;
	Oid time_type;
	bool nets;
	RowFormat *format;

	Tuplesortstate *sort;
	TupleTableSlot *in;
	TupleTableSlot *ahead; /* the next to come out; empty at the end */
	int64 rows_in;
	int64 rows_out;

	StringInfoData image; /* of the row that is going in, or coming out */
	int64 copies;		  /* of that which have yet to come out */
	bool overdrawn;
};

RowSort *
weir_sort_begin(TupleDesc desc, int time_column, bool nets, int memory_kb)
{
	RowSort *sort = palloc(sizeof(RowSort));
	TupleDesc sorted = CreateTemplateTupleDesc(NSORTED);
	AttrNumber keys[] = {SORTED_TIME + 1, SORTED_IMAGE + 1};
	Oid operators[] = {lookup_type_cache(INT8OID, TYPECACHE_LT_OPR)->lt_opr,
					   lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {true, true};

	*sort = (RowSort){desc, time_column, .nets = nets};
	if (time_column >= 0)
		sort->time_type = getBaseType(TupleDescAttr(desc, time_column)->atttypid);
	sort->format = weir_row_format(desc, desc->natts, NULL);
	initStringInfo(&sort->image);

	TupleDescInitEntry(sorted, SORTED_TIME + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(sorted, SORTED_IMAGE + 1, NULL, BYTEAOID, -1, 0);
	TupleDescInitEntry(sorted, SORTED_WEIGHT + 1, NULL, INT2OID, -1, 0);
	sort->sort = tuplesort_begin_heap(sorted, nets ? 2 : 1, keys, operators, collations,
									  nulls_first, memory_kb, NULL, TUPLESORT_NONE);
	sort->in = MakeSingleTupleTableSlot(sorted, &TTSOpsVirtual);
	sort->ahead = MakeSingleTupleTableSlot(sorted, &TTSOpsMinimalTuple);
	return sort;
}

void
weir_sort_put(RowSort *sort, const Batch *rows, int sign)
{
	const Column *times = sort->time_column >= 0 ? &rows->columns[sort->time_column] : NULL;
	Datum *values = sort->in->tts_values;
	bool *isnull = sort->in->tts_isnull;

	for (int row = 0; row < rows->nrows; row++)
	{
		int weight = sign * weir_batch_weight(rows, row);

		Assert(weight > 0 || sort->nets);
		resetStringInfo(&sort->image);
		appendStringInfoSpaces(&sort->image, VARHDRSZ);
		weir_row_encode_at(sort->format, rows, row, &sort->image);
		SET_VARSIZE(sort->image.data, sort->image.len);

		ExecClearTuple(sort->in);
		isnull[SORTED_TIME] = times == NULL || weir_column_isnull(times, row);
		if (!isnull[SORTED_TIME])
			values[SORTED_TIME] =
				Int64GetDatum(weir_time_from_datum(times->values[row], sort->time_type));
		values[SORTED_IMAGE] = PointerGetDatum(sort->image.data);
		values[SORTED_WEIGHT] = Int16GetDatum((int16) weight);
		isnull[SORTED_IMAGE] = isnull[SORTED_WEIGHT] = false;
		tuplesort_puttupleslot(sort->sort, ExecStoreVirtualTuple(sort->in));
	}
	sort->rows_in += rows->nrows;
}

static void
look_ahead(RowSort *sort)
{
	if (tuplesort_gettupleslot(sort->sort, true, false, sort->ahead, NULL))
		slot_getallattrs(sort->ahead);
}

void
weir_sort_perform(RowSort *sort)
{
	tuplesort_performsort(sort->sort);
	look_ahead(sort);
}

static Slice
image_ahead(const RowSort *sort)
{
	return weir_slice_varlena(DatumGetPointer(sort->ahead->tts_values[SORTED_IMAGE]));
}

static bool
is_same_ahead(const RowSort *sort)
{
	Slice image;

	if (!sort->nets || TTS_EMPTY(sort->ahead))
		return false;
	image = image_ahead(sort);
	return image.len == sort->image.len && memcmp(image.data, sort->image.data, image.len) == 0;
}

/* Makes the row ahead the one that is coming out, with all that are netted with it. */
static void
take_row(RowSort *sort)
{
	Slice image = image_ahead(sort);

	resetStringInfo(&sort->image);
	appendBinaryStringInfo(&sort->image, image.data, image.len);
	sort->copies = 0;
	do
	{
		CHECK_FOR_INTERRUPTS();
		sort->copies += DatumGetInt16(sort->ahead->tts_values[SORTED_WEIGHT]);
		sort->rows_out++;
		look_ahead(sort);
	} while (is_same_ahead(sort));
	sort->overdrawn |= sort->copies < 0;
}

const Batch *
weir_sort_next(RowSort *sort)
{
	BatchBuilder *builder = weir_builder_create(sort->desc);
	Datum *values = palloc(sort->desc->natts * sizeof(Datum));
	bool *isnull = palloc(sort->desc->natts * sizeof(bool));
	bool full = false;

	while (!full && (sort->copies > 0 || !TTS_EMPTY(sort->ahead)))
	{
		if (sort->copies <= 0)
		{
			take_row(sort);
			continue;
		}
		weir_row_decode(sort->format, WEIR_SLICE_OF(&sort->image), values, isnull);
		full = weir_builder_add(builder, values, isnull, +1);
		sort->copies--;
	}
	return weir_builder_rows(builder) > 0 ? weir_builder_batch(builder) : NULL;
}

double
weir_sort_fraction(const RowSort *sort)
{
	return (double) sort->rows_out / (double) Max(sort->rows_in, 1);
}

bool
weir_sort_end(RowSort *sort)
{
	ExecDropSingleTupleTableSlot(sort->in);
	ExecDropSingleTupleTableSlot(sort->ahead);
	tuplesort_end(sort->sort);
	return !sort->overdrawn;
}
