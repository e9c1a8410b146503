/*
 * encoding.h
 *		Stored text that was written in another database encoding.
 *
 * A dump converts the text in tables, but carries stored values as bytes.  Batches
 * say which encoding they are in, and are converted as they are read.  State cannot
 * be, since its bytes are hashed and compared: see runtime/review.c.
 */
#ifndef WEIR_BATCH_ENCODING_H
#define WEIR_BATCH_ENCODING_H

#include "batch/row.h"
#include "batch/value.h"

/* Beside PostgreSQL's encodings.  Text in these is only checked. */
#define WEIR_ENCODING_UNKNOWN (-1) /* it must be valid in the database's */
#define WEIR_ENCODING_ASCII (-2)   /* it must read the same in any */

/* Errs towards yes: for an extension's type of varying length, and an anonymous record. */
extern bool weir_type_holds_text(Oid declared);

/* Calls read, during which values and strings are taken to be stored in that encoding. */
extern void weir_encoding_read(int encoding, void (*read)(void *arg), void *arg);

/* For whatever reads those.  Outside weir_encoding_read() they return their argument. */
extern Datum weir_encoding_adopt_value(const ValueType *type, Datum value);
extern char *weir_encoding_adopt_string(char *string);

/* Raises an error if the batch has text that is not valid in the database's encoding. */
extern void weir_batch_check_text(const Batch *batch);

/* Whether a stored row's text is as one of the two encodings above asks.  Leaves garbage. */
extern bool weir_row_text_is_sound(const RowFormat *format, Slice row, int encoding);

#endif
