/*
 * crash.h
 *		Counts the server crashes that each piece of a worker's work has caused.
 *
 * All calls concern the current database, and take the cluster lock.
 */
#ifndef WEIR_SHARED_CRASH_H
#define WEIR_SHARED_CRASH_H

/* For messages about work that is barred. */
#define WEIR_CRASHED "ended in a crash of the server three times in a row"

/* What a worker can be doing.  A kind and an id name the same work after a restart. */
typedef enum WorkKind
{
	WORK_NONE,
	WORK_STEP,	  /* by the id of the view's progress row */
	WORK_REVIVAL, /* by the OID of a view that has no such row */
	WORK_SOURCE,  /* by the source's id */

	/* The parts of upkeep, with id 0. */
	WORK_RELOAD,
	WORK_SEQUENCE,
	WORK_TRIM_LOGS,
	WORK_TRIM_REJECTS
} WorkKind;

/* For the shmem hooks.  The second blames the work that a crash has just cut off. */
extern void weir_crash_request_shmem(void);
extern void weir_crash_init_shmem(void);

/* For a worker that has just started, with the index of its slot. */
extern void weir_crash_watch(int slot);

/*
 * If this worker crashes between the two calls, that work is to blame.  The
 * first may wait, and be cancelled.  The second may be called without it.  Work
 * has advanced if it has committed something, and so is past what crashed.
 */
extern void weir_crash_enter(WorkKind kind, int64 id);
extern void weir_crash_leave(bool advanced);

/* Whether the work has crashed too often to be tried again, until it is pardoned. */
extern bool weir_crash_bars(WorkKind kind, int64 id);
extern void weir_crash_pardon(WorkKind kind, int64 id);

/* Whether this worker must commit durably what it otherwise need not. */
extern bool weir_crash_may_recur(void);

#endif
