/*
 * interpret.c
 *		The kernel that hands an expression to PostgreSQL, row by row.
 *
 * The executor's state is made on first use and dropped by a reset.  Functions
 * cache things in it that last one transaction, or that an error leaves half
 * done, and making it anew checks the privilege to execute them.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "operator/kernel/kernel.h"

typedef struct Interpreter
{
	Kernel kernel;
	Expr *expr;
	TupleDesc input;
	int ncolumns;
	int *columns;
	int16 result_len;
	bool result_byval;

	MemoryContext context; /* of what follows */
	ExprContext *econtext;
	ExprState *state;
	bool running; /* still set after an error */
} Interpreter;

static void
start(Interpreter *interpreter)
{
	MemoryContext caller = MemoryContextSwitchTo(interpreter->context);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(interpreter->input, &TTSOpsVirtual);

	ExecStoreAllNullTuple(slot);
	interpreter->econtext = CreateStandaloneExprContext();
	interpreter->econtext->ecxt_scantuple = slot;
	interpreter->econtext->ecxt_innertuple = slot;
	interpreter->econtext->ecxt_outertuple = slot;
	interpreter->state = ExecInitExpr(interpreter->expr, NULL);
	MemoryContextSwitchTo(caller);
}

/* Copies a result out of the row's memory, in a form that a batch may hold. */
static Datum
keep_result(const Interpreter *interpreter, Datum value)
{
	struct varlena *pointer = (struct varlena *) DatumGetPointer(value);

	if (interpreter->result_len == -1 &&
		(VARATT_IS_EXTERNAL(pointer) || VARATT_IS_COMPRESSED(pointer)))
		return PointerGetDatum(detoast_attr(pointer));
	return datumCopy(value, false, interpreter->result_len);
}

/*
 * Small rows can have large results, as with repeat().  A data error has the guard
 * try fewer rows at a time, and a single row never gets this one.  It comes as soon
 * as the batch is on course to be too large, so that little work is lost.
 */
void
weir_kernel_check_size(Size bytes, int done, int nrows)
{
	if (bytes > WEIR_BATCH_BYTES / 8 && done < nrows && bytes / done * nrows > 2 * WEIR_BATCH_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg_internal("results of an expression are too large for one batch"));
}

static Column
run_interpreter(Kernel *kernel, const Batch *batch)
{
	Interpreter *interpreter = (Interpreter *) kernel;
	Datum *values = palloc(batch->nrows * (sizeof(Datum) + sizeof(bool)));
	bool *isnull = (bool *) (values + batch->nrows);
	bool any_null = false;
	Size bytes = 0;
	TupleTableSlot *slot;

	if (interpreter->running)
		weir_interpreter_reset(kernel);
	interpreter->running = true;
	if (interpreter->state == NULL)
		start(interpreter);
	slot = interpreter->econtext->ecxt_scantuple;
	for (int row = 0; row < batch->nrows; row++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < interpreter->ncolumns; i++)
		{
			int column = interpreter->columns[i];

			slot->tts_values[column] = batch->columns[column].values[row];
			slot->tts_isnull[column] = weir_column_isnull(&batch->columns[column], row);
		}
		values[row] =
			ExecEvalExprSwitchContext(interpreter->state, interpreter->econtext, &isnull[row]);
		any_null |= isnull[row];
		if (isnull[row])
			values[row] = 0;
		else if (!interpreter->result_byval)
		{
			values[row] = keep_result(interpreter, values[row]);
			if (interpreter->result_len == -1)
				bytes += VARSIZE_ANY(DatumGetPointer(values[row]));
			weir_kernel_check_size(bytes, row + 1, batch->nrows);
		}
		ResetExprContext(interpreter->econtext);
	}
	interpreter->running = false;
	return (Column){.values = values, .isnull = any_null ? isnull : NULL};
}

static Bitmapset *
columns_read(Expr *expr, TupleDesc input)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) expr, 0))
	{
		AttrNumber number = lfirst_node(Var, cell)->varattno;

		columns = number == InvalidAttrNumber ? bms_add_range(columns, 0, input->natts - 1)
											  : bms_add_member(columns, number - 1);
	}
	return columns;
}

Kernel *
weir_interpreter_create(Compiler *compiler, Expr *expr)
{
	Interpreter *interpreter = palloc0(sizeof(Interpreter));
	Bitmapset *columns = columns_read(expr, compiler->input);

	interpreter->kernel = (Kernel){.run = run_interpreter, .can_fail = true, .columns = columns};
	interpreter->expr = expr;
	interpreter->input = compiler->input;
	interpreter->columns = palloc(bms_num_members(columns) * sizeof(int));
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		interpreter->columns[interpreter->ncolumns++] = i;
	get_typlenbyval(exprType((Node *) expr), &interpreter->result_len, &interpreter->result_byval);
	interpreter->context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir expression", ALLOCSET_SMALL_SIZES);
	compiler->interpreters = lappend(compiler->interpreters, interpreter);
	return &interpreter->kernel;
}

void
weir_interpreter_reset(Kernel *kernel)
{
	Interpreter *interpreter = (Interpreter *) kernel;

	if (interpreter->econtext != NULL)
		FreeExprContext(interpreter->econtext, !interpreter->running);
	MemoryContextReset(interpreter->context);
	interpreter->econtext = NULL;
	interpreter->state = NULL;
	interpreter->running = false;
}
