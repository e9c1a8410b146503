/*
 * first_read.c
 *		Gives a new view the rows that a followed table had at some place in its log.
 *
 * The view's other inputs can be read up to a cut only, and the snapshot of a cut
 * is long gone.  But a table and its log change in the same transactions, so any
 * snapshot sees just those changes in the log that it sees in the table:
 *
 *		entries up to the place		|	later entries	batches without a place
 *		passed over					|	undone, and then read as usual
 *
 * So nobody waits for anybody, and nothing is stored until the step commits.  A
 * read that is cut short, or dumped, is simply begun again under a new snapshot.
 *
 * Say the step ends at cut 8, and its snapshot sees the rows a and c'.  It also sees
 * that, after cut 8, b was deleted and c updated to c'.  So the view is given a, b and
 * c, and its next step reads -b, -c and +c' from the log as any other would.
 *
 * The place is the step's cut, which leaves least to undo.  With event time, though,
 * it matters when a row came and went.  Say a script creates a rollup and drops
 * last year's partition: the rollup must have that year, however long its worker
 * was in coming.  So there the place is the end of the transaction that started it.
 *
 * Rows that have a time are sorted by it, so that windows close as they come.  The
 * same sort undoes changes that are too many for memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "log/layout.h"
#include "log/revive.h"
#include "source/first_read.h"
#include "source/row_sort.h"
#include "source/start_mark.h"
#include "source/tree_scan.h"
#include "source/undo.h"

struct FirstRead
{
	MemoryContext context;
	FirstReadRequest request;
	Snapshot snapshot;
	const LogLayout *layout;

	/* Rows go through these in turn.  The last two are NULL if not needed, or no longer. */
	TreeScan *tree;
	Undo *undo;
	RowSort *sort;
	bool scanned; /* the first two have no more */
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

/* The entry after that mark if it is not 0, and at the latest the first after the cut. */
static LogCursor
find_place(const LogCursor *start, int32 mark, int64 cut)
{
	LogCursor cursor = {start->log, start->entry, 0};
	LogPreview *ahead = weir_preview_open(&cursor);
	bool marked = false;

	for (; !marked && !ahead->at_end && ahead->cuts.first <= cut; weir_preview_next(ahead))
	{
		CHECK_FOR_INTERRUPTS();
		Assert(ahead->cuts.last <= cut);
		marked = mark != 0 && ahead->start == mark;
		cursor.entry++;
	}
	weir_preview_close(ahead);
	return cursor;
}

static bool
sort_undone(void *sort, const Batch *changes)
{
	weir_sort_put(sort, changes, -1);
	return true;
}

LogCursor
weir_first_read_begin(FirstRead *read, int64 cut)
{
	const FirstReadRequest *request = &read->request;
	MemoryContext caller = MemoryContextSwitchTo(read->context);
	bool timed = request->time_column >= 0;
	LaterChanges changes = {
		find_place(&request->cursor, timed ? weir_start_mark_of(request->view) : 0, cut),
		request->desc, request->columns};

	Assert(read->snapshot != NULL && request->cursor.row == WEIR_ROW_UNREAD);
	read->layout = weir_layout_of_log(changes.from.log);
	read->undo = weir_undo_begin(&changes, (Size) request->memory_kb * 1024);
	if (timed || read->undo == NULL)
		read->sort = weir_sort_begin(request->desc, request->time_column, read->undo == NULL,
									 request->memory_kb);
	if (read->undo == NULL)
		(void) weir_undo_visit(&changes, sort_undone, read->sort);
	if (request->may_unlock)
		weir_tree_let_go(read->tree);
	MemoryContextSwitchTo(caller);
	return changes.from;
}

/* The table has changed behind its triggers' backs. */
static void
require_agreement(const FirstRead *read, bool agrees)
{
	if (!agrees)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("followed table \"%s\" lacks rows that its log has; run weir.rebuild()",
					   get_rel_name(read->request.relid)));
}

/* Some more rows in no order, maybe none; or NULL at the end. */
static const Batch *
next_unsorted(FirstRead *read)
{
	const Batch *rows;

	if ((rows = weir_tree_next(read->tree)) != NULL)
		return read->undo != NULL ? weir_undo_filter(read->undo, rows) : rows;
	if (read->undo != NULL && (rows = weir_undo_restore(read->undo)) != NULL)
		return rows;
	if (read->undo != NULL)
		require_agreement(read, weir_undo_end(read->undo));
	read->undo = NULL;
	read->scanned = true;
	return NULL;
}

/* As weir_first_read_next(). */
static bool
next_sorted(FirstRead *read, const Batch **batch)
{
	if (!read->scanned)
	{
		const Batch *rows = next_unsorted(read);

		if (rows != NULL)
			weir_sort_put(read->sort, rows, +1);
		else
			weir_sort_perform(read->sort);
		return true;
	}
	if ((*batch = weir_sort_next(read->sort)) != NULL)
		return true;
	require_agreement(read, weir_sort_end(read->sort));
	read->sort = NULL;
	return false;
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
	Assert(read->layout != NULL);
	*batch = NULL;
	if (read->sort != NULL ? !next_sorted(read, batch) : (*batch = next_unsorted(read)) == NULL)
		return false;
	if (*batch != NULL)
		*batch = with_origin(read, *batch);
	return true;
}

double
weir_first_read_fraction(const FirstRead *read)
{
	double scanned = read->scanned ? 1 : weir_tree_fraction(read->tree);

	return read->sort != NULL ? (scanned + weir_sort_fraction(read->sort)) / 2 : scanned;
}

void
weir_first_read_end(FirstRead *read)
{
	Assert(read->undo == NULL && read->sort == NULL);
	UnregisterSnapshot(read->snapshot);
}
