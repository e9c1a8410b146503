/*
 * buckets.c
 *		Gives a floor to any expression of a time that never decreases with it.
 *
 * floors.c knows the common windows, and keeps their floors in a form that can be
 * shifted and compared.  This is for all other spellings.  The floor is then the
 * whole expression, applied to the floor of the time.
 *
 * Some rise only between turns, where a part of them starts again:
 *
 *		date_trunc('hour', ts) + floor(extract(minute FROM ts) / 5) * interval '5 min'
 *
 * That is a bucket because the hour gains more than the minutes lose.  With '6 min'
 * it would be none.  One turn of a kind is like the next, but for the lengths of
 * months and years, so this is decided by computing both sides of enough of them.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "batch/guard.h"
#include "plan/motion.h"
#include "plan/planner.h"

#define RULE "buckets by hand"

/* The calendar of weeks repeats after 28 years. */
#define TURNS_TRIED 30

/* Each part of an expression may be tried over each that is within it. */
#define MAX_DEPTH 32

typedef struct ExprSwap
{
	const Node *old;
	Node *new;
} ExprSwap;

typedef struct Trial
{
	Motion motion;
	Oid time_type;
	bool never_falls;
} Trial;

static Node *
replace(Node *node, ExprSwap *replacement)
{
	if (equal(node, replacement->old))
		return replacement->new;
	return expression_tree_mutator(node, replace, replacement);
}

static Expr *
replaced(Expr *expr, const void *old, void *new)
{
	return (Expr *) replace((Node *) expr, &(ExprSwap){old, new});
}

static CaseTestExpr *
placeholder(Oid type)
{
	CaseTestExpr *value = makeNode(CaseTestExpr);

	value->typeId = type;
	value->typeMod = -1;
	return value;
}

/* Evaluates the parts that do not depend on the time, such as a cast of a constant to a zone. */
static Node *
fold(Node *node, void *context)
{
	if (node != NULL && (IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, CoerceViaIO)) &&
		!contain_var_clause(node))
		return (Node *) weir_plan_constant(node, "an argument");
	return expression_tree_mutator(node, fold, NULL);
}

static int64
value_at(Turns *turns, Oid type, int64 time)
{
	bool isnull;
	Datum value = weir_turns_result(turns, 0, time, &isnull);

	return isnull ? WEIR_TIME_MIN : weir_time_from_datum(value, type);
}

static bool
survives_turn(const Trial *trial, Turn *turn)
{
	Oid type = getBaseType(exprType((Node *) trial->motion.expr));
	Turns *turns = weir_turns_create(list_make1(turn), list_make1(trial->motion.expr),
									 CreateTemplateTupleDesc(0), trial->time_type);
	int64 time = 0;

	for (int i = 0; i < TURNS_TRIED; i++)
	{
		time = weir_turns_next(turns, time, false);
		if (time == WEIR_TIME_MAX || value_at(turns, type, time) < value_at(turns, type, time - 1))
			return false;
	}
	return true;
}

static void
try_expression(void *arg)
{
	Trial *trial = arg;
	ListCell *cell;

	trial->motion = weir_plan_motion((Expr *) fold((Node *) trial->motion.expr, NULL), 1);
	if (trial->motion.trends == 0 || trial->motion.trends & TREND_FALLS || trial->motion.irregular)
		return;
	foreach(cell, trial->motion.turns)
		if (!survives_turn(trial, lfirst(cell)))
			return;
	trial->never_falls = true;
}

static bool
has_choice(Node *node, void *context)
{
	return node != NULL && (IsA(node, CaseExpr) || IsA(node, CaseTestExpr) ||
							expression_tree_walker(node, has_choice, NULL));
}

/* The floor of an expression, if its only use of the row is one part, which has the given floor. */
static const Floor *
floor_over(Expr *expr, Expr *part, const Floor *floor)
{
	Oid type = getBaseType(exprType((Node *) part));
	Trial trial = {.time_type = type};
	Expr *inner = NULL;
	Var *time;

	/* The floor of a number or a text is not exact enough to compute with.  Go back to its time. */
	if (!weir_time_is_type(type))
	{
		if (floor->kind != FLOOR_BUCKET || floor->zone != session_timezone)
			return NULL;
		trial.time_type = floor->input_type;
		inner = floor->expr;
		floor = floor->input;
	}
	if (contain_var_clause((Node *) replaced(expr, part, weir_plan_null_like((Node *) part))))
		return NULL;
	time = makeVar(1, 1, trial.time_type, -1, InvalidOid, 0);
	trial.motion.expr = replaced(
		expr, part, inner ? replaced(inner, placeholder(trial.time_type), time) : (Expr *) time);
	if (weir_guard_call(try_expression, &trial) != NULL || !trial.never_falls)
		return NULL;
	return weir_floor_bucket(floor, replaced(trial.motion.expr, time, placeholder(trial.time_type)),
							 trial.time_type);
}

/* Lists the parts that hold the first Var, from the outermost to that Var. */
static bool
find_parts(Node *node, List **parts)
{
	if (node == NULL || !(IsA(node, Var) || expression_tree_walker(node, find_parts, parts)))
		return false;
	if (IsA(node, Var) || IsA(node, FuncExpr) || IsA(node, OpExpr))
		*parts = lcons(node, *parts);
	return true;
}

/* For a planned expression of which floors.c knows nothing. */
ColumnTraits
weir_plan_bucket_traits(Planner *planner, Derivation *derivation, Expr *expr)
{
	List *parts = NIL;
	bool zoned = false;
	ListCell *cell;

	if ((!planner->choosing && !weir_plan_recall(planner, RULE)) ||
		!weir_time_has_scale(getBaseType(exprType((Node *) expr))))
		return (ColumnTraits){0};
	find_parts((Node *) expr, &parts);
	if (parts == NIL || list_length(parts) > MAX_DEPTH ||
		weir_plan_derive(derivation, llast(parts)).floor == NULL ||
		!weir_plan_is_repeatable((Node *) expr) || has_choice((Node *) expr, NULL))
		return (ColumnTraits){0};

	foreach(cell, list_delete_ptr(parts, expr))
	{
		Oid type = getBaseType(exprType(lfirst(cell)));
		ColumnTraits part;
		const Floor *floor;

		/* Only a floor over a timestamptz can allow for clocks that go back. */
		if (zoned && type != TIMESTAMPTZOID)
			break;
		zoned = type == TIMESTAMPTZOID;
		if (!weir_time_is_type(type) && !IsA(lfirst(cell), Var))
			continue;
		part = weir_plan_derive(derivation, lfirst(cell));
		floor = part.floor ? floor_over(expr, lfirst(cell), part.floor) : NULL;
		if (floor && weir_plan_rule_applies(planner, RULE))
			return (ColumnTraits){.floor = floor, .base = part.base, .lower_base = part.lower_base};
	}
	return (ColumnTraits){0};
}
