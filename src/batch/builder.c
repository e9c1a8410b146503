/*
 * builder.c
 *		Gathers rows into a batch.
 *
 * The arrays start small, grow with the rows and survive a reset.  Copies of
 * values lie end to end in chunks, in a context of their own.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "batch/batch.h"
#include "batch/bytes.h"
#include "compat.h"

#define FIRST_CAPACITY 4
#define LEAST_CHUNK 256
#define GREATEST_CHUNK 8192

typedef struct BuilderColumn
{
	Datum *values;
	bool *isnull;
	int16 len;
	bool byval;
	bool dropped;
	bool has_nulls;
} BuilderColumn;

struct BatchBuilder
{
	MemoryContext context;
	MemoryContext copies; /* NULL until a value needs it */
	char *chunk;
	Size chunk_left;
	Size bytes; /* of all copies */
	char *kept; /* the first chunk, if it outlasts a reset */
	Size kept_size;

	Batch *batch;
	int nrows;
	int capacity;
	int8 *weights;
	bool has_withdrawals;
	bool *updates; /* NULL until a row is marked */

	int ncolumns;
	BuilderColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

BatchBuilder *
weir_builder_create(TupleDesc desc)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir batch builder", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	BatchBuilder *builder =
		palloc0(offsetof(BatchBuilder, columns) + desc->natts * sizeof(BuilderColumn));

	builder->context = context;
	builder->batch = weir_batch_create(desc, 0);
	builder->capacity = FIRST_CAPACITY;
	builder->weights = palloc(FIRST_CAPACITY);
	builder->ncolumns = desc->natts;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		builder->columns[i] = (BuilderColumn){.values = palloc(FIRST_CAPACITY * sizeof(Datum)),
											  .isnull = palloc(FIRST_CAPACITY * sizeof(bool)),
											  .len = attribute->attlen,
											  .byval = attribute->attbyval,
											  .dropped = attribute->attisdropped};
	}
	MemoryContextSwitchTo(caller);
	return builder;
}

static void
grow(BatchBuilder *builder)
{
	int capacity = builder->capacity * 4;

	builder->weights = repalloc(builder->weights, capacity);
	if (builder->updates != NULL)
		builder->updates = repalloc(builder->updates, capacity * sizeof(bool));
	for (int i = 0; i < builder->ncolumns; i++)
	{
		BuilderColumn *column = &builder->columns[i];

		column->values = repalloc(column->values, capacity * sizeof(Datum));
		column->isnull = repalloc(column->isnull, capacity * sizeof(bool));
	}
	builder->capacity = capacity;
}

static pg_noinline void
new_chunk(BatchBuilder *builder, Size needed)
{
	Size size = Max(needed, Min(Max(builder->bytes, LEAST_CHUNK), GREATEST_CHUNK));

	if (builder->copies == NULL)
		builder->copies =
			AllocSetContextCreate(builder->context, "Weir batch values", ALLOCSET_DEFAULT_SIZES);
	builder->chunk = MemoryContextAlloc(builder->copies, size);
	builder->chunk_left = size;
}

static inline char *
take_room(BatchBuilder *builder, Size len)
{
	Size room = MAXALIGN(len);
	char *copy;

	if (room > builder->chunk_left)
		new_chunk(builder, room);
	copy = builder->chunk;
	builder->chunk += room;
	builder->chunk_left -= room;
	builder->bytes += room;
	return copy;
}

static inline Datum
copy_bytes(BatchBuilder *builder, const void *bytes, Size len)
{
	return PointerGetDatum(memcpy(take_room(builder, len), bytes, len));
}

static inline Datum
copy_value(BatchBuilder *builder, Datum value, int len)
{
	struct varlena *plain = (struct varlena *) DatumGetPointer(value);

	if (len != -1)
		return copy_bytes(builder, plain, len > 0 ? len : datumGetSize(value, false, len));
	if (VARATT_IS_SHORT(plain) && !VARATT_IS_EXTERNAL(plain))
	{
		Size size = VARSIZE_SHORT(plain);
		char *copy = take_room(builder, size);

		weir_bytes_copy_short(copy, (const char *) plain, size);
		return PointerGetDatum(copy);
	}
	if (!VARATT_IS_EXTENDED(plain))
		return copy_bytes(builder, plain, VARSIZE(plain));
	plain = detoast_attr(plain);
	value = copy_bytes(builder, plain, VARSIZE(plain));
	pfree(plain);
	return value;
}

static inline bool
is_full(const BatchBuilder *builder)
{
	return builder->nrows >= WEIR_BATCH_ROWS || builder->bytes >= WEIR_BATCH_BYTES;
}

bool
weir_builder_add(BatchBuilder *builder, const Datum *values, const bool *isnull, int weight)
{
	int row = builder->nrows;

	Assert(weight == 1 || weight == -1);
	if (unlikely(row == builder->capacity))
		grow(builder);
	for (int i = 0; i < builder->ncolumns; i++)
	{
		BuilderColumn *column = &builder->columns[i];
		bool null = isnull[i] || column->dropped;

		column->isnull[row] = null;
		if (null)
		{
			column->values[row] = 0;
			column->has_nulls = true;
		}
		else if (column->byval)
			column->values[row] = values[i];
		else
			column->values[row] = copy_value(builder, values[i], column->len);
	}
	builder->weights[row] = weight;
	builder->has_withdrawals |= weight < 0;
	if (builder->updates != NULL)
		builder->updates[row] = false;
	builder->nrows = row + 1;
	return is_full(builder);
}

void
weir_builder_mark_update(BatchBuilder *builder)
{
	Assert(builder->nrows > 0 && builder->weights[builder->nrows - 1] < 0);
	if (builder->updates == NULL)
		builder->updates =
			MemoryContextAllocZero(builder->context, builder->capacity * sizeof(bool));
	builder->updates[builder->nrows - 1] = true;
}

int
weir_builder_rows(const BatchBuilder *builder)
{
	return builder->nrows;
}

Batch *
weir_builder_batch(BatchBuilder *builder)
{
	Batch *batch = builder->batch;

	*batch = (Batch){.desc = batch->desc,
					 .nrows = builder->nrows,
					 .columns = batch->columns,
					 .weights = builder->has_withdrawals ? builder->weights : NULL,
					 .updates = builder->updates};
	for (int i = 0; i < builder->ncolumns; i++)
	{
		BuilderColumn *column = &builder->columns[i];

		batch->columns[i] =
			(Column){.values = column->values, .isnull = column->has_nulls ? column->isnull : NULL};
	}
	return batch;
}

/*
 * One full batch is mostly followed by more of its size, so those reuse one chunk that holds them.
 * Freed each time, the memory would go back to the kernel and return by a fault for every page.
 */
static void
reset_copies(BatchBuilder *builder)
{
	Size wanted = is_full(builder) ? Min(builder->bytes, WEIR_BATCH_BYTES) : 0;

	if (wanted == 0 || builder->bytes > builder->kept_size)
	{
		MemoryContextReset(builder->copies);
		builder->kept_size = wanted + wanted / 8;
		builder->kept = wanted > 0 ? MemoryContextAlloc(builder->copies, builder->kept_size) : NULL;
	}
	builder->chunk = builder->kept;
	builder->chunk_left = builder->kept_size;
}

void
weir_builder_reset(BatchBuilder *builder)
{
	if (builder->copies != NULL)
		reset_copies(builder);
	builder->bytes = 0;
	builder->nrows = 0;
	builder->has_withdrawals = false;
	for (int i = 0; i < builder->ncolumns; i++)
		builder->columns[i].has_nulls = false;
}

void
weir_builder_free(BatchBuilder *builder)
{
	MemoryContextDelete(builder->context);
}
