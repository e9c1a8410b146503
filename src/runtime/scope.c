/*
 * scope.c
 *		Walks from views to the streams and views that feed them.
 *
 * A view is fed through the logs that it reads: by the view whose log it is, and
 * by the views whose sink is that relation, a parent or a partition of it.  The
 * walk ends at a paused view.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/view.h"
#include "log/log.h"
#include "runtime/access.h"
#include "runtime/scope.h"
#include "runtime/status.h"
#include "source/definition.h"

typedef struct ScopeWalk
{
	FlushScope scope;
	List *logs;
	List *unvisited; /* OIDs of views */

	/* The views that have a sink, and their sinks. */
	List *writers;
	List *sinks;
} ScopeWalk;

static void visit_view(ScopeWalk *walk, Oid relid);

/* The board's word saves reading the definition. */
static Oid
sink_of(Oid relid)
{
	SharedView status = weir_status_of(relid, NULL);
	ViewDefinition *view;

	if (status.steps >= 0)
		return status.sink;
	view = weir_view_definition(relid);
	return view ? view->options.sink : InvalidOid;
}

static bool
is_part_of(Oid relid, Oid whole)
{
	return relid == whole || (get_rel_relispartition(relid) &&
							  list_member_oid(get_partition_ancestors(relid), whole));
}

static bool
is_stream_log(const LogInfo *log)
{
	return log->reader == 0;
}

static void
visit_log(ScopeWalk *walk, LogInfo *log)
{
	ListCell *writer;
	ListCell *sink;

	/* A table can have a source too. */
	walk->scope.streams = list_append_unique_oid(walk->scope.streams, log->relid);
	if (is_stream_log(log))
		walk->scope.logs = list_append_unique_ptr(walk->scope.logs, log);
	else
		visit_view(walk, log->relid);
	forboth(writer, walk->writers, sink, walk->sinks)
	{
		if (is_part_of(log->relid, lfirst_oid(sink)) || is_part_of(lfirst_oid(sink), log->relid))
			visit_view(walk, lfirst_oid(writer));
	}
}

static void
visit_view(ScopeWalk *walk, Oid relid)
{
	ViewProgress *progress;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (!list_member_oid(walk->unvisited, relid))
		return;
	walk->unvisited = list_delete_oid(walk->unvisited, relid);
	progress = weir_progress_of(relid);
	if (progress != NULL && progress->paused)
		return;
	for (int i = 0; progress != NULL && i < progress->ninputs; i++)
	{
		foreach(cell, walk->logs)
		{
			if (((LogInfo *) lfirst(cell))->id == progress->inputs[i].log)
				visit_log(walk, lfirst(cell));
		}
	}
	walk->scope.views = lappend_oid(walk->scope.views, relid);
}

static void
add_sink_logs(ScopeWalk *walk, Oid sink)
{
	ListCell *cell;

	foreach(cell, walk->logs)
	{
		LogInfo *log = lfirst(cell);

		if (is_stream_log(log) && is_part_of(log->relid, sink))
			walk->scope.logs = list_append_unique_ptr(walk->scope.logs, log);
	}
}

static bool
is_wanted(Oid relid, Oid asked)
{
	return OidIsValid(asked) ? relid == asked : weir_may_see(relid);
}

FlushScope
weir_scope_find(Oid relid)
{
	List *views = weir_view_list();
	ScopeWalk walk = {.logs = weir_log_list()};
	ListCell *cell;
	ListCell *sink;

	list_sort(views, list_oid_cmp);
	walk.unvisited = list_copy(views);
	foreach(cell, views)
	{
		Oid target = sink_of(lfirst_oid(cell));

		if (OidIsValid(target))
		{
			walk.writers = lappend_oid(walk.writers, lfirst_oid(cell));
			walk.sinks = lappend_oid(walk.sinks, target);
		}
	}
	foreach(cell, views)
	{
		if (is_wanted(lfirst_oid(cell), relid))
			visit_view(&walk, lfirst_oid(cell));
	}
	foreach(cell, walk.logs)
	{
		LogInfo *log = lfirst(cell);

		if (is_stream_log(log) && is_wanted(log->relid, relid))
			visit_log(&walk, log);
	}
	foreach(cell, weir_source_list())
	{
		const Source *source = lfirst(cell);

		if (source->kind == SOURCE_KAFKA && is_wanted(source->stream, relid))
			walk.scope.streams = list_append_unique_oid(walk.scope.streams, source->stream);
	}
	forboth(cell, walk.writers, sink, walk.sinks)
	{
		if (list_member_oid(walk.scope.views, lfirst_oid(cell)))
			add_sink_logs(&walk, lfirst_oid(sink));
	}
	return walk.scope;
}
