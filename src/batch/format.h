/*
 * format.h
 *		What a RowFormat knows about its columns.
 *
 * Private to this directory.  A row is a bit for each field, set if it is NULL,
 * and then the other fields' values as value.h stores them.  In a compact format, an
 * integer, date or time takes only the bytes that it needs instead.
 */
#ifndef WEIR_BATCH_FORMAT_H
#define WEIR_BATCH_FORMAT_H

#include "port/pg_bitutils.h"
#include "utils/sortsupport.h"

#include "batch/row.h"
#include "batch/value.h"

/* How a sort column is compared. */
typedef enum FieldOrder
{
	ORDER_INTEGER,
	ORDER_FLOAT,
	ORDER_BYTES,
	ORDER_FUNCTION
} FieldOrder;

/* The ways of storing a value that have loops of their own. */
typedef enum FieldForm
{
	FIELD_WORD64,
	FIELD_WORD32,
	FIELD_NUMBER,
	FIELD_VARLENA,
	FIELD_OTHER
} FieldForm;

typedef struct Field
{
	int column;
	const ValueType *type;
	FieldForm form;
	bool dropped; /* and so always NULL */
	Oid collation;
	bool exact;

	/* For a sort column. */
	FieldOrder order;
	SortSupport sort;
} Field;

struct RowFormat
{
	int nfields;
	int nsort;
	int null_bytes;
	bool exact;
	MemoryContext scratch; /* for calls of the types' functions; NULL if none is needed */
	Field fields[FLEXIBLE_ARRAY_MEMBER];
};

static inline bool
weir_field_isnull(const char *nulls, int field)
{
	return nulls[field >> 3] >> (field & 7) & 1;
}

static inline bool
weir_field_is_float(const Field *field)
{
	return field->type->type == FLOAT8OID || field->type->type == FLOAT4OID;
}

/*
 * Stores 0, -1, 1, -2 and so on as the numbers of bytes.h from 0 up.  Returns their length,
 * and with a NULL at only that.
 */
static inline int
weir_field_put_number(int64 value, char *at)
{
	uint64 number = (uint64) value << 1 ^ (uint64) (value >> 63);
	int len = pg_leftmost_one_pos64(number | 1) / 7 + 1;

	if (at == NULL)
		return len;
	for (int i = 1; i < len; i++, number >>= 7)
		*at++ = (char) (number | 0x80);
	*at = (char) number;
	return len;
}

static inline int64
weir_field_get_number(ByteReader *in)
{
	uint64 number = weir_bytes_get_number(in, PG_UINT64_MAX);

	return (int64) (number >> 1 ^ -(number & 1));
}

#endif
