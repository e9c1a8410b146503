/*
 * sequencer.h
 *		Gives committed batches their places in the logs, and trims the logs.
 *
 * One process of a database at a time may call these, each call in a READ
 * COMMITTED transaction of its own with an active snapshot.  They never wait
 * for a lock.  They may be called by a different process each time.
 */
#ifndef WEIR_LOG_SEQUENCER_H
#define WEIR_LOG_SEQUENCER_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct LogError
{
	int64 log;
	ErrorData *error;
} LogError;

typedef struct SequencerRound
{
	int64 cut;	  /* the last one now; 0 if the round could not run */
	List *grown;  /* LogInfo of each log that got entries */
	List *failed; /* LogError of each log that was tried in vain */
	bool more;	  /* it stopped early, to keep the transaction short */
	int crowd;	  /* the most transactions that had made small writes to one log */

	/* When to run again though nobody writes, by weir_clock_now(); or DT_NOEND. */
	TimestampTz next;
} SequencerRound;

/*
 * Only a guarded round is sure to survive the failure of a log, at the price of a subtransaction
 * for each.  So try without, and after an error roll back and run a guarded one.
 */
extern void weir_sequencer_run(SequencerRound *report, bool guarded);

/* Whether this log has a batch without a place, visible now, whose ticket is below this one. */
extern bool weir_sequencer_is_behind(int64 log, int64 ticket);

/* Removes entries that are past retention and read by all.  Returns when to call again. */
extern TimestampTz weir_sequencer_trim(void);

/* Locks the tables that hold the logs, unless that would mean waiting, as for VACUUM FULL. */
extern bool weir_sequencer_lock_tables(void);

#endif
