/*
 * restart.c
 *		Has views computed again from the events that are retained.
 *
 * A restarted view gets a new progress row, marked "adopt", and keeps its
 * table.  Its first step reads all that is retained and changes only the rows
 * that differ, in one transaction, so readers see the old result or the new.
 *
 * The views that read it were planned for the old query, and may be unable to
 * take such changes, so they are restarted too.  While a view is marked, the
 * feeds from it are empty: its first step seeds them.
 *
 * Events may be gone.  Say an hourly count has rows from Monday on, and its stream
 * retains events from Wednesday 10:20.  The hours before 11:00 cannot be computed
 * again.  If they are closed, they are "kept": the first step leaves them as they are.
 * If one is still open, or the query has no windows, results would be "lost", and
 * that takes the option "force".  history.c works out which it is.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/locks.h"
#include "lifecycle/cycle.h"
#include "lifecycle/discard.h"
#include "lifecycle/loss.h"
#include "lifecycle/outlive.h"
#include "lifecycle/passed_over.h"
#include "lifecycle/restart.h"
#include "plan/plan.h"
#include "shared/attempt.h"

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
	return manifest != NULL ? manifest->expired.at : WEIR_TIME_MIN;
}

/* The rows that "keep" has removed from a view, and that its readers still count. */
static Reach
gone_from_view(Oid relid, List *starts)
{
	ViewDefinition *view = weir_view_definition(relid);
	const ViewProgress *progress;
	const Manifest *manifest;
	ViewIdentity identity;
	int64 keep = WEIR_FOREVER;
	Reach gone;
	ListCell *cell;

	/* No step may remove more between now and when the reader's feed is seeded. */
	if (view->options.keep != NULL)
		LockRelationOid(relid, ShareLock);
	progress = weir_progress_of(relid);
	manifest = progress ? weir_manifest_read(progress->id) : NULL;
	gone = (Reach){.upto = reached_by(progress)};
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
	bool was_filled =
		weir_history_is_filled(options.former_plan ? options.former_plan : start->plan);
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
	start->history =
		weir_history_assess(start->view->relid, start->plan, was_filled, start->gone, &reached);
	if (options.former_plan != NULL)
		weir_history_compare(&start->history, start->view->relid, start->plan, options.former_plan);
	weir_view_leave(&identity);
}

int64
weir_restart_newest(const Start *start)
{
	int64 newest = start->progress.watermark;

	for (int i = 0; i < start->plan->ninputs; i++)
		if (start->plan->inputs[i].kind == INPUT_STREAM)
			newest = Max(newest, weir_start_log_of(start->plan->inputs[i].relid)->newest);
	return newest;
}

bool
weir_restart_take_over(Start *start, int former_columns)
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
	output->undated_at = weir_restart_newest(start);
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
								 : kind == INPUT_VIEW && weir_start_has_events(start->plan, i))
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
		return stored != NULL ? stored->expired.before : WEIR_TIME_MIN;
	if (options.former != NULL)
		return options.former->expired.at;
	if (!weir_deadline_comes(expired))
		return expired_at(stored);
	return Max(expired_at(stored), weir_time_add(start->old->watermark, -expired->grace));
}

/*
 * Rows that fall among the kept ones are passed over while the view adopts, since those stand for
 * them.  That is untrue of a late event which the view had not read yet.  So if it can, the view
 * adopts at the cut where it was, and meets such an event in its next step.
 *
 * Only a stream can be read as it was.  A view's table shows its present rows alone, and a followed
 * table must be taken as it is, or a row that was mended before a rebuild would be late for it.
 * Their late changes are left to passed_over.c.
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

/* For ViewProgress.unread.  A view misses nothing of what a stream had before it read that. */
static int64 *
find_unread(const Start *start)
{
	const ViewProgress *old = start->old;
	int64 *unread = palloc0(start->plan->ninputs * sizeof(int64));

	for (int i = 0; i < start->plan->ninputs; i++)
	{
		int64 log = start->progress.inputs[i].log;
		int before = old_input(start, log);

		if (start->plan->inputs[i].kind != INPUT_STREAM)
			continue;
		if (before >= 0 && !old->adopt)
			unread[i] = old->inputs[before].entry;
		else if (before >= 0 && old->unread != NULL)
			unread[i] = old->unread[before];
		else
			unread[i] = weir_log_read(log)->last_entry + 1;
	}
	return unread;
}

/* starts are as for assess_history(), so there are none yet for the view that was asked for. */
static Start *
prepare_restart(Oid relid, RestartOptions options, List *starts)
{
	Start *start = weir_start_prepare(relid, options.replaced, starts == NIL);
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
		start->manifest->expired.before = expired_before(start, options);
	}
	weir_start_enter_streams(start, options.from_now);
	assess_history(start, options, starts);
	history->lost |=
		(options.faithful && !is_faithful(start)) || (options.whole && history->kept_column >= 0);

	/* With all events at hand, the rows that an earlier "keep" has removed come back. */
	if (history->touched && start->old != NULL)
		start->manifest->expired.at =
			expired_at(options.former ? options.former : weir_manifest_read(start->old->id));

	/* Once the gone events have no part in any row, the view has begun anew. */
	if (history->lost && history->kept_column < 0)
		for (int i = 0; i < progress->ninputs; i++)
			progress->began[i] = progress->inputs[i].entry;
	progress->adopt = true;
	progress->unread = find_unread(start);
	progress->kept_column = history->kept_column;
	progress->kept_below = history->kept_below;
	weir_outlive_finish(start, options);
	progress->cut = cut_to_adopt_at(start, options);
	return start;
}

List *
weir_restart_assess(Oid relid, RestartOptions options)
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
weir_restart_find_loss(List *starts, RestartOptions options)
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
weir_restart_finish(List *starts)
{
	List *adopting = NIL;
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, starts)
	{
		Start *start = lfirst(cell);

		weir_passed_over_in_backlog(start);
		tables = weir_discard_add_locks(tables, start->old, start->plan);
		tables = weir_start_add_locks(tables, start->plan);
		if (start->progress.adopt)
			adopting = lappend_oid(adopting, start->view->relid);
	}
	foreach(cell, starts)
	{
		Start *start = lfirst(cell);

		if (start->old != NULL)
			weir_discard_state(start->old);
		weir_start_enter_views(start, adopting);
	}
	weir_locks_take(tables);
	foreach(cell, starts)
	{
		Start *start = lfirst(cell);

		/* In this order a table's log and triggers stay, and its readers need not wait. */
		weir_start_enter_tables(start);
		if (start->old != NULL)
			weir_discard_progress(start->old);
		weir_start_finish(start);
	}
}

void
weir_restart_view(Oid relid, RestartOptions options)
{
	List *starts = weir_restart_assess(relid, options);
	const Start *lost = weir_restart_find_loss(starts, options);

	if (lost != NULL)
		weir_loss_refuse(lost, linitial(starts), NULL);
	weir_restart_finish(starts);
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
	weir_restart_view(renewal->relid, renewal->options);
}

bool
weir_restart_renew(Oid relid, bool whole)
{
	ErrorData *error = weir_attempt(renew, &(Renewal){relid, {.faithful = true, .whole = whole}});

	if (error != NULL && error->sqlerrcode != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		ReThrowError(error);
	return error == NULL;
}
