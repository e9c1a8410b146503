/*
 * attempt.h
 *		Runs a function in a subtransaction, and survives its error.
 */
#ifndef WEIR_SHARED_ATTEMPT_H
#define WEIR_SHARED_ATTEMPT_H

/*
 * Returns NULL, or rolls back and returns the error.  Both the function and the
 * error use the caller's memory context.  The caller rethrows what it does not
 * expect, a cancellation above all.
 */
extern ErrorData *weir_attempt(void (*attempt)(void *arg), void *arg);

#endif
