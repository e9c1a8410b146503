/*
 * retire.h
 *		Drops the partitions that "keep" has expired, when readers allow it.
 */
#ifndef WEIR_RUNTIME_RETIRE_H
#define WEIR_RUNTIME_RETIRE_H

#include "datatype/timestamp.h"
#include "storage/lock.h"

/* What a view's steps remember of their attempts.  All zero after one that went well. */
typedef struct Retirement
{
	int failures;
	TimestampTz retry_at;		 /* by weir_clock_now() */
	VirtualTransactionId reader; /* one that outlasted the last wait, or an invalid one */
} Retirement;

struct Step;

/* The last thing that a step does before it commits. */
extern void weir_retire_partitions(struct Step *step);

#endif
