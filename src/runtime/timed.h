/*
 * timed.h
 *		The part of a step that serves tables with event time.
 */
#ifndef WEIR_RUNTIME_TIMED_H
#define WEIR_RUNTIME_TIMED_H

#include "log/log.h"
#include "runtime/runner.h"

/* Around the reading of a step's inputs, under its snapshot.  They do nothing for other views. */
extern void weir_timed_begin(const Runner *runner, ViewProgress *progress, TimestampTz now);
extern void weir_timed_end(const Runner *runner, ViewProgress *progress);

/* Pushes an entry of such a table, and gives it its progress. */
extern void weir_timed_push(const Runner *runner, ViewProgress *progress, int input,
							LogEntry *entry);

#endif
