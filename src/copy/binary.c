/*
 * binary.c
 *		Plain rows of binary COPY.
 *
 * A row is plain if each field is NULL or holds what its type's receive function
 * would return unchanged.  That needs every column to be of a type known here.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"
#include "utils/date.h"

#include "batch/spelling.h"
#include "copy/row.h"

/* The bytes of a value: -1 if they vary, and 0 for a type that has no typed path. */
static inline int
width_of(const CopyField *field)
{
	switch (field->type)
	{
		case BOOLOID:
			return 1;
		case INT2OID:
			return 2;
		case INT4OID:
		case FLOAT4OID:
		case DATEOID:
			return 4;
		case INT8OID:
		case FLOAT8OID:
			return 8;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return weir_typmod_keeps_microseconds(field->typmod) ? 8 : 0;
		case TEXTOID:
		case VARCHAROID:
			return -1;
		default:
			return 0;
	}
}

static inline int64
load_integer(const char *at, int len)
{
	uint64 wide;
	uint32 narrow;

	if (len == 8)
	{
		memcpy(&wide, at, sizeof(wide));
		return (int64) pg_ntoh64(wide);
	}
	if (len == 4)
	{
		memcpy(&narrow, at, sizeof(narrow));
		return (int32) pg_ntoh32(narrow);
	}
	return len == 2 ? (int16) ((uint8) at[0] << 8 | (uint8) at[1]) : at[0] != 0;
}

static inline bool
is_valid_text(const CopyReader *reader, const char *at, int len)
{
	bool ascii = true;

	for (int i = 0; i < len; i++)
		ascii &= (int8) at[i] > 0;
	return ascii || (reader->same_encoding && pg_verifymbstr(at, len, true));
}

static inline bool
read_value(CopyReader *reader, const CopyField *field, const char *at, int len, Datum *value)
{
	int width = width_of(field);
	int64 number;

	if (width < 0)
	{
		if (!weir_copy_takes_text(field, len) || !is_valid_text(reader, at, len))
			return false;
		*value = weir_copy_make_text(reader, at, len);
		return true;
	}
	if (len != width)
		return false;
	number = load_integer(at, len);
	*value = Int64GetDatum(number);
	if (field->type == TIMESTAMPOID || field->type == TIMESTAMPTZOID)
		return number >= MIN_TIMESTAMP + USECS_PER_DAY && number < END_TIMESTAMP - USECS_PER_DAY;
	return field->type != DATEOID || IS_VALID_DATE(number);
}

static bool
read_row(CopyReader *reader, Datum *values, bool *isnull)
{
	CopyFromState state = reader->state;
	const char *at = state->raw_buf + state->raw_buf_index;
	const char *end = state->raw_buf + state->raw_buf_len;

	if (end - at < 2 || load_integer(at, 2) != reader->nfields)
		return false;
	at += 2;
	for (const CopyField *field = reader->fields; field < reader->fields + reader->nfields; field++)
	{
		int len;

		if (end - at < 4)
			return false;
		len = load_integer(at, 4);
		at += 4;
		isnull[field->column] = len == -1;
		if (len == -1)
			continue;
		if (len < 0 || len > end - at ||
			!read_value(reader, field, at, len, &values[field->column]))
			return false;
		at += len;
	}
	state->raw_buf_index = at - state->raw_buf;
	state->cur_lineno++;
	return true;
}

void
weir_copy_prepare_binary(CopyReader *reader)
{
	for (int i = 0; i < reader->nfields; i++)
		if (width_of(&reader->fields[i]) == 0)
			return;
	reader->same_encoding = pg_get_client_encoding() == GetDatabaseEncoding();
	reader->read = read_row;
}
