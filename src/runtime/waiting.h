/*
 * waiting.h
 *		Says what holds a view back.
 */
#ifndef WEIR_RUNTIME_WAITING_H
#define WEIR_RUNTIME_WAITING_H

#include "catalog/progress.h"

/* What it cannot read on for, as a phrase that follows "is waiting for"; or NULL. */
extern char *weir_waiting_to_read(Oid relid);

/* Likewise, the watermark for which it keeps results that another input would let out. */
extern char *weir_waiting_to_emit(const ViewProgress *progress);

#endif
