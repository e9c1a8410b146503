/*
 * remember.c
 *		Decides which maps must remember their results.
 *
 * To withdraw a row, a map must emit what it emitted when the row came.  For
 * "price * 2" it computes that again.  But random() gives another value each time,
 * and so does a lookup once its table has changed.  Such a map stores each
 * result, until the input row is withdrawn or has settled.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "plan/rewrite/query.h"

#define SESSION_GAPS 16

static bool
stays_the_same(List *exprs)
{
	return weir_plan_is_repeatable((Node *) exprs) && !weir_plan_is_replaceable((Node *) exprs);
}

/* Whether its rows could depend on the order in which PostgreSQL's plan reads its input. */
static bool
depends_on_order(const Query *query)
{
	return weir_query_groups(query) || weir_query_limits(query) || query->hasWindowFuncs ||
		   query->distinctClause || query->setOperations || query->cteList;
}

static bool
query_is_repeatable(const Query *query, bool with_subqueries)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY &&
			(!with_subqueries || depends_on_order(entry->subquery) ||
			 !query_is_repeatable(entry->subquery, true)))
			return false;

		/* That is a table, or a plain view, which could be replaced. */
		if (OidIsValid(entry->relid) ||
			!stays_the_same(list_make3(entry->functions, entry->tablefunc, entry->values_lists)))
			return false;
	}
	return stays_the_same(list_make2(query->targetList, query->jointree));
}

void
weir_plan_decide_memory(const Planner *planner, MapNode *map)
{
	if (map->query == NULL)
		map->remember |= !weir_plan_is_repeatable((Node *) list_make2(map->filters, map->outputs));
	else
		map->remember = map->node.inputs[0]->updating && !query_is_repeatable(map->query, false) &&
						!(query_is_repeatable(map->query, true) &&
						  weir_plan_rule_applies(planner, "repeatable subqueries"));

	/* Rows that are never withdrawn need no memory, and without one nothing has to settle. */
	map->remember &= map->node.inputs[0]->updating;
	if (!map->remember || map->settled.grace == WEIR_FOREVER)
		map->settled.floor = NULL;
}

/* A session takes changes for as long as it is open, which has no limit.  This stands for one. */
static int64
session_span(const AggregateNode *session)
{
	return weir_time_add(Min(session->size, WEIR_AGES / SESSION_GAPS) * SESSION_GAPS,
						 session->deadline.grace);
}

/* How far behind the watermark a time of that base can be, if a reader is to take its row. */
static int64
taken_for(const ViewPlan *plan, const PlanNode *node, int base, bool bounds_sessions)
{
	int64 longest = node == weir_plan_root(plan) ? WEIR_FOREVER : 0;

	check_stack_depth();
	for (int id = node->id + 1; id < plan->nnodes; id++)
	{
		const PlanNode *reader = plan->nodes[id];

		for (int i = 0; i < reader->ninputs; i++)
		{
			const Deadline *deadline = weir_plan_admission(reader, i);
			int64 span;

			if (reader->inputs[i] != node)
				continue;
			if (reader->kind == NODE_MAP)
				span = taken_for(plan, reader, base, bounds_sessions);
			else if (deadline == NULL || !weir_deadline_comes(deadline) ||
					 node->traits[deadline->column].base != base)
				return WEIR_FOREVER;
			else if (reader->kind == NODE_SESSION)
				span =
					bounds_sessions ? session_span((const AggregateNode *) reader) : WEIR_FOREVER;
			else
			{
				/* Twice, since months and days are not all of one length. */
				span = (int64) Min(weir_plan_window_length(deadline->floor), WEIR_FOREVER / 2) * 2;
				if (reader->kind == NODE_HOP)
					span = weir_time_add(span, ((const AggregateNode *) reader)->size);
				span = weir_time_add(span, deadline->grace);
			}
			longest = Max(longest, span);
		}
	}
	return longest;
}

static bool
reads_updating_view(const ViewPlan *plan)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		const InputNode *node = (const InputNode *) plan->nodes[id];

		if (node->node.kind == NODE_INPUT && node->node.updating &&
			plan->inputs[node->input].kind == INPUT_VIEW)
			return true;
	}
	return false;
}

/*
 * A map would forget the row of 10:05 as the watermark passes that, and from then on
 * reject its changes.  But if the row is a table's or another view's, and the map feeds
 * a grouping by the hour, it can be updated until 11:00.  So the map remembers for as
 * long as its readers take changes.
 *
 * If that has no known end, a table's row is remembered until it is deleted.  A view's
 * rows may never be, so then the map keeps to its own deadline, or for a session to
 * SESSION_GAPS gaps more.
 */
void
weir_plan_prolong_memories(const Planner *planner)
{
	const ViewPlan *plan = planner->plan;
	bool has_timed_table = planner->view->options.times != NIL;

	if (!has_timed_table && !reads_updating_view(plan))
		return;
	for (int id = 0; id < plan->nnodes; id++)
	{
		MapNode *map = (MapNode *) plan->nodes[id];
		int base;
		int64 span;

		if (map->node.kind != NODE_MAP || map->settled.floor == NULL ||
			map->settled.floor->clock == CLOCK_POSITION)
			continue;
		base = map->node.inputs[0]->traits[map->settled.column].base;
		span = base > 0 ? taken_for(plan, &map->node, base, !has_timed_table) : WEIR_FOREVER;
		if (span == WEIR_FOREVER && has_timed_table)
			map->settled.floor = NULL;
		else if (span != WEIR_FOREVER && span > map->settled.grace &&
				 (has_timed_table || weir_plan_rule_applies(planner, "longer memories")))
			map->settled.grace = span;
	}
}
