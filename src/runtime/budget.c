/*
 * budget.c
 *		Divides weir.state_memory among the views of all databases.
 *
 * Small views keep all their state, and the others get equal shares of what is
 * left.  A view moves state to disk only in a step, so an idle one that is over
 * its share is woken for that.  One that cannot step loses its memory whole,
 * and loads it again when it next runs.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "runtime/budget.h"
#include "shared/memory.h"
#include "state/store.h"

/* The share rises toward its true value with each pass, and soon hardly moves. */
#define MAX_PASSES 4

/* The share of the large views, among which the given one counts whatever its size. */
static int64
fair_share(int64 limit, const SharedView *growing)
{
	int64 share = 0;

	for (int pass = 0; pass < MAX_PASSES; pass++)
	{
		int64 left = limit;
		int large = 0;

		for (SharedDatabase *db = weir_database_first(); db; db = weir_database_next(db))
		{
			foreach_view(view, db)
			{
				if (view == growing ||
					(DsaPointerIsValid(view->memory) && view->state_bytes > share))
					large++;
				else if (DsaPointerIsValid(view->memory))
					left -= view->state_bytes;
			}
		}
		if (large == 0)
			break;
		share = left / large;
	}
	return share;
}

int64
weir_budget_share(const SharedView *view)
{
	int64 limit = weir_memory_limit();
	int64 share;

	if (weir_memory_count(0) < limit / 2)
		return limit / 2;
	weir_cluster_lock();
	share = fair_share(limit, view);
	weir_cluster_unlock();
	return share;
}

/* Wakes the views that are well over their share, and returns the memory of one that cannot run. */
static dsa_pointer
squeeze(int64 limit)
{
	int64 share = fair_share(limit, NULL);

	for (SharedDatabase *db = weir_database_first(); db; db = weir_database_next(db))
	{
		foreach_view(view, db)
		{
			dsa_pointer memory = view->memory;

			if (view->claimant != NULL || !DsaPointerIsValid(memory))
				continue;
			if (view->halted || view->failure.failed != 0)
			{
				view->memory = InvalidDsaPointer;
				return memory;
			}
			if (Min(view->state_bytes, view->share_bytes) > share + share / 4)
				view->woken = true;
		}
	}
	return InvalidDsaPointer;
}

void
weir_budget_enforce(void)
{
	int64 limit = weir_memory_limit();

	while (weir_memory_count(0) > limit)
	{
		dsa_pointer memory;

		weir_cluster_lock();
		memory = squeeze(limit);
		weir_cluster_unlock();
		if (!DsaPointerIsValid(memory))
			break;
		HOLD_INTERRUPTS();
		weir_store_release(&memory);
		RESUME_INTERRUPTS();
	}
}
