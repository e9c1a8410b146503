/*
 * start.c
 *		Gives a view its progress row, and its place in its inputs' logs.
 *
 * A followed table's writers wait from when it is locked until the commit.  So all
 * that takes as long as some view is large comes before, such as seeding a feed.
 * The table itself is read by the first step.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "catalog/locks.h"
#include "catalog/table.h"
#include "lifecycle/cycle.h"
#include "lifecycle/definition.h"
#include "lifecycle/fit.h"
#include "lifecycle/outlive.h"
#include "lifecycle/parallel.h"
#include "lifecycle/start.h"
#include "output/publish.h"
#include "plan/plan.h"
#include "shared/settings.h"
#include "source/follow.h"
#include "source/start_mark.h"

static void
check_followed(const ViewDefinition *view, const ViewPlan *plan)
{
	ListCell *cell;

	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].kind == INPUT_TABLE)
			weir_follow_check_table(plan->inputs[i].relid);
	foreach(cell, view->options.follow)
		if (!weir_plan_names_relation(plan, lfirst_oid(cell)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"follow\" names \"%s\", which the query does not read",
						   get_rel_name(lfirst_oid(cell))));
}

/* One notice for the view, which names each kind of operator once. */
static void
report_unbounded_state(const ViewDefinition *view, const ViewPlan *plan, const Pipeline *pipeline)
{
	List *labels = NIL;
	StringInfoData others;
	ListCell *cell;

	for (int id = 0; id < plan->nnodes; id++)
	{
		OperatorInfo info;

		weir_pipeline_explain(pipeline, id, &info);
		if (info.unbounded)
			labels = list_append_unique(labels, makeString(info.label));
	}
	if (labels == NIL)
		return;

	initStringInfo(&others);
	for_each_from(cell, labels, 1)
		appendStringInfo(&others, " So does its %s.", strVal(lfirst(cell)));
	ereport(
		NOTICE,
		errmsg("the state of continuous view \"%s\" will grow without bound",
			   get_rel_name(view->relid)),
		errdetail("Its %s keeps more with every event.%s", strVal(linitial(labels)), others.data),
		errhint("A window, a bound in time or the option \"keep\" can limit it."));
}

Start *
weir_start_prepare(Oid relid, bool is_new, bool afresh)
{
	Start *start = palloc0(sizeof(Start));
	ViewProgress *progress = &start->progress;
	ViewDefinition *view = start->view = weir_view_definition(relid);
	ViewIdentity identity;
	Pipeline *pipeline;

	weir_view_enter(view, &identity);
	start->plan = afresh ? weir_plan_afresh(view) : weir_plan_view(view);
	if (is_new)
	{
		weir_plan_check_privileges(start->plan);
		weir_plan_check_keys(start->plan);
		check_followed(view, start->plan);
		weir_output_check(view, start->plan);
	}
	start->manifest = weir_fit_blank(view, start->plan);
	pipeline = weir_fit_assemble(view, start->plan, start->manifest, 0, weir_vectorize).pipeline;
	if (is_new)
	{
		weir_plan_report_constants(start->plan, view->relid);
		weir_plan_report(start->plan);
		report_unbounded_state(view, start->plan, pipeline);
		weir_parallel_report(view, start->plan, pipeline);
	}
	weir_view_leave(&identity);

	if (!equal(view->options.choices, start->plan->choices))
	{
		view->options.choices = start->plan->choices;
		weir_definition_set_options(view);
	}

	progress->id = weir_new_id();
	progress->relid = relid;
	progress->journal.first = 1;
	progress->kept_column = -1;
	progress->kept_below = progress->watermark = progress->position = WEIR_TIME_MIN;
	progress->ninputs = start->plan->ninputs;
	progress->inputs = palloc0(progress->ninputs * sizeof(LogCursor));
	progress->began = palloc0(progress->ninputs * sizeof(int64));
	progress->times = weir_outlive_blank(start->plan);
	return start;
}

LogInfo *
weir_start_log_of(Oid stream)
{
	LogInfo *log = weir_log_of_stream(stream);

	if (log == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has no log", get_rel_name(stream)));
	return log;
}

void
weir_start_enter_streams(Start *start, bool from_now)
{
	start->from_now = from_now;
	for (int i = 0; i < start->plan->ninputs; i++)
	{
		const PlanInput *input = &start->plan->inputs[i];

		if (input->kind != INPUT_STREAM)
			continue;
		start->progress.inputs[i] = weir_log_start(weir_start_log_of(input->relid)->id, from_now);
		start->progress.began[i] = start->progress.inputs[i].entry;
	}
}

void
weir_start_enter_tables(Start *start)
{
	for (int i = 0; i < start->plan->ninputs; i++)
	{
		const PlanInput *input = &start->plan->inputs[i];
		LogCursor *cursor = &start->progress.inputs[i];
		LogCursor searched = *cursor;

		if (input->kind != INPUT_TABLE)
			continue;
		*cursor = weir_follow_start(input->relid, input->only, start->progress.id,
									input->desc->natts, input->columns);

		/* Entries may have come since passed_over.c searched the log, and it must see them. */
		if (searched.log == cursor->log)
			cursor->entry = searched.entry;
		if (input->time.column >= 0)
			weir_start_mark_ask(cursor->log, start->progress.id);
	}
}

void
weir_start_lock_feeds(Oid relid)
{
	LockRelationOid(relid, ShareLock);
	if (weir_is_view(relid))
		CacheInvalidateRelcacheByRelid(relid);
}

bool
weir_start_has_events(const ViewPlan *plan, int input)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];

		if (node->kind == NODE_INPUT && ((const InputNode *) node)->input == input)
			return !node->updating;
	}
	return false;
}

static void
seed_from_view(const LogInfo *feed, bool from_now)
{
	ViewProgress *source = weir_progress_of(feed->relid);

	if (source != NULL && !source->adopt)
		weir_publish_seed(feed, source, !from_now);
}

/* adopting lists the views that are about to be marked so. */
static LogCursor
open_feed(const Start *start, int index, List *adopting)
{
	const PlanInput *input = &start->plan->inputs[index];
	int64 feed;

	weir_start_lock_feeds(input->relid);
	feed = weir_feed_create(input->relid, start->progress.id, input->desc->natts, input->columns);
	CommandCounterIncrement();

	if (!list_member_oid(adopting, input->relid))
		seed_from_view(weir_log_read(feed),
					   start->from_now && weir_start_has_events(start->plan, index));
	return (LogCursor){.log = feed, .entry = 1};
}

void
weir_start_enter_views(Start *start, List *adopting)
{
	for (int i = 0; i < start->plan->ninputs; i++)
		if (start->plan->inputs[i].kind == INPUT_VIEW)
			start->progress.inputs[i] = open_feed(start, i, adopting);
}

void
weir_start_finish(Start *start)
{
	ViewProgress *progress = &start->progress;
	bool any_events = false;

	for (int i = 0; i < progress->ninputs; i++)
		any_events |= weir_start_has_events(start->plan, i);
	if (start->from_now && !any_events)
		ereport(NOTICE,
				errmsg("continuous view \"%s\" starts from the present rows of its inputs",
					   get_rel_name(progress->relid)),
				errdetail("WITH NO DATA skips past events, and its inputs have none."));
	weir_progress_insert(progress);
	weir_manifest_write(progress->id, start->manifest);
	CommandCounterIncrement();
}

List *
weir_start_add_locks(List *wanted, const ViewPlan *plan)
{
	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].kind == INPUT_TABLE)
			wanted =
				weir_follow_locks_to_start(wanted, plan->inputs[i].relid, plan->inputs[i].only);
	return wanted;
}

static void
enter_inputs(Start *start, bool from_now)
{
	weir_start_enter_streams(start, from_now);
	weir_start_enter_views(start, NIL);
	weir_locks_take(weir_start_add_locks(NIL, start->plan));
	weir_start_enter_tables(start);
}

ViewPlan *
weir_start_view(Oid relid, bool from_now)
{
	Start *start = weir_start_prepare(relid, true, true);
	bool has_sink = OidIsValid(start->view->options.sink);

	if (has_sink)
		weir_cycle_lock();
	weir_locks_give_way();
	enter_inputs(start, from_now);
	weir_start_finish(start);
	if (has_sink)
		weir_cycle_check();
	return start->plan;
}

void
weir_start_revive(Oid relid)
{
	Start *start;
	bool has_past;

	LockRelationOid(relid, ExclusiveLock);
	if (!weir_is_view(relid) || weir_progress_of(relid) != NULL)
		return;

	start = weir_start_prepare(relid, false, false);
	has_past = weir_history_has_rows(relid);
	for (int i = 0; i < start->plan->ninputs; i++)
		if (start->plan->inputs[i].kind == INPUT_STREAM)
			has_past |= weir_start_log_of(start->plan->inputs[i].relid)->restored;
	if (has_past)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("continuous view \"%s\" was restored without its state", get_rel_name(relid)),
			errhint("Call weir.rebuild() on it."));

	enter_inputs(start, false);
	weir_start_finish(start);
}
