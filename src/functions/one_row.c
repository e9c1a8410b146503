/*
 * one_row.c
 *		What the planner calls on to make a value of a subquery's rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"

#include "functions/one_row.h"
#include "functions/symbol.h"

PG_FUNCTION_INFO_V1(weir_one_row);

Datum
weir_one_row(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_INT64(0) > 1)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("more than one row returned by a subquery used as an expression"));
	PG_RETURN_BOOL(PG_GETARG_INT64(0) == 1);
}

Oid
weir_one_row_function(void)
{
	return weir_function_find("weir_internal", "one_row", (Oid[]){INT8OID}, 1);
}

Oid
weir_first_aggregate(void)
{
	return weir_function_find("weir", "first", (Oid[]){ANYELEMENTOID, ANYCOMPATIBLEOID}, 2);
}
