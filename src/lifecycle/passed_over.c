/*
 * passed_over.c
 *		Rejects the late changes that a view would pass over when it is computed again.
 *
 * Say the daily sums up to Monday stay as they are, and a row for Monday was inserted just
 * before the rebuild.  The first step reads it with the rest of the table, and drops what it
 * computes for Monday, since the old row stands for that.  But the old view never read the
 * insertion, so it would be in no result.  It is recorded as late instead.
 *
 * A view of streams needs none of this, as it can adopt its rows at the cut where it was.
 * For any other, the first step has two parts.  It reads each input up to a border, and drops
 * what comes of that for the kept rows.  From there on the output rejects such changes, as it
 * does in all later steps.
 *
 *		input		border								what the old view had not read before that
 *		stream		where the old view was				nothing
 *		view		after the rows that it begins with	is searched by the statement
 *		table		the statement's commit				the same, and the rest by the first step
 *
 * A search judges changes by their time alone.  So it may record one that the query would
 * have filtered out, or that also counts in a row that is computed again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/rejects.h"
#include "lifecycle/passed_over.h"
#include "log/registry.h"
#include "log/table_watermark.h"
#include "output/rowmap.h"
#include "shared/attempt.h"
#include "source/undo.h"

/* A search among the changes of one input. */
typedef struct LateSearch
{
	const ViewPlan *plan;
	const ViewProgress *progress;
	int input;
	LaterChanges changes;
	Progress resumed; /* a change that is over at this reading belongs to a kept row */
	int64 rejected;
} LateSearch;

bool
weir_may_pass_over(const ViewProgress *progress)
{
	return progress->adopt && progress->cut == 0 && progress->kept_column >= 0 &&
		   progress->kept_below != WEIR_TIME_MIN;
}

static Progress
resumed_at(const ViewPlan *plan, const ViewProgress *progress)
{
	const Floor *kept = weir_plan_root(plan)->traits[progress->kept_column].floor;
	Progress resumed = WEIR_NO_PROGRESS;

	/* Sessions are kept by their start, which has no floor.  All ended by the old watermark. */
	if (kept == NULL)
		resumed.time = progress->watermark;
	else
		*(kept->clock == CLOCK_POSITION ? &resumed.position : &resumed.time) =
			weir_floor_passes(weir_floor_prepare(kept), progress->kept_below - 1);
	return resumed;
}

static const PlanNode *
node_of_input(const ViewPlan *plan, int input)
{
	for (int id = 0; id < plan->nnodes; id++)
		if (plan->nodes[id]->kind == NODE_INPUT &&
			((const InputNode *) plan->nodes[id])->input == input)
			return plan->nodes[id];
	elog(ERROR, "input %d has no node", input);
}

/* By event, whether it belongs to a kept row. */
static bool *
find_missed(const LateSearch *search, const Batch *batch)
{
	const PlanNode *node = node_of_input(search->plan, search->input);
	bool *missed = palloc0((weir_batch_event(batch, batch->nrows - 1) + 1) * sizeof(bool));

	for (int i = 0; i < batch->desc->natts; i++)
	{
		const Floor *floor = node->traits[i].floor;
		Oid type;
		int64 least;

		if (floor == NULL)
			continue;
		type = getBaseType(TupleDescAttr(batch->desc, i)->atttypid);
		least =
			weir_floor_at(weir_floor_prepare(floor), weir_floor_reading(floor, &search->resumed));
		for (int row = 0; row < batch->nrows; row++)
			missed[weir_batch_event(batch, row)] |=
				weir_column_time(&batch->columns[i], row, type) < least;
	}
	return missed;
}

static bool
reject_missed(void *arg, const Batch *batch)
{
	LateSearch *search = arg;
	const PlanInput *input = &search->plan->inputs[search->input];
	bool *missed;

	if (batch->nrows == 0)
		return true;
	missed = find_missed(search, batch);

	/* A table's deletions lose nothing, and outlive.c has noted them. */
	if (input->kind == INPUT_TABLE)
	{
		search->rejected += weir_table_time_reject(search->progress->relid, batch, missed);
		return true;
	}
	for (int row = 0; row < batch->nrows; row++)
	{
		if (!missed[weir_batch_event(batch, row)])
			continue;
		weir_reject(search->progress->relid, REJECT_LATE,
					weir_batch_weight(batch, row) > 0
						? "event came for a window that stayed when the view was computed again"
						: "row was withdrawn from a window that stayed when the view was "
						  "computed again",
					weir_batch_describe(batch, row));
		search->rejected++;
	}
	return true;
}

/* Searches a table's entries before that one, and moves the search's cursor past them. */
static void
search_entries(LateSearch *search, int64 end)
{
	LaterChanges *changes = &search->changes;
	LogReader *reader =
		weir_reader_open(&changes->from, PG_INT64_MAX, changes->desc, changes->columns);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "Weir entry", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	LogEntry entry;

	while (weir_reader_cursor(reader).entry < end && weir_reader_next(reader, PG_INT32_MAX, &entry))
	{
		CHECK_FOR_INTERRUPTS();
		if (entry.batch != NULL)
			reject_missed(search, entry.batch);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	changes->from = weir_reader_cursor(reader);
	weir_reader_close(reader);
	MemoryContextDelete(scratch);
}

/* The rows that a feed begins with are no changes. */
static void
skip_seed(LogCursor *cursor)
{
	LogPreview *ahead = weir_preview_open(cursor);

	for (; !ahead->at_end && ahead->cuts.first == WEIR_FIRST_CUT; weir_preview_next(ahead))
		cursor->entry++;
	weir_preview_close(ahead);
}

typedef struct BacklogSearch
{
	const Start *start;
	LateSearch late;
} BacklogSearch;

static void
search_backlog(void *arg)
{
	const Start *start = ((BacklogSearch *) arg)->start;
	LateSearch *search = &((BacklogSearch *) arg)->late;
	InputKind kind = start->plan->inputs[search->input].kind;
	ViewIdentity identity;

	weir_view_enter(start->view, &identity);
	search->resumed = resumed_at(start->plan, &start->progress);
	PushActiveSnapshot(GetLatestSnapshot());
	if (kind == INPUT_VIEW && start->old->adopt)
		skip_seed(&search->changes.from);
	if (kind == INPUT_TABLE)
		search_entries(search, PG_INT64_MAX);
	else
		(void) weir_undo_visit(&search->changes, reject_missed, search);
	PopActiveSnapshot();
	weir_view_leave(&identity);
}

/* The old view's place in an input's log, and those of the input's columns that the log has. */
static bool
find_backlog(const Start *start, const PlanInput *input, LaterChanges *changes)
{
	for (int i = 0; i < start->old->ninputs; i++)
	{
		LogCursor cursor = start->old->inputs[i];
		const LogInfo *log = weir_log_read(cursor.log);
		AttrNumber *columns;

		if (cursor.row == WEIR_ROW_UNREAD)
			cursor.row = 0;
		if (log == NULL || log->relid != input->relid || cursor.row < 0)
			continue;
		columns = palloc0(input->desc->natts * sizeof(AttrNumber));
		for (int column = 0; column < input->desc->natts; column++)
		{
			const char *name = get_attname(input->relid, input->columns[column], true);

			if (name != NULL && weir_log_column(log, name) >= 0)
				columns[column] = input->columns[column];
		}
		*changes = (LaterChanges){cursor, input->desc, columns};
		return true;
	}
	return false;
}

static bool
may_have_late_backlog(const Start *start, int index)
{
	const PlanInput *input = &start->plan->inputs[index];

	if (input->kind == INPUT_TABLE)
		return input->time.column >= 0;
	return input->kind == INPUT_VIEW &&
		   !(start->from_now && weir_start_has_events(start->plan, index));
}

/*
 * Say one restart keeps the days up to Monday, and lets an unread change for Tuesday pass, as that
 * day is to be computed again.  If a second restart comes before any step and keeps Tuesday too,
 * the change is in no row, and no longer in any backlog.
 */
static void
warn_of_second_restart(const Start *start)
{
	const ViewProgress *old = start->old;

	if (!old->adopt || (old->kept_column == start->progress.kept_column &&
						old->kept_below >= start->progress.kept_below))
		return;
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("continuous view \"%s\" keeps rows that it was about to compute again",
				   get_rel_name(start->view->relid)),
			errdetail("Their events have gone since it was last replaced or rebuilt.  Late changes "
					  "to them that it had not read by then are neither counted nor rejected."),
			errhint("Call weir.flush() between two such statements."));
}

void
weir_passed_over_in_backlog(Start *start)
{
	const ViewPlan *plan = start->plan;
	bool searched = false;

	if (start->old == NULL || !weir_may_pass_over(&start->progress))
		return;
	for (int i = 0; i < plan->ninputs; i++)
	{
		BacklogSearch search = {start, {plan, &start->progress, i}};
		ErrorData *error;

		if (!may_have_late_backlog(start, i) ||
			!find_backlog(start, &plan->inputs[i], &search.late.changes))
			continue;
		searched = true;

		/* A damaged log is a reason to compute a view again, so it must not prevent that. */
		if ((error = weir_attempt(search_backlog, &search)) != NULL)
		{
			if (error->sqlerrcode != ERRCODE_DATA_CORRUPTED &&
				error->sqlerrcode != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
				ReThrowError(error);
			continue;
		}
		start->progress.rejected += search.late.rejected;
		if (plan->inputs[i].kind == INPUT_TABLE)
			start->progress.inputs[i] = search.late.changes.from;
	}
	if (searched)
		warn_of_second_restart(start);
}

void
weir_passed_over_in_table(const ViewPlan *plan, ViewProgress *progress, int input, LogCursor from)
{
	const PlanInput *table = &plan->inputs[input];
	LateSearch search = {
		plan, progress, input, {{from.log, from.entry, 0}, table->desc, table->columns}};

	if (table->time.column < 0 || !weir_may_pass_over(progress))
		return;
	search.resumed = resumed_at(plan, progress);
	search_entries(&search, progress->inputs[input].entry);
	progress->rejected += search.rejected;
}

int64
weir_passed_over_border(const ViewPlan *plan, const ViewProgress *progress, int input)
{
	LogCursor border = progress->inputs[input];

	if (plan->inputs[input].kind == INPUT_STREAM)
		return progress->unread != NULL ? progress->unread[input] : PG_INT64_MAX;
	if (plan->inputs[input].kind == INPUT_VIEW)
		skip_seed(&border);
	return border.entry;
}
