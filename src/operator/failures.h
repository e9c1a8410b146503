/*
 * failures.h
 *		The errors of rows that may yet be withdrawn in the same step.
 */
#ifndef WEIR_OPERATOR_FAILURES_H
#define WEIR_OPERATOR_FAILURES_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "catalog/rejects.h"

typedef struct RowFailure
{
	Jsonb *row;
	ErrorData error; /* only as much as tells what kind it is */
	RetryKit *kit;	 /* or NULL */
	bool withdrawn;
	struct RowFailure *earlier; /* of an equal row, and not withdrawn */
} RowFailure;

typedef struct Failures
{
	MemoryContext context;
	struct HTAB *latest; /* by node and row; NULL while there are none */
	List *all;			 /* RowFailures, oldest first */
} Failures;

extern void weir_failures_init(Failures *failures);
extern void weir_failures_reset(Failures *failures);

/* The row and the error are copied.  The kit must be in the context of the failures. */
extern void weir_failures_add(Failures *failures, int node, const Jsonb *row,
							  const ErrorData *error, RetryKit *kit);

/* Marks one failure of an equal row at that node, if there is any. */
extern void weir_failures_withdraw(Failures *failures, int node, const Jsonb *row);

#endif
