/*
 * records.c
 *		Cuts a file in one of COPY's formats into records, each of which is one row.
 *
 * COPY parses the records, but cannot be left to find them.  It ends for good at
 * "\." or a bad byte, and reads these three lines as one row, since to it the
 * first inch mark opens a quotation:
 *
 *		2,12" pipe
 *		3,nut
 *		4,6" nail
 *
 * Here a CSV record has several lines only if each quotation that spans them is
 * a whole field.  Otherwise its first line stands alone.
 *
 * The first record decides whether lines end in CR.  If not, they end in LF, and
 * a CR before that is dropped.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "storage/fd.h"

#include "source/records.h"
#include "stream/writer.h"
#include "json/reader.h"

#define READ_BYTES (64 * 1024)

/* The signature and the flags, which the length of an extension follows. */
#define BINARY_HEADER_BYTES 15

struct RecordReader
{
	const char *path;
	bool is_program;
	const CopyFormatOptions *format;
	int encoding;
	FILE *file;
	bool at_eof;

	StringInfoData buffer; /* its cursor is at the place, and offsets count from there */
	FilePlace place;
	char line_end;	  /* 0 until one has been seen */
	bool within_line; /* the place is at the end of a last line that had no line end */
	StringInfoData header;
};

/* Where a record's text ends, and where the next begins. */
typedef struct Extent
{
	RecordKind kind;
	int len;
	int next;
} Extent;

/* Reads until there are that many bytes after the place.  False if the file ends first. */
static bool
fill(RecordReader *reader, int64 wanted)
{
	StringInfo buffer = &reader->buffer;

	while (buffer->len - buffer->cursor < wanted && !reader->at_eof)
	{
		size_t count;

		CHECK_FOR_INTERRUPTS();
		if (buffer->cursor > 0)
		{
			buffer->len -= buffer->cursor;
			memmove(buffer->data, buffer->data + buffer->cursor, buffer->len);
			buffer->cursor = 0;
		}
		enlargeStringInfo(buffer, READ_BYTES);
		count = fread(buffer->data + buffer->len, 1, READ_BYTES, reader->file);
		if (ferror(reader->file))
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not read \"%s\": %m", reader->path));
		buffer->len += (int) count;
		reader->at_eof = count == 0;
	}
	return buffer->len - buffer->cursor >= wanted;
}

static const char *
here(const RecordReader *reader)
{
	return reader->buffer.data + reader->buffer.cursor;
}

/* The byte at an offset, or EOF. */
static inline int
peek(RecordReader *reader, int at)
{
	if (at >= reader->buffer.len - reader->buffer.cursor && !fill(reader, at + 1))
		return EOF;
	return (unsigned char) here(reader)[at];
}

char
weir_records_line_end(const RecordReader *reader)
{
	return reader->line_end ? reader->line_end : '\n';
}

static void
pass(RecordReader *reader, int count)
{
	const char *bytes = here(reader);
	char line_end = weir_records_line_end(reader);

	if (count == 0)
		return;
	COMP_CRC32C(reader->place.checksum, bytes, count);
	for (const char *at = bytes; (at = memchr(at, line_end, bytes + count - at)) != NULL; at++)
		reader->place.lines++;
	reader->place.bytes += count;
	reader->within_line = !reader->format->binary && bytes[count - 1] != line_end;
	reader->buffer.cursor += count;
}

/* The length of the line end at an offset, or 0. */
static int
line_end_at(RecordReader *reader, int at)
{
	int c = peek(reader, at);

	if (c == '\n')
		return reader->line_end != '\r';
	if (c != '\r' || reader->line_end == '\r')
		return c == '\r';
	if (peek(reader, at + 1) == '\n')
		return 2;
	return reader->line_end == 0 && peek(reader, at + 1) != EOF;
}

/* In Shift JIS and its kin, the second byte of a character may be that of a backslash. */
static int
character_bytes(RecordReader *reader, int at)
{
	if (!PG_ENCODING_IS_CLIENT_ONLY(reader->encoding) || !IS_HIGHBIT_SET(here(reader)[at]) ||
		peek(reader, at + 1) < '@')
		return 1;
	return Min(pg_encoding_mblen(reader->encoding, here(reader) + at), 2);
}

static Extent
unended(RecordReader *reader)
{
	int len = reader->buffer.len - reader->buffer.cursor;

	if (len == 0)
		return (Extent){RECORD_NONE};
	return (Extent){RECORD_UNENDED, len - (here(reader)[len - 1] == '\r'), len};
}

/* In the text format a backslash hides the next character, even a line end. */
static Extent
find_line(RecordReader *reader, bool escapes)
{
	for (int at = 0; peek(reader, at) != EOF; at += character_bytes(reader, at))
	{
		int end = line_end_at(reader, at);

		if (end > 0)
			return (Extent){RECORD_WHOLE, at, at + end};
		if (escapes && peek(reader, at) == '\\' && peek(reader, ++at) == EOF)
			break;
	}
	return unended(reader);
}

/* The offset after the quote that closes a quotation, or -1.  Notes its first line end. */
static int
skip_quotation(RecordReader *reader, int at, bool may_span, Extent *first_line)
{
	int quote = (unsigned char) reader->format->quote[0];
	int escape = (unsigned char) reader->format->escape[0];

	for (int c; (c = peek(reader, at)) != EOF; at += character_bytes(reader, at))
	{
		int end = line_end_at(reader, at);

		if (c == escape && (peek(reader, at + 1) == quote || peek(reader, at + 1) == escape))
			at++;
		else if (c == quote)
			return at + 1;
		else if (end > 0 && first_line->next == 0)
			*first_line = (Extent){RECORD_STRAY_QUOTE, at, at + end};
		if (first_line->next > 0 && (!may_span || at > WEIR_EVENT_BYTES))
			break;
	}
	return -1;
}

static bool
ends_field(RecordReader *reader, int at)
{
	int delimiter = (unsigned char) reader->format->delim[0];

	while (peek(reader, at) == ' ' && delimiter != ' ')
		at++;
	return peek(reader, at) == EOF || peek(reader, at) == delimiter || peek(reader, at) == '\r' ||
		   peek(reader, at) == '\n';
}

static Extent
find_csv(RecordReader *reader)
{
	int delimiter = (unsigned char) reader->format->delim[0];
	int quote = (unsigned char) reader->format->quote[0];
	Extent first_line = {0};
	bool blank = true; /* the field has had only spaces */

	for (int at = 0, c; (c = peek(reader, at)) != EOF;)
	{
		int end = line_end_at(reader, at);

		if (end > 0)
			return (Extent){RECORD_WHOLE, at, at + end};
		if (c == quote)
		{
			Extent line = {0};
			int after = skip_quotation(reader, at + 1, blank, &line);

			first_line = first_line.next > 0 ? first_line : line;
			if (after < 0 && blank && !fill(reader, WEIR_EVENT_BYTES))
				return (Extent){RECORD_UNCLOSED};
			if (line.next > 0 && (after < 0 || !ends_field(reader, after)))
				return first_line;
			if (after < 0)
				break;
			at = after;
		}
		else
			at += character_bytes(reader, at);
		blank = c == delimiter || (blank && c == ' ');
	}
	return unended(reader);
}

/* The offset after a length and so many bytes, or -1 if the file ends first. */
static int64
skip_counted(RecordReader *reader, int64 at)
{
	uint32 stored;
	int32 len;

	if (!fill(reader, at + (int64) sizeof(stored)))
		return -1;
	memcpy(&stored, here(reader) + at, sizeof(stored));
	len = (int32) pg_ntoh32(stored);
	at += (int64) sizeof(stored) + Max(len, 0);
	return fill(reader, at) ? at : -1;
}

/* The trailer is never passed, since further rows take its place. */
static Extent
find_binary(RecordReader *reader)
{
	uint16 stored;
	int64 at = sizeof(stored);
	int16 nfields;

	if (!fill(reader, at))
		return unended(reader);
	memcpy(&stored, here(reader), sizeof(stored));
	nfields = (int16) pg_ntoh16(stored);
	if (nfields == -1 && peek(reader, (int) at) == EOF)
		return (Extent){RECORD_NONE};
	if (nfields < 0)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("\"%s\" goes on after the end of its binary data", reader->path));
	for (int i = 0; i < nfields; i++)
		if ((at = skip_counted(reader, at)) < 0)
			return unended(reader);
	return (Extent){RECORD_WHOLE, (int) at, (int) at};
}

static Extent
find_record(RecordReader *reader)
{
	Extent extent;

	if (reader->format->binary)
		return find_binary(reader);
	extent = reader->format->csv_mode ? find_csv(reader) : find_line(reader, true);
	if (reader->line_end == 0 && (extent.kind == RECORD_WHOLE || extent.kind == RECORD_STRAY_QUOTE))
		reader->line_end = here(reader)[extent.next - 1];
	return extent;
}

/* Until its header is whole, a file has no records. */
static void
read_header(RecordReader *reader)
{
	int bom = sizeof(UTF8_BOM) - 1;
	Extent extent;

	if (reader->format->binary)
	{
		int len = (int) skip_counted(reader, BINARY_HEADER_BYTES);

		extent = (Extent){len < 0 ? RECORD_NONE : RECORD_WHOLE, len, len};
	}
	else
	{
		if (reader->encoding == PG_UTF8 && fill(reader, bom) &&
			memcmp(here(reader), UTF8_BOM, bom) == 0)
			pass(reader, bom);
		reader->within_line = false;
		extent = find_record(reader); /* which also learns how lines end */
		if (!reader->format->header_line)
			return;
	}
	if (extent.kind != RECORD_WHOLE && extent.kind != RECORD_STRAY_QUOTE)
		return;
	if (extent.kind == RECORD_STRAY_QUOTE)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("the header of \"%s\" has a quote that is not closed", reader->path));
	appendBinaryStringInfo(&reader->header, here(reader), extent.len);
	if (!reader->format->binary)
		appendStringInfoChar(&reader->header, reader->line_end);
	pass(reader, extent.next);
}

RecordReader *
weir_records_open(const char *path, bool is_program, const CopyFormatOptions *format)
{
	RecordReader *reader = palloc0(sizeof(RecordReader));

	reader->path = path;
	reader->is_program = is_program;
	reader->format = format;
	reader->encoding = format->file_encoding >= 0 ? format->file_encoding : GetDatabaseEncoding();
	reader->file = is_program ? OpenPipeStream(path, PG_BINARY_R) : AllocateFile(path, PG_BINARY_R);
	if (reader->file == NULL)
		ereport(ERROR, errcode_for_file_access(),
				is_program ? errmsg("could not run program \"%s\": %m", path)
						   : errmsg("could not open file \"%s\": %m", path));
	initStringInfo(&reader->buffer);
	initStringInfo(&reader->header);
	INIT_CRC32C(reader->place.checksum);
	read_header(reader);
	return reader;
}

Slice
weir_records_header(const RecordReader *reader)
{
	return WEIR_SLICE_OF(&reader->header);
}

static bool
lacks_header(const RecordReader *reader)
{
	return (reader->format->binary || reader->format->header_line) && reader->header.len == 0;
}

TextRecord
weir_records_next(RecordReader *reader)
{
	TextRecord record = {RECORD_NONE, .line = reader->place.lines + 1};
	bool within_line = reader->within_line;
	Extent extent;

	if (lacks_header(reader))
		return record;
	extent = within_line ? find_line(reader, false) : find_record(reader);
	record.kind = within_line && extent.kind == RECORD_WHOLE ? RECORD_REST : extent.kind;
	record.text = WEIR_SLICE(here(reader), extent.len);
	if (record.kind < RECORD_NONE)
		pass(reader, extent.next);
	if (record.kind == RECORD_REST && extent.len == 0)
		return weir_records_next(reader);
	return record;
}

RecordKind
weir_records_accept_end(RecordReader *reader)
{
	RecordKind kind = reader->within_line ? RECORD_REST : RECORD_WHOLE;

	Assert(reader->at_eof);
	pass(reader, reader->buffer.len - reader->buffer.cursor);
	return kind;
}

FilePlace
weir_records_place(const RecordReader *reader)
{
	return reader->place;
}

bool
weir_records_resume(RecordReader *reader, FilePlace place)
{
	while (reader->place.bytes < place.bytes && fill(reader, 1))
		pass(reader, (int) Min(reader->buffer.len - reader->buffer.cursor,
							   place.bytes - reader->place.bytes));
	return reader->place.bytes == place.bytes && EQ_CRC32C(reader->place.checksum, place.checksum);
}

void
weir_records_close(RecordReader *reader)
{
	int status = reader->is_program ? ClosePipeStream(reader->file) : FreeFile(reader->file);

	if (status == -1)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not close \"%s\": %m", reader->path));
	if (status != 0 && reader->at_eof)
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("program \"%s\" failed", reader->path),
				errdetail_internal("%s", wait_result_to_str(status)));
}
