/*
 * search.c
 *		Finds the order of joins that leaves the fewest rows between them.
 *
 * Every join stores both its inputs, so the state of an order, and the work of filling
 * it, go with the sum of the rows that its joins give.  Neither side of a join is
 * special, and both may be joins.  An order with fewer joins that lack a key always
 * wins, whatever the estimates say: the tables may be empty now, and large later.
 *
 * The search tries every way to split every subset, which takes 3^n steps.  If there are
 * too many parts for that, it first joins those that give the fewest rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "plan/optimize/search.h"

#define MAX_EXHAUSTIVE 12

/* The best way so far to join some parts. */
typedef struct JoinWay
{
	Parts parts; /* 0 if none is known */
	double rows;
	int keyless;
	double cost;
	const struct JoinWay *left;
	const struct JoinWay *right;
} JoinWay;

typedef struct JoinSearch
{
	const JoinGraph *graph;
	const Estimator *estimator;
} JoinSearch;

static bool
has_items(const JoinGraph *graph, Parts parts)
{
	return pg_rightmost_one_pos64(parts) < graph->nitems;
}

bool
weir_graph_has_key(const JoinGraph *graph, Parts left, Parts right)
{
	ListCell *cell;

	if (!has_items(graph, right))
		return true;
	foreach(cell, graph->keys)
	{
		const Parts *sides = ((const JoinKey *) lfirst(cell))->sides;

		for (int i = 0; i < 2; i++)
			if ((sides[i] & ~left) == 0 && (sides[1 - i] & ~right) == 0)
				return true;
	}
	return false;
}

bool
weir_graph_can_join(const JoinGraph *graph, Parts left, Parts right)
{
	return has_items(graph, left) &&
		   (has_items(graph, right) || (graph->tested[pg_rightmost_one_pos64(right)] & left) != 0);
}

static double
rows_of(const JoinSearch *search, Parts parts)
{
	Relids relids = NULL;
	double share = 1;

	for (int part = 0; part < search->graph->nparts; part++)
	{
		if ((parts & WEIR_PART(part)) == 0)
			continue;
		if (part < search->graph->nitems)
			relids = bms_add_members(relids, search->graph->relids[part]);
		else
			share *= WEIR_UNKNOWN_SELECTIVITY;
	}
	return weir_estimator_rows(search->estimator, relids) * share;
}

/* A join without a key looks at every pair, whatever it then gives. */
static JoinWay
join(const JoinSearch *search, const JoinWay *left, const JoinWay *right, double rows)
{
	bool has_key = weir_graph_has_key(search->graph, left->parts, right->parts);

	return (JoinWay){.parts = left->parts | right->parts,
					 .rows = rows,
					 .keyless = left->keyless + right->keyless + (has_key ? 0 : 1),
					 .cost = left->cost + right->cost + (has_key ? rows : left->rows * right->rows),
					 .left = left,
					 .right = right};
}

/* Joins the two ways that give the fewest rows, by a key if any two have one. */
static List *
join_smallest(const JoinSearch *search, List *ways)
{
	JoinWay *best = palloc0(sizeof(JoinWay));
	bool best_has_key = false;
	ListCell *cell;
	ListCell *other;

	foreach(cell, ways)
	{
		CHECK_FOR_INTERRUPTS();
		for_each_from(other, ways, foreach_current_index(cell) + 1)
		{
			const JoinWay *left = lfirst(cell);
			const JoinWay *right = lfirst(other);
			bool has_key = weir_graph_has_key(search->graph, left->parts, right->parts);
			double rows;

			if (!weir_graph_can_join(search->graph, left->parts, right->parts) ||
				(best_has_key && !has_key))
				continue;
			rows = rows_of(search, left->parts | right->parts);
			if (best->parts == 0 || has_key != best_has_key || rows < best->rows)
			{
				*best = join(search, left, right, rows);
				best_has_key = has_key;
			}
		}
	}
	foreach(cell, ways)
		if (lfirst(cell) == best->left)
			lfirst(cell) = best;
	return list_delete_ptr(ways, unconstify(JoinWay *, best->right));
}

/* The left side has the subset's first way, so each split is tried once.  Tests come last. */
static void
try_splits(const JoinSearch *search, JoinWay *best, uint32 subset)
{
	uint32 rest = subset & (subset - 1);
	JoinWay *found = &best[subset];

	for (uint32 split = rest; split != 0; split = (split - 1) & rest)
	{
		const JoinWay *left = &best[subset - split];
		const JoinWay *right = &best[split];
		JoinWay way;

		if (left->parts == 0 || right->parts == 0 ||
			(found->parts != 0 && left->keyless + right->keyless > found->keyless) ||
			!weir_graph_can_join(search->graph, left->parts, right->parts))
			continue;
		way = join(search, left, right,
				   found->parts ? found->rows : rows_of(search, left->parts | right->parts));

		if (found->parts == 0 || way.keyless < found->keyless ||
			(way.keyless == found->keyless && way.cost < found->cost))
			*found = way;
	}
}

static char *
describe(const JoinWay *way)
{
	if (way->left == NULL)
		return psprintf("%d", pg_rightmost_one_pos64(way->parts) + 1);
	return psprintf("(%s %s)", describe(way->left), describe(way->right));
}

char *
weir_graph_search(const JoinGraph *graph, const Estimator *estimator)
{
	const JoinSearch search = {graph, estimator};
	List *ways = NIL;
	uint32 all;
	JoinWay *best;
	ListCell *cell;

	for (int part = 0; part < graph->nparts; part++)
	{
		JoinWay *way = palloc0(sizeof(JoinWay));

		way->parts = WEIR_PART(part);
		way->rows = rows_of(&search, way->parts);
		ways = lappend(ways, way);
	}
	while (list_length(ways) > MAX_EXHAUSTIVE)
		ways = join_smallest(&search, ways);

	all = (1U << list_length(ways)) - 1;
	best = palloc0((all + 1) * sizeof(JoinWay));
	foreach(cell, ways)
		best[1U << foreach_current_index(cell)] = *(JoinWay *) lfirst(cell);
	for (uint32 subset = 1; subset <= all; subset++)
	{
		CHECK_FOR_INTERRUPTS();
		try_splits(&search, best, subset);
	}
	Assert(best[all].parts != 0);
	return describe(&best[all]);
}
