/*
 * cluster.c
 *		Sets up shared memory, and keeps its list of databases.
 *
 * The dynamic area begins in the main segment, with room for the lists of a
 * small installation, and grows by dynamic segments.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "shared/cluster.h"
#include "shared/memory.h"

#define AREA_BYTES (1024 * 1024)

Cluster *weir_cluster;

static Latch *latch_to_set;

static Size
fixed_bytes(void)
{
	return MAXALIGN(offsetof(Cluster, workers) + max_worker_processes * sizeof(WorkerSlot));
}

static void *
area_place(void)
{
	return (char *) weir_cluster + fixed_bytes();
}

void
weir_cluster_request(void)
{
	RequestAddinShmemSpace(fixed_bytes() + AREA_BYTES);
	RequestNamedLWLockTranche("weir", 1);
	weir_memory_request();
}

void
weir_cluster_init(void)
{
	bool found;
	dsa_area *area;

	weir_memory_init();
	weir_cluster = ShmemInitStruct("weir", fixed_bytes() + AREA_BYTES, &found);
	if (found)
		return;
	memset(weir_cluster, 0, fixed_bytes());
	weir_cluster->lock = &GetNamedLWLockTranche("weir")->lock;
	weir_cluster->area_tranche = LWLockNewTrancheId();
	pg_atomic_init_u64(&weir_cluster->ticket, 0);
	ConditionVariableInit(&weir_cluster->points_changed);

	area = dsa_create_in_place(area_place(), AREA_BYTES, weir_cluster->area_tranche, NULL);
	dsa_pin(area);
	dsa_detach(area);
}

dsa_area *
weir_shared_area(void)
{
	static dsa_area *area;

	if (area == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		LWLockRegisterTranche(weir_cluster->area_tranche, "weir_lists");
		area = dsa_attach_in_place(area_place(), NULL);
		dsa_pin_mapping(area);
		on_shmem_exit(dsa_on_shmem_exit_release_in_place, PointerGetDatum(area_place()));
		MemoryContextSwitchTo(caller);
	}
	return area;
}

/* Tickets keep up with the microsecond clock, which carries their order over a restart. */
int64
weir_shared_ticket(void)
{
	uint64 now = Max(GetCurrentTimestamp(), 1);
	uint64 last = pg_atomic_read_u64(&weir_cluster->ticket);
	uint64 ticket;

	do
		ticket = Max(last + 1, now);
	while (!pg_atomic_compare_exchange_u64(&weir_cluster->ticket, &last, ticket));
	return (int64) ticket;
}

void
weir_cluster_lock(void)
{
	Assert(!LWLockHeldByMe(weir_cluster->lock));
	LWLockAcquire(weir_cluster->lock, LW_EXCLUSIVE);
}

void
weir_cluster_unlock(void)
{
	LWLockRelease(weir_cluster->lock);
	if (latch_to_set != NULL)
		SetLatch(latch_to_set);
	latch_to_set = NULL;
}

/*
 * The kernel often runs a woken process at once, in the waker's place.  Its first need is the
 * lock, so it would only go back to sleep.
 */
void
weir_cluster_wake(Latch *latch)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	if (latch_to_set != NULL && latch_to_set != latch)
		SetLatch(latch_to_set);
	latch_to_set = latch;
}

SharedDatabase *
weir_database_first(void)
{
	Assert(LWLockHeldByMe(weir_cluster->lock));
	return dsa_get_address(weir_shared_area(), weir_cluster->databases);
}

SharedDatabase *
weir_database_next(const SharedDatabase *db)
{
	return dsa_get_address(weir_shared_area(), db->next);
}

SharedDatabase *
weir_database_find(Oid oid)
{
	SharedDatabase *db = weir_database_first();

	while (db != NULL && db->oid != oid)
		db = weir_database_next(db);
	return db;
}

/* A new entry has its lists still to be read, so a worker comes once it is reachable. */
SharedDatabase *
weir_database_add(Oid oid)
{
	dsa_pointer pointer = dsa_allocate0(weir_shared_area(), sizeof(SharedDatabase));
	SharedDatabase *db = dsa_get_address(weir_shared_area(), pointer);

	Assert(LWLockHeldByMe(weir_cluster->lock));
	db->oid = oid;
	pg_atomic_init_u32(&db->written, 0);
	pg_atomic_init_u64(&db->clock, DT_NOBEGIN);
	db->sequence_at = DT_NOEND;
	db->trim_at = DT_NOEND;
	db->tidy_at = DT_NOEND;
	ConditionVariableInit(&db->changed);
	db->next = weir_cluster->databases;
	weir_cluster->databases = pointer;
	weir_database_reload(db);
	return db;
}

void
weir_database_remove(SharedDatabase *db)
{
	dsa_area *area = weir_shared_area();
	dsa_pointer *link = &weir_cluster->databases;
	dsa_pointer pointer;

	Assert(LWLockHeldByMe(weir_cluster->lock));
	while (dsa_get_address(area, *link) != db)
		link = &((SharedDatabase *) dsa_get_address(area, *link))->next;
	pointer = *link;
	*link = db->next;
	dsa_free(area, pointer);
}

SharedDatabase *
weir_my_database(void)
{
	static SharedDatabase *mine;

	if (mine == NULL)
	{
		Assert(OidIsValid(MyDatabaseId));
		weir_cluster_lock();
		mine = weir_database_find(MyDatabaseId);
		if (mine == NULL)
			mine = weir_database_add(MyDatabaseId);
		mine->reachable = true;
		weir_cluster_unlock();
	}
	return mine;
}
