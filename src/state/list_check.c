/*
 * list_check.c
 *		Finds out whether stored lists are still in order.
 *
 * They need not be after a restore under another collation: 'B' came before 'a'
 * when the list was made, and now comes after it.  See runtime/review.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "state/tree.h"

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
	*copy = weir_slice_copy(key);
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

void
weir_lists_set_check(SortedLists *lists)
{
	weir_space_set_check(lists->roots, (SpaceCheck){check_root, check_trees, lists});
}
