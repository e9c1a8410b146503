/*
 * node.c
 *		Changes to the nodes of a sorted list's B+tree.
 */
#include "postgres.h"

#include "state/node.h"

void
weir_item_pack(PackedItem *packed, Slice bytes, int64 count, int64 note)
{
	char *end = packed->head + 1;

	if (count != 1 || note != 0)
		end = weir_varint_write(end, (uint64) count);
	if (note != 0)
		end = weir_varint_write(end, (uint64) note);
	packed->head_len = (int) (end - packed->head);
	packed->head[0] = (char) (packed->head_len - 1);
	packed->bytes = bytes;
}

/*
 * Three runs move: the later items' ends, the earlier items and the later
 * items.  The first two are neighbours and go the same way, so they move as one.
 */
void
weir_node_splice(ListNode *node, int first, int end, const PackedItem *item)
{
	int item_len = item ? item->head_len + item->bytes.len : 0;
	int start = weir_node_offset(node, first);
	int stop = weir_node_offset(node, end);
	int later_len = weir_node_offset(node, node->nitems) - stop;
	int new_end = first + (item != NULL);
	char *middle = (char *) &node->ends[end];
	char *new_middle = (char *) &node->ends[new_end];
	Size middle_len = weir_node_data(node) + start - middle;
	char *later = weir_node_data(node) + stop;
	char *gap = new_middle + middle_len;

	/* Whichever run would be overwritten by the other goes first. */
	if (new_middle < middle)
		memmove(new_middle, middle, middle_len);
	if (gap + item_len != later)
		memmove(gap + item_len, later, later_len);
	if (new_middle > middle)
		memmove(new_middle, middle, middle_len);

	node->nitems += new_end - end;
	for (int i = new_end, count = node->nitems; i < count; i++)
		node->ends[i] += start + item_len - stop;
	if (item != NULL)
	{
		node->ends[first] = start + item_len;
		memcpy(gap, item->head, item->head_len);
		if (item->bytes.len > 0)
			memcpy(gap + item->head_len, item->bytes.data, item->bytes.len);
	}
}

void
weir_node_copy(ListNode *to, const ListNode *from, int first, int end)
{
	int start = weir_node_offset(from, first);

	to->total = 0;
	to->level = from->level;
	to->nitems = end - first;
	for (int i = first; i < end; i++)
		to->ends[i - first] = from->ends[i] - start;
	memcpy(weir_node_data(to), weir_node_data(from) + start, weir_node_offset(from, end) - start);
}

void
weir_draft_add(NodeDraft *draft, const PackedItem *item)
{
	for (int i = 0; i < item->head_len; i++)
		draft->data[draft->len++] = item->head[i];
	if (item->bytes.len > 0)
		memcpy(draft->data + draft->len, item->bytes.data, item->bytes.len);
	draft->len += item->bytes.len;
	draft->ends[draft->nitems++] = draft->len;
}

void
weir_draft_copy(NodeDraft *draft, const ListNode *from, int first, int end)
{
	int start = weir_node_offset(from, first);
	int len = weir_node_offset(from, end) - start;

	if (first == end)
		return;
	for (int i = first; i < end; i++)
		draft->ends[draft->nitems++] = from->ends[i] - start + draft->len;
	memcpy(draft->data + draft->len, weir_node_data(from) + start, len);
	draft->len += len;
}

void
weir_draft_write(const NodeDraft *draft, ListNode *leaf)
{
	leaf->nitems = draft->nitems;
	memcpy(leaf->ends, draft->ends, draft->nitems * sizeof(int32));
	memcpy(weir_node_data(leaf), draft->data, draft->len);
}
