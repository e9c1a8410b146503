/*
 * rebuild.c
 *		weir.rebuild().
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "lifecycle/restart.h"
#include "runtime/access.h"

PG_FUNCTION_INFO_V1(weir_rebuild);

/* weir.rebuild(view, force) */
Datum
weir_rebuild(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	PreventCommandIfReadOnly("weir.rebuild()");

	/* Only the owner may wait for the lock, and the view may change meanwhile. */
	weir_require_view(relid, true);
	LockRelationOid(relid, ExclusiveLock);
	weir_require_view(relid, true);
	weir_restart_view(relid, (RestartOptions){.force = PG_GETARG_BOOL(1)});
	PG_RETURN_VOID();
}
