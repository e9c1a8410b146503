/*
 * follow_rows.c
 *		Holds a transaction's changes to followed tables until it commits.
 *
 * Changes do not come in the order in which they were made: those of a statement
 * that a trigger runs may come before some of the outer statement's.  A
 * withdrawal must follow the row that it cancels, so a transaction's changes are
 * held in a tuplestore with the command that made them, and written in command
 * order just before it commits or prepares.  Each also carries its
 * subtransaction's xid, which tells then whether it was rolled back.
 *
 * For example, COPY adds the rows x and y, and a user's AFTER trigger on x deletes y.
 * Our trigger has yet to fire for y, so the changes come as +x, -y, +y.  The DELETE
 * is a later command, and they are written as +x, +y, -y.
 *
 * Between transactions the order is right because whoever changes a row next
 * has waited for this transaction to end.
 *
 * TRUNCATE fires its triggers by name, and one that comes after ours may still
 * delete or insert rows, which no row trigger can tell from changes made after
 * the truncation.  So ours withdraws all rows and notes the table as emptied.
 * Its changes are passed over from then on, and what it holds when the
 * transaction ends is added in their place.
 *
 * A transaction that creates or drops a view between two changes alters the log's
 * columns.  So each held row also names its shape: the columns as they were then.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_operator.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"

#include "catalog/table.h"
#include "compat.h"
#include "log/bundle.h"
#include "log/log.h"
#include "source/follow_rows.h"
#include "source/prefetch.h"

/* The columns of a held row that come before the log's. */
enum
{
	HELD_COMMAND,
	HELD_SEQUENCE,
	HELD_XID,
	HELD_KIND,
	HELD_SHAPE,
	HELD_PREFIX
};

typedef enum RowKind
{
	ROW_ADDED,
	ROW_WITHDRAWN,
	ROW_REPLACED /* by the next one, in an UPDATE */
} RowKind;

typedef struct HeldShape
{
	TupleDesc log_desc;
	TupleDesc desc; /* of a held row */
	Datum *values;
	bool *isnull;
} HeldShape;

/* A truncated table.  Either xid is a subtransaction's, and counts unless that is rolled back. */
typedef struct Emptied
{
	Oid relid;
	TransactionId truncated_by;
	TransactionId left_by; /* it has left the log since; or InvalidTransactionId */
} Emptied;

/* This transaction's changes for one log. */
typedef struct HeldChanges
{
	int64 log;
	uint64 epoch; /* of the mappings, when it began */
	List *shapes; /* the last is that of the last row */
	const Mapping *last_mapping;
	Tuplestorestate *rows;
	int64 count;
	CommandId last_command;
	bool disordered;
	bool broken; /* an error interrupted a write to rows */
	List *emptied;
} HeldChanges;

static List *held_logs = NIL; /* in TopTransactionContext */

static void hold_refilled_rows(const HeldChanges *held);

static Tuplesortstate *
sort_by_command(HeldChanges *held, TupleTableSlot *slot)
{
	AttrNumber keys[] = {HELD_COMMAND + 1, HELD_SEQUENCE + 1};
	Oid operators[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};
	Tuplesortstate *sort =
		tuplesort_begin_heap(slot->tts_tupleDescriptor, lengthof(keys), keys, operators, collations,
							 nulls_first, work_mem, NULL, TUPLESORT_NONE);

	while (tuplestore_gettupleslot(held->rows, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		tuplesort_puttupleslot(sort, slot);
	}
	tuplesort_performsort(sort);
	return sort;
}

/* Makes batches of held rows. */
typedef struct BatchPacker
{
	int64 log;
	BundleWriter *bundle;
	MemoryContext scratch;
	const HeldShape *shape; /* of the rows in the builder */
	TupleTableSlot *slot;
	BatchBuilder *builder;
} BatchPacker;

static void
write_batch(const BatchPacker *packer)
{
	MemoryContext caller = MemoryContextSwitchTo(packer->scratch);

	if (weir_builder_rows(packer->builder) > 0)
		weir_bundle_add(packer->bundle, packer->log, weir_builder_batch(packer->builder));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(packer->scratch);
	weir_builder_reset(packer->builder);
}

/* NULL ends the last. */
static void
change_shape(BatchPacker *packer, const HeldShape *shape)
{
	if (packer->shape != NULL)
	{
		write_batch(packer);
		weir_builder_free(packer->builder);
		ExecDropSingleTupleTableSlot(packer->slot);
	}
	packer->shape = shape;
	if (shape != NULL)
	{
		packer->slot = MakeSingleTupleTableSlot(shape->desc, &TTSOpsMinimalTuple);
		packer->builder = weir_builder_create(shape->log_desc);
	}
}

/* The two rows of an UPDATE stay in one batch, so a batch ends while it has room for both. */
static void
pack_row(const BatchPacker *packer, MinimalTuple tuple, RowKind kind)
{
	TupleTableSlot *slot = ExecStoreMinimalTuple(tuple, packer->slot, false);
	bool full;

	slot_getallattrs(slot);
	full = weir_builder_add(packer->builder, slot->tts_values + HELD_PREFIX,
							slot->tts_isnull + HELD_PREFIX, kind == ROW_ADDED ? +1 : -1);
	if (kind == ROW_REPLACED)
		weir_builder_mark_update(packer->builder);
	else if (full || weir_builder_rows(packer->builder) + 2 > WEIR_BATCH_ROWS)
		write_batch(packer);
}

static void
write_held(HeldChanges *held, BundleWriter *bundle, MemoryContext scratch)
{
	/* Only the prefix is read through this slot, and all shapes have the same. */
	const HeldShape *first = linitial(held->shapes);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(first->desc, &TTSOpsMinimalTuple);
	Tuplesortstate *sort = held->disordered ? sort_by_command(held, slot) : NULL;
	BatchPacker packer = {held->log, bundle, scratch};

	while (sort ? tuplesort_gettupleslot(sort, true, false, slot, NULL)
				: tuplestore_gettupleslot(held->rows, true, false, slot))
	{
		const HeldShape *shape;
		bool is_copy;

		CHECK_FOR_INTERRUPTS();
		slot_getsomeattrs(slot, HELD_PREFIX);
		if (!TransactionIdIsCurrentTransactionId(DatumGetInt64(slot->tts_values[HELD_XID])))
			continue;
		shape = list_nth(held->shapes, (int) DatumGetInt64(slot->tts_values[HELD_SHAPE]));
		if (shape != packer.shape)
			change_shape(&packer, shape);
		pack_row(&packer, ExecFetchSlotMinimalTuple(slot, &is_copy),
				 (RowKind) DatumGetInt64(slot->tts_values[HELD_KIND]));
		Assert(!is_copy);
	}
	change_shape(&packer, NULL);
	ExecDropSingleTupleTableSlot(slot);
	if (sort != NULL)
		tuplesort_end(sort);
}

/* This transaction may have dropped the log's last view since, or the extension. */
static bool
is_still_wanted(const HeldChanges *held)
{
	return held->epoch == weir_mapping_epoch() ||
		   (weir_is_installed() && weir_log_read(held->log) != NULL);
}

void
weir_follow_write_held(void)
{
	BundleWriter bundle = {CurrentMemoryContext};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir held rows", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, held_logs)
	{
		HeldChanges *held = lfirst(cell);

		if (held->broken)
			ereport(ERROR, errcode(ERRCODE_TRANSACTION_ROLLBACK),
					errmsg("an earlier error lost changes to a followed table"));
		if (is_still_wanted(held))
		{
			hold_refilled_rows(held);
			if (held->count > 0)
				write_held(held, &bundle, scratch);
		}
		tuplestore_end(held->rows);
	}
	weir_bundle_end(&bundle);
	PopActiveSnapshot();
	MemoryContextDelete(scratch);
	held_logs = NIL;
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (held_logs != NIL && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		weir_follow_write_held();
	held_logs = NIL;
}

static HeldChanges *
begin_holding(int64 log)
{
	static bool registered = false;
	MemoryContext outer = MemoryContextSwitchTo(TopTransactionContext);
	ResourceOwner owner = CurrentResourceOwner;
	HeldChanges *held = palloc0(sizeof(HeldChanges));

	if (!registered)
		RegisterXactCallback(on_transaction_event, NULL);
	registered = true;

	held->log = log;
	held->epoch = weir_mapping_epoch();

	/* Its file must outlive the current subtransaction. */
	CurrentResourceOwner = TopTransactionResourceOwner;
	held->rows = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = owner;

	held_logs = lappend(held_logs, held);
	MemoryContextSwitchTo(outer);
	return held;
}

static HeldChanges *
find_held(int64 log)
{
	ListCell *cell;

	foreach(cell, held_logs)
		if (((HeldChanges *) lfirst(cell))->log == log)
			return lfirst(cell);
	return NULL;
}

static HeldChanges *
held_for(int64 log)
{
	HeldChanges *held = find_held(log);

	return held != NULL ? held : begin_holding(log);
}

bool
weir_follow_holds_any(int64 log)
{
	return find_held(log) != NULL;
}

static bool
has_same_types(TupleDesc a, TupleDesc b)
{
	if (a->natts != b->natts)
		return false;
	for (int i = 0; i < a->natts; i++)
		if (TupleDescAttr(a, i)->atttypid != TupleDescAttr(b, i)->atttypid)
			return false;
	return true;
}

static void
add_shape(HeldChanges *held, TupleDesc log_desc)
{
	MemoryContext outer = MemoryContextSwitchTo(TopTransactionContext);
	int ncolumns = HELD_PREFIX + log_desc->natts;
	HeldShape *shape = palloc(sizeof(HeldShape));

	*shape = (HeldShape){log_desc, CreateTemplateTupleDesc(ncolumns),
						 palloc(ncolumns * sizeof(Datum)), palloc0(ncolumns * sizeof(bool))};
	for (int i = 1; i <= HELD_PREFIX; i++)
		TupleDescInitBuiltinEntry(shape->desc, i, "", INT8OID, -1, 0);
	for (int i = 1; i <= log_desc->natts; i++)
		TupleDescCopyEntry(shape->desc, HELD_PREFIX + i, log_desc, i);
	held->shapes = lappend(held->shapes, shape);
	MemoryContextSwitchTo(outer);
}

/* The partitions of a table have a mapping each, but share a shape. */
static const HeldShape *
shape_for(HeldChanges *held, const Mapping *mapping)
{
	if (mapping != held->last_mapping &&
		(held->shapes == NIL ||
		 !has_same_types(((HeldShape *) llast(held->shapes))->log_desc, mapping->desc)))
		add_shape(held, mapping->desc);
	held->last_mapping = mapping;
	return llast(held->shapes);
}

static void
hold_row(const Mapping *mapping, TupleTableSlot *row, CommandId command, RowKind kind)
{
	HeldChanges *held = held_for(mapping->log);
	const HeldShape *shape = shape_for(held, mapping);
	bool was_broken = held->broken;

	weir_mapping_read(mapping, row, shape->values + HELD_PREFIX, shape->isnull + HELD_PREFIX);
	shape->values[HELD_COMMAND] = Int64GetDatum(command);
	shape->values[HELD_SEQUENCE] = Int64GetDatum(held->count++);
	shape->values[HELD_XID] = Int64GetDatum(GetCurrentTransactionId());
	shape->values[HELD_KIND] = Int64GetDatum(kind);
	shape->values[HELD_SHAPE] = Int64GetDatum(list_length(held->shapes) - 1);
	held->disordered |= command < held->last_command;
	held->last_command = command;

	held->broken = true;
	tuplestore_putvalues(held->rows, shape->desc, shape->values, shape->isnull);
	held->broken = was_broken;
}

void
weir_follow_hold_change(const Mapping *mapping, TupleTableSlot *old, TupleTableSlot *new,
						CommandId command)
{
	if (old != NULL && new != NULL && weir_mapping_same_row(mapping, old, new))
		return;
	if (old != NULL)
		hold_row(mapping, old, command, new != NULL ? ROW_REPLACED : ROW_WITHDRAWN);
	if (new != NULL)
		hold_row(mapping, new, command, ROW_ADDED);
}

static void
hold_table(const Mapping *mapping, Relation table, RowKind kind)
{
	MemoryContext context;
	TupleTableSlot *slot;
	TableScanDesc scan;
	BlockNumber block = InvalidBlockNumber;

	Assert(CheckRelationLockedByMe(table, ShareRowExclusiveLock, true));
	if (mapping == NULL || table->rd_rel->relkind != RELKIND_RELATION)
		return;
	context = AllocSetContextCreate(CurrentMemoryContext, "weir held row", ALLOCSET_DEFAULT_SIZES);
	slot = table_slot_create(table, NULL);
	PushActiveSnapshot(GetLatestSnapshot());
	scan = table_beginscan_strat(table, GetActiveSnapshot(), 0, NULL, true, false);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext outer = MemoryContextSwitchTo(context);

		CHECK_FOR_INTERRUPTS();
		if (ItemPointerGetBlockNumber(&slot->tts_tid) != block)
			weir_prefetch_page(slot);
		block = ItemPointerGetBlockNumber(&slot->tts_tid);
		hold_row(mapping, slot, GetCurrentCommandId(false), kind);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(context);
	}
	table_endscan(scan);
	PopActiveSnapshot();
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(context);
}

static bool
is_in_force(const Emptied *emptied)
{
	return TransactionIdIsCurrentTransactionId(emptied->truncated_by) &&
		   !TransactionIdIsCurrentTransactionId(emptied->left_by);
}

/* The note that the log has none of the table's rows and awaits them at the end; or NULL. */
static Emptied *
find_emptied(int64 log, Relation table)
{
	HeldChanges *held = find_held(log);
	ListCell *cell;

	foreach(cell, held != NULL ? held->emptied : NIL)
	{
		Emptied *emptied = lfirst(cell);

		if (emptied->relid == RelationGetRelid(table) && is_in_force(emptied))
			return emptied;
	}
	return NULL;
}

bool
weir_follow_is_emptied(const Mapping *mapping, Relation table)
{
	return find_emptied(mapping->log, table) != NULL;
}

void
weir_follow_hold_rows(int64 log, Relation table, int weight)
{
	Emptied *emptied = find_emptied(log, table);

	Assert(emptied == NULL || weight < 0);
	if (emptied != NULL)
		emptied->left_by = GetCurrentTransactionId();
	else
		hold_table(weir_mapping_of(log, table), table, weight > 0 ? ROW_ADDED : ROW_WITHDRAWN);
}

void
weir_follow_hold_truncation(const Mapping *mapping, Relation table)
{
	HeldChanges *held = held_for(mapping->log);
	MemoryContext outer;
	Emptied *emptied;

	hold_table(mapping, table, ROW_WITHDRAWN);
	outer = MemoryContextSwitchTo(TopTransactionContext);
	emptied = palloc(sizeof(Emptied));
	*emptied = (Emptied){RelationGetRelid(table), GetCurrentTransactionId(), InvalidTransactionId};
	held->emptied = lappend(held->emptied, emptied);
	MemoryContextSwitchTo(outer);
}

static void
hold_refilled_rows(const HeldChanges *held)
{
	ListCell *cell;

	foreach(cell, held->emptied)
	{
		const Emptied *emptied = lfirst(cell);
		Relation table = is_in_force(emptied) ? try_table_open(emptied->relid, NoLock) : NULL;

		if (table == NULL)
			continue;
		hold_table(weir_mapping_of(held->log, table), table, ROW_ADDED);
		table_close(table, NoLock);
	}
}
