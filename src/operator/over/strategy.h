/*
 * strategy.h
 *		The two ways to maintain window functions, of which over.c picks one.
 *
 * Each has the methods of an operator, and a state of its own.
 */
#ifndef WEIR_OPERATOR_OVER_STRATEGY_H
#define WEIR_OPERATOR_OVER_STRATEGY_H

#include "operator/operator.h"

typedef struct InOrder InOrder;
typedef struct Recompute Recompute;

typedef struct OverOp
{
	WeirOp op;
	RowFormat *key; /* the partition's columns */
	InOrder *in_order;
	Recompute *recompute;
} OverOp;

extern InOrder *weir_in_order_create(OverOp *over);
extern void weir_in_order_push(InOrder *self, const Batch *batch);
extern void weir_in_order_drain(InOrder *self);
extern void weir_in_order_explain(const InOrder *self, OperatorInfo *info);

extern Recompute *weir_recompute_create(OverOp *over);
extern void weir_recompute_push(Recompute *self, const Batch *batch);
extern void weir_recompute_drain(Recompute *self);
extern void weir_recompute_revise(Recompute *self);
extern void weir_recompute_recall(Recompute *self, Refill *refill);
extern void weir_recompute_explain(const Recompute *self, OperatorInfo *info);

/*
 * The node's functions, as a query for subquery.h.  Its batches are of desc:
 * the input's columns and then an int4 that numbers the partitions.  Rows that
 * are given in the window's order come back in that order, ties included, as
 * the functions' values and then the row's number.  A frame's offset that is a
 * column is the external Param 1 for the start, and 2 for the end.
 */
extern Query *weir_over_query(const OverNode *node, TupleDesc desc);

#endif
