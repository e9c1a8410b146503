/*
 * discard.c
 *		Deletes what is stored for a view that is dropped or started again.
 *
 * The state goes first, since that can take long, and the writers of followed
 * tables wait from when those are locked.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/locks.h"
#include "catalog/rejects.h"
#include "lifecycle/discard.h"
#include "lifecycle/start.h"
#include "source/follow.h"
#include "source/followers.h"
#include "state/store.h"

static bool
follows(const ViewPlan *plan, Oid relid)
{
	for (int i = 0; plan != NULL && i < plan->ninputs; i++)
		if (plan->inputs[i].relid == relid)
			return true;
	return false;
}

List *
weir_discard_add_locks(List *wanted, const ViewProgress *progress, const ViewPlan *next)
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

void
weir_discard_state(const ViewProgress *progress)
{
	for (int i = 0; i < progress->ninputs; i++)
	{
		LogInfo *feed = weir_log_read(progress->inputs[i].log);

		if (feed == NULL || !weir_is_view(feed->relid))
			continue;
		weir_start_lock_feeds(feed->relid);
		weir_log_drop(feed->id);
	}
	weir_store_drop(progress->id);
	CommandCounterIncrement();
}

void
weir_discard_progress(const ViewProgress *progress)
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
weir_discard_view(Oid relid)
{
	ViewProgress *progress = weir_progress_of(relid);

	if (progress == NULL)
		return;
	weir_locks_give_way();
	weir_discard_state(progress);
	weir_rejects_forget(relid);
	weir_locks_take(weir_discard_add_locks(NIL, progress, NULL));
	weir_discard_progress(progress);
}
