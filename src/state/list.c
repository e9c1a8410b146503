/*
 * list.c
 *		Sorted lists of counted items, as B+trees in the store.
 *
 * The root is the value under the list's key; other nodes are values under ids
 * in a space of their own.  Any call on the store may move a node or send it to
 * disk, so nodes are named by id and looked up again after each.
 *
 * No node is empty, and a root is a leaf or has two children.  Nodes are not
 * merged: lists mostly shrink from one end, and the store gives back the room
 * of a value that has shrunk.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "state/tree.h"

/* The way from the root to a leaf: each node, and the child or item chosen in it. */
typedef struct Path
{
	int depth;	  /* of the leaf; the root's is 0 */
	bool is_last; /* no leaf follows it */

	/* Given two arrays, GCC 12 takes a loop over both for a null access, and drops its writes. */
	struct
	{
		int64 id;
		int index;
	} levels[MAX_DEPTH];
} Path;

static void store_item(const Tree *tree, Path *path, int depth, bool replace,
					   const PackedItem *item);

static int
compare_bytes(const void *arg, Slice a, Slice b)
{
	return weir_slice_compare(a, b);
}

SortedLists *
weir_lists_create(Store *store, int node, const char *name, const RowFormat *key,
				  ItemCompare compare, const void *arg)
{
	SortedLists *lists = palloc(sizeof(SortedLists));

	lists->store = store;
	lists->roots = weir_store_space(store, node, name, key);
	lists->nodes = weir_store_space(store, node, psprintf("%s nodes", name), NULL);
	lists->compare = compare ? compare : compare_bytes;
	lists->arg = arg;
	lists->unchecked = NIL;
	if (compare != NULL)
		weir_lists_set_check(lists);
	return lists;
}

void
weir_lists_each(SortedLists *lists, KeyVisit visit, void *arg)
{
	weir_store_each(lists->roots, visit, arg);
}

void
weir_lists_abandon(SortedLists *lists)
{
	weir_store_abandon(lists->roots);
	weir_store_abandon(lists->nodes);
}

void
weir_lists_warm(const SortedLists *lists, const Slice *keys, int count)
{
	weir_store_warm(lists->roots, keys, count);
}

static inline ListNode *
write_node(const Tree *tree, int64 id, int size)
{
	if (id == ROOT_ID)
		return (ListNode *) weir_store_modify(tree->lists->roots, tree->key, size);
	return (ListNode *) weir_store_modify(tree->lists->nodes, WEIR_SLICE(&id, sizeof(id)), size);
}

static void
delete_node(const Tree *tree, int64 id)
{
	if (id == ROOT_ID)
		weir_store_delete(tree->lists->roots, tree->key);
	else
		weir_store_delete(tree->lists->nodes, WEIR_SLICE(&id, sizeof(id)));
}

/* Returns the leaf and fills the path; NULL if the list is empty. */
static const ListNode *
descend(const Tree *tree, const ListPlace *place, Path *path)
{
	int64 id = ROOT_ID;

	path->is_last = true;
	for (path->depth = 0; path->depth < MAX_DEPTH; path->depth++)
	{
		const ListNode *node = read_node(tree, id);

		path->levels[path->depth].id = id;
		path->levels[path->depth].index = 0;
		if (node == NULL)
			return NULL;
		path->levels[path->depth].index = search_node(tree->lists, node, place);
		if (node->level == 0)
			return node;
		path->is_last &= path->levels[path->depth].index == node->nitems - 1;
		id = child_of(node, path->levels[path->depth].index);
	}
	weir_record_damaged("A list is too deep.");
}

/* Leads the path to the item, or to where it would go.  *found points into the store. */
static bool
locate(const Tree *tree, Slice item, Path *path, ListItem *found)
{
	const SortedLists *lists = tree->lists;
	ListPlace place = {.item = item, .after_equal = true};
	const ListNode *leaf = descend(tree, &place, path);
	int *index = &path->levels[path->depth].index;

	if (*index == 0 || lists->compare(lists->arg, weir_node_bytes(leaf, *index - 1), item) != 0)
		return false;
	*found = weir_node_item(leaf, --*index);
	return true;
}

static void
splice_node(const Tree *tree, int64 id, const ListNode *node, int first, int end,
			const PackedItem *item)
{
	int size = weir_node_size(node);
	int new_size = size - weir_node_span(node, first, end) + weir_packed_size(item);

	weir_node_splice(write_node(tree, id, Max(size, new_size)), first, end, item);
	if (new_size < size)
		write_node(tree, id, new_size);
}

static void
write_part(const Tree *tree, int64 id, const ListNode *whole, int first, int end)
{
	int size = WEIR_NODE_HEAD_BYTES + weir_node_span(whole, first, end);

	weir_node_copy(write_node(tree, id, size), whole, first, end);
}

/* An item that came at the end starts a new node, so that appending leaves full ones behind. */
static int
split_point(const ListNode *node, bool appended)
{
	int least = node->level > 0 ? 2 : 1;
	int point = least;

	if (appended)
		return node->nitems - 1;
	while (point < node->nitems - least &&
		   weir_node_span(node, 0, point) < weir_node_size(node) / 2)
		point++;
	return point;
}

/* Stores a private, overfull copy of the path's node at depth as two nodes. */
static void
split(const Tree *tree, Path *path, int depth, const ListNode *whole, bool appended)
{
	Store *store = tree->lists->store;
	int point = split_point(whole, appended);
	int64 left = depth > 0 ? path->levels[depth].id : weir_store_next_id(store);
	int64 right = weir_store_next_id(store);
	PackedItem link;

	write_part(tree, left, whole, 0, point);
	write_part(tree, right, whole, point, whole->nitems);
	if (depth == 0)
	{
		ListNode *root;

		weir_item_pack(&link, WEIR_SLICE(NULL, 0), 1, left);
		root = write_node(tree, ROOT_ID, WEIR_NODE_HEAD_BYTES + weir_packed_size(&link));
		root->level = whole->level + 1;
		root->nitems = 0;
		weir_node_splice(root, 0, 0, &link);
		path->levels[0].index = 1;
	}
	else
		path->levels[--depth].index++;
	weir_item_pack(&link, weir_node_bytes(whole, point), 1, right);
	store_item(tree, path, depth, false, &link);
}

/* Inserts or replaces the item that the path points at in its node at depth. */
static void
store_item(const Tree *tree, Path *path, int depth, bool replace, const PackedItem *item)
{
	int first = path->levels[depth].index;
	int end = first + replace;
	const ListNode *node = read_node(tree, path->levels[depth].id);
	ListNode *whole;

	if (node == NULL)
	{
		weir_node_splice(write_node(tree, ROOT_ID, WEIR_NODE_HEAD_BYTES + weir_packed_size(item)),
						 0, 0, item);
		return;
	}
	if (node->nitems - replace < (node->level > 0 ? 3 : 1) ||
		weir_node_size(node) - weir_node_span(node, first, end) + weir_packed_size(item) <=
			WEIR_NODE_BYTES)
	{
		splice_node(tree, path->levels[depth].id, node, first, end, item);
		return;
	}
	whole = copy_node(node, weir_packed_size(item));
	weir_node_splice(whole, first, end, item);
	split(tree, path, depth, whole, first == whole->nitems - 1);
	pfree(whole);
}

/* Deletes a node's items from first up to end.  Returns whether that was all, and the node too. */
static bool
delete_items(const Tree *tree, int64 id, int first, int end)
{
	const ListNode *node = read_node(tree, id);

	if (end - first == node->nitems)
	{
		delete_node(tree, id);
		return true;
	}
	if (end > first)
		splice_node(tree, id, node, first, end, NULL);
	return false;
}

/* Deletes the item that the path points at in its node at depth, and the nodes left empty. */
static void
delete_along(const Tree *tree, const Path *path, int depth)
{
	while (depth >= 0 && delete_items(tree, path->levels[depth].id, path->levels[depth].index,
									  path->levels[depth].index + 1))
		depth--;
}

/* Ends a change: updates the total, and lets a root's only child take its place. */
static void
finish_root(const Tree *tree, int64 total_change)
{
	const ListNode *root = read_node(tree, ROOT_ID);

	while (root != NULL && root->level > 0 && root->nitems == 1)
	{
		int64 id = child_of(root, 0);
		int64 total = root->total;
		ListNode *child = copy_node(read_node(tree, id), 0);

		child->total = total;
		delete_node(tree, id);
		root =
			memcpy(write_node(tree, ROOT_ID, weir_node_size(child)), child, weir_node_size(child));
		pfree(child);
	}
	if (root != NULL && total_change != 0)
		write_node(tree, ROOT_ID, weir_node_size(root))->total += total_change;
}

/* Gives the item at the path other numbers.  It keeps its bytes, which point into the store. */
static void
renumber_item(const Tree *tree, Path *path, Slice bytes, int64 count, int64 note)
{
	char small[128];
	char *copy = bytes.len <= (int) sizeof(small) ? small : palloc(bytes.len);
	PackedItem packed;

	memcpy(copy, bytes.data, bytes.len);
	weir_item_pack(&packed, WEIR_SLICE(copy, bytes.len), count, note);
	store_item(tree, path, path->depth, true, &packed);
	if (copy != small)
		pfree(copy);
}

int64
weir_list_add(SortedLists *lists, Slice key, Slice item, int64 change, int64 note_change)
{
	Tree tree = {lists, key};
	ListItem old = {0};
	PackedItem packed;
	Path path;

	if (!locate(&tree, item, &path, &old))
	{
		if (change <= 0)
			return 0;
		weir_item_pack(&packed, item, change, note_change);
		store_item(&tree, &path, path.depth, false, &packed);
	}
	else if (old.count + change <= 0)
	{
		change = -old.count;
		delete_along(&tree, &path, path.depth);
	}
	else if (change != 0 || note_change != 0)
		renumber_item(&tree, &path, old.bytes, old.count + change,
					  (int64) ((uint64) old.note + (uint64) note_change));
	finish_root(&tree, change);
	return old.count;
}

/*
 * The number of a leaf's items that are below this one, which is at least first.  The search
 * begins gap items further on, and doubles its strides until halving is quicker.  So to merge a
 * hundred changes into a hundred items takes two comparisons for each, and not seven.
 */
static int
count_below(const SortedLists *lists, const ListNode *leaf, int first, int gap, Slice item,
			bool *found)
{
	int end = leaf->nitems;

	*found = false;
	while (first < end)
	{
		int probe = Min(first + gap, (first + end) / 2);
		int order = lists->compare(lists->arg, weir_node_bytes(leaf, probe), item);

		if ((*found = order == 0))
			return probe;
		if (order > 0)
			end = probe;
		else
		{
			gap = 2 * (probe - first) + 1;
			first = probe + 1;
		}
	}
	return first;
}

/* Puts the draft in the place of the leaf that the path leads to. */
static void
store_draft(const Tree *tree, const Path *path, const NodeDraft *draft, int64 total_change)
{
	int64 id = path->levels[path->depth].id;
	ListNode *leaf;

	if (draft->nitems == 0)
	{
		delete_node(tree, id);
		delete_along(tree, path, path->depth - 1);
		finish_root(tree, total_change);
		return;
	}
	leaf = write_node(tree, id, weir_draft_size(draft));
	weir_draft_write(draft, leaf);
	if (id == ROOT_ID)
		leaf->total += total_change;
	else
		finish_root(tree, total_change);
}

/* Makes changes while they ascend, belong in the leaf of the first and fit.  Returns how many. */
static int
change_leaf(const Tree *tree, const ListItem *changes, int count)
{
	static const ListNode empty = {0};
	const SortedLists *lists = tree->lists;
	Path path;
	const ListNode *leaf =
		descend(tree, &(ListPlace){.item = changes[0].bytes, .after_equal = true}, &path);
	int64 total_change = 0;
	int copied = 0;
	NodeDraft draft;
	int size;
	int done;

	if (leaf == NULL)
		leaf = &empty;
	if ((size = weir_node_size(leaf)) > WEIR_NODE_BYTES)
		return 0;
	draft.nitems = draft.len = 0;
	for (done = 0; done < count; done++)
	{
		ListItem item = {changes[done].bytes};
		PackedItem packed;
		bool found;
		int64 left;
		int at;

		if (done > 0 && lists->compare(lists->arg, changes[done - 1].bytes, item.bytes) >= 0)
			break;
		if (done == 0)
			at = count_below(lists, leaf, Max(path.levels[path.depth].index - 1, 0), 0, item.bytes,
							 &found);
		else
			at = count_below(lists, leaf, copied, (leaf->nitems - copied) / (count - done + 1),
							 item.bytes, &found);
		if (at == leaf->nitems && done > 0 && !path.is_last)
			break;
		if (found)
			item = weir_node_item(leaf, at);
		left = Max(item.count + changes[done].count, 0);
		weir_item_pack(&packed, item.bytes, left,
					   (int64) ((uint64) item.note + (uint64) changes[done].note));
		size += (left > 0 ? weir_packed_size(&packed) : 0) - weir_node_span(leaf, at, at + found);
		if (size > WEIR_NODE_BYTES)
			break;

		weir_draft_copy(&draft, leaf, copied, at);
		if (left > 0)
			weir_draft_add(&draft, &packed);
		copied = at + found;
		total_change += left - item.count;
	}
	if (done == 0)
		return 0;
	weir_draft_copy(&draft, leaf, copied, leaf->nitems);
	store_draft(tree, &path, &draft, total_change);
	return done;
}

void
weir_list_add_all(SortedLists *lists, Slice key, const ListItem *changes, int count)
{
	Tree tree = {lists, key};

	for (const ListItem *end = changes + count; changes < end;)
	{
		int done = end - changes > 1 ? change_leaf(&tree, changes, (int) (end - changes)) : 0;

		CHECK_FOR_INTERRUPTS();
		if (done == 0)
			weir_list_add(lists, key, changes->bytes, changes->count, changes->note);
		changes += Max(done, 1);
	}
}

#define ST_SORT sort_changes
#define ST_ELEMENT_TYPE ListItem
#define ST_COMPARE(a, b, lists) (lists)->compare((lists)->arg, (a)->bytes, (b)->bytes)
#define ST_COMPARE_ARG_TYPE const SortedLists
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

int
weir_lists_sort(const SortedLists *lists, ListItem *changes, int count)
{
	int left = 0;

	sort_changes(changes, count, lists);
	for (int i = 0; i < count; i++)
	{
		if (left > 0 && lists->compare(lists->arg, changes[left - 1].bytes, changes[i].bytes) == 0)
		{
			changes[left - 1].count += changes[i].count;
			changes[left - 1].note += changes[i].note;
		}
		else
			changes[left++] = changes[i];
	}
	return left;
}

bool
weir_list_replace(SortedLists *lists, Slice key, Slice item)
{
	Tree tree = {lists, key};
	PackedItem packed;
	ListItem old;
	Path path;

	if (!locate(&tree, item, &path, &old))
		return false;
	weir_item_pack(&packed, item, old.count, old.note);
	store_item(&tree, &path, path.depth, true, &packed);
	return true;
}

bool
weir_list_find(SortedLists *lists, Slice key, Slice item, ListItem *found)
{
	Tree tree = {lists, key};
	Path path;

	if (!locate(&tree, item, &path, found))
		return false;
	found->bytes.data = memcpy(palloc(found->bytes.len), found->bytes.data, found->bytes.len);
	return true;
}

int64
weir_list_total(SortedLists *lists, Slice key)
{
	Tree tree = {lists, key};
	const ListNode *root = read_node(&tree, ROOT_ID);

	return root ? root->total : 0;
}

/* Removes what is before the place under a node, adding up its counts.  True if nothing is left. */
static bool
remove_before(const Tree *tree, int64 id, const ListPlace *place, int64 *removed)
{
	static const ListPlace end = {.before = always};
	const ListNode *node = read_node(tree, id);
	int index = search_node(tree->lists, node, place);

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (node->level == 0)
	{
		for (int i = 0; i < index; i++)
			*removed += weir_node_item(node, i).count;
	}
	else
	{
		for (int i = 0; i < index; i++)
			remove_before(tree, child_of(read_node(tree, id), i), &end, removed);
		if (remove_before(tree, child_of(read_node(tree, id), index), place, removed))
			index++;
	}
	return delete_items(tree, id, 0, index);
}

void
weir_list_remove(SortedLists *lists, Slice key, ItemBefore before, const void *arg)
{
	Tree tree = {lists, key};
	ListPlace place = {.before = before ? before : always, .arg = arg};
	int64 removed = 0;

	if (read_node(&tree, ROOT_ID) != NULL && !remove_before(&tree, ROOT_ID, &place, &removed))
		finish_root(&tree, -removed);
}
