/*
 * crash.c
 *		Finds out which work crashed the server, so that it is not repeated for ever.
 *
 * After a crash workers take up what they were doing, so a function that
 * crashes on some event would do so again after each recovery.  A crash takes
 * shared memory and the open transaction with it, so the evidence is kept in a
 * file.  Each worker has a mark there, which names the work that it is in.
 *
 * When one process dies, the postmaster sends the others SIGQUIT, and they wipe
 * their marks as they go.  So the mark that is left is the culprit's, and none
 * is left if it was no worker of Weir's.  The postmaster adds it to the list of
 * suspects when it sets up shared memory again.  Work leaves that list as soon
 * as it advances.
 *
 * If all processes are killed at once, as a container's are when it runs out of
 * memory, the bystanders' marks are left too.  Suspects therefore run one at a
 * time, and the next crash tells them apart.
 *
 * The file is never synced, and backups leave out its directory.  It need only
 * outlive processes: to lose it costs a culprit's count, and no more.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/fd.h"
#include "storage/pmsignal.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "shared/cluster.h"
#include "shared/crash.h"

#define CRASH_FILE PG_STAT_TMP_DIR "/weir_crashes"
#define CRASH_FILE_VERSION 1

#define MAX_CRASHES 3 /* WEIR_CRASHED spells it out */
#define MAX_SUSPECTS 256

/* A suspect that has run this long may be hung, and keeps the others waiting no longer. */
#define TRIAL_US (30 * USECS_PER_SEC)
#define TRIAL_POLL_MS 10

#define WARY_US USECS_PER_MINUTE

typedef struct Work
{
	int64 id;
	Oid database;
	uint16 kind;
	uint16 crashes; /* in a row; 0 in a mark */
} Work;

/* The file holds this, and then a mark for each worker slot. */
typedef struct Suspects
{
	uint32 version;
	uint32 count;
	Work work[MAX_SUSPECTS]; /* the one that crashed last comes last */
} Suspects;

typedef struct CrashState
{
	Suspects suspects;
	TimestampTz wary_until; /* or 0, unless this run of the server began with a mark */
	int trial_pid;			/* the worker that is running a suspect, or 0 */
	TimestampTz trial_began;
} CrashState;

static CrashState *shared;

/* A worker's own. */
static int mark_file = -1;
static off_t mark_offset;
static Work current;
static bool on_trial;

static void
report_file_error(void)
{
	ereport(LOG, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", CRASH_FILE),
			errdetail("Weir may not notice that a continuous view keeps crashing the server."));
}

static void
save_suspects(int flags)
{
	int file = BasicOpenFile(CRASH_FILE, O_WRONLY | O_CREAT | PG_BINARY | flags);

	errno = file < 0 ? errno : ENOSPC; /* a short write sets none */
	if (file < 0 || write(file, &shared->suspects, sizeof(Suspects)) != sizeof(Suspects))
		report_file_error();
	if (file >= 0)
		close(file);
}

static Work *
find_suspect(const Work *work)
{
	for (uint32 i = 0; i < shared->suspects.count; i++)
	{
		Work *suspect = &shared->suspects.work[i];

		if (suspect->id == work->id && suspect->database == work->database &&
			suspect->kind == work->kind)
			return suspect;
	}
	return NULL;
}

static void
remove_suspect(Work *suspect)
{
	const Work *last = &shared->suspects.work[--shared->suspects.count];

	memmove(suspect, suspect + 1, (last - suspect) * sizeof(Work));
}

/* A full list forgets its oldest entry, which is most likely of something long dropped. */
static void
blame(Work work)
{
	Suspects *suspects = &shared->suspects;
	Work *known = find_suspect(&work);

	work.crashes = known ? Min(known->crashes + 1, MAX_CRASHES) : 1;
	if (known != NULL || suspects->count == MAX_SUSPECTS)
		remove_suspect(known ? known : &suspects->work[0]);
	suspects->work[suspects->count++] = work;
	shared->wary_until = DT_NOEND;
}

static void
read_file(int file)
{
	Suspects *suspects = &shared->suspects;
	Work mark;

	if (read(file, suspects, sizeof(Suspects)) != sizeof(Suspects) ||
		suspects->version != CRASH_FILE_VERSION || suspects->count > MAX_SUSPECTS)
	{
		suspects->count = 0;
		return;
	}
	while (read(file, &mark, sizeof(mark)) == sizeof(mark))
	{
		if (mark.kind != WORK_NONE)
			blame(mark);
	}
}

void
weir_crash_request_shmem(void)
{
	RequestAddinShmemSpace(sizeof(CrashState));
}

void
weir_crash_init_shmem(void)
{
	bool found;
	int file;

	shared = ShmemInitStruct("Weir crashes", sizeof(CrashState), &found);
	if (found)
		return;
	memset(shared, 0, sizeof(CrashState));
	if ((file = BasicOpenFile(CRASH_FILE, O_RDONLY | PG_BINARY)) >= 0)
	{
		read_file(file);
		close(file);
	}
	shared->suspects.version = CRASH_FILE_VERSION;
	save_suspects(O_TRUNC);
}

/* Safe in a signal handler.  A failure is not worth failing the work for. */
static bool
write_mark(const Work *work)
{
	return pwrite(mark_file, work, sizeof(Work), mark_offset) == sizeof(Work);
}

static void
quit_as_bystander(SIGNAL_ARGS)
{
	/* From anyone but the postmaster, the signal is itself the crash. */
	if (GetQuitSignalReason() != PMQUIT_NOT_SENT)
		(void) write_mark(&(Work){0});
	SignalHandlerForCrashExit(postgres_signal_arg);
}

void
weir_crash_watch(int slot)
{
	ReserveExternalFD();
	mark_file = BasicOpenFile(CRASH_FILE, O_WRONLY | PG_BINARY);
	mark_offset = (off_t) (sizeof(Suspects) + slot * sizeof(Work));
	if (mark_file < 0 || !write_mark(&current))
		report_file_error();
	pqsignal(SIGQUIT, quit_as_bystander);

	/* Recovery may take any time, so the period begins with the first worker. */
	weir_cluster_lock();
	if (shared->wary_until == DT_NOEND)
		shared->wary_until = GetCurrentTimestamp() + WARY_US;
	weir_cluster_unlock();
}

static int
count_crashes(const Work *work)
{
	const Work *suspect;
	int crashes;

	/* The list never grows while the server runs, so this needs no lock. */
	if (shared->suspects.count == 0)
		return 0;
	weir_cluster_lock();
	suspect = find_suspect(work);
	crashes = suspect ? suspect->crashes : 0;
	weir_cluster_unlock();
	return crashes;
}

static bool
try_begin_trial(void)
{
	TimestampTz now = GetCurrentTimestamp();

	weir_cluster_lock();
	on_trial = shared->trial_pid == 0 || shared->trial_began + TRIAL_US < now;
	if (on_trial)
	{
		shared->trial_pid = MyProcPid;
		shared->trial_began = now;
	}
	weir_cluster_unlock();
	return on_trial;
}

void
weir_crash_enter(WorkKind kind, int64 id)
{
	Work work = {.id = id, .database = MyDatabaseId, .kind = kind};

	Assert(current.kind == WORK_NONE && !on_trial);
	while (count_crashes(&work) > 0 && !try_begin_trial())
	{
		/* The latch is left alone, since it may hold news for the worker's own loop. */
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, TRIAL_POLL_MS,
						 PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
	current = work;
	(void) write_mark(&current);
}

void
weir_crash_leave(bool advanced)
{
	Work work = current;

	if (work.kind == WORK_NONE)
		return;
	current = (Work){0};
	(void) write_mark(&current);
	if (!on_trial)
		return;

	on_trial = false;
	weir_cluster_lock();
	if (shared->trial_pid == MyProcPid)
		shared->trial_pid = 0;
	weir_cluster_unlock();
	if (advanced)
		weir_crash_pardon(work.kind, work.id);
}

bool
weir_crash_bars(WorkKind kind, int64 id)
{
	return count_crashes(&(Work){.id = id, .database = MyDatabaseId, .kind = kind}) >= MAX_CRASHES;
}

void
weir_crash_pardon(WorkKind kind, int64 id)
{
	Work *suspect;

	weir_cluster_lock();
	suspect = find_suspect(&(Work){.id = id, .database = MyDatabaseId, .kind = kind});
	if (suspect != NULL)
	{
		remove_suspect(suspect);
		save_suspects(0);
	}
	weir_cluster_unlock();
}

/*
 * Say a step takes event 1, which clears its view, and the next crashes on
 * event 2.  If that crash undid the first step, the two would alternate for
 * ever.  The same goes for a commit that brings event 2 to the view's log.
 */
bool
weir_crash_may_recur(void)
{
	return on_trial || (shared->wary_until != 0 && GetCurrentTimestamp() < shared->wary_until);
}
