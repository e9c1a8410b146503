/*
 * start_mark.h
 *		Marks in a table's log where the transaction that started a view ends.
 */
#ifndef WEIR_SOURCE_START_MARK_H
#define WEIR_SOURCE_START_MARK_H

/* The mark is written at commit, after all the transaction's changes. */
extern void weir_start_mark_ask(int64 log, int64 view);

/* Likewise for an entry that moves the watermark of each view that has the table's time. */
extern void weir_advance_mark_ask(int64 log, int64 watermark);

/* What LogPreview.start is for a view's mark.  Never 0. */
extern int32 weir_start_mark_of(int64 view);

#endif
