/*
 * shape.c
 *		Reads a window's frame and functions.
 *
 * Anything that is not recognized here makes the shape not incremental, and is
 * then left to PostgreSQL's executor, a partition at a time.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "functions/match.h"
#include "operator/node.h"
#include "operator/over/over.h"
#include "operator/over/shape.h"
#include "shared/time.h"

#define LONGEST_MONTH_DAYS 31

/* More than any time zone has ever moved its clocks by. */
#define ZONE_SLACK_DAYS 2

/* NULL unless the expression is constant. */
static const Const *
constant_of(Node *expression)
{
	Node *folded = eval_const_expressions(NULL, copyObject(expression));

	return IsA(folded, Const) ? (Const *) folded : NULL;
}

static void
refuse_offset(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PRECEDING_OR_FOLLOWING_SIZE),
			errmsg("offset of a window frame must not be null or negative"));
}

static void
read_interval(const Interval *interval, FrameBound *bound)
{
	Interval zero = {0};
	int64 days_us;

	if (DatumGetBool(
			DirectFunctionCall2(interval_lt, PointerGetDatum(interval), PointerGetDatum(&zero))))
		refuse_offset();
	bound->interval = interval;
	if (pg_mul_s64_overflow(interval->day, USECS_PER_DAY, &days_us))
		bound->distance = WEIR_TIME_MAX;
	else
		bound->distance = weir_time_add(days_us, interval->time);
}

/* Returns whether the offset is of a kind that rows in time order can have. */
static bool
read_offset(Node *expression, FrameBound *bound)
{
	const Const *offset = constant_of(expression);

	if (offset == NULL)
		return false;
	if (offset->constisnull)
		refuse_offset();
	if (offset->consttype == INTERVALOID)
	{
		read_interval(DatumGetIntervalP(offset->constvalue), bound);
		return true;
	}
	if (!weir_time_is_integer(offset->consttype))
		return false;
	bound->distance = weir_time_from_datum(offset->constvalue, offset->consttype);
	if (bound->distance < 0)
		refuse_offset();
	return true;
}

static bool
read_bound(int options, bool unbounded, bool preceding, Node *offset, FrameBound *bound)
{
	bound->preceding = preceding;
	if (unbounded)
		bound->unit = BOUND_NONE;
	else if (options & FRAMEOPTION_ROWS)
		bound->unit = BOUND_ROWS;
	else
		bound->unit = (options & FRAMEOPTION_RANGE) && offset != NULL ? BOUND_TIME : BOUND_GROUPS;
	return offset == NULL || read_offset(offset, bound);
}

/* Reads the second argument, which is 1 if absent. */
static void
read_call_offset(OverCall *call, CallKind kind)
{
	const Const *offset;

	call->kind = kind;
	call->offset = 1;
	if (list_length(call->function->args) < 2)
		return;

	offset = constant_of(lsecond(call->function->args));
	if (offset == NULL)
		call->kind = CALL_OTHER;
	else if (offset->constisnull)
		call->always_null = true;
	else
		call->offset = DatumGetInt32(offset->constvalue);
}

static void
read_call(OverCall *call)
{
	switch (call->function->winfnoid)
	{
		case F_ROW_NUMBER:
			call->kind = CALL_ROW_NUMBER;
			break;
		case F_RANK_:
			call->kind = CALL_RANK;
			break;
		case F_DENSE_RANK_:
			call->kind = CALL_DENSE_RANK;
			break;
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			read_call_offset(call, CALL_SHIFT);
			call->offset = -call->offset;
			break;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			read_call_offset(call, CALL_SHIFT);
			break;
		case F_FIRST_VALUE:
		case F_NTH_VALUE:
			read_call_offset(call, CALL_NTH_VALUE);
			if (--call->offset < 0)
				ereport(ERROR, errcode(ERRCODE_INVALID_ARGUMENT_FOR_NTH_VALUE),
						errmsg("position for nth_value() must be at least 1"));
			break;
		case F_LAST_VALUE:
			call->kind = CALL_LAST_VALUE;
			break;
		default:
			call->pattern = weir_match_pattern_argument(call->function->winfnoid);
			if (call->function->winagg)
				call->kind = CALL_AGGREGATE;
			else if (call->pattern >= 0 &&
					 constant_of(list_nth(call->function->args, call->pattern)) != NULL)
				call->kind = CALL_MATCH;
	}
}

/*
 * PostgreSQL's value functions take the current row for part of a frame with
 * EXCLUDE TIES even where the bounds leave it out.  Only its executor has that.
 */
static bool
excludes_ties_of_absent_row(const OverShape *shape)
{
	return (shape->exclusion & FRAMEOPTION_EXCLUDE_TIES) &&
		   ((shape->start.unit == BOUND_ROWS && !shape->start.preceding &&
			 shape->start.distance > 0) ||
			(shape->end.unit == BOUND_ROWS && shape->end.preceding && shape->end.distance > 0));
}

static void
add_needs(OverShape *shape, const OverCall *call)
{
	if (call->always_null)
		return;

	switch (call->kind)
	{
		case CALL_OTHER:
			shape->incremental = false;
			break;
		case CALL_RANK:
		case CALL_DENSE_RANK:
		case CALL_ROW_NUMBER:
			shape->needs_groups |= call->kind != CALL_ROW_NUMBER;
			shape->needs_numbers = true;
			break;
		case CALL_SHIFT:
			shape->rows_behind = Max(shape->rows_behind, -call->offset);
			shape->rows_ahead = Max(shape->rows_ahead, call->offset);
			break;
		case CALL_NTH_VALUE:
		case CALL_LAST_VALUE:
			if (call->kind == CALL_NTH_VALUE && shape->start.unit == BOUND_NONE)
				shape->first_rows = Max(shape->first_rows, call->offset + 1);
			shape->incremental &= !excludes_ties_of_absent_row(shape);
			shape->needs_head = shape->needs_tail = true;
			break;
		case CALL_AGGREGATE:
			shape->needs_head = shape->needs_tail = true;
			break;
		case CALL_MATCH:
			/* A match ends at the current row, if the frame gets that far. */
			shape->needs_head = true;
			shape->needs_tail |= shape->end.preceding;
			break;
	}
}

OverShape *
weir_over_shape(const WindowClause *window, const List *functions)
{
	OverShape *shape = palloc0(sizeof(OverShape));
	int options = window->frameOptions;
	bool start_known = read_bound(options, options & FRAMEOPTION_START_UNBOUNDED_PRECEDING,
								  options & FRAMEOPTION_START_OFFSET_PRECEDING, window->startOffset,
								  &shape->start);
	bool end_known =
		read_bound(options, options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING,
				   options & FRAMEOPTION_END_OFFSET_PRECEDING, window->endOffset, &shape->end);

	shape->incremental = start_known && end_known;
	shape->exclusion = options & FRAMEOPTION_EXCLUSION;
	shape->ncalls = list_length(functions);
	shape->calls = palloc0(shape->ncalls * sizeof(OverCall));
	for (int i = 0; i < shape->ncalls; i++)
	{
		shape->calls[i].function = list_nth_node(WindowFunc, functions, i);
		read_call(&shape->calls[i]);
		add_needs(shape, &shape->calls[i]);
	}

	if (shape->needs_tail && shape->end.unit == BOUND_NONE)
		shape->incremental = false;
	if (shape->needs_head && (shape->exclusion != 0 || !(options & FRAMEOPTION_ROWS)))
		shape->needs_groups = true;
	return shape;
}

bool
weir_bound_follows_calendar(const FrameBound *bound, Oid time_type)
{
	return bound->interval != NULL && (bound->interval->month != 0 ||
									   (bound->interval->day != 0 && time_type == TIMESTAMPTZOID));
}

int64
weir_bound_greatest_distance(const FrameBound *bound, Oid time_type)
{
	double days;
	double distance;

	if (!weir_bound_follows_calendar(bound, time_type))
		return bound->distance;
	days = fabs((double) bound->interval->month) * LONGEST_MONTH_DAYS +
		   fabs((double) bound->interval->day) + ZONE_SLACK_DAYS;
	distance = days * USECS_PER_DAY + fabs((double) bound->interval->time);
	return FLOAT8_FITS_IN_INT64(distance) ? (int64) distance : WEIR_TIME_MAX;
}

static void
check_match(const OverCall *call)
{
	const List *args = call->function->args;
	const Const *pattern = constant_of(list_nth(args, call->pattern));
	Matcher *matcher = weir_match_read_pattern(pattern->constvalue, pattern->constisnull);
	Node *conditions = list_length(args) > call->pattern + 1 ? llast(args) : NULL;

	if (conditions == NULL)
		weir_matcher_check_conditions(matcher, 0);
	else if (IsA(conditions, ArrayExpr) && !((ArrayExpr *) conditions)->multidims)
		weir_matcher_check_conditions(matcher, list_length(((ArrayExpr *) conditions)->elements));
	else if (IsA(conditions, Const))
		weir_match_read_event(matcher, ((Const *) conditions)->constvalue,
							  ((Const *) conditions)->constisnull);
	else
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a continuous view cannot pass an array to weir.match() with VARIADIC"),
				errhint("Give each condition as an argument of its own."));
}

static void
check_aggregate(const WindowFunc *function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function->winfnoid));
	bool repeatable;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function->winfnoid);
	repeatable = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggfinalmodify == AGGMODIFY_READ_ONLY;
	ReleaseSysCache(tuple);
	if (!repeatable)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("aggregate %s cannot be used with OVER", format_procedure(function->winfnoid)),
			errdetail("Its final function changes its state."),
			errhint("Use it with GROUP BY and a window such as weir.hop()."));
}

void
weir_over_check(const WindowClause *window, const List *functions)
{
	const OverShape *shape = weir_over_shape(window, functions);

	for (int i = 0; i < shape->ncalls; i++)
	{
		if (shape->calls[i].kind == CALL_MATCH)
			check_match(&shape->calls[i]);
		else if (shape->calls[i].kind == CALL_AGGREGATE)
			check_aggregate(shape->calls[i].function);
	}
}

bool
weir_over_is_incremental(const WindowClause *window, const List *functions)
{
	return weir_over_shape(window, functions)->incremental;
}

int64
weir_over_delay(const WindowClause *window, const List *functions)
{
	const OverShape *shape = weir_over_shape(window, functions);
	int64 ahead = 0;

	if (shape->needs_tail && !shape->end.preceding)
		ahead = weir_bound_greatest_distance(&shape->end, TIMESTAMPTZOID);
	return shape->rows_ahead > 0 || (ahead > 0 && shape->end.unit != BOUND_TIME) ? WEIR_FOREVER
																				 : ahead;
}

bool
weir_over_reads_frame(const WindowClause *window, const List *functions)
{
	const OverShape *shape = weir_over_shape(window, functions);

	return shape->needs_head || !shape->incremental;
}
