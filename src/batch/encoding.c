/*
 * encoding.c
 *		Stored text that was written in another database encoding.
 *
 * Where text lies within a jsonb or an hstore only its type knows, so such a value
 * is converted by way of its output and input functions.  Arrays and records that
 * are stored member by member come here member by member.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type_d.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "batch/encoding.h"
#include "batch/format.h"
#include "batch/nested.h"

typedef struct Reading
{
	int encoding;
	bool quiet; /* text that fails its check is only noted */
	bool unsound;
} Reading;

typedef struct StoredRow
{
	const RowFormat *format;
	Slice bytes;
} StoredRow;

static Reading *reading;

static bool
is_plain_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID || type == JSONOID ||
		   type == XMLOID || type == REFCURSOROID;
}

static bool
record_holds_text(Oid type)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);
	bool holds = false;

	for (int i = 0; i < desc->natts && !holds; i++)
		holds = !TupleDescAttr(desc, i)->attisdropped &&
				weir_type_holds_text(TupleDescAttr(desc, i)->atttypid);
	FreeTupleDesc(desc);
	return holds;
}

bool
weir_type_holds_text(Oid declared)
{
	const ValueType *type = weir_value_type(declared);
	Oid base = type->type;
	Oid element;

	check_stack_depth();
	if (type->kind == VALUE_WORD || type->kind == VALUE_FIXED)
		return base == NAMEOID;
	if (type->kind == VALUE_RECORD)
		return base == RECORDOID || record_holds_text(base);
	element = OidIsValid(type->element) ? type->element : get_element_type(base);
	if (OidIsValid(element))
		return weir_type_holds_text(element);
	return type->kind != VALUE_VARLENA || base >= FirstGenbkiObjectId || is_plain_text(base) ||
		   base == JSONBOID || base == JSONPATHOID || base == TSVECTOROID || base == TSQUERYOID;
}

static void
add_error_context(void *arg)
{
	errcontext("reading an event that was stored in encoding \"%s\"",
			   pg_encoding_to_char(reading->encoding));
}

static void
read_as(Reading *how, void (*read)(void *arg), void *arg)
{
	Assert(reading == NULL);
	reading = how;
	PG_TRY();
	{
		read(arg);
	}
	PG_FINALLY();
	{
		reading = NULL;
	}
	PG_END_TRY();
}

void
weir_encoding_read(int encoding, void (*read)(void *arg), void *arg)
{
	read_as(&(Reading){.encoding = encoding}, read, arg);
}

static bool
is_ascii(Slice text)
{
	char bits = 0;

	for (int i = 0; i < text.len; i++)
		bits |= text.data[i];
	return !IS_HIGHBIT_SET(bits);
}

static void
check_text(Slice text)
{
	if (reading->encoding == WEIR_ENCODING_UNKNOWN && pg_verifymbstr(text.data, text.len, true))
		return;
	reading->unsound = true;
	if (!reading->quiet)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stored text is not valid in encoding \"%s\"", GetDatabaseEncodingName()),
				errdetail("It was restored from a database of another encoding."),
				errhint("Restore the dump into a database of its own encoding."));
}

/* Returns NULL if the text stays as it is. */
static char *
convert_text(Slice text)
{
	ErrorContextCallback callback = {.previous = error_context_stack,
									 .callback = add_error_context};
	char *converted;

	if (is_ascii(text))
		return NULL;
	if (reading->encoding < 0)
	{
		check_text(text);
		return NULL;
	}
	error_context_stack = &callback;
	converted =
		(char *) pg_do_encoding_conversion((unsigned char *) unconstify(char *, text.data),
										   text.len, reading->encoding, GetDatabaseEncoding());
	error_context_stack = callback.previous;
	return converted == text.data ? NULL : converted;
}

char *
weir_encoding_adopt_string(char *string)
{
	char *converted = reading ? convert_text(WEIR_SLICE(string, strlen(string))) : NULL;

	return converted ? converted : string;
}

Datum
weir_encoding_adopt_value(const ValueType *type, Datum value)
{
	Oid function;
	Oid parameter;
	bool is_varlena;
	char *text;
	char *converted;

	if (reading == NULL || type->kind > VALUE_VARLENA || !weir_type_holds_text(type->type))
		return value;
	if (is_plain_text(type->type))
	{
		converted =
			convert_text(weir_value_image(PointerGetDatum(PG_DETOAST_DATUM_PACKED(value)), -1));
		return converted ? CStringGetTextDatum(converted) : value;
	}
	getTypeOutputInfo(type->type, &function, &is_varlena);
	text = OidOutputFunctionCall(function, value);
	converted = convert_text(WEIR_SLICE(text, strlen(text)));
	pfree(text);
	if (converted == NULL)
		return value;
	getTypeInputInfo(type->type, &function, &parameter);
	return OidInputFunctionCall(function, converted, parameter, -1);
}

static void
check_value(const ValueType *type, Datum value)
{
	Member *members;
	int count;

	check_stack_depth();
	weir_encoding_adopt_value(type, value);
	if (type->kind < VALUE_ARRAY)
		return;
	members = weir_nested_members(type, InvalidOid, value, &count);
	for (int i = 0; i < count; i++)
		if (!members[i].isnull)
			check_value(members[i].type, members[i].value);
}

static void
check_batch(void *arg)
{
	const Batch *batch = arg;

	for (int i = 0; i < batch->desc->natts; i++)
	{
		const ValueType *type = weir_value_type(TupleDescAttr(batch->desc, i)->atttypid);

		if (!weir_type_holds_text(type->type))
			continue;
		for (int row = 0; row < batch->nrows; row++)
			if (!weir_column_isnull(&batch->columns[i], row))
				check_value(type, batch->columns[i].values[row]);
	}
}

void
weir_batch_check_text(const Batch *batch)
{
	weir_encoding_read(WEIR_ENCODING_UNKNOWN, check_batch, unconstify(Batch *, batch));
}

static void
check_row(void *arg)
{
	const StoredRow *row = arg;
	ByteReader in = weir_bytes_reader(row->bytes);
	const char *nulls = weir_bytes_take(&in, row->format->null_bytes);

	for (int i = 0; i < row->format->nfields; i++)
	{
		const ValueType *type = row->format->fields[i].type;

		if (!weir_field_isnull(nulls, i))
			weir_encoding_adopt_value(type, weir_value_read(type, &in));
	}
}

bool
weir_row_text_is_sound(const RowFormat *format, Slice row, int encoding)
{
	Reading how = {.encoding = encoding, .quiet = true};

	Assert(encoding < 0);
	if (!is_ascii(row))
		read_as(&how, check_row, &(StoredRow){format, row});
	return !how.unsound;
}
