/*
 * missing.h
 *		Notices that a view's log is gone, which would otherwise look like silence.
 */
#ifndef WEIR_LOG_MISSING_H
#define WEIR_LOG_MISSING_H

#include "catalog/progress.h"

#define WEIR_LOG_MISSING_MESSAGE "the log of one of its inputs is missing"

/* Whether a log that the view reads is gone, and not because the view has changed since. */
extern bool weir_log_is_missing_for(const ViewProgress *progress);

/* Raises 55000 if so. */
extern void weir_log_require_inputs(const ViewProgress *progress);

#endif
