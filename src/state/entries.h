/*
 * entries.h
 *		The entries of one store that are in shared memory: hash tables in the DSA area.
 *
 * There is a table for each slice of the range of hashes, so that a slice can be
 * checkpointed by itself, and no step has to move all slots to a larger array.
 */
#ifndef WEIR_STATE_ENTRIES_H
#define WEIR_STATE_ENTRIES_H

#include "utils/dsa.h"

#include "batch/row.h"
#include "state/record.h"

#define WEIR_SLICE_BITS 6
#define WEIR_SLICES (1 << WEIR_SLICE_BITS)

#define WEIR_ENTRY_CLEAN (-1)

/* The key follows, and then the value at the next multiple of 8. */
typedef struct Entry
{
	uint32 hash;
	uint32 space : WEIR_SPACE_BITS;
	uint32 unsaved : 1;	   /* newer than the runs, and so cannot be evicted */
	uint32 stored : 1;	   /* the runs may have a value for it */
	uint32 journalled : 1; /* replaying the journal would give it a value */
	uint32 deleted : 1;	   /* a tombstone, which is there only to say so to those two */
	uint32 used : 1;	   /* since eviction last came by */
	int32 key_len;
	int32 value_len;
	int32 size;		/* of the allocation */
	int32 dirty_at; /* its place in the running step's list of changes, or WEIR_ENTRY_CLEAN */
} Entry;

typedef struct EntrySlot
{
	dsa_pointer entry;
	uint32 hash;
	bool unsaved; /* as in the entry, which a search then need not fetch */
} EntrySlot;

typedef struct SliceTable
{
	dsa_pointer slots;
	uint64 multiplier;
	uint32 mask; /* the number of slots, less one */
	uint32 count;
	uint32 grow_at;
	uint32 hand;
} SliceTable;

/* The shared part.  All zeros is empty. */
typedef struct EntryTable
{
	int64 count;
	int64 bytes; /* allocated for slots and entries */
	int64 unsaved_count;
	int64 unsaved_bytes;
	SliceTable slices[WEIR_SLICES];
} EntryTable;

/* One process's way into a table, valid until another process changes it. */
typedef struct Entries
{
	dsa_area *area;
	EntryTable *table;
	EntrySlot *slots[WEIR_SLICES];
} Entries;

/* What a lookup asks for.  A NULL format compares bytes. */
typedef struct EntryKey
{
	uint32 hash;
	uint32 space;
	Slice bytes;
	const RowFormat *format;
} EntryKey;

/* An entry in a list that is to be sorted. */
typedef struct HashedEntry
{
	uint32 hash;
	Entry *entry;
} HashedEntry;

extern void weir_entries_attach(Entries *entries, EntryTable *table);

/* Frees the entries and the slots. */
extern void weir_entries_clear(Entries *entries);

/*
 * An entry is told from others by its bytes, but a format may make several equal.
 * If 1.0 is deleted and 1.00 added, there is a tombstone for the one and a value
 * for the other.  A search for either finds the value.  Failing that, it finds
 * the tombstone that has its own bytes, or else any.
 */
extern Entry *weir_entries_find(const Entries *entries, const EntryKey *key);

/*
 * Asks the processor for the slots of these hashes, and then for their entries.
 * Moves those that have none to the front, and returns their number.
 */
extern int weir_entries_warm(const Entries *entries, uint32 *hashes, int count);

/* The key's bytes must be new.  The entry has no flags, and its value is not initialized. */
extern Entry *weir_entries_insert(Entries *entries, const EntryKey *key, int value_len);

/* Moves an entry to an allocation that suits the new length, keeping the bytes that fit. */
extern Entry *weir_entries_move(Entries *entries, Entry *entry, int value_len);
extern void weir_entries_remove(Entries *entries, Entry *entry);

extern void weir_entries_set_unsaved(Entries *entries, Entry *entry);

/*
 * Lists a slice's unsaved entries in the order of a run, and returns their number.
 * The caller must pass each to weir_entries_set_saved().
 */
extern int weir_entries_take_unsaved(Entries *entries, int slice, HashedEntry *list);
extern int weir_entries_most_unsaved(const Entries *entries, int slice);

/* Removes saved entries that have not been used lately, up to about so many bytes.  How many? */
extern int weir_entries_evict(Entries *entries, int slice, int64 bytes);

/* Gives back the slots of tables that have become sparse. */
extern void weir_entries_trim(Entries *entries);

/* Shows each entry but tombstones to visit, which may not change the table. */
extern void weir_entries_visit(const Entries *entries, RecordVisit visit, void *arg);

static inline int
weir_slice_of(uint32 hash)
{
	return (int) (hash >> (32 - WEIR_SLICE_BITS));
}

/* The least hash of a slice, or one more than the greatest of the slice before. */
static inline int64
weir_slice_start(int slice)
{
	return (int64) slice << (32 - WEIR_SLICE_BITS);
}

static inline void
weir_entries_set_saved(Entries *entries, Entry *entry)
{
	Assert(entry->unsaved);
	entry->unsaved = false;
	entries->table->unsaved_count--;
	entries->table->unsaved_bytes -= entry->size;
}

/* The header, the key and the start of the value. */
static pg_attribute_always_inline void
weir_entry_prefetch(const Entry *entry)
{
	__builtin_prefetch(entry);
	__builtin_prefetch((const char *) entry + 64);
}

/* Once the header is there: more of a long value, until the processor would go on by itself. */
static pg_attribute_always_inline void
weir_entry_prefetch_rest(const Entry *entry)
{
	for (int at = 128; at < Min(entry->size, 512); at += 64)
		__builtin_prefetch((const char *) entry + at);
}

/* How far ahead a loop over entries should ask for them. */
#define WEIR_PREFETCH_ENTRIES 16

static inline Slice
weir_entry_key(const Entry *entry)
{
	return WEIR_SLICE(entry + 1, entry->key_len);
}

static inline char *
weir_entry_value(const Entry *entry)
{
	return (char *) (entry + 1) + TYPEALIGN(8, entry->key_len);
}

static inline Record
weir_entry_record(const Entry *entry)
{
	return (Record){entry->hash, entry->space, weir_entry_key(entry),
					WEIR_SLICE(entry->deleted ? NULL : weir_entry_value(entry), entry->value_len)};
}

/* Whether a value of that length fits the entry's allocation, and does not waste most of it. */
static inline bool
weir_entry_suits(const Entry *entry, int value_len)
{
	int64 needed = weir_entry_value(entry) - (const char *) entry + (int64) value_len;

	return needed <= entry->size && needed >= entry->size / 3;
}

/* The key by which a record's entry, and no other, is found. */
static inline EntryKey
weir_key_of(const Record *record)
{
	return (EntryKey){record->hash, record->space, record->key, NULL};
}

static inline bool
weir_key_has_bytes(const EntryKey *key, Slice other)
{
	return other.len == key->bytes.len && memcmp(other.data, key->bytes.data, other.len) == 0;
}

static inline bool
weir_key_matches(const EntryKey *key, Slice other)
{
	return weir_key_has_bytes(key, other) ||
		   (key->format != NULL && weir_row_equal(key->format, key->bytes, other));
}

#endif
