/*
 * entries.c
 *		The entries of one store that are in shared memory.
 *
 * Open addressing with linear probing.  Deletion moves later slots back, so no
 * slot is left marked.  Wherever an error can be raised, every allocation is
 * reachable from the table, so whoever comes next can free it all.
 *
 * Each array of slots places hashes by a random multiplier of its own.  Entries
 * may come in the order of their hashes or of another array, and putting those
 * into a growing table with a like placement would take quadratic time.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "shared/memory.h"
#include "state/entries.h"

#define MIN_SLOTS 8
#define MAX_EVICTED 32768
#define PREFETCH_SLOTS 24
#define MOST_BUCKET_BITS 16

/* Leaves room for the record's header, and for a journal row's worth of other records. */
#define MAX_ENTRY_BYTES (1000 * 1024 * 1024)

StaticAssertDecl(sizeof(Entry) % 8 == 0, "values are aligned");

static inline uint32
home_of(const SliceTable *table, uint32 hash)
{
	return (uint32) (hash * table->multiplier >> 32) & table->mask;
}

static inline Entry *
entry_in(const Entries *entries, const EntrySlot *slot)
{
	return dsa_get_address(entries->area, slot->entry);
}

static inline uint32
slot_count(const Entries *entries, int slice)
{
	return entries->slots[slice] ? entries->table->slices[slice].mask + 1 : 0;
}

void
weir_entries_attach(Entries *entries, EntryTable *table)
{
	entries->area = weir_memory_area();
	entries->table = table;
	for (int slice = 0; slice < WEIR_SLICES; slice++)
		entries->slots[slice] = dsa_get_address(entries->area, table->slices[slice].slots);
}

void
weir_entries_clear(Entries *entries)
{
	for (int slice = 0; slice < WEIR_SLICES; slice++)
	{
		const EntrySlot *slots = entries->slots[slice];

		if (slots == NULL)
			continue;
		for (uint32 i = 0; i < slot_count(entries, slice); i++)
			if (DsaPointerIsValid(slots[i].entry))
				dsa_free(entries->area, slots[i].entry);
		dsa_free(entries->area, entries->table->slices[slice].slots);
		entries->slots[slice] = NULL;
	}
	memset(entries->table, 0, sizeof(EntryTable));
}

Entry *
weir_entries_find(const Entries *entries, const EntryKey *key)
{
	const SliceTable *table = &entries->table->slices[weir_slice_of(key->hash)];
	const EntrySlot *slots = entries->slots[weir_slice_of(key->hash)];
	Entry *tombstone = NULL;

	if (slots == NULL)
		return NULL;
	for (uint32 i = home_of(table, key->hash); DsaPointerIsValid(slots[i].entry);
		 i = (i + 1) & table->mask)
	{
		Entry *entry;

		if (slots[i].hash != key->hash)
			continue;
		entry = entry_in(entries, &slots[i]);
		if (entry->space != key->space || !weir_key_matches(key, weir_entry_key(entry)))
			continue;
		if (likely(!entry->deleted))
			return entry;
		if (tombstone == NULL || weir_key_has_bytes(key, weir_entry_key(entry)))
			tombstone = entry;
	}
	return tombstone;
}

int
weir_entries_warm(const Entries *entries, uint32 *hashes, int count)
{
	int absent = 0;

	for (int i = 0; i < count; i++)
	{
		int slice = weir_slice_of(hashes[i]);

		if (entries->slots[slice] != NULL)
			__builtin_prefetch(
				&entries->slots[slice][home_of(&entries->table->slices[slice], hashes[i])]);
	}
	for (int i = 0; i < count; i++)
	{
		const SliceTable *table = &entries->table->slices[weir_slice_of(hashes[i])];
		const EntrySlot *slots = entries->slots[weir_slice_of(hashes[i])];
		uint32 at = home_of(table, hashes[i]);

		while (slots != NULL && DsaPointerIsValid(slots[at].entry) && slots[at].hash != hashes[i])
			at = (at + 1) & table->mask;
		if (slots != NULL && DsaPointerIsValid(slots[at].entry))
			weir_entry_prefetch(entry_in(entries, &slots[at]));
		else
			hashes[absent++] = hashes[i];
	}
	return absent;
}

static inline void
place(const SliceTable *table, EntrySlot *slots, EntrySlot slot)
{
	uint32 i = home_of(table, slot.hash);

	while (DsaPointerIsValid(slots[i].entry))
		i = (i + 1) & table->mask;
	slots[i] = slot;
}

static void
resize(Entries *entries, int slice, uint32 nslots)
{
	SliceTable *table = &entries->table->slices[slice];
	uint32 old_count = slot_count(entries, slice);
	const EntrySlot *old_slots = entries->slots[slice];
	dsa_pointer old = table->slots;
	EntrySlot *slots;

	table->slots = weir_memory_allocate(nslots * sizeof(EntrySlot), DSA_ALLOC_ZERO);
	table->mask = nslots - 1;
	table->multiplier = pg_prng_uint64(&pg_global_prng_state) | 1;

	/* Slices fill evenly, and would all grow in one step if they did so at the same load. */
	table->grow_at = (uint32) (nslots * (0.55 + 0.15 * slice / WEIR_SLICES));
	entries->table->bytes += ((int64) nslots - (int64) old_count) * (int64) sizeof(EntrySlot);
	slots = entries->slots[slice] = dsa_get_address(entries->area, table->slots);

	for (uint32 i = 0; i < old_count; i++)
	{
		if (i + PREFETCH_SLOTS < old_count)
			__builtin_prefetch(&slots[home_of(table, old_slots[i + PREFETCH_SLOTS].hash)]);
		if (DsaPointerIsValid(old_slots[i].entry))
			place(table, slots, old_slots[i]);
	}
	if (DsaPointerIsValid(old))
		dsa_free(entries->area, old);
}

static void
trim_slice(Entries *entries, int slice)
{
	uint32 count = entries->table->slices[slice].count;

	if (slot_count(entries, slice) > 4 * MIN_SLOTS && count < slot_count(entries, slice) / 8)
		resize(entries, slice, pg_nextpower2_32(Max(count * 2, MIN_SLOTS)));
}

void
weir_entries_trim(Entries *entries)
{
	for (int slice = 0; slice < WEIR_SLICES; slice++)
		trim_slice(entries, slice);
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
	int slice = weir_slice_of(key->hash);
	SliceTable *table = &entries->table->slices[slice];
	int32 size = allocation_size(key->bytes.len, value_len, false);
	EntrySlot slot = {.hash = key->hash};
	Entry *entry;

	if (table->count >= table->grow_at)
		resize(entries, slice, Max(slot_count(entries, slice) * 2, MIN_SLOTS));
	slot.entry = weir_memory_allocate(size, 0);
	place(table, entries->slots[slice], slot);
	table->count++;
	entries->table->count++;
	entries->table->bytes += size;

	entry = entry_in(entries, &slot);
	*entry = (Entry){.hash = key->hash,
					 .space = key->space,
					 .key_len = key->bytes.len,
					 .value_len = value_len,
					 .size = size,
					 .dirty_at = WEIR_ENTRY_CLEAN};
	memcpy(entry + 1, key->bytes.data, key->bytes.len);
	return entry;
}

static inline EntrySlot *
slot_of(const Entries *entries, const Entry *entry)
{
	const SliceTable *table = &entries->table->slices[weir_slice_of(entry->hash)];
	EntrySlot *slots = entries->slots[weir_slice_of(entry->hash)];
	uint32 i = home_of(table, entry->hash);

	while (slots[i].hash != entry->hash || entry_in(entries, &slots[i]) != entry)
		i = (i + 1) & table->mask;
	return &slots[i];
}

Entry *
weir_entries_move(Entries *entries, Entry *entry, int value_len)
{
	int32 size = allocation_size(entry->key_len, value_len, value_len > entry->value_len);
	EntrySlot *slot = slot_of(entries, entry);
	dsa_pointer old = slot->entry;
	Entry *moved;

	slot->entry = weir_memory_allocate(size, 0);
	moved = entry_in(entries, slot);
	memcpy(moved, entry,
		   weir_entry_value(entry) - (char *) entry + Min(entry->value_len, value_len));
	moved->size = size;
	moved->value_len = value_len;
	entries->table->bytes += size - entry->size;
	if (entry->unsaved)
		entries->table->unsaved_bytes += size - entry->size;
	dsa_free(entries->area, old);
	return moved;
}

void
weir_entries_remove(Entries *entries, Entry *entry)
{
	SliceTable *table = &entries->table->slices[weir_slice_of(entry->hash)];
	EntrySlot *slots = entries->slots[weir_slice_of(entry->hash)];
	uint32 gap = (uint32) (slot_of(entries, entry) - slots);
	dsa_pointer old = slots[gap].entry;

	/* A later slot moves into the gap unless that would put it before its home. */
	for (uint32 i = (gap + 1) & table->mask; DsaPointerIsValid(slots[i].entry);
		 i = (i + 1) & table->mask)
	{
		if (((i - home_of(table, slots[i].hash)) & table->mask) >= ((i - gap) & table->mask))
		{
			slots[gap] = slots[i];
			gap = i;
		}
	}
	slots[gap] = (EntrySlot){InvalidDsaPointer};
	if (entry->unsaved)
		weir_entries_set_saved(entries, entry);
	table->count--;
	entries->table->count--;
	entries->table->bytes -= entry->size;
	dsa_free(entries->area, old);
}

void
weir_entries_set_unsaved(Entries *entries, Entry *entry)
{
	Assert(!entry->unsaved);
	slot_of(entries, entry)->unsaved = true;
	entry->unsaved = true;
	entries->table->unsaved_count++;
	entries->table->unsaved_bytes += entry->size;
}

static inline int
compare_entries(const HashedEntry *a, const HashedEntry *b)
{
	Record left;
	Record right;

	if (likely(a->hash != b->hash))
		return a->hash < b->hash ? -1 : 1;
	left = weir_entry_record(a->entry);
	right = weir_entry_record(b->entry);
	return weir_record_order(&left, &right);
}

#define ST_SORT sort_entries
#define ST_ELEMENT_TYPE HashedEntry
#define ST_COMPARE(a, b) compare_entries(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* The hashes of a slice are spread evenly, so their next bits nearly sort them. */
static void
sort_slice(HashedEntry *list, int count)
{
	int bits = Min(pg_leftmost_one_pos32(count | 1), MOST_BUCKET_BITS);
	int shift = 32 - WEIR_SLICE_BITS - bits;
	uint32 mask = (1 << bits) - 1;
	int *ends = palloc0((mask + 2) * sizeof(int));
	HashedEntry *copy = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(HashedEntry));

	memcpy(copy, list, count * sizeof(HashedEntry));
	for (int i = 0; i < count; i++)
		ends[(copy[i].hash >> shift & mask) + 1]++;
	for (uint32 bucket = 1; bucket <= mask; bucket++)
		ends[bucket] += ends[bucket - 1];
	for (int i = 0; i < count; i++)
		list[ends[copy[i].hash >> shift & mask]++] = copy[i];
	for (int bucket = 0, start = 0; start < count; start = ends[bucket++])
		if (ends[bucket] - start > 1)
			sort_entries(list + start, ends[bucket] - start);
	pfree(copy);
	pfree(ends);
}

int
weir_entries_most_unsaved(const Entries *entries, int slice)
{
	return (int) Min(entries->table->slices[slice].count, entries->table->unsaved_count);
}

int
weir_entries_take_unsaved(Entries *entries, int slice, HashedEntry *list)
{
	EntrySlot *slots = entries->slots[slice];
	uint32 nslots = slot_count(entries, slice);
	int count = 0;

	for (uint32 i = 0; i < nslots; i++)
	{
		if (!slots[i].unsaved)
			continue;
		slots[i].unsaved = false;
		list[count++] = (HashedEntry){slots[i].hash, entry_in(entries, &slots[i])};
	}
	if (count > 1)
		sort_slice(list, count);
	return count;
}

static pg_attribute_always_inline void
prefetch_entry_in(const Entries *entries, const EntrySlot *slot)
{
	if (DsaPointerIsValid(slot->entry))
		__builtin_prefetch(entry_in(entries, slot));
}

/*
 * The clock algorithm, for one turn at most.  The hand jumps, because emptying
 * neighbouring slots would leave the rest of the table ever more crowded.
 */
int
weir_entries_evict(Entries *entries, int slice, int64 bytes)
{
	SliceTable *table = &entries->table->slices[slice];
	const EntrySlot *slots = entries->slots[slice];
	uint32 nslots = slot_count(entries, slice);
	uint32 stride = (uint32) (nslots * 0.618) | 1;
	int limit = (int) Min(table->count, MAX_EVICTED);
	Entry **chosen = palloc(limit * sizeof(Entry *));
	int count = 0;

	for (uint32 seen = 0; seen < nslots && bytes > 0 && count < limit; seen++)
	{
		Entry *entry;

		table->hand = (table->hand + stride) & table->mask;
		__builtin_prefetch(&slots[(table->hand + stride * 2 * PREFETCH_SLOTS) & table->mask]);
		prefetch_entry_in(entries, &slots[(table->hand + stride * PREFETCH_SLOTS) & table->mask]);
		if (!DsaPointerIsValid(slots[table->hand].entry) || slots[table->hand].unsaved)
			continue;
		entry = entry_in(entries, &slots[table->hand]);
		if (!entry->used)
		{
			chosen[count++] = entry;
			bytes -= entry->size;
		}
		entry->used = false;
	}
	for (int i = 0; i < count; i++)
		weir_entries_remove(entries, chosen[i]);
	pfree(chosen);
	return count;
}

void
weir_entries_visit(const Entries *entries, RecordVisit visit, void *arg)
{
	for (int slice = 0; slice < WEIR_SLICES; slice++)
	{
		const EntrySlot *slots = entries->slots[slice];
		uint32 nslots = slot_count(entries, slice);

		for (uint32 i = 0; i < nslots; i++)
		{
			Record record;

			CHECK_FOR_INTERRUPTS();
			prefetch_entry_in(entries, &slots[(i + PREFETCH_SLOTS) & (nslots - 1)]);
			if (!DsaPointerIsValid(slots[i].entry))
				continue;
			record = weir_entry_record(entry_in(entries, &slots[i]));
			if (record.value.data != NULL)
				visit(arg, &record);
		}
	}
}
