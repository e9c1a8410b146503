/*
 * adopt.c
 *		Lets a view that is computed anew take over the rows that its table already has.
 *
 * One step reads all retained events.  Meanwhile nothing is written: the root's
 * rows are summed as claims in the store, and spooled in their order.  At the
 * end, a row of the table that is claimed stays as it is, one that is not goes,
 * and the spooled rows whose claims are left come.  So only real differences
 * reach triggers and sinks, and memory is bounded however large the view.
 *
 * Say the table has a, a and b, and the view now gives a and c.  The first a takes the
 * one claim and stays.  The second and b find none, and are deleted.  Of the spool,
 * only c is still claimed, and is inserted.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "catalog/rejects.h"
#include "output/adopt.h"
#include "output/table.h"

struct Adoption
{
	Applier *applier;
	const ViewProgress *progress;
	Tuplestorestate *spool;
};

/* By row, the time in the column that says what is kept.  NULL if nothing is. */
static int64 *
kept_times(const Batch *batch, const ViewProgress *progress)
{
	int64 *times;
	Oid type;

	if (progress->kept_column < 0)
		return NULL;
	type = getBaseType(TupleDescAttr(batch->desc, progress->kept_column)->atttypid);
	times = palloc(batch->nrows * sizeof(int64));
	for (int row = 0; row < batch->nrows; row++)
		times[row] = weir_column_time(&batch->columns[progress->kept_column], row, type);
	return times;
}

const Batch *
weir_adoption_admit(const Batch *batch, ViewProgress *progress, bool repeated)
{
	const int64 *times = kept_times(batch, progress);
	int32 *rows;
	int count = 0;

	if (times == NULL)
		return batch;
	rows = palloc(batch->nrows * sizeof(int32));
	for (int row = 0; row < batch->nrows; row++)
	{
		if (times[row] >= progress->kept_below)
			rows[count++] = row;
		else if (!repeated && weir_batch_weight(batch, row) > 0)
		{
			weir_reject(progress->relid, REJECT_LATE,
						"the window was closed before the view was computed again",
						weir_batch_describe(batch, row));
			progress->rejected++;
		}
	}
	return count == batch->nrows ? batch : weir_batch_gather(batch, rows, count);
}

Adoption *
weir_adoption_begin(Applier *applier, const ViewProgress *progress)
{
	Adoption *adoption = palloc(sizeof(Adoption));

	adoption->applier = applier;
	adoption->progress = progress;
	adoption->spool = tuplestore_begin_heap(false, false, work_mem);
	return adoption;
}

void
weir_adoption_push(Adoption *adoption, const Batch *batch)
{
	RowMap *map = &adoption->applier->map;
	Datum *values = palloc(map->desc->natts * sizeof(Datum));
	bool *isnull = palloc(map->desc->natts * sizeof(bool));
	StringInfo image = makeStringInfo();

	for (int row = 0; row < batch->nrows; row++)
	{
		int weight = weir_batch_weight(batch, row);

		weir_rowmap_add_claim(map, weir_rowmap_key(map, batch, row, image), weight);
		if (weight < 0)
			continue;
		weir_batch_get_row(batch, row, values, isnull);
		tuplestore_putvalues(adoption->spool, map->desc, values, isnull);
	}
}

static void
judge_table_rows(void *arg, const Batch *batch, const ItemPointerData *tids)
{
	const Adoption *adoption = arg;
	Applier *applier = adoption->applier;
	RowMap *map = &applier->map;
	const int64 *times = kept_times(batch, adoption->progress);
	StringInfo image = makeStringInfo();

	for (int row = 0; row < batch->nrows; row++)
	{
		RowKey key = weir_rowmap_key(map, batch, row, image);

		if (times != NULL && times[row] < adoption->progress->kept_below)
		{
			/* It is entered only so that it expires, by this time if its own is hidden. */
			if (map->time_column < 0 || !map->tracks)
				continue;
			if (key.time == WEIR_TIME_MAX)
				weir_rowmap_add(map, (RowKey){times[row], key.hash}, &tids[row]);
			else
				weir_rowmap_keep(map, key, &tids[row]);
		}
		else if (!weir_rowmap_take_claim(map, &key))
		{
			weir_rowmap_add(map, key, &tids[row]);
			weir_apply_hold(applier, batch, row, -1, key, WEIR_SLICE_OF(image));
		}
		else
			weir_rowmap_keep(map, key, &tids[row]);
	}
}

/* Reads a batch of the spool and applies its rows that are still claimed.  False at the end. */
static bool
apply_spooled_rows(Adoption *adoption, TupleTableSlot *slot)
{
	RowMap *map = &adoption->applier->map;
	BatchBuilder *builder = weir_builder_create(map->desc);
	int32 *rows = palloc(WEIR_BATCH_ROWS * sizeof(int32));
	StringInfo image = makeStringInfo();
	const Batch *batch;
	bool full = false;
	int count = 0;

	while (!full && tuplestore_gettupleslot(adoption->spool, true, false, slot))
	{
		slot_getallattrs(slot);
		full = weir_builder_add(builder, slot->tts_values, slot->tts_isnull, 1);
	}
	ExecClearTuple(slot);
	batch = weir_builder_batch(builder);
	for (int row = 0; row < batch->nrows; row++)
		if (weir_rowmap_add_claim(map, weir_rowmap_key(map, batch, row, image), -1) > 0)
			rows[count++] = row;
	if (count > 0)
		weir_apply_batch(adoption->applier, weir_batch_gather(batch, rows, count));
	return full;
}

void
weir_adoption_finish(Adoption *adoption)
{
	Applier *applier = adoption->applier;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(applier->map.desc, &TTSOpsMinimalTuple);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "weir adoption", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	weir_result_scan(applier->map.relid, applier->map.desc, judge_table_rows, adoption);

	/* An append-only view's rows are not held, and must not overtake the deletions. */
	if (!applier->updating)
		weir_apply_flush(applier, WEIR_TIME_MIN);
	while (apply_spooled_rows(adoption, slot))
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(adoption->spool);
}
