/*
 * list.h
 *		Sorted lists of counted items, one under each key of a space.
 *
 * A short list is one value in the store.  A long one is a B+tree whose nodes
 * are values, so it is journalled and moved to disk piece by piece.  An empty
 * list takes no room.
 */
#ifndef WEIR_STATE_LIST_H
#define WEIR_STATE_LIST_H

#include "state/walk.h"

typedef struct SortedLists SortedLists;
typedef struct ListCursor ListCursor;

/* Items that compare equal are one item, with the bytes that came first. */
typedef int (*ItemCompare)(const void *arg, Slice a, Slice b);

/*
 * True for the items up to some place in the list, and false from there on.  It is also
 * shown copies of items that are long gone, so it may look only at what compare does.
 */
typedef bool (*ItemBefore)(const void *arg, Slice item);

typedef struct ListItem
{
	Slice bytes; /* at any alignment */
	int64 count; /* above 0 */
	int64 note;	 /* the owner's to use; 0 in a new item */
} ListItem;

/* Many lists have items that begin with a time, as an int64, and go on with a row or a key. */
static inline int64
weir_item_time(Slice item)
{
	return weir_slice_int64(item, 0);
}

static inline Slice
weir_item_rest(Slice item)
{
	return weir_slice_after(item, sizeof(int64));
}

/* An ItemBefore for such items, whose argument points to a time. */
static inline bool
weir_item_is_before(const void *time, Slice item)
{
	return weir_item_time(item) < *(const int64 *) time;
}

/* The rest is as for weir_store_space().  A NULL compare orders items by their bytes. */
extern SortedLists *weir_lists_create(Store *store, int node, const char *name,
									  const RowFormat *key, ItemCompare compare, const void *arg);

/*
 * Adds change to an item's count and note_change to its note; the item goes
 * when the count is 0.  Returns the count before.  An item that is not there
 * is made if change is positive, and otherwise nothing happens.
 */
extern int64 weir_list_add(SortedLists *lists, Slice key, Slice item, int64 change,
						   int64 note_change);

/*
 * weir_list_add() for each of the changes in turn, with its count and its note.  Those that come
 * in the list's order are made a node at a time.
 */
extern void weir_list_add_all(SortedLists *lists, Slice key, const ListItem *changes, int count);

/* Puts changes in the list's order, and sums those of one item.  Returns how many are left. */
extern int weir_lists_sort(const SortedLists *lists, ListItem *changes, int count);

/* Gives the item that equals this one these bytes, and returns whether there is one. */
extern bool weir_list_replace(SortedLists *lists, Slice key, Slice item);

/* As weir_store_each() and weir_store_abandon(), for the keys that have a list. */
extern void weir_lists_each(SortedLists *lists, KeyVisit visit, void *arg);
extern void weir_lists_abandon(SortedLists *lists);

/* As weir_store_warm(). */
extern void weir_lists_warm(const SortedLists *lists, const Slice *keys, int count);

/* Fills *found, with the bytes in the current context, if the item is there. */
extern bool weir_list_find(SortedLists *lists, Slice key, Slice item, ListItem *found);

/* The sum of the counts, in constant time. */
extern int64 weir_list_total(SortedLists *lists, Slice key);

/* Removes the items for which before holds, whole nodes at a time; with NULL, all. */
extern void weir_list_remove(SortedLists *lists, Slice key, ItemBefore before, const void *arg);

/*
 * A forward cursor starts at the first item for which before is false, a
 * backward one at the last for which it is true; with NULL, at that end.
 *
 * A cursor holds a copy of one leaf and goes on from its last item, so the
 * store and the list may change meanwhile: items already passed may be removed
 * or changed freely, while changes ahead of the cursor may or may not be seen.
 * An item's bytes are valid until the next call on the cursor.  The cursor
 * allocates only in the context that it was opened in.
 */
extern ListCursor *weir_list_open(SortedLists *lists, Slice key, bool backward, ItemBefore before,
								  const void *arg);
extern bool weir_list_next(ListCursor *cursor, ListItem *item);
extern void weir_list_close(ListCursor *cursor);

/* The bytes of the items that come next, as far as they are at hand.  Returns how many. */
extern int weir_list_peek(const ListCursor *cursor, Slice *items, int most);

#endif
