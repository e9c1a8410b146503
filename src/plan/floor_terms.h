/*
 * floor_terms.h
 *		Makes floors out of floors, compares them, and substitutes one in another.
 */
#ifndef WEIR_PLAN_FLOOR_TERMS_H
#define WEIR_PLAN_FLOOR_TERMS_H

#include "operator/floor.h"

extern const Floor *weir_floor_clock(FloorClock clock);
extern const Floor *weir_floor_shift(const Floor *floor, int64 amount);
extern const Floor *weir_floor_bin(const Floor *floor, int64 size, int64 origin);
extern const Floor *weir_floor_least(const Floor *a, const Floor *b);
extern const Floor *weir_floor_delay(const Floor *floor, int64 amount);
extern bool weir_floors_equal(const Floor *a, const Floor *b);
extern bool weir_floor_is_shifted_clock(const Floor *floor);

/* For floors.c and held_floors.c.  The bare forms leave Floor.values to the caller. */
extern Floor *weir_floor_make(FloorKind kind, const Floor *input);
extern const Floor *weir_floor_unshifted(const Floor *floor);
extern int64 weir_floor_shift_of(const Floor *floor);
extern const Floor *weir_floor_with_values(const Floor *floor, const Floor *values);
extern const Floor *weir_floor_bare_shift(const Floor *floor, int64 amount);
extern const Floor *weir_floor_bare_least(const Floor *a, const Floor *b);
extern const Floor *weir_floor_unrounded(const Floor *floor, int64 *shifts);
extern const Floor *weir_floor_replace(const Floor *floor, const Floor *part, const Floor *with);
extern const Floor *weir_floor_replace_clock(const Floor *floor, const Floor *with);

#endif
