/*
 * conditions.h
 *		What the optimizer's rules need to know about conditions.
 */
#ifndef WEIR_PLAN_OPTIMIZE_CONDITIONS_H
#define WEIR_PLAN_OPTIMIZE_CONDITIONS_H

#include "plan/planner.h"

/* The parts of a condition that are joined by OR. */
extern List *weir_condition_arms(Node *condition);

/* Whether an expression is repeatable, and raises an error for no row unless for all. */
extern bool weir_condition_is_safe(Node *expr);

/*
 * Whether one node, whatever is beneath it, is a call that data can be expected to make
 * fail, as a division or a cast from text is.  Overflow in a sum or a product does not count.
 */
extern bool weir_call_may_raise(Node *node);

/*
 * Whether it equates two repeatable expressions, each of one relation or of none, and
 * not of the same.  The sides are those of weir_plan_equality().
 */
extern bool weir_condition_equates(Node *condition, Expr **sides);

/* Lists of the expressions that such conditions make equal, in order of appearance. */
extern List *weir_condition_classes(List *conditions);

/* a = b, for two members of a class. */
extern Expr *weir_condition_equal(Expr *a, Expr *b);

#endif
