/*
 * slice.h
 *		Byte strings that are passed around without being copied.
 */
#ifndef WEIR_SHARED_SLICE_H
#define WEIR_SHARED_SLICE_H

#include "port/pg_bswap.h"

#include "compat.h"

/* Bytes that belong to somebody else.  data is NULL for "none". */
typedef struct Slice
{
	const char *data;
	int len;
} Slice;

#define WEIR_SLICE(pointer, length) ((Slice){(const char *) (pointer), (int) (length)})
#define WEIR_SLICE_OF(buffer) WEIR_SLICE((buffer)->data, (buffer)->len)

/* What a text, bytea or the like holds.  It may have a short header, but must not be toasted. */
static inline Slice
weir_slice_varlena(const void *value)
{
	return WEIR_SLICE(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
}

/* The index'th of the int64s that a slice begins with. */
static inline int64
weir_slice_int64(Slice slice, int index)
{
	int64 value;

	memcpy(&value, slice.data + index * sizeof(value), sizeof(value));
	return value;
}

static inline Slice
weir_slice_after(Slice slice, Size skipped)
{
	return WEIR_SLICE(slice.data + skipped, slice.len - skipped);
}

static inline Slice
weir_slice_copy(Slice slice)
{
	return WEIR_SLICE(memcpy(palloc(slice.len), slice.data, slice.len), slice.len);
}

/* An empty slice may have no data. */
static inline bool
weir_slice_equal(Slice a, Slice b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

/* As memcmp(), and a prefix first.  Most slices differ so early that a call would cost more. */
static inline int
weir_slice_compare(Slice a, Slice b)
{
	int shorter = Min(a.len, b.len);
	int order;

	if (shorter < (int) sizeof(int64))
	{
		for (int i = 0; i < shorter; i++)
			if (a.data[i] != b.data[i])
				return (uint8) a.data[i] - (uint8) b.data[i];
		return a.len - b.len;
	}
	if (weir_slice_int64(a, 0) != weir_slice_int64(b, 0))
		return pg_ntoh64(weir_slice_int64(a, 0)) < pg_ntoh64(weir_slice_int64(b, 0)) ? -1 : 1;
	order = memcmp(a.data, b.data, shorter);
	return order != 0 ? order : a.len - b.len;
}

#endif
