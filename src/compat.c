/*
 * compat.c
 *		The differences between majors that are more than a macro.
 *
 * Weir's planner reads queries in one form on every major: a Var names a column
 * of a relation, and is equal to any other that names the same.  From 16 on, a
 * Var also lists the outer joins that can make it NULL, and from 18 on it may
 * name a grouping key.  Both are taken out before planning, and the first is put
 * back in the queries that Weir hands to PostgreSQL.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "catalog/indexing.h"
#include "commands/trigger.h"
#include "common/jsonapi.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/backend_status.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "shared/slice.h"

/*
 * Raises an error unless the current user has the privileges that a statement's
 * range table asks for.  Extensions that hook this check, as pgaudit does, take
 * it for granted that the executor is starting a statement, and may crash if it
 * is not.  For them it is made by starting one that does nothing.
 */
static void
check_privileges(PlannedStmt *statement)
{
	QueryDesc *executor;

	if (ExecutorCheckPerms_hook == NULL)
	{
#if PG_VERSION_NUM >= 160000
		ExecCheckPermissions(statement->rtable, statement->permInfos, true);
#else
		ExecCheckRTPerms(statement->rtable, true);
#endif
		return;
	}
	statement->planTree = (Plan *) makeNode(Result);
	executor = CreateQueryDesc(statement, pgstat_get_backend_current_activity(MyProcPid, false),
							   GetActiveSnapshot(), InvalidSnapshot, None_Receiver, NULL, NULL, 0);
	ExecutorStart(executor, EXEC_FLAG_EXPLAIN_ONLY);
	ExecutorEnd(executor);
	FreeQueryDesc(executor);
}

/* Raises an error unless the current user may read this level's own relations. */
void
weir_check_query_privileges(const Query *query)
{
	PlannedStmt statement = {
		.type = T_PlannedStmt, .commandType = CMD_SELECT, .rtable = query->rtable};

#if PG_VERSION_NUM >= 160000
	statement.permInfos = query->rteperminfos;
#endif
	check_privileges(&statement);
}

static void
flatten_grouping(Query *query)
{
#if PG_VERSION_NUM >= 180000
	ListCell *cell;

	if (!query->hasGroupRTE)
		return;
	query->targetList = (List *) flatten_group_exprs(NULL, query, (Node *) query->targetList);
	query->havingQual = flatten_group_exprs(NULL, query, query->havingQual);
	query->hasGroupRTE = false;
	foreach(cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_GROUP)
		{
			entry->rtekind = RTE_RESULT;
			entry->groupexprs = NIL;
		}
	}
#endif
}

static void
forget_nulling(Query *query)
{
#if PG_VERSION_NUM >= 160000
	Relids all = bms_add_range(NULL, 1, list_length(query->rtable));

	*query = *castNode(Query, remove_nulling_relids((Node *) query, all, NULL));
#endif
}

static void *
flatten_joins(Query *query, void *node)
{
#if PG_VERSION_NUM >= 160000
	return flatten_join_alias_vars(NULL, query, node);
#else
	return flatten_join_alias_vars(query, node);
#endif
}

/* Leaves no Var of this level that refers to a join or to a grouping key. */
void
weir_flatten_query(Query *query)
{
	ListCell *cell;

	flatten_grouping(query);
	forget_nulling(query);
	query->targetList = flatten_joins(query, query->targetList);
	query->havingQual = flatten_joins(query, query->havingQual);
	query->jointree = flatten_joins(query, query->jointree);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (!entry->lateral)
			continue;
		entry->subquery = flatten_joins(query, entry->subquery);
		entry->functions = flatten_joins(query, entry->functions);
		entry->tablefunc = flatten_joins(query, entry->tablefunc);
		entry->values_lists = flatten_joins(query, entry->values_lists);
	}
}

#if PG_VERSION_NUM >= 160000

typedef struct Nulling
{
	Relids *joins; /* by range table index, the outer joins so far that can make it NULL */
	Index depth;
} Nulling;

static bool
mark_vars(Node *node, Nulling *nulling)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == nulling->depth)
		((Var *) node)->varnullingrels = bms_copy(nulling->joins[((Var *) node)->varno]);
	if (!IsA(node, Query))
		return expression_tree_walker(node, mark_vars, nulling);
	nulling->depth++;
	query_tree_walker((Query *) node, mark_vars, nulling, 0);
	nulling->depth--;
	return false;
}

static void
make_nullable(Node *side, int join, Nulling *nulling)
{
	Relids members = weir_relids_in_join_tree(side);
	int member = -1;

	while ((member = bms_next_member(members, member)) >= 0)
		nulling->joins[member] = bms_add_member(nulling->joins[member], join);
}

/* An expression in FROM is subject to the joins that are complete where it is written. */
static void
mark_item(const Query *query, Node *item, Nulling *nulling)
{
	JoinExpr *join = (JoinExpr *) item;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
	{
		range_table_entry_walker(rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable),
								 mark_vars, nulling, 0);
		return;
	}
	mark_item(query, join->larg, nulling);
	mark_item(query, join->rarg, nulling);
	mark_vars(join->quals, nulling);
	if (join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL)
		make_nullable(join->larg, join->rtindex, nulling);
	if (join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL)
		make_nullable(join->rarg, join->rtindex, nulling);
	mark_vars((Node *) rt_fetch(join->rtindex, query->rtable)->joinaliasvars, nulling);
}

static void
mark_nulling(Query *query)
{
	Nulling nulling = {palloc0((list_length(query->rtable) + 1) * sizeof(Relids)), 0};
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
		mark_item(query, lfirst(cell), &nulling);
	mark_vars(query->jointree->quals, &nulling);
	mark_vars((Node *) query->targetList, &nulling);
}

static void
borrow_permissions(Query *query, const Query *lender)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (entry->perminfoindex == 0)
			continue;
		query->rteperminfos = lappend(
			query->rteperminfos, copyObject(getRTEPermissionInfo(lender->rteperminfos, entry)));
		entry->perminfoindex = list_length(query->rteperminfos);
	}
}

#endif

/* Makes a plain SELECT, put together from parts of a flattened query, fit for the planner. */
Query *
weir_complete_query(Query *query, const Query *lender)
{
#if PG_VERSION_NUM >= 160000
	query = copyObject(query);
	borrow_permissions(query, lender);
	mark_nulling(query);
#endif
	return query;
}

/* Moves another query's entries to the end of this one's range table. */
void
weir_append_range_table(Query *query, Query *other)
{
#if PG_VERSION_NUM >= 160000
	CombineRangeTables(&query->rtable, &query->rteperminfos, other->rtable, other->rteperminfos);
#else
	query->rtable = list_concat(query->rtable, other->rtable);
#endif
}

/* Sets what follows from the clause's sort operator. */
void
weir_complete_sort_clause(SortGroupClause *clause)
{
#if PG_VERSION_NUM >= 180000
	clause->eqop = get_equality_op_for_ordering_op(clause->sortop, &clause->reverse_sort);
#else
	clause->eqop = get_equality_op_for_ordering_op(clause->sortop, NULL);
#endif
}

/* A generated column's expression, in which the relation is entry 1. */
Node *
weir_generation_expression(Relation relation, int attnum)
{
#if PG_VERSION_NUM >= 180000
	return build_generation_expression(relation, attnum);
#else
	return build_column_default(relation, attnum);
#endif
}

/* Checks an insertion into the parse state's one relation.  Columns are numbered as in a query. */
void
weir_check_insert_privileges(ParseState *parse, ParseNamespaceItem *item, Bitmapset *columns)
{
	PlannedStmt statement = {
		.type = T_PlannedStmt, .commandType = CMD_INSERT, .rtable = parse->p_rtable};

#if PG_VERSION_NUM >= 160000
	item->p_perminfo->requiredPerms = ACL_INSERT;
	item->p_perminfo->insertedCols = columns;
	statement.permInfos = parse->p_rteperminfos;
#else
	item->p_rte->requiredPerms = ACL_INSERT;
	item->p_rte->insertedCols = columns;
#endif
	check_privileges(&statement);
}

void
weir_init_range_table(EState *estate, const ParseState *parse)
{
#if PG_VERSION_NUM >= 180000
	ExecInitRangeTable(estate, parse->p_rtable, parse->p_rteperminfos,
					   bms_add_range(NULL, 1, list_length(parse->p_rtable)));
#elif PG_VERSION_NUM >= 160000
	ExecInitRangeTable(estate, parse->p_rtable, parse->p_rteperminfos);
#else
	ExecInitRangeTable(estate, parse->p_rtable);
#endif
}

/* These two fire the BEFORE ROW triggers, and return false if one skips the row. */
bool
weir_fire_before_update(EState *estate, ResultRelInfo *target, HeapTuple old, TupleTableSlot *slot)
{
#if PG_VERSION_NUM >= 180000
	return ExecBRUpdateTriggers(estate, NULL, target, NULL, old, slot, NULL, NULL, false);
#elif PG_VERSION_NUM >= 160000
	return ExecBRUpdateTriggers(estate, NULL, target, NULL, old, slot, NULL, NULL);
#else
	return ExecBRUpdateTriggers(estate, NULL, target, NULL, old, slot, NULL);
#endif
}

bool
weir_fire_before_delete(EState *estate, ResultRelInfo *target, HeapTuple old)
{
#if PG_VERSION_NUM >= 180000
	return ExecBRDeleteTriggers(estate, NULL, target, NULL, old, NULL, NULL, NULL, false);
#elif PG_VERSION_NUM >= 160000
	return ExecBRDeleteTriggers(estate, NULL, target, NULL, old, NULL, NULL, NULL);
#else
	return ExecBRDeleteTriggers(estate, NULL, target, NULL, old, NULL);
#endif
}

/* Gives a stored row its index entries.  Returns the indexes whose check is deferred. */
List *
weir_index_new_row(EState *estate, ResultRelInfo *target, TupleTableSlot *slot)
{
	if (target->ri_NumIndices == 0)
		return NIL;
#if PG_VERSION_NUM >= 160000
	return ExecInsertIndexTuples(target, slot, estate, false, false, NULL, NIL, false);
#else
	return ExecInsertIndexTuples(target, slot, estate, false, false, NULL, NIL);
#endif
}

/* The indexes that need an entry for a row's new version.  It is zero for none. */
#if PG_VERSION_NUM >= 160000
typedef TU_UpdateIndexes StaleIndexes;
#else
typedef bool StaleIndexes;
#endif

static List *
index_new_version(EState *estate, ResultRelInfo *target, TupleTableSlot *slot, StaleIndexes stale)
{
#if PG_VERSION_NUM >= 160000
	/* A HOT update can change what a BRIN index covers. */
	if (stale == TU_Summarizing)
		return ExecInsertIndexTuples(target, slot, estate, false, false, NULL, NIL, true);
#endif
	return stale ? weir_index_new_row(estate, target, slot) : NIL;
}

/* Replaces a row, and indexes the new one as above where it must be. */
List *
weir_update_row(EState *estate, ResultRelInfo *target, ItemPointer tid, TupleTableSlot *slot)
{
	StaleIndexes stale;

	simple_table_tuple_update(target->ri_RelationDesc, tid, slot, estate->es_snapshot, &stale);
	return index_new_version(estate, target, slot, stale);
}

/* As CatalogTupleUpdate(), but a HOT update does not pay for opening the indexes. */
void
weir_update_tuple(Relation table, ItemPointer tid, HeapTuple tuple)
{
	StaleIndexes stale;
	CatalogIndexState target;
	TupleTableSlot *slot;
	EState *estate;

#if PG_VERSION_NUM >= 160000
	simple_heap_update(table, tid, tuple, &stale);
#else
	simple_heap_update(table, tid, tuple);
	stale = !HeapTupleIsHeapOnly(tuple);
#endif
	if (!stale)
		return;
	estate = CreateExecutorState();
	target = CatalogOpenIndexes(table);
	slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);
	(void) index_new_version(estate, target, ExecStoreHeapTuple(tuple, slot, false), stale);
	ExecDropSingleTupleTableSlot(slot);
	CatalogCloseIndexes(target);
	FreeExecutorState(estate);
}

JsonLexContext *
weir_json_lexer(Slice text, bool unescapes)
{
#if PG_VERSION_NUM >= 170000
	return makeJsonLexContextCstringLen(NULL, text.data, text.len, GetDatabaseEncoding(),
										unescapes);
#else
	return makeJsonLexContextCstringLen(unconstify(char *, text.data), text.len,
										GetDatabaseEncoding(), unescapes);
#endif
}

void
weir_json_lexer_free(JsonLexContext *lex)
{
#if PG_VERSION_NUM >= 170000
	freeJsonLexContext(lex);
#else
	if (lex->strval != NULL)
	{
		pfree(lex->strval->data);
		pfree(lex->strval);
	}
	pfree(lex);
#endif
}
