/*
 * motion.c
 *		Works out how an expression moves from how its arguments do.
 *
 * A motion is a set of trends, and a list of "turns": expressions such that the trends
 * hold for as long as none of them changes its value.  It is worked out from the leaves
 * up.  For "extract(hour FROM now()) >= opens":
 *
 *		now()               paces
 *		opens               is still
 *		extract(hour ...)   rises, between the turns of date_trunc('day', now())
 *		... >= opens        is still, between those and the turn of the comparison itself
 *
 * A comparison whose one side only gains on the other changes at most once, so it can
 * be a turn, and operator/turns.c finds by bisection when it changes.  For a row with
 * opens = 9, at 08:15, that gives 09:00, then midnight, then 09:00 again.  In between
 * the row costs nothing.
 *
 * Of a function that is not listed here nothing is known.  But if its arguments move in
 * steps, as current_date does, then it is still between those steps.
 *
 * To say that nothing is known is always safe.  To claim a trend that does not hold is
 * not: bisection would miss a change, and buckets.c would derive a floor that is too
 * high.
 *
 * Sums with months or local days step back a little at the end of a long month and
 * where clocks go back.  They count as rising, and are marked as irregular, which keeps
 * buckets.c from using them.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "plan/calendar.h"
#include "plan/motion.h"
#include "plan/planner.h"

#define TREND_UP (TREND_PACES | TREND_RISES)

typedef struct Arguments
{
	AttrNumber time;
	List *motions;
} Arguments;

/* Functions that never decrease with one argument, if the others are still. */
static const struct
{
	const char *name;
	int argument;
} rising_functions[] = {
	{"int2", 0},		 {"int4", 0},		   {"int8", 0},			{"float4", 0},
	{"float8", 0},		 {"numeric", 0},	   {"floor", 0},		{"ceil", 0},
	{"ceiling", 0},		 {"round", 0},		   {"trunc", 0},		{"sign", 0},
	{"sqrt", 0},		 {"cbrt", 0},		   {"exp", 0},			{"ln", 0},
	{"log10", 0},		 {"date", 0},		   {"timestamp", 0},	{"timestamptz", 0},
	{"to_timestamp", 0}, {"justify_hours", 0}, {"justify_days", 0}, {"justify_interval", 0},
	{"date_trunc", 1},	 {"date_bin", 1},	   {"timezone", 1},
};

static bool
is_among(const char *name, const char *const *names)
{
	for (; *names != NULL; names++)
		if (strcmp(name, *names) == 0)
			return true;
	return false;
}

#define IS_AMONG(name, ...) is_among(name, (const char *const[]){__VA_ARGS__, NULL})

static Oid
type_of(const Motion *motion)
{
	return getBaseType(exprType((Node *) motion->expr));
}

/* Whether a type's values lie on a line, and its arithmetic does not go round. */
static bool
is_linear(Oid type)
{
	return weir_time_is_type(type) || type == INTERVALOID || type == NUMERICOID ||
		   type == FLOAT8OID || type == FLOAT4OID;
}

static bool
moves(const Motion *motion)
{
	return motion->trends != TREND_STILL;
}

/* The trends of a function that rises with its argument, at a pace of its own. */
static int
rising_with(int trends)
{
	return (trends & ~TREND_PACES) | (trends & TREND_PACES ? TREND_RISES : 0);
}

static int
negated(int trends)
{
	return (trends & TREND_STILL) | (trends & TREND_UP ? TREND_FALLS : 0) |
		   (trends & TREND_FALLS ? TREND_RISES : 0);
}

/*
 * The trends of a + b.  Each row follows one trend of a and one of b, so the result
 * must cover every pair.  If one may rise while the other falls, nothing is known.
 */
static int
sum_of(int a, int b)
{
	if (a == 0 || b == 0 || (a & TREND_UP && b & TREND_FALLS) || (a & TREND_FALLS && b & TREND_UP))
		return 0;
	return (a & TREND_STILL ? b : 0) | (b & TREND_STILL ? a : 0) |
		   (a & TREND_UP && b & TREND_UP ? TREND_RISES : 0) | (a & b & TREND_FALLS);
}

/*
 * The trends of a - b, for a comparison.  Unlike a sum with negated(b), this knows that
 * two values which both pace keep their distance, as in "now() + x < now() + y".
 */
static int
difference_of(int a, int b)
{
	int trends = 0;

	for (int i = TREND_STILL; i <= TREND_FALLS; i <<= 1)
		for (int j = TREND_STILL; j <= TREND_FALLS; j <<= 1)
		{
			int own = i == TREND_PACES && j == TREND_PACES ? TREND_STILL : sum_of(i, negated(j));

			if (!(a & i) || !(b & j))
				continue;
			if (own == 0)
				return 0;
			trends |= own;
		}
	return trends;
}

/*
 * A numeric constant as an int64 of the same sign and order.  It is the number itself
 * only if that is an integer: see batch/time.h.
 */
static int64
constant_of(const Motion *motion)
{
	return weir_time_from_datum(castNode(Const, motion->expr)->constvalue, type_of(motion));
}

/* 1 or -1 for a constant that is surely not below, or not above, zero.  Otherwise 0. */
static int
sign_of(const Motion *motion)
{
	const Const *value = (const Const *) motion->expr;
	const Interval *interval;

	if (!IsA(value, Const) || value->constisnull)
		return 0;
	if (type_of(motion) == NUMERICOID || type_of(motion) == FLOAT8OID ||
		type_of(motion) == FLOAT4OID || weir_time_is_integer(type_of(motion)))
		return constant_of(motion) < 0 ? -1 : 1;
	interval = DatumGetIntervalP(value->constvalue);
	if (interval->month >= 0 && interval->day >= 0 && interval->time >= 0)
		return 1;
	return interval->month <= 0 && interval->day <= 0 && interval->time <= 0 ? -1 : 0;
}

/*
 * The trends of a product with, or a quotient by, a factor that must be still.  If the
 * factor is a column, its sign is unknown, so the result rises for some rows and falls
 * for others.
 */
static int
scaled_by(int trends, const Motion *factor)
{
	if (moves(factor))
		return 0;
	return (sign_of(factor) >= 0 ? rising_with(trends) : 0) |
		   (sign_of(factor) <= 0 ? negated(trends) : 0);
}

List *
weir_motion_add_turn(List *turns, Expr *expr, TurnKind kind)
{
	Turn *turn = palloc(sizeof(Turn));
	ListCell *cell;

	foreach(cell, turns)
		if (equal(((Turn *) lfirst(cell))->expr, expr))
			return turns;
	*turn = (Turn){expr, kind};
	return lappend(turns, turn);
}

static List *
add_turns(List *turns, List *more)
{
	ListCell *cell;

	foreach(cell, more)
		turns = weir_motion_add_turn(turns, ((Turn *) lfirst(cell))->expr,
									 ((Turn *) lfirst(cell))->kind);
	return turns;
}

List *
weir_motion_stops(const Motion *motion)
{
	List *turns = list_copy(motion->turns);

	Assert(motion->steps);
	return moves(motion) ? weir_motion_add_turn(turns, motion->expr, TURN_AGAIN) : turns;
}

/* NULL if there is no such built-in operator. */
static Expr *
make_operation(const char *name, Expr *left, Expr *right, Oid collation)
{
	Oid operator= OpernameGetOprid(list_make2(makeString("pg_catalog"), makeString(pstrdup(name))),
								   getBaseType(exprType((Node *) left)),
								   getBaseType(exprType((Node *) right)));
	Expr *operation;

	if (!OidIsValid(operator))
		return NULL;
	operation = make_opclause(operator, get_op_rettype(operator), false, left, right, InvalidOid,
							  collation);
	set_opfuncid((OpExpr *) operation);
	return operation;
}

/*
 * Adds the turn of "a < b", or of whichever comparison is named.  Returns false unless
 * that changes at most once.  Where the direction is known, the turn says so:
 * "now() > due" can only become true, so a row for which it is true already needs no
 * search.
 */
static bool
add_threshold(Motion *motion, const char *name, const Motion *a, const Motion *b)
{
	int lead = difference_of(a->trends, b->trends);
	Expr *comparison;
	TurnKind kind = TURN_ONCE;

	if (!moves(a) && !moves(b))
		return true;
	comparison = make_operation(name, a->expr, b->expr, exprInputCollation((Node *) motion->expr));
	if (lead == 0 || comparison == NULL ||
		(type_is_collatable(type_of(a)) && !OidIsValid(exprInputCollation((Node *) comparison))))
		return false;
	if (!(lead & TREND_UP) || !(lead & TREND_FALLS))
		kind = ((lead & TREND_UP) != 0) == (name[0] == '>') ? TURN_TO_TRUE : TURN_TO_FALSE;
	motion->turns = weir_motion_add_turn(motion->turns, comparison, kind);
	return true;
}

/* The values that mark out an argument: an array's elements, a range's bounds, or itself. */
static List *
points_of(const Motion *argument)
{
	const FuncExpr *call = (const FuncExpr *) argument->expr;
	Oid element = get_range_subtype(type_of(argument));
	List *self = list_make1(argument->expr);

	if (IsA(call, ArrayExpr))
		return ((const ArrayExpr *) call)->elements;
	if (!OidIsValid(element))
		return self;
	if (IsA(call, FuncExpr) && call->funcid < FirstGenbkiObjectId &&
		exprType(linitial(call->args)) == element)
		return list_make2(linitial(call->args), lsecond(call->args));
	return list_make2(
		makeFuncExpr(F_LOWER_ANYRANGE, element, self, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
		makeFuncExpr(F_UPPER_ANYRANGE, element, self, InvalidOid, InvalidOid,
					 COERCE_EXPLICIT_CALL));
}

/*
 * The trends of a condition that depends only on the order of some points.
 * "now() = x", "now() <@ tstzrange(x, y)" and OVERLAPS can change only when one of
 * these points reaches or passes one of those.  So each pair gets two turns, for < and
 * for >, and the condition is still between them.
 */
static int
ordering_trends(Motion *motion, List *these, List *those, AttrNumber time)
{
	ListCell *one;
	ListCell *other;

	motion->irregular = true;
	foreach(one, these)
	{
		Motion a = weir_plan_motion(lfirst(one), time);

		foreach(other, those)
		{
			Motion b = weir_plan_motion(lfirst(other), time);

			if (equal(a.expr, b.expr))
				continue;
			motion->turns = add_turns(add_turns(motion->turns, a.turns), b.turns);
			if (!add_threshold(motion, "<", &a, &b) || !add_threshold(motion, ">", &a, &b))
				return 0;
		}
	}
	return TREND_STILL;
}

/* x % n rises with x between the turns of the quotient. */
static int
remainder_trends(Motion *motion, const Motion *x, const Motion *n)
{
	Expr *quotient = type_of(x) == NUMERICOID
						 ? (Expr *) makeFuncExpr(F_DIV, NUMERICOID, list_make2(x->expr, n->expr),
												 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL)
						 : make_operation("/", x->expr, n->expr, InvalidOid);

	if (moves(n) || quotient == NULL)
		return 0;
	if (moves(x))
		motion->turns = weir_motion_add_turn(motion->turns, quotient, TURN_AGAIN);
	return rising_with(x->trends);
}

/* The name of a built-in operator or function, or "". */
static const char *
builtin_name(const Expr *expr)
{
	Oid operator= IsA(expr, OpExpr) || IsA(expr, DistinctExpr) ? ((const OpExpr *) expr)->opno
	: IsA(expr, ScalarArrayOpExpr) ? ((const ScalarArrayOpExpr *) expr)->opno
								   : InvalidOid;

	if (OidIsValid(operator) && operator<FirstGenbkiObjectId)
		return get_opname(operator);
	if (IsA(expr, FuncExpr) && ((const FuncExpr *) expr)->funcid < FirstGenbkiObjectId)
		return get_func_name(((const FuncExpr *) expr)->funcid);
	return "";
}

/* Whether an expression is another, give or take a constant. */
static bool
is_offset_of(const Expr *expr, const Expr *other)
{
	const OpExpr *sum = (const OpExpr *) expr;

	return equal(expr, other) ||
		   (IS_AMONG(builtin_name(expr), "+", "-") && list_length(sum->args) == 2 &&
			equal(linitial(sum->args), other) && IsA(lsecond(sum->args), Const));
}

/*
 * Whether b is a % n or (a + offset) % n.  Then a - b rounds a down, as "t - t % 60"
 * does, and never falls, although it is the difference of two values that both rise.
 */
static bool
is_remainder_of(const Motion *b, const Motion *a, AttrNumber time)
{
	List *args;

	if (!IS_AMONG(builtin_name(b->expr), "%", "mod"))
		return false;
	args = IsA(b->expr, OpExpr) ? ((OpExpr *) b->expr)->args : ((FuncExpr *) b->expr)->args;
	return is_offset_of(linitial(args), a->expr) &&
		   weir_plan_motion(lsecond(args), time).trends == TREND_STILL;
}

/* Whether a is a time that moves, and adding b to it can step back. */
static bool
adds_calendar(const Motion *a, const Motion *b)
{
	const Const *constant = (const Const *) b->expr;
	const Interval *interval;

	if (!moves(a) || type_of(a) == INTERVALOID || type_of(b) != INTERVALOID ||
		!IsA(constant, Const) || constant->constisnull)
		return false;
	interval = DatumGetIntervalP(constant->constvalue);
	return interval->month != 0 || (interval->day != 0 && type_of(a) == TIMESTAMPTZOID);
}

static int
arithmetic_trends(Motion *motion, const char *name, const Motion *a, const Motion *b,
				  AttrNumber time)
{
	/* A time of day goes round when something is added to it, but not the difference of two. */
	if (!is_linear(type_of(motion)) || (!is_linear(type_of(a)) && type_of(a) != TIMEOID) ||
		(!is_linear(type_of(b)) && type_of(b) != TIMEOID))
		return 0;
	motion->irregular |= adds_calendar(a, b) || adds_calendar(b, a) || strcmp(name, "age") == 0;
	if (strcmp(name, "+") == 0)
		return sum_of(a->trends, b->trends);
	if (strcmp(name, "-") == 0 && is_remainder_of(b, a, time))
	{
		motion->turns = list_copy(a->turns);
		return rising_with(a->trends);
	}
	if (strcmp(name, "-") == 0)
		return sum_of(a->trends, negated(b->trends));
	if (strcmp(name, "age") == 0)
		return rising_with(sum_of(a->trends, negated(b->trends)));
	if (strcmp(name, "*") == 0)
		return moves(b) ? scaled_by(b->trends, a) : scaled_by(a->trends, b);
	if (IS_AMONG(name, "/", "div"))
		return scaled_by(a->trends, b);
	if (IS_AMONG(name, "%", "mod"))
		return remainder_trends(motion, a, b);

	/* t & ~65535 clears the lowest bits. */
	if (strcmp(name, "&") == 0 && sign_of(b) < 0 &&
		(~(uint64) constant_of(b) & -(uint64) constant_of(b)) == 0)
		return rising_with(a->trends);
	return strcmp(name, ">>") == 0 && !moves(b) ? rising_with(a->trends) : 0;
}

static int
binary_trends(Motion *motion, const char *name, const Motion *a, const Motion *b, AttrNumber time)
{
	bool ranges = type_is_range(type_of(a)) || type_is_range(type_of(b));

	if (type_of(motion) != BOOLOID)
		return arithmetic_trends(motion, name, a, b, time);
	motion->irregular = true;

	/* Whether (1, 5) and (4, 9) overlap depends on more than the order of their bounds. */
	if (type_of(a) == type_of(b) &&
		(type_of(a) == DATERANGEOID || type_of(a) == INT4RANGEOID || type_of(a) == INT8RANGEOID))
		return 0;
	if (IS_AMONG(name, "<", "<=", ">", ">=") && IsA(motion->expr, OpExpr) && !ranges)
		return add_threshold(motion, name, a, b) ? TREND_STILL : 0;

	/* now() > ANY (times) goes by the least of them. */
	if (IS_AMONG(name, "<", "<=", ">", ">=") && !ranges && a->trends != 0 && !moves(b))
	{
		motion->turns = weir_motion_add_turn(motion->turns, motion->expr, TURN_ONCE);
		return TREND_STILL;
	}
	if (IS_AMONG(name, "=", "<>", "<", "<=", ">", ">=") ||
		(ranges && IS_AMONG(name, "@>", "<@", "&&", "<<", ">>")))
		return ordering_trends(motion, points_of(a), points_of(b), time);
	return 0;
}

/* The one argument that may move, if no other does; or NULL. */
static const Motion *
only_moving(List *arguments, int index)
{
	ListCell *cell;

	foreach(cell, arguments)
		if (foreach_current_index(cell) != index && moves(lfirst(cell)))
			return NULL;
	return index < list_length(arguments) ? list_nth(arguments, index) : NULL;
}

static int
rising_function_trends(Motion *motion, const char *name, const Motion *x)
{
	Oid from = x ? type_of(x) : InvalidOid;
	Oid to = type_of(motion);
	bool changes_zone = (from == TIMESTAMPTZOID || from == TIMESTAMPOID) &&
						IS_AMONG(name, "timezone", "timestamp", "timestamptz") && from != to;

	if (!is_linear(from) || !is_linear(to))
		return 0;
	motion->steps |= weir_calendar_is_coarse(motion->expr);

	/* Local time steps back just where the view's own zone does, which buckets allow for. */
	motion->irregular |= changes_zone && strcmp(name, "timestamp") != 0;
	return changes_zone ? x->trends : rising_with(x->trends);
}

/* The trends of a field of a time, or of some fields as text. */
static int
calendar_trends(Motion *motion, const Motion *x)
{
	CalendarField field;

	if (x == NULL || x->trends == 0 || !weir_calendar_field(motion->expr, &field))
		return 0;
	motion->steps |= field.coarse;
	motion->irregular |= !field.rises;
	if (field.period && moves(x))
		motion->turns = weir_motion_add_turn(motion->turns, field.period, TURN_AGAIN);
	return field.rises ? rising_with(x->trends) : TREND_STILL;
}

/* abs(x) falls or rises, and changes from one to the other at the turn of x < 0. */
static int
absolute_trends(Motion *motion, const Motion *x)
{
	Motion zero = {weir_plan_cast((Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
													 Int32GetDatum(0), false, true),
								  type_of(x)),
				   TREND_STILL};

	return add_threshold(motion, "<", x, &zero) ? rising_with(x->trends) | negated(x->trends) : 0;
}

/* The trends of a function that rises with each of its arguments. */
static int
joint_trends(List *arguments)
{
	int trends = TREND_STILL;
	ListCell *cell;

	foreach(cell, arguments)
		trends = sum_of(trends, ((Motion *) lfirst(cell))->trends);
	return rising_with(trends);
}

/* width_bucket() counts from its first bound towards its second. */
static int
histogram_trends(const Motion *x, const Motion *from, const Motion *to)
{
	if (sign_of(from) != 0 && sign_of(to) != 0 && constant_of(from) < constant_of(to))
		return rising_with(x->trends);
	return rising_with(x->trends) | negated(x->trends);
}

static int
call_trends(Motion *motion, const Arguments *arguments)
{
	const char *name = builtin_name(motion->expr);
	List *motions = arguments->motions;
	const Motion *first = linitial(motions);

	for (Size i = 0; i < lengthof(rising_functions); i++)
		if (strcmp(name, rising_functions[i].name) == 0)
			return rising_function_trends(motion, name,
										  only_moving(motions, rising_functions[i].argument));
	if (IS_AMONG(name, "extract", "date_part"))
		return calendar_trends(motion, only_moving(motions, 1));
	if (IS_AMONG(name, "to_char", "time", "timetz"))
		return calendar_trends(motion, only_moving(motions, 0));
	if (strcmp(name, "make_interval") == 0)
		return joint_trends(motions);
	if (strcmp(name, "width_bucket") == 0 && list_length(motions) == 4 && only_moving(motions, 0))
		return histogram_trends(first, lsecond(motions), lthird(motions));
	if (strcmp(name, "overlaps") == 0)
		return ordering_trends(motion, ((FuncExpr *) motion->expr)->args,
							   ((FuncExpr *) motion->expr)->args, arguments->time);
	if (list_length(motions) == 2)
		return binary_trends(motion, name, first, lsecond(motions), arguments->time);
	if (list_length(motions) == 1 && is_linear(type_of(first)) && IS_AMONG(name, "-", "abs", "@"))
		return name[0] == '-' ? negated(first->trends) : absolute_trends(motion, first);
	return 0;
}

/* The trends of CASE, whose conditions are every other argument, or of coalesce(). */
static int
choice_trends(Motion *motion, List *arguments)
{
	int trends = 0;
	ListCell *cell;

	motion->irregular = true;
	foreach(cell, arguments)
	{
		const Motion *argument = lfirst(cell);
		bool is_condition = IsA(motion->expr, CaseExpr) && foreach_current_index(cell) % 2 == 0 &&
							lnext(arguments, cell) != NULL;

		if (argument->trends == 0 || (is_condition && moves(argument)))
			return 0;
		trends |= is_condition ? 0 : argument->trends;
	}
	return trends;
}

static int
row_trends(Motion *motion, const RowCompareExpr *rows, AttrNumber time)
{
	for (int i = 0; i < list_length(rows->largs); i++)
		if (ordering_trends(motion, list_make1(list_nth(rows->largs, i)),
							list_make1(list_nth(rows->rargs, i)), time) == 0)
			return 0;
	return TREND_STILL;
}

static int
trends_of(Motion *motion, const Arguments *arguments)
{
	const Motion *first = linitial(arguments->motions);

	switch (nodeTag(motion->expr))
	{
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_ScalarArrayOpExpr:
			return call_trends(motion, arguments);
		case T_CaseExpr:
		case T_CoalesceExpr:
			return choice_trends(motion, arguments->motions);
		case T_MinMaxExpr:
			motion->irregular |= motion->turns != NIL;
			return joint_trends(arguments->motions);
		case T_RowCompareExpr:
			return row_trends(motion, (const RowCompareExpr *) motion->expr, arguments->time);
		case T_NullTest:
			motion->irregular = true;
			return first->trends ? TREND_STILL : 0;
		case T_RelabelType:
			return first->trends;
		case T_CoerceViaIO:
			/* to_char(ts, 'YYYYMMDD')::int */
			return strcmp(builtin_name(first->expr), "to_char") == 0 &&
						   weir_time_is_integer(type_of(motion))
					   ? first->trends
					   : 0;
		default:
			return 0;
	}
}

static Node *
replace_tested(Node *node, Expr *tested)
{
	if (node == NULL || IsA(node, CaseExpr) || IsA(node, ArrayCoerceExpr))
		return node;
	if (IsA(node, CaseTestExpr))
		return (Node *) tested;
	return expression_tree_mutator(node, replace_tested, tested);
}

CaseExpr *
weir_plan_searched_case(CaseExpr *choice)
{
	CaseExpr *searched;
	ListCell *cell;

	if (choice->arg == NULL)
		return choice;
	searched = copyObject(choice);
	searched->arg = NULL;
	foreach(cell, searched->args)
	{
		CaseWhen *when = lfirst(cell);

		when->expr = (Expr *) replace_tested((Node *) when->expr, choice->arg);
	}
	return searched;
}

static bool
add_argument(Node *node, Arguments *arguments)
{
	Motion *motion;

	if (node == NULL || IsA(node, List))
		return expression_tree_walker(node, add_argument, arguments);
	motion = palloc(sizeof(Motion));
	*motion = weir_plan_motion((Expr *) node, arguments->time);
	arguments->motions = lappend(arguments->motions, motion);
	return false;
}

/*
 * For a function of which nothing is known.  It can change only when an argument does,
 * so is_holiday(current_date) is still between the turns of current_date.
 */
static void
fall_back_on_steps(Motion *motion, List *arguments)
{
	ListCell *cell;

	motion->trends = TREND_STILL;
	motion->turns = NIL;
	motion->irregular |= !IS_AMONG(builtin_name(motion->expr), "+", "-");
	foreach(cell, arguments)
		motion->turns = add_turns(motion->turns, weir_motion_stops(lfirst(cell)));
}

Motion
weir_plan_motion(Expr *expr, AttrNumber time)
{
	Motion motion = {.expr = expr, .trends = TREND_STILL, .steps = true};
	Arguments arguments = {time, NIL};
	bool all_step = true;
	bool all_known = true;
	bool any_change = false;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (IsA(expr, Var) && ((Var *) expr)->varattno == time)
		return (Motion){.expr = expr, .trends = TREND_PACES};
	if (IsA(expr, CaseExpr))
		expr = (Expr *) weir_plan_searched_case((CaseExpr *) expr);
	expression_tree_walker((Node *) expr, add_argument, &arguments);
	foreach(cell, arguments.motions)
	{
		const Motion *argument = lfirst(cell);

		all_step &= argument->steps;
		all_known &= argument->trends != 0;
		any_change |= moves(argument) || argument->turns != NIL;
		motion.irregular |= argument->irregular;
		motion.turns = add_turns(motion.turns, argument->turns);
	}
	if (!any_change)
		return motion;

	/* The bounds of a range or the elements of an array may be known where the whole is not. */
	motion.steps = all_step;
	motion.trends = all_known || type_of(&motion) == BOOLOID ? trends_of(&motion, &arguments) : 0;
	if (motion.trends == 0 && all_step)
		fall_back_on_steps(&motion, arguments.motions);
	motion.steps = motion.trends == TREND_STILL || (motion.steps && motion.trends != 0);
	return motion;
}
