/*
 * query.c
 *		Tools for taking Query trees apart and putting them together.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "parser/parse_clause.h"
#include "parser/parse_oper.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "plan/rewrite/query.h"

int
weir_query_level_of(const Node *node)
{
	if (IsA(node, Var))
		return (int) ((const Var *) node)->varlevelsup;
	if (IsA(node, Aggref))
		return (int) ((const Aggref *) node)->agglevelsup;
	if (IsA(node, GroupingFunc))
		return (int) ((const GroupingFunc *) node)->agglevelsup;
	return -1;
}

static bool
refers_up(Node *node, int *levels)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, refers_up, &(int){*levels + 1},
								 QTW_IGNORE_JOINALIASES);
	return weir_query_level_of(node) >= *levels || expression_tree_walker(node, refers_up, levels);
}

bool
weir_query_refers_up(Node *node, int levels)
{
	return query_or_expression_tree_walker(node, refers_up, &levels, QTW_IGNORE_JOINALIASES);
}

bool
weir_query_is_total(const Query *query)
{
	/* The shortest set comes first. */
	if (query->groupingSets)
		return linitial(expand_grouping_sets(query->groupingSets, false, -1)) == NIL;
	return weir_query_groups(query) && query->groupClause == NIL;
}

int64
weir_query_plain_limit(const Query *query)
{
	const Const *limit;

	if (query->limitCount == NULL || query->limitOffset ||
		query->limitOption == LIMIT_OPTION_WITH_TIES || !weir_plan_is_constant(query->limitCount))
		return -1;
	limit = weir_plan_constant(query->limitCount, "a LIMIT");
	return limit->constisnull ? -1 : Max(DatumGetInt64(limit->constvalue), -1);
}

void
weir_query_set_limit(Query *query, int64 limit)
{
	query->limitCount = (Node *) weir_expr_int8(limit);
	query->limitOption = LIMIT_OPTION_COUNT;
}

List *
weir_query_columns(const Query *query, Index rti)
{
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			vars = lappend(vars, makeVarFromTargetEntry((int) rti, lfirst(cell)));
	return vars;
}

List *
weir_query_entry_columns(const RangeTblEntry *entry, Index rti)
{
	List *vars = NIL;

	if (entry->rtekind == RTE_SUBQUERY)
		return weir_query_columns(entry->subquery, rti);
	for (int i = 0; i < list_length(entry->coltypes); i++)
		vars =
			lappend(vars, makeVar((int) rti, (AttrNumber) (i + 1), list_nth_oid(entry->coltypes, i),
								  list_nth_int(entry->coltypmods, i),
								  list_nth_oid(entry->colcollations, i), 0));
	return vars;
}

/* Makes an entry the last column.  Junk stays behind the columns, and is renumbered. */
static TargetEntry *
place_column(Query *query, TargetEntry *target)
{
	ListCell *cell;

	target->resjunk = false;
	query->targetList =
		list_insert_nth(query->targetList, count_nonjunk_tlist_entries(query->targetList), target);
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	return target;
}

TargetEntry *
weir_query_append(Query *query, Expr *expr)
{
	return place_column(query, makeTargetEntry(copyObject(expr), 0, NULL, false));
}

TargetEntry *
weir_query_column(Query *query, Expr *expr)
{
	for (int i = count_nonjunk_tlist_entries(query->targetList) - 1; i >= 0; i--)
		if (equal(list_nth_node(TargetEntry, query->targetList, i)->expr, expr))
			return list_nth(query->targetList, i);
	return weir_query_append(query, expr);
}

SortGroupClause *
weir_query_key(TargetEntry *target, List *targets)
{
	SortGroupClause *key = makeNode(SortGroupClause);

	key->tleSortGroupRef = assignSortGroupRef(target, targets);
	get_sort_group_operators(exprType((Node *) target->expr), false, false, false, &key->sortop,
							 &key->eqop, NULL, &key->hashable);
	return key;
}

static RangeTblRef *
add_entry(Query *query, RangeTblEntry *entry)
{
	RangeTblRef *item = makeNode(RangeTblRef);

	query->rtable = lappend(query->rtable, entry);
	item->rtindex = list_length(query->rtable);
	return item;
}

Query *
weir_query_without_from(void)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->jointree = makeFromExpr(NIL, NULL);
	return query;
}

Query *
weir_query_from(RangeTblEntry *entry)
{
	Query *query = weir_query_without_from();
	ListCell *cell;

	query->jointree->fromlist = list_make1(add_entry(query, entry));
	foreach(cell, weir_query_entry_columns(entry, 1))
	{
		int column = foreach_current_index(cell);

		query->targetList =
			lappend(query->targetList,
					makeTargetEntry(lfirst(cell), (AttrNumber) (column + 1),
									strVal(list_nth(entry->eref->colnames, column)), false));
	}
	return query;
}

/* An entry for a query that moves one level down, and so further from what it refers to. */
static RangeTblEntry *
subquery_entry(Query *query)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	List *names = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (!target->resjunk)
			names = lappend(names, makeString(target->resname ? target->resname : ""));
	}
	entry->rtekind = RTE_SUBQUERY;
	entry->eref = makeAlias("subquery", names);
	entry->inFromCl = true;

	/* The copy shares no Var between two places, which would then be moved twice. */
	entry->subquery = copyObject(query);
	IncrementVarSublevelsUp((Node *) entry->subquery, 1, 1);
	return entry;
}

void
weir_query_join(Query *query, Query *subquery)
{
	query->jointree->fromlist =
		lappend(query->jointree->fromlist, add_entry(query, subquery_entry(subquery)));
}

Query *
weir_query_wrap(Query *query)
{
	Query *outer = weir_query_from(subquery_entry(query));

	outer->hasRowSecurity = query->hasRowSecurity;
	return outer;
}

Query *
weir_query_nest(Query *query)
{
	*query = *weir_query_wrap(query);
	return linitial_node(RangeTblEntry, query->rtable)->subquery;
}

List *
weir_query_pass_order(Query *subquery, Index rti, List **targets)
{
	List *order = copyObject(subquery->sortClause);
	ListCell *cell;

	foreach(cell, order)
	{
		SortGroupClause *clause = lfirst(cell);
		TargetEntry *key = get_sortgroupclause_tle(clause, subquery->targetList);
		TargetEntry *passed;

		if (key->resjunk)
		{
			/* A further column would change what is distinct, but there the keys are columns. */
			Assert(subquery->distinctClause == NIL || subquery->hasDistinctOn);
			subquery->targetList = list_delete_ptr(subquery->targetList, key);
			place_column(subquery, key);
		}
		passed = makeTargetEntry((Expr *) makeVarFromTargetEntry((int) rti, key),
								 (AttrNumber) (list_length(*targets) + 1), NULL, true);
		*targets = lappend(*targets, passed);
		clause->tleSortGroupRef = assignSortGroupRef(passed, *targets);
	}
	return order;
}

Query *
weir_query_union_all(List *branches)
{
	Query *query;
	ListCell *cell;

	if (list_length(branches) == 1)
		return linitial(branches);
	query = weir_query_wrap(linitial(branches));
	query->setOperations = linitial(query->jointree->fromlist);
	query->jointree->fromlist = NIL;
	query->targetList = NIL;
	for_each_from(cell, branches, 1)
	{
		SetOperationStmt *operation = makeNode(SetOperationStmt);

		operation->op = SETOP_UNION;
		operation->all = true;
		operation->larg = query->setOperations;
		operation->rarg = (Node *) add_entry(query, subquery_entry(lfirst(cell)));
		query->setOperations = (Node *) operation;
	}
	foreach(cell, weir_query_widen(query, weir_query_columns(linitial(branches), 1)))
		weir_query_append(query, lfirst(cell));
	return query;
}

/* Returns the leftmost branch. */
static int
add_type(Node *operand, const Node *like)
{
	SetOperationStmt *operation = (SetOperationStmt *) operand;

	check_stack_depth();
	if (IsA(operand, RangeTblRef))
		return ((RangeTblRef *) operand)->rtindex;
	operation->colTypes = lappend_oid(operation->colTypes, exprType(like));
	operation->colTypmods = lappend_int(operation->colTypmods, -1);
	operation->colCollations = lappend_oid(operation->colCollations, exprCollation(like));
	add_type(operation->rarg, like);
	return add_type(operation->larg, like);
}

/* Returns the Vars by which the select list can refer to the new columns. */
List *
weir_query_widen(Query *query, List *exprs)
{
	const SetOperationStmt *operation = castNode(SetOperationStmt, query->setOperations);
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, exprs)
	{
		int leftmost = add_type(query->setOperations, lfirst(cell));

		vars = lappend(vars, makeVar(leftmost, (AttrNumber) list_length(operation->colTypes),
									 exprType(lfirst(cell)), -1, exprCollation(lfirst(cell)), 0));
	}
	return vars;
}

static Node *
replace_outputs(Node *node, List *columns)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return copyObject(list_nth(columns, ((Param *) node)->paramid - 1));
	if (node == NULL || IsA(node, SubLink))
		return node;
	return expression_tree_mutator(node, replace_outputs, columns);
}

Node *
weir_query_test(const SubLink *link, List *columns)
{
	return replace_outputs(link->testexpr, columns);
}

Expr *
weir_expr_int8(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  FLOAT8PASSBYVAL);
}

/* CASE WHEN condition THEN result ELSE otherwise END.  Without otherwise, that is NULL. */
Expr *
weir_expr_when(Expr *condition, Expr *result, Expr *otherwise)
{
	CaseWhen *when = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	when->expr = condition;
	when->result = result;
	when->location = -1;
	choice->casetype = exprType((Node *) result);
	choice->casecollid = exprCollation((Node *) result);
	choice->args = list_make1(when);
	choice->defresult = otherwise ? otherwise : weir_plan_null_like((Node *) result);
	choice->location = -1;
	return (Expr *) choice;
}

Expr *
weir_expr_coalesce(Expr *first, Expr *second)
{
	CoalesceExpr *choice = makeNode(CoalesceExpr);

	choice->coalescetype = exprType((Node *) first);
	choice->coalescecollid = exprCollation((Node *) first);
	choice->args = list_make2(first, second);
	choice->location = -1;
	return (Expr *) choice;
}

Expr *
weir_expr_is(Expr *expr, BoolTestType test)
{
	BooleanTest *result = makeNode(BooleanTest);

	result->arg = expr;
	result->booltesttype = test;
	result->location = -1;
	return (Expr *) result;
}

/* A value's text, which is equal to no other text. */
Expr *
weir_expr_spelling(Expr *value)
{
	CoerceViaIO *spelling = makeNode(CoerceViaIO);

	spelling->arg = value;
	spelling->resulttype = TEXTOID;
	spelling->resultcollid = C_COLLATION_OID;
	spelling->coerceformat = COERCE_IMPLICIT_CAST;
	spelling->location = -1;
	return (Expr *) spelling;
}

/* A scalar subquery. */
Expr *
weir_expr_subquery(Query *query)
{
	SubLink *link = makeNode(SubLink);

	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) query;
	link->location = -1;
	return (Expr *) link;
}

/* A plain call.  If its result has a collation, that is the first argument's. */
Aggref *
weir_expr_aggregate(Oid function, Oid type, List *args)
{
	Aggref *call = makeNode(Aggref);
	ListCell *cell;

	call->aggfnoid = function;
	call->aggtype = type;
	call->aggstar = args == NIL;
	call->aggkind = AGGKIND_NORMAL;
	call->aggsplit = AGGSPLIT_SIMPLE;
	call->aggno = call->aggtransno = call->location = -1;
	call->inputcollid = args ? exprCollation(linitial(args)) : InvalidOid;
	call->aggcollid = type_is_collatable(type) ? call->inputcollid : InvalidOid;
	foreach(cell, args)
	{
		call->aggargtypes = lappend_oid(call->aggargtypes, exprType(lfirst(cell)));
		call->args =
			lappend(call->args,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									NULL, false));
	}
	return call;
}
