/*
 * rows.c
 *		Writes rows of another relation to a source's stream, matching columns by name.
 *
 * A value of another type is cast as by assignment or, failing that, through
 * its text.  That is done here and not in the query that reads the rows, so
 * that a value which does not fit costs one row and not the scan.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "batch/guard.h"
#include "catalog/rejects.h"
#include "compat.h"
#include "source/payload.h"
#include "source/retry.h"
#include "source/rows.h"
#include "stream/writer.h"

typedef struct RowCopy
{
	Source *source;
	TupleDesc desc;
	HeapTuple *rows;
	ExprContext *context; /* its scan tuple is the row */
	int64 written;		  /* by the last attempt */

	/* For each column of the stream. */
	int ncolumns;
	AttrNumber *from;
	ExprState **casts;
	Datum *values;
	bool *isnull;
	bool *given;

	const char *casting; /* the column, for error messages */
} RowCopy;

static AttrNumber
find_column(TupleDesc desc, const char *name, int (*compare)(const char *, const char *))
{
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped &&
			compare(NameStr(TupleDescAttr(desc, i)->attname), name) == 0)
			return (AttrNumber) (i + 1);
	return InvalidAttrNumber;
}

AttrNumber
weir_rows_column(TupleDesc desc, const char *name)
{
	return find_column(desc, name, strcmp);
}

/* The column of desc that feeds a column of the stream, or 0. */
static AttrNumber
match_column(TupleDesc desc, Form_pg_attribute wanted)
{
	AttrNumber exact;

	if (wanted->attisdropped || wanted->attgenerated)
		return InvalidAttrNumber;
	exact = weir_rows_column(desc, NameStr(wanted->attname));
	return exact ? exact : find_column(desc, NameStr(wanted->attname), pg_strcasecmp);
}

List *
weir_rows_shared_columns(const Source *source, TupleDesc desc)
{
	Relation stream = relation_open(source->stream, AccessShareLock);
	List *names = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(stream); i++)
	{
		AttrNumber from = match_column(desc, TupleDescAttr(RelationGetDescr(stream), i));

		if (from)
			names = lappend(names, pstrdup(NameStr(TupleDescAttr(desc, from - 1)->attname)));
	}
	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("\"%s\" and stream \"%s\" have no column in common",
					   get_rel_name(source->relation), RelationGetRelationName(stream)),
				errhint("Columns are matched by name."));

	/* The lock goes too: the caller may now wait long for a remote server. */
	relation_close(stream, AccessShareLock);
	return names;
}

static ExprState *
build_cast(Form_pg_attribute from, Form_pg_attribute to)
{
	Var *value = makeVar(1, from->attnum, from->atttypid, from->atttypmod, from->attcollation, 0);
	Node *cast = coerce_to_target_type(NULL, (Node *) value, from->atttypid, to->atttypid,
									   to->atttypmod, COERCION_PLPGSQL, COERCE_IMPLICIT_CAST, -1);

	if (!cast)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of type %s cannot be converted to %s", NameStr(from->attname),
					   format_type_be(from->atttypid), format_type_be(to->atttypid)));
	assign_expr_collations(NULL, cast);
	return ExecInitExpr(expression_planner((Expr *) cast), NULL);
}

static void
write_range(void *arg, int first, int count)
{
	RowCopy *copy = arg;
	StreamInserter *inserter = weir_insert_begin(copy->source->stream);
	int64 written = 0;

	for (int row = first; row < first + count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(copy->context);
		ExecStoreHeapTuple(copy->rows[row], copy->context->ecxt_scantuple, false);
		for (int i = 0; i < copy->ncolumns; i++)
		{
			if (!copy->given[i])
				continue;
			copy->casting = NameStr(TupleDescAttr(copy->desc, copy->from[i] - 1)->attname);
			copy->values[i] =
				ExecEvalExprSwitchContext(copy->casts[i], copy->context, &copy->isnull[i]);
		}
		copy->casting = NULL;
		written += weir_insert_row(inserter, copy->values, copy->isnull, copy->given);
	}
	weir_insert_end(inserter);
	copy->written = written;
}

static void
count_written(void *arg, int first, int count)
{
	RowCopy *copy = arg;

	copy->source->events += copy->written;
}

/* Only the columns that the stream takes: readers of its rejects may have no right to the rest. */
static Jsonb *
row_to_event(const RowCopy *copy, HeapTuple row)
{
	TupleDesc desc = CreateTupleDescCopy(copy->desc);
	TupleTableSlot *slot = ExecStoreHeapTuple(row, copy->context->ecxt_scantuple, false);

	for (int i = 0; i < desc->natts; i++)
		TupleDescAttr(desc, i)->attisdropped = true;
	for (int i = 0; i < copy->ncolumns; i++)
		if (copy->given[i])
			TupleDescAttr(desc, copy->from[i] - 1)->attisdropped = false;
	for (int i = 0; i < desc->natts; i++)
		weir_attribute_changed(desc, i);
	slot_getallattrs(slot);
	return weir_row_to_jsonb(desc, slot->tts_values, slot->tts_isnull);
}

/*
 * JSON does not give every value back, so a row is also kept as text.  The route
 * has the name and type of each column, and the payload whether it is NULL and
 * its text.  Each string ends in a zero byte.
 */
static RetryKit
row_to_kit(const RowCopy *copy, HeapTuple row)
{
	StringInfoData route;
	StringInfoData payload;

	initStringInfo(&route);
	initStringInfo(&payload);
	appendStringInfoChar(&route, ROUTE_ROW);
	for (int i = 0; i < copy->ncolumns; i++)
	{
		Form_pg_attribute column;
		Datum value;
		bool isnull;
		bool varlena;
		Oid output;

		if (!copy->given[i])
			continue;
		column = TupleDescAttr(copy->desc, copy->from[i] - 1);
		value = heap_getattr(row, copy->from[i], copy->desc, &isnull);
		getTypeOutputInfo(column->atttypid, &output, &varlena);
		appendStringInfo(&route, "%s%c%s%c", NameStr(column->attname), 0,
						 format_type_be_qualified(getBaseType(column->atttypid)), 0);
		appendStringInfo(&payload, "%c%s%c", isnull,
						 isnull ? "" : OidOutputFunctionCall(output, value), 0);
	}
	return (RetryKit){copy->source->id, WEIR_SLICE_OF(&route), WEIR_SLICE_OF(&payload)};
}

static void
reject_row(void *arg, int row, ErrorData *error)
{
	RowCopy *copy = arg;
	RetryKit kit = row_to_kit(copy, copy->rows[row]);

	if (copy->casting)
		error->message = psprintf("column \"%s\": %s", copy->casting, error->message);
	weir_reject_error(copy->source->stream, weir_source_describe(error),
					  row_to_event(copy, copy->rows[row]), &kit);
}

void
weir_rows_write(Source *source, TupleDesc desc, HeapTuple *rows, int count)
{
	static const GuardMethods methods = {.attempt = write_range,
										 .accept = count_written,
										 .reject = reject_row,
										 .is_also_data = weir_error_is_violation};
	Relation stream = relation_open(source->stream, RowExclusiveLock);
	int ncolumns = RelationGetNumberOfAttributes(stream);
	RowCopy copy = {.source = source,
					.desc = desc,
					.rows = rows,
					.context = CreateStandaloneExprContext(),
					.ncolumns = ncolumns,
					.from = palloc(ncolumns * sizeof(AttrNumber)),
					.casts = palloc(ncolumns * sizeof(ExprState *)),
					.values = palloc0(ncolumns * sizeof(Datum)),
					.isnull = palloc(ncolumns * sizeof(bool)),
					.given = palloc(ncolumns * sizeof(bool))};

	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(stream), i);

		copy.from[i] = match_column(desc, column);
		copy.given[i] = copy.from[i] != InvalidAttrNumber;
		copy.isnull[i] = true;
		if (copy.given[i])
			copy.casts[i] = build_cast(TupleDescAttr(desc, copy.from[i] - 1), column);
	}
	relation_close(stream, NoLock);

	copy.context->ecxt_scantuple = MakeSingleTupleTableSlot(desc, &TTSOpsHeapTuple);
	weir_guard_rows(&methods, &copy, count);
	ExecDropSingleTupleTableSlot(copy.context->ecxt_scantuple);
	FreeExprContext(copy.context, true);
}

/* NULL if a type is gone. */
static TupleDesc
route_to_desc(Slice route)
{
	StringInfoData text = {unconstify(char *, route.data), route.len, .cursor = 1};
	List *names = NIL;
	List *types = NIL;
	TupleDesc desc;

	while (text.cursor < text.len)
	{
		LOCAL_FCINFO(call, 1);

		names = lappend(names, pstrdup(pq_getmsgrawstring(&text)));
		InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
		call->args[0] = (NullableDatum){CStringGetTextDatum(pq_getmsgrawstring(&text))};
		types = lappend_oid(types, DatumGetObjectId(to_regtype(call)));
		if (call->isnull)
			return NULL;
	}
	desc = CreateTemplateTupleDesc(list_length(names));
	for (int i = 0; i < desc->natts; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), list_nth(names, i), list_nth_oid(types, i),
						   -1, 0);
	return desc;
}

bool
weir_rows_can_retry(Slice route)
{
	return route_to_desc(route) != NULL;
}

void
weir_rows_retry(Source *source, const StoredReject *rejects, int count)
{
	TupleDesc desc = route_to_desc(rejects[0].kit.route);
	AttInMetadata *inputs = TupleDescGetAttInMetadata(desc);
	HeapTuple *rows = palloc(count * sizeof(HeapTuple));
	char **texts = palloc(desc->natts * sizeof(char *));

	for (int row = 0; row < count; row++)
	{
		StringInfoData payload = {unconstify(char *, rejects[row].kit.payload.data),
								  rejects[row].kit.payload.len};

		for (int i = 0; i < desc->natts; i++)
		{
			bool isnull = pq_getmsgbyte(&payload);
			const char *text = pq_getmsgrawstring(&payload);

			texts[i] = isnull ? NULL : unconstify(char *, text);
		}
		rows[row] = BuildTupleFromCStrings(inputs, texts);
	}
	weir_rows_write(source, desc, rows, count);
}
