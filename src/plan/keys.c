/*
 * keys.c
 *		Refuses keys that PostgreSQL accepts and then cannot compare.
 *
 * The parser takes any anonymous record for one that can be grouped and sorted,
 * and ROW(id, some_json) fails only once two rows have the same id.  In a view that
 * would be no fault of either row, so it would wait for ever.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "compat.h"
#include "plan/plan.h"

typedef struct KeyCheck
{
	List *queries; /* the innermost first */
	bool ordered;
} KeyCheck;

static bool check_records(Node *node, KeyCheck *check);

static void
check_field(Oid type, bool ordered)
{
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);

	if (type != RECORDOID && type != RECORDARRAYOID && type != UNKNOWNOID &&
		!OidIsValid(ordered ? entry->lt_opr : entry->eq_opr))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("could not identify an %s operator for type %s",
					   ordered ? "ordering" : "equality", format_type_be(type)),
				errdetail("It is a field of a record that the query %s by.",
						  ordered ? "sorts" : "groups or joins"),
				errhint("Cast the field to a type that has one, such as jsonb or text."));
}

/* Follows a column to the expressions that give it, in each branch of a set operation. */
static void
check_output(Query *query, AttrNumber column, KeyCheck check)
{
	ListCell *cell;

	check.queries = lcons(query, list_copy(check.queries));
	if (query->setOperations != NULL)
	{
		foreach(cell, query->rtable)
			if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
				check_output(lfirst_node(RangeTblEntry, cell)->subquery, column, check);
		return;
	}
	foreach(cell, query->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (column == InvalidAttrNumber && !target->resjunk)
			check_field(exprType((Node *) target->expr), check.ordered);
		if (column == InvalidAttrNumber ? !target->resjunk : target->resno == column)
			check_records((Node *) target->expr, &check);
	}
}

static void
check_var(const Var *var, KeyCheck check)
{
	RangeTblEntry *entry;
	ListCell *cell;

	check.queries = list_copy_tail(check.queries, (int) var->varlevelsup);
	entry = rt_fetch(var->varno, linitial_node(Query, check.queries)->rtable);
	if (entry->rtekind == RTE_SUBQUERY)
		check_output(entry->subquery, var->varattno, check);
	else if (entry->rtekind == RTE_JOIN && var->varattno > 0)
		check_records(list_nth(entry->joinaliasvars, var->varattno - 1), &check);
	else if (entry->rtekind == RTE_CTE && !entry->self_reference)
	{
		check.queries = list_copy_tail(check.queries, (int) entry->ctelevelsup);
		foreach(cell, linitial_node(Query, check.queries)->cteList)
			if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, entry->ctename) == 0)
				check_output((Query *) lfirst_node(CommonTableExpr, cell)->ctequery, var->varattno,
							 check);
	}
}

/* Goes down an expression for as long as it yields records. */
static bool
check_records(Node *node, KeyCheck *check)
{
	TupleDesc desc;

	check_stack_depth();
	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, CaseWhen))
		return check_records((Node *) ((CaseWhen *) node)->result, check);
	if (IsA(node, List) || IsA(node, TargetEntry))
		return expression_tree_walker(node, check_records, check);
	if (exprType(node) != RECORDOID && exprType(node) != RECORDARRAYOID)
		return false;
	if (IsA(node, Var))
		check_var((Var *) node, *check);
	else if (exprType(node) == RECORDOID && (desc = get_expr_result_tupdesc(node, true)) != NULL)
		for (int i = 0; i < desc->natts; i++)
			check_field(TupleDescAttr(desc, i)->atttypid, check->ordered);
	if (IsA(node, RowExpr) || IsA(node, ArrayExpr) || IsA(node, CoalesceExpr) ||
		IsA(node, CaseExpr))
		return expression_tree_walker(node, check_records, check);
	return false;
}

static void
check_clauses(List *clauses, List *targets, List *queries, bool ordered)
{
	check_records((Node *) get_sortgrouplist_exprs(clauses, targets),
				  &(KeyCheck){queries, ordered});
}

static void
check_query(Query *query, List *queries)
{
	SetOperationStmt *operation = (SetOperationStmt *) query->setOperations;
	ListCell *cell;

	check_clauses(query->groupClause, query->targetList, queries, false);
	check_clauses(query->distinctClause, query->targetList, queries, false);
	if (query->limitCount || query->limitOffset || query->hasDistinctOn)
		check_clauses(query->sortClause, query->targetList, queries, true);
	if (operation != NULL && operation->groupClauses != NIL)
		check_records((Node *) query->targetList, &(KeyCheck){queries, false});
	foreach(cell, query->windowClause)
	{
		const WindowClause *window = lfirst(cell);

		check_clauses(window->partitionClause, query->targetList, queries, false);
		check_clauses(window->orderClause, query->targetList, queries, true);
	}
}

static bool
find_keys(Node *node, void *queries)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		weir_flatten_query((Query *) node);
		queries = lcons(node, list_copy(queries));
		check_query((Query *) node, queries);
		return query_tree_walker((Query *) node, find_keys, queries, QTW_IGNORE_JOINALIASES);
	}
	if (IsA(node, Aggref))
	{
		Aggref *aggref = (Aggref *) node;

		check_clauses(list_concat_copy(aggref->aggorder, aggref->aggdistinct), aggref->args,
					  queries, true);
	}
	else if (IsA(node, OpExpr) && ((OpExpr *) node)->opno == RECORD_EQ_OP)
		check_records((Node *) ((OpExpr *) node)->args, &(KeyCheck){queries, false});
	return expression_tree_walker(node, find_keys, queries);
}

void
weir_plan_check_keys(const ViewPlan *plan)
{
	/* The first is the whole query. */
	find_keys(copyObjectImpl(linitial(plan->privileges)), NIL);
}
