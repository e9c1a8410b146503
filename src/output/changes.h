/*
 * changes.h
 *		Turns a run of weighted rows into the fewest insertions, updates and deletions.
 */
#ifndef WEIR_OUTPUT_CHANGES_H
#define WEIR_OUTPUT_CHANGES_H

#include "output/rowmap.h"

/* Indexes of NetRow.identity and Change.heaps. */
#define WENT 0
#define CAME 1

/* What a row that went has in common with its successor. */
typedef enum Pairing
{
	PAIR_NONE,
	PAIR_BY_IMAGE, /* only a hidden time differs */
	PAIR_BY_IDENTITY
} Pairing;

/* A row that came or went, net of all that cancelled out. */
typedef struct NetRow
{
	RowKey key;
	Slice image;
	int64 count;		 /* below 0 if it went */
	uint64 identity[2];	 /* hashes of its identity columns, as it last went and last came */
	struct NetRow *next; /* in order of first appearance */
	struct NetRow *next_candidate;
} NetRow;

typedef struct Change
{
	const NetRow *old; /* NULL for an insertion */
	const NetRow *new; /* NULL for a deletion */

	/* The caller's to use; at first zero. */
	ItemPointerData tid;
	Oid heaps[2]; /* by WENT and CAME */
} Change;

typedef struct ChangeSet ChangeSet;

extern ChangeSet *weir_changes_create(const ViewPlan *plan, const RowMap *map,
									  const ManifestEntry *entry);

/* key and image are the row's, as from weir_rowmap_key(). */
extern void weir_changes_add(ChangeSet *set, const Batch *batch, int row, int weight, RowKey key,
							 Slice image);

/* Does that for each row of a batch, with its weight.  Uses the current context. */
extern void weir_changes_add_batch(ChangeSet *set, const Batch *batch);

/*
 * Adds one copy, or takes one away, of a row that the set held before it was cleared.  Such rows
 * have been netted since, so none is looked up, and no others may join them.
 */
extern void weir_changes_add_again(ChangeSet *set, const NetRow *row);

extern int64 weir_changes_memory(const ChangeSet *set);
extern Pairing weir_changes_pairing(const ChangeSet *set);

/* The first of its rows, or NULL.  Some may have a count of 0. */
extern const NetRow *weir_changes_rows(const ChangeSet *set);

/*
 * Deletions come first, and then the others in the order in which their new
 * rows first appeared.  The result is valid until the set is cleared.
 */
extern Change *weir_changes_pair(ChangeSet *set, int64 *count);
extern void weir_changes_clear(ChangeSet *set);

/* Asks the processor for a row, and for the start of its image, which follows it. */
static pg_attribute_always_inline void
weir_net_row_prefetch(const NetRow *row)
{
	for (int i = 0; i < 3; i++)
		__builtin_prefetch((const char *) row + i * 64);
}

/* Whether only the row's hidden time changed. */
static inline bool
weir_change_is_invisible(const Change *change)
{
	return change->old && change->new && change->old->key.hash == change->new->key.hash;
}

#endif
