/*
 * row.c
 *		Row formats, and rows to and from bytes.
 *
 * A format belongs to the memory context in which it was made.
 */
#include "postgres.h"

#include "catalog/pg_collation_d.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "batch/format.h"

static void
need_scratch(RowFormat *format)
{
	if (format->scratch == NULL)
		format->scratch =
			AllocSetContextCreate(CurrentMemoryContext, "Weir row format", ALLOCSET_SMALL_SIZES);
}

static FieldForm
form_of(const Field *field)
{
	const ValueType *type = field->type;

	if (type->kind == VALUE_WORD && !weir_field_is_float(field) && type->len >= (int) sizeof(int32))
		return type->len == sizeof(int64) ? FIELD_WORD64 : FIELD_WORD32;
	return type->kind == VALUE_VARLENA ? FIELD_VARLENA : FIELD_OTHER;
}

RowFormat *
weir_row_format(TupleDesc desc, int ncolumns, const int *columns)
{
	RowFormat *format = palloc0(offsetof(RowFormat, fields) + ncolumns * sizeof(Field));

	format->nfields = ncolumns;
	format->null_bytes = (ncolumns + 7) / 8;
	format->exact = true;
	for (int i = 0; i < ncolumns; i++)
	{
		Field *field = &format->fields[i];
		Form_pg_attribute attribute;

		field->column = columns ? columns[i] : i;
		attribute = TupleDescAttr(desc, field->column);
		field->dropped = attribute->attisdropped;
		field->type = weir_value_type(field->dropped ? BOOLOID : attribute->atttypid);
		field->form = form_of(field);
		field->collation = attribute->attcollation;
		field->exact = weir_value_is_exact(field->type, field->collation);
		format->exact &= field->exact;
	}
	if (!format->exact)
		need_scratch(format);
	return format;
}

RowFormat *
weir_row_format_compact(TupleDesc desc, int ncolumns, const int *columns)
{
	RowFormat *format = weir_row_format(desc, ncolumns, columns);

	for (Field *field = format->fields; field < format->fields + ncolumns; field++)
		if (field->form == FIELD_WORD64 || field->form == FIELD_WORD32)
			field->form = FIELD_NUMBER;
	return format;
}

/* How to compare a type's stored bytes in its default order. */
static FieldOrder
default_order(Oid type, Oid collation)
{
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return ORDER_INTEGER;
		case FLOAT4OID:
		case FLOAT8OID:
			return ORDER_FLOAT;
		case UUIDOID:
		case BYTEAOID:
			return ORDER_BYTES;
		case TEXTOID:
		case VARCHAROID:
			return collation == C_COLLATION_OID ? ORDER_BYTES : ORDER_FUNCTION;
		default:
			return ORDER_FUNCTION;
	}
}

static void
prepare_sort(Field *field, const SortColumn *column)
{
	Oid type = field->type->type;
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid sortop = OidIsValid(column->sortop) ? column->sortop : entry->lt_opr;
	Oid collation = OidIsValid(column->collation) ? column->collation : field->collation;

	if (!OidIsValid(sortop))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("values of type %s cannot be put in order", format_type_be(type)));
	field->sort = palloc0(sizeof(SortSupportData));
	field->sort->ssup_cxt = CurrentMemoryContext;
	field->sort->ssup_collation = OidIsValid(collation) ? collation : DEFAULT_COLLATION_OID;
	field->sort->ssup_nulls_first = column->nulls_first;
	PrepareSortSupportFromOrderingOp(sortop, field->sort);
	field->order = sortop == entry->lt_opr || sortop == entry->gt_opr
					   ? default_order(type, collation)
					   : ORDER_FUNCTION;
}

RowFormat *
weir_row_format_sorted(TupleDesc desc, int nsort, const SortColumn *sort)
{
	int *columns = palloc((nsort + desc->natts) * sizeof(int));
	bool *sorted = palloc0(desc->natts * sizeof(bool));
	int ncolumns = 0;
	RowFormat *format;

	for (int i = 0; i < nsort; i++)
	{
		columns[ncolumns++] = sort[i].column;
		sorted[sort[i].column] = true;
	}
	for (int i = 0; i < desc->natts; i++)
		if (!sorted[i])
			columns[ncolumns++] = i;
	format = weir_row_format(desc, ncolumns, columns);
	pfree(columns);
	pfree(sorted);

	format->nsort = nsort;
	for (int i = 0; i < nsort; i++)
	{
		prepare_sort(&format->fields[i], &sort[i]);
		if (format->fields[i].order == ORDER_FUNCTION)
			need_scratch(format);
	}
	return format;
}

/* Returns where the bits for NULLs are; an offset, since out may move. */
static inline int
begin_row(const RowFormat *format, StringInfo out)
{
	char *nulls = weir_bytes_extend(out, format->null_bytes);

	if (likely(format->null_bytes == 1))
		*nulls = 0;
	else
		memset(nulls, 0, format->null_bytes);
	return nulls - out->data;
}

/* NaNs differ in bits that a dump does not keep. */
static inline Datum
with_one_nan(const Field *field, Datum value)
{
	if (field->type->type == FLOAT8OID && isnan(DatumGetFloat8(value)))
		return Float8GetDatum(get_float8_nan());
	if (field->type->type == FLOAT4OID && isnan(DatumGetFloat4(value)))
		return Float4GetDatum(get_float4_nan());
	return value;
}

static pg_attribute_always_inline void
encode_field(const RowFormat *format, int i, Datum value, bool isnull, int nulls, StringInfo out)
{
	const Field *field = &format->fields[i];

	if (isnull || field->dropped)
		out->data[nulls + (i >> 3)] |= 1 << (i & 7);
	else if (field->form == FIELD_NUMBER)
	{
		int64 word = weir_value_word(value, field->type->len);

		weir_field_put_number(word, weir_bytes_extend(out, weir_field_put_number(word, NULL)));
	}
	else
		weir_value_write(field->type,
						 field->form == FIELD_OTHER ? with_one_nan(field, value) : value,
						 VALUE_FOR_STATE, out);
}

void
weir_row_encode(const RowFormat *format, const Datum *values, const bool *isnull, StringInfo out)
{
	int nulls = begin_row(format, out);

	for (int i = 0; i < format->nfields; i++)
	{
		int column = format->fields[i].column;

		encode_field(format, i, values[column], isnull[column], nulls, out);
	}
}

void
weir_row_encode_at(const RowFormat *format, const Batch *batch, int row, StringInfo out)
{
	int nulls = begin_row(format, out);

	for (int i = 0; i < format->nfields; i++)
	{
		const Column *column = &batch->columns[format->fields[i].column];

		encode_field(format, i, column->values[row], weir_column_isnull(column, row), nulls, out);
	}
}

int
weir_row_decode(const RowFormat *format, Slice row, Datum *values, bool *isnull)
{
	ByteReader in = weir_bytes_reader(row);
	const char *nulls = weir_bytes_take(&in, format->null_bytes);

	for (int i = 0; i < format->nfields; i++)
	{
		const Field *field = &format->fields[i];

		isnull[field->column] = weir_field_isnull(nulls, i);
		if (isnull[field->column])
			values[field->column] = 0;
		else if (field->form == FIELD_WORD64)
			values[field->column] = weir_bytes_load64(weir_bytes_take(&in, sizeof(int64)));
		else if (field->form == FIELD_NUMBER)
			values[field->column] = (Datum) weir_field_get_number(&in);
		else
			values[field->column] = weir_value_read(field->type, &in);
	}
	return in.at - row.data;
}
