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

/* The place of the first byte that is not zero, in a word of which one is. */
static inline int
first_byte_set(uint64 word)
{
#ifdef WORDS_BIGENDIAN
	return 7 - pg_leftmost_one_pos64(word) / 8;
#else
	return pg_rightmost_one_pos64(word) / 8;
#endif
}

/* Goes a block at a time, but byte by byte near the buffer's end. */
static inline const char *
find_stop(const CopyStops *stops, const char *at, const char *end)
{
	for (; end - at >= (int) sizeof(CopyBlock); at += sizeof(CopyBlock))
	{
		CopyBlock block;
		uint64 halves[2];

		memcpy(&block, at, sizeof(block));
		block = (CopyBlock) ((block == '\0') | (block == '\n') | (block == '\r') | (block == '\\') |
							 (block == stops->chosen[0]) | (block == stops->chosen[1]) |
							 (block == stops->chosen[2]));
		memcpy(halves, &block, sizeof(halves));
		if (halves[0] != 0)
			return at + first_byte_set(halves[0]);
		if (halves[1] != 0)
			return at + sizeof(uint64) + first_byte_set(halves[1]);
	}
	while (!stops->has[(uint8) *at])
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
	return reader->ends_field.has[(uint8) *at] ? at : NULL;
}

/* Reads a value up to the first byte that it cannot plainly hold, and returns where that is. */
static pg_attribute_always_inline const char *
scan_value(CopyReader *reader, CopyField *field, const CopyStops *stops, const char *at,
		   const char *end, Datum *value)
{
	const char *stop = NULL;

	if (field->greatest != 0)
		stop = weir_spelling_integer(at, end, field->greatest, value);
	else if (field->type != TEXTOID)
		stop = weir_spelling_scan(field->type, field->typmod, at, end, value);
	if (stop != NULL && stops->has[(uint8) *stop])
		return stop;
	stop = find_stop(stops, at, end);
	if (weir_copy_takes_text(field, stop - at))
		*value = weir_copy_make_text(reader, at, stop - at);
	else
	{
		field->deferred = true;
		field->text = WEIR_SLICE(at, stop - at);
	}
	return stop;
}

/* The same for a field that may be quoted or NULL.  Returns NULL if a quote is left open. */
static pg_noinline const char *
scan_special(CopyReader *reader, CopyField *field, const char *at, const char *end, Datum *value,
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
	stop = scan_value(reader, field, quoted ? &reader->ends_quoted : &reader->ends_field,
					  at + quoted, end, value);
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
	const CopyField *last = &reader->fields[reader->nfields - 1];
	char delimiter = state->opts.delim[0];
	bool any_deferred = false;
	bool crlf = state->eol_type == EOL_CRNL;

	if ((state->eol_type != EOL_NL && !crlf) || start >= end)
		return false;
	for (CopyField *field = reader->fields;; field++)
	{
		Datum *value = &values[field->column];

		if (likely(!reader->begins_special[(uint8) *at]))
		{
			isnull[field->column] = field->deferred = false;
			at = scan_value(reader, field, &reader->ends_field, at, end, value);
		}
		else if ((at = scan_special(reader, field, at, end, value, &isnull[field->column])) == NULL)
			return false;
		any_deferred |= field->deferred;
		if (field == last)
			break;
		if (*at++ != delimiter)
			return false;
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

/* In CSV a backslash can only begin the end marker, which is reason enough to stop at it. */
static void
prepare_stops(CopyStops *stops, char delimiter, char quote, char escape)
{
	const char chosen[lengthof(stops->chosen)] = {delimiter, quote, escape};

	stops->has['\0'] = stops->has['\n'] = stops->has['\r'] = stops->has['\\'] = true;
	for (int i = 0; i < lengthof(chosen); i++)
	{
		stops->has[(uint8) chosen[i]] = true;
		memset(&stops->chosen[i], chosen[i], sizeof(CopyBlock));
	}
}

void
weir_copy_prepare_text(CopyReader *reader)
{
	const CopyFormatOptions *options = &reader->state->opts;
	const char *quote = options->csv_mode ? options->quote : "";
	const char *escape = options->csv_mode ? options->escape : "";

	if (reader->nfields == 0 || !has_plain_options(reader))
		return;
	prepare_stops(&reader->ends_field, options->delim[0], *quote, *escape);
	prepare_stops(&reader->ends_quoted, '\0', *quote, *escape);

	/* An empty marker for NULL shows as a field that begins with its end. */
	memcpy(reader->begins_special, reader->ends_field.has, sizeof(reader->begins_special));
	reader->begins_special[(uint8) options->null_print[0]] = true;

	for (int i = 0; i < reader->nfields; i++)
		reader->fields[i].greatest = weir_spelling_greatest(reader->fields[i].type);
	reader->read = read_line;
}
