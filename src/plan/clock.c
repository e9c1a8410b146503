/*
 * clock.c
 *		Finds the clocks in a query, and plans the parts of it that move with them.
 *
 * A moving part is taken as large as it can be.  Then a CASE still guards what is
 * under it, and a row is replaced only when the value of the whole has changed.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/stream.h"
#include "functions/symbol.h"
#include "plan/clock.h"
#include "plan/motion.h"

#define CLOCK_COLUMN 1
#define FIRST_OPERAND 2

/* An expression over the clock and over operands, which the rows must have columns for. */
typedef struct Part
{
	Node *original;
	List *held; /* expressions that count as operands, whatever is in them */
	List *operands;
	ClockUse use;
	Motion motion;
} Part;

typedef struct PartSearch
{
	List *held;
	bool wants_all; /* rather than to stop at the first */
	List *parts;
} PartSearch;

typedef struct OperandPlacement
{
	const PlanNode *input;
	const int *columns; /* of the operands */
} OperandPlacement;

static bool
is_wall_clock(const Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid : InvalidOid;

	if (IsA(node, SQLValueFunction))
		return exprType(node) != NAMEOID;
	return function == F_NOW || function == F_TRANSACTION_TIMESTAMP ||
		   function == F_STATEMENT_TIMESTAMP || function == F_CLOCK_TIMESTAMP;
}

static bool
is_watermark(const Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid : InvalidOid;

	return function >= FirstNormalObjectId &&
		   (weir_function_has_symbol(function, "weir_watermark") ||
			weir_function_has_symbol(function, "weir_watermark_int"));
}

static bool
has_written_clock(Node *node, void *context)
{
	return node != NULL && (is_wall_clock(node) || is_watermark(node) ||
							expression_tree_walker(node, has_written_clock, NULL));
}

static Var *
var_like(const Node *expr, int column)
{
	return makeVar(1, (AttrNumber) column, exprType(expr), exprTypmod(expr), exprCollation(expr),
				   0);
}

static Node *
blank_argument(Node *node, void *context)
{
	if (node == NULL || IsA(node, List) || IsA(node, NamedArgExpr))
		return expression_tree_mutator(node, blank_argument, NULL);
	return (Node *) var_like(node, FIRST_OPERAND);
}

/* timeofday(), or 'now'::text::timestamptz.  These cannot be kept moving. */
static bool
reads_clock_as_text(const Node *node)
{
	static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};
	const Const *word = IsA(node, CoerceViaIO) ? (Const *) ((const CoerceViaIO *) node)->arg : NULL;

	if (IsA(node, FuncExpr))
		return ((const FuncExpr *) node)->funcid == F_TIMEOFDAY;
	if (word == NULL || !IsA(word, Const) || word->constisnull || word->consttype != TEXTOID ||
		!weir_time_is_type(exprType(node)))
		return false;
	for (Size i = 0; i < lengthof(words); i++)
		if (pg_strcasecmp(TextDatumGetCString(word->constvalue), words[i]) == 0)
			return true;
	return false;
}

bool
weir_clock_is_read_by(Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((FuncExpr *) node)->funcid : InvalidOid;

	if (is_wall_clock(node) || is_watermark(node) || reads_clock_as_text(node) ||
		function == F_AGE_TIMESTAMPTZ || function == F_AGE_TIMESTAMP)
		return true;

	/* PostgreSQL puts the body of a simple SQL function in the place of its call. */
	return function >= FirstNormalObjectId && func_volatile(function) != PROVOLATILE_IMMUTABLE &&
		   has_written_clock(
			   eval_const_expressions(NULL, expression_tree_mutator(node, blank_argument, NULL)),
			   NULL);
}

static bool
has_clock(Node *node, void *context)
{
	return node != NULL &&
		   (weir_clock_is_read_by(node) || expression_tree_walker(node, has_clock, NULL));
}

bool
weir_clock_is_in(Node *node)
{
	return has_clock(node, NULL);
}

static Expr *
clock_var(ClockUse *use, Oid stream, Oid type)
{
	use->mixed |= use->count++ > 0 && use->stream != stream;
	use->stream = stream;
	use->type = type;
	return (Expr *) makeVar(1, CLOCK_COLUMN, type, -1, InvalidOid, 0);
}

/* weir.watermark() of a stream that is named by a constant, in terms of that stream's time. */
static Expr *
watermark_var(ClockUse *use, const FuncExpr *call)
{
	const Const *name = (const Const *) eval_const_expressions(NULL, linitial(call->args));
	const StreamOptions *stream = NULL;
	bool integer = call->funcresulttype == INT8OID;

	if (IsA(name, Const) && !name->constisnull)
		stream = weir_stream_options(DatumGetObjectId(name->constvalue));
	if (stream == NULL || stream->time == InvalidAttrNumber ||
		weir_time_is_integer(stream->time_type) != integer)
		weir_plan_refuse(
			psprintf("a bound by weir.%s() that does not name a stream with %s time",
					 get_func_name(call->funcid), integer ? "integer" : "calendar"),
			"Give the stream's name as a quoted constant, and use weir.watermark_int() "
			"for integer time.");
	if (integer || stream->time_type == TIMESTAMPTZOID)
		return clock_var(use, stream->relid, call->funcresulttype);
	return weir_plan_cast(clock_var(use, stream->relid, TIMESTAMPOID), TIMESTAMPTZOID);
}

Node *
weir_clock_replace(Node *node, ClockUse *use)
{
	if (node == NULL)
		return NULL;
	if (is_wall_clock(node))
		return (Node *) weir_plan_cast(clock_var(use, InvalidOid, TIMESTAMPTZOID), exprType(node));
	if (is_watermark(node))
		return (Node *) watermark_var(use, (FuncExpr *) node);
	return expression_tree_mutator(node, weir_clock_replace, use);
}

int
weir_clock_input(Planner *planner, const ClockUse *use)
{
	if (!OidIsValid(use->stream))
		return WEIR_WALL_CLOCK;
	return weir_plan_source(planner, use->stream, false)->node->input;
}

/* Whether a node needs one around it to have a single value, as the x of CASE x WHEN does. */
static bool
is_incomplete(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink))
		return false;
	if (IsA(node, CaseTestExpr) || IsA(node, Param))
		return true;
	if (IsA(node, ArrayCoerceExpr))
		return is_incomplete((Node *) ((ArrayCoerceExpr *) node)->arg, NULL);
	if (IsA(node, CaseExpr))
		node = (Node *) weir_plan_searched_case((CaseExpr *) node);
	return expression_tree_walker(node, is_incomplete, NULL);
}

/* A search evaluates the part many times, so a subquery or random() must be computed ahead. */
static bool
is_costly(Node *node)
{
	return IsA(node, SubLink) ||
		   (IsA(node, FuncExpr) &&
			func_volatile(((FuncExpr *) node)->funcid) == PROVOLATILE_VOLATILE &&
			!weir_clock_is_in(node) && !is_incomplete(node, NULL));
}

static Node *
take_operands(Node *node, Part *part)
{
	int index = 0;

	if (node == NULL || IsA(node, Const))
		return node;
	if (!IsA(node, Var) && !IsA(node, Aggref) && !IsA(node, WindowFunc) &&
		!IsA(node, GroupingFunc) && !is_costly(node) && !list_member(part->held, node))
		return expression_tree_mutator(node, take_operands, part);
	part->operands = list_append_unique(part->operands, node);
	while (!equal(list_nth(part->operands, index), node))
		index++;
	return (Node *) var_like(node, FIRST_OPERAND + index);
}

static bool
may_be_part(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_CoerceViaIO:
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_MinMaxExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_RowCompareExpr:
		case T_SQLValueFunction:
		case T_ScalarArrayOpExpr:
			return true;
		default:
			return false;
	}
}

/* NULL unless the whole expression moves in steps with one clock. */
static Part *
read_part(Node *node, List *held)
{
	Part *part;
	Expr *expr;

	if (!may_be_part(node) || !weir_clock_is_in(node) || expression_returns_set(node) ||
		is_incomplete(node, NULL))
		return NULL;
	part = palloc0(sizeof(Part));
	part->original = node;
	part->held = held;
	expr = expression_planner((Expr *) take_operands(node, part));
	expr = expression_planner((Expr *) weir_clock_replace((Node *) expr, &part->use));
	if (part->use.count == 0 || part->use.mixed || contain_volatile_functions((Node *) expr))
		return NULL;
	part->motion = weir_plan_motion(expr, CLOCK_COLUMN);
	return part->motion.steps ? part : NULL;
}

bool
weir_clock_is_part(Node *node)
{
	return read_part(node, NIL) != NULL;
}

static bool
find_parts(Node *node, PartSearch *search)
{
	Part *part;

	if (node == NULL || IsA(node, Query) || list_member(search->held, node))
		return false;
	part = read_part(node, search->held);
	if (part == NULL)
		return expression_tree_walker(node, find_parts, search);
	search->parts = lappend(search->parts, part);
	return !search->wants_all;
}

bool
weir_clock_moves(const Planner *planner, Node *node)
{
	PartSearch search = {0};

	if (!weir_clock_is_live(planner) || node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_parts, &search, QTW_IGNORE_JOINALIASES);
	return find_parts(node, &search);
}

bool
weir_clock_is_wanted(const Level *level, const Rows *rows, Node *expr)
{
	return weir_clock_is_live(level->planner) && find_parts(expr, &(PartSearch){rows->exprs});
}

static Node *
place(Node *node, OperandPlacement *placement)
{
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, place, placement);
	var = copyObject((Var *) node);
	var->varattno = (AttrNumber) (1 + (var->varattno == CLOCK_COLUMN
										   ? placement->input->desc->natts
										   : placement->columns[var->varattno - FIRST_OPERAND]));
	return (Node *) var;
}

static void
add_part(ClockNode *clock, const Part *part, OperandPlacement placement)
{
	ListCell *cell;

	weir_plan_set_column(&clock->node, placement.input->desc->natts + list_length(clock->outputs),
						 (Expr *) part->original);
	clock->outputs = lappend(clock->outputs, place((Node *) part->motion.expr, &placement));
	foreach(cell, weir_motion_stops(&part->motion))
	{
		const Turn *turn = lfirst(cell);

		clock->turns = weir_motion_add_turn(
			clock->turns, (Expr *) place((Node *) turn->expr, &placement), turn->kind);
	}
}

/* One node for parts that have the same clock. */
static void
plan_parts(Level *level, Rows *rows, List *parts)
{
	const Part *first = linitial(parts);
	List *columns = NIL;
	ClockNode *clock;
	PlanNode *node;
	ListCell *cell;

	foreach(cell, parts)
		columns =
			lappend(columns, weir_plan_extend(level, rows, ((Part *) lfirst(cell))->operands));
	node = weir_plan_wrap(NODE_CLOCK, sizeof(ClockNode), rows->node, list_length(parts));
	clock = (ClockNode *) node;
	clock->clock_input = weir_clock_input(level->planner, &first->use);
	clock->clock_type = first->use.type;
	rows->exprs = list_copy(rows->exprs);
	foreach(cell, parts)
	{
		const Part *part = lfirst(cell);

		add_part(clock, part,
				 (OperandPlacement){rows->node, list_nth(columns, foreach_current_index(cell))});
		rows->exprs = lappend(rows->exprs, part->original);
	}
	weir_plan_drop_floors(node->traits, node->desc->natts);
	node->updating = true;
	node->sorted = false;
	*rows = (Rows){node, rows->exprs, false};
	level->planner->has_moving_parts = true;
}

void
weir_plan_clocks(Level *level, Rows *rows, Node *expr)
{
	PartSearch search = {rows->exprs, true};

	if (!weir_clock_is_live(level->planner))
		return;
	find_parts(expr, &search);
	while (search.parts != NIL)
	{
		Oid stream = ((Part *) linitial(search.parts))->use.stream;
		List *originals = NIL;
		List *parts = NIL;
		ListCell *cell;

		foreach(cell, search.parts)
		{
			Part *part = lfirst(cell);

			if (part->use.stream != stream)
				continue;
			if (!list_member(originals, part->original))
				parts = lappend(parts, part);
			originals = lappend(originals, part->original);
			search.parts = foreach_delete_current(search.parts, cell);
		}
		plan_parts(level, rows, parts);
	}
}
