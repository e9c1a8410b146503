/*
 * changes.c
 *		Turns a run of weighted rows into the fewest insertions, updates and deletions.
 *
 * Rows are summed by their key in the row map, so one that went and came back
 * is not written.  A row that went is then paired with one that came if their
 * identity columns agree.  That is only a hint: any pairing gives the same table.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "output/changes.h"

/* Rows are cut from blocks that start at the first size and double up to the second. */
#define FIRST_BLOCK_BYTES 1024
#define LAST_BLOCK_BYTES (256 * 1024)

#define PREFETCH_ROWS 8

typedef struct RowSlot
{
	const RowKey *key; /* which is the start of a NetRow */
	uint32 hash;
	char status;
} RowSlot;

static inline uint32
hash_key(RowKey key)
{
	return (uint32) key.hash ^ murmurhash32((uint32) key.time);
}

#define SH_PREFIX rows
#define SH_ELEMENT_TYPE RowSlot
#define SH_KEY_TYPE const RowKey *
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_key(*(key))
#define SH_EQUAL(table, a, b) ((a)->hash == (b)->hash && (a)->time == (b)->time)
#define SH_STORE_HASH

/*
 * By default a long run of slots is taken for a sign of bad hashes, and doubles the table.  A large
 * one has such runs by chance when three quarters full, and its size counts towards spilling.
 */
#define SH_GROW_MAX_DIB 100
#define SH_GROW_MAX_MOVE 2000
#define SH_GET_HASH(table, slot) (slot)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct ChangeSet
{
	const RowMap *map;
	RowFormat *identity; /* NULL if rows have none */
	bool hidden_time;
	StringInfoData buffer;

	MemoryContext context; /* holds all of the following */
	rows_hash *rows;	   /* NULL until there is one */
	uint32 expected_rows;
	NetRow *first;
	NetRow **last_link;
	int64 nadded;
	int64 net_count; /* the sum of the rows' counts */
	int64 ngone;	 /* the same of those below 0, without the sign */
	char *free;
	Size free_bytes;
	Size block_bytes;
};

static bool
hides_identity(const ViewPlan *plan)
{
	const PlanNode *root = weir_plan_root(plan);
	bool hides = !root->has_identity;

	for (int i = plan->nresult; i < root->desc->natts; i++)
		hides |= root->traits[i].identity;
	return hides;
}

ChangeSet *
weir_changes_create(const ViewPlan *plan, const RowMap *map, const ManifestEntry *entry)
{
	const PlanNode *root = weir_plan_root(plan);
	ChangeSet *set = palloc0(sizeof(ChangeSet));

	/* The table's rows lack a hidden identity.  Those that gain a column are known by the others.
	 */
	if ((entry->chores & CHORE_REDRAW) && entry->former_columns < plan->nresult &&
		hides_identity(plan))
		set->identity = weir_row_format(root->desc, entry->former_columns, NULL);
	else if (root->has_identity)
	{
		int *columns = palloc(root->desc->natts * sizeof(int));
		int count = 0;

		for (int i = 0; i < root->desc->natts; i++)
			if (root->traits[i].identity)
				columns[count++] = i;
		set->identity = weir_row_format(root->desc, count, columns);
	}
	set->map = map;
	set->hidden_time = map->time_column >= plan->nresult;
	initStringInfo(&set->buffer);
	set->context =
		AllocSetContextCreate(CurrentMemoryContext, "weir changes", ALLOCSET_DEFAULT_SIZES);
	weir_changes_clear(set);
	return set;
}

void
weir_changes_clear(ChangeSet *set)
{
	/* The next run is likely to be much like this one. */
	if (set->rows != NULL)
		set->expected_rows = set->rows->members;
	MemoryContextReset(set->context);
	set->rows = NULL;
	set->first = NULL;
	set->last_link = &set->first;
	set->nadded = 0;
	set->net_count = 0;
	set->ngone = 0;
	set->free_bytes = 0;
	set->block_bytes = FIRST_BLOCK_BYTES;
}

/* A row that came many times is held once, but makes a change each time. */
int64
weir_changes_memory(const ChangeSet *set)
{
	return (int64) MemoryContextMemAllocated(set->context, false) +
		   set->nadded * (int64) sizeof(Change);
}

static NetRow *
new_row(ChangeSet *set, RowKey key, Slice image)
{
	Size size = MAXALIGN(sizeof(NetRow) + image.len);
	NetRow *row;

	if (size > set->free_bytes)
	{
		set->free_bytes = Max(size, set->block_bytes);
		set->free = MemoryContextAllocHuge(set->context, set->free_bytes);
		set->block_bytes = Min(set->block_bytes * 2, LAST_BLOCK_BYTES);
	}
	row = (NetRow *) set->free;
	set->free += size;
	set->free_bytes -= size;

	*row = (NetRow){.key = key, .image = WEIR_SLICE(row + 1, image.len)};
	memcpy(row + 1, image.data, image.len);
	*set->last_link = row;
	set->last_link = &row->next;
	return row;
}

static inline void
add_weight(ChangeSet *set, NetRow *row, int weight)
{
	set->ngone += Max(-row->count - weight, 0) - Max(-row->count, 0);
	set->net_count += weight;
	row->count += weight;
	set->nadded++;
}

static inline NetRow *
count_row(ChangeSet *set, int weight, RowKey key, Slice image)
{
	RowSlot *slot;
	NetRow *row;
	bool found;

	if (set->rows == NULL)
		set->rows = rows_create(set->context, Max(set->expected_rows / 2, 16), NULL);
	slot = rows_insert(set->rows, &key, &found);
	if (!found)
		slot->key = &new_row(set, key, image)->key;
	row = (NetRow *) slot->key;
	add_weight(set, row, weight);
	return row;
}

static inline void
note_identity(NetRow *row, int weight, Slice identity)
{
	row->identity[weight > 0 ? CAME : WENT] =
		hash_bytes_extended((const unsigned char *) identity.data, identity.len, 0);
}

void
weir_changes_add_batch(ChangeSet *set, const Batch *batch)
{
	Slice *images = weir_rows_encode(set->map->format, batch, NULL, batch->nrows, 0, 0);
	Slice *identities =
		set->identity ? weir_rows_encode(set->identity, batch, NULL, batch->nrows, 0, 0) : NULL;
	RowKey *keys = palloc(batch->nrows * sizeof(RowKey));

	for (int row = 0; row < batch->nrows; row++)
		keys[row] = weir_rowmap_key_of_image(set->map, batch, row, images[row]);
	for (int row = 0; row < batch->nrows; row++)
	{
		int weight = weir_batch_weight(batch, row);
		NetRow *net = count_row(set, weight, keys[row], images[row]);

		if (row + PREFETCH_ROWS < batch->nrows)
			__builtin_prefetch(
				&set->rows->data[hash_key(keys[row + PREFETCH_ROWS]) & set->rows->sizemask]);
		if (identities != NULL)
			note_identity(net, weight, identities[row]);
	}
}

void
weir_changes_add(ChangeSet *set, const Batch *batch, int row, int weight, RowKey key, Slice image)
{
	NetRow *net = count_row(set, weight, key, image);

	if (set->identity != NULL)
	{
		resetStringInfo(&set->buffer);
		weir_row_encode_at(set->identity, batch, row, &set->buffer);
		note_identity(net, weight, WEIR_SLICE_OF(&set->buffer));
	}
}

void
weir_changes_add_again(ChangeSet *set, const NetRow *row)
{
	NetRow *net = new_row(set, row->key, row->image);

	Assert(set->rows == NULL);
	add_weight(set, net, row->count > 0 ? 1 : -1);
	memcpy(net->identity, row->identity, sizeof(row->identity));
}

const NetRow *
weir_changes_rows(const ChangeSet *set)
{
	return set->first;
}

Pairing
weir_changes_pairing(const ChangeSet *set)
{
	return set->identity != NULL ? PAIR_BY_IDENTITY : set->hidden_time ? PAIR_BY_IMAGE : PAIR_NONE;
}

static inline uint64
match_key(const NetRow *row, bool by_image, int direction)
{
	return by_image ? row->key.hash : row->identity[direction];
}

/* Gives changes that lack an old row one that went and matches, and counts that one off. */
static void
match(ChangeSet *set, Change *changes, int64 count, NetRow **gone, int64 ngone, bool by_image)
{
	uint64 mask = pg_nextpower2_64(2 * ngone) - 1;
	NetRow **chains = MemoryContextAllocExtended(set->context, (mask + 1) * sizeof(NetRow *),
												 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	for (int64 i = 0; i < ngone; i++)
	{
		NetRow **chain = &chains[match_key(gone[i], by_image, WENT) & mask];

		if (i + PREFETCH_ROWS < ngone)
			__builtin_prefetch(gone[i + PREFETCH_ROWS]->identity);
		if (gone[i]->count == 0)
			continue;
		gone[i]->next_candidate = *chain;
		*chain = gone[i];
	}
	for (int64 i = 0; i < count; i++)
	{
		uint64 key = match_key(changes[i].new, by_image, CAME);
		NetRow **link = &chains[key & mask];

		if (i + 3 * PREFETCH_ROWS < count)
		{
			const Change *ahead = &changes[i + PREFETCH_ROWS];

			__builtin_prefetch(ahead[2 * PREFETCH_ROWS].new->identity);
			__builtin_prefetch(&chains[match_key(ahead[PREFETCH_ROWS].new, by_image, CAME) & mask]);
			__builtin_prefetch(chains[match_key(ahead->new, by_image, CAME) & mask]);
		}
		if (changes[i].old != NULL)
			continue;
		while (*link != NULL && match_key(*link, by_image, WENT) != key)
			link = &(*link)->next_candidate;
		if ((changes[i].old = *link) != NULL && ++(*link)->count == 0)
			*link = (*link)->next_candidate;
	}
	pfree(chains);
}

Change *
weir_changes_pair(ChangeSet *set, int64 *count)
{
	NetRow **gone = MemoryContextAllocHuge(set->context, set->ngone * sizeof(NetRow *));
	Change *came =
		MemoryContextAllocHuge(set->context, (2 * set->ngone + set->net_count) * sizeof(Change));
	int64 ncame = 0;
	int64 ngone = 0;
	Change *first;

	/* The deletions, however many are left, go in front. */
	came += set->ngone;
	for (NetRow *row = set->first; row != NULL; row = row->next)
	{
		/* Rows lie end to end, so their lengths suggest where a later one is. */
		__builtin_prefetch((char *) row +
						   PREFETCH_ROWS * MAXALIGN(sizeof(NetRow) + row->image.len));
		for (int64 i = 0; i < row->count; i++)
			came[ncame++] = (Change){.new = row};
		if (row->count < 0)
			gone[ngone++] = row;
	}
	Assert(ncame == set->ngone + set->net_count);
	if (ngone > 0 && ncame > 0 && set->hidden_time)
		match(set, came, ncame, gone, ngone, true);
	if (ngone > 0 && ncame > 0 && set->identity != NULL)
		match(set, came, ncame, gone, ngone, false);

	first = came;
	while (ngone-- > 0)
		for (int64 i = gone[ngone]->count; i < 0; i++)
			*--first = (Change){.old = gone[ngone]};
	*count = came + ncame - first;
	return first;
}
