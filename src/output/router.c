/*
 * router.c
 *		Which partition of a result table a row belongs to.
 *
 * A partition is added when its first row comes, so a gap in time costs nothing
 * and an outlier one table.  The catalog alone says which there are.  They need
 * not have the present width, since the option can be changed: a new one is cut
 * short where it would meet its neighbours.
 */
#include "postgres.h"

#include "access/table.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/locks.h"
#include "catalog/partitioned.h"
#include "output/attach.h"
#include "output/router.h"

/* A step may fill so much of the server's table of locks, and looks after so many additions. */
#define MOST_LOCK_SHARE 0.75
#define ADDITIONS_PER_LOOK 16

Router *
weir_router_create(const ViewDefinition *view, const ViewPlan *plan)
{
	const PlanNode *root = weir_plan_root(plan);
	int column = weir_partition_column(view->relid);
	Router *router;

	if (column < 0)
		return NULL;
	if (view->options.partition_by == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot take option \"partition_by\" from continuous view \"%s\"",
					   get_rel_name(view->relid)),
				errdetail("Its table is partitioned, and stays so."));
	router = palloc0(sizeof(Router));
	router->view = view;
	router->updating = root->updating;
	router->column = column;
	router->width = weir_range_width(view->options.partition_by,
									 getBaseType(TupleDescAttr(root->desc, column)->atttypid));
	return router;
}

static ResultPartition *
make_partition(const Router *router, Oid relid, TimeRange range)
{
	ResultPartition *partition = MemoryContextAlloc(router->context, sizeof(ResultPartition));

	*partition = (ResultPartition){relid, range};
	return partition;
}

/* Of the partition that lies between a bound and the next. */
static TimeRange
range_after(PartitionBoundInfo bounds, int i, Oid type)
{
	TimeRange range = {WEIR_TIME_MIN, WEIR_TIME_MAX};

	if (bounds->kind[i][0] == PARTITION_RANGE_DATUM_VALUE)
		range.first = weir_time_from_datum(bounds->datums[i][0], type);
	if (bounds->kind[i + 1][0] == PARTITION_RANGE_DATUM_VALUE)
		range.last = weir_time_add(weir_time_from_datum(bounds->datums[i + 1][0], type), -1);
	return range;
}

void
weir_router_begin(Router *router)
{
	Relation table = table_open(router->view->relid, NoLock);
	PartitionDesc desc = RelationGetPartitionDesc(table, true);
	PartitionBoundInfo bounds = desc->boundinfo;

	router->context = CurrentMemoryContext;
	router->ranged = router->visited = NIL;
	router->of_nulls = router->recent = NULL;
	router->added = 0;
	router->expiring_below = WEIR_TIME_MIN;
	for (int i = 0; desc->nparts > 0 && i + 1 < bounds->ndatums; i++)
		if (bounds->indexes[i + 1] >= 0)
			router->ranged =
				lappend(router->ranged, make_partition(router, desc->oids[bounds->indexes[i + 1]],
													   range_after(bounds, i, router->width.type)));
	if (desc->nparts > 0 && partition_bound_has_default(bounds))
		router->of_nulls =
			make_partition(router, desc->oids[bounds->default_index], (TimeRange){0});
	table_close(table, NoLock);
}

int
weir_router_count_below(const Router *router, int64 time)
{
	int low = 0;
	int high = list_length(router->ranged);

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (((const ResultPartition *) list_nth(router->ranged, middle))->range.last < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * A new partition stays locked until the commit, and so do its indexes and TOAST table.  Were the
 * step to fill the table of locks, every other session would fail with it.
 */
static void
count_addition(Router *router)
{
	if (++router->added % ADDITIONS_PER_LOOK == 0 && weir_locks_share_held() > MOST_LOCK_SHARE)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("continuous view \"%s\" needs more than %d new partitions at once; raise "
					   "its option \"partition_by\", or max_locks_per_transaction",
					   get_rel_name(router->view->relid), router->added - 1));
}

/* It goes in at that place of the list. */
static ResultPartition *
add_ranged(Router *router, int64 time, int place)
{
	TimeRange range = weir_range_around(&router->width, time);
	ResultPartition *partition;
	MemoryContext caller;
	Oid relid;

	/* Of ten years of history under a "keep" of a month, nearly all goes again in this very step.
	 */
	if (range.last < router->expiring_below)
		range = (TimeRange){WEIR_TIME_MIN,
							weir_range_around(&router->width, router->expiring_below).first - 1};
	if (place > 0)
		range.first = Max(
			range.first, ((ResultPartition *) list_nth(router->ranged, place - 1))->range.last + 1);
	if (place < list_length(router->ranged))
		range.last =
			Min(range.last, ((ResultPartition *) list_nth(router->ranged, place))->range.first - 1);
	count_addition(router);
	relid = weir_attach_partition(router->view, router->updating,
								  weir_range_label(&router->width, range),
								  weir_range_bounds(&router->width, range));
	partition = make_partition(router, relid, range);

	caller = MemoryContextSwitchTo(router->context);
	router->ranged = list_insert_nth(router->ranged, place, partition);
	MemoryContextSwitchTo(caller);
	return partition;
}

static inline bool
holds(const ResultPartition *partition, int64 time)
{
	return partition != NULL && partition->range.first <= time && time <= partition->range.last;
}

static ResultPartition *
find_ranged(Router *router, int64 time, bool add)
{
	int place = weir_router_count_below(router, time);

	if (place < list_length(router->ranged) && holds(list_nth(router->ranged, place), time))
		return list_nth(router->ranged, place);
	return add ? add_ranged(router, time, place) : NULL;
}

ResultPartition *
weir_router_find(Router *router, Datum value, bool isnull, bool add)
{
	int64 time;

	if (isnull)
	{
		if (router->of_nulls == NULL && add)
			router->of_nulls = make_partition(
				router, weir_attach_partition(router->view, router->updating, "null", NULL),
				(TimeRange){0});
		return router->of_nulls;
	}
	time = weir_time_from_datum(value, router->width.type);
	if (!holds(router->recent, time))
		router->recent = find_ranged(router, time, add);
	return router->recent;
}

void
weir_router_visit(Router *router, ResultPartition *partition)
{
	MemoryContext caller = MemoryContextSwitchTo(router->context);

	partition->visited = true;
	router->visited = lappend_oid(router->visited, partition->relid);
	MemoryContextSwitchTo(caller);
}
