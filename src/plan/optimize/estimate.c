/*
 * estimate.c
 *		Estimates the rows of joins from the tables' statistics.
 *
 * PostgreSQL's planner is asked about one table at a time: how many rows pass its
 * filters, and how many values an expression has.  It could not take a whole join,
 * whose subqueries Weir has rewritten.
 *
 * A join has the product of its tables' rows, divided for each key by the greater
 * number of values.  Several keys between the same two tables are taken as one, with
 * no more values than the smaller table has rows.  Taken as independent, the two
 * columns of a foreign key would promise a join far smaller than it is.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "catalog/stream.h"
#include "compat.h"
#include "plan/optimize/conditions.h"
#include "plan/optimize/estimate.h"
#include "plan/rewrite/query.h"

/* A stream will outgrow any table. */
#define STREAM_ROWS 1e9

/* For rows that are planned already, and for the values of a key of GROUP BY. */
#define UNKNOWN_ROWS 1000.0

/* As a number of values. */
#define UNKNOWN 0.0

typedef struct Table
{
	int rti;
	double tuples;
	double rows; /* those that pass its filters */
} Table;

/* A table's part in a class of equal expressions. */
typedef struct ClassMember
{
	int table;
	double values;
} ClassMember;

struct Estimator
{
	const Planner *planner;
	const Query *query;
	List *tables;  /* the largest first */
	List *classes; /* lists of ClassMembers, in the order of the tables */
	List *others;  /* the Relids of each other condition on several tables */
};

static double query_rows(const Planner *planner, const Query *query);

static bool
has_statistics(const Planner *planner, const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_RELATION && !weir_is_stream(entry->relid) &&
		   weir_plan_entry_is_streaming(planner, entry);
}

/* The rows of SELECT [DISTINCT distinct] FROM table WHERE conditions. */
static double
ask_postgres(const Query *owner, int rti, Node *distinct, List *conditions)
{
	RangeTblEntry *entry = copyObject(rt_fetch(rti, owner->rtable));
	Query *query = weir_query_from(entry);

	entry->securityQuals = NIL;
	entry->tablesample = NULL;
	query->jointree->quals = (Node *) make_ands_explicit(copyObject(conditions));
	ChangeVarNodes(query->jointree->quals, rti, 1, 0);
	if (distinct)
	{
		TargetEntry *target = weir_query_append(query, (Expr *) distinct);

		ChangeVarNodes((Node *) target, rti, 1, 0);
		query->distinctClause = list_make1(weir_query_key(target, query->targetList));
	}
	return standard_planner(weir_complete_query(query, owner), NULL, 0, NULL)->planTree->plan_rows;
}

/* The number of distinct values of an expression, before any filter. */
static double
values_of(const Planner *planner, const Query *query, Node *expr)
{
	const RangeTblEntry *entry;
	const Var *var = (const Var *) strip_implicit_coercions(expr);
	int rti;

	check_stack_depth();
	if (!weir_plan_is_repeatable(expr) || weir_query_refers_up(expr, 1) ||
		contain_aggs_of_level(expr, 0) || contain_windowfuncs(expr) ||
		expression_returns_set(expr) || !bms_get_singleton_member(weir_plan_relids(expr), &rti))
		return UNKNOWN;
	entry = rt_fetch(rti, query->rtable);
	if (has_statistics(planner, entry))
		return ask_postgres(query, rti, expr, NIL);
	if (entry->rtekind != RTE_SUBQUERY || !IsA(var, Var) || var->varattno <= 0 ||
		!weir_plan_entry_is_streaming(planner, entry))
		return UNKNOWN;
	return values_of(planner, entry->subquery,
					 (Node *) get_tle_by_resno(entry->subquery->targetList, var->varattno)->expr);
}

static double
guess_selectivity(const Estimator *estimator, Node *condition)
{
	Expr *sides[2];
	double values = UNKNOWN;

	if (weir_condition_equates(condition, sides))
		values = values_of(estimator->planner, estimator->query,
						   (Node *) sides[contain_var_clause((Node *) sides[0]) ? 0 : 1]);
	return values == UNKNOWN ? WEIR_UNKNOWN_SELECTIVITY : 1 / values;
}

/* What is looked up counts as one row for each that it is joined to. */
static double
entry_tuples(const Estimator *estimator, int rti)
{
	const RangeTblEntry *entry = rt_fetch(rti, estimator->query->rtable);

	if (entry->lateral || !weir_plan_entry_is_streaming(estimator->planner, entry))
		return 1;
	if (entry->rtekind == RTE_SUBQUERY)
		return query_rows(estimator->planner, entry->subquery);
	if (entry->rtekind != RTE_RELATION)
		return UNKNOWN_ROWS;
	return weir_is_stream(entry->relid) ? STREAM_ROWS
										: ask_postgres(estimator->query, rti, NULL, NIL);
}

static Table *
make_table(const Estimator *estimator, int rti, List *conditions)
{
	Table *table = palloc(sizeof(Table));
	bool known = has_statistics(estimator->planner, rt_fetch(rti, estimator->query->rtable));
	double selectivity = 1;
	List *filters = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (!bms_equal(weir_plan_relids(lfirst(cell)), bms_make_singleton(rti)))
			continue;
		if (known && weir_plan_is_repeatable(lfirst(cell)))
			filters = lappend(filters, lfirst(cell));
		else
			selectivity *= guess_selectivity(estimator, lfirst(cell));
	}
	table->rti = rti;
	table->tuples = entry_tuples(estimator, rti);
	table->rows = filters ? ask_postgres(estimator->query, rti, NULL, filters) : table->tuples;
	table->rows = Max(table->rows * selectivity, 1);
	return table;
}

/* An outer join counts as its kept side. */
static void
collect(Node *tree, List **relations, List **conditions)
{
	const JoinExpr *join = (const JoinExpr *) tree;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
	{
		*relations = lappend_int(*relations, ((RangeTblRef *) tree)->rtindex);
		return;
	}
	if (castNode(JoinExpr, tree)->jointype == JOIN_INNER)
		*conditions = list_concat(*conditions, weir_plan_conjuncts(join->quals));
	if (join->jointype != JOIN_RIGHT)
		collect(join->larg, relations, conditions);
	if (join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT)
		collect(join->rarg, relations, conditions);
}

static int
larger_first(const ListCell *a, const ListCell *b)
{
	const Table *first = lfirst(a);
	const Table *second = lfirst(b);

	if (first->tuples != second->tuples)
		return first->tuples > second->tuples ? -1 : 1;
	return first->rti - second->rti;
}

/* A class with a constant has become filters, and joins all that pass them. */
static List *
make_class(const Estimator *estimator, List *exprs)
{
	List *members = NIL;
	ListCell *cell;
	ListCell *expr;

	foreach(cell, estimator->tables)
	{
		const Table *table = lfirst(cell);
		ClassMember *member = NULL;

		foreach(expr, exprs)
		{
			if (!contain_var_clause(lfirst(expr)))
				return NIL;
			if (member != NULL || !bms_is_member(table->rti, weir_plan_relids(lfirst(expr))))
				continue;
			member = palloc(sizeof(ClassMember));
			member->table = foreach_current_index(cell);
			member->values = values_of(estimator->planner, estimator->query, lfirst(expr));
			member->values = Min(member->values, table->tuples);
			members = lappend(members, member);
		}
	}
	return members;
}

Estimator *
weir_estimator_create(const Planner *planner, const Query *query, List *trees, List *conditions)
{
	Estimator *estimator = palloc0(sizeof(Estimator));
	List *relations = NIL;
	ListCell *cell;

	Assert(planner->choosing);
	estimator->planner = planner;
	estimator->query = query;
	conditions = list_copy(conditions);
	foreach(cell, trees)
		collect(lfirst(cell), &relations, &conditions);
	foreach(cell, conditions)
	{
		Relids used = weir_plan_relids(lfirst(cell));
		Expr *sides[2];

		if (weir_query_refers_up(lfirst(cell), 1))
			conditions = foreach_delete_current(conditions, cell);
		else if (bms_num_members(used) > 1 && !weir_condition_equates(lfirst(cell), sides))
			estimator->others = lappend(estimator->others, used);
	}

	foreach(cell, relations)
		estimator->tables =
			lappend(estimator->tables, make_table(estimator, lfirst_int(cell), conditions));
	list_sort(estimator->tables, larger_first);
	foreach(cell, weir_condition_classes(conditions))
		estimator->classes = lappend(estimator->classes, make_class(estimator, lfirst(cell)));
	return estimator;
}

/*
 * The values of the key by which a class joins a table to the larger ones among relids,
 * and the largest of those as its partner.  Returns 1 if it does not join them.
 */
static double
key_values(const Estimator *estimator, List *members, int table, Relids relids, int *partner)
{
	double fewest = UNKNOWN;
	ListCell *cell;

	*partner = table;
	foreach(cell, members)
	{
		const ClassMember *member = lfirst(cell);
		const Table *owner = list_nth(estimator->tables, member->table);

		if (member->table == table && *partner < table)
			return Max(member->values == UNKNOWN ? owner->tuples : member->values, fewest);
		if (member->table >= table || !bms_is_member(owner->rti, relids))
			continue;
		*partner = Min(*partner, member->table);
		if (member->values != UNKNOWN && (fewest == UNKNOWN || member->values < fewest))
			fewest = member->values;
	}
	return 1;
}

/* By how much the keys to larger tables divide the rows that a table multiplies. */
static double
divisor_of(const Estimator *estimator, int table, Relids relids)
{
	double tuples = ((Table *) list_nth(estimator->tables, table))->tuples;
	double *by_partner = palloc0((table + 1) * sizeof(double));
	double divisor = 1;
	ListCell *cell;

	foreach(cell, estimator->classes)
	{
		int partner;
		double values = key_values(estimator, lfirst(cell), table, relids, &partner);
		double before = Max(by_partner[partner], 1);

		by_partner[partner] = Max(Min(before * values, tuples), Max(before, values));
	}
	for (int partner = 0; partner < table; partner++)
		divisor *= Max(by_partner[partner], 1);
	pfree(by_partner);
	return divisor;
}

double
weir_estimator_rows(const Estimator *estimator, Relids relids)
{
	double rows = 1;
	ListCell *cell;

	foreach(cell, estimator->tables)
	{
		const Table *table = lfirst(cell);

		if (bms_is_member(table->rti, relids))
			rows *= table->rows / divisor_of(estimator, foreach_current_index(cell), relids);
	}
	foreach(cell, estimator->others)
		if (bms_is_subset(lfirst(cell), relids))
			rows *= WEIR_UNKNOWN_SELECTIVITY;
	return clamp_row_est(rows);
}

static double
branch_rows(const Planner *planner, const Query *query)
{
	double rows = 0;
	ListCell *cell;

	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY &&
			weir_plan_entry_is_streaming(planner, lfirst(cell)))
			rows += query_rows(planner, lfirst_node(RangeTblEntry, cell)->subquery);
	return rows;
}

static double
groups_of(const Planner *planner, const Query *query, List *keys)
{
	double groups = 1;
	ListCell *cell;

	foreach(cell, get_sortgrouplist_exprs(keys, query->targetList))
	{
		double values = values_of(planner, query, lfirst(cell));

		groups *= values == UNKNOWN ? UNKNOWN_ROWS : values;
	}
	return groups;
}

static double
query_rows(const Planner *planner, const Query *query)
{
	int64 limit = weir_query_plain_limit(query);
	double rows;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (query->setOperations)
		rows = branch_rows(planner, query);
	else
		rows =
			weir_estimator_rows(weir_estimator_create(planner, query, query->jointree->fromlist,
													  weir_plan_conjuncts(query->jointree->quals)),
								bms_add_range(NULL, 1, list_length(query->rtable)));
	if (weir_query_groups(query))
		rows = fmin(rows, groups_of(planner, query, query->groupClause));
	if (query->havingQual)
		rows *= WEIR_UNKNOWN_SELECTIVITY;
	if (query->distinctClause)
		rows = fmin(rows, groups_of(planner, query, query->distinctClause));
	return clamp_row_est(limit >= 0 ? fmin(rows, (double) limit) : rows);
}
