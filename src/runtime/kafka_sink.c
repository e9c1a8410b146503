/*
 * kafka_sink.c
 *		weir.kafka_sink(), which begins a sink's outbox with the rows that its view has.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/view.h"
#include "output/table.h"
#include "source/kafka.h"
#include "source/outbox.h"

PG_FUNCTION_INFO_V1(weir_kafka_sink);

/* Of rows with one key, a compacted topic would keep only the last. */
static void
check_key(const Source *sink, Relation view)
{
	StringInfo key = makeStringInfo();
	ListCell *cell;

	foreach(cell, sink->identity)
		appendStringInfo(key, "%s%s", key->len > 0 ? ", " : "", quote_identifier(lfirst(cell)));
	SPI_connect();
	if (SPI_execute(
			psprintf("SELECT FROM %s GROUP BY ROW(%s)::pg_catalog.text "
					 "HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 1",
					 quote_qualified_identifier(get_namespace_name(RelationGetNamespace(view)),
												RelationGetRelationName(view)),
					 key->data),
			false, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not check the key of a sink");
	if (SPI_processed > 0)
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("continuous view \"%s\" has several rows with the same (%s)",
					   RelationGetRelationName(view), key->data),
				errhint("Name columns that tell its rows apart, or leave out key_columns."));
	SPI_finish();
}

static void
add_rows(void *outbox, const Batch *batch, const ItemPointerData *tids)
{
	Datum *values = palloc(batch->desc->natts * sizeof(Datum));
	bool *isnull = palloc(batch->desc->natts * sizeof(bool));

	for (int row = 0; row < batch->nrows; row++)
	{
		weir_batch_get_row(batch, row, values, isnull);
		weir_outbox_add(outbox, NULL, &(OutboxRow){values, isnull});
	}
}

Datum
weir_kafka_sink(PG_FUNCTION_ARGS)
{
	const Source *sink = weir_kafka_add_sink(fcinfo);
	Outbox *outbox = linitial(weir_outboxes_of(sink->stream, sink->id));
	Relation view = table_open(sink->stream, NoLock);
	ViewIdentity identity;

	if (sink->identity != NIL)
		check_key(sink, view);

	/* Under the view's settings, so that a key is spelled as its steps will spell it. */
	weir_view_enter(weir_view_definition(sink->stream), &identity);
	weir_outbox_begin(outbox, RelationGetDescr(view));
	weir_result_scan(sink->stream, RelationGetDescr(view), add_rows, outbox);
	if (weir_outbox_end(outbox))
		ForceSyncCommit();
	weir_view_leave(&identity);
	table_close(view, NoLock);
	CommandCounterIncrement();
	PG_RETURN_INT64(sink->id);
}
