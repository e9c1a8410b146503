/*
 * restore_end.c
 *		Until when a script that restores a dump keeps views from starting.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/cluster.h"
#include "shared/restore_end.h"

void
weir_shared_set_restore_end(TimestampTz end)
{
	SharedDatabase *db = weir_my_database();

	weir_cluster_lock();
	db->restore_end = end;
	weir_cluster_unlock();
}

bool
weir_shared_restore_is_on(void)
{
	SharedDatabase *db = weir_my_database();
	TimestampTz end;

	weir_cluster_lock();
	end = db->restore_end;
	weir_cluster_unlock();
	return end > GetCurrentTimestamp();
}
