/*
 * meaning.h
 *		Hashes that say what a plan's nodes compute, whatever their place in it.
 *
 * They come in three degrees, since the more a hash covers, the fewer plans it
 * can be compared across.
 *
 * A shape covers how an operator's state is laid out and ordered: its kind, the
 * types and places of its columns, its join type, sort order, limits and
 * aggregates, and the shapes of the stateful operators beneath it.  It has no
 * OID, name or expression, so it is the same after a rename, a restore, an
 * upgrade of PostgreSQL, or the replacement of a function.  Shapes are stored,
 * and how they are computed must therefore never change.
 *
 * The wiring adds what the stored rows were computed from, where a change would
 * spoil them.  A filter on new events is no part of it, but a filter on rows
 * that can be withdrawn is, for a withdrawal must pass just as its row did.
 *
 * An exact meaning covers everything but how long state is kept.  It compares
 * two plans that were made in one transaction.
 */
#ifndef WEIR_PLAN_MEANING_H
#define WEIR_PLAN_MEANING_H

#include "operator/node.h"

typedef struct Meaning
{
	uint64 rows;	 /* which rows it has */
	uint64 *columns; /* what each column holds in them */
	uint64 state;	 /* what it stores, leaving out a grouping's aggregates */
} Meaning;

/* By node id, and then for the output. */
extern uint64 *weir_plan_shapes(const ViewPlan *plan);

extern uint64 weir_plan_wiring(const ViewPlan *plan);

/*
 * By node id.  doubted, if not NULL, has for each node some output columns that
 * are to differ from all others: whatever depends on them then differs too.
 */
extern Meaning *weir_plan_meanings(const ViewPlan *plan, Bitmapset *const *doubted);

/* Two processes whose plans have the same identity can run each other's nodes. */
extern uint64 weir_plan_identity(const ViewPlan *plan);

/* What release 0.1 stored in place of a manifest. */
extern int64 weir_plan_fingerprint(const ViewPlan *plan);

#endif
