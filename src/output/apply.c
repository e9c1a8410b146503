/*
 * apply.c
 *		Makes changes to a view's result: in its table, its row map and all who are told.
 *
 * Held changes reach the table as three statements: deletions, updates, then
 * insertions.  An update of a column that a unique index depends on is made as
 * a deletion and an insertion, since two rows may be trading values.  So an
 * index that holds for the rows before and after is not violated in between.
 * So is an update that takes a row to another partition.
 *
 * Changes that outgrow memory are netted on disk, and then written in several
 * such rounds.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/operator.h"
#include "output/apply.h"
#include "output/table.h"

#define ONLY_KEY WEIR_SLICE("", 0)

/* From so many updates on, they are made page by page and not in the order of their rows. */
#define MANY_UPDATES 1024
#define PREFETCH_ROWS 8

typedef struct Update
{
	uint64 page; /* the heap, and the block in it */
	Change *change;
} Update;

/* Decodes images into a row of the root's columns. */
typedef struct RowBuffer
{
	const RowMap *map;
	Datum *values;
	bool *isnull;
	MemoryContext context;
} RowBuffer;

void
weir_applier_init(Applier *applier, const ViewDefinition *view, const ViewPlan *plan, Store *store)
{
	weir_rowmap_init(&applier->map, view->relid, plan, store);
	applier->held = weir_changes_create(plan, &applier->map, weir_store_entry(store, plan->nnodes));
	applier->expired_upto = weir_store_space(store, plan->nnodes, "expired", NULL);
	weir_publisher_init(&applier->publisher, view, plan, applier->map.format, store);
	weir_rowmap_init_later_spaces(&applier->map, plan, store);
	applier->router = weir_router_create(view, plan);
	applier->updating = weir_plan_root(plan)->updating;
	applier->keys_recur = false;
	for (int id = 0; id < plan->nnodes; id++)
		applier->keys_recur |= applier->map.expires && plan->nodes[id]->kind == NODE_DEDUP;
}

static void
init_buffer(RowBuffer *buffer, const RowMap *map)
{
	int ncolumns = map->desc->natts;

	buffer->map = map;
	buffer->values = palloc0(ncolumns * sizeof(Datum));
	buffer->isnull = memset(palloc(ncolumns * sizeof(bool)), true, ncolumns * sizeof(bool));
	buffer->context =
		AllocSetContextCreate(CurrentMemoryContext, "weir result row", ALLOCSET_START_SMALL_SIZES);
}

static void
decode(RowBuffer *buffer, const NetRow *row)
{
	MemoryContext caller = MemoryContextSwitchTo(buffer->context);

	MemoryContextReset(buffer->context);
	weir_row_decode(buffer->map->format, row->image, buffer->values, buffer->isnull);
	MemoryContextSwitchTo(caller);
}

static int64
expired_upto(Applier *applier)
{
	Slice value = weir_store_get(applier->expired_upto, ONLY_KEY);

	return value.data ? *(const int64 *) value.data : WEIR_TIME_MIN;
}

static void
note_expired(Applier *applier, int64 newest)
{
	if (newest > expired_upto(applier))
		weir_store_put(applier->expired_upto, ONLY_KEY, WEIR_SLICE(&newest, sizeof(newest)));
}

/* The partition for a value, ready to be written; InvalidOid if there is none and none is added. */
static Oid
find_heap(Applier *applier, Datum value, bool isnull, bool add)
{
	ResultPartition *partition = weir_router_find(applier->router, value, isnull, add);

	if (partition == NULL)
		return InvalidOid;
	if (!partition->visited)
	{
		weir_router_visit(applier->router, partition);
		weir_rowmap_visit_partition(&applier->map, partition->relid);
	}
	return partition->relid;
}

/* This comes before any statement, during which no partition could be added. */
static void
find_heaps(Applier *applier, Change *changes, int64 count, RowBuffer *buffer)
{
	int column = applier->router->column;

	for (Change *change = changes; change < changes + count; change++)
	{
		const NetRow *rows[] = {[WENT] = change->old, [CAME] = change->new};

		CHECK_FOR_INTERRUPTS();
		for (int i = WENT; i <= CAME; i++)
		{
			if (rows[i] == NULL)
				continue;
			decode(buffer, rows[i]);
			change->heaps[i] =
				find_heap(applier, buffer->values[column], buffer->isnull[column], i == CAME);
		}
	}
}

/* On coming to the i'th change, warms the map for the old or the new rows that are next. */
static void
warm_map(const RowMap *map, const Change *changes, int64 i, int64 count, bool old)
{
	RowKey keys[WEIR_WARM_KEYS];
	int nkeys = 0;

	for (int j = 0; j < weir_keys_to_warm(i, count); j++)
	{
		const Change *change = &changes[i + j];
		const NetRow *row = old ? change->old : change->new;

		if (i + j + WEIR_WARM_KEYS < count)
			__builtin_prefetch(old ? change[WEIR_WARM_KEYS].old : change[WEIR_WARM_KEYS].new);
		if (row != NULL)
			keys[nkeys++] = row->key;
	}
	if (nkeys > 0)
		weir_rowmap_warm(map, keys, nkeys);
}

/* Sets change->tid to the old row's.  It stays invalid if that has expired, or there is none. */
static void
find_old_row(Applier *applier, Change *change)
{
	ItemPointerSetInvalid(&change->tid);
	if (change->old == NULL || weir_rowmap_take(&applier->map, change->old->key, &change->tid))
		return;
	if (change->old->key.time > expired_upto(applier))
		weir_result_row_is_missing(applier->map.relid);
}

/* A partition may have indexes of its own. */
static Bitmapset *
unique_columns(const Applier *applier)
{
	Bitmapset *unique = weir_result_unique_columns(applier->map.relid);
	ListCell *cell;

	foreach(cell, applier->router ? applier->router->visited : NIL)
		unique = bms_join(unique, weir_result_unique_columns(lfirst_oid(cell)));
	return unique;
}

/* A format of the columns that unique indexes depend on; NULL if there are none. */
static RowFormat *
unique_format(const Applier *applier)
{
	const RowMap *map = &applier->map;
	Bitmapset *unique = unique_columns(applier);
	int *columns = palloc(map->desc->natts * sizeof(int));
	int count = 0;

	for (int column = -1; (column = bms_next_member(unique, column)) >= 0;)
		columns[count++] = column;
	return count > 0 ? weir_row_format(map->desc, count, columns) : NULL;
}

static bool
differ_in(const RowFormat *format, const Change *change, RowBuffer *buffer, StringInfo scratch)
{
	int len;

	resetStringInfo(scratch);
	decode(buffer, change->old);
	weir_row_encode(format, buffer->values, buffer->isnull, scratch);
	len = scratch->len;
	decode(buffer, change->new);
	weir_row_encode(format, buffer->values, buffer->isnull, scratch);
	return scratch->len != 2 * len || memcmp(scratch->data, scratch->data + len, len) != 0;
}

/* Afterwards a change has a TID only if the row there is to be updated. */
static void
delete_rows(Applier *applier, Change *changes, int64 count, RowBuffer *buffer)
{
	const RowFormat *unique = unique_format(applier);
	StringInfo scratch = makeStringInfo();
	ResultWrite *write = NULL;

	for (Change *change = changes; change < changes + count; change++)
	{
		CHECK_FOR_INTERRUPTS();
		warm_map(&applier->map, changes, change - changes, count, true);
		find_old_row(applier, change);
		if (!ItemPointerIsValid(&change->tid) ||
			(change->new != NULL && change->heaps[WENT] == change->heaps[CAME] &&
			 (unique == NULL || !differ_in(unique, change, buffer, scratch))))
			continue;
		if (write == NULL)
			write = weir_result_begin(applier->map.relid, CMD_DELETE);
		weir_result_delete(write, change->heaps[WENT], &change->tid);
		ItemPointerSetInvalid(&change->tid);
	}
	if (write != NULL)
		weir_result_end(write);
}

#define ST_SORT sort_updates
#define ST_ELEMENT_TYPE Update
#define ST_COMPARE(a, b) (((a)->page > (b)->page) - ((a)->page < (b)->page))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void
update_rows(Applier *applier, Change *changes, int64 count, RowBuffer *buffer)
{
	Update *updates = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(Update));
	ResultWrite *write;
	int64 nupdates = 0;

	for (Change *change = changes; change < changes + count; change++)
		if (ItemPointerIsValid(&change->tid) && !weir_change_is_invisible(change))
			updates[nupdates++] = (Update){(uint64) change->heaps[CAME] << 32 |
											   ItemPointerGetBlockNumber(&change->tid),
										   change};
	if (nupdates == 0)
		return;
	if (nupdates >= MANY_UPDATES)
		sort_updates(updates, nupdates);

	write = weir_result_begin(applier->map.relid, CMD_UPDATE);
	for (int64 i = 0; i < nupdates; i++)
	{
		Change *change = updates[i].change;

		if (i + 2 * PREFETCH_ROWS < nupdates)
		{
			__builtin_prefetch(updates[i + 2 * PREFETCH_ROWS].change);
			weir_net_row_prefetch(updates[i + PREFETCH_ROWS].change->new);
		}
		decode(buffer, change->new);
		weir_result_update(write, change->heaps[CAME], &change->tid, buffer->values,
						   buffer->isnull);
	}
	weir_result_end(write);
}

static inline bool
needs_insertion(const Change *change)
{
	return change->new != NULL && !ItemPointerIsValid(&change->tid);
}

/* A batch of the table's columns, whose values point into the images or the current context. */
static Batch *
decode_new_rows(Change *const *changes, int count, RowBuffer *buffer)
{
	const RowMap *map = buffer->map;
	Batch *batch = weir_batch_create(map->desc, count);
	Datum *values = palloc((Size) map->ncolumns * count * sizeof(Datum));
	bool *isnull = palloc((Size) map->ncolumns * count * sizeof(bool));

	for (int row = 0; row < count; row++)
	{
		weir_row_decode(map->format, changes[row]->new->image, buffer->values, buffer->isnull);
		for (int column = 0; column < map->ncolumns; column++)
		{
			values[column * count + row] = buffer->values[column];
			isnull[column * count + row] = buffer->isnull[column];
		}
	}
	for (int column = 0, at = 0; column < map->ncolumns; column++, at += count)
		batch->columns[column] = (Column){.values = values + at, .isnull = isnull + at};
	return batch;
}

/* Inserts some rows from the first change on.  Returns the change after the last. */
static Change *
insert_some_rows(ResultWrite *write, Change *next, const Change *end, RowBuffer *buffer)
{
	MemoryContext caller = MemoryContextSwitchTo(buffer->context);
	Change *chosen[WEIR_INSERT_ROWS];
	Oid heaps[WEIR_INSERT_ROWS];
	ItemPointerData tids[WEIR_INSERT_ROWS];
	int64 bytes = 0;
	int count = 0;

	MemoryContextReset(buffer->context);
	for (; next < end && count < WEIR_INSERT_ROWS && bytes < WEIR_BATCH_BYTES; next++)
	{
		if (end - next > PREFETCH_ROWS && next[PREFETCH_ROWS].new != NULL)
			weir_net_row_prefetch(next[PREFETCH_ROWS].new);
		if (!needs_insertion(next))
			continue;
		bytes += next->new->image.len;
		heaps[count] = next->heaps[CAME];
		chosen[count++] = next;
	}
	weir_result_insert(write, decode_new_rows(chosen, count, buffer), heaps, tids);
	for (int row = 0; row < count; row++)
		chosen[row]->tid = tids[row];
	MemoryContextSwitchTo(caller);
	return next;
}

static void
insert_rows(Applier *applier, Change *changes, int64 count, RowBuffer *buffer)
{
	ResultWrite *write = NULL;

	for (Change *change = changes; change < changes + count;)
	{
		if (!needs_insertion(change))
		{
			change++;
			continue;
		}
		if (write == NULL)
			write = weir_result_begin(applier->map.relid, CMD_INSERT);
		change = insert_some_rows(write, change, changes + count, buffer);
	}
	if (write != NULL)
		weir_result_end(write);
}

static void
write_changes(Applier *applier, Change *changes, int64 count)
{
	MemoryContext context;
	MemoryContext caller;
	RowBuffer buffer;

	if (count == 0)
		return;
	context = AllocSetContextCreate(CurrentMemoryContext, "weir flush", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	init_buffer(&buffer, &applier->map);
	if (applier->router != NULL)
		find_heaps(applier, changes, count, &buffer);
	delete_rows(applier, changes, count, &buffer);
	update_rows(applier, changes, count, &buffer);
	insert_rows(applier, changes, count, &buffer);
	for (int64 i = 0; i < count; i++)
	{
		warm_map(&applier->map, changes, i, count, false);
		if (changes[i].new != NULL)
			weir_rowmap_add(&applier->map, changes[i].new->key, &changes[i].tid);
	}
	weir_publish_changes(&applier->publisher, changes, count);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Whether a unique index could meet a key's new row before its old one has expired. */
static bool
must_expire_first(const Applier *applier)
{
	return applier->keys_recur && !bms_is_empty(weir_result_unique_columns(applier->map.relid));
}

/*
 * Empties the table of all that expires in this step, before the rows that stay
 * go in.  A step that spans a week with a "keep" of a day may have seven rows of
 * one key, so such rows pass through the table one at a time.
 */
static void
write_expiring_first(Applier *applier, Change *changes, int64 count, int64 expiring_below)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "weir expiry", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Change *deletions = MemoryContextAllocHuge(context, count * sizeof(Change));
	int64 ndeletions = 0;
	int64 staying = 0;

	for (int64 i = 0; i < count; i++)
		if (changes[i].new == NULL)
			deletions[ndeletions++] = changes[i];
	write_changes(applier, deletions, ndeletions);
	weir_apply_expiry(applier, expiring_below);
	for (int64 i = 0; i < count; i++)
	{
		if (changes[i].new == NULL)
			continue;
		if (changes[i].new->key.time >= expiring_below)
		{
			changes[staying++] = changes[i];
			continue;
		}
		write_changes(applier, &changes[i], 1);
		weir_apply_expiry(applier, expiring_below);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	write_changes(applier, changes, staying);
}

static void
write_held(Applier *applier, int64 expiring_below)
{
	int64 count;
	Change *changes = weir_changes_pair(applier->held, &count);

	if (count > 0 && must_expire_first(applier))
		write_expiring_first(applier, changes, count, expiring_below);
	else
		write_changes(applier, changes, count);
	weir_changes_clear(applier->held);
}

static void
spill_held(Applier *applier)
{
	if (applier->spill == NULL)
		applier->spill = weir_spill_begin(weir_changes_pairing(applier->held),
										  GetMemoryChunkContext(applier->held));
	weir_spill_add(applier->spill, weir_changes_rows(applier->held));
	weir_changes_clear(applier->held);
}

static void
spill_if_full(Applier *applier)
{
	if (weir_changes_memory(applier->held) > WEIR_HELD_BYTES)
		spill_held(applier);
}

static void
write_spilled(Applier *applier, int64 expiring_below)
{
	NetRow row;

	while (weir_spill_next(applier->spill, &row))
	{
		/* Stopping ahead of a -1 keeps it with the +1 that follows it. */
		int64 limit = row.count < 0 ? WEIR_HELD_BYTES : WEIR_HELD_BYTES + WEIR_HELD_BYTES / 8;

		for (int64 i = 0; i < Max(row.count, -row.count); i++)
		{
			if (weir_changes_memory(applier->held) > limit)
				write_held(applier, expiring_below);
			weir_changes_add_again(applier->held, &row);
		}
	}
	weir_spill_end(applier->spill);
	applier->spill = NULL;
}

void
weir_apply_flush(Applier *applier, int64 expiring_below)
{
	if (applier->spill != NULL)
	{
		spill_held(applier);
		write_spilled(applier, expiring_below);
	}
	write_held(applier, expiring_below);
}

void
weir_apply_hold(Applier *applier, const Batch *batch, int row, int weight, RowKey key, Slice image)
{
	spill_if_full(applier);
	weir_changes_add(applier->held, batch, row, weight, key, image);
}

static Oid *
find_heaps_of_batch(Applier *applier, const Batch *batch)
{
	const Column *column = &batch->columns[applier->router->column];
	Oid *heaps = palloc(batch->nrows * sizeof(Oid));

	for (int row = 0; row < batch->nrows; row++)
		heaps[row] = find_heap(applier, column->values[row], weir_column_isnull(column, row), true);
	return heaps;
}

static void
append_batch(Applier *applier, const Batch *batch)
{
	RowMap *map = &applier->map;
	const Oid *heaps = applier->router ? find_heaps_of_batch(applier, batch) : NULL;
	ResultWrite *write = weir_result_begin(map->relid, CMD_INSERT);
	ItemPointer tids = map->tracks ? palloc(batch->nrows * sizeof(ItemPointerData)) : NULL;

	weir_result_insert(write, batch, heaps, tids);
	weir_result_end(write);
	if (tids != NULL)
		weir_rowmap_keep_batch(map, batch, tids);
	weir_publish_insertions(&applier->publisher, batch);
}

bool
weir_apply_holds(const Applier *applier)
{
	return applier->updating || must_expire_first(applier);
}

void
weir_apply_batch(Applier *applier, const Batch *batch)
{
	if (!weir_apply_holds(applier))
		append_batch(applier, batch);
	else
	{
		spill_if_full(applier);
		weir_changes_add_batch(applier->held, batch);
	}
}

void
weir_apply_expiry(Applier *applier, int64 limit)
{
	ItemPointerData tids[WEIR_EXTENT_ROWS];
	ResultWrite *write = NULL;
	int64 newest = WEIR_TIME_MIN;
	int count;

	while ((count = weir_rowmap_take_below(&applier->map, limit, tids, lengthof(tids), &newest)) >
		   0)
	{
		if (write == NULL)
			write = weir_result_begin(applier->map.relid, CMD_DELETE);
		for (int i = 0; i < count; i++)
			weir_publish_expiry(&applier->publisher,
								weir_result_delete(write, InvalidOid, &tids[i]));
	}
	if (write == NULL)
		return;
	weir_result_end(write);
	note_expired(applier, newest);
}

void
weir_apply_abandon(Applier *applier, int64 limit)
{
	const Router *router = applier->router;
	int count = weir_router_count_below(router, limit);

	if (!applier->map.tracks)
		return;
	for (int i = 0; i < count; i++)
		weir_rowmap_forget_partition(
			&applier->map, ((const ResultPartition *) list_nth(router->ranged, i))->relid);
	note_expired(applier, weir_time_add(limit, -1));
}
