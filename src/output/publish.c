/*
 * publish.c
 *		Passes a view's changes on to its sink, its channel and the views that read it.
 *
 * All of it happens in the step's transaction, but see notify.c.  Sinks and feeds get an update
 * as a -1 directly followed by its +1.  Columns go by the result table's names.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/manifest.h"
#include "log/feed.h"
#include "output/publish.h"
#include "output/sink.h"
#include "output/table.h"
#include "source/outbox.h"

typedef struct Seed
{
	const LogInfo *feed;
	FeedWriter *writer;
} Seed;

void
weir_publisher_init(Publisher *publisher, const ViewDefinition *view, const ViewPlan *plan,
					const RowFormat *image, Store *store)
{
	publisher->view = view;
	publisher->plan = plan;
	publisher->image = image;
	publisher->notifier = weir_notifier_create(
		view->options.notify, weir_store_space(store, plan->nnodes, "notifications", NULL));
	publisher->outboxes = weir_outboxes_of(view->relid, 0);
	publisher->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir published row", ALLOCSET_SMALL_SIZES);
}

static bool
takes_batches(const Publisher *publisher)
{
	return publisher->feeds != NIL || OidIsValid(publisher->view->options.sink);
}

static bool
takes_rows(const Publisher *publisher)
{
	return publisher->outboxes != NIL || publisher->view->options.notify != NULL;
}

int64
weir_publish_expired_before(const Publisher *publisher, const ViewProgress *progress)
{
	int column = publisher->plan->expired.column;
	const Floor *floor = column < 0 ? NULL : weir_plan_root(publisher->plan)->traits[column].floor;
	const Manifest *manifest;

	if (floor == NULL || floor->clock == CLOCK_POSITION ||
		(manifest = weir_manifest_read(progress->id)) == NULL)
		return WEIR_TIME_MIN;
	return weir_floor_at(weir_floor_prepare(floor), manifest->expired.before);
}

/*
 * A view that is computed again makes the rows that keep had removed once more.
 * The table lacks them, so they look new, but they never left the sink.
 */
static int64
find_sunk_below(const Publisher *publisher, const ViewProgress *progress)
{
	if (!progress->adopt ||
		(!OidIsValid(publisher->view->options.sink) && publisher->outboxes == NIL))
		return WEIR_TIME_MIN;
	return weir_publish_expired_before(publisher, progress);
}

/* values has that many of the root's columns.  If its time is not among them, it is hidden_time. */
static bool
is_in_sink(const Publisher *publisher, const Datum *values, const bool *isnull, int count,
		   int64 hidden_time)
{
	TupleDesc desc = weir_plan_root(publisher->plan)->desc;
	int column = publisher->plan->expired.column;

	if (publisher->sunk_below == WEIR_TIME_MIN)
		return false;
	if (column >= count)
		return hidden_time < publisher->sunk_below;
	return !isnull[column] &&
		   weir_time_from_datum(values[column],
								getBaseType(TupleDescAttr(desc, column)->atttypid)) <
			   publisher->sunk_below;
}

void
weir_publisher_begin(Publisher *publisher, ViewProgress *progress, List *feeds, CutRange cuts)
{
	ListCell *cell;

	publisher->progress = progress;
	publisher->feeds = feeds;
	publisher->revised = progress->revised;
	publisher->cuts = cuts;
	publisher->sunk_below = find_sunk_below(publisher, progress);
	Assert(publisher->sunk_below == WEIR_TIME_MIN || feeds == NIL);
	publisher->writers = NIL;
	foreach(cell, feeds)
		publisher->writers =
			lappend(publisher->writers, weir_feed_begin(((LogInfo *) lfirst(cell))->id, cuts));
	publisher->external = false;
	weir_notifier_begin(publisher->notifier);
	publisher->table_desc = NULL;
	if (takes_batches(publisher) || takes_rows(publisher))
	{
		Relation table = table_open(publisher->view->relid, RowExclusiveLock);

		publisher->table_desc = CreateTupleDescCopy(RelationGetDescr(table));
		table_close(table, NoLock);
	}
	foreach(cell, publisher->outboxes)
		weir_outbox_begin(lfirst(cell), publisher->table_desc);
}

static void
post(Publisher *publisher, const OutboxRow *old, const OutboxRow *new)
{
	ListCell *cell;

	foreach(cell, publisher->outboxes)
	{
		MemoryContext caller = MemoryContextSwitchTo(publisher->row_context);

		weir_outbox_add(lfirst(cell), old, new);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(publisher->row_context);
	}
}

static void
notify(Publisher *publisher, CmdType command, const Datum *values, const bool *isnull)
{
	MemoryContext caller;

	if (publisher->view->options.notify == NULL)
		return;
	caller = MemoryContextSwitchTo(publisher->row_context);
	weir_notify_change(publisher->notifier, ++publisher->progress->notified, command,
					   publisher->table_desc, values, isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(publisher->row_context);
}

static int
column_named(TupleDesc desc, const char *name)
{
	for (int i = 0; i < desc->natts; i++)
		if (strcmp(NameStr(TupleDescAttr(desc, i)->attname), name) == 0)
			return i;
	elog(ERROR, "a feed has column \"%s\", which its continuous view lacks", name);
}

static bool
is_idle_update(const Batch *batch, int row)
{
	if (row + 1 >= batch->nrows || weir_batch_weight(batch, row) > 0 ||
		weir_batch_weight(batch, row + 1) < 0)
		return false;
	for (int i = 0; i < batch->desc->natts; i++)
	{
		const Column *column = &batch->columns[i];
		Form_pg_attribute type = TupleDescAttr(batch->desc, i);

		if (weir_column_isnull(column, row) != weir_column_isnull(column, row + 1) ||
			(!weir_column_isnull(column, row) &&
			 !datum_image_eq(column->values[row], column->values[row + 1], type->attbyval,
							 type->attlen)))
			return false;
	}
	return true;
}

/*
 * A new column updates every row, however old, and a reader would reject those
 * of its closed windows as late.  It does not read that column, so it is spared.
 */
static const Batch *
without_idle_updates(const Batch *batch)
{
	int32 *rows = palloc(batch->nrows * sizeof(int32));
	int count = 0;

	for (int row = 0; row < batch->nrows; row++)
	{
		if (is_idle_update(batch, row))
			row++;
		else
			rows[count++] = row;
	}
	return count > 0 ? weir_batch_gather(batch, rows, count) : NULL;
}

static void
write_feed(const LogInfo *feed, FeedWriter *writer, TupleDesc table_desc, const Batch *batch,
		   bool revised)
{
	TupleDesc desc = CreateTemplateTupleDesc(feed->ncolumns);
	Batch *fed = weir_batch_create(desc, batch->nrows);

	for (int i = 0; i < feed->ncolumns; i++)
	{
		int source = column_named(table_desc, feed->columns[i]);

		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), table_desc, (AttrNumber) (source + 1));
		fed->columns[i] = batch->columns[source];
	}
	fed->weights = batch->weights;
	batch = revised ? without_idle_updates(fed) : fed;
	if (batch != NULL)
		weir_feed_append(writer, batch, NULL);
}

static void
write_batch(Publisher *publisher, const Batch *batch)
{
	ListCell *feed;
	ListCell *writer;

	if (OidIsValid(publisher->view->options.sink))
		publisher->external |= weir_sink_write(publisher->view, publisher->plan, batch);
	forboth(feed, publisher->feeds, writer, publisher->writers)
		write_feed(lfirst(feed), lfirst(writer), publisher->table_desc, batch, publisher->revised);
}

void
weir_publish_insertions(Publisher *publisher, const Batch *batch)
{
	if (takes_rows(publisher) || publisher->sunk_below != WEIR_TIME_MIN)
	{
		int ncolumns = batch->desc->natts;
		Datum *values = palloc(ncolumns * sizeof(Datum));
		bool *isnull = palloc(ncolumns * sizeof(bool));
		int32 *rows = palloc(batch->nrows * sizeof(int32));
		int count = 0;

		for (int row = 0; row < batch->nrows; row++)
		{
			weir_batch_get_row(batch, row, values, isnull);
			notify(publisher, CMD_INSERT, values, isnull);
			if (is_in_sink(publisher, values, isnull, ncolumns, WEIR_TIME_MAX))
				continue;
			post(publisher, NULL, &(OutboxRow){values, isnull});
			rows[count++] = row;
		}
		if (count == 0)
			return;
		if (count < batch->nrows)
			batch = weir_batch_gather(batch, rows, count);
	}
	write_batch(publisher, batch);
}

static void
flush_builder(Publisher *publisher, BatchBuilder *builder)
{
	if (weir_builder_rows(builder) > 0)
		write_batch(publisher, weir_builder_batch(builder));
	weir_builder_reset(builder);
}

void
weir_publish_changes(Publisher *publisher, const Change *changes, int64 count)
{
	TupleDesc desc = publisher->table_desc;
	BatchBuilder *builder;
	Datum *values[2];
	bool *isnull[2];
	OutboxRow decoded[2];

	if (desc == NULL)
		return;
	builder = weir_builder_create(desc);
	for (int i = WENT; i <= CAME; i++)
	{
		decoded[i].values = values[i] = palloc(desc->natts * sizeof(Datum));
		decoded[i].isnull = isnull[i] = palloc(desc->natts * sizeof(bool));
	}
	for (const Change *change = changes; change < changes + count; change++)
	{
		const NetRow *rows[] = {change->old, change->new};
		const OutboxRow *sunk[] = {NULL, NULL};
		int last = change->new ? CAME : WENT;

		CHECK_FOR_INTERRUPTS();
		if (weir_change_is_invisible(change))
			continue;
		if (weir_builder_rows(builder) == WEIR_BATCH_ROWS - 1)
			flush_builder(publisher, builder); /* so as not to part an update's two rows */
		for (int i = 0; i < 2; i++)
		{
			if (rows[i] == NULL)
				continue;
			weir_row_decode(publisher->image, rows[i]->image, values[i], isnull[i]);
			if (is_in_sink(publisher, values[i], isnull[i], desc->natts,
						   weir_plan_expiry_column(publisher->plan) < 0 ? WEIR_TIME_MAX
																		: rows[i]->key.time))
				continue;
			sunk[i] = &decoded[i];
			if (takes_batches(publisher) &&
				weir_builder_add(builder, values[i], isnull[i], i ? 1 : -1))
				flush_builder(publisher, builder);
		}
		notify(publisher,
			   !change->old	 ? CMD_INSERT
			   : change->new ? CMD_UPDATE
							 : CMD_DELETE,
			   values[last], isnull[last]);
		if (sunk[WENT] != NULL || sunk[CAME] != NULL)
			post(publisher, sunk[WENT], sunk[CAME]);
	}
	flush_builder(publisher, builder);
	weir_builder_free(builder);
}

void
weir_publish_expiry(Publisher *publisher, TupleTableSlot *row)
{
	if (publisher->view->options.notify == NULL)
		return;
	slot_getallattrs(row);
	notify(publisher, CMD_DELETE, row->tts_values, row->tts_isnull);
}

void
weir_publish_progress(Publisher *publisher, const Progress *progress)
{
	ListCell *cell;

	foreach(cell, publisher->writers)
		weir_feed_append(lfirst(cell), NULL, progress);
}

/*
 * Readers hear of a new cut even if no row has changed.  The changes of several
 * cuts may have cancelled out, and then they must not stop between those.
 */
void
weir_publisher_end(Publisher *publisher, const Progress *progress)
{
	const ViewProgress *before = publisher->progress;
	ListCell *cell;

	if (publisher->cuts.last > before->cut || progress->time > before->watermark ||
		progress->position > before->position)
		weir_publish_progress(publisher, progress);
	foreach(cell, publisher->writers)
		weir_feed_end(lfirst(cell));
	foreach(cell, publisher->outboxes)
		publisher->external |= weir_outbox_end(lfirst(cell));
	publisher->external |= weir_notifier_end(publisher->notifier);
}

static void
seed_rows(void *arg, const Batch *batch, const ItemPointerData *tids)
{
	const Seed *seed = arg;

	write_feed(seed->feed, seed->writer, batch->desc, batch, false);
}

void
weir_publish_seed(const LogInfo *feed, const ViewProgress *view, bool with_rows)
{
	CutRange cuts = {WEIR_FIRST_CUT, Max(view->cut, WEIR_FIRST_CUT)};
	Seed seed = {feed, weir_feed_begin(feed->id, cuts)};
	Progress reached = WEIR_NO_PROGRESS;

	CommandCounterIncrement();
	if (with_rows)
	{
		Relation table = table_open(feed->relid, AccessShareLock);

		weir_result_scan(feed->relid, RelationGetDescr(table), seed_rows, &seed);
		table_close(table, NoLock);
	}
	reached.time = view->watermark;
	reached.position = view->position;
	weir_feed_append(seed.writer, NULL, &reached);
	weir_feed_end(seed.writer);
}
