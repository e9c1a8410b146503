/*
 * pending.c
 *		Finds the batches that have no place yet.
 *
 * They are indexed by the writer's xid.  An old snapshot keeps the index entries
 * of placed batches alive, so a scan of them all would grow without bound.
 * Instead each process remembers which transactions could still have any: those
 * that its last look found or could not see.  That stays true whatever other
 * processes do, and whether or not this one's transaction commits.  So it also
 * holds for another process, and the sequencer shares it with those that are new
 * or have not looked for long.
 *
 * For example, a look under the snapshot 200:500:200 finds batches of 100 and 400.  The
 * next one scans only for those two, for 200 if that has ended, and from 500 on.  If by
 * then the batches of 100 have their places, it finds none, and forgets 100.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "log/bundle.h"
#include "shared/writers.h"

/* Xids closer than this share one range scan. */
#define NEAR_XIDS 16

typedef struct XidSet
{
	int64 *xids;
	int count;
	int capacity;
} XidSet;

/* One look at the batches without a place. */
typedef struct UnplacedSearch
{
	Relation table;
	Snapshot snapshot;
	int64 log;		/* or 0 for all */
	bool tracked;	/* it is a read of the user's, which SERIALIZABLE must know of */
	int64 left_out; /* an xid, or 0 */

	List *batches;
	XidSet open; /* gains the writers of any log's batches */
} UnplacedSearch;

/* Every batch without a place is by a transaction in open_xids, or from unseen_from on. */
static XidSet open_xids;
static int64 unseen_from = 0;

static int
compare_xids(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static int
compare_batches(const ListCell *left, const ListCell *right)
{
	const StoredBatch *a = lfirst(left);
	const StoredBatch *b = lfirst(right);

	if (a->log != b->log)
		return a->log < b->log ? -1 : 1;
	return (a->ticket > b->ticket) - (a->ticket < b->ticket);
}

static void
add_xid(XidSet *set, int64 xid)
{
	if (set->count > 0 && set->xids[set->count - 1] == xid)
		return;
	if (set->count == set->capacity)
	{
		set->capacity = Max(64, set->capacity * 2);
		set->xids = set->xids ? repalloc(set->xids, sizeof(int64) * set->capacity)
							  : palloc(sizeof(int64) * set->capacity);
	}
	set->xids[set->count++] = xid;
}

static void
sort_xids(XidSet *set)
{
	if (set->count > 1)
		qsort(set->xids, set->count, sizeof(int64), compare_xids);
}

static int64
widen_xid(TransactionId xid, FullTransactionId next)
{
	return (int64) U64FromFullTransactionId(next) - (uint32) (XidFromFullTransactionId(next) - xid);
}

static void
scan_range(UnplacedSearch *search, int64 from, int64 upto)
{
	int64 keys[] = {PENDING_QUEUE, from};
	StoredBatch stored;
	KeyScan scan;

	if (from > upto)
		return;
	if (search->left_out != 0 && from <= search->left_out && search->left_out <= upto)
	{
		scan_range(search, from, search->left_out - 1);
		scan_range(search, search->left_out + 1, upto);
		return;
	}
	if (search->tracked)
		weir_table_scan(&scan, search->table, search->snapshot, 2, keys, upto);
	else
		weir_table_peek(&scan, search->table, search->snapshot, 2, keys, upto);
	while (weir_stored_next(&scan, &stored))
	{
		add_xid(&search->open, stored.number);
		if (stored.log == BUNDLE_LOG)
			search->batches = weir_bundle_list(search->batches, &stored, search->log);
		else if (search->log == 0 || stored.log == search->log)
		{
			stored.marks = stored.moves = stored.data = NULL;
			search->batches =
				lappend(search->batches, memcpy(palloc(sizeof(stored)), &stored, sizeof(stored)));
		}
	}
	weir_table_end(&scan);
}

List *
weir_pending_list(Snapshot snapshot, int64 log)
{
	UnplacedSearch search = {weir_table_open("batches", AccessShareLock), snapshot, log,
							 .tracked = true};

	scan_range(&search, 0, PG_INT64_MAX);
	table_close(search.table, AccessShareLock);
	list_sort(search.batches, compare_batches);
	return search.batches;
}

/* The open transactions that are no longer running, in order.  running is sorted. */
static XidSet
finished_xids(const XidSet *running)
{
	XidSet finished = {0};

	for (int i = 0; i < open_xids.count && open_xids.xids[i] < unseen_from; i++)
		if (running->count == 0 || !bsearch(&open_xids.xids[i], running->xids, running->count,
											sizeof(int64), compare_xids))
			add_xid(&finished, open_xids.xids[i]);
	return finished;
}

static void
remember_open(XidSet *open, int64 xmax)
{
	int64 *copy = MemoryContextAlloc(TopMemoryContext, sizeof(int64) * open->count);

	sort_xids(open);
	for (int i = 0; i < open->count; i++)
		copy[i] = open->xids[i];
	if (open_xids.xids != NULL)
		pfree(open_xids.xids);
	open_xids = (XidSet){copy, open->count, open->count};
	unseen_from = xmax;
}

/* Where there are too many to list, all from the first that is left out count as unseen. */
static void
share_open(void)
{
	PendingWriters writers = {.unseen_from = unseen_from};

	for (int i = 0; i < open_xids.count && open_xids.xids[i] < writers.unseen_from; i++)
	{
		if (writers.count == lengthof(writers.xids))
			writers.unseen_from = open_xids.xids[i];
		else
			writers.xids[writers.count++] = open_xids.xids[i];
	}
	weir_writers_set(&writers);
}

/* The order matters: an earlier snapshot would see batches that the sequencer has forgotten. */
Snapshot
weir_pending_snapshot(void)
{
	PendingWriters writers;

	weir_writers_get(&writers);
	if (writers.unseen_from > unseen_from)
		remember_open(&(XidSet){writers.xids, writers.count, writers.count}, writers.unseen_from);
	return GetLatestSnapshot();
}

static List *
list_latest(Snapshot snapshot, int64 log, bool with_own)
{
	FullTransactionId next = ReadNextFullTransactionId();
	int64 own = (int64) U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	UnplacedSearch search = {.log = log, .left_out = with_own ? 0 : own};
	XidSet finished;
	int64 tail = unseen_from;

	if (snapshot->takenDuringRecovery)
		return weir_pending_list(snapshot, log);
	search.snapshot = snapshot = RegisterSnapshot(snapshot);
	search.table = weir_table_open("batches", AccessShareLock);

	for (uint32 i = 0; i < snapshot->xcnt; i++)
		add_xid(&search.open, widen_xid(snapshot->xip[i], next));
	sort_xids(&search.open);
	finished = finished_xids(&search.open);
	if (own != 0)
		add_xid(&search.open, own);

	while (finished.count > 0 && tail - finished.xids[finished.count - 1] <= NEAR_XIDS)
		tail = finished.xids[--finished.count];
	for (int first = 0, last = 0; first < finished.count; first = ++last)
	{
		while (last + 1 < finished.count &&
			   finished.xids[last + 1] - finished.xids[last] <= NEAR_XIDS)
			last++;
		scan_range(&search, finished.xids[first], finished.xids[last]);
	}
	scan_range(&search, tail, PG_INT64_MAX);
	remember_open(&search.open, widen_xid(snapshot->xmax, next));

	/* Only the sequencer lists all logs.  Without an xid, it has removed no batch itself. */
	if (log == 0 && own == 0)
		share_open();

	table_close(search.table, AccessShareLock);
	UnregisterSnapshot(snapshot);
	list_sort(search.batches, compare_batches);
	return search.batches;
}

List *
weir_pending_latest(Snapshot snapshot, int64 log)
{
	return list_latest(snapshot, log, true);
}

List *
weir_pending_committed(Snapshot snapshot, int64 log)
{
	return list_latest(snapshot, log, false);
}

int64 *
weir_pending_unseen(Snapshot snapshot, int *count)
{
	FullTransactionId next = ReadNextFullTransactionId();
	XidSet unseen = {0};

	for (uint32 i = 0; i < snapshot->xcnt; i++)
		add_xid(&unseen, widen_xid(snapshot->xip[i], next));
	add_xid(&unseen, widen_xid(snapshot->xmax, next));
	sort_xids(&unseen);
	*count = unseen.count;
	return unseen.xids;
}

int64
weir_pending_rows(int64 log)
{
	int64 rows = 0;
	ListCell *cell;

	foreach(cell, weir_pending_latest(GetLatestSnapshot(), log))
		rows += ((StoredBatch *) lfirst(cell))->nrows;
	return rows;
}
