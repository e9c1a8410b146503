/*
 * prepare.c
 *		Brings a view's query into the plain form that the planner reads.
 *
 * Afterwards plain views and CTEs are subqueries, row security is in place, and
 * no Var refers to a join or to a grouping step.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"

#include "catalog/stream.h"
#include "compat.h"
#include "plan/clock.h"
#include "plan/rewrite/recursion.h"
#include "plan/shared.h"

typedef struct Inlining
{
	const CommonTableExpr *cte;
	int depth; /* of the current query below the one that has the CTE */
} Inlining;

/* Lists what the query reads, for locks, invalidation and privileges. */
static bool
collect_relations(Node *node, ViewPlan *plan)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_RELATION && entry->inh)
			plan->relations = list_concat_unique_oid(
				plan->relations, find_all_inheritors(entry->relid, AccessShareLock, NULL));
		else if (OidIsValid(entry->relid))
			plan->relations = list_append_unique_oid(plan->relations, entry->relid);
		return false;
	}
	if (IsA(node, Aggref))
		plan->aggregates = list_append_unique_oid(plan->aggregates, ((Aggref *) node)->aggfnoid);
	if (IsA(node, WindowFunc) && ((WindowFunc *) node)->winagg)
		plan->aggregates =
			list_append_unique_oid(plan->aggregates, ((WindowFunc *) node)->winfnoid);
	if (!IsA(node, Query))
		return expression_tree_walker(node, collect_relations, plan);

	if (((Query *) node)->rowMarks != NIL)
		weir_plan_refuse("FOR UPDATE or FOR SHARE", "Leave the locking clause out.");
	plan->privileges = lappend(plan->privileges, node);
	return query_tree_walker((Query *) node, collect_relations, plan, QTW_EXAMINE_RTES_BEFORE);
}

bool
weir_plan_entry_is_streaming(const Planner *planner, const RangeTblEntry *entry)
{
	if (entry->rtekind != RTE_RELATION)
		return weir_plan_is_streaming(planner,
									  (Node *) list_make1(unconstify(RangeTblEntry *, entry)));
	if (entry->relkind == RELKIND_VIEW)
		return false;
	return planner->follows_all || list_member_oid(planner->view->options.follow, entry->relid) ||
		   weir_view_time_column(&planner->view->options, entry->relid) != InvalidAttrNumber ||
		   list_member_oid(planner->plan->followed, entry->relid) || weir_is_stream(entry->relid) ||
		   weir_is_view(entry->relid) ||
		   weir_plan_is_streaming(planner, (Node *) entry->tablesample);
}

static bool
reads_streaming_input(Node *node, void *planner)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_RELATION)
			return weir_plan_entry_is_streaming(planner, entry);
		return entry->rtekind == RTE_NAMEDTUPLESTORE ||
			   range_table_entry_walker(entry, reads_streaming_input, planner,
										QTW_IGNORE_JOINALIASES);
	}

	/* PostgreSQL's executor could not keep a query moving with the clock. */
	if (IsA(node, Query))
		return weir_plan_is_shared((Query *) node) || weir_clock_moves(planner, node) ||
			   query_tree_walker((Query *) node, reads_streaming_input, planner,
								 QTW_IGNORE_RANGE_TABLE) ||
			   reads_streaming_input((Node *) ((Query *) node)->rtable, planner);
	return expression_tree_walker(node, reads_streaming_input, planner);
}

/* Whether a query, an expression or a list of range table entries reads a streaming input. */
bool
weir_plan_is_streaming(const Planner *planner, Node *node)
{
	return reads_streaming_input(node, unconstify(Planner *, planner));
}

/* SELECT * FROM a recursive CTE, as a query that carries its definition along. */
static Query *
wrap_recursive(const RangeTblEntry *reference, const Inlining *inlining)
{
	CommonTableExpr *cte = castNode(CommonTableExpr, copyObjectImpl(inlining->cte));
	RangeTblEntry *entry = castNode(RangeTblEntry, copyObjectImpl(reference));
	RangeTblRef *item = makeNode(RangeTblRef);
	Query *query = makeNode(Query);

	IncrementVarSublevelsUp(cte->ctequery, inlining->depth + 1, 2);
	cte->cterefcount = 1;
	entry->ctelevelsup = 0;
	item->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->hasRecursive = true;
	query->cteList = list_make1(cte);
	query->rtable = list_make1(entry);
	query->jointree = makeFromExpr(list_make1(item), NULL);
	for (int i = 0; i < list_length(entry->coltypes); i++)
	{
		Var *var =
			makeVar(1, (AttrNumber) (i + 1), list_nth_oid(entry->coltypes, i),
					list_nth_int(entry->coltypmods, i), list_nth_oid(entry->colcollations, i), 0);

		query->targetList = lappend(
			query->targetList, makeTargetEntry((Expr *) var, var->varattno,
											   strVal(list_nth(entry->eref->colnames, i)), false));
	}
	return query;
}

static void
inline_reference(RangeTblEntry *entry, const Inlining *inlining)
{
	if (inlining->cte->cterecursive)
		entry->subquery = wrap_recursive(entry, inlining);
	else
	{
		entry->subquery = castNode(Query, copyObjectImpl(inlining->cte->ctequery));
		IncrementVarSublevelsUp((Node *) entry->subquery, inlining->depth, 1);
	}
	entry->rtekind = RTE_SUBQUERY;
	entry->ctename = NULL;
	entry->ctelevelsup = 0;
	entry->coltypes = entry->coltypmods = entry->colcollations = NIL;
}

static bool
inline_cte(Node *node, Inlining *inlining)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		CHECK_FOR_INTERRUPTS();
		if (entry->rtekind == RTE_CTE && (int) entry->ctelevelsup == inlining->depth &&
			strcmp(entry->ctename, inlining->cte->ctename) == 0)
			inline_reference(entry, inlining);
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, inline_cte, inlining);
	inlining->depth++;
	query_tree_walker((Query *) node, inline_cte, inlining, QTW_EXAMINE_RTES_AFTER);
	inlining->depth--;
	return false;
}

static bool
count_queries(Node *node, int *count)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, count_queries, count);
	return ++*count > WEIR_MAX_SUBQUERIES ||
		   query_tree_walker((Query *) node, count_queries, count, 0);
}

/* CTEs that each read the one before twice would otherwise double the query again and again. */
void
weir_plan_check_size(Query *query)
{
	int count = 0;

	if (count_queries((Node *) query, &count))
		ereport(
			ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
			errmsg("query of a continuous view has more than %d subqueries", WEIR_MAX_SUBQUERIES),
			errhint("Split it into views that read each other."));
}

static void
inline_ctes(Planner *planner, Query *query)
{
	while (query->cteList != NIL)
	{
		Inlining inlining = {linitial(query->cteList), -1};
		Node *definition = inlining.cte->ctequery;

		if (inlining.cte->cterecursive && weir_plan_is_streaming(planner, definition))
			weir_recursion_unfold(planner, linitial(query->cteList));
		weir_plan_share(planner, linitial(query->cteList));
		query->cteList = list_delete_first(query->cteList);
		inline_cte((Node *) query, &inlining);
		weir_plan_check_size(query);
	}
	query->hasRecursive = false;
}

/* Whether a LIMIT or OFFSET is a constant that leaves every row in. */
static bool
keeps_all_rows(Node *clause, bool offset)
{
	const Const *count;

	if (clause == NULL || checkExprHasSubLink(clause))
		return false;
	count = (const Const *) eval_const_expressions(NULL, clause);
	return IsA(count, Const) &&
		   (count->constisnull || (offset && DatumGetInt64(count->constvalue) == 0));
}

static void
drop_idle_limits(Query *query)
{
	if (keeps_all_rows(query->limitCount, false))
		query->limitCount = NULL;
	if (keeps_all_rows(query->limitOffset, true))
		query->limitOffset = NULL;
}

/* Simplifies the queries that read a streaming input.  The rest go to PostgreSQL as they are. */
static bool
simplify(Node *node, void *planner)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, simplify, planner);
	if (!weir_plan_is_streaming(planner, node))
		return false;
	inline_ctes(planner, (Query *) node);
	weir_flatten_query((Query *) node);
	drop_idle_limits((Query *) node);
	return query_tree_walker((Query *) node, simplify, planner, QTW_IGNORE_JOINALIASES);
}

/* The range table entries of the relations in any FROM, other than plain views. */
static List *
named_relations(const ViewPlan *plan)
{
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, plan->privileges)
	{
		ListCell *entry_cell;

		foreach(entry_cell, lfirst_node(Query, cell)->rtable)
		{
			RangeTblEntry *entry = lfirst(entry_cell);

			if (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW)
				entries = lappend(entries, entry);
		}
	}
	return entries;
}

/* A descendant of a table that the query names does not count. */
bool
weir_plan_names_relation(const ViewPlan *plan, Oid relid)
{
	ListCell *cell;

	foreach(cell, named_relations(plan))
		if (lfirst_node(RangeTblEntry, cell)->relid == relid)
			return true;
	return false;
}

static void
refuse_without_input(void)
{
	weir_plan_refuse("a query that reads no stream, continuous view or table",
					 "Use CREATE TABLE AS for rows that never change.");
}

/*
 * A view goes by the cuts of its inputs, so it needs one even if its rows turn out to depend on
 * none, as in SELECT a FROM (SELECT 1 AS a, (SELECT count(*) FROM t) AS b) x.
 */
void
weir_plan_add_idle_input(Planner *planner)
{
	ListCell *cell;

	foreach(cell, named_relations(planner->plan))
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (weir_plan_entry_is_streaming(planner, entry))
		{
			(void) weir_plan_source(planner, entry->relid, !entry->inh);
			return;
		}
	}
	refuse_without_input();
}

static bool
names_stream_or_view(const ViewPlan *plan)
{
	ListCell *cell;

	foreach(cell, named_relations(plan))
	{
		Oid relid = lfirst_node(RangeTblEntry, cell)->relid;

		if (weir_is_stream(relid) || weir_is_view(relid))
			return true;
	}
	return false;
}

/* Makes tableoid::regclass a column of that type, so that no operator stores the bare number. */
static Node *
name_members(Node *node, void *arg)
{
	const RelabelType *cast = (const RelabelType *) node;
	Var *var;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, name_members, NULL, 0);
	if (node == NULL || !IsA(node, RelabelType) || cast->resulttype != REGCLASSOID ||
		!IsA(cast->arg, Var) || ((Var *) cast->arg)->varattno != TableOidAttributeNumber)
		return expression_tree_mutator(node, name_members, NULL);
	var = copyObject((Var *) cast->arg);
	var->vartype = REGCLASSOID;
	return (Node *) var;
}

Query *
weir_plan_prepare(Planner *planner, ViewPlan *plan)
{
	Query *query = linitial_node(Query, QueryRewrite(weir_view_query(planner->view)));

	query->queryId = 0; /* see shared.h */
	weir_plan_check_size(query);
	collect_relations((Node *) query, plan);

	/* A change to a table of devices would reach readings of any age, so no window could close. */
	planner->follows_all = !names_stream_or_view(plan) &&
						   !(planner->view->options.times != NIL && weir_plan_needs_time(planner));
	query = (Query *) name_members((Node *) copyObject(query), NULL);
	simplify((Node *) query, planner);
	if (!weir_plan_is_streaming(planner, (Node *) query))
		refuse_without_input();

	/* A subquery that is handed a clock by this is streaming from then on. */
	if (weir_clock_is_live(planner))
	{
		weir_clock_lift_values(planner, query);
		simplify((Node *) query, planner);
	}
	return query;
}
