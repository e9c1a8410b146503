/*
 * shape.h
 *		A window and its functions, reduced to what they need of a partition.
 */
#ifndef WEIR_OPERATOR_OVER_SHAPE_H
#define WEIR_OPERATOR_OVER_SHAPE_H

#include "datatype/timestamp.h"
#include "nodes/parsenodes.h"

typedef enum CallKind
{
	CALL_OTHER, /* it needs the whole partition, as far as we know */
	CALL_ROW_NUMBER,
	CALL_RANK,
	CALL_DENSE_RANK,
	CALL_SHIFT, /* lag and lead */
	CALL_NTH_VALUE,
	CALL_LAST_VALUE,
	CALL_AGGREGATE,
	CALL_MATCH
} CallKind;

typedef struct OverCall
{
	CallKind kind;
	const WindowFunc *function;
	bool always_null; /* its offset is NULL */
	int64 offset;	  /* from the current row for a shift, and from the head for an nth value */
	int pattern;	  /* of a match: which argument that is */
} OverCall;

typedef enum BoundUnit
{
	BOUND_NONE, /* UNBOUNDED */
	BOUND_ROWS,
	BOUND_GROUPS, /* also RANGE CURRENT ROW */
	BOUND_TIME
} BoundUnit;

typedef struct FrameBound
{
	BoundUnit unit;
	bool preceding;
	int64 distance;			  /* for an interval, if a day is 24 hours and it has no months */
	const Interval *interval; /* or NULL */
} FrameBound;

typedef struct OverShape
{
	int ncalls;
	OverCall *calls;
	FrameBound start;
	FrameBound end;
	int exclusion; /* the FRAMEOPTION_EXCLUSION bits */
	bool incremental;

	/* What the calls need, all together. */
	bool needs_head;
	bool needs_tail;
	bool needs_groups;
	bool needs_numbers; /* values depend on how many rows came before, however long ago */
	int64 rows_behind;
	int64 rows_ahead;
	int64 first_rows; /* of the partition, for ever */
} OverShape;

extern OverShape *weir_over_shape(const WindowClause *window, const List *functions);

/* Whether the bound's distance varies with months and clock changes, and what it never exceeds. */
extern bool weir_bound_follows_calendar(const FrameBound *bound, Oid time_type);
extern int64 weir_bound_greatest_distance(const FrameBound *bound, Oid time_type);

/* Once the planner has made each argument a Var or a Const: its value in a row. */
static inline Datum
weir_over_argument(const void *argument, const Datum *values, const bool *nulls, bool *isnull)
{
	if (IsA(argument, Const))
	{
		*isnull = ((const Const *) argument)->constisnull;
		return ((const Const *) argument)->constvalue;
	}
	*isnull = nulls[((const Var *) argument)->varattno - 1];
	return values[((const Var *) argument)->varattno - 1];
}

#endif
