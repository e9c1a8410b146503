/*
 * weir.c
 *		Start-up: the one file above all layers, which nothing else includes or calls.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"

#include "batch/refusal.h"
#include "compat.h"
#include "ddl/hooks.h"
#include "runtime/process.h"
#include "shared/cluster.h"
#include "shared/crash.h"
#include "shared/settings.h"
#include "source/capture.h"
#include "source/source.h"
#include "json/send.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

static shmem_request_hook_type previous_shmem_request;
static shmem_startup_hook_type previous_shmem_startup;

static void
request_shmem(void)
{
	if (previous_shmem_request)
		previous_shmem_request();
	weir_cluster_request();
	weir_crash_request_shmem();
	weir_sources_request_shmem();
}

static void
start_shmem(void)
{
	if (previous_shmem_startup)
		previous_shmem_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	weir_cluster_init();
	weir_crash_init_shmem();
	weir_sources_init_shmem();
	LWLockRelease(AddinShmemInitLock);
}

static void
require_preload(void)
{
	const char *others = shared_preload_libraries_string;

	if (process_shared_preload_libraries_in_progress)
		return;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("weir must be loaded through shared_preload_libraries"),
			errhint("Put this line in postgresql.conf and restart the server: "
					"shared_preload_libraries = '%s%sweir'",
					others, others[0] ? ", " : ""));
}

void
_PG_init(void)
{
	require_preload();
	weir_settings_define();

	previous_shmem_request = shmem_request_hook;
	shmem_request_hook = request_shmem;
	previous_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = start_shmem;

	weir_ddl_install_hooks();
	weir_refusal_install_hooks();
	weir_send_install_hook();
	weir_capture_install_hook();
	weir_launcher_register();
}
