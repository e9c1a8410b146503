/*
 * undo.c
 *		Takes logged changes back out of a table's rows.
 *
 * The changes are netted by row, in the columns that are read.  Equal rows cannot
 * be told apart, so any will do:
 *
 *		the table has		a a b d
 *		the changes are		+a  -c +d  +e -e
 *		so it had			a b c
 *
 * If the netted changes exceed the memory allowed, as they may while a large
 * transaction is being placed, rows are divided among passes by their hash.
 */
#include "postgres.h"

#include "access/table.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "batch/row.h"
#include "source/undo.h"
#include "stream/layout.h"

/* A few huge rows fit no limit, however they are divided. */
#define MOST_PASSES 1024

typedef struct NetRow
{
	Slice image;
	int64 gained; /* by the changes, and yet to be undone; negative if lost */
	uint32 hash;
	char status;
} NetRow;

static inline uint32
hash_image(Slice image)
{
	return hash_bytes((const unsigned char *) image.data, image.len);
}

#define SH_PREFIX net
#define SH_ELEMENT_TYPE NetRow
#define SH_KEY_TYPE Slice
#define SH_KEY image
#define SH_HASH_KEY(table, key) hash_image(key)
#define SH_EQUAL(table, a, b) ((a).len == (b).len && memcmp((a).data, (b).data, (a).len) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, row) (row)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct Undo
{
	MemoryContext context;
	LogCursor from;
	TupleDesc desc;
	const AttrNumber *columns;
	Size limit_bytes;
	const LogLayout *layout;
	RowFormat *format;
	StringInfoData image;

	int npasses; /* a power of two */
	int pass;
	MemoryContext pass_context;
	net_hash *rows;
	int64 to_skip; /* the sum of what rows have gained */
	net_iterator restoring;
	NetRow *next_lost; /* or NULL if it has yet to be found */
};

/* Leaves the image in undo->image, and returns whether the row belongs to this pass. */
static bool
take_image(Undo *undo, const Batch *batch, int row, uint32 *hash)
{
	resetStringInfo(&undo->image);
	weir_row_encode_at(undo->format, batch, row, &undo->image);
	*hash = hash_image(WEIR_SLICE_OF(&undo->image));

	/* Mixed again, as the table goes by the same low bits. */
	return (int) (murmurhash32(*hash) & (undo->npasses - 1)) == undo->pass;
}

/* Returns whether they fit.  Later passes are about as large as the first, and always do. */
static bool
add_changes(Undo *undo, const Batch *changes)
{
	for (int row = 0; changes != NULL && row < changes->nrows; row++)
	{
		uint32 hash;
		bool found;
		NetRow *net;

		if (!take_image(undo, changes, row, &hash))
			continue;
		net = net_insert_hash(undo->rows, WEIR_SLICE_OF(&undo->image), hash, &found);
		if (!found)
		{
			net->image.data = memcpy(MemoryContextAlloc(undo->pass_context, undo->image.len),
									 undo->image.data, undo->image.len);
			net->gained = 0;
		}
		undo->to_skip -= Max(net->gained, 0);
		net->gained += weir_batch_weight(changes, row);
		undo->to_skip += Max(net->gained, 0);
	}
	return undo->pass > 0 || undo->npasses == MOST_PASSES ||
		   MemoryContextMemAllocated(undo->pass_context, false) <= undo->limit_bytes;
}

static bool
add_entries(Undo *undo, MemoryContext scratch)
{
	LogReader *reader = weir_reader_open(&undo->from, PG_INT64_MAX, undo->desc, undo->columns);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool fits = true;
	LogEntry entry;

	while (fits && weir_reader_next(reader, PG_INT32_MAX, &entry))
	{
		CHECK_FOR_INTERRUPTS();
		fits = add_changes(undo, entry.batch);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	weir_reader_close(reader);
	return fits;
}

static bool
add_unplaced(Undo *undo, MemoryContext scratch)
{
	Relation table = weir_table_open("batches", AccessShareLock);
	List *batches = weir_pending_list(GetActiveSnapshot(), undo->from.log);
	int *columns = palloc(undo->desc->natts * sizeof(int));
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool fits = true;

	for (int i = 0; i < undo->desc->natts; i++)
		columns[i] = weir_layout_column(undo->layout, undo->columns[i]);
	for (int i = 0; fits && i < list_length(batches); i++)
	{
		StoredBatch *stored = list_nth(batches, i);

		CHECK_FOR_INTERRUPTS();
		if (stored->nrows == 0)
			continue;
		weir_stored_fetch(table, GetActiveSnapshot(), stored);
		fits = add_changes(undo,
						   weir_layout_decode(undo->layout, stored, weir_stored_bytes(stored->data),
											  undo->desc, columns));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	list_free_deep(batches);
	table_close(table, NoLock);
	return fits;
}

/* Returns whether its changes fit. */
static bool
begin_pass(Undo *undo)
{
	MemoryContext scratch =
		AllocSetContextCreate(undo->context, "Weir entry", ALLOCSET_DEFAULT_SIZES);
	bool fits;

	MemoryContextReset(undo->pass_context);
	undo->rows = net_create(undo->pass_context, 64, NULL);
	undo->to_skip = 0;
	fits = add_entries(undo, scratch) && add_unplaced(undo, scratch);
	net_start_iterate(undo->rows, &undo->restoring);
	MemoryContextDelete(scratch);
	return fits;
}

Undo *
weir_undo_begin(const LogCursor *from, TupleDesc desc, const AttrNumber *columns, Size limit_bytes)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir undo", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Undo *undo = palloc(sizeof(Undo));

	*undo = (Undo){context, *from, desc, columns, limit_bytes, .npasses = 1};
	undo->layout = weir_layout_of_log(from->log);
	undo->format = weir_row_format(desc, desc->natts, NULL);
	initStringInfo(&undo->image);
	undo->pass_context = AllocSetContextCreate(context, "Weir undo pass", ALLOCSET_DEFAULT_SIZES);
	while (!begin_pass(undo))
		undo->npasses *= 2;
	MemoryContextSwitchTo(caller);
	return undo;
}

int
weir_undo_passes(const Undo *undo)
{
	return undo->npasses;
}

const Batch *
weir_undo_filter(Undo *undo, const Batch *rows)
{
	int32 *kept;
	int count = 0;

	if (undo->to_skip == 0 && undo->npasses == 1)
		return rows;
	kept = palloc(rows->nrows * sizeof(int32));
	for (int row = 0; row < rows->nrows; row++)
	{
		uint32 hash;
		NetRow *net;

		if (!take_image(undo, rows, row, &hash))
			continue;
		net = net_lookup_hash(undo->rows, WEIR_SLICE_OF(&undo->image), hash);
		if (net == NULL || net->gained <= 0)
			kept[count++] = row;
		else
		{
			net->gained--;
			undo->to_skip--;
		}
	}
	return count == rows->nrows ? rows : weir_batch_gather(rows, kept, count);
}

const Batch *
weir_undo_restore(Undo *undo)
{
	BatchBuilder *builder = weir_builder_create(undo->desc);
	Datum *values = palloc(undo->desc->natts * sizeof(Datum));
	bool *isnull = palloc(undo->desc->natts * sizeof(bool));
	bool full = false;

	/* The next attempt starts after those changes, and so has no need of them. */
	if (undo->to_skip > 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("table \"%s\" lacks rows that its log has just gained",
					   get_rel_name(undo->layout->relid)));

	while (!full && (undo->next_lost != NULL ||
					 (undo->next_lost = net_iterate(undo->rows, &undo->restoring)) != NULL))
	{
		NetRow *lost = undo->next_lost;

		if (lost->gained == 0)
		{
			undo->next_lost = NULL;
			continue;
		}
		weir_row_decode(undo->format, lost->image, values, isnull);
		full = weir_builder_add(builder, values, isnull, +1);
		lost->gained++;
	}
	return weir_builder_rows(builder) > 0 ? weir_builder_batch(builder) : NULL;
}

bool
weir_undo_next_pass(Undo *undo)
{
	Assert(undo->to_skip == 0 && undo->next_lost == NULL);
	if (++undo->pass < undo->npasses)
		return begin_pass(undo);
	MemoryContextDelete(undo->context);
	return false;
}
