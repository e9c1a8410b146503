/*
 * text.c
 *		Plain lines of text and CSV.
 *
 * A line is plain if it has the right number of fields and the input's own line
 * end, and no field needs unescaping.  Input functions are called only once the
 * whole line is known to be plain, so none is ever called twice for a value.
 *
 * The buffer ends in a zero byte, which stops every scan.  Bytes between
 * input_buf_len and that one have not been checked against the encoding, and a
 * line that reaches them is not plain.
 */
#include "postgres.h"

#include "batch/spelling.h"
#include "copy/row.h"

/* From about this length on, strcspn() is faster than a loop. */
#define LONG_FIELD_BYTES 24

static inline const char *
find_stop(const bool *stops, const char *at)
{
	while (!stops[(uint8) *at])
		at++;
	return at;
}

/* Passes over the marker for NULL, if the field is that; else returns NULL. */
static inline const char *
scan_null(const CopyReader *reader, const char *at)
{
	const char *marker = reader->state->opts.null_print;

	for (; *marker != '\0'; marker++, at++)
		if (*at != *marker)
			return NULL;
	return reader->ends_field[(uint8) *at] ? at : NULL;
}

/* Reads a value up to the first byte that it cannot plainly hold, and returns where that is. */
static inline const char *
scan_value(CopyReader *reader, CopyField *field, bool quoted, const char *at, const char *end,
		   Datum *value)
{
	const bool *stops = quoted ? reader->ends_quoted : reader->ends_field;
	const char *stop;

	if (field->type != TEXTOID &&
		(stop = weir_spelling_scan(field->type, field->typmod, at, end, value)) != NULL &&
		stops[(uint8) *stop])
		return stop;
	stop = field->was_long ? at + strcspn(at, quoted ? reader->quoted_ends : reader->field_ends)
						   : find_stop(stops, at);
	field->was_long = stop - at >= LONG_FIELD_BYTES;
	if (weir_copy_takes_text(field, stop - at))
		*value = weir_copy_make_text(reader, at, stop - at);
	else
	{
		field->deferred = true;
		field->text = WEIR_SLICE(at, stop - at);
	}
	return stop;
}

/* Returns the end of the field, which the caller checks; NULL if a quote is left open. */
static inline const char *
scan_field(CopyReader *reader, CopyField *field, const char *at, const char *end, Datum *value,
		   bool *isnull)
{
	const CopyFormatOptions *options = &reader->state->opts;
	bool quoted = options->csv_mode && *at == options->quote[0];
	const char *stop = quoted ? NULL : scan_null(reader, at);

	/* A domain's input function checks NULLs too. */
	*isnull = field->deferred = stop != NULL;
	if (*isnull)
	{
		field->text.data = NULL;
		return stop;
	}
	stop = scan_value(reader, field, quoted, at + quoted, end, value);
	if (!quoted)
		return stop;
	return *stop == options->quote[0] ? stop + 1 : NULL;
}

static void
call_input_functions(CopyReader *reader, Datum *values)
{
	CopyFromState state = reader->state;

	for (CopyField *field = reader->fields; field < reader->fields + reader->nfields; field++)
	{
		char *string = NULL;

		if (!field->deferred)
			continue;
		if (field->text.data != NULL)
			string = pnstrdup(field->text.data, field->text.len);
		state->cur_attname =
			NameStr(TupleDescAttr(RelationGetDescr(state->rel), field->column)->attname);
		state->cur_attval = string;
		values[field->column] = InputFunctionCall(&state->in_functions[field->column], string,
												  state->typioparams[field->column], field->typmod);
		state->cur_attname = NULL;
		state->cur_attval = NULL;
	}
}

static bool
read_line(CopyReader *reader, Datum *values, bool *isnull)
{
	CopyFromState state = reader->state;
	const char *start = state->input_buf + state->input_buf_index;
	const char *end = state->input_buf + state->input_buf_len;
	const char *at = start;
	bool any_deferred = false;
	bool crlf = state->eol_type == EOL_CRNL;

	if ((state->eol_type != EOL_NL && !crlf) || start >= end)
		return false;
	for (int i = 0; i < reader->nfields; i++)
	{
		CopyField *field = &reader->fields[i];

		if (i > 0 && *at++ != state->opts.delim[0])
			return false;
		at = scan_field(reader, field, at, end, &values[field->column], &isnull[field->column]);
		if (at == NULL)
			return false;
		any_deferred |= field->deferred;
	}
	if (at + crlf >= end || at[crlf] != '\n' || (crlf && at[0] != '\r'))
		return false;

	reader->line = WEIR_SLICE(start, at - start);
	state->input_buf_index += reader->line.len + crlf + 1;
	state->cur_lineno++;
	if (any_deferred)
		call_input_functions(reader, values);
	return true;
}

/* Whether the scanners of spelling.c stop at a byte. */
static bool
stops_scanners(char byte)
{
	return !isalnum((unsigned char) byte) && strchr(" +-.:", byte) == NULL;
}

/* Under odd options, text that looks plain may mean something else. */
static bool
has_plain_options(const CopyReader *reader)
{
	const CopyFormatOptions *options = &reader->state->opts;

	if (!stops_scanners(options->delim[0]) || options->delim[0] == '\\')
		return false;
	if (options->csv_mode)
	{
		if (!stops_scanners(options->quote[0]) || !stops_scanners(options->escape[0]) ||
			options->escape[0] == options->delim[0] || strchr("\\\r\n", options->quote[0]))
			return false;
		for (int i = 0; i < reader->nfields; i++)
			if (options->force_notnull_flags[reader->fields[i].column] ||
				options->force_null_flags[reader->fields[i].column])
				return false;
	}
	return strcmp(options->null_print, "\\N") == 0 || strchr(options->null_print, '\\') == NULL;
}

static void
list_stops(const bool *stops, char *string)
{
	for (int byte = 1; byte <= PG_UINT8_MAX; byte++)
		if (stops[byte])
			*string++ = (char) byte;
	*string = '\0';
}

void
weir_copy_prepare_text(CopyReader *reader)
{
	const CopyFormatOptions *options = &reader->state->opts;
	bool *stops = reader->ends_quoted;

	if (!has_plain_options(reader))
		return;

	/* In CSV a backslash can only begin the end marker, which is reason enough. */
	stops['\0'] = stops['\n'] = stops['\r'] = stops['\\'] = true;
	if (options->csv_mode)
		stops[(uint8) options->quote[0]] = stops[(uint8) options->escape[0]] = true;
	memcpy(reader->ends_field, stops, sizeof(reader->ends_field));
	reader->ends_field[(uint8) options->delim[0]] = true;
	list_stops(reader->ends_field, reader->field_ends);
	list_stops(reader->ends_quoted, reader->quoted_ends);
	reader->read = read_line;
}
