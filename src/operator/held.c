/*
 * held.c
 *		What an operator holds in private memory during a step, by key.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/held.h"

#define PREFETCH_KEYS 8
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

/* Asks for the slot of a key that is further ahead, and the entry of one that is nearer. */
static inline void
prefetch(const HeldTable *table, const uint32 *hashes, int remaining)
{
	const held_hash *slots = table->slots;
	const HeldSlot *slot;

	if (remaining <= 2 * PREFETCH_KEYS)
		return;
	__builtin_prefetch(&slots->data[hashes[2 * PREFETCH_KEYS] & slots->sizemask]);

	/* A crowded table has many keys just behind their places. */
	for (uint32 i = 0; i < 3; i++)
	{
		slot = &slots->data[(hashes[PREFETCH_KEYS] + i) & slots->sizemask];
		if (slot->hash != hashes[PREFETCH_KEYS])
			continue;
		__builtin_prefetch(slot->key);
		__builtin_prefetch((const void *) ((uintptr_t) slot->key + table->entry_size));
		return;
	}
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

void **
weir_held_enter(HeldTable *table, const Slice *keys, int count)
{
	void **entries = palloc(count * sizeof(void *));
	uint32 *hashes = palloc(count * sizeof(uint32));
	MemoryContext caller;

	for (int i = 0; i < count; i++)
		hashes[i] = weir_key_hash(table->format, keys[i]);
	caller = MemoryContextSwitchTo(table->context);

	/* A run that begins with a large batch is likely to be much like the last. */
	if (table->slots == NULL)
		table->slots = held_create(table->context,
								   Max(Min(table->expected_entries, 64 * (uint32) count), count),
								   unconstify(RowFormat *, table->format));
	for (int i = 0; i < count; i++)
	{
		const HeldSlot *slot;

		prefetch(table, hashes + i, count - i);
		slot = held_lookup_hash(table->slots, &keys[i], hashes[i]);
		entries[i] = slot ? unconstify(Slice *, slot->key) : add_entry(table, keys[i], hashes[i]);
	}
	MemoryContextSwitchTo(caller);
	pfree(hashes);
	return entries;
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
