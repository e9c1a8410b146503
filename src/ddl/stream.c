/*
 * stream.c
 *		What DDL may do to a stream, and how its options and its log keep up.
 *
 * Changes are seen through the object access hook, not in the statement's text,
 * so it does not matter whether they come through a parent table or by CASCADE.
 * The hook only notes which columns had a role in a stream.  The stream is
 * checked when the statement has finished, since by then it may be gone.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "batch/codec.h"
#include "catalog/rejects.h"
#include "catalog/stream.h"
#include "catalog/table.h"
#include "ddl/stream.h"
#include "ddl/stream_options.h"
#include "log/registry.h"
#include "log/watermark.h"
#include "shared/shared.h"

typedef struct OptionsChange
{
	StreamOptions before;
	SubTransactionId subtransaction;
} OptionsChange;

/* The streams that the running statement has changed, in the transaction's context. */
static List *changed = NIL;

static void
at_transaction_end(XactEvent event, void *arg)
{
	changed = NIL;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && changed != NIL &&
		   ((OptionsChange *) llast(changed))->subtransaction >= id)
		changed = list_delete_last(changed);
}

static void
note_change(Oid relid)
{
	static bool registered = false;
	MemoryContext caller;
	StreamOptions *before;
	OptionsChange *change;
	ListCell *cell;

	foreach(cell, changed)
		if (((OptionsChange *) lfirst(cell))->before.relid == relid)
			return;
	if (!weir_is_stream(relid) || weir_log_of_stream(relid) == NULL)
		return;
	if (!registered)
	{
		RegisterXactCallback(at_transaction_end, NULL);
		RegisterSubXactCallback(at_subtransaction_end, NULL);
		registered = true;
	}
	before = weir_stream_options(relid);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	change = palloc(sizeof(OptionsChange));
	*change = (OptionsChange){*before, GetCurrentSubTransactionId()};
	changed = lappend(changed, change);
	MemoryContextSwitchTo(caller);
}

static void
store_options(Oid relid, List *options)
{
	Relation catalog = table_open(ForeignTableRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(FOREIGNTABLEREL, ObjectIdGetDatum(relid));
	int column = Anum_pg_foreign_table_ftoptions;
	ArrayBuildState *texts = NULL;
	bool isnull = false;
	ListCell *cell;
	Datum array;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for foreign table %u", relid);
	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);
		char *text = psprintf("%s=%s", option->defname, defGetString(option));

		texts = accumArrayResult(texts, CStringGetTextDatum(text), false, TEXTOID,
								 CurrentMemoryContext);
	}
	array = makeArrayResult(texts, CurrentMemoryContext);
	tuple =
		heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &column, &array, &isnull);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(relid);
	CommandCounterIncrement();
}

static AttrNumber
column_of_option(const StreamOptions *stream, const char *option)
{
	if (pg_strcasecmp(option, "time") == 0)
		return stream->time;
	if (pg_strcasecmp(option, "arrival") == 0)
		return stream->arrival;
	if (pg_strcasecmp(option, "position") == 0)
		return stream->position;
	if (pg_strcasecmp(option, "timeline") == 0)
		return stream->timeline;
	return InvalidAttrNumber;
}

/* Makes the options that name columns spell exactly what those are called now. */
static void
respell_options(const StreamOptions *stream)
{
	List *options = GetForeignTable(stream->relid)->options;
	bool respelled = false;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);
		AttrNumber column = column_of_option(stream, option->defname);
		char *name = column ? get_attname(stream->relid, column, false) : NULL;

		if (name != NULL && strcmp(name, defGetString(option)) != 0)
		{
			option->arg = (Node *) makeString(name);
			respelled = true;
		}
	}
	if (respelled)
		store_options(stream->relid, options);
}

/* A column as the current command has just left it, which the caches do not show yet. */
static FormData_pg_attribute
altered_column(Oid relid, AttrNumber column)
{
	Relation catalog = table_open(AttributeRelationId, AccessShareLock);
	FormData_pg_attribute attribute;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_attribute_attrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1], Anum_pg_attribute_attnum, BTEqualStrategyNumber, F_INT2EQ,
				Int16GetDatum(column));
	scan = systable_beginscan(catalog, AttributeRelidNumIndexId, true, SnapshotSelf, 2, keys);
	tuple = systable_getnext(scan);
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "could not find column %d of relation %u", column, relid);
	memcpy(&attribute, GETSTRUCT(tuple), ATTRIBUTE_FIXED_PART_SIZE);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return attribute;
}

static void
column_altered(Oid relid, AttrNumber column)
{
	FormData_pg_attribute after = altered_column(relid, column);
	char *name = get_attname(relid, column, true);
	StreamOptions *stream = NULL;
	Oid type;
	int32 typmod;
	Oid collation;

	if (name == NULL)
		return;
	if (strcmp(name, NameStr(after.attname)) != 0)
	{
		stream = weir_stream_options(relid);
		weir_log_rename_column(relid, name, NameStr(after.attname));
		if (stream != NULL)
			respell_options(stream);
		return;
	}
	if (!weir_is_stream(relid))
		return;
	get_atttypetypmodcoll(relid, column, &type, &typmod, &collation);
	if (type != after.atttypid || typmod != after.atttypmod || collation != after.attcollation)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change the type of column \"%s\" of stream \"%s\"", name,
					   get_rel_name(relid)),
				errhint("Add a column of the new type, and drop this one."));
	note_change(relid);
}

/* DROP EXTENSION may take users' columns along after it has dropped Weir's tables. */
static bool
has_logs(void)
{
	return OidIsValid(
		get_relname_relid("logs_by_relation", get_namespace_oid(WEIR_INTERNAL_SCHEMA, true)));
}

void
weir_stream_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id)
{
	if (class_id == ForeignTableRelationId && access == OAT_POST_ALTER)
		note_change(object_id);
	if (class_id != RelationRelationId || sub_id <= 0 || !has_logs())
		return;
	if (access == OAT_POST_ALTER)
		column_altered(object_id, sub_id);
	else if (access == OAT_POST_CREATE || access == OAT_DROP)
		note_change(object_id);
	if (access == OAT_DROP)
		weir_log_rename_column(object_id, get_attname(object_id, sub_id, false), NULL);
}

static bool
feeds_generated_column(Relation relation, AttrNumber column)
{
	TupleDesc desc = RelationGetDescr(relation);
	Bitmapset *used = NULL;

	for (int i = 0; i < desc->natts; i++)
		if (TupleDescAttr(desc, i)->attgenerated && !TupleDescAttr(desc, i)->attisdropped)
			pull_varattnos(build_column_default(relation, i + 1), 1, &used);
	return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, used);
}

static void
check_filled_column(Relation relation, AttrNumber column, const char *option)
{
	Form_pg_attribute filled = TupleDescAttr(RelationGetDescr(relation), column - 1);

	if (filled->atttypmod >= 0 && filled->atttypmod < MAX_TIMESTAMP_PRECISION)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("%s column \"%s\" must keep microseconds", option, NameStr(filled->attname)),
				errhint("Leave out its precision."));
	if (filled->attnotnull || filled->attgenerated || feeds_generated_column(relation, column))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
			filled->attnotnull
				? errmsg("%s column \"%s\" cannot be NOT NULL", option, NameStr(filled->attname))
				: errmsg("%s column \"%s\" cannot be generated, nor used by a column that is",
						 option, NameStr(filled->attname)),
			errdetail("It is NULL until the event takes its place, after the commit."));
}

static void
check_adjusted_column(Relation relation, AttrNumber column)
{
	Form_pg_attribute time = TupleDescAttr(RelationGetDescr(relation), column - 1);

	if (get_typtype(time->atttypid) == TYPTYPE_DOMAIN || feeds_generated_column(relation, column))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("time column \"%s\" cannot be adjusted", NameStr(time->attname)),
				errdetail("Its domain would not be checked, or a generated column would keep the "
						  "old time."),
				errhint("Choose another value for \"disorder\"."));
}

static void
check_column_options(Relation relation, Form_pg_attribute attribute)
{
	Oid type = getBaseType(attribute->atttypid);
	bool is_time =
		type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID || type == INTERVALOID;
	ListCell *cell;

	foreach(cell, GetForeignColumnOptions(RelationGetRelid(relation), attribute->attnum))
	{
		const char *name = lfirst_node(DefElem, cell)->defname;
		bool is_epoch = pg_strcasecmp(name, "epoch") == 0;

		if (is_epoch ? !is_time : pg_strcasecmp(name, "encoding") == 0 && type != BYTEAOID)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("option \"%s\" does not apply to column \"%s\" of type %s", name,
						   NameStr(attribute->attname), format_type_be(attribute->atttypid)),
					is_epoch ? errhint("Use timestamptz, timestamp, date or interval.")
							 : errhint("Use bytea."));
	}
}

static void
check_message_part(Relation relation, Form_pg_attribute attribute, const StreamOptions *stream)
{
	Oid type = getBaseType(attribute->atttypid);
	const char *header;
	MessagePart part = weir_column_message_part(
		GetForeignColumnOptions(RelationGetRelid(relation), attribute->attnum), &header);
	bool fits = true;

	if (part == PART_TIMESTAMP)
		fits = type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID;
	else if (part == PART_PARTITION || part == PART_OFFSET)
		fits = type == INT4OID || type == INT2OID || type == NUMERICOID || type == TEXTOID;
	if (part != PART_NONE &&
		(attribute->attgenerated || weir_stream_fills(stream, attribute->attnum)))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("option \"kafka\" does not apply to column \"%s\", which is computed",
					   NameStr(attribute->attname)));
	if (!fits && type != INT8OID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("option \"kafka\" does not apply to column \"%s\" of type %s",
					   NameStr(attribute->attname), format_type_be(attribute->atttypid)),
				part == PART_TIMESTAMP ? errhint("Use timestamptz.") : errhint("Use bigint."));
}

static void
check_columns(Relation relation, const StreamOptions *stream)
{
	TupleDesc desc = RelationGetDescr(relation);

	if (stream->arrival != InvalidAttrNumber)
		check_filled_column(relation, stream->arrival, "arrival");
	if (stream->position != InvalidAttrNumber)
		check_filled_column(relation, stream->position, "position");
	if (stream->disorder == DISORDER_ADJUST && stream->time != InvalidAttrNumber)
		check_adjusted_column(relation, stream->time);
	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->attisdropped)
			continue;
		check_column_options(relation, TupleDescAttr(desc, i));
		check_message_part(relation, TupleDescAttr(desc, i), stream);
	}
	weir_stream_options_warn(relation, stream);
}

/* The default as a stored batch of one value; NULL if it is NULL, or not the same for all rows. */
static bytea *
encode_default(Relation relation, AttrNumber column)
{
	Node *expression = build_column_default(relation, column);
	TupleDesc desc = CreateTemplateTupleDesc(1);
	BatchBuilder *builder;
	EState *estate;
	Datum value;
	bool isnull;

	if (expression == NULL || TupleDescAttr(RelationGetDescr(relation), column - 1)->attgenerated ||
		contain_volatile_functions(expression))
		return NULL;
	TupleDescCopyEntry(desc, 1, RelationGetDescr(relation), column);
	builder = weir_builder_create(desc);
	estate = CreateExecutorState();
	value = ExecEvalExprSwitchContext(ExecPrepareExpr((Expr *) expression, estate),
									  GetPerTupleExprContext(estate), &isnull);
	weir_builder_add(builder, &value, &isnull, 1);
	FreeExecutorState(estate);
	return isnull ? NULL : weir_batch_encode(weir_builder_batch(builder));
}

static void
append_column(Relation relation, LogInfo *log, Form_pg_attribute attribute)
{
	int column = log->ncolumns++;

	if (log->ncolumns > MaxHeapAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("a stream can have at most %d columns, dropped ones included",
					   MaxHeapAttributeNumber));
	log->columns = repalloc(log->columns, sizeof(char *) * log->ncolumns);
	log->defaults = repalloc(log->defaults, sizeof(bytea *) * log->ncolumns);
	log->columns[column] = pstrdup(NameStr(attribute->attname));
	log->defaults[column] = encode_default(relation, attribute->attnum);

	if (log->defaults[column] == NULL &&
		(attribute->attnotnull || DomainHasConstraints(attribute->atttypid)) &&
		(log->events > log->gone_events || weir_pending_rows(log->id) > 0))
	{
		if (attribute->attnotnull)
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("column \"%s\" would be NULL in the retained events of stream \"%s\"",
						   NameStr(attribute->attname), RelationGetRelationName(relation)),
					errhint("Give it a default that is not volatile."));
		domain_check((Datum) 0, true, attribute->atttypid, NULL, NULL);
	}
}

/* Gives the log the columns that the stream has gained. */
static void
extend_log(Relation relation, int64 id)
{
	TupleDesc desc = RelationGetDescr(relation);
	LogInfo *log;

	weir_log_lock(id, LOG_LOCK_ALTER, true);
	log = weir_log_read(id);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (!attribute->attisdropped && weir_log_column(log, NameStr(attribute->attname)) < 0)
			append_column(relation, log, attribute);
	}
	weir_log_save_columns(log);
}

static void
check_not_dropped(Relation relation, AttrNumber column, const char *option)
{
	if (column != InvalidAttrNumber &&
		TupleDescAttr(RelationGetDescr(relation), column - 1)->attisdropped)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot drop the %s column of stream \"%s\"", option,
					   RelationGetRelationName(relation)));
}

static void
check_unchanged(Relation relation, bool unchanged, const char *option)
{
	if (!unchanged)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change the %s of stream \"%s\"", option,
					   RelationGetRelationName(relation)),
				errdetail("Its log and its views depend on it."),
				errhint("Create another stream."));
}

static void
finish_change(const StreamOptions *before)
{
	Relation relation = table_open(before->relid, AccessShareLock);
	Oid relid = before->relid;
	StreamOptions *after;

	check_not_dropped(relation, before->time, "time");
	check_not_dropped(relation, before->position, "position");
	check_not_dropped(relation, before->timeline, "timeline");
	check_unchanged(relation, weir_stream_column(relid, "time") == before->time, "time");
	check_unchanged(relation, weir_stream_column(relid, "position") == before->position,
					"position");
	check_unchanged(relation, weir_stream_column(relid, "timeline") == before->timeline,
					"timeline");
	after = weir_stream_options(relid);
	check_unchanged(
		relation, weir_stream_has_event_time(after) == weir_stream_has_event_time(before), "time");
	check_columns(relation, after);
	respell_options(after);
	extend_log(relation, weir_log_of_stream(relid)->id);
	weir_reload_at_commit();
	table_close(relation, NoLock);
}

void
weir_stream_after_utility(void)
{
	if (changed == NIL)
		return;
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	while (changed != NIL)
	{
		OptionsChange *change = llast(changed);

		changed = list_delete_last(changed);
		if (weir_is_stream(change->before.relid))
			finish_change(&change->before);
	}
	PopActiveSnapshot();
}

void
weir_stream_created(Oid relid)
{
	Relation relation;
	StreamOptions *stream;
	TupleDesc desc;
	char **names;
	LogInfo *log;

	CommandCounterIncrement();
	relation = table_open(relid, AccessShareLock);
	if (relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot be temporary"),
				errdetail("Background workers could not read it."));
	stream = weir_stream_options(relid);
	check_columns(relation, stream);
	respell_options(stream);

	desc = RelationGetDescr(relation);
	names = palloc0(sizeof(char *) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			names[i] = NameStr(TupleDescAttr(desc, i)->attname);
	log = weir_log_read(weir_log_create(relid, 0, desc->natts, names));
	if (weir_watermark_borrows(log, stream))
	{
		log->arrival = weir_clock_now(); /* its silence begins */
		weir_log_save(log);
		CommandCounterIncrement();
	}
	table_close(relation, NoLock);
}

void
weir_stream_dropped(Oid relid)
{
	LogInfo *log = weir_log_of_stream(relid);

	if (log == NULL)
		return;
	weir_log_drop(log->id);
	weir_rejects_forget(relid);
}
