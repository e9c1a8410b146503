/*
 * cluster.h
 *		The layout of Weir's shared memory; for src/shared and src/runtime only.
 *
 * One lock guards all that is not atomic.  It is held for a few instructions
 * or one pass over a database's views, and never across table access.
 *
 * Nothing here is needed after a restart: it is all derived from tables.
 */
#ifndef WEIR_SHARED_CLUSTER_H
#define WEIR_SHARED_CLUSTER_H

#include "access/xlogdefs.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "shared/shared.h"
#include "shared/writers.h"

#define WEIR_MAX_TEST_POINTS 8
#define WEIR_MAX_LOG_FAILURES 4

typedef enum WorkerRole
{
	ROLE_POOL, /* sequences batches and steps views */
	ROLE_LISTENER,
	ROLE_POLLER
} WorkerRole;

typedef struct WorkerSlot
{
	Oid database; /* InvalidOid if the slot is free */
	WorkerRole role;
	uint32 generation; /* tells its process from one meant for an earlier use of the slot */
	int pid;		   /* 0 until the process has started */
	Latch *latch;
	bool idle;	/* asleep with nothing to do */
	bool leave; /* asked to exit once its task is done */
	TimestampTz started_at;
	TimestampTz busy_since; /* when it took its task; 0 between tasks */
	int64 deal;				/* the serial of the offer of which it has a share, or 0 */
} WorkerSlot;

/* What is known about the failures of a task that is tried again and again. */
typedef struct Failure
{
	uint64 attempts; /* begun so far */
	uint64 failed;	 /* the number of the last attempt if it raised an error, else 0 */
	int streak;
	TimestampTz retry_at;
	int sqlstate;
	char message[512];
} Failure;

/* A log whose new batches could not be placed.  Failure.failed counts attempts at upkeep. */
typedef struct LogFailure
{
	int64 log;
	Failure failure;
} LogFailure;

/* Of small writes, between the sequencer's rounds: see runtime/gather.c.  By the real clock. */
typedef struct Gathering
{
	TimestampTz until; /* new batches are left to pile up; or 0 */
	TimestampTz last_round;
	int64 wait_us;
	int crowd;	/* the transactions in a round when the wait last grew */
	int streak; /* of rounds that found one each without a wait */
	int64 streak_us;
	bool missed; /* a wait that was tried has gathered nothing */
} Gathering;

/* Freed only once its database is gone, so a backend may keep a pointer to its own. */
typedef struct SharedDatabase
{
	Oid oid;
	dsa_pointer next;
	dsa_pointer views; /* a list of SharedView */
	bool reachable;	   /* it allows connections, or has had one */
	bool installed;	   /* as of the last reload */
	bool outdated;	   /* likewise: the extension awaits its update, and only the listener runs */

	pg_atomic_uint32 written; /* batches have committed since the sequencer last looked */
	pg_atomic_uint64 clock;	  /* the stopped clock, or DT_NOBEGIN */

	PendingWriters writers;

	/* The list of views is current while these are equal. */
	uint64 reloads_asked;
	uint64 reloads_done;

	int64 cut;	  /* the last one, or the one before while its round has yet to end */
	uint64 stirs; /* counts the times that views have been told of news upstream */

	XLogRecPtr results_end; /* of the commit of the last step that may have changed a result */

	/* By weir_clock_now(). */
	TimestampTz sequence_at;
	TimestampTz trim_at;

	TimestampTz tidy_at; /* by the real clock: when to trim because something has happened */
	Gathering gathering;

	WorkerSlot *sequencer;							/* who reloads, sequences or trims now */
	Failure failure;								/* of that, or of a worker's start */
	LogFailure log_failures[WEIR_MAX_LOG_FAILURES]; /* the latest ones */

	TimestampTz restore_end; /* see restore_end.h */

	int holds;				   /* commands that need the workers to stay away */
	TimestampTz starved_since; /* it has waited for a process slot since then; or 0 */
	TimestampTz sources_starved_since;
	ConditionVariable changed; /* a task has ended, or a worker has left */
} SharedDatabase;

typedef enum TestAction
{
	TEST_ERROR,
	TEST_DIE,
	TEST_WAIT
} TestAction;

typedef struct TestPoint
{
	Oid database; /* InvalidOid if unused */
	NameData name;
	TestAction action;
	int hits;
} TestPoint;

typedef struct Cluster
{
	LWLock *lock;
	int area_tranche;
	pg_atomic_uint64 ticket;
	dsa_pointer databases;

	Latch *launcher;
	bool list_databases; /* some may have come or gone */

	bool testing; /* a point has been armed or a clock stopped; read without the lock */
	TestPoint points[WEIR_MAX_TEST_POINTS];
	ConditionVariable points_changed;

	WorkerSlot workers[FLEXIBLE_ARRAY_MEMBER]; /* max_worker_processes of them */
} Cluster;

extern Cluster *weir_cluster;

extern void weir_cluster_request(void);
extern void weir_cluster_init(void);

extern void weir_cluster_lock(void);
extern void weir_cluster_unlock(void);

/* Sets a process's latch once the lock, which is held, has been released. */
extern void weir_cluster_wake(Latch *latch);

/* The entry of this process's database, made if need be.  Call without the lock. */
extern SharedDatabase *weir_my_database(void);

/* The rest need the lock. */
extern SharedDatabase *weir_database_first(void);
extern SharedDatabase *weir_database_next(const SharedDatabase *db);
extern SharedDatabase *weir_database_find(Oid oid);
extern SharedDatabase *weir_database_add(Oid oid);
extern void weir_database_remove(SharedDatabase *db);

/* Wakes an idle worker of the database.  If there is none, the second wakes the launcher. */
extern bool weir_database_rouse_idle(SharedDatabase *db);
extern void weir_database_rouse(SharedDatabase *db);

/* Has the database's lists read again, and its logs looked at. */
extern void weir_database_reload(SharedDatabase *db);

/* The time in that database, given the real one. */
extern TimestampTz weir_database_clock(SharedDatabase *db, TimestampTz now);

#endif
