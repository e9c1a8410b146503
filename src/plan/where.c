/*
 * where.c
 *		Plans conditions: plain filters, sliding windows and subqueries.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "plan/clock.h"
#include "plan/rewrite/query.h"

/* A comparison of a row's value with something that rises with a clock. */
typedef struct Slide
{
	Expr *value;
	const Floor *limit;
	ClockUse use;
	bool begins;
} Slide;

static Node *
zero_clock(Node *node, void *context)
{
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, zero_clock, NULL);
	return (Node *) makeConst(exprType(node), -1, InvalidOid, sizeof(int64), Int64GetDatum(0),
							  false, FLOAT8PASSBYVAL);
}

static bool
read_limit(Slide *slide, Expr *limit)
{
	if (weir_query_refers_up((Node *) limit, 0) || checkExprHasSubLink((Node *) limit) ||
		contain_aggs_of_level((Node *) limit, 0))
		return false;
	slide->use = (ClockUse){0};
	limit = (Expr *) weir_clock_replace((Node *) limit, &slide->use);
	if (slide->use.count != 1)
		return false;
	limit = expression_planner(limit);
	slide->limit = weir_plan_limit(
		limit, weir_floor_clock(slide->use.type == INT8OID ? CLOCK_INTEGER : CLOCK_TIMESTAMP));
	if (slide->limit == NULL)
		return false;

	/* A limit that fails just stands still, so raise now what it always would: a misspelt zone. */
	(void) evaluate_expr((Expr *) zero_clock((Node *) limit, NULL), exprType((Node *) limit), -1,
						 InvalidOid);
	return true;
}

static bool
read_slide(Node *condition, Slide *slide)
{
	Expr *lesser;
	Expr *greater;
	bool strict;

	if (!weir_plan_comparison(condition, &lesser, &greater, &strict))
		return false;
	if (read_limit(slide, lesser))
		slide->begins = false;
	else if (read_limit(slide, greater))
		slide->begins = true;
	else
		return false;

	/* The clock has overtaken a value equal to it for value > clock and for value <= clock. */
	slide->value = slide->begins ? lesser : greater;
	if (strict != slide->begins)
		slide->limit = weir_floor_shift(slide->limit, 1);
	return true;
}

bool
weir_plan_slides(Node *condition)
{
	Slide slide;

	return read_slide(condition, &slide);
}

static void
plan_slide(Level *level, Rows *rows, const Slide *slide)
{
	int column = weir_plan_extend(level, rows, list_make1(slide->value))[0];
	const PlanNode *input = rows->node;

	weir_plan_expire(rows, column, slide->limit, weir_clock_input(level->planner, &slide->use),
					 slide->begins);
	level->planner->has_slides = true;

	/* A row that begins after its window has closed is late for that window. */
	if (level->planner->bounds_admit && !input->updating)
	{
		((ExpireNode *) rows->node)->admits = !slide->begins;
		memcpy(rows->node->traits, input->traits, input->desc->natts * sizeof(ColumnTraits));
		rows->node->updating = false;
		rows->node->grows = input->grows;
	}
}

static void
plan_plain(Level *level, Rows *rows, List *conditions)
{
	List *exprs = rows->exprs;
	List *outputs = NIL;

	if (conditions == NIL)
		return;
	for (int i = 0; i < rows->node->desc->natts; i++)
		outputs = lappend(outputs, weir_plan_column_var(rows->node, i, 1));
	*rows =
		weir_plan_map(level, rows, (List *) weir_plan_bind(rows, (Node *) conditions, 1), outputs);
	rows->exprs = exprs;
}

/* Keeps the rows for which all conditions hold.  Those that need no state come first. */
void
weir_plan_filter(Level *level, Rows *rows, List *conditions)
{
	List *plain = NIL;
	List *looked_up = NIL;
	List *joined = NIL;
	List *slides = NIL;
	List *moving = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Node *condition = lfirst(cell);
		Slide *slide = palloc(sizeof(Slide));

		if (read_slide(condition, slide) &&
			!(weir_clock_is_live(level->planner) && weir_clock_is_in((Node *) slide->value)))
			slides = slide->begins ? lcons(slide, slides) : lappend(slides, slide);
		else if (weir_plan_is_streaming(level->planner, weir_plan_bind(rows, condition, 1)))
			joined = lappend(joined, condition);
		else if (weir_clock_is_wanted(level, rows, condition))
			moving = lappend(moving, condition);
		else if (checkExprHasSubLink(weir_plan_bind(rows, condition, 1)))
			looked_up = lappend(looked_up, condition);
		else
			plain = lappend(plain, condition);
	}

	plan_plain(level, rows, plain);
	if (looked_up != NIL)
		weir_plan_lookup(level, rows, NULL, JOIN_INNER, looked_up, NIL);
	foreach(cell, slides)
		plan_slide(level, rows, lfirst(cell));

	/* One at a time, as a condition may guard the next. */
	foreach(cell, moving)
	{
		weir_plan_clocks(level, rows, lfirst(cell));
		weir_plan_filter(level, rows, list_make1(lfirst(cell)));
	}
	foreach(cell, joined)
	{
		if (weir_plan_semi_join(level, rows, lfirst(cell)))
			continue;
		weir_plan_scalar_subqueries(level, rows, lfirst(cell));
		weir_plan_filter(level, rows, list_make1(lfirst(cell)));
	}
}
