/*
 * history.c
 *		Follows the influence of gone events through a plan.
 *
 * An event touches only rows at or below their floor at the event's own time,
 * unless an operator carries it further: into later hopping windows, to the
 * other side of a join, or into a group that never closes.  It is the same to
 * us if an operator lowers the floor instead: an event at 10:00 is in the hour
 * that starts at 10:00, while the floor of hours that hop by ten minutes is 09:10.
 * Either way the reach is moved on until the floor has come up.  Every rule here
 * errs towards too long a reach, which keeps an old row or asks for "force",
 * and never takes a partial result for a whole one.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/partitioned.h"
#include "lifecycle/history.h"
#include "plan/meaning.h"
#include "plan/planner.h"
#include "shared/shared.h"

#define MAX_COUNTED_WINDOWS 1000000

static int64 *
reading_of(Reach *reach, const Floor *floor)
{
	return floor->clock == CLOCK_POSITION ? &reach->upto.position : &reach->upto.time;
}

static int64
floor_at(const Floor *floor, const Progress *progress)
{
	return weir_floor_at(weir_floor_prepare(floor), weir_floor_reading(floor, progress));
}

/* The greatest value that a floor's function has had up to a reading. */
static int64
greatest_upto(const Floor *floor, const Progress *upto)
{
	FloorState *state = weir_floor_prepare(floor);

	return weir_floor_at(state, weir_floor_caught_up(state, weir_floor_reading(floor, upto)));
}

/* The greatest value that a touched row has in a column, or WEIR_TIME_MAX. */
static int64
greatest_touched(const Reach *reach, const PlanNode *node, int column)
{
	const Floor *floor = column >= 0 ? node->traits[column].floor : NULL;

	return floor != NULL && !reach->endless ? greatest_upto(floor, &reach->upto) : WEIR_TIME_MAX;
}

/* Carries the reach on until a floor has come up to a value. */
static void
cover(Reach *reach, const Floor *floor, int64 value)
{
	if (value == WEIR_TIME_MAX)
		reach->endless = true;
	else if (value > greatest_upto(floor, &reach->upto))
		*reading_of(reach, floor) = weir_floor_passes(weir_floor_prepare(floor), value - 1);
}

/* Carries the reach on by a distance in a column of a node's input. */
static void
extend_column(Reach *reach, const PlanNode *node, int column, int64 distance)
{
	const PlanNode *input = node->inputs[0];

	if (distance > 0 && input->traits[column].floor != NULL)
		cover(reach, input->traits[column].floor,
			  weir_time_add(greatest_touched(reach, input, column), distance));
}

/* Carries the reach on to the last moment at which a floor has not passed a value. */
static void
extend_until_over(Reach *reach, const Floor *floor, int64 value)
{
	int64 *reading = reading_of(reach, floor);

	if (value == WEIR_TIME_MAX)
		reach->endless = true;
	else
		*reading =
			Max(*reading, weir_time_add(weir_floor_passes(weir_floor_prepare(floor), value), -1));
}

/* The same in the column by which the node's state is over, if it ever is. */
static void
extend(Reach *reach, const PlanNode *node, const Deadline *deadline, int64 distance)
{
	if (deadline->floor == NULL)
		reach->endless = true;
	else
		extend_column(reach, node, deadline->column, distance);
}

/* For a node whose columns from first on are count of an input's, perhaps with lower floors. */
static void
cover_columns(Reach *reach, const PlanNode *node, int first, int count, const PlanNode *input,
			  Reach of_input)
{
	for (int i = 0; of_input.any && i < count && first + i < node->desc->natts; i++)
		if (node->traits[first + i].floor != NULL)
			cover(reach, node->traits[first + i].floor, greatest_touched(&of_input, input, i));
}

/*
 * For a node that holds rows until their window is over.  In the top 3 of each hour an event at
 * 10:05 touches the row of 10:59, and the floor of that column stays at 10:00 until 11:00.
 */
static void
cover_window(Reach *reach, const PlanNode *node, const Deadline *deadline, int count)
{
	const PlanNode *input = node->inputs[0];
	Reach window = *reach;

	if (reach->endless)
		return;
	extend_until_over(&window, deadline->floor, greatest_touched(reach, input, deadline->column));
	cover_columns(reach, node, 0, count, input, window);
}

/* Carries the reach on to the last moment at which a touched row is in the join. */
static void
extend_over_join(Reach *reach, const JoinNode *join)
{
	Reach before = *reach;

	for (int side = 0; side < 2; side++)
	{
		const Deadline *retire = &join->sides[side].retire;
		int64 greatest = retire->floor == NULL
							 ? WEIR_TIME_MAX
							 : greatest_touched(&before, join->node.inputs[side], retire->column);

		if (greatest == WEIR_TIME_MAX)
			reach->endless = true;
		else
			extend_until_over(reach, retire->floor, greatest);
	}
}

/* Once to the rows that match a touched one, and again for the floors to pass them. */
static void
pass_through_join(Reach *reach, const JoinNode *join)
{
	const PlanNode *left = join->node.inputs[0];
	const PlanNode *right = join->node.inputs[1];
	Reach matched;

	extend_over_join(reach, join);
	matched = *reach;
	extend_over_join(reach, join);
	cover_columns(reach, &join->node, 0, left->desc->natts, left, matched);
	cover_columns(reach, &join->node, left->desc->natts, right->desc->natts, right, matched);
}

/* Rows that have left a sliding window touch nothing. */
static bool
has_slid_past(const Reach *reach, const ExpireNode *expire, const Progress *reached)
{
	Progress clock = *reached;

	if (expire->clock_input == WEIR_WALL_CLOCK)
		clock.time = weir_clock_now();
	return !expire->begins && !expire->admits &&
		   greatest_touched(reach, expire->node.inputs[0], expire->column) <
			   floor_at(expire->limit, &clock);
}

/* How far back in time aggregates over a frame look, or -1 if that has no limit. */
static int64
frame_length(const OverNode *over)
{
	int needed = FRAMEOPTION_RANGE | FRAMEOPTION_START_OFFSET_PRECEDING;
	Const *offset = (Const *) over->window->startOffset;
	Interval *interval;
	double length_us;
	ListCell *cell;

	foreach(cell, over->functions)
		if (!lfirst_node(WindowFunc, cell)->winagg)
			return -1;
	if ((over->window->frameOptions & needed) != needed || offset->consttype != INTERVALOID)
		return -1;

	/* A month has at most 31 days, and a day at most 25 hours. */
	interval = DatumGetIntervalP(offset->constvalue);
	length_us = (31.0 * interval->month + interval->day) * 25 * USECS_PER_HOUR + interval->time;
	return length_us >= 0 && length_us < (double) (PG_INT64_MAX / 2) ? (int64) length_us : -1;
}

/* The node's reach begins as the furthest of its inputs'. */
static void
pass_through(Reach *reaches, const PlanNode *node, const Progress *reached)
{
	Reach *reach = &reaches[node->id];
	const MapNode *map = (const MapNode *) node;
	const AggregateNode *aggregate = (const AggregateNode *) node;
	const RankNode *rank = (const RankNode *) node;
	const OverNode *over = (const OverNode *) node;
	int64 length;

	switch (node->kind)
	{
		case NODE_INPUT:
		case NODE_GATE:
		case NODE_ORDER:
		case NODE_CLOCK:
		case NODE_ONCE:
		case NODE_SETOP:
			break;
		case NODE_MAP:
			extend_column(reach, node, map->hop_column, map->hop_overlap);
			break;
		case NODE_UNION:
			for (int i = 0; i < node->ninputs; i++)
				cover_columns(reach, node, 0, node->desc->natts, node->inputs[i],
							  reaches[node->inputs[i]->id]);
			break;
		case NODE_AGGREGATE:
			extend(reach, node, &aggregate->deadline, 0);
			cover_window(reach, node, &aggregate->deadline, aggregate->nkeys);
			break;
		case NODE_HOP:
			extend(reach, node, &aggregate->deadline, aggregate->size - aggregate->slide);
			break;
		case NODE_SESSION:
			/* A session that began among the gone events may have run on for any length of time. */
			extend(reach, node, &aggregate->deadline, aggregate->size);
			reach->endless = true;
			break;
		case NODE_EXPIRE:
			reach->any = !has_slid_past(reach, (const ExpireNode *) node, reached);
			break;
		case NODE_JOIN:
			pass_through_join(reach, (const JoinNode *) node);
			break;
		case NODE_WORK:
		case NODE_RECURSION:
		case NODE_ASOF:
		case NODE_NEIGHBOUR:
			reach->endless = true;
			break;
		case NODE_DEDUP:
			/* Without a gone event, its duplicate would count and hide a later one, and so on. */
			reach->endless = true;
			break;
		case NODE_RANK:
			extend(reach, node, &rank->deadline, 0);
			cover_window(reach, node, &rank->deadline, node->inputs[0]->desc->natts);
			break;
		case NODE_OVER:
			length = over->in_order ? frame_length(over) : 0;
			extend(reach, node, &over->deadline, Max(length, 0));
			reach->endless |= length < 0;
			cover_window(reach, node, &over->deadline, node->inputs[0]->desc->natts);
			break;
	}
}

static bool
fills(const PlanNode *node)
{
	return (node->kind == NODE_AGGREGATE || node->kind == NODE_HOP) &&
		   ((const AggregateNode *) node)->fill;
}

bool
weir_history_is_filled(const ViewPlan *plan)
{
	for (int id = 0; id < plan->nnodes; id++)
		if (fills(plan->nodes[id]))
			return true;
	return false;
}

/*
 * By node id.
 *
 * Under "fill", a sensor's one event on Monday gives it an empty row in every later window.  Were
 * the view computed again without that event, those rows would go.  If the old rows were not
 * filled there are none to lose, and each series begins with its first retained event.
 */
static Reach *
reaches_of(const ViewPlan *plan, bool was_filled, const Reach *gone, const Progress *reached)
{
	Reach *reaches = palloc0(plan->nnodes * sizeof(Reach));

	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];
		Reach *reach = &reaches[id];

		reach->upto = WEIR_NO_PROGRESS;
		if (node->kind == NODE_INPUT)
			*reach = gone[((const InputNode *) node)->input];
		for (int i = 0; i < node->ninputs; i++)
		{
			const Reach *input = &reaches[node->inputs[i]->id];

			if (!input->any)
				continue;
			reach->any = true;
			reach->endless |= input->endless;
			reach->upto.time = Max(reach->upto.time, input->upto.time);
			reach->upto.position = Max(reach->upto.position, input->upto.position);
		}
		if (reach->any)
			pass_through(reaches, node, reached);
		reach->endless |= reach->any && was_filled && fills(node);
	}
	return reaches;
}

/* A column of the table that tells old rows from new, or -1. */
static int
time_column(const ViewPlan *plan)
{
	const PlanNode *root = weir_plan_root(plan);

	if (plan->settled.floor != NULL && plan->settled.column < plan->nresult &&
		root->traits[plan->settled.column].floor != NULL)
		return plan->settled.column;
	for (int column = 0; column < plan->nresult; column++)
		if (root->traits[column].floor != NULL)
			return column;
	return -1;
}

/*
 * The node whose rows the root's are, one for one, after computing columns at most.  The gate
 * that correct_for puts above it turns away only what is too late for that node as well.
 */
static const PlanNode *
below_projections(const PlanNode *node)
{
	while (node->kind == NODE_GATE ||
		   (node->kind == NODE_MAP && ((const MapNode *) node)->filters == NIL &&
			((const MapNode *) node)->query == NULL))
		node = node->inputs[0];
	return node;
}

/* The column of the table that is a copy of one of that node's, or -1. */
static int
copy_of(const ViewPlan *plan, const PlanNode *source, int wanted)
{
	for (int result = 0; result < plan->nresult; result++)
	{
		int column = result;

		for (const PlanNode *node = weir_plan_root(plan); node != source && column >= 0;
			 node = node->inputs[0])
		{
			Var *var;

			if (node->kind == NODE_GATE)
				continue;
			var = list_nth(((const MapNode *) node)->outputs, column);
			column = IsA(var, Var) ? var->varattno - 1 : -1;
		}
		if (column == wanted)
			return result;
	}
	return -1;
}

/* A NULL, as in a column that has just been added, could be any time. */
static int64
time_in(TupleTableSlot *slot, int column, int64 if_null)
{
	bool isnull;
	Datum value = slot_getattr(slot, column + 1, &isnull);
	Oid type = getBaseType(TupleDescAttr(slot->tts_tupleDescriptor, column)->atttypid);

	return isnull ? if_null : weir_time_from_datum(value, type);
}

/* Shows the table's rows to visit, for as long as that returns false.  Returns whether it stopped.
 */
static bool
find_heap_row(Oid relid, bool (*visit)(void *arg, TupleTableSlot *row), void *arg)
{
	Relation table = table_open(relid, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
	bool found = false;

	while (!found && table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		found = visit == NULL || visit(arg, slot);
	}
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	ExecDropSingleTupleTableSlot(slot);
	table_close(table, NoLock);
	return found;
}

static bool
find_row(Oid view, bool (*visit)(void *arg, TupleTableSlot *row), void *arg)
{
	ListCell *cell;

	foreach(cell, weir_partition_heaps(view))
		if (find_heap_row(lfirst_oid(cell), visit, arg))
			return true;
	return false;
}

bool
weir_history_has_rows(Oid relid)
{
	return find_row(relid, NULL, NULL);
}

typedef struct Counting
{
	int column;
	int64 from;
	int64 below;
	HTAB *times;
	RowCount count;
} Counting;

static bool
count_row(void *arg, TupleTableSlot *row)
{
	Counting *counting = arg;
	int64 time = counting->column < 0 ? 0 : time_in(row, counting->column, counting->from);

	counting->count.total++;
	if (counting->column >= 0 && (time < counting->from || time >= counting->below))
		return false;
	counting->count.rows++;
	if (counting->column >= 0 && hash_get_num_entries(counting->times) < MAX_COUNTED_WINDOWS)
		hash_search(counting->times, &time, HASH_ENTER, NULL);
	return false;
}

RowCount
weir_history_count(Oid relid, int column, int64 from, int64 below)
{
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(int64), .hcxt = CurrentMemoryContext};
	Counting counting = {
		column, from, below,
		hash_create("weir windows", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};

	find_row(relid, count_row, &counting);
	counting.count.windows = hash_get_num_entries(counting.times) % MAX_COUNTED_WINDOWS;
	hash_destroy(counting.times);
	return counting.count;
}

int
weir_history_window_column(const ViewPlan *plan, const AggregateNode *grouping)
{
	const Meaning *meanings = weir_plan_meanings(plan, NULL);
	int window =
		grouping->node.kind == NODE_AGGREGATE ? grouping->deadline.column : grouping->nkeys;

	for (int column = 0; window >= 0 && column < plan->nresult; column++)
		if (meanings[plan->nnodes - 1].columns[column] ==
			meanings[grouping->node.id].columns[window])
			return column;
	return -1;
}

/* Sessions that start before one time and end after another. */
typedef struct SessionSpan
{
	int start_column;
	int64 before;
	int end_column;
	int64 after;
} SessionSpan;

static bool
lies_across(void *arg, TupleTableSlot *row)
{
	const SessionSpan *span = arg;

	return time_in(row, span->start_column, WEIR_TIME_MIN) < span->before &&
		   time_in(row, span->end_column, WEIR_TIME_MAX) > span->after;
}

/*
 * Only sessions that start within a gap of the gone events are touched.  If the
 * table shows every session with its bounds, it can tell that those have closed.
 */
static bool
keeps_sessions(Oid relid, const ViewPlan *plan, const Reach *reaches, const Progress *reached,
			   History *history)
{
	const PlanNode *node = below_projections(weir_plan_root(plan));
	const AggregateNode *session = (const AggregateNode *) node;
	int start_column;
	int end_column;
	int64 touched_below;
	int64 closed_at;

	if (node->kind != NODE_SESSION || session->final || session->deadline.floor == NULL)
		return false;
	start_column = copy_of(plan, node, session->nkeys);
	end_column = copy_of(plan, node, session->nkeys + 1);
	touched_below = weir_time_add(
		greatest_touched(&reaches[node->inputs[0]->id], node->inputs[0], session->deadline.column),
		session->size);
	closed_at = floor_at(session->deadline.floor, reached);
	if (start_column < 0 || end_column < 0 || touched_below > closed_at ||
		find_row(relid, lies_across,
				 &(SessionSpan){start_column, touched_below, end_column, closed_at}))
		return false;
	history->lost = false;
	history->kept_column = start_column;
	history->kept_below = touched_below;
	return true;
}

History
weir_history_assess(Oid relid, const ViewPlan *plan, bool was_filled, const Reach *gone,
					const Progress *reached)
{
	Reach *reaches = reaches_of(plan, was_filled, gone, reached);
	Reach reach = reaches[plan->nnodes - 1];
	History history = {.kept_column = -1,
					   .kept_below = WEIR_TIME_MIN,
					   .touched = reach.any,
					   .lost = reach.any,
					   .column = -1,
					   .touched_below = WEIR_TIME_MAX};
	int column = time_column(plan);
	const Floor *floor;
	int64 touched_below;
	int64 closed_below;

	if (!reach.any || keeps_sessions(relid, plan, reaches, reached, &history) || column < 0)
		return history;

	floor = weir_plan_root(plan)->traits[column].floor;
	touched_below = weir_time_add(greatest_upto(floor, &reach.upto), 1);
	closed_below = floor_at(floor, reached);
	history.lost = reach.endless || touched_below > closed_below;
	history.column = column;
	history.touched_below = reach.endless ? WEIR_TIME_MAX : touched_below;
	history.kept_below = Min(touched_below, closed_below);
	if (history.kept_below != WEIR_TIME_MIN)
		history.kept_column = column;
	return history;
}

/* The first window from some value of its column on. */
typedef struct FirstWindow
{
	int64 value;
	int64 begins; /* the reading at which the floor comes to it */
	int64 length; /* for how long the floor stays there */
} FirstWindow;

static FirstWindow
first_window(FloorState *floor, int64 from)
{
	FirstWindow window = {.begins = weir_floor_passes(floor, from - 1)};

	window.value = weir_floor_at(floor, window.begins);
	window.length = weir_time_add(weir_floor_passes(floor, window.value), -window.begins);
	return window;
}

/*
 * Old rows stay below kept_below, and new ones are made from there on.  With other windows the
 * two may not meet.  Say the events up to a Wednesday are gone.  From days to weeks, that week is
 * not computed, and its days from Tuesday on would be deleted.  From weeks to days, the week
 * would stay, and its last four days be counted again.
 */
void
weir_history_compare(History *history, Oid relid, const ViewPlan *plan, const ViewPlan *former)
{
	int column = history->column;
	const Floor *old_floor;
	FloorState *state;
	FirstWindow old;
	FirstWindow new;
	int64 from;
	int64 below;

	if (history->lost || column < 0 || history->kept_column < 0 || column >= former->nresult ||
		(old_floor = weir_plan_root(former)->traits[column].floor) == NULL)
		return;
	state = weir_floor_prepare(old_floor);
	old = first_window(state, history->kept_below);
	new = first_window(weir_floor_prepare(weir_plan_root(plan)->traits[column].floor),
					   history->kept_below);

	/* The same windows may have a floor that lags more, as after a join with a wider bound. */
	if (old.begins == new.begins || (old.value == new.value &&old.length == new.length))
		return;
	from = weir_floor_at(state, Min(old.begins, new.begins));
	below = weir_time_add(weir_floor_at(state, Max(old.begins, new.begins) - 1), 1);
	history->lost = history->ragged = weir_history_count(relid, column, from, below).rows > 0;
}

static bool
may_differ(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_RELATION;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, may_differ, NULL, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, SQLValueFunction))
		return !weir_plan_is_repeatable(node);
	return expression_tree_walker(node, may_differ, NULL);
}

bool
weir_history_is_repeatable(const ViewPlan *plan)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		const MapNode *map = (const MapNode *) plan->nodes[id];

		if (map->node.kind == NODE_EXPIRE && ((const ExpireNode *) map)->admits)
			return false;
		if (map->node.kind == NODE_MAP &&
			may_differ((Node *) list_make3(map->filters, map->outputs, map->query), NULL))
			return false;
	}
	return true;
}
