/*
 * store.c
 *		Reads and changes the entries of a view's state.
 *
 * Memory is a cache over the runs.  Reading an entry from there changes nothing on
 * disk, so one that is only read can be dropped again for nothing.  A change is
 * made in memory alone, and is journalled once, when the step ends.
 *
 * An entry's flags say who else knows of it, and so what its deletion must leave
 * behind:
 *
 *		made in this step    unsaved               nothing
 *		after the commit     unsaved, journalled   a tombstone for the journal
 *		after a checkpoint   stored                a tombstone for the journal and the next run
 *
 * Only an entry that is not unsaved may leave memory.
 *
 * Room is made only at the start of a call, so what a call returns stays in place
 * until the next.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "state/store_internal.h"

/* So few are in the processor's cache anyway. */
#define CACHED_ENTRIES 4096

/* A subtransaction cannot make room, and may add this fraction of the store's share without. */
#define OVERDRAFT_DIVISOR 16

static inline void
count_bytes(SharedStore *shared, uint32 space, int64 change)
{
	shared->owner_bytes[space % WEIR_MAX_OWNERS] += change;
	shared->live_bytes += change;
}

static inline int
record_bytes(const Entry *entry)
{
	return entry->key_len + entry->value_len + WEIR_RECORD_OVERHEAD_BYTES;
}

/* Makes room in a list of changes that is full. */
static pg_noinline void
extend_dirty(Store *store)
{
	int count = 0;

	if (store->nholes < store->ndirty / 4 * 3)
	{
		store->dirty = repalloc_huge(store->dirty, store->dirty_capacity * 2 * sizeof(Entry *));
		store->dirty_capacity *= 2;
		return;
	}
	for (int i = 0; i < store->ndirty; i++)
	{
		if (store->dirty[i] == NULL)
			continue;
		store->dirty[i]->dirty_at = count;
		store->dirty[count++] = store->dirty[i];
	}
	store->ndirty = count;
	store->nholes = 0;
}

/*
 * An entry that is read and then written has been used once, not twice.  If that
 * counted as use, a stream of keys that never return would take two laps to evict.
 */
static inline void
mark_changed(Store *store, Entry *entry)
{
	entry->used = entry->unsaved;
	if (entry->dirty_at != WEIR_ENTRY_CLEAN)
		return;
	if (!entry->unsaved)
		weir_entries_set_unsaved(&store->entries, entry);
	if (unlikely(store->ndirty == store->dirty_capacity))
		extend_dirty(store);
	entry->dirty_at = store->ndirty;
	store->dirty[store->ndirty++] = entry;
	store->dirty_bytes += record_bytes(entry);
}

static inline void
unmark_changed(Store *store, Entry *entry)
{
	if (entry->dirty_at == WEIR_ENTRY_CLEAN)
		return;
	store->dirty[entry->dirty_at] = NULL;
	store->nholes++;
	entry->dirty_at = WEIR_ENTRY_CLEAN;
	store->dirty_bytes -= record_bytes(entry);
}

static inline Entry *
resize_entry(Store *store, Entry *entry, int len)
{
	if (entry->dirty_at != WEIR_ENTRY_CLEAN)
		store->dirty_bytes += len - entry->value_len;
	if (likely(weir_entry_suits(entry, len)))
	{
		entry->value_len = len;
		return entry;
	}
	store->epoch++;
	entry = weir_entries_move(&store->entries, entry, len);
	if (entry->dirty_at != WEIR_ENTRY_CLEAN)
		store->dirty[entry->dirty_at] = entry;
	return entry;
}

/* Gives the key's own entry, which may be a tombstone or NULL, a value of that length. */
static inline Entry *
give_value(Store *store, const EntryKey *key, Entry *entry, int len)
{
	SharedStore *shared = store->shared;

	shared->widest_bytes = Max(shared->widest_bytes, len);
	if (entry == NULL)
		entry = weir_entries_insert(&store->entries, key, len);
	else if (entry->deleted)
	{
		entry = resize_entry(store, entry, len);
		entry->deleted = false;
	}
	else
		return entry->value_len == len ? entry : resize_entry(store, entry, len);
	shared->resident_count++;
	return entry;
}

static inline Entry *
make_tombstone(Store *store, Entry *entry)
{
	store->shared->resident_count -= entry->deleted ? 0 : 1;
	store->epoch++;
	entry = resize_entry(store, entry, 0);
	entry->deleted = true;
	return entry;
}

static inline void
free_entry(Store *store, Entry *entry)
{
	store->shared->resident_count -= entry->deleted ? 0 : 1;
	store->epoch++;
	unmark_changed(store, entry);
	weir_entries_remove(&store->entries, entry);
}

/* What is found stays valid until the next visit to the runs. */
static bool
find_on_disk(Store *store, const EntryKey *key, Record *found)
{
	MemoryContext caller = MemoryContextSwitchTo(store->disk_context);
	bool exists;

	MemoryContextReset(store->disk_context);
	exists = weir_stack_find(&store->stack, key, found);
	MemoryContextSwitchTo(caller);
	return exists;
}

static Entry *
cache_record(Store *store, const Record *record)
{
	EntryKey key = weir_key_of(record);
	Entry *entry = give_value(store, &key, NULL, record->value.len);

	memcpy(weir_entry_value(entry), record->value.data, record->value.len);
	entry->stored = true;
	return entry;
}

/* For a key that has no entry in memory. */
static pg_noinline Entry *
fetch(Store *store, const EntryKey *key)
{
	Record record;

	return find_on_disk(store, key, &record) ? cache_record(store, &record) : NULL;
}

static inline Entry *
remember(Space *space, Entry *entry)
{
	space->recent = entry;
	space->recent_epoch = space->store->epoch;
	return entry;
}

static inline uint32
hash_key(const Space *space, Slice bytes)
{
	return weir_key_hash(space->format, bytes) ^ space->number * 0x9E3779B1;
}

uint32
weir_space_hash(const Space *space, Slice key)
{
	return hash_key(space, key);
}

void
weir_store_warm(const Space *space, const Slice *keys, int count)
{
	uint32 hashes[WEIR_WARM_KEYS];

	/* A type's own hash costs as much as the wait. */
	if (count < 2 || space->store->shared->table.count < CACHED_ENTRIES || space->format != NULL)
		return;
	Assert(count <= WEIR_WARM_KEYS);
	for (int i = 0; i < count; i++)
		hashes[i] = hash_key(space, keys[i]);
	count = weir_entries_warm(&space->store->entries, hashes, count);
	if (count > 0 && weir_store_is_partial(space->store->shared))
		weir_stack_warm(&space->store->stack, hashes, count);
}

/* Looks in memory.  *key is complete unless an entry with a value is found. */
static inline Entry *
find_entry(Space *space, Slice bytes, EntryKey *key)
{
	Store *store = space->store;

	*key = (EntryKey){.space = space->number, .bytes = bytes};
	if (bytes.len == 0)
		key->bytes.data = "";
	if (space->recent_epoch == store->epoch &&
		weir_key_has_bytes(key, weir_entry_key(space->recent)))
		return space->recent;

	key->format = space->format;
	key->hash = hash_key(space, key->bytes);
	return weir_entries_find(&store->entries, key);
}

static inline Slice
use_value(Space *space, Entry *entry)
{
	entry->used = true;
	return WEIR_SLICE(weir_entry_value(remember(space, entry)), entry->value_len);
}

/* What is cached in a subtransaction is still true if that rolls back. */
static pg_noinline Slice
get_from_disk(Space *space, const EntryKey *key)
{
	Store *store = space->store;
	Record record;

	if (weir_store_needs_room(store) && GetCurrentTransactionNestLevel() == store->nest_level)
		weir_store_make_room(store);
	if (!find_on_disk(store, key, &record))
		return WEIR_SLICE(NULL, 0);
	if (store->shared->table.bytes > store->check_at_bytes + store->share_bytes / OVERDRAFT_DIVISOR)
		return record.value;
	return use_value(space, cache_record(store, &record));
}

Slice
weir_store_peek(Space *space, Slice key, bool *from_disk)
{
	EntryKey wanted;
	Entry *entry = find_entry(space, key, &wanted);
	Record record;

	*from_disk = entry == NULL && weir_store_is_partial(space->store->shared) &&
				 find_on_disk(space->store, &wanted, &record);
	if (entry != NULL && !entry->deleted)
		return WEIR_SLICE(weir_entry_value(remember(space, entry)), entry->value_len);
	return *from_disk ? record.value : WEIR_SLICE(NULL, 0);
}

Slice
weir_store_get(Space *space, Slice key)
{
	EntryKey wanted;
	Entry *entry;

	if (unlikely(space->store->overlay != NULL))
		return weir_overlay_get(space->store->overlay, space, key);
	entry = find_entry(space, key, &wanted);
	if (entry != NULL && !entry->deleted)
		return use_value(space, entry);
	if (entry == NULL && weir_store_is_partial(space->store->shared))
		return get_from_disk(space, &wanted);
	return WEIR_SLICE(NULL, 0);
}

void
weir_store_cache(Space *space, Slice key)
{
	if (space->store->shared->table.bytes < space->store->share_bytes)
		(void) weir_store_get(space, key);
}

Slice
weir_store_copy(Space *space, Slice key)
{
	Slice value = weir_store_get(space, key);

	if (value.data != NULL)
		value.data = memcpy(palloc(value.len), value.data, value.len);
	return value;
}

static inline void
begin_change(Store *store)
{
	Assert(GetCurrentTransactionNestLevel() == store->nest_level && store->overlay == NULL);
	if (weir_store_needs_room(store))
		weir_store_make_room(store);
}

/* A change must know what it replaces, to count bytes and to tell whether the runs have it. */
static inline Entry *
or_fetch(Store *store, const EntryKey *key, Entry *found)
{
	return found == NULL && weir_store_is_partial(store->shared) ? fetch(store, key) : found;
}

/* Of the value, the first *kept bytes are the old ones and the rest undefined. */
static inline Entry *
write_entry(Store *store, const EntryKey *key, Entry *entry, int len, int *kept)
{
	SharedStore *shared = store->shared;

	shared->changed = true;
	if (likely(entry != NULL && !entry->deleted))
	{
		*kept = Min(entry->value_len, len);
		count_bytes(shared, key->space, len - entry->value_len);
	}
	else
	{
		*kept = 0;
		count_bytes(shared, key->space, (int64) key->bytes.len + len);
		shared->count++;
		if (entry != NULL && !weir_key_has_bytes(key, weir_entry_key(entry)))
			entry = NULL;
	}
	entry = give_value(store, key, entry, len);
	mark_changed(store, entry);
	return entry;
}

static inline char *
prepare_write(Space *space, Slice key, int len, int *kept)
{
	Store *store = space->store;
	EntryKey wanted;
	Entry *entry;

	begin_change(store);
	entry = find_entry(space, key, &wanted);
	entry = write_entry(store, &wanted, or_fetch(store, &wanted, entry), len, kept);
	return weir_entry_value(remember(space, entry));
}

void
weir_store_put(Space *space, Slice key, Slice value)
{
	int kept;
	char *stored;

	if (unlikely(space->store->overlay != NULL))
	{
		weir_overlay_put(space->store->overlay, space, key, value);
		return;
	}
	stored = prepare_write(space, key, value.len, &kept);
	if (value.len > 0)
		memcpy(stored, value.data, value.len);
}

char *
weir_store_modify(Space *space, Slice key, int len)
{
	int kept;
	char *stored;

	if (unlikely(space->store->overlay != NULL))
		return weir_overlay_modify(space->store->overlay, space, key, len);
	stored = prepare_write(space, key, len, &kept);
	if (kept < len)
		memset(stored + kept, 0, len - kept);
	return stored;
}

/* An entry that dies in the step that made it leaves no trace. */
static inline void
delete_entry(Store *store, Entry *entry)
{
	SharedStore *shared = store->shared;

	if (entry == NULL || entry->deleted)
		return;
	shared->changed = true;
	shared->count--;
	count_bytes(shared, entry->space, -(entry->key_len + entry->value_len));
	if (entry->stored)
		store->deleted_bytes += record_bytes(entry);
	if (entry->stored || entry->journalled)
		mark_changed(store, make_tombstone(store, entry));
	else
		free_entry(store, entry);
}

void
weir_store_delete(Space *space, Slice key)
{
	Store *store = space->store;
	EntryKey wanted;
	Entry *entry;

	if (unlikely(store->overlay != NULL))
	{
		weir_overlay_delete(store->overlay, space, key);
		return;
	}
	begin_change(store);
	entry = find_entry(space, key, &wanted);
	delete_entry(store, or_fetch(store, &wanted, entry));
}

void
weir_store_apply(Store *store, const Record *record, const RowFormat *format, bool replace)
{
	EntryKey key = {record->hash, record->space, record->key, format};
	Entry *entry;
	int kept;

	begin_change(store);
	entry = or_fetch(store, &key, weir_entries_find(&store->entries, &key));
	if (entry != NULL && !entry->deleted && !replace)
		return;
	if (record->value.data == NULL)
		delete_entry(store, entry);
	else
		memcpy(weir_entry_value(write_entry(store, &key, entry, record->value.len, &kept)),
			   record->value.data, record->value.len);
}

void
weir_store_discard(Store *store, const Record *record)
{
	weir_store_apply(store, &(Record){record->hash, record->space, record->key}, NULL, true);
}

/*
 * The journal does not say whether the runs have an older value of an entry, so
 * they are taken to.  It does say so of a deletion, but that knows nothing of what
 * the replay itself has saved for lack of room.
 */
void
weir_store_redo(Store *store, const Record *record)
{
	EntryKey key = weir_key_of(record);
	Entry *entry;

	begin_change(store);
	entry = weir_entries_find(&store->entries, &key);
	if (record->value.data == NULL && !record->hides && !store->has_saved)
	{
		if (entry != NULL)
			free_entry(store, entry);
		return;
	}
	entry = give_value(store, &key, entry, record->value.len);
	if (record->value.data == NULL)
		entry = make_tombstone(store, entry);
	else
		memcpy(weir_entry_value(entry), record->value.data, record->value.len);
	entry->stored = store->shared->stack.nruns > 0;
	entry->journalled = !entry->deleted;
	if (!entry->unsaved)
		weir_entries_set_unsaved(&store->entries, entry);
}

void
weir_store_note_saved(Store *store, Entry *entry)
{
	unmark_changed(store, entry);
	weir_entries_set_saved(&store->entries, entry);
	entry->stored = true;
	entry->journalled = false;
	if (entry->deleted)
		free_entry(store, entry);
}

typedef struct RecordWalk
{
	const Entries *entries;
	RecordVisit visit;
	void *arg;
} RecordWalk;

static void
visit_unless_in_memory(void *arg, const Record *record)
{
	const RecordWalk *survey = arg;
	EntryKey key = weir_key_of(record);

	if (weir_entries_find(survey->entries, &key) == NULL)
		survey->visit(survey->arg, record);
}

void
weir_store_survey(Store *store, RecordVisit visit, void *arg)
{
	weir_entries_visit(&store->entries, visit, arg);
	if (weir_store_is_partial(store->shared))
		weir_stack_visit(&store->stack, visit_unless_in_memory,
						 &(RecordWalk){&store->entries, visit, arg});
}

int64
weir_store_view_id(const Store *store)
{
	return store->journal.id;
}

int64
weir_store_next_id(Store *store)
{
	if (unlikely(store->overlay != NULL))
		return weir_overlay_next_id(store->overlay);
	store->shared->changed = true;
	return ++store->shared->last_id;
}

int64
weir_store_bytes(const Store *store, int node)
{
	const ManifestEntry *entry = weir_store_entry(store, node);

	return store->shared && entry ? store->shared->owner_bytes[entry->owner] : 0;
}

int
weir_store_widest(const Store *store)
{
	return store->shared->widest_bytes;
}

bool
weir_store_would_forget(const Store *store, int count)
{
	const SharedStore *shared = store->shared;

	return count > CACHED_ENTRIES && count > shared->table.count / 2 &&
		   weir_store_is_partial(shared) && shared->counted_bytes > store->share_bytes / 2 &&
		   store->overlay == NULL;
}
