/*
 * watermark.h
 *		Moves a stream's watermark event by event, and judges each event by it.
 */
#ifndef WEIR_LOG_WATERMARK_H
#define WEIR_LOG_WATERMARK_H

#include "log/timelines.h"

typedef enum Timing
{
	TIMING_ON_TIME,
	TIMING_LATE,
	TIMING_OUTLIER
} Timing;

/* An event's time, and how things stood at its place in the log. */
typedef struct Verdict
{
	Timing timing;
	int64 time;
	int64 watermark; /* its timeline's, if it has one */
	int64 newest;	 /* likewise */
	int64 stream_watermark;
} Verdict;

/* All events that one tracker judges arrive at one reading of the clock. */
typedef struct Tracker
{
	const LogLayout *layout;
	const StreamOptions *options;
	LogInfo *log; /* its times are changed in place */
	TimestampTz now;
	Timelines *timelines; /* or NULL */
	bool trial;			  /* it only predicts: it stores nothing, and holds no resources */
} Tracker;

/* Applies the clock.  Lives in the current context. */
extern Tracker *weir_tracker_begin(const LogLayout *layout, LogInfo *log, bool trial);

/* Takes a whole batch and returns true if its summary shows that all of it is on time. */
extern bool weir_tracker_skim(Tracker *tracker, const TimeSummary *times);

/* Takes a batch of the stored columns, of which only the time and the timeline are read. */
extern Verdict *weir_tracker_judge(Tracker *tracker, const Batch *batch);

/* Takes the time that a batch without a place brings: that of weir.advance(), or a borrowed one. */
extern void weir_tracker_promise(Tracker *tracker, const StoredBatch *stored);

/* Why an event is late or an outlier, as a phrase that could be an error message. */
extern char *weir_tracker_explain(const Tracker *tracker, const Verdict *verdict);

/* The watermark with the clock applied, which no entry may have recorded yet. */
extern int64 weir_watermark_now(const LogInfo *log, const StreamOptions *options);

/* Whether "idle" has no time of the stream's own to go on from, and must borrow one; see tick.c. */
extern bool weir_watermark_borrows(const LogInfo *log, const StreamOptions *options);

/* When the stream is idle if no event comes, or DT_NOEND. */
extern TimestampTz weir_watermark_idle_from(const LogInfo *log, const StreamOptions *options);

/* When the clock brings the watermark to time if no event comes, or DT_NOEND. */
extern TimestampTz weir_watermark_reaches(const LogInfo *log, const StreamOptions *options,
										  int64 time);

/* Raises the error of disorder = 'error' if an event of a batch would be late or an outlier. */
extern void weir_disorder_check(const LogLayout *layout, const Batch *batch,
								const TimeSummary *times);

/* Tells those checks that this transaction has written a weir.advance(). */
extern void weir_disorder_advance(const StoredBatch *stored);

#endif
