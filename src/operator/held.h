/*
 * held.h
 *		What an operator holds in private memory during a step, by key.
 *
 * A key that is in many batches then costs the store one read and one write.  The
 * owner writes its entries back and resets the table when it drains, and whenever
 * the table is full.  Entries and their parts are cut from large blocks, so those
 * that are made together lie together, and none is freed by itself.
 */
#ifndef WEIR_OPERATOR_HELD_H
#define WEIR_OPERATOR_HELD_H

#include "operator/operator.h"

typedef struct HeldTable
{
	MemoryContext context; /* emptied by a reset; the owner may use it too */
	List *entries;		   /* in the order of first use */

	/* The rest is private. */
	const RowFormat *format;
	Size entry_size;
	struct held_hash *slots;
	uint32 expected_entries;
	char *free;
	Size free_bytes;
} HeldTable;

/* An entry has that size, and begins with its key as a Slice.  See weir_store_space() for keys. */
extern HeldTable *weir_held_create(const RowFormat *key, Size entry_size);

/* The entry of each key.  A new one is zero but for a copy of the key. */
extern void **weir_held_enter(HeldTable *table, const Slice *keys, int count);

extern bool weir_held_is_full(const HeldTable *table);
extern void weir_held_reset(HeldTable *table);

/* For a loop over the entries: the keys to warm on coming to the i'th.  Returns how many. */
extern int weir_held_keys_to_warm(const HeldTable *table, int i, Slice *keys);

extern void weir_held_add_block(HeldTable *table, Size size);

/* Aligned room that lasts until the reset. */
static inline void *
weir_held_alloc(HeldTable *table, Size size)
{
	size = MAXALIGN(size);
	if (unlikely(size >= table->free_bytes))
		weir_held_add_block(table, size);
	table->free += size;
	table->free_bytes -= size;
	return table->free - size;
}

static inline Slice
weir_held_copy(HeldTable *table, Slice bytes)
{
	if (bytes.len == 0)
		return WEIR_SLICE("", 0);
	return WEIR_SLICE(memcpy(weir_held_alloc(table, bytes.len), bytes.data, bytes.len), bytes.len);
}

#endif
