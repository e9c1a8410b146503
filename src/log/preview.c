/*
 * preview.c
 *		Looks at the entries ahead of a cursor, without reading their rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/snapmgr.h"

#include "log/log.h"
#include "log/stored.h"

typedef struct PreviewScan
{
	LogPreview preview;
	Relation table;
	KeyScan entries;
} PreviewScan;

LogPreview *
weir_preview_open(const LogCursor *cursor)
{
	PreviewScan *scan = palloc0(sizeof(PreviewScan));

	scan->table = weir_table_open("batches", AccessShareLock);
	weir_stored_scan(&scan->entries, scan->table, GetActiveSnapshot(), cursor->log, cursor->entry);
	weir_preview_next(&scan->preview);
	return &scan->preview;
}

void
weir_preview_next(LogPreview *preview)
{
	StoredBatch entry;

	Assert(!preview->at_end);
	if (weir_stored_next(&((PreviewScan *) preview)->entries, &entry))
		*preview = (LogPreview){false, entry.cuts, entry.nrows, entry.start};
	else
		preview->at_end = true;
}

void
weir_preview_close(LogPreview *preview)
{
	PreviewScan *scan = (PreviewScan *) preview;

	weir_table_end(&scan->entries);
	table_close(scan->table, NoLock);
	pfree(scan);
}
