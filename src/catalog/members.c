/*
 * members.c
 *		Walks pg_inherits.
 *
 * PostgreSQL's own functions for this take no snapshot, and count a partition
 * that is being detached by whichever is active.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"

#include "catalog/members.h"

/* A table's parents, or its children, by links that no detaching has begun to undo. */
static List *
list_kin(Oid relid, bool parents, Snapshot snapshot)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *kin = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, parents ? Anum_pg_inherits_inhrelid : Anum_pg_inherits_inhparent,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, parents ? InheritsRelidSeqnoIndexId : InheritsParentIndexId,
							  true, snapshot, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_inherits link = (Form_pg_inherits) GETSTRUCT(tuple);

		if (!link->inhdetachpending)
			kin = lappend_oid(kin, parents ? link->inhparent : link->inhrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return kin;
}

List *
weir_members_list(Oid relid, bool only, Snapshot snapshot)
{
	List *members = list_make1_oid(relid);

	for (int i = 0; !only && i < list_length(members); i++)
		members =
			list_concat_unique_oid(members, list_kin(list_nth_oid(members, i), false, snapshot));
	return members;
}

List *
weir_members_parents(Oid relid)
{
	return list_kin(relid, true, NULL);
}

void
weir_members_describe_column(TupleDesc desc, int column)
{
	TupleDescInitEntry(desc, (AttrNumber) (column + 1), "tableoid", REGCLASSOID, -1, 0);
}
