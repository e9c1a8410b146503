/*
 * checkpoint.c
 *		Saves entries in runs, a slice at a time, to keep the journal and memory within bounds.
 *
 * A hand goes round the slices.  When it has passed one, the journal's records of
 * that slice count no more, and its entries may leave memory.  So the journal holds
 * one lap, and memory holds at least what has changed in one.
 *
 * Say that the journal has rows 100 to 130, and the hand is at slice 20, which was last
 * saved before row 100.  A step saves slices 20 to 25, and notes that for them the
 * journal now begins at row 131.  Slice 26 is then the one that was saved longest ago.
 * If that was before row 103, rows 100 to 102 are deleted.  The later rows still have
 * records of slices 20 to 25, which a load skips.
 *
 * Two things move the hand.  A step that is about to journal a tenth of what the
 * journal may hold moves it by a tenth of a lap.  And when memory is short, and much
 * of it is unsaved, the hand goes ahead of the eviction.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "shared/memory.h"
#include "shared/shared.h"
#include "state/store_internal.h"

/*
 * With a journal of three times the state, laps add a third at most to what is
 * written.  The greatest size bounds what a restart has to read.
 */
#define JOURNAL_TIMES_STATE 3
#define LEAST_JOURNAL_BYTES (64 * 1024)
#define MOST_JOURNAL_BYTES (32 * 1024 * 1024)

/* The hand waits until it can save about so much, or do a whole lap. */
#define WORTH_SAVING_BYTES (256 * 1024)

/* Slices are saved together until they have this many entries. */
#define SAVED_AT_ONCE 4096

/* The cluster's total hears of this store's growth in steps of this size. */
#define ACCOUNTING_BYTES (32 * 1024)

/* A view keeps this much in memory whatever its share. */
#define MIN_SHARE_BYTES (64 * 1024)

#define MOST_EVICTED_BYTES (2 * 1024 * 1024)

static StackOutlook
outlook_of(const SharedStore *shared)
{
	return (StackOutlook){shared->live_bytes + shared->count * WEIR_RECORD_OVERHEAD_BYTES,
						  shared->count, shared->table.unsaved_bytes, shared->table.unsaved_count,
						  weir_store_is_partial(shared)};
}

/* Saves some slices from the hand on, and returns how many. */
static int
save_slices(Store *store, int most)
{
	SharedStore *shared = store->shared;
	StackOutlook outlook = outlook_of(shared);
	int first = (int) shared->stack.hand;
	int end = first;
	int capacity = 0;
	HashedEntry *list = palloc(0);
	int count = 0;

	for (; end < Min(first + most, WEIR_SLICES) && count < SAVED_AT_ONCE; end++)
	{
		int needed = count + weir_entries_most_unsaved(&store->entries, end);

		if (needed > capacity)
		{
			capacity = Max(needed, Min(2 * needed, 2 * SAVED_AT_ONCE));
			list = repalloc_huge(list, capacity * sizeof(HashedEntry));
		}
		count += weir_entries_take_unsaved(&store->entries, end, list + count);
		shared->unsaved_since[end] = shared->journal.last + 1;
	}
	weir_stack_save(&store->stack, &outlook, end, list, count);
	for (int i = 0; i < count; i++)
	{
		if (i + WEIR_PREFETCH_ENTRIES < count)
			__builtin_prefetch(list[i + WEIR_PREFETCH_ENTRIES].entry);
		weir_store_note_saved(store, list[i].entry);
	}
	return end - first;
}

void
weir_checkpoint(Store *store, int nslices)
{
	SharedStore *shared = store->shared;
	MemoryContext caller = MemoryContextSwitchTo(store->disk_context);

	Assert(nslices <= WEIR_SLICES);
	shared->changed = true;
	store->has_saved = true;
	shared->laps_due =
		nslices < WEIR_SLICES ? shared->laps_due - (double) nslices / WEIR_SLICES : 0;
	shared->laps_due = Max(shared->laps_due, 0);
	while (nslices > 0)
	{
		MemoryContextReset(store->disk_context);
		nslices -= save_slices(store, nslices);
	}
	MemoryContextSwitchTo(caller);
}

/* The slices at the hand have twice their part of what is unsaved. */
static int
slices_worth_saving(const EntryTable *table)
{
	int64 slice_bytes = 2 * table->unsaved_bytes / WEIR_SLICES;

	return (int) Min(WORTH_SAVING_BYTES / Max(slice_bytes, 1) + 1, WEIR_SLICES);
}

void
weir_checkpoint_keep_pace(Store *store)
{
	SharedStore *shared = store->shared;
	StackOutlook outlook = outlook_of(shared);
	int64 limit =
		Min(JOURNAL_TIMES_STATE * outlook.live_bytes + LEAST_JOURNAL_BYTES, MOST_JOURNAL_BYTES);
	int least = slices_worth_saving(&shared->table);
	bool untidy = weir_stack_is_untidy(&shared->stack, &outlook);
	int due;

	shared->laps_due +=
		(double) (store->dirty_bytes + WEIR_JOURNAL_ROW_COST_BYTES) / (double) limit;
	due = (int) (Min(shared->laps_due, 1) * WEIR_SLICES);

	/* The state has shrunk, or restarts have made us forget what was due. */
	if (untidy || weir_journal_cost(&shared->journal) > 2 * limit)
		due = Max(due, least);
	if (due >= least)
		weir_checkpoint(store, due);
	if (untidy)
	{
		MemoryContext caller = MemoryContextSwitchTo(store->disk_context);

		weir_stack_tidy(&store->stack, &outlook, store->deleted_bytes);
		MemoryContextSwitchTo(caller);
	}
}

int64
weir_store_report_memory(SharedStore *shared)
{
	int64 bytes = shared->table.bytes + shared->stack.guides.bytes;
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
	SharedStore *shared = store->shared;
	int64 limit = weir_memory_limit();
	int64 over_limit = weir_store_report_memory(shared) - limit;
	int64 over_share = shared->counted_bytes - store->share_bytes;
	int64 excess = Max(Min(over_limit, over_share), over_limit - limit / WEIR_MEMORY_LEEWAY);

	return Min(excess, shared->table.bytes - MIN_SHARE_BYTES);
}

static void
evict_from_next_slice(Store *store)
{
	SharedStore *shared = store->shared;

	shared->resident_count -=
		weir_entries_evict(&store->entries, shared->eviction_slice, MOST_EVICTED_BYTES);
	shared->eviction_slice = (shared->eviction_slice + 1) % WEIR_SLICES;
}

/*
 * A slice is emptied as soon as it is saved.  Memory then holds half a lap's
 * changes on average, so that a lap makes a run of twice as many as fit in it.
 */
static void
save_and_evict(Store *store)
{
	SharedStore *shared = store->shared;
	int nslices = Min(slices_worth_saving(&shared->table), WEIR_SLICES / 4);

	shared->eviction_slice = (int) shared->stack.hand;
	weir_checkpoint(store, nslices);
	weir_test_point("state-spill");
	while (nslices-- > 0)
		evict_from_next_slice(store);
}

static void
free_memory(Store *store, int64 bytes)
{
	const EntryTable *table = &store->shared->table;
	int64 goal = table->bytes - bytes;

	/* Two rounds evict all that is saved, since the first takes away its mark of use. */
	for (int tries = 0; table->bytes > goal && table->count > 0; tries++)
	{
		if (table->unsaved_bytes >= table->bytes / 8 || tries >= 2 * WEIR_SLICES)
			save_and_evict(store);
		else
			evict_from_next_slice(store);
	}
}

void
weir_store_make_room(Store *store)
{
	SharedStore *shared = store->shared;
	int64 excess;

	/* Filters that were sized for a larger share are made again as they are needed. */
	if (shared->stack.guides.filter_bytes > store->stack.access.filter_budget_bytes * 3 / 2 &&
		excess_bytes(store) > 0)
		weir_stack_forget_guides(&shared->stack);

	while ((excess = excess_bytes(store)) > 0 && shared->table.count > 0)
	{
		uint32 overgrowths = weir_memory_overgrowths();

		store->epoch++;

		/*
		 * When large entries follow small ones, the last small ones lie all over the allocator's
		 * blocks, and none of those comes free.  So if the area grows regardless, all must go.
		 */
		if (shared->overgrowths != overgrowths)
			free_memory(store, shared->table.bytes);
		shared->overgrowths = overgrowths;

		/* Slots that empty are given back only afterwards, and may be half of what is wanted. */
		free_memory(store, Min(excess, shared->table.bytes / 4));
		weir_entries_trim(&store->entries);
	}
	store->check_at_bytes = shared->table.bytes + ACCOUNTING_BYTES;
}
