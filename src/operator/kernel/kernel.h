/*
 * kernel.h
 *		The pieces that an expression is compiled into.
 *
 * Private to this directory.  A kernel computes one column for all rows of a
 * batch, of which there is at least one.  It is run only on rows for which the
 * interpreter would have reached its expression, unless it cannot fail.
 */
#ifndef WEIR_OPERATOR_KERNEL_H
#define WEIR_OPERATOR_KERNEL_H

#include "fmgr.h"
#include "nodes/bitmapset.h"

#include "operator/kernel/evaluate.h"
#include "shared/simd.h"

/* No function with a typed loop takes more. */
#define KERNEL_MAX_ARGS 4

typedef struct Kernel Kernel;

struct Kernel
{
	Column (*run)(Kernel *kernel, const Batch *batch);

	/* Optional, for a condition: lists the rows where it is true, and returns their number. */
	int (*select)(Kernel *kernel, const Batch *batch, int32 *rows);

	bool can_fail;
	bool typed;			/* no part of it needs the interpreter for each row */
	Bitmapset *columns; /* that it reads */
	bool per_code;		/* its answer follows from one column's bytes, and is worth reusing */
};

/* What the kernels of one evaluator share. */
typedef struct Compiler
{
	TupleDesc input;
	List *interpreters; /* all that were made */
} Compiler;

/* evaluate.c */

/* Compiles an operand, and makes the parent answer for what it reads and may raise. */
extern Kernel *weir_kernel_operand(Compiler *compiler, Kernel *parent, Expr *expr);
extern Column weir_kernel_run(Kernel *kernel, const Batch *batch);

/* Row i of the result is for rows[i], which ascend. */
extern Column weir_kernel_run_rows(Kernel *kernel, const Batch *batch, const int32 *rows,
								   int count);

/* interpret.c */
extern Kernel *weir_interpreter_create(Compiler *compiler, Expr *expr);
extern void weir_interpreter_reset(Kernel *kernel);

/* Raises a data error if the results of so many rows are on course to be too large for a batch. */
extern void weir_kernel_check_size(Size bytes, int done, int nrows);

/* logic.c, call.c and regex.c.  These return NULL for an expression that they have no loop for. */
extern Kernel *weir_kernel_logic(Compiler *compiler, Expr *expr);
extern Kernel *weir_kernel_call(Compiler *compiler, Expr *expr);
extern Kernel *weir_kernel_regex(Compiler *compiler, Expr *expr);

/*
 * A call of a strict function with a typed loop.  The loop sees no NULLs, and
 * raises no error of its own: at an overflow or any other oddity it returns
 * false, and the function itself is called for each row.
 */
typedef struct CallKernel CallKernel;
typedef bool (*CallLoop)(CallKernel *call, const Datum *const *args, Datum *result, int count);

struct CallKernel
{
	Kernel kernel;
	Oid function;
	const char *name; /* of a built-in function or operator; else empty */
	Oid collation;
	Oid result_type;
	int nargs;
	Oid types[KERNEL_MAX_ARGS];
	Const *constants[KERNEL_MAX_ARGS]; /* for arguments that are constant and not NULL */

	/* Set by whoever has a loop for the call. */
	CallLoop loop;
	void *detail;
	bool needs_constants; /* false: args has NULL for a constant */
	bool may_give_null;	  /* from the function itself, never from the loop */

	Kernel *args[KERNEL_MAX_ARGS];
	FunctionCallInfo fcinfo;
	bool *gave_null; /* with may_give_null, while the loop runs: by its rows */
};

/* Calls the function itself for one row. */
extern Datum weir_call_row(CallKernel *call, const Datum *const *args, int row);

/* Each gives the call a loop if it has one, and says whether it did. */
extern bool weir_call_comparison(CallKernel *call);
extern bool weir_call_membership(CallKernel *call, const ScalarArrayOpExpr *expr);
extern bool weir_call_arithmetic(CallKernel *call);
extern bool weir_call_numeric(CallKernel *call);
extern bool weir_call_text(CallKernel *call);
extern bool weir_call_time(CallKernel *call);

/* Whether it is one of the six built-in operators of order and equality. */
extern bool weir_call_is_comparison(const CallKernel *call);

/* Integers of any width as int64, floats as float8.  Free the result with weir_widened_free. */
extern const int64 *weir_widen_integers(const Datum *values, int len, int count);
extern const float8 *weir_widen_floats(const Datum *values, Oid type, int count);

static inline void
weir_widened_free(const void *widened, const Datum *values)
{
	if (widened != values)
		pfree(unconstify(void *, widened));
}

static inline bool
weir_type_is_float(Oid type)
{
	return type == FLOAT8OID || type == FLOAT4OID;
}

#endif
