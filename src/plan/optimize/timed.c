/*
 * timed.c
 *		Keeps the joins between inputs with event time bounded.
 *
 * Rows lose their floors in a join that has no bound in time, and no later join can
 * free its state then.  In
 *
 *		FROM a, t, b WHERE a.k = t.k AND a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + '1 min'
 *
 * the streams a and b must therefore meet before the table t does.  That counts for
 * more than any statistics.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "catalog/stream.h"
#include "plan/optimize/optimize.h"

static bool
has_event_time(const PlanNode *node, int column)
{
	return column >= 0 && node->traits[column].floor != NULL &&
		   node->traits[column].floor->clock != CLOCK_POSITION;
}

static bool
any_has_event_time(const PlanNode *node)
{
	return has_event_time(node, weir_plan_time_column(node, NULL, node->desc->natts));
}

static bool
reads_event_time(Node *node, Planner *planner)
{
	const RangeTblEntry *entry = (const RangeTblEntry *) node;
	const StreamOptions *stream;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_event_time, planner,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, reads_event_time, planner);
	if (entry->rtekind == RTE_NAMEDTUPLESTORE)
		return entry->enrtuples >= 0 && any_has_event_time(weir_plan_given_node(planner, entry));
	if (entry->rtekind != RTE_RELATION)
		return false;
	if ((stream = weir_stream_options(entry->relid)) != NULL)
		return stream->time != InvalidAttrNumber;
	if (weir_view_time_column(&planner->view->options, entry->relid) != InvalidAttrNumber)
		return true;
	return weir_is_view(entry->relid) &&
		   any_has_event_time(weir_plan_root(weir_plan_upstream(planner, entry->relid)));
}

/* Whether any of the relations reads an input that has event time. */
bool
weir_optimize_is_timed(const Level *level, Relids relids)
{
	int rti = -1;

	while ((rti = bms_next_member(relids, rti)) >= 0)
		if (range_table_entry_walker(rt_fetch(rti, level->query->rtable), reads_event_time,
									 level->planner,
									 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES))
			return true;
	return false;
}

static bool
uses_event_time(const Rows *rows, Expr *expr)
{
	ListCell *cell;

	foreach(cell, weir_plan_vars((Node *) expr, NULL, NULL))
		if (has_event_time(rows->node, weir_plan_find_column(rows, lfirst(cell))))
			return true;
	return false;
}

static bool
is_over(Expr *expr, Relids relids)
{
	Relids used = weir_plan_relids((Node *) expr);

	return !bms_is_empty(used) && bms_is_subset(used, relids);
}

/*
 * Whether the conditions tie the event time of the rows, which have the given relations,
 * to the added ones.  A single comparison without a key does not count: it would pair
 * each row with half of the others.
 */
bool
weir_optimize_joins_in_time(const Level *level, const Rows *rows, Relids relids, Relids added,
							List *conditions)
{
	int nbounds = 0;
	bool has_key = false;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Expr *sides[2];
		bool strict;
		bool equates = weir_plan_equality(lfirst(cell), sides);
		int own;

		if (!equates && !weir_plan_comparison(lfirst(cell), &sides[0], &sides[1], &strict))
			continue;
		own = is_over(sides[0], relids) ? 0 : 1;
		if (!is_over(sides[own], relids) || !is_over(sides[1 - own], added))
			continue;
		has_key |= equates;
		nbounds += uses_event_time(rows, sides[own]) ? 1 : 0;
	}
	return nbounds >= (has_key ? 1 : 2) && weir_optimize_is_timed(level, added);
}
