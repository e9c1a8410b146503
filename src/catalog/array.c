/*
 * array.c
 *		Columns of type bigint[] in Weir's own tables.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/array.h"

#include "catalog/array.h"

Datum
weir_array_make(const int64 *numbers, int count)
{
	Datum *items = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		items[i] = Int64GetDatum(numbers[i]);
	return PointerGetDatum(
		construct_array(items, count, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

int64 *
weir_array_read(Datum array, int *count)
{
	ArrayType *copy = DatumGetArrayTypePCopy(array);

	Assert(ARR_ELEMTYPE(copy) == INT8OID);
	if (array_contains_nulls(copy))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("an array in one of Weir's own tables has a NULL element"));
	*count = ArrayGetNItems(ARR_NDIM(copy), ARR_DIMS(copy));
	return (int64 *) ARR_DATA_PTR(copy);
}
