/*
 * rank.c
 *		The first rows of each partition: top-N, LIMIT and de-duplication.
 *
 * A partition's rows are in a sorted list, and each item's note says how the
 * output shows it: how many copies, from which rank.  Pushing only changes the
 * list.  Reviewing walks its head, and emits where notes and ranks disagree; it
 * is done once a step, so a row that comes and goes within one is never seen.
 *
 * Append-only rows cannot come back once past the limit, so a review drops them.
 * They are held in memory until then, and only the best of each partition stay even
 * there: the latest row of a key costs the store one change a step.  Rows that are past
 * the limit among their own batch are not even encoded.
 *
 * For OFFSET all rows are passed on, and the first ones are taken back.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/select.h"
#include "operator/held.h"
#include "operator/stored_rows.h"
#include "operator/timers.h"

/* A list of no more rows is walked about as quickly as a cutoff is read. */
#define SHORT_LIST_ROWS 16

#define CHANGES_AT_ONCE 64
#define PREFETCH_PARTITIONS 6

/*
 * The value under a partition's key.  One of append-only rows needs it only for what
 * follows it, the cutoff: the last row that counts, or one that did earlier.
 */
typedef struct RankHeader
{
	int64 shown; /* rows in the output */
	int64 unused;
	int64 changed; /* it is listed for review in this step */
} RankHeader;

/* An item that is not in the list yet. */
typedef struct Arrival
{
	char *data;
	int32 len;
	int32 room;
} Arrival;

/* What is held for a partition of append-only rows. */
typedef struct Arrivals
{
	Slice key;
	Slice timeline;
	int64 deadline;
	Arrival *items; /* the rooms of those past count are free */
	int count;
	int capacity;
	int cutoff;	   /* the number of the first items that fill the limit, or 0 */
	Arrival first; /* the array while its capacity is 1, which saves a wait for main memory */
} Arrivals;

/* Reads a list and its arrivals as one, and gathers the changes to it. */
typedef struct ArrivalMerge
{
	Slice key;
	ListCursor *cursor;
	ListItem stored; /* with a count of 0 at the end */
	bool stored_is_next;
	const Arrival *arrival;
	int narrivals;
	ListItem changes[CHANGES_AT_ONCE];
	int nchanges;
} ArrivalMerge;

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
	bool holds_in_order; /* the limit is a few rows, so each arrival is put in its place at once */
	RowFormat *key_format;
	StoredRows *rows;
	SortedLists *lists;
	SortedLists *former_lists; /* for CHORE_REFILL */
	Space *headers;
	Timers *timers;
	HeldTable *arrivals; /* if append_only */
	List *changed;		 /* if not: keys, as Slices */
	MemoryContext partition_context;
	MemoryContext change_context;
	MemoryContext row_context;
	StringInfoData last; /* the last item that a walk has taken */
	Datum *values;
	bool *isnull;
} RankOp;

/* Where a walk through a partition has got to. */
typedef struct RankWalk
{
	int64 rows;
	int64 rank;		 /* of the current item's first copy */
	int64 last_rank; /* the same of the last within the limit */
} RankWalk;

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
	rank->append_only = !input->updating;
	rank->holds_in_order = node->rank == RANK_ROW_NUMBER && node->limit <= SHORT_LIST_ROWS;
	rank->key_format = weir_row_format(input->desc, node->npartition, node->partition);
	rank->rows = weir_stored_rows_create(op, 0, node->nsort, node->sort);
	rank->lists = weir_lists_create(op->store, op->node->id, "rows", rank->key_format,
									weir_stored_rows_order, rank->rows);
	rank->headers = weir_store_space(op->store, op->node->id, "headers", rank->key_format);
	rank->timers = weir_timers_create(op, "timers", input->desc, &node->deadline, NULL, NULL);
	weir_timers_name_keys(rank->timers, NULL, rank->lists);
	if (op->entry->chores & CHORE_REFILL)
	{
		StoredRows *former = weir_stored_rows_create(op, 0, node->nsort, node->sort);

		former->numbered = !weir_refill_source(op, 0)->updating;
		rank->former_lists = weir_lists_create(op->store, op->node->id, WEIR_FORMER_SPACE "rows",
											   rank->key_format, weir_stored_rows_order, former);
	}
	rank->partition_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir rank partition", ALLOCSET_DEFAULT_SIZES);
	rank->change_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir rank changes", ALLOCSET_DEFAULT_SIZES);
	if (rank->append_only)
		rank->arrivals = weir_held_create(rank->key_format, sizeof(Arrivals));
	initStringInfo(&rank->last);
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
walk_to(RankOp *rank, RankWalk *walk, const ListItem *item)
{
	RankKind kind = rank->node->rank;

	if (kind == RANK_ROW_NUMBER || walk->rows == 0 ||
		weir_stored_rows_compare(rank->rows, WEIR_SLICE_OF(&rank->last), item->bytes) != 0)
		walk->rank = (kind == RANK_DENSE_RANK ? walk->rank : walk->rows) + 1;
	if (walk->rank > rank->node->limit)
		return false;
	walk->rows += item->count;
	walk->last_rank = walk->rank;

	/* Ties need it, and so does a cutoff. */
	if (kind != RANK_ROW_NUMBER || walk->rows > SHORT_LIST_ROWS)
	{
		resetStringInfo(&rank->last);
		appendBinaryStringInfo(&rank->last, item->bytes.data, item->bytes.len);
	}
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
is_full(const RankNode *node, const RankWalk *walk)
{
	return walk->rows > 0 &&
		   (node->rank == RANK_DENSE_RANK ? walk->last_rank : walk->rows) >= node->limit;
}

static inline Slice
bytes_of(const Arrival *arrival)
{
	return WEIR_SLICE(arrival->data, arrival->len);
}

/* Returns false at the end.  *is_stored is whether the list has the item. */
static bool
merge_next(const RankOp *rank, ArrivalMerge *merge, ListItem *item, bool *is_stored)
{
	if (!merge->stored_is_next && !weir_list_next(merge->cursor, &merge->stored))
		merge->stored.count = 0;
	*is_stored = merge->stored.count > 0 &&
				 (merge->narrivals == 0 || weir_stored_rows_order(rank->rows, merge->stored.bytes,
																  bytes_of(merge->arrival)) < 0);
	merge->stored_is_next = !*is_stored;
	if (*is_stored)
		*item = merge->stored;
	else if (merge->narrivals == 0)
		return false;
	else
	{
		*item = (ListItem){bytes_of(merge->arrival++), 1};
		merge->narrivals--;
	}
	return true;
}

static void
make_changes(RankOp *rank, ArrivalMerge *merge)
{
	weir_list_add_all(rank->lists, merge->key, merge->changes, merge->nchanges);
	merge->nchanges = 0;
	MemoryContextReset(rank->change_context);
}

static void
note_change(RankOp *rank, ArrivalMerge *merge, Slice item, bool is_stored, int64 count, int64 note)
{
	if (count == 0 && note == 0)
		return;
	if (is_stored)
		item.data = memcpy(MemoryContextAlloc(rank->change_context, item.len), item.data, item.len);
	merge->changes[merge->nchanges++] = (ListItem){item, count, note};
	if (merge->nchanges == CHANGES_AT_ONCE)
		make_changes(rank, merge);
}

static void
store_header(RankOp *rank, Slice key, const RankHeader *header, int cutoff_len)
{
	char *stored = weir_store_modify(rank->headers, key, (int) sizeof(*header) + cutoff_len);

	memcpy(stored, header, sizeof(*header));
	memcpy(stored + sizeof(*header), rank->last.data, cutoff_len);
}

/*
 * Adds the arrivals, which are in order.  Withdraws and, if append-only, drops the rows
 * past the limit.  With publish, also brings the output in line with the rows within it.
 */
static void
review(RankOp *rank, Slice key, const Arrival *arrivals, int narrivals, bool publish)
{
	RankHeader header = {0};
	bool within = true;
	RankWalk walk = {0};
	bool is_stored;
	int64 unseen;
	ListItem item;
	ArrivalMerge merge;

	if (!rank->append_only)
		memcpy(&header, weir_store_get(rank->headers, key).data, sizeof(header));
	unseen = header.shown;
	merge.key = key;
	merge.cursor = weir_list_open(rank->lists, key, false, NULL, NULL);
	merge.stored_is_next = false;
	merge.arrival = arrivals;
	merge.narrivals = narrivals;
	merge.nchanges = 0;
	while ((within || unseen > 0 || rank->append_only) &&
		   merge_next(rank, &merge, &item, &is_stored))
	{
		Showing before = unpack_showing(item.note);
		Showing after = {0, 0};
		bool stays;

		CHECK_FOR_INTERRUPTS();
		within = within && walk_to(rank, &walk, &item);
		if (within)
			after = publish ? showing_at(rank->node, walk.rank, item.count) : before;
		unseen -= before.copies;
		header.shown += after.copies - before.copies;
		if (pack_showing(after) != item.note)
			emit_difference(rank, item.bytes, before, after);

		stays = within || !rank->append_only;
		note_change(rank, &merge, item.bytes, is_stored, (stays - is_stored) * item.count,
					stays && !rank->node->final ? pack_showing(after) - item.note : 0);
	}
	make_changes(rank, &merge);
	weir_list_close(merge.cursor);

	header.changed = false;
	if (!rank->append_only)
		store_header(rank, key, &header, 0);
	else if (walk.rows > SHORT_LIST_ROWS && is_full(rank->node, &walk))
		store_header(rank, key, &header, rank->last.len);
}

static bool
misses_cutoff(const RankOp *rank, Slice item, Slice cutoff)
{
	int order = weir_stored_rows_compare(rank->rows, item, cutoff);

	return order > 0 || (order == 0 && rank->node->rank == RANK_ROW_NUMBER);
}

static void
withdraw(RankOp *rank, Slice key, Slice bytes, RankHeader *header)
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

static void
change_partition(RankOp *rank, Slice key, const Batch *batch, const int32 *rows, int count)
{
	Slice stored = weir_store_get(rank->headers, key);
	RankHeader header = {0};

	if (stored.data)
		memcpy(&header, stored.data, sizeof(header));
	else
		weir_timers_add(rank->timers, weir_timers_timeline(rank->timers, batch, rows[0]),
						weir_timers_value(rank->timers, batch, rows[0]), key, 1);
	for (int i = 0; i < count; i++)
	{
		Slice item = weir_stored_rows_encode(rank->rows, batch, rows[i]);

		if (weir_batch_weight(batch, rows[i]) < 0)
			withdraw(rank, key, item, &header);
		else
			weir_list_add(rank->lists, key, item, 1, 0);
	}
	if (!header.changed && !rank->node->final)
	{
		header.changed = true;
		list_for_review(rank, key);
	}
	store_header(rank, key, &header, 0);
}

#define ST_SORT sort_arrivals
#define ST_ELEMENT_TYPE Arrival
#define ST_COMPARE(a, b, rows) weir_stored_rows_order(rows, bytes_of(a), bytes_of(b))
#define ST_COMPARE_ARG_TYPE const StoredRows
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Puts the arrivals in order, and drops those that are past the limit among themselves. */
static void
cut_arrivals(RankOp *rank, Arrivals *held)
{
	RankWalk walk = {0};

	if (rank->holds_in_order || held->count == held->cutoff)
		return;
	sort_arrivals(held->items, held->count, rank->rows);
	while (walk.rows < held->count &&
		   walk_to(rank, &walk, &(ListItem){bytes_of(&held->items[walk.rows]), 1}))
		continue;
	held->count = (int) walk.rows;
	held->cutoff = is_full(rank->node, &walk) ? held->count : 0;
}

/* Cuts a full array, and doubles it unless that has freed half. */
static void
make_room(RankOp *rank, Arrivals *held)
{
	Arrival *items = held->items;
	int capacity = held->capacity;

	if (held->count > rank->node->limit)
		cut_arrivals(rank, held);
	if (held->count * 2 <= capacity)
		return;
	held->capacity = 2 * capacity;
	held->items = memset(weir_held_alloc(rank->arrivals, held->capacity * sizeof(Arrival)), 0,
						 held->capacity * sizeof(Arrival));
	memcpy(held->items, items, capacity * sizeof(Arrival));
}

/* These two return the arrival that a new item is to overwrite, or NULL if it is past the limit. */
static Arrival *
place_at_end(RankOp *rank, Arrivals *held, Slice item)
{
	if (held->count == held->capacity)
		make_room(rank, held);
	if (held->cutoff > 0 && misses_cutoff(rank, item, bytes_of(&held->items[held->cutoff - 1])))
		return NULL;
	return &held->items[held->count++];
}

static Arrival *
place_in_order(RankOp *rank, Arrivals *held, Slice item)
{
	int place = 0;
	Arrival spare;

	/* It goes after those that it ties with, as its number will say too. */
	for (int end = held->count; place < end;)
	{
		int middle = (place + end) / 2;

		if (weir_stored_rows_compare(rank->rows, item, bytes_of(&held->items[middle])) < 0)
			end = middle;
		else
			place = middle + 1;
	}
	if (place >= rank->node->limit)
		return NULL;
	if (held->count == rank->node->limit)
		held->count--;
	else if (held->count == held->capacity)
		make_room(rank, held);
	spare = held->items[held->count];
	for (int i = held->count++; i > place; i--)
		held->items[i] = held->items[i - 1];
	held->items[place] = spare;
	return &held->items[place];
}

/* The item is yet to be given its number. */
static void
hold_item(RankOp *rank, Arrivals *held, Slice item)
{
	Arrival *arrival =
		rank->holds_in_order ? place_in_order(rank, held, item) : place_at_end(rank, held, item);
	int64 number;

	if (arrival == NULL)
		return;
	if (arrival->room < item.len)
	{
		arrival->room = (int32) MAXALIGN(item.len);
		arrival->data = weir_held_alloc(rank->arrivals, arrival->room);
	}
	arrival->len = item.len;
	number = weir_store_next_id(rank->op.store);
	memcpy(arrival->data, item.data, item.len - sizeof(number));
	memcpy(arrival->data + item.len - sizeof(number), &number, sizeof(number));
}

/* Leaves each group only the rows that are within the limit among themselves. */
static void
select_best(const RankOp *rank, const Batch *batch, GroupedRows *grouped, int ngroups)
{
	RankKind kind = rank->node->rank;
	TopRule rule = {rank->node->limit, kind != RANK_ROW_NUMBER, kind == RANK_DENSE_RANK};
	int kept = 0;

	for (int group = 0; group < ngroups; group++)
	{
		int32 *rows = grouped->rows + grouped->starts[group];
		int count = grouped->starts[group + 1] - grouped->starts[group];

		if (count > rule.limit)
			count = weir_rows_select_top(rank->rows->format, batch, rule, rows, count);
		grouped->starts[group] = kept;
		for (int i = 0; i < count; i++)
			grouped->rows[kept++] = rows[i];
	}
	grouped->starts[ngroups] = kept;
}

/* Asks for a partition that is far ahead, the array of a nearer one, and the items of a third. */
static pg_attribute_always_inline void
prefetch_arrivals(Arrivals *const *held, int remaining)
{
	const Arrivals *near;

	if (remaining <= 3 * PREFETCH_PARTITIONS)
		return;
	__builtin_prefetch(&held[3 * PREFETCH_PARTITIONS]->items);
	__builtin_prefetch(&held[3 * PREFETCH_PARTITIONS]->first.room);
	__builtin_prefetch(held[2 * PREFETCH_PARTITIONS]->items);
	near = held[PREFETCH_PARTITIONS];
	for (int i = 0; i < Min(near->count, 2); i++)
	{
		__builtin_prefetch(near->items[i].data);
		__builtin_prefetch(near->items[i].data + Min(near->items[i].len, 64));
	}
}

static void
hold_batch(RankOp *rank, const Batch *batch, const RowGroups *groups, GroupedRows grouped)
{
	Arrivals **held = (Arrivals **) weir_held_enter(rank->arrivals, groups->keys, groups->ngroups);
	Slice *items;

	select_best(rank, batch, &grouped, groups->ngroups);
	items = weir_rows_encode(rank->rows->format, batch, grouped.rows,
							 grouped.starts[groups->ngroups], 0, sizeof(int64));
	for (int group = 0; group < groups->ngroups; group++)
	{
		int row = groups->first_row[group];

		prefetch_arrivals(held + group, groups->ngroups - group);
		if (held[group]->capacity == 0)
		{
			held[group]->items = &held[group]->first;
			held[group]->capacity = 1;
			held[group]->deadline = weir_timers_value(rank->timers, batch, row);
			held[group]->timeline =
				weir_held_copy(rank->arrivals, weir_timers_timeline(rank->timers, batch, row));
		}
		for (int i = grouped.starts[group]; i < grouped.starts[group + 1]; i++)
			hold_item(rank, held[group], items[i]);
	}
}

/* A partition of append-only rows has a timer for as long as it has a list. */
static void
store_arrivals(RankOp *rank, Arrivals *held)
{
	int64 total = weir_list_total(rank->lists, held->key);
	Slice header = total > SHORT_LIST_ROWS ? weir_store_get(rank->headers, held->key) : (Slice){0};

	cut_arrivals(rank, held);
	if (held->count == 0 ||
		(header.len > (int) sizeof(RankHeader) &&
		 misses_cutoff(rank, bytes_of(held->items), weir_slice_after(header, sizeof(RankHeader)))))
		return;
	if (total == 0)
		weir_timers_add(rank->timers, held->timeline, held->deadline, held->key, 1);
	review(rank, held->key, held->items, held->count, !rank->node->final);
}

static pg_attribute_always_inline void
prefetch_items(const Arrivals *held)
{
	for (int i = 0; i < Min(held->count, SHORT_LIST_ROWS); i++)
		for (int at = 0; at < Min(held->items[i].len, 256); at += 64)
			__builtin_prefetch(held->items[i].data + at);
}

static void
flush_arrivals(RankOp *rank)
{
	MemoryContext outer = MemoryContextSwitchTo(rank->partition_context);

	for (int i = 0; i < list_length(rank->arrivals->entries); i++)
	{
		Slice keys[WEIR_WARM_KEYS];

		weir_lists_warm(rank->lists, keys, weir_held_keys_to_warm(rank->arrivals, i, keys));
		if (i + PREFETCH_PARTITIONS < list_length(rank->arrivals->entries))
			prefetch_items(list_nth(rank->arrivals->entries, i + PREFETCH_PARTITIONS));
		store_arrivals(rank, list_nth(rank->arrivals->entries, i));
		MemoryContextReset(rank->partition_context);
	}
	MemoryContextSwitchTo(outer);
	weir_held_reset(rank->arrivals);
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
change_partitions(RankOp *rank, const Batch *batch, const RowGroups *groups, GroupedRows grouped)
{
	MemoryContext outer = MemoryContextSwitchTo(rank->partition_context);

	for (int group = 0; group < groups->ngroups; group++)
	{
		warm_partitions(rank, groups->keys + group, weir_keys_to_warm(group, groups->ngroups));
		change_partition(rank, groups->keys[group], batch, grouped.rows + grouped.starts[group],
						 grouped.starts[group + 1] - grouped.starts[group]);
		MemoryContextReset(rank->partition_context);
	}
	MemoryContextSwitchTo(outer);
}

static void
rank_push(WeirOp *op, int input, const Batch *batch)
{
	RankOp *rank = (RankOp *) op;
	RowGroups groups;

	batch = weir_timers_admit(rank->timers, batch);
	if (batch->nrows == 0)
		return;
	weir_row_group(rank->key_format, batch, op->vectorize, &groups);
	if (rank->append_only)
		hold_batch(rank, batch, &groups, weir_rows_by_group(&groups, batch->nrows));
	else
		change_partitions(rank, batch, &groups, weir_rows_by_group(&groups, batch->nrows));

	/* Only now, as a row that was among the first has just been given back. */
	if (rank->node->complement)
		pass_on(rank, batch);
	if (rank->append_only && weir_held_is_full(rank->arrivals))
		flush_arrivals(rank);
}

static void
close_partition(WeirOp *op, const Timer *timer)
{
	RankOp *rank = (RankOp *) op;

	if (rank->node->final)
		review(rank, timer->payload, NULL, 0, true);
	weir_list_remove(rank->lists, timer->payload, NULL, NULL);
	weir_store_delete(rank->headers, timer->payload);
}

static void
rank_drain(WeirOp *op)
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
		review(rank, key, NULL, 0, true);

		/* With timers the header stays, as the sign that the key has one. */
		if (!weir_timers_active(rank->timers) && weir_list_total(rank->lists, key) == 0)
			weir_store_delete(rank->headers, key);
		MemoryContextReset(rank->partition_context);
	}
	rank->changed = NIL;
	MemoryContextSwitchTo(outer);
	if (rank->append_only)
		flush_arrivals(rank);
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
	RankOp *rank = (RankOp *) op;

	if (rank->append_only)
		weir_lists_each(rank->lists, add_timer, rank);
	else
		weir_store_each(rank->headers, add_timer, rank);
}

static void
rank_recall(WeirOp *op, int input, Refill *refill)
{
	RankOp *rank = (RankOp *) op;

	weir_stored_rows_recall(op, input, rank->former_lists, NULL, rank->rows->format, 0, refill);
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
	.drain = rank_drain,
	.explain = rank_explain,
	.revise = rank_revise,
	.recall = rank_recall,
};
