/*
 * join.h
 *		What the two halves of the join operator share.  Private to this directory.
 */
#ifndef WEIR_OPERATOR_JOIN_H
#define WEIR_OPERATOR_JOIN_H

#include "operator/kernel/evaluate.h"
#include "operator/timers.h"
#include "state/list_buffer.h"

typedef struct Side
{
	const JoinSide *plan;
	int offset; /* of its columns in the output */
	int ncolumns;
	RowFormat *key_format;
	RowFormat *row_format;
	bool omits_key; /* row_format lacks the key's columns */
	SortedLists *rows;
	ListBuffer *new_rows;
	SortedLists *former_rows; /* for CHORE_REFILL */
	Timers *admit;
	Timers *retire;
	Space *armed; /* by key, the value of its timer */

	int ntimes; /* int64s ahead of an item's row, and the columns that they come from */
	int *time_columns;
	Oid *time_types;
	bool *in_step; /* by bound: it rises with the list's order */

	bool shows_unmatched;
	bool shows_matched; /* the left side of a semi join, or of one that marks */
} Side;

typedef struct JoinOp
{
	WeirOp op;
	const JoinNode *node;
	Side sides[2];
	bool shows_pairs;
	bool keys_only; /* all rows of a key match alike, so totals can stand for notes */
	Evaluator *condition;
	MemoryContext row_context;
	MemoryContext pair_context;

	/* The pair being looked at, also as a batch of one row. */
	Datum *values;
	bool *isnull;
	Batch *pair;
	bool pair_holds;
	Datum *lone_values; /* one side of it, with NULLs for the other */
	bool *lone_isnull;
} JoinOp;

/* The operator's own push. */
extern void weir_join_push(WeirOp *op, int input, const Batch *batch);

/* Makes a stored item of that key its side of the current pair. */
extern void weir_join_decode(JoinOp *join, const Side *side, Slice key, Slice item);

/* Emits one side of the current pair by itself. */
extern void weir_join_emit_lone(JoinOp *join, const Side *side, bool matched, int64 copies);

/* Sets a key's timer. */
extern void weir_join_arm(Side *side, Slice timeline, Slice key, int64 value);

#endif
