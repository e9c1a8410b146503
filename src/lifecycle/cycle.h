/*
 * cycle.h
 *		Keeps a view's rows from coming back to it.
 */
#ifndef WEIR_LIFECYCLE_CYCLE_H
#define WEIR_LIFECYCLE_CYCLE_H

/* Waits for other transactions that might close a cycle together with this one. */
extern void weir_cycle_lock(void);

/* Raises an error if the started views and their sinks form a cycle. */
extern void weir_cycle_check(void);

#endif
