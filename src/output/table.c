/*
 * table.c
 *		Reads and writes a view's result table.
 *
 * Rows are written by TID through the table's access method, with what the
 * executor would add: constraints, indexes and the user's triggers.  The guard
 * trigger is left out, so it can refuse every write that it sees.
 *
 * The table must hold exactly the rows that the query gave, or they would not
 * be found again.  So a trigger may watch, but not change or skip a row.
 *
 * As in a statement on a partitioned table, the statement triggers are that
 * table's, and the row triggers are those of each row's partition.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/partitioned.h"
#include "catalog/table.h"
#include "compat.h"
#include "output/table.h"
#include "shared/shared.h"
#include "shared/time.h"

struct ResultWrite
{
	CmdType command;
	EState *estate;
	ResultRelInfo *root; /* the view's table */
	bool triggers;		 /* a level of the queue of AFTER triggers has been begun */
	TransitionCaptureState *transitions;

	/* The heap that is being written. */
	ResultRelInfo *target;
	Relation table;
	bool before_row; /* it has BEFORE ROW triggers for the command */
	BlockNumber pruned;

	/* All heaps have the same columns, so these serve any. */
	TupleTableSlot *old;
	TupleDesc slot_desc; /* a copy, so that the resource owner need not count each slot's use */
	int nslots;
	TupleTableSlot *slots[WEIR_INSERT_ROWS];
};

void
weir_result_row_is_missing(Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("a row is missing from continuous view \"%s\"", get_rel_name(relid)),
			errdetail("Its table no longer holds what Weir wrote there."),
			errhint("Compute the view again with weir.rebuild()."));
}

Oid
weir_result_filenode(Oid relid, int ncolumns)
{
	Relation table = table_open(relid, RowExclusiveLock);
	Oid filenode = OidIsValid(table->rd_rel->relfilenode) ? table->rd_rel->relfilenode : relid;

	if (RelationGetNumberOfAttributes(table) != ncolumns)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("continuous view \"%s\" does not have the columns of its query",
					   RelationGetRelationName(table)));
	table_close(table, NoLock);
	return filenode;
}

static bool
is_guard(const Trigger *trigger)
{
	const char *schema;

	if (TRIGGER_FOR_ROW(trigger->tgtype))
		return false;
	schema = get_namespace_name(get_func_namespace(trigger->tgfoid));
	return schema &&
		   (strcmp(schema, WEIR_SCHEMA) == 0 || strcmp(schema, WEIR_INTERNAL_SCHEMA) == 0);
}

/* Adjusts the statement's own copy of the triggers.  Returns whether any is the user's. */
static bool
choose_triggers(TriggerDesc *triggers)
{
	bool any = false;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		/* An update sets every column, so UPDATE OF any of them fires. */
		trigger->tgnattr = 0;
		if (is_guard(trigger))
			trigger->tgenabled = TRIGGER_DISABLED;
		else
			any = true;
	}
	return any;
}

static void
begin_triggers(ResultWrite *write)
{
	if (write->triggers)
		return;
	write->triggers = true;

	/* At the commit they would no longer run as the owner. */
	AfterTriggerSetState(makeNode(ConstraintsSetStmt));
	AfterTriggerBeginQuery();
	write->transitions = MakeTransitionCaptureState(
		write->root->ri_TrigDesc, RelationGetRelid(write->root->ri_RelationDesc), write->command);
	if (write->command == CMD_INSERT)
		ExecBSInsertTriggers(write->estate, write->root);
	else if (write->command == CMD_UPDATE)
		ExecBSUpdateTriggers(write->estate, write->root);
	else
		ExecBSDeleteTriggers(write->estate, write->root);
}

static void
end_triggers(ResultWrite *write)
{
	if (write->command == CMD_INSERT)
		ExecASInsertTriggers(write->estate, write->root, write->transitions);
	else if (write->command == CMD_UPDATE)
		ExecASUpdateTriggers(write->estate, write->root, write->transitions);
	else
		ExecASDeleteTriggers(write->estate, write->root, write->transitions);
	AfterTriggerEndQuery(write->estate);
}

/* The first to be opened is the root. */
static ResultRelInfo *
open_target(ResultWrite *write, Oid relid)
{
	EState *estate = write->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	Relation table = table_open(relid, RowExclusiveLock);
	ResultRelInfo *target = makeNode(ResultRelInfo);

	CheckCmdReplicaIdentity(table, write->command);
	InitResultRelInfo(target, table, 0, NULL, 0);
	estate->es_opened_result_relations = lappend(estate->es_opened_result_relations, target);
	if (write->command != CMD_DELETE && table->rd_rel->relkind == RELKIND_RELATION)
		ExecOpenIndices(target, false);
	if (write->root == NULL)
		write->root = target;
	if (choose_triggers(target->ri_TrigDesc))
		begin_triggers(write);
	else
		target->ri_TrigDesc = NULL;
	MemoryContextSwitchTo(caller);
	return target;
}

static ResultRelInfo *
find_target(ResultWrite *write, Oid relid)
{
	ListCell *cell;

	foreach(cell, write->estate->es_opened_result_relations)
		if (RelationGetRelid(lfirst_node(ResultRelInfo, cell)->ri_RelationDesc) == relid)
			return lfirst(cell);
	return open_target(write, relid);
}

static ResultRelInfo *
turn_to(ResultWrite *write, Oid heap)
{
	const TriggerDesc *triggers;

	if (!OidIsValid(heap))
		heap = RelationGetRelid(write->root->ri_RelationDesc);
	if (write->table != NULL && RelationGetRelid(write->table) == heap)
		return write->target;

	write->target = find_target(write, heap);
	write->table = write->target->ri_RelationDesc;
	write->pruned = InvalidBlockNumber;
	if (write->table->rd_rel->relkind != RELKIND_RELATION)
		weir_result_row_is_missing(heap);
	triggers = write->target->ri_TrigDesc;
	write->before_row =
		triggers != NULL && (write->command == CMD_INSERT	? triggers->trig_insert_before_row
							 : write->command == CMD_UPDATE ? triggers->trig_update_before_row
															: triggers->trig_delete_before_row);
	return write->target;
}

static TupleTableSlot *
make_slot(ResultWrite *write, TupleDesc desc)
{
	return ExecAllocTableSlot(&write->estate->es_tupleTable, desc, &TTSOpsBufferHeapTuple);
}

ResultWrite *
weir_result_begin(Oid relid, CmdType command)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ResultWrite *write = palloc0(sizeof(ResultWrite));

	write->command = command;
	write->estate = estate;
	estate->es_snapshot = GetActiveSnapshot();
	estate->es_output_cid = GetCurrentCommandId(true);
	open_target(write, relid);
	write->old = make_slot(write, RelationGetDescr(write->root->ri_RelationDesc));
	write->slot_desc = CreateTupleDescCopy(write->old->tts_tupleDescriptor);
	MemoryContextSwitchTo(caller);
	return write;
}

void
weir_result_end(ResultWrite *write)
{
	EState *estate = write->estate;
	ListCell *cell;

	ExecClearTuple(write->old);
	if (write->triggers)
		end_triggers(write);
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	foreach(cell, estate->es_opened_result_relations)
		table_close(lfirst_node(ResultRelInfo, cell)->ri_RelationDesc, NoLock);
	FreeExecutorState(estate);
	CommandCounterIncrement();
}

static TupleTableSlot *
empty_slot(ResultWrite *write, int index)
{
	if (index == write->nslots)
	{
		MemoryContext caller = MemoryContextSwitchTo(write->estate->es_query_cxt);

		write->slots[write->nslots++] = make_slot(write, write->slot_desc);
		MemoryContextSwitchTo(caller);
	}
	return ExecClearTuple(write->slots[index]);
}

static void
trigger_interfered(const ResultWrite *write)
{
	ereport(
		ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
		errmsg("a BEFORE trigger on continuous view \"%s\" changed or skipped a row",
			   RelationGetRelationName(write->table)),
		errdetail("A continuous view holds exactly the rows of its query."),
		errhint("Have the trigger return the row as it is, and filter or compute in the query."));
}

/* Fires the BEFORE ROW triggers of an insertion, or of an update of write->old. */
static void
fire_before_row(ResultWrite *write, TupleTableSlot *slot)
{
	TupleDesc desc = slot->tts_tupleDescriptor;
	HeapTuple wanted = ExecCopySlotHeapTuple(slot);
	bool proceed;

	if (write->command == CMD_INSERT)
		proceed = ExecBRInsertTriggers(write->estate, write->target, slot);
	else
		proceed = weir_fire_before_update(write->estate, write->target,
										  ExecCopySlotHeapTuple(write->old), slot);
	if (!proceed)
		trigger_interfered(write);

	slot_getallattrs(slot);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		bool isnull;
		Datum value = heap_getattr(wanted, i + 1, desc, &isnull);

		if (isnull != slot->tts_isnull[i] ||
			(!isnull &&
			 !datum_image_eq(value, slot->tts_values[i], column->attbyval, column->attlen)))
			trigger_interfered(write);
	}
}

/* Takes a slot whose values have been set through all that comes before it is stored. */
static void
admit_row(ResultWrite *write, TupleTableSlot *slot)
{
	ExecStoreVirtualTuple(slot);
	slot->tts_tableOid = RelationGetRelid(write->table);
	if (write->before_row)
		fire_before_row(write, slot);
	if (RelationGetDescr(write->table)->constr != NULL)
		ExecConstraints(write->target, slot, write->estate);
	if (write->table->rd_rel->relispartition)
		ExecPartitionCheck(write->target, slot, write->estate, true);
}

/* Frees what the row before left, and returns the context to switch back to. */
static MemoryContext
enter_row_context(ResultWrite *write)
{
	CHECK_FOR_INTERRUPTS();
	weir_wake_wal_writer();
	ResetPerTupleExprContext(write->estate);
	return MemoryContextSwitchTo(GetPerTupleMemoryContext(write->estate));
}

static void
insert_rows(ResultWrite *write, const Batch *batch, int first, int count)
{
	MemoryContext caller = enter_row_context(write);
	ResultRelInfo *target = write->target;
	int ncolumns = RelationGetNumberOfAttributes(write->table);

	for (int i = 0; i < count; i++)
	{
		TupleTableSlot *slot = empty_slot(write, i);

		for (int column = 0; column < ncolumns; column++)
		{
			slot->tts_values[column] = batch->columns[column].values[first + i];
			slot->tts_isnull[column] = weir_column_isnull(&batch->columns[column], first + i);
		}
		admit_row(write, slot);
	}
	table_multi_insert(write->table, write->slots, count, GetCurrentCommandId(true), 0, NULL);
	for (int i = 0; i < count && (target->ri_NumIndices > 0 || write->triggers); i++)
	{
		List *recheck = weir_index_new_row(write->estate, target, write->slots[i]);

		ExecARInsertTriggers(write->estate, target, write->slots[i], recheck, write->transitions);
	}
	MemoryContextSwitchTo(caller);
}

void
weir_result_insert(ResultWrite *write, const Batch *batch, const Oid *heaps, ItemPointer tids)
{
	int count;

	for (int first = 0; first < batch->nrows; first += count)
	{
		turn_to(write, heaps ? heaps[first] : InvalidOid);

		/* A BEFORE ROW trigger may expect to see the rows before its own. */
		count = Min(write->before_row ? 1 : WEIR_INSERT_ROWS, batch->nrows - first);
		for (int i = 1; heaps != NULL && i < count; i++)
			if (heaps[first + i] != heaps[first])
				count = i;
		insert_rows(write, batch, first, count);
		for (int i = 0; tids != NULL && i < count; i++)
			tids[first + i] = write->slots[i]->tts_tid;
	}
}

/*
 * Dead versions are cleared from a page by those who scan it or come to it from
 * an index.  Weir does neither, so it would soon find no room for HOT updates.
 */
static void
prune_page(ResultWrite *write, BlockNumber block)
{
	Buffer buffer;

	if (block == write->pruned || write->table->rd_tableam != GetHeapamTableAmRoutine())
		return;
	write->pruned = block;
	ExecClearTuple(write->old); /* pruning needs the only pin */
	buffer = ReadBuffer(write->table, block);
	heap_page_prune_opt(write->table, buffer);
	ReleaseBuffer(buffer);
}

static void
fetch_old_row(ResultWrite *write, ItemPointer tid)
{
	prune_page(write, ItemPointerGetBlockNumber(tid));
	if (!table_tuple_fetch_row_version(write->table, tid, SnapshotSelf, write->old))
		weir_result_row_is_missing(RelationGetRelid(write->table));
}

void
weir_result_update(ResultWrite *write, Oid heap, ItemPointer tid, const Datum *values,
				   const bool *isnull)
{
	ResultRelInfo *target = turn_to(write, heap);
	MemoryContext caller = enter_row_context(write);
	TupleTableSlot *slot = empty_slot(write, 0);
	int ncolumns = RelationGetNumberOfAttributes(write->table);
	List *recheck;

	fetch_old_row(write, tid);
	memcpy(slot->tts_values, values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull, isnull, ncolumns * sizeof(bool));
	admit_row(write, slot);
	recheck = weir_update_row(write->estate, target, tid, slot);
	ExecARUpdateTriggers(write->estate, target, NULL, NULL, tid, NULL, slot, recheck,
						 write->transitions, false);
	*tid = slot->tts_tid;
	MemoryContextSwitchTo(caller);
}

TupleTableSlot *
weir_result_delete(ResultWrite *write, Oid heap, ItemPointer tid)
{
	ResultRelInfo *target = turn_to(write, heap);
	MemoryContext caller = enter_row_context(write);

	fetch_old_row(write, tid);
	if (write->before_row &&
		!weir_fire_before_delete(write->estate, target, ExecCopySlotHeapTuple(write->old)))
		trigger_interfered(write);
	simple_table_tuple_delete(write->table, tid, write->estate->es_snapshot);
	ExecARDeleteTriggers(write->estate, target, tid, NULL, write->transitions, false);
	MemoryContextSwitchTo(caller);
	return write->old;
}

/* Adds the attributes that an index depends on, numbered as pull_varattnos() does. */
static void
add_index_attributes(const IndexInfo *info, Bitmapset **attributes)
{
	for (int i = 0; i < info->ii_NumIndexKeyAttrs; i++)
		if (info->ii_IndexAttrNumbers[i] != InvalidAttrNumber)
			*attributes = bms_add_member(*attributes, info->ii_IndexAttrNumbers[i] -
														  FirstLowInvalidHeapAttributeNumber);
	pull_varattnos((Node *) info->ii_Expressions, 1, attributes);
	pull_varattnos((Node *) info->ii_Predicate, 1, attributes);
}

Bitmapset *
weir_result_unique_columns(Oid relid)
{
	Relation table = table_open(relid, RowExclusiveLock);
	List *indexes = RelationGetIndexList(table);
	Bitmapset *attributes = NULL;
	Bitmapset *columns = NULL;
	bool whole_row;
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (index->rd_index->indisunique || index->rd_index->indisexclusion)
			add_index_attributes(BuildIndexInfo(index), &attributes);
		index_close(index, NoLock);
	}
	whole_row = bms_is_member(-FirstLowInvalidHeapAttributeNumber, attributes);
	for (int i = 0; attributes != NULL && i < RelationGetNumberOfAttributes(table); i++)
		if (whole_row || bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, attributes))
			columns = bms_add_member(columns, i);
	table_close(table, NoLock);
	return columns;
}

/* Fills the builder from the scan, and returns whether there may be more rows. */
static bool
read_rows(TableScanDesc scan, TupleTableSlot *slot, TupleDesc desc, BatchBuilder *builder,
		  ItemPointer tids)
{
	Datum *values = palloc0(desc->natts * sizeof(Datum));
	bool *isnull = memset(palloc(desc->natts * sizeof(bool)), true, desc->natts * sizeof(bool));

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		slot_getallattrs(slot);
		memcpy(values, slot->tts_values, slot->tts_nvalid * sizeof(Datum));
		memcpy(isnull, slot->tts_isnull, slot->tts_nvalid * sizeof(bool));
		tids[weir_builder_rows(builder)] = slot->tts_tid;
		if (weir_builder_add(builder, values, isnull, 1))
			return true;
	}
	return false;
}

/* Ends the scan. */
static void
visit_rows(TableScanDesc scan, TupleDesc desc, ResultVisit visit, void *arg)
{
	TupleTableSlot *slot = table_slot_create(scan->rs_rd, NULL);
	BatchBuilder *builder = weir_builder_create(desc);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "weir result scan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool more = true;

	while (more)
	{
		ItemPointer tids = palloc(WEIR_BATCH_ROWS * sizeof(ItemPointerData));

		CHECK_FOR_INTERRUPTS();
		more = read_rows(scan, slot, desc, builder, tids);
		if (weir_builder_rows(builder) > 0)
			visit(arg, weir_builder_batch(builder), tids);
		weir_builder_reset(builder);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	weir_builder_free(builder);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
}

void
weir_result_scan(Oid relid, TupleDesc desc, ResultVisit visit, void *arg)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	ListCell *cell;

	foreach(cell, weir_partition_heaps(relid))
	{
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);

		visit_rows(table_beginscan_strat(table, snapshot, 0, NULL, true, false), desc, visit, arg);
		table_close(table, NoLock);
	}
	UnregisterSnapshot(snapshot);
}

int
weir_result_read_times(Oid relid, BlockNumber first, BlockNumber count, int column, Oid type,
					   DatedRow *rows)
{
	Relation table = table_open(relid, AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(table, NULL);
	ItemPointerData least;
	ItemPointerData greatest;
	TableScanDesc scan;
	int found = 0;

	ItemPointerSet(&least, first, FirstOffsetNumber);
	ItemPointerSet(&greatest, first + count - 1, MaxOffsetNumber);
	scan = table_beginscan_tidrange(table, snapshot, &least, &greatest);
	while (table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot))
	{
		bool isnull;
		Datum value = slot_getattr(slot, column + 1, &isnull);

		if (!isnull)
			rows[found++] = (DatedRow){weir_time_from_datum(value, type), slot->tts_tid};
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
	return found;
}
