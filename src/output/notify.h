/*
 * notify.h
 *		Tells the channel of a view's notify option of each change.
 */
#ifndef WEIR_OUTPUT_NOTIFY_H
#define WEIR_OUTPUT_NOTIFY_H

#include "access/tupdesc.h"

#include "state/store.h"

typedef struct Notifier Notifier;

extern void weir_notify_check(const char *channel);

/* The channel may be NULL.  The space is the notifier's alone. */
extern Notifier *weir_notifier_create(const char *channel, Space *queue);

/* Begins a step, and sends what earlier ones have left. */
extern void weir_notifier_begin(Notifier *notifier);

/* Leaves garbage in the current context. */
extern void weir_notify_change(Notifier *notifier, int64 seq, CmdType command, TupleDesc desc,
							   const Datum *values, const bool *isnull);

/* After the step's end, unless it is behind: all rows below that value of a column have gone. */
extern void weir_notify_drop(Notifier *notifier, int64 seq, TupleDesc desc, int column,
							 Datum value);

/* Returns whether the step has sent anything. */
extern bool weir_notifier_end(Notifier *notifier);

/* Afterwards: whether it has left some for the next. */
extern bool weir_notifier_is_behind(const Notifier *notifier);

#endif
