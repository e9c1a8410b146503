/*
 * squad.h
 *		What a pipeline needs of the runtime to run on several workers, and what it offers.
 *
 * The worker that takes the step is the leader.  It alone reads the logs and writes
 * anything.  It holds the rows of a costly operator until the operator is to drain,
 * and then deals them out in shares, which it and its deputies take one at a time.
 * A share changes nothing, but says what the operator emitted, rejected and stored.
 * So the leader can take all shares itself, or forget them and push the rows as usual.
 */
#ifndef WEIR_OPERATOR_SQUAD_H
#define WEIR_OPERATOR_SQUAD_H

#include "storage/fileset.h"

#include "operator/pipeline.h"

/* Keys are hashed into buckets, and a share takes whole buckets. */
#define WEIR_BUCKETS 256

/* All that a deputy is told about the rows.  It has no pointers. */
typedef struct Deal
{
	FileSet files;
	int number; /* names its files in that set */
	int node;
	int nfollowers; /* maps after it that each share runs too, so that fewer rows travel */
	int nshares;
	int nrows;
	int timers;					  /* if the rows are due timers, which of the operator's; else -1 */
	uint8 share_of[WEIR_BUCKETS]; /* if the rows go by key */

	bool uses_store;
	int64 first_id;
	Progress progress; /* the operator's, without moves */
	int64 backlog;
	TimestampTz clock;
} Deal;

typedef struct Squad
{
	int size; /* with the leader */
	bool in_group;
	const OperatorCounts *history; /* by node, of earlier steps */

	/* Temporary files that last until the step ends. */
	FileSet *(*files)(void);

	/* Asks for deputies.  take() then gives the leader its next share, or -1. */
	void (*offer)(const Deal *deal, int ndeputies);
	int (*take)(void);

	/* Waits for the shares that deputies have taken.  Returns whether all are done. */
	bool (*await)(void);
} Squad;

/*
 * Lets the rest of the step use a squad, which must last as long.  From now on a batch
 * that is pushed, and its origin, must stay valid until the pipeline no longer holds rows.
 */
extern void weir_pipeline_employ(Pipeline *pipeline, const Squad *squad);
extern bool weir_pipeline_holds_rows(const Pipeline *pipeline);

/* The time that the held rows are expected to take, and the time that such rows have taken. */
extern int64 weir_pipeline_owed_us(const Pipeline *pipeline);
extern int64 weir_pipeline_paid_us(const Pipeline *pipeline);

/*
 * For a deputy's own pipeline of the same plan, as the view's owner and under the
 * leader's snapshot.  If the deal uses the store, that must be attached.
 */
extern void weir_pipeline_run_share(Pipeline *pipeline, const Deal *deal, int number);

#endif
