/*
 * writer.c
 *		Spells rows as JSON objects, exactly as row_to_json() does.
 *
 * That function wants a tuple, and looks up each column's type and escapes its
 * name anew for every row.  Here the names are escaped once, and the commonest
 * types are written directly.  All others are left to to_json().
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "json/writer.h"

typedef struct WrittenColumn
{
	int number;
	Oid type;
	StringInfoData label; /* such as ,"name": */
	FmgrInfo spell;		  /* a number's output function, or else to_json() */
} WrittenColumn;

struct JsonWriter
{
	int count;
	WrittenColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

static void
add_column(JsonWriter *writer, TupleDesc desc, int number)
{
	Form_pg_attribute attribute = TupleDescAttr(desc, number);
	WrittenColumn *column = &writer->columns[writer->count++];
	Oid type = getBaseType(attribute->atttypid);

	column->number = number;
	column->type = type;
	initStringInfo(&column->label);
	if (writer->count > 1)
		appendStringInfoChar(&column->label, ',');
	escape_json(&column->label, NameStr(attribute->attname));
	appendStringInfoChar(&column->label, ':');

	fmgr_info(type == NUMERICOID  ? F_NUMERIC_OUT
			  : type == FLOAT8OID ? F_FLOAT8OUT
			  : type == FLOAT4OID ? F_FLOAT4OUT
								  : F_TO_JSON,
			  &column->spell);

	/* to_json() learns its argument's type from the call. */
	if (column->spell.fn_oid == F_TO_JSON)
		fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSON, JSONOID,
												 list_make1(makeNullConst(type, -1, InvalidOid)),
												 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
						   &column->spell);
}

JsonWriter *
weir_json_writer_create(TupleDesc desc, const List *columns)
{
	JsonWriter *writer =
		palloc0(offsetof(JsonWriter, columns) + desc->natts * sizeof(WrittenColumn));
	ListCell *cell;

	Assert(list_length(columns) <= desc->natts);
	foreach(cell, columns)
		add_column(writer, desc, lfirst_int(cell));
	for (int i = 0; columns == NIL && i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			add_column(writer, desc, i);
	return writer;
}

static void
append_integer(StringInfo out, int64 value)
{
	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len += pg_lltoa(value, out->data + out->len);
}

/* For text that needs no escapes. */
static void
append_quoted(StringInfo out, const char *text, int len)
{
	appendStringInfoCharMacro(out, '"');
	appendBinaryStringInfo(out, text, len);
	appendStringInfoCharMacro(out, '"');
}

static void
append_text(StringInfo out, const text *value)
{
	const char *data = VARDATA_ANY(value);
	int len = VARSIZE_ANY_EXHDR(value);

	for (int i = 0; i < len; i++)
	{
		if ((uint8) data[i] >= ' ' && data[i] != '"' && data[i] != '\\')
			continue;
		escape_json(out, text_to_cstring(value));
		return;
	}
	append_quoted(out, data, len);
}

static void
append_time(StringInfo out, Oid type, Datum value)
{
	char text[MAXDATELEN + 1];

	JsonEncodeDateTime(text, value, type, NULL);
	append_quoted(out, text, (int) strlen(text));
}

/* NaN and Infinity are no numbers to JSON. */
static void
append_number(StringInfo out, const char *text)
{
	if (isdigit((unsigned char) text[text[0] == '-']))
		appendStringInfoString(out, text);
	else
		append_quoted(out, text, (int) strlen(text));
}

static void
append_value(StringInfo out, WrittenColumn *column, Datum value)
{
	const text *json;

	switch (column->type)
	{
		case BOOLOID:
			appendStringInfoString(out, DatumGetBool(value) ? "true" : "false");
			break;
		case INT2OID:
			append_integer(out, DatumGetInt16(value));
			break;
		case INT4OID:
			append_integer(out, DatumGetInt32(value));
			break;
		case INT8OID:
			append_integer(out, DatumGetInt64(value));
			break;
		case NUMERICOID:
		case FLOAT4OID:
		case FLOAT8OID:
			append_number(out, OutputFunctionCall(&column->spell, value));
			break;
		case TEXTOID:
		case VARCHAROID:
			append_text(out, DatumGetTextPP(value));
			break;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			append_time(out, column->type, value);
			break;
		default:
			json = DatumGetTextPP(FunctionCall1(&column->spell, value));
			appendBinaryStringInfo(out, VARDATA_ANY(json), VARSIZE_ANY_EXHDR(json));
			break;
	}
}

void
weir_json_write(JsonWriter *writer, StringInfo out, const Datum *values, const bool *isnull)
{
	appendStringInfoCharMacro(out, '{');
	for (WrittenColumn *column = writer->columns; column < writer->columns + writer->count;
		 column++)
	{
		appendBinaryStringInfo(out, column->label.data, column->label.len);
		if (isnull[column->number])
			appendStringInfoString(out, "null");
		else
			append_value(out, column, values[column->number]);
	}
	appendStringInfoCharMacro(out, '}');
}
