/*
 * writers.h
 *		What a database's sequencer tells other processes about unplaced batches.
 */
#ifndef WEIR_SHARED_WRITERS_H
#define WEIR_SHARED_WRITERS_H

/* Every batch without a place is by one of these transactions, or by one from unseen_from on. */
typedef struct PendingWriters
{
	int64 unseen_from;
	int count;
	int64 xids[64];
} PendingWriters;

/* Zeros before the sequencer's first round. */
extern void weir_writers_get(PendingWriters *writers);
extern void weir_writers_set(const PendingWriters *writers);

#endif
