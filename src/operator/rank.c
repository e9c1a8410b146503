/*
 * rank.c
 *		The first rows of each partition: top-N, LIMIT and de-duplication.
 *
 * A partition's rows are in a sorted list, and each item's note says how the
 * output shows it: how many copies, from which rank.  Pushing only changes the
 * list.  Reviewing walks its head, and emits where notes and ranks disagree; it
 * is done once a step, so a row that comes and goes within one is never seen.
 *
 * Append-only rows cannot come back once past the limit, so a review drops
 * them, and leaves the last row that counts as a cutoff for new ones.  Those
 * that are past it among their own batch are not even encoded.
 *
 * For OFFSET all rows are passed on, and the first ones are taken back.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/select.h"
#include "operator/stored_rows.h"
#include "operator/timers.h"

/* The value under a partition's key.  The cutoff, if there is one, follows it. */
typedef struct PartitionHeader
{
	int64 shown;	 /* rows in the output */
	int64 review_at; /* rows in the list at which to drop the surplus */
	int64 changed;	 /* it is listed for review in this step */
} PartitionHeader;

/* How an item appears in the output. */
typedef struct Showing
{
	int64 rank; /* of the first copy; 0 if ranks are not shown */
	int64 copies;
} Showing;

typedef struct RankOp
{
	WeirOp op;
	const RankNode *node;
	bool append_only;
	RowFormat *key_format;
	StoredRows *rows;
	SortedLists *lists;
	SortedLists *former_lists; /* for CHORE_REFILL */
	Space *headers;
	Timers *timers;
	List *changed; /* keys, as Slices */
	MemoryContext partition_context;
	MemoryContext row_context;
	Datum *values;
	bool *isnull;
} RankOp;

/* Where a walk through a partition has got to. */
typedef struct Walk
{
	int64 rows;
	int64 rank; /* of the current item's first copy */
	StringInfoData last;
} Walk;

static inline int64
pack_showing(Showing showing)
{
	return (showing.rank << 32) + showing.copies;
}

static inline Showing
unpack_showing(int64 note)
{
	return (Showing){note >> 32, note & PG_UINT32_MAX};
}

static void
rank_init(WeirOp *op)
{
	RankOp *rank = (RankOp *) op;
	const RankNode *node = (const RankNode *) op->node;
	const PlanNode *input = op->node->inputs[0];

	rank->node = node;
	rank->append_only = !input->changing;
	rank->key_format = weir_row_format(input->desc, node->npartition, node->partition);
	rank->rows = weir_stored_rows_create(op, 0, node->nsort, node->sort);
	rank->lists = weir_lists_create(op->store, op->node->id, "rows", rank->key_format,
									weir_stored_rows_order, rank->rows);
	rank->headers = weir_store_space(op->store, op->node->id, "headers", rank->key_format);
	rank->timers = weir_timers_create(op, "timers", input->desc, &node->deadline, NULL, NULL);
	if (op->entry->chores & CHORE_REFILL)
	{
		StoredRows *former = weir_stored_rows_create(op, 0, node->nsort, node->sort);

		former->numbered = !weir_refill_source(op, 0)->changing;
		rank->former_lists = weir_lists_create(op->store, op->node->id, WEIR_FORMER_SPACE "rows",
											   rank->key_format, weir_stored_rows_order, former);
	}
	rank->partition_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir rank partition", ALLOCSET_DEFAULT_SIZES);
	rank->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir rank row", ALLOCSET_SMALL_SIZES);
	rank->values = palloc(op->node->desc->natts * sizeof(Datum));
	rank->isnull = palloc(op->node->desc->natts * sizeof(bool));
}

/* Emits the copies of the row in values from the first'th on. */
static void
emit_showing(RankOp *rank, Showing showing, int64 first, int weight)
{
	int column = rank->op.node->desc->natts - 1;
	int step = rank->node->rank == RANK_ROW_NUMBER ? 1 : 0;

	rank->isnull[column] = !rank->node->numbered;
	for (int64 i = first; i < showing.copies; i++)
	{
		rank->values[column] = Int64GetDatum(rank->node->numbered ? showing.rank + i * step : 0);
		weir_emit_row(&rank->op, rank->values, rank->isnull,
					  rank->node->complement ? -weight : weight);
	}
}

static void
emit_difference(RankOp *rank, Slice item, Showing before, Showing after)
{
	MemoryContext outer = MemoryContextSwitchTo(rank->row_context);
	int64 kept = before.rank == after.rank ? Min(before.copies, after.copies) : 0;

	weir_stored_rows_decode(rank->rows, item, rank->values, rank->isnull);
	emit_showing(rank, before, kept, -1);
	emit_showing(rank, after, kept, 1);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(rank->row_context);
}

/* Takes the walk to the next item.  Returns whether that is within the limit. */
static bool
walk_to(const RankOp *rank, Walk *walk, const ListItem *item)
{
	RankKind kind = rank->node->rank;

	if (kind == RANK_ROW_NUMBER || walk->rows == 0 ||
		weir_stored_rows_compare(rank->rows, WEIR_SLICE_OF(&walk->last), item->bytes) != 0)
		walk->rank = (kind == RANK_DENSE_RANK ? walk->rank : walk->rows) + 1;
	if (walk->rank > rank->node->limit)
		return false;
	walk->rows += item->count;
	resetStringInfo(&walk->last);
	appendBinaryStringInfo(&walk->last, item->bytes.data, item->bytes.len);
	return true;
}

static Showing
showing_at(const RankNode *node, int64 first, int64 count)
{
	Showing showing = {first, first > node->skip ? count : 0};

	if (node->rank == RANK_ROW_NUMBER)
	{
		showing.rank = Max(first, node->skip + 1);
		showing.copies = Min(first + count - 1, node->limit) - showing.rank + 1;
	}
	if (showing.copies <= 0)
		return (Showing){0, 0};
	if (!node->numbered)
		showing.rank = 0;
	return showing;
}

/* Whether any row that sorts after the walk's last would be past the limit. */
static bool
is_full(const RankNode *node, const Walk *walk, int64 last_rank)
{
	return walk->rows > 0 &&
		   (node->rank == RANK_DENSE_RANK ? last_rank : walk->rows) >= node->limit;
}

/*
 * Withdraws and, if append-only, drops the rows past the limit.  With publish,
 * also brings the output in line with the rows within it.
 */
static void
review(RankOp *rank, Slice key, PartitionHeader *header, bool publish)
{
	ListCursor *cursor = weir_list_open(rank->lists, key, false, NULL, NULL);
	int64 unseen = header->shown;
	int64 last_rank = 0;
	bool within = true;
	Walk walk = {0};
	ListItem item;
	int cutoff_len;
	char *stored;

	initStringInfo(&walk.last);
	while ((within || unseen > 0 || rank->append_only) && weir_list_next(cursor, &item))
	{
		Showing before = unpack_showing(item.note);
		Showing after = {0, 0};

		CHECK_FOR_INTERRUPTS();
		within = within && walk_to(rank, &walk, &item);
		if (within)
		{
			after = publish ? showing_at(rank->node, walk.rank, item.count) : before;
			last_rank = walk.rank;
		}
		unseen -= before.copies;
		header->shown += after.copies - before.copies;
		if (pack_showing(after) != item.note)
			emit_difference(rank, item.bytes, before, after);

		if (!within && rank->append_only)
			weir_list_add(rank->lists, key, item.bytes, -item.count, 0);
		else if (pack_showing(after) != item.note && !rank->node->final)
			weir_list_add(rank->lists, key, item.bytes, 0, pack_showing(after) - item.note);
	}
	weir_list_close(cursor);

	header->review_at = 2 * walk.rows + 4;
	cutoff_len = rank->append_only && is_full(rank->node, &walk, last_rank) ? walk.last.len : 0;
	stored = weir_store_modify(rank->headers, key, (int) sizeof(*header) + cutoff_len);
	memcpy(stored, header, sizeof(*header));
	memcpy(stored + sizeof(*header), walk.last.data, cutoff_len);
	pfree(walk.last.data);
}

static bool
misses_cutoff(const RankOp *rank, Slice item, Slice cutoff)
{
	int order = weir_stored_rows_compare(rank->rows, item, cutoff);

	return order > 0 || (order == 0 && rank->node->rank == RANK_ROW_NUMBER);
}

static void
retract(RankOp *rank, Slice key, Slice bytes, PartitionHeader *header)
{
	ListItem item;
	Showing before;
	Showing after;

	if (!weir_list_find(rank->lists, key, bytes, &item))
		return;
	before = after = unpack_showing(item.note);
	if (before.copies == item.count)
	{
		after.copies--;
		header->shown--;
		emit_difference(rank, bytes, before, after);
	}
	weir_list_add(rank->lists, key, bytes, -1, after.copies - before.copies);
}

static void
list_for_review(RankOp *rank, Slice key)
{
	MemoryContext outer = MemoryContextSwitchTo(rank->op.step_context);
	Slice *copy = palloc(sizeof(Slice));

	*copy = weir_slice_copy(key);
	rank->changed = lappend(rank->changed, copy);
	MemoryContextSwitchTo(outer);
}

/* Adds those of a partition's append-only rows that may count.  Returns whether there were any. */
static bool
add_best(RankOp *rank, Slice key, Slice cutoff, const Batch *batch, int32 *rows, int count)
{
	RankKind kind = rank->node->rank;
	TopRule rule = {rank->node->limit, kind != RANK_ROW_NUMBER, kind == RANK_DENSE_RANK};
	Slice *items;
	int nitems;

	count = weir_rows_select_top(rank->rows->format, batch, rule, rows, count);
	items = palloc(count * sizeof(Slice));
	for (nitems = 0; nitems < count; nitems++)
	{
		Slice item = weir_stored_rows_encode(rank->rows, batch, rows[nitems]);

		if (cutoff.len > 0 && misses_cutoff(rank, item, cutoff))
			break;
		items[nitems] = weir_slice_copy(item);
	}
	weir_list_add_each(rank->lists, key, items, nitems);
	return nitems > 0;
}

static void
apply_changes(RankOp *rank, Slice key, PartitionHeader *header, const Batch *batch,
			  const int32 *rows, int count)
{
	for (int i = 0; i < count; i++)
	{
		Slice item = weir_stored_rows_encode(rank->rows, batch, rows[i]);

		if (weir_batch_weight(batch, rows[i]) < 0)
			retract(rank, key, item, header);
		else
			weir_list_add(rank->lists, key, item, 1, 0);
	}
}

static void
push_partition(RankOp *rank, Slice key, const Batch *batch, int32 *rows, int count)
{
	Slice stored = weir_store_copy(rank->headers, key);
	PartitionHeader header = {.review_at = 2 * Min(rank->node->limit, PG_INT32_MAX) + 4};
	Slice cutoff = {0};

	if (stored.data)
	{
		memcpy(&header, stored.data, sizeof(header));
		cutoff = weir_slice_after(stored, sizeof(header));
	}
	else
		weir_timers_add(rank->timers, weir_timers_timeline(rank->timers, batch, rows[0]),
						weir_timers_value(rank->timers, batch, rows[0]), key, 1);

	if (!rank->append_only)
		apply_changes(rank, key, &header, batch, rows, count);
	else if (!add_best(rank, key, cutoff, batch, rows, count) && stored.data)
		return;

	if (!header.changed && !rank->node->final)
	{
		header.changed = true;
		list_for_review(rank, key);
	}
	memcpy(weir_store_modify(rank->headers, key, Max(stored.len, (int) sizeof(header))), &header,
		   sizeof(header));
	if (rank->append_only && weir_list_total(rank->lists, key) >= header.review_at)
		review(rank, key, &header, false);
}

static void
warm_partitions(const RankOp *rank, const Slice *keys, int count)
{
	weir_store_warm(rank->headers, keys, count);
	weir_lists_warm(rank->lists, keys, count);
}

/* Passes on a batch's rows, without a rank. */
static void
pass_on(RankOp *rank, const Batch *batch)
{
	rank->isnull[batch->desc->natts] = true;
	rank->values[batch->desc->natts] = 0;
	for (int row = 0; row < batch->nrows; row++)
	{
		weir_batch_get_row(batch, row, rank->values, rank->isnull);
		weir_emit_row(&rank->op, rank->values, rank->isnull, weir_batch_weight(batch, row));
	}
}

static void
rank_push(WeirOp *op, int input, const Batch *batch)
{
	RankOp *rank = (RankOp *) op;
	RowGroups groups;
	GroupedRows grouped;
	MemoryContext outer;

	batch = weir_timers_admit(rank->timers, batch);
	if (batch->nrows == 0)
		return;
	weir_row_group(rank->key_format, batch, op->vectorize, &groups);
	grouped = weir_rows_by_group(&groups, batch->nrows);

	outer = MemoryContextSwitchTo(rank->partition_context);
	for (int group = 0; group < groups.ngroups; group++)
	{
		warm_partitions(rank, groups.keys + group, weir_keys_to_warm(group, groups.ngroups));
		push_partition(rank, groups.keys[group], batch, grouped.rows + grouped.starts[group],
					   grouped.starts[group + 1] - grouped.starts[group]);
		MemoryContextReset(rank->partition_context);
	}
	MemoryContextSwitchTo(outer);

	/* Only now, as a row that was among the first has just been given back. */
	if (rank->node->complement)
		pass_on(rank, batch);
}

static void
publish(RankOp *rank, Slice key)
{
	Slice stored = weir_store_get(rank->headers, key);
	PartitionHeader header;

	memcpy(&header, stored.data, sizeof(header));
	header.changed = false;
	review(rank, key, &header, true);
}

static void
close_partition(WeirOp *op, const Timer *timer)
{
	RankOp *rank = (RankOp *) op;

	if (rank->node->final)
		publish(rank, timer->payload);
	weir_list_remove(rank->lists, timer->payload, NULL, NULL);
	weir_store_delete(rank->headers, timer->payload);
}

static void
rank_settle(WeirOp *op)
{
	RankOp *rank = (RankOp *) op;
	MemoryContext outer = MemoryContextSwitchTo(rank->partition_context);
	ListCell *cell;

	foreach(cell, rank->changed)
	{
		int done = foreach_current_index(cell);
		int nwarm = weir_keys_to_warm(done, list_length(rank->changed));
		Slice key = *(Slice *) lfirst(cell);
		Slice next[WEIR_WARM_KEYS];

		for (int i = 0; i < nwarm; i++)
			next[i] = *(Slice *) list_nth(rank->changed, done + i);
		warm_partitions(rank, next, nwarm);
		publish(rank, key);

		/* With timers the header stays, as the sign that the key has one. */
		if (!rank->append_only && !weir_timers_active(rank->timers) &&
			weir_list_total(rank->lists, key) == 0)
			weir_store_delete(rank->headers, key);
		MemoryContextReset(rank->partition_context);
	}
	rank->changed = NIL;
	MemoryContextSwitchTo(outer);
	weir_timers_fire(rank->timers, close_partition);
}

static void
add_timer(void *arg, Slice key)
{
	RankOp *rank = arg;

	weir_timers_add(rank->timers, WEIR_NO_TIMELINE,
					weir_timers_value_in(rank->timers, rank->key_format, key), key, 1);
}

static void
rank_revise(WeirOp *op)
{
	weir_store_each(((RankOp *) op)->headers, add_timer, op);
}

static void
rank_recall(WeirOp *op, int input, Refill *refill)
{
	RankOp *rank = (RankOp *) op;

	weir_stored_rows_recall(op, input, rank->former_lists, rank->rows->format, 0, refill);
}

static void
rank_explain(const WeirOp *op, OperatorInfo *info)
{
	const RankOp *rank = (const RankOp *) op;
	const char *partitions = "each partition";

	if (weir_timers_active(rank->timers))
		partitions = "each window that can still change";
	else if (rank->node->npartition == 0)
		partitions = "the input";
	info->label =
		psprintf("%s " INT64_FORMAT, rank->node->complement ? "offset" : "top", rank->node->limit);
	info->bound =
		psprintf("%s of %s", rank->append_only ? "the first rows" : "all rows", partitions);
	info->unbounded =
		!rank->append_only && op->node->inputs[0]->grows && !weir_timers_active(rank->timers);
}

const OperatorMethods weir_rank_methods = {
	.name = "rank",
	.layout = 1,
	.size = sizeof(RankOp),
	.init = rank_init,
	.push = rank_push,
	.settle = rank_settle,
	.explain = rank_explain,
	.revise = rank_revise,
	.recall = rank_recall,
};
