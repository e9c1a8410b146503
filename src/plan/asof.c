/*
 * asof.c
 *		Plans a correlated ORDER BY ... LIMIT 1 that asks for the closest row in time.
 *
 *		WHERE b.k = a.k AND b.ts <= a.ts ORDER BY b.ts DESC LIMIT 1
 *		WHERE b.k = a.k AND b.ts > a.ts ORDER BY b.ts LIMIT 1
 *		WHERE b.k = a.k ORDER BY abs(extract(epoch FROM b.ts - a.ts)) LIMIT 1
 *
 * Unnested like any other subquery, these would pair each row with any number
 * of others.  The first is an as-of join if the watermark can say when a row's match
 * is certain.  Otherwise it is a neighbour join, as the other two always are.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/typcache.h"

#include "plan/distance.h"
#include "plan/join.h"
#include "plan/rewrite/unnest.h"

static Var *
sort_key(const Query *query, Index rti, int index)
{
	return makeVarFromTargetEntry(
		(int) rti, get_sortgroupclause_tle(list_nth(query->sortClause, index), query->targetList));
}

/*
 * The bound that the sort begins at, or -1 if the conditions are not those of such
 * a join.  Further bounds may say how far back to look.  One that says how far
 * ahead is better left to a plain join, which then frees the rows that have no next.
 */
static int
find_leading_bound(const JoinConditions *split, const Query *query, Index rti)
{
	const Var *time = sort_key(query, rti, 0);
	const TypeCacheEntry *type =
		lookup_type_cache(time->vartype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid sortop = linitial_node(SortGroupClause, query->sortClause)->sortop;
	int lesser = sortop == type->gt_opr ? 1 : 0;
	int leading = -1;

	if (split->rest != NIL ||
		(lesser == 0 && (sortop != type->lt_opr || list_length(split->bounds) > 1)))
		return -1;
	for (int i = 0; i < list_length(split->bounds); i++)
	{
		bool leads = ((JoinBound *) list_nth(split->bounds, i))->lesser == lesser;

		if (!equal(list_nth(split->halves[1], i), time) || (leads && leading >= 0))
			return -1;
		if (leads)
			leading = i;
	}
	return leading;
}

static void
set_ties(Level *level, JoinNode *join, Rows *right, const Query *query, Index rti)
{
	join->nties = list_length(query->sortClause) - 1;
	join->ties = palloc(join->nties * sizeof(SortColumn));
	for (int i = 0; i < join->nties; i++)
	{
		const SortGroupClause *clause = list_nth(query->sortClause, i + 1);
		Var *key = sort_key(query, rti, i + 1);

		join->ties[i] = (SortColumn){weir_plan_extend(level, right, list_make1(key))[0],
									 clause->sortop, key->varcollid, clause->nulls_first};
	}
}

static bool
can_wait_for_watermark(const JoinNode *join, const Rows *sides)
{
	const JoinBound *bound = &join->bounds[0];

	return bound->lesser == 1 && weir_join_floor(&sides[1], bound->columns[1]) &&
		   weir_join_shares_clock(sides) &&
		   (weir_join_floor(&sides[0], bound->columns[0]) || !sides[0].node->updating);
}

/*
 * When a right row makes those before it useless.  Once the floors of both times have
 * passed a price of 10:00, every trade still to come is later, so none can match the
 * price of 09:00.
 */
static Deadline
right_deadline(const JoinNode *join, const Rows *sides)
{
	const int *columns = join->bounds[0].columns;

	return (Deadline){weir_floor_least(weir_join_floor(&sides[0], columns[0]),
									   weir_join_floor(&sides[1], columns[1])),
					  columns[1], -1, 0};
}

static Rows
make_as_of(Level *level, JoinNode *draft, const Rows *sides)
{
	Rows rows;

	weir_join_retire(draft, sides, 0, draft->bounds[0].columns, draft->bounds[0].strict);
	draft->sides[1].retire = right_deadline(draft, sides);
	weir_join_use_timelines(draft, sides);
	rows = weir_join_make(level, NODE_ASOF, draft, sides);
	rows.node->updating = false;
	return rows;
}

static Rows
make_neighbour(Level *level, JoinNode *draft, Rows *sides)
{
	const JoinBound *bound = &draft->bounds[0];
	bool settles = bound->lesser == 0 && right_deadline(draft, sides).floor != NULL;
	Rows rows;

	if (settles)
	{
		draft->sides[1].retire = right_deadline(draft, sides);
		for (int i = 0; i < 2; i++)
			draft->sides[i].admit =
				(Deadline){weir_join_floor(&sides[i], bound->columns[i]), bound->columns[i], -1, 0};
		weir_join_use_timelines(draft, sides);
	}
	weir_join_limit_history(level, draft, sides);
	rows = weir_join_make(level, NODE_NEIGHBOUR, draft, sides);
	rows.node->updating = !settles || draft->nearest || !level->planner->view->options.final;
	return rows;
}

/*
 * For a query that sorts by the distance from an outer time, takes that key out and gives
 * the join a bound between the two times instead.  Returns the key for the outer query,
 * or NULL.  A NULL time would sort last rather than never match, so both must be event times.
 */
static Expr *
take_distance(const Level *level, const Rows *rows, Query *query, Index rti, Expr **times)
{
	const SortGroupClause *order = linitial(query->sortClause);
	TargetEntry *key = get_sortgroupref_tle(order->tleSortGroupRef, query->targetList);
	Expr *distance = key->expr;
	Expr *sides[2];
	int outer;

	if (!weir_plan_distance(distance, sides) || query->setOperations || query->distinctClause ||
		weir_query_groups(query) || query->hasWindowFuncs || weir_plan_whole_row_var(level, rti) ||
		order->sortop != lookup_type_cache(exprType((Node *) distance), TYPECACHE_LT_OPR)->lt_opr)
		return NULL;
	outer = weir_query_level_of((Node *) sides[0]) == 1 ? 0 : 1;
	if (weir_query_level_of((Node *) sides[outer]) != 1 ||
		weir_query_level_of((Node *) sides[1 - outer]) != 0)
		return NULL;
	times[0] = (Expr *) weir_unnest_lift(query, rti, (Node *) sides[outer]);
	if (weir_join_floor(rows, weir_plan_find_column(rows, (Node *) times[0])) == NULL)
		return NULL;
	key->expr = weir_plan_null_like((Node *) distance);
	times[1] = (Expr *) weir_unnest_lift(query, rti, (Node *) sides[1 - outer]);
	return (Expr *) weir_unnest_lift(query, rti, (Node *) distance);
}

/* Joins the rows to a subquery, entry rti, if it is of this kind.  Otherwise does nothing. */
bool
weir_plan_as_of(Level *level, Rows *rows, Index rti, Query *query, JoinType type)
{
	JoinClause clause = {type, NIL, bms_make_singleton((int) rti)};
	Rows sides[2] = {*rows};
	Expr *times[2];
	Expr *distance;
	JoinBound first;
	JoinNode draft;
	JoinConditions split;
	int leading = 0;

	if (query->sortClause == NIL || weir_query_plain_limit(query) != 1)
		return false;
	query = copyObject(query);
	query->limitCount = NULL;
	distance = take_distance(level, rows, query, rti, times);
	query = weir_unnest_pull_up(level->planner, query, rti, &clause.conditions);
	if (query == NULL)
		return false;
	split = weir_join_split(level, &clause);
	if (distance ? split.rest != NIL || split.bounds != NIL
				 : (leading = find_leading_bound(&split, query, rti)) < 0)
		return false;

	sides[1] = weir_plan_subquery(level, rti, query, NULL);
	if (distance)
	{
		if (weir_join_floor(&sides[1], weir_plan_find_column(&sides[1], (Node *) times[1])) == NULL)
			return false;
		split.bounds = list_make1(palloc0(sizeof(JoinBound)));
		split.halves[0] = list_make1(times[0]);
		split.halves[1] = list_make1(times[1]);
	}
	draft = weir_join_draft(&split, sides);
	draft.nearest = distance != NULL;
	first = draft.bounds[0];
	draft.bounds[0] = draft.bounds[leading];
	draft.bounds[leading] = first;
	set_ties(level, &draft, &sides[1], query, rti);

	*rows = can_wait_for_watermark(&draft, sides) ? make_as_of(level, &draft, sides)
												  : make_neighbour(level, &draft, sides);
	rows->node->grows = sides[0].node->grows;
	weir_join_forget_computed(rows);
	if (distance)
		weir_plan_hold(level, rows, list_make1(distance), list_make1(sort_key(query, rti, 0)));
	return true;
}
