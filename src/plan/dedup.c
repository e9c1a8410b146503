/*
 * dedup.c
 *		Plans a ranking that keeps each key's first event, and may forget keys.
 *
 * Under "keep" other rankings are those of the events within it: a row that
 * grows old is withdrawn, and the next takes its place.  For de-duplication that
 * would shrink every total downstream, and then count the duplicate.  So here
 * an old row is left alone.  The rows keep their floors, by which the result
 * table drops them and windows over them close.
 *
 * A view that forgets nothing has the same operator, without the floors, so that
 * it can be given "keep" later and carry on with its state.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/stream.h"
#include "plan/planner.h"

/* Whether a node's rows are events of one log, in their order there. */
static bool
is_in_log_order(Planner *planner, const ViewPlan *plan, const PlanNode *node)
{
	const PlanInput *input;
	int index;

	while (node->kind == NODE_MAP || node->kind == NODE_GATE || node->kind == NODE_DEDUP)
		node = node->inputs[0];
	if (node->kind != NODE_INPUT)
		return false;
	index = ((const InputNode *) node)->input;
	input =
		plan ? &plan->inputs[index] : &((PlannedInput *) list_nth(planner->inputs, index))->input;
	if (input->kind != INPUT_VIEW)
		return input->kind == INPUT_STREAM;
	plan = weir_plan_upstream(planner, input->relid);
	return is_in_log_order(planner, plan, weir_plan_root(plan));
}

/* The floor of the first sort column if the ranking is by it ascending, or NULL. */
static const Floor *
ascending_floor(const PlanNode *input, const RankNode *rank)
{
	Oid type = TupleDescAttr(input->desc, rank->sort->column)->atttypid;

	return rank->sort->sortop == lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr
			   ? input->traits[rank->sort->column].floor
			   : NULL;
}

/* Whether the event that comes first in the log is first in rank. */
static bool
ranks_by_arrival(Planner *planner, const PlanNode *input, const RankNode *rank)
{
	const Floor *floor;

	if (rank->nsort == 0)
		return true;
	floor = ascending_floor(input, rank);
	return floor != NULL && floor->clock == CLOCK_POSITION && weir_floor_is_shifted_clock(floor) &&
		   is_in_log_order(planner, NULL, input);
}

/* Whether an event can only outrank those of its own time or later. */
static bool
ranks_by_time(const PlanNode *input, const RankNode *rank, int time)
{
	int column = rank->sort->column;

	return ascending_floor(input, rank) != NULL &&
		   (column == time || (rank->nsort == 1 && input->traits[column].base > 0 &&
							   input->traits[column].base == input->traits[time].base));
}

/* The column of event time, in the watermark's own unit; or -1. */
static int
event_time(const PlanNode *input, const RankNode *rank)
{
	int column = weir_plan_time_column(input, NULL, input->desc->natts);
	const Floor *floor = rank->nsort > 0 ? input->traits[rank->sort->column].floor : NULL;

	if (floor != NULL && floor->clock != CLOCK_POSITION && weir_floor_is_shifted_clock(floor))
		return rank->sort->column;
	floor = column >= 0 ? input->traits[column].floor : NULL;
	return floor && floor->clock != CLOCK_POSITION && weir_floor_is_shifted_clock(floor) ? column
																						 : -1;
}

/* Or has had it, and is still planned so. */
static bool
has_keep(const Planner *planner)
{
	return planner->view->options.keep != NULL || weir_plan_recall(planner, WEIR_CHOICE_EXPIRES);
}

/* Where the rows themselves are the result and stay, their keys might as well. */
static bool
may_forget(const Planner *planner)
{
	return has_keep(planner) || (weir_plan_is_limited(planner) && planner->groupings_above > 0);
}

/* The greatest lateness among the streams that a relation's rows come from. */
static int64
lateness_of(Planner *planner, const PlanInput *input)
{
	const ViewPlan *plan;
	int64 lateness = 0;

	check_stack_depth();
	if (input->kind != INPUT_VIEW)
		return input->kind == INPUT_STREAM ? weir_stream_options(input->relid)->lateness
										   : input->time.lateness;
	plan = weir_plan_upstream(planner, input->relid);
	for (int i = 0; i < plan->ninputs; i++)
	{
		int64 upstream = lateness_of(planner, &plan->inputs[i]);

		lateness = Max(lateness, upstream);
	}
	return lateness;
}

/*
 * A key is remembered for as long as its row is in the table.  With keep 24 and
 * lateness 1, the row of time 0 stays until an event after 25 takes the watermark
 * past 24.  In a final view, that event waits for the watermark itself.
 */
static int64
memory_under_keep(Planner *planner, FloorClock clock)
{
	int64 keep = weir_plan_keep(planner, clock);
	int64 memory = keep;
	ListCell *cell;

	if (planner->view->options.final)
		return keep;
	foreach(cell, planner->inputs)
	{
		int64 span =
			weir_time_add(keep, lateness_of(planner, &((PlannedInput *) lfirst(cell))->input));

		memory = Max(memory, span);
	}
	return memory;
}

static int64
choose_memory(Planner *planner, const Deadline *deadline)
{
	const ContinuousOptions *options = &planner->view->options;

	if (!may_forget(planner))
		return WEIR_FOREVER;
	if (has_keep(planner))
	{
		planner->keep_applied = true;
		return memory_under_keep(planner, deadline->floor->clock);
	}
	if (planner->choosing && options->correct_for != NULL)
		ereport(NOTICE,
				errmsg("continuous view \"%s\" forgets the keys that it de-duplicates by after %s",
					   get_rel_name(planner->view->relid), options->correct_for),
				errdetail("An event whose time is further than that from its key's first counts "
						  "again."),
				errhint("With the option \"keep\", keys are remembered for that long instead."));
	return deadline->grace;
}

/* A key comes back once it is forgotten, so it takes the time too to tell rows apart. */
static void
describe_rows(DedupNode *dedup, bool forgets)
{
	PlanNode *node = &dedup->node;

	node->updating = dedup->nsort > 0;
	node->sorted &= !node->updating;
	node->grows &= forgets;
	node->has_identity = true;
	if (!forgets)
		weir_plan_drop_floors(node->traits, node->desc->natts);
	else if (node->updating)
		weir_plan_hold_floors(node->traits, node->desc->natts, dedup->deadline.column,
							  dedup->deadline.floor);
	for (int i = 0; i < node->desc->natts; i++)
	{
		node->traits[i].timeline = forgets && i == dedup->deadline.timeline;
		node->traits[i].identity = forgets && i == dedup->deadline.column;
		node->traits[i].identity_if_shown = false;
	}
	for (int i = 0; i < dedup->nkeys; i++)
		node->traits[dedup->keys[i]].identity = true;
}

static bool
stands_for_limit(const Query *query)
{
	const WindowClause *window = query->windowClause ? linitial(query->windowClause) : NULL;

	return window != NULL && window->name != NULL && strcmp(window->name, WEIR_LIMIT_WINDOW) == 0;
}

static void
add_rank_column(Level *level, Rows *rows)
{
	List *exprs = lappend(list_copy(rows->exprs), NULL);
	List *outputs = NIL;

	for (int i = 0; i < rows->node->desc->natts; i++)
		outputs = lappend(outputs, weir_plan_column_var(rows->node, i, 1));
	outputs = lappend(outputs, makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(1),
										 false, FLOAT8PASSBYVAL));
	*rows = weir_plan_map(level, rows, NIL, outputs);
	rows->exprs = exprs;
}

/* Does what weir_plan_rank() would for the drafted node, if that is such a ranking. */
bool
weir_plan_dedup(Level *level, Rows *rows, const RankNode *rank)
{
	Planner *planner = level->planner;
	int time = event_time(rows->node, rank);
	bool in_order;
	DedupNode *dedup;

	if (rank->rank != RANK_ROW_NUMBER || rank->skip != 0 || rank->limit != 1 ||
		rank->npartition == 0 || rank->deadline.floor != NULL || rows->node->updating || time < 0 ||
		stands_for_limit(level->query) || (planner->view->options.final && !may_forget(planner)))
		return false;
	in_order = ranks_by_arrival(planner, rows->node, rank);
	if ((!in_order && !ranks_by_time(rows->node, rank, time)) ||
		!weir_plan_rule_applies(planner, "dedup"))
		return false;

	if (!in_order && planner->view->options.final)
	{
		weir_plan_order(rows,
						weir_plan_deadline_on(planner, rows->node, rank->sort->column,
											  rank->partition, rank->npartition),
						rank->nsort - 1, rank->sort + 1);
		in_order = true;
	}
	dedup = (DedupNode *) weir_plan_wrap(NODE_DEDUP, sizeof(DedupNode), rows->node, 0);
	dedup->nkeys = rank->npartition;
	dedup->keys = rank->partition;
	dedup->nsort = in_order ? 0 : rank->nsort;
	dedup->sort = rank->sort;
	dedup->deadline = weir_plan_deadline_on(planner, rows->node, time, dedup->keys, dedup->nkeys);
	dedup->memory = choose_memory(planner, &dedup->deadline);
	describe_rows(dedup, may_forget(planner));
	*rows = (Rows){&dedup->node, rows->exprs, false};
	add_rank_column(level, rows);
	return true;
}
