/*
 * start_mark.c
 *		Marks in a table's log where the transaction that started a view ends.
 *
 * It cannot be marked where the statement ran.  Changes are written only at commit,
 * and those from before the statement may lack the view's columns.
 *
 * weir.advance() leaves its mark at commit too, or it would make that transaction's rows late.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/table.h"
#include "log/log.h"
#include "log/stored.h"
#include "source/follow_rows.h"
#include "source/start_mark.h"

typedef struct AskedMark
{
	int64 log;
	int64 view; /* that starts here, or 0 for an advance */

	/* An advance counts unless its subtransaction is rolled back. */
	int64 watermark;
	TransactionId xid;
} AskedMark;

static List *asked = NIL; /* in TopTransactionContext */

int32
weir_start_mark_of(int64 view)
{
	return (int32) (-1 - view % PG_INT32_MAX);
}

static void
write_advance(const AskedMark *mark)
{
	StoredBatch stored = weir_stored_empty(mark->log);

	stored.watermark = mark->watermark;
	if (TransactionIdIsCurrentTransactionId(mark->xid) && weir_log_read(mark->log) != NULL)
		weir_stored_write(&stored, GetCurrentCommandId(true));
}

static void
write_marks(void)
{
	ListCell *cell;

	weir_follow_write_held();
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, asked)
	{
		const AskedMark *mark = lfirst(cell);

		if (mark->view == 0)
			write_advance(mark);

		/* The view may have been dropped since, or rolled back. */
		else if (weir_progress_read(mark->view) != NULL)
			weir_log_mark(mark->log, weir_start_mark_of(mark->view));
	}
	PopActiveSnapshot();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (asked != NIL && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) &&
		weir_is_installed())
		write_marks();
	asked = NIL;
}

static void
ask(AskedMark wanted)
{
	static bool registered = false;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	AskedMark *mark = palloc(sizeof(AskedMark));

	if (!registered)
		RegisterXactCallback(on_transaction_event, NULL);
	registered = true;
	*mark = wanted;
	asked = lappend(asked, mark);
	MemoryContextSwitchTo(caller);
}

void
weir_start_mark_ask(int64 log, int64 view)
{
	ask((AskedMark){log, view});
}

void
weir_advance_mark_ask(int64 log, int64 watermark)
{
	ask((AskedMark){log, 0, watermark, GetCurrentTransactionId()});
}
