/*
 * distance.h
 *		Recognizes the ways in which people write the distance between two times.
 */
#ifndef WEIR_PLAN_DISTANCE_H
#define WEIR_PLAN_DISTANCE_H

#include "nodes/primnodes.h"

/*
 * Whether an expression rises with the distance between two times, or integers, of
 * one type, depends on nothing else, and is NULL if either is.  Sets the two.
 */
extern bool weir_plan_distance(Expr *expr, Expr **times);

#endif
