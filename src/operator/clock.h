/*
 * clock.h
 *		The clock that an operator goes by: an input's watermark, or as in node.h.
 */
#ifndef WEIR_OPERATOR_CLOCK_H
#define WEIR_OPERATOR_CLOCK_H

#include "operator/operator.h"

static inline int64
weir_clock_reading(const WeirOp *op, int clock_input)
{
	if (clock_input == WEIR_WALL_CLOCK)
		return weir_step_clock(op);
	return clock_input == WEIR_OWN_WATERMARK ? op->progress.time
											 : weir_input_watermark(op, clock_input);
}

/* Says that something is due at that reading.  Say it again in every drain. */
static inline void
weir_clock_await(WeirOp *op, int clock_input, int64 reading)
{
	if (clock_input == WEIR_WALL_CLOCK)
		weir_wake_at(op, reading);
	else
		weir_await_watermark(op, reading);
}

/* An ItemCompare for items that begin with an int64. */
extern int weir_clock_order(const void *arg, Slice a, Slice b);

#endif
