/*
 * recursion.h
 *		What the runtime must know of recursive queries.
 */
#ifndef WEIR_OPERATOR_RECURSION_H
#define WEIR_OPERATOR_RECURSION_H

/* Whether an error says that a recursion passed a limit.  Only later changes can mend that. */
extern bool weir_recursion_overran(const ErrorData *error);

#endif
