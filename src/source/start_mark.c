/*
 * start_mark.c
 *		Marks in a table's log where the transaction that started a view ends.
 *
 * It cannot be marked where the statement ran.  Changes are written only at commit,
 * and those from before the statement may lack the view's columns.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/table.h"
#include "source/follow_rows.h"
#include "source/start_mark.h"
#include "stream/log.h"

typedef struct AskedMark
{
	int64 log;
	int64 view;
} AskedMark;

static List *asked = NIL; /* in TopTransactionContext */

int32
weir_start_mark_of(int64 view)
{
	return (int32) (-1 - view % PG_INT32_MAX);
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

		/* The view may have been dropped since, or rolled back. */
		if (weir_progress_read(mark->view) != NULL)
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

void
weir_start_mark_ask(int64 log, int64 view)
{
	static bool registered = false;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	AskedMark *mark = palloc(sizeof(AskedMark));

	if (!registered)
		RegisterXactCallback(on_transaction_event, NULL);
	registered = true;
	*mark = (AskedMark){log, view};
	asked = lappend(asked, mark);
	MemoryContextSwitchTo(caller);
}
