/*
 * entries.h
 *		The entries of one store that are in shared memory: a hash table in the DSA area.
 */
#ifndef WEIR_STATE_ENTRIES_H
#define WEIR_STATE_ENTRIES_H

#include "utils/dsa.h"

#include "batch/row.h"
#include "state/record.h"

#define WEIR_ENTRY_CLEAN (-1)

/* The key follows, and then the value at the next multiple of 8. */
typedef struct Entry
{
	uint32 hash;
	uint32 space : WEIR_SPACE_BITS;
	uint32 journalled : 1; /* loading the journal would bring back some version of it */
	uint32 used : 1;	   /* since the search for cold entries last came by */
	int32 key_len;
	int32 value_len;
	int32 size;		/* of the allocation */
	int32 dirty_at; /* its place in the running step's list of changes, or WEIR_ENTRY_CLEAN */
} Entry;

typedef struct EntrySlot
{
	dsa_pointer entry;
	uint32 hash;
} EntrySlot;

/* The shared part.  All zeros is an empty table without slots. */
typedef struct EntryTable
{
	dsa_pointer slots;
	uint64 mask; /* the number of slots, less one */
	uint64 multiplier;
	uint64 hand;
	int64 count;
	int64 bytes; /* allocated for slots and entries */
} EntryTable;

/* One process's way into a table, valid until another process changes it. */
typedef struct Entries
{
	dsa_area *area;
	EntryTable *table;
	EntrySlot *slots;
} Entries;

/* What a lookup asks for.  A NULL format compares bytes. */
typedef struct EntryKey
{
	uint32 hash;
	uint32 space;
	Slice bytes;
	const RowFormat *format;
} EntryKey;

extern void weir_entries_attach(Entries *entries, EntryTable *table);

/* Frees the entries and the slots. */
extern void weir_entries_clear(Entries *entries);

extern Entry *weir_entries_find(const Entries *entries, const EntryKey *key);

/* Asks the processor for the slots of these hashes, and then for their entries. */
extern void weir_entries_warm(const Entries *entries, const uint32 *hashes, int count);

/* The key must be new.  The entry is clean, and its value is not initialized. */
extern Entry *weir_entries_insert(Entries *entries, const EntryKey *key, int value_len);

/* Moves an entry to an allocation that suits the new length, keeping the bytes that fit. */
extern Entry *weir_entries_move(Entries *entries, Entry *entry, int value_len);
extern void weir_entries_remove(Entries *entries, Entry *entry);

/* The bytes of the slots that the table is about to need beside its present ones; mostly 0. */
extern int64 weir_entries_next_growth(const EntryTable *table);

/* Gives back the slots of a table that has become sparse. */
extern void weir_entries_trim(Entries *entries);

/* Walks a table that is not changed meanwhile.  *position starts at 0. */
extern Entry *weir_entries_next(const Entries *entries, uint64 *position);

/* Entries that have not been used lately, of about that many bytes, in the order of their hashes.
 */
extern Entry **weir_entries_coldest(Entries *entries, int64 bytes, int *count);

/* The header, the key and the start of the value. */
static inline void
weir_entry_prefetch(const Entry *entry)
{
	__builtin_prefetch(entry);
	__builtin_prefetch((const char *) entry + 64);
}

/* For a loop over an array of entries, at its element i. */
static inline void
weir_entries_prefetch_ahead(Entry *const *array, int i, int count)
{
	if (i + 8 < count)
		weir_entry_prefetch(array[i + 8]);
}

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
					WEIR_SLICE(weir_entry_value(entry), entry->value_len)};
}

/* Whether a value of that length fits the entry's allocation, and does not waste most of it. */
static inline bool
weir_entry_suits(const Entry *entry, int value_len)
{
	int64 needed = weir_entry_value(entry) - (const char *) entry + (int64) value_len;

	return needed <= entry->size && needed >= entry->size / 3;
}

static inline bool
weir_key_matches(const EntryKey *key, Slice other)
{
	if (other.len == key->bytes.len && memcmp(other.data, key->bytes.data, other.len) == 0)
		return true;
	return key->format != NULL && weir_row_equal(key->format, key->bytes, other);
}

#endif
