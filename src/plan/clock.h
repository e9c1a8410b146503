/*
 * clock.h
 *		What the planner does about now(), its kin, and weir.watermark().
 *
 * A condition such as "ts > now() - interval '1 hour'" slides in any view: see where.c.
 * With option clock = 'live', so does every "moving part": an expression whose value
 * changes with one clock in steps, as a comparison or current_date does.  It becomes a
 * column of a NODE_CLOCK, and the rest of the query sees a row that is updated.
 *
 * All other uses read the clock once.  frozen.c finds those, and refuses or reports them.
 */
#ifndef WEIR_PLAN_CLOCK_H
#define WEIR_PLAN_CLOCK_H

#include "plan/planner.h"

/* The clocks in an expression. */
typedef struct ClockUse
{
	int count;
	bool mixed; /* they are not all the same one */
	Oid stream; /* whose watermark it is; InvalidOid for the wall clock */
	Oid type;
} ClockUse;

static inline bool
weir_clock_is_live(const Planner *planner)
{
	return planner->view->options.live_clock;
}

/* Whether one node reads a clock, as now(), age(ts) and a plain SQL function that calls one do. */
extern bool weir_clock_is_read_by(Node *node);

/* Whether an expression has such a node, outside its subqueries. */
extern bool weir_clock_is_in(Node *node);

/* Puts a Var for column 1 in the place of each clock that is written out. */
extern Node *weir_clock_replace(Node *node, ClockUse *use);

/* The value for clock_input in a node. */
extern int weir_clock_input(Planner *planner, const ClockUse *use);

/* Whether an expression as a whole can be kept moving. */
extern bool weir_clock_is_part(Node *node);

/* Whether the view is live, and an expression or one level of a query has a moving part. */
extern bool weir_clock_moves(const Planner *planner, Node *node);

/* In a live view, gives the rows a column for each moving part of an expression that has none. */
extern bool weir_clock_is_wanted(const Level *level, const Rows *rows, Node *expr);
extern void weir_plan_clocks(Level *level, Rows *rows, Node *expr);

/* rewrite/clock_values.c and frozen.c, for a whole query that has been simplified. */
extern void weir_clock_lift_values(Planner *planner, Query *query);
extern void weir_clock_check_frozen(Planner *planner, Query *query);

#endif
