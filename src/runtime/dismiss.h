/*
 * dismiss.h
 *		Makes workers give way to the statements that need them gone.
 */
#ifndef WEIR_RUNTIME_DISMISS_H
#define WEIR_RUNTIME_DISMISS_H

#include "nodes/nodes.h"

/* Sends away the workers that the statement would trip over, until the transaction ends. */
extern void weir_dismiss_before(Node *stmt);

/* Has the launcher list the databases again at the end, if the statement has changed any. */
extern void weir_dismiss_after(Node *stmt);

#endif
