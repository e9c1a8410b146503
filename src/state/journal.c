/*
 * journal.c
 *		The changes of a store's latest steps, which its runs may not have yet.
 *
 * A step's records form one string of bytes, cut without regard to them into rows
 * that fit a page: a step costs a heap and an index insertion a page, and no TOAST.
 * Each row has a seal, the length of a summary, the summary, and a piece of the
 * string.  The summary is empty in all but a step's last row.  Rows are numbered
 * without gaps, and numbers that have committed are never used again.
 *
 * Release 0.1 wrote no length, and a summary of eight bytes in every row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "catalog/table.h"
#include "compat.h"
#include "shared/shared.h"
#include "state/journal.h"
#include "state/recycle.h"

#define JOURNAL_TABLE "journal"
#define JOURNAL_PART 2
#define JOURNAL_DATA 3

#define ROW_HEAD_BYTES (WEIR_SEAL_BYTES + (int) sizeof(int32))
#define PIECE_BYTES (WEIR_PAGE_DATA_BYTES - ROW_HEAD_BYTES)
#define PENDING_BYTES (32 * PIECE_BYTES)

#define NO_SUMMARY WEIR_SLICE("", 0)

/* The slices point into the tuple, or into the current context. */
typedef struct JournalRow
{
	Slice summary;
	Slice piece;
	int bytes;
	bool is_of_0_1;
} JournalRow;

static Recycler recycler;

static void
insert_row(Journal *journal, Relation table, CatalogIndexState indexes, Slice summary, Slice piece)
{
	int64 part = ++journal->state->last;
	int len = ROW_HEAD_BYTES + summary.len + piece.len;
	PGAlignedBlock data;
	char *row = VARDATA(data.data);
	Datum values[] = {Int64GetDatum(journal->id), Int64GetDatum(part), PointerGetDatum(data.data)};
	bool isnull[lengthof(values)] = {0};
	HeapTuple tuple;

	CHECK_FOR_INTERRUPTS();
	SET_VARSIZE(data.data, VARHDRSZ + len);
	memcpy(row + WEIR_SEAL_BYTES, &summary.len, sizeof(int32));
	memcpy(row + ROW_HEAD_BYTES, summary.data, summary.len);
	memcpy(row + ROW_HEAD_BYTES + summary.len, piece.data, piece.len);
	weir_record_seal(row, len, part);

	tuple = heap_form_tuple(RelationGetDescr(table), values, isnull);
	CatalogTupleInsertWithInfo(table, tuple, indexes);
	weir_wake_wal_writer();
	heap_freetuple(tuple);
	journal->state->bytes += len;
}

/* Writes the pending bytes that fill rows, and with a summary the rest too. */
static void
write_rows(Journal *journal, const Slice *summary)
{
	StringInfo pending = &journal->pending;
	Relation table = weir_table_open(JOURNAL_TABLE, RowExclusiveLock);
	CatalogIndexState indexes = CatalogOpenIndexes(table);
	Slice rest = WEIR_SLICE_OF(pending);

	weir_recycler_run(&recycler, table);
	while (rest.len + (summary ? summary->len : 0) > PIECE_BYTES)
	{
		int len = Min(rest.len, PIECE_BYTES);

		insert_row(journal, table, indexes, NO_SUMMARY, WEIR_SLICE(rest.data, len));
		rest = WEIR_SLICE(rest.data + len, rest.len - len);
	}
	if (summary != NULL)
		insert_row(journal, table, indexes, *summary, rest);
	CatalogCloseIndexes(indexes);
	table_close(table, NoLock);

	pending->len = summary ? 0 : rest.len;
	memmove(pending->data, rest.data, pending->len);
}

void
weir_journal_append(Journal *journal, const Record *record)
{
	weir_record_write(record, &journal->pending);
	if (journal->pending.len >= PENDING_BYTES)
		write_rows(journal, NULL);
}

void
weir_journal_flush(Journal *journal, Slice summary)
{
	StringInfo pending = &journal->pending;

	if (summary.len > PIECE_BYTES)
		elog(ERROR, "summary of a continuous view's state has %d bytes", summary.len);
	write_rows(journal, &summary);

	/* A worker has a handle for each view, so what one keeps between steps must be small. */
	if (pending->maxlen > 2 * BLCKSZ)
	{
		pending->data = repalloc(pending->data, 2 * BLCKSZ);
		pending->maxlen = 2 * BLCKSZ;
	}
}

void
weir_journal_cut(Journal *journal, int64 first)
{
	JournalState *state = journal->state;
	Relation table;

	Assert(first <= state->last + 1);
	if (first <= state->first)
		return;
	table = weir_table_open(JOURNAL_TABLE, RowExclusiveLock);
	state->bytes -=
		weir_recycler_delete(&recycler, table, 2, (int64[]){journal->id, state->first}, first - 1);
	state->first = first;
	table_close(table, NoLock);
}

void
weir_journal_drop(int64 id)
{
	weir_table_delete(JOURNAL_TABLE, 1, &id, id);
}

/* The scan's next row, which must be that part. */
static JournalRow
read_row(KeyScan *scan, Relation table, int64 part)
{
	TupleDesc desc = RelationGetDescr(table);
	HeapTuple tuple = weir_table_next(scan);
	int32 summary_len = sizeof(int64);
	JournalRow row;
	Slice whole;
	Slice rest;
	bytea *data;
	bool isnull;

	if (tuple == NULL || DatumGetInt64(heap_getattr(tuple, JOURNAL_PART, desc, &isnull)) != part)
		weir_record_missing(psprintf("Part " INT64_FORMAT " of its journal is missing.", part));
	data = DatumGetByteaPP(heap_getattr(tuple, JOURNAL_DATA, desc, &isnull));
	whole = weir_slice_varlena(data);
	rest = weir_record_unseal(whole, part);
	row.bytes = whole.len;
	row.is_of_0_1 = weir_record_is_of_0_1(whole);
	if (!row.is_of_0_1 && rest.len >= (int) sizeof(int32))
	{
		memcpy(&summary_len, rest.data, sizeof(int32));
		rest = WEIR_SLICE(rest.data + sizeof(int32), rest.len - sizeof(int32));
	}
	if (summary_len < 0 || summary_len > rest.len)
		weir_record_damaged("A row of the journal is too short.");
	row.summary = WEIR_SLICE(rest.data, summary_len);
	row.piece = WEIR_SLICE(rest.data + summary_len, rest.len - summary_len);
	return row;
}

Slice
weir_journal_summary(const Journal *journal, bool *is_of_0_1)
{
	int64 last = journal->state->last;
	Relation table = weir_table_open(JOURNAL_TABLE, AccessShareLock);
	JournalRow row;
	KeyScan scan;

	weir_table_scan(&scan, table, NULL, 2, (int64[]){journal->id, last}, last);
	row = read_row(&scan, table, last);
	row.summary.data = memcpy(palloc(row.summary.len), row.summary.data, row.summary.len);
	weir_table_end(&scan);
	table_close(table, NoLock);
	*is_of_0_1 = row.is_of_0_1;
	return row.summary;
}

/* Applies the whole records at the start of bytes, and takes them off. */
static void
apply_records(StringInfo bytes, int64 part, JournalApply apply, void *arg)
{
	Record record;
	int done = 0;
	int len;

	while ((len = weir_record_read(WEIR_SLICE(bytes->data + done, bytes->len - done), &record)) > 0)
	{
		apply(arg, &record, part);
		done += len;
	}
	bytes->len -= done;
	if (done > 0)
		memmove(bytes->data, bytes->data + done, bytes->len);
}

void
weir_journal_replay(Journal *journal, JournalApply apply, void *arg)
{
	JournalState *state = journal->state;
	Relation table = weir_table_open(JOURNAL_TABLE, AccessShareLock);
	StringInfoData bytes;
	KeyScan scan;

	initStringInfo(&bytes);
	weir_table_scan(&scan, table, NULL, 2, (int64[]){journal->id, state->first}, state->last);
	for (int64 part = state->first; part <= state->last; part++)
	{
		JournalRow row = read_row(&scan, table, part);

		state->bytes += row.bytes;
		appendBinaryStringInfo(&bytes, row.piece.data, row.piece.len);
		apply_records(&bytes, part, apply, arg);
	}
	weir_table_end(&scan);
	table_close(table, NoLock);
	if (bytes.len > 0)
		weir_record_damaged("The journal ends within an entry.");
	pfree(bytes.data);
}
