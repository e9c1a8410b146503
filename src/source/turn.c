/*
 * turn.c
 *		One transaction of a source.
 *
 * The events and the position that they were read up to commit together.
 * Whatever a user can supply (defaults, constraints, triggers, casts, views)
 * runs as the source's role in a restricted operation, under the settings that
 * the source was added with, and leaves nothing behind in the worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "catalog/table.h"
#include "catalog/view.h"
#include "log/log.h"
#include "shared/crash.h"
#include "shared/shared.h"
#include "source/turn.h"

/* Below the default deadlock_timeout, so that it is the source that gives way. */
#define LOCK_PATIENCE "200ms"

#define TURN_US (USECS_PER_SEC / 2)

typedef struct SourceTurn
{
	int64 id;
	TurnBody body;
	void *arg;
	TurnOutcome outcome;
	bool advanced;
} SourceTurn;

static const char *const kept_settings[] = {"search_path", "TimeZone", "DateStyle",
											"IntervalStyle"};

List *
weir_turn_settings(void)
{
	List *settings = NIL;

	for (int i = 0; i < lengthof(kept_settings); i++)
	{
		settings = lappend(settings, pstrdup(kept_settings[i]));
		settings = lappend(settings, pstrdup(GetConfigOption(kept_settings[i], false, false)));
	}
	return settings;
}

static void
set_for_turn(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR,
							 false);
}

static void
apply_settings(const Source *source)
{
	for (int i = 0; i + 1 < list_length(source->settings); i += 2)
		set_for_turn(list_nth(source->settings, i), list_nth(source->settings, i + 1));

	/* Cursors and row hashes are made from text, which must be exact and never vary. */
	set_for_turn("DateStyle", "ISO");
	set_for_turn("extra_float_digits", "3");
	set_for_turn("bytea_output", "hex");
}

static void
check_runnable(const Source *source)
{
	const LogInfo *log = weir_log_of_stream(source->stream);

	if (weir_crash_bars(WORK_SOURCE, source->id))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("its turns " WEIR_CRASHED
					   "; remove the cause and call weir.resume() on its stream"));
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(source->owner)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the role that added the source has been dropped"));

	/* What is written before the dump's log arrives would be dropped with the stand-in. */
	if (weir_source_has_log(source) && (!log || log->id != source->log))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the log of the source's stream has not been restored"));
}

TurnOutcome
weir_turn_as_owner(Source *source, TurnBody body, void *arg)
{
	TurnOutcome outcome;
	Oid user;
	int security;
	int guc_level;

	/* A restricted operation cannot defer a constraint, and at the commit no event is to blame. */
	AfterTriggerSetState(makeNode(ConstraintsSetStmt));

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(source->owner,
						   security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	guc_level = NewGUCNestLevel();
	apply_settings(source);
	outcome = body(source, arg);
	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(user, security);
	return outcome;
}

static void
run_body(void *arg)
{
	SourceTurn *turn = arg;
	Source *source;

	weir_crash_enter(WORK_SOURCE, turn->id);
	(void) set_config_option("lock_timeout", LOCK_PATIENCE, PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_LOCAL, true, ERROR, false);
	source = weir_is_installed() ? weir_source_read(turn->id) : NULL;
	if (!source)
	{
		turn->outcome = TURN_GONE;
		return;
	}
	if (weir_view_is_restoring())
	{
		turn->outcome = TURN_HELD;
		return;
	}
	check_runnable(source);
	turn->outcome = weir_source_has_log(source) && weir_stream_is_full(source->stream)
						? TURN_HELD
						: weir_turn_as_owner(source, turn->body, turn->arg);
	if (source->held)
	{
		turn->advanced = true;
		weir_source_update(source);
		weir_test_point("source-before-commit");
	}
}

ErrorData *
weir_turn_transaction(void (*work)(void *arg), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		PushActiveSnapshot(GetTransactionSnapshot());
		work(arg);
		PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		disable_all_timeouts(false);
		QueryCancelPending = false;
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	LockReleaseSession(USER_LOCKMETHOD);
	MemoryContextSwitchTo(context);
	return error;
}

TurnOutcome
weir_turn_run(int64 id, TurnBody body, void *arg, ErrorData **error)
{
	SourceTurn turn = {.id = id, .body = body, .arg = arg};

	*error = weir_turn_transaction(run_body, &turn);
	weir_crash_leave(*error == NULL && turn.advanced);
	if (*error == NULL)
		return turn.outcome;
	return (*error)->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ? TURN_HELD : TURN_FAILED;
}

void
weir_turn_hold(Source *source)
{
	if (!weir_source_hold(source))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the source has been dropped"));
}

/*
 * The next turn will spend about as long as this one did to reach its first new
 * rows.  Going on for a multiple of that keeps the total cost linear.
 */
bool
weir_turn_should_stop(TurnPace *pace)
{
	TimestampTz now = GetCurrentTimestamp();

	if (pace->stop == 0)
		pace->stop = now + Max(TURN_US, 4 * (now - pace->began));
	return now >= pace->stop;
}
