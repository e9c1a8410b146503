/*
 * evaluate.h
 *		Evaluates an expression for all rows of a batch.
 *
 * Typed loops do the parts that they can, and PostgreSQL's interpreter does the
 * rest.  Either way the values and the errors are the interpreter's.
 *
 * Several rows whose results are too large together raise a data error too, so
 * evaluate a batch in weir_guard_rows().
 */
#ifndef WEIR_OPERATOR_EVALUATE_H
#define WEIR_OPERATOR_EVALUATE_H

#include "nodes/primnodes.h"

#include "batch/batch.h"

typedef struct Evaluator Evaluator;

/* expr has been through expression_planner(), and has no subqueries and returns no set. */
extern Evaluator *weir_evaluator_create(Expr *expr, TupleDesc input, bool vectorize);

/* The result is in the current context, or shares the batch's arrays. */
extern Column weir_evaluate(Evaluator *evaluator, const Batch *batch);

/* For a boolean expression: puts the rows where it is true in rows[], and returns their number. */
extern int weir_evaluate_filter(Evaluator *evaluator, const Batch *batch, int32 *rows);

/* Call after an evaluation that raised an error, and at the end of a step that used it. */
extern void weir_evaluator_reset(Evaluator *evaluator);

extern bool weir_evaluator_is_vectorized(const Evaluator *evaluator);

/* The numbers of the columns that it reads. */
extern const Bitmapset *weir_evaluator_columns(const Evaluator *evaluator);

/* False if no input can raise an error. */
extern bool weir_evaluator_can_fail(const Evaluator *evaluator);

#endif
