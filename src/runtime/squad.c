/*
 * squad.c
 *		The leader's side of a deal on the board.
 *
 * Deputies read the view's store and the deal's files without a lock, and rely on the
 * leader's snapshot.  So the leader goes on only when no deputy has a share, and that
 * holds for a step that fails too.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "runtime/squad.h"
#include "shared/crash.h"
#include "shared/settings.h"

/* If a deputy fails, or none comes to a deal that takes this long, the view rests from dealing. */
#define LONG_DEAL_US (250 * USECS_PER_MS)
#define ALONE_US (5 * USECS_PER_SEC)

/* Under weir.debug_parallel, the last share is left to the deputies for this long. */
#define DEBUG_PATIENCE_US (10 * USECS_PER_MS)

#define POLL_MS 10

/* Of the part that has employed a squad. */
static SharedView *led;
static uint64 identity;
static FileSet files;
static bool has_files;
static char *snapshot;
static TimestampTz offered_at;

static FileSet *
get_files(void)
{
	if (!has_files)
		FileSetInit(&files);
	has_files = true;
	return &files;
}

static void
offer_deal(const Deal *deal, int ndeputies)
{
	Offer *offer = &led->offer;

	if (snapshot == NULL)
		snapshot = MemoryContextStrdup(TopTransactionContext, ExportSnapshot(GetActiveSnapshot()));
	offered_at = GetCurrentTimestamp();
	weir_cluster_lock();
	*offer = (Offer){.deal = *deal, .identity = identity, .seats = ndeputies};
	offer->serial = weir_shared_ticket();
	strlcpy(offer->snapshot, snapshot, sizeof(offer->snapshot));
	weir_database_rouse(weir_database_find(MyDatabaseId));
	weir_cluster_unlock();
	weir_test_point("deal-offered");
}

static void
nap(void)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MS,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
}

static int
take_share(void)
{
	Offer *offer = &led->offer;

	for (;;)
	{
		bool waits = weir_debug_parallel && GetCurrentTimestamp() < offered_at + DEBUG_PATIENCE_US;
		int share = -1;

		weir_cluster_lock();
		waits &= offer->deputed == 0 && offer->taken == offer->deal.nshares - 1;
		if (!waits)
			share = weir_offer_take(offer);
		weir_cluster_unlock();
		if (!waits)
			return share;
		nap();
		CHECK_FOR_INTERRUPTS();
	}
}

/* Returns whether any deputy has a share.  A failure makes the others' shares useless. */
static bool
look_at_deputies(bool giving_up)
{
	bool any = false;

	weir_cluster_lock();
	led->offer.seats = 0;
	led->offer.failed |= giving_up;
	for (int i = 0; i < max_worker_processes; i++)
	{
		const WorkerSlot *slot = &weir_cluster->workers[i];

		if (slot->deal == 0 || slot->deal != led->offer.serial)
			continue;
		any = true;
		if (led->offer.failed)
			(void) kill(slot->pid, SIGINT);
	}
	weir_cluster_unlock();
	return any;
}

static bool
await_deputies(void)
{
	const Offer *offer = &led->offer;
	TimestampTz now;

	while (look_at_deputies(false))
	{
		nap();
		CHECK_FOR_INTERRUPTS();
	}
	now = GetCurrentTimestamp();
	if (offer->failed || (offer->deputed == 0 && now > offered_at + LONG_DEAL_US))
		led->alone_until = now + ALONE_US;
	return !offer->failed;
}

void
weir_squad_dismiss(void)
{
	bool had_files = has_files;

	while (snapshot != NULL && look_at_deputies(true))
		nap();
	led = NULL;
	snapshot = NULL;
	has_files = false;
	if (had_files)
		FileSetDeleteAll(&files);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		weir_squad_dismiss();
}

/* Whatever has just failed or crashed is tried in the plainest way. */
static bool
must_be_alone(const SharedView *view)
{
	return view->suspects > 0 || view->failure.streak > 0 || weir_crash_may_recur() ||
		   (view->alone_until > GetCurrentTimestamp() && !weir_debug_parallel);
}

static OperatorCounts *
read_history(const SharedView *view, int nnodes)
{
	OperatorCounts *history = palloc0(nnodes * sizeof(OperatorCounts));
	const OperatorTotals *totals = dsa_get_address(weir_shared_area(), view->totals);

	for (int i = 0; i < nnodes && view->ntotals == nnodes + 1; i++)
		history[i] = totals[i].counts;
	return history;
}

void
weir_squad_employ(const StepPart *part)
{
	static bool registered;
	const Runner *runner = part->runner;
	const ContinuousOptions *options = &runner->definition->options;
	int size = Min(options->parallel, max_parallel_workers + 1);
	Squad *squad;

	if (size < 2 || must_be_alone(part->view))
		return;
	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = true;
	led = part->view;
	identity = runner->identity;

	squad = palloc(sizeof(Squad));
	*squad = (Squad){.size = size,
					 .in_group = options->together != NULL,
					 .history = read_history(part->view, runner->plan->nnodes),
					 .files = get_files,
					 .offer = offer_deal,
					 .take = take_share,
					 .await = await_deputies};
	weir_pipeline_employ(runner->pipeline, squad);
}
