/*
 * writers.c
 *		Passes on which transactions may still have batches without a place.
 */
#include "postgres.h"

#include "shared/cluster.h"

void
weir_writers_get(PendingWriters *writers)
{
	const SharedDatabase *db = weir_my_database();

	LWLockAcquire(weir_cluster->lock, LW_SHARED);
	*writers = db->writers;
	LWLockRelease(weir_cluster->lock);
}

void
weir_writers_set(const PendingWriters *writers)
{
	SharedDatabase *db = weir_my_database();

	weir_cluster_lock();
	db->writers = *writers;
	weir_cluster_unlock();
}
