/*
 * feed.h
 *		Writes a view's changes to the feed of one that reads it.
 */
#ifndef WEIR_LOG_FEED_H
#define WEIR_LOG_FEED_H

#include "log/log.h"

/* Lives in the current context.  The caller is the view's step, or keeps its steps out. */
typedef struct FeedWriter FeedWriter;

extern FeedWriter *weir_feed_begin(int64 log, CutRange cuts);

/*
 * Appends an entry of rows, in the feed's columns, and then progress, of which
 * time and position are kept.  Either may be NULL.
 */
extern void weir_feed_append(FeedWriter *writer, const Batch *batch, const Progress *progress);

/* Must be called before the transaction commits. */
extern void weir_feed_end(FeedWriter *writer);

#endif
