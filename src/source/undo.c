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
 */
#include "postgres.h"

#include "access/table.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "batch/row.h"
#include "log/layout.h"
#include "source/undo.h"

typedef struct UndoneRow
{
	Slice image;
	int64 gained; /* by the changes, and yet to be undone; negative if lost */
	uint32 hash;
	char status;
} UndoneRow;

#define SH_PREFIX net
#define SH_ELEMENT_TYPE UndoneRow
#define SH_KEY_TYPE Slice
#define SH_KEY image
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) (key).data, (key).len)
#define SH_EQUAL(table, a, b) weir_slice_equal(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, row) (row)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct Undo
{
	MemoryContext context;
	TupleDesc desc;
	Size limit_bytes;
	RowFormat *format;
	StringInfoData image;

	net_hash *rows;
	int64 to_skip; /* the sum of what rows have gained */
	net_iterator restoring;
	UndoneRow *next_lost; /* or NULL if it has yet to be found */
};

typedef struct Visit
{
	const LaterChanges *changes;
	bool (*function)(void *, const Batch *);
	void *arg;
	MemoryContext scratch;
} Visit;

static bool
visit_entries(const Visit *visit)
{
	const LaterChanges *changes = visit->changes;
	LogReader *reader =
		weir_reader_open(&changes->from, PG_INT64_MAX, changes->desc, changes->columns);
	MemoryContext caller = MemoryContextSwitchTo(visit->scratch);
	bool goes_on = true;
	LogEntry entry;

	while (goes_on && weir_reader_next(reader, PG_INT32_MAX, &entry))
	{
		CHECK_FOR_INTERRUPTS();
		goes_on = entry.batch == NULL || visit->function(visit->arg, entry.batch);
		MemoryContextReset(visit->scratch);
	}
	MemoryContextSwitchTo(caller);
	weir_reader_close(reader);
	return goes_on;
}

static bool
visit_unplaced(const Visit *visit)
{
	const LaterChanges *changes = visit->changes;
	const LogLayout *layout = weir_layout_of_log(changes->from.log);
	Relation table = weir_table_open("batches", AccessShareLock);
	List *batches = weir_pending_list(GetActiveSnapshot(), layout->log);
	int *columns = palloc(changes->desc->natts * sizeof(int));
	MemoryContext caller = MemoryContextSwitchTo(visit->scratch);
	bool goes_on = true;

	for (int i = 0; i < changes->desc->natts; i++)
		columns[i] = weir_layout_column(layout, changes->columns[i]);
	for (int i = 0; goes_on && i < list_length(batches); i++)
	{
		StoredBatch stored = *(StoredBatch *) list_nth(batches, i);

		CHECK_FOR_INTERRUPTS();
		if (stored.nrows == 0)
			continue;
		weir_stored_fetch(table, GetActiveSnapshot(), &stored);
		goes_on = visit->function(visit->arg, weir_layout_decode(layout, &stored,
																 weir_stored_bytes(stored.data),
																 changes->desc, columns));
		MemoryContextReset(visit->scratch);
	}
	MemoryContextSwitchTo(caller);
	table_close(table, NoLock);
	return goes_on;
}

bool
weir_undo_visit(const LaterChanges *changes, bool (*visit)(void *, const Batch *), void *arg)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "Weir entry", ALLOCSET_DEFAULT_SIZES);
	Visit state = {changes, visit, arg, scratch};
	bool whole = visit_entries(&state) && visit_unplaced(&state);

	MemoryContextDelete(scratch);
	return whole;
}

/* It lasts until the next call. */
static Slice
image_of(Undo *undo, const Batch *batch, int row)
{
	resetStringInfo(&undo->image);
	weir_row_encode_at(undo->format, batch, row, &undo->image);
	return WEIR_SLICE_OF(&undo->image);
}

/* Returns whether they fit. */
static bool
add_changes(void *arg, const Batch *changes)
{
	Undo *undo = arg;

	for (int row = 0; row < changes->nrows; row++)
	{
		Slice image = image_of(undo, changes, row);
		bool found;
		UndoneRow *net = net_insert(undo->rows, image, &found);

		if (!found)
		{
			net->image.data =
				memcpy(MemoryContextAlloc(undo->context, image.len), image.data, image.len);
			net->gained = 0;
		}
		undo->to_skip -= Max(net->gained, 0);
		net->gained += weir_batch_weight(changes, row);
		undo->to_skip += Max(net->gained, 0);
	}
	return MemoryContextMemAllocated(undo->context, false) <= undo->limit_bytes;
}

Undo *
weir_undo_begin(const LaterChanges *changes, Size limit_bytes)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir undo", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Undo *undo = palloc(sizeof(Undo));

	*undo = (Undo){context, changes->desc, limit_bytes};
	undo->format = weir_row_format(changes->desc, changes->desc->natts, NULL);
	initStringInfo(&undo->image);
	undo->rows = net_create(context, 64, NULL);
	MemoryContextSwitchTo(caller);
	if (!weir_undo_visit(changes, add_changes, undo))
	{
		MemoryContextDelete(context);
		return NULL;
	}
	net_start_iterate(undo->rows, &undo->restoring);
	return undo;
}

const Batch *
weir_undo_filter(Undo *undo, const Batch *rows)
{
	int32 *kept;
	int count = 0;

	if (undo->to_skip == 0)
		return rows;
	kept = palloc(rows->nrows * sizeof(int32));
	for (int row = 0; row < rows->nrows; row++)
	{
		UndoneRow *net = net_lookup(undo->rows, image_of(undo, rows, row));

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

	while (!full && (undo->next_lost != NULL ||
					 (undo->next_lost = net_iterate(undo->rows, &undo->restoring)) != NULL))
	{
		UndoneRow *lost = undo->next_lost;

		if (lost->gained >= 0)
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
weir_undo_end(Undo *undo)
{
	bool found_all = undo->to_skip == 0;

	MemoryContextDelete(undo->context);
	return found_all;
}
