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
#include "utils/rel.h"

#include "catalog/array.h"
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

Cuts *
weir_cuts_read(Snapshot snapshot)
{
	Relation table = weir_table_open("cuts", AccessShareLock);
	Cuts *cuts = palloc0(sizeof(Cuts));
	HeapTuple tuple = weir_table_find(table, snapshot, ONLY_ID);
	Datum values[NCOLUMNS];
	bool isnull[NCOLUMNS];

	if (tuple != NULL)
	{
		weir_table_deform(table, tuple, NCOLUMNS, values, isnull);
		cuts->last = DatumGetInt64(values[COLUMN_LAST]);
		cuts->behind = (LogBehind *) weir_array_read(values[COLUMN_BEHIND], &cuts->nbehind);
		cuts->nbehind /= NUMBERS_PER_LOG;
		cuts->goal = DatumGetInt64(values[COLUMN_GOAL]);
		cuts->unseen = weir_array_read(values[COLUMN_UNSEEN], &cuts->nunseen);
		cuts->tid = tuple->t_self;
	}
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
			weir_array_make((const int64 *) cuts->behind, cuts->nbehind * NUMBERS_PER_LOG),
		[COLUMN_GOAL] = Int64GetDatum(cuts->goal),
		[COLUMN_UNSEEN] = weir_array_make(cuts->unseen, cuts->goal != 0 ? cuts->nunseen : 0)};
	bool isnull[NCOLUMNS] = {0};
	ItemPointerData tid = cuts->tid;

	Assert(cuts->last >= WEIR_FIRST_CUT && cuts->goal <= cuts->last);
	if (ItemPointerIsValid(&tid))
		weir_table_update(table, &tid, heap_form_tuple(RelationGetDescr(table), values, isnull));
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
	Assert(cuts->goal != 0 && cuts->nunseen > 0);
	for (int i = 0; i < cuts->nunseen; i++)
		if (xid <= cuts->unseen[i])
			return xid < cuts->unseen[i];
	return false;
}
