/*
 * lifetime.c
 *		Makes and drops a store, and begins and ends its steps.
 *
 * Shared memory does not roll back, so a step must find out whether what is there is
 * what has committed.  The "stamp" tells it: the extent of the journal that memory
 * stands for, and a flag that is set before the first change.  Say that rows 5 to 9 of
 * the journal have committed, and a step changes some entries and writes row 10:
 *
 *		                                    stamp            committed   the next step
 *		it commits                          5-10             5-10        goes on
 *		it fails before any change          5-9              5-9         goes on
 *		it fails after a change             5-9, changed     5-9         loads
 *		it fails after writing row 10       5-10             5-9         loads
 *
 * So whatever changes a store's contents must set the flag first, and every step that
 * has set it must write a row of the journal, even one without records.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "batch/aliases.h"
#include "shared/memory.h"
#include "state/cold.h"
#include "state/store_internal.h"

#define MIN_DIRTY_SLOTS 256

/* The filters of runs may have this fraction of the store's share, or else the least. */
#define FILTER_DIVISOR 2
#define LEAST_FILTER_BYTES (32 * 1024)

Store *
weir_store_create(int64 view_id, Manifest *manifest)
{
	Store *store = palloc0(sizeof(Store));

	store->manifest = manifest;
	store->disk_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir runs", ALLOCSET_DEFAULT_SIZES);
	store->journal.id = view_id;
	initStringInfo(&store->journal.pending);
	store->dirty_capacity = MIN_DIRTY_SLOTS;
	store->dirty = palloc(MIN_DIRTY_SLOTS * sizeof(Entry *));
	return store;
}

static bool
is_current(const SharedStore *shared, int64 id, const JournalExtent *committed)
{
	return shared->id == id && !shared->changed && shared->journal.first == committed->first &&
		   shared->journal.last == committed->last;
}

/* Forgets all that the handle has from its last step, which may have aborted. */
static void
attach(Store *store, dsa_pointer memory, int64 share_bytes)
{
	SharedStore *shared = dsa_get_address(weir_memory_area(), memory);

	store->shared = shared;
	weir_entries_attach(&store->entries, &shared->table);
	store->journal.state = &shared->journal;
	resetStringInfo(&store->journal.pending);
	store->stack.state = &shared->stack;
	store->stack.access =
		(RunAccess){.id = store->journal.id,
					.guides = &shared->stack.guides,
					.filter_budget_bytes = Max(share_bytes / FILTER_DIVISOR, LEAST_FILTER_BYTES),
					.owner = CurrentResourceOwner};
	store->nest_level = GetCurrentTransactionNestLevel();
	store->share_bytes = Max(share_bytes, 0);
	store->check_at_bytes = 0;
	store->has_saved = false;
	store->ndirty = 0;
	store->nholes = 0;
	store->dirty_bytes = 0;
	store->deleted_bytes = 0;
	store->epoch++;
}

void
weir_store_begin(Store *store, dsa_pointer *memory, const JournalExtent *committed,
				 int64 share_bytes)
{
	bool current =
		DsaPointerIsValid(*memory) &&
		is_current(dsa_get_address(weir_memory_area(), *memory), store->journal.id, committed);

	if (!current)
	{
		weir_store_release(memory);
		*memory = weir_memory_allocate(sizeof(SharedStore), DSA_ALLOC_ZERO);
	}
	attach(store, *memory, share_bytes);
	if (!current)
		weir_store_load(store, committed);
	weir_store_make_room(store);
}

void
weir_store_attach(Store *store, dsa_pointer memory)
{
	attach(store, memory, 0);
}

bool
weir_store_is_visible(const Store *store)
{
	return !store->has_saved || !weir_store_is_partial(store->shared);
}

static void
journal_changes(Store *store)
{
	for (int i = 0; i < store->ndirty; i++)
	{
		Entry *entry = store->dirty[i];
		Record record;

		if (i + WEIR_PREFETCH_ENTRIES < store->ndirty && store->dirty[i + WEIR_PREFETCH_ENTRIES])
			weir_entry_prefetch(store->dirty[i + WEIR_PREFETCH_ENTRIES]);
		if (entry == NULL)
			continue;
		record = weir_entry_record(entry);
		record.hides = entry->deleted && entry->stored;
		weir_journal_append(&store->journal, &record);
		entry->journalled = !entry->deleted;
		entry->dirty_at = WEIR_ENTRY_CLEAN;
		if (entry->deleted && !entry->stored)
			weir_entries_remove(&store->entries, entry);
	}
	store->ndirty = 0;
	if (store->dirty_capacity > MIN_DIRTY_SLOTS)
	{
		store->dirty = repalloc(store->dirty, MIN_DIRTY_SLOTS * sizeof(Entry *));
		store->dirty_capacity = MIN_DIRTY_SLOTS;
	}
}

bool
weir_store_commit(Store *store, JournalExtent *extent)
{
	SharedStore *shared = store->shared;
	bool changed = shared->changed;

	Assert(GetCurrentTransactionNestLevel() == store->nest_level && store->overlay == NULL);
	Assert(changed || (store->ndirty == 0 && !store->has_saved));
	Assert(shared->resident_count <= shared->count);

	weir_aliases_save(shared->id);
	if (changed)
	{
		weir_checkpoint_keep_pace(store);

		/* The slice at the hand is the one that was saved longest ago. */
		weir_journal_cut(&store->journal, shared->unsaved_since[shared->stack.hand]);
		journal_changes(store);
		weir_journal_flush(&store->journal, weir_summary_write(shared));
		weir_entries_trim(&store->entries);

		/* Should the transaction abort now, the committed extent will not be this one. */
		Assert(shared->journal.last > extent->last);
		*extent = (JournalExtent){shared->journal.first, shared->journal.last};
		shared->changed = false;
	}
	weir_run_access_end(&store->stack.access);
	MemoryContextReset(store->disk_context);
	weir_store_report_memory(shared);
	return changed;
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
	weir_stack_forget_guides(&shared->stack);
	dsa_free(entries.area, pointer);
}

void
weir_store_drop(int64 view_id)
{
	CommandCounterIncrement();
	weir_journal_drop(view_id);
	weir_run_drop_all(view_id);
	weir_cold_drop(view_id);
	weir_aliases_drop(view_id);
}
