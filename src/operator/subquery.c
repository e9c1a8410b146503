/*
 * subquery.c
 *		Runs a query over batches with PostgreSQL's planner and executor.
 *
 * The batch is a custom scan, put in place of the named tuplestore by a planner
 * hook that is installed only while one of these queries is planned.
 *
 * A few events want an index and a million want a hash table, so there is a
 * plan for each size of step.  Any invalidation discards them: planning is
 * cheap beside tracking what a plan depends on.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "operator/subquery.h"

/* A hash table that overflows would be built again for every batch. */
#define LEAST_WORK_MEM_KB (32 * 1024)

static const double step_sizes[] = {1, 64, WEIR_BATCH_ROWS, 64 * WEIR_BATCH_ROWS};

struct Subquery
{
	WeirOp *op;
	const Query *query;
	ParamListInfo parameters;

	MemoryContext plan_context;
	PlannedStmt *plans[lengthof(step_sizes)];
	uint64 planned_at; /* the count of invalidations */

	/* While the executor is up. */
	MemoryContext run_context;
	ResourceOwner owner;
	QueryDesc *executor;
	List *above_batch; /* PlanStates whose output depends on the batch */
	const SubqueryIO *io;
};

typedef struct BatchScan
{
	CustomScanState state;
	Subquery *subquery;
	int *columns; /* by column of the scan's row, the batch's */
	const Batch *batch;
	int index; /* of the next batch */
	int row;
	int32 number;
} BatchScan;

static uint64 invalidations;
static set_rel_pathlist_hook_type previous_pathlist_hook;

static TupleTableSlot *
next_row(ScanState *state)
{
	BatchScan *scan = (BatchScan *) state;
	TupleTableSlot *slot = ExecClearTuple(state->ss_ScanTupleSlot);

	while (scan->batch == NULL || scan->row == scan->batch->nrows)
	{
		scan->batch = scan->subquery->io->read(scan->subquery->io->arg, scan->index);
		if (scan->batch == NULL)
			return slot;
		scan->index++;
		scan->row = 0;
	}
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		int column = scan->columns[i];
		bool is_number = column == scan->batch->desc->natts;

		slot->tts_values[i] = is_number ? Int32GetDatum(scan->number)
										: scan->batch->columns[column].values[scan->row];
		slot->tts_isnull[i] =
			!is_number && weir_column_isnull(&scan->batch->columns[column], scan->row);
	}
	scan->row++;
	scan->number++;
	return ExecStoreVirtualTuple(slot);
}

static bool
recheck_row(ScanState *state, TupleTableSlot *slot)
{
	return true;
}

static void
begin_scan(CustomScanState *state, EState *estate, int flags)
{
	List *columns = ((CustomScan *) state->ss.ps.plan)->custom_private;
	BatchScan *scan = (BatchScan *) state;

	scan->columns = palloc(list_length(columns) * sizeof(int));
	for (int i = 0; i < list_length(columns); i++)
		scan->columns[i] = list_nth_int(columns, i);
}

static TupleTableSlot *
run_scan(CustomScanState *state)
{
	return ExecScan(&state->ss, next_row, recheck_row);
}

static void
end_scan(CustomScanState *state)
{
}

static void
rewind_scan(CustomScanState *state)
{
	BatchScan *scan = (BatchScan *) state;

	scan->batch = NULL;
	scan->index = scan->row = scan->number = 0;
}

static const CustomExecMethods exec_methods = {
	.CustomName = WEIR_BATCH_NAME,
	.BeginCustomScan = begin_scan,
	.ExecCustomScan = run_scan,
	.EndCustomScan = end_scan,
	.ReScanCustomScan = rewind_scan,
};

static Node *
create_scan_state(CustomScan *plan)
{
	BatchScan *scan = (BatchScan *) newNode(sizeof(BatchScan), T_CustomScanState);

	scan->state.methods = &exec_methods;
	return (Node *) scan;
}

static const CustomScanMethods scan_methods = {WEIR_BATCH_NAME, create_scan_state};

static Plan *
plan_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
		  List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	List *conditions = extract_actual_clauses(clauses, false);
	ListCell *cell;

	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = conditions;
	plan->methods = &scan_methods;

	/* The scan's row has just the columns that the query uses. */
	foreach(cell, pull_var_clause((Node *) list_make2(path->path.pathtarget->exprs, conditions),
								  PVC_RECURSE_PLACEHOLDERS))
	{
		Var *var = lfirst(cell);

		if (var->varno != (int) rel->relid ||
			list_member_int(plan->custom_private, var->varattno - 1))
			continue;
		plan->custom_private = lappend_int(plan->custom_private, var->varattno - 1);
		plan->custom_scan_tlist =
			lappend(plan->custom_scan_tlist,
					makeTargetEntry((Expr *) copyObject(var),
									(AttrNumber) list_length(plan->custom_private), NULL, false));
	}
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {WEIR_BATCH_NAME, plan_scan};

static bool
is_batch(const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_NAMEDTUPLESTORE && strcmp(entry->enrname, WEIR_BATCH_NAME) == 0;
}

static void
add_column(RangeTblEntry *entry, Oid type, int32 typmod, Oid collation)
{
	entry->coltypes = lappend_oid(entry->coltypes, type);
	entry->coltypmods = lappend_int(entry->coltypmods, typmod);
	entry->colcollations = lappend_oid(entry->colcollations, collation);
	entry->eref->colnames =
		lappend(entry->eref->colnames, makeString(psprintf("c%d", list_length(entry->coltypes))));
}

RangeTblEntry *
weir_subquery_batch_entry(TupleDesc desc)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = RTE_NAMEDTUPLESTORE;
	entry->enrname = pstrdup(WEIR_BATCH_NAME);
	entry->enrtuples = WEIR_BATCH_ROWS;
	entry->eref = makeAlias(WEIR_BATCH_NAME, NIL);
	entry->inFromCl = true;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		add_column(entry, column->atttypid, column->atttypmod, column->attcollation);
	}
	add_column(entry, INT4OID, -1, InvalidOid);
	return entry;
}

static void
offer_batch_path(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	CustomPath *path;

	if (!is_batch(entry))
	{
		if (previous_pathlist_hook)
			previous_pathlist_hook(root, rel, index, entry);
		return;
	}
	if (IS_DUMMY_REL(rel))
		return;
	path = makeNode(CustomPath);
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.rows = rel->rows;
	path->path.total_cost = cpu_tuple_cost * rel->tuples;
	path->methods = &path_methods;
	rel->pathlist = list_make1(path);
}

static PlannedStmt *
plan_for_rows(const Query *original, double rows)
{
	Query *query = castNode(Query, copyObjectImpl(original));
	bool mergejoin = enable_mergejoin;
	PlannedStmt *plan;
	ListCell *cell;

	AcquireRewriteLocks(query, true, false);
	foreach(cell, query->rtable)
		if (is_batch(lfirst(cell)))
			lfirst_node(RangeTblEntry, cell)->enrtuples = rows;

	/* A merge join would read its table from the start for every batch. */
	enable_mergejoin = false;
	previous_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = offer_batch_path;
	PG_TRY();
	{
		plan = planner(query, "", 0, NULL);
	}
	PG_FINALLY();
	{
		set_rel_pathlist_hook = previous_pathlist_hook;
		enable_mergejoin = mergejoin;
	}
	PG_END_TRY();
	plan->jitFlags = PGJIT_NONE;
	return plan;
}

static bool
is_batch_scan(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &scan_methods;
}

bool
weir_subquery_is_bare_batch(const Plan *plan)
{
	return is_batch_scan(plan) && plan->qual == NIL;
}

AttrNumber
weir_subquery_input_column(const Plan *scan, AttrNumber column)
{
	return (AttrNumber) (list_nth_int(((const CustomScan *) scan)->custom_private, column - 1) + 1);
}

static bool
reads_batch(const Plan *plan)
{
	return plan != NULL &&
		   (is_batch_scan(plan) || reads_batch(plan->lefttree) || reads_batch(plan->righttree));
}

/* Whether the plan's hash tables last from one batch to the next, as its costs assume. */
static bool
keeps_its_hash_tables(const Plan *plan)
{
	if (plan == NULL)
		return true;
	if (IsA(plan, Hash) && (reads_batch(plan) || plan->plan_rows * (plan->plan_width + 64) >
													 (double) get_hash_memory_limit()))
		return false;
	return keeps_its_hash_tables(plan->lefttree) && keeps_its_hash_tables(plan->righttree);
}

static void
lock_relations(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION ||
			(entry->rtekind == RTE_SUBQUERY && OidIsValid(entry->relid)))
			LockRelationOid(entry->relid, entry->rellockmode);
	}
}

static PlannedStmt *
plan_for_step(Subquery *subquery)
{
	double rows = (double) weir_step_backlog(subquery->op);
	int size = 0;

	while (size < (int) lengthof(step_sizes) - 1 && rows > 4 * step_sizes[size])
		size++;
	if (subquery->plans[size])
		lock_relations(subquery->plans[size]);
	if (subquery->planned_at != invalidations)
	{
		MemoryContextReset(subquery->plan_context);
		memset(subquery->plans, 0, sizeof(subquery->plans));
		subquery->planned_at = invalidations;
	}
	if (subquery->plans[size] == NULL)
	{
		PlannedStmt *plan = plan_for_rows(subquery->query, step_sizes[size]);
		MemoryContext outer;

		if (step_sizes[size] > WEIR_BATCH_ROWS && !keeps_its_hash_tables(plan->planTree))
			plan = plan_for_rows(subquery->query, WEIR_BATCH_ROWS);
		outer = MemoryContextSwitchTo(subquery->plan_context);
		subquery->plans[size] = copyObject(plan);
		MemoryContextSwitchTo(outer);
	}
	return subquery->plans[size];
}

/* Connects the batch scan, and lists it with the nodes above it. */
static bool
find_batch_scan(PlanState *state, void *arg)
{
	Subquery *subquery = arg;

	if (IsA(state, CustomScanState) && ((CustomScanState *) state)->methods == &exec_methods)
		((BatchScan *) state)->subquery = subquery;
	else if (!planstate_tree_walker(state, find_batch_scan, subquery))
		return false;
	subquery->above_batch = lappend(subquery->above_batch, state);
	return true;
}

static void
start_executor(Subquery *subquery)
{
	subquery->executor =
		CreateQueryDesc(plan_for_step(subquery), "", GetActiveSnapshot(), InvalidSnapshot,
						None_Receiver, subquery->parameters, NULL, 0);
	ExecutorStart(subquery->executor, 0);
	subquery->executor->estate->es_direction = ForwardScanDirection;
	find_batch_scan(subquery->executor->planstate, subquery);
}

/*
 * Nodes keep their output over a rescan unless a parameter beneath them has
 * changed, so claim that one has: one that the plan does not use otherwise.
 */
static void
rewind_executor(Subquery *subquery)
{
	QueryDesc *executor = subquery->executor;
	int parameter = list_length(executor->plannedstmt->paramExecTypes);
	ListCell *cell;

	foreach(cell, subquery->above_batch)
	{
		PlanState *state = lfirst(cell);

		state->chgParam = bms_add_member(state->chgParam, parameter);
	}
	ExecReScan(executor->planstate);
}

/* Returns false if the plan was taken over instead. */
static bool
run_executor(Subquery *subquery)
{
	MemoryContext outer = MemoryContextSwitchTo(subquery->run_context);
	const SubqueryIO *io = subquery->io;
	bool started = subquery->executor != NULL;
	EState *estate;

	if (!started)
		start_executor(subquery);
	estate = subquery->executor->estate;
	MemoryContextSwitchTo(estate->es_query_cxt);
	if (started)
		rewind_executor(subquery);
	else if (io->take_over != NULL && io->take_over(io->arg, subquery->executor->planstate))
	{
		MemoryContextSwitchTo(outer);
		return false;
	}
	for (;;)
	{
		TupleTableSlot *row;

		ResetPerTupleExprContext(estate);
		row = ExecProcNode(subquery->executor->planstate);
		if (TupIsNull(row))
			break;
		slot_getallattrs(row);
		MemoryContextSwitchTo(outer);
		io->write(io->arg, row);
		MemoryContextSwitchTo(estate->es_query_cxt);
	}
	MemoryContextSwitchTo(outer);
	return true;
}

void
weir_subquery_run(Subquery *subquery, const SubqueryIO *io)
{
	ResourceOwner outer_owner = CurrentResourceOwner;
	int outer_work_mem = work_mem;
	volatile bool ran = false;

	if (subquery->owner == NULL)
		subquery->owner = ResourceOwnerCreate(TopTransactionResourceOwner, "weir subquery");
	subquery->io = io;
	CurrentResourceOwner = subquery->owner;
	work_mem = Max(work_mem, LEAST_WORK_MEM_KB);
	PG_TRY();
	{
		ran = run_executor(subquery);
	}
	PG_FINALLY();
	{
		work_mem = outer_work_mem;
		CurrentResourceOwner = outer_owner;
	}
	PG_END_TRY();
	if (!ran)
		weir_subquery_end(subquery);
}

void
weir_subquery_set_parameters(Subquery *subquery, ParamListInfo parameters)
{
	subquery->parameters = parameters;
}

static void
release_executor(Subquery *subquery, bool success)
{
	ResourceOwnerRelease(subquery->owner, RESOURCE_RELEASE_BEFORE_LOCKS, success, false);
	ResourceOwnerRelease(subquery->owner, RESOURCE_RELEASE_LOCKS, success, false);
	ResourceOwnerRelease(subquery->owner, RESOURCE_RELEASE_AFTER_LOCKS, success, false);
	ResourceOwnerDelete(subquery->owner);
	MemoryContextReset(subquery->run_context);
	subquery->owner = NULL;
	subquery->executor = NULL;
	subquery->above_batch = NIL;
}

void
weir_subquery_abandon(Subquery *subquery)
{
	if (subquery->owner)
		release_executor(subquery, false);
}

void
weir_subquery_end(Subquery *subquery)
{
	ResourceOwner outer_owner = CurrentResourceOwner;

	if (subquery->owner == NULL)
		return;
	CurrentResourceOwner = subquery->owner;
	ExecutorFinish(subquery->executor);
	ExecutorEnd(subquery->executor);
	FreeQueryDesc(subquery->executor);
	CurrentResourceOwner = outer_owner;
	release_executor(subquery, true);
}

static void
count_relation_change(Datum arg, Oid relid)
{
	invalidations++;
}

static void
count_catalog_change(Datum arg, int cache, uint32 hash)
{
	invalidations++;
}

Subquery *
weir_subquery_create(WeirOp *op, const Query *query)
{
	static const int caches[] = {PROCOID, TYPEOID, OPEROID, FOREIGNSERVEROID, USERMAPPINGOID};
	Subquery *subquery = palloc0(sizeof(Subquery));

	if (invalidations == 0)
	{
		CacheRegisterRelcacheCallback(count_relation_change, 0);
		for (int i = 0; i < (int) lengthof(caches); i++)
			CacheRegisterSyscacheCallback(caches[i], count_catalog_change, 0);
		invalidations = 1;
	}
	subquery->op = op;
	subquery->query = query;
	subquery->plan_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir subquery plans", ALLOCSET_SMALL_SIZES);
	subquery->run_context = AllocSetContextCreate(CurrentMemoryContext, "weir subquery executor",
												  ALLOCSET_START_SMALL_SIZES);
	return subquery;
}
