/*
 * pause.c
 *		weir.pause() and weir.resume().
 *
 * On a view, both are transactional.  They wait for a step that is under way, and
 * keep further steps out until the transaction ends, but never block readers.
 *
 * Resuming also gives work that has crashed the server its tries again.  That is
 * all it does for a stream, and no rollback undoes it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog/progress.h"
#include "catalog/stream.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "runtime/access.h"
#include "runtime/pause.h"
#include "shared/crash.h"
#include "shared/shared.h"
#include "source/slots.h"

PG_FUNCTION_INFO_V1(weir_pause);
PG_FUNCTION_INFO_V1(weir_resume);

ViewProgress *
weir_lock_progress(Oid relid, const char *function)
{
	ViewProgress *progress;

	weir_require_view(relid, true);
	PreventCommandIfReadOnly(function);
	LockRelationOid(relid, ShareRowExclusiveLock);
	weir_require_view(relid, true);
	if ((progress = weir_progress_of(relid)) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("continuous view \"%s\" has not started", get_rel_name(relid)),
				errhint("If it came from a dump without its state, run weir.rebuild()."));
	return progress;
}

Datum
weir_pause(PG_FUNCTION_ARGS)
{
	ViewProgress *progress = weir_lock_progress(PG_GETARG_OID(0), "weir.pause()");

	progress->paused = true;
	weir_progress_update(progress);
	CommandCounterIncrement();
	PG_RETURN_VOID();
}

static void
resume_view(Oid relid)
{
	ViewProgress *progress = weir_lock_progress(relid, "weir.resume()");

	progress->paused = false;
	progress->stopped = NULL;
	progress->stopped_sqlstate = 0;
	weir_progress_update(progress);
	CommandCounterIncrement();
	weir_crash_pardon(WORK_STEP, progress->id);
}

static void
resume_sources(Oid stream)
{
	List *sources;
	ListCell *cell;

	if (!has_privs_of_role(GetUserId(), weir_relation_owner(stream)))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_FOREIGN_TABLE, get_rel_name(stream));
	PreventCommandIfReadOnly("weir.resume()");
	sources = weir_source_list();
	foreach(cell, sources)
	{
		const Source *source = lfirst(cell);

		if (source->stream != stream)
			continue;
		weir_crash_pardon(WORK_SOURCE, source->id);
		(void) weir_slot_ask(source->id);
	}
	weir_reload_at_commit();
}

Datum
weir_resume(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	weir_version_require_current();
	if (!weir_is_stream(relid) && !weir_sources_fill(relid))
		resume_view(relid);

	/* Those of a view are its Kafka sinks. */
	resume_sources(relid);
	for (WorkKind part = WORK_RELOAD; part <= WORK_TRIM_REJECTS; part++)
		weir_crash_pardon(part, 0);
	PG_RETURN_VOID();
}
