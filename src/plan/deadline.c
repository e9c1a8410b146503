/*
 * deadline.c
 *		Decides when operators may free their state, and which late rows they take.
 *
 * Also makes the nodes that do nothing but wait for time or turn rows away.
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

/* How long after closing a window still takes late rows. */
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

/* The length of one of the windows that a floor steps through. */
uint64
weir_plan_window_length(const Floor *floor)
{
	FloorState *state = weir_floor_prepare(floor);
	int64 value = weir_floor_at(state, 1000000);
	int64 end = weir_floor_passes(state, value);

	return (uint64) end - (uint64) weir_floor_passes(state, weir_time_add(value, -1));
}

static bool
closes_sooner(const Floor *a, const Floor *b)
{
	if ((a->clock == CLOCK_POSITION) != (b->clock == CLOCK_POSITION))
		return b->clock == CLOCK_POSITION;
	return !weir_floor_is_shifted_clock(b) &&
		   (weir_floor_is_shifted_clock(a) ||
			weir_plan_window_length(a) < weir_plan_window_length(b));
}

/* Of the given columns, or with NULL the first so many, the one with the finest floor; or -1. */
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

/* The deadline on one column, for an operator with the given keys. */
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

/* When a map may forget a row.  It turns none away, so this is no use of correct_for. */
Deadline
weir_plan_map_deadline(const Planner *planner, const PlanNode *input)
{
	Planner scratch = *planner;

	return weir_plan_deadline(&scratch, input, NULL, input->desc->natts);
}

/* Several paths may lead to a node: two for each correlated subquery above it, and so on. */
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
 * The node's reader takes no late rows.  Have the first operator that would see
 * a late event reject it, while it is still that event and not a correction.
 */
void
weir_plan_forbid_late(PlanNode *node)
{
	List *visited = NIL;

	forbid_late(node, &visited);
	list_free(visited);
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
 * A join that goes by timelines holds a row until the other input has reached
 * it in that very timeline, which can be long after both streams' watermarks
 * have.  So if a reader goes by those watermarks, the join must too.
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

/* Whether a join that still goes by timelines can emit rows behind the view's watermark. */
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
 * For rows with several readers, one of which groups them by keys: turns away for all
 * what is too late for that one.  If in the end nothing is, the gate is left out.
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
 * Applies keep and correct_for ahead of an operator that has no windows of its
 * own, and would otherwise hold these rows for ever.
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
