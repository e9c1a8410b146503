/*
 * extents.c
 *		Finds the rows that expire by remembering the oldest time in each piece of the table.
 *
 * There are two lists.  One has each extent's first block, with its oldest time
 * as the note.  The other has the same pairs in the order of time.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "output/extents.h"
#include "shared/time.h"

#define BY_BLOCK WEIR_SLICE("b", 1)
#define BY_TIME WEIR_SLICE("t", 1)

#define SIGN_BIT (UINT64CONST(1) << 63)

/* Big-endian, and the time with its sign turned, so that the bytes sort as the numbers do. */
typedef struct TimedExtent
{
	uint64 time;
	uint32 block;
} TimedExtent;

#define TIMED_EXTENT_BYTES (offsetof(TimedExtent, block) + sizeof(uint32))

/* Adds a pair to both lists, or with -1 removes it. */
static void
change_pair(SortedLists *extents, BlockNumber first, int64 time, int change)
{
	TimedExtent pair = {pg_hton64((uint64) time ^ SIGN_BIT), pg_hton32(first)};

	weir_list_add(extents, BY_TIME, WEIR_SLICE(&pair, TIMED_EXTENT_BYTES), change, 0);
	weir_list_add(extents, BY_BLOCK, WEIR_SLICE(&pair.block, sizeof(uint32)), change,
				  change > 0 ? time : 0);
}

void
weir_extents_note(SortedLists *extents, BlockNumber block, int64 time)
{
	BlockNumber first = block - block % WEIR_EXTENT_BLOCKS;
	uint32 stored = pg_hton32(first);
	ListItem known;

	if (time == WEIR_TIME_MAX)
		return;
	if (weir_list_find(extents, BY_BLOCK, WEIR_SLICE(&stored, sizeof(stored)), &known))
	{
		if (known.note <= time)
			return;
		change_pair(extents, first, known.note, -1);
	}
	change_pair(extents, first, time, 1);
}

static int64
find_oldest(SortedLists *extents, BlockNumber *first)
{
	ListCursor *cursor = weir_list_open(extents, BY_TIME, false, NULL, NULL);
	int64 time = WEIR_TIME_MAX;
	ListItem item;

	if (weir_list_next(cursor, &item))
	{
		TimedExtent pair;

		memcpy(&pair, item.bytes.data, TIMED_EXTENT_BYTES);
		time = (int64) (pg_ntoh64(pair.time) ^ SIGN_BIT);
		*first = pg_ntoh32(pair.block);
	}
	weir_list_close(cursor);
	return time;
}

int64
weir_extents_oldest(SortedLists *extents)
{
	BlockNumber first;

	return find_oldest(extents, &first);
}

bool
weir_extents_take_below(SortedLists *extents, int64 limit, BlockNumber *first)
{
	int64 time = find_oldest(extents, first);

	if (time >= limit)
		return false;
	change_pair(extents, *first, time, -1);
	return true;
}

void
weir_extents_clear(SortedLists *extents)
{
	weir_list_remove(extents, BY_BLOCK, NULL, NULL);
	weir_list_remove(extents, BY_TIME, NULL, NULL);
}
