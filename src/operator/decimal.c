/*
 * decimal.c
 *		Writes an integer and a decimal scale as a numeric.
 */
#include "postgres.h"

#include "operator/decimal.h"

/* The 19 digits of an int64 may begin and end within a digit of the numeric. */
#define MAX_WORDS 6

bool
weir_decimal_write(Decimal decimal, char *room)
{
	uint64 rest = decimal.mantissa < 0 ? -(uint64) decimal.mantissa : (uint64) decimal.mantissa;
	int scale = (int) decimal.scale;
	uint16 *words = (uint16 *) (room + VARHDRSZ);
	uint16 digits[MAX_WORDS]; /* the least first */
	int ndigits = 0;
	int least = 0;
	int weight;

	StaticAssertStmt(VARHDRSZ + (1 + MAX_WORDS) * sizeof(uint16) <= WEIR_DECIMAL_BYTES,
					 "a numeric must fit its room");
	if (decimal.mantissa != (int64) decimal.mantissa || decimal.scale > NUMERIC_SHORT_MAX_SCALE)
		return false;

	/* At scale 2, the .60 of 12345.60 becomes the digit 6000. */
	if (scale % 4 != 0 && rest > 0)
	{
		uint64 whole = scale % 4 == 1 ? rest / 10 : scale % 4 == 2 ? rest / 100 : rest / 1000;
		uint64 unit = scale % 4 == 1 ? 10 : scale % 4 == 2 ? 100 : 1000;

		digits[ndigits++] = (uint16) ((rest - whole * unit) * (10000 / (uint32) unit));
		rest = whole;
	}
	for (; rest > 0; rest /= 10000)
		digits[ndigits++] = (uint16) (rest % 10000);
	while (least < ndigits && digits[least] == 0)
		least++;
	weight = ndigits > 0 ? ndigits - 1 - (scale + 3) / 4 : 0;

	SET_VARSIZE(room, VARHDRSZ + (1 + ndigits - least) * sizeof(uint16));
	*words++ = NUMERIC_FORM_SHORT | (decimal.mantissa < 0 ? NUMERIC_SHORT_NEGATIVE : 0) |
			   scale << NUMERIC_SHORT_SCALE_SHIFT | (weight & 0x7F);
	while (ndigits > least)
		*words++ = digits[--ndigits];
	return true;
}
