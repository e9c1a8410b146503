/*
 * join.c
 *		Plans a join between two streaming inputs.
 *
 * The conditions are sorted into equal keys, bounds in time and the rest, and each side
 * computes its half of a key or bound as a column.  Take
 *
 *		a JOIN b ON a.id = b.id AND b.ts BETWEEN a.ts AND a.ts + '5 min'
 *
 * That is one key and two bounds.  A bound lets the side with its greater half forget
 * rows:
 *
 *		a.ts <= b.ts             a row of b retires when the floor of a.ts passes its b.ts
 *		b.ts <= a.ts + '5 min'   a row of a retires when that of b.ts passes its a.ts + '5 min'
 *
 * So a row of a at 10:00 is kept until the watermark passes 10:05, and a row of b at
 * 10:00 until it passes 10:00.  With the second bound alone, rows of b would be kept
 * for ever.  An equal key is a bound both ways, which is how equal windows free their
 * state.
 *
 * Once rows retire, a late row might find only some of its matches.  So such a join
 * rejects late rows, whatever the view's options say.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "batch/value.h"
#include "plan/clock.h"
#include "plan/join.h"
#include "plan/rewrite/query.h"

/* The side whose columns alone an expression uses, or -1. */
static int
side_of(const JoinConditions *split, Node *expr)
{
	Relids used = weir_plan_relids(expr);

	if (bms_is_empty(used) || contain_volatile_functions(expr))
		return -1;
	if (bms_is_subset(used, split->clause->right))
		return 1;
	return bms_overlap(used, split->clause->right) ? -1 : 0;
}

/* A column of a domain is compared as its base type, but sorted as itself. */
static Expr *
without_relabel(Expr *expr)
{
	return IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg : expr;
}

/* Two regclass values are compared as OIDs, but only as themselves do they outlast a restore. */
static void
keep_object_types(const Planner *planner, Expr **halves)
{
	Expr *left = without_relabel(halves[0]);
	Expr *right = without_relabel(halves[1]);
	Oid type = exprType((Node *) left);

	if (weir_names_is_object_type(type) && type == exprType((Node *) right) &&
		weir_plan_rule_applies(planner, "objects as keys"))
	{
		halves[0] = left;
		halves[1] = right;
	}
}

static bool
take_key(JoinConditions *split, Node *condition)
{
	Expr *halves[2];
	int first;

	if (!weir_plan_equality(condition, halves))
		return false;
	first = side_of(split, (Node *) halves[0]);
	if (first < 0 || side_of(split, (Node *) halves[1]) != 1 - first)
		return false;
	keep_object_types(split->level->planner, halves);
	split->keys[first] = lappend(split->keys[first], halves[0]);
	split->keys[1 - first] = lappend(split->keys[1 - first], halves[1]);
	return true;
}

static bool
take_bound(JoinConditions *split, Node *condition)
{
	JoinBound *bound = palloc(sizeof(JoinBound));
	Expr *lesser;
	Expr *greater;

	if (!weir_plan_comparison(condition, &lesser, &greater, &bound->strict))
		return false;
	lesser = without_relabel(lesser);
	greater = without_relabel(greater);
	bound->lesser = side_of(split, (Node *) lesser);
	if (bound->lesser < 0 || side_of(split, (Node *) greater) != 1 - bound->lesser)
		return false;
	split->halves[bound->lesser] = lappend(split->halves[bound->lesser], lesser);
	split->halves[1 - bound->lesser] = lappend(split->halves[1 - bound->lesser], greater);
	split->bounds = lappend(split->bounds, bound);
	return true;
}

static bool
has_correlated_input(Node *node, Planner *planner)
{
	if (node != NULL && IsA(node, Query))
		return weir_query_is_correlated((Query *) node) && weir_plan_is_streaming(planner, node);
	return expression_tree_walker(node, has_correlated_input, planner);
}

/*
 * Whether a condition may be a key or a bound.  One with an uncorrelated subquery over a
 * streaming input was a filter after an inner join in release 0.1.
 */
static bool
may_be_halved(const JoinConditions *split, Node *condition)
{
	Planner *planner = split->level->planner;

	/* Where a comparison moves with the clock, neither half of it may be able to. */
	if (weir_clock_is_live(planner) && weir_clock_is_in(condition))
		return false;
	return split->clause->type != JOIN_INNER || !weir_plan_is_streaming(planner, condition) ||
		   has_correlated_input(condition, planner) ||
		   weir_plan_rule_applies(planner, "keys with subqueries");
}

JoinConditions
weir_join_split(Level *level, const JoinClause *clause)
{
	JoinConditions split = {
		level, clause, {list_copy(clause->same[0]), list_copy(clause->same[1])}};
	ListCell *cell;

	foreach(cell, clause->conditions)
		if (!may_be_halved(&split, lfirst(cell)) ||
			(!take_key(&split, lfirst(cell)) && !take_bound(&split, lfirst(cell))))
			split.rest = lappend(split.rest, lfirst(cell));
	return split;
}

JoinNode
weir_join_draft(const JoinConditions *split, Rows *sides)
{
	JoinNode join = {.type = split->clause->type, .marks = split->clause->marks};

	join.nkeys = list_length(split->keys[0]);
	join.nsame = list_length(split->clause->same[0]);
	join.nbounds = list_length(split->bounds);
	join.bounds = palloc(join.nbounds * sizeof(JoinBound));
	for (int i = 0; i < join.nbounds; i++)
		join.bounds[i] = *(JoinBound *) list_nth(split->bounds, i);
	for (int side = 0; side < 2; side++)
	{
		int *columns = weir_plan_extend(split->level, &sides[side],
										list_concat_copy(split->keys[side], split->halves[side]));

		join.sides[side].keys = columns;
		join.sides[side].admit = join.sides[side].retire = (Deadline){NULL, -1, -1, 0};
		for (int i = 0; i < join.nbounds; i++)
			join.bounds[i].columns[side] = columns[join.nkeys + i];
	}
	return join;
}

const Floor *
weir_join_floor(const Rows *side, int column)
{
	const Floor *floor = column < 0 ? NULL : side->node->traits[column].floor;

	return floor && floor->clock != CLOCK_POSITION ? floor : NULL;
}

/* The join's watermark is the least of both, so both must have one, and of one kind. */
bool
weir_join_shares_clock(const Rows *sides)
{
	const Floor *floors[2];

	for (int i = 0; i < 2; i++)
		floors[i] = weir_join_floor(
			&sides[i], weir_plan_time_column(sides[i].node, NULL, sides[i].node->desc->natts));
	return weir_floor_least(floors[0], floors[1]) != NULL;
}

/*
 * Lets a side's rows retire by a pair of columns, of which a match needs the other
 * side's to be at most this side's, or with strict to be less.  Only a side's first
 * such pair counts.
 *
 * A row retires when its value is below the other column's floor.  Under a strict bound
 * it can match nothing once it equals that floor either, hence the shift by one.  The
 * other side must then admit no row below its floor, which would miss the rows that
 * have retired.
 */
void
weir_join_retire(JoinNode *join, const Rows *sides, int side, const int *columns, bool strict)
{
	const Floor *own = weir_join_floor(&sides[side], columns[side]);
	const Floor *other = weir_join_floor(&sides[1 - side], columns[1 - side]);
	const Floor *floor = other ? weir_floor_shift(other, strict ? 1 : 0) : NULL;

	/* A row must be there for as long as its own withdrawal can come. */
	if (sides[side].node->updating)
		floor = weir_floor_least(floor, own);
	if (floor == NULL || join->sides[side].retire.floor != NULL)
		return;
	join->sides[side].retire = (Deadline){floor, columns[side], -1, 0};
	join->sides[1 - side].admit = (Deadline){other, columns[1 - side], -1, 0};
	if (join->sides[side].admit.floor == NULL)
		join->sides[side].admit = (Deadline){own, columns[side], -1, 0};
}

/*
 * If the join is on the timelines of both sides, a row can match only within its own
 * timeline, and need not wait for the slowest.  But see weir_plan_confine_timelines().
 */
void
weir_join_use_timelines(JoinNode *join, const Rows *sides)
{
	for (int key = 0; key < join->nkeys; key++)
	{
		if (!sides[0].node->traits[join->sides[0].keys[key]].timeline ||
			!sides[1].node->traits[join->sides[1].keys[key]].timeline)
			continue;
		for (int i = 0; i < 2; i++)
			join->sides[i].admit.timeline = join->sides[i].retire.timeline =
				join->sides[i].keys[key];
	}
}

static void
set_deadlines(JoinNode *join, const Rows *sides)
{
	if (!weir_join_shares_clock(sides))
		return;
	for (int i = 0; i < join->nbounds; i++)
		weir_join_retire(join, sides, 1 - join->bounds[i].lesser, join->bounds[i].columns,
						 join->bounds[i].strict);
	for (int i = 0; i < join->nkeys; i++)
		for (int side = 0; side < 2; side++)
			weir_join_retire(join, sides, side,
							 (int[]){join->sides[0].keys[i], join->sides[1].keys[i]}, false);
	weir_join_use_timelines(join, sides);
}

/*
 * Describes one side's columns in the output.  A stored row is emitted whenever a match
 * comes, so its floors hold only as far as it retires.  A side that may be filled with
 * NULLs keeps none.
 */
static void
describe_side(JoinNode *join, int side, bool nullable)
{
	PlanNode *node = &join->node;
	const PlanNode *input = node->inputs[side];
	const Deadline *retire = &join->sides[side].retire;
	int offset = side == 0 ? 0 : node->inputs[0]->desc->natts;
	int count = input->desc->natts;
	bool identifies = side == 0 || join->type == JOIN_INNER || join->type == JOIN_FULL;

	for (int i = 0; i < count; i++)
	{
		ColumnTraits *traits = &node->traits[offset + i];

		weir_plan_copy_column(node, offset + i, input, i);
		traits->timeline = false;
		traits->identity = identifies && (traits->identity || !input->has_identity);
		traits->identity_if_shown |= !input->has_identity;
	}
	if (nullable || retire->floor == NULL)
		weir_plan_drop_floors(node->traits + offset, count);
	else
		weir_plan_hold_floors(node->traits + offset, count, retire->column, retire->floor);
}

Rows
weir_join_make(Level *level, NodeKind kind, const JoinNode *draft, const Rows *sides)
{
	int nleft = sides[0].node->desc->natts;
	int nright = sides[1].node->desc->natts;
	PlanNode *node =
		weir_plan_node(kind, sizeof(JoinNode), list_make2(sides[0].node, sides[1].node),
					   nleft + nright + (draft->marks ? 1 : 0));
	List *exprs = list_concat_copy(sides[0].exprs, sides[1].exprs);
	JoinNode *join = palloc(sizeof(JoinNode));

	*join = *draft;
	join->node = *node;
	join->node.has_identity = true;
	describe_side(join, 0, join->type == JOIN_FULL);
	describe_side(join, 1, join->type != JOIN_INNER || kind != NODE_JOIN);
	weir_plan_renew_bases(level->planner, join->node.traits + nleft, nright);
	for (int side = 0; side < 2; side++)
		if (join->sides[side].admit.floor)
			weir_plan_forbid_late(sides[side].node);
	if (join->marks)
	{
		weir_plan_set_column(&join->node, nleft + nright, (Expr *) makeBoolConst(true, false));
		exprs = lappend(exprs, NULL);
	}
	return (Rows){&join->node, exprs, false};
}

/* The side that a condition needs alone, or -1.  One that needs neither is the left's. */
static int
only_side(const JoinConditions *split, Node *condition)
{
	Relids used = weir_plan_relids(condition);

	if (!bms_overlap(used, split->clause->right))
		return 0;

	/* In HAVING, count(*) is a column of the left side although it names none. */
	return bms_is_subset(used, split->clause->right) && !contain_aggs_of_level(condition, 0) ? 1
																							 : -1;
}

/*
 * The operator evaluates the condition again for withdrawals, so it must be repeatable.
 * A part that is not can be a column, if it needs only one side.
 */
static bool
operator_takes_rest(const JoinConditions *split)
{
	ListCell *cell;

	foreach(cell, split->rest)
		if (weir_plan_slides(lfirst(cell)) ||
			(!weir_plan_is_repeatable(lfirst(cell)) && only_side(split, lfirst(cell)) < 0))
			return false;
	return true;
}

static void
compute_one_sided(const JoinConditions *split, Rows *sides)
{
	ListCell *cell;

	foreach(cell, split->rest)
		if (!weir_plan_is_repeatable(lfirst(cell)))
			weir_plan_extend(split->level, &sides[only_side(split, lfirst(cell))],
							 list_make1(lfirst(cell)));
}

/*
 * Keeps rows that fail a condition on their own side out of the state.  On the right
 * side that is a filter.  A left row must still be shown as unmatched, so it gets a
 * further key, which is NULL if it fails: a row with a NULL key matches nothing, and is
 * not stored.
 */
static void
sift(JoinConditions *split, Rows *sides)
{
	Expr *yes = (Expr *) makeBoolConst(true, false);
	List *own[2] = {NIL, NIL};
	ListCell *cell;

	Assert(split->clause->type != JOIN_FULL);
	foreach(cell, split->rest)
	{
		int side = only_side(split, lfirst(cell));

		if (side < 0)
			continue;
		own[side] = lappend(own[side], lfirst(cell));
		split->rest = foreach_delete_current(split->rest, cell);
	}
	weir_plan_filter(split->level, &sides[1], own[1]);
	if (own[0] == NIL)
		return;
	split->keys[0] = lappend(split->keys[0], weir_plan_only_if(own[0], yes));
	split->keys[1] = lappend(split->keys[1], yes);
}

void
weir_join_limit_history(Level *level, const JoinNode *draft, Rows *sides)
{
	for (int side = 0; side < 2; side++)
		if (draft->sides[0].retire.floor == NULL && draft->sides[1].retire.floor == NULL)
			weir_plan_limit_history(level->planner, &sides[side]);
}

/*
 * Where a side has no match all its columns are NULL, even one that was computed
 * as coalesce(x, 0).  Later uses of such an expression must compute it again.
 */
void
weir_join_forget_computed(Rows *rows)
{
	const JoinNode *join = (const JoinNode *) rows->node;
	int first = join->type == JOIN_FULL ? 0 : join->node.inputs[0]->desc->natts;
	ListCell *cell;

	if (join->type == JOIN_INNER)
		return;
	for_each_from(cell, rows->exprs, first)
		if (lfirst(cell) != NULL && !IsA(lfirst(cell), Var))
			lfirst(cell) = NULL;
}

/* Whether rows without a match are shown before it is certain that none will come. */
static bool
shows_unmatched_early(const JoinNode *join)
{
	return join->type != JOIN_INNER && join->type != JOIN_SEMI &&
		   (join->sides[0].retire.floor == NULL ||
			(join->type == JOIN_FULL && join->sides[1].retire.floor == NULL));
}

/*
 * Whether the join would compare each row with all rows of the other side.  One that
 * the watermark bounds, or that has a single row on one side, makes few pairs even
 * without a key.
 */
static bool
lacks_key(const JoinConditions *split, const Rows *sides)
{
	return split->keys[0] == NIL && !(split->bounds != NIL && weir_join_shares_clock(sides)) &&
		   !sides[0].node->single_row && !sides[1].node->single_row;
}

Rows
weir_plan_join(Level *level, Rows left, Rows right, const JoinClause *clause)
{
	JoinConditions split = weir_join_split(level, clause);
	Rows sides[2] = {left, right};
	const JoinClause *with_nulls = weir_join_match_nulls(&split);
	Node *array = NULL;
	Node *arms = NULL;
	JoinNode draft;
	Rows rows;

	if (with_nulls != NULL)
		return weir_plan_join(level, left, right, with_nulls);
	if (lacks_key(&split, sides) && (array = weir_join_find_array(&split)) == NULL)
		arms = weir_join_find_arms(&split);
	if (clause->type != JOIN_INNER && (array || arms || !operator_takes_rest(&split)))
		return weir_plan_join_by_pairs(level, left, right, clause);
	if (array != NULL)
		return weir_join_by_elements(&split, sides, array);
	if (arms != NULL)
		return weir_join_by_arms(&split, sides, arms);
	if (clause->sifts)
		sift(&split, sides);
	draft = weir_join_draft(&split, sides);
	if (clause->type != JOIN_INNER)
		compute_one_sided(&split, sides);
	set_deadlines(&draft, sides);
	weir_join_limit_history(level, &draft, sides);

	rows = weir_join_make(level, NODE_JOIN, &draft, sides);
	rows.node->updating |= shows_unmatched_early(&draft);
	if (draft.type == JOIN_SEMI || draft.type == JOIN_ANTI || right.node->single_row)
		rows.node->grows = sides[0].node->grows;
	rows.node->single_row =
		left.node->single_row && right.node->single_row && draft.type != JOIN_FULL;
	if (clause->type == JOIN_INNER)
		weir_plan_filter(level, &rows, split.rest);
	else if (split.rest != NIL)
		((JoinNode *) rows.node)->condition = expression_planner(
			(Expr *) weir_plan_bind(&rows, (Node *) make_ands_explicit(split.rest), 1));
	weir_join_forget_computed(&rows);
	return rows;
}
