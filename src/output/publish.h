/*
 * publish.h
 *		Passes a view's changes on to its sink, its channel and the views that read it.
 */
#ifndef WEIR_OUTPUT_PUBLISH_H
#define WEIR_OUTPUT_PUBLISH_H

#include "executor/tuptable.h"

#include "catalog/progress.h"
#include "catalog/view.h"
#include "log/log.h"
#include "output/changes.h"
#include "output/notify.h"

typedef struct Publisher
{
	const ViewDefinition *view;
	const ViewPlan *plan;
	const RowFormat *image;
	Notifier *notifier;
	List *outboxes; /* of its Kafka sinks */
	MemoryContext row_context;

	/* Of the running step. */
	ViewProgress *progress;
	List *feeds;
	bool revised;  /* the view has a new definition */
	List *writers; /* a FeedWriter for each */
	CutRange cuts;
	int64 sunk_below;	  /* while adopting: the sink still has the rows of earlier times */
	TupleDesc table_desc; /* NULL if nobody is to be told */
	bool external;		  /* something was sent that a crash would not take back */
} Publisher;

extern void weir_publisher_init(Publisher *publisher, const ViewDefinition *view,
								const ViewPlan *plan, const RowFormat *image, Store *store);

/* Allocates in the current context, which must last through the step. */
extern void weir_publisher_begin(Publisher *publisher, ViewProgress *progress, List *feeds,
								 CutRange cuts);

extern void weir_publish_insertions(Publisher *publisher, const Batch *batch);
extern void weir_publish_changes(Publisher *publisher, const Change *changes, int64 count);

/* While adopting: the time below which keep had removed rows before the view was restarted. */
extern int64 weir_publish_expired_before(const Publisher *publisher, const ViewProgress *progress);

/* Only the channel hears of a row that the keep option removes. */
extern void weir_publish_expiry(Publisher *publisher, TupleTableSlot *row);

/* Call only when all rows up to there have been published; the second after the step's last. */
extern void weir_publish_progress(Publisher *publisher, const Progress *progress);
extern void weir_publisher_end(Publisher *publisher, const Progress *progress);

/*
 * Begins a feed with how far its view has got, and if asked with the view's rows.
 * The caller is that view's step, or keeps its steps out.
 */
extern void weir_publish_seed(const LogInfo *feed, const ViewProgress *view, bool with_rows);

#endif
