/*
 * tree_scan.c
 *		Reads a table and its descendants into batches, under one snapshot.
 *
 * TRUNCATE and rewrites leave nothing for an older snapshot to see, so the locks
 * come first.  They do not keep out ATTACH or DETACH CONCURRENTLY, so the snapshot
 * also says which tables are members.
 *
 * A long scan should not stand in the way of the upkeep of partitions, behind
 * which all writers would queue.  Adding one locks the parent and the default
 * partition; dropping one locks those too, and it is mostly the oldest.  So they
 * are read in that order, and none stays locked for longer than it is needed.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/partition.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/locks.h"
#include "catalog/members.h"
#include "source/prefetch.h"
#include "source/tree_scan.h"

struct TreeScan
{
	MemoryContext context;
	Oid relid;
	bool only;
	TupleDesc desc;
	const AttrNumber *columns;
	List *members; /* those that store rows, in the order of reading */
	Snapshot snapshot;
	bool lets_go;

	int64 rows;
	int64 blocks;
	int64 blocks_read;

	/* The member being read, if table is not NULL; or else the next. */
	int member;
	Relation table;
	TableScanDesc heap;
	TupleTableSlot *slot;
	BlockNumber block;	 /* the first that no row has come from */
	AttrNumber *attnums; /* by column, where this member has it, or 0 */
	AttrNumber last_attnum;

	Datum *values;
	bool *isnull;
};

static List *
list_storing_members(const TreeScan *scan, Snapshot snapshot)
{
	List *members = weir_members_list(scan->relid, scan->only, snapshot);
	ListCell *cell;

	foreach(cell, members)
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_RELATION)
			members = foreach_delete_current(members, cell);
	list_sort(members, list_oid_cmp);
	return members;
}

TreeScan *
weir_tree_lock(Oid relid, bool only, TupleDesc desc, const AttrNumber *columns)
{
	TreeScan *scan = palloc(sizeof(TreeScan));
	ListCell *cell;

	*scan = (TreeScan){CurrentMemoryContext, relid, only, desc, columns};
	scan->members = list_storing_members(scan, NULL);
	foreach(cell, scan->members)
		if (!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			return NULL;
	scan->attnums = palloc(desc->natts * sizeof(AttrNumber));
	scan->values = palloc(desc->natts * sizeof(Datum));
	scan->isnull = palloc(desc->natts * sizeof(bool));
	return scan;
}

static void
measure_member(TreeScan *scan, Oid relid)
{
	Relation table = table_open(relid, NoLock);
	BlockNumber blocks = RelationGetNumberOfBlocks(table);
	BlockNumber assumed_blocks;
	double rows;
	double all_visible;

	/* The planner takes a new table for larger than it is. */
	estimate_rel_size(table, NULL, &assumed_blocks, &rows, &all_visible);
	scan->rows += (int64) (rows * blocks / Max(assumed_blocks, 1));
	scan->blocks += blocks;
	table_close(table, NoLock);
}

bool
weir_tree_set_snapshot(TreeScan *scan, Snapshot snapshot)
{
	Oid fallback = get_default_partition_oid(scan->relid);
	ListCell *cell;

	if (!equal(list_storing_members(scan, snapshot), scan->members))
		return false;
	scan->snapshot = snapshot;
	if (list_member_oid(scan->members, fallback))
		scan->members = lcons_oid(fallback, list_delete_oid(scan->members, fallback));
	foreach(cell, scan->members)
		measure_member(scan, lfirst_oid(cell));
	return true;
}

int64
weir_tree_rows(const TreeScan *scan)
{
	return scan->rows;
}

/* No column can change while any member is locked, and the root's are not needed after that. */
void
weir_tree_let_go(TreeScan *scan)
{
	scan->lets_go = true;
	if (get_rel_relkind(scan->relid) == RELKIND_PARTITIONED_TABLE)
		weir_locks_let_go(scan->relid);
}

static void
open_member(TreeScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	Oid relid = list_nth_oid(scan->members, scan->member);

	scan->table = table_open(relid, NoLock);
	scan->slot = table_slot_create(scan->table, NULL);
	scan->heap = table_beginscan_strat(scan->table, scan->snapshot, 0, NULL, true, false);
	scan->block = 0;
	MemoryContextSwitchTo(caller);

	scan->last_attnum = 0;
	for (int i = 0; i < scan->desc->natts; i++)
	{
		scan->attnums[i] = InvalidAttrNumber;
		if (scan->columns[i] != InvalidAttrNumber)
			scan->attnums[i] = get_attnum(relid, get_attname(scan->relid, scan->columns[i], false));
		scan->last_attnum = Max(scan->last_attnum, scan->attnums[i]);
	}
}

static void
close_member(TreeScan *scan)
{
	table_endscan(scan->heap);
	ExecDropSingleTupleTableSlot(scan->slot);
	table_close(scan->table, scan->lets_go ? AccessShareLock : NoLock);
	scan->table = NULL;
	scan->member++;
}

static void
enter_block(TreeScan *scan, BlockNumber block)
{
	weir_prefetch_page(scan->slot);
	scan->blocks_read += block + 1 - scan->block;
	scan->block = block + 1;
}

/* Returns whether the batch is full before the member's end. */
static bool
read_member(TreeScan *scan, BatchBuilder *builder)
{
	TupleTableSlot *slot = scan->slot;
	int ncolumns = scan->desc->natts;

	while (table_scan_getnextslot(scan->heap, ForwardScanDirection, slot))
	{
		BlockNumber block = ItemPointerGetBlockNumber(&slot->tts_tid);

		if (block >= scan->block)
			enter_block(scan, block);
		slot_getsomeattrs(slot, scan->last_attnum);
		for (int i = 0; i < ncolumns; i++)
		{
			AttrNumber attnum = scan->attnums[i];

			if (attnum > 0)
			{
				scan->isnull[i] = slot->tts_isnull[attnum - 1];
				scan->values[i] = scan->isnull[i] ? (Datum) 0 : slot->tts_values[attnum - 1];
			}
			else
			{
				scan->isnull[i] = attnum != TableOidAttributeNumber;
				scan->values[i] =
					ObjectIdGetDatum(scan->isnull[i] ? InvalidOid : slot->tts_tableOid);
			}
		}
		if (weir_builder_add(builder, scan->values, scan->isnull, +1))
			return true;
	}
	return false;
}

Batch *
weir_tree_next(TreeScan *scan)
{
	BatchBuilder *builder = weir_builder_create(scan->desc);

	while (scan->member < list_length(scan->members))
	{
		CHECK_FOR_INTERRUPTS();
		if (scan->table == NULL)
			open_member(scan);
		if (read_member(scan, builder))
			break;
		close_member(scan);
	}
	return weir_builder_rows(builder) > 0 ? weir_builder_batch(builder) : NULL;
}

double
weir_tree_fraction(const TreeScan *scan)
{
	return scan->blocks_read >= scan->blocks ? 1 : (double) scan->blocks_read / scan->blocks;
}
