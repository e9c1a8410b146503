/*
 * gather.c
 *		Decides how long small writes gather before the sequencer's next round.
 *
 * A round and the steps that follow it cost as much for one event as for a
 * hundred, in processor time and in WAL.  So while small transactions keep coming,
 * rounds are spaced out, and further for as long as that makes them fuller.
 *
 * A client that writes every 3 ms looks just like one that writes, waits 3 ms for
 * its result, and only then writes again: each round finds one transaction.  But
 * a wait would gain much with the first, and only slow the second down.  So after
 * a streak of such rounds, one wait is tried, just long enough for a second
 * transaction.  If none comes, the next streak must be far longer, so that such waits
 * add nothing to speak of to a client's slowest hundredth.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "runtime/board.h"
#include "runtime/gather.h"
#include "shared/settings.h"

#define FIRST_WAIT_US (10 * USECS_PER_MS)

/* Writes that are further apart, on average, are not worth a wait. */
#define LONGEST_GAP_US (15 * USECS_PER_MS)

/* The rounds of a streak, which also ends after so long. */
#define FIRST_STREAK 32
#define STREAK_AFTER_MISS 4096
#define LONGEST_STREAK_US (8 * USECS_PER_SEC)

/* After this long without a round, the writers may be others. */
#define FORGET_US (500 * USECS_PER_MS)

static void
note_crowd(Gathering *gathering, int crowd)
{
	if (gathering->wait_us < FIRST_WAIT_US || crowd >= gathering->crowd * 1.5)
	{
		gathering->wait_us = Max(2 * gathering->wait_us, FIRST_WAIT_US);
		gathering->crowd = crowd;
	}
	gathering->missed = false;
}

/* A wait has gathered nothing.  One that used to is halved, since writers may only have paused. */
static void
note_miss(Gathering *gathering)
{
	gathering->missed |= gathering->crowd == 1;
	if (gathering->crowd == 1 || gathering->wait_us <= FIRST_WAIT_US)
		gathering->wait_us = 0;
	gathering->wait_us /= 2;
	gathering->crowd = 2;
}

static void
note_single(Gathering *gathering, int64 gap_us)
{
	int needed = gathering->missed ? STREAK_AFTER_MISS : FIRST_STREAK;
	int64 mean_gap_us;

	gathering->streak_us += gap_us;
	if (++gathering->streak < needed && gathering->streak_us < LONGEST_STREAK_US)
		return;
	mean_gap_us = gathering->streak_us / gathering->streak;
	gathering->streak_us = gathering->streak = 0;
	gathering->crowd = 1;
	if (mean_gap_us <= LONGEST_GAP_US)
		gathering->wait_us = mean_gap_us * 5 / 2;
}

void
weir_gather_after_round(Gathering *gathering, int crowd, TimestampTz now)
{
	int64 gap_us = now - gathering->last_round;

	if (gap_us > gathering->wait_us + FORGET_US)
	{
		*gathering = (Gathering){0};
		gap_us = 0;
	}
	if (crowd == 0)
		gathering->wait_us = 0;
	else if (crowd > 1)
		note_crowd(gathering, crowd);
	else if (gathering->wait_us > 0)
		note_miss(gathering);
	else
		note_single(gathering, gap_us);
	gathering->wait_us = Min(gathering->wait_us, weir_gather_delay_ms * USECS_PER_MS);
	gathering->last_round = now;
	gathering->until = gathering->wait_us > 0 ? now + gathering->wait_us : 0;
}

void
weir_gather_cut_short(SharedDatabase *db)
{
	weir_cluster_lock();
	if (db->gathering.until != 0 && db->sequencer == NULL)
		weir_database_rouse(db);
	db->gathering.until = 0;
	weir_cluster_unlock();
}
