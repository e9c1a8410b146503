/*
 * list_cursor.c
 *		Reads a sorted list in order.
 *
 * A cursor holds a copy of one leaf, and no place in the tree.  It finds the next
 * leaf from the root, by the last item that it gave out, so the list may change
 * while it is read.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "state/tree.h"

struct ListCursor
{
	Tree tree;
	bool backward;
	bool more; /* other leaves lay ahead when this one was copied */
	int next;
	ListNode *leaf; /* NULL until there is one */
	int leaf_capacity;
	MemoryContext context;
	char key[FLEXIBLE_ARRAY_MEMBER];
};

/* Copies the leaf with the next item from the place, which may point into the old copy. */
static void
seek(ListCursor *cursor, ListPlace place)
{
	const Tree *tree = &cursor->tree;
	int step = cursor->backward ? -1 : 1;
	int64 neighbours[MAX_DEPTH]; /* subtrees that lie ahead, the nearest last */
	int nneighbours = 0;
	const ListNode *node = read_node(tree, ROOT_ID);
	int index = 0;

	while (node != NULL)
	{
		index = search_node(tree->lists, node, &place);
		if (node->level > 0)
		{
			if (nneighbours == MAX_DEPTH)
				weir_record_damaged("A list is too deep.");
			if (index + step >= 0 && index + step < node->nitems)
				neighbours[nneighbours++] = child_of(node, index + step);
			node = read_node(tree, child_of(node, index));
		}
		else if (index == (cursor->backward ? 0 : node->nitems))
		{
			/* There may be more neighbours at the same level, of which none is on record. */
			place = (ListPlace){.before = cursor->backward ? always : never};
			cursor->more = true;
			node = nneighbours > 0 ? read_node(tree, neighbours[--nneighbours]) : NULL;
		}
		else
			break;
	}
	if (node == NULL)
	{
		cursor->more = false;
		cursor->next = -1;
		return;
	}
	cursor->more |= nneighbours > 0;
	cursor->next = cursor->backward ? index - 1 : index;
	if (weir_node_size(node) > cursor->leaf_capacity)
	{
		if (cursor->leaf)
			pfree(cursor->leaf);
		cursor->leaf_capacity = weir_node_size(node);
		cursor->leaf = MemoryContextAlloc(cursor->context, cursor->leaf_capacity);
	}
	memcpy(cursor->leaf, node, weir_node_size(node));
}

ListCursor *
weir_list_open(SortedLists *lists, Slice key, bool backward, ItemBefore before, const void *arg)
{
	ListCursor *cursor = palloc(offsetof(ListCursor, key) + key.len);

	memset(cursor, 0, offsetof(ListCursor, key));
	if (key.len > 0)
		memcpy(cursor->key, key.data, key.len);
	cursor->tree = (Tree){lists, WEIR_SLICE(cursor->key, key.len)};
	cursor->backward = backward;
	cursor->context = CurrentMemoryContext;
	if (before == NULL)
		before = backward ? always : never;
	seek(cursor, (ListPlace){.before = before, .arg = arg});
	return cursor;
}

static inline bool
has_item(const ListCursor *cursor)
{
	return cursor->next >= 0 && cursor->next < cursor->leaf->nitems;
}

bool
weir_list_next(ListCursor *cursor, ListItem *item)
{
	int step = cursor->backward ? -1 : 1;

	if (!has_item(cursor) && cursor->more)
	{
		CHECK_FOR_INTERRUPTS();
		cursor->more = false;
		seek(cursor, (ListPlace){.item = weir_node_bytes(cursor->leaf, cursor->next - step),
								 .after_equal = !cursor->backward});
	}
	if (!has_item(cursor))
		return false;
	*item = weir_node_item(cursor->leaf, cursor->next);
	cursor->next += step;
	return true;
}

int
weir_list_peek(const ListCursor *cursor, Slice *items, int most)
{
	int count = 0;

	for (int at = cursor->next; count < most && at >= 0 && at < cursor->leaf->nitems;
		 at += cursor->backward ? -1 : 1)
		items[count++] = weir_node_bytes(cursor->leaf, at);
	return count;
}

void
weir_list_close(ListCursor *cursor)
{
	if (cursor->leaf)
		pfree(cursor->leaf);
	pfree(cursor);
}
