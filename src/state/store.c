/*
 * store.c
 *		A view's state: byte strings by key, in shared memory and on disk.
 *
 * An entry is in exactly one place: in memory, where the journal accounts for
 * it, or in the cold table.  Moving it out inserts a cold row and journals a
 * deletion; bringing it back deletes the row and marks the entry as changed.
 * Both belong to the step's transaction, so the two tables always agree.
 *
 * Deletions are journalled as they happen and changed entries at the commit,
 * each once.  Entries are moved out only at the start of a call, so what a call
 * returns stays in place until the next.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/aliases.h"
#include "batch/encoding.h"
#include "shared/memory.h"
#include "shared/shared.h"
#include "state/cold.h"
#include "state/journal.h"
#include "state/store.h"

/* The cluster's total hears of this store's growth in steps of this size. */
#define ACCOUNTING_BYTES (32 * 1024)

/* A view keeps this much in memory whatever its share. */
#define MIN_SHARE_BYTES (64 * 1024)

/* About what a record adds to its key and value. */
#define RECORD_OVERHEAD_BYTES 8

#define MIN_DIRTY_SLOTS 256
#define CACHED_ENTRIES 4096

#define LISTS_OUT_OF_ORDER "its sorted state is out of order"

typedef struct SharedStore
{
	int64 id;

	/* If not changed, memory holds what the journal's extent stands for. */
	bool changed;
	JournalState journal;
	ColdState cold;
	EntryTable table;

	int64 counted_bytes; /* this store's part of the cluster's total */
	int64 live_bytes;	 /* of the keys and values in memory */
	int widest_bytes;	 /* of any value since the load */
	int64 owner_bytes[WEIR_MAX_OWNERS];
} SharedStore;

struct Store
{
	MemoryContext disk_context; /* reset before each visit to the cold table */
	Manifest *manifest;
	List *spaces;

	/* The rest is set up anew by each step. */
	SharedStore *shared;
	Entries entries;
	Journal journal;
	Cold cold;
	int nest_level;
	int64 share_bytes;
	int64 check_at_bytes; /* look at the memory in use again when it has grown to this */
	bool must_compact;	  /* the journal no longer accounts for what is in memory */
	int64 loaded_serial;  /* while loading: later cold rows are the load's own */
	uint64 epoch;		  /* goes up whenever an entry may have left its address */

	Entry **dirty;
	int ndirty;
	int dirty_capacity;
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

typedef struct Examination
{
	Store *store;
	int encoding;
	MemoryContext scratch;
	const char *fault;
} Examination;

Store *
weir_store_create(int64 view_id, Manifest *manifest)
{
	Store *store = palloc0(sizeof(Store));

	store->manifest = manifest;

	store->disk_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir cold state", ALLOCSET_DEFAULT_SIZES);
	store->journal.id = view_id;
	store->cold.id = view_id;
	initStringInfo(&store->journal.pending);
	store->dirty_capacity = MIN_DIRTY_SLOTS;
	store->dirty = palloc(MIN_DIRTY_SLOTS * sizeof(Entry *));
	return store;
}

ManifestEntry *
weir_store_entry(const Store *store, int node)
{
	Assert(node >= 0 && node < store->manifest->nentries);
	return store->manifest->entries[node];
}

static uint32
new_number(ManifestEntry *entry)
{
	if (entry->next_serial >= (1 << WEIR_SPACE_BITS) / WEIR_MAX_OWNERS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("continuous view has been changed too many times"),
				errhint("Compute it again with weir.rebuild()."));
	return entry->next_serial++ * WEIR_MAX_OWNERS + entry->owner;
}

static NamedSpace *
name_space(ManifestEntry *entry, const char *name)
{
	NamedSpace *named;
	ListCell *cell;

	foreach(cell, entry->spaces)
		if (strcmp(((NamedSpace *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	named = palloc0(sizeof(NamedSpace));
	named->name = pstrdup(name);
	named->number = new_number(entry);
	entry->spaces = lappend(entry->spaces, named);
	entry->differs = true;
	return named;
}

Space *
weir_store_space(Store *store, int node, const char *name, const RowFormat *key)
{
	NamedSpace *named = name_space(weir_store_entry(store, node), name);
	Space *space = palloc0(sizeof(Space));

	Assert(!named->used);
	named->used = true;
	space->store = store;
	space->number = named->number;
	space->entry = weir_store_entry(store, node);
	space->named = named;
	space->format = key && !weir_row_format_is_exact(key) ? key : NULL;
	space->key = key;
	store->spaces = lappend(store->spaces, space);
	return space;
}

void
weir_store_abandon(Space *space)
{
	space->number = space->named->number = new_number(space->entry);
	space->store->epoch++;
}

Store *
weir_space_store(const Space *space)
{
	return space->store;
}

uint32
weir_space_number(const Space *space)
{
	return space->number;
}

static inline void
count_bytes(SharedStore *shared, uint32 space, int64 change)
{
	shared->owner_bytes[space % WEIR_MAX_OWNERS] += change;
}

static inline void
note_width(SharedStore *shared, int value_len)
{
	shared->widest_bytes = Max(shared->widest_bytes, value_len);
}

static inline void
mark_dirty(Store *store, Entry *entry)
{
	if (entry->dirty_at != WEIR_ENTRY_CLEAN)
		return;
	if (unlikely(store->ndirty == store->dirty_capacity))
	{
		store->dirty = repalloc_huge(store->dirty, store->dirty_capacity * 2 * sizeof(Entry *));
		store->dirty_capacity *= 2;
	}
	entry->dirty_at = store->ndirty;
	store->dirty[store->ndirty++] = entry;
}

static Entry *
add_entry(Store *store, const EntryKey *key, int len)
{
	Entry *entry = weir_entries_insert(&store->entries, key, len);

	store->shared->live_bytes += key->bytes.len + len;
	note_width(store->shared, len);
	count_bytes(store->shared, key->space, key->bytes.len + len);
	return entry;
}

static inline Entry *
resize_entry(Store *store, Entry *entry, int len)
{
	store->shared->live_bytes += len - entry->value_len;
	note_width(store->shared, len);
	count_bytes(store->shared, entry->space, len - entry->value_len);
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

/* Takes an entry out of memory, and returns the bytes of its key and value. */
static int
remove_entry(Store *store, Entry *entry)
{
	int bytes = entry->key_len + entry->value_len;

	if (entry->journalled && !store->must_compact)
	{
		Record deletion = {entry->hash, entry->space, weir_entry_key(entry), {NULL, 0}};

		weir_journal_append(&store->journal, &deletion);
	}
	if (entry->dirty_at != WEIR_ENTRY_CLEAN)
	{
		Entry *last = store->dirty[--store->ndirty];

		last->dirty_at = entry->dirty_at;
		store->dirty[last->dirty_at] = last;
	}
	store->shared->live_bytes -= bytes;
	store->epoch++;
	weir_entries_remove(&store->entries, entry);
	return bytes;
}

static void
delete_entry(Store *store, Entry *entry)
{
	uint32 space = entry->space;

	count_bytes(store->shared, space, -remove_entry(store, entry));
}

/* Brings the cluster's total up to date, and returns it. */
static int64
report_memory(SharedStore *shared)
{
	int64 bytes = shared->table.bytes + weir_cold_memory(&shared->cold);
	int64 change = bytes - shared->counted_bytes;

	shared->counted_bytes = bytes;
	return weir_memory_count(change);
}

/*
 * Past the limit, a store gives up what it has beyond its share.  That is not enough
 * while others grow at the same time, or are yet to be woken to give up theirs.  So
 * past the leeway too, it gives up whatever it has.
 */
static int64
excess_bytes(Store *store)
{
	const EntryTable *table = &store->shared->table;
	int64 limit = weir_memory_limit();
	int64 coming = weir_entries_next_growth(table);
	int64 over_limit = report_memory(store->shared) + coming - limit;
	int64 over_share = table->bytes + coming - store->share_bytes;
	int64 excess = Max(Min(over_limit, over_share), over_limit - limit / WEIR_MEMORY_LEEWAY);

	return Min(excess, table->bytes - MIN_SHARE_BYTES);
}

static void
move_to_disk(Store *store, int64 bytes)
{
	MemoryContext caller = MemoryContextSwitchTo(store->disk_context);
	Entry **coldest;
	int count;

	MemoryContextReset(store->disk_context);
	store->shared->changed = true;
	coldest = weir_entries_coldest(&store->entries, bytes, &count);
	if (count > 0)
	{
		weir_cold_insert(&store->cold, coldest, count);
		weir_test_point("state-spill");
	}
	for (int i = 0; i < count; i++)
	{
		uint32 hashes[WEIR_WARM_KEYS];
		int nwarm = weir_keys_to_warm(i, count);

		for (int j = 0; j < nwarm; j++)
			hashes[j] = coldest[i + j]->hash;
		weir_entries_warm(&store->entries, hashes, nwarm);
		remove_entry(store, coldest[i]);
	}
	weir_entries_trim(&store->entries);
	MemoryContextSwitchTo(caller);
}

/* Moves out well more than it must: many rows in the order of their hashes share index pages. */
static pg_noinline void
make_room(Store *store)
{
	const EntryTable *table = &store->shared->table;
	int64 excess;

	while ((excess = excess_bytes(store)) > 0 && table->count > 0)
		move_to_disk(store, Max(excess - weir_entries_next_growth(table), 0) + table->bytes / 3);
	store->check_at_bytes = table->bytes + ACCOUNTING_BYTES;
}

static inline bool
needs_room(const Store *store)
{
	return unlikely(store->shared->table.bytes >= store->check_at_bytes);
}

/* What is found stays valid until the next visit to the disk. */
static bool
find_cold(Store *store, const EntryKey *key, int64 after_serial, bool take, Record *found)
{
	MemoryContext caller = MemoryContextSwitchTo(store->disk_context);
	bool exists;

	MemoryContextReset(store->disk_context);
	exists = weir_cold_find(&store->cold, key, after_serial, take, found);
	MemoryContextSwitchTo(caller);
	if (exists && take)
	{
		store->shared->changed = true;
		count_bytes(store->shared, found->space, -(found->key.len + found->value.len));
	}
	return exists;
}

static pg_noinline Entry *
fetch_from_disk(Store *store, const EntryKey *key)
{
	EntryKey stored = *key;
	Record record;
	Entry *entry;

	if (!find_cold(store, key, 0, true, &record))
		return NULL;
	stored.bytes = record.key;
	entry = add_entry(store, &stored, record.value.len);
	memcpy(weir_entry_value(entry), record.value.data, record.value.len);
	mark_dirty(store, entry);
	return entry;
}

static inline Entry *
remember(Space *space, Entry *entry)
{
	entry->used = true;
	space->recent = entry;
	space->recent_epoch = space->store->epoch;
	return entry;
}

static inline uint32
hash_key(const Space *space, Slice bytes)
{
	uint32 hash = space->format ? weir_row_hash(space->format, bytes)
								: hash_bytes((const unsigned char *) bytes.data, bytes.len);

	return hash ^ space->number * 0x9E3779B1;
}

void
weir_store_warm(const Space *space, const Slice *keys, int count)
{
	uint32 hashes[WEIR_WARM_KEYS];

	/* A small store is in the cache anyway, and a type's own hash costs as much as the wait. */
	if (count < 2 || space->store->shared->table.count < CACHED_ENTRIES || space->format != NULL)
		return;
	Assert(count <= WEIR_WARM_KEYS);
	for (int i = 0; i < count; i++)
		hashes[i] = hash_key(space, keys[i]);
	weir_entries_warm(&space->store->entries, hashes, count);
}

/* Looks in memory.  *key is complete if the entry is not there. */
static inline Entry *
find_entry(Space *space, Slice bytes, EntryKey *key)
{
	Store *store = space->store;

	*key = (EntryKey){.space = space->number, .bytes = bytes};
	if (bytes.len == 0)
		key->bytes.data = "";
	if (space->recent_epoch == store->epoch && weir_key_matches(key, weir_entry_key(space->recent)))
		return space->recent;

	key->format = space->format;
	key->hash = hash_key(space, key->bytes);
	return weir_entries_find(&store->entries, key);
}

static inline bool
may_be_cold(const Store *store, const EntryKey *key)
{
	return store->shared->cold.count > 0 && weir_cold_may_hold(&store->cold, key->hash);
}

static pg_noinline Slice
get_from_disk(Space *space, const EntryKey *key)
{
	Store *store = space->store;
	Record record;
	Entry *entry;

	/* A subtransaction may roll back, so there the entry stays where it is. */
	if (GetCurrentTransactionNestLevel() > store->nest_level)
	{
		char *aligned;

		if (!find_cold(store, key, 0, false, &record))
			return WEIR_SLICE(NULL, 0);
		aligned = MemoryContextAlloc(store->disk_context, record.value.len);
		memcpy(aligned, record.value.data, record.value.len);
		return WEIR_SLICE(aligned, record.value.len);
	}
	if (needs_room(store))
		make_room(store);
	if ((entry = fetch_from_disk(store, key)) == NULL)
		return WEIR_SLICE(NULL, 0);
	return WEIR_SLICE(weir_entry_value(remember(space, entry)), entry->value_len);
}

Slice
weir_store_get(Space *space, Slice key)
{
	EntryKey wanted;
	Entry *entry = find_entry(space, key, &wanted);

	if (entry != NULL)
		return WEIR_SLICE(weir_entry_value(remember(space, entry)), entry->value_len);
	if (may_be_cold(space->store, &wanted))
		return get_from_disk(space, &wanted);
	return WEIR_SLICE(NULL, 0);
}

Slice
weir_store_copy(Space *space, Slice key)
{
	Slice value = weir_store_get(space, key);

	if (value.data != NULL)
		value.data = memcpy(palloc(value.len), value.data, value.len);
	return value;
}

/* Returns the value, of which the first *kept bytes are the old ones and the rest undefined. */
static inline char *
prepare_write(Space *space, Slice key, int len, int *kept)
{
	Store *store = space->store;
	EntryKey wanted;
	Entry *entry;

	Assert(GetCurrentTransactionNestLevel() == store->nest_level);
	store->shared->changed = true;
	if (needs_room(store))
		make_room(store);
	entry = find_entry(space, key, &wanted);
	if (entry == NULL && may_be_cold(store, &wanted))
		entry = fetch_from_disk(store, &wanted);

	*kept = entry ? Min(entry->value_len, len) : 0;
	if (entry == NULL)
		entry = add_entry(store, &wanted, len);
	else if (entry->value_len != len)
		entry = resize_entry(store, entry, len);
	mark_dirty(store, entry);
	return weir_entry_value(remember(space, entry));
}

void
weir_store_put(Space *space, Slice key, Slice value)
{
	int kept;
	char *stored = prepare_write(space, key, value.len, &kept);

	if (value.len > 0)
		memcpy(stored, value.data, value.len);
}

char *
weir_store_modify(Space *space, Slice key, int len)
{
	int kept;
	char *stored = prepare_write(space, key, len, &kept);

	if (kept < len)
		memset(stored + kept, 0, len - kept);
	return stored;
}

static inline void
delete_found(Store *store, Entry *entry, const EntryKey *key)
{
	Record record;

	Assert(GetCurrentTransactionNestLevel() == store->nest_level);
	if (entry != NULL)
	{
		store->shared->changed = true;
		delete_entry(store, entry);
	}
	else if (may_be_cold(store, key))
		find_cold(store, key, 0, true, &record);
}

void
weir_store_delete(Space *space, Slice key)
{
	EntryKey wanted;
	Entry *entry = find_entry(space, key, &wanted);

	delete_found(space->store, entry, &wanted);
}

void
weir_store_discard(Store *store, const Record *record)
{
	EntryKey key = {record->hash, record->space, record->key, NULL};

	delete_found(store, weir_entries_find(&store->entries, &key), &key);
}

void
weir_store_survey(Store *store, RecordVisit visit, void *arg)
{
	uint64 position = 0;
	const Entry *entry;

	while ((entry = weir_entries_next(&store->entries, &position)) != NULL)
	{
		Record record = weir_entry_record(entry);

		CHECK_FOR_INTERRUPTS();
		visit(arg, &record);
	}
	weir_cold_visit(&store->cold, visit, arg);
}

int64
weir_store_next_id(Store *store)
{
	store->shared->changed = true;
	return ++store->shared->journal.last_id;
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

static void
count_cold_record(void *arg, const Record *record)
{
	count_bytes(arg, record->space, record->key.len + record->value.len);
	note_width(arg, record->value.len);
}

/*
 * A record carries its entry's own key, so bytes are compared.  If the load has
 * moved an earlier version to disk, the record overrides that too.  A cold row
 * from before the load is newer than all records of its key.
 */
static void
replay_record(void *arg, const Record *record)
{
	Store *store = arg;
	EntryKey key = {record->hash, record->space, record->key, NULL};
	Entry *entry;
	Record outdated;

	if (needs_room(store))
		make_room(store);
	entry = weir_entries_find(&store->entries, &key);
	if (entry == NULL && store->shared->cold.last_serial > store->loaded_serial &&
		may_be_cold(store, &key))
		find_cold(store, &key, store->loaded_serial, true, &outdated);

	if (record->value.data == NULL)
	{
		if (entry != NULL)
			delete_entry(store, entry);
		return;
	}
	entry = entry ? resize_entry(store, entry, record->value.len)
				  : add_entry(store, &key, record->value.len);
	memcpy(weir_entry_value(entry), record->value.data, record->value.len);
	entry->journalled = true;
}

static void
load(Store *store, const JournalExtent *committed)
{
	SharedStore *shared = store->shared;

	shared->id = store->journal.id;
	shared->changed = true;
	weir_aliases_load(shared->id);
	shared->journal.first = committed->first;
	shared->journal.last = committed->last;
	weir_cold_load(&store->cold, committed->cold_entries, count_cold_record, shared);

	/* Nothing is journalled meanwhile, so a load that moves entries ends in a compaction. */
	store->loaded_serial = shared->cold.last_serial;
	store->must_compact = true;
	if (committed->first <= committed->last)
		weir_journal_replay(&store->journal, replay_record, store);
	store->must_compact = shared->cold.last_serial > store->loaded_serial;
	shared->changed = store->must_compact;
}

static bool
is_current(const SharedStore *shared, int64 id, const JournalExtent *committed)
{
	return shared->id == id && !shared->changed && shared->journal.first == committed->first &&
		   shared->journal.last == committed->last && shared->cold.count == committed->cold_entries;
}

void
weir_store_begin(Store *store, dsa_pointer *memory, const JournalExtent *committed,
				 int64 share_bytes)
{
	dsa_area *area = weir_memory_area();
	bool current = DsaPointerIsValid(*memory) &&
				   is_current(dsa_get_address(area, *memory), store->journal.id, committed);

	if (!current)
	{
		weir_store_release(memory);
		*memory = weir_memory_allocate(sizeof(SharedStore), DSA_ALLOC_ZERO);
	}
	store->shared = dsa_get_address(area, *memory);
	weir_entries_attach(&store->entries, &store->shared->table);
	store->journal.state = &store->shared->journal;
	store->cold.state = &store->shared->cold;
	resetStringInfo(&store->journal.pending);
	store->nest_level = GetCurrentTransactionNestLevel();
	store->share_bytes = share_bytes;
	store->check_at_bytes = 0;
	store->must_compact = false;
	store->ndirty = 0;
	store->epoch++;

	if (!current)
		load(store, committed);
	make_room(store);
}

static void
journal_entry(Store *store, Entry *entry)
{
	Record record = weir_entry_record(entry);

	weir_journal_append(&store->journal, &record);
	entry->journalled = true;
	entry->dirty_at = WEIR_ENTRY_CLEAN;
}

static bool
should_compact(const Store *store)
{
	const SharedStore *shared = store->shared;
	int64 live_bytes = shared->live_bytes + shared->table.count * RECORD_OVERHEAD_BYTES;
	int64 dirty_bytes = live_bytes / Max(shared->table.count, 1) * store->ndirty;

	return store->must_compact ||
		   weir_journal_is_wasteful(&store->journal, dirty_bytes, live_bytes);
}

static void
compact(Store *store)
{
	uint64 position = 0;
	Entry *entry;

	weir_journal_truncate(&store->journal);
	weir_test_point("state-compact");
	while ((entry = weir_entries_next(&store->entries, &position)) != NULL)
		journal_entry(store, entry);
	store->must_compact = false;
}

bool
weir_store_commit(Store *store, JournalExtent *extent)
{
	SharedStore *shared = store->shared;

	weir_aliases_save(shared->id);
	if (!shared->changed)
		return false;
	if (should_compact(store))
		compact(store);
	else
		for (int i = 0; i < store->ndirty; i++)
		{
			weir_entries_prefetch_ahead(store->dirty, i, store->ndirty);
			journal_entry(store, store->dirty[i]);
		}
	weir_journal_flush(&store->journal);

	store->ndirty = 0;
	if (store->dirty_capacity > MIN_DIRTY_SLOTS)
	{
		store->dirty = repalloc(store->dirty, MIN_DIRTY_SLOTS * sizeof(Entry *));
		store->dirty_capacity = MIN_DIRTY_SLOTS;
	}
	MemoryContextReset(store->disk_context);
	weir_entries_trim(&store->entries);
	if (shared->cold.count == 0)
		weir_cold_release(&shared->cold);
	report_memory(shared);

	/* Should the transaction abort now, the committed extent will not be this one. */
	*extent = (JournalExtent){shared->journal.first, shared->journal.last, shared->cold.count};
	shared->changed = false;
	return true;
}

void
weir_space_set_check(Space *space, SpaceCheck check)
{
	space->check = check;
}

/* NULL if nothing in the plan uses it any more. */
static const Space *
find_space(const Store *store, uint32 number)
{
	ListCell *cell;

	foreach(cell, store->spaces)
		if (((Space *) lfirst(cell))->number == number)
			return lfirst(cell);
	return NULL;
}

static void
examine_record(void *arg, const Record *record)
{
	Examination *exam = arg;
	const Space *space = find_space(exam->store, record->space);
	MemoryContext caller;

	CHECK_FOR_INTERRUPTS();
	if (exam->fault != NULL || space == NULL)
		return;
	caller = MemoryContextSwitchTo(exam->scratch);
	if (space->key != NULL && !weir_row_text_is_sound(space->key, record->key, exam->encoding))
		exam->fault = "its stored keys are in another encoding";
	else if (space->format != NULL && hash_key(space, record->key) != record->hash)
		exam->fault = "its stored keys can no longer be found";
	else if (space->check.entry != NULL &&
			 !space->check.entry(space->check.arg, record->key, record->value))
		exam->fault = LISTS_OUT_OF_ORDER;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(exam->scratch);
}

const char *
weir_store_examine(Store *store, int encoding)
{
	Examination exam = {store, encoding};
	ListCell *cell;

	exam.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir examination", ALLOCSET_DEFAULT_SIZES);
	weir_store_survey(store, examine_record, &exam);
	foreach(cell, store->spaces)
	{
		const SpaceCheck *check = &((Space *) lfirst(cell))->check;

		if (check->finish != NULL && !check->finish(check->arg) && exam.fault == NULL)
			exam.fault = LISTS_OUT_OF_ORDER;
	}
	MemoryContextDelete(exam.scratch);
	return exam.fault;
}

static bool
is_superseded(void *arg, const Record *record, int64 serial)
{
	Store *store = arg;
	const Space *space = find_space(store, record->space);
	EntryKey key = {record->hash, record->space, record->key, space ? space->format : NULL};
	Record later;

	if (weir_entries_find(&store->entries, &key) == NULL &&
		!find_cold(store, &key, serial, false, &later))
		return false;
	store->shared->changed = true;
	count_bytes(store->shared, record->space, -(record->key.len + record->value.len));
	return true;
}

void
weir_store_drop_superseded(Store *store)
{
	weir_cold_sift_toasted(&store->cold, is_superseded, store);
}

void
weir_store_release(dsa_pointer *memory)
{
	dsa_pointer pointer = *memory;
	SharedStore *shared;
	Entries entries;

	if (!DsaPointerIsValid(pointer))
		return;
	shared = dsa_get_address(weir_memory_area(), pointer);
	weir_entries_attach(&entries, &shared->table);
	*memory = InvalidDsaPointer;
	weir_memory_count(-shared->counted_bytes);
	weir_entries_clear(&entries);
	weir_cold_release(&shared->cold);
	dsa_free(entries.area, pointer);
}

void
weir_store_drop(int64 view_id)
{
	weir_journal_drop(view_id);
	weir_cold_drop(view_id);
	weir_aliases_drop(view_id);
}
