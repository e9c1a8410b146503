/*
 * disorder.c
 *		Fails the write of an event that is out of order, for disorder = 'error'.
 *
 * The writer predicts the sequencer's verdict: it starts from the log as it
 * stands, and plays through the batches without a place that it can see.  Only
 * a transaction that commits in between can prove it wrong.  A transaction with
 * many batches would play them again and again, so it keeps its prediction.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "shared/shared.h"
#include "stream/registry.h"
#include "stream/watermark.h"

/* A prediction is kept once it takes this many rows of one's own to make. */
#define KEEP_FROM_ROWS 256

/* Trackers, each in a context of its own within the transaction's. */
static List *kept = NIL;

void
weir_disorder_reset(void)
{
	while (kept != NIL)
	{
		MemoryContextDelete(GetMemoryChunkContext(llast(kept)));
		kept = list_delete_last(kept);
	}
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	kept = NIL;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		weir_disorder_reset();
}

static void
keep_tracker(Tracker *tracker)
{
	static bool registered = false;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (!registered)
	{
		RegisterXactCallback(at_transaction_end, NULL);
		RegisterSubXactCallback(at_subtransaction_end, NULL);
		registered = true;
	}
	kept = lappend(kept, tracker);
	MemoryContextSetParent(GetMemoryChunkContext(tracker), TopTransactionContext);
	MemoryContextSwitchTo(caller);
}

static void
replay_batch(Tracker *tracker, Relation table, Snapshot snapshot, StoredBatch *stored)
{
	if (stored->nrows > 0 && !weir_tracker_skim(tracker, &stored->times))
	{
		weir_stored_fetch(table, snapshot, stored);
		weir_tracker_judge(tracker, weir_layout_decode_times(tracker->layout, stored,
															 weir_stored_bytes(stored->data)));
	}
	weir_tracker_promise(tracker, stored);
}

/* Plays through the batches without a place.  Returns the rows among them that are our own. */
static int64
replay(Tracker *tracker, Snapshot snapshot)
{
	Relation table = weir_table_open("batches", AccessShareLock);
	List *batches = weir_pending_latest(snapshot, tracker->log->id);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir replay", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 own_rows = 0;
	ListCell *cell;

	foreach(cell, batches)
	{
		StoredBatch *stored = lfirst(cell);

		replay_batch(tracker, table, snapshot, stored);
		if (stored->number == U64FromFullTransactionId(GetTopFullTransactionIdIfAny()))
			own_rows += stored->nrows;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	table_close(table, NoLock);
	return own_rows;
}

static Tracker *
predict(const LogLayout *layout)
{
	MemoryContext caller;
	Snapshot snapshot;
	Tracker *tracker;
	ListCell *cell;

	foreach(cell, kept)
	{
		tracker = lfirst(cell);
		if (tracker->layout == layout)
		{
			tracker->now = weir_clock_now();
			return tracker;
		}
	}

	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "weir disorder", ALLOCSET_DEFAULT_SIZES));
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	snapshot->curcid = InvalidCommandId; /* earlier batches of this very command count too */
	tracker = weir_tracker_begin(layout, weir_log_read_at(layout->log, snapshot), true);
	if (replay(tracker, snapshot) >= KEEP_FROM_ROWS)
		keep_tracker(tracker);
	UnregisterSnapshot(snapshot);
	MemoryContextSwitchTo(caller);
	return tracker;
}

void
weir_disorder_check(const LogLayout *layout, const Batch *batch, const TimeSummary *times)
{
	Tracker *tracker = predict(layout);
	Verdict *verdicts;

	if (weir_tracker_skim(tracker, times))
		return;
	verdicts = weir_tracker_judge(tracker, batch);
	for (int row = 0; row < batch->nrows; row++)
		if (verdicts[row].timing != TIMING_ON_TIME)
			ereport(
				ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("%s", weir_tracker_explain(tracker, &verdicts[row])),
				errdetail("Stream \"%s\" has disorder = 'error'.", get_rel_name(layout->relid)));
}
