/*
 * packing.c
 *		Compresses the long values of a run, such as the nodes of lists.
 *
 * A byte of a run goes to the WAL and to a page, and again with each merge.  That costs several
 * times what LZ4 does, but less than pglz, so a server without LZ4 packs nothing.  It must
 * still read what it gets from a dump or a primary, and so unpacking uses no library.
 */
#include "postgres.h"

#include "access/toast_compression.h"
#include "access/toast_internals.h"

#include "compat.h"
#include "state/packing.h"

/* After so many failures in a row, only one value in so many is tried. */
#define PATIENCE 16

/* Packing a value takes two more copies of it in memory. */
#define PACKED_MOST_BYTES (16 * 1024 * 1024)

#define LENGTH_BYTES ((int) sizeof(int32))

/* Of LZ4's block format. */
#define LEAST_MATCH_BYTES 4
#define LONG_LENGTH 15

/* NULL unless it saves a quarter. */
static struct varlena *
compress(Slice value)
{
#ifdef USE_LZ4
	struct varlena *plain = palloc(VARHDRSZ + value.len);
	struct varlena *packed;

	SET_VARSIZE(plain, VARHDRSZ + value.len);
	memcpy(VARDATA(plain), value.data, value.len);
	packed = (struct varlena *) DatumGetPointer(
		toast_compress_datum(PointerGetDatum(plain), TOAST_LZ4_COMPRESSION));
	pfree(plain);
	if (packed != NULL && VARSIZE(packed) <= value.len - value.len / 4)
		return packed;
	if (packed != NULL)
		pfree(packed);
#endif
	return NULL;
}

Record
weir_packer_pack(Packer *packer, const Record *record)
{
	Record result = *record;
	bool is_tried = packer->failures < PATIENCE || packer->failures % PATIENCE == 0;

	if (record->packed || record->value.len < WEIR_PACKED_LEAST_BYTES ||
		record->value.len > PACKED_MOST_BYTES)
		return result;
	if (packer->last != NULL)
		pfree(packer->last);
	packer->last = is_tried ? compress(record->value) : NULL;
	packer->failures = packer->last != NULL ? 0 : packer->failures + 1;
	if (packer->last != NULL)
	{
		/* The length takes the place of the end of TOAST's header. */
		char *start = (char *) packer->last + VARHDRSZ_COMPRESSED - LENGTH_BYTES;

		memcpy(start, &record->value.len, LENGTH_BYTES);
		result.value =
			WEIR_SLICE(start, VARSIZE(packer->last) - VARHDRSZ_COMPRESSED + LENGTH_BYTES);
		result.packed = true;
	}
	return result;
}

static void damaged(void) __attribute__((noreturn, cold));

static void
damaged(void)
{
	weir_record_damaged("A compressed entry cannot be unpacked.");
}

int
weir_record_unpacked_len(const Record *record)
{
	int32 len = 0;

	if (record->value.len > LENGTH_BYTES)
		memcpy(&len, record->value.data, LENGTH_BYTES);
	if (len <= 0 || len > PACKED_MOST_BYTES)
		damaged();
	return len;
}

/* A length is half of a token.  If that is full, bytes add to it until one is not. */
static inline int64
read_length(int half, const uint8 **in, const uint8 *end)
{
	int64 len = half;

	for (bool more = half == LONG_LENGTH; more; more = *(*in)++ == PG_UINT8_MAX)
	{
		if (*in == end)
			damaged();
		len += **in;
	}
	return len;
}

/*
 * A block is a series of a token, some bytes to copy, and a match: how far back in the output to
 * copy further bytes from.  The last has no match.
 */
static void
unpack(const uint8 *in, const uint8 *in_end, char *start, const char *end)
{
	char *out = start;

	while (in < in_end)
	{
		int token = *in++;
		int64 len = read_length(token >> 4, &in, in_end);
		const char *from;
		int distance;

		if (len > in_end - in || len > end - out)
			damaged();
		out = (char *) memcpy(out, in, len) + len;
		in += len;
		if (in_end - in < 2)
			break;

		distance = in[0] | in[1] << 8;
		in += 2;
		len = read_length(token & LONG_LENGTH, &in, in_end) + LEAST_MATCH_BYTES;
		if (distance == 0 || distance > out - start || len > end - out)
			damaged();

		/* A match may run into its own output: 6 bytes from 2 back make "ab" into "abababab". */
		for (from = out - distance; len > 0;)
		{
			int64 piece = Min(len, out - from);

			out = (char *) memcpy(out, from, piece) + piece;
			len -= piece;
		}
	}
	if (in != in_end || out != end)
		damaged();
}

Slice
weir_record_copy_value(const Record *record)
{
	const uint8 *stored = (const uint8 *) record->value.data;
	int len = weir_record_value_len(record);
	char *copy = palloc(len);

	if (record->packed)
		unpack(stored + LENGTH_BYTES, stored + record->value.len, copy, copy + len);
	else
		memcpy(copy, stored, len);
	return WEIR_SLICE(copy, len);
}
