/*
 * plan.c
 *		Plans a view: its query, and then what its options ask of the result.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/stream.h"
#include "compat.h"
#include "plan/clock.h"
#include "plan/pairs.h"
#include "plan/partitioned.h"
#include "plan/rewrite/rewrite.h"

typedef struct UpstreamPlan
{
	Oid relid;
	const ViewPlan *plan;
} UpstreamPlan;

void
weir_plan_refuse(const char *construct, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s is not supported in a continuous view", construct), errhint("%s", hint));
	pg_unreachable();
}

/* A hint for a view that lacks event time: the given one, unless an input is the cause. */
static int
errhint_time(const Planner *planner, const char *hint)
{
	const char *column = weir_plan_suggest_time(planner);

	if (column != NULL && !OidIsValid(planner->lagging_view))
		return errhint("A followed table has event time only if the view names its column, as in "
					   "time = %s. %s",
					   quote_literal_cstr(column), hint);
	if (!OidIsValid(planner->lagging_view))
		return errhint("%s", hint);
	return errhint("Continuous view \"%s\" joins by timelines, and passes on no watermark. Give it "
				   "emit = 'final', or write both queries as one view.",
				   get_rel_name(planner->lagging_view));
}

static void
refuse_option(const Planner *planner, const char *option, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("option \"%s\" does not apply to continuous view \"%s\"", option,
				   get_rel_name(planner->view->relid)),
			errdetail("%s", detail), errhint_time(planner, hint));
}

static void
refuse_final(const Planner *planner)
{
	const char *hint =
		planner->has_moving_parts
			? "Leave out the option \"clock\", or use emit = 'updates'."
			: "Group, rank or join by a window over the stream's time column, or use "
			  "emit = 'updates'.";

	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("rows of continuous view \"%s\" are never final",
				   get_rel_name(planner->view->relid)),
			errdetail("They can change however far the watermark has moved."),
			errhint_time(planner, hint));
}

/* Makes the rows leave once, in time order, if they can. */
static void
make_final(Planner *planner, Rows *rows)
{
	Deadline deadline = weir_plan_deadline(planner, rows->node, NULL, rows->node->desc->natts);

	if (deadline.floor && !rows->node->sorted)
		weir_plan_order(rows, deadline, 0, NULL);
}

static bool
closes_rows(const PlanNode *node)
{
	const Deadline *deadline = node->kind == NODE_MAP ? NULL : weir_node_deadline(node);

	if (weir_node_is_join(node))
		return ((const JoinNode *) node)->nbounds > 0;
	return deadline != NULL && deadline->floor != NULL;
}

/* A bound on the clock that no window follows is there to slide.  Readers come before inputs. */
static bool
admits_only_to_windows(const ViewPlan *plan)
{
	bool *shown = palloc0(plan->nnodes * sizeof(bool));

	shown[plan->nnodes - 1] = true;
	for (int id = plan->nnodes - 1; id >= 0; id--)
	{
		const PlanNode *node = plan->nodes[id];

		if (!shown[id] || closes_rows(node))
			continue;
		if (node->kind == NODE_EXPIRE && ((const ExpireNode *) node)->admits)
			return false;
		for (int i = 0; i < node->ninputs; i++)
			shown[node->inputs[i]->id] = true;
	}
	return true;
}

/* Says when rows settle and expire, and keeps changes from reaching those that have. */
static void
limit_result(Planner *planner, Rows *rows, ViewPlan *plan)
{
	const ContinuousOptions *options = &planner->view->options;
	Deadline deadline = weir_plan_deadline(planner, rows->node, NULL, rows->node->desc->natts);

	deadline.timeline = -1;
	plan->settled = plan->expired = (Deadline){NULL, deadline.column, -1, WEIR_FOREVER};
	if (deadline.floor && deadline.grace != WEIR_FOREVER && !options->final)
	{
		weir_plan_gate(planner, rows);
		plan->settled = deadline;
	}
	if (deadline.floor && deadline.floor->clock != CLOCK_POSITION && options->keep)
	{
		planner->keep_applied = true;
		deadline.grace = weir_plan_keep(planner, deadline.floor->clock);
		if (deadline.grace != WEIR_FOREVER)
			plan->expired = deadline;
	}

	if (options->keep && !planner->keep_applied && pg_strcasecmp(options->keep, "forever") != 0)
		refuse_option(planner, "keep", "Its rows have neither a window nor an event time.",
					  "Group by a window over the stream's time column, or slide with WHERE time > "
					  "now() - interval.");
	if (options->correct_for && !planner->correct_for_applied)
		refuse_option(planner, "correct_for",
					  options->final ? "A final row is never corrected."
									 : "Its rows have neither a window nor an event time.",
					  options->final ? options->times ? "Set option \"lateness\" instead."
													  : "Set the stream's lateness instead."
									 : "Group by a window over the stream's time column.");
}

static void
apply_fill(const Planner *planner)
{
	ListCell *cell;

	if (planner->filled == NIL)
		refuse_option(planner, "fill", "It has no GROUP BY over tumbling or hopping windows.",
					  "Group by a window over the stream's time column.");
	foreach(cell, planner->filled)
	{
		AggregateNode *grouping = lfirst(cell);
		const PlanNode *input = grouping->node.inputs[0];

		for (int key = 0; key < grouping->nkeys; key++)
			if (input->traits[key].floor &&
				getBaseType(TupleDescAttr(input->desc, key)->atttypid) == TEXTOID)
				refuse_option(planner, "fill", "Its windows are texts.",
							  "Group by date_trunc(), and apply to_char() to that.");
		grouping->fill = true;
	}
}

/* One attempt at the query, with some tables followed that the option does not name. */
static Rows
plan_query(Planner *planner, List *followed)
{
	ViewPlan *plan = planner->plan = palloc0(sizeof(ViewPlan));
	Query *query;

	plan->choices = planner->choosing ? NIL : planner->view->options.choices;
	plan->followed = followed;
	query = weir_plan_prepare(planner, plan);
	plan->nresult = count_nonjunk_tlist_entries(query->targetList);
	if (planner->choosing)
		weir_clock_check_frozen(planner, query);
	weir_rewrite_query(planner, query);
	return weir_plan_select(planner, query, NULL);
}

/* Begins with a copy of blank, and again for as long as it finds further tables to follow. */
static Rows
plan_rows(Planner *planner, Planner blank)
{
	List *followed = NIL;
	Rows rows;

	do
	{
		*planner = blank;
		rows = plan_query(planner, followed);
		followed = list_concat_unique_oid(list_copy(followed), planner->to_follow);
	} while (list_length(followed) > list_length(planner->plan->followed));
	if (planner->view->options.final)
		make_final(planner, &rows);
	return rows;
}

static ViewPlan *
plan_view(const ViewDefinition *view, Planner *reader, bool choosing)
{
	Planner blank = {.view = view, .choosing = choosing, .reader = reader};
	Planner planner;
	Rows rows = plan_rows(&planner, blank);
	ViewPlan *plan;

	/* Only then, since "due <= now()" alone is final as it is, and delays rows for any time. */
	blank.bounds_admit = view->options.final && rows.node->updating && planner.has_slides;
	if (blank.bounds_admit)
		rows = plan_rows(&planner, blank);
	plan = planner.plan;

	if (planner.inputs == NIL)
		weir_plan_add_idle_input(&planner);
	if (view->options.final && rows.node->updating)
		refuse_final(&planner);
	if (view->options.fill)
		apply_fill(&planner);
	limit_result(&planner, &rows, plan);
	weir_plan_limit_partitions(&planner, rows.node, plan);
	weir_plan_finish(&planner, plan, rows.node);
	weir_plan_finish_table_times(&planner);
	weir_plan_prolong_memories(&planner);
	if (planner.bounds_admit && !admits_only_to_windows(plan))
		refuse_final(&planner);
	if (choosing)
	{
		weir_plan_add_remarks(&planner);
		weir_plan_remark_on_pairs(&planner);
	}
	return plan;
}

ViewPlan *
weir_plan_view(const ViewDefinition *view)
{
	return plan_view(view, NULL, false);
}

ViewPlan *
weir_plan_afresh(const ViewDefinition *view)
{
	return plan_view(view, NULL, true);
}

/* The plan of a view that this one reads, for what it says about that view's rows. */
const ViewPlan *
weir_plan_upstream(Planner *planner, Oid relid)
{
	Planner *outermost = planner;
	UpstreamPlan *upstream;
	const ViewDefinition *view;
	ViewIdentity identity;
	ListCell *cell;

	Assert(planner != NULL);
	for (Planner *reader = planner; reader != NULL; reader = reader->reader)
	{
		if (reader->view->relid == relid)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("continuous view \"%s\" would read its own rows", get_rel_name(relid)));
		outermost = reader;
	}
	foreach(cell, outermost->upstream)
		if (((UpstreamPlan *) lfirst(cell))->relid == relid)
			return ((UpstreamPlan *) lfirst(cell))->plan;

	upstream = palloc(sizeof(UpstreamPlan));
	upstream->relid = relid;
	view = weir_view_definition(relid);
	weir_view_enter(view, &identity);
	upstream->plan = plan_view(view, planner, false);
	weir_view_leave(&identity);
	outermost->upstream = lappend(outermost->upstream, upstream);
	return upstream->plan;
}

/* A bound by weir.watermark() never calls that function, but needs the same privilege. */
static void
check_clocks(const ViewPlan *plan)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];
		int clock = node->kind == NODE_EXPIRE  ? ((const ExpireNode *) node)->clock_input
					: node->kind == NODE_CLOCK ? ((const ClockNode *) node)->clock_input
											   : WEIR_WALL_CLOCK;

		if (clock >= 0)
			weir_stream_check_time(plan->inputs[clock].relid, ACL_SELECT);
	}
}

void
weir_plan_check_privileges(const ViewPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->privileges)
		weir_check_query_privileges(lfirst_node(Query, cell));
	check_clocks(plan);
	foreach(cell, plan->aggregates)
	{
		AclResult result = weir_function_aclcheck(lfirst_oid(cell), GetUserId(), ACL_EXECUTE);

		if (result != ACLCHECK_OK)
			aclcheck_error(result, OBJECT_AGGREGATE, get_func_name(lfirst_oid(cell)));
	}
}

bool
weir_plan_is_stateless(const ViewPlan *plan)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		NodeKind kind = plan->nodes[id]->kind;

		if (kind != NODE_INPUT && kind != NODE_MAP && kind != NODE_GATE && kind != NODE_UNION)
			return false;
	}
	return !weir_plan_root(plan)->updating;
}
