/*
 * parallel.c
 *		Tells the author of a view with the option "parallel" what will not run so.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "lifecycle/parallel.h"
#include "operator/parallel/split.h"

static void
report_limit(const ViewDefinition *view)
{
	if (view->options.parallel > max_parallel_workers + 1)
		ereport(NOTICE,
				errmsg("continuous view \"%s\" will have at most %d of its %d workers",
					   get_rel_name(view->relid), max_parallel_workers + 1, view->options.parallel),
				errdetail("All but the first are limited by max_parallel_workers."),
				errhint("Raise that setting, and max_worker_processes with it."));
}

void
weir_parallel_report(const ViewDefinition *view, const ViewPlan *plan, const Pipeline *pipeline)
{
	bool any_function = false;
	StringInfoData detail;
	const Split *splits;

	if (view->options.parallel < 2)
		return;
	report_limit(view);
	splits = weir_split_plan(plan, view->options.together != NULL);
	initStringInfo(&detail);
	for (int id = 0; id < plan->nnodes; id++)
	{
		OperatorInfo info;
		char *line;

		if (splits[id].kind != SPLIT_BARRED)
			continue;
		weir_pipeline_explain(pipeline, id, &info);
		line = psprintf("Operator \"%s\": %s.", info.label, splits[id].obstacle);
		if (strstr(detail.data, line) == NULL)
			appendStringInfo(&detail, "%s%s", detail.len > 0 ? "\n" : "", line);
		any_function |= splits[id].function >= FirstNormalObjectId;
	}
	if (detail.len > 0)
		ereport(
			NOTICE,
			errmsg("part of continuous view \"%s\" runs on one worker", get_rel_name(view->relid)),
			errdetail_internal("%s", detail.data),
			any_function ? errhint("If a function writes nothing and keeps nothing from call "
								   "to call, declare it PARALLEL SAFE.")
						 : 0);
}
