/*
 * missing.c
 *		Notices that a view's log is gone, which would otherwise look like silence.
 *
 * Weir drops a log only with its last reader.  But a restore may leave it out,
 * and a tool that copies rows between databases, or a superuser, may delete it.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "log/log.h"
#include "log/missing.h"

PG_FUNCTION_INFO_V1(weir_logs_deleted);

static bool
still_reads(int64 id, int64 log)
{
	ViewProgress *latest = weir_progress_read(id);

	for (int i = 0; latest != NULL && i < latest->ninputs; i++)
		if (latest->inputs[i].log == log)
			return true;
	return false;
}

bool
weir_log_is_missing_for(const ViewProgress *progress)
{
	for (int i = 0; i < progress->ninputs; i++)
		if (weir_log_read(progress->inputs[i].log) == NULL &&
			still_reads(progress->id, progress->inputs[i].log))
			return true;
	return false;
}

void
weir_log_require_inputs(const ViewProgress *progress)
{
	if (weir_log_is_missing_for(progress))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("continuous view \"%s\" cannot run: %s", get_rel_name(progress->relid),
					   WEIR_LOG_MISSING_MESSAGE),
				errhint("If a dump is being restored, wait until that has finished.  Otherwise "
						"run weir.rebuild()."));
}

/* Fires when SQL deletes logs.  Writers and workers must not go on with what they have cached. */
Datum
weir_logs_deleted(PG_FUNCTION_ARGS)
{
	CacheInvalidateRelcacheAll();
	return PointerGetDatum(NULL);
}
