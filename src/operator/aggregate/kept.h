/*
 * kept.h
 *		An aggregate that keeps its inputs; for kept.c and shared_set.c.
 */
#ifndef WEIR_OPERATOR_AGGREGATE_KEPT_H
#define WEIR_OPERATOR_AGGREGATE_KEPT_H

#include "operator/aggregate/transition.h"
#include "operator/held.h"

typedef struct Team Team;

typedef struct Kept
{
	SortedLists *lists;
	Space *set;				  /* in place of the lists: counts by id and item */
	Space *former_set;		  /* one whose values are yet to move to the lists */
	bool shares_set;		  /* whichever of those it has */
	Aggregator *first_sharer; /* itself, or an earlier call of the same argument */
	Team *team;				  /* of the sharers that take a batch together with it */
	int seat;				  /* there */
	HeldTable *put_off;		  /* of PutOff; NULL if changes are made at once */
	RowFormat *format;
	ItemCompare compare; /* NULL to order by bytes */
	int nsort;
	bool exact;	   /* equal rows have equal bytes */
	bool numbered; /* each item begins with its place in the order of arrival */

	/* The arguments and then the group, to find a batch's repeated rows; or NULL. */
	TupleDesc repeat_desc;
	RowFormat *repeat_format;

	Transition *transition;
	Aggregator *distinct; /* counts or sums the first list's values */

	Datum *values;
	bool *isnull;
} Kept;

/* kept.c */

/* The id of a cell's first list, which is given one if it has none. */
extern int64 weir_kept_list_id(const Aggregator *call, char *cell);

/* For each row, the id of its list and then its item, which together are its key in a set. */
extern Slice *weir_kept_encode_rows(Aggregator *call, const CallInput *input, const int32 *rows,
									int count);

/* Sorts the input's rows by their cells and arguments; or gives no groups, if that has no use. */
extern RowGroups weir_kept_find_repeats(const Aggregator *call, const CallInput *input);

/* shared_set.c */

/* Makes a call with DISTINCT one of the sharers, unless it must have the set of that name. */
extern bool weir_shared_set_enrol(Aggregator *call, const char *own_name);

/* For a sharer that is to take rows. */
extern void weir_shared_set_join_team(Aggregator *call);

/* A strategy's keep and finish_keeping.  The first only notes which rows the call takes. */
extern void weir_shared_set_offer(Aggregator *call, const CallInput *input);
extern void weir_shared_set_add(Aggregator *call, const CallInput *all);

/* Copies a sharer's values into its lists.  The last to leave empties the set. */
extern void weir_shared_set_leave(Aggregator *call);

#endif
