/*
 * insert.c
 *		Inserts rows into a stream as a statement would, but without one.
 *
 * Each row says which columns it gives, so that one call can mix events that
 * need different defaults.  Like COPY, it fires triggers but not rules.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "catalog/stream.h"
#include "stream/writer.h"

typedef struct ColumnDefault
{
	bool prepared;
	ExprState *expression; /* NULL if the column has no default */
} ColumnDefault;

struct StreamInserter
{
	Relation stream;
	EState *estate; /* its memory holds the inserter */
	ResultRelInfo *target;
	TupleTableSlot *slot;
	StreamWriter *writer;
	ColumnDefault *defaults;
	bool whole_privilege; /* else each column that is given needs its own */
};

static void
refuse_insert(Relation stream)
{
	aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE, RelationGetRelationName(stream));
}

StreamInserter *
weir_insert_begin(Oid relid)
{
	StreamInserter *inserter;
	MemoryContext caller;
	Relation stream;
	EState *estate;
	bool whole_privilege;

	weir_stream_require(relid);
	PreventCommandIfReadOnly("INSERT");
	whole_privilege = pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) == ACLCHECK_OK;
	stream = table_open(relid, RowExclusiveLock);
	if (!whole_privilege &&
		pg_attribute_aclcheck_all(relid, GetUserId(), ACL_INSERT, ACLMASK_ANY) != ACLCHECK_OK)
		refuse_insert(stream);

	estate = CreateExecutorState();
	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	inserter = palloc0(sizeof(StreamInserter));
	inserter->stream = stream;
	inserter->estate = estate;
	inserter->whole_privilege = whole_privilege;
	inserter->target = makeNode(ResultRelInfo);
	InitResultRelInfo(inserter->target, stream, 0, NULL, 0);
	inserter->slot = ExecInitExtraTupleSlot(estate, RelationGetDescr(stream), &TTSOpsVirtual);
	inserter->defaults = palloc0(sizeof(ColumnDefault) * RelationGetNumberOfAttributes(stream));
	inserter->writer = weir_writer_begin(stream);
	if (weir_insert_fires_triggers(inserter))
		AfterTriggerBeginQuery();
	ExecBSInsertTriggers(estate, inserter->target);
	MemoryContextSwitchTo(caller);
	return inserter;
}

bool
weir_insert_fires_triggers(const StreamInserter *inserter)
{
	return inserter->target->ri_TrigDesc != NULL;
}

TupleDesc
weir_insert_desc(const StreamInserter *inserter)
{
	return RelationGetDescr(inserter->stream);
}

/* A column without a default still has its domain's constraints to meet. */
static ExprState *
prepare_default(StreamInserter *inserter, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(weir_insert_desc(inserter), column);
	MemoryContext caller = MemoryContextSwitchTo(inserter->estate->es_query_cxt);
	Node *expression = build_column_default(inserter->stream, column + 1);

	if (expression == NULL && DomainHasConstraints(attribute->atttypid))
		expression =
			coerce_null_to_domain(attribute->atttypid, attribute->atttypmod,
								  attribute->attcollation, attribute->attlen, attribute->attbyval);
	MemoryContextSwitchTo(caller);
	return ExecPrepareExpr((Expr *) expression, inserter->estate);
}

static Datum
default_value(StreamInserter *inserter, int column, bool *isnull)
{
	ColumnDefault *fallback = &inserter->defaults[column];

	if (!fallback->prepared)
		*fallback = (ColumnDefault){true, prepare_default(inserter, column)};
	*isnull = true;
	if (fallback->expression == NULL)
		return (Datum) 0;
	return ExecEvalExpr(fallback->expression, GetPerTupleExprContext(inserter->estate), isnull);
}

static void
fill_slot(StreamInserter *inserter, const Datum *values, const bool *isnull, const bool *given)
{
	TupleTableSlot *slot = ExecClearTuple(inserter->slot);
	TupleDesc desc = weir_insert_desc(inserter);
	Oid relid = RelationGetRelid(inserter->stream);

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (attribute->attisdropped || attribute->attgenerated)
			slot->tts_isnull[i] = true;
		else if (!given[i])
			slot->tts_values[i] = default_value(inserter, i, &slot->tts_isnull[i]);
		else
		{
			if (!inserter->whole_privilege &&
				pg_attribute_aclcheck(relid, i + 1, GetUserId(), ACL_INSERT) != ACLCHECK_OK)
				refuse_insert(inserter->stream);
			if (attribute->attidentity == ATTRIBUTE_IDENTITY_ALWAYS)
				ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
						errmsg("column \"%s\" is always generated, and cannot be given a value",
							   NameStr(attribute->attname)));
			slot->tts_values[i] = values[i];
			slot->tts_isnull[i] = isnull[i];
		}
	}
	ExecStoreVirtualTuple(slot);
	slot->tts_tableOid = relid;
}

bool
weir_insert_row(StreamInserter *inserter, const Datum *values, const bool *isnull,
				const bool *given)
{
	EState *estate = inserter->estate;
	ResultRelInfo *target = inserter->target;
	TupleTableSlot *slot = inserter->slot;
	const TupleConstr *constraints = weir_insert_desc(inserter)->constr;
	MemoryContext caller;
	bool written;

	CHECK_FOR_INTERRUPTS();
	ResetPerTupleExprContext(estate);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	fill_slot(inserter, values, isnull, given);
	MemoryContextSwitchTo(estate->es_query_cxt);
	written = target->ri_TrigDesc == NULL || !target->ri_TrigDesc->trig_insert_before_row ||
			  ExecBRInsertTriggers(estate, target, slot);
	if (written)
	{
		if (constraints != NULL && constraints->has_generated_stored)
			ExecComputeStoredGenerated(target, estate, slot, CMD_INSERT);
		weir_writer_add_slot(inserter->writer, target, slot, estate);
		ExecARInsertTriggers(estate, target, slot, NIL, NULL);
	}
	MemoryContextSwitchTo(caller);
	return written;
}

void
weir_insert_end(StreamInserter *inserter)
{
	EState *estate = inserter->estate;
	Relation stream = inserter->stream;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	weir_writer_end(inserter->writer);
	ExecASInsertTriggers(estate, inserter->target, NULL);
	if (weir_insert_fires_triggers(inserter))
		AfterTriggerEndQuery(estate);
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);
	table_close(stream, NoLock);
}
