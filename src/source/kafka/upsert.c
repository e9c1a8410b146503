/*
 * upsert.c
 *		Applies Kafka messages to an ordinary table, by its primary key.
 *
 * Each becomes SQL, so triggers, policies and the views that follow the table see
 * it like any other write.  A row is updated, and inserted if it was not there:
 * ON CONFLICT would test NOT NULL on the values that a change event leaves out.
 *
 * A plain message is the whole row, and columns that it lacks go back to their
 * defaults.  Otherwise the table would depend on how far the topic was compacted.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "batch/guard.h"
#include "catalog/view.h"
#include "compat.h"
#include "source/kafka/debezium.h"
#include "source/kafka/decoder.h"
#include "source/kafka/events.h"
#include "source/kafka/pending.h"
#include "source/kafka/upsert.h"

/* In all statements, parameter n is column n. */
typedef struct Statements
{
	bool *given;
	SPIPlanPtr update;
	SPIPlanPtr insert;
} Statements;

struct Upserter
{
	const Source *source;
	bool in_order;

	char *name;
	char *target; /* the same, without tables that inherit from it */
	TupleDesc desc;
	TupleDesc guessing; /* the columns, if Debezium's values may have to go by their types */
	Oid *types;
	char *nulls;
	List *key; /* column numbers, from 0 */
	char *condition;
	JsonRecord *record;
	JsonRecord *key_record;		  /* for a message's key */
	JsonRecord *value_key_record; /* for the same columns in its value */
	MemoryContext scratch;

	/* Of the running attempt. */
	MemoryContext plans;
	List *statements;
	SPIPlanPtr delete;
	bool overtakes;
	UpsertTally tally;

	/* Of the message. */
	const KafkaMessage *message;
	bool is_partial;
};

/* The search for the row that a rejected message is about. */
typedef struct RowSearch
{
	Upserter *upserter;
	const Payload *payload;
	bool found;
	uint64 row;
} RowSearch;

static const char *
column_name(const Upserter *upserter, int column)
{
	return quote_identifier(NameStr(TupleDescAttr(upserter->desc, column)->attname));
}

static Relation
open_primary_key(Relation table)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisprimary)
			return index;
		index_close(index, AccessShareLock);
	}
	return NULL;
}

static void
describe_key(Upserter *upserter, Relation table)
{
	Relation index = open_primary_key(table);
	StringInfoData condition;

	if (index == NULL || index->rd_rel->relam != BTREE_AM_OID)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has no primary key", RelationGetRelationName(table)),
				errdetail("A message replaces the row that has its key."),
				errhint("To keep every message, use a stream."));
	initStringInfo(&condition);
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		int column = index->rd_index->indkey.values[i] - 1;
		Oid equals = get_opfamily_member(index->rd_opfamily[i], index->rd_opcintype[i],
										 index->rd_opcintype[i], BTEqualStrategyNumber);

		if (TupleDescAttr(upserter->desc, column)->attgenerated)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the primary key of table \"%s\" has a generated column",
						   RelationGetRelationName(table)));
		upserter->key = lappend_int(upserter->key, column);
		appendStringInfoString(&condition, i > 0 ? " AND " : "");
		generate_operator_clause(&condition, column_name(upserter, column), upserter->types[column],
								 equals, psprintf("$%d", column + 1), upserter->types[column]);
	}
	upserter->condition = condition.data;
	index_close(index, NoLock);
}

static void
describe_table(Upserter *upserter, const Source *source)
{
	Relation table = table_open(source->stream, RowExclusiveLock);
	TupleDesc desc = upserter->desc = CreateTupleDescCopyConstr(RelationGetDescr(table));
	TupleDesc key_desc = CreateTupleDescCopy(desc);

	upserter->name = quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
												RelationGetRelationName(table));
	upserter->target =
		psprintf("%s%s", table->rd_rel->relkind == RELKIND_RELATION ? "ONLY " : "", upserter->name);
	upserter->types = palloc(desc->natts * sizeof(Oid));
	upserter->nulls = palloc(desc->natts);
	for (int i = 0; i < desc->natts; i++)
		upserter->types[i] =
			TupleDescAttr(desc, i)->attisdropped ? INT4OID : TupleDescAttr(desc, i)->atttypid;
	describe_key(upserter, table);
	for (int i = 0; i < desc->natts; i++)
	{
		TupleDescAttr(key_desc, i)->attisdropped = !list_member_int(upserter->key, i);
		weir_attribute_changed(key_desc, i);
	}
	upserter->record = weir_json_record_create(InvalidOid, desc);
	upserter->key_record = weir_json_record_create(InvalidOid, key_desc);
	upserter->value_key_record = weir_json_record_create(InvalidOid, key_desc);
	upserter->guessing = weir_decoder_of(source)->has_types ? NULL : desc;
	table_close(table, NoLock);
}

void
weir_upsert_check(const Source *source)
{
	static const AclMode needed[] = {ACL_SELECT, ACL_INSERT, ACL_UPDATE, ACL_DELETE};
	char kind = get_rel_relkind(source->stream);

	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
		weir_is_view(source->stream) ||
		get_rel_persistence(source->stream) != RELPERSISTENCE_PERMANENT)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a stream", get_rel_name(source->stream)),
			errdetail("Kafka messages go to a stream, or to a logged table with a primary key."));
	for (int i = 0; i < lengthof(needed); i++)
		if (pg_class_aclcheck(source->stream, GetUserId(), needed[i]) != ACLCHECK_OK)
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(source->stream));
	describe_table(&(Upserter){0}, source);
}

Upserter *
weir_upserter_create(const Source *source, bool in_order)
{
	Upserter *upserter = palloc0(sizeof(Upserter));

	upserter->source = source;
	upserter->in_order = in_order;
	upserter->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "Weir upsert's row", ALLOCSET_DEFAULT_SIZES);
	describe_table(upserter, source);
	return upserter;
}

static SPIPlanPtr
prepare(const Upserter *upserter, const char *sql)
{
	SPIPlanPtr plan =
		SPI_prepare_cursor(sql, upserter->desc->natts, upserter->types, CURSOR_OPT_GENERIC_PLAN);

	if (plan == NULL)
		elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));
	return plan;
}

/* Returns whether it has met a row. */
static bool
execute(Upserter *upserter, SPIPlanPtr plan, const JsonRow *row)
{
	MemoryContext caller = CurrentMemoryContext;
	int result;

	for (int i = 0; i < upserter->desc->natts; i++)
		upserter->nulls[i] = row->isnull[i] ? 'n' : ' ';
	if ((result = SPI_execute_plan(plan, row->values, upserter->nulls, false, 0)) < 0)
		elog(ERROR, "could not apply a message: %s", SPI_result_code_string(result));
	SPI_freetuptable(SPI_tuptable);
	MemoryContextSwitchTo(caller);
	return SPI_processed > 0;
}

static void
append_item(StringInfo list, const char *item)
{
	appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "", item);
}

static void
prepare_statements(const Upserter *upserter, Statements *statements)
{
	StringInfo columns = makeStringInfo();
	StringInfo values = makeStringInfo();
	StringInfo assignments = makeStringInfo();
	const char *name = upserter->target;

	for (int i = 0; i < upserter->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(upserter->desc, i);
		const char *value = statements->given[i] ? psprintf("$%d", i + 1) : "DEFAULT";

		if (column->attisdropped || column->attgenerated)
			continue;
		append_item(columns, column_name(upserter, i));
		append_item(values, value);
		if (list_member_int(upserter->key, i) || column->attidentity == ATTRIBUTE_IDENTITY_ALWAYS)
			continue;
		if (statements->given[i] || (upserter->source->envelope == NULL && !column->attidentity))
			append_item(assignments, psprintf("%s = %s", column_name(upserter, i), value));
	}
	statements->update =
		prepare(upserter, assignments->len > 0
							  ? psprintf("UPDATE %s SET %s WHERE %s", name, assignments->data,
										 upserter->condition)
							  : psprintf("SELECT FROM %s WHERE %s", name, upserter->condition));
	statements->insert =
		prepare(upserter, psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)",
								   upserter->name, columns->data, values->data));
}

static const Statements *
statements_for(Upserter *upserter, const bool *given)
{
	Size size = upserter->desc->natts * sizeof(bool);
	Statements *statements;
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, upserter->statements)
		if (memcmp(((Statements *) lfirst(cell))->given, given, size) == 0)
			return lfirst(cell);
	caller = MemoryContextSwitchTo(upserter->plans);
	statements = palloc(sizeof(Statements));
	statements->given = memcpy(palloc(size), given, size);
	upserter->statements = lappend(upserter->statements, statements);
	prepare_statements(upserter, statements);
	MemoryContextSwitchTo(caller);
	return statements;
}

/* A column of the primary key that the row has no value for, or -1. */
static int
missing_key(const Upserter *upserter, const JsonRow *row)
{
	ListCell *cell;

	foreach(cell, upserter->key)
		if (row->isnull[lfirst_int(cell)])
			return lfirst_int(cell);
	return -1;
}

static void
require_key(const Upserter *upserter, const JsonRow *row)
{
	int column = missing_key(upserter, row);

	if (column >= 0)
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("the message has no value for column %s of the primary key",
					   column_name(upserter, column)));
}

/* An object names the key's columns.  Anything else is the value of the first. */
static const JsonRow *
key_row(Upserter *upserter, JsonValue *key)
{
	const char *first =
		NameStr(TupleDescAttr(upserter->desc, linitial_int(upserter->key))->attname);
	JsonbValue *value = weir_json_parsed(key);
	JsonMember alone = {WEIR_SLICE(first, strlen(first)), *key};
	JsonObject object = {.nmembers = 1, .members = &alone};

	if (value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data))
		object = weir_json_members(value);
	return weir_json_record_fill(upserter->key_record, &object);
}

static const JsonRow *
key_of_message(Upserter *upserter)
{
	Slice bytes = upserter->message->key;
	JsonValue key = {.parsed.type = jbvNull};

	if (bytes.data != NULL)
		key = weir_message_key(upserter->source, upserter->message,
							   bytes.len > 0 && bytes.data[0] == '{');
	if (upserter->source->envelope != NULL)
		key = weir_debezium_key(&key.parsed, upserter->guessing);
	return key_row(upserter, &key);
}

/* Equal keys have one hash, however they are spelled.  False if a type has no hash function. */
static bool
hash_key(const Upserter *upserter, const JsonRow *row, uint64 *hash)
{
	ListCell *cell;

	*hash = 0;
	foreach(cell, upserter->key)
	{
		Form_pg_attribute column = TupleDescAttr(upserter->desc, lfirst_int(cell));
		TypeCacheEntry *type =
			lookup_type_cache(column->atttypid, TYPECACHE_HASH_EXTENDED_PROC_FINFO);

		if (!OidIsValid(type->hash_extended_proc))
			return false;
		*hash = hash_combine64(*hash, DatumGetUInt64(FunctionCall2Coll(
										  &type->hash_extended_proc_finfo, column->attcollation,
										  row->values[lfirst_int(cell)], UInt64GetDatum(0))));
	}
	return true;
}

static void
overtake_rejects(const Upserter *upserter, const JsonRow *row)
{
	uint64 hash;

	if (upserter->overtakes && hash_key(upserter, row, &hash))
		weir_pending_overtaken(upserter->source, hash);
}

/* Takes what the row lacks of its primary key from the message's key. */
static void
complete_key(Upserter *upserter, const JsonRow *row)
{
	const JsonRow *key;

	if (missing_key(upserter, row) < 0)
		return;
	key = key_of_message(upserter);
	for (int i = 0; i < upserter->desc->natts; i++)
	{
		if (!row->isnull[i] || key->isnull[i])
			continue;
		row->values[i] = key->values[i];
		row->isnull[i] = false;
		row->given[i] = true;
	}
	require_key(upserter, row);
}

static void
delete_row(Upserter *upserter, const JsonRow *key)
{
	require_key(upserter, key);
	(void) execute(upserter, upserter->delete, key);
	overtake_rejects(upserter, key);
}

static void
upsert_row(void *arg, JsonObject *object)
{
	Upserter *upserter = arg;
	const JsonRow *row = weir_json_record_fill(upserter->record, object);
	const Statements *statements;

	complete_key(upserter, row);
	statements = statements_for(upserter, row->given);
	if (!execute(upserter, statements->update, row))
	{
		if (upserter->is_partial)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("the event lacks an unchanged value, and the table lacks its row"),
					errdetail("The source table needs REPLICA IDENTITY FULL."));
		(void) execute(upserter, statements->insert, row);
	}
	overtake_rejects(upserter, row);
	upserter->tally.events++;
	upserter->tally.unmatched += row->unmatched;
}

/* With several partitions, rows that came after the TRUNCATE may be here already. */
static void
delete_all(Upserter *upserter)
{
	MemoryContext caller = CurrentMemoryContext;

	if (!upserter->in_order)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("TRUNCATE cannot be applied from a topic with several partitions"));
	if (SPI_execute(psprintf("DELETE FROM %s", upserter->target), false, 0) < 0)
		elog(ERROR, "could not empty %s", upserter->name);
	MemoryContextSwitchTo(caller);
	weir_pending_truncated(upserter->source);
}

static void
apply_change(Upserter *upserter, Slice text)
{
	DebeziumChange change = weir_debezium_change(text, upserter->guessing);

	upserter->is_partial = change.is_partial;
	if (change.command == CMD_UPDATE)
		weir_json_read_text(change.row.unparsed, false, upserter->scratch, upsert_row, upserter);
	else if (change.command == CMD_DELETE)
		delete_row(upserter, upserter->message->key.data ? key_of_message(upserter)
														 : key_row(upserter, &change.row));
	else if (change.command == CMD_UTILITY)
		delete_all(upserter);
	upserter->tally.events += change.command == CMD_DELETE || change.command == CMD_UTILITY;
}

UpsertTally
weir_upserter_apply(Upserter *upserter, const Payload *payloads, int count, bool overtakes)
{
	MemoryContext each;

	SPI_connect();
	upserter->plans = CurrentMemoryContext;
	upserter->statements = NIL;
	upserter->overtakes = overtakes;
	upserter->tally = (UpsertTally){0};
	upserter->delete = prepare(
		upserter, psprintf("DELETE FROM %s WHERE %s", upserter->target, upserter->condition));
	each = AllocSetContextCreate(upserter->plans, "Weir upsert", ALLOCSET_DEFAULT_SIZES);
	for (const Payload *payload = payloads; count-- > 0; payload++)
	{
		MemoryContextSwitchTo(each);
		MemoryContextReset(each);
		upserter->message = payload->message;
		if (payload->text.data == NULL)
			delete_row(upserter, key_of_message(upserter));
		else if (upserter->source->envelope != NULL)
			apply_change(upserter, payload->text);
		else
			weir_json_read_text(payload->text, payload->is_element, upserter->scratch, upsert_row,
								upserter);
	}
	SPI_finish();
	return upserter->tally;
}

static void
note_key(RowSearch *search, const JsonRow *row)
{
	require_key(search->upserter, row);
	search->found = hash_key(search->upserter, row, &search->row);
}

/* Converts no other column, since one of those may be what is wrong with the message. */
static void
search_object(void *arg, JsonObject *object)
{
	RowSearch *search = arg;
	Upserter *upserter = search->upserter;
	const JsonRow *row = weir_json_record_fill(upserter->value_key_record, object);

	complete_key(upserter, row);
	note_key(search, row);
}

static void
search_message(void *arg)
{
	RowSearch *search = arg;
	Upserter *upserter = search->upserter;
	const Payload *payload = search->payload;
	DebeziumChange change;

	upserter->message = payload->message;
	if (payload->text.data != NULL && upserter->source->envelope == NULL)
		weir_json_read_text(payload->text, payload->is_element, upserter->scratch, search_object,
							search);
	else if (payload->text.data == NULL || payload->message->key.data != NULL)
		note_key(search, key_of_message(upserter));
	else
	{
		change = weir_debezium_change(payload->text, upserter->guessing);
		note_key(search, key_row(upserter, &change.row));
	}
}

bool
weir_upserter_find_row(Upserter *upserter, const Payload *payload, uint64 *row)
{
	RowSearch search = {upserter, payload};

	if (weir_guard_call(search_message, &search) != NULL)
		return false;
	*row = search.row;
	return search.found;
}
