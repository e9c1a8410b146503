/*
 * motion.h
 *		How the value of an expression moves, for one row, as a time goes on.
 *
 * The time is the clock for option clock = 'live', and event time for buckets.
 */
#ifndef WEIR_PLAN_MOTION_H
#define WEIR_PLAN_MOTION_H

#include "operator/turns.h"

/* None is strict: what rises may also stand still for a while. */
#define TREND_STILL 0x1
#define TREND_PACES 0x2 /* it is the time plus something that stands still */
#define TREND_RISES 0x4
#define TREND_FALLS 0x8

typedef struct Motion
{
	Expr *expr;

	/*
	 * What it may do for as long as none of the turns changes, or 0 if that is not known.
	 * Each row follows one of the trends: coalesce(ended, now()) is still or paces.
	 */
	int trends;
	List *turns;

	/* It changes in steps that are few enough to follow, as current_date does and now() not. */
	bool steps;

	/* It uses more than arithmetic and the calendar, or can step back where no turn says so. */
	bool irregular;
} Motion;

/* expr has been through expression_planner().  The time is its Var with that attribute number. */
extern Motion weir_plan_motion(Expr *expr, AttrNumber time);

/* For a motion in steps: Turns, one of which changes whenever its value does. */
extern List *weir_motion_stops(const Motion *motion);

/* Appends a Turn, unless the list has one like it. */
extern List *weir_motion_add_turn(List *turns, Expr *expr, TurnKind kind);

/* CASE x WHEN y as CASE WHEN x = y.  Any other CASE is returned as it is. */
extern CaseExpr *weir_plan_searched_case(CaseExpr *choice);

#endif
