/*
 * dedup.c
 *		The first event of each key, where keys are forgotten as time goes on.
 *
 * Two events of a key are duplicates if their times are at most node.memory
 * apart.  That goes by the events alone, so it does not matter where steps end,
 * nor when the state is freed.  With a memory of 24, events of one key at times
 * 0, 20, 30 and 50 give the rows at 0 and 30.  If one at 26 then comes late, it
 * takes the place of 30.  The one at 20 was never stored, and cannot come back.
 *
 * A key has a list of its rows that are shown, by time, and one timer, which is
 * set for the first of them.  Forgetting a row emits nothing.  While memory is
 * endless there are no timers, and should it end, every key is given one.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "batch/select.h"
#include "operator/timers.h"

typedef struct DedupOp
{
	WeirOp op;
	const DedupNode *node;
	RowFormat *key_format;
	RowFormat *row_format;
	SortedLists *shown; /* a row's time as an int64 and then, if it can be displaced, the row */
	Timers *timers;
	Space *untimed; /* has an entry if some key has no timer */
	MemoryContext key_context;
} DedupOp;

/* What has become of a batch. */
typedef struct Verdicts
{
	MemoryContext context;
	bool *is_first;	 /* by row */
	List *displaced; /* items, as Slices */
} Verdicts;

static const Slice no_key = {"", 0};

static int
compare_times(const void *arg, Slice a, Slice b)
{
	return (weir_item_time(a) > weir_item_time(b)) - (weir_item_time(a) < weir_item_time(b));
}

static void
dedup_init(WeirOp *op)
{
	DedupOp *dedup = (DedupOp *) op;
	const DedupNode *node = (const DedupNode *) op->node;
	TupleDesc desc = op->node->desc;

	Assert(!op->node->inputs[0]->updating && op->node->updating == (node->nsort > 0));
	dedup->node = node;
	dedup->key_format = weir_row_format(desc, node->nkeys, node->keys);
	if (node->nsort > 0)
		dedup->row_format = weir_row_format_sorted(desc, node->nsort, node->sort);
	dedup->shown =
		weir_lists_create(op->store, op->node->id, "shown", dedup->key_format, compare_times, NULL);
	dedup->timers = weir_timers_create(op, "timers", desc, &node->deadline, NULL, NULL);
	weir_timers_name_keys(dedup->timers, NULL, dedup->shown);
	dedup->untimed = weir_store_space(op->store, op->node->id, "untimed", NULL);
	dedup->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir dedup key", ALLOCSET_DEFAULT_SIZES);
}

static inline bool
forgets(const DedupNode *node)
{
	return node->memory < WEIR_AGES;
}

/* A timer cannot be given its timeline afterwards. */
static inline bool
needs_timers(const DedupOp *dedup)
{
	return weir_timers_active(dedup->timers) &&
		   (forgets(dedup->node) || dedup->node->deadline.timeline >= 0);
}

static void
note_untimed(DedupOp *dedup)
{
	if (weir_store_get(dedup->untimed, no_key).data == NULL)
		weir_store_put(dedup->untimed, no_key, WEIR_SLICE("", 1));
}

static Slice
make_item(const DedupOp *dedup, const Batch *batch, int row)
{
	int64 time = weir_timers_value(dedup->timers, batch, row);
	StringInfoData item;

	initStringInfo(&item);
	appendBinaryStringInfo(&item, (const char *) &time, sizeof(time));
	if (dedup->row_format != NULL)
		weir_row_encode_at(dedup->row_format, batch, row, &item);
	return WEIR_SLICE_OF(&item);
}

/* Whether the item comes before all the key's rows that it duplicates.  If so, those go. */
static bool
displace(DedupOp *dedup, Slice key, Slice item, Verdicts *verdicts)
{
	const DedupNode *node = dedup->node;
	int64 from = forgets(node) ? weir_time_add(weir_item_time(item), -node->memory) : WEIR_TIME_MIN;
	int64 upto = forgets(node) ? weir_time_add(weir_item_time(item), node->memory) : WEIR_TIME_MAX;
	ListCursor *cursor = weir_list_open(dedup->shown, key, false, weir_item_is_before, &from);
	bool is_first = true;
	ListItem rival;

	/* The rivals are in their sort order too, so only the first can put an end to this. */
	while (is_first && weir_list_next(cursor, &rival) && weir_item_time(rival.bytes) <= upto)
	{
		is_first = node->nsort > 0 &&
				   weir_row_compare(dedup->row_format, node->nsort, weir_item_rest(item),
									weir_item_rest(rival.bytes)) < 0;
		if (is_first)
		{
			MemoryContext outer = MemoryContextSwitchTo(verdicts->context);
			Slice *copy = palloc(sizeof(Slice));

			*copy = weir_slice_copy(rival.bytes);
			verdicts->displaced = lappend(verdicts->displaced, copy);
			MemoryContextSwitchTo(outer);
			weir_list_add(dedup->shown, key, *copy, -1, 0);
		}
	}
	weir_list_close(cursor);
	return is_first;
}

static void
judge_row(DedupOp *dedup, Slice key, const Batch *batch, int row, Verdicts *verdicts)
{
	Slice item = make_item(dedup, batch, row);

	if (weir_list_total(dedup->shown, key) > 0)
	{
		if (!displace(dedup, key, item, verdicts))
			return;
	}
	else if (needs_timers(dedup))
		weir_timers_add(dedup->timers, weir_timers_timeline(dedup->timers, batch, row),
						weir_time_add(weir_item_time(item), dedup->node->memory), key, 1);
	weir_list_add(dedup->shown, key, item, 1, 0);
	verdicts->is_first[row] = true;
}

/* A displaced row may be of this very batch, so the withdrawals come last. */
static void
emit_verdicts(DedupOp *dedup, const Batch *batch, const Verdicts *verdicts)
{
	int32 *rows = palloc(batch->nrows * sizeof(int32));
	Datum *values = palloc(batch->desc->natts * sizeof(Datum));
	bool *isnull = palloc(batch->desc->natts * sizeof(bool));
	int count = 0;
	ListCell *cell;

	for (int row = 0; row < batch->nrows; row++)
		if (verdicts->is_first[row])
			rows[count++] = row;
	weir_emit_batch(&dedup->op,
					count == batch->nrows ? batch : weir_batch_gather(batch, rows, count));
	foreach(cell, verdicts->displaced)
	{
		weir_row_decode(dedup->row_format, weir_item_rest(*(Slice *) lfirst(cell)), values, isnull);
		weir_emit_row(&dedup->op, values, isnull, -1);
	}
}

static void
dedup_push(WeirOp *op, int input, const Batch *batch)
{
	DedupOp *dedup = (DedupOp *) op;
	Verdicts verdicts = {.context = CurrentMemoryContext};
	RowGroups groups;
	GroupedRows grouped;

	batch = weir_timers_admit(dedup->timers, batch);
	if (batch->nrows == 0)
		return;
	if (!needs_timers(dedup))
		note_untimed(dedup);
	weir_row_group(dedup->key_format, batch, op->vectorize, &groups);
	grouped = weir_rows_by_group(&groups, batch->nrows);
	verdicts.is_first = palloc0(batch->nrows * sizeof(bool));

	MemoryContextSwitchTo(dedup->key_context);
	for (int group = 0; group < groups.ngroups; group++)
	{
		weir_lists_warm(dedup->shown, groups.keys + group,
						weir_keys_to_warm(group, groups.ngroups));
		for (int i = grouped.starts[group]; i < grouped.starts[group + 1]; i++)
		{
			judge_row(dedup, groups.keys[group], batch, grouped.rows[i], &verdicts);
			MemoryContextReset(dedup->key_context);
		}
	}
	MemoryContextSwitchTo(verdicts.context);
	emit_verdicts(dedup, batch, &verdicts);
}

/* Sets a key's timer for its oldest row, if it has one, and for no less than that. */
static void
set_timer(DedupOp *dedup, Slice timeline, Slice key, int64 least)
{
	ListCursor *cursor = weir_list_open(dedup->shown, key, false, NULL, NULL);
	ListItem oldest;

	if (weir_list_next(cursor, &oldest))
	{
		int64 due = weir_time_add(weir_item_time(oldest.bytes), dedup->node->memory);

		weir_timers_add(dedup->timers, timeline, Max(due, least), key, 1);
	}
	weir_list_close(cursor);
}

/* Lets go of the rows that no event that is still taken can duplicate. */
static void
forget(WeirOp *op, const Timer *timer)
{
	DedupOp *dedup = (DedupOp *) op;
	int64 below = weir_time_add(timer->limit, -dedup->node->memory);

	if (forgets(dedup->node))
		weir_list_remove(dedup->shown, timer->payload, weir_item_is_before, &below);
	if (needs_timers(dedup))
		set_timer(dedup, timer->timeline, timer->payload, timer->limit);
	else
		note_untimed(dedup);
}

static void
time_key(void *dedup, Slice key)
{
	set_timer(dedup, WEIR_NO_TIMELINE, key, WEIR_TIME_MIN);
}

/* A key that has a timer already gets a second, which ends with the key like the first. */
static void
time_old_keys(WeirOp *op)
{
	DedupOp *dedup = (DedupOp *) op;

	if (!needs_timers(dedup) || weir_store_get(dedup->untimed, no_key).data == NULL)
		return;
	weir_lists_each(dedup->shown, time_key, dedup);
	weir_store_delete(dedup->untimed, no_key);
}

static void
dedup_drain(WeirOp *op)
{
	time_old_keys(op);
	weir_timers_fire(((DedupOp *) op)->timers, forget);
}

static void
dedup_explain(const WeirOp *op, OperatorInfo *info)
{
	info->label = "de-duplicate";
	info->bound =
		forgets(((const DedupOp *) op)->node) ? "the keys that are not yet forgotten" : "each key";
}

const OperatorMethods weir_dedup_methods = {
	.name = "dedup",
	.layout = 1,
	.size = sizeof(DedupOp),
	.init = dedup_init,
	.push = dedup_push,
	.drain = dedup_drain,
	.explain = dedup_explain,
	.revise = time_old_keys,
};
