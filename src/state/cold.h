/*
 * cold.h
 *		The entries of one store that are on disk.
 *
 * These calls leave garbage in the current memory context.
 */
#ifndef WEIR_STATE_COLD_H
#define WEIR_STATE_COLD_H

#include "state/entries.h"

/* The part that is remembered in shared memory between steps.  All zeros is an empty set. */
typedef struct ColdState
{
	int64 count;
	int64 last_serial; /* tells apart rows of equal hash */

	/* A Bloom filter of the hashes, which has room for so many more. */
	dsa_pointer filter;
	int64 filter_words;
	int64 filter_room;
} ColdState;

typedef struct Cold
{
	int64 id;
	ColdState *state;
} Cold;

/* Sets up the state of a store that has that many cold entries, and shows each to visit. */
extern void weir_cold_load(Cold *cold, int64 count, void (*visit)(void *arg, const Record *record),
						   void *arg);

/* Frees the shared memory of a state, and empties it. */
extern void weir_cold_release(ColdState *state);

/* Stores copies of entries, none of which is on disk yet. */
extern void weir_cold_insert(Cold *cold, Entry **entries, int count);

/* False if no cold entry has the hash.  Does not go to disk. */
extern bool weir_cold_may_hold(const Cold *cold, uint32 hash);

/* Looks among the entries with a serial above after_serial.  With take, deletes what it finds. */
extern bool weir_cold_find(Cold *cold, const EntryKey *key, int64 after_serial, bool take,
						   Record *found);

/* Shows each entry to visit. */
extern void weir_cold_visit(Cold *cold, void (*visit)(void *arg, const Record *record), void *arg);

/* Version 0.1 lost track of entries that were toasted.  The second deletes those that are stale. */
extern bool weir_cold_has_toasted(int64 id);
extern void weir_cold_sift_toasted(Cold *cold,
								   bool (*is_stale)(void *arg, const Record *record, int64 serial),
								   void *arg);

extern void weir_cold_drop(int64 id);

static inline int64
weir_cold_memory(const ColdState *state)
{
	return state->filter_words * (int64) sizeof(uint64);
}

#endif
