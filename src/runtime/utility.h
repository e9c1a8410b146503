/*
 * utility.h
 *		What the runtime must know about utility statements, in any database.
 */
#ifndef WEIR_RUNTIME_UTILITY_H
#define WEIR_RUNTIME_UTILITY_H

#include "nodes/nodes.h"

/* The first gets workers out of its way, and the second tells them what it has changed. */
extern void weir_runtime_before_utility(Node *stmt);
extern void weir_runtime_after_utility(Node *stmt);

/* Holds a session's first NOTIFY until sources listen, as they do not just after a start. */
extern void weir_runtime_before_notify(void);

#endif
