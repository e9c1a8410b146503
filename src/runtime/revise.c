/*
 * revise.c
 *		Brings a view's state into line with a changed definition.
 *
 * The statement that changed the view has only written chores into the manifest
 * (see lifecycle/carry.c), since state belongs to the workers.  The next step does them
 * all before it reads on.  For "count(*)" by hour becoming "count(*), max(v)":
 *
 * 1. Each group's state is laid out anew, with an empty part for max(v).
 * 2. The retained events that the view has already read go through once more,
 *	  and count in max(v) alone.  It stays NULL in the hours that have lost some.
 * 3. The grouping repeats its rows, and the output changes those that differ.
 *
 * That costs as much as the state and the retained events are large, once.  If
 * only the sink has changed, say, there are no chores.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "log/log.h"
#include "runtime/retry.h"
#include "runtime/revise.h"
#include "state/walk.h"

/* Where the events of an input begin that the view has read, and can read again. */
static LogCursor
oldest_read(const ViewProgress *progress, int input)
{
	const LogInfo *log = weir_log_read(progress->inputs[input].log);

	return (LogCursor){.log = log->id, .entry = Max(log->first_entry, progress->began[input])};
}

/* The newest of the events that the view has read from an input, and that are gone. */
static Progress
gone_from(const ViewProgress *progress, int input)
{
	const LogInfo *log = weir_log_read(progress->inputs[input].log);
	Progress gone = WEIR_NO_PROGRESS;

	if (progress->began[input] < log->first_entry && log->gone_events > 0)
	{
		gone.time = log->gone_newest;
		gone.position = log->gone_events;
	}
	return gone;
}

/* Adds to *gone what the inputs beneath a node have lost. */
static void
find_gone(const PlanNode *node, const ViewProgress *progress, Progress *gone)
{
	check_stack_depth();
	if (node->kind == NODE_INPUT)
	{
		Progress input = gone_from(progress, ((const InputNode *) node)->input);

		gone->time = Max(gone->time, input.time);
		gone->position = Max(gone->position, input.position);
	}
	for (int i = 0; i < node->ninputs; i++)
		find_gone(node->inputs[i], progress, gone);
}

static void
limit_added_calls(const PlanNode *node, ManifestEntry *entry, const ViewProgress *progress)
{
	Progress gone = WEIR_NO_PROGRESS;
	ListCell *cell;

	find_gone(node, progress, &gone);
	foreach(cell, entry->calls)
		if (weir_manifest_call_is_new(entry, lfirst(cell)))
			((StoredCall *) lfirst(cell))->known_from =
				weir_node_first_whole_window((const AggregateNode *) node, &gone);
}

static void
replay_input(const Runner *runner, const ViewProgress *progress, int input)
{
	const PlanInput *source = &runner->plan->inputs[input];
	LogCursor at = oldest_read(progress, input);
	LogCursor end = progress->inputs[input];
	LogReader *reader = weir_reader_open(&at, PG_INT64_MAX, source->desc, source->columns);
	PendingRetries *rejected = weir_retry_pending(progress, input);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "Weir entry", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	LogEntry entry;

	while ((at.entry < end.entry || (at.entry == end.entry && at.row < end.row)) &&
		   weir_reader_next(reader, at.entry < end.entry ? PG_INT32_MAX : end.row - at.row, &entry))
	{
		CHECK_FOR_INTERRUPTS();
		if (entry.batch != NULL)
			weir_pipeline_push(runner->pipeline, input,
							   weir_retry_leave_out(rejected, entry.batch));
		at = weir_reader_cursor(reader);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	weir_reader_close(reader);
}

static void
clear_chores(const Runner *runner, ViewProgress *progress)
{
	Manifest *manifest = runner->manifest;

	for (int i = 0; i < manifest->nentries; i++)
	{
		if (manifest->entries[i] == NULL)
			continue;
		manifest->entries[i]->chores = 0;
		manifest->entries[i]->former_calls = NIL;
	}
	weir_manifest_write(progress->id, manifest);
	progress->revised = false;

	/* Other workers may have loaded the view with its chores. */
	CacheInvalidateRelcacheByRelid(progress->relid);
}

void
weir_revise(const Runner *runner, ViewProgress *progress)
{
	const ViewPlan *plan = runner->plan;

	for (int id = 0; id < plan->nnodes; id++)
	{
		ManifestEntry *entry = runner->manifest->entries[id];

		if (entry != NULL && weir_manifest_has_new_calls(entry))
			limit_added_calls(plan->nodes[id], entry, progress);
	}
	weir_pipeline_revise(runner->pipeline);
	for (int input = 0; input < plan->ninputs; input++)
		if (weir_pipeline_replays(runner->pipeline, input))
			replay_input(runner, progress, input);
	weir_pipeline_repeat(runner->pipeline);
	weir_output_redraw(runner->output);
	weir_store_sweep(runner->store, runner->manifest);
	clear_chores(runner, progress);
}
