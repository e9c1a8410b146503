/*
 * store.h
 *		A view's state: byte strings by key, on disk and cached in shared memory.
 *
 * Only the worker that runs the view's step changes its store, so there are no
 * locks.  Memory is not transactional: the store is stamped before its first
 * change, and loaded from its tables if the stamp is not the committed one.
 *
 * Nothing may change the store in a subtransaction.  Reading there is fine.
 */
#ifndef WEIR_STATE_STORE_H
#define WEIR_STATE_STORE_H

#include "utils/dsa.h"

#include "batch/row.h"
#include "catalog/manifest.h"
#include "catalog/progress.h"
#include "state/record.h"

/* Each entry of a manifest has one of these to itself. */
#define WEIR_MAX_OWNERS 1024

typedef struct Store Store; /* one process's handle, kept from step to step */
typedef struct Space Space; /* a set of keys within a store */

/* The manifest has been fitted to the plan, and lasts as long as the store. */
extern Store *weir_store_create(int64 view_id, Manifest *manifest);
extern int64 weir_store_view_id(const Store *store);
extern ManifestEntry *weir_store_entry(const Store *store, int node);

/*
 * A node's space of that name.  One that its manifest entry lacks is added, with
 * the next number.  Release 0.1 knew no names, and its state is found by those
 * numbers, so an operator must ask for the spaces that it had then first, and in
 * the same order.
 *
 * Keys are rows of the format, compared as GROUP BY would; with a NULL format
 * they are plain bytes.
 */
extern Space *weir_store_space(Store *store, int node, const char *name, const RowFormat *key);

/*
 * Begins a step.  *memory is where the view's shared state is remembered
 * between steps, InvalidDsaPointer at first.  While all state is within
 * weir_memory_limit() nothing leaves memory; beyond it, this view's does, until
 * it is down to share_bytes, or further if the others leave it no room.
 *
 * Making room writes to tables, and even a step that only reads may do it.
 * So the transaction must abort, or call weir_store_commit() and save the extent.
 */
extern void weir_store_begin(Store *store, dsa_pointer *memory, const JournalExtent *committed,
							 int64 share_bytes);

/*
 * For another process, which may then use the store under an overlay while the step
 * leaves it alone.  The step must have found with the second that this can work.
 */
extern void weir_store_attach(Store *store, dsa_pointer memory);
extern bool weir_store_is_visible(const Store *store);

/* Journals the step's changes and updates *extent.  Returns whether anything was written. */
extern bool weir_store_commit(Store *store, JournalExtent *extent);

/* Bytes of a node's keys and values, in memory and on disk. */
extern int64 weir_store_bytes(const Store *store, int node);

/* No value in the store has more bytes. */
extern int weir_store_widest(const Store *store);

/*
 * Whether an operator that has read so many entries should write them back now,
 * because they would otherwise leave memory first, and have to be read again.
 */
extern bool weir_store_would_forget(const Store *store, int count);

/* How to tell that a space's values are in order.  Both return whether all is well so far. */
typedef struct SpaceCheck
{
	bool (*entry)(void *arg, Slice key, Slice value); /* may not use the store */
	bool (*finish)(void *arg);
	void *arg;
} SpaceCheck;

extern void weir_space_set_check(Space *space, SpaceCheck check);

/*
 * Reads all entries, and says in a clause what is wrong with them, or returns NULL.
 * The text of keys is checked as by weir_row_text_is_sound().
 */
extern const char *weir_store_examine(Store *store, int encoding);

/* In a step that revises: empties a space at once.  weir_store_sweep() deletes what it had. */
extern void weir_store_abandon(Space *space);

/* For walk.c.  The first shows every entry to visit, which may not use the store. */
extern void weir_store_survey(Store *store, RecordVisit visit, void *arg);
extern void weir_store_discard(Store *store, const Record *record);
extern Store *weir_space_store(const Space *space);
extern uint32 weir_space_number(const Space *space);

/* Gives shared memory back; the next step would load it again.  No step may be running. */
extern void weir_store_release(dsa_pointer *memory);

/* Deletes the journal and runs of a view, in the current transaction. */
extern void weir_store_drop(int64 view_id);

/* A positive number above all that this store has given out. */
extern int64 weir_store_next_id(Store *store);

/*
 * A value returned here is 8-byte aligned, and valid only until the next call
 * on the store, by anyone: copy it before emitting rows.  Keys and values that
 * are passed in must not point into the store.
 */
extern Slice weir_store_get(Space *space, Slice key);
extern Slice weir_store_copy(Space *space, Slice key); /* in the current context */
extern void weir_store_put(Space *space, Slice key, Slice value);
extern void weir_store_delete(Space *space, Slice key);

/*
 * A hint that up to WEIR_WARM_KEYS keys are about to be used.  Their entries are
 * then fetched from main memory side by side, and not each while the last waits.
 */
#define WEIR_WARM_KEYS 32
extern void weir_store_warm(const Space *space, const Slice *keys, int count);

/* How many keys to warm on coming to the i'th of count; mostly none. */
static inline int
weir_keys_to_warm(int64 i, int64 count)
{
	return i % WEIR_WARM_KEYS == 0 ? (int) Min(count - i, WEIR_WARM_KEYS) : 0;
}

/* Creates or resizes a value for the caller to write.  Old bytes stay; new ones are zero. */
extern char *weir_store_modify(Space *space, Slice key, int len);

#endif
