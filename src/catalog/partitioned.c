/*
 * partitioned.c
 *		What the catalogs say of a view with the option "partition_by".
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_partitioned_table.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/partitioned.h"
#include "catalog/view.h"

int
weir_partition_column(Oid view)
{
	HeapTuple tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(view));
	int column;

	if (!HeapTupleIsValid(tuple))
		return -1;
	column = ((Form_pg_partitioned_table) GETSTRUCT(tuple))->partattrs.values[0] - 1;
	ReleaseSysCache(tuple);
	return column;
}

Oid
weir_partition_view(Oid relid)
{
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;

	return ancestors != NIL && weir_is_view(linitial_oid(ancestors)) ? linitial_oid(ancestors)
																	 : InvalidOid;
}

List *
weir_partition_heaps(Oid view)
{
	Relation table;
	PartitionDesc partitions;
	List *heaps = NIL;

	if (get_rel_relkind(view) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(view);
	table = table_open(view, AccessShareLock);
	partitions = RelationGetPartitionDesc(table, true);
	for (int i = 0; i < partitions->nparts; i++)
		heaps = lappend_oid(heaps, partitions->oids[i]);
	table_close(table, NoLock);
	return heaps;
}
