/*
 * table_time.c
 *		Plans the event time of followed tables.
 *
 * The column that option "time" names gets the watermark as its floor, as a stream's does.
 * The rest of the planner then treats the table as it does a view whose rows change.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/stream.h"
#include "plan/planner.h"

/* Few keep their raw rows for less than a week, but many for less than a month. */
#define LONG_WINDOW_DAYS 28

/* Whether the options ask for something that rows without event time cannot give. */
bool
weir_plan_needs_time(const Planner *planner)
{
	return planner->view->options.final || planner->view->options.fill ||
		   weir_plan_is_limited(planner);
}

static int64
parse_or_off(const char *option, const char *value, Oid type, int64 absent)
{
	if (value == NULL)
		return absent;
	return pg_strcasecmp(value, "off") == 0 ? WEIR_OFF : weir_duration_parse(option, value, type);
}

/* Gives an input's node its floor, if the table has event time. */
TableTimeOptions
weir_plan_table_time(Planner *planner, Oid relid, PlanNode *node)
{
	const ContinuousOptions *view = &planner->view->options;
	TableTimeOptions time = {.column = weir_view_time_column(view, relid) - 1};
	bool integer;

	if (time.column < 0)
		return time;
	time.type = getBaseType(TupleDescAttr(node->desc, time.column)->atttypid);
	integer = weir_time_is_integer(time.type);
	time.lateness = view->lateness ? weir_duration_parse("lateness", view->lateness, time.type) : 0;
	time.max_ahead = parse_or_off("max_ahead", view->max_ahead, time.type,
								  time.type == TIMESTAMPTZOID ? USECS_PER_HOUR : WEIR_OFF);
	time.idle_us = parse_or_off("idle", view->idle, TIMESTAMPTZOID, WEIR_OFF);
	if (time.idle_us == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"idle\" must be above zero"),
				errhint("Give a duration such as '10 seconds', or 'off'."));
	if (time.idle_us != WEIR_OFF && integer)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"idle\" cannot move integer time"),
				errdetail("An integer has no unit by which it could follow the clock."));

	node->traits[time.column].floor = weir_floor_clock(integer ? CLOCK_INTEGER : CLOCK_TIMESTAMP);
	node->traits[time.column].base = ++planner->bases;
	return time;
}

/* For a hint: a value of option "time" for a followed table that lacks one, or NULL. */
char *
weir_plan_suggest_time(const Planner *planner)
{
	char *suggestion = NULL;
	ListCell *cell;

	foreach(cell, planner->inputs)
	{
		const PlannedInput *source = lfirst(cell);
		TupleDesc desc = source->node->node.desc;

		if (source->input.kind != INPUT_TABLE || source->input.time.column >= 0)
			continue;
		suggestion = "table.column";
		for (int i = 0; i < desc->natts; i++)
		{
			Form_pg_attribute column = TupleDescAttr(desc, i);
			Oid type = column->attisdropped ? InvalidOid : getBaseType(column->atttypid);

			if (weir_time_is_type(type) && !weir_time_is_integer(type))
				return psprintf("%s.%s",
								DatumGetCString(DirectFunctionCall1(
									regclassout, ObjectIdGetDatum(source->input.relid))),
								quote_identifier(NameStr(column->attname)));
		}
	}
	return suggestion;
}

/* An input has by now lost the columns that nothing reads.  If its time is one, it needs none. */
static void
find_column(PlanInput *input, AttrNumber attnum)
{
	input->time.column = -1;
	for (int i = 0; i < input->desc->natts; i++)
		if (input->columns[i] == attnum)
			input->time.column = i;
}

static void
place_time(const Planner *planner, const TimeColumn *time)
{
	const ViewPlan *plan = planner->plan;
	bool is_used = false;

	for (int i = 0; i < plan->ninputs; i++)
	{
		if (plan->inputs[i].relid != time->relid)
			continue;
		find_column(&plan->inputs[i], time->attnum);
		is_used |= plan->inputs[i].time.column >= 0;
	}
	if (!weir_plan_names_relation(plan, time->relid))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"time\" names \"%s\", which the query does not read",
					   get_rel_name(time->relid)));
	if (!is_used && planner->choosing)
		weir_plan_remark(planner, NOTICE,
						 psprintf("continuous view \"%s\" has no use for the time of \"%s\"",
								  get_rel_name(planner->view->relid), get_rel_name(time->relid)),
						 "Every change to the table counts, however old its row.",
						 "Group by a window over the time column.");
}

/* Grouped by extract(year) and extract(month), the window is even a year. */
static bool
remark_on_long_window(const Planner *planner, const PlanNode *node)
{
	const Deadline *deadline = &((const AggregateNode *) node)->deadline;
	const PlanNode *below = node->inputs[0];
	const PlanInput *input;
	uint64 days;

	while (below->kind == NODE_MAP || below->kind == NODE_GATE)
		below = below->inputs[0];
	if (below->kind != NODE_INPUT || !weir_deadline_comes(deadline) ||
		deadline->floor->clock != CLOCK_TIMESTAMP)
		return false;
	input = &planner->plan->inputs[((const InputNode *) below)->input];
	days = input->time.column >= 0 ? weir_plan_window_length(deadline->floor) / USECS_PER_DAY : 0;
	if (days < LONG_WINDOW_DAYS)
		return false;
	weir_plan_remark(
		planner, NOTICE,
		psprintf("a window of continuous view \"%s\" is open for about " UINT64_FORMAT " days",
				 get_rel_name(planner->view->relid), days),
		psprintf("Rows that are deleted from \"%s\" in that time leave the result, also if "
				 "their partition is dropped.",
				 get_rel_name(input->relid)),
		"If the table keeps its rows for less, group by day, and sum the days in a second view.");
	return true;
}

void
weir_plan_finish_table_times(const Planner *planner)
{
	const ViewPlan *plan = planner->plan;
	ListCell *cell;

	foreach(cell, planner->view->options.times)
		place_time(planner, lfirst(cell));
	for (int id = 0; planner->choosing && id < plan->nnodes; id++)
		if (plan->nodes[id]->kind == NODE_AGGREGATE &&
			remark_on_long_window(planner, plan->nodes[id]))
			break;
}

int64
weir_plan_frozen_below(const ViewPlan *plan, int64 watermark)
{
	int64 frozen = WEIR_TIME_MIN;

	for (int id = 0; watermark != WEIR_TIME_MIN && id < plan->nnodes; id++)
	{
		for (int i = 0; i < plan->nodes[id]->ninputs; i++)
		{
			const Deadline *deadline = weir_plan_admission(plan->nodes[id], i);
			FloorState *floor;
			int64 open;

			if (deadline == NULL || !weir_deadline_comes(deadline) ||
				deadline->floor->clock == CLOCK_POSITION)
				continue;

			/* By the hour, at 10:40 the first open window is 10:00, which begins at 10:00. */
			floor = weir_floor_prepare(deadline->floor);
			open = weir_floor_at(floor, weir_time_add(watermark, -deadline->grace));
			if (open == WEIR_TIME_MIN)
				continue;
			open = weir_floor_passes(floor, open - 1);
			frozen = Max(frozen, open);
		}
	}
	return frozen;
}
