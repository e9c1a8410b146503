/*
 * rowmap.c
 *		Where in the result table the rows are that may yet change or expire.
 *
 * A row is known by a 64-bit hash of its image, so the table needs no key and
 * no index.  The map lives in the view's store, in one of two forms.
 *
 * If rows settle or expire, it is one list in the order of time, hash and TID,
 * which is cut from the front.  Otherwise it is an entry under each hash, which
 * is cheaper to change and to journal, and a list of the further rows of that
 * hash, its twins, if there are any.
 *
 * A row that never changes is looked for only when it expires.  If the table
 * shows its time, it needs no entry of its own: see extents.h.  Such a map may
 * have entries too, for rows that release 0.1 wrote, or that are older than the
 * column with the time.  Those expire first, so that no row is found twice.
 *
 * A row's image tells its partition, so there too a TID is enough.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/partitioned.h"
#include "output/rowmap.h"
#include "output/table.h"

#define ONLY_LIST WEIR_SLICE("", 0)

typedef struct TimedRow
{
	RowKey key;
	ItemPointerData tid;
} TimedRow;

#define TIMED_ROW_BYTES (offsetof(TimedRow, tid) + sizeof(ItemPointerData))

typedef struct HashedRow
{
	ItemPointerData tid;
	uint16 has_twins;
} HashedRow;

static inline RowKey
key_of(Slice item)
{
	RowKey key;

	memcpy(&key, item.data, sizeof(key));
	return key;
}

static inline int
compare_keys(RowKey a, RowKey b)
{
	if (a.time != b.time)
		return a.time < b.time ? -1 : 1;
	return (a.hash > b.hash) - (a.hash < b.hash);
}

static int
compare_timed_rows(const void *arg, Slice a, Slice b)
{
	int order = compare_keys(key_of(a), key_of(b));

	return order != 0
			   ? order
			   : memcmp(a.data + sizeof(RowKey), b.data + sizeof(RowKey), sizeof(ItemPointerData));
}

static bool
is_below_key(const void *key, Slice item)
{
	return compare_keys(key_of(item), *(const RowKey *) key) < 0;
}

void
weir_rowmap_init(RowMap *map, Oid relid, const ViewPlan *plan, Store *store)
{
	const PlanNode *root = weir_plan_root(plan);

	map->relid = relid;
	map->desc = root->desc;
	map->format = weir_row_format(root->desc, plan->nresult, NULL);
	map->ncolumns = plan->nresult;
	map->expires = weir_deadline_comes(&plan->expired) && weir_partition_column(relid) < 0;
	map->tracks = root->updating || map->expires;
	map->time_column = weir_plan_expiry_column(plan);
	map->by_extent = map->expires && !root->updating && map->time_column < plan->nresult;
	if (map->time_column >= 0)
		map->time_type = getBaseType(TupleDescAttr(root->desc, map->time_column)->atttypid);

	map->by_time =
		weir_lists_create(store, plan->nnodes, "by time", NULL, compare_timed_rows, NULL);
	map->by_hash = weir_store_space(store, plan->nnodes, "by hash", NULL);
	map->twins = weir_lists_create(store, plan->nnodes, "twins", NULL, NULL, NULL);
	map->claims = weir_lists_create(store, plan->nnodes, "claims", NULL, NULL, NULL);
}

void
weir_rowmap_init_later_spaces(RowMap *map, const ViewPlan *plan, Store *store)
{
	map->extents = weir_lists_create(store, plan->nnodes, "extents", NULL, NULL, NULL);
	map->files = weir_lists_create(store, plan->nnodes, "files", NULL, NULL, NULL);
	map->moving = weir_lists_create(store, plan->nnodes, "moving", NULL, NULL, NULL);
}

static inline int64
time_of_row(const RowMap *map, const Batch *batch, int row)
{
	return weir_column_time(&batch->columns[map->time_column], row, map->time_type);
}

RowKey
weir_rowmap_key_of_image(const RowMap *map, const Batch *batch, int row, Slice image)
{
	return (RowKey){map->time_column >= 0 ? time_of_row(map, batch, row) : 0,
					hash_bytes_extended((const unsigned char *) image.data, image.len, map->seed)};
}

RowKey
weir_rowmap_key(const RowMap *map, const Batch *batch, int row, StringInfo image)
{
	resetStringInfo(image);
	weir_row_encode_at(map->format, batch, row, image);
	return weir_rowmap_key_of_image(map, batch, row, WEIR_SLICE_OF(image));
}

/* Removes one count of a list's first item, which has len bytes, and copies it. */
static bool
take_first(SortedLists *lists, Slice key, void *copy, int len)
{
	ListCursor *cursor = weir_list_open(lists, key, false, NULL, NULL);
	ListItem item;
	bool found = weir_list_next(cursor, &item);

	if (found)
	{
		memcpy(copy, item.bytes.data, len);
		weir_list_add(lists, key, item.bytes, -1, 0);
	}
	weir_list_close(cursor);
	return found;
}

static void
add_hashed(RowMap *map, Slice hash, const ItemPointerData *tid)
{
	HashedRow *row = (HashedRow *) weir_store_modify(map->by_hash, hash, sizeof(HashedRow));

	if (!ItemPointerIsValid(&row->tid))
		row->tid = *tid;
	else
	{
		row->has_twins = true;
		weir_list_add(map->twins, hash, WEIR_SLICE(tid, sizeof(*tid)), 1, 0);
	}
}

static bool
take_hashed(RowMap *map, Slice hash, ItemPointer tid)
{
	const HashedRow *row = (const HashedRow *) weir_store_get(map->by_hash, hash).data;

	if (row == NULL)
		return false;
	*tid = row->tid;
	if (!row->has_twins || !take_first(map->twins, hash, tid, sizeof(*tid)))
		weir_store_delete(map->by_hash, hash);
	return true;
}

static bool
take_timed(RowMap *map, RowKey key, ItemPointer tid)
{
	ListCursor *cursor = weir_list_open(map->by_time, ONLY_LIST, false, is_below_key, &key);
	ListItem item;
	bool found = weir_list_next(cursor, &item) && compare_keys(key_of(item.bytes), key) == 0;

	if (found)
	{
		memcpy(tid, item.bytes.data + sizeof(RowKey), sizeof(*tid));
		weir_list_add(map->by_time, ONLY_LIST, item.bytes, -1, 0);
	}
	weir_list_close(cursor);
	return found;
}

void
weir_rowmap_add(RowMap *map, RowKey key, const ItemPointerData *tid)
{
	TimedRow row = {key, *tid};

	if (map->time_column >= 0)
		weir_list_add(map->by_time, ONLY_LIST, WEIR_SLICE(&row, TIMED_ROW_BYTES), 1, 0);
	else
		add_hashed(map, WEIR_SLICE(&key.hash, sizeof(key.hash)), tid);
}

void
weir_rowmap_keep(RowMap *map, RowKey key, const ItemPointerData *tid)
{
	if (map->by_extent)
		weir_extents_note(map->extents, ItemPointerGetBlockNumber(tid), key.time);
	else if (map->tracks)
		weir_rowmap_add(map, key, tid);
}

static void
note_extents(RowMap *map, const Batch *batch, const ItemPointerData *tids)
{
	int64 oldest = WEIR_TIME_MAX;

	for (int row = 0; row < batch->nrows; row++)
	{
		BlockNumber block = ItemPointerGetBlockNumber(&tids[row]);
		int64 time = time_of_row(map, batch, row);

		oldest = Min(oldest, time);
		if (row + 1 < batch->nrows && ItemPointerGetBlockNumber(&tids[row + 1]) == block)
			continue;
		weir_extents_note(map->extents, block, oldest);
		oldest = WEIR_TIME_MAX;
	}
}

void
weir_rowmap_keep_batch(RowMap *map, const Batch *batch, const ItemPointerData *tids)
{
	StringInfo image = makeStringInfo();

	if (map->by_extent)
		note_extents(map, batch, tids);
	else
		for (int row = 0; map->tracks && row < batch->nrows; row++)
			weir_rowmap_add(map, weir_rowmap_key(map, batch, row, image), &tids[row]);
}

bool
weir_rowmap_take(RowMap *map, RowKey key, ItemPointer tid)
{
	if (map->time_column >= 0)
		return take_timed(map, key, tid);
	return take_hashed(map, WEIR_SLICE(&key.hash, sizeof(key.hash)), tid);
}

void
weir_rowmap_warm(const RowMap *map, const RowKey *keys, int count)
{
	Slice hashes[WEIR_WARM_KEYS];

	for (int i = 0; i < count; i++)
		hashes[i] = WEIR_SLICE(&keys[i].hash, sizeof(keys[i].hash));
	if (map->time_column < 0)
		weir_store_warm(map->by_hash, hashes, count);
}

int64
weir_rowmap_oldest(RowMap *map)
{
	ListCursor *cursor = weir_list_open(map->by_time, ONLY_LIST, false, NULL, NULL);
	ListItem item;
	int64 time = weir_list_next(cursor, &item) ? key_of(item.bytes).time : WEIR_TIME_MAX;

	weir_list_close(cursor);
	if (map->by_extent)
	{
		int64 in_extents = weir_extents_oldest(map->extents);

		time = Min(time, in_extents);
	}
	return time;
}

static bool
is_upto_row(const void *row, Slice item)
{
	return compare_timed_rows(NULL, item, WEIR_SLICE(row, TIMED_ROW_BYTES)) <= 0;
}

static int
take_timed_below(RowMap *map, int64 limit, ItemPointer tids, int count, int64 *newest)
{
	ListCursor *cursor = weir_list_open(map->by_time, ONLY_LIST, false, NULL, NULL);
	ListItem item;
	TimedRow last;
	int taken = 0;

	while (taken < count && weir_list_next(cursor, &item) && key_of(item.bytes).time < limit)
	{
		memcpy(&last, item.bytes.data, TIMED_ROW_BYTES);
		tids[taken++] = last.tid;
		*newest = Max(*newest, last.key.time);
	}
	weir_list_close(cursor);
	if (taken > 0)
		weir_list_remove(map->by_time, ONLY_LIST, is_upto_row, &last);
	return taken;
}

static int
compare_dated_rows(const void *a, const void *b)
{
	DatedRow first = *(const DatedRow *) a;
	DatedRow second = *(const DatedRow *) b;

	if (first.time != second.time)
		return first.time < second.time ? -1 : 1;
	return ItemPointerCompare(&first.tid, &second.tid);
}

/* Of the extent that begins at that block, which has just been taken. */
static int
take_extent_rows(RowMap *map, BlockNumber first, int64 limit, ItemPointer tids, int64 *newest)
{
	DatedRow *rows = palloc(WEIR_EXTENT_ROWS * sizeof(DatedRow));
	int count = weir_result_read_times(map->relid, first, WEIR_EXTENT_BLOCKS, map->time_column,
									   map->time_type, rows);
	int64 oldest_left = WEIR_TIME_MAX;
	int taken = 0;

	for (int i = 0; i < count; i++)
	{
		if (rows[i].time < limit)
			rows[taken++] = rows[i];
		else
			oldest_left = Min(oldest_left, rows[i].time);
	}
	weir_extents_note(map->extents, first, oldest_left);
	qsort(rows, taken, sizeof(DatedRow), compare_dated_rows);
	for (int i = 0; i < taken; i++)
		tids[i] = rows[i].tid;
	if (taken > 0)
		*newest = Max(*newest, rows[taken - 1].time);
	pfree(rows);
	return taken;
}

int
weir_rowmap_take_below(RowMap *map, int64 limit, ItemPointer tids, int count, int64 *newest)
{
	int taken = take_timed_below(map, limit, tids, count, newest);
	BlockNumber first;

	Assert(count >= WEIR_EXTENT_ROWS);
	while (taken == 0 && map->by_extent && weir_extents_take_below(map->extents, limit, &first))
	{
		/* The rows that the caller has deleted so far must not be seen. */
		CommandCounterIncrement();
		taken = take_extent_rows(map, first, limit, tids, newest);
	}
	return taken;
}

void
weir_rowmap_forget_below(RowMap *map, int64 limit)
{
	RowKey least = {limit, 0};

	weir_list_remove(map->by_time, ONLY_LIST, is_below_key, &least);
}

int64
weir_rowmap_add_claim(RowMap *map, RowKey key, int64 change)
{
	return weir_list_add(map->claims, WEIR_SLICE(&key.hash, sizeof(key.hash)),
						 WEIR_SLICE(&key.time, sizeof(key.time)), change, 0);
}

bool
weir_rowmap_take_claim(RowMap *map, RowKey *key)
{
	return take_first(map->claims, WEIR_SLICE(&key->hash, sizeof(key->hash)), &key->time,
					  sizeof(key->time));
}

static void
forget_hashed_rows(void *arg, const Batch *batch, const ItemPointerData *tids)
{
	RowMap *map = arg;
	StringInfo image = makeStringInfo();

	for (int row = 0; row < batch->nrows; row++)
	{
		uint64 hash = weir_rowmap_key(map, batch, row, image).hash;

		weir_store_delete(map->by_hash, WEIR_SLICE(&hash, sizeof(hash)));
		weir_list_remove(map->twins, WEIR_SLICE(&hash, sizeof(hash)), NULL, NULL);
	}
}

static void
turn_timed_rows_into_claims(RowMap *map)
{
	ListCursor *cursor = weir_list_open(map->by_time, ONLY_LIST, false, NULL, NULL);
	ListItem item;

	while (weir_list_next(cursor, &item))
		weir_rowmap_add_claim(map, key_of(item.bytes), 1);
	weir_list_close(cursor);
	weir_list_remove(map->by_time, ONLY_LIST, NULL, NULL);
}

typedef struct Relocation
{
	RowMap *map;
	int64 unfound; /* entries of the list by time */
} Relocation;

/* Where there is a time, a row that nothing claims has settled, or is known by its extent. */
static void
enter_rows(void *arg, const Batch *batch, const ItemPointerData *tids)
{
	Relocation *relocation = arg;
	RowMap *map = relocation->map;
	StringInfo image = makeStringInfo();

	if (map->by_extent)
		note_extents(map, batch, tids);
	for (int row = 0; row < batch->nrows && (map->time_column < 0 || relocation->unfound > 0);
		 row++)
	{
		RowKey key = weir_rowmap_key(map, batch, row, image);
		bool in_extent = map->by_extent && key.time != WEIR_TIME_MAX;

		if (map->time_column >= 0 && !weir_rowmap_take_claim(map, &key))
			continue;
		relocation->unfound--;
		if (!in_extent)
			weir_rowmap_add(map, key, &tids[row]);
	}
}

void
weir_rowmap_relocate(RowMap *map)
{
	Relocation relocation = {map, weir_list_total(map->by_time, ONLY_LIST)};

	if (!map->tracks)
		return;
	if (weir_partition_column(map->relid) >= 0)
	{
		weir_list_remove(map->files, ONLY_LIST, NULL, NULL);
		return;
	}
	if (map->time_column >= 0)
		turn_timed_rows_into_claims(map);
	else
		weir_result_scan(map->relid, map->desc, forget_hashed_rows, map);
	weir_extents_clear(map->extents);
	weir_result_scan(map->relid, map->desc, enter_rows, &relocation);
	if (relocation.unfound > 0)
		weir_result_row_is_missing(map->relid);
}

/* Equal rows are in the same partition, so these two go through all entries of a key or none. */
static void
take_moved_rows(void *arg, const Batch *batch, const ItemPointerData *tids)
{
	RowMap *map = arg;
	StringInfo image = makeStringInfo();

	for (int row = 0; row < batch->nrows; row++)
	{
		RowKey key = weir_rowmap_key(map, batch, row, image);
		ItemPointerData former;

		if (weir_rowmap_take(map, key, &former))
			weir_list_add(map->moving, ONLY_LIST, WEIR_SLICE(&key, sizeof(key)), 1, 0);
	}
}

static void
enter_moved_rows(void *arg, const Batch *batch, const ItemPointerData *tids)
{
	RowMap *map = arg;
	StringInfo image = makeStringInfo();

	for (int row = 0; row < batch->nrows; row++)
	{
		RowKey key = weir_rowmap_key(map, batch, row, image);

		if (weir_list_add(map->moving, ONLY_LIST, WEIR_SLICE(&key, sizeof(key)), -1, 0) > 0)
			weir_rowmap_add(map, key, &tids[row]);
	}
}

void
weir_rowmap_visit_partition(RowMap *map, Oid partition)
{
	Oid filenode = weir_result_filenode(partition, map->ncolumns);
	Slice item = WEIR_SLICE(&partition, sizeof(partition));
	ListItem known;

	if (!map->tracks ||
		(weir_list_find(map->files, ONLY_LIST, item, &known) && known.note == filenode))
		return;
	weir_result_scan(partition, map->desc, take_moved_rows, map);
	weir_result_scan(partition, map->desc, enter_moved_rows, map);
	weir_rowmap_forget_partition(map, partition);
	weir_list_add(map->files, ONLY_LIST, item, 1, filenode);
}

void
weir_rowmap_forget_partition(RowMap *map, Oid partition)
{
	weir_list_add(map->files, ONLY_LIST, WEIR_SLICE(&partition, sizeof(partition)), -1, 0);
}

void
weir_rowmap_abandon(RowMap *map)
{
	weir_lists_abandon(map->by_time);
	weir_store_abandon(map->by_hash);
	weir_lists_abandon(map->twins);
	weir_lists_abandon(map->extents);
}

typedef struct Reindexing
{
	RowMap *map;
	RowMap former; /* the same, but for the format of its images */
	int64 undated;
} Reindexing;

static void
enter_rows_anew(void *arg, const Batch *batch, const ItemPointerData *tids)
{
	Reindexing *reindexing = arg;
	RowMap *map = reindexing->map;
	StringInfo image = makeStringInfo();

	for (int row = 0; row < batch->nrows; row++)
	{
		RowKey key = weir_rowmap_key(map, batch, row, image);

		/* The time is hidden, or in a column that was added after the row. */
		if (key.time != WEIR_TIME_MAX)
			weir_rowmap_keep(map, key, &tids[row]);
		else
		{
			RowKey former = weir_rowmap_key(&reindexing->former, batch, row, image);

			key.time = weir_rowmap_take_claim(map, &former) ? former.time : reindexing->undated;
			weir_rowmap_add(map, key, &tids[row]);
		}
	}
}

void
weir_rowmap_reindex(RowMap *map, int former_columns, int64 undated)
{
	Reindexing reindexing = {map, *map,
							 map->time_column < former_columns ? WEIR_TIME_MAX : undated};

	reindexing.former.format = weir_row_format(map->desc, former_columns, NULL);
	turn_timed_rows_into_claims(map);
	weir_rowmap_abandon(map);
	if (map->tracks)
		weir_result_scan(map->relid, map->desc, enter_rows_anew, &reindexing);
	weir_lists_abandon(map->claims);
}
