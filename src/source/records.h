/*
 * records.h
 *		Cuts a file in one of COPY's formats into records, each of which is one row.
 */
#ifndef WEIR_SOURCE_RECORDS_H
#define WEIR_SOURCE_RECORDS_H

#include "commands/copy.h"
#include "port/pg_crc32c.h"

#include "shared/slice.h"

/* A place between two records, and a checksum of all before it. */
typedef struct FilePlace
{
	int64 bytes;
	int64 lines;
	pg_crc32c checksum;
} FilePlace;

typedef enum RecordKind
{
	RECORD_WHOLE,
	RECORD_STRAY_QUOTE, /* a line that leaves a quote open, and begins no well-formed record */
	RECORD_REST,		/* more of a last line that was taken without its line end */

	/* These end the reading, and leave the place as it is. */
	RECORD_NONE,
	RECORD_UNENDED, /* a last line without a line end, or the start of a binary row */
	RECORD_UNCLOSED /* the file ends in a quoted field */
} RecordKind;

typedef struct TextRecord
{
	RecordKind kind;
	Slice text; /* without its line end; valid until the next call */
	int64 line; /* its first */
} TextRecord;

/* It lives in the current context, and an abort closes its file. */
typedef struct RecordReader RecordReader;

extern RecordReader *weir_records_open(const char *path, bool is_program,
									   const CopyFormatOptions *format);

/* What COPY must be given before any record; empty if the format has no header, or the file. */
extern Slice weir_records_header(const RecordReader *reader);

/* CR or LF: what the header ends in, and what COPY must be given after each record. */
extern char weir_records_line_end(const RecordReader *reader);

extern TextRecord weir_records_next(RecordReader *reader);

/* Takes the RECORD_UNENDED that has just been returned as it is.  Returns its kind then. */
extern RecordKind weir_records_accept_end(RecordReader *reader);

extern FilePlace weir_records_place(const RecordReader *reader);

/* Goes on to a place of an earlier reading.  False if what is before it is not the same. */
extern bool weir_records_resume(RecordReader *reader, FilePlace place);

/* Raises an error if a program that was read to its end has failed. */
extern void weir_records_close(RecordReader *reader);

#endif
