/*
 * waiting.c
 *		Says what holds a view back.
 *
 * A view waits either to read, for a lock or for an input that has yet to reach
 * a cut; or to emit, for a watermark.  The second is told only if it is one input's
 * or timeline's doing.  Say the window to 10:00 is open at watermark 09:20.  If no
 * event is later than 09:20, time just has to pass.  If some timeline is at 11:00,
 * the one at 09:20 is named.
 *
 * Nothing here waits for a lock on a stream or view.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "log/timelines.h"
#include "runtime/holds.h"
#include "runtime/waiting.h"

static char *
name_of(Oid relid)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid)));
}

char *
weir_waiting_to_read(Oid relid)
{
	SharedDatabase *db = weir_my_database();
	Obstacle obstacle = OBSTACLE_NONE;
	Oid partner = InvalidOid;
	Hold hold = {0};
	SharedView *view;

	weir_cluster_lock();
	if ((view = weir_board_find(db, relid)) != NULL)
	{
		const SharedView *blocker = weir_holds_blocker(db, view, 0);

		obstacle = view->obstacle;
		hold = view->hold;
		if (blocker != NULL && weir_board_step_together(view, blocker))
			partner = blocker->relid;
		else if (blocker != NULL)
			hold.holder = blocker->relid;
	}
	weir_cluster_unlock();

	if (obstacle != OBSTACLE_NONE)
		return pstrdup(weir_obstacle_name(obstacle));
	if (OidIsValid(partner))
		return psprintf("%s, which commits together with it", name_of(partner));
	if (!OidIsValid(hold.input))
		return NULL;
	if (!OidIsValid(hold.holder) || hold.holder == hold.input)
		return psprintf("input %s", name_of(hold.input));
	return psprintf("input %s, which waits for %s", name_of(hold.input), name_of(hold.holder));
}

/* NULL unless it is a stream's log, and that can be looked at now. */
static const LogLayout *
layout_if_stream(const LogInfo *log)
{
	if (log->reader != 0 || !ConditionalLockRelationOid(log->relid, AccessShareLock) ||
		!weir_is_stream(log->relid))
		return NULL;
	return weir_layout_of_log(log->id);
}

/* One of a view's logs, or NULL.  That of a table has the watermark that this view gives it. */
static LogInfo *
read_input(const ViewProgress *view, int input)
{
	LogInfo *log = weir_log_read(view->inputs[input].log);

	if (log != NULL && view->times != NULL)
		log->watermark = Max(log->watermark, view->times[input].watermark);
	return log;
}

/* The logs that the writer of a feed reads; NIL if no view writes it. */
static List *
logs_upstream(const LogInfo *log)
{
	const ViewProgress *writer = log->reader != 0 ? weir_progress_of(log->relid) : NULL;
	List *logs = NIL;

	for (int i = 0; writer != NULL && i < writer->ninputs; i++)
	{
		LogInfo *input = read_input(writer, i);

		if (input != NULL)
			logs = lappend(logs, input);
	}
	return logs;
}

/* The watermark that a log would have if its furthest timeline or input had its way. */
static int64
furthest_in(const LogInfo *log, List **seen)
{
	const LogLayout *layout;
	int64 furthest = log->watermark;
	ListCell *cell;

	check_stack_depth();
	if (list_member_oid(*seen, log->relid))
		return furthest;
	*seen = lappend_oid(*seen, log->relid);
	if ((layout = layout_if_stream(log)) != NULL)
		return Max(furthest, weir_time_add(log->newest, -layout->options->lateness));
	foreach(cell, logs_upstream(log))
	{
		int64 upstream = furthest_in(lfirst(cell), seen);

		furthest = Max(furthest, upstream);
	}
	return furthest;
}

/* Follows the least watermark upstream, for as long as it is below the wanted one. */
static const LogInfo *
trace_watermark(const LogInfo *log, int64 wanted)
{
	const LogInfo *least = NULL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, logs_upstream(log))
	{
		const LogInfo *input = lfirst(cell);

		if (input->watermark < (least ? least->watermark : wanted))
			least = input;
	}
	return least ? trace_watermark(least, wanted) : log;
}

static bool
may_read_timelines(const LogLayout *layout)
{
	return pg_class_aclcheck(layout->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck(layout->relid, layout->options->timeline, GetUserId(),
								 ACL_SELECT) == ACLCHECK_OK;
}

static char *
describe_watermark(const LogInfo *log)
{
	const LogLayout *layout = layout_if_stream(log);
	char *timeline = NULL;

	if (layout != NULL && layout->options->timeline != InvalidAttrNumber &&
		weir_time_add(log->newest, -layout->options->lateness) > log->watermark)
		timeline = may_read_timelines(layout) ? weir_timelines_slowest(layout, log) : "";
	if (timeline == NULL)
		return psprintf("the watermark of %s", name_of(log->relid));
	if (timeline[0] == '\0')
		return psprintf("the watermark of a timeline of %s", name_of(log->relid));
	return psprintf("the watermark of timeline %s of %s", timeline, name_of(log->relid));
}

/* By input, as in SharedInput.  NULL if the board does not know the view. */
static int64 *
read_releases(const ViewProgress *progress)
{
	SharedDatabase *db = weir_my_database();
	int64 *releases = palloc(progress->ninputs * sizeof(int64));
	const SharedView *view;

	weir_cluster_lock();
	view = weir_board_find(db, progress->relid);
	if (view == NULL || view->id != progress->id || view->ninputs != progress->ninputs)
		releases = NULL;
	for (int i = 0; releases != NULL && i < progress->ninputs; i++)
		releases[i] = view->inputs[i].release;
	weir_cluster_unlock();
	return releases;
}

char *
weir_waiting_to_emit(const ViewProgress *progress)
{
	const int64 *releases = read_releases(progress);
	const LogInfo *least = NULL;
	int64 furthest = WEIR_TIME_MIN;
	int64 wanted = WEIR_TIME_MAX;
	List *seen = NIL;

	for (int i = 0; releases != NULL && i < progress->ninputs; i++)
	{
		const LogInfo *log = releases[i] != WEIR_TIME_MAX ? read_input(progress, i) : NULL;
		int64 could;

		if (log == NULL)
			continue;
		could = furthest_in(log, &seen);
		furthest = Max(furthest, could);
		if (log->watermark < releases[i] && (least == NULL || log->watermark < least->watermark))
		{
			least = log;
			wanted = releases[i];
		}
	}
	if (least == NULL || furthest < wanted)
		return NULL;
	return describe_watermark(trace_watermark(least, wanted));
}
