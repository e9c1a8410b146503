/*
 * output.c
 *		The course of a step at the end of the pipeline.
 *
 * Nothing is kept here from one step to the next: where rows are is in the
 * store, and all else in the view's progress.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "batch/encoding.h"
#include "output/adopt.h"
#include "output/caveats.h"
#include "output/notify.h"
#include "output/output.h"
#include "output/sink.h"
#include "output/table.h"

struct Output
{
	const ViewPlan *plan;
	const ManifestEntry *entry;
	Applier applier;
	MemoryContext step_context;
	MemoryContext batch_context;

	ViewProgress *progress;
	Adoption *adoption; /* NULL unless this step adopts */
	bool seeds;			/* it does, and the readers then start from the table's rows */
	bool caught_up;		/* what comes now is new to the table */
	int expired_partitions;
};

Output *
weir_output_create(const ViewDefinition *view, const ViewPlan *plan, Store *store)
{
	Output *output = palloc0(sizeof(Output));

	output->plan = plan;
	output->entry = weir_store_entry(store, plan->nnodes);
	weir_applier_init(&output->applier, view, plan, store);
	output->step_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir output step", ALLOCSET_SMALL_SIZES);
	output->batch_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir output batch", ALLOCSET_DEFAULT_SIZES);
	return output;
}

void
weir_output_check(const ViewDefinition *view, const ViewPlan *plan)
{
	weir_caveats_check(view, plan);
	if (view->options.notify != NULL)
		weir_notify_check(view->options.notify);
	if (OidIsValid(view->options.sink))
		weir_sink_check(view, plan);
}

/* Rows that show no time expire as if they had been made when the view was changed. */
static int64
time_of_undated(const Output *output)
{
	const Floor *floor = output->plan->expired.floor;

	return floor ? weir_floor_at(weir_floor_prepare(floor), output->entry->undated_at)
				 : WEIR_TIME_MIN;
}

void
weir_output_begin(Output *output, ViewProgress *progress, List *feeds, CutRange cuts)
{
	RowMap *map = &output->applier.map;
	MemoryContext caller = MemoryContextSwitchTo(output->step_context);
	Oid filenode = weir_result_filenode(map->relid, output->plan->nresult);

	MemoryContextReset(output->step_context);
	output->progress = progress;
	output->adoption = NULL;
	output->caught_up = false;
	output->expired_partitions = 0;
	map->seed = (uint64) progress->id;
	if (output->applier.router != NULL)
		weir_router_begin(output->applier.router);
	output->seeds = progress->adopt && feeds != NIL;
	weir_publisher_begin(&output->applier.publisher, progress, output->seeds ? NIL : feeds, cuts);

	if (output->entry->chores & CHORE_REDRAW)
		weir_rowmap_abandon(map);
	if (progress->adopt || (output->entry->chores & CHORE_REDRAW))
		output->adoption = weir_adoption_begin(&output->applier, progress);
	else if (output->entry->chores & CHORE_REINDEX)
		weir_rowmap_reindex(map, output->entry->former_columns, time_of_undated(output));
	else if (progress->filenode != filenode)
		weir_rowmap_relocate(map);
	progress->filenode = filenode;
	MemoryContextSwitchTo(caller);
}

void
weir_output_push(void *arg, const Batch *batch)
{
	Output *output = arg;
	MemoryContext caller = MemoryContextSwitchTo(output->batch_context);

	/* State from a dump that did not name its encoding must not put invalid text in the table. */
	if (output->progress->encoding == NULL)
		weir_batch_check_text(batch);
	batch = weir_adoption_admit(batch, output->progress,
								output->adoption != NULL && !output->caught_up);
	if (output->adoption != NULL)
		weir_adoption_push(output->adoption, batch);
	else if (batch->nrows > 0)
		weir_apply_batch(&output->applier, batch);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(output->batch_context);
}

/* Rows that may change are still held, and a watermark must not overtake them. */
void
weir_output_lap(Output *output, const Progress *reached)
{
	if (!weir_apply_holds(&output->applier))
		weir_publish_progress(&output->applier.publisher, reached);
}

void
weir_output_caught_up(Output *output)
{
	output->caught_up = true;
}

void
weir_output_redraw(Output *output)
{
	MemoryContext caller;

	if (output->adoption == NULL || output->progress->adopt)
		return;
	caller = MemoryContextSwitchTo(output->batch_context);
	weir_adoption_finish(output->adoption);
	output->adoption = NULL;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(output->batch_context);
}

/*
 * Readers keep the rows that expire here, but those that start afresh get only what the table has
 * after this step.  If events since the restart have made an hour too old, they would never see
 * it.  So it stays for one more step, which being revised brings about.
 */
static void
expire_rows(Output *output, int64 below)
{
	Applier *applier = &output->applier;
	int64 limit = below;

	if (output->seeds)
		limit = Min(limit, weir_publish_expired_before(&applier->publisher, output->progress));
	weir_apply_expiry(applier, limit);
	if (limit < below && weir_rowmap_oldest(&applier->map) < below)
		output->progress->revised = true;
}

bool
weir_output_finish(Output *output, const StepResult *result)
{
	Applier *applier = &output->applier;
	MemoryContext caller = MemoryContextSwitchTo(output->batch_context);

	if (applier->router != NULL)
		applier->router->expiring_below = result->expired_below;
	if (output->adoption != NULL)
		weir_adoption_finish(output->adoption);
	weir_apply_flush(applier, result->expired_below);

	/* A settled row is remembered only if it has yet to expire. */
	if (applier->map.expires)
		expire_rows(output, result->expired_below);
	else if (applier->map.time_column >= 0)
		weir_rowmap_forget_below(&applier->map, result->settled_below);
	if (applier->router != NULL)
	{
		weir_apply_abandon(applier, result->expired_below);
		output->expired_partitions =
			weir_router_count_below(applier->router, result->expired_below);
	}
	weir_publisher_end(&applier->publisher, &result->progress);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(output->batch_context);
	return applier->publisher.external;
}

bool
weir_output_is_behind(const Output *output)
{
	return weir_notifier_is_behind(output->applier.publisher.notifier);
}

static const ResultPartition *
partition_at(const Output *output, int index)
{
	return list_nth(output->applier.router->ranged, index);
}

int64
weir_output_oldest(Output *output)
{
	RowMap *map = &output->applier.map;
	const Router *router = output->applier.router;

	if (router != NULL && output->expired_partitions < list_length(router->ranged))
		return partition_at(output, output->expired_partitions)->range.last;
	return map->expires ? weir_rowmap_oldest(map) : WEIR_TIME_MAX;
}

List *
weir_output_expired_partitions(const Output *output)
{
	List *relids = NIL;

	/* The channel must hear of a partition's rows before it hears that they have gone. */
	for (int i = 0; i < output->expired_partitions && !weir_output_is_behind(output); i++)
		relids = lappend_oid(relids, partition_at(output, i)->relid);
	return relids;
}

bool
weir_output_dropped(Output *output, int count)
{
	const Router *router = output->applier.router;
	Publisher *publisher = &output->applier.publisher;
	int64 bound = partition_at(output, count - 1)->range.last + 1;

	if (publisher->view->options.notify == NULL)
		return false;
	weir_notify_drop(publisher->notifier, ++output->progress->notified, publisher->table_desc,
					 router->column, weir_time_to_datum(bound, router->width.type));
	return true;
}
