/*
 * status.c
 *		The rows of weir.views.
 *
 * What is durable comes from tables, and the rest from shared memory.  No lock
 * is taken on a view for this, so a view that is stuck can still be looked at.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/version.h"
#include "catalog/view.h"
#include "log/log.h"
#include "log/missing.h"
#include "runtime/access.h"
#include "runtime/status.h"
#include "runtime/waiting.h"

/* Shorter waits are part of taking turns. */
#define STARVED_US (2 * USECS_PER_SEC)

enum
{
	COLUMN_VIEW,
	COLUMN_STATUS,
	COLUMN_BACKLOG,
	COLUMN_LAG,
	COLUMN_BACKFILL,
	COLUMN_STATE_BYTES,
	COLUMN_REJECTED,
	COLUMN_STEPS,
	COLUMN_WAITING_FOR,
	COLUMN_ERROR,
	COLUMN_PID,
	NCOLUMNS
};

typedef struct Row
{
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];
} Row;

PG_FUNCTION_INFO_V1(weir_view_status);
PG_FUNCTION_INFO_V1(weir_view_text);

SharedView
weir_status_of(Oid relid, OperatorTotals **totals)
{
	SharedDatabase *db = weir_my_database();
	SharedView copy = {.relid = relid, .steps = -1, .wake_at = DT_NOBEGIN};
	SharedView *view;

	weir_cluster_lock();
	if ((view = weir_board_find(db, relid)) != NULL)
		copy = *view;
	if (totals != NULL && copy.ntotals > 0)
		*totals = memcpy(palloc(copy.ntotals * sizeof(OperatorTotals)),
						 dsa_get_address(weir_shared_area(), copy.totals),
						 copy.ntotals * sizeof(OperatorTotals));
	weir_cluster_unlock();
	return copy;
}

bool
weir_status_is_starved(bool sources_too)
{
	SharedDatabase *db = weir_my_database();
	TimestampTz before = GetCurrentTimestamp() - STARVED_US;
	bool starved;

	weir_cluster_lock();
	starved = (db->starved_since != 0 && db->starved_since < before) ||
			  (sources_too && db->sources_starved_since != 0 && db->sources_starved_since < before);
	weir_cluster_unlock();
	return starved && !RecoveryInProgress();
}

static void
set(Row *row, int column, Datum value)
{
	row->values[column] = value;
	row->isnull[column] = false;
}

static void
set_text(Row *row, int column, const char *value)
{
	if (value != NULL)
		set(row, column, CStringGetTextDatum(value));
}

/* What keeps all views of the database from running, or NULL. */
static const char *
database_error(void)
{
	SharedDatabase *db = weir_my_database();
	Failure failure;

	if (weir_status_is_starved(false))
		return WEIR_NO_SLOT_MESSAGE "; raise max_worker_processes";
	weir_cluster_lock();
	failure = db->failure;
	weir_cluster_unlock();
	return failure.failed != 0 ? pstrdup(failure.message) : NULL;
}

static void
set_waiting_for(Row *row, const ViewProgress *progress, Oid relid)
{
	const char *cause = weir_waiting_to_read(relid);

	set_text(row, COLUMN_WAITING_FOR, cause || !progress ? cause : weir_waiting_to_emit(progress));
}

static void
set_status(Row *row, const ViewProgress *progress, const SharedView *view, const char *error)
{
	const char *status = "retrying";

	if (progress != NULL && progress->stopped != NULL)
	{
		status = "stopped";
		error = weir_visible_error(view->relid, progress->stopped);
	}
	else if (progress != NULL && progress->paused)
	{
		status = "paused";
		error = NULL;
	}
	else if (progress != NULL && weir_log_is_missing_for(progress))
		error = WEIR_LOG_MISSING_MESSAGE;
	else if (view->failure.failed != 0)
		error = weir_visible_error(view->relid, view->failure.message);
	else if (error == NULL)
	{
		status = "running";
		set_waiting_for(row, progress, view->relid);
	}
	set_text(row, COLUMN_STATUS, status);
	set_text(row, COLUMN_ERROR, error);
}

static void
set_backlog(Row *row, const ViewProgress *progress, const SharedView *view)
{
	TimestampTz now = weir_clock_now();
	TimestampTz oldest = now;
	int64 events = 0;
	int64 done;
	bool unread = false;

	for (int i = 0; i < progress->ninputs; i++)
	{
		LogBacklog backlog = weir_log_backlog(&progress->inputs[i]);

		events += backlog.events;
		unread |= progress->inputs[i].row == WEIR_ROW_UNREAD;
		oldest = Min(oldest, backlog.oldest_arrival);
	}
	done = view->caught_up + Min(view->reading, events);
	if (unread && view->id == progress->id)
	{
		events += view->first_read.rows;
		done += Min(view->first_read.done, view->first_read.rows);
	}
	set(row, COLUMN_BACKLOG, Int64GetDatum(events));
	set(row, COLUMN_LAG,
		DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(now), TimestampTzGetDatum(oldest)));
	if (unread || (events > 0 &&
				   (view->caught_up > 0 || view->size != STEP_ORDINARY || progress->steps == 0)))
		set(row, COLUMN_BACKFILL,
			Float8GetDatum((double) done / (double) Max(view->caught_up + events, 1)));
}

static void
add_row(ReturnSetInfo *result, Oid relid, const char *error)
{
	ViewProgress *progress = weir_progress_of(relid);
	SharedView view = weir_status_of(relid, NULL);
	Row row;

	memset(row.isnull, true, sizeof(row.isnull));
	set(&row, COLUMN_VIEW, ObjectIdGetDatum(relid));
	set_status(&row, progress, &view, error);
	if (progress != NULL)
	{
		set_backlog(&row, progress, &view);
		set(&row, COLUMN_REJECTED, Int64GetDatum(progress->rejected));
		set(&row, COLUMN_STEPS, Int64GetDatum(progress->steps));
	}
	if (view.steps >= 0)
		set(&row, COLUMN_STATE_BYTES, Int64GetDatum(view.state_bytes));
	if (view.claimant != NULL)
		set(&row, COLUMN_PID, Int32GetDatum(view.claimant->pid));
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.isnull);
}

Datum
weir_view_status(PG_FUNCTION_ARGS)
{
	List *relids = weir_view_list();
	const char *error = database_error();
	ListCell *cell;

	weir_version_require_current();
	InitMaterializedSRF(fcinfo, 0);
	list_sort(relids, list_oid_cmp);
	foreach(cell, relids)
	{
		CHECK_FOR_INTERRUPTS();
		if (weir_may_see(lfirst_oid(cell)))
			add_row((ReturnSetInfo *) fcinfo->resultinfo, lfirst_oid(cell), error);
	}
	return (Datum) 0;
}

/* Apart from the rest, since it takes locks.  NULL while the view is being changed. */
Datum
weir_view_text(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	ViewDefinition *view;

	if (!weir_may_see(relid) || !ConditionalLockRelationOid(relid, AccessShareLock) ||
		(view = weir_view_definition(relid)) == NULL)
		PG_RETURN_NULL();
	fcinfo->args[0].value = ObjectIdGetDatum(view->query_view);
	return pg_get_viewdef(fcinfo);
}
