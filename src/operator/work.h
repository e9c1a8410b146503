/*
 * work.h
 *		What a recursion asks of its working table.
 */
#ifndef WEIR_OPERATOR_WORK_H
#define WEIR_OPERATOR_WORK_H

#include "operator/operator.h"

/*
 * Notes that a row has gained or lost a derivation in some round, which must be
 * later than any that is running.  Returns by about how many bytes that makes the
 * recursion larger, or smaller.
 */
extern int weir_work_derive(WeirOp *op, int32 round, const Batch *batch, int row);

/* Whether any round has changes waiting. */
extern bool weir_work_is_waiting(WeirOp *op);

/* For weir_call_operator(): emits the changes of the earliest such round. */
extern void weir_work_run_round(WeirOp *op);

/* That round, if the call added a row to it; otherwise 0. */
extern int32 weir_work_depth(const WeirOp *op);

#endif
