/*
 * holds.c
 *		What views on the board do to each other: wake, hold up and ask to meet.
 *
 * A view is woken when one of its logs grows.  One that is held needs other news
 * too: an input is complete further as soon as anything upstream of it has moved,
 * even if nothing came of that.  So all views downstream are stirred, which makes
 * due only those that are held, or turn out to be by the step that they are in.
 */
#include "postgres.h"

#include "runtime/holds.h"

static bool
reads_view(const SharedView *reader, Oid relid)
{
	for (int i = 0; i < reader->ninputs; i++)
		if (reader->inputs[i].view == relid)
			return true;
	return false;
}

static bool
reads_log(const SharedView *reader, int64 log)
{
	for (int i = 0; i < reader->ninputs; i++)
		if (reader->inputs[i].log == log)
			return true;
	return false;
}

/* Wakes its readers if asked, and stirs them and all beyond.  Many paths may lead to one. */
static void
stir_downstream(SharedDatabase *db, const SharedView *view, bool wake)
{
	if (!view->links.has_readers)
		return;
	foreach_view(reader, db)
	{
		if (!reads_view(reader, view->relid))
			continue;

		/* One of the same step has already read what that wrote. */
		if (view->claimant == NULL || reader->claimant != view->claimant)
			reader->woken |= wake;
		if (reader->stirred != db->stirs)
		{
			reader->stirred = db->stirs;
			stir_downstream(db, reader, false);
		}
	}
}

void
weir_holds_note_cut(SharedDatabase *db, int64 cut, const int64 *logs, int nlogs)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	if (cut == 0)
		return;
	db->cut = cut;
	db->stirs++;
	foreach_view(view, db)
	{
		bool grown = false;

		if (view->first_cut == 0)
			view->first_cut = cut;
		for (int i = 0; i < nlogs && !grown; i++)
			grown = reads_log(view, logs[i]);
		view->woken |= grown;
		if (grown)
			stir_downstream(db, view, false);
	}
}

void
weir_holds_note_step(SharedDatabase *db, const SharedView *view)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	db->stirs++;
	stir_downstream(db, view, true);
}

static bool
is_blocked_itself(const SharedView *view)
{
	return view->halted || view->failure.failed != 0 || view->obstacle != OBSTACLE_NONE;
}

/* A holder lies upstream of the whole group, so this comes to an end unless a hold is outdated. */
SharedView *
weir_holds_blocker(SharedDatabase *db, SharedView *view, uint64 attempts)
{
	const SharedView *start = view;

	Assert(LWLockHeldByMe(weir_cluster->lock));
	foreach_view(step, db)
	{
		foreach_view(other, db)
		{
			if (other != start && weir_board_step_together(view, other) && is_blocked_itself(other))
				return other;
		}
		if (view == start && view->hold.found <= attempts)
			break;
		if ((view = weir_board_find(db, view->hold.holder)) == NULL)
			break;
	}
	return NULL;
}

int64 *
weir_holds_meetings(SharedDatabase *db, int *count)
{
	int capacity = 8;
	int64 *meetings = palloc(capacity * sizeof(int64));

	*count = 0;
	weir_cluster_lock();
	foreach_view(view, db)
	{
		if (view->meeting == 0)
			continue;
		if (*count == capacity)
			meetings = repalloc(meetings, (capacity *= 2) * sizeof(int64));
		meetings[(*count)++] = view->meeting;
	}
	weir_cluster_unlock();
	return meetings;
}

bool
weir_holds_is_awaited_by_reader(SharedDatabase *db, const SharedView *view, int64 log)
{
	bool awaited = false;

	weir_cluster_lock();
	foreach_view(reader, db)
	{
		if (reads_log(reader, log) && !reader->halted)
			awaited |=
				weir_board_step_together(view, reader) || weir_holds_blocker(db, reader, 0) == view;
	}
	weir_cluster_unlock();
	return awaited;
}
