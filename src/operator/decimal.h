/*
 * decimal.h
 *		A numeric of moderate size as an integer and a decimal scale.
 *
 * Values are read and written in numeric's on-disk format, which pg_upgrade keeps
 * stable.  The short form is 16 bits of sign, scale and weight, and then digits in
 * base 10000 with no zeros at either end.  So 12345.60 has scale 2, weight 1 and the
 * digits 1, 2345, 6000.
 */
#ifndef WEIR_OPERATOR_DECIMAL_H
#define WEIR_OPERATOR_DECIMAL_H

#include "compat.h"

#ifndef HAVE_INT128
#error "Weir needs a compiler with 128-bit integers"
#endif

/* The first 16 bits of a numeric. */
#define NUMERIC_HEADER_FORM 0xC000
#define NUMERIC_FORM_SHORT 0x8000
#define NUMERIC_FORM_SPECIAL 0xC000
#define NUMERIC_SPECIAL_INFINITE 0x1000
#define NUMERIC_SHORT_NEGATIVE 0x2000 /* also of an infinity */
#define NUMERIC_SHORT_SCALE_SHIFT 7
#define NUMERIC_SHORT_MAX_SCALE 0x3F

/* The most decimal digits of a mantissa that is read or rescaled. */
#define WEIR_DECIMAL_DIGITS 36

/* The most that weir_decimal_write() needs, which is a multiple of any alignment. */
#define WEIR_DECIMAL_BYTES 24

typedef struct Decimal
{
	int128 mantissa;
	int64 scale;
} Decimal;

static inline int128
weir_power_of_ten(int exponent)
{
	int128 power = 1;

	while (exponent-- > 0)
		power *= 10;
	return power;
}

static inline int16
weir_numeric_word(Datum value, int i)
{
	int16 word;

	memcpy(&word, VARDATA_ANY(DatumGetPointer(value)) + i * sizeof(word), sizeof(word));
	return word;
}

/* Returns whether a numeric is finite and its mantissa fits.  Sets the scale of any finite one. */
static inline bool
weir_decimal_read(Datum value, Decimal *decimal)
{
	int nwords = VARSIZE_ANY_EXHDR(DatumGetPointer(value)) / sizeof(int16);
	uint16 header = weir_numeric_word(value, 0);
	int weight = (header & 0x3F) - (header & 0x40); /* of the first digit */
	int128 mantissa = 0;
	int excess;

	if ((header & NUMERIC_HEADER_FORM) != NUMERIC_FORM_SHORT)
	{
		decimal->scale = header & ~NUMERIC_HEADER_FORM;
		return false;
	}
	decimal->scale = (header >> NUMERIC_SHORT_SCALE_SHIFT) & NUMERIC_SHORT_MAX_SCALE;
	if (4 * Max(weight + 1, 0) + decimal->scale > WEIR_DECIMAL_DIGITS - 3)
		return false;

	/* The last digit may reach past the scale, with zeros, or stop short of it. */
	excess = 4 * (nwords - 2 - weight) - decimal->scale;
	for (int i = 1; i < nwords - 1; i++)
		mantissa = mantissa * 10000 + weir_numeric_word(value, i);
	if (nwords > 1)
	{
		int last = weir_numeric_word(value, nwords - 1);

		if (excess <= 0)
			mantissa = (mantissa * 10000 + last) * weir_power_of_ten(-excess);
		else if (excess == 1)
			mantissa = mantissa * 1000 + last / 10;
		else if (excess == 2)
			mantissa = mantissa * 100 + last / 100;
		else
			mantissa = mantissa * 10 + last / 1000;
	}
	decimal->mantissa = header & NUMERIC_SHORT_NEGATIVE ? -mantissa : mantissa;
	return true;
}

/* Gives the one with the lesser scale that of the other.  Returns false if it does not fit. */
static inline bool
weir_decimal_align(Decimal *a, Decimal *b)
{
	Decimal *coarse = a->scale < b->scale ? a : b;
	int64 scale = Max(a->scale, b->scale);
	int128 mantissa;

	if (a->scale == b->scale)
		return true;
	if (scale - coarse->scale > WEIR_DECIMAL_DIGITS ||
		__builtin_mul_overflow(coarse->mantissa, weir_power_of_ten(scale - coarse->scale),
							   &mantissa))
		return false;
	*coarse = (Decimal){mantissa, scale};
	return true;
}

/*
 * Makes a numeric in aligned room, with the very bytes that PostgreSQL would give it.  Returns
 * false if the mantissa needs more than 64 bits, or the scale is beyond the short form.
 */
extern bool weir_decimal_write(Decimal decimal, char *room);

#endif
