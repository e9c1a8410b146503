/*
 * retrace.c
 *		Notes the way that a rejected event took, and sends it that way again.
 *
 * An event can be offered again if it has left no trace on that way: it failed
 * before any operator with state, and no lookup had made several rows of it.
 *
 * In "SELECT a FROM s UNION ALL SELECT 1 / a FROM s", a zero is counted by the
 * first branch and rejected by the second, so only the second may get it again.
 * Its route says so: the log's id, and then for each fork on the way how many
 * branches there are and which was taken.  Unlike the numbers of nodes, that is
 * still true after a replaced function or query has added a map.
 *
 * The one trace that does no harm is in a sliding window that only maps follow.
 * It then holds the event twice, and of the two withdrawals the maps drop one.
 *
 * A row of an input that changes may be withdrawn after it was rejected, and
 * must not come back then.  So the input's state counts the rows that have
 * failed and are still there, by route and value.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/progress.h"
#include "operator/retrace.h"

typedef struct Edge
{
	const PlanNode *consumer;
	int input;
} Edge;

/* What is kept for each node. */
typedef struct Waypoint
{
	List *edges;	  /* to its consumers */
	const Edge *only; /* the one of those that is being followed, or NULL for all */
	int entered_by;	  /* the input that its latest batch came from */
	int last_event;	  /* of a lookup: that of the latest row that it emitted, or -1 */

	/* Of an input that changes. */
	Space *failed;
	RowFormat *format;
} Waypoint;

/* A reject that waits for the batch's end, since a lookup may yet emit its event again. */
typedef struct Deferred
{
	int event;
	char *message;
	Jsonb *description;
	RetryKit *kit;
} Deferred;

/* One batch of an input, on its way through the operators. */
typedef struct Passage
{
	Batch read;
	Batch delivered;
	List *deferred;
	List *unsure;		   /* Deferred with only an event, and a kit that the caller holds */
	Bitmapset *multiplied; /* events */
} Passage;

struct RetraceMark
{
	Passage *passage;
	int entered_by[FLEXIBLE_ARRAY_MEMBER]; /* by node */
};

struct Retrace
{
	const ViewPlan *plan;
	Oid relid;
	int64 view_id;
	bool takes_none; /* the plan can take no event out of its turn */
	Waypoint *waypoints;

	MemoryContext context;
	List *passages;	  /* that are not over; one at most, unless suspended */
	Passage *passage; /* of the present rows, or NULL */
	Passage *latest;  /* which the waypoints' last events are of */
	bool suspended;
};

/* The way up from a node to the input whose batch it has got. */
typedef struct Way
{
	const PlanNode *input;
	bool has_lookup;
	bool slides;
	StringInfoData route;
} Way;

static bool
is_lookup(const PlanNode *node)
{
	return node->kind == NODE_MAP && ((const MapNode *) node)->query != NULL;
}

/* A window over a stream's position takes rows as they come, and would take an old one as new. */
static bool
trusts_log_order(const ViewPlan *plan)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		const OverNode *over = (const OverNode *) plan->nodes[id];

		if (over->node.kind == NODE_OVER && over->in_order &&
			over->deadline.floor->clock == CLOCK_POSITION)
			return true;
	}
	return false;
}

Retrace *
weir_retrace_create(const ViewPlan *plan, Store *store, Oid relid)
{
	Retrace *retrace = palloc0(sizeof(Retrace));

	retrace->plan = plan;
	retrace->relid = relid;
	retrace->view_id = weir_store_view_id(store);
	retrace->takes_none = trusts_log_order(plan);
	retrace->waypoints = palloc0(plan->nnodes * sizeof(Waypoint));
	retrace->context =
		AllocSetContextCreate(CurrentMemoryContext, "weir retrace", ALLOCSET_START_SMALL_SIZES);
	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];

		for (int i = 0; i < node->ninputs; i++)
		{
			Waypoint *producer = &retrace->waypoints[node->inputs[i]->id];
			Edge *edge = palloc(sizeof(Edge));

			*edge = (Edge){node, i};
			producer->edges = lappend(producer->edges, edge);
		}
		if (node->kind == NODE_INPUT && node->updating)
		{
			retrace->waypoints[id].failed = weir_store_space(store, id, "failed", NULL);
			retrace->waypoints[id].format = weir_row_format(node->desc, node->desc->natts, NULL);
		}
	}
	return retrace;
}

static void
turn_to(Retrace *retrace, Passage *passage)
{
	for (int id = 0; passage != NULL && passage != retrace->latest && id < retrace->plan->nnodes;
		 id++)
		retrace->waypoints[id].last_event = -1;
	retrace->passage = passage;
	retrace->latest = passage ? passage : retrace->latest;
}

void
weir_retrace_begin(Retrace *retrace, const Batch *read, const Batch *delivered)
{
	MemoryContext caller;
	Passage *passage;

	if (retrace->takes_none || read->origin == NULL || read->origin->save == NULL)
		return;
	caller = MemoryContextSwitchTo(retrace->context);
	passage = palloc(sizeof(Passage));
	*passage = (Passage){*read, *delivered};
	retrace->passages = lappend(retrace->passages, passage);
	MemoryContextSwitchTo(caller);
	turn_to(retrace, passage);
}

void
weir_retrace_end(Retrace *retrace)
{
	retrace->passage = NULL;
	if (!retrace->suspended)
		weir_retrace_close(retrace);
}

RetraceMark *
weir_retrace_suspend(Retrace *retrace)
{
	RetraceMark *mark;

	if (retrace->passage == NULL)
		return NULL;
	retrace->suspended = true;
	mark = palloc(offsetof(RetraceMark, entered_by) + retrace->plan->nnodes * sizeof(int));
	mark->passage = retrace->passage;
	for (int id = 0; id < retrace->plan->nnodes; id++)
		mark->entered_by[id] = retrace->waypoints[id].entered_by;
	return mark;
}

void
weir_retrace_resume(Retrace *retrace, const RetraceMark *mark)
{
	turn_to(retrace, mark ? mark->passage : NULL);
	for (int id = 0; mark != NULL && id < retrace->plan->nnodes; id++)
		retrace->waypoints[id].entered_by = mark->entered_by[id];
}

static void
close_passage(const Retrace *retrace, const Passage *passage)
{
	ListCell *cell;

	foreach(cell, passage->deferred)
	{
		const Deferred *reject = lfirst(cell);

		weir_reject_error(retrace->relid, reject->message, reject->description,
						  bms_is_member(reject->event, passage->multiplied) ? NULL : reject->kit);
	}
	foreach(cell, passage->unsure)
	{
		const Deferred *held = lfirst(cell);

		if (!bms_is_member(held->event, passage->multiplied))
			held->kit->taker = retrace->view_id;
	}
}

void
weir_retrace_close(Retrace *retrace)
{
	ListCell *cell;

	foreach(cell, retrace->passages)
		close_passage(retrace, lfirst(cell));
	retrace->passages = NIL;
	retrace->passage = retrace->latest = NULL;
	retrace->suspended = false;
	MemoryContextReset(retrace->context);
}

void
weir_retrace_let_go(Retrace *retrace)
{
	ListCell *cell;

	foreach(cell, retrace->passages)
		((Passage *) lfirst(cell))->unsure = NIL;
}

static bool
is_traced(const Retrace *retrace, const Batch *batch)
{
	return retrace->passage != NULL && batch->origin == retrace->passage->delivered.origin;
}

/* A lookup emits the results of one row side by side. */
void
weir_retrace_emitted(Retrace *retrace, const PlanNode *node, const Batch *batch)
{
	Waypoint *waypoint = &retrace->waypoints[node->id];
	MemoryContext caller;

	if (!is_lookup(node) || !is_traced(retrace, batch))
		return;
	caller = MemoryContextSwitchTo(retrace->context);
	for (int row = 0; row < batch->nrows; row++)
	{
		int event = weir_batch_event(batch, row);

		if (event == waypoint->last_event)
			retrace->passage->multiplied = bms_add_member(retrace->passage->multiplied, event);
		waypoint->last_event = event;
	}
	MemoryContextSwitchTo(caller);
}

bool
weir_retrace_enter(Retrace *retrace, const PlanNode *consumer, int input)
{
	const Edge *only = retrace->waypoints[consumer->inputs[input]->id].only;

	if (only != NULL && (only->consumer != consumer || only->input != input))
		return false;
	retrace->waypoints[consumer->id].entered_by = input;
	return true;
}

/* Whether an event that has got so far may pass a node a second time. */
static bool
may_pass_twice(const PlanNode *node, const Way *way)
{
	if (node->kind == NODE_MAP)
		return way->slides || !((const MapNode *) node)->remember;
	if (node->kind == NODE_EXPIRE)
		return !way->input->updating;
	return node->kind == NODE_GATE || node->kind == NODE_UNION;
}

/* False if the event cannot go that way again. */
static bool
trace_back(const Retrace *retrace, const PlanNode *node, Way *way)
{
	int input = retrace->waypoints[node->id].entered_by;
	const PlanNode *producer = node->inputs[input];
	List *edges = retrace->waypoints[producer->id].edges;
	ListCell *cell;

	check_stack_depth();
	if (producer->kind == NODE_INPUT)
	{
		way->input = producer;
		initStringInfo(&way->route);
		pq_sendint64(&way->route, retrace->passage->read.origin->log);
	}
	else if (producer->ninputs == 0 || !trace_back(retrace, producer, way) ||
			 !may_pass_twice(producer, way))
		return false;
	way->slides |= producer->kind == NODE_EXPIRE;
	if (way->slides && list_length(edges) > 1)
		return false;
	way->has_lookup |= is_lookup(producer);
	foreach(cell, edges)
	{
		const Edge *edge = lfirst(cell);

		if (list_length(edges) > 1 && edge->consumer == node && edge->input == input)
		{
			pq_sendint16(&way->route, list_length(edges));
			pq_sendint16(&way->route, foreach_current_index(cell));
		}
	}
	return true;
}

/* The row of the input's batch that a row has come from. */
static int
input_row(const Retrace *retrace, const Batch *batch, int row)
{
	const Batch *delivered = &retrace->passage->delivered;
	int event = weir_batch_event(batch, row);
	int found = 0;

	if (delivered->events == NULL)
		return event;
	while (delivered->events[found] != event)
		found++;
	Assert(found < delivered->nrows);
	return found;
}

static RetryKit *
make_kit(const Retrace *retrace, const Way *way, const Batch *batch, int row)
{
	const Batch *read = &retrace->passage->read;
	RetryKit *kit = palloc(sizeof(RetryKit));

	*kit = (RetryKit){
		retrace->view_id, WEIR_SLICE_OF(&way->route),
		read->origin->save(read->origin, weir_batch_event(read, input_row(retrace, batch, row)))};
	return kit;
}

void
weir_retrace_reject(Retrace *retrace, const PlanNode *node, const Batch *batch, int row,
					const char *message)
{
	int event = weir_batch_event(batch, row);
	bool fails_whole = node->kind == NODE_MAP || node->kind == NODE_AGGREGATE;
	MemoryContext caller;
	Deferred *reject;
	Way way = {0};

	if (!fails_whole || !is_traced(retrace, batch) ||
		bms_is_member(event, retrace->passage->multiplied) || !trace_back(retrace, node, &way))
	{
		weir_reject_error(retrace->relid, message, weir_batch_describe(batch, row), NULL);
		return;
	}
	if (!way.has_lookup)
	{
		weir_reject_error(retrace->relid, message, weir_batch_describe(batch, row),
						  make_kit(retrace, &way, batch, row));
		return;
	}
	caller = MemoryContextSwitchTo(retrace->context);
	reject = palloc(sizeof(Deferred));
	*reject = (Deferred){event, pstrdup(message), weir_batch_describe(batch, row),
						 make_kit(retrace, &way, batch, row)};
	reject->kit->route = weir_slice_copy(reject->kit->route);
	retrace->passage->deferred = lappend(retrace->passage->deferred, reject);
	MemoryContextSwitchTo(caller);
}

/* Adds to the count of a failed row, unless that would make it negative.  True if it did. */
static bool
count_failed(const Waypoint *input, Slice route, const Batch *batch, int row, int change)
{
	StringInfoData key;
	Slice stored;
	int64 count;

	initStringInfo(&key);
	pq_sendint16(&key, route.len);
	appendBinaryStringInfo(&key, route.data, route.len);
	weir_row_encode_at(input->format, batch, row, &key);
	stored = weir_store_get(input->failed, WEIR_SLICE_OF(&key));
	count = (stored.data ? weir_slice_int64(stored, 0) : 0) + change;
	if (count > 0)
		weir_store_put(input->failed, WEIR_SLICE_OF(&key), WEIR_SLICE(&count, sizeof(count)));
	else if (count == 0)
		weir_store_delete(input->failed, WEIR_SLICE_OF(&key));
	pfree(key.data);
	return count >= 0;
}

/* Among rows that change, only a map takes nothing of a row that fails, and says when it goes. */
static bool
trace_change(Retrace *retrace, const PlanNode *node, const Batch *batch, int row, Way *way)
{
	if (node->kind != NODE_MAP || !is_traced(retrace, batch) || !trace_back(retrace, node, way) ||
		(way->has_lookup && way->input->updating))
		return false;
	if (way->input->updating)
		(void) count_failed(&retrace->waypoints[way->input->id], WEIR_SLICE_OF(&way->route),
							&retrace->passage->delivered, input_row(retrace, batch, row),
							weir_batch_weight(batch, row));
	return true;
}

RetryKit *
weir_retrace_hold(Retrace *retrace, const PlanNode *node, const Batch *batch, int row)
{
	MemoryContext caller;
	Deferred *held;
	RetryKit *kit;
	Way way = {0};

	if (!trace_change(retrace, node, batch, row, &way))
		return NULL;
	kit = make_kit(retrace, &way, batch, row);
	if (!way.has_lookup)
		return kit;

	/* It is of no use until the batch has ended with no other row of its event. */
	kit->taker = 0;
	caller = MemoryContextSwitchTo(retrace->context);
	held = palloc(sizeof(Deferred));
	*held = (Deferred){.event = weir_batch_event(batch, row), .kit = kit};
	retrace->passage->unsure = lappend(retrace->passage->unsure, held);
	MemoryContextSwitchTo(caller);
	return kit;
}

void
weir_retrace_withdraw(Retrace *retrace, const PlanNode *node, const Batch *batch, int row)
{
	Way way = {0};

	Assert(weir_batch_weight(batch, row) < 0);
	(void) trace_change(retrace, node, batch, row, &way);
}

int64
weir_route_log(Slice route)
{
	return pq_getmsgint64(&(StringInfoData){unconstify(char *, route.data), route.len});
}

bool
weir_route_is_trunk(Slice route)
{
	return route.len == sizeof(int64);
}

static const PlanNode *
input_node(const ViewPlan *plan, int input)
{
	for (int id = 0; id < plan->nnodes; id++)
		if (plan->nodes[id]->kind == NODE_INPUT &&
			((const InputNode *) plan->nodes[id])->input == input)
			return plan->nodes[id];
	elog(ERROR, "the plan has no node for input %d", input);
}

bool
weir_retrace_follow(Retrace *retrace, int input, Slice route)
{
	StringInfoData forks = {unconstify(char *, route.data), route.len, .cursor = sizeof(int64)};
	const PlanNode *node = input_node(retrace->plan, input);

	if (retrace->takes_none)
		return false;
	while (forks.cursor < forks.len)
	{
		Waypoint *waypoint = &retrace->waypoints[node->id];
		int nedges = list_length(waypoint->edges);
		int branches = nedges > 1 ? (int) pq_getmsgint(&forks, sizeof(int16)) : 1;
		int taken = nedges > 1 ? (int) pq_getmsgint(&forks, sizeof(int16)) : 0;

		if (branches != nedges || taken >= nedges ||
			(node->kind != NODE_INPUT && weir_node_has_state(node)))
		{
			weir_retrace_unfollow(retrace);
			return false;
		}
		waypoint->only = list_nth(waypoint->edges, taken);
		node = waypoint->only->consumer;
	}
	return true;
}

void
weir_retrace_unfollow(Retrace *retrace)
{
	for (int id = 0; id < retrace->plan->nnodes; id++)
		retrace->waypoints[id].only = NULL;
}

const Batch *
weir_retrace_claim(Retrace *retrace, int input, Slice route, const Batch *batch)
{
	const Waypoint *waypoint = &retrace->waypoints[input_node(retrace->plan, input)->id];
	int32 *rows = palloc(batch->nrows * sizeof(int32));
	int count = 0;

	if (waypoint->failed == NULL)
		return batch;
	for (int row = 0; row < batch->nrows; row++)
		if (count_failed(waypoint, route, batch, row, -1))
			rows[count++] = row;
	return weir_batch_gather(batch, rows, count);
}
