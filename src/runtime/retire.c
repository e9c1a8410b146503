/*
 * retire.c
 *		Drops the partitions that "keep" has expired, when readers allow it.
 *
 * Dropping a partition needs the view to itself, and while a request for that
 * waits, every new reader waits behind it.  So it is made just before the commit,
 * and given up after a moment.  Nothing depends on it: the step commits all the
 * same, and the partition stays until a later one succeeds.
 *
 * Say that pg_dump holds the view for an hour.  The first attempt costs other
 * readers 50 ms, and notes who outlasted it.  No further one is made while that
 * transaction runs.  If instead queries of 300 ms overlap all day, the noted one
 * soon ends, and each attempt waits twice as long until one outlasts them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "output/attach.h"
#include "runtime/step.h"
#include "shared/attempt.h"

#define FIRST_WAIT_MS 50
#define MOST_WAIT_DOUBLINGS 4
#define FIRST_PAUSE_US (500 * USECS_PER_MS)
#define MOST_PAUSE_DOUBLINGS 6

/* Readers get their turn after so many. */
#define PARTITIONS_AT_ONCE 16

typedef struct Drop
{
	const ViewDefinition *view;
	Oid partition;
	int wait_ms;
} Drop;

static void
drop_partition(void *arg)
{
	const Drop *drop = arg;
	ViewIdentity identity;

	weir_view_enter(drop->view, &identity);
	set_config_option("lock_timeout", psprintf("%d", drop->wait_ms), PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	weir_attach_drop(drop->view->relid, drop->partition);
	weir_view_leave(&identity);
}

/* The other transactions that have it locked.  The list ends with an invalid one. */
static const VirtualTransactionId *
find_holders(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return GetLockConflicts(&tag, AccessExclusiveLock, NULL);
}

static bool
is_running(VirtualTransactionId transaction)
{
	return VirtualTransactionIdIsValid(transaction) && !VirtualXactLock(transaction, false);
}

static void
note_reader(Retirement *retirement, const VirtualTransactionId *holders)
{
	for (; VirtualTransactionIdIsValid(*holders); holders++)
		if (is_running(*holders))
			retirement->reader = *holders;
}

static bool
met_lock(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
}

static bool
try_drop(const ViewDefinition *view, Oid partition, Retirement *retirement)
{
	const VirtualTransactionId *of_view = find_holders(view->relid);
	const VirtualTransactionId *of_partition = find_holders(partition);
	Drop drop = {view, partition, FIRST_WAIT_MS << Min(retirement->failures, MOST_WAIT_DOUBLINGS)};
	ErrorData *error = weir_attempt(drop_partition, &drop);

	if (error == NULL)
	{
		*retirement = (Retirement){0};
		return true;
	}
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);

	/* A plain view may name the partition, or a foreign key refer to one of its rows. */
	if (!met_lock(error))
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("expired partition \"%s\" stays for now: %s", get_rel_name(partition),
					   error->message),
				error->detail ? errdetail_internal("%s", error->detail) : 0);
	note_reader(retirement, of_view);
	note_reader(retirement, of_partition);
	retirement->retry_at =
		weir_clock_now() + (FIRST_PAUSE_US << Min(retirement->failures, MOST_PAUSE_DOUBLINGS));
	retirement->failures++;
	return false;
}

static void
announce(Step *step, StepPart *part, int dropped)
{
	ViewIdentity identity;
	bool notified;

	weir_view_enter(part->runner->definition, &identity);
	notified = weir_output_dropped(part->runner->output, dropped);
	weir_view_leave(&identity);
	if (!notified)
		return;

	/* The step may have written the row already, and so moved it. */
	weir_progress_read_at(part->progress->id, &part->place);
	weir_progress_update_at(part->progress, &part->place);
	step->durable = true;
}

static void
retire_partitions(Step *step, StepPart *part, List *expired)
{
	Retirement *retirement = &part->view->retirement;
	TimestampTz now = weir_clock_now();
	int dropped = 0;

	if (is_running(retirement->reader))
		retirement->retry_at = Max(retirement->retry_at, now + FIRST_PAUSE_US);
	while (retirement->retry_at <= now && dropped < Min(list_length(expired), PARTITIONS_AT_ONCE) &&
		   try_drop(part->runner->definition, list_nth_oid(expired, dropped), retirement))
		dropped++;
	if (dropped > 0)
	{
		step->wrote_results = true;
		announce(step, part, dropped);
	}
	if (dropped < list_length(expired))
		part->wake_at =
			Min(part->wake_at, retirement->failures > 0 ? retirement->retry_at : DT_NOBEGIN);
}

void
weir_retire_partitions(Step *step)
{
	foreach_part(part, step)
	{
		List *expired = part->ran ? weir_output_expired_partitions(part->runner->output) : NIL;

		if (expired == NIL)
			continue;
		CommandCounterIncrement();
		PushActiveSnapshot(GetTransactionSnapshot());
		retire_partitions(step, part, expired);
		PopActiveSnapshot();
	}
}
