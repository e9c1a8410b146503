/*
 * router.h
 *		Which partition of a result table a row belongs to.
 *
 * Only a view's steps add and drop its partitions, so what is read from the
 * catalog at the start of one holds throughout.
 */
#ifndef WEIR_OUTPUT_ROUTER_H
#define WEIR_OUTPUT_ROUTER_H

#include "catalog/view.h"
#include "operator/node.h"
#include "output/ranges.h"

typedef struct ResultPartition
{
	Oid relid;
	TimeRange range; /* means nothing in the partition for NULL */
	bool visited;	 /* by the running step */
} ResultPartition;

typedef struct Router
{
	const ViewDefinition *view;
	bool updating;
	int column;
	RangeWidth width;

	/* Of the running step. */
	MemoryContext context;
	List *ranged; /* Partitions, in the order of time */
	ResultPartition *of_nulls;
	ResultPartition *recent;
	List *visited; /* OIDs */
	int added;
	int64 expiring_below; /* WEIR_TIME_MIN until the caller knows */
} Router;

/* NULL if the view is not partitioned.  Raises an error if its option does not suit it. */
extern Router *weir_router_create(const ViewDefinition *view, const ViewPlan *plan);

/* Begins a step.  The current context must last through it. */
extern void weir_router_begin(Router *router);

/* The partition for a value of the column.  If there is none: adds it, or returns NULL. */
extern ResultPartition *weir_router_find(Router *router, Datum value, bool isnull, bool add);

extern void weir_router_visit(Router *router, ResultPartition *partition);

/* How many partitions, from the first on, lie wholly below that time. */
extern int weir_router_count_below(const Router *router, int64 time);

#endif
