/*
 * logic.c
 *		Kernels for AND, OR, NOT, IS NULL, CASE and COALESCE.
 *
 * An operand is run only on the rows that earlier ones have left undecided, so
 * "b <> 0 AND a / b > 1" is as safe as in the interpreter.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "operator/kernel/kernel.h"

typedef struct Logic
{
	Kernel kernel;
	List *operands; /* for CASE: a condition and its result for each WHEN, then the ELSE */
	bool value;		/* that decides an AND or OR; that a test gives for NULL */

	/* For "CASE subject WHEN value": the conditions read a batch of that one column. */
	Kernel *subject;
	TupleDesc subject_desc;
} Logic;

/* A result that is filled in as its rows are decided. */
typedef struct Outcome
{
	Datum *values;
	bool *isnull;
	int32 *open; /* rows still undecided */
	int nopen;
} Outcome;

static Outcome
begin_outcome(int nrows)
{
	Outcome outcome = {palloc(nrows * sizeof(Datum)), palloc0(nrows), palloc(nrows * sizeof(int32)),
					   nrows};

	for (int i = 0; i < nrows; i++)
		outcome.open[i] = i;
	return outcome;
}

static Column
end_outcome(Outcome *outcome, int nrows)
{
	pfree(outcome->open);
	return (Column){.values = outcome->values,
					.isnull = memchr(outcome->isnull, true, nrows) ? outcome->isnull : NULL};
}

static void
set_rows(Outcome *outcome, const int32 *rows, int count, const Column *column)
{
	for (int i = 0; i < count; i++)
	{
		outcome->values[rows[i]] = column->values[i];
		outcome->isnull[rows[i]] = weir_column_isnull(column, i);
	}
}

static Column
run_and_or(Kernel *kernel, const Batch *batch)
{
	Logic *logic = (Logic *) kernel;
	bool decisive = logic->value;
	Outcome outcome = begin_outcome(batch->nrows);
	ListCell *cell;

	foreach(cell, logic->operands)
	{
		Column operand = weir_kernel_run_rows(lfirst(cell), batch, outcome.open, outcome.nopen);
		int left = 0;

		for (int i = 0; i < outcome.nopen; i++)
		{
			int row = outcome.open[i];
			bool isnull = weir_column_isnull(&operand, i);
			bool decides = !isnull & (DatumGetBool(operand.values[i]) == decisive);

			outcome.isnull[row] = (outcome.isnull[row] | isnull) & !decides;
			outcome.values[row] = BoolGetDatum(!outcome.isnull[row] & (decides == decisive));
			outcome.open[left] = row;
			left += !decides;
		}
		if ((outcome.nopen = left) == 0)
			break;
	}
	return end_outcome(&outcome, batch->nrows);
}

static Column
run_not(Kernel *kernel, const Batch *batch)
{
	Column operand = weir_kernel_run(linitial(((Logic *) kernel)->operands), batch);
	Datum *values = palloc(batch->nrows * sizeof(Datum));

	for (int i = 0; i < batch->nrows; i++)
		values[i] =
			BoolGetDatum(!DatumGetBool(operand.values[i]) & !weir_column_isnull(&operand, i));
	return (Column){.values = values, .isnull = operand.isnull};
}

static Column
run_null_test(Kernel *kernel, const Batch *batch)
{
	Logic *logic = (Logic *) kernel;
	Column operand = weir_kernel_run(linitial(logic->operands), batch);
	Datum *values = palloc(batch->nrows * sizeof(Datum));
	bool for_null = logic->value;

	for (int i = 0; i < batch->nrows; i++)
		values[i] = BoolGetDatum(weir_column_isnull(&operand, i) == for_null);
	return (Column){.values = values};
}

static void
decide_rows(Outcome *outcome, Kernel *result, const Batch *batch, const int32 *rows, int count)
{
	Column column;

	if (count == 0)
		return;
	column = weir_kernel_run_rows(result, batch, rows, count);
	set_rows(outcome, rows, count, &column);
}

static Column
run_case(Kernel *kernel, const Batch *batch)
{
	Logic *logic = (Logic *) kernel;
	List *operands = logic->operands;
	Outcome outcome = begin_outcome(batch->nrows);
	int32 *chosen = palloc(batch->nrows * sizeof(int32));
	const Batch *tested = batch;

	if (logic->subject != NULL)
	{
		Batch *subject = weir_batch_create(logic->subject_desc, batch->nrows);

		subject->columns[0] = weir_kernel_run(logic->subject, batch);
		tested = subject;
	}
	for (int when = 0; when + 1 < list_length(operands) && outcome.nopen > 0; when += 2)
	{
		Column condition =
			weir_kernel_run_rows(list_nth(operands, when), tested, outcome.open, outcome.nopen);
		int nchosen = 0;
		int left = 0;

		for (int i = 0; i < outcome.nopen; i++)
		{
			bool holds = DatumGetBool(condition.values[i]);

			chosen[nchosen] = outcome.open[left] = outcome.open[i];
			nchosen += holds;
			left += !holds;
		}
		outcome.nopen = left;
		decide_rows(&outcome, list_nth(operands, when + 1), batch, chosen, nchosen);
	}
	decide_rows(&outcome, llast(operands), batch, outcome.open, outcome.nopen);
	pfree(chosen);
	return end_outcome(&outcome, batch->nrows);
}

static Column
run_coalesce(Kernel *kernel, const Batch *batch)
{
	Outcome outcome = begin_outcome(batch->nrows);
	ListCell *cell;

	foreach(cell, ((Logic *) kernel)->operands)
	{
		int left = 0;

		decide_rows(&outcome, lfirst(cell), batch, outcome.open, outcome.nopen);
		for (int i = 0; i < outcome.nopen; i++)
			if (outcome.isnull[outcome.open[i]])
				outcome.open[left++] = outcome.open[i];
		outcome.nopen = left;
	}
	return end_outcome(&outcome, batch->nrows);
}

static Kernel *
make_logic(Compiler *compiler, Column (*run)(Kernel *, const Batch *), List *operands, bool value)
{
	Logic *logic = palloc0(sizeof(Logic));
	ListCell *cell;

	logic->kernel = (Kernel){.run = run, .typed = true};
	logic->value = value;
	foreach(cell, operands)
		logic->operands =
			lappend(logic->operands, weir_kernel_operand(compiler, &logic->kernel, lfirst(cell)));
	return &logic->kernel;
}

static Expr *
without_relabeling(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return expr;
}

/* Spells out a condition of "CASE subject WHEN value"; NULL if it is not that simple. */
static Expr *
condition_on(Expr *subject, Expr *condition)
{
	OpExpr *comparison;
	Expr *left;

	if (!IsA(condition, OpExpr))
		return NULL;
	comparison = (OpExpr *) copyObject(condition);
	left = linitial(comparison->args);
	if (!IsA(without_relabeling(left), CaseTestExpr) || !IsA(llast(comparison->args), Const) ||
		(IsA(left, RelabelType) && !IsA(((RelabelType *) left)->arg, CaseTestExpr)))
		return NULL;
	if (IsA(left, RelabelType))
		((RelabelType *) left)->arg = subject;
	else
		linitial(comparison->args) = subject;
	return (Expr *) comparison;
}

/* Returns the Var for the subject, in a batch of its own. */
static Expr *
compile_subject(Compiler *compiler, Logic *logic, Expr *subject)
{
	Var *var = makeVar(1, 1, exprType((Node *) subject), exprTypmod((Node *) subject),
					   exprCollation((Node *) subject), 0);

	logic->subject = weir_kernel_operand(compiler, &logic->kernel, subject);
	logic->subject_desc = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(logic->subject_desc, 1, NULL, var->vartype, var->vartypmod, 0);
	return (Expr *) var;
}

static Kernel *
compile_condition(Compiler *compiler, Logic *logic, Expr *condition)
{
	TupleDesc input = compiler->input;
	Bitmapset *columns = logic->kernel.columns;
	Kernel *kernel;

	if (logic->subject == NULL)
		return weir_kernel_operand(compiler, &logic->kernel, condition);
	compiler->input = logic->subject_desc;
	logic->kernel.columns = NULL;
	kernel = weir_kernel_operand(compiler, &logic->kernel, condition);
	logic->kernel.columns = columns;
	compiler->input = input;
	return kernel;
}

static Kernel *
compile_case(Compiler *compiler, CaseExpr *expr)
{
	Logic *logic = (Logic *) make_logic(compiler, run_case, NIL, false);
	Expr *subject = expr->arg ? compile_subject(compiler, logic, expr->arg) : NULL;
	ListCell *cell;

	foreach(cell, expr->args)
	{
		CaseWhen *when = lfirst(cell);
		Expr *condition = subject ? condition_on(subject, when->expr) : when->expr;

		if (condition == NULL)
			return NULL;
		logic->operands = lappend(logic->operands, compile_condition(compiler, logic, condition));
		logic->operands =
			lappend(logic->operands, weir_kernel_operand(compiler, &logic->kernel, when->result));
	}
	logic->operands =
		lappend(logic->operands, weir_kernel_operand(compiler, &logic->kernel, expr->defresult));
	return &logic->kernel;
}

Kernel *
weir_kernel_logic(Compiler *compiler, Expr *expr)
{
	if (is_notclause(expr))
		return make_logic(compiler, run_not, ((BoolExpr *) expr)->args, false);
	if (IsA(expr, BoolExpr))
		return make_logic(compiler, run_and_or, ((BoolExpr *) expr)->args, is_orclause(expr));
	if (IsA(expr, NullTest) && !((NullTest *) expr)->argisrow)
		return make_logic(compiler, run_null_test, list_make1(((NullTest *) expr)->arg),
						  ((NullTest *) expr)->nulltesttype == IS_NULL);
	if (IsA(expr, CoalesceExpr))
		return make_logic(compiler, run_coalesce, ((CoalesceExpr *) expr)->args, false);
	if (IsA(expr, CaseExpr))
		return compile_case(compiler, (CaseExpr *) expr);
	return NULL;
}
