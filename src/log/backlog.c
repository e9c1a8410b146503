/*
 * backlog.c
 *		Measures how far views are behind, and makes writers wait for them.
 *
 * Only committed batches count, since no view could work off the others.  So a
 * transaction never waits for its own events, however many they are.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/locks.h"
#include "catalog/version.h"
#include "log/backlog.h"
#include "log/registry.h"
#include "shared/shared.h"
#include "shared/worker.h"

#define POLL_MS 20
#define POLLS_PER_LOCK_CHECK 25

/* What the last look found, so that small writes need not each take one. */
static struct
{
	int64 log;
	int64 room_bytes;
	TimestampTz until;
} allowance;

static FullTransactionId exempt_xid;

/* The header of the cursor's entry.  False if the cursor is at the end. */
static bool
read_entry(const LogCursor *cursor, Snapshot snapshot, StoredBatch *entry)
{
	Relation table = weir_table_open("batches", AccessShareLock);
	int64 keys[] = {cursor->log, cursor->entry};
	KeyScan scan;
	bool found;

	weir_table_peek(&scan, table, snapshot, 2, keys, PG_INT64_MAX);
	found = weir_stored_next(&scan, entry);
	weir_table_end(&scan);
	table_close(table, AccessShareLock);
	return found;
}

static LogBacklog
backlog_at(const LogCursor *cursor, Snapshot snapshot)
{
	LogInfo *log = weir_log_read_at(cursor->log, snapshot);
	StoredBatch entry;

	if (log == NULL || !read_entry(cursor, snapshot, &entry))
		return (LogBacklog){0, 0, DT_NOEND};
	return (LogBacklog){log->events - entry.events_before - Max(cursor->row, 0),
						log->bytes - entry.bytes_before, entry.arrival};
}

LogBacklog
weir_log_backlog(const LogCursor *cursor)
{
	Snapshot snapshot = RegisterSnapshot(GetCatalogSnapshot(weir_table_oid("logs")));
	LogBacklog backlog = backlog_at(cursor, snapshot);

	UnregisterSnapshot(snapshot);
	return backlog;
}

const LogCursor *
weir_backlog_slowest(List *views, int64 log)
{
	const LogCursor *slowest = NULL;
	ListCell *cell;

	foreach(cell, views)
	{
		const ViewProgress *view = lfirst(cell);

		for (int i = 0; i < view->ninputs; i++)
			if (view->inputs[i].log == log &&
				(slowest == NULL || view->inputs[i].entry < slowest->entry))
				slowest = &view->inputs[i];
	}
	return slowest;
}

/* The committed bytes, with or without a place, that some view has yet to read. */
static int64
unread_bytes(int64 log)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir backlog", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const LogCursor *slowest = weir_backlog_slowest(weir_progress_list(), log);
	int64 bytes = 0;

	if (slowest != NULL)
	{
		Snapshot snapshot = RegisterSnapshot(weir_pending_snapshot());
		ListCell *cell;

		foreach(cell, weir_pending_committed(snapshot, log))
			bytes += ((StoredBatch *) lfirst(cell))->bytes;
		bytes += backlog_at(slowest, snapshot).bytes;
		UnregisterSnapshot(snapshot);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return bytes;
}

/* No view runs until then, and the update itself would wait for a writer that waited for one. */
static bool
awaits_update(void)
{
	return weir_version_state() == VERSION_OUTDATED;
}

bool
weir_stream_is_full(Oid relid)
{
	/* Not by the layout, which would wait for a lock on the stream. */
	StreamOptions *options = weir_stream_options(relid);
	LogInfo *log;

	if (options == NULL || options->max_backlog_bytes == WEIR_OFF || awaits_update())
		return false;
	log = weir_log_of_stream(relid);
	return log != NULL && unread_bytes(log->id) >= options->max_backlog_bytes;
}

void
weir_backlog_exempt(void)
{
	exempt_xid = GetTopFullTransactionId();
}

static bool
is_exempt(void)
{
	if (weir_am_worker())
		return true;
	return FullTransactionIdIsValid(exempt_xid) &&
		   FullTransactionIdEquals(exempt_xid, GetTopFullTransactionIdIfAny());
}

void
weir_backlog_wait(const LogLayout *layout, int64 bytes)
{
	int64 limit = layout->options->max_backlog_bytes;
	int polls = 0;

	if (limit == WEIR_OFF || is_exempt() || awaits_update())
		return;
	while (allowance.log != layout->log || allowance.room_bytes <= 0 ||
		   GetCurrentTimestamp() > allowance.until)
	{
		allowance.room_bytes = limit - unread_bytes(layout->log);
		allowance.log = layout->log;
		allowance.until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), POLL_MS);
		if (allowance.room_bytes > 0)
			break;

		/*
		 * Steps may be queued behind a statement, VACUUM FULL say, that waits for
		 * this transaction.  PostgreSQL cannot see that deadlock, so the writer
		 * goes on, as it may with its own events.
		 */
		if (++polls % POLLS_PER_LOCK_CHECK == 0 && weir_locks_hold_up_others())
		{
			weir_backlog_exempt();
			break;
		}
		weir_nap(POLL_MS);
	}
	allowance.room_bytes -= bytes;
}
