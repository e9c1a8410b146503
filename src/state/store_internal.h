/*
 * store_internal.h
 *		What the files that make up the store share.
 *
 *		space.c			names the spaces
 *		store.c			reads and changes entries
 *		overlay.c		keeps changes aside while several processes use the store
 *		checkpoint.c	saves them in runs, and keeps memory and the journal within bounds
 *		lifetime.c		begins and ends steps
 *		load.c			brings a store back from its tables
 *		summary.c		what each step stores beside its records
 *		examine.c		checks state that has come from another collation or encoding
 *
 * An entry's value is the one in memory, or else that of the newest run that has
 * its key.  Whatever is newer in memory than in the runs is "unsaved".  Between
 * steps, the unsaved entries are exactly what a replay of the journal gives.
 */
#ifndef WEIR_STATE_STORE_INTERNAL_H
#define WEIR_STATE_STORE_INTERNAL_H

#include "state/journal.h"
#include "state/overlay.h"
#include "state/stack.h"
#include "state/store.h"

typedef struct SharedStore
{
	int64 id;

	/* If not changed, memory holds what the journal's extent stands for. */
	bool changed;
	JournalState journal;

	int64 last_id;		  /* see weir_store_next_id() */
	int64 count;		  /* of the entries that have a value */
	int64 resident_count; /* of those that are in memory */
	int64 live_bytes;	  /* of their keys and values, in memory or not */
	int widest_bytes;
	int64 counted_bytes; /* this store's part of the cluster's total */

	double laps_due;	/* that the checkpoint owes for what has been journalled */
	int eviction_slice; /* the next to give up entries */
	uint32 overgrowths; /* of the area, when entries were last evicted */

	EntryTable table;
	StackState stack;

	/* For each slice, the first row of the journal that is later than its checkpoint. */
	int64 unsaved_since[WEIR_SLICES];
	int64 owner_bytes[WEIR_MAX_OWNERS];
} SharedStore;

struct Store
{
	MemoryContext disk_context; /* reset before each visit to the runs */
	Manifest *manifest;
	List *spaces;
	Overlay *overlay; /* mostly NULL */

	/* The rest is set up anew by each step. */
	SharedStore *shared;
	Journal journal;
	Stack stack;
	int nest_level;
	int64 share_bytes;
	int64 check_at_bytes; /* look at the memory in use again when it has grown to this */
	uint64 epoch;		  /* goes up whenever an entry may have left its address or died */
	bool has_saved;		  /* the runs are not as other transactions see them */

	/* What the step has changed and not saved, which it must journal.  Some may be NULL. */
	Entry **dirty;
	int ndirty;
	int nholes;
	int dirty_capacity;
	int64 dirty_bytes;	 /* of their records */
	int64 deleted_bytes; /* of entries that the runs have */

	Entries entries;
};

struct Space
{
	Store *store;
	uint32 number;
	ManifestEntry *entry;
	NamedSpace *named;		 /* in that entry */
	const RowFormat *format; /* NULL if keys are equal only when their bytes are */

	/* For weir_store_examine(); either may be missing. */
	const RowFormat *key;
	SpaceCheck check;

	/* A write mostly follows a read of the same key. */
	Entry *recent;
	uint64 recent_epoch;
};

/* space.c.  NULL if nothing in the plan uses it any more. */
extern const Space *weir_store_find_space(const Store *store, uint32 number);

/* store.c */
extern uint32 weir_space_hash(const Space *space, Slice key);

/* Reads past any overlay, and changes nothing that another process could see. */
extern Slice weir_store_peek(Space *space, Slice key, bool *from_disk);

/* Brings an entry into memory, unless the store has used up its share. */
extern void weir_store_cache(Space *space, Slice key);

/* Changes an entry as an operator would.  Unless told to replace, leaves one that has a value. */
extern void weir_store_apply(Store *store, const Record *record, const RowFormat *format,
							 bool replace);

/* Redoes a change of the journal, which the summary's counts already include. */
extern void weir_store_redo(Store *store, const Record *record);

/* Notes that the runs have an entry as it is now.  A tombstone is freed. */
extern void weir_store_note_saved(Store *store, Entry *entry);

/* overlay.c.  These stand in for the store's calls of the same names. */
extern Slice weir_overlay_get(Overlay *overlay, Space *space, Slice key);
extern char *weir_overlay_modify(Overlay *overlay, Space *space, Slice key, int len);
extern void weir_overlay_put(Overlay *overlay, Space *space, Slice key, Slice value);
extern void weir_overlay_delete(Overlay *overlay, Space *space, Slice key);
extern int64 weir_overlay_next_id(Overlay *overlay);

/* checkpoint.c */
extern void weir_checkpoint(Store *store, int nslices);

/* Before a step's changes are journalled: does the part of a lap that they call for. */
extern void weir_checkpoint_keep_pace(Store *store);

/* Gives up entries if memory is short.  Not in a subtransaction. */
extern void weir_store_make_room(Store *store);

/* Brings the cluster's total up to date, and returns it. */
extern int64 weir_store_report_memory(SharedStore *shared);

/* load.c.  The shared part is all zeros. */
extern void weir_store_load(Store *store, const JournalExtent *committed);

/* summary.c.  The journal's first row must be known to both. */
extern Slice weir_summary_write(const SharedStore *shared);
extern void weir_summary_read(SharedStore *shared, Slice summary);

/* Whether a key that is not in memory may still have a value. */
static inline bool
weir_store_is_partial(const SharedStore *shared)
{
	return shared->resident_count < shared->count;
}

static inline bool
weir_store_needs_room(const Store *store)
{
	return unlikely(store->shared->table.bytes >= store->check_at_bytes);
}

#endif
