/*
 * launcher.c
 *		Starts workers where they are needed, and shares out the process slots.
 *
 * The launcher is connected to no database.  It sends a worker to look into
 * each one once, and after that goes by shared memory alone.
 *
 * A need is urgent if nobody is there to meet it, or nobody who is not stuck.
 * When the server has no slot for an urgent need, a worker elsewhere is asked
 * to leave, and needs are met in the order in which they began to wait.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/sinval.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "runtime/budget.h"
#include "runtime/preempt.h"
#include "runtime/process.h"
#include "shared/settings.h"
#include "source/source.h"

/* A worker counts as stuck after this long in one task, and may be evicted after as long a stay. */
#define TURN_US USECS_PER_SEC

/* Slots that others free are not announced, so they are tried for this often. */
#define STARVED_POLL_US (100 * USECS_PER_MS)
#define LONGEST_SLEEP_US USECS_PER_MINUTE

typedef struct Need
{
	SharedDatabase *db;
	WorkerRole role;
	TimestampTz since; /* DT_NOEND if it is not urgent */
} Need;

/* The workers of one role in one database, without those that are leaving. */
typedef struct Crew
{
	int size;
	int free;
	int stuck;
} Crew;

static const char *const role_names[] = {
	[ROLE_POOL] = "weir worker", [ROLE_LISTENER] = "weir listener", [ROLE_POLLER] = "weir poller"};

/* By slot, until the postmaster has seen the process end. */
static BackgroundWorkerHandle **handles;

static void
describe_process(BackgroundWorker *process, const char *name, const char *function)
{
	memset(process, 0, sizeof(*process));
	process->bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
	process->bgw_start_time = BgWorkerStart_RecoveryFinished;
	strlcpy(process->bgw_library_name, "weir", sizeof(process->bgw_library_name));
	strlcpy(process->bgw_function_name, function, sizeof(process->bgw_function_name));
	strlcpy(process->bgw_name, name, sizeof(process->bgw_name));
	strlcpy(process->bgw_type, name, sizeof(process->bgw_type));
}

void
weir_launcher_register(void)
{
	BackgroundWorker launcher;

	if (IsBinaryUpgrade)
		return;
	describe_process(&launcher, "weir launcher", "weir_launcher_main");
	launcher.bgw_restart_time = 1;
	RegisterBackgroundWorker(&launcher);
}

static bool
is_stuck(const WorkerSlot *slot, TimestampTz now)
{
	return slot->busy_since != 0 && slot->busy_since + TURN_US < now;
}

static Crew
count_crew(Oid database, WorkerRole role, TimestampTz now)
{
	Crew crew = {0};

	for (int i = 0; i < max_worker_processes; i++)
	{
		WorkerSlot *slot = &weir_cluster->workers[i];

		if (slot->database != database || slot->role != role || slot->leave)
			continue;
		crew.size++;
		crew.free += slot->busy_since == 0;
		crew.stuck += is_stuck(slot, now);
	}
	return crew;
}

/* Counts the slots in use, in one database or (InvalidOid) in all. */
static int
count_slots(Oid database, bool with_listeners)
{
	int count = 0;

	for (int i = 0; i < max_worker_processes; i++)
	{
		WorkerSlot *slot = &weir_cluster->workers[i];

		if (OidIsValid(slot->database) && (slot->database == database || !OidIsValid(database)))
			count += with_listeners || slot->role != ROLE_LISTENER;
	}
	return count;
}

/* Returns the OIDs of those that had an entry before the snapshot, but are not in it. */
static List *
read_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *missing = NIL;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	weir_cluster_lock();
	weir_cluster->list_databases = false;
	for (SharedDatabase *db = weir_database_first(); db; db = weir_database_next(db))
		missing = lappend_oid(missing, db->oid);
	weir_cluster_unlock();

	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database row = (Form_pg_database) GETSTRUCT(tuple);
		SharedDatabase *db;

		if (database_is_invalid_form(row))
			continue;
		missing = list_delete_oid(missing, row->oid);
		weir_cluster_lock();
		if ((db = weir_database_find(row->oid)) == NULL)
			db = weir_database_add(row->oid);
		db->reachable |= row->datallowconn;
		weir_cluster_unlock();
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return missing;
}

/* A worker that was on its way there fails to connect, and has the list read again. */
static void
forget_database(Oid oid)
{
	SharedDatabase *db;

	weir_cluster_lock();
	db = weir_database_find(oid);
	db->reachable = false;
	weir_cluster_unlock();

	weir_sources_forget_database(oid);
	weir_board_load(db, NIL);

	weir_cluster_lock();
	if (count_slots(oid, true) == 0)
		weir_database_remove(db);
	weir_cluster_unlock();
}

static void
list_databases(void)
{
	List *missing = read_databases();
	ListCell *cell;

	foreach(cell, missing)
		forget_database(lfirst_oid(cell));
}

/* Frees the slots of processes that never started, and the handles of all that have ended. */
static void
reap(void)
{
	for (int i = 0; i < max_worker_processes; i++)
	{
		WorkerSlot *slot = &weir_cluster->workers[i];
		pid_t pid;

		if (handles[i] != NULL && GetBackgroundWorkerPid(handles[i], &pid) == BGWH_STOPPED)
		{
			pfree(handles[i]);
			handles[i] = NULL;
		}
		if (handles[i] == NULL && OidIsValid(slot->database) && slot->pid == 0)
		{
			weir_failure_note(&weir_database_find(slot->database)->failure, NULL);
			slot->database = InvalidOid;
		}
	}
}

static bool
start_worker(Oid database, WorkerRole role, TimestampTz now)
{
	BackgroundWorker process;
	MemoryContext caller;
	WorkerSlot *slot = weir_cluster->workers;
	uint32 generation;
	int index = 0;
	bool started;

	for (; index < max_worker_processes && (OidIsValid(slot->database) || handles[index]); slot++)
		index++;
	if (index == max_worker_processes)
		return false;

	generation = slot->generation + 1;
	describe_process(&process, role_names[role], "weir_worker_main");
	process.bgw_restart_time = BGW_NEVER_RESTART;
	process.bgw_notify_pid = MyProcPid;
	process.bgw_main_arg = Int32GetDatum(index);
	memcpy(process.bgw_extra, &generation, sizeof(generation));

	caller = MemoryContextSwitchTo(TopMemoryContext);
	started = RegisterDynamicBackgroundWorker(&process, &handles[index]);
	MemoryContextSwitchTo(caller);
	if (started)
		*slot = (WorkerSlot){
			.database = database, .role = role, .generation = generation, .started_at = now};
	return started;
}

/* How little it would hurt to send that worker away; 0 if it must stay. */
static int
dispensability(const WorkerSlot *slot, const Need *need, TimestampTz now)
{
	Crew crew;

	if (!OidIsValid(slot->database) || slot->pid == 0 || slot->leave || is_stuck(slot, now) ||
		slot->role == ROLE_LISTENER ||
		(slot->database == need->db->oid && slot->role == need->role))
		return 0;
	if (slot->idle)
		return 3;
	crew = count_crew(slot->database, slot->role, now);
	if (crew.size - crew.stuck > 1)
		return 2;
	return slot->started_at + TURN_US < now ? 1 : 0;
}

static void
evict_for(const Need *need, TimestampTz now)
{
	WorkerSlot *victim = NULL;
	int best = 0;

	for (int i = 0; i < max_worker_processes; i++)
	{
		WorkerSlot *slot = &weir_cluster->workers[i];
		int score = dispensability(slot, need, now);

		if (score > best || (score > 0 && score == best && slot->started_at < victim->started_at))
		{
			victim = slot;
			best = score;
		}
	}
	if (victim != NULL)
	{
		victim->leave = true;
		SetLatch(victim->latch);
	}
}

static int
count_leaving(TimestampTz now)
{
	int count = 0;

	for (int i = 0; i < max_worker_processes; i++)
	{
		WorkerSlot *slot = &weir_cluster->workers[i];

		if (OidIsValid(slot->database) ? slot->leave && !is_stuck(slot, now) : handles[i] != NULL)
			count++;
	}
	return count;
}

static List *
add_need(List *needs, SharedDatabase *db, WorkerRole role, bool urgent, TimestampTz since)
{
	Need *need = palloc(sizeof(Need));

	*need = (Need){db, role, urgent ? since : DT_NOEND};
	return lappend(needs, need);
}

/* Whether workers may be sent there now.  If only later, *next says when. */
static bool
is_open(const SharedDatabase *db, TimestampTz now, TimestampTz *next)
{
	if (db == NULL || !db->reachable || db->holds > 0)
		return false;
	if (db->failure.failed != 0 || db->failure.retry_at <= now)
		return true;
	*next = Min(*next, db->failure.retry_at);
	return false;
}

static List *
find_pool_needs(TimestampTz now, TimestampTz *next)
{
	List *needs = NIL;

	for (SharedDatabase *db = weir_database_first(); db; db = weir_database_next(db))
	{
		TimestampTz since = db->starved_since != 0 ? db->starved_since : now;
		Crew crew;
		Task task;

		db->starved_since = 0;
		if (!is_open(db, now, next))
			continue;
		task = weir_board_next(db, now, false);
		crew = count_crew(db->oid, ROLE_POOL, now);
		if (task.kind == TASK_NONE || task.kind == TASK_DEPUTY)
			*next = Min(*next, task.next);
		if (task.kind == TASK_NONE)
			continue;
		if (crew.free > 0)
			weir_database_rouse_idle(db);
		else
			needs = add_need(needs, db, ROLE_POOL,
							 crew.size == crew.stuck && task.kind != TASK_DEPUTY, since);
	}
	return needs;
}

static List *
add_source_needs(List *needs, List *demands, TimestampTz now, TimestampTz *next)
{
	ListCell *cell;

	foreach(cell, demands)
	{
		SourceDemand *demand = lfirst(cell);
		SharedDatabase *db = weir_database_find(demand->database);
		TimestampTz since;

		if (!is_open(db, now, next))
			continue;
		since = db->sources_starved_since != 0 ? db->sources_starved_since : now;
		if (demand->listener && count_crew(db->oid, ROLE_LISTENER, now).size == 0)
			needs = add_need(needs, db, ROLE_LISTENER, true, since);
		if (demand->pollers > count_crew(db->oid, ROLE_POLLER, now).size)
			needs = add_need(needs, db, ROLE_POLLER, true, since);
	}
	for (SharedDatabase *db = weir_database_first(); db; db = weir_database_next(db))
		db->sources_starved_since = 0;
	return needs;
}

static int
compare_needs(const ListCell *a, const ListCell *b)
{
	TimestampTz left = ((Need *) lfirst(a))->since;
	TimestampTz right = ((Need *) lfirst(b))->since;

	return (left > right) - (left < right);
}

/*
 * Listeners never leave, so they must not take the last slot.  Another kind of
 * worker at their side proves that they do not.
 */
static bool
meet_need(const Need *need, TimestampTz now)
{
	if (need->role == ROLE_LISTENER && count_slots(InvalidOid, false) == 0 &&
		!start_worker(need->db->oid, ROLE_POOL, now))
		return false;
	return start_worker(need->db->oid, need->role, now);
}

/* Returns whether an urgent need is left. */
static bool
meet_needs(List *needs, TimestampTz now)
{
	int leaving = count_leaving(now);
	bool starved = false;
	ListCell *cell;

	list_sort(needs, compare_needs);
	foreach(cell, needs)
	{
		Need *need = lfirst(cell);

		if (meet_need(need, now) || need->since == DT_NOEND)
			continue;
		starved = true;
		if (need->role == ROLE_POOL)
			need->db->starved_since = need->since;
		else
			need->db->sources_starved_since = need->since;
		if (need->role == ROLE_LISTENER && count_slots(InvalidOid, false) <= 1)
			continue;
		if (leaving-- <= 0)
			evict_for(need, now);
	}
	return starved;
}

/* Returns when to look again, if nobody calls. */
static TimestampTz
launch(void)
{
	TimestampTz next = DT_NOEND;
	List *demands = weir_sources_demand(&next);
	TimestampTz now = GetCurrentTimestamp();
	List *needs;

	weir_cluster_lock();
	reap();
	needs = add_source_needs(find_pool_needs(now, &next), demands, now, &next);
	if (meet_needs(needs, now))
		next = Min(next, now + STARVED_POLL_US);

	/* Workers set timers, get stuck and fill memory without saying so. */
	next = Min(next, now + (count_slots(InvalidOid, false) > 0 ? TURN_US : LONGEST_SLEEP_US));
	weir_cluster_unlock();
	return next;
}

static void
reload_settings(void)
{
	int retention_s = weir_reject_retention_s;

	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	if (retention_s == weir_reject_retention_s)
		return;
	weir_cluster_lock();
	for (SharedDatabase *db = weir_database_first(); db; db = weir_database_next(db))
	{
		if (db->installed)
			weir_board_tidy_soon(db, GetCurrentTimestamp());
	}
	weir_cluster_unlock();
}

static void
resign(int code, Datum arg)
{
	weir_cluster->launcher = NULL;
}

void
weir_launcher_main(Datum arg)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "Weir launcher", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	handles = MemoryContextAllocZero(TopMemoryContext, max_worker_processes * sizeof(handles[0]));
	before_shmem_exit(resign, 0);
	weir_cluster->launcher = MyLatch;
	weir_cluster->list_databases = true;

	for (;;)
	{
		TimestampTz next;

		ResetLatch(MyLatch);
		QueryCancelPending = false;
		CHECK_FOR_INTERRUPTS();
		if (catchupInterruptPending)
			ProcessCatchupInterrupt();
		MemoryContextSwitchTo(context);
		if (ConfigReloadPending)
			reload_settings();
		if (weir_cluster->list_databases)
			list_databases();
		weir_budget_enforce();
		weir_preempt_steps();
		next = launch();
		MemoryContextReset(context);
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next),
						 PG_WAIT_EXTENSION);
	}
}
