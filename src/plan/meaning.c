/*
 * meaning.c
 *		Hashes that say what a plan's nodes compute, whatever their place in it.
 *
 * One pass from the inputs up serves all three degrees.  An expression is hashed
 * with each Var replaced by the meaning of its column, so "sum(v)" means the same
 * whether v is the first or the fifth column of the map beneath, and however
 * many maps there are on the way.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "batch/value.h"
#include "plan/meaning.h"

typedef enum Degree
{
	DEGREE_SHAPE,
	DEGREE_WIRING,
	DEGREE_EXACT
} Degree;

typedef struct Describer
{
	Degree degree;
	const ViewPlan *plan;
	Meaning *meanings;
	const PlanNode *node;
	uint64 hash;
	const Meaning *draft; /* from an earlier pass, or NULL */
} Describer;

/* What the Vars of one varno stand for. */
typedef struct Substitution
{
	int varno;
	const uint64 *columns;
	int ncolumns;
	int depth;
} Substitution;

static uint64
mix(uint64 hash, uint64 value)
{
	return hash_bytes_extended((const unsigned char *) &value, sizeof(value), hash + 1);
}

static uint64
mix_text(uint64 hash, const char *text)
{
	return hash_bytes_extended((const unsigned char *) text, (int) strlen(text), hash + 1);
}

static void
add(Describer *d, int64 value)
{
	d->hash = mix(d->hash, (uint64) value);
}

static const Meaning *
input_meaning(const Describer *d, int input)
{
	return &d->meanings[d->node->inputs[input]->id];
}

static Node *substitute(Node *node, Substitution *by);

/* A dump spells out the casts that were implicit.  The node is a copy. */
static Node *
without_spelling(Node *node)
{
	if (IsA(node, FuncExpr))
		((FuncExpr *) node)->funcformat = COERCE_EXPLICIT_CALL;
	else if (IsA(node, RelabelType))
		((RelabelType *) node)->relabelformat = COERCE_EXPLICIT_CALL;
	else if (IsA(node, CoerceViaIO))
		((CoerceViaIO *) node)->coerceformat = COERCE_EXPLICIT_CALL;
	else if (IsA(node, ArrayCoerceExpr))
		((ArrayCoerceExpr *) node)->coerceformat = COERCE_EXPLICIT_CALL;
	else if (IsA(node, CoerceToDomain))
		((CoerceToDomain *) node)->coercionformat = COERCE_EXPLICIT_CALL;
	else if (IsA(node, ConvertRowtypeExpr))
		((ConvertRowtypeExpr *) node)->convertformat = COERCE_EXPLICIT_CALL;
	else if (IsA(node, RowExpr))
		((RowExpr *) node)->row_format = COERCE_EXPLICIT_CALL;
	return node;
}

/* What counts of a range table entry: not its names, nor the columns that its table has gained. */
static Node *
substitute_entry(const RangeTblEntry *entry, Substitution *by)
{
	List *parts = list_make5(entry->subquery, entry->functions, entry->tablefunc,
							 entry->values_lists, entry->tablesample);

	return (Node *) list_make4(list_make2_oid(entry->relid, entry->inh + 2 * entry->funcordinality),
							   makeString(entry->ctename ? entry->ctename : ""),
							   substitute((Node *) entry->securityQuals, by),
							   substitute((Node *) parts, by));
}

/* The result is only to be printed, so a query becomes a list of its clauses. */
static Node *
substitute_query(const Query *query, Substitution *by)
{
	List *clauses = list_concat(list_make5(query->cteList, query->rtable, query->jointree,
										   query->targetList, query->havingQual),
								list_make4(query->windowClause, query->limitOffset,
										   query->limitCount, query->setOperations));
	Node *result;

	by->depth++;
	result = substitute((Node *) clauses, by);
	by->depth--;
	return (Node *) lappend(list_make5(result, query->groupClause, query->groupingSets,
									   query->distinctClause, query->sortClause),
							list_make2_int(query->limitOption, query->hasDistinctOn));
}

static Node *
substitute(Node *node, Substitution *by)
{
	const Var *var = (const Var *) node;

	if (node == NULL)
		return NULL;
	check_stack_depth();
	if (IsA(node, Query))
		return substitute_query((Query *) node, by);
	if (IsA(node, RangeTblEntry))
		return substitute_entry((RangeTblEntry *) node, by);
	if (IsA(node, TargetEntry))
		return (Node *) list_make2(substitute((Node *) ((TargetEntry *) node)->expr, by),
								   makeInteger((int) ((TargetEntry *) node)->ressortgroupref));
	if (!IsA(node, Var))
		return without_spelling(expression_tree_mutator(node, substitute, by));
	if (var->varno != by->varno || (int) var->varlevelsup != by->depth)
		return (Node *) list_make3_int(var->varno, var->varattno, (int) var->varlevelsup);
	return (Node *) makeString(by->columns == NULL || var->varattno > by->ncolumns
								   ? ""
								   : psprintf(UINT64_FORMAT, by->columns[var->varattno - 1]));
}

static uint64
hash_expr(const void *expr, Substitution by)
{
	return mix_text(0, nodeToString(substitute(unconstify(void *, expr), &by)));
}

static Substitution
over_input(const Describer *d)
{
	return (Substitution){1, input_meaning(d, 0)->columns, d->node->inputs[0]->desc->natts};
}

/* Just which columns a value comes from: lower(name) and trim(name) are both "name". */
static uint64
hash_sources(Expr *expr, const uint64 *columns)
{
	Bitmapset *seen = NULL;
	uint64 sum = 0;
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) expr, 0))
	{
		int column = lfirst_node(Var, cell)->varattno - 1;

		sum += bms_is_member(column, seen) ? 0 : columns[column];
		seen = bms_add_member(seen, column);
	}
	return sum;
}

static void
add_type(Describer *d, Oid type)
{
	const ValueType *stored = weir_value_type(type);

	add(d, stored->tag);
	add(d, get_typlen(type));
}

/* A function that is built in has the same name in every major. */
static void
add_function(Describer *d, Oid function)
{
	if (d->degree != DEGREE_SHAPE)
		add(d, function);
	else if (function < FirstGenbkiObjectId)
		d->hash = mix_text(d->hash, get_func_name(function));
}

static void
add_column(Describer *d, int input, int column)
{
	if (column < 0)
		add(d, column);
	else if (d->degree != DEGREE_SHAPE)
		add(d, (int64) input_meaning(d, input)->columns[column]);
	else
	{
		add(d, column);
		add_type(d, TupleDescAttr(d->node->inputs[input]->desc, column)->atttypid);
	}
}

/* With NULL columns, the first so many. */
static void
add_columns(Describer *d, int input, const int *columns, int count)
{
	add(d, count);
	for (int i = 0; i < count; i++)
		add_column(d, input, columns ? columns[i] : i);
}

static void
add_direction(Describer *d, Oid sortop, bool nulls_first)
{
	bool descending = false;

	get_equality_op_for_ordering_op(sortop, &descending);
	add(d, descending * 2 + nulls_first);
	if (d->degree != DEGREE_SHAPE)
		add(d, sortop);
}

static void
add_sort(Describer *d, int input, const SortColumn *sort, int count)
{
	add(d, count);
	for (int i = 0; i < count; i++)
	{
		add_column(d, input, sort[i].column);
		add_direction(d, sort[i].sortop, sort[i].nulls_first);
		if (d->degree != DEGREE_SHAPE)
			add(d, sort[i].collation);
	}
}

static void
add_floor(Describer *d, const Floor *floor)
{
	if (floor == NULL || d->degree == DEGREE_SHAPE)
		return;
	check_stack_depth();
	add(d, floor->kind);
	add(d, floor->amount);
	add(d, floor->origin);
	add(d, (int64) hash_expr(floor->expr, (Substitution){0}));
	add_floor(d, floor->input);
	add_floor(d, floor->other);
}

/* Timers are filed by timeline.  A deadline that is never reached has none, and files nothing. */
static void
add_deadline(Describer *d, int input, const Deadline *deadline, bool always_timed)
{
	bool timed = deadline->floor != NULL && (always_timed || deadline->grace != WEIR_FOREVER);

	add_floor(d, deadline->floor);
	add_column(d, input, timed ? deadline->timeline : -1);
}

static void
add_offset(Describer *d, const Node *offset)
{
	const Const *constant = (const Const *) offset;

	if (offset != NULL && IsA(offset, Var))
		add_column(d, 0, ((const Var *) offset)->varattno - 1);
	else if (constant != NULL && !constant->constisnull &&
			 (d->degree != DEGREE_SHAPE || constant->consttype < FirstGenbkiObjectId))
		add(d, datum_image_hash(constant->constvalue, constant->constbyval, constant->constlen));
}

static void
describe_join(Describer *d, const JoinNode *join)
{
	int nleft = join->node.inputs[0]->desc->natts;
	int ncolumns = nleft + join->node.inputs[1]->desc->natts;
	uint64 *pair = palloc(ncolumns * sizeof(uint64));

	/* PostgreSQL has renumbered its join types between majors. */
	add(d, (join->type == JOIN_LEFT) + 2 * (join->type == JOIN_FULL) +
			   4 * (join->type == JOIN_SEMI) + 8 * (join->type == JOIN_ANTI) + 16 * join->marks +
			   32 * join->nearest + 64 * join->nsame);
	for (int side = 0; side < 2; side++)
	{
		add_columns(d, side, join->sides[side].keys, join->nkeys);
		add(d, join->sides[side].retire.floor != NULL);
		add_deadline(d, side, &join->sides[side].retire, false);
	}
	for (int i = 0; i < join->nbounds; i++)
	{
		add_column(d, 0, join->bounds[i].columns[0]);
		add_column(d, 1, join->bounds[i].columns[1]);
		add(d, join->bounds[i].lesser * 2 + join->bounds[i].strict);
	}
	add_sort(d, 1, join->ties, join->nties);

	add(d, join->condition != NULL);
	for (int i = 0; i < ncolumns; i++)
		pair[i] = i < nleft ? mix(0, input_meaning(d, 0)->columns[i])
							: mix(1, input_meaning(d, 1)->columns[i - nleft]);
	if (d->degree != DEGREE_SHAPE)
		add(d, (int64) hash_expr(join->condition, (Substitution){1, pair, ncolumns}));
	memcpy(d->meanings[join->node.id].columns, pair,
		   Min(ncolumns, join->node.desc->natts) * sizeof(uint64));
}

static void
describe_over(Describer *d, const OverNode *over)
{
	ListCell *cell;

	add(d, over->in_order * 2 + over->final);
	add_columns(d, 0, over->partition, over->npartition);
	add_sort(d, 0, over->sort, over->nsort);
	add(d, over->window->frameOptions & ~(FRAMEOPTION_NONDEFAULT | FRAMEOPTION_BETWEEN));
	add_offset(d, over->window->startOffset);
	add_offset(d, over->window->endOffset);
	add_deadline(d, 0, &over->deadline, over->in_order);
	foreach(cell, over->functions)
	{
		const WindowFunc *function = lfirst(cell);

		/* A restore turns a call of weir.match into one of its twin that takes an array. */
		if (function->winagg || d->degree == DEGREE_SHAPE)
			add_function(d, function->winfnoid);
		else
			d->hash = mix_text(d->hash, get_func_name(function->winfnoid));
		add_type(d, function->wintype);
		if (d->degree != DEGREE_SHAPE)
			add(d,
				(int64) hash_expr(list_make2(function->args, function->aggfilter), over_input(d)));
	}
}

static void
add_call_shape(Describer *d, const Aggref *aggref)
{
	ListCell *cell;

	add_type(d, aggref->aggtype);
	add(d, list_length(aggref->aggdistinct));
	foreach(cell, aggref->args)
		add_type(d, exprType((Node *) lfirst_node(TargetEntry, cell)->expr));
	foreach(cell, aggref->aggorder)
		add_direction(d, lfirst_node(SortGroupClause, cell)->sortop,
					  lfirst_node(SortGroupClause, cell)->nulls_first);

	/* CREATE OR REPLACE AGGREGATE can change the type of the state. */
	if (aggref->aggfnoid >= FirstGenbkiObjectId)
		add_type(d, GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggtranstype,
									ObjectIdGetDatum(aggref->aggfnoid)));
}

/* Given the meaning of the groups, that of one of their aggregates. */
static uint64
call_meaning(Describer d, const Aggref *aggref)
{
	add_function(&d, aggref->aggfnoid);
	add_call_shape(&d, aggref);
	if (d.degree == DEGREE_EXACT || (d.degree == DEGREE_WIRING && d.node->inputs[0]->updating))
	{
		add(&d, aggref->inputcollid);
		add(&d, (int64) hash_expr(list_make4(aggref->args, aggref->aggfilter, aggref->aggorder,
											 aggref->aggdistinct),
								  over_input(&d)));
		add(&d, (int64) hash_expr(aggref->aggdirectargs, (Substitution){0}));
	}
	return d.hash;
}

static void
describe_grouping(Describer *d, const AggregateNode *grouping)
{
	uint64 *columns = d->meanings[grouping->node.id].columns;
	int first_call = grouping->node.desc->natts - grouping->ncalls;

	add(d, grouping->final * 4 + grouping->fill * 2 + grouping->always_one_row);
	add(d, grouping->size);
	add(d, grouping->slide);
	add(d, grouping->origin);
	add_columns(d, 0, NULL, grouping->nkeys + (grouping->node.kind != NODE_AGGREGATE));
	add_deadline(d, 0, &grouping->deadline, grouping->fill);
	for (int i = 0; i < grouping->node.desc->natts; i++)
		columns[i] = i < first_call ? mix(d->hash, i)
									: call_meaning(*d, grouping->calls[i - first_call].aggref);
	for (int i = first_call; d->degree != DEGREE_EXACT && i < grouping->node.desc->natts; i++)
		add(d, (int64) columns[i]);
}

/* The last target of a lookup is the number of the batch's row. */
static void
describe_lookup(Describer *d, const MapNode *map, bool counts)
{
	uint64 *columns = d->meanings[map->node.id].columns;
	Substitution by = over_input(d);
	Query joins = *map->query;

	if (!counts)
		return;
	by.varno = castNode(Var, llast_node(TargetEntry, joins.targetList)->expr)->varno;
	if (!joins.hasTargetSRFs)
		joins.targetList = NIL;
	by.depth = -1;
	add(d, (int64) hash_expr(&joins, by));
	by.depth = 0;
	for (int i = by.ncolumns; i < map->node.desc->natts; i++)
		columns[i] =
			mix(d->hash,
				hash_expr(list_nth_node(TargetEntry, map->query->targetList, i - by.ncolumns)->expr,
						  by));
}

static void
describe_map(Describer *d, const MapNode *map)
{
	uint64 *columns = d->meanings[map->node.id].columns;
	Substitution by = over_input(d);
	bool counts = d->degree == DEGREE_EXACT || map->node.inputs[0]->updating;
	ListCell *cell;

	if (d->degree == DEGREE_SHAPE)
		return;

	/* What a table gave for a row is remembered, so the table may be another from now on. */
	if (map->query != NULL)
		describe_lookup(d, map, d->degree == DEGREE_EXACT || (counts && !map->remember));

	/* A sum, so that neither the filters' order nor their spread over maps matters. */
	foreach(cell, map->filters)
		d->hash += counts ? hash_expr(lfirst(cell), by) : 0;
	foreach(cell, map->outputs)
		columns[foreach_current_index(cell)] = counts && !IsA(lfirst(cell), Var)
												   ? hash_expr(lfirst(cell), by)
												   : hash_sources(lfirst(cell), by.columns);
}

static void
describe_clock(Describer *d, const ClockNode *clock)
{
	ListCell *cell;

	add(d, clock->clock_input);
	foreach(cell, clock->outputs)
		add_type(d, exprType(lfirst(cell)));
	if (d->degree != DEGREE_SHAPE)
		add(d, (int64) hash_expr(clock->outputs, over_input(d)));
}

static void
describe_input(Describer *d, const InputNode *node)
{
	const PlanInput *input = &d->plan->inputs[node->input];

	add(d, input->kind * 2 + input->only);
	if (d->degree != DEGREE_SHAPE)
		add(d, input->relid);
	for (int i = 0; i < input->desc->natts; i++)
		d->meanings[node->node.id].columns[i] = mix(d->hash, input->columns[i]);
}

static void
describe_union(Describer *d)
{
	for (int column = 0; column < d->node->desc->natts; column++)
		for (int i = 1; i < d->node->ninputs; i++)
		{
			uint64 *meaning = &d->meanings[d->node->id].columns[column];

			*meaning = mix(*meaning, input_meaning(d, i)->columns[column]);
		}
}

/* What a working table holds also depends on its recursive term, which comes later in the plan. */
static void
describe_work(Describer *d, const WorkNode *work)
{
	add(d, work->distinct);
	add_columns(d, 0, NULL, work->node.inputs[0]->desc->natts);
	if (d->draft != NULL)
		add(d, (int64) d->draft[work->recursion->id].rows);

	/* Two columns that start alike need not stay so. */
	for (int i = 0; i < work->node.desc->natts; i++)
		d->meanings[work->node.id].columns[i] = mix(d->hash, i);
}

static void
describe_recursion(Describer *d)
{
	add_columns(d, 1, NULL, d->node->inputs[1]->desc->natts);
	for (int i = 0; i < d->node->desc->natts; i++)
		d->meanings[d->node->id].columns[i] = mix(d->hash, i);
}

/* Adds what decides a node's rows.  Its columns are its first input's, unless this says more. */
static void
describe_node(Describer *d)
{
	const PlanNode *node = d->node;
	const ExpireNode *expire = (const ExpireNode *) node;
	const OrderNode *order = (const OrderNode *) node;
	const RankNode *rank = (const RankNode *) node;
	const DedupNode *dedup = (const DedupNode *) node;

	switch (node->kind)
	{
		case NODE_INPUT:
			describe_input(d, (const InputNode *) node);
			break;
		case NODE_MAP:
			describe_map(d, (const MapNode *) node);
			break;
		case NODE_GATE:
		case NODE_ONCE:
			break;
		case NODE_AGGREGATE:
		case NODE_HOP:
		case NODE_SESSION:
			describe_grouping(d, (const AggregateNode *) node);
			break;
		case NODE_EXPIRE:
			add_column(d, 0, expire->column);
			add(d, expire->clock_input * 2 + expire->begins);
			if (expire->clock_input != WEIR_OWN_WATERMARK)
				add_floor(d, expire->limit);
			if (expire->admits)
				add(d, expire->admits);
			break;
		case NODE_CLOCK:
			describe_clock(d, (const ClockNode *) node);
			break;
		case NODE_ORDER:
			add_column(d, 0, order->deadline.column);
			add_deadline(d, 0, &order->deadline, true);
			add_sort(d, 0, order->ties, order->nties);
			break;
		case NODE_JOIN:
		case NODE_ASOF:
		case NODE_NEIGHBOUR:
			describe_join(d, (const JoinNode *) node);
			break;
		case NODE_DEDUP:
			add_columns(d, 0, dedup->keys, dedup->nkeys);
			add_sort(d, 0, dedup->sort, dedup->nsort);
			add_column(d, 0, dedup->deadline.column);
			add_deadline(d, 0, &dedup->deadline, true);
			break;
		case NODE_RANK:
			add(d, rank->complement * 16 + rank->rank * 4 + rank->numbered * 2 + rank->final);
			add(d, rank->skip);
			add(d, rank->limit);
			add_columns(d, 0, rank->partition, rank->npartition);
			add_sort(d, 0, rank->sort, rank->nsort);
			add_deadline(d, 0, &rank->deadline, false);
			break;
		case NODE_OVER:
			describe_over(d, (const OverNode *) node);
			break;
		case NODE_UNION:
			describe_union(d);
			break;
		case NODE_WORK:
			describe_work(d, (const WorkNode *) node);
			break;
		case NODE_RECURSION:
			describe_recursion(d);
			break;
		case NODE_SETOP:
			add(d, ((const SetOpNode *) node)->intersect * 2 + ((const SetOpNode *) node)->all);
			add_columns(d, 0, NULL, node->inputs[0]->desc->natts);
			break;
	}
}

/* Adds a node's output as rows that are stored.  A column that nothing reads is NULL in them. */
static void
add_stored_rows(Describer *d, const PlanNode *node)
{
	add(d, node->desc->natts);
	for (int i = 0; i < node->desc->natts; i++)
	{
		if (d->degree != DEGREE_SHAPE)
			add(d, (int64) d->meanings[node->id].columns[i]);
		else if (node->kind == NODE_INPUT || weir_node_is_grouping(node) ||
				 bms_is_member(i, node->read))
			add_type(d, TupleDescAttr(node->desc, i)->atttypid);
		else
			add(d, 0);
	}
}

static void
add_state(Describer *d)
{
	const PlanNode *node = d->node;
	bool keeps_rows =
		!weir_node_is_grouping(node) || (node->kind == NODE_SESSION && node->inputs[0]->updating);

	add(d, node->kind * 2 + node->updating);
	for (int i = 0; i < node->ninputs; i++)
	{
		add(d, node->inputs[i]->updating);
		if (keeps_rows)
			add_stored_rows(d, node->inputs[i]);
	}
	if (node->kind == NODE_MAP)
		add_stored_rows(d, node);
}

/* The nodes that "keep" and "correct_for" bring with them. */
static bool
only_limits_time(const Describer *d)
{
	return d->node->kind == NODE_GATE ||
		   (d->degree == DEGREE_EXACT && weir_node_applies_keep(d->node));
}

static Meaning *
describe_plan(const ViewPlan *plan, Degree degree, Bitmapset *const *doubted, const Meaning *draft)
{
	Describer d = {degree, plan, palloc0(plan->nnodes * sizeof(Meaning)), .draft = draft};

	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = d.node = plan->nodes[id];
		Meaning *meaning = &d.meanings[id];
		int inherited = node->ninputs ? Min(node->desc->natts, node->inputs[0]->desc->natts) : 0;

		CHECK_FOR_INTERRUPTS();
		meaning->columns = palloc0(node->desc->natts * sizeof(uint64));
		for (int i = 0; i < inherited; i++)
			meaning->columns[i] = input_meaning(&d, 0)->columns[i];

		d.hash = node->ninputs > 0 ? input_meaning(&d, 0)->rows : 0;
		for (int i = 1; i < node->ninputs; i++)
			add(&d, (int64) input_meaning(&d, i)->rows);
		if (!only_limits_time(&d))
		{
			if (node->kind != NODE_MAP)
				add(&d, node->kind);
			describe_node(&d);
		}
		for (int i = inherited; i < node->desc->natts; i++)
			if (meaning->columns[i] == 0 && node->kind != NODE_MAP)
				meaning->columns[i] = mix(d.hash, i - inherited);
		for (int i = -1; doubted != NULL && (i = bms_next_member(doubted[id], i)) >= 0;)
			meaning->columns[i] = ~meaning->columns[i];
		meaning->rows = d.hash;

		if (weir_node_has_state(node))
			add_state(&d);
		meaning->state = d.hash;
		if (degree == DEGREE_SHAPE)
			meaning->rows = meaning->state;
	}
	return d.meanings;
}

uint64 *
weir_plan_shapes(const ViewPlan *plan)
{
	const Meaning *meanings = describe_plan(plan, DEGREE_SHAPE, NULL, NULL);
	const PlanNode *root = weir_plan_root(plan);
	uint64 *shapes = palloc((plan->nnodes + 1) * sizeof(uint64));
	Describer output = {.degree = DEGREE_SHAPE, .hash = meanings[root->id].state};

	for (int id = 0; id < plan->nnodes; id++)
		shapes[id] = meanings[id].state;
	add(&output, root->updating * 2 + (weir_plan_expiry_column(plan) >= 0));
	for (int i = 0; i < plan->nresult; i++)
		add_type(&output, TupleDescAttr(root->desc, i)->atttypid);
	shapes[plan->nnodes] = output.hash;
	return shapes;
}

uint64
weir_plan_wiring(const ViewPlan *plan)
{
	const Meaning *root = &describe_plan(plan, DEGREE_WIRING, NULL, NULL)[plan->nnodes - 1];
	uint64 hash = root->rows;

	for (int i = 0; weir_plan_root(plan)->updating && i < plan->nresult; i++)
		hash = mix(hash, root->columns[i]);
	return hash;
}

Meaning *
weir_plan_meanings(const ViewPlan *plan, Bitmapset *const *doubted)
{
	Meaning *meanings = describe_plan(plan, DEGREE_EXACT, doubted, NULL);

	for (int id = 0; id < plan->nnodes; id++)
		if (plan->nodes[id]->kind == NODE_WORK)
			return describe_plan(plan, DEGREE_EXACT, doubted, meanings);
	return meanings;
}

uint64
weir_plan_identity(const ViewPlan *plan)
{
	const Meaning *meanings = weir_plan_meanings(plan, NULL);
	uint64 hash = 0;

	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];

		hash = mix(mix(mix(hash, node->kind), meanings[id].rows), meanings[id].state);
		for (int i = 0; i < node->ninputs; i++)
			hash = mix(hash, node->inputs[i]->id);
		for (int i = 0; i < node->desc->natts; i++)
			hash = mix(hash, meanings[id].columns[i]);
	}
	return hash;
}
