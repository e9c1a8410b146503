/*
 * split.h
 *		Whether a node's rows can be divided among workers, and by what.
 */
#ifndef WEIR_OPERATOR_SPLIT_H
#define WEIR_OPERATOR_SPLIT_H

#include "operator/parallel/squad.h"

typedef enum SplitKind
{
	SPLIT_NEEDLESS, /* it does next to nothing for a row */
	SPLIT_BARRED,
	SPLIT_ANYWHERE, /* it keeps nothing */
	SPLIT_BY_KEY,	/* rows of different keys have no stored state in common, but for timers */
	SPLIT_BY_BYTES, /* likewise, rows whose bytes differ */
	SPLIT_WHEN_DUE	/* rows only wait, and the work is done for each by its timer */
} SplitKind;

typedef struct Split
{
	SplitKind kind;
	const char *obstacle; /* if barred: a clause such as "it has no key" */
	Oid function;		  /* that is to blame, if any */
	RowFormat *keys[2];	  /* by input */
} Split;

/* By node id, in the current context.  in_group says that the view has the option "together". */
extern Split *weir_split_plan(const ViewPlan *plan, bool in_group);

/* By row, its key's bucket.  For SPLIT_BY_KEY and SPLIT_BY_BYTES. */
extern uint8 *weir_split_rows(const Split *split, int input, const Batch *batch, bool vectorize);

/* Fills in the deal's share_of, from the rows in each bucket. */
extern void weir_split_buckets(Deal *deal, const int32 *bucket_rows);

#endif
