/*
 * board.c
 *		Keeps the list of a database's views, and chooses among its tasks.
 *
 * Of the views that can run, the one whose last turn was longest ago goes
 * first.  Upkeep and steps alternate when both are due, so that a lone worker
 * starves neither.  The views of a group run when any of them is due and all can.
 * Only a worker with none of this to do is a deputy in another's step.
 *
 * A step cannot end within a transaction, so a large one makes long steps for all
 * its readers.  Those take turns among themselves, beside the ordinary steps.  First
 * reads share their quota, but one of either kind may always run, so that an hour's
 * first read keeps no other view from its large transactions.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "runtime/board.h"
#include "shared/settings.h"
#include "state/store.h"

#define FIRST_RETRY_US (50 * USECS_PER_MS)
#define LONGEST_RETRY_US (10 * USECS_PER_SEC)

/* A view that only the clock drives takes no more steps than one in this time. */
#define CLOCK_STEP_US (50 * USECS_PER_MS)

#define TIDY_DELAY_US USECS_PER_SEC

/* So many steps that have run this long do not count against weir.workers. */
#define STUCK_STEP_US (2 * USECS_PER_SEC)
#define STUCK_LARGE_STEP_US USECS_PER_MINUTE
#define MAX_STUCK_STEPS 3

typedef struct Room
{
	bool for_size[STEP_FIRST_READ + 1]; /* whether another such step may begin */
} Room;

const char *
weir_obstacle_name(Obstacle obstacle)
{
	static const char *const names[] = {[OBSTACLE_NONE] = NULL,
										[OBSTACLE_LOCK] = "a lock on a relation that it uses",
										[OBSTACLE_SINK] = "the backlog of its sink to shrink",
										[OBSTACLE_FEED] =
											"its earlier changes to reach its readers",
										[OBSTACLE_TURN] = "its turn to take a large step",
										[OBSTACLE_RESTORE] = "a restore to end"};

	return names[obstacle];
}

void
weir_failure_note(Failure *failure, const ErrorData *error)
{
	int64 delay_us = FIRST_RETRY_US << Min(failure->streak, 16);

	failure->streak++;
	failure->retry_at = GetCurrentTimestamp() + Min(delay_us, LONGEST_RETRY_US);
	if (error == NULL)
		return;
	failure->failed = failure->attempts;
	failure->sqlstate = error->sqlerrcode;
	strlcpy(failure->message, error->message,
			pg_mbcliplen(error->message, strlen(error->message), sizeof(failure->message) - 1) + 1);
}

void
weir_failure_clear(Failure *failure)
{
	failure->failed = 0;
	failure->streak = 0;
	failure->retry_at = 0;
}

SharedView *
weir_board_find(SharedDatabase *db, Oid relid)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	foreach_view(view, db)
	{
		if (view->relid == relid && !view->gone)
			return view;
	}
	return NULL;
}

void
weir_board_tidy_soon(SharedDatabase *db, TimestampTz now)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	db->tidy_at = Min(db->tidy_at, now + TIDY_DELAY_US);
}

/* When the database's clock will show that time.  A stopped clock never gets any further. */
static TimestampTz
real_time(TimestampTz time, TimestampTz clock, TimestampTz now)
{
	if (time <= clock)
		return now;
	return clock == now ? time : DT_NOEND;
}

static TimestampTz
upkeep_due(SharedDatabase *db, TimestampTz clock, TimestampTz now)
{
	TimestampTz due = Min(db->tidy_at, real_time(Min(db->sequence_at, db->trim_at), clock, now));

	if (db->sequencer != NULL)
		return DT_NOEND;
	if (pg_atomic_read_u32(&db->written))
		due = Min(due, db->gathering.until);
	if (db->reloads_done != db->reloads_asked)
		due = now;
	return Max(due, db->failure.retry_at);
}

/* When the view has something to do. */
static TimestampTz
wanted_at(const SharedView *view, TimestampTz clock, TimestampTz now)
{
	if (view->woken || (view->stirred != 0 && (view->hold.stalled || OidIsValid(view->hold.input))))
		return now;
	if (view->hold.stalled)
		return DT_NOEND;
	return Max(real_time(view->wake_at, clock, now), view->last_turn + CLOCK_STEP_US);
}

/* When it may. */
static TimestampTz
allowed_at(const SharedView *view, Room room)
{
	if (view->claimant != NULL || view->halted || view->gone || view->first_cut == 0 ||
		(view->size != STEP_ORDINARY && !room.for_size[view->size]))
		return DT_NOEND;
	return Max(view->rest_until, view->failure.retry_at);
}

static TimestampTz
step_due(SharedDatabase *db, const SharedView *view, Room room, TimestampTz clock, TimestampTz now)
{
	TimestampTz wanted = wanted_at(view, clock, now);
	TimestampTz due = Max(wanted, allowed_at(view, room));

	if (due == DT_NOEND || !OidIsValid(view->links.group))
		return due;
	foreach_view(other, db)
	{
		if (weir_board_step_together(view, other))
			due = Max(due, allowed_at(other, room));
	}
	return due;
}

static Room
find_room(SharedDatabase *db, TimestampTz now)
{
	int running[STEP_FIRST_READ + 1] = {0};
	int stuck[2] = {0};
	int excused;
	int long_steps;

	foreach_view(view, db)
	{
		bool large = view->size != STEP_ORDINARY;
		int64 patience_us = large ? STUCK_LARGE_STEP_US : STUCK_STEP_US;

		if (view->claimant == NULL || !view->leads)
			continue;
		running[view->size]++;
		stuck[large] += view->claimant->busy_since + patience_us < now;
	}
	excused = Min(stuck[false], MAX_STUCK_STEPS);
	long_steps = running[STEP_LARGE] + running[STEP_FIRST_READ] -
				 Min(stuck[true], MAX_STUCK_STEPS - excused);
	return (Room){{[STEP_ORDINARY] = running[STEP_ORDINARY] - excused < weir_workers,
				   [STEP_LARGE] = long_steps < weir_workers || running[STEP_LARGE] == 0,
				   [STEP_FIRST_READ] = long_steps < weir_workers || running[STEP_FIRST_READ] == 0}};
}

Task
weir_board_next(SharedDatabase *db, TimestampTz now, bool prefer_step)
{
	TimestampTz clock = weir_database_clock(db, now);
	TimestampTz upkeep = upkeep_due(db, clock, now);
	TimestampTz next_step = DT_NOEND;
	Room room = find_room(db, now);
	SharedView *chosen = NULL;
	SharedView *dealing = NULL;

	Assert(LWLockHeldByMe(weir_cluster->lock));
	foreach_view(view, db)
	{
		TimestampTz due =
			room.for_size[view->size] ? step_due(db, view, room, clock, now) : DT_NOEND;

		next_step = Min(next_step, due);
		if (due <= now && (chosen == NULL || view->last_turn < chosen->last_turn))
			chosen = view;
		if (view->offer.seats > 0 &&
			(dealing == NULL || view->offer.serial < dealing->offer.serial))
			dealing = view;
	}
	if (upkeep <= now && (chosen == NULL || !prefer_step))
		return (Task){TASK_UPKEEP, NULL, now};
	if (chosen != NULL)
		return (Task){TASK_STEP, chosen, now};
	return (Task){dealing ? TASK_DEPUTY : TASK_NONE, dealing, Min(upkeep, next_step)};
}

int
weir_offer_take(Offer *offer)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	if (offer->failed || offer->taken == offer->deal.nshares)
		return -1;
	if (offer->taken == offer->deal.nshares - 1)
		offer->seats = 0;
	return offer->taken++;
}

static int
compare_ranks(const ListCell *a, const ListCell *b)
{
	const SharedView *left = lfirst(a);
	const SharedView *right = lfirst(b);

	if (left->links.rank != right->links.rank)
		return left->links.rank - right->links.rank;
	return (left->relid > right->relid) - (left->relid < right->relid);
}

List *
weir_board_claim(SharedDatabase *db, SharedView *view, WorkerSlot *claimant)
{
	List *views = NIL;
	ListCell *cell;

	Assert(LWLockHeldByMe(weir_cluster->lock));
	foreach_view(other, db)
	{
		if (weir_board_step_together(view, other))
			views = lappend(views, other);
	}
	list_sort(views, compare_ranks);
	foreach(cell, views)
	{
		SharedView *member = lfirst(cell);

		Assert(member->claimant == NULL);
		member->claimant = claimant;
		member->leads = cell == list_head(views);
		member->size = member->leads ? member->size : STEP_ORDINARY;
		member->woken = member->preempted = false;
		member->stirred = 0;
		member->failure.attempts++;
	}
	return views;
}

bool
weir_board_admit(SharedDatabase *db, SharedView *view, StepSize size)
{
	TimestampTz now;
	bool admitted;

	if (size == view->size)
		return true;
	now = GetCurrentTimestamp();
	weir_cluster_lock();
	view->size = STEP_ORDINARY; /* so as not to count against itself */
	admitted = size == STEP_ORDINARY || find_room(db, now).for_size[size];
	view->size = size;
	if (admitted && weir_board_next(db, now, false).kind != TASK_NONE)
		weir_database_rouse(db);
	weir_cluster_unlock();
	return admitted;
}

static SharedView *
add_view(SharedDatabase *db, const ViewProgress *progress)
{
	dsa_pointer pointer = dsa_allocate0(
		weir_shared_area(), offsetof(SharedView, inputs) + progress->ninputs * sizeof(SharedInput));
	SharedView *view = weir_board_at(pointer);

	view->id = progress->id;
	view->relid = progress->relid;
	view->woken = true;
	view->wake_at = view->clock_at = DT_NOBEGIN;
	view->steps = -1;
	view->ninputs = progress->ninputs;
	for (int i = 0; i < progress->ninputs; i++)
		view->inputs[i] = (SharedInput){progress->inputs[i].log, InvalidOid, WEIR_TIME_MAX};
	view->next = db->views;
	db->views = pointer;
	return view;
}

/* Whatever caused the reload may have mended a view that fails, so it is tried at once. */
static void
refresh_view(SharedView *view, const GraphView *found)
{
	const ViewProgress *progress = found->progress;

	for (int i = 0; i < Min(view->ninputs, progress->ninputs); i++)
		view->inputs[i].view = found->upstream[i];
	view->woken |= view->links.group != found->links.group || view->hold.stalled;
	view->links = found->links;
	view->gone = false;
	view->halted = progress->paused || progress->stopped != NULL;
	view->woken |= view->halted || progress->revised || progress->retrying;
	view->failure.retry_at = 0;
	view->rest_until = 0;
	if (view->halted && !view->stopping)
		weir_failure_clear(&view->failure);
}

static int
compare_relids(const void *relid, const void *cell)
{
	Oid left = *(const Oid *) relid;
	Oid right = ((const GraphView *) lfirst((const ListCell *) cell))->progress->relid;

	return (left > right) - (left < right);
}

void
weir_board_load(SharedDatabase *db, List *views)
{
	int count = list_length(views);
	bool *known = palloc0(count * sizeof(bool));
	ListCell *cell;

	weir_cluster_lock();
	foreach_view(view, db)
	{
		cell = count > 0 ? bsearch(&view->relid, list_head(views), count, sizeof(ListCell),
								   compare_relids)
						 : NULL;
		view->gone = true;
		if (cell != NULL && ((GraphView *) lfirst(cell))->progress->id == view->id)
		{
			refresh_view(view, lfirst(cell));
			known[list_cell_number(views, cell)] = true;
		}
	}
	foreach(cell, views)
	{
		const GraphView *found = lfirst(cell);

		if (!known[foreach_current_index(cell)])
			refresh_view(add_view(db, found->progress), found);
	}
	weir_cluster_unlock();
	weir_board_sweep(db);
}

/* Takes the views that can be freed off the board, and returns them as a list. */
static dsa_pointer
unlink_gone(SharedDatabase *db)
{
	dsa_pointer unlinked = InvalidDsaPointer;
	dsa_pointer *link = &db->views;

	weir_cluster_lock();
	while (DsaPointerIsValid(*link))
	{
		dsa_pointer pointer = *link;
		SharedView *view = weir_board_at(pointer);

		if (view->gone && view->claimant == NULL)
		{
			*link = view->next;
			view->next = unlinked;
			unlinked = pointer;
		}
		else
			link = &view->next;
	}
	weir_cluster_unlock();
	return unlinked;
}

void
weir_board_sweep(SharedDatabase *db)
{
	dsa_pointer pointer;

	HOLD_INTERRUPTS();
	pointer = unlink_gone(db);
	while (DsaPointerIsValid(pointer))
	{
		SharedView *view = weir_board_at(pointer);
		dsa_pointer next = view->next;

		if (DsaPointerIsValid(view->memory))
			weir_store_release(&view->memory);
		if (DsaPointerIsValid(view->totals))
			dsa_free(weir_shared_area(), view->totals);
		dsa_free(weir_shared_area(), pointer);
		pointer = next;
	}
	RESUME_INTERRUPTS();
}
