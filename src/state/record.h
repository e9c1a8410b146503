/*
 * record.h
 *		A state entry as stored bytes, in the journal and in runs alike.
 */
#ifndef WEIR_STATE_RECORD_H
#define WEIR_STATE_RECORD_H

#include "lib/stringinfo.h"

#include "shared/slice.h"

/* A space's number is its owner plus WEIR_MAX_OWNERS for each space the owner made before. */
#define WEIR_SPACE_BITS 26

#define WEIR_VARINT_MAX_BYTES 10

/* A stored row begins with this many bytes: its format version and its checksum. */
#define WEIR_SEAL_BYTES 8

typedef struct Record
{
	uint32 hash;
	uint32 space;
	Slice key;
	Slice value; /* none in the record of a deletion */
	bool hides;	 /* a deletion in the journal, of an entry that a run may have */
	bool packed; /* in a run: the value is compressed; see packing.h */
} Record;

/* About what a record adds to its key and value. */
#define WEIR_RECORD_OVERHEAD_BYTES 8

extern void weir_record_write(const Record *record, StringInfo out);

/* Returns the bytes read, or 0 if the record does not end within them.  It points into them. */
extern int weir_record_read(Slice bytes, Record *record);

/* Fills in the seal at the start of a row.  place ties the checksum to the row's key. */
extern void weir_record_seal(char *row, int len, int64 place);

/* Checks a row's seal, and returns what follows it. */
extern Slice weir_record_unseal(Slice row, int64 place);

/* Whether a row that has passed that check is one of release 0.1. */
extern bool weir_record_is_of_0_1(Slice row);

extern void weir_record_damaged(const char *detail) __attribute__((noreturn, cold));
extern void weir_record_missing(const char *detail) __attribute__((noreturn, cold));

/* The order of a run.  Records are of one entry if they compare equal. */
static inline int
weir_record_order(const Record *a, const Record *b)
{
	if (a->hash != b->hash)
		return a->hash < b->hash ? -1 : 1;
	if (a->space != b->space)
		return a->space < b->space ? -1 : 1;
	if (a->key.len != b->key.len)
		return a->key.len < b->key.len ? -1 : 1;
	return memcmp(a->key.data, b->key.data, a->key.len);
}

typedef void (*RecordVisit)(void *arg, const Record *record);

static inline char *
weir_varint_write(char *out, uint64 number)
{
	for (; number >= 0x80; number >>= 7)
		*out++ = (char) (number | 0x80);
	*out++ = (char) number;
	return out;
}

/* Returns the byte after the number, or NULL if it does not end before end. */
static inline const char *
weir_varint_read(const char *in, const char *end, uint64 *number)
{
	*number = 0;
	for (int shift = 0; in < end && shift < 64; shift += 7)
	{
		uint8 byte = (uint8) *in++;

		*number |= (uint64) (byte & 0x7F) << shift;
		if (byte < 0x80)
			return in;
	}
	return NULL;
}

#endif
