/*
 * frozen.c
 *		Finds where a query reads the clock once, and refuses that or says so.
 *
 * A value is "frozen" if it is computed from such a reading.  It stays so through
 * functions, aggregates and the columns of subqueries, up to a comparison or to the
 * view's result.  In "WHERE ends IS NULL OR ends > now()" that is "ends > now()".
 *
 * A frozen comparison is an error in a live view, and gets a WARNING in any other.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "plan/clock.h"
#include "plan/motion.h"

/* One level of the query, and its enclosing ones. */
typedef struct Scope
{
	Planner *planner;
	struct Scope *outer;
	Query *query;
	Bitmapset **columns; /* by range table entry, those that are frozen */
	List *ctes;			 /* the same by CTE, as far as they have been read */
	List *slides;		 /* its conditions that slide */
	bool in_part;		 /* the expression at hand is within a moving part */
	bool found;			 /* for the walker: whether a child is frozen */
	List **quoted;
} Scope;

/* For an entry all of whose columns are frozen. */
#define ALL_COLUMNS 0

/* The varno for the rows of the subquery in "now() > ALL (subquery)". */
#define SUBQUERY_OUTPUT 0

typedef struct Quoting
{
	const Scope *scope;
	List *names;
} Quoting;

static Bitmapset *scan_query(Query *query, Scope outer);

static const Scope *
scope_at(const Scope *scope, Index levels_up)
{
	while (levels_up-- > 0)
		scope = scope->outer;
	return scope;
}

/* Makes a named column of whatever cannot be printed without its query. */
static Node *
name_operands(Node *node, Quoting *quoting)
{
	const Var *var = (const Var *) node;
	char *name;
	int column = 0;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && var->varno != SUBQUERY_OUTPUT)
		name = get_rte_attribute_name(
			rt_fetch(var->varno, scope_at(quoting->scope, var->varlevelsup)->query->rtable),
			var->varattno);
	else if (IsA(node, WindowFunc))
		name = get_func_name(((WindowFunc *) node)->winfnoid);
	else if (IsA(node, SubLink) || IsA(node, Param) || IsA(node, Var))
		name = "subquery";
	else if (IsA(node, FieldSelect) && exprType((Node *) ((FieldSelect *) node)->arg) == RECORDOID)
		name = "field";
	else
		return expression_tree_mutator(node, name_operands, quoting);

	quoting->names = list_append_unique(quoting->names, makeString(name));
	while (strcmp(strVal(list_nth(quoting->names, column)), name) != 0)
		column++;
	return (Node *) makeVar(1, (AttrNumber) (column + 1), exprType(node), exprTypmod(node),
							exprCollation(node), 0);
}

static char *
quote(const Scope *scope, Node *expr)
{
	Quoting quoting = {scope};
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	PlannedStmt *statement = makeNode(PlannedStmt);
	char *text;

	if (IsA(expr, SubLink) && ((SubLink *) expr)->testexpr != NULL)
		expr = ((SubLink *) expr)->testexpr;
	expr = name_operands(expr, &quoting);
	entry->rtekind = RTE_VALUES;
	entry->eref = makeAlias("operands", quoting.names);
	statement->rtable = list_make1(entry);
	text = deparse_expression(
		expr, deparse_context_for_plan_tree(statement, list_make1(entry->eref->aliasname)), false,
		false);
	return IsA(expr, OpExpr) ? pnstrdup(text + 1, strlen(text) - 2) : text;
}

static void
report_comparison(const Scope *scope, Node *comparison)
{
	Planner *planner = scope->planner;
	const char *view = get_rel_name(planner->view->relid);
	char *text = quote(scope, comparison);

	if (weir_clock_is_live(planner))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("continuous view \"%s\" cannot keep \"%s\" moving with the clock", view, text),
			errdetail("It cannot be worked out for each row when the outcome will change."),
			errhint("Compare one clock with values of the row, as in \"ts + ttl > now()\" or "
					"\"max(ts) < now() - interval '1 minute'\"."));
	if (list_member(*scope->quoted, makeString(text)))
		return;
	*scope->quoted = lappend(*scope->quoted, makeString(text));
	weir_plan_remark(
		planner, WARNING,
		psprintf("continuous view \"%s\" reads the clock only once for \"%s\"", view, text),
		"The outcome for a row stays as it was when that row came.",
		planner->view->options.final
			? "With emit = 'updates' and the option clock = 'live', it changes as time passes."
			: "With the option clock = 'live', it changes as time passes.");
}

static bool scan(Node *node, Scope *scope);

static bool
scan_child(Node *node, Scope *scope)
{
	bool before = scope->found;

	scope->found = scan(node, scope) || before;
	return false;
}

static bool
scan_children(Node *node, Scope scope)
{
	scope.found = false;
	expression_tree_walker(node, scan_child, &scope);
	return scope.found;
}

static bool
is_frozen_column(const Scope *scope, const Var *var)
{
	const Bitmapset *columns = scope_at(scope, var->varlevelsup)->columns[var->varno];

	if (var->varattno <= 0)
		return var->varattno == 0 && !bms_is_empty(columns);
	return bms_is_member(ALL_COLUMNS, columns) || bms_is_member(var->varattno, columns);
}

/* The clock's side of a condition that slides does not count, but the row's side may. */
static bool
has_frozen_value(const OpExpr *slide, Scope *scope)
{
	bool left = scan(linitial(slide->args), scope);

	return scan(lsecond(slide->args), scope) && left;
}

static Node *
outputs_as_vars(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink))
		return node;
	if (IsA(node, Param))
		return (Node *) makeVar(SUBQUERY_OUTPUT, 1, exprType(node), exprTypmod(node),
								exprCollation(node), 0);
	return expression_tree_mutator(node, outputs_as_vars, NULL);
}

/* Whether the value of an expression is frozen.  Reports the comparisons in it that are. */
static bool
scan(Node *node, Scope *scope)
{
	Scope inner = *scope;
	bool frozen;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return is_frozen_column(scope, (Var *) node);
	if (IsA(node, Query))
		return !bms_is_empty(scan_query((Query *) node, *scope));
	if (IsA(node, CaseExpr))
		node = (Node *) weir_plan_searched_case((CaseExpr *) node);

	/* The test becomes the condition of a join, which can move. */
	if (IsA(node, SubLink) && weir_plan_is_streaming(scope->planner, ((SubLink *) node)->subselect))
		((SubLink *) node)->testexpr = outputs_as_vars(((SubLink *) node)->testexpr, NULL);
	if (IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, SubLink))
		inner.in_part = false;
	else if (weir_clock_is_live(scope->planner) && !inner.in_part)
		inner.in_part = weir_clock_is_part(node);
	if (list_member_ptr(scope->slides, node))
		frozen = has_frozen_value((OpExpr *) node, &inner);
	else
		frozen = scan_children(node, inner) || (!inner.in_part && weir_clock_is_read_by(node));

	if (!frozen || IsA(node, List) || IsA(node, TargetEntry) || IsA(node, RangeTblFunction) ||
		IsA(node, TableFunc) || IsA(node, FromExpr) || IsA(node, JoinExpr) ||
		exprType(node) != BOOLOID)
		return frozen;
	if (!IsA(node, NullTest) &&
		!(IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK))
		report_comparison(scope, node);
	return false;
}

static void
add_slides(Scope *scope, Node *conditions)
{
	ListCell *cell;

	foreach(cell, weir_plan_conjuncts(conditions))
		if (weir_plan_slides(lfirst(cell)))
			scope->slides = lappend(scope->slides, lfirst(cell));
}

/* Returns whether a part of FROM has a streaming input.  A lookup's own conditions do not slide. */
static bool
find_slides(Scope *scope, Node *tree)
{
	const JoinExpr *join = (const JoinExpr *) tree;
	bool left;
	bool right;

	if (IsA(tree, RangeTblRef))
		return weir_plan_entry_is_streaming(
			scope->planner, rt_fetch(((RangeTblRef *) tree)->rtindex, scope->query->rtable));
	left = find_slides(scope, join->larg);
	right = find_slides(scope, join->rarg);
	if (join->jointype == JOIN_LEFT ? right : join->jointype == JOIN_RIGHT ? left : left || right)
		add_slides(scope, join->quals);
	return left || right;
}

static Bitmapset *
scan_entry(const RangeTblEntry *entry, Scope *scope)
{
	ListCell *cell;

	if (entry->rtekind == RTE_SUBQUERY)
		return scan_query(entry->subquery, *scope);
	if (entry->rtekind == RTE_CTE)
	{
		const Scope *owner = scope_at(scope, entry->ctelevelsup);

		foreach(cell, owner->ctes)
			if (strcmp(list_nth_node(CommonTableExpr, owner->query->cteList,
									 foreach_current_index(cell))
						   ->ctename,
					   entry->ctename) == 0)
				return lfirst(cell);
		return NULL;
	}
	return scan((Node *) list_make3(entry->functions, entry->tablefunc, entry->values_lists), scope)
			   ? bms_make_singleton(ALL_COLUMNS)
			   : NULL;
}

/* The numbers of the frozen entries of a query's select list. */
static Bitmapset *
scan_query(Query *query, Scope outer)
{
	Scope scope = {outer.planner, &outer, query, .quoted = outer.quoted};
	Bitmapset *frozen = NULL;
	ListCell *cell;

	scope.columns = palloc0((list_length(query->rtable) + 1) * sizeof(Bitmapset *));
	if (!weir_plan_is_streaming(scope.planner, (Node *) query))
		weir_flatten_query(query);
	else if (!weir_clock_is_live(scope.planner))
	{
		foreach(cell, query->jointree->fromlist)
			find_slides(&scope, lfirst(cell));
		add_slides(&scope, query->jointree->quals);
		add_slides(&scope, query->havingQual);
	}

	foreach(cell, query->cteList)
		scope.ctes = lappend(
			scope.ctes, scan_query((Query *) lfirst_node(CommonTableExpr, cell)->ctequery, scope));
	foreach(cell, query->rtable)
	{
		Bitmapset *columns = scan_entry(lfirst(cell), &scope);

		scope.columns[foreach_current_index(cell) + 1] = columns;
		if (query->setOperations)
			frozen = bms_add_members(frozen, columns);
	}
	scan((Node *) list_make2(query->jointree, query->havingQual), &scope);
	foreach(cell, query->targetList)
		if (scan(lfirst(cell), &scope))
			frozen = bms_add_member(frozen, lfirst_node(TargetEntry, cell)->resno);
	return frozen;
}

static bool
has_clock_anywhere(Node *node, void *context)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, has_clock_anywhere, NULL, QTW_IGNORE_JOINALIASES);
	return node != NULL &&
		   (weir_clock_is_read_by(node) || expression_tree_walker(node, has_clock_anywhere, NULL));
}

/* now() by itself stamps a row, as it would in an INSERT.  now() - ts looks as if it would grow. */
static void
report_result(Planner *planner, const TargetEntry *target)
{
	const char *view = get_rel_name(planner->view->relid);

	if (!weir_clock_is_live(planner) && weir_plan_vars((Node *) target->expr, NULL, NULL) == NIL)
		return;
	weir_plan_remark(
		planner, NOTICE,
		target->resjunk
			? psprintf("continuous view \"%s\" reads the clock only once for a key", view)
			: psprintf("continuous view \"%s\" reads the clock only once for column \"%s\"", view,
					   target->resname),
		"Its value for a row stays as it was when that row came.",
		"Keep the time itself in the view, and compare it with the clock when you read it.");
}

void
weir_clock_check_frozen(Planner *planner, Query *query)
{
	List *quoted = NIL;
	Bitmapset *frozen;
	int resno = -1;

	if (!has_clock_anywhere((Node *) query, NULL))
		return;
	frozen = scan_query(copyObject(query), (Scope){planner, .quoted = &quoted});
	while ((resno = bms_next_member(frozen, resno)) >= 0)
		report_result(planner, get_tle_by_resno(query->targetList, (AttrNumber) resno));
}
