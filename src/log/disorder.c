/*
 * disorder.c
 *		Fails the write of an event that is out of order, for disorder = 'error'.
 *
 * The writer predicts the sequencer's verdict: it starts from the log as it
 * stands, and plays through the batches without a place that it can see.  Only
 * a transaction that commits in between can prove it wrong.  A transaction with
 * many batches would play them again and again, so it keeps its prediction, and
 * takes back what a subtransaction did to it if that is rolled back.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "log/registry.h"
#include "log/watermark.h"
#include "shared/shared.h"

/* A prediction is kept once it takes this many rows of one's own to make. */
#define KEEP_FROM_ROWS 256

/* What a time was before a subtransaction changed it. */
typedef struct SavedTime
{
	SubTransactionId subtransaction;
	int64 *place;
	int64 value;
} SavedTime;

/* It lives in its tracker's context, within the transaction's. */
typedef struct Prediction
{
	Tracker *tracker;
	SubTransactionId made_in;
	SubTransactionId saved_in; /* the last to save the log's times */
	List *saved;			   /* SavedTime, oldest first */
} Prediction;

static List *kept = NIL;

static void
save_time(Prediction *prediction, int64 *place)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(prediction));
	SavedTime *saved = palloc(sizeof(SavedTime));

	*saved = (SavedTime){GetCurrentSubTransactionId(), place, *place};
	prediction->saved = lappend(prediction->saved, saved);
	MemoryContextSwitchTo(caller);
}

/* Saves, once a subtransaction, all that a batch or with NULL weir.advance() may move. */
static void
save_times(Prediction *prediction, const Batch *batch)
{
	SubTransactionId current = GetCurrentSubTransactionId();
	Tracker *tracker = prediction->tracker;
	Timeline **timelines;

	if (current == TopSubTransactionId || current == prediction->made_in)
		return;
	if (prediction->saved_in != current)
	{
		prediction->saved_in = current;
		save_time(prediction, &tracker->log->watermark);
		save_time(prediction, &tracker->log->newest);
		save_time(prediction, &tracker->log->all_timelines);
	}
	if (batch == NULL || tracker->timelines == NULL)
		return;
	timelines = weir_timelines_find(tracker->timelines, batch);
	for (int row = 0; row < batch->nrows; row++)
		if (timelines[row]->saved_in != current)
		{
			timelines[row]->saved_in = current;
			save_time(prediction, &timelines[row]->watermark);
			save_time(prediction, &timelines[row]->newest);
		}
}

/* Subtransactions within this one have greater ids. */
static void
drop_saved(Prediction *prediction, SubTransactionId id, bool restore)
{
	while (prediction->saved != NIL)
	{
		SavedTime *saved = llast(prediction->saved);

		if (saved->subtransaction < id)
			break;
		if (restore)
			*saved->place = saved->value;
		pfree(saved);
		prediction->saved = list_delete_last(prediction->saved);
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
	ListCell *cell;

	foreach(cell, kept)
	{
		Prediction *prediction = lfirst(cell);

		if (event == SUBXACT_EVENT_ABORT_SUB && prediction->made_in >= id)
		{
			MemoryContextDelete(GetMemoryChunkContext(prediction));
			kept = foreach_delete_current(kept, cell);
		}
		else if (event == SUBXACT_EVENT_ABORT_SUB)
			drop_saved(prediction, id, true);
		else if (event == SUBXACT_EVENT_COMMIT_SUB && parent == TopSubTransactionId)
			drop_saved(prediction, id, false);
	}
}

static void
keep_tracker(Tracker *tracker)
{
	static bool registered = false;
	Prediction *prediction = MemoryContextAlloc(GetMemoryChunkContext(tracker), sizeof(Prediction));
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (!registered)
	{
		RegisterXactCallback(at_transaction_end, NULL);
		RegisterSubXactCallback(at_subtransaction_end, NULL);
		registered = true;
	}
	*prediction = (Prediction){.tracker = tracker, .made_in = GetCurrentSubTransactionId()};
	kept = lappend(kept, prediction);
	MemoryContextSetParent(GetMemoryChunkContext(tracker), TopTransactionContext);
	MemoryContextSwitchTo(caller);
}

void
weir_disorder_advance(const StoredBatch *stored)
{
	ListCell *cell;

	foreach(cell, kept)
	{
		Prediction *prediction = lfirst(cell);

		if (prediction->tracker->log->id != stored->log)
			continue;
		save_times(prediction, NULL);
		weir_tracker_promise(prediction->tracker, stored);
	}
}

static void
replay_batch(Tracker *tracker, Relation table, StoredBatch *stored)
{
	if (stored->nrows > 0 && !weir_tracker_skim(tracker, &stored->times))
	{
		/* The caller's snapshot keeps the row.  Under that, this would be a serializable read. */
		weir_stored_fetch(table, SnapshotAny, stored);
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

		replay_batch(tracker, table, stored);
		if (stored->number == U64FromFullTransactionId(GetTopFullTransactionIdIfAny()))
			own_rows += Max(stored->nrows, 1);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	table_close(table, NoLock);
	return own_rows;
}

static Tracker *
predict(const LogLayout *layout, const Batch *batch)
{
	MemoryContext caller;
	Snapshot snapshot;
	Tracker *tracker;
	ListCell *cell;

	foreach(cell, kept)
	{
		Prediction *prediction = lfirst(cell);

		if (prediction->tracker->layout == layout)
		{
			prediction->tracker->now = weir_clock_now();
			save_times(prediction, batch);
			return prediction->tracker;
		}
	}

	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "weir disorder", ALLOCSET_DEFAULT_SIZES));
	snapshot = RegisterSnapshot(weir_pending_snapshot());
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
	Tracker *tracker = predict(layout, batch);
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
