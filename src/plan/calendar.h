/*
 * calendar.h
 *		What the built-in functions that take a time apart do as that time goes on.
 */
#ifndef WEIR_PLAN_CALENDAR_H
#define WEIR_PLAN_CALENDAR_H

#include "nodes/primnodes.h"

typedef struct CalendarField
{
	Expr *period; /* it starts again when this changes; NULL if it never does */
	bool rises;	  /* within a period; otherwise it is still */
	bool coarse;  /* it changes at most once a minute */
} CalendarField;

/* For a call of extract(), date_part(), to_char() or a cast to a time of day.  False if unknown. */
extern bool weir_calendar_field(const Expr *expr, CalendarField *field);

/* Whether a call rounds a time to a minute or more. */
extern bool weir_calendar_is_coarse(const Expr *expr);

#endif
