/*
 * refusal.h
 *		Recognises an extension's function that refuses its arguments.
 */
#ifndef WEIR_BATCH_REFUSAL_H
#define WEIR_BATCH_REFUSAL_H

extern void weir_refusal_install_hooks(void);

/* Weir's workers always watch.  A session does for the functions that work looks up. */
extern void weir_refusal_watch(void (*work)(void *arg), void *arg);

/* Whether the error came out of a watched function: one of an extension, in C and not volatile. */
extern bool weir_error_is_refusal(const ErrorData *error);

#endif
