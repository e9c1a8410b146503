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
#include "utils/memutils.h"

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

static void store_item(const Tree *tree, Path *path, int depth, bool replace,
					   const PackedItem *item);
static bool check_root(void *arg, Slice key, Slice value);
static bool check_trees(void *arg);

static int
compare_bytes(const void *arg, Slice a, Slice b)
{
	int shorter = Min(a.len, b.len);
	int order = shorter > 0 ? memcmp(a.data, b.data, shorter) : 0;

	return order != 0 ? order : a.len - b.len;
}

static bool
always(const void *arg, Slice item)
{
	return true;
}

static bool
never(const void *arg, Slice item)
{
	return false;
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
		weir_space_set_check(lists->roots, (SpaceCheck){check_root, check_trees, lists});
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

static ListNode *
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
static int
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

/* The number of a leaf's items that are below this one, which is at least first. */
static int
count_below(const SortedLists *lists, const ListNode *leaf, int first, Slice item)
{
	int end = leaf->nitems;

	while (first < end)
	{
		int middle = (first + end) / 2;

		if (lists->compare(lists->arg, weir_node_bytes(leaf, middle), item) < 0)
			first = middle + 1;
		else
			end = middle;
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
		at = count_below(lists, leaf, done > 0 ? copied : Max(path.levels[path.depth].index - 1, 0),
						 item.bytes);
		if (at == leaf->nitems && done > 0 && !path.is_last)
			break;
		found = at < leaf->nitems &&
				lists->compare(lists->arg, weir_node_bytes(leaf, at), item.bytes) == 0;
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

/*
 * Whether a private copy of a node, and all below it, follows *last in order.
 * Separators count like items.  *last, which starts with no bytes, is left at the last.
 */
static bool
is_in_order(const Tree *tree, const ListNode *node, StringInfo last)
{
	const SortedLists *lists = tree->lists;
	bool sound = true;

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	for (int i = 0; i < node->nitems && sound; i++)
	{
		Slice bytes = weir_node_bytes(node, i);
		ListNode *child;

		if (node->level == 0 || i > 0)
		{
			sound = last->len == 0 || lists->compare(lists->arg, WEIR_SLICE_OF(last), bytes) <= 0;
			resetStringInfo(last);
			appendBinaryStringInfo(last, bytes.data, bytes.len);
		}
		if (node->level == 0 || !sound)
			continue;
		child = copy_node(read_node(tree, child_of(node, i)), 0);
		sound = is_in_order(tree, child, last);
		pfree(child);
	}
	return sound;
}

/* Other nodes cannot be read while the store is being walked, so a tree is left for later. */
static bool
check_root(void *arg, Slice key, Slice value)
{
	SortedLists *lists = arg;
	const ListNode *root = memcpy(palloc(value.len), value.data, value.len);
	MemoryContext caller;
	Slice *copy;

	if (root->level == 0)
		return is_in_order(&(Tree){lists, key}, root, makeStringInfo());
	caller = MemoryContextSwitchTo(CurTransactionContext);
	copy = palloc(sizeof(Slice));
	*copy = WEIR_SLICE(memcpy(palloc(key.len), key.data, key.len), key.len);
	lists->unchecked = lappend(lists->unchecked, copy);
	MemoryContextSwitchTo(caller);
	return true;
}

static bool
check_trees(void *arg)
{
	SortedLists *lists = arg;
	StringInfo last = makeStringInfo();
	bool sound = true;

	for (int i = 0; i < list_length(lists->unchecked) && sound; i++)
	{
		Tree tree = {lists, *(Slice *) list_nth(lists->unchecked, i)};
		const ListNode *stored = read_node(&tree, ROOT_ID);

		/* A key that cannot be found is a fault that has been seen already. */
		if (stored != NULL)
		{
			ListNode *root = copy_node(stored, 0);

			resetStringInfo(last);
			sound = is_in_order(&tree, root, last);
			pfree(root);
		}
	}
	lists->unchecked = NIL;
	return sound;
}
