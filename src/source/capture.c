/*
 * capture.c
 *		The trigger on followed tables, and a shorter way to the same end.
 *
 * For an AFTER trigger PostgreSQL queues an event for each row, in memory that
 * nothing bounds, and fetches the rows again when the statement ends.  But first
 * it asks the trigger's WHEN condition, and shows that the rows as they were
 * stored, after all BEFORE triggers and with their generated columns.
 *
 * So as a statement starts, its own copy of the trigger gets a condition that takes
 * the change then and there, and says no.  A condition in the catalog could not do
 * that: it sees whole rows only with all their long values fetched.
 *
 * Where a write does not start that way, the trigger fires as usual, to the same
 * effect.  That is so for COPY, for logical replication, and for rows that are
 * routed to a partition.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "catalog/trigger.h"
#include "source/capture.h"
#include "source/follow_rows.h"

/* What a statement knows of one trigger.  No table is truncated while a statement writes to it. */
typedef struct Capture
{
	bool known;
	const Mapping *mapping; /* NULL if the table's changes are to go nowhere */
} Capture;

typedef struct Condition
{
	ExprState state;
	EState *estate;
	ResultRelInfo *target;
	Trigger *trigger;
	Capture capture;
	bool has_seen_update;
} Condition;

static ExecutorStart_hook_type next_start_hook;
static Oid known_function = InvalidOid; /* weir_follow(), once it has been looked up */

PG_FUNCTION_INFO_V1(weir_follow);

static const Mapping *
mapping_of(Capture *capture, const Trigger *trigger, Relation table)
{
	if (!capture->known && trigger->tgnargs > 0)
	{
		const Mapping *mapping = weir_mapping_of(strtoi64(trigger->tgargs[0], NULL, 10), table);

		/* A dump can bring the trigger without its log, or onto a copy of the table. */
		if (mapping != NULL && mapping->is_member && !weir_follow_is_emptied(mapping, table))
			capture->mapping = mapping;
	}
	capture->known = true;
	return capture->mapping;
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

Datum
weir_follow(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	FmgrInfo *function = fcinfo->flinfo;
	const Mapping *mapping;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"follow\" was not called as a trigger"));
	if (function->fn_extra == NULL)
		function->fn_extra = MemoryContextAllocZero(function->fn_mcxt, sizeof(Capture));
	mapping = mapping_of(function->fn_extra, data->tg_trigger, data->tg_relation);
	if (mapping == NULL)
		return PointerGetDatum(NULL);

	if (TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
		weir_follow_hold_truncation(mapping, data->tg_relation);
	else if (!TRIGGER_FIRED_FOR_ROW(data->tg_event) || !TRIGGER_FIRED_AFTER(data->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"follow\" must be fired after each row"));
	else if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		weir_follow_hold_change(mapping, NULL, data->tg_trigslot,
								command_of(data->tg_trigtuple, +1));
	else if (TRIGGER_FIRED_BY_DELETE(data->tg_event))
		weir_follow_hold_change(mapping, data->tg_trigslot, NULL,
								command_of(data->tg_trigtuple, -1));
	else
		weir_follow_hold_change(mapping, data->tg_trigslot, data->tg_newslot,
								command_of(data->tg_newtuple, +1));
	return PointerGetDatum(NULL);
}

/* Whether the statement's updates can change any of the log's columns. */
static bool
may_update(const Condition *condition, const Mapping *mapping)
{
	Bitmapset *assigned = ExecGetUpdatedCols(condition->target, condition->estate);
	TupleDesc desc = RelationGetDescr(condition->target->ri_RelationDesc);

	if (condition->target->ri_TrigDesc->trig_update_before_row)
		return true;
	for (int i = 0; i < mapping->desc->natts; i++)
	{
		AttrNumber column = mapping->columns[i];

		if (column != 0 && (TupleDescAttr(desc, column - 1)->attgenerated ||
							bms_is_member(column - FirstLowInvalidHeapAttributeNumber, assigned)))
			return true;
	}
	return false;
}

/* If no other trigger wants them, PostgreSQL then does not even fetch the old rows. */
static void
ignore_updates(const Condition *condition)
{
	TriggerDesc *all = condition->target->ri_TrigDesc;

	condition->trigger->tgtype &= ~TRIGGER_TYPE_UPDATE;
	all->trig_update_after_row = false;
	for (int i = 0; i < all->numtriggers; i++)
		all->trig_update_after_row |= TRIGGER_TYPE_MATCHES(
			all->triggers[i].tgtype, TRIGGER_TYPE_ROW, TRIGGER_TYPE_AFTER, TRIGGER_TYPE_UPDATE);
}

/* Runs in the memory of one row.  OLD is the inner tuple and NEW the outer; either may be NULL. */
static Datum
evaluate_condition(ExprState *state, ExprContext *context, bool *isnull)
{
	Condition *condition = (Condition *) state;
	const Mapping *mapping =
		mapping_of(&condition->capture, condition->trigger, condition->target->ri_RelationDesc);
	TupleTableSlot *old = context->ecxt_innertuple;
	TupleTableSlot *new = context->ecxt_outertuple;

	*isnull = false;
	if (mapping == NULL)
		return BoolGetDatum(false);
	weir_follow_hold_change(mapping, old, new, condition->estate->es_output_cid);
	if (old != NULL && new != NULL && !condition->has_seen_update)
	{
		condition->has_seen_update = true;
		if (!may_update(condition, mapping))
			ignore_updates(condition);
	}
	return BoolGetDatum(false);
}

static void
forget_function(Datum arg, int cache, uint32 hash)
{
	known_function = InvalidOid;
}

static bool
is_row_trigger(const Trigger *trigger)
{
	if (strncmp(trigger->tgname, WEIR_ROW_TRIGGER_PREFIX, strlen(WEIR_ROW_TRIGGER_PREFIX)) != 0)
		return false;
	if (!OidIsValid(known_function))
		known_function = weir_trigger_function(TRIGGER_FOLLOWS);
	return trigger->tgfoid == known_function && trigger->tgqual == NULL &&
		   TRIGGER_FOR_ROW(trigger->tgtype) && TRIGGER_FOR_AFTER(trigger->tgtype);
}

static void
add_conditions(EState *estate, ResultRelInfo *target)
{
	for (int i = 0; target->ri_TrigDesc != NULL && i < target->ri_TrigDesc->numtriggers; i++)
	{
		Trigger *trigger = &target->ri_TrigDesc->triggers[i];
		Condition *condition;

		if (!is_row_trigger(trigger))
			continue;
		condition = MemoryContextAllocZero(estate->es_query_cxt, sizeof(Condition));
		NodeSetTag(condition, T_ExprState);
		condition->state.flags = EEO_FLAG_IS_QUAL;
		condition->state.evalfunc = evaluate_condition;
		condition->estate = estate;
		condition->trigger = trigger;
		condition->target = target;

		/* The text is read only to make the expression that is given here. */
		trigger->tgqual = MemoryContextStrdup(estate->es_query_cxt, "<>");
		target->ri_TrigWhenExprs[i] = &condition->state;
	}
}

static void
start_executor(QueryDesc *query, int flags)
{
	ListCell *cell;

	(next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
	foreach(cell, query->estate->es_opened_result_relations)
		add_conditions(query->estate, lfirst(cell));
}

void
weir_capture_install_hook(void)
{
	next_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
	CacheRegisterSyscacheCallback(PROCOID, forget_function, (Datum) 0);
}
