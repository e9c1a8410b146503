/*
 * tree.h
 *		Finding the way through the B+tree of a sorted list; for list*.c alone.
 */
#ifndef WEIR_STATE_TREE_H
#define WEIR_STATE_TREE_H

#include "state/node.h"

/* A level is added only by splitting a root of four children, so this is never reached. */
#define MAX_DEPTH 64

#define ROOT_ID 0

struct SortedLists
{
	Store *store;
	Space *roots;
	Space *nodes;
	ItemCompare compare;
	const void *arg;
	List *unchecked; /* during an examination: pointers to the keys of lists of several nodes */
};

typedef struct Tree
{
	SortedLists *lists;
	Slice key;
} Tree;

/* A place between items: after those for which before holds, or else after those below item. */
typedef struct ListPlace
{
	ItemBefore before;
	const void *arg;
	Slice item;
	bool after_equal;
} ListPlace;

static inline bool
always(const void *arg, Slice item)
{
	return true;
}

static inline bool
never(const void *arg, Slice item)
{
	return false;
}

/* NULL only for the root of an empty list. */
static inline const ListNode *
read_node(const Tree *tree, int64 id)
{
	Slice value;

	if (id == ROOT_ID)
		return (const ListNode *) weir_store_get(tree->lists->roots, tree->key).data;
	value = weir_store_get(tree->lists->nodes, WEIR_SLICE(&id, sizeof(id)));
	if (value.data == NULL)
		weir_record_damaged("A node of a list is missing.");
	return (const ListNode *) value.data;
}

static inline ListNode *
copy_node(const ListNode *node, int more_bytes)
{
	return memcpy(palloc(weir_node_size(node) + more_bytes), node, weir_node_size(node));
}

static inline int64
child_of(const ListNode *node, int index)
{
	return weir_node_item(node, index).note;
}

static inline bool
is_before(const SortedLists *lists, const ListPlace *place, Slice item)
{
	if (place->before)
		return place->before(place->arg, item);
	return lists->compare(lists->arg, item, place->item) < (place->after_equal ? 1 : 0);
}

/* In a leaf, the number of items before the place; else the child in which the place is. */
static inline int
search_node(const SortedLists *lists, const ListNode *node, const ListPlace *place)
{
	int inner = node->level > 0;
	int low = inner;
	int high = node->nitems;

	/* Most lists are in the order of time, and grow at the end. */
	if (low < high && is_before(lists, place, weir_node_bytes(node, high - 1)))
		low = high;
	else
		high--;
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (is_before(lists, place, weir_node_bytes(node, middle)))
			low = middle + 1;
		else
			high = middle;
	}
	return low - inner;
}

/* Has an examination of the store look at the order of these lists. */
extern void weir_lists_set_check(SortedLists *lists);

#endif
