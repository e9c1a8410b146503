/*
 * distance.c
 *		Recognizes the ways in which people write the distance between two times.
 *
 * An interval has no abs(), so there are several:
 *
 *		abs(x - y)
 *		abs(extract(epoch FROM x - y))
 *		abs(extract(epoch FROM x) - extract(epoch FROM y))
 *		greatest(x - y, y - x)
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plan/distance.h"
#include "shared/time.h"

/* The arguments of a built-in function or operator of that name; otherwise NIL. */
static List *
arguments_of(const Expr *expr, const char *name)
{
	const FuncExpr *call = (const FuncExpr *) expr;
	const OpExpr *op = (const OpExpr *) expr;

	if (IsA(expr, FuncExpr) && call->funcid < FirstGenbkiObjectId &&
		strcmp(get_func_name(call->funcid), name) == 0)
		return call->args;
	if (IsA(expr, OpExpr) && op->opno < FirstGenbkiObjectId &&
		strcmp(get_opname(op->opno), name) == 0)
		return op->args;
	return NIL;
}

static Expr *
without_epoch(Expr *expr)
{
	List *args = list_concat_copy(arguments_of(expr, "extract"), arguments_of(expr, "date_part"));
	const Const *field = args ? linitial(args) : NULL;

	if (field == NULL || !IsA(field, Const) || field->constisnull ||
		pg_strcasecmp(TextDatumGetCString(field->constvalue), "epoch") != 0)
		return expr;
	return lsecond(args);
}

static bool
read_difference(Expr *expr, Expr **times)
{
	List *args = arguments_of(without_epoch(expr), "-");

	if (list_length(args) != 2)
		return false;
	times[0] = without_epoch(linitial(args));
	times[1] = without_epoch(lsecond(args));

	/* Either both are in seconds, or neither. */
	return (times[0] == linitial(args)) == (times[1] == lsecond(args)) &&
		   exprType((Node *) times[0]) == exprType((Node *) times[1]) &&
		   weir_time_is_type(exprType((Node *) times[0]));
}

bool
weir_plan_distance(Expr *expr, Expr **times)
{
	List *args = list_concat_copy(arguments_of(expr, "abs"), arguments_of(expr, "@"));
	const MinMaxExpr *greatest = (const MinMaxExpr *) expr;
	Expr *reverse[2];

	if (list_length(args) == 1)
		return read_difference(linitial(args), times);
	return IsA(expr, MinMaxExpr) && greatest->op == IS_GREATEST &&
		   list_length(greatest->args) == 2 && read_difference(linitial(greatest->args), times) &&
		   read_difference(lsecond(greatest->args), reverse) && equal(times[0], reverse[1]) &&
		   equal(times[1], reverse[0]);
}
