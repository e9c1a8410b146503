/*
 * query.c
 *		Builds the query by which PostgreSQL's executor computes window functions.
 *
 *		SELECT functions OVER (PARTITION BY partition ORDER BY keys frame), number
 *		FROM (SELECT *, keys FROM batch ORDER BY partition, keys, number) sorted
 *
 * A sort for the window itself could put ties in another order each time.  The
 * inner sort leaves no ties, and the planner sees that it needs no second one.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compat.h"
#include "operator/over/strategy.h"
#include "operator/subquery.h"

#define WINDOW_REF 1

static Query *
select_from(RangeTblEntry *source)
{
	Query *query = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = list_make1(source);
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	return query;
}

static TargetEntry *
add_target(Query *query, void *expression, bool junk)
{
	AttrNumber number = (AttrNumber) (list_length(query->targetList) + 1);
	TargetEntry *target = makeTargetEntry(expression, number, psprintf("c%d", number), junk);

	query->targetList = lappend(query->targetList, target);
	return target;
}

/* The sort column's own number and collation are not used. */
static SortGroupClause *
sort_by(TargetEntry *target, SortColumn sort)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	target->ressortgroupref = clause->tleSortGroupRef = target->resno;
	clause->sortop = sort.sortop;
	if (!OidIsValid(clause->sortop))
		clause->sortop =
			lookup_type_cache(exprType((Node *) target->expr), TYPECACHE_LT_OPR)->lt_opr;
	weir_complete_sort_clause(clause);
	clause->nulls_first = sort.nulls_first;
	return clause;
}

static Var *
column_of(TupleDesc desc, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(desc, column);

	return makeVar(1, (AttrNumber) (column + 1), attribute->atttypid, attribute->atttypmod,
				   attribute->attcollation, 0);
}

/* Returns the columns of desc, the sort keys, and the row's number. */
static Query *
sorted_rows(const OverNode *node, TupleDesc desc)
{
	Query *query = select_from(weir_subquery_batch_entry(desc));
	Var *number = makeVar(1, (AttrNumber) (desc->natts + 1), INT4OID, -1, InvalidOid, 0);

	for (int i = 0; i < desc->natts; i++)
		add_target(query, column_of(desc, i), false);
	query->sortClause = list_make1(sort_by(llast(query->targetList), (SortColumn){0}));

	for (int i = 0; i < node->nsort; i++)
	{
		Var *column = column_of(desc, node->sort[i].column);
		Node *key = applyRelabelType((Node *) column, column->vartype, column->vartypmod,
									 node->sort[i].collation, COERCE_IMPLICIT_CAST, -1, false);

		query->sortClause =
			lappend(query->sortClause, sort_by(add_target(query, key, false), node->sort[i]));
	}
	query->sortClause =
		lappend(query->sortClause, sort_by(add_target(query, number, false), (SortColumn){0}));
	return query;
}

static RangeTblEntry *
as_source(Query *subquery)
{
	RangeTblEntry *source = makeNode(RangeTblEntry);
	List *names = NIL;

	for (int i = 0; i < list_length(subquery->targetList); i++)
		names = lappend(names,
						makeString(list_nth_node(TargetEntry, subquery->targetList, i)->resname));
	source->rtekind = RTE_SUBQUERY;
	source->subquery = subquery;
	source->eref = makeAlias("sorted", names);
	source->inFromCl = true;
	return source;
}

static TargetEntry *
pass_on(Query *query, const Query *from, int column, bool junk)
{
	return add_target(query, makeVarFromTargetEntry(1, list_nth(from->targetList, column)), junk);
}

static Node *
frame_offset(Node *offset, int number)
{
	Param *parameter;

	if (offset == NULL || !IsA(offset, Var))
		return offset;
	parameter = makeNode(Param);
	parameter->paramkind = PARAM_EXTERN;
	parameter->paramid = number;
	parameter->paramtype = exprType(offset);
	parameter->paramtypmod = parameter->location = -1;
	return (Node *) parameter;
}

Query *
weir_over_query(const OverNode *node, TupleDesc desc)
{
	Query *sorted = sorted_rows(node, desc);
	Query *query = select_from(as_source(sorted));
	WindowClause *window = copyObject(node->window);

	for (int i = 0; i < list_length(node->functions); i++)
	{
		WindowFunc *function = copyObject(list_nth_node(WindowFunc, node->functions, i));

		function->winref = WINDOW_REF;
		add_target(query, function, false);
	}
	pass_on(query, sorted, desc->natts + node->nsort, false);

	window->name = window->refname = NULL;
	window->winref = WINDOW_REF;
	window->partitionClause =
		list_make1(sort_by(pass_on(query, sorted, desc->natts - 1, true), (SortColumn){0}));
	window->orderClause = NIL;
	window->startOffset = frame_offset(window->startOffset, 1);
	window->endOffset = frame_offset(window->endOffset, 2);

	/* Sort columns past the window's own only put its peers in order. */
	for (int i = 0; i < list_length(node->window->orderClause); i++)
		window->orderClause =
			lappend(window->orderClause,
					sort_by(pass_on(query, sorted, desc->natts + i, true), node->sort[i]));

	query->windowClause = list_make1(window);
	query->hasWindowFuncs = true;
	return query;
}
