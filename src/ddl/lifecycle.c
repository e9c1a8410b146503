/*
 * lifecycle.c
 *		Gives a view its place in its inputs' logs, at first and on a rebuild.
 *
 * A restarted view gets a new progress row, marked "adopt", and keeps its
 * table.  Its first step reads all that is retained and changes only the rows
 * that differ, in one transaction, so readers see the old result or the new.
 *
 * The views that read it were planned for the old query, and may be unable to
 * take such changes, so they are restarted too.  While a view is marked, the
 * feeds from it are empty: its first step seeds them.
 *
 * A followed table's writers wait from when it is locked until the commit.  So all
 * that takes as long as some view is large comes before: seeding a feed, deleting
 * state.  The table itself is read by the first step.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "catalog/locks.h"
#include "catalog/table.h"
#include "ddl/cycle.h"
#include "ddl/definition.h"
#include "ddl/history.h"
#include "ddl/lifecycle.h"
#include "ddl/loss.h"
#include "ddl/outlive.h"
#include "ddl/parallel.h"
#include "output/output.h"
#include "output/publish.h"
#include "plan/plan.h"
#include "runtime/access.h"
#include "runtime/fit.h"
#include "shared/attempt.h"
#include "shared/settings.h"
#include "source/follow.h"
#include "source/followers.h"
#include "source/start_mark.h"

PG_FUNCTION_INFO_V1(weir_rebuild);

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

static void
report_unbounded_state(const ViewDefinition *view, const ViewPlan *plan, const Pipeline *pipeline)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		OperatorInfo info = {0};

		weir_pipeline_explain(pipeline, id, &info);
		if (info.unbounded)
			ereport(NOTICE,
					errmsg("the state of continuous view \"%s\" will grow without bound",
						   get_rel_name(view->relid)),
					errdetail("Its %s keeps more with every event.", info.label),
					errhint("A window, a bound in time or the option \"keep\" can limit it."));
	}
}

/* Plans a view for a start without state.  A new definition is checked, so that its faults show. */
static Start *
prepare_start(Oid relid, bool is_new, bool afresh)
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

static LogInfo *
log_of_stream(Oid relid)
{
	LogInfo *log = weir_log_of_stream(relid);

	if (log == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has no log", get_rel_name(relid)));
	return log;
}

static void
enter_streams(Start *start, bool from_now)
{
	start->from_now = from_now;
	for (int i = 0; i < start->plan->ninputs; i++)
	{
		const PlanInput *input = &start->plan->inputs[i];

		if (input->kind != INPUT_STREAM)
			continue;
		start->progress.inputs[i] = weir_log_start(log_of_stream(input->relid)->id, from_now);
		start->progress.began[i] = start->progress.inputs[i].entry;
	}
}

static void
enter_tables(Start *start)
{
	for (int i = 0; i < start->plan->ninputs; i++)
	{
		const PlanInput *input = &start->plan->inputs[i];

		if (input->kind == INPUT_TABLE)
			start->progress.inputs[i] = weir_follow_start(
				input->relid, input->only, start->progress.id, input->desc->natts, input->columns);
		if (input->time.column >= 0)
			weir_start_mark_ask(start->progress.inputs[i].log, start->progress.id);
	}
}

static Progress
reached_by(const ViewProgress *progress)
{
	Progress reached = WEIR_NO_PROGRESS;

	if (progress != NULL)
	{
		reached.time = progress->watermark;
		reached.position = progress->position;
	}
	return reached;
}

/* Keeps a view's steps out, and has them look for its feeds again. */
static void
lock_feeds_of_view(Oid relid)
{
	LockRelationOid(relid, ShareLock);
	if (weir_is_view(relid))
		CacheInvalidateRelcacheByRelid(relid);
}

/* Whether an input's rows are events, which can be skipped.  A row that may go must first come. */
static bool
has_events(const ViewPlan *plan, int input)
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

	lock_feeds_of_view(input->relid);
	feed = weir_feed_create(input->relid, start->progress.id, input->desc->natts, input->columns);
	CommandCounterIncrement();

	if (!list_member_oid(adopting, input->relid))
		seed_from_view(weir_log_read(feed), start->from_now && has_events(start->plan, index));
	return (LogCursor){.log = feed, .entry = 1};
}

static void
enter_views(Start *start, List *adopting)
{
	for (int i = 0; i < start->plan->ninputs; i++)
		if (start->plan->inputs[i].kind == INPUT_VIEW)
			start->progress.inputs[i] = open_feed(start, i, adopting);
}

static void
finish_start(Start *start)
{
	ViewProgress *progress = &start->progress;
	bool any_events = false;

	for (int i = 0; i < progress->ninputs; i++)
		any_events |= has_events(start->plan, i);
	if (start->from_now && !any_events)
		ereport(NOTICE,
				errmsg("continuous view \"%s\" starts from the present rows of its inputs",
					   get_rel_name(progress->relid)),
				errdetail("WITH NO DATA skips past events, and its inputs have none."));
	weir_progress_insert(progress);
	weir_manifest_write(progress->id, start->manifest);
	CommandCounterIncrement();
}

/* Adds the locks on the tables that a plan follows. */
static List *
add_locks_to_start(List *wanted, const ViewPlan *plan)
{
	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].kind == INPUT_TABLE)
			wanted =
				weir_follow_locks_to_start(wanted, plan->inputs[i].relid, plan->inputs[i].only);
	return wanted;
}

static bool
follows(const ViewPlan *plan, Oid relid)
{
	for (int i = 0; plan != NULL && i < plan->ninputs; i++)
		if (plan->inputs[i].relid == relid)
			return true;
	return false;
}

/*
 * Adds the locks on the tables that have triggers for a progress row, unless the
 * plan that takes its place keeps them.  Either may be NULL.
 */
static List *
add_locks_to_stop(List *wanted, const ViewProgress *progress, const ViewPlan *next)
{
	for (int i = 0; progress != NULL && i < progress->ninputs; i++)
	{
		LogInfo *feed = weir_log_read(progress->inputs[i].log);

		if (feed == NULL || feed->reader == 0 || weir_is_view(feed->relid))
			continue;
		if (feed->reader != WEIR_MANY_READERS || !follows(next, feed->relid))
			wanted = weir_follow_locks_to_stop(wanted, feed);
	}
	return wanted;
}

static void
enter_inputs(Start *start, bool from_now)
{
	enter_streams(start, from_now);
	enter_views(start, NIL);
	weir_locks_take(add_locks_to_start(NIL, start->plan));
	enter_tables(start);
}

ViewPlan *
weir_lifecycle_start(Oid relid, bool from_now)
{
	Start *start = prepare_start(relid, true, true);
	bool has_sink = OidIsValid(start->view->options.sink);

	if (has_sink)
		weir_cycle_lock();
	weir_locks_give_way();
	enter_inputs(start, from_now);
	finish_start(start);
	if (has_sink)
		weir_cycle_check();
	return start->plan;
}

/* Deletes a view's state, and the feeds that it has from other views. */
static void
discard_state(const ViewProgress *progress)
{
	for (int i = 0; i < progress->ninputs; i++)
	{
		LogInfo *feed = weir_log_read(progress->inputs[i].log);

		if (feed == NULL || !weir_is_view(feed->relid))
			continue;
		lock_feeds_of_view(feed->relid);
		weir_log_drop(feed->id);
	}
	weir_store_drop(progress->id);
	CommandCounterIncrement();
}

/* After that, leaves its tables and deletes its progress row. */
static void
discard_progress(const ViewProgress *progress)
{
	for (int i = 0; i < progress->ninputs; i++)
	{
		LogInfo *feed = weir_log_read(progress->inputs[i].log);

		if (feed == NULL)
			weir_followers_leave(progress->inputs[i].log, progress->id);
		else if (feed->reader != 0)
			weir_follow_stop(feed, progress->id);
	}
	weir_manifest_delete(progress->id);
	weir_progress_delete(progress->id);
	CommandCounterIncrement();
}

void
weir_lifecycle_forget(Oid relid)
{
	ViewProgress *progress = weir_progress_of(relid);

	if (progress == NULL)
		return;
	weir_locks_give_way();
	discard_state(progress);
	weir_rejects_forget(relid);
	weir_locks_take(add_locks_to_stop(NIL, progress, NULL));
	discard_progress(progress);
}

/* The view and all that read it, however indirectly, each locked against its steps. */
static List *
lock_with_readers(Oid relid)
{
	List *views = list_make1_oid(relid);

	for (int i = 0; i < list_length(views); i++)
	{
		ListCell *cell;

		foreach(cell, weir_log_list())
		{
			LogInfo *feed = lfirst(cell);
			ViewProgress *reader;

			if (feed->relid != list_nth_oid(views, i) || feed->reader == 0)
				continue;
			reader = weir_progress_read(feed->reader);
			if (reader == NULL || list_member_oid(views, reader->relid))
				continue;
			weir_locks_take(weir_locks_add(NIL, reader->relid, ExclusiveLock));
			if (weir_is_view(reader->relid))
				views = lappend_oid(views, reader->relid);
		}
	}
	return views;
}

/* Where the old progress row has that log among its inputs, or -1. */
static int
old_input(const Start *start, int64 log)
{
	for (int i = 0; start->old != NULL && i < start->old->ninputs; i++)
		if (start->old->inputs[i].log == log)
			return i;
	return -1;
}

/* The events of a stream that the view has taken or was to take, and now cannot read. */
static Reach
gone_from_stream(Start *start, int input)
{
	bool from_now = start->from_now;
	LogCursor *cursor = &start->progress.inputs[input];
	LogInfo *log = weir_log_read(cursor->log);
	int old = old_input(start, cursor->log);
	Reach gone = {.upto = WEIR_NO_PROGRESS};

	/* Events from before the view read this stream were never part of it. */
	if (old >= 0)
		start->progress.began[input] = start->old->began[old];
	else if (start->old == NULL)
		start->progress.began[input] = 1;

	gone.any = start->progress.began[input] < cursor->entry && (from_now || log->gone_events > 0);
	gone.upto.time = from_now ? log->newest : log->gone_newest;
	gone.upto.position = from_now ? log->events : log->gone_events;
	return gone;
}

static int64
expired_at(const Manifest *manifest)
{
	return manifest != NULL ? manifest->expired_at : WEIR_TIME_MIN;
}

/* The rows that "keep" has removed from a view, and that its readers still count. */
static Reach
gone_from_view(Oid relid, List *starts)
{
	const ViewProgress *progress = weir_progress_of(relid);
	const Manifest *manifest = progress ? weir_manifest_read(progress->id) : NULL;
	Reach gone = {.upto = reached_by(progress)};
	ViewDefinition *view = weir_view_definition(relid);
	ViewIdentity identity;
	int64 keep = WEIR_FOREVER;
	ListCell *cell;

	foreach(cell, starts)
		if (((Start *) lfirst(cell))->view->relid == relid)
			manifest = ((Start *) lfirst(cell))->manifest;
	if (view->options.keep != NULL)
	{
		weir_view_enter(view, &identity);
		keep = weir_plan_view(view)->expired.grace;
		weir_view_leave(&identity);
	}
	gone.any = (keep != WEIR_FOREVER || expired_at(manifest) != WEIR_TIME_MIN) &&
			   (gone.upto.time != WEIR_TIME_MIN || gone.upto.position != WEIR_TIME_MIN);
	gone.upto.time = Max(weir_time_add(gone.upto.time, -keep), expired_at(manifest));
	return gone;
}

/* starts are those of the views that are restarted with it, as far as they are known. */
static void
assess_history(Start *start, RestartOptions options, List *starts)
{
	Progress reached = reached_by(start->old);
	ViewIdentity identity;

	start->gone = palloc0(start->plan->ninputs * sizeof(Reach));
	for (int i = 0; i < start->plan->ninputs; i++)
	{
		const PlanInput *input = &start->plan->inputs[i];

		if (input->kind == INPUT_STREAM)
			start->gone[i] = gone_from_stream(start, i);
		else if (input->kind == INPUT_VIEW)
			start->gone[i] = gone_from_view(input->relid, starts);
	}
	weir_outlive_assess(start, options);
	weir_view_enter(start->view, &identity);
	start->history = weir_history_assess(start->view->relid, start->plan, start->gone, &reached);
	if (options.former_plan != NULL)
		weir_history_compare(&start->history, start->view->relid, start->plan, options.former_plan);
	weir_view_leave(&identity);
}

int64
weir_lifecycle_newest(const Start *start)
{
	int64 newest = start->progress.watermark;

	for (int i = 0; i < start->plan->ninputs; i++)
		if (start->plan->inputs[i].kind == INPUT_STREAM)
			newest = Max(newest, log_of_stream(start->plan->inputs[i].relid)->newest);
	return newest;
}

bool
weir_lifecycle_take_over(Start *start, int former_columns)
{
	ViewProgress *progress = &start->progress;
	ManifestEntry *output = weir_manifest_output(start->manifest);

	if (!start->history.lost || start->old == NULL || start->old->adopt ||
		!weir_plan_is_stateless(start->plan))
		return false;
	for (int i = 0; i < progress->ninputs; i++)
		if (old_input(start, progress->inputs[i].log) < 0)
			return false;
	for (int i = 0; i < progress->ninputs; i++)
	{
		int old = old_input(start, progress->inputs[i].log);

		progress->inputs[i] = start->old->inputs[old];
		progress->began[i] = start->old->began[old];
	}
	start->history.lost = progress->adopt = false;
	progress->kept_column = -1;
	progress->cut = start->old->cut;

	/* The old rows are still to expire. */
	progress->revised = true;
	output->chores = CHORE_REINDEX;
	output->former_columns = former_columns;
	output->undated_at = weir_lifecycle_newest(start);
	ereport(NOTICE,
			errmsg("the new query of continuous view \"%s\" applies to new events only",
				   get_rel_name(progress->relid)),
			errdetail("Some of its rows come from events that are gone, so all stay as they are."));
	return true;
}

/* WITH NO DATA leaves no trace for an input that is a view, so one that has events may be such. */
static bool
is_faithful(const Start *start)
{
	/* A table does not say which of its rows came late. */
	if (start->progress.times != NULL && start->progress.rejected > 0)
		return false;
	for (int i = 0; i < start->plan->ninputs; i++)
	{
		InputKind kind = start->plan->inputs[i].kind;

		if (kind == INPUT_STREAM ? start->progress.began[i] > start->progress.inputs[i].entry
								 : kind == INPUT_VIEW && has_events(start->plan, i))
			return false;
	}
	return weir_history_is_repeatable(start->plan);
}

/* The reading at which the rows were over that "keep" has taken from the table so far. */
static int64
expired_before(const Start *start, RestartOptions options)
{
	const Manifest *stored = weir_manifest_read(start->old->id);
	const Deadline *expired = &start->plan->expired;

	if (start->old->adopt)
		return stored != NULL ? stored->expired_before : WEIR_TIME_MIN;
	if (options.former != NULL)
		return options.former->expired_at;
	if (!weir_deadline_comes(expired))
		return expired_at(stored);
	return Max(expired_at(stored), weir_time_add(start->old->watermark, -expired->grace));
}

/*
 * Rows that fall among the kept ones are passed over while the view adopts, since those stand for
 * them.  That is untrue of a late event which the view had not read yet.  So if it can, the view
 * adopts at the cut where it was, and meets such an event in its next step.
 */
static int64
cut_to_adopt_at(const Start *start, RestartOptions options)
{
	if (start->progress.kept_column < 0 || options.from_now)
		return 0;
	for (int i = 0; i < start->plan->ninputs; i++)
		if (start->plan->inputs[i].kind != INPUT_STREAM ||
			old_input(start, start->progress.inputs[i].log) < 0)
			return 0;
	return start->old->cut;
}

/* starts are as for assess_history(), so there are none yet for the view that was asked for. */
static Start *
prepare_restart(Oid relid, RestartOptions options, List *starts)
{
	Start *start = prepare_start(relid, options.replaced, starts == NIL);
	ViewProgress *progress = &start->progress;
	History *history = &start->history;

	start->old = weir_progress_of(relid);
	if (start->old != NULL)
	{
		progress->paused = start->old->paused;
		progress->rejected = start->old->rejected;
		progress->notified = start->old->notified;

		/* Until its first step the rows are the old ones, and as far on. */
		progress->watermark = start->old->watermark;
		progress->position = start->old->position;
		start->manifest->expired_before = expired_before(start, options);
	}
	enter_streams(start, options.from_now);
	assess_history(start, options, starts);
	history->lost |=
		(options.faithful && !is_faithful(start)) || (options.whole && history->kept_column >= 0);

	/* With all events at hand, the rows that an earlier "keep" has removed come back. */
	if (history->touched && start->old != NULL)
		start->manifest->expired_at =
			expired_at(options.former ? options.former : weir_manifest_read(start->old->id));

	/* Once the gone events have no part in any row, the view has begun anew. */
	if (history->lost && history->kept_column < 0)
		for (int i = 0; i < progress->ninputs; i++)
			progress->began[i] = progress->inputs[i].entry;
	progress->adopt = true;
	progress->kept_column = history->kept_column;
	progress->kept_below = history->kept_below;
	weir_outlive_finish(start, options);
	progress->cut = cut_to_adopt_at(start, options);
	return start;
}

List *
weir_lifecycle_assess(Oid relid, RestartOptions options)
{
	RestartOptions of_reader = {.faithful = options.faithful, .whole = options.whole};
	List *starts = NIL;
	ListCell *cell;

	weir_locks_give_way();
	if (options.replaced)
		weir_cycle_lock();
	foreach(cell, lock_with_readers(relid))
		starts = lappend(
			starts, prepare_restart(lfirst_oid(cell), starts == NIL ? options : of_reader, starts));
	return starts;
}

const Start *
weir_lifecycle_find_loss(List *starts, RestartOptions options)
{
	ListCell *cell;

	foreach(cell, starts)
	{
		const Start *start = lfirst(cell);

		if (start->history.lost && !options.force && !start->from_now)
			return start;
	}
	return NULL;
}

void
weir_lifecycle_finish(List *starts)
{
	List *adopting = NIL;
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, starts)
	{
		const Start *start = lfirst(cell);

		tables = add_locks_to_stop(tables, start->old, start->plan);
		tables = add_locks_to_start(tables, start->plan);
		if (start->progress.adopt)
			adopting = lappend_oid(adopting, start->view->relid);
	}
	foreach(cell, starts)
	{
		Start *start = lfirst(cell);

		if (start->old != NULL)
			discard_state(start->old);
		enter_views(start, adopting);
	}
	weir_locks_take(tables);
	foreach(cell, starts)
	{
		Start *start = lfirst(cell);

		/* In this order a table's log and triggers stay, and its readers need not wait. */
		enter_tables(start);
		if (start->old != NULL)
			discard_progress(start->old);
		finish_start(start);
	}
}

void
weir_lifecycle_restart(Oid relid, RestartOptions options)
{
	List *starts = weir_lifecycle_assess(relid, options);
	const Start *lost = weir_lifecycle_find_loss(starts, options);

	if (lost != NULL)
		weir_loss_refuse(lost, linitial(starts), NULL);
	weir_lifecycle_finish(starts);
}

typedef struct Renewal
{
	Oid relid;
	RestartOptions options;
} Renewal;

static void
renew(void *arg)
{
	const Renewal *renewal = arg;

	weir_locks_give_way();
	LockRelationOid(renewal->relid, ExclusiveLock);
	weir_lifecycle_restart(renewal->relid, renewal->options);
}

bool
weir_lifecycle_renew(Oid relid, bool whole)
{
	ErrorData *error = weir_attempt(renew, &(Renewal){relid, {.faithful = true, .whole = whole}});

	if (error != NULL && error->sqlerrcode != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		ReThrowError(error);
	return error == NULL;
}

void
weir_lifecycle_revive(Oid relid)
{
	Start *start;
	bool has_past;

	LockRelationOid(relid, ExclusiveLock);
	if (!weir_is_view(relid) || weir_progress_of(relid) != NULL)
		return;

	start = prepare_start(relid, false, false);
	has_past = weir_history_has_rows(relid);
	for (int i = 0; i < start->plan->ninputs; i++)
		if (start->plan->inputs[i].kind == INPUT_STREAM)
			has_past |= log_of_stream(start->plan->inputs[i].relid)->restored;
	if (has_past)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("continuous view \"%s\" was restored without its state", get_rel_name(relid)),
			errhint("Call weir.rebuild() on it."));

	enter_inputs(start, false);
	finish_start(start);
}

/* weir.rebuild(view, force) */
Datum
weir_rebuild(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	PreventCommandIfReadOnly("weir.rebuild()");

	/* Only the owner may wait for the lock, and the view may change meanwhile. */
	weir_require_view(relid, true);
	LockRelationOid(relid, ExclusiveLock);
	weir_require_view(relid, true);
	weir_lifecycle_restart(relid, (RestartOptions){.force = PG_GETARG_BOOL(1)});
	PG_RETURN_VOID();
}
