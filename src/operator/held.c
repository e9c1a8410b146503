/*
 * held.c
 *		What an operator holds in private memory during a step, by key.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/held.h"

/* So many keys are looked up side by side. */
#define STRIDE_KEYS 64
#define CACHE_LINE_BYTES 64
#define LEAST_BLOCK_BYTES 1024
#define GREATEST_BLOCK_BYTES (256 * 1024)

typedef struct HeldSlot
{
	const Slice *key; /* which is the start of the entry */
	uint32 hash;
	char status;
} HeldSlot;

#define SH_PREFIX held
#define SH_ELEMENT_TYPE HeldSlot
#define SH_KEY_TYPE const Slice *
#define SH_KEY key
#define SH_HASH_KEY(table, key) weir_key_hash((table)->private_data, *(key))
#define SH_EQUAL(table, a, b) weir_keys_equal((table)->private_data, *(a), *(b))
#define SH_STORE_HASH
#define SH_GET_HASH(table, slot) (slot)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

HeldTable *
weir_held_create(const RowFormat *key, Size entry_size)
{
	HeldTable *table = palloc0(sizeof(HeldTable));

	table->context =
		AllocSetContextCreate(CurrentMemoryContext, "weir held keys", ALLOCSET_START_SMALL_SIZES);
	table->format = key;
	table->entry_size = entry_size;
	return table;
}

void
weir_held_add_block(HeldTable *table, Size size)
{
	Size block_bytes = Min(MemoryContextMemAllocated(table->context, false), GREATEST_BLOCK_BYTES);

	table->free_bytes = Max(Max(block_bytes, LEAST_BLOCK_BYTES), size);
	table->free = MemoryContextAllocHuge(table->context, table->free_bytes);
}

/* The first entry that has the hash, which nearly always has the key too; or NULL. */
static inline const Slice *
likely_entry(const held_hash *slots, uint32 hash)
{
	for (uint32 at = hash & slots->sizemask; slots->data[at].status != held_SH_EMPTY;
		 at = (at + 1) & slots->sizemask)
	{
		Assert(slots->data[at].key != NULL);
		if (slots->data[at].hash == hash)
			return slots->data[at].key;
	}
	return NULL;
}

/* The comparison of rows needs no memcmp() for a short key. */
static inline bool
has_key(const HeldTable *table, const Slice *entry, Slice key)
{
	return table->format ? weir_row_equal(table->format, *entry, key)
						 : weir_slice_equal(*entry, key);
}

static Slice *
add_entry(HeldTable *table, Slice key, uint32 hash)
{
	char *room = weir_held_alloc(table, table->entry_size + key.len);
	Slice *entry = memset(room, 0, table->entry_size);
	bool found;

	*entry = WEIR_SLICE(memcpy(room + table->entry_size, key.data, key.len), key.len);
	held_insert_hash(table->slots, entry, hash, &found);
	table->entries = lappend(table->entries, entry);
	return entry;
}

/*
 * In a large table a key must wait for main memory twice: for its slot, and then for its entry.
 * Each loop here asks for what the next will need, so that the keys wait together.
 */
static void
enter_stride(HeldTable *table, const Slice *keys, int count, const Slice **entries)
{
	uint32 hashes[STRIDE_KEYS];

	for (int i = 0; i < count; i++)
	{
		hashes[i] = weir_key_hash(table->format, keys[i]);
		__builtin_prefetch(&table->slots->data[hashes[i] & table->slots->sizemask]);
	}
	for (int i = 0; i < count; i++)
	{
		entries[i] = likely_entry(table->slots, hashes[i]);
		for (Size at = 0; entries[i] != NULL && at < table->entry_size + CACHE_LINE_BYTES;
			 at += CACHE_LINE_BYTES)
			__builtin_prefetch((const char *) entries[i] + Min(at, table->entry_size));
	}
	for (int i = 0; i < count; i++)
	{
		const HeldSlot *slot;

		if (entries[i] != NULL && has_key(table, entries[i], keys[i]))
			continue;
		slot = held_lookup_hash(table->slots, &keys[i], hashes[i]);
		entries[i] = slot ? slot->key : add_entry(table, keys[i], hashes[i]);
	}
}

void **
weir_held_enter(HeldTable *table, const Slice *keys, int count)
{
	const Slice **entries = palloc(count * sizeof(Slice *));
	MemoryContext caller = MemoryContextSwitchTo(table->context);

	/* A run that begins with a large batch is likely to be much like the last. */
	if (table->slots == NULL)
		table->slots = held_create(table->context,
								   Max(Min(table->expected_entries, (uint32) count * count), count),
								   unconstify(RowFormat *, table->format));
	for (int done = 0; done < count; done += STRIDE_KEYS)
		enter_stride(table, keys + done, Min(count - done, STRIDE_KEYS), entries + done);
	MemoryContextSwitchTo(caller);
	return (void **) entries;
}

bool
weir_held_is_full(const HeldTable *table)
{
	return MemoryContextMemAllocated(table->context, true) > WEIR_HELD_BYTES;
}

void
weir_held_reset(HeldTable *table)
{
	if (table->slots != NULL)
		table->expected_entries = list_length(table->entries);
	MemoryContextReset(table->context);
	table->slots = NULL;
	table->entries = NIL;
	table->free_bytes = 0;
}

int
weir_held_keys_to_warm(const HeldTable *table, int i, Slice *keys)
{
	int count = weir_keys_to_warm(i, list_length(table->entries));

	for (int j = 0; j < count; j++)
		keys[j] = *(const Slice *) list_nth(table->entries, i + j);
	return count;
}
