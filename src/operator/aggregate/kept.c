/*
 * kept.c
 *		Aggregates that keep their inputs, in a sorted list for each group.
 *
 * An extreme reads the head of its list.  A count or sum with DISTINCT is told
 * when a value enters or leaves the list.  Any other aggregate is run over the
 * whole list when its result is needed.
 *
 * A state names its list by an id.  Combining states only gathers their ids,
 * and reading merges those lists on the fly.  When rows are next added, the
 * others are poured into the longest.
 *
 * Where nothing reads the lists until the operator flushes, changes are summed in memory
 * until then.  A value that comes and goes in a sliding window then costs its list nothing.
 *
 * Distinct values that are never read back or dropped together need no order.
 * Each is then an entry of its own, which is cheaper, above all on disk.  Without
 * withdrawals they go into the operator's shared set instead; see shared_set.c.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "operator/aggregate/kept.h"

typedef struct PutOff
{
	Slice key; /* the list's id and the item */
	int64 change;
} PutOff;

/* Reads several lists as one. */
typedef struct ListMerge
{
	const Kept *kept;
	ListCursor **cursors;
	ListItem *heads;
	binaryheap *heap; /* of the lists that have a head */
	bool started;
} ListMerge;

#define LIST_KEY(id) WEIR_SLICE(&(id), sizeof(int64))

static int
list_ids(const Aggregator *call, char *cell, int64 **ids)
{
	const Slice *stored = weir_cell_varying(call, cell);

	*ids = (int64 *) stored->data;
	return stored->len / sizeof(int64);
}

/* Makes one item of values that are equal, whatever their bytes. */
static int
compare_values(const void *format, Slice a, Slice b)
{
	return weir_row_compare(format, 1, a, b);
}

static void
decode_item(const Kept *kept, Slice item)
{
	int skip = kept->numbered ? sizeof(uint64) : 0;

	weir_aggregate_check_state(item.len >= skip);
	weir_row_decode(kept->format, weir_slice_after(item, skip), kept->values, kept->isnull);
}

/* Does for the set what weir_list_add() does.  The key is the id and the item. */
static int64
add_to_set(Kept *kept, Slice key, int64 change)
{
	Slice stored = weir_store_get(kept->set, key);
	int64 before = stored.data == NULL ? 0 : stored.len == 0 ? 1 : weir_slice_int64(stored, 0);
	int64 after = before + change;

	/* Without withdrawals only presence matters, and a repeat writes nothing. */
	if (after <= 0)
		weir_store_delete(kept->set, key);
	else if (kept->distinct->site->updating)
		weir_store_put(kept->set, key, WEIR_SLICE(&after, sizeof(after)));
	else if (before == 0)
		weir_store_put(kept->set, key, WEIR_SLICE("", 0));
	return before;
}

/* Tells the count or sum of distinct values, if an item has come or gone. */
static void
count_distinct(const Kept *kept, char *cell, Slice item, int64 before, int64 change)
{
	if (kept->distinct == NULL || (before > 0) == (before + change > 0))
		return;
	decode_item(kept, item);
	kept->distinct->strategy->add_value(kept->distinct, cell, kept->values[0], before > 0 ? -1 : 1);
}

static void
change_item(Aggregator *call, char *cell, int64 id, Slice item, int64 change)
{
	Kept *kept = call->detail;
	ListItem found;

	CHECK_FOR_INTERRUPTS();

	/* What leaves the sum must be what entered it: 1.0 and 1.00 differ in scale. */
	if (kept->distinct && !kept->exact && change < 0 &&
		weir_list_find(kept->lists, LIST_KEY(id), item, &found))
		item = found.bytes;
	count_distinct(kept, cell, item, weir_list_add(kept->lists, LIST_KEY(id), item, change, 0),
				   change);
}

/* Pours a cell's other lists into its first. */
static void
consolidate(Aggregator *call, char *cell)
{
	Kept *kept = call->detail;
	int64 *ids;
	int nids = list_ids(call, cell, &ids);

	for (int i = 1; i < nids; i++)
	{
		ListCursor *cursor = weir_list_open(kept->lists, LIST_KEY(ids[i]), false, NULL, NULL);
		ListItem item;

		while (weir_list_next(cursor, &item))
			change_item(call, cell, ids[0], item.bytes, item.count);
		weir_list_close(cursor);
		weir_list_remove(kept->lists, LIST_KEY(ids[i]), NULL, NULL);
		weir_cell_varying(call, cell)->len = sizeof(int64);
	}
}

int64
weir_kept_list_id(const Aggregator *call, char *cell)
{
	const Aggregator *first = ((const Kept *) call->detail)->first_sharer;
	int64 *ids;

	if (list_ids(call, cell, &ids) > 0)
		return ids[0];
	ids = palloc(sizeof(int64));
	ids[0] = first != NULL && first != call ? weir_kept_list_id(first, cell)
											: weir_store_next_id(call->site->op->store);
	*weir_cell_varying(call, cell) = LIST_KEY(ids[0]);
	return ids[0];
}

Slice *
weir_kept_encode_rows(Aggregator *call, const CallInput *input, const int32 *rows, int count)
{
	Kept *kept = call->detail;
	Store *store = call->site->op->store;
	Batch args = {.desc = call->args, .columns = (Column *) input->args};
	Slice *keys = weir_rows_encode(kept->format, &args, rows, count,
								   (kept->numbered ? 2 : 1) * sizeof(int64), 0);

	for (int i = 0; i < count; i++)
	{
		char *cell = weir_input_cell(input, input->group_of[rows ? rows[i] : i]);
		char *key = unconstify(char *, keys[i].data);

		memcpy(key, &(int64){weir_kept_list_id(call, cell)}, sizeof(int64));
		if (kept->numbered)
			memcpy(key + sizeof(int64), &(uint64){pg_hton64(weir_store_next_id(store))},
				   sizeof(uint64));
	}
	return keys;
}

/* An item's note holds the id of its list meanwhile. */
#define ST_SORT sort_by_list
#define ST_ELEMENT_TYPE ListItem
#define ST_COMPARE(a, b) (((a)->note > (b)->note) - ((a)->note < (b)->note))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void
flush_changes(Aggregator *call)
{
	Kept *kept = call->detail;
	ListItem *changes;
	ListCell *lc;
	int count = 0;

	if (kept->put_off == NULL || kept->put_off->entries == NIL)
		return;
	changes = MemoryContextAlloc(kept->put_off->context,
								 list_length(kept->put_off->entries) * sizeof(ListItem));
	foreach(lc, kept->put_off->entries)
	{
		const PutOff *entry = lfirst(lc);

		if (entry->change != 0)
			changes[count++] = (ListItem){weir_slice_after(entry->key, sizeof(int64)),
										  entry->change, weir_slice_int64(entry->key, 0)};
	}
	sort_by_list(changes, count);
	for (int first = 0, end = 0; first < count; first = end)
	{
		int64 id = changes[first].note;

		/* A list's items lie far apart, and the sort would wait for one after the other. */
		for (; end < count && changes[end].note == id; end++)
		{
			__builtin_prefetch(changes[end].bytes.data);
			changes[end].note = 0;
		}
		weir_list_add_all(kept->lists, LIST_KEY(id), changes + first,
						  weir_lists_sort(kept->lists, changes + first, end - first));
	}
	weir_held_reset(kept->put_off);
}

static void
put_off_rows(Aggregator *call, const CallInput *input)
{
	Kept *kept = call->detail;
	PutOff **entries = (PutOff **) weir_held_enter(
		kept->put_off, weir_kept_encode_rows(call, input, input->rows, input->nrows), input->nrows);

	for (int i = 0; i < input->nrows; i++)
		entries[i]->change += input->weights ? input->weights[weir_input_row(input, i)] : 1;
	if (weir_held_is_full(kept->put_off))
		flush_changes(call);
}

RowGroups
weir_kept_find_repeats(const Aggregator *call, const CallInput *input)
{
	const Kept *kept = call->detail;
	int nargs = call->args->natts;
	RowGroups repeats = {0};

	if (kept->repeat_format != NULL && input->nrows > 1)
	{
		int nrows = weir_input_row(input, input->nrows - 1) + 1;
		Batch *batch = weir_batch_create(kept->repeat_desc, nrows);
		Datum *groups = palloc(nrows * sizeof(Datum));

		for (int row = 0; row < nrows; row++)
			groups[row] = Int32GetDatum(input->group_of[row]);
		memcpy(batch->columns, input->args, nargs * sizeof(Column));
		batch->columns[nargs] = (Column){.values = groups};
		if (input->rows)
			batch = weir_batch_gather(batch, input->rows, input->nrows);
		weir_row_classify(kept->repeat_format, batch, call->site->op->vectorize, &repeats);
	}
	return repeats;
}

/* By input row, the change to its item.  Repeats count towards the first, and are 0 themselves. */
static int32 *
net_changes(const Aggregator *call, const CallInput *input)
{
	int32 *changes = palloc0(input->nrows * sizeof(int32));
	RowGroups repeats = weir_kept_find_repeats(call, input);

	for (int i = 0; i < input->nrows; i++)
		changes[repeats.ngroups > 0 ? repeats.first_row[repeats.group_of[i]] : i] +=
			input->weights ? input->weights[weir_input_row(input, i)] : 1;
	return changes;
}

static void
keep_rows(Aggregator *call, const CallInput *input)
{
	Kept *kept = call->detail;
	int32 *changes;
	int32 *rows;
	Slice *keys;
	int count = 0;

	if (kept->team != NULL)
	{
		weir_shared_set_offer(call, input);
		return;
	}
	if (kept->put_off != NULL)
	{
		put_off_rows(call, input);
		return;
	}
	for (int group = 0; group < input->ncells && call->site->mergeable; group++)
		consolidate(call, weir_input_cell(input, group));

	changes = net_changes(call, input);
	rows = palloc(input->nrows * sizeof(int32));
	for (int i = 0; i < input->nrows; i++)
	{
		rows[count] = weir_input_row(input, i);
		changes[count] = changes[i];
		count += changes[i] != 0;
	}
	keys = weir_kept_encode_rows(call, input, rows, count);
	for (int i = 0; i < count; i++)
	{
		char *cell = weir_input_cell(input, input->group_of[rows[i]]);
		Slice item = weir_slice_after(keys[i], sizeof(int64));

		if (kept->set == NULL)
		{
			change_item(call, cell, weir_slice_int64(keys[i], 0), item, changes[i]);
			continue;
		}
		weir_store_warm(kept->set, keys + i, weir_keys_to_warm(i, count));
		count_distinct(kept, cell, item, add_to_set(kept, keys[i], changes[i]), changes[i]);
	}
}

static void
drop_lists(Aggregator *call, char *cell)
{
	Kept *kept = call->detail;
	int64 *ids;
	int nids = list_ids(call, cell, &ids);

	flush_changes(call);
	for (int i = 0; i < nids; i++)
		weir_list_remove(kept->lists, LIST_KEY(ids[i]), NULL, NULL);
}

/* Gives the cell the first list of later, and so its count or sum of distinct values. */
static void
take_distinct(const Aggregator *inner, char *cell, char *later)
{
	memcpy(weir_cell_fixed(inner, cell), weir_cell_fixed(inner, later),
		   inner->strategy->fixed_size);
	memcpy(weir_cell_varying(inner, cell), weir_cell_varying(inner, later),
		   inner->strategy->nvarying * sizeof(Slice));
}

static void
combine_lists(Aggregator *call, char *cell, char *later)
{
	Kept *kept = call->detail;
	int64 *ids;
	int64 *more;
	int nids = list_ids(call, cell, &ids);
	int nmore = list_ids(call, later, &more);
	Size size = (nids + nmore) * sizeof(int64);

	if (nmore == 0)
		return;
	ids = ids ? repalloc(ids, size) : palloc(size);
	memcpy(ids + nids, more, nmore * sizeof(int64));
	*weir_cell_varying(call, cell) = WEIR_SLICE(ids, size);

	if (nids == 0 || weir_list_total(kept->lists, LIST_KEY(more[0])) >
						 weir_list_total(kept->lists, LIST_KEY(ids[0])))
	{
		ids[nids] = ids[0];
		ids[0] = more[0];
		if (kept->distinct)
			take_distinct(kept->distinct, cell, later);
	}
}

/* binaryheap puts the greatest on top. */
static int
compare_heads(Datum a, Datum b, void *arg)
{
	const ListMerge *merge = arg;
	const Kept *kept = merge->kept;
	Slice x = merge->heads[DatumGetInt32(b)].bytes;
	Slice y = merge->heads[DatumGetInt32(a)].bytes;

	return kept->compare ? kept->compare(kept->format, x, y) : weir_slice_compare(x, y);
}

/* The cursors go with the current context. */
static ListMerge *
open_merge(const Aggregator *call, char *cell)
{
	ListMerge *merge = palloc0(sizeof(ListMerge));
	int64 *ids;
	int nids = list_ids(call, cell, &ids);

	merge->kept = call->detail;
	merge->cursors = palloc(nids * sizeof(ListCursor *));
	merge->heads = palloc(nids * sizeof(ListItem));
	merge->heap = binaryheap_allocate(nids, compare_heads, merge);
	for (int i = 0; i < nids; i++)
	{
		CHECK_FOR_INTERRUPTS();
		merge->cursors[i] = weir_list_open(merge->kept->lists, LIST_KEY(ids[i]), false, NULL, NULL);
		if (weir_list_next(merge->cursors[i], &merge->heads[i]))
			binaryheap_add(merge->heap, Int32GetDatum(i));
	}
	return merge;
}

/* Equal items of different lists come one after the other.  Returns NULL at the end. */
static const ListItem *
next_item(ListMerge *merge)
{
	if (merge->started)
	{
		int top = DatumGetInt32(binaryheap_first(merge->heap));

		if (weir_list_next(merge->cursors[top], &merge->heads[top]))
			binaryheap_replace_first(merge->heap, Int32GetDatum(top));
		else
			binaryheap_remove_first(merge->heap);
	}
	merge->started = true;
	if (binaryheap_empty(merge->heap))
		return NULL;
	return &merge->heads[DatumGetInt32(binaryheap_first(merge->heap))];
}

static Datum
final_head(Aggregator *call, char *cell, bool *isnull)
{
	const Kept *kept = call->detail;
	const ListItem *head = next_item(open_merge(call, cell));

	if (head == NULL)
		return weir_null_result(isnull);
	decode_item(kept, head->bytes);
	*isnull = kept->isnull[0];
	return kept->values[0];
}

/* Whether the item equals the one before it, which previous holds. */
static bool
is_repeat(const Kept *kept, Slice item, StringInfo previous)
{
	if (previous->len > 0 && (kept->exact ? weir_slice_compare(item, WEIR_SLICE_OF(previous))
										  : weir_row_compare(kept->format, kept->nsort, item,
															 WEIR_SLICE_OF(previous))) == 0)
		return true;
	resetStringInfo(previous);
	appendBinaryStringInfo(previous, item.data, item.len);
	return false;
}

static Datum
final_replay(Aggregator *call, char *cell, bool *isnull)
{
	const Kept *kept = call->detail;
	bool distinct = call->aggref->aggdistinct != NIL;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir kept input", ALLOCSET_DEFAULT_SIZES);
	ListMerge *merge = open_merge(call, cell);
	const ListItem *item;
	StringInfoData previous;

	initStringInfo(&previous);
	weir_transition_begin(kept->transition, WEIR_SLICE(NULL, 0));
	while ((item = next_item(merge)) != NULL)
	{
		MemoryContext caller;

		CHECK_FOR_INTERRUPTS();
		if (distinct && is_repeat(kept, item->bytes, &previous))
			continue;
		caller = MemoryContextSwitchTo(scratch);
		decode_item(kept, item->bytes);
		MemoryContextSwitchTo(caller);
		for (int64 n = distinct ? 1 : item->count; n > 0; n--)
			weir_transition_add(kept->transition, kept->values, kept->isnull);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return weir_transition_final(kept->transition, isnull);
}

static Datum
final_all(Aggregator *call, char *cell, bool *isnull)
{
	const Kept *kept = call->detail;
	int64 *ids;

	if (kept->distinct && list_ids(call, cell, &ids) <= 1)
		return kept->distinct->strategy->final(kept->distinct, cell, isnull);
	return final_replay(call, cell, isnull);
}

static Kept *
create_kept(Aggregator *call, int nsort, const SortColumn *sort)
{
	Kept *kept = palloc0(sizeof(Kept));
	int nargs = call->args->natts;

	kept->nsort = nsort;
	kept->format = weir_row_format_sorted(call->args, nsort, sort);
	kept->exact = weir_row_format_is_exact(kept->format);
	kept->numbered = nsort == 0 && !call->site->updating;
	kept->compare = nsort > 0 ? weir_row_order : NULL;
	kept->values = palloc(nargs * sizeof(Datum));
	kept->isnull = palloc(nargs * sizeof(bool));
	if (kept->exact && !kept->numbered)
	{
		kept->repeat_desc = CreateTemplateTupleDesc(nargs + 1);
		for (int arg = 1; arg <= nargs; arg++)
			TupleDescCopyEntry(kept->repeat_desc, arg, call->args, arg);
		TupleDescInitEntry(kept->repeat_desc, nargs + 1, "group", INT4OID, -1, 0);
		kept->repeat_format = weir_row_format(kept->repeat_desc, nargs + 1, NULL);
	}
	call->detail = kept;
	call->traits.keeps_inputs = true;
	return kept;
}

static void
create_lists(const Aggregator *call, Kept *kept)
{
	const WeirOp *op = call->site->op;

	kept->lists =
		weir_lists_create(op->store, op->node->id, psprintf("inputs of call %d", call->stored->id),
						  NULL, kept->compare, kept->format);
	if (op->node->kind == NODE_AGGREGATE && kept->distinct == NULL)
		kept->put_off = weir_held_create(NULL, sizeof(PutOff));
}

static Space *
create_set(Aggregator *call)
{
	const WeirOp *op = call->site->op;
	const char *name = psprintf("set of call %d", call->stored->id);
	Kept *kept = call->detail;

	kept->shares_set = weir_shared_set_enrol(call, name);
	return kept->shares_set ? call->site->shared_set
							: weir_store_space(op->store, op->node->id, name, NULL);
}

#define KEPT_STRATEGY(final_function, revise_function)                                             \
	{                                                                                              \
		.nvarying = 1, .keep = keep_rows, .drop = drop_lists,                                      \
		.finish_keeping = weir_shared_set_add, .flush = flush_changes, .combine = combine_lists,   \
		.revise = revise_function, .final = final_function                                         \
	}

void
weir_call_keep_extreme(Aggregator *call, const SortColumn *order)
{
	static const Strategy strategy = KEPT_STRATEGY(final_head, NULL);

	call->strategy = &strategy;
	create_lists(call, create_kept(call, 1, order));
}

static bool
groups_only_end_empty(const PlanNode *node)
{
	const Deadline *deadline;

	if (node->kind != NODE_AGGREGATE)
		return false;
	deadline = &((const AggregateNode *) node)->deadline;
	return deadline->floor == NULL || deadline->grace == WEIR_FOREVER;
}

static void
move_to_list(void *arg, Slice key)
{
	const Kept *kept = arg;
	Slice stored = weir_store_get(kept->former_set, key);

	weir_list_add(kept->lists, WEIR_SLICE(key.data, sizeof(int64)),
				  weir_slice_after(key, sizeof(int64)),
				  stored.len == 0 ? 1 : weir_slice_int64(stored, 0), 0);
	weir_store_delete(kept->former_set, key);
}

/* Groups are to end while they have rows, and only a list can be dropped whole. */
static void
leave_set(Aggregator *call)
{
	Kept *kept = call->detail;

	if (kept->former_set == NULL)
		return;
	if (kept->shares_set)
		weir_shared_set_leave(call);
	else
		weir_store_each(kept->former_set, move_to_list, kept);
}

/* distinct, if not NULL, is the same call with a strategy that can withdraw. */
void
weir_call_keep_all(Aggregator *call, Form_pg_aggregate form, Aggregator *distinct)
{
	static const Strategy strategy = KEPT_STRATEGY(final_all, leave_set);
	Aggref *aggref = call->aggref;
	List *clauses = aggref->aggdistinct ? aggref->aggdistinct : aggref->aggorder;
	SortColumn *sort = palloc(list_length(clauses) * sizeof(SortColumn));
	Kept *kept;
	ListCell *lc;

	foreach(lc, clauses)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, lc);
		int column = get_sortgroupclause_tle(clause, aggref->args)->resno - 1;

		sort[foreach_current_index(lc)] =
			(SortColumn){column, clause->sortop, TupleDescAttr(call->args, column)->attcollation,
						 clause->nulls_first};
	}
	kept = create_kept(call, list_length(clauses), sort);
	kept->transition = weir_transition_create(call, form);
	call->strategy = &strategy;
	call->traits.final_can_fail = true;
	if (distinct != NULL)
	{
		kept->distinct = distinct;
		kept->compare = kept->exact ? NULL : compare_values;
		call->needs = distinct->needs;
		call->traits.final_can_fail = distinct->traits.final_can_fail;
	}
	create_lists(call, kept);
	if (distinct == NULL || !kept->exact)
		return;
	if (groups_only_end_empty(call->site->op->node))
		kept->set = create_set(call);
	else if (call->site->op->entry->chores & CHORE_TIMERS)
		kept->former_set = create_set(call);
	if (kept->set != NULL && kept->shares_set)
		weir_shared_set_join_team(call);
}
