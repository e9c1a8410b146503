/*
 * shared.h
 *		What any layer may ask of Weir's shared memory.
 */
#ifndef WEIR_SHARED_H
#define WEIR_SHARED_H

#include "datatype/timestamp.h"
#include "utils/dsa.h"

/* The dynamic area for lists of databases and views, mapped for the life of the process. */
extern dsa_area *weir_shared_area(void);

/* A number above every one taken before, in this run of the server or an earlier one. */
extern int64 weir_shared_ticket(void);

/* Once this transaction commits, has a worker of this database look for new batches. */
extern void weir_wake_at_commit(void);

/* The same, and workers read the lists of streams, views and sources again. */
extern void weir_reload_at_commit(void);

/*
 * For those who write much in one transaction, after each piece.  The WAL writer then writes and
 * flushes on another core what this process would otherwise wait for, when the WAL's buffers are
 * full and at its commit.  The commit is as safe as ever.
 */
extern void weir_wake_wal_writer(void);

/* Has the launcher consider at once which workers are needed. */
extern void weir_wake_launcher(void);

/* Sleeps that long, or until the latch is set, and then serves interrupts.  For polling loops. */
extern void weir_nap(long ms);

/* The wall clock, which tests can stop and set for their database. */
extern TimestampTz weir_clock_now(void);

/* A named place where tests can make a process wait, fail or die.  Else it costs one load. */
extern void weir_test_point(const char *name);

#endif
