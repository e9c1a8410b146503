/*
 * match.h
 *		The window functions weir.match(pattern [, VARIADIC conditions boolean[]]) and
 *		weir.match_values(), which has a value ahead of those arguments.
 */
#ifndef WEIR_FUNCTIONS_MATCH_H
#define WEIR_FUNCTIONS_MATCH_H

#include "functions/matcher.h"

#define WEIR_MATCH_PATTERN 0
#define WEIR_MATCH_VALUES_PATTERN 1

/* Which argument the pattern is, as above; or -1 for any other function. */
extern int weir_match_pattern_argument(Oid function);

/* Both check their argument.  A condition that is NULL, or absent as a whole, does not hold. */
extern Matcher *weir_match_read_pattern(Datum pattern, bool isnull);
extern uint32 weir_match_read_event(const Matcher *matcher, Datum conditions, bool isnull);

#endif
