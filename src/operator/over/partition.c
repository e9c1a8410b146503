/*
 * partition.c
 *		Stores the headers and rows of partitions whose rows arrive in order.
 *
 * Each row is an entry of its own, under its partition's id and its number, so
 * a step journals only the rows that came and went.  Rows that were read back
 * are cached, decoded, until the step ends or the cache is full.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "operator/over/partition.h"

#define CACHE_SLOTS 4096
#define CACHE_BYTES (8 * 1024 * 1024)

/* A stored row is its place, without the padding, and then its columns. */
#define PLACE_SIZE ((int) (offsetof(RowPlace, rejected) + sizeof(bool)))

typedef struct PartitionRowKey
{
	int64 partition;
	int64 index;
} PartitionRowKey;

typedef struct CachedRow
{
	PartitionRowKey key;
	OverRow row;
} CachedRow;

struct Partitions
{
	Store *store;
	const OverNode *node;
	const OverShape *shape;
	TupleDesc desc;
	RowFormat *format;
	Oid time_type;
	SortSupport order; /* by sort column */
	Size match_states_size;
	Space *headers;
	Space *rows;

	OverRow new_row;
	MemoryContext cache_context;
	CachedRow **cache;
	Size cache_bytes;
};

Partitions *
weir_partitions_create(WeirOp *op, const OverShape *shape, const RowFormat *key,
					   Size match_states_size)
{
	Partitions *partitions = palloc0(sizeof(Partitions));
	const OverNode *node = (const OverNode *) op->node;
	TupleDesc desc = node->node.inputs[0]->desc;

	partitions->store = op->store;
	partitions->node = node;
	partitions->shape = shape;
	partitions->desc = desc;
	partitions->format = weir_row_format(desc, desc->natts, NULL);
	partitions->time_type = getBaseType(TupleDescAttr(desc, node->sort[0].column)->atttypid);
	partitions->match_states_size = match_states_size;
	partitions->headers = weir_store_space(op->store, node->node.id, "headers", key);
	partitions->rows = weir_store_space(op->store, node->node.id, "rows", NULL);
	partitions->new_row.values = palloc(desc->natts * sizeof(Datum));
	partitions->new_row.isnull = palloc(desc->natts * sizeof(bool));
	partitions->cache_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir frame rows", ALLOCSET_DEFAULT_SIZES);

	partitions->order = palloc0(node->nsort * sizeof(SortSupportData));
	for (int i = 0; i < node->nsort; i++)
	{
		const SortColumn *sort = &node->sort[i];
		Oid type = TupleDescAttr(desc, sort->column)->atttypid;

		partitions->order[i].ssup_cxt = CurrentMemoryContext;
		partitions->order[i].ssup_collation = sort->collation;
		PrepareSortSupportFromOrderingOp(OidIsValid(sort->sortop)
											 ? sort->sortop
											 : lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr,
										 &partitions->order[i]);
	}
	return partitions;
}

void
weir_partitions_end_step(Partitions *partitions)
{
	MemoryContextReset(partitions->cache_context);
	partitions->cache = NULL;
	partitions->cache_bytes = 0;
}

static void
check_stored_size(Slice stored, Size least)
{
	if (stored.data == NULL || (Size) stored.len < least)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("stored state of a window function is damaged"));
}

Partition *
weir_partition_open(Partitions *partitions, Slice key, bool create)
{
	Slice stored = weir_store_get(partitions->headers, key);
	Size fixed_size = sizeof(PartitionHeader) + partitions->match_states_size;
	Partition *partition;

	if (stored.data == NULL && !create)
		return NULL;

	partition = palloc0(sizeof(Partition));
	partition->owner = partitions;
	partition->key = key;
	partition->match_states = palloc0(partitions->match_states_size);
	initStringInfo(&partition->running);
	if (stored.data == NULL)
	{
		partition->header.id = weir_store_next_id(partitions->store);
		partition->header.timer = WEIR_TIME_MAX;
	}
	else
	{
		check_stored_size(stored, fixed_size);
		memcpy(&partition->header, stored.data, sizeof(PartitionHeader));
		memcpy(partition->match_states, stored.data + sizeof(PartitionHeader),
			   partitions->match_states_size);
		appendBinaryStringInfo(&partition->running, stored.data + fixed_size,
							   stored.len - (int) fixed_size);
	}
	partition->first_new = partition->header.count;
	return partition;
}

static CachedRow *
load_row(Partitions *partitions, PartitionRowKey key)
{
	MemoryContext caller = MemoryContextSwitchTo(partitions->cache_context);
	Slice stored = weir_store_copy(partitions->rows, WEIR_SLICE(&key, sizeof(key)));
	int ncolumns = partitions->desc->natts;
	Size size = sizeof(CachedRow) + ncolumns * (sizeof(Datum) + sizeof(bool));
	CachedRow *cached = palloc(size);

	check_stored_size(stored, PLACE_SIZE);
	cached->key = key;
	cached->row.values = (Datum *) (cached + 1);
	cached->row.isnull = (bool *) (cached->row.values + ncolumns);
	memcpy(&cached->row.place, stored.data, PLACE_SIZE);
	weir_row_decode(partitions->format,
					WEIR_SLICE(stored.data + PLACE_SIZE, stored.len - PLACE_SIZE),
					cached->row.values, cached->row.isnull);
	partitions->cache_bytes += size + stored.len;
	MemoryContextSwitchTo(caller);
	return cached;
}

static OverRow *
stored_row(Partitions *partitions, PartitionRowKey key)
{
	CachedRow **slot;

	if (partitions->cache_bytes > CACHE_BYTES)
		weir_partitions_end_step(partitions);
	if (partitions->cache == NULL)
		partitions->cache =
			MemoryContextAllocZero(partitions->cache_context, CACHE_SLOTS * sizeof(CachedRow *));

	slot = &partitions->cache[(uint64) key.index % CACHE_SLOTS];
	if (*slot == NULL || (*slot)->key.partition != key.partition || (*slot)->key.index != key.index)
		*slot = load_row(partitions, key);
	return &(*slot)->row;
}

const OverRow *
weir_partition_row(Partition *partition, int64 index)
{
	OverRow *row = &partition->owner->new_row;
	int64 position = index - partition->first_new;

	Assert(index >= 0 && index < partition->header.count);
	CHECK_FOR_INTERRUPTS();
	if (position < 0)
		return stored_row(partition->owner, (PartitionRowKey){partition->header.id, index});
	row->place = partition->places[position];
	weir_batch_get_row(partition->batch, partition->batch_rows[position], row->values, row->isnull);
	return row;
}

void
weir_partition_mark_rejected(Partition *partition, int64 index)
{
	PartitionRowKey key = {partition->header.id, index};
	Slice key_bytes = WEIR_SLICE(&key, sizeof(key));
	Space *rows = partition->owner->rows;

	if (index >= partition->first_new)
	{
		partition->places[index - partition->first_new].rejected = true;
		return;
	}
	stored_row(partition->owner, key)->place.rejected = true;
	weir_store_modify(rows, key_bytes,
					  weir_store_get(rows, key_bytes).len)[offsetof(RowPlace, rejected)] = true;
}

static bool
is_peer_of_last(Partition *partition, const Batch *batch, int row)
{
	const Partitions *partitions = partition->owner;
	const OverRow *last = weir_partition_row(partition, partition->header.count - 1);

	for (int i = 0; i < partitions->node->nsort; i++)
	{
		int column = partitions->node->sort[i].column;

		if (ApplySortComparator(
				last->values[column], last->isnull[column], batch->columns[column].values[row],
				weir_column_isnull(&batch->columns[column], row), &partitions->order[i]) != 0)
			return false;
	}
	return true;
}

void
weir_partition_append(Partition *partition, const Batch *batch, const int32 *rows, int nrows)
{
	const Partitions *partitions = partition->owner;
	const Column *times = &batch->columns[partitions->node->sort[0].column];
	PartitionHeader *header = &partition->header;

	partition->batch = batch;
	partition->batch_rows = rows;
	partition->places = palloc(nrows * sizeof(RowPlace));
	for (int i = 0; i < nrows; i++)
	{
		int64 time = weir_column_isnull(times, rows[i])
						 ? WEIR_TIME_MAX
						 : weir_time_from_datum(times->values[rows[i]], partitions->time_type);

		if (partitions->shape->needs_groups && header->count > 0 &&
			(time != header->last_time ||
			 (partitions->node->nsort > 1 && !is_peer_of_last(partition, batch, rows[i]))))
			header->last_group++;
		partition->places[i] = (RowPlace){.time = time, .group = header->last_group};
		header->last_time = time;
		header->count++;
	}
}

static void
delete_rows(Partition *partition, int64 end)
{
	PartitionRowKey key = {partition->header.id,
						   Max(partition->header.kept, partition->owner->shape->first_rows)};

	for (; key.index < Min(end, partition->first_new); key.index++)
	{
		CHECK_FOR_INTERRUPTS();
		weir_store_delete(partition->owner->rows, WEIR_SLICE(&key, sizeof(key)));
	}
}

void
weir_partition_save(Partition *partition, int64 keep_from)
{
	const Partitions *partitions = partition->owner;
	PartitionHeader *header = &partition->header;
	StringInfoData bytes;

	delete_rows(partition, keep_from);
	header->kept = Max(header->kept, keep_from);

	initStringInfo(&bytes);
	for (PartitionRowKey key = {header->id, partition->first_new}; key.index < header->count;
		 key.index++)
	{
		int64 position = key.index - partition->first_new;

		if (key.index < header->kept && key.index >= partitions->shape->first_rows)
			continue;
		appendBinaryStringInfo(&bytes, (char *) &partition->places[position], PLACE_SIZE);
		weir_row_encode_at(partitions->format, partition->batch, partition->batch_rows[position],
						   &bytes);
		weir_store_put(partitions->rows, WEIR_SLICE(&key, sizeof(key)), WEIR_SLICE_OF(&bytes));
		resetStringInfo(&bytes);
	}

	appendBinaryStringInfo(&bytes, (char *) header, sizeof(PartitionHeader));
	appendBinaryStringInfo(&bytes, partition->match_states, (int) partitions->match_states_size);
	appendBinaryStringInfo(&bytes, partition->running.data, partition->running.len);
	weir_store_put(partitions->headers, partition->key, WEIR_SLICE_OF(&bytes));
}

void
weir_partition_drop(Partition *partition)
{
	delete_rows(partition, partition->header.count);
	weir_store_delete(partition->owner->headers, partition->key);
}

Batch *
weir_batch_of_row(TupleDesc desc, const Datum *values, const bool *isnull)
{
	Batch *batch = weir_batch_create(desc, 1);

	for (int i = 0; i < desc->natts; i++)
		batch->columns[i] = (Column){.values = &values[i], .isnull = &isnull[i]};
	return batch;
}
