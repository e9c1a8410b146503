/*
 * deadline.c
 *		Decides when operators may free their state, and which late rows they take.
 *
 * A floor says when no punctual row can come.  A deadline adds a grace, for which late
 * rows are still taken.  Take this view, over a stream whose time is ts:
 *
 *		CREATE CONTINUOUS VIEW hourly WITH (correct_for = '30 min', keep = '1 day') AS
 *		    SELECT date_trunc('hour', ts), count(*) FROM s GROUP BY 1;
 *
 * This is what becomes of the group of 10:00 as the watermark moves:
 *
 *		11:00            The floor passes it.  An event of 10:59 is now late, but counts.
 *		11:30            The grace ends.  Its state is freed, and such an event is rejected.
 *		11:00 next day   Its row is removed from the result table.
 *
 * State is freed and rows are rejected by one and the same test, so no row can reach a
 * group whose state is gone.  Whoever changes one half of that must change the other.
 *
 * This file also makes the nodes that do nothing but wait for time or turn rows away.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "plan/planner.h"

static int64
parse_option(const char *option, const char *value, FloorClock clock)
{
	if (value == NULL || pg_strcasecmp(value, "forever") == 0)
		return WEIR_FOREVER;
	return weir_duration_parse(option, value, clock == CLOCK_INTEGER ? INT8OID : TIMESTAMPTZOID);
}

/*
 * The option "keep".  If the view has had it and has it no more, this is WEIR_AGES, so
 * that the plan keeps the operators that the option brought, and their state.
 */
int64
weir_plan_keep(const Planner *planner, FloorClock clock)
{
	int64 keep = parse_option("keep", planner->view->options.keep, clock);

	return keep == WEIR_FOREVER && weir_plan_recall(planner, WEIR_CHOICE_EXPIRES) ? WEIR_AGES
																				  : keep;
}

/* Whether rows of the result settle or expire. */
bool
weir_plan_is_limited(const Planner *planner)
{
	return planner->view->options.keep || planner->view->options.correct_for ||
		   weir_plan_recall(planner, WEIR_CHOICE_EXPIRES) ||
		   weir_plan_recall(planner, WEIR_CHOICE_SETTLES);
}

/*
 * For how long after closing a window still takes late rows.  That is correct_for, or
 * else keep, or else for ever.  A final row is never corrected, and no event is late by
 * its position, so those have no grace.
 */
static int64
grace_on(const Planner *planner, FloorClock clock)
{
	const ContinuousOptions *options = &planner->view->options;
	int64 grace;

	if (options->final || clock == CLOCK_POSITION)
		return 0;
	if (options->correct_for == NULL)
		return Min(weir_plan_keep(planner, clock),
				   weir_plan_is_limited(planner) ? WEIR_AGES : WEIR_FOREVER);
	grace = parse_option("correct_for", options->correct_for, clock);
	if (grace > weir_plan_keep(planner, clock))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"correct_for\" must not be longer than option \"keep\""),
				errdetail("A row cannot be corrected once it has been removed."));
	return grace;
}

/*
 * The length of one of the windows that a floor steps through, such as an hour for
 * date_trunc('hour', ts).  It measures an arbitrary one, so for months it is only a
 * guide.
 */
uint64
weir_plan_window_length(const Floor *floor)
{
	FloorState *state = weir_floor_prepare(floor);
	int64 value = weir_floor_at(state, 1000000);
	int64 end = weir_floor_passes(state, value);

	return (uint64) end - (uint64) weir_floor_passes(state, weir_time_add(value, -1));
}

/*
 * Whether a is the better floor to go by.  In GROUP BY day, hour either is correct,
 * since a group is over once any one of its keys is, but the hour frees state sooner.
 * Event time is preferred to a position, a plain time to a window, and a short window
 * to a long one.
 */
static bool
closes_sooner(const Floor *a, const Floor *b)
{
	if ((a->clock == CLOCK_POSITION) != (b->clock == CLOCK_POSITION))
		return b->clock == CLOCK_POSITION;
	return !weir_floor_is_shifted_clock(b) &&
		   (weir_floor_is_shifted_clock(a) ||
			weir_plan_window_length(a) < weir_plan_window_length(b));
}

/*
 * Of count columns, returns the one with the best floor, or -1 if none has a floor.  If
 * columns is NULL, they are the node's first count.
 */
int
weir_plan_time_column(const PlanNode *node, const int *columns, int count)
{
	int best = -1;

	for (int i = 0; i < count; i++)
	{
		int column = columns ? columns[i] : i;
		const Floor *floor = node->traits[column].floor;

		if (floor && (best < 0 || closes_sooner(floor, node->traits[best].floor)))
			best = column;
	}
	return best;
}

/*
 * The deadline on one column, for an operator with the given keys.  If the stream's
 * timeline is among the keys, as in GROUP BY device, hour with a timeline for each
 * device, then each device's hours close by that device's own watermark.
 */
Deadline
weir_plan_deadline_on(Planner *planner, const PlanNode *node, int column, const int *keys,
					  int nkeys)
{
	Deadline deadline = {NULL, column, -1, WEIR_FOREVER};

	if (column < 0 || node->traits[column].floor == NULL)
		return deadline;
	deadline.floor = node->traits[column].floor;
	deadline.grace = grace_on(planner, deadline.floor->clock);
	if (deadline.floor->clock == CLOCK_POSITION)
		return deadline;

	planner->correct_for_applied = !planner->view->options.final;
	for (int i = 0; i < nkeys; i++)
		if (node->traits[keys ? keys[i] : i].timeline)
			deadline.timeline = keys ? keys[i] : i;
	return deadline;
}

/* When a combination of keys is over, if one of them is a time or a window. */
Deadline
weir_plan_deadline(Planner *planner, const PlanNode *node, const int *keys, int nkeys)
{
	return weir_plan_deadline_on(planner, node, weir_plan_time_column(node, keys, nkeys), keys,
								 nkeys);
}

/*
 * When a map may forget what it has computed for a row.  Every map is given this, so it
 * must not count as a use of the option "correct_for".  Hence the copy of the planner.
 */
Deadline
weir_plan_map_deadline(const Planner *planner, const PlanNode *input)
{
	Planner scratch = *planner;

	return weir_plan_deadline(&scratch, input, NULL, input->desc->natts);
}

/*
 * Each correlated subquery above a node doubles the paths that lead to it, so it takes
 * the list of visited nodes to keep this linear.
 */
static void
forbid_late(PlanNode *node, List **visited)
{
	Deadline *deadline = weir_node_deadline(node);

	check_stack_depth();
	if (list_member_ptr(*visited, node) || weir_plan_time_column(node, NULL, node->desc->natts) < 0)
		return;
	*visited = lappend(*visited, node);
	if (node->kind == NODE_GATE && ((GateNode *) node)->shared)
		deadline = &((GateNode *) node)->deadline;
	if (deadline && deadline->floor)
		deadline->grace = 0;
	for (int i = 0; i < node->ninputs; i++)
		forbid_late(node->inputs[i], visited);
}

/*
 * For a node whose reader takes no late rows: takes the grace away from the operators
 * beneath.
 *
 * Say that hourly counts feed a join that is bounded in time.  If the count took a late
 * event, it would withdraw "09:00, 41" and emit "09:00, 42", and the join would reject
 * those two rows, which the user never wrote.  Without a grace the count rejects the
 * event itself.
 */
void
weir_plan_forbid_late(PlanNode *node)
{
	List *visited = NIL;

	forbid_late(node, &visited);
	list_free(visited);
}

/* The deadline by which a node turns away the rows of an input.  NULL for a map, or if none. */
const Deadline *
weir_plan_admission(const PlanNode *node, int input)
{
	if (weir_node_is_join(node))
		return &((const JoinNode *) node)->sides[input].admit;
	if (node->kind == NODE_GATE)
		return &((const GateNode *) node)->deadline;
	if (node->kind == NODE_ORDER)
		return &((const OrderNode *) node)->deadline;
	return node->kind == NODE_MAP ? NULL : weir_node_deadline(node);
}

/* Whether a node frees state, or turns rows away, by the watermark of its inputs. */
static bool
goes_by_time(PlanNode *node)
{
	const Deadline *deadline = weir_node_deadline(node);

	if (weir_node_is_join(node))
		return ((JoinNode *) node)->sides[0].admit.floor ||
			   ((JoinNode *) node)->sides[1].admit.floor;
	if (deadline)
		return weir_deadline_comes(deadline);
	return node->kind == NODE_ORDER || node->kind == NODE_GATE;
}

/*
 * Makes a join go by its streams' watermarks, and not by timelines, if an operator
 * above it frees state by time.
 *
 * Take a LEFT JOIN of a and b on the device, which is the timeline of both.  If device
 * 7 has sent a row to a at 10:00 and has never sent to b, that row may still be waiting
 * when both streams' watermarks are at noon.  An hourly count above the join would have
 * closed 10:00 long before the row came out unmatched.
 *
 * Nodes are visited from the root down, so timed[] is complete for each when its turn
 * comes.
 */
void
weir_plan_confine_timelines(const ViewPlan *plan)
{
	bool *timed = palloc0(plan->nnodes * sizeof(bool));

	for (int id = plan->nnodes - 1; id >= 0; id--)
	{
		PlanNode *node = plan->nodes[id];

		if (timed[id] && weir_node_is_join(node))
		{
			JoinSide *sides = ((JoinNode *) node)->sides;

			sides[0].admit.timeline = sides[0].retire.timeline = -1;
			sides[1].admit.timeline = sides[1].retire.timeline = -1;
		}
		for (int i = 0; i < node->ninputs; i++)
			timed[node->inputs[i]->id] |= timed[id] || goes_by_time(node);
	}
}

/*
 * Whether a join that still goes by timelines can emit rows behind the view's
 * watermark, as in the example above.  Views that read this one then get no floors from
 * it.
 */
bool
weir_plan_lags_watermark(const ViewPlan *plan)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		const JoinNode *join = (const JoinNode *) plan->nodes[id];
		NodeKind kind = plan->nodes[id]->kind;
		bool holds = kind == NODE_ASOF ||
					 (kind == NODE_JOIN && join->type != JOIN_INNER && join->type != JOIN_SEMI);

		for (int side = 0; holds && side < 2; side++)
			if (join->sides[side].retire.floor && join->sides[side].retire.timeline >= 0)
				return true;
	}
	return false;
}

/* Rejects the rows that are later than correct_for allows. */
void
weir_plan_gate(Planner *planner, Rows *rows)
{
	Deadline deadline = weir_plan_deadline(planner, rows->node, NULL, rows->node->desc->natts);

	if (deadline.grace == WEIR_FOREVER || deadline.floor->clock == CLOCK_POSITION)
		return;
	rows->node = weir_plan_wrap(NODE_GATE, sizeof(GateNode), rows->node, 0);
	((GateNode *) rows->node)->deadline = deadline;
}

/*
 * For rows with several readers, one of which groups them by keys.  The domain of a
 * correlated subquery is such a reader: if it alone rejected a late row, the outer row
 * would go on and find no result.  So a gate ahead of them all rejects what is too late
 * for that one.  weir_plan_forbid_late() may yet shorten its grace; if that stays
 * endless, the gate is left out of the finished plan.
 */
void
weir_plan_shared_gate(Planner *planner, Rows *rows, const int *keys, int nkeys)
{
	Deadline deadline = weir_plan_deadline(planner, rows->node, keys, nkeys);

	if (deadline.floor == NULL || deadline.floor->clock == CLOCK_POSITION)
		return;
	rows->node = weir_plan_wrap(NODE_GATE, sizeof(GateNode), rows->node, 0);
	((GateNode *) rows->node)->deadline = deadline;
	((GateNode *) rows->node)->shared = true;
}

/*
 * Adds a reorder buffer, which releases rows in the order of the deadline's column, and
 * then of ties.  A late row would be out of order, so none is taken.
 */
void
weir_plan_order(Rows *rows, Deadline deadline, int nties, SortColumn *ties)
{
	PlanNode *node = weir_plan_wrap(NODE_ORDER, sizeof(OrderNode), rows->node, 0);
	OrderNode *order = (OrderNode *) node;

	weir_plan_forbid_late(rows->node);
	order->deadline = deadline;
	order->deadline.grace = 0;
	order->nties = nties;
	order->ties = ties;

	/* Numbers that differ only in their last digits are equal as times. */
	if (ties && getBaseType(TupleDescAttr(node->desc, deadline.column)->atttypid) == NUMERICOID)
	{
		order->ties = palloc(++order->nties * sizeof(SortColumn));
		order->ties[0] = (SortColumn){.column = deadline.column};
		memcpy(order->ties + 1, ties, nties * sizeof(SortColumn));
	}
	weir_plan_hold_floors(node->traits, node->desc->natts, deadline.column, deadline.floor);
	for (int i = 0; i < node->desc->natts; i++)
		node->traits[i].timeline = i == deadline.timeline;
	node->updating = false;
	node->sorted = true;
	rows->node = node;
}

/*
 * Adds a sliding window.  It withdraws a row, or with begins emits it, long after the
 * watermark has passed that row, so no column keeps its floor.
 */
void
weir_plan_expire(Rows *rows, int column, const Floor *limit, int clock_input, bool begins)
{
	PlanNode *node = weir_plan_wrap(NODE_EXPIRE, sizeof(ExpireNode), rows->node, 0);
	ExpireNode *expire = (ExpireNode *) node;

	expire->column = column;
	expire->limit = limit;
	expire->clock_input = clock_input;
	expire->begins = begins;
	weir_plan_drop_floors(node->traits, node->desc->natts);
	node->updating |= !begins;
	node->grows &= begins;
	node->sorted = false;
	rows->node = node;
}

/*
 * Applies keep and correct_for ahead of an operator that has no windows of its own, and
 * would otherwise hold these rows for ever.
 *
 * In "a JOIN b USING (id)" with keep = '1 day', each side gets a gate and a sliding
 * window of a day.  The join then forgets a row because the row is withdrawn, and its
 * pairs go with it.
 */
void
weir_plan_limit_history(Planner *planner, Rows *rows)
{
	int column = weir_plan_time_column(rows->node, NULL, rows->node->desc->natts);
	const Floor *floor = column < 0 ? NULL : rows->node->traits[column].floor;
	int64 keep;

	if (floor == NULL || floor->clock == CLOCK_POSITION || planner->view->options.final)
		return;
	weir_plan_gate(planner, rows);
	keep = weir_plan_keep(planner, floor->clock);
	if (keep == WEIR_FOREVER)
		return;
	weir_plan_expire(rows, column, weir_floor_delay(floor, keep), WEIR_OWN_WATERMARK, false);
	planner->keep_applied = true;
}
