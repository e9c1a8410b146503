/*
 * nested.c
 *		Arrays, records, ranges and multiranges, stored member by member.
 *
 * In memory each of these carries the OID of a type.  Stored, it is its shape
 * (dimensions, attributes or bounds), then its members.  The type comes from
 * the reader, except that an anonymous record must describe its attributes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"

#include "batch/encoding.h"
#include "batch/nested.h"
#include "compat.h"

static TypeCacheEntry *
range_entry(Oid range_type)
{
	return lookup_type_cache(range_type, TYPECACHE_RANGE_INFO);
}

/* The caller releases the result. */
static TupleDesc
record_descriptor(HeapTupleHeader record)
{
	return lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(record),
								  HeapTupleHeaderGetTypMod(record));
}

static Member *
array_members(const ValueType *type, Oid collation, ArrayType *array, int *count)
{
	const ValueType *element = weir_value_type(type->element);
	Datum *values;
	bool *isnull;
	Member *members;

	deconstruct_array(array, ARR_ELEMTYPE(array), element->len, element->byval, element->align,
					  &values, &isnull, count);
	members = palloc_extended(*count * sizeof(Member), MCXT_ALLOC_HUGE);
	for (int i = 0; i < *count; i++)
		members[i] = (Member){element, collation, values[i], isnull[i]};
	return members;
}

static Member *
record_members(HeapTupleHeader record, int *count)
{
	TupleDesc desc = record_descriptor(record);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(record), .t_data = record};
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));
	Member *members = palloc(desc->natts * sizeof(Member));

	heap_deform_tuple(&tuple, desc, values, isnull);
	*count = 0;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (!attribute->attisdropped)
			members[(*count)++] = (Member){weir_value_type(attribute->atttypid),
										   attribute->attcollation, values[i], isnull[i]};
	}
	while (*count > 0 && members[*count - 1].isnull)
		(*count)--;
	ReleaseTupleDesc(desc);
	return members;
}

static Member *
range_members(const ValueType *type, RangeType *range, int *count)
{
	TypeCacheEntry *entry = range_entry(type->type);
	Member *members = palloc(2 * sizeof(Member));
	RangeBound bounds[2];
	bool empty;

	range_deserialize(entry, range, &bounds[0], &bounds[1], &empty);
	*count = 2;
	for (int i = 0; i < 2; i++)
		members[i] = (Member){weir_value_type(type->element), entry->rng_collation, bounds[i].val,
							  empty || bounds[i].infinite};
	return members;
}

static Member *
multirange_members(const ValueType *type, MultirangeType *multirange, int *count)
{
	RangeType **ranges;
	Member *members;

	multirange_deserialize(range_entry(type->element), multirange, count, &ranges);
	members = palloc(*count * sizeof(Member));
	for (int i = 0; i < *count; i++)
		members[i] =
			(Member){weir_value_type(type->element), InvalidOid, PointerGetDatum(ranges[i]), false};
	return members;
}

Member *
weir_nested_members(const ValueType *type, Oid collation, Datum value, int *count)
{
	if (type->kind == VALUE_ARRAY)
		return array_members(type, collation, DatumGetArrayTypeP(value), count);
	if (type->kind == VALUE_RECORD)
		return record_members(DatumGetHeapTupleHeader(value), count);
	if (type->kind == VALUE_RANGE)
		return range_members(type, DatumGetRangeTypeP(value), count);
	return multirange_members(type, DatumGetMultirangeTypeP(value), count);
}

/* A type or a collation: by OID if it is built in, else by name. */
static void
pack_reference(Oid reference_type, Oid object, ValueUse use, StringInfo out)
{
	weir_bytes_put_number(out, Min(object, FirstGenbkiObjectId));
	if (object >= FirstGenbkiObjectId)
		weir_names_pack(weir_value_type(reference_type), ObjectIdGetDatum(object), use, out);
}

static Oid
unpack_reference(Oid reference_type, ByteReader *in)
{
	Oid object = weir_bytes_get_number(in, FirstGenbkiObjectId);

	if (object < FirstGenbkiObjectId)
		return object;
	return DatumGetObjectId(weir_names_unpack(weir_value_type(reference_type), in));
}

static void
pack_descriptor(HeapTupleHeader record, ValueUse use, StringInfo out)
{
	TupleDesc desc = record_descriptor(record);
	int live = 0;

	for (int i = 0; i < desc->natts; i++)
		live += !TupleDescAttr(desc, i)->attisdropped;
	weir_bytes_put_number(out, live);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (attribute->attisdropped)
			continue;
		weir_bytes_put_string(out, NameStr(attribute->attname));
		pack_reference(REGTYPEOID, attribute->atttypid, use, out);
		pack_reference(REGCOLLATIONOID, attribute->attcollation, use, out);
		weir_bytes_put_number(out, (uint32) attribute->atttypmod + 1);
	}
	ReleaseTupleDesc(desc);
}

static TupleDesc
unpack_descriptor(ByteReader *in)
{
	TupleDesc desc = CreateTemplateTupleDesc(weir_bytes_get_number(in, MaxTupleAttributeNumber));

	for (int number = 1; number <= desc->natts; number++)
	{
		char *name = weir_bytes_get_string(in);
		Oid type = unpack_reference(REGTYPEOID, in);
		Oid collation = unpack_reference(REGCOLLATIONOID, in);
		int32 typmod = (int32) (weir_bytes_get_number(in, PG_UINT32_MAX) - 1);

		if (!get_typisdefined(type))
			weir_bytes_damaged("A record has an attribute of no known type.");
		TupleDescInitEntry(desc, number, name, type, typmod, 0);
		TupleDescInitEntryCollation(desc, number, collation);
	}
	return BlessTupleDesc(desc);
}

static void
pack_dimensions(ArrayType *array, StringInfo out)
{
	weir_bytes_put_number(out, ARR_NDIM(array));
	for (int i = 0; i < ARR_NDIM(array); i++)
	{
		weir_bytes_put_number(out, ARR_DIMS(array)[i]);
		weir_bytes_put_number(out, (uint32) ARR_LBOUND(array)[i]);
	}
}

void
weir_nested_pack(const ValueType *type, Datum value, ValueUse use, StringInfo out)
{
	struct varlena *plain = PG_DETOAST_DATUM(value);
	int count;
	Member *members = weir_nested_members(type, InvalidOid, PointerGetDatum(plain), &count);

	if (type->kind == VALUE_ARRAY)
		pack_dimensions((ArrayType *) plain, out);
	else if (type->kind == VALUE_RANGE)
		weir_bytes_put_number(out, range_get_flags((RangeType *) plain) &
									   (RANGE_EMPTY | RANGE_LB_INC | RANGE_UB_INC));
	else if (type->type == RECORDOID)
		pack_descriptor((HeapTupleHeader) plain, use, out);

	/* Each member is its type's tag and its value, or zero for NULL. */
	weir_bytes_put_number(out, count);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		weir_bytes_put_number(out, members[i].isnull ? 0 : members[i].type->tag);
		if (!members[i].isnull)
			weir_value_write(members[i].type, members[i].value, use, out);
	}
}

/* A member takes a byte at least, which bounds what damaged bytes can make us allocate. */
static int
unpack_count(ByteReader *in)
{
	return weir_bytes_get_number(in, in->end - in->at);
}

static Datum
unpack_member(const ValueType *type, ByteReader *in, bool *isnull)
{
	uint64 tag = weir_bytes_get_number(in, PG_UINT16_MAX);

	CHECK_FOR_INTERRUPTS();
	*isnull = tag == 0;
	if (*isnull)
		return 0;
	weir_value_check_tag(type, tag);
	return weir_encoding_adopt_value(type, weir_value_read(type, in));
}

static Datum
unpack_array(const ValueType *type, ByteReader *in)
{
	const ValueType *element = weir_value_type(type->element);
	int ndim = weir_bytes_get_number(in, MAXDIM);
	int dims[MAXDIM];
	int lower[MAXDIM];
	int64 expected = ndim > 0;
	int count;
	Datum *values;
	bool *isnull;

	for (int i = 0; i < ndim; i++)
	{
		dims[i] = unpack_count(in);
		lower[i] = (int32) weir_bytes_get_number(in, PG_UINT32_MAX);
		expected = Min(expected * dims[i], PG_INT32_MAX);
		if ((int64) lower[i] + dims[i] > PG_INT32_MAX)
			weir_bytes_damaged("An array's bounds are out of range.");
	}
	count = unpack_count(in);
	if (count != expected)
		weir_bytes_damaged("An array's elements do not match its dimensions.");
	values = palloc(count * sizeof(Datum));
	isnull = palloc(count * sizeof(bool));
	for (int i = 0; i < count; i++)
		values[i] = unpack_member(element, in, &isnull[i]);
	return PointerGetDatum(construct_md_array(values, isnull, ndim, dims, lower, type->element,
											  element->len, element->byval, element->align));
}

static Datum
unpack_record(const ValueType *type, ByteReader *in)
{
	TupleDesc desc =
		type->type == RECORDOID ? unpack_descriptor(in) : lookup_rowtype_tupdesc(type->type, -1);
	Datum *values = palloc0(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));
	int left = unpack_count(in);
	HeapTuple tuple;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		isnull[i] = true;
		if (attribute->attisdropped || left == 0)
			continue;
		values[i] = unpack_member(weir_value_type(attribute->atttypid), in, &isnull[i]);
		left--;
	}
	if (left > 0)
		weir_bytes_damaged("A record has more attributes than its type.");
	tuple = heap_form_tuple(desc, values, isnull);
	ReleaseTupleDesc(desc);
	return HeapTupleGetDatum(tuple);
}

static Datum
unpack_range(const ValueType *type, ByteReader *in)
{
	int flags = weir_bytes_get_number(in, PG_UINT8_MAX);
	RangeBound bounds[2] = {{.inclusive = (flags & RANGE_LB_INC) != 0, .lower = true},
							{.inclusive = (flags & RANGE_UB_INC) != 0, .lower = false}};

	if (unpack_count(in) != 2)
		weir_bytes_damaged("A range does not have two bounds.");
	for (int i = 0; i < 2; i++)
		bounds[i].val = unpack_member(weir_value_type(type->element), in, &bounds[i].infinite);
	return PointerGetDatum(weir_range_serialize(range_entry(type->type), &bounds[0], &bounds[1],
												(flags & RANGE_EMPTY) != 0));
}

static Datum
unpack_multirange(const ValueType *type, ByteReader *in)
{
	int count = unpack_count(in);
	RangeType **ranges = palloc(count * sizeof(RangeType *));

	for (int i = 0; i < count; i++)
	{
		bool isnull;
		Datum range = unpack_member(weir_value_type(type->element), in, &isnull);

		if (isnull)
			weir_bytes_damaged("A multirange holds a NULL.");
		ranges[i] = DatumGetRangeTypeP(range);
	}
	return PointerGetDatum(make_multirange(type->type, range_entry(type->element), count, ranges));
}

Datum
weir_nested_unpack(const ValueType *type, ByteReader *in)
{
	if (type->kind == VALUE_ARRAY)
		return unpack_array(type, in);
	if (type->kind == VALUE_RECORD)
		return unpack_record(type, in);
	if (type->kind == VALUE_RANGE)
		return unpack_range(type, in);
	return unpack_multirange(type, in);
}
