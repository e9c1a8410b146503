/*
 * turns.h
 *		Finds the next reading of a clock at which some expressions change for a row.
 *
 * The expressions are over the row's columns and one more, which is the clock.
 * None may come back to a value that it has left, for as long as those before it
 * in the list keep theirs.  "Has it changed by then?" is therefore false up to some
 * reading and true from there on, and bisection finds that reading.
 *
 * In "localtime > opens", the list is "current_date" and then the comparison, which
 * becomes true once a day.
 */
#ifndef WEIR_OPERATOR_TURNS_H
#define WEIR_OPERATOR_TURNS_H

#include "access/tupdesc.h"
#include "nodes/primnodes.h"

#include "shared/time.h"

typedef enum TurnKind
{
	TURN_AGAIN,	  /* it may change any number of times */
	TURN_ONCE,	  /* a condition that changes at most once */
	TURN_TO_TRUE, /* and then to true */
	TURN_TO_FALSE
} TurnKind;

typedef struct Turn
{
	Expr *expr;
	TurnKind kind;
} Turn;

typedef struct Turns Turns;

/* list is of Turn.  results are further expressions, of any kind, for weir_turns_result(). */
extern Turns *weir_turns_create(List *list, List *results, TupleDesc row, Oid clock_type);

/* The values must last until the next row is set. */
extern void weir_turns_set_row(Turns *turns, const Datum *values, const bool *isnull);

/* Valid until the next row is set.  At the reading WEIR_TIME_MIN the clock is NULL. */
extern Datum weir_turns_result(Turns *turns, int index, int64 reading, bool *isnull);

/*
 * The first reading after the given one with a change, or WEIR_TIME_MAX.
 *
 * It tries readings far ahead, and expressions that a CASE would skip, so it may raise
 * a data error where the results do not.  If careful, it is slow and raises none: an
 * expression that fails now is left out, and a later failure counts as a change.
 */
extern int64 weir_turns_next(Turns *turns, int64 reading, bool careful);

/* Call after an error, and at the end of a transaction. */
extern void weir_turns_reset(Turns *turns);

#endif
