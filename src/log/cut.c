/*
 * cut.c
 *		The one row of weir_internal.cuts.
 *
 * Only the sequencer writes it.  Where it is missing, as after CREATE EXTENSION,
 * there has been no round yet.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/pg_type_d.h"
#include "utils/array.h"
#include "utils/rel.h"

#include "log/cut.h"
#include "log/stored.h"

#define ONLY_ID 1
#define NUMBERS_PER_LOG ((int) (sizeof(LogBehind) / sizeof(int64)))

enum
{
	COLUMN_ID,
	COLUMN_LAST,
	COLUMN_BEHIND,
	COLUMN_GOAL,
	COLUMN_UNSEEN,
	NCOLUMNS
};

static int64 *
read_numbers(Datum value, int *count)
{
	ArrayType *array = DatumGetArrayTypePCopy(value);

	if (ARR_HASNULL(array))
		elog(ERROR, "the row of cuts has a NULL element");
	*count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	return (int64 *) ARR_DATA_PTR(array);
}

static Datum
write_numbers(const int64 *numbers, int count)
{
	Datum *items = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		items[i] = Int64GetDatum(numbers[i]);
	return PointerGetDatum(
		construct_array(items, count, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

Cuts *
weir_cuts_read(Snapshot snapshot)
{
	Relation table = weir_table_open("cuts", AccessShareLock);
	Cuts *cuts = palloc0(sizeof(Cuts));
	const int64 id = ONLY_ID;
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];
	HeapTuple tuple;
	KeyScan scan;

	weir_table_scan(&scan, table, snapshot, 1, &id, id);
	if ((tuple = weir_table_last(&scan)) != NULL)
	{
		weir_table_deform(table, tuple, NCOLUMNS, values, isnull);
		cuts->last = DatumGetInt64(values[COLUMN_LAST]);
		cuts->behind = (LogBehind *) read_numbers(values[COLUMN_BEHIND], &cuts->nbehind);
		cuts->nbehind /= NUMBERS_PER_LOG;
		cuts->goal = DatumGetInt64(values[COLUMN_GOAL]);
		cuts->unseen = read_numbers(values[COLUMN_UNSEEN], &cuts->nunseen);
		cuts->tid = tuple->t_self;
	}
	weir_table_end(&scan);
	table_close(table, AccessShareLock);
	return cuts;
}

void
weir_cuts_save(const Cuts *cuts)
{
	Relation table = weir_table_open("cuts", RowExclusiveLock);
	Datum values[NCOLUMNS] = {
		[COLUMN_ID] = Int64GetDatum(ONLY_ID),
		[COLUMN_LAST] = Int64GetDatum(cuts->last),
		[COLUMN_BEHIND] =
			write_numbers((const int64 *) cuts->behind, cuts->nbehind * NUMBERS_PER_LOG),
		[COLUMN_GOAL] = Int64GetDatum(cuts->goal),
		[COLUMN_UNSEEN] = write_numbers(cuts->unseen, cuts->goal != 0 ? cuts->nunseen : 0)};
	bool isnull[NCOLUMNS] = {0};
	ItemPointerData tid = cuts->tid;

	if (ItemPointerIsValid(&tid))
		CatalogTupleUpdate(table, &tid, heap_form_tuple(RelationGetDescr(table), values, isnull));
	else
		weir_table_insert(table, values, isnull);
	table_close(table, NoLock);
}

int64
weir_cuts_placed(const Cuts *cuts, int64 log)
{
	for (int i = 0; i < cuts->nbehind; i++)
		if (cuts->behind[i].log == log)
			return cuts->behind[i].since - 1;
	return cuts->last;
}

void
weir_cuts_set_goal(Cuts *cuts, Snapshot snapshot)
{
	cuts->goal = cuts->last;
	cuts->unseen = weir_pending_unseen(snapshot, &cuts->nunseen);
}

bool
weir_cuts_goal_sees(const Cuts *cuts, int64 xid)
{
	for (int i = 0; i < cuts->nunseen; i++)
		if (xid <= cuts->unseen[i])
			return xid < cuts->unseen[i];
	return false;
}
