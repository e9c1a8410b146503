/*
 * trim.c
 *		Removes the entries that are past retention and that every view has read.
 *
 * Views' cursors are read only once the logs are locked.  A view that is being
 * created holds a conflicting lock, so either it is seen or its log is passed over.
 *
 * The other order would lose events.  Trimming reads the cursors, of which the
 * slowest is at entry 50; a new view takes its cursor at entry 10, and commits;
 * trimming gets the lock, and removes all before 50.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/indexing.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "catalog/view.h"
#include "log/backlog.h"
#include "log/registry.h"
#include "log/sequencer.h"
#include "shared/shared.h"

/* How much one call removes from a log, so that its transaction stays short. */
#define TRIM_ENTRIES 10000
#define TRIM_BYTES (32 * 1024 * 1024)

#define RETRY_US USECS_PER_SEC

typedef struct Trim
{
	Relation table;
	TimestampTz now;
	TimestampTz next;
} Trim;

typedef struct Candidate
{
	int64 log;
	int64 retention_us;
} Candidate;

static void
call_again(Trim *trim, TimestampTz when)
{
	trim->next = Min(trim->next, when);
}

/* Whether an entry is past retention.  If not, asks to be called when it is. */
static bool
is_expired(Trim *trim, const StoredBatch *entry, int64 retention_us)
{
	TimestampTz expiry = weir_time_add(entry->arrival, retention_us);

	if (retention_us == 0 || expiry <= trim->now)
		return true;
	call_again(trim, Max(expiry, trim->now + RETRY_US));
	return false;
}

static bool
starts_expired(Trim *trim, const LogInfo *log, int64 retention_us)
{
	StoredBatch entry;
	KeyScan scan;
	bool expired;

	weir_stored_scan(&scan, trim->table, NULL, log->id, log->first_entry);
	expired = weir_stored_next(&scan, &entry) && is_expired(trim, &entry, retention_us);
	weir_table_end(&scan);
	return expired;
}

/* WEIR_OFF if the stream keeps its events, or cannot be looked at now. */
static int64
retention_of(Trim *trim, Oid relid)
{
	StreamOptions *options;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
	{
		call_again(trim, trim->now + RETRY_US);
		return WEIR_OFF;
	}
	options = weir_stream_options(relid);
	UnlockRelationOid(relid, AccessShareLock);
	return options ? options->retention_us : WEIR_OFF;
}

/* Locks the logs whose oldest entry has expired. */
static List *
lock_candidates(Trim *trim)
{
	List *candidates = NIL;
	ListCell *cell;

	foreach(cell, weir_log_list())
	{
		LogInfo *log = lfirst(cell);
		Candidate candidate = {log->id, 0};

		if (log->first_entry > log->last_entry)
			continue;
		if (log->reader == 0)
			candidate.retention_us = retention_of(trim, log->relid);
		if (candidate.retention_us == WEIR_OFF ||
			!starts_expired(trim, log, candidate.retention_us))
			continue;
		if (weir_log_lock(log->id, LOG_LOCK_TRIM, false))
			candidates = lappend(candidates,
								 memcpy(palloc(sizeof(Candidate)), &candidate, sizeof(Candidate)));
		else
			call_again(trim, trim->now + RETRY_US);
	}
	return candidates;
}

static void
trim_log(Trim *trim, LogInfo *log, int64 retention_us, int64 unread_entry)
{
	const LogInfo before = *log;
	StoredBatch entry;
	KeyScan scan;

	weir_stored_scan(&scan, trim->table, NULL, log->id, log->first_entry);
	while (log->first_entry < unread_entry && weir_stored_next(&scan, &entry) &&
		   is_expired(trim, &entry, retention_us))
	{
		if (log->first_entry - before.first_entry >= TRIM_ENTRIES ||
			log->gone_bytes - before.gone_bytes >= TRIM_BYTES)
		{
			call_again(trim, trim->now);
			break;
		}
		Assert(entry.number >= log->first_entry);
		CatalogTupleDelete(trim->table, &entry.tid);
		log->first_entry = entry.number + 1;
		log->gone_events = entry.events_before + entry.nrows;
		log->gone_bytes = entry.bytes_before + entry.bytes;
		if (entry.nrows > 0)
			log->gone_newest = entry.newest;
	}
	weir_table_end(&scan);
	if (log->first_entry != before.first_entry)
		weir_log_save(log);
}

/*
 * An entry that a view still needs asks for no further call: that view's steps
 * are followed by one anyway.
 */
TimestampTz
weir_sequencer_trim(void)
{
	Trim trim = {NULL, weir_clock_now(), DT_NOEND};
	List *candidates;
	List *views;
	ListCell *cell;

	if (!weir_sequencer_lock_tables())
		return trim.now + RETRY_US;
	trim.table = weir_table_open("batches", RowExclusiveLock);
	candidates = lock_candidates(&trim);
	views = candidates != NIL ? weir_progress_list() : NIL;
	foreach(cell, candidates)
	{
		const Candidate *candidate = lfirst(cell);
		const LogCursor *slowest = weir_backlog_slowest(views, candidate->log);
		LogInfo *log = weir_log_read(candidate->log);

		/* A restore may have yet to bring the cursors that are in this log. */
		if (log == NULL || (log->reader != 0 && slowest == NULL) ||
			(log->restored && weir_view_count_definitions() > list_length(views)))
			continue;
		trim_log(&trim, log, candidate->retention_us, slowest ? slowest->entry : PG_INT64_MAX);
	}
	table_close(trim.table, NoLock);
	return trim.next;
}
