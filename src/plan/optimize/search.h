/*
 * search.h
 *		Finds the order of joins that leaves the fewest rows between them.
 */
#ifndef WEIR_PLAN_OPTIMIZE_SEARCH_H
#define WEIR_PLAN_OPTIMIZE_SEARCH_H

#include "plan/optimize/estimate.h"

/* A set of a graph's parts, by number. */
typedef uint64 Parts;

#define WEIR_MAX_PARTS 64
#define WEIR_PART(number) (UINT64CONST(1) << (number))

/* An equality, by the parts that each side needs. */
typedef struct JoinKey
{
	Parts sides[2];
} JoinKey;

/*
 * The parts to be put in order: first the items, then the tests.  A test is a condition
 * on one item with a streaming subquery.  It is a join too, and stores the rows that it
 * tests, so it may be better applied to the few that some other joins leave.
 */
typedef struct JoinGraph
{
	int nitems;
	int nparts;
	Relids relids[WEIR_MAX_PARTS]; /* of an item */
	Parts tested[WEIR_MAX_PARTS];  /* by a test */
	List *keys;
} JoinGraph;

extern bool weir_graph_has_key(const JoinGraph *graph, Parts left, Parts right);

/* Whether right is items, or is one test that left is ready for. */
extern bool weir_graph_can_join(const JoinGraph *graph, Parts left, Parts right);

/* The order as it is recorded, with parts counted from 1: "((1 3) (2 4))". */
extern char *weir_graph_search(const JoinGraph *graph, const Estimator *estimator);

#endif
