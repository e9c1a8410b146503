/*
 * clock_values.c
 *		Moves a subquery's readings of the clock to where its result is used.
 *
 *		SELECT * FROM (SELECT id, now() - ts AS age FROM s) x WHERE age < '1 min'
 *		SELECT * FROM (SELECT id, NULL, ts FROM s) x WHERE now() - ts < '1 min'
 *
 *		ts > (SELECT now() - ttl FROM settings)
 *		ts > CASE WHEN (SELECT true FROM settings) THEN now() - (SELECT ttl FROM settings) END
 *
 * No column can hold an age as it grows, but the comparison can be kept moving.  This
 * is for live views only.  What it leaves, such as an age that is grouped by, frozen.c
 * refuses if it is compared.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "plan/clock.h"
#include "plan/rewrite/query.h"
#include "plan/shared.h"

/* A subquery in FROM, as entry rti; or with no entry a scalar one. */
typedef struct Lifting
{
	Query *subquery;
	RangeTblEntry *entry;
	int rti;
	List *keys;	  /* of its GROUP BY */
	List *lifted; /* by column, what takes the place of its Var, or NULL */
} Lifting;

static Lifting
begin_lifting(Query *subquery, RangeTblEntry *entry, int rti)
{
	return (Lifting){subquery, entry, rti,
					 get_sortgrouplist_exprs(subquery->groupClause, subquery->targetList)};
}

/* A moving part can be a column, but one that needs no rows would only cost a join. */
static bool
should_lift(const Lifting *lifting, const TargetEntry *target)
{
	Node *expr = (Node *) target->expr;

	return lifting->subquery->setOperations == NULL &&
		   !weir_plan_is_shared_volatile(lifting->subquery) && !target->resjunk &&
		   target->ressortgroupref == 0 && weir_clock_is_in(expr) &&
		   !weir_clock_is_in((Node *) lifting->keys) && !expression_returns_set(expr) &&
		   (lifting->subquery->rtable == NIL || !weir_clock_is_part(expr));
}

/* The value of an expression of the subquery, for the query around it. */
static Expr *
fetch(const Lifting *lifting, Expr *expr)
{
	Query *scalar;
	TargetEntry *column;

	if (lifting->entry == NULL)
	{
		scalar = copyObject(lifting->subquery);
		linitial_node(TargetEntry, scalar->targetList)->expr = expr;
		return weir_expr_subquery(scalar);
	}
	column = weir_query_column(lifting->subquery, expr);
	while (list_length(lifting->entry->eref->colnames) < column->resno)
		lifting->entry->eref->colnames = lappend(
			lifting->entry->eref->colnames,
			makeString(pstrdup(IsA(expr, Var) && ((Var *) expr)->varlevelsup == 0
								   ? get_rte_attribute_name(
										 rt_fetch(((Var *) expr)->varno, lifting->subquery->rtable),
										 ((Var *) expr)->varattno)
								   : "value")));
	return (Expr *) makeVarFromTargetEntry(lifting->rti, column);
}

static Node *
fetch_operands(Node *node, Lifting *lifting)
{
	if (node == NULL || IsA(node, Const))
		return node;
	if (weir_query_level_of(node) >= 0 || IsA(node, WindowFunc) || IsA(node, SubLink) ||
		list_member(lifting->keys, node) ||
		(IsA(node, FuncExpr) && !weir_clock_is_in(node) && contain_volatile_functions(node)))
		return (Node *) fetch(lifting, (Expr *) node);
	return expression_tree_mutator(node, fetch_operands, lifting);
}

/* Where the subquery has no row, its column is NULL whatever the clock says. */
static Expr *
lift(Lifting *lifting, Expr *expr, bool may_be_absent)
{
	expr = (Expr *) fetch_operands((Node *) expr, lifting);
	if (!may_be_absent)
		return expr;
	return weir_expr_when(fetch(lifting, (Expr *) makeBoolConst(true, false)), expr, NULL);
}

static Node *
replace_column(Var *var, replace_rte_variables_context *context)
{
	const Lifting *lifting = context->callback_arg;
	Node *value = var->varattno <= list_length(lifting->lifted)
					  ? copyObject(list_nth(lifting->lifted, var->varattno - 1))
					  : NULL;

	if (value == NULL)
		return (Node *) copyObject(var);
	IncrementVarSublevelsUp(value, (int) var->varlevelsup, 0);
	return value;
}

static bool
has_joins(const Query *query, bool outer_only)
{
	ListCell *cell;

	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_JOIN &&
			(!outer_only || lfirst_node(RangeTblEntry, cell)->jointype != JOIN_INNER))
			return true;
	return false;
}

static void
lift_from_entry(Planner *planner, Query *query, int rti)
{
	RangeTblEntry *entry = rt_fetch(rti, query->rtable);
	Lifting lifting = begin_lifting(entry->subquery, entry, rti);
	int ncolumns = count_nonjunk_tlist_entries(entry->subquery->targetList);
	bool any = false;

	if (weir_plan_whole_row_var(&(Level){planner, query}, rti) != NULL)
		return;
	for (int i = 0; i < ncolumns; i++)
	{
		TargetEntry *target = list_nth(entry->subquery->targetList, i);
		Expr *value = target->expr;
		bool lifts = should_lift(&lifting, target);

		if (lifts)
			target->expr = weir_plan_null_like((Node *) value);
		lifting.lifted =
			lappend(lifting.lifted, lifts ? lift(&lifting, value, has_joins(query, true)) : NULL);
		any |= lifts;
	}
	if (!any)
		return;

	/* It may no longer be like the other copies of its WITH query. */
	entry->subquery->queryId = 0;
	*query =
		*(Query *) replace_rte_variables((Node *) query, rti, 0, replace_column, &lifting, NULL);
}

static Node *
lift_from_scalars(Node *node, void *context)
{
	const SubLink *link = (const SubLink *) node;
	Query *subquery;
	Lifting lifting;

	if (node == NULL || IsA(node, Query))
		return node;
	if (!IsA(node, SubLink) || link->subLinkType != EXPR_SUBLINK)
		return expression_tree_mutator(node, lift_from_scalars, NULL);
	subquery = castNode(Query, link->subselect);
	lifting = begin_lifting(subquery, NULL, 0);
	if (!should_lift(&lifting, linitial(subquery->targetList)))
		return node;
	return (Node *) lift(&lifting, linitial_node(TargetEntry, subquery->targetList)->expr,
						 subquery->rtable != NIL || subquery->jointree->quals ||
							 subquery->havingQual || weir_query_limits(subquery));
}

static bool
lift_in_levels(Node *node, Planner *planner)
{
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, lift_in_levels, planner);
	CHECK_FOR_INTERRUPTS();
	query_tree_walker(query, lift_in_levels, planner, QTW_IGNORE_JOINALIASES);

	/* A level that goes to PostgreSQL's planner still has the Vars of its joins. */
	if (query->setOperations || (has_joins(query, false) && !weir_plan_is_streaming(planner, node)))
		return false;
	for (int rti = 1; rti <= list_length(query->rtable); rti++)
		if (rt_fetch(rti, query->rtable)->rtekind == RTE_SUBQUERY)
			lift_from_entry(planner, query, rti);
	query_tree_mutator(query, lift_from_scalars, NULL, WEIR_MUTATE_LEVEL);
	weir_plan_check_size(query);
	return false;
}

void
weir_clock_lift_values(Planner *planner, Query *query)
{
	lift_in_levels((Node *) query, planner);
}
