/*
 * frame.h
 *		Finds the frame of a partition's next row, once no later row can change it.
 */
#ifndef WEIR_OPERATOR_OVER_FRAME_H
#define WEIR_OPERATOR_OVER_FRAME_H

#include "operator/over/partition.h"

/* The rows before the excluded ones, the current row if it is spared, and the rows after. */
#define WEIR_FRAME_RUNS 3

typedef struct RowRun
{
	int64 first;
	int64 end; /* exclusive, and not below first */
} RowRun;

typedef struct Frame
{
	int64 current;
	int64 group;
	int64 group_head;
	RowRun runs[WEIR_FRAME_RUNS]; /* the first starts at the head even if it is empty */
} Frame;

/* What is known about the rows that are still to come. */
typedef struct Outlook
{
	bool sealed; /* none is a peer of the last row */
	int64 floor; /* none has an earlier time */
} Outlook;

/* What, other than a new row, would let the next row go on. */
typedef struct FrameWait
{
	bool for_seal;
	int64 for_floor; /* to pass this, or WEIR_TIME_MAX */
} FrameWait;

/* Returns false, and fills *wait, if there is no next row or its values are not yet known. */
extern bool weir_frame_locate(const OverShape *shape, Oid time_type, Partition *partition,
							  Outlook horizon, Frame *frame, FrameWait *wait);

/* The nth row of a frame from 0, and its last row; -1 if there is none. */
extern int64 weir_frame_nth(const Frame *frame, int64 n);
extern int64 weir_frame_last(const Frame *frame);
extern bool weir_frame_has_current(const Frame *frame);

/* The first row that the partition's rows to come, or yet to be emitted, can need. */
extern int64 weir_frame_oldest_needed(const OverShape *shape, const PartitionHeader *header);

/* How long after its last row a partition can affect a new one, or WEIR_TIME_MAX. */
extern int64 weir_frame_reach(const OverShape *shape, Oid time_type);

#endif
