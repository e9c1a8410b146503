/*
 * optimize.h
 *		What from.c asks in order to keep joins small.
 *
 * A join stores both its inputs, and a change costs as many pairs as it makes.  So
 * rows should be filtered before they are joined, every join should have a key, and
 * the joins should come in the order that leaves the fewest rows between them.
 *
 * These rules run while a level is planned, and not in the logical stage, so that
 * they also see what unnesting has made of a subquery, and what the level above has
 * pushed down.  Each asks weir_plan_rule_applies() itself.
 *
 * Two things limit them.  A row on which a condition raises an error is rejected, so
 * a condition that can fail is not moved ahead of whatever may guard it.  And a
 * comparison with the clock stays where it is, as rows have no floors after it.
 */
#ifndef WEIR_PLAN_OPTIMIZE_H
#define WEIR_PLAN_OPTIMIZE_H

#include "plan/rewrite/query.h"

/* An item of FROM; or a join of two orders; or one order, and a condition to apply to it. */
typedef struct JoinOrder
{
	Node *tree;
	struct JoinOrder *left;
	struct JoinOrder *right;
	Node *test;
} JoinOrder;

/* implied.c.  Further conditions, each on one streaming relation, that follow from these. */
extern List *weir_optimize_implied(const Level *level, List *conditions);

/* outer.c.  Makes inner joins of those whose unmatched rows the conditions would drop. */
extern void weir_optimize_outer_joins(const Level *level, Node *tree, List *conditions);

/* push.c.  Both take out of the list what they push down. */
extern List *weir_optimize_for_kept_side(const Level *level, Relids kept, List **conditions);
extern Query *weir_optimize_subquery(const Level *level, Index rti, List **conditions);

/*
 * order.c.  trees are the streaming items of an inner join that refer to no others, and
 * has_others says if there are more.  Returns NULL if they are best taken as they are
 * written.  Otherwise the conditions are changed to suit the order, and lose its tests.
 */
extern JoinOrder *weir_optimize_order(const Level *level, List *trees, bool has_others,
									  List **conditions);

/* islands.c */
extern List *weir_optimize_islands(const Planner *planner, const Query *query);
extern bool weir_optimize_has_product(const Planner *planner, const Query *query);

/* timed.c */
extern bool weir_optimize_is_timed(const Level *level, Relids relids);
extern bool weir_optimize_joins_in_time(const Level *level, const Rows *rows, Relids relids,
										Relids added, List *conditions);

#endif
