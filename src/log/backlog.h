/*
 * backlog.h
 *		How far views are behind, and the writers that wait for them.
 */
#ifndef WEIR_LOG_BACKLOG_H
#define WEIR_LOG_BACKLOG_H

#include "log/layout.h"
#include "log/log.h"

/* Of a list of ViewProgress, the cursor that is furthest behind in a log; NULL if none is in it. */
extern const LogCursor *weir_backlog_slowest(List *views, int64 log);

/* Before a batch of that size is written: waits while the stream is full. */
extern void weir_backlog_wait(const LogLayout *layout, int64 bytes);

/* This transaction starts a view, which cannot run until it ends.  So it must not wait. */
extern void weir_backlog_exempt(void);

#endif
