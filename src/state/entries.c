/*
 * entries.c
 *		The entries of one store that are in shared memory.
 *
 * Open addressing with linear probing.  Deletion moves later slots back, so
 * there are no tombstones.  Wherever an error can be raised, every allocation
 * is reachable from the table, so whoever comes next can free it all.
 *
 * Each array of slots places hashes by a random multiplier of its own.  A
 * compacted journal lists entries in slot order, and loading them in that order
 * into a growing table with the same placement would take quadratic time.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "shared/memory.h"
#include "state/entries.h"

#define MIN_SLOTS 16
#define MAX_COLDEST 65536
#define PREFETCH_SLOTS 24

/* Leaves room for the record's header, and for a journal row's worth of other records. */
#define MAX_ENTRY_BYTES (1000 * 1024 * 1024)

StaticAssertDecl(sizeof(Entry) % 8 == 0, "values are aligned");

static inline uint64
home_of(const EntryTable *table, uint32 hash)
{
	return (hash * table->multiplier >> 32) & table->mask;
}

static inline Entry *
entry_in(const Entries *entries, uint64 position)
{
	return dsa_get_address(entries->area, entries->slots[position].entry);
}

static inline uint64
slot_count(const Entries *entries)
{
	return entries->slots ? entries->table->mask + 1 : 0;
}

void
weir_entries_attach(Entries *entries, EntryTable *table)
{
	entries->area = weir_memory_area();
	entries->table = table;
	entries->slots = dsa_get_address(entries->area, table->slots);
}

void
weir_entries_clear(Entries *entries)
{
	for (uint64 i = 0; i < slot_count(entries); i++)
		if (DsaPointerIsValid(entries->slots[i].entry))
			dsa_free(entries->area, entries->slots[i].entry);
	if (entries->slots)
		dsa_free(entries->area, entries->table->slots);
	memset(entries->table, 0, sizeof(EntryTable));
	entries->slots = NULL;
}

Entry *
weir_entries_find(const Entries *entries, const EntryKey *key)
{
	const EntrySlot *slots = entries->slots;
	uint64 mask = entries->table->mask;

	if (slots == NULL)
		return NULL;
	for (uint64 i = home_of(entries->table, key->hash); DsaPointerIsValid(slots[i].entry);
		 i = (i + 1) & mask)
	{
		Entry *entry;

		if (slots[i].hash != key->hash)
			continue;
		entry = entry_in(entries, i);
		if (entry->space == key->space && weir_key_matches(key, weir_entry_key(entry)))
			return entry;
	}
	return NULL;
}

void
weir_entries_warm(const Entries *entries, const uint32 *hashes, int count)
{
	const EntryTable *table = entries->table;
	const EntrySlot *slots = entries->slots;

	for (int i = 0; i < count; i++)
		__builtin_prefetch(&slots[home_of(table, hashes[i])]);
	for (int i = 0; i < count; i++)
	{
		uint64 at = home_of(table, hashes[i]);

		while (DsaPointerIsValid(slots[at].entry) && slots[at].hash != hashes[i])
			at = (at + 1) & table->mask;
		if (DsaPointerIsValid(slots[at].entry))
			weir_entry_prefetch(entry_in(entries, at));
	}
}

static void
place(Entries *entries, EntrySlot slot)
{
	uint64 i = home_of(entries->table, slot.hash);

	while (DsaPointerIsValid(entries->slots[i].entry))
		i = (i + 1) & entries->table->mask;
	entries->slots[i] = slot;
}

static void
resize(Entries *entries, uint64 nslots)
{
	EntryTable *table = entries->table;
	uint64 old_count = slot_count(entries);
	const EntrySlot *old_slots = entries->slots;
	dsa_pointer old = table->slots;

	table->slots = weir_memory_allocate(nslots * sizeof(EntrySlot), DSA_ALLOC_ZERO);
	table->mask = nslots - 1;
	table->multiplier = pg_prng_uint64(&pg_global_prng_state) | 1;
	table->bytes += ((int64) nslots - (int64) old_count) * (int64) sizeof(EntrySlot);
	entries->slots = dsa_get_address(entries->area, table->slots);

	for (uint64 i = 0; i < old_count; i++)
	{
		if (i + PREFETCH_SLOTS < old_count)
			__builtin_prefetch(&entries->slots[home_of(table, old_slots[i + PREFETCH_SLOTS].hash)]);
		if (DsaPointerIsValid(old_slots[i].entry))
			place(entries, old_slots[i]);
	}
	if (DsaPointerIsValid(old))
		dsa_free(entries->area, old);
}

/* It grows when five eighths are taken, and this says so from nine sixteenths on. */
int64
weir_entries_next_growth(const EntryTable *table)
{
	int64 nslots = (int64) table->mask + 1;

	return table->count > nslots / 16 * 9 ? 2 * nslots * (int64) sizeof(EntrySlot) : 0;
}

void
weir_entries_trim(Entries *entries)
{
	uint64 count = entries->table->count;

	if (slot_count(entries) > MIN_SLOTS && count < slot_count(entries) / 8)
		resize(entries, pg_nextpower2_64(Max(count * 2, MIN_SLOTS)));
}

/*
 * Sizes go up in quarters of a power of two, much as the allocator's own do.
 * A value that has grown once gets a step more, as it is likely to go on.
 */
static int32
allocation_size(int key_len, int value_len, bool growing)
{
	int64 needed = sizeof(Entry) + TYPEALIGN(8, key_len) + (int64) value_len;
	int64 power;
	int64 step;

	if (needed > MAX_ENTRY_BYTES)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("state of one group or row exceeds the maximum of %d bytes", MAX_ENTRY_BYTES));
	power = pg_nextpower2_32((uint32) needed);
	step = Max(power / 8, 8);
	return (int32) Min(TYPEALIGN64(step, needed) + (growing ? step : 0), power);
}

Entry *
weir_entries_insert(Entries *entries, const EntryKey *key, int value_len)
{
	EntryTable *table = entries->table;
	int32 size = allocation_size(key->bytes.len, value_len, false);
	EntrySlot slot = {.hash = key->hash};
	Entry *entry;

	if ((uint64) table->count >= slot_count(entries) / 8 * 5)
		resize(entries, Max(slot_count(entries) * 2, MIN_SLOTS));
	slot.entry = weir_memory_allocate(size, 0);
	place(entries, slot);
	table->count++;
	table->bytes += size;

	entry = dsa_get_address(entries->area, slot.entry);
	*entry = (Entry){.hash = key->hash,
					 .space = key->space,
					 .key_len = key->bytes.len,
					 .value_len = value_len,
					 .size = size,
					 .dirty_at = WEIR_ENTRY_CLEAN};
	memcpy(entry + 1, key->bytes.data, key->bytes.len);
	return entry;
}

static uint64
position_of(const Entries *entries, const Entry *entry)
{
	uint64 i = home_of(entries->table, entry->hash);

	while (entries->slots[i].hash != entry->hash || entry_in(entries, i) != entry)
		i = (i + 1) & entries->table->mask;
	return i;
}

Entry *
weir_entries_move(Entries *entries, Entry *entry, int value_len)
{
	int32 size = allocation_size(entry->key_len, value_len, value_len > entry->value_len);
	EntrySlot *slot = &entries->slots[position_of(entries, entry)];
	dsa_pointer old = slot->entry;
	Entry *moved;

	slot->entry = weir_memory_allocate(size, 0);
	moved = dsa_get_address(entries->area, slot->entry);
	memcpy(moved, entry,
		   weir_entry_value(entry) - (char *) entry + Min(entry->value_len, value_len));
	moved->size = size;
	moved->value_len = value_len;
	entries->table->bytes += size - entry->size;
	dsa_free(entries->area, old);
	return moved;
}

void
weir_entries_remove(Entries *entries, Entry *entry)
{
	EntryTable *table = entries->table;
	EntrySlot *slots = entries->slots;
	uint64 gap = position_of(entries, entry);
	dsa_pointer old = slots[gap].entry;

	/* A later slot moves into the gap unless that would put it before its home. */
	for (uint64 i = (gap + 1) & table->mask; DsaPointerIsValid(slots[i].entry);
		 i = (i + 1) & table->mask)
	{
		if (((i - home_of(table, slots[i].hash)) & table->mask) >= ((i - gap) & table->mask))
		{
			slots[gap] = slots[i];
			gap = i;
		}
	}
	slots[gap].entry = InvalidDsaPointer;
	table->count--;
	table->bytes -= entry->size;
	dsa_free(entries->area, old);
}

static inline void
prefetch_entry_in(const Entries *entries, uint64 position)
{
	position &= entries->table->mask;
	if (DsaPointerIsValid(entries->slots[position].entry))
		weir_entry_prefetch(entry_in(entries, position));
}

Entry *
weir_entries_next(const Entries *entries, uint64 *position)
{
	while (*position < slot_count(entries))
	{
		uint64 i = (*position)++;

		prefetch_entry_in(entries, i + PREFETCH_SLOTS);
		if (DsaPointerIsValid(entries->slots[i].entry))
			return entry_in(entries, i);
	}
	return NULL;
}

static int
compare_hashes(const void *a, const void *b)
{
	uint32 left = ((const EntrySlot *) a)->hash;
	uint32 right = ((const EntrySlot *) b)->hash;

	return (left > right) - (left < right);
}

/*
 * The clock algorithm, for one turn at most.  The hand jumps, because emptying
 * neighbouring slots would leave the rest of the table ever more crowded.
 */
Entry **
weir_entries_coldest(Entries *entries, int64 bytes, int *count)
{
	EntryTable *table = entries->table;
	uint64 stride = (uint64) (slot_count(entries) * 0.618) | 1;
	int limit = (int) Min(table->count, MAX_COLDEST);
	EntrySlot *chosen = palloc(limit * sizeof(EntrySlot));
	Entry **coldest = palloc(limit * sizeof(Entry *));

	*count = 0;
	for (uint64 seen = 0; seen < slot_count(entries) && bytes > 0 && *count < limit; seen++)
	{
		Entry *entry;

		table->hand = (table->hand + stride) & table->mask;
		__builtin_prefetch(
			&entries->slots[(table->hand + stride * 2 * PREFETCH_SLOTS) & table->mask]);
		prefetch_entry_in(entries, table->hand + stride * PREFETCH_SLOTS);
		if (!DsaPointerIsValid(entries->slots[table->hand].entry))
			continue;
		entry = entry_in(entries, table->hand);
		if (!entry->used)
		{
			chosen[(*count)++] = entries->slots[table->hand];
			bytes -= entry->size;
		}
		entry->used = false;
	}
	qsort(chosen, *count, sizeof(EntrySlot), compare_hashes);
	for (int i = 0; i < *count; i++)
		coldest[i] = dsa_get_address(entries->area, chosen[i].entry);
	return coldest;
}
