/*
 * call.c
 *		The kernel for a strict function or operator that has a typed loop.
 *
 * Rows with a NULL argument are set aside here, and errors come from calling the
 * function itself, so loops deal with neither.  Only built-in functions are
 * known by name; nobody can define another under their OIDs.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "operator/kernel/kernel.h"

WEIR_SIMD const int64 *
weir_widen_integers(const Datum *values, int len, int count)
{
	int64 *wide;

	if (len == sizeof(int64))
		return (const int64 *) values;
	wide = palloc(count * sizeof(int64));
	if (len == sizeof(int32))
		for (int i = 0; i < count; i++)
			wide[i] = DatumGetInt32(values[i]);
	else if (len == sizeof(int16))
		for (int i = 0; i < count; i++)
			wide[i] = DatumGetInt16(values[i]);
	else
		for (int i = 0; i < count; i++)
			wide[i] = DatumGetBool(values[i]);
	return wide;
}

/* Like all of PostgreSQL, this is compiled without strict aliasing. */
const float8 *
weir_widen_floats(const Datum *values, Oid type, int count)
{
	float8 *wide;

	if (type == FLOAT8OID)
		return (const float8 *) values;
	wide = palloc(count * sizeof(float8));
	for (int i = 0; i < count; i++)
		wide[i] = DatumGetFloat4(values[i]);
	return wide;
}

Datum
weir_call_row(CallKernel *call, const Datum *const *args, int row)
{
	FunctionCallInfo fcinfo = call->fcinfo;
	Datum result;

	for (int i = 0; i < call->nargs; i++)
		fcinfo->args[i].value = args[i] ? args[i][row] : call->constants[i]->constvalue;
	fcinfo->isnull = false;
	result = FunctionCallInvoke(fcinfo);
	if (!fcinfo->isnull)
		return result;
	Assert(call->may_give_null);
	call->gave_null[row] = true;
	return 0;
}

static void
run_loop(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	if (count > 0 && !call->loop(call, args, result, count))
		for (int i = 0; i < count; i++)
			result[i] = weir_call_row(call, args, i);
}

static void
run_loop_around_nulls(CallKernel *call, const Datum **args, const bool *isnull, Datum *result,
					  int nrows)
{
	Datum *packed = palloc(call->nargs * nrows * sizeof(Datum));
	int count = 0;

	for (int arg = 0; arg < call->nargs; arg++)
	{
		Datum *present = packed + arg * nrows;

		if (args[arg] == NULL)
			continue;
		count = 0;
		for (int i = 0; i < nrows; i++)
		{
			present[count] = args[arg][i];
			count += !isnull[i];
		}
		args[arg] = present;
	}
	run_loop(call, args, result, count);
	for (int i = nrows - 1; i >= count; i--)
		result[i] = isnull[i] ? 0 : result[--count];
	pfree(packed);
}

static const bool *
either_null(const bool *a, const bool *b, int nrows)
{
	bool *either;

	if (a == NULL || b == NULL)
		return a ? a : b;
	either = palloc(nrows);
	for (int i = 0; i < nrows; i++)
		either[i] = a[i] | b[i];
	return either;
}

/* The rows with a NULL argument, which the loop did not see, and those that gave NULL. */
static const bool *
with_null_results(const CallKernel *call, const bool *skipped, int nrows)
{
	bool *isnull;

	if (!call->may_give_null || memchr(call->gave_null, true, nrows) == NULL)
		return skipped;
	isnull = palloc(nrows);
	for (int i = 0, seen = 0; i < nrows; i++)
		isnull[i] = (skipped != NULL && skipped[i]) || call->gave_null[seen++];
	return isnull;
}

static Column
run_call(Kernel *kernel, const Batch *batch)
{
	CallKernel *call = (CallKernel *) kernel;
	const Datum *args[KERNEL_MAX_ARGS] = {0};
	const bool *isnull = NULL;
	Datum *result = palloc(batch->nrows * sizeof(Datum));

	for (int i = 0; i < call->nargs; i++)
		if (call->args[i] != NULL)
		{
			Column column = weir_kernel_run(call->args[i], batch);

			args[i] = column.values;
			isnull = either_null(isnull, column.isnull, batch->nrows);
		}
	if (call->may_give_null)
		call->gave_null = palloc0(batch->nrows);
	if (isnull == NULL)
		run_loop(call, args, result, batch->nrows);
	else
		run_loop_around_nulls(call, args, isnull, result, batch->nrows);
	return (Column){.values = result, .isnull = with_null_results(call, isnull, batch->nrows)};
}

/* Fills in what there is to know about a call, and returns its arguments; NIL if it is none. */
static List *
describe_call(CallKernel *call, Expr *expr)
{
	Oid opno = InvalidOid;
	List *args;

	if (IsA(expr, FuncExpr))
	{
		call->function = ((FuncExpr *) expr)->funcid;
		args = ((FuncExpr *) expr)->args;
	}
	else if (IsA(expr, OpExpr))
	{
		opno = ((OpExpr *) expr)->opno;
		args = ((OpExpr *) expr)->args;
	}
	else if (IsA(expr, ScalarArrayOpExpr))
	{
		opno = ((ScalarArrayOpExpr *) expr)->opno;
		args = ((ScalarArrayOpExpr *) expr)->args;
	}
	else
		return NIL;
	if (list_length(args) > KERNEL_MAX_ARGS)
		return NIL;

	call->name = "";
	if (OidIsValid(opno))
	{
		call->function = get_opcode(opno);
		if (opno < FirstGenbkiObjectId)
			call->name = get_opname(opno);
	}
	else if (call->function < FirstGenbkiObjectId)
		call->name = get_func_name(call->function);
	call->collation = exprInputCollation((Node *) expr);
	call->result_type = exprType((Node *) expr);
	for (call->nargs = 0; call->nargs < list_length(args); call->nargs++)
	{
		Node *arg = list_nth(args, call->nargs);

		call->types[call->nargs] = getBaseType(exprType(arg));
		if (IsA(arg, Const) && !((Const *) arg)->constisnull)
			call->constants[call->nargs] = (Const *) arg;
	}
	return args;
}

static bool
find_loop(CallKernel *call, Expr *expr)
{
	if (IsA(expr, ScalarArrayOpExpr))
		return weir_call_membership(call, (ScalarArrayOpExpr *) expr);
	return weir_call_comparison(call) || weir_call_arithmetic(call) || weir_call_numeric(call) ||
		   weir_call_text(call) || weir_call_time(call);
}

Kernel *
weir_kernel_call(Compiler *compiler, Expr *expr)
{
	CallKernel *call = palloc0(sizeof(CallKernel));
	List *args = describe_call(call, expr);
	FmgrInfo *function;

	call->kernel = (Kernel){.run = run_call, .typed = true};
	if (args == NIL || !find_loop(call, expr))
		return NULL;
	for (int i = 0; i < call->nargs; i++)
		if (call->needs_constants || call->constants[i] == NULL)
			call->args[i] = weir_kernel_operand(compiler, &call->kernel, list_nth(args, i));

	function = palloc(sizeof(FmgrInfo));
	fmgr_info(call->function, function);
	fmgr_info_set_expr((Node *) expr, function);
	Assert(function->fn_strict);
	call->fcinfo = palloc0(SizeForFunctionCallInfo(call->nargs));
	InitFunctionCallInfoData(*call->fcinfo, function, call->nargs, call->collation, NULL, NULL);
	return &call->kernel;
}
