/*
 * extents.h
 *		Finds the rows that expire by remembering the oldest time in each piece of the table.
 *
 * For rows that never change and that show their time.  Nothing is stored for a
 * single row: the table itself says which those of an extent are.
 */
#ifndef WEIR_OUTPUT_EXTENTS_H
#define WEIR_OUTPUT_EXTENTS_H

#include "storage/block.h"

#include "state/list.h"

/* More would make less state, and more to read for each step in which a row expires. */
#define WEIR_EXTENT_BLOCKS 8

/* The extent of that block has a row of that time. */
extern void weir_extents_note(SortedLists *extents, BlockNumber block, int64 time);

/* The least time of any row, or WEIR_TIME_MAX. */
extern int64 weir_extents_oldest(SortedLists *extents);

/*
 * Forgets the extent with the oldest row, if that is below the limit, and gives its
 * first block.  The caller notes again the rows that it leaves there.
 */
extern bool weir_extents_take_below(SortedLists *extents, int64 limit, BlockNumber *first);

extern void weir_extents_clear(SortedLists *extents);

#endif
