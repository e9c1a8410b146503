/*
 * pause.h
 *		Changing a view's progress from a session.
 */
#ifndef WEIR_RUNTIME_PAUSE_H
#define WEIR_RUNTIME_PAUSE_H

#include "catalog/progress.h"

/* For the view's owner, in the named function.  Keeps steps out until the transaction ends. */
extern ViewProgress *weir_lock_progress(Oid relid, const char *function);

#endif
