/*
 * outlive.c
 *		Lets a rollup outlive its table's rows when the view is computed again.
 *
 * A row that is deleted from a window that takes no more changes is to the view what a
 * trimmed event is: it counts, and cannot be read again.  Each view knows the newest such
 * time.  From there history.c finds the result rows that must stay as they are.  Later
 * windows are computed from the table, with a mended formula or with rows that came late.
 *
 * The view may not have read the deletion yet, as when a script drops a partition and
 * redeploys at once.  So its unread changes are looked at too.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "lifecycle/outlive.h"
#include "log/registry.h"
#include "log/table_watermark.h"
#include "plan/plan.h"

/* What the old view would make of a deletion. */
typedef struct Past
{
	const ViewPlan *plan;
	int64 frozen; /* by the view before that, if it has yet to read its table */
} Past;

TableTime *
weir_outlive_blank(const ViewPlan *plan)
{
	TableTime *times = palloc(plan->ninputs * sizeof(TableTime));
	bool any = false;

	for (int i = 0; i < plan->ninputs; i++)
	{
		times[i] = WEIR_NO_TABLE_TIME;
		any |= plan->inputs[i].time.column >= 0;
	}
	return any ? times : NULL;
}

/* The input of a plan that has event time and reads that table, or -1. */
static int
find_timed(const ViewPlan *plan, Oid relid, int likely)
{
	int found = -1;

	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].relid == relid && plan->inputs[i].time.column >= 0 &&
			(found < 0 || i == likely))
			found = i;
	return found;
}

static int64
frozen_below(const void *arg, int64 watermark)
{
	const Past *past = arg;
	int64 frozen = weir_plan_frozen_below(past->plan, watermark);

	return Max(frozen, past->frozen);
}

static TableTime
read_ahead(const TableTime *old, const Past *past, const PlanInput *input, const LogCursor *cursor)
{
	AttrNumber attnum = weir_input_time_attribute(input);
	Snapshot snapshot;
	TableTime ahead;

	/* A plain view that has been replaced may have brought the time into the query. */
	if (weir_log_column(weir_log_read(cursor->log), get_attname(input->relid, attnum, false)) < 0)
		return *old;
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	ahead = weir_table_time_foresee(*old, &input->time, attnum, cursor, 0, snapshot, frozen_below,
									past);
	UnregisterSnapshot(snapshot);
	return ahead;
}

/* Nothing tells which result rows the deleted ones are in. */
static void
lose_track(Start *start, int input)
{
	start->gone[input] = (Reach){.any = true, .endless = true, .upto = WEIR_NO_PROGRESS};
}

static void
hand_on(Start *start, const ViewPlan *former, int index)
{
	const LogCursor *cursor = &start->old->inputs[index];
	const LogInfo *log = weir_log_read(cursor->log);
	const TableTime *old = &start->old->times[index];
	int before = log ? find_timed(former, log->relid, index) : -1;
	int now = log ? find_timed(start->plan, log->relid, index) : -1;
	Past past = {former, old->frozen};
	TableTime ahead = before < 0 ? *old : read_ahead(old, &past, &former->inputs[before], cursor);
	int64 gone = ahead.gone;
	TableTime *time;

	if (before < 0 || now < 0 ||
		weir_input_time_attribute(&former->inputs[before]) !=
			weir_input_time_attribute(&start->plan->inputs[now]))
	{
		if (gone == WEIR_TIME_MIN)
			return;
		lose_track(start, Max(now, 0));
		if (now < 0 && log != NULL)
			start->forsaken = log->relid;
		return;
	}
	time = &start->progress.times[now];
	time->gone = gone;
	time->resume = Max(old->watermark, ahead.resume);
	time->frozen = frozen_below(&past, time->resume);
	if (gone != WEIR_TIME_MIN && !start->gone[now].any)
	{
		start->gone[now] = (Reach){.any = true, .upto = WEIR_NO_PROGRESS};
		start->gone[now].upto.time = gone;
	}
}

void
weir_outlive_assess(Start *start, RestartOptions options)
{
	const ViewPlan *plan = start->plan;

	for (int i = 0; start->old != NULL && start->old->times != NULL && i < start->old->ninputs; i++)
		hand_on(start, options.former_plan ? options.former_plan : plan, i);

	/* It was restored without its progress. */
	for (int i = 0; start->old == NULL && i < plan->ninputs; i++)
		if (plan->inputs[i].time.column >= 0 && weir_plan_frozen_below(plan, 0) != WEIR_TIME_MIN &&
			weir_history_has_rows(start->view->relid))
			lose_track(start, i);
}

/* The result's column that would set apart the rows which count deleted ones of an input; or -1. */
static int
parting_column(const Start *start, int input)
{
	Reach *gone = palloc0(start->plan->ninputs * sizeof(Reach));
	Progress reached = WEIR_NO_PROGRESS;
	ViewIdentity identity;
	History history;

	reached.time = start->progress.times[input].frozen;
	gone[input] = (Reach){.any = true, .upto = reached};
	weir_view_enter(start->view, &identity);
	history = weir_history_assess(start->view->relid, start->plan, false, gone, &reached);
	weir_view_leave(&identity);
	return history.touched_below != WEIR_TIME_MAX ? history.column : -1;
}

void
weir_outlive_finish(Start *start, RestartOptions options)
{
	ViewProgress *progress = &start->progress;

	for (int i = 0; progress->times != NULL && i < progress->ninputs; i++)
	{
		TableTime *time = &progress->times[i];

		/* This is the way back from a row of the year 2090, once that is deleted. */
		if (options.force)
			time->resume = time->frozen = WEIR_TIME_MIN;
		if (start->history.lost && start->history.kept_column < 0)
			time->gone = WEIR_TIME_MIN;

		/* More rows may go before the transaction ends; see runtime/timed.c. */
		if (time->frozen != WEIR_TIME_MIN && progress->kept_column < 0)
			progress->kept_column = parting_column(start, i);
	}
}
