/*
 * file.c
 *		Takes the rows that have been appended to the file of a file_fdw table.
 *
 * The file is cut into records, and COPY's own reader parses those with the
 * table's options.  The wrapper is not used, since its scan ends at the first bad
 * line.  Here such a line is rejected, and counts as a row like any other.
 *
 * Each turn first checks that the file still begins with what has been taken.
 * If not, nothing says which of its lines are new, so the source fails.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/copy.h"
#include "commands/copyfrom_internal.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "batch/guard.h"
#include "source/payload.h"
#include "source/poll.h"
#include "source/records.h"
#include "source/retry.h"
#include "source/rows.h"
#include "source/turn.h"

/* A last line without a line end is whole once the file has been still for longer than this. */
#define STABLE_AFTER_S 1

/* The items of the source's position.  Version 0.1 stored no more than the first two. */
enum
{
	POSITION_ROWS,
	POSITION_VERSION, /* of the file if all was taken, by which it is not read again; or empty */
	POSITION_BYTES,
	POSITION_CHECKSUM,
	POSITION_UNCLOSED_AT /* when the next record was first found to end in a quotation; or 0 */
};

typedef struct FileScan
{
	Source *source;
	Relation relation;
	TupleDesc desc;
	const char *path; /* or the program */
	bool is_program;
	List *options; /* COPY's */
	CopyFormatOptions format;

	RecordReader *reader; /* NULL while rejects are retried */
	int64 rows_taken;
	TextRecord end; /* what ended the reading; its kind is RECORD_WHOLE until then */

	/* The piece that is being taken, and the last attempt at a part of it. */
	TextRecord *records;
	int nrecords;
	MemoryContext attempt_context;
	CopyFromState copy;
	HeapTuple *rows;
} FileScan;

/* What COPY is reading.  Its callback takes no argument. */
static StringInfoData feed;

static bool
is_file_fdw(Relation relation)
{
	ForeignServer *server;
	HeapTuple handler;
	bool isnull;
	bool result;

	if (relation->rd_rel->relkind != RELKIND_FOREIGN_TABLE)
		return false;
	server = GetForeignServer(GetForeignTable(RelationGetRelid(relation))->serverid);
	handler = SearchSysCache1(PROCOID,
							  ObjectIdGetDatum(GetForeignDataWrapper(server->fdwid)->fdwhandler));
	if (!HeapTupleIsValid(handler))
		return false;
	result =
		((Form_pg_proc) GETSTRUCT(handler))->prolang == ClanguageId &&
		strcmp(TextDatumGetCString(SysCacheGetAttr(PROCOID, handler, Anum_pg_proc_prosrc, &isnull)),
			   "file_fdw_handler") == 0;
	ReleaseSysCache(handler);
	return result;
}

void
weir_file_prepare(const Source *source, Relation relation)
{
	if (!is_file_fdw(relation))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("polling \"%s\" needs a cursor column", RelationGetRelationName(relation)),
				errdetail("Only a file_fdw table can be polled without one."),
				errhint("Give cursor_column, a column that grows with each new row."));
	if (pg_class_aclcheck(RelationGetRelid(relation), GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE, RelationGetRelationName(relation));
	(void) weir_rows_shared_columns(source, RelationGetDescr(relation));
}

/* file_fdw marks columns with such an option, where COPY lists them. */
static void
add_column_option(FileScan *scan, char *name)
{
	List *columns = NIL;

	for (int i = 0; i < scan->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(scan->desc, i);
		List *options =
			column->attisdropped ? NIL : GetForeignColumnOptions(scan->source->relation, i + 1);
		ListCell *cell;

		foreach(cell, options)
			if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0 &&
				defGetBoolean(lfirst(cell)))
				columns = lappend(columns, makeString(NameStr(column->attname)));
	}
	if (columns != NIL)
		scan->options = lappend(scan->options, makeDefElem(name, (Node *) columns, -1));
}

static void
read_options(FileScan *scan, bool with_header)
{
	List *options = GetForeignTable(scan->source->relation)->options;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, "filename") == 0 || strcmp(option->defname, "program") == 0)
		{
			scan->path = defGetString(option);
			scan->is_program = strcmp(option->defname, "program") == 0;
		}
		/* Bad lines go to weir.rejects, also where the table would skip them. */
		else if ((with_header || strcmp(option->defname, "header") != 0) &&
				 strcmp(option->defname, "on_error") != 0 &&
				 strcmp(option->defname, "reject_limit") != 0)
			scan->options = lappend(scan->options, option);
	}
	if (!scan->path)
		elog(ERROR, "file_fdw table has neither a file nor a program");
	add_column_option(scan, "force_not_null");
	add_column_option(scan, "force_null");
	ProcessCopyOptions(NULL, &scan->format, true, scan->options);
}

/* Something that changes whenever the file does; NULL if it has just changed, or is no file. */
static char *
stable_version(const FileScan *scan)
{
	struct stat file;
	time_t now = time(NULL);

	if (scan->is_program || stat(scan->path, &file) != 0 || !S_ISREG(file.st_mode) ||
		llabs((long long) (now - file.st_mtime)) <= STABLE_AFTER_S)
		return NULL;
	return psprintf("%lld bytes at %lld, changed at %lld, inode %llu", (long long) file.st_size,
					(long long) file.st_mtime, (long long) file.st_ctime,
					(unsigned long long) file.st_ino);
}

static int
read_feed(void *buffer, int least, int most)
{
	int count = Min(most, feed.len - feed.cursor);

	memcpy(buffer, feed.data + feed.cursor, count);
	feed.cursor += count;
	return count;
}

static void
begin_copy(FileScan *scan, const TextRecord *records, int count)
{
	Slice header = scan->reader ? weir_records_header(scan->reader) : WEIR_SLICE("", 0);
	char line_end = scan->reader ? weir_records_line_end(scan->reader) : '\n';

	initStringInfo(&feed);
	appendBinaryStringInfo(&feed, header.data, header.len);
	for (int i = 0; i < count; i++)
	{
		if (records[i].kind == RECORD_STRAY_QUOTE)
			ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("a quote is not closed, or does not enclose a whole field"));
		if (records[i].kind == RECORD_REST)
			ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("the line went on after its beginning had been taken"));
		appendBinaryStringInfo(&feed, records[i].text.data, records[i].text.len);
		if (!scan->format.binary)
			appendStringInfoChar(&feed, line_end);
	}
	scan->copy =
		BeginCopyFrom(NULL, scan->relation, NULL, NULL, false, read_feed, NIL, scan->options);

	/* Left to guess, COPY would take a stray CR in the first record for its end. */
	scan->copy->eol_type = line_end == '\r' ? EOL_CR : EOL_NL;
}

/* A header that COPY refuses is the file's fault, and no line's. */
static void
check_header(FileScan *scan)
{
	if (weir_records_header(scan->reader).len == 0)
		return;
	begin_copy(scan, NULL, 0);
	(void) NextCopyFrom(scan->copy, CreateStandaloneExprContext(),
						palloc(scan->desc->natts * sizeof(Datum)),
						palloc(scan->desc->natts * sizeof(bool)));
	EndCopyFrom(scan->copy);
}

static void
parse_records(void *arg, int first, int count)
{
	FileScan *scan = arg;
	MemoryContext caller = MemoryContextSwitchTo(scan->attempt_context);
	ExprContext *context;
	Datum *values;
	bool *isnull;

	scan->copy = NULL;
	MemoryContextReset(scan->attempt_context);
	context = CreateStandaloneExprContext();
	values = palloc(scan->desc->natts * sizeof(Datum));
	isnull = palloc(scan->desc->natts * sizeof(bool));
	begin_copy(scan, scan->records + first, count);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		if (!NextCopyFrom(scan->copy, context, values, isnull))
			ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("the end-of-data marker is no row"));
		MemoryContextSwitchTo(scan->attempt_context);
		scan->rows[i] = heap_form_tuple(scan->desc, values, isnull);
	}
	EndCopyFrom(scan->copy);
	MemoryContextSwitchTo(caller);
}

static void
write_rows(void *arg, int first, int count)
{
	FileScan *scan = arg;

	weir_rows_write(scan->source, scan->desc, scan->rows, count);
}

static bool
is_bad_line(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_BAD_COPY_FILE_FORMAT;
}

static void
reject_record(void *arg, int row, ErrorData *error)
{
	FileScan *scan = arg;
	const TextRecord *record = &scan->records[row];
	const char *column = scan->copy ? scan->copy->cur_attname : NULL;
	static const char route = ROUTE_LINE;
	bool is_line = record->kind == RECORD_WHOLE && !scan->format.binary &&
				   (scan->reader == NULL || weir_records_line_end(scan->reader) == '\n' ||
					!memchr(record->text.data, '\n', record->text.len));
	StringInfoData saved;

	error->message =
		psprintf("%s %lld%s: %s", scan->format.binary ? "row" : "line",
				 (long long) (scan->format.binary ? scan->rows_taken + row + 1 : record->line),
				 column ? psprintf(", column \"%s\"", column) : "", error->message);
	initStringInfo(&saved);
	pq_sendint64(&saved, record->line);
	appendBinaryStringInfo(&saved, record->text.data, record->text.len);
	weir_reject_error(
		scan->source->stream, weir_source_describe(error), weir_payload_show(record->text),
		is_line ? &(RetryKit){scan->source->id, WEIR_SLICE(&route, 1), WEIR_SLICE_OF(&saved)}
				: NULL);
}

static void
take_records(FileScan *scan)
{
	static const GuardMethods methods = {.attempt = parse_records,
										 .accept = write_rows,
										 .reject = reject_record,
										 .is_also_data = is_bad_line};

	scan->rows = palloc(scan->nrecords * sizeof(HeapTuple));
	scan->attempt_context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir file rows", ALLOCSET_DEFAULT_SIZES);
	weir_guard_rows(&methods, scan, scan->nrecords);
}

/* A last line without a line end is whole if nothing has been written since the reading began. */
static TextRecord
next_record(FileScan *scan, const char *version)
{
	TextRecord record = weir_records_next(scan->reader);

	if (record.kind == RECORD_UNENDED && !scan->format.binary)
	{
		const char *now = stable_version(scan);

		if (scan->is_program || (version && now && strcmp(version, now) == 0))
			record.kind = weir_records_accept_end(scan->reader);
	}
	return record;
}

static void
take_piece(FileScan *scan, const char *version)
{
	Size bytes = 0;

	for (scan->nrecords = 0; scan->nrecords < SOURCE_PIECE_ROWS && bytes < SOURCE_PIECE_BYTES;)
	{
		TextRecord record = next_record(scan, version);

		if (record.kind >= RECORD_NONE)
		{
			scan->end = record;
			break;
		}
		record.text = weir_slice_copy(record.text);
		scan->records[scan->nrecords++] = record;
		bytes += record.text.len;
	}
	take_records(scan);
	scan->rows_taken += scan->nrecords;
}

static void
read_file(FileScan *scan, const char *version)
{
	TurnPace pace = {.began = GetCurrentTimestamp()};
	MemoryContext piece_context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir file records", ALLOCSET_DEFAULT_SIZES);

	scan->records = palloc(SOURCE_PIECE_ROWS * sizeof(TextRecord));
	do
	{
		MemoryContext caller = MemoryContextSwitchTo(piece_context);

		take_piece(scan, version);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(piece_context);
	} while (scan->end.kind == RECORD_WHOLE && !weir_turn_should_stop(&pace));
}

#define REPLACED_DETAIL                                                                             \
	"A polled file must only be appended to.  Put it back, or drop the source and add it again to " \
	"take the new file from its start."

/* Passes as many rows as have been taken, whatever they hold. */
static void
skip_rows(FileScan *scan)
{
	for (int64 count = 0; count < scan->rows_taken; count++)
	{
		RecordKind kind = weir_records_next(scan->reader).kind;

		if (kind == RECORD_UNENDED)
			kind = weir_records_accept_end(scan->reader);
		if (kind >= RECORD_NONE)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("\"%s\" has %lld rows, but %lld have been taken from it",
						   RelationGetRelationName(scan->relation), (long long) count,
						   (long long) scan->rows_taken),
					errdetail(REPLACED_DETAIL));
	}
}

static int64
position_item(const FileScan *scan, int item)
{
	const List *position = scan->source->position;

	return item < list_length(position) ? pg_strtoint64(list_nth(position, item)) : 0;
}

static void
open_at_position(FileScan *scan)
{
	FilePlace place = {.bytes = position_item(scan, POSITION_BYTES),
					   .checksum = (pg_crc32c) position_item(scan, POSITION_CHECKSUM)};

	scan->rows_taken = position_item(scan, POSITION_ROWS);
	scan->reader = weir_records_open(scan->path, scan->is_program, &scan->format);
	check_header(scan);
	if (scan->rows_taken == 0 || place.bytes == 0)
		skip_rows(scan);
	else if (!weir_records_resume(scan->reader, place))
	{
		/* If it has fewer rows now, that is the clearer thing to say. */
		weir_records_close(scan->reader);
		scan->reader = weir_records_open(scan->path, scan->is_program, &scan->format);
		skip_rows(scan);
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("\"%s\" no longer begins with the %lld rows that have been taken from it",
					   RelationGetRelationName(scan->relation), (long long) scan->rows_taken),
				errdetail(REPLACED_DETAIL));
	}
}

/* It may be a stray quote, or a field whose writer has paused.  Only the file's owner knows. */
static void
report_unfinished(const FileScan *scan)
{
	if (scan->format.binary)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("\"%s\" ends within row %lld", RelationGetRelationName(scan->relation),
					   (long long) scan->rows_taken + 1));
	ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("line %lld of \"%s\" opens a quote that is never closed",
				   (long long) scan->end.line, RelationGetRelationName(scan->relation)),
			errdetail("The source goes on once that line is mended, or a later one has a quote."));
}

static void
save_position(FileScan *scan, FilePlace place, const char *version)
{
	int64 unclosed_at = scan->end.kind == RECORD_UNCLOSED ? (int64) time(NULL) : 0;

	weir_turn_hold(scan->source);
	scan->source->position =
		list_make5(psprintf("%lld", (long long) scan->rows_taken),
				   pstrdup(version && scan->end.kind == RECORD_NONE ? version : ""),
				   psprintf("%lld", (long long) place.bytes), psprintf("%u", place.checksum),
				   psprintf("%lld", (long long) unclosed_at));
}

static TurnOutcome
take_new_rows(FileScan *scan, const char *version)
{
	int64 unclosed_at = position_item(scan, POSITION_UNCLOSED_AT);
	bool still = version != NULL || scan->is_program;
	FilePlace before;
	FilePlace after;

	open_at_position(scan);
	before = weir_records_place(scan->reader);
	read_file(scan, version);
	after = weir_records_place(scan->reader);
	weir_records_close(scan->reader);

	if (after.bytes > before.bytes || (version && scan->end.kind == RECORD_NONE) ||
		(scan->end.kind == RECORD_UNCLOSED && unclosed_at == 0))
	{
		save_position(scan, after, version);
		return scan->end.kind == RECORD_NONE ? TURN_DONE : TURN_MORE;
	}
	if (scan->end.kind == RECORD_NONE)
		return TURN_DONE;

	/* A busy log is never still, so an open quotation has only so long. */
	if (scan->end.kind == RECORD_UNCLOSED ? still || time(NULL) - unclosed_at > STABLE_AFTER_S
										  : still && scan->format.binary)
		report_unfinished(scan);
	return TURN_HELD;
}

TurnOutcome
weir_file_turn(Source *source, void *arg)
{
	Relation relation = relation_open(source->relation, AccessShareLock);
	FileScan scan = {.source = source,
					 .relation = relation,
					 .desc = CreateTupleDescCopy(RelationGetDescr(relation))};
	TurnOutcome outcome = TURN_DONE;
	char *version;

	weir_file_prepare(source, relation);
	read_options(&scan, true);
	version = stable_version(&scan);
	if (!version || list_length(source->position) <= POSITION_VERSION ||
		strcmp(version, list_nth(source->position, POSITION_VERSION)) != 0)
		outcome = take_new_rows(&scan, version);
	relation_close(relation, NoLock);
	return outcome;
}

void
weir_file_retry(Source *source, const StoredReject *rejects, int count)
{
	Relation relation = relation_open(source->relation, AccessShareLock);
	FileScan scan = {.source = source,
					 .relation = relation,
					 .desc = CreateTupleDescCopy(RelationGetDescr(relation)),
					 .records = palloc0(count * sizeof(TextRecord)),
					 .nrecords = 1};

	weir_file_prepare(source, relation);
	read_options(&scan, false);
	for (int i = 0; i < count; i++)
	{
		StringInfoData saved = {unconstify(char *, rejects[i].kit.payload.data),
								rejects[i].kit.payload.len};

		scan.records[i].line = pq_getmsgint64(&saved);
		scan.records[i].text = WEIR_SLICE(saved.data + saved.cursor, saved.len - saved.cursor);
	}

	/* The table's format may have changed, and then one line must not run on into the next. */
	for (int i = 0; i < count; i++, scan.records++)
	{
		take_records(&scan);
		MemoryContextDelete(scan.attempt_context);
	}
	relation_close(relation, NoLock);
}
