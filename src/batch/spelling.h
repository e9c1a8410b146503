/*
 * spelling.h
 *		The commonest spellings of numbers and times, read without a general parser.
 */
#ifndef WEIR_BATCH_SPELLING_H
#define WEIR_BATCH_SPELLING_H

#include "datatype/timestamp.h"

/*
 * Reads a value from text that ends in a zero byte at or after end.  Returns where
 * it stopped, or NULL for a type or a spelling that is left to the input function.
 */
extern const char *weir_spelling_scan(Oid type, int32 typmod, const char *at, const char *end,
									  Datum *value);

static inline bool
weir_typmod_keeps_microseconds(int32 typmod)
{
	return typmod < 0 || typmod == MAX_TIMESTAMP_PRECISION;
}

#endif
