/*
 * first_read.c
 *		Gives a new view the rows that a followed table had at a cut.
 *
 * The view's other inputs can be read up to a cut only, and the snapshot of a cut
 * is long gone.  But a table and its log change in the same transactions, so any
 * snapshot sees just those changes in the log that it sees in the table:
 *
 *		entries up to the cut	|	later entries	batches without a place
 *		passed over				|	undone, and read by the next steps
 *
 * So nobody waits for anybody, and nothing is stored until the step commits.  A
 * read that is cut short, or dumped, is simply begun again under a new snapshot.
 *
 * Rows that have a time are sorted by it, so that windows close as they come.
 */
#include "postgres.h"

#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "shared/shared.h"
#include "source/first_read.h"
#include "source/tree_scan.h"
#include "source/undo.h"
#include "stream/layout.h"
#include "stream/revive.h"

/* Puts rows in order of time. */
typedef struct Sorter
{
	Tuplesortstate *sort;
	TupleTableSlot *in;
	TupleTableSlot *out;
	int64 rows_in;
	int64 rows_out;
} Sorter;

struct FirstRead
{
	MemoryContext context;
	FirstReadRequest request;
	Snapshot snapshot;
	TreeScan *tree;

	const LogLayout *layout;
	Undo *undo; /* NULL once all passes are done */
	int npasses;
	int passes_done;
	Sorter *sorter; /* NULL without a time, and at the end */
};

/* Rejects are to look like those of the log's entries, and be retried like them. */
typedef struct RowsOrigin
{
	BatchOrigin origin;
	const FirstRead *read;
	Batch rows;
} RowsOrigin;

FirstRead *
weir_first_read_lock(const FirstReadRequest *request)
{
	FirstRead *read = palloc(sizeof(FirstRead));

	*read = (FirstRead){CurrentMemoryContext, *request};
	read->tree = weir_tree_lock(request->relid, request->only, request->desc, request->columns);
	return read->tree != NULL ? read : NULL;
}

/*
 * The active snapshot comes to see what the step writes, say to a sink that is
 * followed.  The log gets those rows only at commit, so the table is read with a copy.
 */
bool
weir_first_read_prepare(FirstRead *read)
{
	PushCopiedSnapshot(GetActiveSnapshot());
	read->snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return weir_tree_set_snapshot(read->tree, read->snapshot);
}

int64
weir_first_read_rows(const FirstRead *read)
{
	return weir_tree_rows(read->tree);
}

static LogCursor
find_changes_after(const LogCursor *start, int64 cut)
{
	LogCursor cursor = {start->log, start->entry, 0};
	LogPreview *ahead = weir_preview_open(&cursor);

	for (; !ahead->at_end && ahead->cuts.first <= cut; weir_preview_next(ahead))
	{
		CHECK_FOR_INTERRUPTS();
		Assert(ahead->cuts.last <= cut);
		cursor.entry++;
	}
	weir_preview_close(ahead);
	return cursor;
}

static Sorter *
begin_sort(const FirstReadRequest *request)
{
	Sorter *sorter = palloc0(sizeof(Sorter));
	AttrNumber key = (AttrNumber) (request->time_column + 1);
	Oid type = TupleDescAttr(request->desc, request->time_column)->atttypid;
	Oid less = lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
	Oid collation = InvalidOid;
	bool nulls_first = true;

	sorter->sort = tuplesort_begin_heap(request->desc, 1, &key, &less, &collation, &nulls_first,
										request->memory_kb, NULL, TUPLESORT_NONE);
	sorter->in = MakeSingleTupleTableSlot(request->desc, &TTSOpsVirtual);
	sorter->out = MakeSingleTupleTableSlot(request->desc, &TTSOpsMinimalTuple);
	return sorter;
}

LogCursor
weir_first_read_begin(FirstRead *read, int64 cut)
{
	const FirstReadRequest *request = &read->request;
	MemoryContext caller = MemoryContextSwitchTo(read->context);
	LogCursor after = find_changes_after(&request->cursor, cut);

	read->layout = weir_layout_of_log(after.log);
	read->undo =
		weir_undo_begin(&after, request->desc, request->columns, (Size) request->memory_kb * 1024);
	read->npasses = weir_undo_passes(read->undo);
	if (request->time_column >= 0)
		read->sorter = begin_sort(request);
	MemoryContextSwitchTo(caller);
	return after;
}

/* Some more rows in no order, maybe none; or NULL at the end. */
static const Batch *
next_unsorted(FirstRead *read)
{
	if (read->request.may_unlock && read->npasses == 1)
		weir_tree_let_go(read->tree);
	read->request.may_unlock = false;

	while (read->undo != NULL)
	{
		const Batch *rows = weir_tree_next(read->tree);

		if (rows != NULL)
			return weir_undo_filter(read->undo, rows);
		if ((rows = weir_undo_restore(read->undo)) != NULL)
			return rows;
		read->passes_done++;
		if (weir_undo_next_pass(read->undo))
			weir_tree_rewind(read->tree);
		else
			read->undo = NULL;
	}
	return NULL;
}

static void
feed_sort(Sorter *sorter, const Batch *rows)
{
	for (int row = 0; row < rows->nrows; row++)
	{
		ExecClearTuple(sorter->in);
		weir_batch_get_row(rows, row, sorter->in->tts_values, sorter->in->tts_isnull);
		tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(sorter->in));
	}
	sorter->rows_in += rows->nrows;
}

/* NULL at the end. */
static const Batch *
drain_sort(Sorter *sorter)
{
	TupleTableSlot *slot = sorter->out;
	BatchBuilder *builder = weir_builder_create(slot->tts_tupleDescriptor);
	bool full = false;

	for (; !full && sorter->rows_out < sorter->rows_in; sorter->rows_out++)
	{
		if (!tuplesort_gettupleslot(sorter->sort, true, false, slot, NULL))
			elog(ERROR, "the sort of a first read has lost rows");
		slot_getallattrs(slot);
		full = weir_builder_add(builder, slot->tts_values, slot->tts_isnull, +1);
	}
	return weir_builder_rows(builder) > 0 ? weir_builder_batch(builder) : NULL;
}

static void
end_sort(FirstRead *read)
{
	ExecDropSingleTupleTableSlot(read->sorter->in);
	ExecDropSingleTupleTableSlot(read->sorter->out);
	tuplesort_end(read->sorter->sort);
	read->sorter = NULL;
}

static bool
next_sorted(FirstRead *read, const Batch **batch)
{
	if (read->undo != NULL)
	{
		const Batch *rows = next_unsorted(read);

		if (rows != NULL)
			feed_sort(read->sorter, rows);
		else
			tuplesort_performsort(read->sorter->sort);
		return true;
	}
	if ((*batch = drain_sort(read->sorter)) == NULL)
		end_sort(read);
	return *batch != NULL;
}

static Jsonb *
describe_row(const BatchOrigin *origin, int row)
{
	return weir_batch_describe(&((const RowsOrigin *) origin)->rows, row);
}

static Slice
save_row(const BatchOrigin *origin, int row)
{
	const FirstRead *read = ((const RowsOrigin *) origin)->read;
	const Batch *rows = &((const RowsOrigin *) origin)->rows;
	Batch *stored = weir_batch_create(read->layout->desc, rows->nrows);

	for (int i = 0; i < stored->desc->natts; i++)
		stored->columns[i] = weir_column_of_nulls();
	for (int i = 0; i < rows->desc->natts; i++)
	{
		int column = weir_layout_column(read->layout, read->request.columns[i]);

		if (column >= 0)
			stored->columns[column] = rows->columns[i];
	}
	return weir_event_save(stored, row);
}

static const Batch *
with_origin(const FirstRead *read, const Batch *rows)
{
	RowsOrigin *origin = palloc(sizeof(RowsOrigin));
	Batch *batch = palloc(sizeof(Batch));

	*origin = (RowsOrigin){
		{.describe = describe_row, .log = read->layout->log, .save = save_row}, read, *rows};
	*batch = *rows;
	batch->origin = &origin->origin;
	batch->events = NULL;
	return batch;
}

bool
weir_first_read_next(FirstRead *read, const Batch **batch)
{
	*batch = NULL;
	if (read->sorter != NULL ? !next_sorted(read, batch) : (*batch = next_unsorted(read)) == NULL)
		return false;
	if (*batch != NULL)
		*batch = with_origin(read, *batch);
	weir_test_point("first-read");
	return true;
}

double
weir_first_read_fraction(const FirstRead *read)
{
	const Sorter *sorter = read->sorter;
	double scanned = 1;

	if (read->undo != NULL)
		scanned = (read->passes_done + weir_tree_fraction(read->tree)) / read->npasses;
	if (sorter == NULL)
		return scanned;
	return (scanned + (double) sorter->rows_out / (double) Max(sorter->rows_in, 1)) / 2;
}

void
weir_first_read_end(FirstRead *read)
{
	Assert(read->undo == NULL && read->sorter == NULL);
	UnregisterSnapshot(read->snapshot);
}
