/*
 * members.h
 *		The tables whose rows a query of one table returns.
 *
 * A partition whose detaching is pending is no member.  These take no lock, so
 * any of the tables may be gone.  A NULL snapshot stands for the latest.
 */
#ifndef WEIR_CATALOG_MEMBERS_H
#define WEIR_CATALOG_MEMBERS_H

#include "access/sysattr.h"
#include "access/tupdesc.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* The table and, unless only, its descendants. */
extern List *weir_members_list(Oid relid, bool only, Snapshot snapshot);

/* The tables of which it is a member directly. */
extern List *weir_members_parents(Oid relid);

/*
 * A followed table has one column more than its own: "tableoid", which says whose row it is.  Its
 * type is regclass, since stored values of that type follow their object through a restore.
 */
extern void weir_members_describe_column(TupleDesc desc, int column);

#endif
