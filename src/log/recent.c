/*
 * recent.c
 *		The bytes of the entries that a worker has read lately, for other views of their log.
 *
 * Fetching an entry from the TOAST table and checking it costs a simple view as much as all
 * its operators.  The views of a log take their steps in turn over much the same entries, so a
 * worker keeps their bytes.  Decoded columns would be several times as large, and take as long
 * to fetch from main memory as they do to decode.
 *
 * An entry is known by its place and its TOAST pointer.  Whatever gives that place other rows,
 * such as a restore or a step that is rolled back and repeated, stores a new value.  So nothing
 * needs to be invalidated: what is stale or dropped is never found, and ages.  The bytes do not
 * depend on the log's present columns, by which each reader decodes them.
 *
 * The first reading only leaves a note, so a log with one view takes no memory to speak of.
 *
 * Room is made by dropping what was read longest ago, but never what this transaction has read,
 * whose values may be in use.  That also suits steps that are larger than the memory.  If each
 * view reads entries 1 to 100 and 60 fit, all find 1 to 60.  Were 1 dropped for 61, none would
 * find any.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "batch/codec.h"
#include "compat.h"
#include "log/recent.h"
#include "shared/worker.h"

#define RECENT_BYTES ((Size) 32 * 1024 * 1024)
#define RECENT_MS 2000

typedef struct RecentKey
{
	int64 log;
	int64 number;
	Oid toast_table;
	Oid toast_value;
} RecentKey;

typedef struct RecentEntry
{
	RecentKey key;
	dlist_node link;
	TimestampTz read_at; /* the start of the transaction that last did */
	Slice bytes;		 /* verified; NULL in a mere note */
} RecentEntry;

static MemoryContext context;
static HTAB *entries;
static dlist_head by_age = DLIST_STATIC_INIT(by_age); /* the oldest first */
static Size used_bytes;

static RecentEntry *
oldest(void)
{
	return dlist_is_empty(&by_age) ? NULL : dlist_head_element(RecentEntry, link, &by_age);
}

static void
drop(RecentEntry *entry)
{
	used_bytes -= sizeof(RecentEntry) + entry->bytes.len;
	if (entry->bytes.data != NULL)
		pfree(unconstify(char *, entry->bytes.data));
	dlist_delete(&entry->link);
	hash_search(entries, &entry->key, HASH_REMOVE, NULL);
}

static bool
make_room(Size size)
{
	while (used_bytes + size > RECENT_BYTES)
	{
		if (oldest() == NULL || oldest()->read_at == GetCurrentTransactionStartTimestamp())
			return false;
		drop(oldest());
	}
	return true;
}

void
weir_recent_age(void)
{
	while (oldest() != NULL &&
		   TimestampDifferenceExceeds(oldest()->read_at, GetCurrentTransactionStartTimestamp(),
									  RECENT_MS))
		drop(oldest());
}

static void
note(const RecentKey *key)
{
	RecentEntry *entry;

	if (!make_room(sizeof(RecentEntry)))
		return;
	entry = hash_search(entries, key, HASH_ENTER, NULL);
	entry->read_at = GetCurrentTransactionStartTimestamp();
	entry->bytes = WEIR_SLICE(NULL, 0);
	dlist_push_tail(&by_age, &entry->link);
	used_bytes += sizeof(RecentEntry);
}

/* Returns the entry if it has been read before, and leaves a note if not. */
static RecentEntry *
read_again(const StoredBatch *stored)
{
	struct varatt_external pointer;
	RecentEntry *entry;
	RecentKey key;

	if (entries == NULL)
	{
		HASHCTL control = {.keysize = sizeof(RecentKey), .entrysize = sizeof(RecentEntry)};

		control.hcxt = context =
			AllocSetContextCreate(TopMemoryContext, "Weir recent entries", ALLOCSET_DEFAULT_SIZES);
		entries = hash_create("Weir recent entries", 256, &control,
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	VARATT_EXTERNAL_GET_POINTER(pointer, stored->data);
	key = (RecentKey){stored->log, stored->number, pointer.va_toastrelid, pointer.va_valueid};
	if ((entry = hash_search(entries, &key, HASH_FIND, NULL)) == NULL)
	{
		note(&key);
		return NULL;
	}
	entry->read_at = GetCurrentTransactionStartTimestamp();
	dlist_move_tail(&by_age, &entry->link);
	return entry;
}

Slice
weir_recent_bytes(StoredBatch *stored)
{
	RecentEntry *entry = NULL;

	/* A session may sit idle for days, where a worker would exit. */
	if (weir_am_worker() && stored->data != NULL && VARATT_IS_EXTERNAL_ONDISK(stored->data))
		entry = read_again(stored);
	if (entry == NULL || entry->bytes.data == NULL)
	{
		Slice bytes = weir_stored_bytes(stored->data);

		if (entry == NULL || !make_room(bytes.len))
			return bytes;
		weir_batch_verify(bytes);
		entry->bytes = WEIR_SLICE(
			memcpy(MemoryContextAlloc(context, bytes.len), bytes.data, bytes.len), bytes.len);
		used_bytes += bytes.len;
	}
	stored->verified = true;
	return entry->bytes;
}
