/*
 * row.h
 *		Reads the plain rows of a COPY straight from PostgreSQL's input buffer.
 *
 * PostgreSQL fills the buffer, converts its encoding, and reads every row that
 * is not plain: the first, one that crosses the buffer's end, one with an escape,
 * the end marker, and any that is malformed.  So nothing here has an error
 * message, and a row is either taken whole or left untouched.
 */
#ifndef WEIR_COPY_ROW_H
#define WEIR_COPY_ROW_H

#include "commands/copy.h"
#include "commands/copyfrom_internal.h"

#include "batch/bytes.h"
#include "compat.h"
#include "shared/slice.h"

/* Text values of a row that fit in this many bytes need no allocation. */
#define COPY_SCRATCH_BYTES 4096

typedef struct CopyField
{
	int column;
	Oid type; /* as declared, so a domain has no typed path */
	int32 typmod;
	uint64 greatest; /* of an integer type, or 0; for text and CSV */

	/* In the current line, if it is left to the type's input function; data is NULL for NULL. */
	bool deferred;
	Slice text;
} CopyField;

/* Compared all at once, on processors that can. */
typedef uint8 CopyBlock __attribute__((vector_size(16), aligned(1)));

/* The bytes that a plain field cannot hold. */
typedef struct CopyStops
{
	bool has[256];
	CopyBlock chosen[3]; /* each filled with one that the options choose, or else with zeros */
} CopyStops;

typedef struct CopyReader CopyReader;

struct CopyReader
{
	CopyFromState state;

	/* Sets the columns that the input has, or returns false.  NULL if no row can be plain. */
	bool (*read)(CopyReader *reader, Datum *values, bool *isnull);

	int nfields;
	CopyField *fields;
	Slice line; /* the row just read, for error messages; none if PostgreSQL read it */

	/* For text and CSV. */
	CopyStops ends_field;
	CopyStops ends_quoted;
	bool begins_special[256]; /* a field that begins so may be quoted or NULL */

	bool same_encoding; /* for binary: text needs no conversion */

	int scratch_used;
	union
	{
		char bytes[COPY_SCRATCH_BYTES];
		int32 alignment;
	} scratch;
};

/* Each sets reader->read if the options and columns allow. */
extern void weir_copy_prepare_text(CopyReader *reader);
extern void weir_copy_prepare_binary(CopyReader *reader);

/* Whether a field takes len bytes of text as they are. */
static inline bool
weir_copy_takes_text(const CopyField *field, int len)
{
	return field->type == TEXTOID ||
		   (field->type == VARCHAROID && (field->typmod < 0 || len <= field->typmod - VARHDRSZ));
}

/* The result lasts until the next row is read, or the current context is reset. */
static pg_attribute_always_inline Datum
weir_copy_make_text(CopyReader *reader, const char *bytes, int len)
{
	int size = INTALIGN(VARHDRSZ + len);
	char *result = reader->scratch.bytes + reader->scratch_used;

	if (size <= COPY_SCRATCH_BYTES - reader->scratch_used)
		reader->scratch_used += size;
	else
		result = palloc(size);
	if (VARHDRSZ_SHORT + len <= VARATT_SHORT_MAX)
	{
		/* As the log will have it. */
		SET_VARSIZE_SHORT(result, VARHDRSZ_SHORT + len);
		weir_bytes_copy_short(VARDATA_SHORT(result), bytes, len);
	}
	else
	{
		SET_VARSIZE(result, VARHDRSZ + len);
		memcpy(VARDATA(result), bytes, len);
	}
	return PointerGetDatum(result);
}

#endif
