/*
 * remarks.c
 *		Tells the author of a new query where its view will differ from its SELECT.
 *
 * A query may be planned several times over, so the planner only collects remarks.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "operator/over/over.h"
#include "plan/clock.h"

typedef struct Remark
{
	int level;
	const char *message;
	const char *detail;
	const char *hint;
} Remark;

/* What a query reads that no change of its inputs speaks for. */
typedef struct Unwatched
{
	const Planner *planner;
	List *tables;
	List *functions;
	Oid asks_storage; /* a function that tells how a value is stored */
} Unwatched;

void
weir_plan_remark(const Planner *planner, int level, const char *message, const char *detail,
				 const char *hint)
{
	Remark *remark = palloc(sizeof(Remark));

	*remark = (Remark){level, message, detail, hint};
	planner->plan->remarks = lappend(planner->plan->remarks, remark);
}

void
weir_plan_report(const ViewPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->remarks)
	{
		const Remark *remark = lfirst(cell);

		ereport(remark->level, errmsg("%s", remark->message), errdetail("%s", remark->detail),
				errhint("%s", remark->hint));
	}
}

static bool
note_function(Oid function, void *context)
{
	Unwatched *unwatched = context;

	if (function == F_PG_COLUMN_COMPRESSION || function == F_PG_COLUMN_SIZE)
		unwatched->asks_storage = function;
	if (function >= FirstNormalObjectId && func_volatile(function) != PROVOLATILE_IMMUTABLE)
		unwatched->functions = list_append_unique_oid(unwatched->functions, function);
	return false;
}

static bool
find_unwatched(Node *node, Unwatched *unwatched)
{
	const RangeTblEntry *entry = (const RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_unwatched, unwatched,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	if (IsA(node, RangeTblEntry))
	{
		if (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
			!weir_plan_entry_is_streaming(unwatched->planner, entry))
			unwatched->tables = list_append_unique_oid(unwatched->tables, entry->relid);
		return false;
	}

	/* What reads the clock has been kept moving, or remarked on. */
	if (!weir_clock_is_read_by(node))
		check_functions_in_node(node, note_function, unwatched);
	return expression_tree_walker(node, find_unwatched, unwatched);
}

static bool
has_input(const ViewPlan *plan, InputKind kind)
{
	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].kind == kind)
			return true;
	return false;
}

static void
remark_on_table(const Planner *planner, const char *view, Oid table)
{
	char kind = get_rel_relkind(table);
	const char *hint = "Name it in option \"follow\".";

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		hint = "Keep its rows in an ordinary table, and name that in option \"follow\".";
	else if (planner->view->options.times != NIL)
		hint = "Name its time column in option \"time\" too, or join it when you read the view.";
	weir_plan_remark(
		planner, NOTICE,
		psprintf("continuous view \"%s\" does not follow table \"%s\"", view, get_rel_name(table)),
		"The table is looked up when a row comes, and later changes to it leave that row alone.",
		hint);
}

/* An event is joined to the world as it then was.  Without events, nobody expects that. */
static void
remark_on_unwatched(const Planner *planner, const char *view)
{
	const ViewPlan *plan = planner->plan;
	bool tables_alone = !has_input(plan, INPUT_STREAM) && !has_input(plan, INPUT_VIEW);
	Unwatched unwatched = {planner};
	ListCell *cell;

	/* The first is the whole query. */
	find_unwatched(linitial(plan->privileges), &unwatched);
	foreach(cell, has_input(plan, INPUT_STREAM) ? NIL : unwatched.tables)
		remark_on_table(planner, view, lfirst_oid(cell));
	foreach(cell, tables_alone || weir_clock_is_live(planner) ? unwatched.functions : NIL)
		weir_plan_remark(planner, NOTICE,
						 psprintf("continuous view \"%s\" calls %s only when a row changes", view,
								  format_procedure(lfirst_oid(cell))),
						 "The function is not immutable, and a change to what it reads does not "
						 "reach the view.",
						 "Write what it reads into the query, as a join or a subquery. If it "
						 "depends on its arguments alone, declare it IMMUTABLE.");
	if (OidIsValid(unwatched.asks_storage) && has_input(plan, INPUT_TABLE))
		weir_plan_remark(
			planner, NOTICE,
			psprintf("continuous view \"%s\" calls %s() on copies of its tables' values", view,
					 get_func_name(unwatched.asks_storage)),
			"A copy is not compressed or stored as the original is.",
			"For the size of the value itself, use octet_length().");
}

/* A final view cannot show that a row has no next one, unless the search for it has an end. */
static bool
waits_for_next_row(const PlanNode *node)
{
	return node->kind == NODE_NEIGHBOUR && ((const JoinNode *) node)->type == JOIN_LEFT &&
		   !node->updating;
}

static bool
holds_rows_for_ever(const PlanNode *node)
{
	const OverNode *over = (const OverNode *) node;

	return node->kind == NODE_OVER && over->in_order &&
		   weir_over_delay(over->window, over->functions) == WEIR_FOREVER;
}

/* Such a join takes no late rows, whatever "correct_for" says. */
static bool
joins_in_time(const ViewPlan *plan)
{
	for (int id = 0; id < plan->nnodes; id++)
	{
		const JoinNode *join = (const JoinNode *) plan->nodes[id];

		if (weir_node_is_join(&join->node) &&
			(join->sides[0].admit.floor != NULL || join->sides[1].admit.floor != NULL))
			return true;
	}
	return false;
}

void
weir_plan_add_remarks(const Planner *planner)
{
	const char *view = get_rel_name(planner->view->relid);
	bool holds_rows = false;
	bool awaits_next = false;

	remark_on_unwatched(planner, view);
	for (int id = 0; id < planner->plan->nnodes; id++)
	{
		holds_rows |= holds_rows_for_ever(planner->plan->nodes[id]);
		awaits_next |= waits_for_next_row(planner->plan->nodes[id]);
	}
	if (awaits_next)
		weir_plan_remark(
			planner, NOTICE,
			psprintf("continuous view \"%s\" holds back the last row of each key", view),
			"A row waits until a next one comes, which may be never.",
			"Give the subquery an upper bound in time, or use emit = 'updates'.");
	if (holds_rows)
		weir_plan_remark(
			planner, NOTICE,
			psprintf("continuous view \"%s\" holds back the last rows of each partition", view),
			"For lead(), or a frame of ROWS or GROUPS FOLLOWING, a row waits until later rows "
			"come, which may be never.",
			"Look back with lag(), or set a deadline with a frame: nth_value(x, 2) OVER (... RANGE "
			"BETWEEN CURRENT ROW AND '1 hour' FOLLOWING).");
	if (planner->view->options.times != NIL && !planner->view->options.final &&
		joins_in_time(planner->plan))
		weir_plan_remark(
			planner, NOTICE,
			psprintf("continuous view \"%s\" takes no changes to rows behind the watermark", view),
			"It joins rows by event time. There an insert or update is late, and a deleted row goes on counting.",
			"Option \"lateness\" says for how long rows can change. Without option \"time\", every change counts.");
	if (planner->bounds_admit)
		weir_plan_remark(
			planner, NOTICE,
			psprintf("a bound on the clock only admits events to continuous view \"%s\"", view),
			"An event that has met the bound never slides out of a final row. One that meets it only after its window has closed is late.",
			"Option \"keep\" removes old rows.");
}
