/*
 * bytes.c
 *		Numbers, strings, flags and runs of integers as stored bytes.
 *
 * A run of integers is a base and, for each integer, an unsigned distance of
 * zero to eight bytes: from the base, or from the integer before it less the
 * least such step.  Whole bytes keep both directions at one load and one store
 * a value.  All arithmetic wraps, so any int64 values will do.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "batch/bytes.h"
#include "batch/encoding.h"
#include "shared/simd.h"

/* A run begins with its width in bytes, and this bit if it holds steps. */
#define RUN_OF_STEPS 0x10

#ifdef WORDS_BIGENDIAN
#define LITTLE_ENDIAN_64(word) pg_bswap64(word)
#else
#define LITTLE_ENDIAN_64(word) (word)
#endif

void
weir_bytes_damaged(const char *what)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored rows are damaged"),
			errdetail_internal("%s", what));
}

void
weir_bytes_put_number(StringInfo out, uint64 number)
{
	for (; number >= 0x80; number >>= 7)
		*weir_bytes_extend(out, 1) = (char) (number | 0x80);
	*weir_bytes_extend(out, 1) = (char) number;
}

uint64
weir_bytes_get_number(ByteReader *in, uint64 most)
{
	uint64 number = 0;

	for (int shift = 0; shift < 64; shift += 7)
	{
		uint8 byte = *weir_bytes_take(in, 1);

		number |= (uint64) (byte & 0x7F) << shift;
		if (number > most)
			break;
		if (byte < 0x80)
			return number;
	}
	weir_bytes_damaged("A number is out of range.");
}

void
weir_bytes_put_string(StringInfo out, const char *string)
{
	int len = strlen(string);

	weir_bytes_put_number(out, len);
	memcpy(weir_bytes_extend(out, len), string, len);
}

char *
weir_bytes_get_string(ByteReader *in)
{
	Size len = weir_bytes_get_number(in, PG_INT32_MAX);

	return weir_encoding_adopt_string(pnstrdup(weir_bytes_take(in, len), len));
}

void
weir_bytes_put_flags(StringInfo out, const bool *flags, int count)
{
	char *bits = weir_bytes_extend(out, (count + 7) / 8);

	memset(bits, 0, (count + 7) / 8);
	for (int i = 0; i < count; i++)
		bits[i >> 3] |= flags[i] << (i & 7);
}

bool *
weir_bytes_get_flags(ByteReader *in, int count)
{
	const char *bits = weir_bytes_take(in, ((Size) count + 7) / 8);
	bool *flags = palloc(count);

	for (int i = 0; i < count; i++)
		flags[i] = bits[i >> 3] >> (i & 7) & 1;
	return flags;
}

/* The sign goes into the lowest bit, so that small negative numbers are short too. */
static void
put_signed(StringInfo out, int64 number)
{
	weir_bytes_put_number(out, (uint64) number << 1 ^ (number < 0 ? PG_UINT64_MAX : 0));
}

static uint64
get_signed(ByteReader *in)
{
	uint64 folded = weir_bytes_get_number(in, PG_UINT64_MAX);

	return folded >> 1 ^ -(folded & 1);
}

static int
width_of_span(int64 least, int64 greatest)
{
	if (greatest <= least)
		return 0;
	return pg_leftmost_one_pos64((uint64) greatest - (uint64) least) / 8 + 1;
}

/* Writes eight bytes, of which the next value overwrites those beyond the width. */
static inline void
store_distance(char *at, uint64 distance)
{
	distance = LITTLE_ENDIAN_64(distance);
	memcpy(at, &distance, sizeof(distance));
}

void
weir_bytes_put_integers(StringInfo out, const int64 *integers, int count)
{
	const uint64 *words = (const uint64 *) integers;
	int64 least = integers[0];
	int64 greatest = integers[0];
	int64 least_step = PG_INT64_MAX;
	int64 greatest_step = PG_INT64_MIN;
	int width;
	bool steps;
	char *at;

	for (int i = 1; i < count; i++)
	{
		int64 step = (int64) (words[i] - words[i - 1]);

		least = Min(least, integers[i]);
		greatest = Max(greatest, integers[i]);
		least_step = Min(least_step, step);
		greatest_step = Max(greatest_step, step);
	}
	steps = width_of_span(least_step, greatest_step) < width_of_span(least, greatest);
	width = steps ? width_of_span(least_step, greatest_step) : width_of_span(least, greatest);

	*weir_bytes_extend(out, 1) = (char) (width | (steps ? RUN_OF_STEPS : 0));
	put_signed(out, steps ? integers[0] : least);
	if (steps)
		put_signed(out, least_step);
	if (width == 0)
		return;

	at = weir_bytes_extend(out, (count - steps) * width + sizeof(uint64));
	out->len -= sizeof(uint64);
	if (steps)
		for (int i = 1; i < count; i++, at += width)
			store_distance(at, words[i] - words[i - 1] - least_step);
	else
		for (int i = 0; i < count; i++, at += width)
			store_distance(at, words[i] - least);
}

/* One of count distances.  All but the last seven have eight bytes to load. */
static inline uint64
load_distance(const char *distances, int width, int place, int count)
{
	const char *at = distances + (Size) place * width;
	uint64 distance = 0;

	if (likely(place < count - 7))
		return LITTLE_ENDIAN_64(weir_bytes_load64(at)) & PG_UINT64_MAX >> (64 - 8 * width);
	for (int i = 0; i < width; i++)
		distance |= (uint64) (uint8) at[i] << 8 * i;
	return distance;
}

/* For the widths that the processor can widen many at a time. */
static pg_attribute_always_inline void
widen_distances(const char *restrict at, int width, uint64 base, uint64 *restrict words, int count)
{
	WEIR_UNROLLED
	for (Size i = 0; i < count; i++)
	{
		uint16 half;

		if (width == sizeof(half))
			memcpy(&half, at + i * width, sizeof(half));
		words[i] = base + (width == 1	? (uint8) at[i]
						   : width == 2 ? half
										: weir_bytes_load32(at + i * width));
	}
}

WEIR_SIMD static void
get_distances(ByteReader *in, int width, uint64 base, uint64 *words, int count)
{
	const char *at = weir_bytes_take(in, (Size) count * width);
	int i = 0;

	switch (width)
	{
		case 0:
			for (; i < count; i++)
				words[i] = base;
			return;
		case 1:
			widen_distances(at, 1, base, words, count);
			return;
#ifndef WORDS_BIGENDIAN
		case 2:
			widen_distances(at, 2, base, words, count);
			return;
		case 4:
			widen_distances(at, 4, base, words, count);
			return;
#endif
		default:
			break;
	}

	for (; i < count; i++)
		words[i] = base + load_distance(at, width, i, count);
}

WEIR_SIMD static void
count_in_steps(uint64 first, uint64 step, uint64 *words, int count)
{
	WEIR_UNROLLED
	for (int i = 0; i < count; i++, first += step)
		words[i] = first;
}

bool
weir_bytes_get_integers(ByteReader *in, int64 *integers, int count, int64 least, int64 greatest)
{
	uint64 *words = (uint64 *) integers;
	uint8 form = *weir_bytes_take(in, 1);
	int width = form & ~RUN_OF_STEPS;
	uint64 base = get_signed(in);

	Assert(count > 0);
	if (width > 8)
		weir_bytes_damaged("Integers have an impossible width.");
	if (!(form & RUN_OF_STEPS))
	{
		get_distances(in, width, base, words, count);
		return width < 8 && (int64) base >= least && (int64) base <= greatest &&
			   (uint64) greatest - base >= ((uint64) 1 << 8 * width) - 1;
	}
	if (width == 0)
	{
		count_in_steps(base, get_signed(in), words, count);
		return false;
	}
	words[0] = base;
	get_distances(in, width, get_signed(in), words + 1, count - 1);
	WEIR_UNROLLED
	for (int i = 1; i < count; i++)
		words[i] = base += words[i];
	return false;
}

WEIR_SIMD static void
pick_in_steps(uint64 first, uint64 step, const int32 *places, Size nplaces, uint64 *words)
{
	for (Size i = 0; i < nplaces; i++)
		words[i] = first + step * (uint32) places[i];
}

bool
weir_bytes_pick_integers(ByteReader *in, int count, const int32 *places, int nplaces,
						 int64 *integers)
{
	ByteReader run = *in;
	uint8 form = *weir_bytes_take(&run, 1);
	uint64 base = get_signed(&run);
	uint64 *words = (uint64 *) integers;

	if (form == 0 || form == RUN_OF_STEPS)
		pick_in_steps(base, form == 0 ? 0 : get_signed(&run), places, nplaces, words);
	else if (form <= sizeof(uint64))
	{
		const char *at = weir_bytes_take(&run, (Size) count * form);

		for (int i = 0; i < nplaces; i++)
			words[i] = base + load_distance(at, form, places[i], count);
	}
	else
		return false;
	*in = run;
	return true;
}

/* Returns the greatest. */
WEIR_SIMD static uint8
widen_codes(const uint8 *restrict bytes, uint16 *restrict codes, int count)
{
	uint8 greatest = 0;

	for (int i = 0; i < count; i++)
	{
		greatest = Max(greatest, bytes[i]);
		codes[i] = bytes[i];
	}
	return greatest;
}

/* Returns whether all are below ncodes. */
WEIR_SIMD static bool
narrow_codes(const int64 *restrict wide, uint16 *restrict codes, int count, int ncodes)
{
	uint64 signs = 0;

	for (int i = 0; i < count; i++)
	{
		signs |= wide[i] | (ncodes - 1 - (uint64) wide[i]);
		codes[i] = (uint16) wide[i];
	}
	return (int64) signs >= 0;
}

void
weir_bytes_get_codes(ByteReader *in, uint16 *codes, int count, int ncodes)
{
	ByteReader run = *in;
	bool fit;

	/* Those of a small dictionary are one byte each, from a base of 0. */
	if (*weir_bytes_take(&run, 1) == 1 && get_signed(&run) == 0)
	{
		fit = widen_codes((const uint8 *) weir_bytes_take(&run, count), codes, count) < ncodes;
		*in = run;
	}
	else
	{
		int64 *wide = palloc(count * sizeof(int64));

		(void) weir_bytes_get_integers(in, wide, count, 0, 0);
		fit = narrow_codes(wide, codes, count, ncodes);
		pfree(wide);
	}
	if (!fit)
		weir_bytes_damaged("A code is not in its dictionary.");
}
