/*
 * stored_rows.c
 *		Whole input rows as the items of a sorted list.
 *
 * An item is the encoded row, followed by its number if it has one.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/stored_rows.h"

StoredRows *
weir_stored_rows_create(WeirOp *op, int input, int nsort, const SortColumn *sort)
{
	const PlanNode *source = op->node->inputs[input];
	StoredRows *rows = palloc(sizeof(StoredRows));

	rows->store = op->store;
	rows->format = weir_row_format_sorted(source->desc, nsort, sort);
	rows->nsort = nsort;
	rows->numbered = !source->updating;
	initStringInfo(&rows->item);
	return rows;
}

Slice
weir_stored_rows_encode(StoredRows *rows, const Batch *batch, int row)
{
	resetStringInfo(&rows->item);
	weir_row_encode_at(rows->format, batch, row, &rows->item);
	if (rows->numbered)
	{
		int64 number = weir_store_next_id(rows->store);

		appendBinaryStringInfo(&rows->item, (const char *) &number, sizeof(number));
	}
	return WEIR_SLICE_OF(&rows->item);
}

void
weir_stored_rows_decode(const StoredRows *rows, Slice item, Datum *values, bool *isnull)
{
	weir_row_decode(rows->format, item, values, isnull);
}

static inline int64
item_number(Slice item)
{
	int64 number;

	memcpy(&number, item.data + item.len - sizeof(number), sizeof(number));
	return number;
}

int
weir_stored_rows_order(const void *arg, Slice a, Slice b)
{
	const StoredRows *rows = arg;
	int order = weir_stored_rows_compare(rows, a, b);

	if (order != 0)
		return order;
	if (!rows->numbered)
		return weir_slice_compare(a, b);
	return (item_number(a) > item_number(b)) - (item_number(a) < item_number(b));
}

typedef struct Recall
{
	SortedLists *lists;
	const RowFormat *key;
	const RowFormat *format;
	int skipped;
	int ncolumns;
	Refill *refill;
} Recall;

static void
recall_list(void *arg, Slice key)
{
	const Recall *recall = arg;
	ListCursor *cursor = weir_list_open(recall->lists, key, false, NULL, NULL);
	Datum *values = palloc(recall->ncolumns * sizeof(Datum));
	bool *isnull = palloc(recall->ncolumns * sizeof(bool));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir recalled row", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListItem item;

	while (weir_list_next(cursor, &item))
	{
		if (recall->key != NULL)
			weir_row_decode(recall->key, key, values, isnull);
		weir_row_decode(recall->format, weir_slice_after(item.bytes, recall->skipped), values,
						isnull);
		weir_refill_row(recall->refill, values, isnull, item.count);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	weir_list_close(cursor);
}

void
weir_stored_rows_recall(WeirOp *op, int input, SortedLists *lists, const RowFormat *key,
						const RowFormat *format, int skipped, Refill *refill)
{
	Recall recall = {lists, key, format, skipped, op->node->inputs[input]->desc->natts, refill};

	weir_lists_each(lists, recall_list, &recall);
	weir_lists_abandon(lists);
}
