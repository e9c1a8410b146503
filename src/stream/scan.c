/*
 * scan.c
 *		SELECT on a stream: its retained entries, then its batches without a place.
 *
 * Both are read under the query's snapshot, in which each batch is one or the
 * other, so the sequencer can neither hide an event nor show it twice.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "log/layout.h"
#include "log/registry.h"
#include "stream/scan.h"
#include "stream/writer.h"

/* A plan may outlive the estimate, and a stream seldom stays empty. */
#define LEAST_ESTIMATE 1000

typedef struct StreamScan
{
	const LogLayout *layout;
	int *columns; /* by attribute: its stored column, or -1 if the query does not read it */
	Relation table;

	bool started;
	bool in_entries;
	KeyScan entries;
	List *pending;
	int next_pending;

	MemoryContext batch_context;
	Batch *batch;
	int next_row;
} StreamScan;

static void
estimate_size(PlannerInfo *root, RelOptInfo *relation, Oid relid)
{
	LogInfo *log = weir_log_of_stream(relid);

	relation->tuples = Max(log ? log->events - log->gone_events : 0, LEAST_ESTIMATE);
	relation->rows =
		clamp_row_est(relation->tuples * clauselist_selectivity(root, relation->baserestrictinfo, 0,
																JOIN_INNER, NULL));
}

static void
add_scan_path(PlannerInfo *root, RelOptInfo *relation, Oid relid)
{
	const QualCost *filter = &relation->baserestrictcost;
	ForeignPath *path = makeNode(ForeignPath);

	/* Filled in here because the arguments of create_foreignscan_path() differ in every major. */
	path->path.pathtype = T_ForeignScan;
	path->path.parent = relation;
	path->path.pathtarget = relation->reltarget;
	path->path.param_info = get_baserel_parampathinfo(root, relation, relation->lateral_relids);
	path->path.rows = relation->rows;
	path->path.startup_cost = filter->startup;
	path->path.total_cost =
		filter->startup + relation->tuples * (cpu_tuple_cost + filter->per_tuple);
	add_path(relation, &path->path);
}

/* The plan's private list has the attribute numbers that are read, with 0 for the whole row. */
static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *relation, Oid relid, ForeignPath *path, List *targets,
		  List *clauses, Plan *outer)
{
	List *filters = extract_actual_clauses(clauses, false);
	Bitmapset *used = NULL;
	List *attnums = NIL;

	pull_varattnos((Node *) relation->reltarget->exprs, relation->relid, &used);
	pull_varattnos((Node *) filters, relation->relid, &used);
	for (int member = -1; (member = bms_next_member(used, member)) >= 0;)
		attnums = lappend_int(attnums, member + FirstLowInvalidHeapAttributeNumber);
	return make_foreignscan(targets, filters, relation->relid, NIL, attnums, NIL, NIL, outer);
}

static void
begin_scan(ForeignScanState *state, int flags)
{
	Relation stream = state->ss.ss_currentRelation;
	TupleDesc desc = RelationGetDescr(stream);
	List *attnums = castNode(ForeignScan, state->ss.ps.plan)->fdw_private;
	StreamScan *scan;

	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	if (!IsInParallelMode())
		weir_writer_publish(RelationGetRelid(stream));
	scan = state->fdw_state = palloc0(sizeof(StreamScan));
	scan->layout = weir_layout_of_stream(RelationGetRelid(stream));
	scan->table = weir_table_open("batches", AccessShareLock);
	scan->batch_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir scan", ALLOCSET_DEFAULT_SIZES);
	scan->columns = palloc(sizeof(int) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		bool used = list_member_int(attnums, i + 1) || list_member_int(attnums, 0);

		scan->columns[i] = used && !TupleDescAttr(desc, i)->attisdropped
							   ? weir_layout_column(scan->layout, i + 1)
							   : -1;
	}
}

static void
leave_entries(StreamScan *scan)
{
	if (scan->in_entries)
		weir_table_end(&scan->entries);
	scan->in_entries = false;
}

static void
start_scan(StreamScan *scan, Snapshot snapshot)
{
	LogInfo *log = weir_log_read_at(scan->layout->log, snapshot);

	scan->pending = weir_pending_list(snapshot, scan->layout->log);
	scan->next_pending = 0;
	weir_stored_scan(&scan->entries, scan->table, snapshot, scan->layout->log,
					 log ? log->first_entry : 1);
	scan->started = scan->in_entries = true;
}

static bool
next_stored(StreamScan *scan, Snapshot snapshot, StoredBatch *stored)
{
	if (scan->in_entries && weir_stored_next(&scan->entries, stored))
		return true;
	leave_entries(scan);
	if (scan->next_pending == list_length(scan->pending))
		return false;
	*stored = *(StoredBatch *) list_nth(scan->pending, scan->next_pending++);
	weir_stored_fetch(scan->table, snapshot, stored);
	return true;
}

/* Leaves scan->batch NULL at the end. */
static void
next_batch(ForeignScanState *state)
{
	StreamScan *scan = state->fdw_state;
	EState *estate = state->ss.ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	StoredBatch stored;

	if (!scan->started)
		start_scan(scan, estate->es_snapshot);
	scan->batch = NULL;
	scan->next_row = 0;
	MemoryContextReset(scan->batch_context);
	MemoryContextSwitchTo(scan->batch_context);
	while (scan->batch == NULL && next_stored(scan, estate->es_snapshot, &stored))
		if (stored.nrows > 0)
			scan->batch =
				weir_layout_decode(scan->layout, &stored, weir_stored_bytes(stored.data),
								   RelationGetDescr(state->ss.ss_currentRelation), scan->columns);
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
next_row(ForeignScanState *state)
{
	StreamScan *scan = state->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(state->ss.ss_ScanTupleSlot);

	if (scan->batch == NULL || scan->next_row == scan->batch->nrows)
		next_batch(state);
	if (scan->batch == NULL)
		return slot;
	weir_batch_get_row(scan->batch, scan->next_row++, slot->tts_values, slot->tts_isnull);
	return ExecStoreVirtualTuple(slot);
}

static void
rescan(ForeignScanState *state)
{
	StreamScan *scan = state->fdw_state;

	leave_entries(scan);
	list_free_deep(scan->pending);
	scan->pending = NIL;
	scan->batch = NULL;
	scan->started = false;
}

static void
end_scan(ForeignScanState *state)
{
	StreamScan *scan = state->fdw_state;

	if (scan == NULL)
		return;
	leave_entries(scan);
	table_close(scan->table, NoLock);
}

void
weir_scan_install(FdwRoutine *routine)
{
	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_scan_path;
	routine->GetForeignPlan = make_plan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = rescan;
	routine->EndForeignScan = end_scan;
}
