/*
 * copy.c
 *		Takes over COPY FROM into a stream.
 *
 * The statement must behave exactly as it would through the wrapper, only
 * faster.  So it is taken over only if it needs nothing but defaults and
 * constraints.  Triggers, generated columns, WHERE and unfamiliar options go the
 * ordinary way, and every error is raised by the code that raises it there.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid_d.h"
#include "commands/progress.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/backend_progress.h"
#include "utils/rel.h"

#include "catalog/stream.h"
#include "compat.h"
#include "copy/copy.h"
#include "copy/row.h"
#include "stream/writer.h"

/* pg_stat_progress_copy is told of so many rows at a time. */
#define PROGRESS_ROWS 256

typedef struct CopyDefault
{
	int column;
	ExprState *expr;
} CopyDefault;

typedef struct Load
{
	Relation stream;
	EState *estate;
	ResultRelInfo *target;
	TupleTableSlot *slot;
	List *defaults;
	CopyReader reader;
} Load;

static bool
has_only_known_options(const CopyStmt *stmt)
{
	static const char *const known[] = {"delimiter",	  "encoding",	"escape",
										"force_not_null", "force_null", "format",
										"header",		  "null",		"quote"};
	ListCell *cell;

	foreach(cell, stmt->options)
	{
		bool found = false;

		for (int i = 0; i < lengthof(known); i++)
			found |= strcmp(lfirst_node(DefElem, cell)->defname, known[i]) == 0;
		if (!found)
			return false;
	}
	return true;
}

static bool
may_read_source(const CopyStmt *stmt)
{
	return stmt->filename == NULL ||
		   has_privs_of_role(GetUserId(), stmt->is_program ? ROLE_PG_EXECUTE_SERVER_PROGRAM
														   : ROLE_PG_READ_SERVER_FILES);
}

static bool
is_simple_statement(const CopyStmt *stmt)
{
	return stmt->is_from && stmt->relation != NULL && stmt->whereClause == NULL &&
		   has_only_known_options(stmt) && may_read_source(stmt) && !XactReadOnly &&
		   !IsInParallelMode();
}

static bool
is_simple_stream(Relation stream)
{
	TupleDesc desc = RelationGetDescr(stream);

	for (int i = 0; i < desc->natts; i++)
		if (TupleDescAttr(desc, i)->attgenerated)
			return false;
	return stream->trigdesc == NULL;
}

/* Raises the error that COPY would, and lets an auditing extension see the statement. */
static void
check_privileges(ParseState *parse, Relation stream, List *columns)
{
	ParseNamespaceItem *item =
		addRangeTableEntryForRelation(parse, stream, RowExclusiveLock, NULL, false, false);
	Bitmapset *inserted = NULL;
	ListCell *cell;

	foreach(cell, columns)
		inserted = bms_add_member(inserted, lfirst_int(cell) - FirstLowInvalidHeapAttributeNumber);
	weir_check_insert_privileges(parse, item, inserted);
}

static void
prepare_target(Load *load, ParseState *parse, List *given)
{
	TupleDesc desc = RelationGetDescr(load->stream);

	load->estate = CreateExecutorState();
	load->target = makeNode(ResultRelInfo);
	weir_init_range_table(load->estate, parse);
	InitResultRelInfo(load->target, load->stream, 1, NULL, 0);
	load->slot = ExecInitExtraTupleSlot(load->estate, desc, &TTSOpsVirtual);
	ExecStoreAllNullTuple(load->slot);
	load->slot->tts_tableOid = RelationGetRelid(load->stream);

	for (int i = 0; i < desc->natts; i++)
	{
		Node *expr;

		if (!TupleDescAttr(desc, i)->attisdropped && !list_member_int(given, i + 1) &&
			(expr = build_column_default(load->stream, i + 1)) != NULL)
		{
			CopyDefault *fill = palloc(sizeof(CopyDefault));

			*fill = (CopyDefault){i, ExecPrepareExpr((Expr *) expr, load->estate)};
			load->defaults = lappend(load->defaults, fill);
		}
	}
}

static void
prepare_reader(CopyReader *reader, CopyFromState state)
{
	reader->state = state;
	reader->nfields = list_length(state->attnumlist);
	reader->fields = palloc0(reader->nfields * sizeof(CopyField));
	for (int i = 0; i < reader->nfields; i++)
	{
		int column = list_nth_int(state->attnumlist, i) - 1;
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(state->rel), column);

		reader->fields[i] = (CopyField){column, attribute->atttypid, attribute->atttypmod};
	}
	if (state->opts.binary)
		weir_copy_prepare_binary(reader);
	else
		weir_copy_prepare_text(reader);
}

/* PostgreSQL shows the line from a buffer of its own, which a plain line never went through. */
static void
report_line(void *arg)
{
	CopyReader *reader = arg;

	if (reader->line.data != NULL)
	{
		resetStringInfo(&reader->state->line_buf);
		appendBinaryStringInfo(&reader->state->line_buf, reader->line.data, reader->line.len);
	}
	CopyFromErrorCallback(reader->state);
}

/* Fills the slot, in the per-row context.  False at the end of the input. */
static inline bool
read_row(Load *load, ExprContext *econtext)
{
	CopyReader *reader = &load->reader;
	Datum *values = load->slot->tts_values;
	bool *isnull = load->slot->tts_isnull;
	ListCell *cell;

	reader->line.data = NULL;
	reader->scratch_used = 0;
	if (reader->read == NULL || !reader->read(reader, values, isnull))
		return NextCopyFrom(reader->state, econtext, values, isnull);
	foreach(cell, load->defaults)
	{
		const CopyDefault *fill = lfirst(cell);

		values[fill->column] = ExecEvalExpr(fill->expr, econtext, &isnull[fill->column]);
	}
	return true;
}

static uint64
load_rows(Load *load)
{
	StreamWriter *writer = weir_writer_begin(load->stream);
	ExprContext *econtext = GetPerTupleExprContext(load->estate);
	MemoryContext row_context = econtext->ecxt_per_tuple_memory;
	MemoryContext caller = MemoryContextSwitchTo(row_context);
	ErrorContextCallback context = {error_context_stack, report_line, &load->reader};
	uint64 count = 0;

	error_context_stack = &context;
	while (read_row(load, econtext))
	{
		weir_writer_add_slot(writer, load->target, load->slot, load->estate);
		if (++count % PROGRESS_ROWS == 0)
			pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED, count);
		if (!row_context->isReset)
			MemoryContextReset(row_context);
		CHECK_FOR_INTERRUPTS();
	}
	error_context_stack = context.previous;
	MemoryContextSwitchTo(caller);
	weir_writer_end(writer);
	return count;
}

static uint64
copy_into(Relation stream, const CopyStmt *stmt, ParseState *parse)
{
	List *columns = CopyGetAttnums(RelationGetDescr(stream), stream, stmt->attlist);
	Load *load = palloc0(sizeof(Load));
	uint64 count;

	check_privileges(parse, stream, columns);
	load->stream = stream;
	prepare_reader(&load->reader,
				   BeginCopyFrom(parse, stream, NULL, stmt->filename, stmt->is_program, NULL,
								 stmt->attlist, stmt->options));
	prepare_target(load, parse, columns);
	count = load_rows(load);

	ExecResetTupleTable(load->estate->es_tupleTable, false);
	FreeExecutorState(load->estate);
	EndCopyFrom(load->reader.state);
	pfree(load);
	return count;
}

bool
weir_copy_from(PlannedStmt *statement, const char *query, QueryEnvironment *environment,
			   QueryCompletion *completion)
{
	const CopyStmt *stmt = castNode(CopyStmt, statement->utilityStmt);
	ParseState *parse;
	Relation stream;
	Oid relid;
	uint64 count;

	if (!is_simple_statement(stmt))
		return false;
	relid = RangeVarGetRelid(stmt->relation, RowExclusiveLock, true);
	if (!OidIsValid(relid) || !weir_is_stream(relid))
		return false;
	stream = table_open(relid, NoLock);
	if (!is_simple_stream(stream))
	{
		table_close(stream, NoLock);
		return false;
	}

	parse = make_parsestate(NULL);
	parse->p_sourcetext = query;
	parse->p_queryEnv = environment;
	count = copy_into(stream, stmt, parse);
	free_parsestate(parse);
	table_close(stream, NoLock);
	if (completion != NULL)
		SetQueryCompletion(completion, CMDTAG_COPY, count);
	CommandCounterIncrement();
	return true;
}
