/*
 * one_row.h
 *		What the planner calls on to make a value of a subquery's rows.
 */
#ifndef WEIR_FUNCTIONS_ONE_ROW_H
#define WEIR_FUNCTIONS_ONE_ROW_H

/* A function of a bigint, the number of rows: whether there is one.  More are an error. */
extern Oid weir_one_row_function(void);

/* The aggregate weir.first(). */
extern Oid weir_first_aggregate(void);

#endif
