/*
 * codec.h
 *		A batch as stored bytes.
 *
 * The bytes carry a format version and no OIDs of user-made objects.  Damaged
 * bytes raise ERRCODE_DATA_CORRUPTED.  Text is read into the database's encoding.
 */
#ifndef WEIR_BATCH_CODEC_H
#define WEIR_BATCH_CODEC_H

#include "nodes/bitmapset.h"

#include "batch/sieve.h"

/* Encodes the weights, updates and columns.  A dropped column keeps its number, in one byte. */
extern bytea *weir_batch_encode(const Batch *batch);

/*
 * Column i of the result is the stored column stored[i].  It is NULL throughout
 * if that is negative or was not stored.  With stored NULL, it is column i.
 * Values may point into data, which is detoasted, at any alignment.
 */
extern Batch *weir_batch_decode(Slice data, TupleDesc desc, const int *stored);

/*
 * The same in two halves, for bytes that are decoded many times.  The first checks their sum.
 * Given a choice, the second decodes only those rows, and leaves out which are updates.
 */
extern void weir_batch_verify(Slice data);
extern Batch *weir_batch_decode_verified(Slice data, TupleDesc desc, const int *stored,
										 const RowChoice *choice);

/* The numbers of the stored columns that are not NULL throughout. */
extern Bitmapset *weir_batch_stored_columns(Slice data);

#endif
