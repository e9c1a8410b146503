/*
 * follow_rows.c
 *		The trigger on followed tables, and the changes that it holds until commit.
 *
 * AFTER triggers do not fire in the order of the changes: those of a statement
 * that another trigger runs come before the rest of the outer statement's.  A
 * retraction must follow the row that it cancels, so a transaction's changes are
 * held in a tuplestore with the command that made them, and written in command
 * order just before it commits or prepares.  Each also carries its
 * subtransaction's xid, which tells then whether it was rolled back.
 *
 * Between transactions the order is right because whoever changes a row next
 * has waited for this transaction to end.
 *
 * TRUNCATE fires its triggers by name, and one that comes after ours may still
 * delete or insert rows, which no row trigger can tell from changes made after
 * the truncation.  So ours retracts all rows and notes the table as emptied.
 * Its changes are passed over from then on, and what it holds when the
 * transaction ends is added in their place.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"

#include "catalog/table.h"
#include "compat.h"
#include "source/follow_rows.h"

#define CACHE_LINE_BYTES 64

/* The columns of a held row that come before the feed's. */
enum
{
	HELD_COMMAND,
	HELD_SEQUENCE,
	HELD_XID,
	HELD_WEIGHT,
	HELD_PREFIX
};

/* Where one table keeps a feed's columns. */
typedef struct Mapping
{
	int64 feed; /* 0 if the table's rows are to go nowhere */
	TupleDesc desc;
	AttrNumber *columns; /* 0 for one that has been dropped */
	AttrNumber last_column;

	/* Room for a held row. */
	Datum *values;
	bool *isnull;
} Mapping;

/* A truncated table.  Either xid is a subtransaction's, and counts unless that is rolled back. */
typedef struct Emptied
{
	Oid relid;
	TransactionId truncated_by;
	TransactionId left_by; /* it has left the feed since; or InvalidTransactionId */
} Emptied;

/* This transaction's changes for one feed. */
typedef struct Held
{
	int64 feed;
	TupleDesc feed_desc;
	TupleDesc desc;
	Tuplestorestate *rows;
	int64 count;
	CommandId last_command;
	bool disordered;
	bool broken; /* an error interrupted a write to rows */
	List *emptied;
} Held;

static List *held_feeds = NIL; /* in TopTransactionContext */

PG_FUNCTION_INFO_V1(weir_follow);

static void hold_refilled_rows(const Held *held, const LogInfo *feed);

static Mapping *
map_columns(const LogInfo *feed, Relation table)
{
	Mapping *mapping = palloc(sizeof(Mapping));

	mapping->feed = feed->id;
	mapping->last_column = 0;
	mapping->desc = CreateTemplateTupleDesc(feed->ncolumns);
	mapping->columns = palloc0(feed->ncolumns * sizeof(AttrNumber));
	mapping->values = palloc((HELD_PREFIX + feed->ncolumns) * sizeof(Datum));
	mapping->isnull = palloc0((HELD_PREFIX + feed->ncolumns) * sizeof(bool));
	for (int i = 0; i < feed->ncolumns; i++)
	{
		if (feed->columns[i] != NULL)
			mapping->columns[i] = get_attnum(RelationGetRelid(table), feed->columns[i]);
		if (mapping->columns[i] > 0)
			TupleDescCopyEntry(mapping->desc, i + 1, RelationGetDescr(table), mapping->columns[i]);
		else
		{
			mapping->columns[i] = 0;
			TupleDescInitEntry(mapping->desc, i + 1, "", BOOLOID, -1, 0);
		}
		mapping->last_column = Max(mapping->last_column, mapping->columns[i]);
	}
	return mapping;
}

/* Fills the feed's part of the mapping's row.  Nothing in it points to a TOAST table. */
static void
read_row(Mapping *mapping, TupleTableSlot *slot)
{
	Datum *values = mapping->values + HELD_PREFIX;
	bool *isnull = mapping->isnull + HELD_PREFIX;

	slot_getsomeattrs(slot, mapping->last_column);
	for (int i = 0; i < mapping->desc->natts; i++)
	{
		values[i] = (Datum) 0;
		isnull[i] = true;
		if (mapping->columns[i] != 0)
			values[i] = slot_getattr(slot, mapping->columns[i], &isnull[i]);
		if (!isnull[i] && TupleDescAttr(mapping->desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(
				detoast_external_attr((struct varlena *) DatumGetPointer(values[i])));
	}
}

static void
write_batch(int64 feed, BatchBuilder *builder)
{
	MemoryContext context;
	MemoryContext outer;

	if (weir_builder_rows(builder) == 0)
		return;
	context = AllocSetContextCreate(CurrentMemoryContext, "weir feed", ALLOCSET_DEFAULT_SIZES);
	outer = MemoryContextSwitchTo(context);
	weir_feed_write(feed, weir_builder_batch(builder));
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	weir_builder_reset(builder);
}

static Tuplesortstate *
sort_by_command(Held *held, TupleTableSlot *slot)
{
	AttrNumber keys[] = {HELD_COMMAND + 1, HELD_SEQUENCE + 1};
	Oid operators[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};
	Tuplesortstate *sort =
		tuplesort_begin_heap(held->desc, lengthof(keys), keys, operators, collations, nulls_first,
							 work_mem, NULL, TUPLESORT_NONE);

	while (tuplestore_gettupleslot(held->rows, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		tuplesort_puttupleslot(sort, slot);
	}
	tuplesort_performsort(sort);
	return sort;
}

static void
write_held(Held *held)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(held->desc, &TTSOpsMinimalTuple);
	Tuplesortstate *sort = held->disordered ? sort_by_command(held, slot) : NULL;
	BatchBuilder *builder = weir_builder_create(held->feed_desc);

	while (sort ? tuplesort_gettupleslot(sort, true, false, slot, NULL)
				: tuplestore_gettupleslot(held->rows, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (TransactionIdIsCurrentTransactionId(DatumGetInt64(slot->tts_values[HELD_XID])) &&
			weir_builder_add(builder, slot->tts_values + HELD_PREFIX,
							 slot->tts_isnull + HELD_PREFIX,
							 DatumGetInt64(slot->tts_values[HELD_WEIGHT])))
			write_batch(held->feed, builder);
	}
	write_batch(held->feed, builder);
	weir_builder_free(builder);
	ExecDropSingleTupleTableSlot(slot);
	if (sort != NULL)
		tuplesort_end(sort);
}

void
weir_follow_write_held(void)
{
	bool installed = weir_is_installed();
	ListCell *cell;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, held_feeds)
	{
		Held *held = lfirst(cell);
		LogInfo *feed = installed ? weir_log_read(held->feed) : NULL;

		if (held->broken)
			ereport(ERROR, errcode(ERRCODE_TRANSACTION_ROLLBACK),
					errmsg("an earlier error lost changes to a followed table"));

		/* This transaction may have dropped the view since. */
		if (feed != NULL)
		{
			hold_refilled_rows(held, feed);
			write_held(held);
		}
		tuplestore_end(held->rows);
	}
	PopActiveSnapshot();
	held_feeds = NIL;
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (held_feeds != NIL && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		weir_follow_write_held();
	held_feeds = NIL;
}

static Held *
begin_holding(const Mapping *mapping)
{
	static bool registered = false;
	MemoryContext outer = MemoryContextSwitchTo(TopTransactionContext);
	ResourceOwner owner = CurrentResourceOwner;
	Held *held = palloc0(sizeof(Held));

	if (!registered)
		RegisterXactCallback(on_transaction_event, NULL);
	registered = true;

	held->feed = mapping->feed;
	held->feed_desc = CreateTupleDescCopy(mapping->desc);
	held->desc = CreateTemplateTupleDesc(HELD_PREFIX + mapping->desc->natts);
	for (int i = 1; i <= HELD_PREFIX; i++)
		TupleDescInitEntry(held->desc, i, NULL, INT8OID, -1, 0);
	for (int i = 1; i <= mapping->desc->natts; i++)
		TupleDescCopyEntry(held->desc, HELD_PREFIX + i, mapping->desc, i);

	/* Its file must outlive the current subtransaction. */
	CurrentResourceOwner = TopTransactionResourceOwner;
	held->rows = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = owner;

	held_feeds = lappend(held_feeds, held);
	MemoryContextSwitchTo(outer);
	return held;
}

static Held *
find_held(int64 feed)
{
	ListCell *cell;

	foreach(cell, held_feeds)
		if (((Held *) lfirst(cell))->feed == feed)
			return lfirst(cell);
	return NULL;
}

static Held *
held_for(const Mapping *mapping)
{
	Held *held = find_held(mapping->feed);

	return held != NULL ? held : begin_holding(mapping);
}

static bool
is_in_force(const Emptied *emptied)
{
	return TransactionIdIsCurrentTransactionId(emptied->truncated_by) &&
		   !TransactionIdIsCurrentTransactionId(emptied->left_by);
}

/* The note that the feed has none of the table's rows and awaits them at the end; or NULL. */
static Emptied *
find_emptied(int64 feed, Relation table)
{
	Held *held = find_held(feed);
	ListCell *cell;

	foreach(cell, held != NULL ? held->emptied : NIL)
	{
		Emptied *emptied = lfirst(cell);

		if (emptied->relid == RelationGetRelid(table) && is_in_force(emptied))
			return emptied;
	}
	return NULL;
}

/* Holds the row that read_row() left in the mapping. */
static void
hold_row(Mapping *mapping, CommandId command, int weight)
{
	Held *held = held_for(mapping);
	bool was_broken = held->broken;

	/* A column that the query names cannot change its type, but one of a whole row can. */
	for (int i = 0; i < mapping->desc->natts; i++)
		if (TupleDescAttr(mapping->desc, i)->atttypid !=
			TupleDescAttr(held->feed_desc, i)->atttypid)
			mapping->isnull[HELD_PREFIX + i] = true;

	mapping->values[HELD_COMMAND] = Int64GetDatum(command);
	mapping->values[HELD_SEQUENCE] = Int64GetDatum(held->count++);
	mapping->values[HELD_XID] = Int64GetDatum(GetCurrentTransactionId());
	mapping->values[HELD_WEIGHT] = Int64GetDatum(weight);
	held->disordered |= command < held->last_command;
	held->last_command = command;

	held->broken = true;
	tuplestore_putvalues(held->rows, held->desc, mapping->values, mapping->isnull);
	held->broken = was_broken;
}

/* A scan has not looked at the rows of a page that is all visible, so each would be a wait. */
static void
prefetch_page(const TupleTableSlot *slot)
{
	const char *page = BufferGetPage(((const BufferHeapTupleTableSlot *) slot)->buffer);

	for (int offset = BLCKSZ - CACHE_LINE_BYTES; offset > 0; offset -= CACHE_LINE_BYTES)
		__builtin_prefetch(page + offset);
}

/* Gives every row of the table to the builder, or without one holds it. */
static void
scan_table(Mapping *mapping, Relation table, int weight, BatchBuilder *builder)
{
	MemoryContext context;
	TupleTableSlot *slot;
	TableScanDesc scan;
	BlockNumber block = InvalidBlockNumber;

	if (table->rd_rel->relkind != RELKIND_RELATION)
		return;
	context = AllocSetContextCreate(CurrentMemoryContext, "weir feed row", ALLOCSET_DEFAULT_SIZES);
	slot = table_slot_create(table, NULL);
	PushActiveSnapshot(GetLatestSnapshot());
	scan = table_beginscan_strat(table, GetActiveSnapshot(), 0, NULL, true, false);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext outer = MemoryContextSwitchTo(context);

		CHECK_FOR_INTERRUPTS();
		if (ItemPointerGetBlockNumber(&slot->tts_tid) != block)
			prefetch_page(slot);
		block = ItemPointerGetBlockNumber(&slot->tts_tid);
		read_row(mapping, slot);
		if (builder == NULL)
			hold_row(mapping, GetCurrentCommandId(false), weight);
		else if (weir_builder_add(builder, mapping->values + HELD_PREFIX,
								  mapping->isnull + HELD_PREFIX, weight))
			write_batch(mapping->feed, builder);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(context);
	}
	if (builder != NULL)
		write_batch(mapping->feed, builder);
	table_endscan(scan);
	PopActiveSnapshot();
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(context);
}

void
weir_follow_write_rows(const LogInfo *feed, Relation table)
{
	Mapping *mapping = map_columns(feed, table);
	BatchBuilder *builder = weir_builder_create(mapping->desc);

	scan_table(mapping, table, +1, builder);
	weir_builder_free(builder);
}

void
weir_follow_hold_rows(const LogInfo *feed, Relation table, int weight)
{
	Emptied *emptied = find_emptied(feed->id, table);

	Assert(emptied == NULL || weight < 0);
	if (emptied != NULL)
		emptied->left_by = GetCurrentTransactionId();
	else
		scan_table(map_columns(feed, table), table, weight, NULL);
}

static void
hold_truncation(Mapping *mapping, Relation table)
{
	Held *held = held_for(mapping);
	MemoryContext outer;
	Emptied *emptied;

	scan_table(mapping, table, -1, NULL);
	outer = MemoryContextSwitchTo(TopTransactionContext);
	emptied = palloc(sizeof(Emptied));
	*emptied = (Emptied){RelationGetRelid(table), GetCurrentTransactionId(), InvalidTransactionId};
	held->emptied = lappend(held->emptied, emptied);
	MemoryContextSwitchTo(outer);
}

static void
hold_refilled_rows(const Held *held, const LogInfo *feed)
{
	ListCell *cell;

	foreach(cell, held->emptied)
	{
		const Emptied *emptied = lfirst(cell);
		Relation table = is_in_force(emptied) ? try_table_open(emptied->relid, NoLock) : NULL;

		if (table == NULL)
			continue;
		scan_table(map_columns(feed, table), table, +1, NULL);
		table_close(table, NoLock);
	}
}

/* The command of this transaction that wrote a row version, or for -1 that deleted it. */
static CommandId
command_of(HeapTuple tuple, int weight)
{
	HeapTupleHeader header = tuple->t_data;

	if (weight > 0 && TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header)))
		return HeapTupleHeaderGetCmin(header);
	if (weight < 0 && TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(header)))
		return HeapTupleHeaderGetCmax(header);

	/* COPY FREEZE leaves no trace of the transaction. */
	return GetCurrentCommandId(false);
}

static bool
is_same_row(const Mapping *mapping, TupleTableSlot *old, TupleTableSlot *new)
{
	for (int i = 0; i < mapping->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(mapping->desc, i);
		bool isnull[2];
		Datum values[2];

		if (mapping->columns[i] == 0)
			continue;
		values[0] = slot_getattr(old, mapping->columns[i], &isnull[0]);
		values[1] = slot_getattr(new, mapping->columns[i], &isnull[1]);
		if (isnull[0] != isnull[1] ||
			(!isnull[0] && !datum_image_eq(values[0], values[1], column->attbyval, column->attlen)))
			return false;
	}
	return true;
}

static void
hold_change(Mapping *mapping, TupleTableSlot *slot, CommandId command, int weight)
{
	read_row(mapping, slot);
	hold_row(mapping, command, weight);
}

/* The trigger's mapping, made once a statement.  No table is truncated while one writes to it. */
static Mapping *
mapping_of(FmgrInfo *function, const TriggerData *data)
{
	if (function->fn_extra == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(function->fn_mcxt);
		const Trigger *trigger = data->tg_trigger;
		LogInfo *feed =
			trigger->tgnargs > 0 ? weir_log_read(strtoi64(trigger->tgargs[0], NULL, 10)) : NULL;

		/* A dump can bring the trigger without its feed, or onto a copy of the table. */
		if (feed != NULL && feed->reader != 0 &&
			(feed->relid == RelationGetRelid(data->tg_relation) ||
			 has_superclass(RelationGetRelid(data->tg_relation))) &&
			find_emptied(feed->id, data->tg_relation) == NULL)
			function->fn_extra = map_columns(feed, data->tg_relation);
		else
			function->fn_extra = palloc0(sizeof(Mapping));
		MemoryContextSwitchTo(outer);
	}
	return function->fn_extra;
}

Datum
weir_follow(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	Mapping *mapping;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"follow\" was not called as a trigger"));
	mapping = mapping_of(fcinfo->flinfo, data);
	if (mapping->feed == 0)
		return PointerGetDatum(NULL);

	if (TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
		hold_truncation(mapping, data->tg_relation);
	else if (!TRIGGER_FIRED_FOR_ROW(data->tg_event) || !TRIGGER_FIRED_AFTER(data->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"follow\" must be fired after each row"));
	else if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		hold_change(mapping, data->tg_trigslot, command_of(data->tg_trigtuple, +1), +1);
	else if (TRIGGER_FIRED_BY_DELETE(data->tg_event))
		hold_change(mapping, data->tg_trigslot, command_of(data->tg_trigtuple, -1), -1);
	else if (!is_same_row(mapping, data->tg_trigslot, data->tg_newslot))
	{
		CommandId command = command_of(data->tg_newtuple, +1);

		hold_change(mapping, data->tg_trigslot, command, -1);
		hold_change(mapping, data->tg_newslot, command, +1);
	}
	return PointerGetDatum(NULL);
}
