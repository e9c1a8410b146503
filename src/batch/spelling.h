/*
 * spelling.h
 *		The commonest spellings of numbers and times, read without a general parser.
 */
#ifndef WEIR_BATCH_SPELLING_H
#define WEIR_BATCH_SPELLING_H

#include "catalog/pg_type_d.h"
#include "datatype/timestamp.h"
#include "port/pg_bitutils.h"

/* So many digits fit an int64. */
#define WEIR_INTEGER_DIGITS 18

/*
 * Reads a value from text that ends in a zero byte at or after end.  Returns where
 * it stopped, or NULL for a type or a spelling that is left to the input function.
 */
extern const char *weir_spelling_scan(Oid type, int32 typmod, const char *at, const char *end,
									  Datum *value);

/* Appends digits to *number, which wraps if there are too many.  Returns their end. */
static inline const char *
weir_spelling_append_digits(const char *at, uint64 *number)
{
	uint64 sum = *number;

	for (; (uint8) (*at - '0') <= 9; at++)
		sum = sum * 10 + (*at - '0');
	*number = sum;
	return at;
}

/*
 * The same from zero, but the first eight digits are read as one word, with no branch on how many
 * there are.  "735,..." has three, so a shift makes it 0 0 0 0 0 7 3 5.  Adding neighbours in turn
 * gives 0 0 7 35, then 0 735, then 735.
 */
static inline const char *
weir_spelling_digits(const char *at, const char *end, uint64 *number)
{
	*number = 0;
#ifndef WORDS_BIGENDIAN
	if (likely(end - at >= 8))
	{
		const uint64 each = UINT64CONST(0x0101010101010101);
		uint64 word;
		uint64 others;
		int count;

		/* A byte above 9 gets its top bit.  A carry only spoils bytes after the first such. */
		memcpy(&word, at, sizeof(word));
		word ^= each * '0';
		others = (word | (word + each * (0x80 - 10))) & each * 0x80;
		count = others != 0 ? pg_rightmost_one_pos64(others) / 8 : 8;
		if (count == 0)
			return at;
		word <<= 64 - 8 * count;
		word = (word * 10 + (word >> 8)) & UINT64CONST(0x00FF00FF00FF00FF);
		word = (word * 100 + (word >> 16)) & UINT64CONST(0x0000FFFF0000FFFF);
		*number = (uint32) (word * 10000 + (word >> 32));
		at += count;
		if (likely(count < 8))
			return at;
	}
#endif
	return weir_spelling_append_digits(at, number);
}

/* The greatest value of an integer type, and 0 for any other type. */
static inline uint64
weir_spelling_greatest(Oid type)
{
	if (type == INT8OID)
		return PG_INT64_MAX;
	if (type == INT4OID)
		return PG_INT32_MAX;
	return type == INT2OID ? PG_INT16_MAX : 0;
}

/* What weir_spelling_scan() does for an integer type, for loops that cannot afford the call. */
static inline const char *
weir_spelling_integer(const char *at, const char *end, uint64 greatest, Datum *value)
{
	bool negative = *at == '-';
	const char *digits = at;
	uint64 number;

	if (unlikely(negative))
		digits++;
	at = weir_spelling_digits(digits, end, &number);
	if (unlikely(at == digits || at - digits > WEIR_INTEGER_DIGITS || number > greatest))
		return NULL;
	*value = Int64GetDatum(negative ? -(int64) number : (int64) number);
	return at;
}

static inline bool
weir_typmod_keeps_microseconds(int32 typmod)
{
	return typmod < 0 || typmod == MAX_TIMESTAMP_PRECISION;
}

#endif
