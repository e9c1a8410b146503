/*
 * load.c
 *		Brings a store back from its tables, after a restart or a step that failed.
 *
 * That takes the summary of the last step and a replay of the journal.  What the
 * runs have is read only when a step asks for it.
 */
#include "postgres.h"

#include "batch/aliases.h"
#include "state/cold.h"
#include "state/store_internal.h"

typedef struct Replay
{
	Store *store;
	int64 since[WEIR_SLICES]; /* as stored, whatever the replay saves meanwhile */
} Replay;

static void
redo_unless_saved(void *arg, const Record *record, int64 part)
{
	const Replay *replay = arg;

	if (part >= replay->since[weir_slice_of(record->hash)])
		weir_store_redo(replay->store, record);
}

static void
replay_journal(Store *store, Slice summary)
{
	SharedStore *shared = store->shared;
	Replay replay = {store};

	weir_summary_read(shared, summary);
	for (int i = 0; i < shared->stack.nruns; i++)
	{
		weir_run_check(&store->stack.access, &shared->stack.runs[i]);
		shared->widest_bytes = Max(shared->widest_bytes, (int) shared->stack.runs[i].widest_bytes);
	}
	memcpy(replay.since, shared->unsaved_since, sizeof(replay.since));
	weir_journal_replay(&store->journal, redo_unless_saved, &replay);

	/* If it ran out of room, it has saved slices of which the journal still had more to say. */
	if (store->has_saved)
		weir_checkpoint(store, WEIR_SLICES);
	shared->changed = store->has_saved;
}

static void
disregard_journal(SharedStore *shared)
{
	for (int slice = 0; slice < WEIR_SLICES; slice++)
		shared->unsaved_since[slice] = shared->journal.last + 1;
}

static void
take_journalled(void *store, const Record *record, int64 part)
{
	weir_store_apply(store, record, NULL, true);
}

/*
 * Release 0.1 could fail to find a cold entry whose key was toasted, and then began
 * another under an equal key.  That one has been loaded by now, and the lost one gives
 * way to it.
 */
static void
take_cold(void *store, const Record *record, bool toasted)
{
	const Space *space = toasted ? weir_store_find_space(store, record->space) : NULL;

	weir_store_apply(store, record, space ? space->format : NULL, false);
}

/*
 * Release 0.1 kept every entry in the journal or in the cold table.  All become
 * changes of this step, which also deletes what they came from.
 */
static void
take_over_from_0_1(Store *store, Slice summary, int64 cold_entries)
{
	SharedStore *shared = store->shared;

	memcpy(&shared->last_id, summary.data, sizeof(int64));
	disregard_journal(shared);
	weir_journal_replay(&store->journal, take_journalled, store);
	if (cold_entries > 0)
		weir_cold_take(shared->id, cold_entries, take_cold, store);
}

void
weir_store_load(Store *store, const JournalExtent *committed)
{
	SharedStore *shared = store->shared;
	bool is_of_0_1;
	Slice summary;

	shared->id = store->journal.id;
	shared->changed = true;
	weir_aliases_load(shared->id);
	shared->journal.first = committed->first;
	shared->journal.last = committed->last;
	if (committed->first > committed->last)
	{
		disregard_journal(shared);
		shared->changed = false;
		return;
	}
	summary = weir_journal_summary(&store->journal, &is_of_0_1);
	if (is_of_0_1)
		take_over_from_0_1(store, summary, committed->cold_entries);
	else
		replay_journal(store, summary);
}
