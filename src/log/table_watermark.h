/*
 * table_watermark.h
 *		Moves the watermark that one view has for a table, row by row.
 */
#ifndef WEIR_LOG_TABLE_WATERMARK_H
#define WEIR_LOG_TABLE_WATERMARK_H

#include "catalog/table_time.h"
#include "log/log.h"

/* Call before a step reads: applies the options, which may have changed since the last. */
extern void weir_table_time_begin(TableTime *state, const TableTimeOptions *options,
								  TimestampTz now);

/*
 * Takes an entry of the table's log, and gives it its progress.  If it has rows behind
 * the watermark, its batch gets an origin with their marks and with "missed".
 */
extern void weir_table_time_judge(TableTime *state, const TableTimeOptions *options,
								  LogEntry *entry);

/* Once the operators have had that batch: rejects what they missed.  Returns how many. */
extern int weir_table_time_account(TableTime *state, const TableTimeOptions *options, Oid view,
								   const Batch *batch);

/* Rejects the insertions and updates among the events that are so flagged.  Returns how many. */
extern int weir_table_time_reject(Oid view, const Batch *batch, const bool *missed);

/* Call once the view has had the rows that the table began with. */
extern void weir_table_time_loaded(TableTime *state);

/* Has an idle table keep up with the watermark of another input. */
extern void weir_table_time_borrow(TableTime *state, const TableTimeOptions *options,
								   int64 watermark, TimestampTz now);

/* When an empty entry would take the watermark to time, or a step on the way; or DT_NOEND. */
extern TimestampTz weir_table_time_due(const TableTime *state, int64 time);

/* At a watermark, the time below which a deletion may be ignored. */
typedef int64 (*FrozenBelow)(const void *arg, int64 watermark);

/*
 * What TableTime.gone would be after all the changes that a snapshot sees from a cursor
 * on, up to the start mark of that number if it is not 0.  The table's time is attribute attnum.
 * The result's "resume" has taken in any weir.advance() among them.
 */
extern TableTime weir_table_time_foresee(TableTime state, const TableTimeOptions *options,
										 AttrNumber attnum, const LogCursor *cursor, int32 mark,
										 Snapshot snapshot, FrozenBelow frozen_below,
										 const void *arg);

#endif
