/*
 * from.c
 *		Plans FROM and WHERE: the order of joins, and where each condition applies.
 *
 * Inner joins are taken as a bag of items and conditions.  The streaming items are
 * joined in the order that optimize/order.c gives.  If it gives none, planning starts
 * from the first and adds the others one by one, those that a condition connects
 * first.  Lookups come before joins, since they need no state, and a condition
 * applies as soon as all its columns are there.
 *
 * An outer join is one item, whose kept side is planned first.  If it refers to
 * earlier items, that side is added to their rows, and the other is then joined to
 * all of them: a, (b LEFT JOIN c) is (a, b) LEFT JOIN c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "plan/clock.h"
#include "plan/optimize/optimize.h"
#include "plan/rewrite/recursion.h"
#include "plan/shared.h"

/* A relation or an outer join. */
typedef struct Item
{
	Node *tree;
	Relids relids;
	List *outside;	/* the Vars of other relations that it refers to */
	Relids lateral; /* those relations */
	bool streaming; /* it reads a streaming input, or is for some other reason no lookup */
	bool moves;		/* its arguments do, with the clock */
} Item;

typedef struct Bag
{
	Level *level;
	List *items;
	List *conditions;
	bool nullable; /* it is on the nullable side of an outer join */
} Bag;

static Rows plan_tree(Level *level, Node *tree, List *conditions, bool nullable);
static void add_tree(Level *level, Rows *rows, Relids relids, Node *tree, List *conditions,
					 bool nullable);

static void
add_outside(Item *item, List *vars)
{
	ListCell *cell;

	foreach(cell, vars)
	{
		if (bms_is_member(lfirst_node(Var, cell)->varno, item->relids))
			continue;
		item->outside = list_append_unique(item->outside, lfirst(cell));
		item->lateral = bms_add_member(item->lateral, lfirst_node(Var, cell)->varno);
	}
}

static Item *
make_item(const Level *level, Node *tree)
{
	Item *item = palloc0(sizeof(Item));

	check_stack_depth();
	item->tree = tree;
	if (IsA(tree, RangeTblRef))
	{
		int rti = ((RangeTblRef *) tree)->rtindex;
		const RangeTblEntry *entry = rt_fetch(rti, level->query->rtable);

		item->relids = bms_make_singleton(rti);
		item->streaming = weir_plan_entry_is_streaming(level->planner, entry);
		item->moves =
			weir_clock_moves(level->planner, (Node *) list_make3(entry->functions, entry->tablefunc,
																 entry->values_lists));
		if (entry->lateral)
			add_outside(item, weir_plan_lateral_vars(entry));
	}
	else
	{
		const JoinExpr *join = castNode(JoinExpr, tree);
		const Item *left = make_item(level, join->larg);
		const Item *right = make_item(level, join->rarg);

		/* ON can refer to other items only after unnesting, and PostgreSQL cannot plan that. */
		item->relids = bms_union(left->relids, right->relids);
		add_outside(item, weir_plan_vars(join->quals, NULL, NULL));
		item->streaming = item->outside != NIL || left->streaming || right->streaming ||
						  weir_plan_is_streaming(level->planner, join->quals) ||
						  weir_clock_moves(level->planner, join->quals) || left->moves ||
						  right->moves;
		add_outside(item, list_concat_copy(left->outside, right->outside));
	}
	return item;
}

/* An inner join between looked-up tables stays whole: PostgreSQL plans it better. */
static void
fill_bag(Bag *bag, Node *tree)
{
	ListCell *cell;

	if (IsA(tree, FromExpr))
	{
		foreach(cell, ((FromExpr *) tree)->fromlist)
			fill_bag(bag, lfirst(cell));
		bag->conditions =
			list_concat(bag->conditions, weir_plan_conjuncts(((FromExpr *) tree)->quals));
	}
	else
	{
		Item *item = make_item(bag->level, tree);
		const JoinExpr *join = (const JoinExpr *) tree;

		if (IsA(tree, JoinExpr) && join->jointype == JOIN_INNER &&
			(item->streaming || !bms_is_empty(item->lateral)))
		{
			fill_bag(bag, join->larg);
			fill_bag(bag, join->rarg);
			bag->conditions = list_concat(bag->conditions, weir_plan_conjuncts(join->quals));
		}
		else
			bag->items = lappend(bag->items, item);
	}
}

/* Takes out the conditions that need no relations but these. */
static List *
take_conditions(List **conditions, Relids relids)
{
	List *taken = NIL;
	ListCell *cell;

	foreach(cell, *conditions)
	{
		if (bms_is_subset(weir_plan_relids(lfirst(cell)), relids))
		{
			taken = lappend(taken, lfirst(cell));
			*conditions = foreach_delete_current(*conditions, cell);
		}
	}
	return taken;
}

/* Whether a condition limits a column to a number, and to which.  Exactly, or at least that. */
static bool
limits_column(Node *condition, Var **var, int64 *limit, bool *exact)
{
	Expr *lesser;
	Expr *greater;
	bool strict = false;
	const Const *bound;

	*exact = weir_plan_comparison(condition, &lesser, &greater, &strict);
	if (!*exact)
	{
		const OpExpr *op = (const OpExpr *) condition;

		if (!IsA(condition, OpExpr) || !op_mergejoinable(op->opno, INT8OID))
			return false;
		lesser = IsA(linitial(op->args), Var) ? linitial(op->args) : lsecond(op->args);
		greater = IsA(linitial(op->args), Var) ? lsecond(op->args) : linitial(op->args);
	}
	bound = (const Const *) greater;
	if (!checkExprHasSubLink((Node *) greater))
		bound = (const Const *) eval_const_expressions(NULL, (Node *) greater);
	if (!IsA(lesser, Var) || !IsA(bound, Const) || bound->constisnull ||
		!weir_time_is_integer(bound->consttype))
		return false;
	*var = (Var *) lesser;
	*limit = Max(weir_time_from_datum(bound->constvalue, bound->consttype), 0) - (strict ? 1 : 0);
	*limit = Max(*limit, 0);
	*exact |= *limit == 1;
	return true;
}

/* Finds a condition that makes a top-N of a subquery's ranking function, and uses it up. */
static const RankLimit *
take_rank_limit(Bag *bag, int rti, const Query *subquery)
{
	ListCell *cell;

	if (subquery->distinctClause || weir_query_limits(subquery) ||
		weir_plan_is_shared_volatile(subquery))
		return NULL;
	foreach(cell, bag->conditions)
	{
		RankLimit found;
		RankKind kind;
		Var *var;
		bool exact;

		if (!limits_column(lfirst(cell), &var, &found.limit, &exact) || var->varno != rti ||
			var->varattno <= 0 ||
			!weir_plan_ranking(get_tle_by_resno(subquery->targetList, var->varattno)->expr, &kind))
			continue;
		found.resno = var->varattno;
		if (exact)
			bag->conditions = foreach_delete_current(bag->conditions, cell);
		return memcpy(palloc(sizeof(found)), &found, sizeof(found));
	}
	return NULL;
}

typedef struct SubquerySearch
{
	const Planner *planner;
	Relids relids;
} SubquerySearch;

/* Whether an expression has a subquery over a streaming input that needs some of the relations. */
static bool
has_subquery_on(Node *node, SubquerySearch *search)
{
	if (node != NULL && IsA(node, SubLink) &&
		weir_plan_is_streaming(search->planner, ((SubLink *) node)->subselect))
		return weir_plan_vars(node, search->relids, NULL) != NIL;
	return expression_tree_walker(node, has_subquery_on, search);
}

/* Plans a tree for each value that the rows have of what it and some conditions refer to. */
static Rows
plan_for_domain(Level *level, const Domain *domain, Node *tree, List *conditions)
{
	Rows rows = domain->rows;

	add_tree(level, &rows, weir_plan_relids((Node *) domain->keys), tree, conditions, true);
	return rows;
}

/* known are conditions that all the rows have passed. */
static Rows
plan_left_join(Level *level, Rows rows, Item *right, List *conditions, List *known)
{
	JoinClause clause = {JOIN_LEFT, conditions, right->relids};
	int rti = IsA(right->tree, RangeTblRef) ? ((RangeTblRef *) right->tree)->rtindex : 0;
	bool is_subquery = rti > 0 && rt_fetch(rti, level->query->rtable)->rtekind == RTE_SUBQUERY;
	bool can_look_up =
		!weir_clock_moves(level->planner, (Node *) conditions) &&
		!has_subquery_on((Node *) conditions, &(SubquerySearch){level->planner, right->relids});
	Domain domain;

	if (!right->streaming && can_look_up)
	{
		weir_plan_scalar_subqueries(level, &rows, (Node *) conditions);
		weir_plan_lookup(level, &rows, right->tree, JOIN_LEFT, conditions, NIL);
		return rows;
	}
	if (right->streaming && right->outside == NIL)
	{
		List *implied = weir_optimize_implied(level, list_concat_copy(conditions, known));
		List *own = take_conditions(&clause.conditions, right->relids);

		own = list_concat(own, take_conditions(&implied, right->relids));
		return weir_plan_join(level, rows, plan_tree(level, right->tree, own, true), &clause);
	}
	if (right->streaming && rti > 0 && (is_subquery || can_look_up))
		return weir_plan_lateral(level, rows, rti, JOIN_LEFT, conditions);

	add_outside(right, weir_plan_vars((Node *) conditions, NULL, NULL));
	domain = weir_plan_domain(level, &rows, right->outside);
	return weir_plan_join_back(level, rows, &domain,
							   plan_for_domain(level, &domain, right->tree, conditions), JOIN_LEFT);
}

/* The kept side of an outer join, or the other. */
static Item *
side_of_join(const Level *level, const JoinExpr *join, bool kept)
{
	return make_item(level, (join->jointype == JOIN_RIGHT) == kept ? join->rarg : join->larg);
}

static Rows
plan_outer_join(Bag *bag, const JoinExpr *join)
{
	Level *level = bag->level;
	bool full = join->jointype == JOIN_FULL;
	const Item *kept = side_of_join(level, join, true);
	Item *right = side_of_join(level, join, false);
	List *conditions = weir_plan_conjuncts(join->quals);
	List *pushed = full ? NIL : weir_optimize_for_kept_side(level, kept->relids, &bag->conditions);
	Rows rows = plan_tree(level, kept->tree, pushed, bag->nullable || full);

	if (!full)
		return plan_left_join(level, rows, right, conditions, pushed);
	return weir_plan_join(level, rows, plan_tree(level, right->tree, NIL, true),
						  &(JoinClause){JOIN_FULL, conditions, right->relids});
}

/* A full join that refers to earlier items is made for each value that it refers to. */
static void
add_full_join(Level *level, Rows *rows, const Item *item)
{
	const JoinExpr *join = (const JoinExpr *) item->tree;
	Domain domain = weir_plan_domain(level, rows, item->outside);
	Rows left = plan_for_domain(level, &domain, join->larg, NIL);
	Rows right = plan_for_domain(level, &domain, join->rarg, NIL);
	JoinClause clause = {JOIN_FULL, weir_plan_conjuncts(join->quals),
						 make_item(level, join->rarg)->relids};
	List *either = NIL;
	Rows joined;

	clause.same[0] = weir_plan_copy_values(level, &left, domain.keys);
	clause.same[1] = weir_plan_copy_values(level, &right, domain.keys);
	for (int i = 0; i < list_length(domain.keys); i++)
		either = lappend(
			either, weir_expr_coalesce(list_nth(clause.same[0], i), list_nth(clause.same[1], i)));
	joined = weir_plan_join(level, left, right, &clause);
	weir_plan_hold(level, &joined, either, domain.keys);
	*rows = weir_plan_join_back(level, *rows, &domain, joined, JOIN_INNER);
}

/* Adds an outer join that refers to the rows, whose relations are given. */
static void
add_outer_join(Bag *bag, Rows *rows, Relids relids, const Item *item)
{
	const JoinExpr *join = castNode(JoinExpr, item->tree);
	const Item *kept;

	if (join->jointype == JOIN_FULL)
	{
		add_full_join(bag->level, rows, item);
		return;
	}
	kept = side_of_join(bag->level, join, true);
	add_tree(bag->level, rows, relids, kept->tree,
			 take_conditions(&bag->conditions, bms_union(relids, kept->relids)), bag->nullable);
	*rows = plan_left_join(bag->level, *rows, side_of_join(bag->level, join, false),
						   weir_plan_conjuncts(join->quals), NIL);
}

static Rows
plan_subquery(Bag *bag, int rti, const Query *subquery)
{
	const RankLimit *rank_limit = take_rank_limit(bag, rti, subquery);

	if (weir_plan_is_shared(subquery))
		return weir_plan_subquery(
			bag->level, rti, weir_plan_shared(bag->level->planner, subquery, rank_limit), NULL);
	return weir_plan_subquery(
		bag->level, rti, weir_optimize_subquery(bag->level, rti, &bag->conditions), rank_limit);
}

/* Plans a streaming item that refers to no other. */
static Rows
plan_item(Bag *bag, const Item *item)
{
	Level *level = bag->level;
	const RangeTblEntry *entry;
	Rows rows = {.shared = true};
	int rti;

	if (IsA(item->tree, JoinExpr))
		return plan_outer_join(bag, (const JoinExpr *) item->tree);
	rti = castNode(RangeTblRef, item->tree)->rtindex;
	entry = rt_fetch(rti, level->query->rtable);
	switch (entry->rtekind)
	{
		case RTE_RELATION:
			return weir_plan_relation(level, rti);
		case RTE_SUBQUERY:
			return plan_subquery(bag, rti, entry->subquery);
		case RTE_NAMEDTUPLESTORE:
			rows.node = weir_entry_is_recursion(entry)
							? weir_plan_recursion(level)
							: weir_plan_given_node(level->planner, entry);
			weir_plan_name_columns(level, &rows, rti, weir_query_entry_columns(entry, rti));
			return rows;
		default:
			return weir_plan_lateral(level, weir_plan_one_row(), rti, JOIN_INNER, NIL);
	}
}

/* Leaves out the conditions that the executor cannot take: they apply after the lookup. */
static void
add_lookup(Bag *bag, Rows *rows, const Item *item, Relids joined)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, take_conditions(&bag->conditions, joined))
	{
		if (weir_plan_is_streaming(bag->level->planner, lfirst(cell)) ||
			weir_plan_slides(lfirst(cell)) || weir_clock_moves(bag->level->planner, lfirst(cell)))
			bag->conditions = lappend(bag->conditions, lfirst(cell));
		else
			conditions = lappend(conditions, lfirst(cell));
	}
	weir_plan_lookup(bag->level, rows, item->tree, JOIN_INNER, conditions, NIL);
}

static void grow(Bag *bag, Rows *rows, Relids *relids, bool to_the_end);

/* Joins two sets of rows by the conditions that they complete.  relids becomes that of both. */
static void
add_rows(Bag *bag, Rows *rows, Relids *relids, Rows right, Relids added)
{
	JoinClause clause = {JOIN_INNER, .right = added};

	*relids = bms_union(*relids, added);
	clause.conditions = take_conditions(&bag->conditions, *relids);
	*rows = weir_plan_join(bag->level, *rows, right, &clause);
}

static void
add_item(Bag *bag, Rows *rows, Relids *relids, Item *item)
{
	Level *level = bag->level;
	Relids added = bms_copy(item->relids);
	int rti = IsA(item->tree, RangeTblRef) ? ((RangeTblRef *) item->tree)->rtindex : 0;
	WindowCall *call = rti > 0 && !item->streaming ? weir_plan_window_call(level, rti) : NULL;

	bag->items = list_delete_ptr(bag->items, item);
	if (call && !bag->nullable && level->grouped_window == NULL &&
		weir_plan_window_is_grouped(level, call))
		level->grouped_window = call;
	else if (call)
		weir_plan_window_rows(level, rows, call);
	else if (!item->streaming)
		add_lookup(bag, rows, item, bms_union(*relids, added));
	else if (bms_is_empty(item->lateral))
	{
		Rows right = plan_item(bag, item);

		grow(bag, &right, &added, false);
		add_rows(bag, rows, relids, right, added);
	}
	else if (rti > 0)
		*rows = weir_plan_lateral(level, *rows, rti, JOIN_INNER, NIL);
	else
		add_outer_join(bag, rows, *relids, item);
	*relids = bms_add_members(*relids, added);
}

static bool
is_connected(const Bag *bag, const Item *item, Relids relids)
{
	Relids joined = bms_union(relids, item->relids);
	ListCell *cell;

	foreach(cell, bag->conditions)
	{
		Relids used = weir_plan_relids(lfirst(cell));

		if (bms_is_subset(used, joined) && bms_overlap(used, relids) &&
			bms_overlap(used, item->relids))
			return true;
	}
	return false;
}

/* Lower is sooner. */
typedef enum Urgency
{
	DEPENDS_ON_ROWS,
	CONNECTED_LOOKUP,
	CONNECTED_JOIN,
	UNCONNECTED_JOIN,
	UNCONNECTED_LOOKUP,
	NOT_READY
} Urgency;

static Urgency
urgency(const Bag *bag, const Item *item, Relids relids)
{
	if (!bms_is_subset(item->lateral, relids))
		return NOT_READY;
	if (!bms_is_empty(item->lateral))
		return DEPENDS_ON_ROWS;
	if (is_connected(bag, item, relids))
		return item->streaming ? CONNECTED_JOIN : CONNECTED_LOOKUP;
	return item->streaming ? UNCONNECTED_JOIN : UNCONNECTED_LOOKUP;
}

static bool
is_independent(const Item *item)
{
	return item->streaming && item->outside == NIL;
}

/* Of the items that could be joined next, one that keeps the state bounded comes first. */
static Item *
prefer_bounded(const Bag *bag, const Rows *rows, Relids relids, Item *next)
{
	ListCell *cell;

	foreach(cell, bag->items)
	{
		Item *item = lfirst(cell);

		if (is_independent(item) &&
			weir_optimize_joins_in_time(bag->level, rows, relids, item->relids, bag->conditions))
			return item == next ||
						   weir_plan_rule_applies(bag->level->planner, "bounded joins first")
					   ? item
					   : next;
	}
	return next;
}

/* Applies conditions and adds items: all of them, or those that belong to these rows alone. */
static void
grow(Bag *bag, Rows *rows, Relids *relids, bool to_the_end)
{
	for (;;)
	{
		Urgency least = to_the_end ? NOT_READY : CONNECTED_JOIN;
		Item *next = NULL;
		ListCell *cell;

		weir_plan_filter(bag->level, rows, take_conditions(&bag->conditions, *relids));
		foreach(cell, bag->items)
		{
			Urgency own = urgency(bag, lfirst(cell), *relids);

			if (own < least)
			{
				least = own;
				next = lfirst(cell);
			}
		}
		if (next == NULL)
			return;
		if (least == CONNECTED_JOIN)
			next = prefer_bounded(bag, rows, *relids, next);
		add_item(bag, rows, relids, next);
	}
}

static Bag
make_bag(Level *level, Node *tree, List *conditions, bool nullable)
{
	Bag bag = {level, NIL, NIL, nullable};

	weir_optimize_outer_joins(level, tree, conditions);
	fill_bag(&bag, tree);
	bag.conditions = list_concat(bag.conditions, conditions);
	bag.conditions = list_concat(bag.conditions, weir_optimize_implied(level, bag.conditions));
	return bag;
}

static void
empty_bag(Bag *bag, Rows *rows, Relids relids)
{
	relids = bms_copy(relids);
	grow(bag, rows, &relids, true);
	if (bag->items != NIL || bag->conditions != NIL)
		elog(ERROR, "an item of FROM refers to a relation that is not joined before it");
}

/* Joins rows, which have the given relations, to a tree that may refer to them. */
static void
add_tree(Level *level, Rows *rows, Relids relids, Node *tree, List *conditions, bool nullable)
{
	Bag bag = make_bag(level, tree, conditions, nullable);

	empty_bag(&bag, rows, relids);
}

static Rows
take_item(Bag *bag, const Node *tree, Relids *relids)
{
	Item *item = NULL;
	ListCell *cell;

	foreach(cell, bag->items)
		if (((Item *) lfirst(cell))->tree == tree)
			item = lfirst(cell);
	bag->items = list_delete_ptr(bag->items, item);
	*relids = bms_copy(item->relids);
	return plan_item(bag, item);
}

static Rows
plan_in_order(Bag *bag, const JoinOrder *order, Relids *relids)
{
	Rows rows =
		order->tree ? take_item(bag, order->tree, relids) : plan_in_order(bag, order->left, relids);

	if (order->test)
		weir_plan_filter(bag->level, &rows, list_make1(order->test));
	if (order->right)
	{
		Relids added;
		Rows right = plan_in_order(bag, order->right, &added);

		add_rows(bag, &rows, relids, right, added);
	}
	grow(bag, &rows, relids, false);
	return rows;
}

/* Plans a tree that refers to nothing else.  Without a streaming item, it needs no event. */
static Rows
plan_tree(Level *level, Node *tree, List *conditions, bool nullable)
{
	Bag bag = make_bag(level, tree, conditions, nullable);
	List *trees = NIL;
	Relids relids = NULL;
	const JoinOrder *order;
	Rows rows;
	ListCell *cell;

	foreach(cell, bag.items)
		if (is_independent(lfirst(cell)))
			trees = lappend(trees, ((Item *) lfirst(cell))->tree);
	order = weir_optimize_order(level, trees, list_length(bag.items) > list_length(trees),
								&bag.conditions);
	if (order != NULL)
		rows = plan_in_order(&bag, order, &relids);
	else
		rows = trees ? take_item(&bag, linitial(trees), &relids) : weir_plan_one_row();
	empty_bag(&bag, &rows, relids);
	return rows;
}

Rows
weir_plan_from(Level *level)
{
	if (level->query->jointree->fromlist == NIL)
		return weir_plan_without_from(level);
	return plan_tree(level, (Node *) level->query->jointree, NIL, false);
}
