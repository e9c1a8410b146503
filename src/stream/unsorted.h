/*
 * unsorted.h
 *		Warns of a load whose own order makes most of its events late.
 */
#ifndef WEIR_STREAM_UNSORTED_H
#define WEIR_STREAM_UNSORTED_H

#include "log/layout.h"

/* Of one statement's events. */
typedef struct LoadOrder
{
	int64 events;
	int64 late;
	int64 newest;
	struct HTAB *timelines; /* the newest time of each, once a batch is out of order */
} LoadOrder;

#define WEIR_LOAD_ORDER_START ((LoadOrder){.newest = WEIR_TIME_MIN})

/* Takes a batch of the stored columns.  What it keeps goes in the given context. */
extern void weir_unsorted_add(LoadOrder *order, const LogLayout *layout, const Batch *batch,
							  const TimeSummary *times, MemoryContext context);
extern void weir_unsorted_warn(const LoadOrder *order, const LogLayout *layout);

#endif
