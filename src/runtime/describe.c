/*
 * describe.c
 *		weir.describe(): what each column of a view is for, as its plan shows.
 *
 * Each node's columns get their roles from those of its inputs.  In
 *
 *		SELECT upper(shop), sum(x), sum(x) / count(*) FROM sales GROUP BY shop
 *
 * the grouping makes a key and two measures that can be added up.  The map above
 * it makes a key of the key, passes on the sum, and computes a measure that cannot.
 *
 * A way to combine a measure is a promise to whoever draws or reports it, so it is
 * given up in doubt.  A join may repeat a row, and a union may hold both the parts
 * and their total, as it does for ROLLUP.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "plan/plan.h"
#include "runtime/access.h"

/* What is computed from several columns has the last of their roles in this order. */
typedef enum ColumnRole
{
	ROLE_CONSTANT,
	ROLE_BOUND, /* of a hopping window or a session */
	ROLE_KEY,
	ROLE_VALUE,
	ROLE_MEASURE
} ColumnRole;

typedef struct ColumnUse
{
	ColumnRole role;
	const char *combine; /* the aggregate that makes one value of a measure's; or NULL */
	bool overlaps;		 /* rows of different times count the same events */
} ColumnUse;

typedef struct DescribedView
{
	Oid relid;
	const ViewPlan *plan;
	ColumnUse *columns; /* of the plan's root */
} DescribedView;

PG_FUNCTION_INFO_V1(weir_describe);

static const DescribedView *describe_view(Oid relid, List **known);

static const char *
combiner_of(const Aggref *call)
{
	const char *name = get_func_name(call->aggfnoid);

	if (get_func_namespace(call->aggfnoid) != PG_CATALOG_NAMESPACE)
		return NULL;
	if (strcmp(name, "min") == 0 || strcmp(name, "max") == 0)
		return name;
	if (strcmp(name, "count") == 0 || strcmp(name, "sum") == 0)
		return call->aggdistinct == NIL ? "sum" : NULL;
	return NULL;
}

static ColumnUse
use_in_grouping(const AggregateNode *grouping, int column)
{
	int first_call = grouping->node.desc->natts - grouping->ncalls;

	if (column < first_call)
		return (ColumnUse){column < grouping->nkeys ? ROLE_KEY : ROLE_BOUND};
	return (ColumnUse){ROLE_MEASURE, combiner_of(grouping->calls[column - first_call].aggref),
					   grouping->node.kind == NODE_HOP};
}

/* Looks through casts between numbers, as in sum(x)::int. */
static const Expr *
without_casts(const Expr *expr)
{
	while (IsA(expr, FuncExpr))
	{
		const FuncExpr *call = (const FuncExpr *) expr;

		if ((call->funcformat != COERCE_EXPLICIT_CAST &&
			 call->funcformat != COERCE_IMPLICIT_CAST) ||
			TypeCategory(call->funcresulttype) != TYPCATEGORY_NUMERIC ||
			TypeCategory(exprType(linitial(call->args))) != TYPCATEGORY_NUMERIC)
			break;
		expr = linitial(call->args);
	}
	return expr;
}

static ColumnUse
use_of_expression(const Expr *expr, const ColumnUse *input)
{
	ColumnUse use = {IsA(expr, Const) ? ROLE_CONSTANT : ROLE_VALUE};
	ListCell *cell;

	expr = without_casts(expr);
	if (IsA(expr, Var))
		return input[((const Var *) expr)->varattno - 1];
	foreach(cell, pull_var_clause((Node *) expr, 0))
	{
		ColumnRole role = input[lfirst_node(Var, cell)->varattno - 1].role;

		use.role = foreach_current_index(cell) == 0 ? role : Max(use.role, role);
	}
	return use;
}

static ColumnUse
use_in_map(const MapNode *map, int column, const ColumnUse *input)
{
	const PlanNode *below = map->node.inputs[0];
	const Var *output;

	/* A query is a join with tables. */
	if (map->query != NULL)
		return (ColumnUse){column < below->desc->natts ? input[column].role : ROLE_VALUE};

	/* A key of several spellings is shown through an aggregate; see plan_groups(). */
	output = list_nth(map->outputs, column);
	if (IsA(output, Var) && map->node.traits[column].identity &&
		!below->traits[output->varattno - 1].identity && weir_node_is_grouping(below))
		return (ColumnUse){ROLE_KEY};
	return use_of_expression((const Expr *) output, input);
}

static ColumnUse
use_in_input(const ViewPlan *plan, const InputNode *node, int column, List **known)
{
	const PlanInput *input = &plan->inputs[node->input];

	if (input->kind == INPUT_VIEW)
	{
		const DescribedView *upstream = describe_view(input->relid, known);

		if (input->columns[column] <= upstream->plan->nresult)
			return upstream->columns[input->columns[column] - 1];
	}
	return (ColumnUse){node->node.traits[column].identity ? ROLE_KEY : ROLE_VALUE};
}

/* A column that is constant in each branch tells the branches apart. */
static ColumnUse
use_in_union(const PlanNode *node, int column, ColumnUse *const *uses)
{
	ColumnRole role = ROLE_CONSTANT;

	for (int i = 0; i < node->ninputs; i++)
		role = Max(role, uses[node->inputs[i]->id][column].role);
	return (ColumnUse){role == ROLE_CONSTANT ? ROLE_KEY : role};
}

static ColumnUse
use_in_join(const PlanNode *node, int column, ColumnUse *const *uses)
{
	for (int side = 0; side < 2; side++)
	{
		const PlanNode *input = node->inputs[side];

		if (column < input->desc->natts)
			return (ColumnUse){uses[input->id][column].role};
		column -= input->desc->natts;
	}
	return (ColumnUse){ROLE_VALUE};
}

/* For a node that passes on its input's columns, and works on each partition of them apart. */
static ColumnUse
use_in_partitions(const int *keys, int nkeys, int column, ColumnUse use)
{
	for (int i = 0; i < nkeys; i++)
		if (keys[i] == column && use.role == ROLE_VALUE)
			use.role = ROLE_KEY;
	return use;
}

/* uses is by node id, and filled in for the node's inputs. */
static ColumnUse
use_in_operator(const PlanNode *node, int column, ColumnUse *const *uses)
{
	const ColumnUse *input = uses[node->inputs[0]->id];
	const RankNode *rank = (const RankNode *) node;
	const OverNode *over = (const OverNode *) node;
	const DedupNode *dedup = (const DedupNode *) node;

	if (weir_node_is_grouping(node))
		return use_in_grouping((const AggregateNode *) node, column);
	if (weir_node_is_join(node))
		return use_in_join(node, column, uses);
	if (node->kind == NODE_MAP)
		return use_in_map((const MapNode *) node, column, input);
	if (node->kind == NODE_UNION)
		return use_in_union(node, column, uses);
	if (node->kind == NODE_WORK || node->kind == NODE_RECURSION)
		return (ColumnUse){ROLE_VALUE};
	if (column >= node->inputs[0]->desc->natts)
		return (ColumnUse){node->kind == NODE_OVER ? ROLE_MEASURE : ROLE_VALUE};
	if (node->kind == NODE_RANK)
		return use_in_partitions(rank->partition, rank->npartition, column, input[column]);
	if (node->kind == NODE_OVER)
		return use_in_partitions(over->partition, over->npartition, column, input[column]);
	if (node->kind == NODE_DEDUP)
		return use_in_partitions(dedup->keys, dedup->nkeys, column, input[column]);
	return input[column];
}

/* known holds the views described so far, since many paths may lead to one. */
static const DescribedView *
describe_view(Oid relid, List **known)
{
	const ViewDefinition *view;
	ViewIdentity identity;
	const ViewPlan *plan;
	DescribedView *described;
	ColumnUse **uses;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, *known)
		if (((DescribedView *) lfirst(cell))->relid == relid)
			return lfirst(cell);

	view = weir_view_definition(relid);
	weir_view_enter(view, &identity);
	plan = weir_plan_view(view);
	weir_view_leave(&identity);

	uses = palloc(plan->nnodes * sizeof(ColumnUse *));
	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];

		uses[id] = palloc(node->desc->natts * sizeof(ColumnUse));
		for (int i = 0; i < node->desc->natts; i++)
			uses[id][i] = node->kind == NODE_INPUT
							  ? use_in_input(plan, (const InputNode *) node, i, known)
							  : use_in_operator(node, i, uses);
	}
	described = palloc(sizeof(DescribedView));
	*described = (DescribedView){relid, plan, uses[plan->nnodes - 1]};
	*known = lappend(*known, described);
	return described;
}

/* Whether it is an event time or a window, or is computed from one in a way that keeps order. */
static bool
follows_time(const DescribedView *view, int column)
{
	const Floor *floor = weir_plan_root(view->plan)->traits[column].floor;

	return view->columns[column].role == ROLE_BOUND ||
		   (floor != NULL && floor->clock != CLOCK_POSITION);
}

/* The one by which rows close, which is the finest; or if that is hidden, the first.  Or -1. */
static int
time_column(const DescribedView *view)
{
	int closing = view->plan->settled.column;

	if (closing >= 0 && closing < view->plan->nresult && follows_time(view, closing) &&
		view->columns[closing].role != ROLE_BOUND)
		return closing;
	for (int i = 0; i < view->plan->nresult; i++)
		if (follows_time(view, i))
			return i;
	return -1;
}

static const char *
role_name(const DescribedView *view, int column, int time)
{
	ColumnRole role = view->columns[column].role;

	if (column == time)
		return "time";
	if (role == ROLE_MEASURE)
		return "measure";
	return role == ROLE_KEY && !follows_time(view, column) ? "key" : "value";
}

Datum
weir_describe(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *known = NIL;
	const DescribedView *view;
	int time;

	weir_require_view(relid, false);
	LockRelationOid(relid, AccessShareLock);
	weir_require_view(relid, false);
	view = describe_view(relid, &known);
	time = time_column(view);

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < view->plan->nresult; i++)
	{
		const ColumnUse *use = &view->columns[i];
		const char *combine = use->overlaps && time < 0 ? NULL : use->combine;
		char *name = get_attname(relid, (AttrNumber) (i + 1), false);
		Datum values[] = {DirectFunctionCall1(namein, CStringGetDatum(name)),
						  CStringGetTextDatum(role_name(view, i, time)),
						  combine ? CStringGetTextDatum(combine) : (Datum) 0};
		bool isnull[] = {false, false, combine == NULL};

		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}
	return (Datum) 0;
}
