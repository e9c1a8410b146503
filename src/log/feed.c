/*
 * feed.c
 *		Writes a view's changes to the feed of one that reads it.
 *
 * Such a feed has one writer at a time, so it needs no sequencer: the step makes
 * the entries itself.  They commit with the view's progress, and whoever sees how
 * far the view has got also sees all its changes up to there.
 */
#include "postgres.h"

#include "access/table.h"

#include "log/feed.h"
#include "log/layout.h"
#include "log/place.h"
#include "log/registry.h"

struct FeedWriter
{
	int64 id;
	CutRange cuts;
	MemoryContext context;
	LogInfo *log; /* read for the first entry */
};

FeedWriter *
weir_feed_begin(int64 log, CutRange cuts)
{
	FeedWriter *writer = palloc(sizeof(FeedWriter));

	Assert(WEIR_FIRST_CUT <= cuts.first && cuts.first <= cuts.last);
	*writer = (FeedWriter){log, cuts, CurrentMemoryContext, NULL};
	return writer;
}

static LogInfo *
read_log(const FeedWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);
	LogInfo *log = weir_log_read(writer->id);

	if (log == NULL)
		elog(ERROR, "log " INT64_FORMAT " is missing", writer->id);
	MemoryContextSwitchTo(caller);
	return log;
}

void
weir_feed_append(FeedWriter *writer, const Batch *batch, const Progress *progress)
{
	Relation table = weir_table_open("batches", RowExclusiveLock);
	StoredBatch entry = weir_stored_empty(writer->id);
	const LogLayout feed = {.log = writer->id};

	if (writer->log == NULL)
		writer->log = read_log(writer);
	if (batch != NULL)
		weir_layout_encode(&feed, batch, &entry);
	if (progress != NULL)
	{
		entry.watermark = progress->time;
		entry.position = progress->position;
	}
	entry.cuts = writer->cuts;
	weir_place_in_feed(writer->log, table, &entry);
	if (entry.data != NULL)
		pfree(entry.data);
	table_close(table, NoLock);
}

/* The log is locked only now, since a busy view would otherwise never let it be trimmed. */
void
weir_feed_end(FeedWriter *writer)
{
	LogInfo *log = writer->log;
	const LogInfo *trimmed;

	if (log == NULL)
		return;
	weir_log_lock(writer->id, LOG_LOCK_PLACE, true);
	trimmed = read_log(writer);
	log->first_entry = trimmed->first_entry;
	log->gone_events = trimmed->gone_events;
	log->gone_bytes = trimmed->gone_bytes;
	log->gone_newest = trimmed->gone_newest;
	weir_log_save(log);
}
