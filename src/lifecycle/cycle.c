/*
 * cycle.c
 *		Finds cycles among views, their sinks and the relations that they read.
 *
 * The graph comes from progress rows, so no view needs to be planned.  What
 * users' triggers and foreign servers do with a sink's rows cannot be seen.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/view.h"
#include "lifecycle/cycle.h"
#include "log/log.h"

typedef struct DataFlow
{
	List *reads; /* OIDs, with descendants */
	List *writes;
	bool entered;
	bool finished;
} DataFlow;

void
weir_cycle_lock(void)
{
	LockDatabaseObject(ExtensionRelationId, InvalidOid, 2, ExclusiveLock);
}

static DataFlow *
make_vertex(const ViewProgress *progress, const ViewDefinition *view)
{
	DataFlow *vertex = palloc0(sizeof(DataFlow));
	Oid sink = view->options.sink;

	vertex->writes = list_make1_oid(view->relid);
	if (get_rel_relkind(sink) == RELKIND_PARTITIONED_TABLE)
		vertex->writes = list_concat(vertex->writes, find_all_inheritors(sink, NoLock, NULL));
	else if (OidIsValid(sink))
		vertex->writes = lappend_oid(vertex->writes, sink);

	for (int i = 0; i < progress->ninputs; i++)
	{
		LogInfo *log = weir_log_read(progress->inputs[i].log);

		if (log != NULL && get_rel_relkind(log->relid) != '\0')
			vertex->reads =
				list_concat(vertex->reads, find_all_inheritors(log->relid, NoLock, NULL));
	}
	return vertex;
}

/* A relation that one writes and the other reads, or InvalidOid. */
static Oid
link_between(const DataFlow *writer, const DataFlow *reader)
{
	ListCell *cell;

	foreach(cell, writer->writes)
		if (list_member_oid(reader->reads, lfirst_oid(cell)))
			return lfirst_oid(cell);
	return InvalidOid;
}

static void
visit(DataFlow *vertex, List *vertices)
{
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	vertex->entered = true;
	foreach(cell, vertices)
	{
		DataFlow *reader = lfirst(cell);
		Oid link = reader->finished ? InvalidOid : link_between(vertex, reader);

		if (!OidIsValid(link))
			continue;
		if (reader->entered)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("continuous views would form a cycle"),
					errdetail("Rows written to \"%s\" would lead to more rows written to it.",
							  get_rel_name(link)));
		visit(reader, vertices);
	}
	vertex->finished = true;
}

void
weir_cycle_check(void)
{
	List *vertices = NIL;
	ListCell *cell;

	foreach(cell, weir_progress_list())
	{
		ViewProgress *progress = lfirst(cell);
		ViewDefinition *view = weir_view_definition(progress->relid);

		if (view != NULL)
			vertices = lappend(vertices, make_vertex(progress, view));
	}
	foreach(cell, vertices)
		if (!((DataFlow *) lfirst(cell))->entered)
			visit(lfirst(cell), vertices);
}
