/*
 * sieve.h
 *		A filter that runs while a stored batch is decoded.
 *
 * Of a view with WHERE amount > 900, the reader decodes amount, has the sieve choose
 * rows by it, and decodes the other columns for those rows alone.
 */
#ifndef WEIR_BATCH_SIEVE_H
#define WEIR_BATCH_SIEVE_H

#include "nodes/bitmapset.h"

#include "batch/batch.h"

typedef struct RowSieve
{
	const Bitmapset *columns; /* that it reads; the others are NULL to it */

	/* Lists the rows to keep, in rising order, and returns their number.  No value makes it fail.
	 */
	int (*choose)(void *arg, const Batch *batch, int32 *rows);
	void *arg;
} RowSieve;

typedef struct RowChoice
{
	const int32 *rows;
	int count;
	int among; /* how many rows the stored batch has */
} RowChoice;

#endif
