/*
 * progress.h
 *		How far each view has got: one row a view, written by every step.
 *
 * A step holds RowExclusiveLock on the result table.  Whoever else changes the
 * row holds a lock on that table that conflicts with it.
 */
#ifndef WEIR_CATALOG_PROGRESS_H
#define WEIR_CATALOG_PROGRESS_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/snapshot.h"

#include "catalog/table_time.h"

#define WEIR_PROGRESS_TABLE "progress"

/* As a cursor's row: the view has yet to read the followed table itself, which comes first. */
#define WEIR_ROW_UNREAD PG_INT32_MIN

/* The next thing to read in a log. */
typedef struct LogCursor
{
	int64 log;
	int64 entry;
	int32 row; /* rows of that entry already read */
} LogCursor;

/* Which rows of the journal make up a view's state. */
typedef struct JournalExtent
{
	int64 first;
	int64 last; /* below first while the journal is empty */
	int64 cold_entries;
} JournalExtent;

typedef struct ViewProgress
{
	int64 id; /* names the state, and the feeds that the view reads */
	Oid relid;
	int64 fingerprint; /* of its plan, if release 0.1 began it and it has no manifest yet */
	bool paused;
	char *stopped; /* the error that stopped it, or NULL */
	int stopped_sqlstate;
	int64 steps;
	int64 rejected;
	int64 notified; /* the last number sent on its channel */
	JournalExtent journal;
	Oid filenode; /* of the result table when its TIDs were taken */
	int ninputs;  /* in the order of the plan's inputs */
	LogCursor *inputs;
	int64 *began;	  /* by input, where in its log the view started; NULL stands for zeros */
	TableTime *times; /* by input; NULL unless one is a table with event time */

	int64 cut; /* where the last step ended or adoption is to; 0 if that is not known */

	/* The root's progress after the last step. */
	int64 watermark;
	int64 position;

	/* The table's rows are from before a rebuild, and the next step takes them over. */
	bool adopt;

	/* Until then, by input: the first entry of a stream that had not been read.  May be NULL. */
	int64 *unread;

	/* Its definition has changed, and the next step does the chores in its manifest. */
	bool revised;

	/* weir.retry() has been called, and the next step offers it its rejects. */
	bool retrying;

	/* Rows below kept_below in this result column (or -1) are from before, and stay. */
	int kept_column;
	int64 kept_below;

	/* What the state was made under, and what it was last stopped for: see runtime/review.c. */
	const char *encoding; /* NULL if it is not known */
	const char *locale;	  /* NULL until the first step, and for the state of version 0.1 */
	const char *doubted;  /* or NULL */
} ViewProgress;

/* These read the latest committed rows, into the current context.  NULL if there is none. */
extern ViewProgress *weir_progress_read(int64 id);
extern ViewProgress *weir_progress_of(Oid relid);
extern List *weir_progress_list(void);

/* The same as of a snapshot. */
extern ViewProgress *weir_progress_of_at(Oid relid, Snapshot snapshot);

/*
 * A step holds its row in memory while it runs the owner's triggers and functions.  Were
 * one of those to call weir.pause() on the view, no lock would stop it, as the transaction
 * is the same, and the step would write over the change.  So a step pins the row, and until
 * its transaction ends weir_progress_update() and weir_progress_delete() raise 55006.
 */
extern void weir_progress_pin(int64 id);

/* These have workers read their lists again. */
extern void weir_progress_insert(const ViewProgress *progress);
extern void weir_progress_update(const ViewProgress *progress);
extern void weir_progress_delete(int64 id);

/* For steps: the first says where the row is, and the second tells nobody of its change. */
extern ViewProgress *weir_progress_read_at(int64 id, ItemPointer place);
extern void weir_progress_update_at(const ViewProgress *progress, ItemPointer place);

#endif
