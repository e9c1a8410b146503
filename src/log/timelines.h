/*
 * timelines.h
 *		The watermarks of a stream's timelines, while batches are being placed.
 */
#ifndef WEIR_LOG_TIMELINES_H
#define WEIR_LOG_TIMELINES_H

#include "lib/pairingheap.h"

#include "batch/row.h"
#include "log/layout.h"
#include "log/log.h"

typedef struct Timeline
{
	int64 watermark; /* its own; the log's all_timelines may be further */
	int64 newest;
	TimestampTz active; /* when its last event arrived */
	TimestampTz moved;	/* how far the clock has been applied to the watermark */
	TimestampTz due;	/* if idle, when views next hear of it; else the same as active */
	bool idle;

	int64 hash;
	int64 serial; /* tells values of equal hash apart */
	Slice value;
	ItemPointerData tid; /* invalid until it is stored */

	SubTransactionId saved_in; /* for disorder.c, which can undo its changes */
	bool dirty;
	bool announce; /* it is in the list of moves */
	bool ranked;   /* it is in the heap, by ranked_at, which may lag behind its watermark */
	int64 ranked_at;
	pairingheap_node node;
} Timeline;

typedef struct Timelines Timelines;

/* Lives in the current context.  Holds no resources until it is asked for the least. */
extern Timelines *weir_timelines_create(const LogLayout *layout, LogInfo *log, TimestampTz now);

/* Brings in the timelines that have become idle, or whose idle time views are due to hear of. */
extern void weir_timelines_expire(Timelines *timelines);

/* The timeline of each row of a batch of the stored columns. */
extern Timeline **weir_timelines_find(Timelines *timelines, const Batch *batch);

/* Notes an event, whose time, or WEIR_TIME_MIN, may be the timeline's newest. */
extern void weir_timelines_event(Timelines *timelines, Timeline *timeline, int64 time);

/* The least watermark of those that have one and are not idle; else WEIR_TIME_MIN. */
extern int64 weir_timelines_least(Timelines *timelines);

/* What has moved since the last call, as StoredBatch.moves. */
extern struct varlena *weir_timelines_moves(Timelines *timelines);
extern void weir_timelines_read_moves(const LogLayout *layout, Slice sealed, Progress *progress);

/* Stores the changes, and releases all resources. */
extern void weir_timelines_save(Timelines *timelines);

/* When weir_timelines_expire() next has work, or DT_NOEND. */
extern TimestampTz weir_timelines_next_due(const LogLayout *layout);

/* The value, as a literal, of the one that holds the log's watermark back; NULL if none does. */
extern char *weir_timelines_slowest(const LogLayout *layout, const LogInfo *log);

/* Whether a restore has yet to bring the log's timelines. */
extern bool weir_timelines_missing(const LogInfo *log);

#endif
