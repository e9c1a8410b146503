/*
 * first_read.h
 *		Gives a new view the rows that a followed table had at some place in its log.
 *
 * A first read lives in the context that it was made in, within one transaction.
 * Call these in order.
 */
#ifndef WEIR_SOURCE_FIRST_READ_H
#define WEIR_SOURCE_FIRST_READ_H

#include "log/log.h"

typedef struct FirstRead FirstRead;

typedef struct FirstReadRequest
{
	Oid relid; /* which the caller has locked */
	bool only;
	int64 view;
	LogCursor cursor; /* in the table's log, as the view got it at CREATE */

	/* As for weir_reader_open(). */
	TupleDesc desc;
	const AttrNumber *columns;

	/* Of desc, or -1.  The rows ascend by it, and the view has asked for a start mark. */
	int time_column;
	int memory_kb;

	/* The caller needs its lock no more after the beginning: see weir_tree_let_go(). */
	bool may_unlock;
} FirstReadRequest;

/* Takes the locks, or returns NULL rather than wait. */
extern FirstRead *weir_first_read_lock(const FirstReadRequest *request);

/*
 * Takes the active snapshot, which is younger than the locks and serves for all
 * that follows.  False if it sees other tables than those that were locked.
 */
extern bool weir_first_read_prepare(FirstRead *read);

/* An estimate. */
extern int64 weir_first_read_rows(const FirstRead *read);

/*
 * The log must be complete up to the cut, which no entry straddles and which has
 * seen the view's CREATE.  Returns where the changes to those rows begin.
 */
extern LogCursor weir_first_read_begin(FirstRead *read, int64 cut);

/* Does a little more; false at the end, once.  *batch is in the current context, or is NULL. */
extern bool weir_first_read_next(FirstRead *read, const Batch **batch);

/* How much is done, from 0 to 1. */
extern double weir_first_read_fraction(const FirstRead *read);

/* Must be called before the transaction commits, and not between the first row and the end. */
extern void weir_first_read_end(FirstRead *read);

#endif
