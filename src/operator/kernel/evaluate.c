/*
 * evaluate.c
 *		Compiles an expression into kernels, and runs them.
 *
 * Kernels work a column at a time, so they call functions in another order than
 * the interpreter, and less often.  An expression with a volatile function is
 * therefore interpreted whole.  If several rows of a batch would fail, the error
 * may be that of any of them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "operator/kernel/kernel.h"

struct Evaluator
{
	Compiler compiler;
	bool vectorize;
	Kernel *root;

	/* The parts of a top-level AND.  As in WHERE, a NULL in one skips those after it. */
	List *conditions;
};

typedef struct Leaf
{
	Kernel kernel;
	int column;
	Datum value;
	bool isnull;
} Leaf;

static Column
run_variable(Kernel *kernel, const Batch *batch)
{
	return batch->columns[((Leaf *) kernel)->column];
}

static Column
run_constant(Kernel *kernel, const Batch *batch)
{
	Leaf *leaf = (Leaf *) kernel;
	Datum value = leaf->value;
	int nrows = batch->nrows;
	Datum *values;

	if (leaf->isnull)
		return weir_column_of_nulls();
	values = palloc(nrows * sizeof(Datum));
	for (int i = 0; i < nrows; i++)
		values[i] = value;
	return (Column){.values = values};
}

static Kernel *
compile_leaf(Expr *expr)
{
	Leaf *leaf;

	if (!IsA(expr, Const) && !(IsA(expr, Var) && ((Var *) expr)->varattno > 0))
		return NULL;
	leaf = palloc0(sizeof(Leaf));
	leaf->kernel.typed = true;
	if (IsA(expr, Var))
	{
		leaf->kernel.run = run_variable;
		leaf->column = ((Var *) expr)->varattno - 1;
		leaf->kernel.columns = bms_make_singleton(leaf->column);
	}
	else
	{
		Const *constant = (Const *) expr;

		leaf->kernel.run = run_constant;
		leaf->isnull = constant->constisnull;
		leaf->value = constant->constvalue;
		if (!leaf->isnull && constant->constlen == -1)
			leaf->value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(leaf->value));
	}
	return &leaf->kernel;
}

static Kernel *
compile_kernel(Compiler *compiler, Expr *expr)
{
	Kernel *kernel;

	check_stack_depth();
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	if ((kernel = compile_leaf(expr)) != NULL)
		return kernel;
	if ((kernel = weir_kernel_logic(compiler, expr)) == NULL &&
		(kernel = weir_kernel_call(compiler, expr)) == NULL &&
		(kernel = weir_kernel_regex(compiler, expr)) == NULL)
		kernel = weir_interpreter_create(compiler, expr);

	/* What reads no column, such as now(), is computed once a batch. */
	kernel->typed |= bms_is_empty(kernel->columns);
	kernel->per_code = bms_membership(kernel->columns) != BMS_MULTIPLE;
	return kernel;
}

Kernel *
weir_kernel_operand(Compiler *compiler, Kernel *parent, Expr *expr)
{
	Kernel *operand = compile_kernel(compiler, expr);

	parent->can_fail |= operand->can_fail;
	parent->typed &= operand->typed;
	parent->columns = bms_add_members(parent->columns, operand->columns);
	return operand;
}

/* Runs a kernel on one row for each code that the batch uses. */
static Column
run_per_code(Kernel *kernel, const Batch *batch, const Column *input)
{
	int32 *place_of_code = palloc0(input->ncodes * sizeof(int32));
	int32 *samples = palloc(input->ncodes * sizeof(int32));
	int32 *places = palloc(batch->nrows * sizeof(int32));
	int count = 0;
	Column result;

	for (int i = 0; i < batch->nrows; i++)
	{
		int32 *place = &place_of_code[input->codes[i]];

		if (*place == 0)
		{
			samples[count] = i;
			*place = ++count;
		}
		places[i] = *place - 1;
	}
	result = weir_kernel_run_rows(kernel, batch, samples, count);
	result.codes = NULL;
	result = weir_column_gather(&result, places, batch->nrows);
	result.codes = input->codes;
	result.ncodes = input->ncodes;
	pfree(places);
	return result;
}

Column
weir_kernel_run(Kernel *kernel, const Batch *batch)
{
	static const uint16 one_code[WEIR_BATCH_ROWS];

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (kernel->per_code && batch->nrows > 1)
	{
		Column input = bms_is_empty(kernel->columns)
						   ? (Column){.codes = one_code, .ncodes = 1}
						   : batch->columns[bms_singleton_member(kernel->columns)];

		if (input.codes != NULL && input.ncodes <= batch->nrows / 2)
			return run_per_code(kernel, batch, &input);
	}
	return kernel->run(kernel, batch);
}

Column
weir_kernel_run_rows(Kernel *kernel, const Batch *batch, const int32 *rows, int count)
{
	Batch *some;

	if (count == batch->nrows)
		return weir_kernel_run(kernel, batch);
	some = weir_batch_create(batch->desc, count);
	for (int i = -1; (i = bms_next_member(kernel->columns, i)) >= 0;)
		some->columns[i] = weir_column_gather(&batch->columns[i], rows, count);
	return weir_kernel_run(kernel, some);
}

static Kernel *
compile_root(Evaluator *evaluator, Expr *expr, bool use_kernels)
{
	Kernel *leaf;

	if (use_kernels)
		return compile_kernel(&evaluator->compiler, expr);
	leaf = compile_leaf(expr);
	return leaf ? leaf : weir_interpreter_create(&evaluator->compiler, expr);
}

Evaluator *
weir_evaluator_create(Expr *expr, TupleDesc input, bool vectorize)
{
	Evaluator *evaluator = palloc0(sizeof(Evaluator));
	bool use_kernels = vectorize && !contain_volatile_functions((Node *) expr);
	ListCell *cell;

	/* A slot would pin a counted descriptor for one transaction only. */
	evaluator->compiler.input = input->tdrefcount < 0 ? input : CreateTupleDescCopy(input);
	evaluator->vectorize = vectorize;
	evaluator->root = compile_root(evaluator, expr, use_kernels);
	if (!is_andclause(expr))
		evaluator->conditions = list_make1(evaluator->root);
	else
		foreach(cell, ((BoolExpr *) expr)->args)
			evaluator->conditions =
				lappend(evaluator->conditions, compile_root(evaluator, lfirst(cell), use_kernels));
	return evaluator;
}

Column
weir_evaluate(Evaluator *evaluator, const Batch *batch)
{
	Assert(batch->nrows <= WEIR_BATCH_ROWS);
	return batch->nrows > 0 ? weir_kernel_run(evaluator->root, batch) : weir_column_of_nulls();
}

/* Keeps those of some rows, or with NULL of the first count, for which a condition holds. */
static pg_attribute_always_inline int
keep_true(const Datum *holds, const int32 *rows, int count, int32 *kept_rows)
{
	Size kept = 0;

	/* A NULL has the value 0, which is false. */
	WEIR_UNROLLED
	for (int i = 0; i < count; i++)
	{
		kept_rows[kept] = rows ? rows[i] : i;
		kept += DatumGetBool(holds[i]);
	}
	return (int) kept;
}

int
weir_evaluate_filter(Evaluator *evaluator, const Batch *batch, int32 *rows)
{
	int count = batch->nrows;

	for (int i = 0; i < list_length(evaluator->conditions) && count > 0; i++)
	{
		Kernel *condition = list_nth(evaluator->conditions, i);
		const Datum *holds;

		if (i == 0 && condition->select != NULL)
		{
			count = condition->select(condition, batch, rows);
			continue;
		}
		holds = weir_kernel_run_rows(condition, batch, rows, count).values;
		count = i == 0 ? keep_true(holds, NULL, count, rows) : keep_true(holds, rows, count, rows);
	}
	return count;
}

void
weir_evaluator_reset(Evaluator *evaluator)
{
	ListCell *cell;

	foreach(cell, evaluator->compiler.interpreters)
		weir_interpreter_reset(lfirst(cell));
}

bool
weir_evaluator_is_vectorized(const Evaluator *evaluator)
{
	return evaluator->vectorize && evaluator->root->typed;
}

const Bitmapset *
weir_evaluator_columns(const Evaluator *evaluator)
{
	return evaluator->root->columns;
}

bool
weir_evaluator_can_fail(const Evaluator *evaluator)
{
	return evaluator->root->can_fail;
}
