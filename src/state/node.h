/*
 * node.h
 *		The nodes of a sorted list's B+tree.
 *
 * A node is a header, the end offset of each item, and the items in order.  An
 * item is the length of its numbers in one byte, the numbers, and its bytes.
 * The numbers are its count and its note as varints, left out if 1 and 0.
 *
 * In an inner node an item stands for a child: its note is the child's id, and
 * its bytes are at or below all in that child and above all in the one before.
 * The first item's bytes mean nothing.
 */
#ifndef WEIR_STATE_NODE_H
#define WEIR_STATE_NODE_H

#include "state/list.h"
#include "state/record.h"

typedef struct ListNode
{
	int64 total; /* in the root: the sum of the list's counts */
	int32 level; /* 0 in a leaf */
	int32 nitems;
	int32 ends[FLEXIBLE_ARRAY_MEMBER];
} ListNode;

#define WEIR_NODE_HEAD_BYTES ((int) offsetof(ListNode, ends))

/* With its header and key, a full node just fills one of the allocator's sizes. */
#define WEIR_NODE_BYTES 2000

/* An item, ready to go into a node. */
typedef struct PackedItem
{
	char head[1 + 2 * WEIR_VARINT_MAX_BYTES];
	int head_len;
	Slice bytes;
} PackedItem;

/* A leaf that is put together from its first item on.  Its size is at most WEIR_NODE_BYTES. */
typedef struct NodeDraft
{
	int nitems;
	int len;
	int32 ends[WEIR_NODE_BYTES / (sizeof(int32) + 1)];
	char data[WEIR_NODE_BYTES];
} NodeDraft;

static inline char *
weir_node_data(const ListNode *node)
{
	return (char *) &node->ends[node->nitems];
}

static inline int
weir_node_offset(const ListNode *node, int index)
{
	return index > 0 ? node->ends[index - 1] : 0;
}

/* The room that the items from first up to end take. */
static inline int
weir_node_span(const ListNode *node, int first, int end)
{
	return (end - first) * (int) sizeof(int32) + weir_node_offset(node, end) -
		   weir_node_offset(node, first);
}

static inline int
weir_node_size(const ListNode *node)
{
	return WEIR_NODE_HEAD_BYTES + weir_node_span(node, 0, node->nitems);
}

static inline Slice
weir_node_bytes(const ListNode *node, int index)
{
	const char *item = weir_node_data(node) + weir_node_offset(node, index);
	const char *bytes = item + 1 + item[0];

	return WEIR_SLICE(bytes, weir_node_data(node) + node->ends[index] - bytes);
}

static inline ListItem
weir_node_item(const ListNode *node, int index)
{
	const char *numbers = weir_node_data(node) + weir_node_offset(node, index) + 1;
	Slice bytes = weir_node_bytes(node, index);
	uint64 count = 1;
	uint64 note = 0;

	if (numbers < bytes.data)
		numbers = weir_varint_read(numbers, bytes.data, &count);
	if (numbers != NULL && numbers < bytes.data)
		weir_varint_read(numbers, bytes.data, &note);
	return (ListItem){bytes, (int64) count, (int64) note};
}

static inline int
weir_packed_size(const PackedItem *item)
{
	return item ? (int) sizeof(int32) + item->head_len + item->bytes.len : 0;
}

extern void weir_item_pack(PackedItem *packed, Slice bytes, int64 count, int64 note);

/* Replaces the items from first up to end by another, or by none.  The room must be there. */
extern void weir_node_splice(ListNode *node, int first, int end, const PackedItem *item);

/* Makes a node of the items from first up to end of another. */
extern void weir_node_copy(ListNode *to, const ListNode *from, int first, int end);

static inline int
weir_draft_size(const NodeDraft *draft)
{
	return WEIR_NODE_HEAD_BYTES + draft->nitems * (int) sizeof(int32) + draft->len;
}

/* These append an item, or those from first up to end of a node. */
extern void weir_draft_add(NodeDraft *draft, const PackedItem *item);
extern void weir_draft_copy(NodeDraft *draft, const ListNode *from, int first, int end);

/* Gives a leaf of the draft's size its items. */
extern void weir_draft_write(const NodeDraft *draft, ListNode *leaf);

#endif
