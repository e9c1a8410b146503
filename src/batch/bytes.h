/*
 * bytes.h
 *		Writing, checked reading and hashing of stored bytes.
 *
 * Private to this directory.  Nothing here assumes alignment, and no read goes
 * past the end of its input.
 */
#ifndef WEIR_BATCH_BYTES_H
#define WEIR_BATCH_BYTES_H

#include "lib/stringinfo.h"

#include "shared/slice.h"

typedef struct ByteReader
{
	const char *at;
	const char *end;
} ByteReader;

extern void weir_bytes_damaged(const char *what) __attribute__((noreturn, cold));

/* Numbers take seven bits a byte; strings are a number and that many bytes. */
extern void weir_bytes_put_number(StringInfo out, uint64 number);
extern uint64 weir_bytes_get_number(ByteReader *in, uint64 most);
extern void weir_bytes_put_string(StringInfo out, const char *string);
extern char *weir_bytes_get_string(ByteReader *in);

/* A run of integers, each stored in as few bytes as their spread or their steps need. */
extern void weir_bytes_put_integers(StringInfo out, const int64 *integers, int count);

/* Returns whether the form of the run shows that all are from least to greatest. */
extern bool weir_bytes_get_integers(ByteReader *in, int64 *integers, int count, int64 least,
									int64 greatest);

/*
 * Reads only those at some places, of a run of count.  Returns false, and has read nothing,
 * if the run is in a form where that would save no work.
 */
extern bool weir_bytes_pick_integers(ByteReader *in, int count, const int32 *places, int nplaces,
									 int64 *integers);

/* Reads a run of integers that must be below ncodes. */
extern void weir_bytes_get_codes(ByteReader *in, uint16 *codes, int count, int ncodes);

/* A bit for each flag. */
extern void weir_bytes_put_flags(StringInfo out, const bool *flags, int count);
extern bool *weir_bytes_get_flags(ByteReader *in, int count);

static inline ByteReader
weir_bytes_reader(Slice bytes)
{
	return (ByteReader){bytes.data, bytes.data + bytes.len};
}

static inline const char *
weir_bytes_take(ByteReader *in, Size len)
{
	const char *start = in->at;

	if (unlikely(len > (Size) (in->end - start)))
		weir_bytes_damaged("A value runs past the end of the data.");
	in->at += len;
	return start;
}

/* Appends len bytes for the caller to fill.  Unlike StringInfo's own, it adds no terminator. */
static inline char *
weir_bytes_extend(StringInfo out, int len)
{
	if (unlikely(len >= out->maxlen - out->len))
		enlargeStringInfo(out, len);
	out->len += len;
	return out->data + out->len - len;
}

static inline uint64
weir_bytes_load64(const char *at)
{
	uint64 word;

	memcpy(&word, at, sizeof(word));
	return word;
}

static inline uint32
weir_bytes_load32(const char *at)
{
	uint32 word;

	memcpy(&word, at, sizeof(word));
	return word;
}

/*
 * memcpy() for a value with a short header.  Where GCC can tell that a length is that small, it
 * turns memcpy() into "rep movs", which takes several times as long as this just to start.
 */
static inline void
weir_bytes_copy_short(char *to, const char *from, Size len)
{
	if (len >= 16)
	{
		for (Size i = 0; i < len - 16; i += 16)
			memcpy(to + i, from + i, 16);
		memcpy(to + len - 16, from + len - 16, 16);
	}
	else if (len >= 8)
	{
		memcpy(to, from, 8);
		memcpy(to + len - 8, from + len - 8, 8);
	}
	else if (len >= 4)
	{
		memcpy(to, from, 4);
		memcpy(to + len - 4, from + len - 4, 4);
	}
	else if (len > 0)
	{
		to[0] = from[0];
		to[len / 2] = from[len / 2];
		to[len - 1] = from[len - 1];
	}
}

/* A word that, together with the length, tells apart all strings of up to eight bytes. */
static inline uint64
weir_bytes_load_short(const char *at, int len)
{
	if (len >= 4)
		return weir_bytes_load32(at) | (uint64) weir_bytes_load32(at + len - 4) << 32;
	if (len > 0)
		return (uint8) at[0] | (uint8) at[len / 2] << 8 | (uint8) at[len - 1] << 16;
	return 0;
}

/* Hashes reach the disk, so changing either function below changes the stored format. */
static inline uint64
weir_hash_mix(uint64 hash, uint64 word)
{
	hash = (hash ^ word) * UINT64CONST(0x9E3779B97F4A7C15);
	return hash ^ hash >> 32;
}

static inline uint64
weir_hash_bytes(Slice bytes)
{
	uint64 hash = weir_hash_mix(0, bytes.len);

	if (bytes.len <= 8)
		hash = weir_hash_mix(hash, weir_bytes_load_short(bytes.data, bytes.len));
	else
	{
		for (int i = 0; i < bytes.len - 8; i += 8)
			hash = weir_hash_mix(hash, weir_bytes_load64(bytes.data + i));
		hash = weir_hash_mix(hash, weir_bytes_load64(bytes.data + bytes.len - 8));
	}
	return weir_hash_mix(hash, 0);
}

static inline bool
weir_bytes_equal(Slice a, Slice b)
{
	if (a.len != b.len)
		return false;
	if (a.len <= 8)
		return weir_bytes_load_short(a.data, a.len) == weir_bytes_load_short(b.data, a.len);
	return memcmp(a.data, b.data, a.len) == 0;
}

/* Orders by bytes, and a prefix first. */
static inline int
weir_bytes_compare(Slice a, Slice b)
{
	int order = memcmp(a.data, b.data, Min(a.len, b.len));

	if (order != 0)
		return order < 0 ? -1 : 1;
	return (a.len > b.len) - (a.len < b.len);
}

#endif
