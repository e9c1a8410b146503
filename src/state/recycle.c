/*
 * recycle.c
 *		Deletes rows of state, and makes their pages usable again without waiting for vacuum.
 *
 * A busy view replaces its rows every few seconds, and autovacuum comes once a
 * minute at best, so the files would be twenty times the state.  But we know which
 * pages we have emptied.  Once the deletion is older than every snapshot, we have
 * PostgreSQL prune them, as any reader might, and enter them in the free space map.
 *
 * All this is a hint.  What a process forgets, or cannot prune, is left to vacuum.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/table.h"
#include "compat.h"
#include "state/recycle.h"

#define MIN_PAGES 64
#define MAX_PAGES 65536

/* When an old snapshot ends, the pages that it held are spread over many calls. */
#define PAGES_AT_ONCE 2048

typedef struct FreedPage
{
	FullTransactionId deleter;
	BlockNumber number;
} FreedPage;

static void
remember(Recycler *recycler, BlockNumber number)
{
	FreedPage page = {GetTopFullTransactionId(), number};
	const FreedPage *last = recycler->count > 0 ? &recycler->pages[recycler->count - 1] : NULL;

	if (recycler->count == MAX_PAGES ||
		(last && last->number == number && FullTransactionIdEquals(last->deleter, page.deleter)))
		return;
	if (recycler->count == recycler->capacity)
	{
		int capacity = Max(2 * recycler->capacity, MIN_PAGES);
		Size size = capacity * sizeof(FreedPage);

		recycler->pages = recycler->pages ? repalloc(recycler->pages, size)
										  : MemoryContextAlloc(TopMemoryContext, size);
		recycler->capacity = capacity;
	}
	recycler->pages[recycler->count++] = page;
}

int64
weir_recycler_delete(Recycler *recycler, Relation table, int nkeys, const int64 *keys, int64 upto)
{
	TupleDesc desc = RelationGetDescr(table);
	int64 bytes = 0;
	KeyScan scan;
	HeapTuple tuple;
	bool isnull;

	weir_table_scan(&scan, table, NULL, nkeys, keys, upto);
	while ((tuple = weir_table_next(&scan)) != NULL)
	{
		bytes += (int64) toast_raw_datum_size(heap_getattr(tuple, desc->natts, desc, &isnull)) -
				 VARHDRSZ;
		CatalogTupleDelete(table, &tuple->t_self);
		remember(recycler, ItemPointerGetBlockNumber(&tuple->t_self));
	}
	weir_table_end(&scan);
	return bytes;
}

static void
prune(Relation table, BlockNumber number)
{
	Buffer buffer = ReadBuffer(table, number);
	Page page = BufferGetPage(buffer);
	Size free_bytes;

	/* Without this hint, a page that has a tenth to spare is not thought worth pruning. */
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	if (!PageIsNew(page))
		PageSetFull(page);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	heap_page_prune_opt(table, buffer);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	free_bytes = PageGetHeapFreeSpace(page);
	UnlockReleaseBuffer(buffer);
	RecordPageWithFreeSpace(table, number, free_bytes);
}

void
weir_recycler_run(Recycler *recycler, Relation table)
{
	FreedPage *pages = recycler->pages;
	BlockNumber least = MaxBlockNumber;
	BlockNumber greatest = 0;
	BlockNumber npages;
	int ready = 0;

	while (ready < Min(recycler->count, PAGES_AT_ONCE) &&
		   GlobalVisCheckRemovableFullXid(table, pages[ready].deleter))
		ready++;
	if (ready == 0)
		return;

	/* The table may have been truncated or rewritten since, but our lock prevents that now. */
	npages = RelationGetNumberOfBlocks(table);
	for (int i = 0; i < ready; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (pages[i].number >= npages)
			continue;
		prune(table, pages[i].number);
		least = Min(least, pages[i].number);
		greatest = Max(greatest, pages[i].number);
	}
	recycler->count -= ready;
	memmove(pages, pages + ready, recycler->count * sizeof(FreedPage));
	if (least <= greatest)
		FreeSpaceMapVacuumRange(table, least, greatest + 1);
}
