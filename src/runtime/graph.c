/*
 * graph.c
 *		Works out how a database's views are connected, and which step together.
 *
 * Views of one owner with the same "together" are a group.  So is whatever lies
 * between them.  If x reads a, and b reads x, then b cannot reach a cut before x
 * has, nor x before a has: were x to step alone, a and b could never commit at
 * the same one.  A group is therefore all that a member leads to and is led to
 * from, where namesakes count as leading to each other.  That also joins two
 * groups that read each other.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/table.h"
#include "catalog/view.h"
#include "log/log.h"
#include "runtime/graph.h"

typedef enum Direction
{
	UPSTREAM,
	DOWNSTREAM
} Direction;

typedef struct Vertex
{
	GraphView view;
	Oid relid;
	Oid owner;
	char *together;
	struct Vertex *namesake; /* the next in a ring; NULL if it has none */
	List *neighbours[2];	 /* by Direction */
	Oid reached_from[2];
} Vertex;

static int
compare_relids(const void *relid, const void *cell)
{
	Oid left = *(const Oid *) relid;
	Oid right = ((const Vertex *) lfirst((const ListCell *) cell))->relid;

	return (left > right) - (left < right);
}

static int
compare_ranks_descending(const ListCell *a, const ListCell *b)
{
	return ((Vertex *) lfirst(b))->view.links.rank - ((Vertex *) lfirst(a))->view.links.rank;
}

static Vertex *
read_vertex(Oid relid)
{
	Vertex *vertex = palloc0(sizeof(Vertex));
	ViewProgress *progress = weir_progress_of(relid);

	vertex->relid = relid;
	if (progress == NULL)
	{
		progress = palloc0(sizeof(ViewProgress));
		progress->relid = relid;
	}
	else if ((vertex->together = weir_view_together(relid)) != NULL)
		vertex->owner = weir_relation_owner(relid);
	vertex->view.progress = progress;
	vertex->view.upstream = palloc0(progress->ninputs * sizeof(Oid));
	return vertex;
}

static void
link_inputs(Vertex *reader, List *vertices)
{
	const ViewProgress *progress = reader->view.progress;

	for (int i = 0; i < progress->ninputs; i++)
	{
		const LogInfo *log = weir_log_read(progress->inputs[i].log);
		ListCell *found = log ? bsearch(&log->relid, list_head(vertices), list_length(vertices),
										sizeof(ListCell), compare_relids)
							  : NULL;
		Vertex *writer = found ? lfirst(found) : NULL;

		if (writer == NULL)
			continue;
		reader->view.upstream[i] = writer->relid;
		reader->neighbours[UPSTREAM] = lappend(reader->neighbours[UPSTREAM], writer);
		writer->neighbours[DOWNSTREAM] = lappend(writer->neighbours[DOWNSTREAM], reader);
		writer->view.links.has_readers = true;
	}
}

static void
link_namesake(Vertex *vertex, List *vertices)
{
	ListCell *cell;

	foreach(cell, vertices)
	{
		Vertex *other = lfirst(cell);

		if (other == vertex)
			return;
		if (other->together != NULL && other->owner == vertex->owner &&
			strcmp(other->together, vertex->together) == 0)
		{
			vertex->namesake = other->namesake ? other->namesake : other;
			other->namesake = vertex;
			return;
		}
	}
}

static int
rank_of(Vertex *vertex)
{
	ViewLinks *links = &vertex->view.links;
	ListCell *cell;

	check_stack_depth();
	if (links->rank > 0)
		return links->rank;
	links->rank = 1;
	foreach(cell, vertex->neighbours[UPSTREAM])
	{
		int above = rank_of(lfirst(cell)) + 1;

		links->rank = Max(links->rank, above);
	}
	return links->rank;
}

static void
reach(Vertex *vertex, Direction direction, Oid from)
{
	ListCell *cell;

	check_stack_depth();
	if (vertex == NULL || vertex->reached_from[direction] == from)
		return;
	vertex->reached_from[direction] = from;
	reach(vertex->namesake, direction, from);
	foreach(cell, vertex->neighbours[direction])
		reach(lfirst(cell), direction, from);
}

static void
form_group(Vertex *member, List *vertices)
{
	Oid group = member->relid;
	ListCell *cell;

	reach(member, UPSTREAM, group);
	reach(member, DOWNSTREAM, group);
	foreach(cell, vertices)
	{
		Vertex *vertex = lfirst(cell);

		if (vertex->reached_from[UPSTREAM] == group && vertex->reached_from[DOWNSTREAM] == group)
			vertex->view.links.group = group;
	}
}

/* Its readers have been seen to. */
static bool
feeds_merge(const Vertex *vertex)
{
	ListCell *cell;

	foreach(cell, vertex->neighbours[DOWNSTREAM])
	{
		const GraphView *reader = &((Vertex *) lfirst(cell))->view;
		bool merges = OidIsValid(reader->links.group)
						  ? reader->links.group != vertex->view.links.group
						  : reader->progress->ninputs > 1;

		if (merges || reader->links.feeds_merge)
			return true;
	}
	return false;
}

List *
weir_graph_read(void)
{
	List *relids = weir_view_list();
	List *vertices = NIL;
	List *by_rank;
	ListCell *cell;

	list_sort(relids, list_oid_cmp);
	foreach(cell, relids)
		vertices = lappend(vertices, read_vertex(lfirst_oid(cell)));
	foreach(cell, vertices)
	{
		link_inputs(lfirst(cell), vertices);
		if (((Vertex *) lfirst(cell))->together != NULL)
			link_namesake(lfirst(cell), vertices);
	}
	foreach(cell, vertices)
	{
		Vertex *vertex = lfirst(cell);

		(void) rank_of(vertex);
		if (vertex->namesake != NULL && !OidIsValid(vertex->view.links.group))
			form_group(vertex, vertices);
	}

	by_rank = list_copy(vertices);
	list_sort(by_rank, compare_ranks_descending);
	foreach(cell, by_rank)
		((Vertex *) lfirst(cell))->view.links.feeds_merge = feeds_merge(lfirst(cell));
	return vertices;
}
