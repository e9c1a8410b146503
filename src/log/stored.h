/*
 * stored.h
 *		The rows of weir_internal.batches.  pending.c finds those that have no place.
 */
#ifndef WEIR_LOG_STORED_H
#define WEIR_LOG_STORED_H

#include "fmgr.h"
#include "storage/itemptr.h"

#include "batch/batch.h"
#include "catalog/table.h"
#include "log/cut.h"

/* The queue of the batches that have no place yet.  No log has this id. */
#define PENDING_QUEUE 0

/* Enough about a batch's times to tell that none of them is late. */
typedef struct TimeSummary
{
	int64 least;
	int64 greatest;
	int64 lag; /* the furthest that a row is behind an earlier one */
} TimeSummary;

typedef struct StoredBatch
{
	/* PENDING_QUEUE and the writer's top-level xid; once placed, the log and the entry. */
	int64 queue;
	int64 number;
	int64 ticket;
	int64 log;

	int64 nrows;
	int64 width; /* how many columns the log had */
	int64 bytes;
	int64 start; /* if not 0, a view starts here: the one with this as its cursor's row */
	TimeSummary times;

	/* What holds after the rows: first as the writer promises, and once placed, in fact. */
	int64 watermark;
	int64 position;

	/* The other numbers are set when it is placed.  Before that, only a tick has a newest. */
	int64 all_timelines;
	int64 newest;
	int64 events_before;
	int64 bytes_before;
	TimestampTz arrival;
	CutRange cuts;

	/* Each of these may be NULL, or toasted. */
	struct varlena *marks; /* a batch whose two columns are those of BatchOrigin */
	struct varlena *moves; /* for each timeline that moved, an int64 and the encoded value */
	struct varlena *data;  /* the rows; for a start, the xids that come before it */

	ItemPointerData tid;
	bool bundled;  /* that row is a bundle, which may have batches for other logs too */
	bool verified; /* data is known to match its checksum */
	bool done;	   /* for the sequencer: it has been placed, or is not wanted any more */
} StoredBatch;

/* A batch of no rows and no place.  Written like this, it only brings the clock to the log. */
extern StoredBatch weir_stored_empty(int64 log);

/* Writes a batch without a place, taking a ticket if it has none, and wakes a worker at commit. */
extern void weir_stored_write(StoredBatch *stored, CommandId command);

/* Inserts it, or replaces the row at its TID if that is valid. */
extern void weir_stored_save(Relation table, StoredBatch *stored);

/* The next row of a scan.  Its byte fields last until the scan moves on. */
extern bool weir_stored_next(KeyScan *scan, StoredBatch *stored);

/* Scans a log's entries, from the given one on. */
extern void weir_stored_scan(KeyScan *scan, Relation table, Snapshot snapshot, int64 log,
							 int64 entry);

/* Reads the byte fields of a listed batch, into the current context. */
extern void weir_stored_fetch(Relation table, Snapshot snapshot, StoredBatch *stored);

/* One of the byte fields, detoasted. */
extern Slice weir_stored_bytes(struct varlena *field);

/* Leaves what is bundled to the sequencer. */
extern void weir_stored_drop(int64 log);

/* The descriptor of StoredBatch.marks. */
extern TupleDesc weir_stored_marks_desc(void);

/*
 * The batches without a place that a snapshot sees, of one log or with 0 of
 * all, sorted by log and ticket, and without their byte fields.
 */
extern List *weir_pending_list(Snapshot snapshot, int64 log);

/* The same, and faster, for a snapshot that was taken since the last call. */
extern List *weir_pending_latest(Snapshot snapshot, int64 log);

/* The same without this transaction's own, which it does not read either. */
extern List *weir_pending_committed(Snapshot snapshot, int64 log);

/* The latest snapshot, after which those two go on from what the sequencer knows. */
extern Snapshot weir_pending_snapshot(void);

/* The writers whose batches a snapshot does not see, as in Cuts.unseen. */
extern int64 *weir_pending_unseen(Snapshot snapshot, int *count);

/* The rows in a log's batches without a place, as of now. */
extern int64 weir_pending_rows(int64 log);

/* For a BEFORE INSERT row trigger on an internal table: the row, and its descriptor. */
extern TupleDesc weir_restored_row(FunctionCallInfo fcinfo, int ncolumns, Datum *values,
								   bool *isnull);

#endif
