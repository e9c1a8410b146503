/*
 * order.c
 *		Chooses the order of an inner join's items once, and recalls it ever after.
 *
 * Statistics change, and stored state fits one order.  So the order is a choice of the
 * view: "join order 2" is that of the second join to be planned that has one, and its
 * value numbers the items as they are written.
 *
 * Any two members of a class of equal expressions can be a key.  With a.k = b.k and
 * b.k = c.k, an order may begin with a and c.  So the equalities between items are
 * taken out, and each join is given one for each class that it has on both sides.
 */
#include "postgres.h"

#include "optimizer/prep.h"
#include "port/pg_bitutils.h"

#include "compat.h"
#include "plan/optimize/conditions.h"
#include "plan/optimize/optimize.h"
#include "plan/optimize/search.h"

typedef struct Ordering
{
	JoinGraph graph;
	List *parts;	  /* the items' trees, and then the tests */
	List *classes;	  /* of the equalities between items */
	List *conditions; /* all others */

	/* While an order is read. */
	const char *next;
	Parts seen;
	int keyless;
} Ordering;

/* The items that an expression needs, or 0 if it needs another relation too. */
static Parts
items_of(const JoinGraph *graph, Node *expr)
{
	Relids used = weir_plan_relids(expr);
	Parts items = 0;

	for (int item = 0; item < graph->nitems; item++)
	{
		if (bms_overlap(used, graph->relids[item]))
			items |= WEIR_PART(item);
		used = bms_del_members(used, graph->relids[item]);
	}
	return bms_is_empty(used) ? items : 0;
}

/* Returns false unless the expressions need items, and not the same. */
static bool
add_key(JoinGraph *graph, Expr *a, Expr *b)
{
	JoinKey *key = palloc(sizeof(JoinKey));

	*key = (JoinKey){{items_of(graph, (Node *) a), items_of(graph, (Node *) b)}};
	if (key->sides[0] == 0 || key->sides[1] == 0 || (key->sides[0] & key->sides[1]) != 0)
		return false;
	graph->keys = lappend(graph->keys, key);
	return true;
}

/* A test on an item with event time may be bounded, and stays with it.  One on none fits any. */
static bool
add_test(const Level *level, Ordering *ordering, Node *condition, Parts timed)
{
	JoinGraph *graph = &ordering->graph;
	Parts items = items_of(graph, condition);
	bool on_none = bms_is_empty(weir_plan_relids(condition));

	if ((!on_none && (pg_popcount64(items) != 1 || items == timed)) ||
		graph->nparts == WEIR_MAX_PARTS || !weir_plan_is_streaming(level->planner, condition))
		return false;
	graph->tested[graph->nparts++] = on_none ? PG_UINT64_MAX : items;
	ordering->parts = lappend(ordering->parts, condition);
	return true;
}

static void
sort_conditions(const Level *level, Ordering *ordering, List *conditions, Parts timed)
{
	List *equalities = NIL;
	ListCell *cell;
	ListCell *member;

	foreach(cell, conditions)
	{
		Node *condition = lfirst(cell);
		Expr *sides[2];
		bool is_key =
			weir_plan_equality(condition, sides) && add_key(&ordering->graph, sides[0], sides[1]);

		if (is_key && weir_condition_equates(condition, sides))
			equalities = lappend(equalities, condition);
		else if (!add_test(level, ordering, condition, timed))
			ordering->conditions = lappend(ordering->conditions, condition);
	}

	ordering->classes = weir_condition_classes(equalities);
	foreach(cell, ordering->classes)
		foreach(member, (List *) lfirst(cell))
			for (int i = 0; i < foreach_current_index(member); i++)
				add_key(&ordering->graph, list_nth(lfirst(cell), i), lfirst(member));
}

/* How many joins of the items must go without a key. */
static int
keyless_joins(const JoinGraph *graph)
{
	Parts joined = WEIR_PART(0);
	int count = 0;

	for (int step = 1; step < graph->nitems; step++)
	{
		int next = -1;
		bool has_key = false;

		for (int item = 0; item < graph->nitems && !has_key; item++)
		{
			if (joined & WEIR_PART(item))
				continue;
			has_key = weir_graph_has_key(graph, joined, WEIR_PART(item));
			if (has_key || next < 0)
				next = item;
		}
		joined |= WEIR_PART(next);
		count += has_key ? 0 : 1;
	}
	return count;
}

/* Adds the equalities among the members of each class that one item has. */
static void
equate_within(Ordering *ordering, Parts item)
{
	ListCell *cell;
	ListCell *member;

	foreach(cell, ordering->classes)
	{
		Expr *first = NULL;

		foreach(member, (List *) lfirst(cell))
		{
			if (items_of(&ordering->graph, lfirst(member)) != item)
				continue;
			if (first == NULL)
				first = lfirst(member);
			else
				ordering->conditions =
					lappend(ordering->conditions, weir_condition_equal(first, lfirst(member)));
		}
	}
}

static Expr *
first_member(const JoinGraph *graph, List *members, Parts items)
{
	ListCell *cell;

	foreach(cell, members)
		if (items_of(graph, lfirst(cell)) & items)
			return lfirst(cell);
	return NULL;
}

static void
equate_between(Ordering *ordering, Parts left, Parts right)
{
	ListCell *cell;

	foreach(cell, ordering->classes)
	{
		Expr *a = first_member(&ordering->graph, lfirst(cell), left);
		Expr *b = first_member(&ordering->graph, lfirst(cell), right);

		if (a != NULL && b != NULL)
			ordering->conditions = lappend(ordering->conditions, weir_condition_equal(a, b));
	}
}

static bool
skip(Ordering *ordering, char wanted)
{
	if (*ordering->next != wanted)
		return false;
	ordering->next++;
	return true;
}

static JoinOrder *
read_part(Ordering *ordering, Parts *parts)
{
	JoinOrder *order = palloc0(sizeof(JoinOrder));
	char *end;
	long number = strtol(ordering->next, &end, 10);

	if (number < 1 || number > ordering->graph.nparts || (ordering->seen & WEIR_PART(number - 1)))
		return NULL;
	ordering->next = end;
	*parts = WEIR_PART(number - 1);
	ordering->seen |= *parts;
	if (number > ordering->graph.nitems)
		order->test = list_nth(ordering->parts, (int) number - 1);
	else
		order->tree = list_nth(ordering->parts, (int) number - 1);
	equate_within(ordering, *parts);
	return order;
}

/* Returns NULL if the text is no order of these parts. */
static JoinOrder *
read_order(Ordering *ordering, Parts *parts, int depth)
{
	JoinOrder *order = palloc0(sizeof(JoinOrder));
	Parts left;
	Parts right;

	if (depth > ordering->graph.nparts || !skip(ordering, '('))
		return read_part(ordering, parts);
	if ((order->left = read_order(ordering, &left, depth + 1)) == NULL || !skip(ordering, ' ') ||
		(order->right = read_order(ordering, &right, depth + 1)) == NULL || !skip(ordering, ')') ||
		!weir_graph_can_join(&ordering->graph, left, right))
		return NULL;

	*parts = left | right;
	ordering->keyless += weir_graph_has_key(&ordering->graph, left, right) ? 0 : 1;
	equate_between(ordering, left, right);
	if (order->right->test != NULL && order->right->left == NULL)
	{
		order->test = order->right->test;
		order->right = NULL;
	}
	return order;
}

/* An order that was recorded for an earlier query must be whole, and have the keys that it can. */
static JoinOrder *
recall_order(Ordering *ordering, const char *text)
{
	JoinOrder *order;
	Parts parts;

	ordering->next = text;
	order = text ? read_order(ordering, &parts, 0) : NULL;
	if (order == NULL || *ordering->next != '\0' ||
		pg_popcount64(parts) != ordering->graph.nparts ||
		ordering->keyless > keyless_joins(&ordering->graph))
		return NULL;
	return order;
}

JoinOrder *
weir_optimize_order(const Level *level, List *trees, bool has_others, List **conditions)
{
	Planner *planner = level->planner;
	Ordering ordering = {.parts = list_copy(trees)};
	JoinGraph *graph = &ordering.graph;
	Parts timed = 0;
	JoinOrder *order;
	const char *name;

	if (list_length(trees) < 2 || list_length(trees) > WEIR_MAX_PARTS)
		return NULL;
	graph->nitems = graph->nparts = list_length(trees);
	for (int item = 0; item < graph->nitems; item++)
	{
		graph->relids[item] = weir_relids_in_join_tree(list_nth(trees, item));
		if (weir_optimize_is_timed(level, graph->relids[item]))
			timed |= WEIR_PART(item);
	}
	if (pg_popcount64(timed) > 1)
		return NULL;

	/* A looked-up table may be what connects the items, and then it must come between them. */
	sort_conditions(level, &ordering, *conditions, timed);
	if (graph->nparts < 3 || (has_others && keyless_joins(graph) > 0))
		return NULL;

	name = psprintf("join order %d", ++planner->join_orders);
	if (planner->choosing)
	{
		List *filters = list_difference_ptr(*conditions, ordering.parts);

		weir_plan_record(
			planner, name,
			weir_graph_search(graph, weir_estimator_create(planner, level->query, trees, filters)));
	}
	order = recall_order(&ordering, weir_plan_recall(planner, name));
	if (order != NULL)
		*conditions = ordering.conditions;
	return order;
}
