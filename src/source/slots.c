/*
 * slots.c
 *		Schedules the turns of all sources, in shared memory.
 *
 * Nothing here is needed after a restart, so a source that is idle or down
 * writes no WAL.  One lock guards the array, whose slots move when one is
 * removed: no pointer to a slot outlives the lock.
 */
#include "postgres.h"

#include <signal.h>

#include "access/transam.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/condition_variable.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "shared/shared.h"
#include "source/slots.h"

#define TRANCHE "weir_sources"

/* A turn that takes longer no longer keeps others waiting: they get a further poller. */
#define STUCK_US (USECS_PER_SEC / 4)

#define HELD_US (USECS_PER_SEC / 10)
#define FIRST_BACKOFF_US (USECS_PER_SEC / 4)
#define LAST_BACKOFF_US (10 * USECS_PER_SEC)

/* A poller stays, with its connections, for a turn that is due within this. */
#define LINGER_US USECS_PER_MINUTE

typedef struct SourceSlots
{
	LWLock *lock;
	ConditionVariable for_listeners;
	ConditionVariable for_pollers;
	ConditionVariable for_askers;
	int count;
	SourceSlot slots[MAX_SOURCES];
} SourceSlots;

static SourceSlots *shared;

void
weir_sources_request_shmem(void)
{
	RequestAddinShmemSpace(sizeof(SourceSlots));
	RequestNamedLWLockTranche(TRANCHE, 1);
}

void
weir_sources_init_shmem(void)
{
	bool found;

	shared = ShmemInitStruct("Weir sources", sizeof(SourceSlots), &found);
	if (found)
		return;
	shared->lock = &GetNamedLWLockTranche(TRANCHE)->lock;
	ConditionVariableInit(&shared->for_listeners);
	ConditionVariableInit(&shared->for_pollers);
	ConditionVariableInit(&shared->for_askers);
	shared->count = 0;
}

static bool
listens(const SourceSlot *slot)
{
	return slot->channel[0] != '\0';
}

/* The first slot of this database after the given one, or from the start. */
static SourceSlot *
next_slot(SourceSlot *slot)
{
	Assert(LWLockHeldByMe(shared->lock));
	for (slot = slot ? slot + 1 : shared->slots; slot < shared->slots + shared->count; slot++)
		if (slot->database == MyDatabaseId)
			return slot;
	return NULL;
}

/* Takes the lock, whether or not there is such a slot. */
static SourceSlot *
lock_slot(int64 id, LWLockMode mode)
{
	SourceSlot *slot = NULL;

	LWLockAcquire(shared->lock, mode);
	do
		slot = next_slot(slot);
	while (slot && slot->id != id);
	return slot;
}

static void
wake_pollers(void)
{
	ConditionVariableBroadcast(&shared->for_pollers);
	weir_wake_launcher();
}

static void
wake_all(void)
{
	ConditionVariableBroadcast(&shared->for_listeners);
	ConditionVariableBroadcast(&shared->for_askers);
	wake_pollers();
}

bool
weir_slot_add(const Source *source, TransactionId adding)
{
	SourceSlot *slot = lock_slot(source->id, LW_EXCLUSIVE);
	bool changed = !slot || slot->adding != adding;

	if (!slot && shared->count < MAX_SOURCES)
	{
		slot = &shared->slots[shared->count++];
		*slot =
			(SourceSlot){.database = MyDatabaseId, .id = source->id, .every_us = source->every_us};
		if (source->kind == SOURCE_NOTIFY)
		{
			strlcpy(slot->channel, source->channel, NAMEDATALEN);
			slot->spooled = !TransactionIdIsValid(adding);
		}
		slot->due = listens(slot) && !slot->spooled ? DT_NOEND : GetCurrentTimestamp();
	}
	if (slot)
		slot->adding = adding;
	LWLockRelease(shared->lock);
	if (slot && changed)
		wake_all();
	return slot != NULL;
}

static void
remove_slot(SourceSlot *slot)
{
	Assert(LWLockHeldByMeInMode(shared->lock, LW_EXCLUSIVE));
	/* A poller gives up its claims under the lock before it exits, so the process exists. */
	if (slot->busy_since && slot->poller != MyProcPid)
		(void) kill(slot->poller, SIGINT);
	*slot = shared->slots[--shared->count];
}

bool
weir_slot_remove(int64 id)
{
	SourceSlot *slot = lock_slot(id, LW_EXCLUSIVE);

	if (slot)
		remove_slot(slot);
	LWLockRelease(shared->lock);
	wake_all();
	return slot != NULL;
}

/* Removes a database's slots: all of them, or those of one transaction. */
static void
remove_slots(Oid database, TransactionId adding)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for (int i = shared->count - 1; i >= 0; i--)
		if (shared->slots[i].database == database &&
			(!TransactionIdIsValid(adding) || shared->slots[i].adding == adding))
			remove_slot(&shared->slots[i]);
	LWLockRelease(shared->lock);
	wake_all();
}

void
weir_slots_remove_added(TransactionId adding)
{
	remove_slots(MyDatabaseId, adding);
}

void
weir_sources_forget_database(Oid database)
{
	remove_slots(database, InvalidTransactionId);
}

bool
weir_slot_read(int64 id, SourceSlot *slot)
{
	const SourceSlot *found = lock_slot(id, LW_SHARED);

	*slot = found ? *found : (SourceSlot){0};
	LWLockRelease(shared->lock);
	return found != NULL;
}

List *
weir_slot_list(void)
{
	List *copies = NIL;

	LWLockAcquire(shared->lock, LW_SHARED);
	for (SourceSlot *slot = next_slot(NULL); slot; slot = next_slot(slot))
		copies = lappend(copies, memcpy(palloc(sizeof(SourceSlot)), slot, sizeof(SourceSlot)));
	LWLockRelease(shared->lock);
	return copies;
}

uint64
weir_slot_ask(int64 id)
{
	SourceSlot *slot = lock_slot(id, LW_EXCLUSIVE);
	uint64 request = slot ? ++slot->asked : 0;

	if (slot && !listens(slot))
	{
		slot->heard = request;
		slot->due = Min(slot->due, GetCurrentTimestamp());
	}
	LWLockRelease(shared->lock);
	wake_all();
	return request;
}

bool
weir_slot_await(int64 id, uint64 request, bool served, TimestampTz deadline, SourceSlot *slot)
{
	bool in_time = true;

	while (in_time && weir_slot_read(id, slot) && (served ? slot->served : slot->heard) < request)
	{
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz until = Min(deadline, now + USECS_PER_MINUTE);

		in_time = now < deadline;
		if (in_time)
			(void) ConditionVariableTimedSleep(&shared->for_askers,
											   TimestampDifferenceMilliseconds(now, until),
											   PG_WAIT_EXTENSION);
	}
	ConditionVariableCancelSleep();
	return in_time;
}

/* A broadcast sets the latch of a process that has prepared to sleep, however it then waits. */
void
weir_slots_watch(SourceRole role)
{
	ConditionVariablePrepareToSleep(role == SOURCE_LISTENER ? &shared->for_listeners
															: &shared->for_pollers);
}

void
weir_slot_hear(int64 id, uint64 request)
{
	SourceSlot *slot = lock_slot(id, LW_EXCLUSIVE);
	bool needs_turn = slot && (slot->spooled || slot->busy_since);

	if (slot)
	{
		slot->heard = request;
		if (needs_turn)
			slot->due = Min(slot->due, GetCurrentTimestamp());
		else
			slot->served = request;
	}
	LWLockRelease(shared->lock);
	if (needs_turn)
		wake_pollers();
	ConditionVariableBroadcast(&shared->for_askers);
}

static void
mark_spooled(SourceSlot *slot)
{
	slot->spooled = true;
	if (slot->due == DT_NOEND)
		slot->due = GetCurrentTimestamp();
}

void
weir_slot_mark_spooled(int64 id)
{
	SourceSlot *slot = lock_slot(id, LW_EXCLUSIVE);

	if (slot)
		mark_spooled(slot);
	LWLockRelease(shared->lock);
	wake_pollers();
}

static TimestampTz
due_time(const SourceSlot *slot)
{
	return slot->busy_since || TransactionIdIsValid(slot->adding) ? DT_NOEND : slot->due;
}

static bool
is_idle(int poller)
{
	for (SourceSlot *slot = next_slot(NULL); slot; slot = next_slot(slot))
		if (slot->poller == poller && slot->busy_since)
			return false;
	return true;
}

/* Of two idle pollers, the one with the greater process id leaves. */
static bool
is_surplus(void)
{
	for (SourceSlot *slot = next_slot(NULL); slot; slot = next_slot(slot))
		if (slot->poller != 0 && slot->poller < MyProcPid && is_idle(slot->poller))
			return true;
	return false;
}

bool
weir_slot_claim(SourceSlot *claimed, TimestampTz *next)
{
	TimestampTz now = GetCurrentTimestamp();
	SourceSlot *first = NULL;
	bool found;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	*next = DT_NOEND;
	for (SourceSlot *slot = next_slot(NULL); slot; slot = next_slot(slot))
		if (due_time(slot) < *next)
		{
			first = slot;
			*next = slot->due;
		}
	found = first && *next <= now;
	if (found)
	{
		first->poller = MyProcPid;
		first->busy_since = now;
		first->spooled = false;
		*claimed = *first;
	}
	else if (*next > now + LINGER_US || is_surplus())
		*next = DT_NOEND;
	LWLockRelease(shared->lock);
	if (found)
		ConditionVariableCancelSleep();
	return found;
}

static TimestampTz
next_turn(const SourceSlot *slot, const SourceSlot *claimed, TurnOutcome outcome)
{
	TimestampTz now = GetCurrentTimestamp();

	if (outcome == TURN_HELD)
		return now + HELD_US;
	if (outcome == TURN_MORE || slot->served < slot->heard)
		return now;
	if (outcome == TURN_FAILED)
		return now + Min(LAST_BACKOFF_US, FIRST_BACKOFF_US << Min(slot->failures - 1, 16));
	if (listens(slot))
		return slot->spooled ? now : DT_NOEND;
	return Max(now, claimed->busy_since + slot->every_us);
}

void
weir_slot_finish(const SourceSlot *claimed, TurnOutcome outcome, const char *error, int sqlstate)
{
	SourceSlot *slot = lock_slot(claimed->id, LW_EXCLUSIVE);

	if (slot && slot->poller == MyProcPid)
	{
		slot->busy_since = 0;
		slot->spooled |= outcome != TURN_DONE;
		slot->held = outcome == TURN_HELD;
		slot->failures = outcome == TURN_FAILED ? slot->failures + 1 : 0;
		slot->sqlstate = sqlstate;
		strlcpy(slot->error, error,
				pg_mbcliplen(error, (int) strlen(error), SOURCE_ERROR_BYTES - 1) + 1);
		if (outcome == TURN_DONE || outcome == TURN_FAILED)
			slot->served = Max(slot->served, claimed->heard);
		slot->due = next_turn(slot, claimed, outcome);
		if (outcome == TURN_GONE)
			remove_slot(slot);
	}
	LWLockRelease(shared->lock);
	if (outcome == TURN_GONE)
		wake_all();
	else
		ConditionVariableBroadcast(&shared->for_askers);
}

void
weir_slots_abandon(SourceRole role)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for (SourceSlot *slot = next_slot(NULL); slot; slot = next_slot(slot))
	{
		if (role == SOURCE_LISTENER && listens(slot))
			mark_spooled(slot);
		if (slot->poller != MyProcPid)
			continue;
		if (slot->busy_since)
		{
			slot->due = GetCurrentTimestamp() + FIRST_BACKOFF_US;
			slot->spooled = true;
		}
		slot->poller = 0;
		slot->busy_since = 0;
	}
	LWLockRelease(shared->lock);
	wake_pollers();
}

/* What one database's slots add up to. */
typedef struct Tally
{
	SourceDemand demand;
	bool turn_due;
	bool turn_young; /* its poller will probably be free soon */
} Tally;

static Tally *
tally_of(List **tallies, Oid database)
{
	Tally *tally;
	ListCell *cell;

	foreach(cell, *tallies)
	{
		tally = lfirst(cell);
		if (tally->demand.database == database)
			return tally;
	}
	tally = palloc0(sizeof(Tally));
	tally->demand.database = database;
	*tallies = lappend(*tallies, tally);
	return tally;
}

List *
weir_sources_demand(TimestampTz *next)
{
	TimestampTz now = GetCurrentTimestamp();
	List *tallies = NIL;
	List *demands = NIL;
	ListCell *cell;

	*next = DT_NOEND;
	LWLockAcquire(shared->lock, LW_SHARED);
	for (int i = 0; i < shared->count; i++)
	{
		const SourceSlot *slot = &shared->slots[i];
		Tally *tally = tally_of(&tallies, slot->database);
		TimestampTz due = due_time(slot);

		tally->demand.listener |= listens(slot);
		tally->demand.pollers += slot->busy_since != 0;
		tally->turn_young |= slot->busy_since > now - STUCK_US;
		tally->turn_due |= due <= now;

		/* A poller that is there wakes by itself, so look only when it is late. */
		if (slot->busy_since || due <= now)
			due = now + STUCK_US;
		else if (slot->poller != 0 && due != DT_NOEND)
			due += STUCK_US;
		*next = Min(*next, due);
	}
	LWLockRelease(shared->lock);

	foreach(cell, tallies)
	{
		Tally *tally = lfirst(cell);

		tally->demand.pollers += tally->turn_due && !tally->turn_young;
		demands = lappend(demands, &tally->demand);
	}
	return demands;
}
