/*
 * value.h
 *		One value as stored bytes, and as a key.
 *
 * Most types are stored as they are in memory.  Those whose values hold OIDs
 * that a restore would change are packed into a form that holds none.  A value
 * of varying length, and any packed one, is framed as a varlena, with a short
 * header whenever that fits.
 */
#ifndef WEIR_BATCH_VALUE_H
#define WEIR_BATCH_VALUE_H

#include "batch/bytes.h"
#include "compat.h"

typedef enum ValueKind
{
	VALUE_WORD,	   /* passed by value */
	VALUE_FIXED,   /* passed by reference, of fixed length */
	VALUE_VARLENA, /* including arrays and ranges that hold only built-in OIDs */

	/* The rest are packed. */
	VALUE_CSTRING,
	VALUE_ENUM,
	VALUE_OBJECT, /* regclass and its like */
	VALUE_ARRAY,
	VALUE_RECORD,
	VALUE_RANGE,
	VALUE_MULTIRANGE
} ValueKind;

typedef struct ValueType
{
	Oid declared;
	Oid type; /* the same, or a domain's base type */
	ValueKind kind;
	int16 len;
	bool byval;
	char align;
	bool short_header; /* whether the type's functions accept one */
	Oid element;	   /* of an array; a range's subtype; a multirange's range */
	uint16 tag;		   /* stored beside values, to notice that a type has been swapped */
	bool valid;
} ValueType;

typedef enum ValueUse
{
	VALUE_FOR_STATE, /* equal values must give equal bytes, in any database */
	VALUE_FOR_LOG	 /* bytes are never compared */
} ValueUse;

/* The result lasts as long as the process. */
extern const ValueType *weir_value_type(Oid declared);

/* The value may be toasted. */
extern void weir_value_write_any(const ValueType *type, Datum value, ValueUse use, StringInfo out);

/* The result points into the input, or is in the current context. */
extern Datum weir_value_read_any(const ValueType *type, ByteReader *in);

extern void weir_value_check_tag(const ValueType *type, uint64 tag);

/* For regclass and its like.  Names have their schema; NULL and InvalidOid stand for none. */
extern bool weir_names_is_object_type(Oid type);
extern char *weir_names_of(Oid type, Oid object);
extern Oid weir_names_find(Oid type, const char *name);

/* Differs after any restore, even into the same database.  Never zero. */
extern uint64 weir_names_database_stamp(void);

/* The unframed forms of packed kinds: in names.c and in nested.c. */
extern void weir_names_pack(const ValueType *type, Datum value, ValueUse use, StringInfo out);
extern Datum weir_names_unpack(const ValueType *type, ByteReader *in);
extern void weir_nested_pack(const ValueType *type, Datum value, ValueUse use, StringInfo out);
extern Datum weir_nested_unpack(const ValueType *type, ByteReader *in);

/* Equality as GROUP BY has it, in equality.c.  These may leave memory allocated. */
extern bool weir_value_is_exact(const ValueType *type, Oid collation);
extern bool weir_value_equal(const ValueType *type, Oid collation, Datum a, Datum b);
extern uint32 weir_value_hash(const ValueType *type, Oid collation, Datum value);

/* A by-value datum as the signed integer of its width. */
static inline int64
weir_value_word(Datum value, int len)
{
	return (int64) ((uint64) value << (64 - 8 * len)) >> (64 - 8 * len);
}

/* The bytes in memory of a plain value that is passed by reference, without a header. */
static inline Slice
weir_value_image(Datum value, int len)
{
	const char *pointer = DatumGetPointer(value);

	if (len == -1)
		return weir_slice_varlena(pointer);
	return WEIR_SLICE(pointer, len > 0 ? len : strlen(pointer));
}

static inline int64
weir_value_load_word(const char *at, int len)
{
	int16 half;

	if (len == 8)
		return (int64) weir_bytes_load64(at);
	if (len == 4)
		return (int32) weir_bytes_load32(at);
	if (len == 1)
		return (int8) *at;
	memcpy(&half, at, sizeof(half));
	return half;
}

static pg_attribute_always_inline void
weir_value_write(const ValueType *type, Datum value, ValueUse use, StringInfo out)
{
	const char *pointer = DatumGetPointer(value);

	if (type->kind == VALUE_WORD && type->len == 8)
		memcpy(weir_bytes_extend(out, 8), &value, 8);
	else if (type->kind == VALUE_WORD && type->len == 4)
		memcpy(weir_bytes_extend(out, 4), &(int32){DatumGetInt32(value)}, 4);
	else if (type->kind == VALUE_VARLENA && VARATT_IS_SHORT(pointer) &&
			 !VARATT_IS_EXTERNAL(pointer))
		weir_bytes_copy_short(weir_bytes_extend(out, VARSIZE_SHORT(pointer)), pointer,
							  VARSIZE_SHORT(pointer));
	else
		weir_value_write_any(type, value, use, out);
}

/* Passes over a framed value, and returns what is in the frame. */
static inline Slice
weir_value_take_framed(ByteReader *in)
{
	const char *start = weir_bytes_take(in, 1);
	Size len;

	if (VARATT_IS_SHORT(start))
		len = (Size) VARSIZE_SHORT(start) - VARHDRSZ_SHORT;
	else
	{
		varattrib_4b header;

		weir_bytes_take(in, VARHDRSZ - 1);
		memcpy(&header, start, VARHDRSZ);
		len = VARATT_IS_4B_U(&header) ? (Size) VARSIZE(&header) - VARHDRSZ : SIZE_MAX;
	}
	return WEIR_SLICE(weir_bytes_take(in, len), len);
}

/* Passes over any value, and returns its bytes without a frame. */
static inline Slice
weir_value_take(const ValueType *type, ByteReader *in)
{
	if (type->kind == VALUE_WORD || type->kind == VALUE_FIXED)
		return WEIR_SLICE(weir_bytes_take(in, type->len), type->len);
	return weir_value_take_framed(in);
}

static inline Datum
weir_value_read(const ValueType *type, ByteReader *in)
{
	const char *start = in->at;

	if (type->kind == VALUE_WORD)
		return (Datum) weir_value_load_word(weir_bytes_take(in, type->len), type->len);
	if (type->kind == VALUE_VARLENA && type->short_header && start < in->end &&
		VARATT_IS_SHORT(start))
	{
		weir_value_take_framed(in);
		return PointerGetDatum(start);
	}
	return weir_value_read_any(type, in);
}

#endif
